// The functions that stand in for Arm NN's. A C++ method takes `this` first and a reference as a
// pointer. Constructors and destructors return `this` on 32-bit Arm, so their result is passed on.

#include <endian.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>

#include "preload.h"

// Arm NN starts with 5, of 4 KiB each, and grows to three times as many.
enum { SEND_BUFFERS = 1024 };

// A buffer that holds more than this has no room for a relationship, the commonest record.
enum { FULL_PACKET_BYTES = 4096 - 40 };

// An inference of 4,000 layers.
enum { MAX_PACKETS_HELD_BACK = 256 };

// As long as Arm NN waits when the application itself turns profiling on.
enum { ACTIVATION_TIMEOUT_MS = 3000 };

// A longer label would not fit a packet, and Arm NN would try for ever.
enum { MAX_LABEL_BYTES = 4071 };

// Values of Arm NN's ProfilingState and TimelinePacketStatus.
enum { STATE_WAITING_FOR_ACK = 2, STATE_ACTIVE = 3 };
enum { STATUS_OK = 0, STATUS_ERROR = 1, STATUS_BUFFER_FULL = 2 };

// The first members of Arm NN's profiling options, of its SendTimelinePacket, and of libstdc++'s
// std::string. These three are all that we assume of any layout.
struct options {
    bool enable_profiling, enable_timeline;
};

struct timeline_writer {
    void *vtable, *buffers;
};

struct string {
    const char *bytes;
    size_t length;
};

// What `configure` changes for the length of the call.
struct saved {
    struct options *options, values;
    sigset_t signals;
};

// Threads may create runtimes from one set of options.
static pthread_mutex_t options_lock = PTHREAD_MUTEX_INITIALIZER;

static void restore(struct saved *saved) {
    *saved->options = saved->values;
    pthread_sigmask(SIG_SETMASK, &saved->signals, NULL);
    pthread_mutex_unlock(&options_lock);
}

static int configure_switched_on(int (*call)(void *, struct options *, bool), void *service,
                                 struct options *options, bool reset) {
    pthread_mutex_lock(&options_lock);
    __attribute__((cleanup(restore))) struct saved saved = {.options = options, .values = *options};
    // The threads that start here inherit the mask, and must not take the application's signals.
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved.signals);
    *options = (struct options){.enable_profiling = true, .enable_timeline = true};
    return call(service, options, reset);
}

// ProfilingService::ConfigureProfilingService, which each runtime calls as it is created.
static int configure(struct release *release, void *service, struct options *options, bool reset) {
    int (*call)(void *, struct options *, bool) = original(release, CONFIGURE);
    // A build that bypassed `create_buffers` would have profiling on and too few buffers.
    if (!release->is_known || !runtime_set_service(service)) return call(service, options, reset);
    if (recorder_has_ended()) return call(service, options, reset);
    is_profiling = true;
    note("configured", "");
    const int state = configure_switched_on(call, service, options, reset);
    // A network that loads before the profiler has answered is never described.
    if (state == STATE_WAITING_FOR_ACK || state == STATE_ACTIVE) {
        void (*wait)(void *, unsigned) = original(release, WAIT_FOR_ACTIVATION);
        wait(service, ACTIVATION_TIMEOUT_MS);
    }
    return state;
}

// ProfilingService::~ProfilingService. In a forked child it would wait for threads that are not there.
static void *destroy_service(struct release *release, void *service) {
    void *(*call)(void *) = original(release, DESTROY_SERVICE);
    if (!release->is_known) return call(service);
    if (!runtime_remove(service)) return service;
    stopping_services++;
    void *result = call(service);
    stopping_services--;
    return result;
}

// BufferManager::BufferManager.
static void *create_buffers(struct release *release, void *buffers, unsigned count, unsigned size) {
    void *(*call)(void *, unsigned, unsigned) = original(release, CREATE_BUFFERS);
    if (!release->is_known) return call(buffers, count, size);
    void *result = call(buffers, count > SEND_BUFFERS ? count : SEND_BUFFERS, size);
    runtime_add(buffers);
    return result;
}

