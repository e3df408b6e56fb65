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

enum { CURSOR_VERSION = 1, MAP_HANDLES = 64 };

/* The block that was decoded last. All zero is none. */
typedef struct {
    block block;
    const file *file;
    uint64_t first_row, end_row;
} held_block;

typedef struct {
    const packed_source *source;
    ZSTD_DCtx *decoder;
    bytes frame;
    shard_index **indexes; /* for each file, or NULL */
    uint64_t index_bytes;

    /* For the map style. File i uses handle i mod MAP_HANDLES. */
    handle handles[MAP_HANDLES];
    held_block held;
} packed_worker;

/* Stored in saved states. */
typedef struct {
    uint64_t row, version;
} packed_cursor;

typedef struct {
    packed_worker *worker;
    const file_part *part;
    handle handle;
    held_block held;
    packed_cursor next;
} packed_iterator;

static void drop_indexes(packed_worker *w)
{
    for (size_t i = 0; w->index_bytes && i < w->source->data.list.count; i++) {
        free(w->indexes[i]);
        w->indexes[i] = NULL;
    }
    w->index_bytes = 0;
}

static void close_worker(void *state)
{
    packed_worker *w = state;

    for (size_t i = 0; i < MAP_HANDLES; i++)
        rfi_handle_close(&w->handles[i]);
    rfi_block_free(&w->held.block);
    drop_indexes(w);
    free(w->indexes);
    rfi_bytes_free(&w->frame);
    ZSTD_freeDCtx(w->decoder);
    free(w);
}

static rf_status open_worker(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    packed_worker *w = calloc(1, sizeof *w);

    (void)worker;
    if (!w)
        return rfi_error_no_memory(error);
    w->source = context;
    for (size_t i = 0; i < MAP_HANDLES; i++)
        w->handles[i] = handle_of(NULL);
    w->decoder = ZSTD_createDCtx();
    w->indexes = calloc(w->source->data.list.count, sizeof(shard_index *));
    if (!w->decoder || !w->indexes) {
        close_worker(w);
        return rfi_error_no_memory(error);
    }
    *state = w;
    return RF_OK;
}

rf_status rfi_packed_refuse_fields(const packed_source *source, const file *f, rf_error *error)
{
    const file *first = source->data.list.files;

    if (f == first)
        return rf_error_set(error, RF_ERR_FORMAT, "%s: the header is damaged; fetch or pack the data again", f->name);
    return rf_error_set(error, RF_ERR_FORMAT, "%s has other fields than %s; are they of different packs?", f->name,
                        first->name);
}

static rf_status check_summary(const packed_source *source, const file *f, const shard_summary *s, rf_error *error)
{
    const uint64_t *first_row = &source->first_rows[f - source->data.list.files];

    if (s->header_hash != source->header_hash)
        return rfi_packed_refuse_fields(source, f, error);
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
    shard_index **slot = &w->indexes[h->file - w->source->data.list.files];

    if (*slot)
        return *slot;

    shard_index *index = rfi_packed_index_read(h, error);
    if (!index || check_summary(w->source, h->file, &index->summary, error) != RF_OK) {
        free(index);
        return NULL;
    }
    if (w->index_bytes > MOST_INDEX_BYTES)
        drop_indexes(w);
    w->index_bytes += sizeof *index + index->count * sizeof *index->blocks;
    return *slot = index;
}

/* An error gives only the cause. */
static rf_status decompress(packed_worker *w, bytes *plain, rf_error *error)
{
    const uint64_t size = ZSTD_getFrameContentSize(w->frame.data, w->frame.size);

    if (size > MOST_FRAME_BYTES)
        return rf_error_set(error, RF_ERR_FORMAT, "it is damaged");
    if (size > w->source->max_frame_bytes)
        return rf_error_set(error, RF_ERR_FORMAT, "it holds %" PRIu64 " bytes; raise the option `max_frame_bytes`",
                            size);
    if (!rfi_bytes_reserve(plain, size))
        return rfi_error_no_memory(error);
    plain->size = ZSTD_decompressDCtx(w->decoder, plain->data, size, w->frame.data, w->frame.size);
    if (ZSTD_isError(plain->size))
        return rf_error_set(error, RF_ERR_FORMAT, "it is damaged: %s", ZSTD_getErrorName(plain->size));
    return RF_OK;
}

