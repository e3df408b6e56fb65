/* Making a set of arrays: joining its pieces, and cutting them into parts. */
#include "set.h"

#include <stdlib.h>

#include "../table/origin.h"
#include "base/error.h"
#include "base/search.h"

rf_status rfi_array_set_init(array_set *set, size_t piece_count, rf_error *error)
{
    set->pieces = calloc(piece_count, sizeof *set->pieces);
    if (!set->pieces)
        return rfi_error_no_memory(error);
    set->piece_count = piece_count;
    return RF_OK;
}

rf_status rfi_array_set_add_fields(array_set *set, size_t field_count, rf_error *error)
{
    set->field_count = field_count;
    set->fields = calloc(field_count + 1, sizeof *set->fields);
    if (!set->fields)
        return rfi_error_no_memory(error);
    set->fields[field_count] = row_origin_field();
    for (size_t i = 0; i < set->piece_count; i++)
        if (!(set->pieces[i].views = calloc(field_count, sizeof(array_view))))
            return rfi_error_no_memory(error);
    return RF_OK;
}

void rfi_array_set_free(array_set *set)
{
    for (size_t i = 0; i < set->piece_count; i++) {
        array_piece *piece = &set->pieces[i];
        for (size_t r = 0; r < piece->region_count; r++)
            rfi_region_free(&piece->regions[r]);
        free(piece->regions);
        free(piece->views);
        free(piece->index_notes);
    }
    free(set->pieces);
    free(set->fields);
}

static bool are_alike(const array_set *set, const array_piece *a, const array_piece *b)
{
    for (size_t i = 0; i < set->field_count; i++)
        if (!rfi_row_layouts_equal(&a->views[i].layout, &b->views[i].layout) ||
            a->views[i].fetched != b->views[i].fetched)
            return false;
    return true;
}

/* How many places the piece can be entered at without decoding what lies before. */
static uint64_t entrances(const array_piece *piece)
{
    uint64_t most = max_u64(piece->rows, 1);

    for (size_t i = 0; piece->streamed && i < piece->region_count; i++) {
        const extent *e = &piece->regions[i].extent;
        if (!extent_is_plain(e))
            most = min_u64(most, e->content->frames && !e->deflated ? max_u64(e->content->frames->count, 1) : 1);
    }
    return most;
}

/* Saved states depend on the cut. */
static rf_status cut_into_parts(array_set *set, rf_error *error)
{
    part_list *parts = &set->base.parts;
    uint64_t size = 0;

    for (size_t i = 0; i < set->piece_count; i++)
        size += set->pieces[i].size;

    const uint64_t part_size = max_u64(size / parts_for(size), 1);
    for (array_piece *piece = set->pieces; piece < set->pieces + set->piece_count; piece++) {
        const content *c = piece->region_count ? piece->regions->extent.content : NULL;
        const uint64_t count = clamp_u64(piece->size / part_size, 1, entrances(piece));

        piece->first_part = parts->count;
        RETURN_ON_ERROR(rfi_parts_add_rows(parts, c, piece->rows, count, error));
    }

    /* A reader that finds samples of its own among the rows does not know how many it will. */
    for (size_t i = 0; set->base.ops->where && i < parts->count; i++)
        parts->at[i].length = RF_UNKNOWN;
    return RF_OK;
}

static rf_status join_pieces(array_set *set, rf_error *error)
{
    uint64_t *length = &set->base.length;

    *length = 0;
    for (size_t i = 0; i < set->piece_count; i++) {
        array_piece *piece = &set->pieces[i];

        piece->likeness = i > 0 && are_alike(set, piece - 1, piece) ? piece[-1].likeness : i;
        piece->first_row = *length;
        if (piece->rows == RF_UNKNOWN)
            continue;
        if (piece->rows > INT64_MAX - *length)
            return rf_error_set(error, RF_ERR_UNSUPPORTED, "the arrays have 2^63 rows or more");
        *length += piece->rows;
    }
    return RF_OK;
}

const array_piece *rfi_array_piece_of(const driver_source *source, const file_part *part)
{
    const array_set *set = (const array_set *)source;
    const uint64_t number = (uint64_t)(part - source->parts.at);

    return set->pieces + last_start_by(number, &set->pieces->first_part, set->piece_count, sizeof *set->pieces);
}

bool rfi_array_can_slice(const driver_source *source, const file_part *part)
{
    return part->end != RF_UNLIMITED && entrances(rfi_array_piece_of(source, part)) > 1;
}

static void note_storage(array_set *set)
{
    uint64_t size = 0;

    set->is_stored = set->add_own_ranges != NULL;
    for (const array_piece *piece = set->pieces; piece < set->pieces + set->piece_count; piece++) {
        for (size_t i = 0; i < piece->region_count; i++)
            set->is_stored |= piece->regions[i].map || piece->regions[i].fetched;
        set->fetches |= piece->fetched;
        set->fetches_index |= piece->index_region && piece->index_region->fetched;
        size += piece->size;
    }
    set->row_bytes = max_u64(size / max_u64(set->base.length, 1), 1);
}

rf_status rfi_array_set_finish(array_set *set, const open_request *r, rf_error *error)
{
    set->base.fields = set->fields;
    set->base.field_count = set->field_count + set->gives_origins;
    RETURN_ON_ERROR(join_pieces(set, error));
    note_storage(set);
    return r->iterable ? cut_into_parts(set, error) : RF_OK;
}
