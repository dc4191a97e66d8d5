// Tells `record` what happened in this process, so that it can say why a recording is empty. The
// application's own standard error is left alone.

#include <errno.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "preload.h"

void note(const char *word, const char *detail) {
    // The name of an abstract datagram socket.
    const char *name = getenv("ACCELWIRE_PRELOAD_NOTES");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!name || strlen(name) >= sizeof address.sun_path) return;
    memcpy(address.sun_path + 1, name, strlen(name));
    const size_t address_length = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name);

    char text[1024];
    snprintf(text, sizeof text, "%s %s", word, detail);
    const int saved_errno = errno;
    const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0) {
        sendto(fd, text, strlen(text), MSG_NOSIGNAL, (struct sockaddr *)&address, address_length);
        close(fd);
    }
    errno = saved_errno;
}
