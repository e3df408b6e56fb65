/* Reading one part of a set of arrays in order: where it lies in memory, or through a buffer for each array. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "set.h"

#define BUFFER_SIZE (128 * KIB)
#define READ_AHEAD (4 * MIB)

typedef struct {
    extent_reader in;
    bytes buffer; /* it ends at the reader's position */
} array_stream;

typedef struct {
    driver_reader base;
    const array_piece *piece;
    uint64_t prefetched; /* the row up to which they have been asked for */

    /* For a streamed piece. */
    array_stream *streams; /* one for each region */
    array_piece buffered;  /* a copy whose views show the buffers */
    uint64_t buffered_begin, buffered_end;
} array_reader;

static rf_status start(driver_reader *reader, rf_error *error)
{
    array_reader *r = (array_reader *)reader;
    const array_piece *piece = rfi_array_piece_of(reader->worker->source, reader->part);
    const size_t views_size = set_of(reader->worker)->field_count * sizeof *piece->views;

    r->piece = piece;
    if (!piece->streamed)
        return RF_OK;

    array_view *views = malloc(views_size);
    r->streams = calloc(piece->region_count, sizeof *r->streams);
    if (!views || !r->streams) {
        free(views);
        return rfi_error_no_memory(error);
    }
    r->buffered = *piece;
    r->buffered.views = memcpy(views, piece->views, views_size);
    for (size_t i = 0; i < piece->region_count; i++) {
        r->streams[i].in = extent_reader_of(&piece->regions[i].extent);
        r->streams[i].in.in.handle.sparse = reader_is_sparse(reader);
    }
    return RF_OK;
}

static void stop(driver_reader *reader)
{
    array_reader *r = (array_reader *)reader;

    for (size_t i = 0; i < r->buffered.region_count; i++) {
        rfi_extent_close(&r->streams[i].in);
        rfi_bytes_free(&r->streams[i].buffer);
    }
    free(r->buffered.views);
    free(r->streams);
}

/* Has the buffer hold `*count` rows from `row` on. Only an array of unknown size may give fewer. */
static rf_status read_rows(array_stream *s, const array_region *region, uint64_t row, uint64_t *count, rf_error *error)
{
    const uint64_t begin = region->begin + row * region->stride, size = (*count - 1) * region->stride + region->span;
    const bytes *b = &s->buffer;
    const rf_status status = rfi_extent_fill(&s->in, &s->buffer, begin, size, error);

    if (status != RF_END)
        return status;
    *count = b->size < region->span || !region->stride ? 0 : (b->size - region->span) / region->stride + 1;
    return rfi_region_finish(region, &s->in, error);
}

static rf_status refill(array_reader *r, rf_error *error)
{
    const array_piece *piece = r->piece;
    const uint64_t row = r->base.place.offset;
    uint64_t stride = 0;

    for (size_t i = 0; i < piece->region_count; i++)
        stride += piece->regions[i].stride;

    const uint64_t wanted = clamp_u64(BUFFER_SIZE / max_u64(stride, 1), 1, r->base.end - row);
    uint64_t count = wanted;
    for (size_t i = 0; i < piece->region_count; i++)
        RETURN_ON_ERROR(read_rows(&r->streams[i], &piece->regions[i], row, &count, error));
    for (size_t i = 0; i < set_of(r->base.worker)->field_count; i++) {
        array_view *view = &r->buffered.views[i];
        view->first = r->streams[view->region].buffer.data + view->offset;
    }
    r->buffered_begin = row;
    r->buffered_end = row + count;
    if (count < wanted)
        r->base.end = r->buffered_end;
    return RF_OK;
}

/* The reader that ends a stream vouches for its size and its checksum. */
static rf_status finish(array_reader *r, rf_error *error)
{
    for (size_t i = 0; r->base.end == r->piece->rows && i < r->buffered.region_count; i++)
        RETURN_ON_ERROR(rfi_region_finish(&r->piece->regions[i], &r->streams[i].in, error));
    return RF_END;
}

