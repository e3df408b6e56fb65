/* A copy of an object as one nameless file, for a format that still maps it. */
#include <stdio.h>
#include <stdlib.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "io/remote/object.h"
#include "io/remote/remote.h"

rf_status rfi_remote_hold(const file *f, held_file *held, rf_error *error)
{
    const char *folder = f->remote->client->cache.folder;
    unsigned char *chunk = malloc(MIB);
    int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    handle h = handle_of(f);
    rf_status status = chunk && fd >= 0 ? RF_OK : rfi_error_errno(error, RF_ERR_FILE, "%s", folder);

    for (uint64_t at = 0; status == RF_OK && at < f->size; at += MIB) {
        const size_t size = min_u64(MIB, f->size - at);

        status = rfi_handle_read(&h, at, chunk, size, error);
        if (status == RF_OK && write(fd, chunk, size) != (ssize_t)size)
            status = rfi_error_errno(error, RF_ERR_FILE, "%s", folder);
    }
    rfi_handle_close(&h);
    free(chunk);
    if (status == RF_OK && asprintf(&held->path, "/proc/self/fd/%d", fd) < 0)
        status = rfi_error_no_memory(error);
    if (status == RF_OK)
        held->fd = fd;
    else
        descriptor_close(&fd);
    return status;
}
