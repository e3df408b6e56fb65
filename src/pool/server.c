#include "pool/server.h"

#include <stdlib.h>

#include "base/error.h"
#include "batch/notes.h"
#include "plan/keys.h"

/* Leaves word of what is about to run, for whoever finds this worker dead or stuck. */
static bool watch(load *l, doing what, uint64_t sample)
{
    server *s = (server *)l;

    word_set(&s->record->doing, what);
    word_set(&s->record->sample, sample);
    if (s->settings->timed)
        word_set(&s->record->since, clock_coarse());
    return !word_get(&s->context->control->stop);
}

void rfi_server_open(server *s, const loader_context *context, unsigned index)
{
    const settings *set = &context->control->settings;
    const rf_source *source = context->source;
    const rf_worker worker = context_worker(context, index);

    *s = (server){.context = context, .settings = set, .record = &context->control->workers[index]};
    s->load =
        (load){.shards = set->shards, .worker = (int)index, .skip = set->skip, .error = &s->error, .watch = watch};
    rfi_buffer_open(&s->buffer, context->segment, 0);
    s->shards = calloc(set->own_shards + 1, sizeof(open_shard *));
    if (s->shards && rfi_table_init(&s->out, &source->schema) && rfi_table_init(&s->raw, &source->base->schema) &&
        rfi_scratch_init(&s->staged, &source->base->schema))
        s->reader = rfi_reader_open(context->source, &worker, &s->error);
    else
        rfi_error_no_memory(&s->error);
    if (!s->reader)
        rfi_error_prefix(&s->error, "worker %u could not start", index);
}

static void drop_shard(server *s, size_t number)
{
    if (s->shards[number]) {
        rfi_window_free(&s->shards[number]->window);
        rfi_bytes_free(&s->shards[number]->opening);
    }
    free(s->shards[number]);
    s->shards[number] = NULL;
}

void rfi_server_close(server *s)
{
    for (size_t i = 0; s->shards && i <= spare_shard(s->settings); i++)
        drop_shard(s, i);
    free(s->shards);
    rf_reader_close(s->reader);
    rfi_table_free(&s->out);
    rfi_table_free(&s->raw);
    rfi_scratch_free(&s->staged);
    rfi_bytes_free(&s->scrap);
    rfi_bytes_free(&s->load.notes);
}

static rf_status change_epoch(server *s, uint64_t epoch)
{
    const rf_hooks *hooks = &s->context->hooks;

    s->load.epoch = epoch;
    s->load.key = epoch_key(s->settings->seed, epoch, KEY_RANDOM);
    if (s->settings->shuffle && !s->settings->shards)
        rfi_shuffle_init(&s->order, s->context->source->info.length, epoch_key(s->settings->seed, epoch, KEY_ORDER));
    s->error.status = RF_OK;

    const rf_status status = hooks->begin_epoch ? hooks->begin_epoch(hooks->context, epoch, &s->error) : RF_OK;
    s->has_epoch = status == RF_OK;
    return s->has_epoch ? RF_OK : rfi_error_from_callback(&s->error, status, "begin_epoch");
}

static inline rf_status enter_epoch(server *s, uint64_t epoch)
{
    return s->has_epoch && s->load.epoch == epoch ? RF_OK : change_epoch(s, epoch);
}

static const uint64_t *indices_of_range(server *s, const request *t)
{
    const uint64_t stride = t->fetch.stride;
    const size_t rows = t->fetch.rows, size = rows * sizeof(uint64_t);

    if (size > s->scrap.capacity && !rfi_bytes_reserve(&s->scrap, size))
        return NULL;

    uint64_t *indices = (uint64_t *)s->scrap.data;
#pragma GCC unroll 8
    for (uint64_t i = 0, position = t->fetch.position; i < rows; i++, position += stride)
        indices[i] = position;
    for (size_t i = t->fetch.real; i < rows; i++)
        indices[i] %= s->context->source->info.length; /* padding repeats the start */
    if (s->settings->shuffle)
        rfi_shuffle_each(&s->order, indices, rows);
    return indices;
}

