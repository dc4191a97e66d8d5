// Tells `record` what happened in this process, so that it can say why a recording is empty. The
// application's own standard error is left alone.

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "preload.h"

// A file in a folder that only `record`'s user can reach. It is never created here.
static char path[PATH_MAX];

// The copy outlasts an application that clears its environment.
__attribute__((constructor)) static void remember_path(void) {
    const char *given = getenv("ACCELWIRE_PRELOAD_NOTES");
    if (given) snprintf(path, sizeof path, "%s", given);
}

static int open_notes(int flags) {
    // Other constructors may have run first.
    if (!path[0]) remember_path();
    return open(path, flags | O_CLOEXEC);
}

void note(const char *word, const char *detail) {
    char line[1024];
    snprintf(line, sizeof line, "%s %.1000s\n", word, detail);
    const int saved_errno = errno;
    const int fd = open_notes(O_WRONLY | O_APPEND);
    if (fd >= 0) {
        __attribute__((unused)) const ssize_t written = write(fd, line, strlen(line));
        close(fd);
    }
    errno = saved_errno;
}

bool recorder_has_ended(void) {
    const int saved_errno = errno;
    const int fd = open_notes(O_RDONLY);
    // It removes the file as it ends. If it was killed, only its lock is gone.
    const bool has_ended = fd < 0 ? errno == ENOENT : flock(fd, LOCK_SH | LOCK_NB) == 0;
    if (fd >= 0) close(fd);
    errno = saved_errno;
    return has_ended;
}
