#include "footer.h"

#include <endian.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/number.h"

#define MAX_FOOTER_BYTES (1024 * MIB)

enum { MAGIC_SIZE = 4, TAIL_SIZE = 8 };

/* Sets `*size` to that of the footer with its tail. */
static rf_status find_footer(handle *h, uint64_t *size, rf_error *error)
{
    const file *f = h->file;
    struct {
        uint32_t size;
        char magic[MAGIC_SIZE];
    } tail = {0};
    const rf_status status =
        f->size < MAGIC_SIZE + TAIL_SIZE ? RF_OK : rfi_handle_read(h, f->size - TAIL_SIZE, &tail, TAIL_SIZE, error);

    *size = (uint64_t)le32toh(tail.size) + TAIL_SIZE;
    if (status != RF_OK)
        return status;
    if (memcmp(tail.magic, "PARE", MAGIC_SIZE) == 0)
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "%s: the file is encrypted; write it again without", f->name);
    if (memcmp(tail.magic, "PAR1", MAGIC_SIZE) != 0 || *size > min_u64(f->size - MAGIC_SIZE, MAX_FOOTER_BYTES))
        return rf_error_set(error, RF_ERR_FORMAT,
                            "%s: the file does not end in a Parquet footer of up to 1 GiB; was the download cut short?",
                            f->name);
    return RF_OK;
}

static rf_status copy_footer(handle *h, uint64_t size, int *fd, rf_error *error)
{
    const size_t total = MAGIC_SIZE + size;
    unsigned char *copy = MAP_FAILED;
    struct rlimit limit;

    errno = EFBIG; /* passing the limit would raise SIGXFSZ */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && total <= limit.rlim_cur &&
        (*fd = descriptor_lift(memfd_create("ringfeed-footer", MFD_CLOEXEC))) >= 0 &&
        fallocate(*fd, 0, 0, (off_t)total) == 0)
        copy = mmap(NULL, total, PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0);
    if (copy == MAP_FAILED)
        return rfi_error_errno(error, RF_ERR_RESOURCE, "%s: cannot hold its footer", h->file->name);

    const rf_status status = rfi_handle_read(h, h->file->size - size, copy + MAGIC_SIZE, size, error);
    memcpy(copy, copy + total - MAGIC_SIZE, MAGIC_SIZE);
    munmap(copy, total);
    return status;
}

rf_status rfi_footer_copy(const file *f, int *fd, rf_error *error)
{
    handle h = handle_of(f);
    uint64_t size;
    rf_status status = find_footer(&h, &size, error);

    if (status == RF_OK)
        status = copy_footer(&h, size, fd, error);
    rfi_handle_close(&h);
    return status;
}
