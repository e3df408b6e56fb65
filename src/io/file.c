#include "io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/error.h"

static uint64_t modified_at(const struct stat *status)
{
    return (uint64_t)status->st_mtim.tv_sec * SECOND + (uint64_t)status->st_mtim.tv_nsec;
}

static rf_status refuse_stream(const char *name, rf_error *error)
{
    return rf_error_set(error, RF_ERR_UNSUPPORTED,
                        "%s: only regular files can be read, not standard input, a pipe or a device; save the data to "
                        "a file first",
                        name);
}

rf_status rfi_file_find(file *f, const char *name, rf_error *error)
{
    struct stat status;

    if (stat(name, &status) != 0)
        return strcmp(name, "-") == 0 ? refuse_stream(name, error) : rfi_error_errno(error, RF_ERR_IO, "%s", name);
    if (!S_ISREG(status.st_mode))
        return refuse_stream(name, error);

    *f = (file){.size = (uint64_t)status.st_size, .inode = status.st_ino, .modified = modified_at(&status)};
    f->name = strdup(name);
    f->path = f->name ? realpath(name, NULL) : NULL;
    if (f->path)
        return RF_OK;

    const rf_status failure = rfi_error_errno(error, RF_ERR_IO, "%s", name);
    rfi_file_free(f);
    return failure;
}

void rfi_file_free(file *f)
{
    free(f->name);
    free(f->path);
    *f = (file){0};
}

static rf_status compare_identity(const file *f, const struct stat *now, rf_error *error)
{
    if ((uint64_t)now->st_size != f->size)
        return rf_error_set(error, RF_ERR_IO,
                            "%s: the file has changed since it was opened, from %" PRIu64 " bytes to %" PRIu64
                            "; open it again once nothing writes to it",
                            f->name, f->size, (uint64_t)now->st_size);
    if (now->st_ino != f->inode || modified_at(now) != f->modified)
        return rf_error_set(error, RF_ERR_IO,
                            "%s: the file has changed since it was opened; open it again once nothing writes to it",
                            f->name);
    return RF_OK;
}

static rf_status check_descriptor(const handle *h, rf_error *error)
{
    struct stat now;

    if (fstat(h->fd, &now) != 0)
        return rfi_error_errno(error, RF_ERR_IO, "%s", h->file->name);
    return compare_identity(h->file, &now, error);
}

static rf_status open_descriptor(handle *h, rf_error *error)
{
    /* O_NONBLOCK does nothing to a regular file, but a FIFO that has taken its place must not hang the open. */
    h->fd = (int)TEMP_FAILURE_RETRY(open(h->file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    return h->fd < 0 ? rfi_error_errno(error, RF_ERR_IO, "%s", h->file->name) : RF_OK;
}

/* Descriptors are given out lowest first, so one in the upper half of the limit means that they are running short. */
static bool is_scarce(int fd)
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
            return rfi_error_errno(error, RF_ERR_IO, "%s: byte %" PRIu64, h->file->name, offset + done);
        if (got == 0)
            break;
        done += (size_t)got;
    }

    /* A write stamps the file before it changes a byte, so a check after the read vouches for what was read. */
    const rf_status status = check_descriptor(h, error);
    if (status == RF_OK && done < size)
        return rf_error_set(error, RF_ERR_IO, "%s: the file ends at byte %" PRIu64 " although its size is %" PRIu64,
                            h->file->name, offset + done, h->file->size);
    return status;
}

rf_status rfi_handle_read(handle *h, uint64_t offset, void *data, size_t size, rf_error *error)
{
    const bool was_open = h->fd >= 0;
    rf_status status = was_open ? RF_OK : open_descriptor(h, error);

    if (status != RF_OK)
        return status;
    status = read_descriptor(h, offset, data, size, error);
    if (!was_open && is_scarce(h->fd))
        rfi_handle_close(h);
    return status;
}

void rfi_handle_close(handle *h)
{
    descriptor_close(&h->fd);
}

rf_status rfi_file_map(const file *f, mapping *m, rf_error *error)
{
    handle h = handle_of(f);
    rf_status status = open_descriptor(&h, error);

    if (status == RF_OK)
        status = check_descriptor(&h, error);
    if (status == RF_OK) {
        void *data = mmap(NULL, f->size, PROT_READ, MAP_SHARED, h.fd, 0);
        if (data == MAP_FAILED)
            status = rfi_error_errno(error, RF_ERR_IO, "%s: cannot map it", f->name);
        else
            *m = (mapping){.data = data, .size = f->size};
    }
    rfi_handle_close(&h);
    return status;
}

rf_status rfi_file_check_mapping(const file *f, rf_error *error)
{
    struct stat now;

    if (stat(f->path, &now) != 0 || now.st_ino != f->inode)
        return RF_OK;
    return compare_identity(f, &now, error);
}

void rfi_mapping_free(mapping *m)
{
    if (m->data)
        munmap(m->data, m->size);
    *m = (mapping){0};
}
