// Stands in for arm::pipe::Write and arm::pipe::Poll, which are write() and poll() in every release.
//
// Arm NN drops a packet when the socket is full, dies of SIGPIPE or aborts when the profiler has
// gone, and takes up to a second to notice that its runtime is being destroyed.

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "preload.h"

// Waits are made of steps, so that time in which the process was stopped counts as only one.
enum { STEP_MS = 50 };

_Atomic bool is_profiling;
_Atomic int stopping_services;

EXPORTED long pipe_write(int fd, const void *packet, size_t length) __asm__(PIPE_WRITE);

long pipe_write(int fd, const void *packet, size_t length) {
    if (!is_profiling) return write(fd, packet, length);
    // Each connection has its own sending thread. Once its profiler has stalled, it drops packets
    // without waiting until there is room again.
    static __thread int waited_ms;
    size_t sent = 0;
    while (sent < length) {
        const ssize_t n = send(fd, (const char *)packet + sent, length - sent, MSG_NOSIGNAL);
        if (n >= 0) {
            sent += n;
            waited_ms = 0;
        } else if ((errno != EAGAIN && errno != EINTR) || waited_ms >= 1000 * STALL_SECONDS) {
            return -1;
        } else if (poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, STEP_MS) == 0) {
            waited_ms += STEP_MS;
            if (waited_ms >= 1000 * STALL_SECONDS) note("stalled", "");
        }
    }
    return sent;
}

EXPORTED int pipe_poll(struct pollfd *fds, nfds_t count, int timeout_ms) __asm__(PIPE_POLL);

int pipe_poll(struct pollfd *fds, nfds_t count, int timeout_ms) {
    if (!is_profiling || count != 1 || timeout_ms < STEP_MS) return poll(fds, count, timeout_ms);
    for (int waited_ms = 0; waited_ms < timeout_ms; waited_ms += STEP_MS) {
        const int ready = poll(fds, count, STEP_MS);
        const bool profiler_has_gone = ready > 0 && (fds->revents & (POLLHUP | POLLERR));
        if (ready > 0 && !profiler_has_gone) return ready;
        // To Arm NN, a profiler that has gone is one that sends nothing.
        if (profiler_has_gone) poll(NULL, 0, STEP_MS);
        if (stopping_services > 0) break;
    }
    return 0;
}
