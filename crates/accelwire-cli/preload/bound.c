// Reaches an Arm NN that is bound to itself, as by Ubuntu's -Bsymbolic-functions.
//
// Its calls to itself pass our names by. But the application's call of IRuntime::Create comes from
// outside, and before any profiling code has run. That is the time to make the detours.

#include <dlfcn.h>
#include <pthread.h>

#include "preload.h"

#if CAN_DETOUR

#define CREATE "_ZN5armnn8IRuntime6CreateERKNS0_15CreationOptionsE"
#define CREATE_RAW "_ZN5armnn8IRuntime9CreateRawERKNS0_15CreationOptionsE"

// A dl_iterate_phdr callback. What it copies stays valid while the object is loaded.
static int copy_owner(struct dl_phdr_info *object, size_t size, void *data) {
    (void)size;
    struct dl_phdr_info *owner = data;
    if (!holds(object, (void *)owner->dlpi_addr)) return 0;
    *owner = (struct dl_phdr_info){.dlpi_addr = object->dlpi_addr, .dlpi_name = object->dlpi_name,
                                   .dlpi_phdr = object->dlpi_phdr, .dlpi_phnum = object->dlpi_phnum};
    return 1;
}

static void detour_functions(const struct dl_phdr_info *object, struct release *release, void *scope) {
    const char *const socket_symbols[] = {PIPE_WRITE, PIPE_POLL};
    struct detour detours[FUNCTION_COUNT + 2];
    int count = 0;
    for (int i = 0; i < FUNCTION_COUNT + 2; i++) {
        const char *symbol = i < FUNCTION_COUNT ? release->symbols[i] : socket_symbols[i - FUNCTION_COUNT];
        const struct detour detour = {dlsym(scope, symbol), dlsym(RTLD_DEFAULT, symbol),
                                      i < FUNCTION_COUNT ? &release->originals[i] : NULL};
        // The others are functions that we only call.
        const bool has_hook = detour.hook && detour.hook != detour.function;
        if (has_hook && holds(object, detour.function)) detours[count++] = detour;
    }
    dlerror();

    // Nothing under this lock may need the dynamic linker's, which a waiting thread can hold.
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool has_tried;
    pthread_mutex_lock(&lock);
    if (!has_tried && (count == 0 || !make_detours(detours, count))) {
        release->is_known = false;
        note("bound", object->dlpi_name);
    }
    has_tried = true;
    pthread_mutex_unlock(&lock);
}

// Makes the detours if they are needed, and gives Arm NN's own `symbol`.
static void *prepare(const char *symbol) {
    void *scope = scope_of(symbol), *create = must_find(scope, symbol);
    struct dl_phdr_info object = {.dlpi_addr = (ElfW(Addr))create};
    struct release *release = dl_iterate_phdr(copy_owner, &object) ? release_of(&object) : NULL;
    if (release && is_bound(&object, release)) {
        original(release, CONFIGURE);
        if (release->is_known && !recorder_has_ended()) detour_functions(&object, release, scope);
    }
    return create;
}

EXPORTED void *create_raw(const void *options) __asm__(CREATE_RAW);

void *create_raw(const void *options) {
    void *(*call)(const void *) = prepare(CREATE_RAW);
    return call(options);
}

// Create gives a std::unique_ptr, through an address that the caller passes.
#ifdef __x86_64__

EXPORTED void *create(void *result, const void *options) __asm__(CREATE);

void *create(void *result, const void *options) {
    void *(*call)(void *, const void *) = prepare(CREATE);
    return call(result, options);
}

#else

__attribute__((used)) void *prepare_create(void) { return prepare(CREATE); }

// Here that address is in x8, which C cannot pass on for so small a result.
__asm__(".pushsection .text\n"
        ".balign 4\n"
        ".globl " CREATE "\n"
        ".type " CREATE ", %function\n" CREATE ":\n"
        "    hint 34\n"  // bti c
        "    stp x29, x30, [sp, #-32]!\n"
        "    stp x0, x8, [sp, #16]\n"
        "    bl prepare_create\n"
        "    mov x16, x0\n"
        "    ldp x0, x8, [sp, #16]\n"
        "    ldp x29, x30, [sp], #32\n"
        "    br x16\n"
        ".popsection\n");

#endif
#endif
