#include "entries.h"

#include <string.h>

#include "base/hash.h"
#include "webdataset.h"

/* To leave out less would save little, and might cost a request. */
#define LEAST_GAP (32 * KIB)

/* Enough for 32 million offsets. The files after those are passed over again. */
#define MOST_KEPT_BYTES (256 * MIB)

size_t rfi_entry_size(const sample_layout *l)
{
    return l->chosen ? sizeof(sample_entry) : sizeof(uint64_t);
}

uint64_t rfi_entry_options(const sample_layout *l)
{
    uint64_t hash = 0;

    /* A sum, since the order of the fields makes no difference. */
    for (const route *r = l->routes; l->chosen && r < l->routes + l->route_count; r++)
        hash += hash_with_text(l->merges_images, r->extension);
    return hash;
}

void rfi_entry_begin(entry_maker *m, const group_reader *g)
{
    m->entry = (sample_entry){.offset = g->offset};
}

/* Makes room at the end by dropping the smallest, unless that is the new one. */
static void add_gap(sample_entry *entry, tar_gap gap)
{
    tar_gap *gaps = entry->gaps;
    size_t smallest = 0;

    for (size_t i = 1; i < MOST_GAPS; i++)
        if (gaps[i].blocks < gaps[smallest].blocks)
            smallest = i;
    if (gaps[smallest].blocks == 0) {
        gaps[smallest] = gap;
    } else if (gaps[smallest].blocks < gap.blocks) {
        memmove(gaps + smallest, gaps + smallest + 1, (MOST_GAPS - smallest - 1) * sizeof *gaps);
        gaps[MOST_GAPS - 1] = gap;
    }
}

void rfi_entry_leave_out(entry_maker *m, const group_reader *g)
{
    const uint64_t begin = g->tar.data + rfi_tar_overread(g->tar.data - m->last_gap_end), end = g->tar.next;

    if (end < begin + LEAST_GAP || (end - m->entry.offset) / TAR_BLOCK > UINT32_MAX)
        return;
    add_gap(&m->entry,
            (tar_gap){(uint32_t)((begin - m->entry.offset) / TAR_BLOCK), (uint32_t)((end - begin) / TAR_BLOCK)});
    m->last_gap_end = end;
}

/* ---- Kept from the pass that infers the fields ---- */

static size_t kept_files(const kept_entries *kept)
{
    return kept->ends.size / sizeof(size_t);
}

void rfi_kept_entries_add(kept_entries *kept, size_t file_index, const sample_entry *entry, size_t size)
{
    if (file_index != kept_files(kept) || kept->is_full)
        return;
    kept->is_full = kept->entries.size >= MOST_KEPT_BYTES || !rfi_bytes_append(&kept->entries, entry, size);
}

void rfi_kept_entries_end_file(kept_entries *kept, size_t file_index)
{
    if (file_index == kept_files(kept) && !kept->is_full)
        kept->is_full = !rfi_bytes_append(&kept->ends, &kept->entries.size, sizeof(size_t));
}

rf_status rfi_kept_entries_write(const kept_entries *kept, size_t file_index, size_t size, index_writer *w,
                                 rf_error *error)
{
    const size_t *ends = (const size_t *)kept->ends.data;

    if (file_index >= kept_files(kept))
        return RF_END;
    for (size_t at = file_index ? ends[file_index - 1] : 0; at < ends[file_index]; at += size)
        RETURN_ON_ERROR(rfi_index_append(w, kept->entries.data + at, error));
    return RF_OK;
}

void rfi_kept_entries_free(kept_entries *kept)
{
    rfi_bytes_free(&kept->entries);
    rfi_bytes_free(&kept->ends);
    *kept = (kept_entries){0};
}

/* ---- Reading ahead ---- */

static void add_sample(const driver_source *source, size_t file_index, uint64_t number, range_list *ranges)
{
    const offset_index *index = &source->index;
    const content *c = &source->data.contents[file_index];
    const uint64_t offset = sample_offset(index, number);
    uint64_t begin = offset;

    for (size_t i = 0; index->entry_size == sizeof(sample_entry) && i < MOST_GAPS; i++) {
        const tar_gap gap = ((const sample_entry *)index->entries)[number].gaps[i];

        if (gap.blocks == 0)
            break;
        rfi_ranges_add_content(ranges, c, begin, offset + (uint64_t)gap.begin * TAR_BLOCK);
        begin = offset + ((uint64_t)gap.begin + gap.blocks) * TAR_BLOCK;
    }
    rfi_ranges_add_content(ranges, c, begin, sample_end(index, file_index, number));
}

void rfi_tar_add_ranges(driver_worker *worker, const uint64_t *indices, size_t count, range_list *ranges)
{
    for (size_t i = 0; i < count; i++)
        add_sample(worker->source, index_file_of(&worker->source->index, indices[i]), indices[i], ranges);
}

void rfi_tar_add_slice_ranges(const driver_reader *reader, range_list *ranges)
{
    const driver_source *source = reader->worker->source;
    const offset_index *index = &source->index;
    const content *c = reader->part->content;
    const size_t file_index = file_number(source, c);

    if (!content_is_seekable(c)) {
        rfi_range_list_add(ranges, c->file, 0, c->file->size);
        return;
    }
    if (index->count == 0 || index->entry_size != sizeof(sample_entry)) {
        rfi_ranges_add_content(ranges, c, reader->place.offset, reader->end);
        return;
    }

    const sample_entry *entries = index->entries, *last = entries + index->starts[file_index + 1];
    const sample_entry *entry = rfi_index_find(index, file_index, reader->place.offset);
    for (; entry && entry < last && entry->offset < reader->end; entry++)
        add_sample(source, file_index, (uint64_t)(entry - entries), ranges);
}
