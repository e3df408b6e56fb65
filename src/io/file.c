/* Finds a file, and passes each use of it to the code for a disk, a pipe or a URL. */
#include "io/file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/number.h"
#include "io/disk.h"
#include "io/pipe.h"
#include "io/remote/remote.h"

static rf_status find_pipe(file *f, const char *name, rf_error *error)
{
    *f = (file){.size = RF_UNKNOWN, .path = strdup(name)};
    f->name = strdup(strcmp(name, "-") == 0 ? "standard input" : name);
    return f->name && f->path ? rfi_pipe_open(&f->pipe, name, error) : rfi_error_no_memory(error);
}

static rf_status find(file *f, const char *name, rf_error *error)
{
    struct stat status;

    if (strcmp(name, "-") == 0)
        return find_pipe(f, name, error);
    if (stat(name, &status) != 0)
        return rfi_error_errno(error, RF_ERR_FILE, "%s", name);

    /* A shell's here-document is a regular file that has no name left. */
    const bool regular = S_ISREG(status.st_mode), given = rfi_pipe_descriptor_named(name) >= 0;
    if (S_ISFIFO(status.st_mode) || (given && (!regular || status.st_nlink == 0)))
        return find_pipe(f, name, error);
    if (!regular)
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "%s: this is %s, not a file or a pipe", name,
                            S_ISDIR(status.st_mode) ? "a folder" : "a device or a socket");
    *f = rfi_disk_describe(&status);
    f->name = strdup(name);
    f->path = f->name ? realpath(name, NULL) : NULL;
    return f->path ? RF_OK : rfi_error_errno(error, RF_ERR_FILE, "%s", name);
}

rf_status rfi_file_find(file *f, const char *name, rf_error *error)
{
    *f = (file){0};

    const rf_status status = find(f, name, error);
    if (status != RF_OK)
        rfi_file_free(f);
    return status;
}

void rfi_file_free(file *f)
{
    rfi_pipe_close(f->pipe);
    free(f->name);
    free(f->path);
    *f = (file){0};
}

static rf_status read_pipe(const file *f, uint64_t offset, unsigned char *data, size_t size, rf_error *error)
{
    rf_status status = RF_OK;
    size_t done = 0;

    for (size_t got = 0; status == RF_OK && done < size; done += got) {
        got = 0;
        status = rfi_pipe_read_some(f, offset + done, data + done, size - done, &got, error);
    }
    if (status == RF_END)
        return rf_error_set(error, RF_ERR_FORMAT, "%s: the data ends before byte %" PRIu64 "; did its writer fail?",
                            f->name, offset + size);
    return status;
}

rf_status rfi_handle_read(handle *h, uint64_t offset, void *data, size_t size, rf_error *error)
{
    if (h->file->pipe)
        return read_pipe(h->file, offset, data, size, error);
    return (h->file->remote ? rfi_remote_read : rfi_disk_read)(h, offset, data, size, error);
}

rf_status rfi_handle_read_some(handle *h, uint64_t offset, void *data, size_t size, size_t *got, rf_error *error)
{
    const file *f = h->file;

    *got = 0;
    if (f->pipe)
        return size ? rfi_pipe_read_some(f, offset, data, size, got, error) : RF_OK;

    /* Even a read of nothing checks the file, which may have grown. */
    const size_t available = offset < f->size ? min_u64(size, f->size - offset) : 0;
    const rf_status status = rfi_handle_read(h, min_u64(offset, f->size), data, available, error);
    if (status != RF_OK)
        return status;
    *got = available;
    return offset < f->size ? RF_OK : RF_END;
}

void rfi_handle_close(handle *h)
{
    rfi_descriptor_cache_remove(&h->descriptor);
    rfi_remote_close(h);
}

rf_status rfi_file_map(const file *f, mapping *m, rf_error *error)
{
    int fd;

    if (f->remote)
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "%s: an object behind a URL cannot be mapped", f->name);
    if (f->pipe)
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "%s: a pipe can only be read in order, which does not do for this format; save the data to "
                            "a file first",
                            f->name);
    RETURN_ON_ERROR(rfi_disk_open(f, &fd, error));

    void *data = mmap(NULL, f->size, PROT_READ, MAP_SHARED, fd, 0);
    descriptor_close(&fd);
    if (data == MAP_FAILED)
        return rfi_error_errno(error, RF_ERR_FILE, "%s: cannot map it", f->name);
    *m = (mapping){.data = data, .size = f->size};
    return RF_OK;
}

rf_status rfi_file_check_mapping(const file *f, rf_error *error)
{
    return f->remote ? RF_OK : rfi_disk_check_mapping(f, error);
}

void rfi_mapping_set_random(const mapping *m, bool random)
{
    madvise(m->data, m->size, random ? MADV_RANDOM : MADV_NORMAL);
}

void rfi_mapping_free(mapping *m)
{
    if (m->data)
        munmap(m->data, m->size);
    *m = (mapping){0};
}
