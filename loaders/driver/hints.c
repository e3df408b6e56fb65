/* Turns the core's hints of the samples, slices and parts that come next into ranges of stored bytes. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "callbacks.h"
#include "io/remote/object.h"
#include "io/remote/remote.h"

/* A reader looks beyond the end of its range for the end of a record, and a part's stored bytes are a guess. */
#define LEAST_OVERLAP (4 * KIB)
#define MOST_OVERLAP (64 * KIB)

enum { ENTRIES_A_PROBE = 32 };

/* ---- Samples ---- */

typedef struct {
    void *begin;
    size_t size;
} page_range;

/* The pages of an entry and the next, which tells where its record ends. */
static page_range pages_of_entry(const offset_index *index, uint64_t entry)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t begin =
        (size_t)((const unsigned char *)index->entries - index->mapped.data) + entry * index->entry_size;
    const size_t end = min_u64(begin + 2 * index->entry_size, index->mapped.size);

    return (page_range){index->mapped.data + begin / page * page, end - begin / page * page};
}

static bool has_cold_entry(const offset_index *index, const uint64_t *indices, size_t count)
{
    for (size_t i = 0; i < count; i += ENTRIES_A_PROBE) {
        unsigned char resident = 1;

        if (mincore(pages_of_entry(index, indices[i]).begin, 1, &resident) == 0 && !(resident & 1))
            return true;
    }
    return false;
}

/* Data that does not fit in memory pushes its own index out, and to look up the samples would then fault once for each.
 */
static void prefetch_entries(const driver_source *source, const uint64_t *indices, size_t count)
{
    const offset_index *index = &source->index;

    if (!index->mapped.data || index->count != source->length || !has_cold_entry(index, indices, count))
        return;
    for (size_t i = 0; i < count; i++) {
        const page_range pages = pages_of_entry(index, indices[i]);

        madvise(pages.begin, pages.size, MADV_WILLNEED);
    }
}

uint64_t rfi_driver_prefetch_samples(void *state, const uint64_t *indices, size_t count)
{
    driver_worker *worker = state;

    prefetch_entries(worker->source, indices, count);
    worker->source->ops->add_ranges(worker, indices, count, &worker->coming);
    return rfi_range_list_prefetch(&worker->coming);
}

void rfi_ranges_add_content(range_list *ranges, const content *c, uint64_t begin, uint64_t end)
{
    const frame_table *table = c->frames;

    if (!content_reads_by_range(c))
        return;
    end = min_u64(end, content_size(c));
    if (begin >= end)
        return;
    if (table) {
        begin = table->at[rfi_frames_find(table, begin)].packed;
        end = table->at[rfi_frames_find(table, end - 1) + 1].packed;
    }
    rfi_range_list_add(ranges, c->file, begin, end);
}

/* ---- Parts and slices ---- */

/* The stored bytes of a part. The file is a copy, since a format may move its list. */
struct stored_part {
    file file;
    uint64_t begin, end;
};

static void foresee_part(void *parts, uint64_t part, uint64_t ahead)
{
    const stored_part *p = (const stored_part *)parts + part;

    if (p->file.remote)
        rfi_remote_prefetch_hint(&p->file, p->begin, p->end, ahead);
}

rf_status rfi_driver_foresee_parts(driver_source *source, rf_iterable_spec *spec, rf_error *error)
{
    const file_part *parts = source->parts.at;
    size_t first = 0;

    while (first < spec->parts && !(parts[first].content && parts[first].content->file->remote))
        first++;
    if (first == spec->parts)
        return RF_OK;

    stored_part *stored = calloc(spec->parts, sizeof *stored);
    if (!stored)
        return rfi_error_no_memory(error);
    for (uint64_t i = spec->parts, total = 0; i-- > first;) {
        const content *c = parts[i].content;

        if (!c || !c->file->remote)
            continue;
        if (i + 1 == spec->parts || parts[i + 1].content != c)
            total = part_end(&parts[i]);

        const uint64_t begin = rfi_stored_offset(c, parts[i].begin, total);
        stored[i] = (stored_part){*c->file, begin - min_u64(begin, MOST_OVERLAP),
                                  rfi_stored_offset(c, parts[i].end, total) + MOST_OVERLAP};
        c->file->remote->longest_part = max_u64(c->file->remote->longest_part, stored[i].end - stored[i].begin);
    }
    source->stored_parts = stored;
    spec->foresee = foresee_part;
    spec->foresee_context = stored;
    return RF_OK;
}

uint64_t rfi_driver_most_ahead(const driver_source *source)
{
    const struct store_client *client = source->data.list.client;

    return client ? rfi_remote_most_ahead(client) : 0;
}

void rfi_add_byte_ranges(const driver_reader *reader, range_list *ranges)
{
    const content *c = reader->part->content;
    const uint64_t begin = reader->place.offset, end = min_u64(reader->end, content_size(c));

    if (content_is_seekable(c))
        rfi_ranges_add_content(ranges, c, begin, end + clamp_u64((end - begin) / 4, LEAST_OVERLAP, MOST_OVERLAP));
    else
        rfi_range_list_add(ranges, c->file, 0, c->file->size);
}

/* Such a part is a long read in order, which the kernel and the object cache each keep ahead of by themselves. */
static bool is_streamed(const driver_source *source, const slice_hint *h)
{
    const file_part *part = &source->parts.at[h->part];
    const bool is_whole = h->slices == 1 || !rfi_driver_can_slice(source, part);

    return is_whole && part->content && source->part_bytes[h->part] > LARGEST_SMALL_PART;
}

uint64_t rfi_driver_prefetch_slices(void *state, const rf_shard *shard, const slice_hint *hints, size_t count)
{
    driver_worker *worker = state;
    const driver_source *source = worker->source;
    rf_error ignored;

    for (const slice_hint *h = hints; h < hints + count; h++) {
        driver_reader r = {.worker = worker, .part = &source->parts.at[h->part], .shuffle = shard->shuffle};

        if (is_streamed(source, h)) {
            if (source->stored_parts && h->slice == 0)
                foresee_part(source->stored_parts, h->part, h->ahead);
            continue;
        }
        if (rfi_driver_slice(&r, h->slice, h->slices, &ignored) != RF_OK)
            break;
        if (!r.empty)
            source->ops->add_slice_ranges(&r, &worker->coming);
    }
    if (worker->coming.ranges.size == 0)
        return PREFETCH_UNTOLD;
    return rfi_range_list_prefetch(&worker->coming);
}
