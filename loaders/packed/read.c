/* Reading packed shards in a worker, in both styles. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "../table/origin.h"
#include "base/error.h"
#include "base/search.h"
#include "packed.h"

/* Enough for about 250 GB of samples in frames of the usual size. Past it, indexes are read again. */
#define MOST_INDEX_BYTES (64 * MIB)

/* What is fetched of a shard's end for its index, before any has shown how large one is. */
#define LEAST_TAIL (16 * KIB)

/* The block that was decoded last. All zero is none. */
typedef struct {
    block block;
    const file *file;
    uint64_t first_row, end_row;
} held_block;

typedef struct {
    driver_worker base;
    ZSTD_DCtx *decoder;
    bytes frame;
    held_block held;      /* map-style: the one in use. Iterable: that of the last reader to stop */
    uint64_t index_bytes; /* of the shard_index that each file has as its notes, once it has been read */
    double index_share;   /* of the last shard whose index was read, the share of its bytes that this took */
    bool has_failed;      /* to read the last index that it tried */
} packed_worker;

typedef struct {
    driver_reader base;
    handle handle;
    held_block held;
} packed_reader;

static const packed_source *source_of(const packed_worker *w)
{
    return (const packed_source *)w->base.source;
}

static void free_buffers(driver_worker *worker)
{
    packed_worker *w = (packed_worker *)worker;

    rfi_block_free(&w->held.block);
    w->held.file = NULL;
    rfi_bytes_free(&w->frame);
    ZSTD_freeDCtx(w->decoder);
    w->decoder = NULL;
}

static rf_status check_summary(const packed_source *source, const file *f, const shard_summary *s, rf_error *error)
{
    const uint64_t *first_row = &source->first_rows[f - source->base.data.list.files];

    if (s->header_hash != source->header.hash)
        RETURN_ON_ERROR(rfi_packed_check_header(source, f, s->header_hash, error));
    if (s->rows != first_row[1] - first_row[0])
        return rf_error_set(error, RF_ERR_FILE,
                            "%s: the shard has changed, from %" PRIu64 " samples to %" PRIu64
                            "; restore it, or take a new snapshot",
                            f->name, first_row[1] - first_row[0], s->rows);
    return RF_OK;
}

/* Valid until the next call. */
static const shard_index *index_of(packed_worker *w, handle *h, rf_error *error)
{
    const dataset *d = &w->base.source->data;
    bytes *notes = &w->base.files[h->file - d->list.files].notes;

    if (notes->data)
        return (const shard_index *)notes->data;

    shard_index *index = rfi_packed_index_read(h, error);
    w->has_failed = !index || check_summary(source_of(w), h->file, &index->summary, error) != RF_OK;
    if (w->has_failed) {
        free(index);
        return NULL;
    }
    if (w->index_bytes > MOST_INDEX_BYTES) {
        for (size_t i = 0; i < d->list.count; i++)
            rfi_bytes_free(&w->base.files[i].notes);
        w->index_bytes = 0;
    }
    w->index_bytes += sizeof *index + index->count * sizeof *index->blocks;
    w->index_share = 1 - (double)index->blocks[index->count].offset / (double)h->file->size;
    notes->data = (unsigned char *)index;
    return index;
}

static size_t block_holding(const shard_index *index, uint64_t row)
{
    return last_start_by(row, &index->blocks->first_row, index->count, sizeof *index->blocks);
}

/* Decodes the worker's frame. An error gives only the cause. */
static rf_status decode_block(packed_worker *w, block *b, uint64_t rows, rf_error *error)
{
    const uint64_t size = ZSTD_getFrameContentSize(w->frame.data, w->frame.size);
    bytes *plain = &b->plain;

    if (size > MOST_FRAME_BYTES)
        return rf_error_set(error, RF_ERR_FORMAT, "it is damaged");
    if (size > source_of(w)->max_frame_bytes)
        return rf_error_set(error, RF_ERR_FORMAT, "it holds %" PRIu64 " bytes; raise the option `max_frame_bytes`",
                            size);
    if (!w->decoder)
        w->decoder = ZSTD_createDCtx();
    if (!w->decoder || !rfi_bytes_reserve(plain, size))
        return rfi_error_no_memory(error);
    plain->size = ZSTD_decompressDCtx(w->decoder, plain->data, size, w->frame.data, w->frame.size);
    if (ZSTD_isError(plain->size))
        return rf_error_set(error, RF_ERR_FORMAT, "it is damaged: %s", ZSTD_getErrorName(plain->size));
    return rfi_block_parse(b, &source_of(w)->header.fields, rows, error);
}

