#include "io/disk_prefetch.h"

#include <sys/stat.h>
#include <sys/uio.h>

#include "base/descriptor.h"
#include "base/number.h"

uint64_t rfi_disk_prefetch(const file_range *ranges, size_t count)
{
    int fd = open(ranges->file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    uint64_t total = 0;

    for (const file_range *r = ranges; fd >= 0 && r < ranges + count; r++) {
        unsigned char byte;

        if (!total && preadv2(fd, &(struct iovec){&byte, 1}, 1, (off_t)r->begin, RWF_NOWAIT) == 1)
            continue;
        posix_fadvise(fd, (off_t)r->begin, (off_t)(r->end - r->begin), POSIX_FADV_WILLNEED);
        total += r->end - r->begin;
    }
    descriptor_close(&fd);
    return total;
}

uint64_t rfi_disk_prefetch_sample(const char *path, uint64_t most)
{
    struct stat status;

    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return 0;

    const file f = {.path = (char *)path};
    return rfi_disk_prefetch(&(file_range){&f, 0, min_u64((uint64_t)status.st_size, most)}, 1);
}
