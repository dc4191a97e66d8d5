// Finds Arm NN among the loaded objects, however it was loaded, and tells whether the hooks fit.

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "preload.h"

// Later releases have not been run. Arm's manuals up to 26.07 show the same options going to
// arm::pipe, and the last sources of arm::pipe that we have read, of 2023, fit the hooks.
//
// A soname spans several releases, so the version that Arm NN prints in its log must be there too.
static const struct {
    const char *soname, *version;
} KNOWN[] = {
    {"libarmnn.so.22", "22.0.0"},  // 20.08
    {"libarmnn.so.33", "33.0.0"},  // 23.08
};

static bool is_known(const struct dl_phdr_info *object) {
    for (size_t i = 0; i < sizeof KNOWN / sizeof *KNOWN; i++) {
        if (!strcmp(soname_of(object), KNOWN[i].soname)) return contains_text(object, KNOWN[i].version);
    }
    return false;
}

// Whether the object names every function of `release`. The names spell out the arguments' types.
static bool has_functions(const struct dl_phdr_info *object, const struct release *release) {
    for (int i = 0; i < FUNCTION_COUNT; i++) {
        if (!names(object, release->symbols[i])) return false;
    }
    return true;
}

struct release *release_of(const struct dl_phdr_info *object) {
    struct release *const *release = RELEASES;
    while (*release && !has_functions(object, *release)) release++;
    return *release;
}

bool is_bound(const struct dl_phdr_info *object, const struct release *release) {
    return !looks_up(object, release->symbols[CONFIGURE]) || !looks_up(object, release->symbols[CREATE_BUFFERS]);
}

// Says whether the hooks fit this Arm NN, and tells `record`.
static bool report(const struct dl_phdr_info *object) {
    const struct release *release = release_of(object);
    const char *obstacle = NULL;
    const bool known = is_known(object);
    if (!release) {
        obstacle = "different";
    } else if (!CAN_DETOUR && is_bound(object, release)) {
        obstacle = "bound";
    } else if (!known && !getenv("ACCELWIRE_ANY_RELEASE")) {
        obstacle = "unknown";
    }
    note(obstacle ? obstacle : known ? "known" : "untested", object->dlpi_name);
    return !obstacle;
}

// A dl_iterate_phdr callback. It gives 1 if the hooks fit the object with `address`, and -1 if not.
static int judge_owner(struct dl_phdr_info *object, size_t size, void *address) {
    (void)size;
    return !holds(object, address) ? 0 : report(object) ? 1 : -1;
}

struct path_query {
    int objects_to_skip;
    char path[PATH_MAX];
};

// A dl_iterate_phdr callback. It only copies a path, as dlopen() must not be called from one.
static int copy_path(struct dl_phdr_info *object, size_t size, void *data) {
    (void)size;
    struct path_query *query = data;
    // Looking in the program itself, which has no name here, would find our own hook.
    if (!object->dlpi_name[0] || holds(object, KNOWN) || query->objects_to_skip-- > 0) return 0;
    snprintf(query->path, sizeof query->path, "%s", object->dlpi_name);
    return 1;
}

// RTLD_NEXT misses a library that was opened with RTLD_LOCAL, which is how Python and TensorFlow
// Lite load Arm NN. The handle stays open, to keep the library loaded.
void *scope_of(const char *symbol) {
    if (dlsym(RTLD_NEXT, symbol)) return RTLD_NEXT;
    for (int n = 0;; n++) {
        struct path_query query = {.objects_to_skip = n};
        if (!dl_iterate_phdr(copy_path, &query)) return RTLD_NEXT;
        void *library = dlopen(query.path, RTLD_LAZY | RTLD_NOLOAD);
        if (library && dlsym(library, symbol)) return library;
        if (library) dlclose(library);
    }
}

void *must_find(void *scope, const char *symbol) {
    void *found = dlsym(scope, symbol);
    dlerror();  // The application must not see our failures.
    if (!found) {
        fprintf(stderr, "accelwire: no library defines %s\n", symbol);
        abort();
    }
    return found;
}

// Looks all up at once: Arm NN's own threads must not need the dynamic linker's lock, which the
// application may hold while it waits for them.
static void find_all(struct release *release, enum function wanted) {
    void *scope = scope_of(release->symbols[wanted]), *found[FUNCTION_COUNT];
    bool has_all = true;
    for (int i = 0; i < FUNCTION_COUNT; i++) {
        found[i] = dlsym(scope, release->symbols[i]);
        has_all &= found[i] != NULL;
    }
    void *called = must_find(scope, release->symbols[wanted]);
    release->is_known = dl_iterate_phdr(judge_owner, called) > 0 && has_all;
    for (int i = 0; i < FUNCTION_COUNT; i++) {
        // Another thread may have been here, and have made a detour since.
        atomic_compare_exchange_strong(&release->originals[i], &(void *){NULL}, found[i]);
    }
}

void *original(struct release *release, enum function function) {
    if (!release->originals[function]) find_all(release, function);
    return release->originals[function];
}

// A dl_iterate_phdr callback.
static int report_if_arm_nn(struct dl_phdr_info *object, size_t size, void *data) {
    (void)size, (void)data;
    if (!strncmp(soname_of(object), "libarmnn.so", strlen("libarmnn.so"))) report(object);
    return 0;
}

// No hook runs in a library that has other names, so look for one at the start, and again
// at the end in case it came by dlopen().
__attribute__((constructor, destructor)) static void report_libraries(void) {
    dl_iterate_phdr(report_if_arm_nn, NULL);
}
