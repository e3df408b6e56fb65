/* Reads a regular file, and checks at each read that it is still the one that was found. */
#include "io/disk.h"

#include <inttypes.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "io/expected_digest.h"

static rf_status refuse_change(const file *f, const file *now, rf_error *error)
{
    if (f->expected)
        return rfi_expected_refuse_change(f->name, f->size, now->size, error);
    if (now->size != f->size)
        return rf_error_set(error, RF_ERR_FILE,
                            "%s: the file has changed since it was opened, from %" PRIu64 " bytes to %" PRIu64
                            "; open it again once nothing writes to it",
                            f->name, f->size, now->size);
    return rf_error_set(error, RF_ERR_FILE,
                        "%s: the file has changed since it was opened; open it again once nothing writes to it",
                        f->name);
}

static file as_found(const file *f)
{
    return f->expected ? rfi_expected_as_found(f->expected) : *f;
}

/* `has_passed`: this descriptor has been checked before, and so can only have been written to since. */
static rf_status check_descriptor(const file *f, int fd, bool has_passed, rf_error *error)
{
    struct stat status;

    if (fstat(fd, &status) != 0)
        return rfi_error_errno(error, RF_ERR_FILE, "%s", f->name);

    file now = rfi_disk_describe(&status);
    now.name = f->name;
    now.path = f->path;
    if (f->expected && !has_passed)
        return rfi_expected_check(f->expected, &now, error);

    const file then = as_found(f);
    if (has_passed ? identity_is_unwritten(&then, &now) : rfi_identity_is_same(&then, &now))
        return RF_OK;
    return refuse_change(f, &now, error);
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
    *fd = rfi_descriptor_cache_copy(&f->opened_ahead);
    if (*fd < 0)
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

    const rf_status status = check_descriptor(f, *fd, false, error);
    if (status != RF_OK)
        descriptor_close(fd);
    return status;
}

static rf_status read_descriptor(const file *f, int fd, bool has_passed, uint64_t offset, unsigned char *data,
                                 size_t size, rf_error *error)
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
    RETURN_ON_ERROR(check_descriptor(f, fd, has_passed, error));
    if (done < size)
        return rf_error_set(error, RF_ERR_FILE, "%s: the file ends at byte %" PRIu64 " although its size is %" PRIu64,
                            f->name, offset + done, f->size);
    return RF_OK;
}

/* The handle keeps the descriptor only if it has passed the check. */
static rf_status open_and_read(handle *h, uint64_t offset, void *data, size_t size, rf_error *error)
{
    int fd;

    RETURN_ON_ERROR(open_descriptor(h->file, &fd, error));
    if (h->sparse)
        posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);

    const rf_status status = read_descriptor(h->file, fd, false, offset, data, size, error);
    if (status == RF_OK)
        rfi_descriptor_cache_add(&h->descriptor, fd);
    else
        descriptor_close(&fd);
    return status;
}

rf_status rfi_disk_read(handle *h, uint64_t offset, void *data, size_t size, rf_error *error)
{
    const int fd = rfi_descriptor_cache_take(&h->descriptor);

    if (fd < 0)
        return open_and_read(h, offset, data, size, error);

    const rf_status status = read_descriptor(h->file, fd, true, offset, data, size, error);
    rfi_descriptor_cache_put_back(&h->descriptor);
    return status;
}

rf_status rfi_disk_check_mapping(const file *f, rf_error *error)
{
    const file then = as_found(f);
    struct stat status;

    if (stat(f->path, &status) != 0)
        return RF_OK;

    const file now = rfi_disk_describe(&status);
    if (now.size == then.size && now.modified == then.modified)
        return RF_OK;

    /* Another file under the name leaves the mapping intact, but only a lasting number shows that it is another. */
    if (now.inode != then.inode && !rfi_inodes_may_change(f->path))
        return RF_OK;
    return refuse_change(f, &now, error);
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
