/* Serves a read: fills a block with a shard's next rows, and leaves the cursor after them. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "batch/notes.h"
#include "batch/origins.h"
#include "graph/mix_tree.h"
#include "pool/server.h"

/* A block takes more than the rows asked for only while they come this quickly, so that no batch waits for them. */
#define MOST_BLOCK_TIME (200 * MICROSECOND)

/* A block ends at this many bad records, so that the consumer can stop a run of them. */
enum { MOST_BAD_RECORDS = 1024 };

enum { SKIPPED_AT_ONCE = 256 };

void rfi_server_drop_shard(server *s, size_t number)
{
    open_shard *open = s->shards[number];

    if (!open)
        return;
    rfi_window_close(&open->window);
    rfi_bytes_free(&open->opening);
    rfi_history_free(&open->history);
    free(open);
    s->shards[number] = NULL;
}

/* No request is in series with it, until one opens it again. */
static void end_shard(open_shard *open)
{
    rfi_window_end(&open->window);
    open->serial = RF_UNKNOWN;
}

static rf_status enter_pass(server *s, const request *t, const shard_share *share)
{
    s->load.shards = share->count;
    return rfi_server_enter_epoch(s, t->read.epoch, share->told.epoch);
}

/* Adds to `*rows` how many of the rows that have just been skipped count as delivered. */
static rf_status count_skipped(server *s, const opening *how, uint64_t *rows)
{
    table *raw = &s->skipped.table;

    if (!how->transformed || !s->context->source->transforms) {
        *rows += raw->rows;
        return RF_OK;
    }

    scratch *out = reader_results(s->reader);
    for (size_t row = 0; row < raw->rows; row++) {
        RETURN_ON_ERROR(scratch_begin(out, 1, &s->error));

        const rf_status status = rfi_reader_transform(s->reader, raw, row, raw->ids[row], &out->table, &s->load);
        if (status != RF_OK && status != RF_ERR_SAMPLE)
            return status;
        *rows += status == RF_OK;
    }
    return RF_OK;
}

/* Goes past the rows after the cursor that have been delivered, and the bad records among them. */
static rf_status skip_delivered(server *s, open_shard *open, const opening *how)
{
    for (uint64_t rows = 0; rows < how->rows;) {
        const size_t count = min_u64(how->rows - rows, SKIPPED_AT_ONCE);

        RETURN_ON_ERROR(scratch_begin(&s->skipped, count, &s->error));

        const rf_status status = rfi_window_read(&open->window, count, &s->skipped.table, &s->load);
        if (status == RF_END)
            return rf_error_set(&s->error, RF_ERR_STATE,
                                "shard %" PRIu64 " ends before the saved place; has the data changed?",
                                how->share.index);
        if (status != RF_OK && status != RF_ERR_SAMPLE)
            return status;
        RETURN_ON_ERROR(count_skipped(s, how, &rows));
    }
    return RF_OK;
}

static rf_status open_as_asked(server *s, const request *t)
{
    const opening *asked = buffer_block(&s->buffer, BLOCK_ARGUMENTS);

    if (!s->shards[t->read.shard])
        s->shards[t->read.shard] = calloc(1, sizeof(open_shard));

    open_shard *open = s->shards[t->read.shard];
    if (!open)
        return rfi_error_no_memory(&s->error);
    end_shard(open);
    if (!rfi_bytes_assign(&open->opening, asked, opening_size(asked)))
        return rfi_error_no_memory(&s->error);

    opening *how = (opening *)open->opening.data;
    const rf_source *source = s->context->source;
    unsigned char *cursor = opening_link(how);
    size_t size = how->cursor_size;
    rfi_history_free(&open->history);
    if (source->base->reweighs) {
        RETURN_ON_ERROR(rfi_mixes_open(&open->history, source, cursor, &size, &s->error));
        how->share.trail.history = &open->history;
    }
    RETURN_ON_ERROR(enter_pass(s, t, &how->share));
    RETURN_ON_ERROR(
        rfi_window_open(&open->window, s->reader, &how->share, cursor, size, s->settings->batch_size, &s->error));
    s->load.replaying = true;

    const rf_status status = skip_delivered(s, open, how);
    s->load.replaying = false;
    RETURN_ON_ERROR(status);
    return source->base->reweighs ? rfi_mixes_settle(&open->history, source, &s->error) : RF_OK;
}

/* Notes the bad record whose error is at hand, if such are skipped. */
static rf_status note_bad_record(server *s, const table *block)
{
    if (!s->settings->skip)
        return RF_ERR_SAMPLE;
    return rfi_notes_add(&s->load.notes, &s->error, block->rows) ? RF_OK : rfi_error_no_memory(&s->error);
}

/* A block that is a batch by itself. Its bad records take up room. */
static rf_status read_whole_batch(server *s, window *w, table *block)
{
    for (size_t bad = 0; block->rows + bad < block->capacity; bad++) {
        const rf_status status = rfi_window_read(w, block->capacity - block->rows - bad, block, &s->load);

        if (status != RF_ERR_SAMPLE)
            return status;
        RETURN_ON_ERROR(note_bad_record(s, block));
        if (source_makes_batches(s->context->source))
            break;
    }
    return RF_OK;
}

/* The same for a shard stage that makes batches. Its bad records come between them, and go with the next. */
static rf_status read_staged_batch(server *s, window *w, table *block)
{
    for (size_t bad = 0; bad < MOST_BAD_RECORDS; bad++) {
        const rf_status status = rfi_window_read(w, block->capacity, block, &s->load);

        if (status != RF_ERR_SAMPLE)
            return status;
        RETURN_ON_ERROR(note_bad_record(s, block));
    }
    return RF_OK;
}

