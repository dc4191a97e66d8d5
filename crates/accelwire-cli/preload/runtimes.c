// The runtimes of this process, and how many packets each has queued for its sending thread.
//
// Arm NN throws when it has no free send buffer. Here the application waits instead, long before.

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "preload.h"

// Of the 3,072 buffers that a runtime can have. The rest are for threads to fill meanwhile.
enum { MAX_QUEUED_PACKETS = 2048 };

struct runtime {
    struct runtime *next;
    void *buffers, *service;
    unsigned queued_packets;
    // It came through fork(), which does not copy the threads that send and receive.
    bool is_inherited;
};

static struct runtime *runtimes;
static __thread struct runtime *added_last;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t packet_sent;
static pthread_once_t set_up_once = PTHREAD_ONCE_INIT;

static void take_lock(void) { pthread_mutex_lock(&lock); }

static void release_lock(void) { pthread_mutex_unlock(&lock); }

static void create_condition(void) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&packet_sent, &attributes);
    pthread_condattr_destroy(&attributes);
}

static void enter_forked_child(void) {
    for (struct runtime *runtime = runtimes; runtime; runtime = runtime->next) {
        runtime->is_inherited = true;
        runtime->queued_packets = 0;
    }
    create_condition();
    release_lock();
}

static void set_up(void) {
    create_condition();
    pthread_atfork(take_lock, release_lock, enter_forked_child);
}

// The link that points to the runtime with this BufferManager or service, or else to NULL.
static struct runtime **find(void *part) {
    struct runtime **link = &runtimes;
    while (*link && (*link)->buffers != part && (*link)->service != part) link = &(*link)->next;
    return link;
}

// Waits for a packet to be sent. False means that none was, for longer than a write can take.
static bool wait_for_progress(void) {
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += 2 * STALL_SECONDS;
    return pthread_cond_timedwait(&packet_sent, &lock, &deadline) == 0;
}

void runtime_add(void *buffers) {
    pthread_once(&set_up_once, set_up);
    added_last = malloc(sizeof *added_last);
    if (!added_last) return;
    take_lock();
    *added_last = (struct runtime){.next = runtimes, .buffers = buffers};
    runtimes = added_last;
    release_lock();
}

bool runtime_set_service(void *service) {
    take_lock();
    for (struct runtime *runtime = runtimes; runtime; runtime = runtime->next) {
        if (runtime == added_last && !runtime->service) runtime->service = service;
    }
    const bool exists = *find(service) != NULL;
    release_lock();
    return exists;
}

bool runtime_remove(void *service) {
    take_lock();
    struct runtime **link = find(service), *runtime = *link;
    const bool is_inherited = runtime && runtime->is_inherited;
    if (runtime) {
        *link = runtime->next;
        pthread_cond_broadcast(&packet_sent);
    }
    release_lock();
    free(runtime);
    return !is_inherited;
}

bool runtime_exists(void *buffers) {
    take_lock();
    const bool exists = *find(buffers) != NULL;
    release_lock();
    return exists;
}

unsigned runtime_queue_packet(void *buffers) {
    static _Atomic bool has_told;
    struct runtime *runtime;
    take_lock();
    do runtime = *find(buffers);
    while (runtime && runtime->queued_packets >= MAX_QUEUED_PACKETS && wait_for_progress());
    const bool is_inherited = runtime && runtime->is_inherited;
    const unsigned queued = is_inherited ? 0 : runtime ? ++runtime->queued_packets : 1;
    release_lock();
    if (is_inherited && !has_told) {
        has_told = true;
        note("forked", "");
    }
    return queued;
}

void runtime_finish_packet(void *buffers, void *buffer, void (*mark_read)(void *, void *)) {
    take_lock();
    // Under our lock, so that a forked child never finds Arm NN's own one held.
    mark_read(buffers, buffer);
    struct runtime *runtime = *find(buffers);
    if (runtime && runtime->queued_packets > 0) runtime->queued_packets--;
    pthread_cond_broadcast(&packet_sent);
    release_lock();
}

static bool any_packet_is_queued(void) {
    const struct runtime *runtime = runtimes;
    while (runtime && runtime->queued_packets == 0) runtime = runtime->next;
    return runtime != NULL;
}

// An application that exits without destroying its runtime would lose its last packets.
__attribute__((destructor)) static void send_the_rest(void) {
    // This thread holds the lock itself if exit() came from a signal handler at the wrong moment.
    const struct timespec deadline = {.tv_sec = time(NULL) + 2};
    if (pthread_mutex_timedlock(&lock, &deadline) != 0) return;
    while (any_packet_is_queued() && wait_for_progress()) continue;
    release_lock();
}
