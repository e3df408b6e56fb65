#include "io/pipe.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/number.h"
#include "base/pipes.h"

#define MOST_KEPT (256 * MIB)
#define BUSY RF_UNKNOWN

/* Forks share it, as they share the pipe: bytes that one has taken are gone for all. */
typedef struct {
    _Atomic uint64_t taken; /* BUSY during a read, and for ever if the reader dies in it */
    _Atomic uint64_t size;  /* RF_UNKNOWN until the end has been met */
    _Atomic bool spent;     /* the stream has gone past what is kept, so to come back is a second epoch */
} progress;

struct pipe_state {
    int fd;
    off_t start; /* in a regular file, whose offset a worker does not share; else -1 */
    progress *progress;
    unsigned char *kept; /* the first bytes. Only the caller adds to them, before any fork */
    size_t kept_size, kept_capacity;
    bool opening, keeping;
    unsigned entry;
};

int rfi_pipe_descriptor_named(const char *name)
{
    static const char *const folders[] = {"/dev/fd/", "/proc/self/fd/"};

    if (strcmp(name, "-") == 0 || strcmp(name, "/dev/stdin") == 0)
        return STDIN_FILENO;
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        const size_t length = strlen(folders[i]);
        char *end;

        if (strncmp(name, folders[i], length) != 0)
            continue;

        const unsigned long number = strtoul(name + length, &end, 10);
        if (end > name + length && !*end && number <= INT_MAX)
            return (int)number;
    }
    return -1;
}

static rf_status open_descriptor(pipe_state *p, const char *name, rf_error *error)
{
    /* A copy, since a socket cannot be opened by name, and a FIFO would wait for a writer that may have finished. */
    const int given = rfi_pipe_descriptor_named(name);
    struct stat status;

    p->fd = given >= 0 ? fcntl(given, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)
                       : descriptor_lift(open(name, O_RDONLY | O_CLOEXEC | O_NOCTTY));
    if (p->fd < 0 || fstat(p->fd, &status) != 0)
        return rfi_error_errno(error, RF_ERR_FILE, "%s", name);
    if (isatty(p->fd))
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "%s: this is a terminal; pipe the data in, or name a file",
                            name);
    p->start = S_ISREG(status.st_mode) ? lseek(p->fd, 0, SEEK_CUR) : -1;
    p->entry = rfi_pipes_enter(p->fd);
    fcntl(p->fd, F_SETPIPE_SZ, (int)MIB); /* fewer turns between the writer and us, where it is allowed */
    return RF_OK;
}

rf_status rfi_pipe_open(pipe_state **opened, const char *name, rf_error *error)
{
    progress *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (shared == MAP_FAILED)
        return rfi_error_no_memory(error);
    if (!(*opened = malloc(sizeof **opened))) {
        munmap(shared, sizeof *shared);
        return rfi_error_no_memory(error);
    }
    shared->size = RF_UNKNOWN;
    **opened = (pipe_state){.fd = -1, .progress = shared, .opening = true, .keeping = true};
    return open_descriptor(*opened, name, error);
}

void rfi_pipe_close(pipe_state *p)
{
    if (!p)
        return;
    rfi_pipes_leave(p->entry);
    descriptor_close(&p->fd);
    munmap(p->progress, sizeof *p->progress);
    free(p->kept);
    free(p);
}

void rfi_pipe_opened(pipe_state *p)
{
    p->opening = p->keeping = false;
}

/* To run out of room is no error: it is one only to come back for what was not kept. */
static void keep(pipe_state *p, const void *data, size_t size)
{
    const size_t needed = p->kept_size + size;

    if (needed > p->kept_capacity && needed <= MOST_KEPT) {
        const size_t capacity = min_u64(2 * needed, MOST_KEPT);
        unsigned char *kept = realloc(p->kept, capacity);

        if (kept) {
            p->kept = kept;
            p->kept_capacity = capacity;
        }
    }
    p->keeping = needed <= p->kept_capacity;
    if (p->keeping) {
        memcpy(p->kept + p->kept_size, data, size);
        p->kept_size = needed;
    }
}

static ssize_t take(pipe_state *p, uint64_t position, void *data, size_t size)
{
    for (;;) {
        const ssize_t got =
            p->start < 0 ? read(p->fd, data, size) : pread(p->fd, data, size, p->start + (off_t)position);

        if (got > 0 && p->keeping)
            keep(p, data, (size_t)got);
        if (got >= 0 || (errno != EINTR && errno != EAGAIN))
            return got;
        poll(&(struct pollfd){.fd = p->fd, .events = POLLIN}, 1, -1); /* its owner has made it non-blocking */
    }
}

/* Takes and drops what lies before `offset`, with `data` as the bin, and then takes what is wanted. */
static rf_status take_from(const file *f, uint64_t *position, uint64_t offset, void *data, size_t size, size_t *got,
                           rf_error *error)
{
    while (*position <= offset) {
        const ssize_t taken =
            take(f->pipe, *position, data, *position < offset ? min_u64(size, offset - *position) : size);

        if (taken < 0)
            return rfi_error_errno(error, RF_ERR_FILE, "%s: byte %" PRIu64, f->name, *position);
        if (taken == 0) {
            f->pipe->progress->size = *position;
            return RF_END;
        }
        *position += (uint64_t)taken;
    }
    *got = *position - offset;
    return RF_OK;
}

rf_status rfi_pipe_read_some(const file *f, uint64_t offset, void *data, size_t size, size_t *got, rf_error *error)
{
    pipe_state *p = f->pipe;
    uint64_t position = p->progress->taken;

    if (offset >= p->kept_size && !p->opening)
        p->progress->spent = true;
    if (offset >= p->progress->size)
        return RF_END;
    if (offset < p->kept_size && !p->progress->spent) {
        *got = min_u64(size, p->kept_size - offset);
        memcpy(data, p->kept + offset, *got);
        return RF_OK;
    }
    if (position > offset || !atomic_compare_exchange_strong(&p->progress->taken, &position, BUSY))
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "%s: a pipe can be read only once, in order, and byte %" PRIu64
                            " has gone by; save the data to a file first, as `ringfeed pack` does",
                            f->name, offset);

    const rf_status status = take_from(f, &position, offset, data, size, got, error);
    p->progress->taken = position;
    return status;
}
