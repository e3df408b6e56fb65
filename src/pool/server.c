#include "pool/server.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/memory_budget.h"
#include "batch/notes.h"
#include "batch/origins.h"
#include "graph/outline.h"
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

static void credit_stage(void *times, uint32_t node, int64_t time)
{
    word_add_shared((word *)times + node, (uint64_t)time);
}

void rfi_server_open(server *s, const loader_context *context, unsigned index)
{
    const settings *set = &context->control->settings;
    const rf_source *source = context->source;
    const rf_worker worker = context_worker(context, index);

    *s = (server){.context = context, .settings = set, .record = &context->control->workers[index]};
    s->load = (load){.worker = (int)index, .error = &s->error, .watch = watch};
    s->has_origins = source_has_origins(source);
    rfi_buffer_open(&s->buffer, context->segment, 0);
    s->shards = calloc(set->own_shards + 1, sizeof(open_shard *));
    if (s->shards && rfi_table_init(&s->out, &source->schema) && rfi_table_init(&s->raw, &source->base->schema) &&
        rfi_scratch_init(&s->skipped, &source->base->schema))
        s->reader = rfi_reader_open(context->source, &worker, &s->error);
    else
        rfi_error_no_memory(&s->error);
    if (s->reader)
        s->reader->meter = (meter){.credit = credit_stage, .context = rfi_control_stage_times(context->control)};
    else
        rfi_error_prefix(&s->error, "worker %u could not start", index);
}

void rfi_server_close(server *s)
{
    for (size_t i = 0; s->shards && i <= spare_shard(s->settings); i++)
        rfi_server_drop_shard(s, i);
    free(s->shards);
    rf_reader_close(s->reader);
    rfi_table_free(&s->out);
    rfi_table_free(&s->raw);
    rfi_scratch_free(&s->skipped);
    rfi_server_free_views(s);
    rfi_bytes_free(&s->scrap);
    rfi_bytes_free(&s->load.notes);
}

static rf_status change_epoch(server *s, uint64_t epoch, uint64_t pass)
{
    const rf_hooks *hooks = &s->context->hooks;
    const settings *set = s->settings;

    s->load.epoch = pass;
    s->load.key = epoch_key(set->seed, pass, KEY_RANDOM);
    if (set->shuffle && !set->own_shards)
        rfi_shuffle_init(&s->order, s->context->source->info.length, epoch_key(set->seed, pass, KEY_ORDER));
    if (s->has_epoch && s->epoch == epoch)
        return RF_OK;
    s->epoch = epoch;
    s->error.status = RF_OK;

    const rf_status status = hooks->begin_epoch ? hooks->begin_epoch(hooks->context, epoch, &s->error) : RF_OK;
    s->has_epoch = status == RF_OK;
    return s->has_epoch ? RF_OK : rfi_error_from_callback(&s->error, status, "begin_epoch");
}

rf_status rfi_server_enter_epoch(server *s, uint64_t epoch, uint64_t pass)
{
    return s->has_epoch && s->epoch == epoch && s->load.epoch == pass ? RF_OK : change_epoch(s, epoch, pass);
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

    s->restored |= t->restores;
    if (s->context->source->carries && !s->restored)
        return RF_AGAIN;
    RETURN_ON_ERROR(rfi_server_enter_epoch(s, t->fetch.epoch, t->fetch.epoch));
    RETURN_ON_ERROR(rfi_table_begin(&s->out, &s->buffer.store, t->capacity, &s->error));
    s->out.carry = t->restores ? CARRY_OLD : CARRY_NONE;

    const uint64_t *indices =
        t->kind == REQUEST_LIST ? buffer_block(&s->buffer, BLOCK_ARGUMENTS) : indices_of_range(s, t);
    if (!indices)
        return rfi_error_no_memory(&s->error);
    if (read_ahead_is_due(&s->reader->ahead))
        rfi_server_read_ahead(s, t, indices);

    rf_status status = rfi_reader_fetch(s->reader, indices, together,
                                        (placing){.position = t->fetch.position, .stride = stride}, &s->out, &s->load);
    r->carries = s->out.carry == CARRY_NEW;
    r->real = opaque ? t->fetch.real : (uint32_t)s->out.rows;
    if (status == RF_OK && together < t->fetch.rows) {
        const size_t noted = s->load.notes.size; /* a bad sample is reported where it is real */
        status = rfi_reader_fetch(s->reader, indices + together, t->fetch.rows - together,
                                  (placing){.position = t->fetch.position + together * stride, .stride = stride},
                                  &s->out, &s->load);
        s->load.notes.size = noted;
    }
    return status;
}

