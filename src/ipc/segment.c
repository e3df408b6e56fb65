#include "ipc/segment.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include "base/descriptor.h"
#include "base/error.h"

static uint64_t page_size(void)
{
    return (uint64_t)getpagesize();
}

static uint64_t place_in_file(const segment *s, uint64_t offset)
{
    return s->head->control_size + offset - FIRST_OFFSET;
}

/* Passing RLIMIT_FSIZE would raise SIGXFSZ, even for a file that is only memory. */
static rf_status check_file_limit(uint64_t end, rf_error *error)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || end <= limit.rlim_cur)
        return RF_OK;
    return rf_error_set(error, RF_ERR_MEMORY,
                        "shared memory must grow to %" PRIu64 " bytes, but files are limited to %" PRIu64
                        "; raise `ulimit -f`, or lower `batch_size` or `prefetch`",
                        end, (uint64_t)limit.rlim_cur);
}

/* The kernel would try to find such an amount page by page, and kill processes as it went. */
static rf_status check_memory(size_t size, rf_error *error)
{
    struct sysinfo system;

    if (size < 64 * MIB || sysinfo(&system) != 0 || size / system.mem_unit < system.totalram + system.totalswap)
        return RF_OK;
    return rf_error_set(error, RF_ERR_MEMORY, "a batch needs %zu bytes, more than the machine has; lower `batch_size`",
                        size);
}

/* Taking the pages now makes a shortage an error here, rather than a SIGBUS at the first touch. */
static rf_status take_pages(int fd, uint64_t start, size_t size, rf_error *error)
{
    for (size_t done = 0, piece = size; done < size;) {
        piece = min_u64(piece, size - done);
        if (fallocate(fd, 0, (off_t)(start + done), (off_t)piece) == 0) {
            done += piece;
        } else if (errno == EINTR) {
            piece = divide_up(piece, 2); /* an interrupted call is undone, so it must fit between two signals */
        } else {
            errno = errno == ENOSPC ? ENOMEM : errno;
            return rfi_error_errno(error, RF_ERR_MEMORY, "cannot get %zu bytes of shared memory", size);
        }
    }
    return RF_OK;
}

static void *map(int fd, uint64_t start, size_t size, rf_error *error)
{
    void *address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)start);

    if (address != MAP_FAILED)
        return address;
    rfi_error_errno(error, RF_ERR_MEMORY, "cannot map %zu bytes of shared memory", size);
    return NULL;
}

rf_status rfi_segment_create(segment *s, size_t control_size, rf_error *error)
{
    control_size = align_up(sizeof(segment_head) + control_size, page_size());
    *s = (segment){.fd = descriptor_lift(memfd_create("ringfeed", MFD_CLOEXEC))};
    if (s->fd < 0)
        return rfi_error_errno(error, RF_ERR_RESOURCE, "cannot create shared memory");
    if (check_file_limit(control_size, error) != RF_OK || take_pages(s->fd, 0, control_size, error) != RF_OK)
        return RF_ERR_MEMORY;
    s->head = map(s->fd, 0, control_size, error);
    if (!s->head)
        return RF_ERR_MEMORY;
    s->head->control_size = control_size;
    word_set(&s->head->top, FIRST_OFFSET);
    return RF_OK;
}

rf_status rfi_segment_attach(segment *s, int fd, rf_error *error)
{
    uint64_t control_size;

    *s = (segment){.fd = fd};
    if (pread(fd, &control_size, sizeof control_size, 0) != sizeof control_size)
        return rfi_error_errno(error, RF_ERR_RESOURCE, "cannot read the loader's shared memory on descriptor %d", fd);
    s->head = map(fd, 0, control_size, error);
    return s->head ? RF_OK : RF_ERR_MEMORY;
}

void rfi_segment_close(segment *s)
{
    for (unsigned k = 0; k < SEGMENT_CHUNKS; k++)
        if (s->chunks[k])
            munmap(s->chunks[k], FIRST_OFFSET << k);
    if (s->head)
        munmap(s->head, s->head->control_size);
    descriptor_close(&s->fd);
    *s = (segment){.fd = -1};
}

rf_status rfi_segment_map(segment *s, uint64_t chunks, rf_error *error)
{
    for (chunks &= ~s->mapped; chunks; chunks &= chunks - 1) {
        const int k = __builtin_ctzll(chunks);
        s->chunks[k] = map(s->fd, place_in_file(s, FIRST_OFFSET << k), FIRST_OFFSET << k, error);
        if (!s->chunks[k])
            return RF_ERR_MEMORY;
        s->mapped |= UINT64_C(1) << k;
    }
    return RF_OK;
}

/* The first offset from `top` on where `size` bytes lie within one chunk. */
static uint64_t first_fit(uint64_t top, size_t size)
{
    uint64_t offset = align_up(top, size >= page_size() ? page_size() : CACHE_LINE);

    while (offset + size > UINT64_C(1) << bit_width(offset))
        offset = UINT64_C(1) << bit_width(offset);
    return offset;
}

uint64_t rfi_segment_allocate(segment *s, size_t size, rf_error *error)
{
    uint64_t top = word_get(&s->head->top), offset, chunk;

    if (check_memory(size, error) != RF_OK)
        return 0;

    /* The top moves last, so that a request which is refused leaves room for smaller ones, such as its own error. */
    do {
        offset = first_fit(top, size);
        if (offset + size > FIRST_OFFSET << SEGMENT_CHUNKS) {
            rf_error_set(error, RF_ERR_MEMORY, "the loader's shared memory cannot grow by %zu bytes", size);
            return 0;
        }
        chunk = UINT64_C(1) << segment_chunk_of(offset);
        if (check_file_limit(place_in_file(s, offset + size), error) != RF_OK ||
            rfi_segment_map(s, chunk, error) != RF_OK)
            return 0;
    } while (!atomic_compare_exchange_weak(&s->head->top, &top, offset + size));

    if (!(word_get(&s->head->used) & chunk))
        atomic_fetch_or(&s->head->used, chunk);
    return rfi_segment_commit(s, offset, size, error) == RF_OK ? offset : 0;
}

rf_status rfi_segment_commit(segment *s, uint64_t offset, size_t size, rf_error *error)
{
    return take_pages(s->fd, place_in_file(s, offset), size, error);
}

void rfi_segment_punch(segment *s, uint64_t offset, size_t size)
{
    const uint64_t start = align_up(offset, page_size()), end = (offset + size) & ~(page_size() - 1);

    /* By address, because batches outlive the descriptor. */
    if (start < end && s->chunks[segment_chunk_of(start)])
        madvise(segment_at(s, start), end - start, MADV_REMOVE);
}

uint64_t rfi_segment_resident(const segment *s)
{
    struct stat status;

    return fstat(s->fd, &status) == 0 ? (uint64_t)status.st_blocks * 512 : 0;
}

void rfi_segment_punch_all(segment *s)
{
    for (unsigned k = 0; k < SEGMENT_CHUNKS; k++)
        rfi_segment_punch(s, FIRST_OFFSET << k, FIRST_OFFSET << k);
}
