/* The callbacks of a set of arrays, in both styles. */
#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "set.h"

enum { CURSOR_VERSION = 1, ROWS_AT_ONCE = 512 };

typedef struct {
    const array_set *set;
    uint64_t checked[]; /* for each piece, when its file was last seen to be unchanged */
} array_worker;

/* Rows of pieces that are alike, on their way to the batch's rows from `to` on. */
typedef struct {
    size_t count, to;
    const array_piece *pieces[ROWS_AT_ONCE];
    uint64_t rows[ROWS_AT_ONCE]; /* within their pieces */
} selection;

/* Stored in saved states, little-endian. */
typedef struct {
    uint64_t row, version;
} array_cursor;

typedef struct {
    array_worker *worker;
    const array_piece *piece;
    uint64_t row, end;
    array_cursor cursor;
} array_iterator;

static const char *name_of(const array_piece *piece)
{
    return piece->content ? piece->content->file->name : "the arrays in memory";
}

static rf_status open_worker(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    const array_set *set = context;
    array_worker *w = calloc(1, sizeof *w + set->piece_count * sizeof *w->checked);

    (void)worker;
    if (!w)
        return rfi_error_no_memory(error);
    w->set = set;
    *state = w;
    return RF_OK;
}

/* A system call costs more than a small batch does, so a mapped file is checked once in each tick of the clock. */
static rf_status check_file(array_worker *w, const array_piece *piece, uint64_t now, rf_sample *rows)
{
    uint64_t *checked = &w->checked[piece - w->set->pieces];
    rf_error error;

    if (!piece->mapped || *checked == now)
        return RF_OK;
    if (rfi_file_check_mapping(piece->content->file, &error) != RF_OK)
        return rf_sample_fail(rows, error.status, "%s", error.message);
    *checked = now;
    return RF_OK;
}

static rf_status write_variable(const array_view *view, uint64_t row, rf_sample *rows, size_t field)
{
    uint64_t begin, size;

    if (view->nulls && view->nulls[row])
        return rf_sample_set_null(rows, field);
    if (!view->locate)
        return rfi_gather_string(rows, field, &view->layout, view->first + (int64_t)row * view->stride);
    if (!view->locate(view->index, row, rf_dtype_size(view->layout.dtype), &begin, &size))
        return RF_ERR_FORMAT;
    return rf_sample_write(rows, field, view->first + begin, size);
}

static rf_status write_fixed(const selection *s, rf_sample *rows, size_t field)
{
    const unsigned char *from[ROWS_AT_ONCE];
    const array_view *view = &s->pieces[0]->views[field];
    rf_status status = rf_sample_select(rows, s->to);

    for (size_t i = 0; i < s->count; i++)
        from[i] = s->pieces[i]->views[field].first + (int64_t)s->rows[i] * s->pieces[i]->views[field].stride;
    if (status == RF_OK)
        rfi_gather(rf_sample_data(rows, field), &view->layout, from, s->count);
    for (size_t i = 0; view->nulls && status == RF_OK && i < s->count; i++)
        if (view->nulls[s->rows[i]] && (status = rf_sample_select(rows, s->to + i)) == RF_OK)
            status = rf_sample_set_null(rows, field);
    return status;
}

static rf_status write_rows(const array_set *set, const selection *s, rf_sample *rows)
{
    rf_status status = RF_OK;

    for (size_t field = 0; status == RF_OK && field < set->field_count; field++) {
        const array_view *view = &s->pieces[0]->views[field];
        if (!view->locate && !dtype_is_string(view->layout.dtype)) {
            status = write_fixed(s, rows, field);
            continue;
        }
        for (size_t i = 0; status == RF_OK && i < s->count; i++)
            if ((status = rf_sample_select(rows, s->to + i)) == RF_OK)
                status = write_variable(&s->pieces[i]->views[field], s->rows[i], rows, field);
    }
    return status == RF_ERR_SAMPLE ? RF_ERR_FORMAT : status;
}

/* The last piece that begins at or before the row, which passes over those that have none. */
static const array_piece *piece_of_row(const array_set *set, uint64_t row)
{
    const array_piece *low = set->pieces;

    for (size_t span = set->piece_count; span > 1; span -= span / 2)
        low += low[span / 2].first_row <= row ? span / 2 : 0;
    return low;
}

static rf_status get_batch(void *context, const uint64_t *indices, size_t count, rf_sample *rows)
{
    array_worker *w = context;
    const uint64_t now = clock_coarse();
    rf_status status = RF_OK;
    selection s;

    for (s.to = 0; status == RF_OK && s.to < count; s.to += s.count) {
        const size_t most = min_u64(count - s.to, ROWS_AT_ONCE);
        for (s.count = 0; status == RF_OK && s.count < most; s.count++) {
            const array_piece *piece = piece_of_row(w->set, indices[s.to + s.count]);
            if (s.count && piece->likeness != s.pieces[0]->likeness)
                break;
            s.pieces[s.count] = piece;
            s.rows[s.count] = indices[s.to + s.count] - piece->first_row;
            status = check_file(w, piece, now, rows);
        }
        if (status == RF_OK)
            status = write_rows(w->set, &s, rows);
    }
    return status;
}

static const array_piece *piece_of_part(const array_set *set, uint64_t part)
{
    const array_piece *low = set->pieces;

    for (size_t span = set->piece_count; span > 1; span -= span / 2)
        low += low[span / 2].first_part <= part ? span / 2 : 0;
    return low;
}

