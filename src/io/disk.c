#include "io/disk.h"

#include <inttypes.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "io/expected_digest.h"

file rfi_disk_describe(const struct stat *status)
{
    return (file){.size = (uint64_t)status->st_size,
                  .inode = status->st_ino,
                  .modified = (uint64_t)status->st_mtim.tv_sec * SECOND + (uint64_t)status->st_mtim.tv_nsec};
}

static rf_status compare_identity(const file *f, const file *then, const file *now, rf_error *error)
{
    if (now->size != then->size)
        return rf_error_set(error, RF_ERR_FILE,
                            "%s: the file has changed since it was opened, from %" PRIu64 " bytes to %" PRIu64
                            "; open it again once nothing writes to it",
                            f->name, then->size, now->size);
    if (now->inode != then->inode || now->modified != then->modified)
        return rf_error_set(error, RF_ERR_FILE,
                            "%s: the file has changed since it was opened; open it again once nothing writes to it",
                            f->name);
    return RF_OK;
}

static rf_status check_descriptor(const handle *h, rf_error *error)
{
    const file *f = h->file;
    struct stat status;

    if (fstat(h->fd, &status) != 0)
        return rfi_error_errno(error, RF_ERR_FILE, "%s", f->name);

    file now = rfi_disk_describe(&status);
    if (!f->expected)
        return compare_identity(f, f, &now, error);
    now.name = f->name;
    now.path = f->path;
    return rfi_expected_check(f->expected, &now, error);
}

static rf_status open_descriptor(handle *h, rf_error *error)
{
    /* O_NONBLOCK does nothing to a regular file, but a FIFO that has taken its place must not hang the open. */
    h->fd = (int)TEMP_FAILURE_RETRY(open(h->file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (h->fd >= 0)
        return RF_OK;
    if (errno == ENOENT && h->file->expected)
        return rfi_expected_refuse_gone(h->file->name, error);
    return rfi_error_errno(error, RF_ERR_FILE, "%s", h->file->name);
}

rf_status rfi_disk_open(handle *h, rf_error *error)
{
    const rf_status status = h->fd >= 0 ? RF_OK : open_descriptor(h, error);

    return status == RF_OK ? check_descriptor(h, error) : status;
}

/* Descriptors are given out lowest first, so one in the upper half of the limit means that they are running short. */
bool rfi_descriptor_is_scarce(int fd)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_NOFILE, &limit) != 0 || (rlim_t)fd >= limit.rlim_cur / 2;
}

static rf_status read_descriptor(const handle *h, uint64_t offset, unsigned char *data, size_t size, rf_error *error)
{
    size_t done = 0;

    while (done < size) {
        const ssize_t got = TEMP_FAILURE_RETRY(pread(h->fd, data + done, size - done, (off_t)(offset + done)));
        if (got < 0)
            return rfi_error_errno(error, RF_ERR_FILE, "%s: byte %" PRIu64, h->file->name, offset + done);
        if (got == 0)
            break;
        done += (size_t)got;
    }

    /* A write stamps the file before it changes a byte, so a check after the read vouches for what was read. */
    const rf_status status = check_descriptor(h, error);
    if (status == RF_OK && done < size)
        return rf_error_set(error, RF_ERR_FILE, "%s: the file ends at byte %" PRIu64 " although its size is %" PRIu64,
                            h->file->name, offset + done, h->file->size);
    return status;
}

rf_status rfi_disk_read(handle *h, uint64_t offset, void *data, size_t size, rf_error *error)
{
    const bool was_open = h->fd >= 0;
    rf_status status = was_open ? RF_OK : open_descriptor(h, error);

    if (status != RF_OK)
        return status;
    status = read_descriptor(h, offset, data, size, error);
    if (!was_open && rfi_descriptor_is_scarce(h->fd))
        descriptor_close(&h->fd);
    return status;
}

rf_status rfi_disk_check_mapping(const file *f, rf_error *error)
{
    const file then = f->expected ? rfi_expected_as_found(f->expected) : *f;
    struct stat status;

    if (stat(f->path, &status) != 0 || status.st_ino != then.inode)
        return RF_OK;

    const file now = rfi_disk_describe(&status);
    return compare_identity(f, &then, &now, error);
}