/* Decodes the block that holds the row. */
static rf_status load_block(packed_worker *w, handle *h, held_block *held, uint64_t row, rf_error *error)
{
    const shard_index *index = index_of(w, h, error);

    held->file = NULL;
    if (!index)
        return error->status;

    const size_t at = block_holding(index, row);
    const uint64_t offset = index->blocks[at].offset, size = index->blocks[at + 1].offset - offset;
    const uint64_t first = index->blocks[at].first_row, end = index->blocks[at + 1].first_row;
    if (!rfi_bytes_reserve(&w->frame, size))
        return rfi_error_no_memory(error);
    w->frame.size = size;
    RETURN_ON_ERROR(rfi_handle_read(h, offset, w->frame.data, size, error));
    if (decode_block(w, &held->block, end - first, error) != RF_OK) {
        rfi_error_prefix(error, "%s: the frame at byte %" PRIu64 ", with samples %" PRIu64 " to %" PRIu64,
                         h->file->name, offset, first, end - 1);
        return error->status;
    }
    held->file = h->file;
    held->first_row = first;
    held->end_row = end;
    return RF_OK;
}

/* Copies up to `*count` of a file's rows, from `row` on, to `rows` from `at` on. It stops at the end of a block. */
static rf_status copy_rows(packed_worker *w, handle *h, held_block *held, uint64_t row, size_t *count, rf_sample *rows,
                           size_t at, rf_error *error)
{
    const packed_source *source = source_of(w);

    if (held->file != h->file || row < held->first_row || row >= held->end_row)
        RETURN_ON_ERROR(load_block(w, h, held, row, error));
    *count = min_u64(*count, held->end_row - row);
    for (size_t i = 0; i < source->chosen_count; i++)
        RETURN_ON_ERROR(rfi_block_copy(&held->block, &source->header.fields, source->chosen[i], row - held->first_row,
                                       *count, rows, i, at));
    for (size_t i = 0; source->gives_origins && i < *count; i++)
        RETURN_ON_ERROR(row_origin_write(rows, at + i, source->chosen_count, (row_origin){h->file->name, row + i}));
    return RF_OK;
}

/* ---- By index ---- */

static size_t file_of_row(const packed_source *source, uint64_t row)
{
    return last_start_by(row, source->first_rows, source->base.data.list.count, sizeof *source->first_rows);
}

/* How many of the indices, at least one, follow one another. */
static size_t count_in_order(const uint64_t *indices, size_t count)
{
    size_t run = 1;

    while (run < count && indices[run] == indices[0] + run)
        run++;
    return run;
}

static rf_status get_batch(driver_worker *worker, const uint64_t *indices, size_t count, rf_sample *rows,
                           rf_error *error)
{
    packed_worker *w = (packed_worker *)worker;
    const dataset *d = &worker->source->data;
    const uint64_t *first_rows = source_of(w)->first_rows;

    for (size_t done = 0, run; done < count; done += run) {
        const size_t at = file_of_row(source_of(w), indices[done]);
        input *in;

        run = count_in_order(indices + done, count - done);
        RETURN_ON_ERROR(rfi_driver_input(worker, &d->contents[at], &in, error));
        in->handle.sparse = true;
        RETURN_ON_ERROR(copy_rows(w, &in->handle, &w->held, indices[done] - first_rows[at], &run, rows, done, error));
    }
    return RF_OK;
}

/* ---- Reading ahead ---- */

/* Asks for the indexes that are missing all at once, so that to read them takes one wait and not one for each. */
static void prefetch_indexes(packed_worker *w, const uint64_t *indices, size_t count, range_list *ranges)
{
    for (size_t i = 0; i < count; i++) {
        const size_t at = file_of_row(source_of(w), indices[i]);
        const file *f = &w->base.source->data.list.files[at];
        const uint64_t tail = LEAST_TAIL + (uint64_t)(1.25 * w->index_share * (double)f->size);

        if (!w->base.files[at].notes.data)
            rfi_range_list_add(ranges, f, f->size - min_u64(tail, f->size), f->size);
    }
    rfi_range_list_prefetch(ranges);
}

