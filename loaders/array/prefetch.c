/* Which stored bytes rows of a set of arrays lie in, so that they can be read ahead. */
#include <stdlib.h>

#include "set.h"

/* Rows with no more than this between them are as good as read in order. */
#define NEAR (16 * KIB)

bool rfi_array_in_order(const array_set *set, uint64_t previous, const uint64_t *indices, size_t count)
{
    const uint64_t step = 2 + NEAR / set->row_bytes;
    const size_t middle = count / 2, last = count - 1;

    /* An index that falls makes a huge difference. */
    if (count == 1)
        return indices[0] - previous <= 16 * step;
    return indices[1] - indices[0] <= step && indices[middle] - indices[0] <= middle * step &&
           indices[last] - indices[middle] <= (last - middle) * step;
}

static bool is_worth_prefetching(const array_region *region, bool in_order)
{
    /* The kernel follows a mapping that is read in order, and with larger pages than advice brings. */
    return region->fetched || (!in_order && region_takes_advice(region));
}

/* `rows` are the set's. They rise, if there are several. */
static void add_rows(const array_piece *piece, const array_region *region, const uint64_t *rows, size_t count,
                     range_list *ranges)
{
    const row_spread spread = region_spread(region);

    for (uint64_t column = 0; column < spread.columns && !range_list_is_full(ranges); column++) {
        const uint64_t first = region_file_offset(region) + column * spread.column_stride;

        for (size_t i = 0; i < count; i++) {
            const uint64_t begin = first + (rows[i] - piece->first_row) * spread.stride;

            rfi_range_list_add(ranges, region->extent.content->file, begin, begin + spread.span);
        }
    }
}

static void add_piece(const array_piece *piece, const uint64_t *rows, size_t count, bool in_order, range_list *ranges)
{
    for (const array_region *region = piece->regions; region < piece->regions + piece->region_count; region++)
        if (is_worth_prefetching(region, in_order))
            add_rows(piece, region, rows, count, ranges);
}

/* In Fortran order there is a range for each column of each row, and only if the rows rise do those merge at once. */
static void add_sorted(const array_set *set, const uint64_t *indices, size_t count, bool in_order, range_list *ranges)
{
    uint64_t rows[ROWS_AT_ONCE];

    memcpy(rows, indices, count * sizeof *rows);
    qsort(rows, count, sizeof *rows, compare_u64);
    for (size_t first = 0, end = 0; first < count; first = end) {
        const array_piece *piece = piece_of_row(set, rows[first]);

        while (end < count && rows[end] - piece->first_row < piece->rows)
            end++;
        add_piece(piece, rows + first, end - first, in_order, ranges);
    }
}

static void add_fixed_rows(const array_set *set, const uint64_t *indices, size_t count, bool in_order,
                           range_list *ranges)
{
    for (size_t done = 0; done < count; done += ROWS_AT_ONCE)
        add_sorted(set, indices + done, min_u64(count - done, ROWS_AT_ONCE), in_order, ranges);
}

/* Asks for the entries of an index that is a file of the data, all at once. Each step depends on the one before. */
static void add_entries(array_worker *w, const uint64_t *indices, size_t count, int step, bool in_order,
                        range_list *ranges)
{
    const array_set *set = set_of(&w->base);

    for (size_t i = 0; i < count; i++) {
        const array_piece *piece = piece_of_row(set, indices[i]);

        if (is_worth_prefetching(piece->index_region, in_order))
            set->index_ops->add_ranges(w, piece, indices[i] - piece->first_row, step, ranges);
    }
}

static void add_documents(array_worker *w, const uint64_t *indices, size_t count, bool in_order, range_list *ranges)
{
    const array_set *set = set_of(&w->base);

    for (int step = 0; set->index_ops && step < INDEX_STEPS; step++) {
        add_entries(w, indices, count, step, in_order, &w->entries);
        rfi_range_list_prefetch(&w->entries);
    }
    for (size_t i = 0; i < count && w->failure.status == RF_OK; i++) {
        const array_piece *piece = piece_of_row(set, indices[i]);
        const uint64_t first = region_file_offset(piece->regions);
        row_place place;

        if (!is_worth_prefetching(piece->regions, in_order))
            continue;
        if (rfi_array_place(w, piece, indices[i] - piece->first_row, &place, &w->failure) == RF_OK)
            rfi_range_list_add(ranges, piece->regions->extent.content->file, first + place.begin,
                               first + place.begin + place.size);
    }
}

/* A file that has been cut short under its mapping would end the process. */
static bool indexes_are_intact(array_worker *w, const uint64_t *indices, size_t count)
{
    const array_set *set = set_of(&w->base);
    const uint64_t now = clock_coarse();

    for (size_t i = 0; set->index_ops && i < count; i++) {
        const array_region *index = piece_of_row(set, indices[i])->index_region;

        if (index->map && check_mapping(&w->base, index->extent.content, now, NULL) != RF_OK)
            return false;
    }
    return true;
}