// BufferManager::Commit, which queues a packet for the sending thread.
static void commit_buffer(struct release *release, void *buffers, void *buffer, unsigned size,
                          bool notify) {
    void (*call)(void *, void *, unsigned, bool) = original(release, COMMIT_BUFFER);
    if (!release->is_known) {
        call(buffers, buffer, size, notify);
        return;
    }
    const unsigned queued = runtime_queue_packet(buffers);
    if (queued > 0) {
        // A full packet is the middle of an inference. Waking the sending thread now would count
        // as the time of some layer, so that is left to the last packet, or to its own timer of 1 s.
        const bool can_wait = size > FULL_PACKET_BYTES && queued < MAX_PACKETS_HELD_BACK;
        call(buffers, buffer, size, notify && !can_wait);
    } else {
        void (*give_back)(void *, void *) = original(release, RELEASE_BUFFER);
        give_back(buffers, buffer);
    }
}

// BufferManager::MarkRead, by which the sending thread returns a buffer.
static void mark_buffer_read(struct release *release, void *buffers, void *buffer) {
    void (*call)(void *, void *) = original(release, MARK_BUFFER_READ);
    if (release->is_known) {
        runtime_finish_packet(buffers, buffer, call);
    } else {
        call(buffers, buffer);
    }
}

// SendTimelinePacket's deleting destructor. UnloadNetwork never commits what it wrote, and so
// takes a buffer out of use for good.
static void delete_timeline_writer(struct release *release, struct timeline_writer *writer) {
    void (*call)(void *) = original(release, DELETE_TIMELINE_WRITER);
    if (release->is_known && runtime_exists(writer->buffers)) {
        void (*commit)(void *) = original(release, COMMIT_TIMELINE_WRITER);
        commit(writer);
    }
    call(writer);
}

// WriteTimelineLabelBinaryPacket. A layer name that is not ASCII, or very long, would fail the load.
static int write_label(struct release *release, uint64_t guid, const struct string *label,
                       unsigned char *out, unsigned room, unsigned *written) {
    int (*call)(uint64_t, const struct string *, unsigned char *, unsigned, unsigned *) =
        original(release, WRITE_LABEL);
    if (!release->is_known) return call(guid, label, out, room, written);
    if (label->length <= MAX_LABEL_BYTES) {
        const int status = call(guid, label, out, room, written);
        if (status != STATUS_ERROR) return status;
    }
    // The record is its id of 0, the GUID, the length with the NUL, and the text padded to words.
    const uint32_t length = label->length < MAX_LABEL_BYTES ? label->length : MAX_LABEL_BYTES;
    const uint32_t head[] = {0, htole32(guid), htole32(guid >> 32), htole32(length + 1)};
    const unsigned size = sizeof head + (length + 4) / 4 * 4;
    *written = 0;
    if (size > room) return STATUS_BUFFER_FULL;
    memset(out, 0, size);
    memcpy(out, head, sizeof head);
    memcpy(out + sizeof head, label->bytes, length);
    *written = size;
    return STATUS_OK;
}

#if __SIZEOF_LONG__ == 8
#define MANGLED_UINT64 "m"
#else
#define MANGLED_UINT64 "y"
#endif