/* Any other block. Where it ends has no effect on the batches, and so may depend on time. */
static rf_status read_rows(server *s, window *w, size_t goal, table *block)
{
    const uint64_t start = goal < block->capacity ? clock_now() : 0;

    for (size_t bad = 0; bad < MOST_BAD_RECORDS;) {
        const rf_status status = rfi_window_read(w, goal - block->rows, block, &s->load);

        if (status == RF_ERR_SAMPLE) {
            RETURN_ON_ERROR(note_bad_record(s, block));
            bad++;
            continue;
        }
        RETURN_ON_ERROR(status);
        if (goal == block->capacity || 2 * rfi_table_bytes(block) > block_bytes_for(block->schema->row_bytes) ||
            clock_now() - start > MOST_BLOCK_TIME / 2)
            break;
        goal = min_u64(2 * goal, block->capacity);
    }
    return RF_OK;
}

/* RF_END if the shard ends in this block. */
static rf_status fill_block(server *s, const request *t, open_shard *open)
{
    const opening *how = (const opening *)open->opening.data;
    shard_stream *stream = &open->window.stream;

    /*
     * The consumer counts rows from the cursor before a block. So that block is empty, and gives it a new cursor, where
     * rows have been skipped or a mix may have other weights than the old one says.
     */
    if (t->read.opens && (how->rows || s->context->source->base->reweighs))
        return RF_OK;
    stream->last_part = t->read.last_part == RF_UNLIMITED ? RF_UNLIMITED : stream->at.part;

    rf_status status;
    if (!s->settings->whole_blocks)
        status = read_rows(s, &open->window, t->read.rows, &s->raw);
    else if (s->context->source->base->stages && source_makes_batches(s->context->source))
        status = read_staged_batch(s, &open->window, &s->raw);
    else
        status = read_whole_batch(s, &open->window, &s->raw);
    return status == RF_AGAIN ? RF_OK : status;
}

static rf_status leave_cursor(server *s, open_shard *open, result *r)
{
    if (!r->tail)
        RETURN_ON_ERROR(rfi_window_tell(&open->window, &s->scrap, &s->load));
    else if (!cursor_set_fresh(&s->scrap, s->load.epoch + 1))
        return rfi_error_no_memory(&s->error);
    if (!r->tail && s->context->source->base->reweighs)
        RETURN_ON_ERROR(rfi_history_attach(&open->history, &s->scrap, &s->error));
    if (s->scrap.size > UINT32_MAX)
        return rf_error_set(&s->error, RF_ERR_SOURCE, "`tell` gave a cursor of %zu bytes; it must be under 4 GiB",
                            s->scrap.size);
    r->cursor_size = (uint32_t)s->scrap.size;
    return rfi_buffer_write(&s->buffer, BLOCK_CURSOR, s->scrap.data, s->scrap.size, &s->error);
}

/* Rows that carry no origins are traced by the consumer, which gets each landmark once. */
static rf_status leave_landmarks(server *s, open_shard *open, result *r)
{
    bytes *landmarks = &open->window.stream.landmarks;
    const size_t size = landmarks->size;

    landmarks->size = 0;
    if (r->has_origins)
        return RF_OK;
    RETURN_ON_ERROR(rfi_buffer_write(&s->buffer, BLOCK_ORIGINS, landmarks->data, size, &s->error));
    r->landmarks = (uint32_t)(size / sizeof(landmark));
    return RF_OK;
}

/* The rows before an error are good, and the batches that end with them are still delivered. */
static rf_status leave_block(server *s, const request *t, open_shard *open, result *r)
{
    const bool is_batch = s->settings->whole_blocks && !s->context->source->transforms;

    RETURN_ON_ERROR(rfi_table_begin(&s->raw, &s->buffer.store, t->capacity, &s->error));
    s->raw.carry = t->restores ? CARRY_OLD : CARRY_NONE;
    r->has_origins = s->has_origins;
    if (r->has_origins)
        RETURN_ON_ERROR(rfi_origins_begin(&s->raw, &s->error));

    const rf_status status = fill_block(s, t, open);
    if (open->window.stream.landmarks.size)
        RETURN_ON_ERROR(leave_landmarks(s, open, r));
    r->attachments = (uint32_t)s->raw.attachments;
    r->carries = s->raw.carry == CARRY_NEW;
    r->blank = s->raw.blank;
    if (status >= 0) {
        r->tail = status == RF_END;
        RETURN_ON_ERROR(rfi_table_finish(&s->raw, is_batch, &s->error));
        RETURN_ON_ERROR(leave_cursor(s, open, r));
    }
    if ((status >= 0 && !r->blank) || !s->settings->whole_blocks) {
        r->rows = r->real = (uint32_t)s->raw.rows;
        r->bytes = rfi_table_bytes(&s->raw);
    }
    return status < 0 ? status : RF_OK;
}

rf_status rfi_server_read(server *s, const request *t, result *r)
{
    s->load.skip = false;
    if (t->read.opens)
        RETURN_ON_ERROR(open_as_asked(s, t));

    open_shard *open = s->shards[t->read.shard];
    if (!open || (!t->read.opens && open->serial != t->read.serial))
        return RF_AGAIN;
    open->serial = t->read.serial + 1;

    /* Skipping rows may have ended the part too, but the consumer learns of that only from this block's cursor. */
    if (!t->read.opens && open->window.stream.at.part > t->read.last_part)
        return RF_OK;
    RETURN_ON_ERROR(enter_pass(s, t, &open->window.stream.share));
    RETURN_ON_ERROR(leave_block(s, t, open, r));
    r->mixes_poorly = s->reader->mixes_poorly;
    if (r->tail)
        end_shard(open);
    return RF_OK;
}
