/* Collecting unpacked arrays in memory, or in a temporary file if they are large. */
#include "spool.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/number.h"

#define MOST_IN_MEMORY (64 * MIB)
#define HUGE_PAGE (2 * MIB)

rf_status rfi_spool_init(spool *s, uint64_t expected, rf_error *error)
{
    /* A buffer with room to spare is never flushed. One for more than fits is only passed through, so it is small. */
    const bool fits = expected < MOST_IN_MEMORY - CACHE_LINE;
    const size_t size = fits ? align_up(expected + 1, CACHE_LINE) : expected == RF_UNKNOWN ? MOST_IN_MEMORY : HUGE_PAGE;
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    *s = (spool){.file.fd = -1};
    if (data == MAP_FAILED)
        return rfi_error_no_memory(error);
    s->memory = (mapping){.data = data, .size = size};
    madvise(data, size, MADV_HUGEPAGE); /* fewer TLB misses in a shuffled gather, and less for a fork to copy */
    return RF_OK;
}

/* The atomic file is never published, so nothing is left of it. */
static rf_status create_file(spool *s, rf_error *error)
{
    const char *folder = secure_getenv("TMPDIR");

    /* The default, unlike its sibling, is seldom memory. */
    snprintf(s->name, sizeof s->name, "%s/ringfeed-unpacked", folder && *folder ? folder : "/var/tmp");

    const rf_status status = rfi_atomic_file_open(&s->file, s->name, error);
    if (status == RF_OK)
        fchmod(s->file.fd, 0600);
    return status;
}

static rf_status flush(spool *s, rf_error *error)
{
    rf_status status = s->flushed ? RF_OK : create_file(s, error);

    if (status == RF_OK)
        status = rfi_atomic_file_write(&s->file, s->memory.data, s->used, error);
    if (status != RF_OK && error)
        rf_error_set(error, status, "%s; set TMPDIR to a folder with room, or set mode=iterable", error->message);
    s->flushed += s->used;
    s->used = 0;
    return status;
}

rf_status rfi_spool_take(spool *s, extent_reader *from, uint64_t size, uint64_t *place, rf_error *error)
{
    rf_status status = RF_OK;

    s->used = align_up(s->used, CACHE_LINE);
    *place = s->flushed + s->used;
    for (size_t got; status == RF_OK && size > 0; size -= got) {
        if (s->used == s->memory.size && (status = flush(s, error)) != RF_OK) {
            rfi_error_prefix(error, "%s", from->extent->name);
            return status;
        }
        status = rfi_extent_read(from, s->memory.data + s->used, min_u64(size, s->memory.size - s->used), &got, error);
        s->used += got;
    }
    return status;
}

rf_status rfi_spool_finish(spool *s, mapping *all, rf_error *error)
{
    if (!s->flushed) {
        mprotect(s->memory.data, s->memory.size, PROT_READ);
        *all = s->memory;
        s->memory = (mapping){0};
        return RF_OK;
    }

    RETURN_ON_ERROR(flush(s, error));

    void *data = mmap(NULL, s->flushed, PROT_READ, MAP_SHARED, s->file.fd, 0);
    if (data == MAP_FAILED)
        return rfi_error_errno(error, RF_ERR_FILE, "%s: cannot map it", s->name);
    *all = (mapping){.data = data, .size = s->flushed};
    return RF_OK;
}

void rfi_spool_free(spool *s)
{
    rfi_mapping_free(&s->memory);
    rfi_atomic_file_close(&s->file);
}
