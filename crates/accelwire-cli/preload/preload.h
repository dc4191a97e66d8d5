// The shared object that `accelwire armnn record --preload` puts into LD_PRELOAD.
//
// It turns Arm NN's profiling on, and mends the faults by which profiling would harm the
// application. It does so by defining some of Arm NN's exported C++ functions, which the dynamic
// linker then calls in place of the originals. It defines nothing of libc's.
//
//   hooks.c     the functions that stand in for Arm NN's
//   releases.c  finds the originals, and tells whether the hooks fit their library
//   bound.c     reaches a library whose calls to itself pass the hooks by
//   detours.c   rewrites the start of a function, for that
//   objects.c   reads the ELF structures of a loaded library
//   runtimes.c  the runtimes of this process, and how many packets each has yet to send
//   socket.c    writing to the profiler, and waiting for it
//   notes.c     tells `record` what happened here
//
// It is C, since Arm NN's exceptions must unwind through it and every child process loads it.

#pragma once

#include <link.h>
#include <stdbool.h>

#define EXPORTED __attribute__((visibility("default")))

#if defined __LP64__ && (defined __x86_64__ || defined __AARCH64EL__)
#define CAN_DETOUR true
#else
#define CAN_DETOUR false
#endif

// The functions of Arm NN that we call.
enum function {
    CONFIGURE,
    WAIT_FOR_ACTIVATION,
    DESTROY_SERVICE,
    CREATE_BUFFERS,
    COMMIT_BUFFER,
    RELEASE_BUFFER,
    MARK_BUFFER_READ,
    COMMIT_TIMELINE_WRITER,
    DELETE_TIMELINE_WRITER,
    WRITE_LABEL,
    FUNCTION_COUNT
};

// One set of mangled names. Neighbouring releases share them, but their layout is unchecked.
struct release {
    const char *symbols[FUNCTION_COUNT];
    void *_Atomic originals[FUNCTION_COUNT];
    _Atomic bool is_known;
};

// releases.c

// Arm NN's own function. It also sets `is_known`; if that is false, a hook must only pass the call on.
void *original(struct release *release, enum function function);
// Where to look up `symbol` so as to find Arm NN's and not ours.
void *scope_of(const char *symbol);
// As dlsym(), for a function without which the application cannot go on.
void *must_find(void *scope, const char *symbol);
// The set of names that the object has, or NULL.
struct release *release_of(const struct dl_phdr_info *object);
// Whether the object's calls to itself pass our names by.
bool is_bound(const struct dl_phdr_info *object, const struct release *release);

// detours.c

struct detour {
    void *function, *hook;
    // Where to put the new way to the function, or NULL if the hook never calls it.
    void *_Atomic *original;
};

// Makes all of them or none. No thread may be in one of the functions.
bool make_detours(const struct detour *detours, int count);

// objects.c

const char *soname_of(const struct dl_phdr_info *object);
bool holds(const struct dl_phdr_info *object, const void *address);
// Whether its constant data has this C string.
bool contains_text(const struct dl_phdr_info *object, const char *text);
// Whether `symbol` is among its dynamic symbols.
bool names(const struct dl_phdr_info *object, const char *symbol);
// Whether the object reaches its own `symbol` by a look-up, which then finds ours first.
bool looks_up(const struct dl_phdr_info *object, const char *symbol);

// hooks.c

// Each set of names, and then NULL.
extern struct release *const RELEASES[];

// runtimes.c. A runtime is known by its BufferManager and its ProfilingService.

void runtime_add(void *buffers);
// Gives the service to the runtime that this thread added last, and says whether there is one.
bool runtime_set_service(void *service);
// Says whether the service may be destroyed, which one inherited through fork() may not.
bool runtime_remove(void *service);
bool runtime_exists(void *buffers);
// Counts a packet, first waiting if too many are queued, and says how many are now. Zero means that
// nothing would send it.
unsigned runtime_queue_packet(void *buffers);
// Counts a packet as sent, and gives its buffer back by calling `mark_read`.
void runtime_finish_packet(void *buffers, void *buffer, void (*mark_read)(void *, void *));

// socket.c

#if __SIZEOF_SIZE_T__ == 8
#define PIPE_WRITE "_ZN3arm4pipe5WriteEiPKvm"
#else
#define PIPE_WRITE "_ZN3arm4pipe5WriteEiPKvj"
#endif
#define PIPE_POLL "_ZN3arm4pipe4PollEP6pollfdmi"

// How long the profiler may read nothing before packets are dropped.
enum { STALL_SECONDS = 10 };
// Until a known release is configured, the socket functions are the plain system calls.
extern _Atomic bool is_profiling;
// How many services are being destroyed, and so wait for the threads that read commands.
extern _Atomic int stopping_services;

// notes.c

// Sends `record` one word and its detail, which may be empty. It never blocks.
void note(const char *word, const char *detail);
// Whether the `record` that started this process is over, so that any profiler is someone else's.
bool recorder_has_ended(void);