/* Adds the blocks that hold the rows from `begin` up to `end`, which is greater. */
static void add_blocks(range_list *ranges, const file *f, const shard_index *index, uint64_t begin, uint64_t end)
{
    rfi_range_list_add(ranges, f, index->blocks[block_holding(index, begin)].offset,
                       index->blocks[block_holding(index, end - 1) + 1].offset);
}

/* Only a shard's index tells where a block is, so a hint does wait for that. After a failure, only readers try. */
static const shard_index *index_for_hint(packed_worker *w, size_t file_index)
{
    handle h = {.file = &w->base.source->data.list.files[file_index], .sparse = true};
    rf_error ignored;

    if (w->has_failed && !w->base.files[file_index].notes.data)
        return NULL;

    const shard_index *index = index_of(w, &h, &ignored);
    rfi_handle_close(&h);
    return index;
}

static void add_ranges(driver_worker *worker, const uint64_t *indices, size_t count, range_list *ranges)
{
    packed_worker *w = (packed_worker *)worker;
    const uint64_t *first_rows = source_of(w)->first_rows;

    prefetch_indexes(w, indices, count, ranges);
    for (size_t done = 0, run; done < count; done += run) {
        const size_t at = file_of_row(source_of(w), indices[done]);
        const uint64_t row = indices[done] - first_rows[at];
        const shard_index *index = index_for_hint(w, at);

        run = count_in_order(indices + done, min_u64(count - done, first_rows[at + 1] - indices[done]));
        if (index)
            add_blocks(ranges, &worker->source->data.list.files[at], index, row, row + run);
    }
}

static void add_slice_ranges(const driver_reader *reader, range_list *ranges)
{
    packed_worker *w = (packed_worker *)reader->worker;
    const file *f = reader->part->content->file;
    const size_t at = file_number(w->base.source, reader->part->content);

    /* A small shard is worth no wait for its index. */
    if (f->size <= LARGEST_SMALL_PART && !w->base.files[at].notes.data) {
        rfi_range_list_add(ranges, f, 0, f->size);
        return;
    }

    const shard_index *index = index_for_hint(w, at);
    if (index && reader->place.offset < reader->end)
        add_blocks(ranges, f, index, reader->place.offset, reader->end);
}

/* ---- In order ---- */

/* A reader takes over the last one's block: its memory, and its rows too where one block spans several parts. */
static rf_status start(driver_reader *reader, rf_error *error)
{
    packed_reader *r = (packed_reader *)reader;
    packed_worker *w = (packed_worker *)reader->worker;

    (void)error;
    r->handle = (handle){.file = reader->part->content->file, .sparse = reader->sliced};
    r->held = w->held;
    w->held = (held_block){0};
    return RF_OK;
}

static void stop(driver_reader *reader)
{
    packed_reader *r = (packed_reader *)reader;
    packed_worker *w = (packed_worker *)reader->worker;

    rfi_handle_close(&r->handle);
    rfi_block_free(&w->held.block);
    w->held = r->held;
}

static rf_status next_batch(driver_reader *reader, size_t *count, rf_sample *rows, rf_error *error)
{
    packed_reader *r = (packed_reader *)reader;
    packed_worker *w = (packed_worker *)reader->worker;

    *count = min_u64(*count, reader->end - reader->place.offset);
    if (*count == 0)
        return RF_END;
    RETURN_ON_ERROR(copy_rows(w, &r->handle, &r->held, reader->place.offset, count, rows, 0, error));
    reader->place.offset += *count;
    return RF_OK;
}

static rf_status align_cut(driver_reader *reader, uint64_t *cut, rf_error *error)
{
    handle h = handle_of(reader->part->content->file);
    const shard_index *index = index_of((packed_worker *)reader->worker, &h, error);

    rfi_handle_close(&h);
    if (!index)
        return error->status;
    *cut = index->blocks[block_holding(index, *cut)].first_row;
    return RF_OK;
}

const record_ops rfi_packed_ops = {.worker_size = sizeof(packed_worker),
                                   .reader_size = sizeof(packed_reader),
                                   .cursor_v1 = CURSOR_V1_PACKED,
                                   .free_buffers = free_buffers,
                                   .get_batch = get_batch,
                                   .add_ranges = add_ranges,
                                   .add_slice_ranges = add_slice_ranges,
                                   .start = start,
                                   .stop = stop,
                                   .follows_place = true,
                                   .next_batch = next_batch,
                                   .align_cut = align_cut};