/*
 * The kernel follows a mapping that is read from start to end, but around a slice it would read many times the slice.
 * Nothing follows the columns of an array in Fortran order behind a URL.
 */
static void read_ahead(array_reader *r, uint64_t count, uint64_t now)
{
    array_worker *w = (array_worker *)r->base.worker;
    const array_set *set = set_of(&w->base);
    const uint64_t row = r->base.place.offset;
    const bool wanted = r->piece->fetched ? !r->piece->views->locate : w->random;

    if (!wanted || !set->is_stored || r->piece->streamed || w->warm_at == now)
        return;

    const uint64_t reach = max_u64(READ_AHEAD / set->row_bytes, 2 * count);
    const uint64_t begin = max_u64(row, r->prefetched), end = min_u64(row + reach, r->base.end);
    if (begin >= end || begin - row > reach / 2)
        return;
    rfi_array_add_run(w, r->piece, begin, end, &w->base.coming);
    r->prefetched = end;
    if (rfi_range_list_prefetch(&w->base.coming) == 0 && !r->piece->fetched)
        w->warm_at = now;
}

static rf_status next_batch(driver_reader *reader, size_t *count, rf_sample *rows, rf_error *error)
{
    array_reader *r = (array_reader *)reader;
    array_worker *w = (array_worker *)reader->worker;
    selection *s = &w->selected;
    const bool streamed = r->piece->streamed;
    const uint64_t row = reader->place.offset, room = min_u64(*count, ROWS_AT_ONCE);

    *count = 0;
    if (streamed && row >= r->buffered_end && row < reader->end)
        RETURN_ON_ERROR(refill(r, error));
    if (row == reader->end)
        return finish(r, error);

    const uint64_t now = clock_coarse();
    w->random = reader->sliced || reader->shuffle;
    RETURN_ON_ERROR(rfi_array_check_files(w, r->piece, now, error));
    read_ahead(r, room, now);

    s->to = 0;
    s->passed = r->buffered_begin;
    s->count = min_u64(room, (streamed ? r->buffered_end : reader->end) - row);
    s->mixed = false;
    s->pieces[0] = streamed ? &r->buffered : r->piece;
    s->rows = s->own_rows;
    for (size_t i = 0; i < s->count; i++)
        s->own_rows[i] = row - s->passed + i;
    if (r->piece->fetched)
        RETURN_ON_ERROR(rfi_array_fetch(w, s, error));

    const rf_status status = rfi_array_write(set_of(reader->worker), s, rows);
    *count = s->count;
    reader->place.offset += s->count + (status == RF_ERR_SAMPLE);
    return status;
}

/* For the caller's memory, which is one piece. */
static uint64_t part_bytes(const driver_source *source, const file_part *part)
{
    const array_piece *piece = rfi_array_piece_of(source, part);

    return piece->size / max_u64(piece->rows, 1) * part->length;
}

static void free_buffers(driver_worker *worker)
{
    array_worker *w = (array_worker *)worker;

    rfi_bytes_free(&w->buffer);
    rfi_bytes_free(&w->scratch);
}

static void close_worker(driver_worker *worker)
{
    array_worker *w = (array_worker *)worker;

    rfi_range_list_free(&w->entries);
    free(w->buffered);
}

const record_ops rfi_array_ops = {.worker_size = sizeof(array_worker),
                                  .reader_size = sizeof(array_reader),
                                  .cursor_v1 = CURSOR_V1_ARRAY,
                                  .close_worker = close_worker,
                                  .free_buffers = free_buffers,
                                  .get_batch = rfi_array_get_batch,
                                  .add_ranges = rfi_array_add_ranges,
                                  .start = start,
                                  .stop = stop,
                                  .next_batch = next_batch,
                                  .add_slice_ranges = rfi_array_add_slice_ranges,
                                  .can_slice = rfi_array_can_slice,
                                  .part_bytes = part_bytes};
