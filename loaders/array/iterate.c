/* Reading one part of a set of arrays in order: where it lies in memory, or through a buffer for each array. */
#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "set.h"

#define BUFFER_SIZE (128 * KIB)
enum { CURSOR_VERSION = 1 };

typedef struct {
    extent_reader in;
    bytes buffer; /* it ends at the reader's position */
} array_stream;

typedef struct {
    array_worker *worker;
    const array_piece *piece;
    uint64_t row, end;
    array_cursor cursor;

    /* For a streamed piece. */
    array_piece buffered; /* a copy whose views show the buffers */
    uint64_t buffered_begin, buffered_end;
    array_stream streams[];
} array_iterator;

static void close_part(void *iterator)
{
    array_iterator *it = iterator;

    for (size_t i = 0; i < it->buffered.region_count; i++) {
        rfi_extent_close(&it->streams[i].in);
        rfi_bytes_free(&it->streams[i].buffer);
    }
    free(it->buffered.views);
    free(it);
}

static rf_status open_part(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    array_worker *w = context;
    const array_piece *piece;
    const file_part part = rfi_array_part(w->set, shard->part, &piece);
    array_iterator *it = calloc(1, sizeof *it + piece->region_count * sizeof *it->streams);
    const size_t views_size = w->set->field_count * sizeof *piece->views;
    array_view *views = it && piece->streamed ? malloc(views_size) : NULL;

    if (!it || (piece->streamed && !views)) {
        free(it);
        return rfi_error_no_memory(error);
    }
    *it = (array_iterator){.worker = w, .piece = piece, .row = part.begin, .end = part.end};
    if (piece->streamed) {
        it->buffered = *piece;
        it->buffered.views = memcpy(views, piece->views, views_size);
        for (size_t i = 0; i < piece->region_count; i++)
            it->streams[i].in = extent_reader_of(&piece->regions[i].extent);
    }
    *iterator = it;
    return RF_OK;
}

/* Has the buffer hold `*count` rows from `row` on. Only an array of unknown size may give fewer. */
static rf_status read_rows(array_stream *s, const array_region *region, uint64_t row, uint64_t *count, rf_error *error)
{
    const uint64_t begin = region->begin + row * region->stride, size = (*count - 1) * region->stride + region->span;
    const size_t kept = s->in.position > begin ? s->in.position - begin : 0; /* windows of tokens overlap */
    bytes *b = &s->buffer;
    size_t got = 0;

    if (!rfi_bytes_reserve(b, max_u64(size, 1)))
        return rfi_error_no_memory(error);
    memmove(b->data, b->data + b->size - kept, kept);

    rf_status status = rfi_extent_skip_to(&s->in, begin + kept, error);
    if (status == RF_OK)
        status = rfi_extent_read(&s->in, b->data + kept, size - kept, &got, error);
    b->size = kept + got;
    if (status != RF_END)
        return status;
    *count = b->size < region->span || !region->stride ? 0 : (b->size - region->span) / region->stride + 1;
    return rfi_region_finish(region, &s->in, error);
}

static rf_status refill(array_iterator *it, rf_error *error)
{
    const array_piece *piece = it->piece;
    uint64_t stride = 0;
    rf_status status = RF_OK;

    for (size_t i = 0; i < piece->region_count; i++)
        stride += piece->regions[i].stride;

    const uint64_t wanted = clamp_u64(BUFFER_SIZE / max_u64(stride, 1), 1, it->end - it->row);
    uint64_t count = wanted;
    for (size_t i = 0; status == RF_OK && i < piece->region_count; i++)
        status = read_rows(&it->streams[i], &piece->regions[i], it->row, &count, error);
    for (size_t i = 0; status == RF_OK && i < it->worker->set->field_count; i++) {
        array_view *view = &it->buffered.views[i];
        view->first = it->streams[view->region].buffer.data + view->offset;
    }
    it->buffered_begin = it->row;
    it->buffered_end = it->row + count;
    if (count < wanted)
        it->end = it->buffered_end;
    return status;
}

/* The part that ends a stream vouches for its size and its checksum. */
static rf_status finish(array_iterator *it, rf_error *error)
{
    rf_status status = RF_OK;

    for (size_t i = 0; status == RF_OK && it->end == it->piece->rows && i < it->buffered.region_count; i++)
        status = rfi_region_finish(&it->piece->regions[i], &it->streams[i].in, error);
    return status == RF_OK ? RF_END : status;
}

/* Brings the next row within reach, and sets how many are. */
static rf_status reach(array_iterator *it, uint64_t *available, rf_sample *rows)
{
    rf_status status = RF_OK;
    rf_error error;

    if (it->piece->streamed && it->row >= it->buffered_end && it->row < it->end)
        status = refill(it, &error);
    if (status == RF_OK && it->row == it->end)
        status = finish(it, &error);
    if (status != RF_OK)
        return status == RF_END ? RF_END : rf_sample_fail(rows, status, "%s", error.message);
    *available = (it->piece->streamed ? it->buffered_end : it->end) - it->row;
    return rfi_array_check_files(it->worker, it->piece, clock_coarse(), rows);
}

static rf_status next_batch(void *iterator, size_t *count, rf_sample *rows)
{
    array_iterator *it = iterator;
    uint64_t available = 0;
    rf_status status = reach(it, &available, rows);
    selection *s = &it->worker->selected;

    s->to = 0;
    s->passed = it->buffered_begin;
    s->count = min_u64(min_u64(*count, ROWS_AT_ONCE), available);
    s->mixed = false;
    s->pieces[0] = it->piece->streamed ? &it->buffered : it->piece;
    s->rows = s->own_rows;
    for (size_t i = 0; i < s->count; i++)
        s->own_rows[i] = it->row - s->passed + i;
    if (status == RF_OK)
        status = rfi_array_write(it->worker->set, s, rows);
    *count = s->count;
    it->row += s->count + (status == RF_ERR_SAMPLE);
    return status;
}

rf_status rfi_array_tell(array_cursor *kept, uint64_t row, const void **cursor, size_t *size)
{
    *kept = (array_cursor){.row = htole64(row), .version = htole64(CURSOR_VERSION)};
    *cursor = kept;
    *size = sizeof *kept;
    return RF_OK;
}

rf_status rfi_array_seek(uint64_t *row, uint64_t end, const void *cursor, size_t size, rf_error *error)
{
    array_cursor saved = {0};

    if (size == sizeof saved)
        memcpy(&saved, cursor, size);
    if (le64toh(saved.version) != CURSOR_VERSION || le64toh(saved.row) < *row || le64toh(saved.row) > end)
        return rf_error_set(error, RF_ERR_STATE, "the saved place is not one in this array");
    *row = le64toh(saved.row);
    return RF_OK;
}

static rf_status tell(void *iterator, const void **cursor, size_t *size, rf_error *error)
{
    array_iterator *it = iterator;

    (void)error;
    return rfi_array_tell(&it->cursor, it->row, cursor, size);
}

static rf_status seek(void *iterator, const void *cursor, size_t size, rf_error *error)
{
    array_iterator *it = iterator;

    return rfi_array_seek(&it->row, it->end, cursor, size, error);
}

const rf_iterable_spec rfi_array_iteration = {.size = sizeof(rf_iterable_spec),
                                              .open = open_part,
                                              .next_batch = next_batch,
                                              .close = close_part,
                                              .tell = tell,
                                              .seek = seek,
                                              .worker_open = rfi_array_open_worker,
                                              .worker_close = free};