static rf_status leave_notes(server *s, result *r, rf_error *error)
{
    const bytes *notes = &s->load.notes;

    if (notes->size && rfi_buffer_write(&s->buffer, BLOCK_NOTES, notes->data, notes->size, error) != RF_OK)
        return RF_ERR_MEMORY;
    r->notes_size = notes->size;
    return RF_OK;
}

static rf_status finish_batch(server *s, result *r)
{
    RETURN_ON_ERROR(rfi_table_finish(&s->out, true, &s->error));
    r->rows = (uint32_t)s->out.rows;
    r->bytes = rfi_table_bytes(&s->out);
    r->has_origins = table_has_origins(&s->out);
    return RF_OK;
}

/* A stream's samples count where the last real work on them is done, and its batches are so many rows. */
static void count_work(server *s, const request *t, const result *r)
{
    const bool is_read = t->kind == REQUEST_READ;
    uint64_t batches = 1;

    if (s->settings->own_shards && is_read == (s->context->source->transforms > 0))
        return;
    if (is_read && !s->settings->whole_blocks) {
        s->rows += r->rows;
        batches = s->rows / s->settings->batch_size;
        s->rows %= s->settings->batch_size;
    }
    word_add(&s->record->samples, r->rows);
    word_add(&s->record->batches, batches);
}

/* The notes of a block's rows stay, since those rows are still delivered. */
static void report_failure(server *s, const request *t, result *r, rf_status status)
{
    r->status = s->error.status = status;
    r->failed_to_start = !s->reader || !s->has_epoch;
    s->error.worker = s->load.worker;
    if (t->kind != REQUEST_READ)
        r->rows = 0;
    if (!r->rows)
        s->load.notes.size = 0;
    if (rfi_notes_add(&s->load.notes, &s->error, r->rows))
        leave_notes(s, r, NULL);
    if (t->kind == REQUEST_READ && s->reader)
        rfi_server_drop_shard(s, t->read.shard);
}

static rf_status serve_batch(server *s, const request *t, result *r)
{
    s->load.skip = s->settings->skip;
    s->out.attachments = 0;

    const rf_status status = t->kind == REQUEST_ASSEMBLE ? rfi_server_assemble(s, t) : serve_fetch(s, t, r);
    r->attachments = (uint32_t)s->out.attachments;
    RETURN_ON_ERROR(status);
    if (t->kind == REQUEST_ASSEMBLE)
        r->real = (uint32_t)s->out.rows;
    RETURN_ON_ERROR(finish_batch(s, r));
    return s->context->source->collate ? rfi_server_collate(s, t, r) : RF_OK;
}

static rf_status serve(server *s, const request *t, result *r)
{
    if (!s->reader)
        return s->error.status;

    io_watch *waits = &s->reader->watch;
    const bool cold = waits->cold > 0;
    if (cold)
        rfi_io_watch_begin(waits);

    const rf_status status = t->kind == REQUEST_READ ? rfi_server_read(s, t, r) : serve_batch(s, t, r);
    if (cold)
        rfi_io_watch_end(waits);
    RETURN_ON_ERROR(status);
    RETURN_ON_ERROR(leave_notes(s, r, &s->error));
    count_work(s, t, r);
    return RF_OK;
}

static void take_notice(server *s, const request *t)
{
    const rf_iterable_spec *spec = &s->context->source->base->iterable;

    if (t->kind == REQUEST_DROP)
        rfi_server_drop_shard(s, t->notice.subject);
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
    s->load.notes.size = 0;

    /* With no workers, this may run within a callback of another loader. */
    const remark_target outer = rfi_remark_target;
    const uint64_t outer_budget = rfi_memory_budget;
    rfi_memory_budget = s->context->control->settings.shuffle_memory;
    rfi_remark_target = (remark_target){&s->context->control->remarks, &s->load.replaying};

    const rf_status status = serve(s, t, r);
    rfi_remark_target = outer;
    rfi_memory_budget = outer_budget;
    if (status == RF_AGAIN)
        r->outcome = OUTCOME_STALE;
    else if (status != RF_OK)
        report_failure(s, t, r, status);
}
