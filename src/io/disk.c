/* Reads a regular file, and checks at each read that it is still the one that was found. */
#include "io/disk.h"

#include <inttypes.h>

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

static rf_status check_descriptor(const file *f, int fd, rf_error *error)
{
    struct stat status;

    if (fstat(fd, &status) != 0)
        return rfi_error_errno(error, RF_ERR_FILE, "%s", f->name);

    file now = rfi_disk_describe(&status);
    if (!f->expected)
        return compare_identity(f, f, &now, error);
    now.name = f->name;
    now.path = f->path;
    return rfi_expected_check(f->expected, &now, error);
}

/* O_NONBLOCK does nothing to a regular file, but a FIFO that has taken its place must not hang the open. */
static int open_path(const char *path)
{
    const int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
    const int fd = (int)TEMP_FAILURE_RETRY(open(path, flags));

    if (fd < 0 && (errno == EMFILE || errno == ENFILE) && rfi_descriptor_cache_clear())
        return (int)TEMP_FAILURE_RETRY(open(path, flags));
    return fd;
}

static rf_status open_descriptor(const file *f, int *fd, rf_error *error)
{
    *fd = open_path(f->path);
    if (*fd >= 0)
        return RF_OK;
    if (errno == ENOENT && f->expected)
        return rfi_expected_refuse_gone(f->name, error);
    return rfi_error_errno(error, RF_ERR_FILE, "%s", f->name);
}

rf_status rfi_disk_open(const file *f, int *fd, rf_error *error)
{
    RETURN_ON_ERROR(open_descriptor(f, fd, error));

    const rf_status status = check_descriptor(f, *fd, error);
    if (status != RF_OK)
        descriptor_close(fd);
    return status;
}

static rf_status read_descriptor(const file *f, int fd, uint64_t offset, unsigned char *data, size_t size,
                                 rf_error *error)
{
    size_t done = 0;

    while (done < size) {
        const ssize_t got = TEMP_FAILURE_RETRY(pread(fd, data + done, size - done, (off_t)(offset + done)));
        if (got < 0)
            return rfi_error_errno(error, RF_ERR_FILE, "%s: byte %" PRIu64, f->name, offset + done);
        if (got == 0)
            break;
        done += (size_t)got;
    }

    /* A write stamps the file before it changes a byte, so a check after the read vouches for what was read. */
    RETURN_ON_ERROR(check_descriptor(f, fd, error));
    if (done < size)
        return rf_error_set(error, RF_ERR_FILE, "%s: the file ends at byte %" PRIu64 " although its size is %" PRIu64,
                            f->name, offset + done, f->size);
    return RF_OK;
}

rf_status rfi_disk_read(handle *h, uint64_t offset, void *data, size_t size, rf_error *error)
{
    int fd = rfi_descriptor_cache_take(&h->descriptor);
    const bool was_open = fd >= 0;

    if (!was_open)
        RETURN_ON_ERROR(open_descriptor(h->file, &fd, error));

    const rf_status status = read_descriptor(h->file, fd, offset, data, size, error);
    if (was_open)
        rfi_descriptor_cache_put_back(&h->descriptor);
    else
        rfi_descriptor_cache_add(&h->descriptor, fd);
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

rf_status rfi_disk_open_sample(const char *path, int *fd, uint64_t *size, rf_error *error)
{
    struct stat status;

    *fd = open_path(path);
    if (*fd < 0 || fstat(*fd, &status) != 0) {
        descriptor_close(fd);
        return rfi_error_errno(error, errno == ENFILE ? RF_ERR_RESOURCE : RF_ERR_SAMPLE, "%s", path);
    }
    *size = (uint64_t)status.st_size;
    if (S_ISREG(status.st_mode))
        return RF_OK;
    descriptor_close(fd);
    return rf_error_set(error, RF_ERR_SAMPLE, "%s: this is %s, not a file", path,
                        S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
}

rf_status rfi_disk_read_sample(const char *path, int fd, void *data, size_t size, rf_error *error)
{
    for (size_t done = 0; done < size;) {
        const ssize_t got = TEMP_FAILURE_RETRY(read(fd, (char *)data + done, size - done));

        if (got < 0)
            return rfi_error_errno(error, RF_ERR_SAMPLE, "%s: byte %zu", path, done);
        if (got == 0)
            return rf_error_set(error, RF_ERR_SAMPLE, "%s: the file ends at byte %zu although its size is %zu", path,
                                done, size);
        done += (size_t)got;
    }
    return RF_OK;
}