static file_part part_of(const array_set *set, uint64_t part)
{
    const array_piece *piece = piece_of_part(set, part);
    const uint64_t begin = part_begin(piece->rows, piece->parts, part - piece->first_part);
    const uint64_t end = part_begin(piece->rows, piece->parts, part - piece->first_part + 1);

    return (file_part){.content = piece->content, .begin = begin, .end = end, .length = end - begin};
}

static rf_status open_part(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    array_worker *w = context;
    const file_part part = part_of(w->set, shard->part);
    array_iterator *it = malloc(sizeof *it);

    if (!it)
        return rfi_error_no_memory(error);
    *it = (array_iterator){.worker = w, .piece = piece_of_part(w->set, shard->part), .row = part.begin, .end = part.end};
    *iterator = it;
    return RF_OK;
}

static rf_status next_batch(void *iterator, size_t *count, rf_sample *rows)
{
    array_iterator *it = iterator;
    uint64_t indices[ROWS_AT_ONCE];

    *count = min_u64(min_u64(*count, ROWS_AT_ONCE), it->end - it->row);
    if (*count == 0)
        return RF_END;
    for (size_t i = 0; i < *count; i++)
        indices[i] = it->piece->first_row + it->row++;
    return get_batch(it->worker, indices, *count, rows);
}

static rf_status tell(void *iterator, const void **cursor, size_t *size, rf_error *error)
{
    array_iterator *it = iterator;

    (void)error;
    it->cursor = (array_cursor){.row = htole64(it->row), .version = htole64(CURSOR_VERSION)};
    *cursor = &it->cursor;
    *size = sizeof it->cursor;
    return RF_OK;
}

static rf_status seek(void *iterator, const void *cursor, size_t size, rf_error *error)
{
    array_iterator *it = iterator;
    array_cursor saved = {0};

    if (size == sizeof saved)
        memcpy(&saved, cursor, size);

    const uint64_t row = le64toh(saved.row);
    if (le64toh(saved.version) != CURSOR_VERSION || row < it->row || row > it->end)
        return rf_error_set(error, RF_ERR_STATE, "%s: the saved place is not one in this array", name_of(it->piece));
    it->row = row;
    return RF_OK;
}

rf_status rfi_array_set_init(array_set *set, size_t piece_count, size_t field_count, rf_error *error)
{
    *set = (array_set){.pieces = calloc(piece_count, sizeof *set->pieces),
                       .fields = calloc(field_count, sizeof *set->fields),
                       .field_count = field_count};
    if (!set->pieces || !set->fields)
        return rfi_error_no_memory(error);
    for (; set->piece_count < piece_count; set->piece_count++)
        if (!(set->pieces[set->piece_count].views = calloc(field_count, sizeof(array_view))))
            return rfi_error_no_memory(error);
    return RF_OK;
}

void rfi_array_set_free(array_set *set)
{
    for (size_t i = 0; i < set->piece_count; i++)
        free(set->pieces[i].views);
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

static void arrange(array_set *set)
{
    uint64_t size = 0;

    for (size_t i = 0; i < set->piece_count; i++)
        size += set->pieces[i].size;
    for (size_t i = 0; i < set->piece_count; i++) {
        array_piece *piece = &set->pieces[i];
        const uint64_t part_size = max_u64(size / parts_for(size), 1);

        piece->likeness = i > 0 && are_alike(set, piece - 1, piece) ? piece[-1].likeness : i;
        piece->first_row = set->length;
        piece->first_part = set->parts;
        piece->parts = clamp_u64(piece->size / part_size, 1, max_u64(piece->rows, 1));
        set->length += piece->rows;
        set->parts += piece->parts;
    }
}

static rf_source *publish_iterable(array_set *set, const array_publishing *how, rf_error *error)
{
    const rf_iterable_spec spec = {.size = sizeof spec,
                                   .fields = set->fields,
                                   .field_count = set->field_count,
                                   .context = set,
                                   .length = set->length,
                                   .parts = set->parts,
                                   .open = open_part,
                                   .next_batch = next_batch,
                                   .close = free,
                                   .tell = tell,
                                   .seek = seek,
                                   .worker_open = open_worker,
                                   .worker_close = free,
                                   .destroy = how->destroy,
                                   .fingerprint = how->fingerprint};

    if (!how->request)
        return rf_source_from_iterable(&spec, error);

    file_part *parts = calloc(set->parts, sizeof *parts);
    if (!parts) {
        rfi_error_no_memory(error);
        return NULL;
    }
    for (uint64_t i = 0; i < set->parts; i++)
        parts[i] = part_of(set, i);

    rf_source *source = rfi_request_publish(how->request, &spec, parts, error);
    free(parts);
    return source;
}

rf_source *rfi_array_set_publish(array_set *set, const array_publishing *how, rf_error *error)
{
    arrange(set);

    const rf_map_spec spec = {.size = sizeof spec,
                              .fields = set->fields,
                              .field_count = set->field_count,
                              .context = set,
                              .length = set->length,
                              .get_batch = get_batch,
                              .worker_open = open_worker,
                              .worker_close = free,
                              .destroy = how->destroy,
                              .fingerprint = how->fingerprint};
    return how->iterable ? publish_iterable(set, how, error) : rf_source_from_map(&spec, error);
}