void rfi_array_add_ranges(driver_worker *worker, const uint64_t *indices, size_t count, range_list *ranges)
{
    array_worker *w = (array_worker *)worker;
    const array_set *set = set_of(worker);

    if (count == 0 || !set->is_stored)
        return;

    const bool in_order = rfi_array_in_order(set, w->last_hinted, indices, count);
    w->last_hinted = indices[count - 1];
    w->failure.status = RF_OK;
    ranges->reads_all = w->entries.reads_all = true;
    if (set->add_own_ranges && in_order)
        return;
    if (set->add_own_ranges)
        set->add_own_ranges(set, indices, count, ranges);
    else if (!set->pieces->views->locate)
        add_fixed_rows(set, indices, count, in_order, ranges);
    else if (set->fetches_index)
        add_entries(w, indices, count, 0, in_order, ranges);
    else if (indexes_are_intact(w, indices, count))
        add_documents(w, indices, count, in_order, ranges);
}

rf_status rfi_array_prefetch_batch(array_worker *w, const uint64_t *indices, size_t count, rf_error *error)
{
    const array_set *set = set_of(&w->base);

    /* What is mapped is left out, as if the rows were in order. */
    w->failure.status = RF_OK;
    if (set->pieces->views->locate)
        add_documents(w, indices, count, true, &w->base.coming);
    else
        add_fixed_rows(set, indices, count, true, &w->base.coming);
    rfi_range_list_prefetch(&w->base.coming);
    return w->failure.status == RF_OK ? RF_OK : rfi_error_copy(error, &w->failure);
}

static void add_run_of_documents(array_worker *w, const array_piece *piece, uint64_t begin, uint64_t end,
                                 range_list *ranges)
{
    const uint64_t offset = region_file_offset(piece->regions);
    row_place first, last;

    if (!is_worth_prefetching(piece->regions, false) || piece->index_region->fetched)
        return;
    if (piece->index_region->map) {
        if (check_mapping(&w->base, piece->index_region->extent.content, clock_coarse(), NULL) != RF_OK)
            return;
        for (int step = 0; step < INDEX_STEPS; step++) {
            set_of(&w->base)->index_ops->add_run(piece, begin, end, step, &w->entries);
            rfi_range_list_prefetch(&w->entries);
        }
    }
    if (rfi_array_place(w, piece, begin, &first, NULL) == RF_OK &&
        rfi_array_place(w, piece, end - 1, &last, NULL) == RF_OK)
        rfi_range_list_add(ranges, piece->regions->extent.content->file, offset + first.begin,
                           offset + last.begin + last.size);
}

void rfi_array_add_run(array_worker *w, const array_piece *piece, uint64_t begin, uint64_t end, range_list *ranges)
{
    if (piece->index_region) {
        add_run_of_documents(w, piece, begin, end, ranges);
        return;
    }
    for (const array_region *region = piece->regions; region < piece->regions + piece->region_count; region++) {
        const row_spread spread = region_spread(region);

        for (uint64_t column = 0; is_worth_prefetching(region, false) && column < spread.columns; column++) {
            const uint64_t first = region_file_offset(region) + column * spread.column_stride;

            rfi_range_list_add(ranges, region->extent.content->file, first + begin * spread.stride,
                               first + (end - 1) * spread.stride + spread.span);
        }
    }
}

void rfi_region_add_streamed(const array_region *region, uint64_t begin, uint64_t end, range_list *ranges)
{
    const extent *e = &region->extent;
    const uint64_t first = region_file_offset(region);

    if (!content_is_seekable(e->content))
        rfi_range_list_add(ranges, e->content->file, 0, e->content->file->size);
    else if (e->deflated)
        rfi_ranges_add_content(ranges, e->content, e->offset, e->offset + e->packed_size);
    else if (e->zipped && region->begin + begin <= LONGEST_SKIP_READ)
        rfi_ranges_add_content(ranges, e->content, e->offset, first + min_u64(end, region->size));
    else
        rfi_ranges_add_content(ranges, e->content, first + begin, first + min_u64(end, region->size));
}

void rfi_array_add_slice_ranges(const driver_reader *reader, range_list *ranges)
{
    const array_piece *piece = rfi_array_piece_of(reader->worker->source, reader->part);
    const uint64_t begin = reader->place.offset, end = reader->end;

    /* In order, the kernel follows a mapping. */
    if (begin >= end || (!piece->streamed && !piece->fetched && !reader->sliced && !reader->shuffle))
        return;
    if (!piece->streamed) {
        rfi_array_add_run((array_worker *)reader->worker, piece, begin, end, ranges);
        return;
    }
    for (const array_region *region = piece->regions; region < piece->regions + piece->region_count; region++)
        rfi_region_add_streamed(region, begin * region->stride, (end - 1) * region->stride + region->span, ranges);
}
