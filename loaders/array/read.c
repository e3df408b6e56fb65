/* Writing chosen rows of a set of arrays into a batch, a field at a time. */
#include <inttypes.h>

#include "../table/origin.h"
#include "base/error.h"
#include "set.h"

enum { PREFETCHED = 4 * CACHE_LINE }; /* bytes of a row. The processor sees to the rest of a long one */

static void advise(array_map *map, bool random)
{
    rfi_mapping_set_random(&map->mapping, random);
    atomic_store_explicit(&map->random, random, memory_order_relaxed);
}

rf_status rfi_array_check_files(array_worker *w, const array_piece *piece, uint64_t now, rf_error *error)
{
    for (size_t i = 0; i < piece->region_count; i++) {
        const array_region *region = &piece->regions[i];

        if (!region->map)
            continue;
        RETURN_ON_ERROR(check_mapping(&w->base, region->extent.content, now, error));
        if (atomic_load_explicit(&region->map->random, memory_order_relaxed) != w->random && piece->takes_advice)
            advise(region->map, w->random);
    }
    return RF_OK;
}

rf_status rfi_array_write_run(const array_set *set, const row_layout *layout, const unsigned char *from, size_t size,
                              rf_sample *rows, size_t field, rf_error *cause)
{
    const size_t count = size / rf_dtype_size(layout->dtype);
    const row_layout whole = {.dtype = layout->dtype, .swapped = layout->swapped, .run = size};
    void *values = rf_sample_resize(rows, field, size ? size / layout->run : 0);

    if (!values)
        return RF_ERR_MEMORY;
    rfi_gather(id_rule_place(&set->ids, values, count), &whole, &from, 1);
    return rfi_ids_settle(&set->ids, values, count, cause) == RF_UNKNOWN ? RF_OK : RF_ERR_SAMPLE;
}

static rf_status write_located(const array_set *set, const selection *s, size_t i, rf_sample *rows, size_t field,
                               rf_error *cause)
{
    const array_view *view = &piece_selected(s, i)->views[field];
    const row_layout *layout = &view->layout;
    row_place place;

    if (view->fetched)
        place = s->buffered[i].place;
    else
        place.found = view->locate(view->index, s->rows[i], rf_dtype_size(layout->dtype), &place.begin, &place.size);
    if (!place.found || (layout->run ? place.size % layout->run : place.size))
        return rf_error_set(cause, RF_ERR_SAMPLE, "the index is damaged: it gives no place for the row");

    const unsigned char *from = view->fetched ? s->buffered[i].data : view->first + place.begin;
    return rfi_array_write_run(set, layout, from, place.size, rows, field, cause);
}

static const unsigned char *row_in(const array_view *view, uint64_t row)
{
    return view->first + (int64_t)row * view->stride;
}

static void find_rows(const selection *s, size_t field, const unsigned char **restrict from)
{
    const array_view *view = &s->pieces[0]->views[field];

    if (view->fetched) {
        for (size_t i = 0; i < s->count; i++)
            from[i] = s->buffered[i].data + piece_selected(s, i)->views[field].offset;
        return;
    }
    if (s->mixed) {
        for (size_t i = 0; i < s->count; i++)
            from[i] = row_in(&s->pieces[i]->views[field], s->rows[i]);
        return;
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < s->count; i++)
        from[i] = row_in(view, s->rows[i]);
}

static rf_status write_one(const array_set *set, const selection *s, size_t i, rf_sample *rows, size_t field,
                           rf_error *cause)
{
    const array_view *view = &piece_selected(s, i)->views[field];

    if (view->nulls && view->nulls[s->rows[i]])
        return rf_sample_set_null(rows, field);
    if (view->locate)
        return write_located(set, s, i, rows, field, cause);

    const unsigned char *from = view->fetched ? s->buffered[i].data + view->offset : row_in(view, s->rows[i]);
    return rfi_gather_string(rows, field, &view->layout, from, cause);
}

/* Scattered rows each miss the cache twice, in the index and in the data. Asked for together, the misses overlap. */
static void prefetch_located(const selection *s, size_t field)
{
    for (size_t i = 0; i < s->count; i++) {
        const array_view *view = &piece_selected(s, i)->views[field];
        uint64_t begin, size;

        if (!view->locate || !view->locate(view->index, s->rows[i], rf_dtype_size(view->layout.dtype), &begin, &size))
            continue;
        for (uint64_t at = 0; at < min_u64(size, PREFETCHED); at += CACHE_LINE)
            __builtin_prefetch(view->first + begin + at);
    }
}

/* These two leave `s->count` at a bad row, and its fault in `cause`. */
static rf_status write_singly(const array_set *set, selection *s, rf_sample *rows, size_t field, rf_error *cause)
{
    const size_t count = s->count;

    if (s->rows[count - 1] - s->rows[0] != count - 1 && !s->pieces[0]->fetched)
        prefetch_located(s, field);
    for (s->count = 0; s->count < count; s->count++) {
        const size_t i = s->count;

        RETURN_ON_ERROR(rf_sample_select(rows, s->to + i));
        RETURN_ON_ERROR(write_one(set, s, i, rows, field, cause));
    }
    return RF_OK;
}

