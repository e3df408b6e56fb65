#include "output.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/hash.h"
#include "io/url.h"

bool rfi_write_at(int fd, uint64_t offset, const void *data, size_t size)
{
    struct rlimit limit;

    /* The kernel would answer with a signal that ends the caller. */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + size > limit.rlim_cur) {
        errno = EFBIG;
        return false;
    }
    for (size_t done = 0; done < size;) {
        const ssize_t put = TEMP_FAILURE_RETRY(pwrite(fd, (const char *)data + done, size - done, (off_t)(offset + done)));
        if (put < 0)
            return false;
        done += (size_t)put;
    }
    return true;
}

char *rfi_draft_name(const char *target)
{
    const char *name = basename(target);
    const uint64_t unique = hash_pair(clock_read(CLOCK_REALTIME), (uint64_t)gettid());
    char *draft;

    return asprintf(&draft, "%.*s.%.200s.unfinished-%016" PRIx64, (int)(name - target), target, name, unique) < 0 ? NULL
                                                                                                             : draft;
}

bool rfi_draft_publish(const char *draft, const char *target, bool replace)
{
    /* Some file systems, such as NFS, have only the plain call. The caller has looked just before. */
    if (renameat2(AT_FDCWD, draft, AT_FDCWD, target, replace ? 0 : RENAME_NOREPLACE) != 0 &&
        (errno != EINVAL || rename(draft, target) != 0))
        return false;

    char *folder = rfi_name_folder(target);
    int fd = folder ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd >= 0)
        fsync(fd);
    descriptor_close(&fd);
    free(folder);
    return true;
}
