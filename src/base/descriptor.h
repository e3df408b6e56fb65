/* The loader's own file descriptors. */
#ifndef RF_BASE_DESCRIPTOR_H
#define RF_BASE_DESCRIPTOR_H

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* Closes `*fd` unless it is -1, and keeps errno. */
static inline void descriptor_close(int *fd)
{
    const int saved = errno;

    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

/* Moves a new descriptor off 0 to 2, where a program with those closed would print into it. Passes -1 through. */
static inline int descriptor_lift(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;

    const int lifted = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    descriptor_close(&fd);
    return lifted;
}

#endif