static rf_status write_together(const array_set *set, selection *s, rf_sample *rows, size_t field, rf_error *cause)
{
    const array_view *view = &s->pieces[0]->views[field];
    const size_t row_elements = row_layout_size(&view->layout) / rf_dtype_size(view->layout.dtype);
    const unsigned char *from[ROWS_AT_ONCE];

    RETURN_ON_ERROR(rf_sample_select(rows, s->to));

    void *values = rf_sample_data(rows, field);
    find_rows(s, field, from);
    rfi_gather(id_rule_place(&set->ids, values, s->count * row_elements), &view->layout, from, s->count);

    const uint64_t bad = rfi_ids_settle(&set->ids, values, s->count * row_elements, cause);
    if (bad != RF_UNKNOWN) {
        s->count = bad / row_elements;
        return RF_ERR_SAMPLE;
    }
    for (size_t i = 0; view->nulls && i < s->count; i++) {
        if (view->nulls[s->rows[i]]) {
            RETURN_ON_ERROR(rf_sample_select(rows, s->to + i));
            RETURN_ON_ERROR(rf_sample_set_null(rows, field));
        }
    }
    return RF_OK;
}

static rf_status refuse_row(const array_set *set, const selection *s, size_t field, const rf_error *cause,
                            rf_sample *rows)
{
    const array_piece *piece = piece_selected(s, s->count);
    const char *name = piece->regions ? piece->regions[piece->views[field].region].extent.name : "the array in memory";

    return rf_sample_fail(rows, RF_ERR_SAMPLE, "%s: row %" PRIu64 " of `%s`: %s", name, s->passed + s->rows[s->count],
                          set->fields[field].name, cause->message);
}

rf_status rfi_array_write(const array_set *set, selection *s, rf_sample *rows)
{
    rf_status result = RF_OK;
    rf_error cause;

    /* After a bad row, the other fields are still written for the rows before it. */
    for (size_t field = 0; s->count > 0 && field < set->field_count; field++) {
        const array_view *view = &s->pieces[0]->views[field];
        const bool varies = view->locate || dtype_is_string(view->layout.dtype);
        const rf_status status = (varies ? write_singly : write_together)(set, s, rows, field, &cause);

        if (status == RF_ERR_SAMPLE)
            result = refuse_row(set, s, field, &cause, rows);
        else if (status != RF_OK)
            return status;
    }
    for (size_t i = 0; set->gives_origins && i < s->count; i++) {
        const row_origin origin = {piece_selected(s, i)->regions->extent.content->file->name, s->passed + s->rows[i]};

        RETURN_ON_ERROR(row_origin_write(rows, s->to + i, set->field_count, origin));
    }
    return result;
}

/* Selects the leading rows that can be copied together: at least one. */
static rf_status select_rows(array_worker *w, const uint64_t *indices, size_t count, selection *s, rf_error *error)
{
    const array_set *set = set_of(&w->base);
    const uint64_t now = clock_coarse();
    const array_piece *piece = NULL;
    size_t i = 0;

    s->mixed = set->piece_count > 1;
    s->rows = s->mixed ? s->own_rows : indices;
    if (!s->mixed) {
        s->pieces[0] = set->pieces;
        s->count = count;
        return rfi_array_check_files(w, s->pieces[0], now, error);
    }
    for (; i < count; i++) {
        if (!piece || indices[i] - piece->first_row >= piece->rows) {
            piece = piece_of_row(set, indices[i]);
            if (i > 0 && piece->likeness != s->pieces[0]->likeness)
                break;
            RETURN_ON_ERROR(rfi_array_check_files(w, piece, now, error));
        }
        s->pieces[i] = piece;
        s->own_rows[i] = indices[i] - piece->first_row;
    }
    s->count = i;
    return RF_OK;
}

rf_status rfi_array_get_batch(driver_worker *worker, const uint64_t *indices, size_t count, rf_sample *rows,
                              rf_error *error)
{
    array_worker *w = (array_worker *)worker;
    const array_set *set = set_of(worker);
    selection *s = &w->selected;

    if (count > 0 && set->is_stored) {
        w->random = !rfi_array_in_order(set, w->last_read, indices, count);
        w->last_read = indices[count - 1];
    }
    if (set->fetches)
        RETURN_ON_ERROR(rfi_array_prefetch_batch(w, indices, count, error));
    for (s->to = s->passed = 0; s->to < count; s->to += s->count) {
        RETURN_ON_ERROR(select_rows(w, indices + s->to, min_u64(count - s->to, ROWS_AT_ONCE), s, error));
        if (s->pieces[0]->fetched)
            RETURN_ON_ERROR(rfi_array_fetch(w, s, error));
        RETURN_ON_ERROR(rfi_array_write(set, s, rows));
    }
    return RF_OK;
}