static rf_status serve_fetch(server *s, const request *t, result *r)
{
    const uint64_t stride = t->fetch.stride;
    const bool opaque = source_is_opaque(s->context->source);
    const size_t together = opaque ? t->fetch.rows : t->fetch.real;
    rf_status status = enter_epoch(s, t->fetch.epoch);

    if (status != RF_OK || (status = rfi_table_begin(&s->out, &s->buffer.store, t->capacity, &s->error)) != RF_OK)
        return status;

    const uint64_t *indices =
        t->kind == REQUEST_LIST ? buffer_block(&s->buffer, BLOCK_ARGUMENTS) : indices_of_range(s, t);
    if (!indices)
        return rfi_error_no_memory(&s->error);
    status = rfi_reader_fetch(s->reader, indices, together, (placing){t->fetch.position, stride}, &s->out, &s->load);
    r->real = opaque ? t->fetch.real : (uint32_t)s->out.rows;
    if (status == RF_OK && together < t->fetch.rows) {
        const size_t noted = s->load.notes.size; /* a bad sample is reported where it is real */
        status = rfi_reader_fetch(s->reader, indices + together, t->fetch.rows - together,
                                  (placing){t->fetch.position + together * stride, stride}, &s->out, &s->load);
        s->load.notes.size = noted;
    }
    return status;
}

static rf_status open_at(server *s, open_shard *open, const void *cursor, size_t size)
{
    const settings *set = s->settings;
    const opening *how = (const opening *)open->opening.data;
    const rf_shard shard = {.size = sizeof shard,
                            .index = how->index,
                            .count = set->shards,
                            .epoch = cursor_head_of(cursor).epoch,
                            .shuffle = set->shuffle,
                            .seed = set->seed};
    const rf_status status = enter_epoch(s, shard.epoch);

    open->ended = false;
    open->window.dealt = (hand){how->part_count == RF_UNKNOWN ? NULL : how->parts, how->part_count};
    if (status != RF_OK)
        return status;
    return rfi_window_open(&open->window, s->reader, &shard, cursor, size, set->batch_size, &s->load);
}

/* The spare has no window, which would load thousands of samples to give one batch. */
static rf_status open_as_asked(server *s, const request *t)
{
    const settings *set = s->settings;
    const opening *how = buffer_block(&s->buffer, BLOCK_ARGUMENTS);
    const size_t records = t->read.shard == spare_shard(set) ? 0 : set->shuffle_window;
    open_shard *open = s->shards[t->read.shard];

    if (!open) {
        open = s->shards[t->read.shard] = calloc(1, sizeof *open);
        if (!open || !rfi_window_init(&open->window, s->reader, records, set->shuffle_bytes))
            return rfi_error_no_memory(&s->error);
    }
    if (!rfi_bytes_assign(&open->opening, how, opening_size(how)))
        return rfi_error_no_memory(&s->error);
    return open_at(s, open, (const unsigned char *)how + opening_size(how), t->read.cursor_size);
}

/* Brings the shard to where the request reads from. RF_AGAIN if only the consumer knows where that is. */
static rf_status reach_shard(server *s, const request *t)
{
    open_shard *open = s->shards[t->read.shard];

    if (t->read.cursor_size)
        return open_as_asked(s, t);
    if (!open || open->serial != t->read.serial)
        return RF_AGAIN;

    const uint64_t epoch = open->window.stream.shard.epoch;
    if (!open->ended)
        return enter_epoch(s, epoch);
    if (epoch + 1 >= t->read.epochs)
        return RF_AGAIN;
    return open_at(s, open, &(cursor_head){.epoch = epoch + 1}, sizeof(cursor_head));
}

static rf_status transform_rows(server *s, table *raw, size_t capacity)
{
    rf_status status = rfi_table_begin(&s->out, &s->buffer.store, capacity, &s->error);

    for (size_t row = 0; status == RF_OK && row < raw->rows; row++)
        status = rfi_reader_transform(s->reader, raw, row, raw->ids[row], &s->out, &s->load);
    return status;
}

static rf_status leave_cursor(server *s, open_shard *open, result *r)
{
    rf_status status = RF_OK;

    if (!open->ended)
        status = rfi_window_tell(&open->window, &s->scrap, &s->load);
    else if (!cursor_set_fresh(&s->scrap, s->load.epoch + 1))
        status = rfi_error_no_memory(&s->error);
    r->cursor_size = s->scrap.size;
    return status == RF_OK ? rfi_buffer_write(&s->buffer, BLOCK_CURSOR, s->scrap.data, s->scrap.size, &s->error)
                           : status;
}

static rf_status serve_read(server *s, const request *t, result *r)
{
    const bool staged = s->context->source->transforms && !t->read.raw;
    table *into = staged ? &s->staged.table : t->read.raw ? &s->raw : &s->out;
    rf_status status = reach_shard(s, t);

    if (status == RF_OK)
        status = rfi_table_begin(into, staged ? &s->staged.heap.store : &s->buffer.store, t->capacity, &s->error);
    if (status != RF_OK)
        return status;

    open_shard *open = s->shards[t->read.shard];
    status = rfi_window_read(&open->window, t->capacity, into, &s->load);
    open->serial = t->read.serial + 1;
    open->ended = r->tail = status == RF_END;
    if (status >= RF_OK)
        status = leave_cursor(s, open, r);
    if (t->read.shard == spare_shard(s->settings))
        drop_shard(s, t->read.shard);
    return status == RF_OK && staged ? transform_rows(s, into, t->capacity) : status;
}