/* Decodes the block that holds the row. */
static bool load_block(packed_worker *w, handle *h, held_block *held, uint64_t row, rf_error *error)
{
    const shard_index *index = index_of(w, h, error);

    held->file = NULL;
    if (!index)
        return false;

    const size_t at = last_start_by(row, &index->blocks->first_row, index->count, sizeof *index->blocks);
    const uint64_t offset = index->blocks[at].offset, size = index->blocks[at + 1].offset - offset;
    const uint64_t first = index->blocks[at].first_row, end = index->blocks[at + 1].first_row;
    if (!rfi_bytes_reserve(&w->frame, size)) {
        rfi_error_no_memory(error);
        return false;
    }
    w->frame.size = size;
    if (rfi_handle_read(h, offset, w->frame.data, size, error) != RF_OK)
        return false;
    if (decompress(w, &held->block.plain, error) != RF_OK ||
        rfi_block_parse(&held->block, &w->source->stored, end - first, error) != RF_OK) {
        rfi_error_prefix(error, "%s: the frame at byte %" PRIu64 ", with samples %" PRIu64 " to %" PRIu64,
                         h->file->name, offset, first, end - 1);
        return false;
    }
    held->file = h->file;
    held->first_row = first;
    held->end_row = end;
    return true;
}

/* Copies up to `*count` of a file's rows, from `row` on, to `rows` from `at` on. It stops at the end of a block. */
static rf_status copy_rows(packed_worker *w, handle *h, held_block *held, uint64_t row, size_t *count, rf_sample *rows,
                           size_t at)
{
    const packed_source *source = w->source;
    rf_status status = RF_OK;

    if (held->file != h->file || row < held->first_row || row >= held->end_row) {
        rf_error error = {0};
        if (!load_block(w, h, held, row, &error))
            return rf_sample_fail(rows, error.status, "%s", error.message);
    }
    *count = min_u64(*count, held->end_row - row);
    for (size_t i = 0; status == RF_OK && i < source->chosen_count; i++)
        status = rfi_block_copy(&held->block, &source->stored, source->chosen[i], row - held->first_row, *count, rows,
                                i, at);
    for (size_t i = 0; status == RF_OK && source->gives_origins && i < *count; i++)
        status = row_origin_write(rows, at + i, source->chosen_count, (row_origin){h->file->name, row + i});
    return status;
}

static rf_status get_batch(void *context, const uint64_t *indices, size_t count, rf_sample *rows)
{
    packed_worker *w = context;
    const packed_source *source = w->source;
    rf_status status = RF_OK;

    for (size_t done = 0, run; status == RF_OK && done < count; done += run) {
        const size_t at = last_start_by(indices[done], source->first_rows, source->data.list.count, sizeof(uint64_t));
        handle *h = &w->handles[at % MAP_HANDLES];
        if (h->file != &source->data.list.files[at]) {
            rfi_handle_close(h);
            *h = handle_of(&source->data.list.files[at]);
        }
        for (run = 1; done + run < count && indices[done + run] == indices[done] + run;)
            run++;
        status = copy_rows(w, h, &w->held, indices[done] - source->first_rows[at], &run, rows, done);
    }
    return status;
}

static rf_status open_part(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    packed_worker *w = context;
    packed_iterator *it = malloc(sizeof *it);
    const file_part *part = &w->source->parts[shard->part];

    if (!it)
        return rfi_error_no_memory(error);
    *it = (packed_iterator){.worker = w,
                            .part = part,
                            .handle = handle_of(part->content->file),
                            .next = {.row = part->begin, .version = CURSOR_VERSION}};
    *iterator = it;
    return RF_OK;
}

static void close_part(void *iterator)
{
    packed_iterator *it = iterator;

    rfi_handle_close(&it->handle);
    rfi_block_free(&it->held.block);
    free(it);
}

static rf_status next_batch(void *iterator, size_t *count, rf_sample *rows)
{
    packed_iterator *it = iterator;

    if ((*count = min_u64(*count, it->part->end - it->next.row)) == 0)
        return RF_END;

    const rf_status status = copy_rows(it->worker, &it->handle, &it->held, it->next.row, count, rows, 0);
    it->next.row += *count;
    return status;
}

static rf_status tell(void *iterator, const void **cursor, size_t *size, rf_error *error)
{
    const packed_iterator *it = iterator;

    (void)error;
    *cursor = &it->next;
    *size = sizeof it->next;
    return RF_OK;
}

static rf_status seek(void *iterator, const void *cursor, size_t size, rf_error *error)
{
    packed_iterator *it = iterator;
    packed_cursor saved = {0};

    if (size == sizeof saved)
        memcpy(&saved, cursor, size);
    if (saved.version != CURSOR_VERSION || saved.row < it->part->begin || saved.row > it->part->end)
        return rf_error_set(error, RF_ERR_STATE, "%s: the saved place is not one in this shard", it->handle.file->name);
    it->next = saved;
    return RF_OK;
}

void rfi_packed_map_callbacks(rf_map_spec *spec)
{
    spec->worker_open = open_worker;
    spec->worker_close = close_worker;
    spec->get_batch = get_batch;
}

void rfi_packed_iterable_callbacks(rf_iterable_spec *spec)
{
    spec->worker_open = open_worker;
    spec->worker_close = close_worker;
    spec->open = open_part;
    spec->next_batch = next_batch;
    spec->close = close_part;
    spec->tell = tell;
    spec->seek = seek;
}