// Mangled names, given that of the namespace.
#define CONFIGURE_IN(ns, options) "_ZN" ns "16ProfilingService25ConfigureProfilingServiceERK" options "b"
#define WAIT_FOR_ACTIVATION_IN(ns) "_ZN" ns "16ProfilingService33WaitForProfilingServiceActivationEj"
#define DESTROY_SERVICE_IN(ns) "_ZN" ns "16ProfilingServiceD1Ev"
#define CREATE_BUFFERS_IN(ns) "_ZN" ns "13BufferManagerC1Ejj"
#define BUFFER_POINTER "RSt10unique_ptrINS0_13IPacketBufferESt14default_deleteIS3_EE"
#define COMMIT_BUFFER_IN(ns) "_ZN" ns "13BufferManager6CommitE" BUFFER_POINTER "jb"
#define RELEASE_BUFFER_IN(ns) "_ZN" ns "13BufferManager7ReleaseE" BUFFER_POINTER
#define MARK_BUFFER_READ_IN(ns) "_ZN" ns "13BufferManager8MarkReadE" BUFFER_POINTER
#define COMMIT_TIMELINE_WRITER_IN(ns) "_ZN" ns "18SendTimelinePacket6CommitEv"
#define DELETE_TIMELINE_WRITER_IN(ns) "_ZN" ns "18SendTimelinePacketD0Ev"
#define WRITE_LABEL_IN(ns) \
    "_ZN" ns "30WriteTimelineLabelBinaryPacketE" MANGLED_UINT64 \
    "RKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEEPhjRj"

// Starts the definition of a function that is exported as `symbol`.
#define EXPORT_AS(symbol, declaration) \
    EXPORTED declaration __asm__(symbol); \
    declaration

// Defines the release `r`, and exports each hook under its name there.
#define DEFINE_RELEASE(r, ns, options_type) \
    static struct release r = {.symbols = { \
        [CONFIGURE] = CONFIGURE_IN(ns, options_type), \
        [WAIT_FOR_ACTIVATION] = WAIT_FOR_ACTIVATION_IN(ns), \
        [DESTROY_SERVICE] = DESTROY_SERVICE_IN(ns), \
        [CREATE_BUFFERS] = CREATE_BUFFERS_IN(ns), \
        [COMMIT_BUFFER] = COMMIT_BUFFER_IN(ns), \
        [RELEASE_BUFFER] = RELEASE_BUFFER_IN(ns), \
        [MARK_BUFFER_READ] = MARK_BUFFER_READ_IN(ns), \
        [COMMIT_TIMELINE_WRITER] = COMMIT_TIMELINE_WRITER_IN(ns), \
        [DELETE_TIMELINE_WRITER] = DELETE_TIMELINE_WRITER_IN(ns), \
        [WRITE_LABEL] = WRITE_LABEL_IN(ns), \
    }}; \
    EXPORT_AS(CONFIGURE_IN(ns, options_type), int r##_configure(void *self, void *options, bool reset)) { \
        return configure(&r, self, options, reset); \
    } \
    EXPORT_AS(DESTROY_SERVICE_IN(ns), void *r##_destroy_service(void *self)) { \
        return destroy_service(&r, self); \
    } \
    EXPORT_AS(CREATE_BUFFERS_IN(ns), void *r##_create_buffers(void *self, unsigned count, unsigned size)) { \
        return create_buffers(&r, self, count, size); \
    } \
    EXPORT_AS(COMMIT_BUFFER_IN(ns), void r##_commit(void *self, void *buffer, unsigned size, bool notify)) { \
        commit_buffer(&r, self, buffer, size, notify); \
    } \
    EXPORT_AS(MARK_BUFFER_READ_IN(ns), void r##_mark_read(void *self, void *buffer)) { \
        mark_buffer_read(&r, self, buffer); \
    } \
    EXPORT_AS(DELETE_TIMELINE_WRITER_IN(ns), void r##_delete_writer(void *self)) { \
        delete_timeline_writer(&r, self); \
    } \
    EXPORT_AS(WRITE_LABEL_IN(ns), \
              int r##_write_label(uint64_t guid, void *label, void *out, unsigned room, unsigned *written)) { \
        return write_label(&r, guid, label, out, room, written); \
    }

// Profiling moved from armnn::profiling to arm::pipe between the two.
DEFINE_RELEASE(armnn_20_08, "5armnn9profiling", "NS_8IRuntime15CreationOptions24ExternalProfilingOptionsE")
DEFINE_RELEASE(armnn_23_08, "3arm4pipe", "NS0_16ProfilingOptionsE")

struct release *const RELEASES[] = {&armnn_20_08, &armnn_23_08, NULL};