/* The input is only read, so the request can be redone. The result is what one request for both would have given. */
static rf_status serve_transform(server *s, const request *t, result *r)
{
    const result *read = buffer_block(&s->buffer, BLOCK_ARGUMENTS);
    buffer input;

    rfi_buffer_open(&input, s->context->segment, t->transform.input);

    const void *cursor = buffer_block(&input, BLOCK_CURSOR);
    r->tail = read->tail;
    r->cursor_size = read->cursor_size;
    if (read->notes_size && !rfi_bytes_assign(&s->load.notes, buffer_block(&input, BLOCK_NOTES), read->notes_size))
        return rfi_error_no_memory(&s->error);

    rf_status status = enter_epoch(s, cursor_head_of(cursor).epoch - read->tail);
    if (status == RF_OK)
        status = rfi_buffer_write(&s->buffer, BLOCK_CURSOR, cursor, read->cursor_size, &s->error);
    if (status == RF_OK)
        status = rfi_table_view(&s->raw, &input.store, t->capacity, read->rows, &s->error);
    return status == RF_OK ? transform_rows(s, &s->raw, t->capacity) : status;
}

static rf_status leave_notes(server *s, result *r, rf_error *error)
{
    const bytes *notes = &s->load.notes;

    if (notes->size && rfi_buffer_write(&s->buffer, BLOCK_NOTES, notes->data, notes->size, error) != RF_OK)
        return RF_ERR_MEMORY;
    r->notes_size = notes->size;
    return RF_OK;
}

static rf_status finish_batch(server *s, const request *t, result *r)
{
    const bool raw = request_is_raw(t);
    const bool merged_later = r->tail && !s->settings->keep_tails;
    table *made = raw ? &s->raw : &s->out;

    if (rfi_table_finish(made, !raw && !merged_later, &s->error) != RF_OK || leave_notes(s, r, &s->error) != RF_OK)
        return RF_ERR_MEMORY;
    r->rows = (uint32_t)made->rows;
    r->bytes = rfi_table_bytes(made);
    if (s->settings->shards)
        r->real = r->rows;
    if (!raw) {
        word_add(&s->record->samples, r->rows);
        word_add(&s->record->batches, 1);
    }
    return RF_OK;
}

static void report_failure(server *s, const request *t, result *r, rf_status status)
{
    r->status = s->error.status = status;
    r->failed_to_start = !s->reader || !s->has_epoch;
    s->error.worker = s->load.worker;
    s->load.notes.size = 0;
    if (rfi_notes_add(&s->load.notes, &s->error))
        leave_notes(s, r, NULL);
    if (t->kind == REQUEST_READ && s->reader)
        drop_shard(s, t->read.shard);
}

static rf_status serve(server *s, const request *t, result *r)
{
    if (!s->reader)
        return s->error.status;
    if (t->kind == REQUEST_READ)
        return serve_read(s, t, r);
    return t->kind == REQUEST_TRANSFORM ? serve_transform(s, t, r) : serve_fetch(s, t, r);
}

static void take_notice(server *s, const request *t)
{
    const rf_iterable_spec *spec = &s->context->source->base->iterable;

    if (t->kind == REQUEST_DROP)
        drop_shard(s, t->notice.subject);
    else
        spec->foresee(spec->foresee_context, t->notice.subject, 0);
}

void rfi_server_serve(server *s, const request *t, result *r)
{
    *r = (result){.worker = (int16_t)s->load.worker};
    if (request_is_notice(t)) {
        if (s->reader)
            take_notice(s, t);
        return;
    }
    watch(&s->load, DOING_SAMPLE, RF_UNKNOWN);
    if (segment_sync(s->context->segment, NULL) != RF_OK) {
        r->status = RF_ERR_MEMORY;
        return;
    }
    s->buffer.root = t->buffer;
    s->load.singly = t->singly;
    s->load.notes.size = s->out.attachments = 0;

    rf_status status = serve(s, t, r);
    if (status == RF_OK)
        status = finish_batch(s, t, r);
    r->attachments = (uint32_t)s->out.attachments;
    if (status == RF_AGAIN)
        r->outcome = OUTCOME_STALE;
    else if (status != RF_OK)
        report_failure(s, t, r, status);
}
