#include "set.h"

#include <stdlib.h>

#include "../table/origin.h"
#include "base/error.h"
#include "base/search.h"

rf_status rfi_array_set_init(array_set *set, size_t piece_count, rf_error *error)
{
    *set = (array_set){.pieces = calloc(piece_count, sizeof *set->pieces)};
    if (!set->pieces)
        return rfi_error_no_memory(error);
    set->piece_count = piece_count;
    return RF_OK;
}

rf_status rfi_array_set_add_fields(array_set *set, size_t field_count, rf_error *error)
{
    set->field_count = field_count;
    if (!(set->fields = calloc(field_count + 1, sizeof *set->fields)))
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
    }
    free(set->pieces);
    free(set->fields);
}

static bool are_alike(const array_set *set, const array_piece *a, const array_piece *b)
{
    for (size_t i = 0; i < set->field_count; i++)
        if (!rfi_row_layouts_equal(&a->views[i].layout, &b->views[i].layout))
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
static void cut_into_parts(array_set *set)
{
    uint64_t size = 0;

    for (size_t i = 0; i < set->piece_count; i++)
        size += set->pieces[i].size;

    const uint64_t part_size = max_u64(size / parts_for(size), 1);
    for (array_piece *piece = set->pieces; piece < set->pieces + set->piece_count; piece++) {
        piece->first_part = set->parts;
        piece->parts = clamp_u64(piece->size / part_size, 1, entrances(piece));
        set->parts += piece->parts;
    }
}

static rf_status join_pieces(array_set *set, rf_error *error)
{
    bool known = true;

    for (size_t i = 0; i < set->piece_count; i++) {
        array_piece *piece = &set->pieces[i];

        piece->likeness = i > 0 && are_alike(set, piece - 1, piece) ? piece[-1].likeness : i;
        piece->first_row = set->length;
        if (piece->rows == RF_UNKNOWN || set->scanning)
            known = false;
        else if (piece->rows > INT64_MAX - set->length)
            return rf_error_set(error, RF_ERR_UNSUPPORTED, "the arrays have 2^63 rows or more");
        else
            set->length += piece->rows;
    }
    set->length = known ? set->length : 0;
    return RF_OK;
}

file_part rfi_array_part(const array_set *set, uint64_t part, const array_piece **piece)
{
    const array_piece *p = set->pieces + last_start_by(part, &set->pieces->first_part, set->piece_count, sizeof *p);

    *piece = p;

    const uint64_t begin = part_begin(p->rows, p->parts, part - p->first_part);
    const uint64_t end = part_begin(p->rows, p->parts, part - p->first_part + 1);
    return (file_part){.content = p->regions ? p->regions->extent.content : NULL,
                       .begin = begin,
                       .end = end,
                       .length = set->scanning ? RF_UNKNOWN : end - begin};
}

static rf_source *publish_iterable(array_set *set, const array_publishing *how, rf_error *error)
{
    rf_iterable_spec spec = set->scanning ? *set->scanning : rfi_array_iteration;
    file_part *parts = calloc(set->parts, sizeof *parts);
    uint64_t *lengths = calloc(set->parts, sizeof *lengths);
    rf_source *source = NULL;
    const array_piece *piece;

    spec.fields = set->fields;
    spec.field_count = set->field_count + set->gives_origins;
    spec.context = set;
    spec.length = set->length;
    spec.parts = set->parts;
    spec.part_lengths = lengths;
    spec.destroy = how->destroy;
    spec.fingerprint = how->fingerprint;
    if (parts && lengths) {
        for (uint64_t i = 0; i < set->parts; i++) {
            parts[i] = rfi_array_part(set, i, &piece);
            lengths[i] = parts[i].length;
        }
        source = how->open_request ? rfi_request_publish(how->open_request, &spec, parts, error)
                                   : rf_source_from_iterable(&spec, error);
    } else {
        rfi_error_no_memory(error);
    }
    free(parts);
    free(lengths);
    return source;
}

rf_source *rfi_array_set_publish(array_set *set, const array_publishing *how, rf_error *error)
{
    if (join_pieces(set, error) != RF_OK)
        return NULL;
    if (how->iterable) {
        cut_into_parts(set);
        return publish_iterable(set, how, error);
    }

    const rf_map_spec spec = {.size = sizeof spec,
                              .fields = set->fields,
                              .field_count = set->field_count + set->gives_origins,
                              .context = set,
                              .length = set->length,
                              .get_batch = rfi_array_get_batch,
                              .worker_open = rfi_array_open_worker,
                              .worker_close = free,
                              .destroy = how->destroy,
                              .fingerprint = how->fingerprint};
    return rf_source_from_map(&spec, error);
}
