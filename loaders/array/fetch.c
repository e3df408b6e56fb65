/* Reading chosen rows of arrays that are neither mapped nor copied, into a buffer where rfi_array_write() finds them.
 */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "set.h"

#define MOST_BUFFERED (8 * MIB) /* unless one row is larger */

/* Rows this close are read together, up to this much at once. */
#define NEAR (4 * KIB)
#define LARGEST_READ (256 * KIB)

typedef struct {
    const array_piece *piece;
    uint64_t row;
    unsigned char *to;
} wanted_row;

rf_status rfi_array_read_at(array_worker *w, const array_region *region, uint64_t offset, void *data, size_t size,
                            rf_error *error)
{
    input *in;

    RETURN_ON_ERROR(rfi_driver_input(&w->base, region->extent.content, &in, error));
    in->handle.sparse = !w->base.source->iterable || !layout_has_whole_rows(&region->layout);
    return rfi_input_read_at(in, region_file_offset(region) + offset, data, size, error);
}

static int compare_rows(const void *a, const void *b)
{
    const wanted_row *first = a, *second = b;

    if (first->piece != second->piece)
        return first->piece < second->piece ? -1 : 1;
    return compare_u64(&first->row, &second->row);
}

/* How many of the sorted rows one read takes: at least one. */
static size_t count_neighbours(const row_spread *spread, const wanted_row *rows, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        const uint64_t step = (rows[i].row - rows[i - 1].row) * spread->stride;
        const uint64_t size = (rows[i].row - rows->row) * spread->stride + spread->span;

        if (step > spread->span + NEAR || size > LARGEST_READ)
            return i;
    }
    return count;
}

static rf_status read_neighbours(array_worker *w, const array_region *region, const row_spread *spread, uint64_t column,
                                 const wanted_row *rows, size_t count, rf_error *error)
{
    const uint64_t begin = column * spread->column_stride + rows->row * spread->stride;
    const uint64_t size = (rows[count - 1].row - rows->row) * spread->stride + spread->span;
    const uint64_t place = region->buffer_offset + column * spread->span;

    if (count == 1)
        return rfi_array_read_at(w, region, begin, rows->to + place, size, error);
    if (!rfi_bytes_reserve(&w->scratch, size))
        return rfi_error_no_memory(error);
    RETURN_ON_ERROR(rfi_array_read_at(w, region, begin, w->scratch.data, size, error));
    for (size_t i = 0; i < count; i++)
        memcpy(rows[i].to + place, w->scratch.data + (rows[i].row - rows->row) * spread->stride, spread->span);
    return RF_OK;
}

static rf_status read_region(array_worker *w, const array_region *region, const wanted_row *rows, size_t count,
                             rf_error *error)
{
    const row_spread spread = region_spread(region);

    for (uint64_t column = 0; column < spread.columns; column++) {
        for (size_t done = 0, some; done < count; done += some) {
            some = count_neighbours(&spread, rows + done, count - done);
            RETURN_ON_ERROR(read_neighbours(w, region, &spread, column, rows + done, some, error));
        }
    }
    return RF_OK;
}

static rf_status read_rows(array_worker *w, const selection *s, rf_error *error)
{
    wanted_row rows[ROWS_AT_ONCE];

    for (size_t i = 0; i < s->count; i++)
        rows[i] = (wanted_row){piece_selected(s, i), s->rows[i], s->buffered[i].data};
    qsort(rows, s->count, sizeof *rows, compare_rows);
    for (size_t first = 0, end = 0; first < s->count; first = end) {
        const array_piece *piece = rows[first].piece;

        while (end < s->count && rows[end].piece == piece)
            end++;
        for (size_t i = 0; i < piece->region_count; i++)
            if (piece->regions[i].fetched)
                RETURN_ON_ERROR(read_region(w, &piece->regions[i], rows + first, end - first, error));
    }
    return RF_OK;
}

static rf_status read_documents(array_worker *w, const selection *s, rf_error *error)
{
    for (size_t i = 0; i < s->count; i++) {
        const buffered_row *b = &s->buffered[i];

        if (b->place.size > 0)
            RETURN_ON_ERROR(
                rfi_array_read_at(w, piece_selected(s, i)->regions, b->place.begin, b->data, b->place.size, error));
    }
    return RF_OK;
}

rf_status rfi_array_place(array_worker *w, const array_piece *piece, uint64_t row, row_place *place, rf_error *error)
{
    const array_view *view = piece->views;

    *place = (row_place){0};
    if (piece->index_region && piece->index_region->fetched)
        RETURN_ON_ERROR(set_of(&w->base)->index_ops->fetch_place(w, piece, row, place, error));
    else
        place->found = view->locate(view->index, row, rf_dtype_size(view->layout.dtype), &place->begin, &place->size);
    if (!place->found)
        place->size = 0;
    return RF_OK;
}

/* Gives each row its room, and leaves out of the selection those that there is none for. */
static rf_status make_room(array_worker *w, selection *s, rf_error *error)
{
    uint64_t total = 0;
    size_t count = 0;

    for (; count < s->count && total < MOST_BUFFERED; count++) {
        const array_piece *piece = piece_selected(s, count);
        row_place *place = &s->buffered[count].place;

        place->size = piece->buffered_size;
        if (piece->views->locate)
            RETURN_ON_ERROR(rfi_array_place(w, piece, s->rows[count], place, error));
        total += place->size;
    }
    s->count = count;
    if (!rfi_bytes_reserve(&w->buffer, total + 1))
        return rfi_error_no_memory(error);

    unsigned char *next = w->buffer.data;
    for (size_t i = 0; i < count; i++) {
        s->buffered[i].data = next;
        next += s->buffered[i].place.size;
    }
    return RF_OK;
}

rf_status rfi_array_fetch(array_worker *w, selection *s, rf_error *error)
{
    if (!w->buffered)
        w->buffered = calloc(ROWS_AT_ONCE, sizeof *w->buffered);
    if (!w->buffered)
        return rfi_error_no_memory(error);
    s->buffered = w->buffered;
    RETURN_ON_ERROR(make_room(w, s, error));
    if (s->pieces[0]->views->locate)
        return read_documents(w, s, error);
    return read_rows(w, s, error);
}
