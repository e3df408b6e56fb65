#include "consumer/shard.h"

#include "base/error.h"

/* Discards the blocks after `kept`, or all if that is NULL. */
static void cut_after(rf_loader *loader, shard *s, job *kept)
{
    while (kept ? kept->next : s->blocks.first)
        block_release(loader, job_list_remove(&s->blocks, kept));
    s->open = false;
    s->pending = 0;
    for (const job *j = s->last_read; kept && j != kept; j = j ? j->next : s->blocks.first)
        s->pending++;
    if (kept)
        return;
    s->last_read = NULL;
    s->row = 0;
    s->note = 0;
    s->step_number = 0;
    s->tip = cursor_head_of(s->assembled.cursor.data);
}

static bool find_route(const rf_loader *loader, shard *s, uint64_t pass)
{
    if (!rfi_schedule_share(&loader->schedule, s->assembled.index, pass, &s->share, &s->hand))
        return false;
    rfi_route_init(&s->route, &s->share, loader->schedule.parts);
    return true;
}

rf_status rfi_shard_seek(rf_loader *loader, shard *s, const shard_state *place, rf_error *error)
{
    if (!shard_state_copy(&s->assembled, place))
        return rfi_error_no_memory(error);
    s->pass = cursor_head_of(place->cursor.data).pass;
    s->tries = (tries){0};
    cut_after(loader, s, NULL);
    return find_route(loader, s, s->pass) ? RF_OK : rfi_error_no_memory(error);
}

void rfi_shard_free(rf_loader *loader, shard *s)
{
    while (s->blocks.first)
        block_release(loader, job_list_remove(&s->blocks, NULL));
    shard_state_free(&s->delivered);
    shard_state_free(&s->assembled);
    rfi_bytes_free(&s->hand);
    rfi_bytes_free(&s->landmarks);
}

void rfi_shard_enter_pass(rf_loader *loader, shard *s, uint64_t pass)
{
    rfi_shard_poll(loader, s);
    while (s->pass + 1 == pass && s->tip.pass >= pass && rfi_shard_pop(loader, s, NULL) == RF_OK)
        continue;
    if (s->pass != pass) {
        s->pass = pass;
        shard_state_rewind(&s->assembled, pass);
        cut_after(loader, s, NULL);
    }
    s->tries = (tries){0};
    if (shard_state_is_fresh(&s->assembled, pass) && !s->row)
        s->assembled.records = s->assembled.batches = 0;
}

job *rfi_shard_poll(rf_loader *loader, shard *s)
{
    job *before = s->last_read;

    while (s->pending) {
        job *block = s->last_read ? s->last_read->next : s->blocks.first;

        if (!job_is_done(&loader->dispatch, block))
            break;
        s->pending--;
        if (job_succeeded(block) && !block->result.cursor_size) {
            /* It was asked for a part that had ended. */
            block_release(loader, job_list_remove(&s->blocks, s->last_read));
            continue;
        }
        s->last_read = block;
        if (job_succeeded(block))
            s->tip = cursor_head_of(block_cursor(block));
        if (!job_succeeded(block) || block->result.tail)
            cut_after(loader, s, block);
    }
    if (s->last_read == before)
        return NULL;
    return before ? before->next : s->blocks.first;
}

/* No batch depends on a notice, so one that there is no memory for is not sent. */
static void send_notice(rf_loader *loader, unsigned worker, request_kind kind, uint64_t subject)
{
    job *j = rfi_job_new_block(&loader->dispatch, NULL);

    if (!j)
        return;
    j->request.kind = (uint8_t)kind;
    j->request.notice.subject = subject;
    rfi_job_submit(&loader->dispatch, j, queue_of_worker(worker));
    rfi_job_discard(&loader->dispatch, j);
}

/* Without this, the owner would keep the shard's files and window until it retired. */
static void tell_owner_to_drop(rf_loader *loader, const shard *s)
{
    if (s->serial && s->owner < loader->workers)
        send_notice(loader, s->owner, REQUEST_DROP, s->number);
}

void rfi_shard_stop(rf_loader *loader, shard *s)
{
    cut_after(loader, s, NULL);
    tell_owner_to_drop(loader, s);
}

void rfi_shard_send_hint(rf_loader *loader, const shard *s)
{
    if (s->share.divisions->scatter) /* it reads only a slice of that part, and its owner asks for just that */
        return;
    if (!s->open && s->tip.pass == s->share.told.epoch && s->tip.part < s->route.slices)
        send_notice(loader, s->next_owner, REQUEST_PREFETCH_HINT, rfi_route_slice(&s->route, s->tip.part).part);
}

/* Has the job open the shard at the place after all that has been read. */
static rf_status write_opening(const rf_loader *loader, shard *s, job *j, rf_error *error)
{
    job *last = s->last_read;
    const void *cursor = last ? block_cursor(last) : s->assembled.cursor.data;

    if (s->share.told.epoch != s->tip.pass && !find_route(loader, s, s->tip.pass))
        return rfi_error_no_memory(error);

    const opening head = {.share = s->share,
                          .rows = last ? 0 : s->assembled.rows,
                          .transformed = s->assembled.transformed,
                          .cursor_size = last ? last->result.cursor_size : s->assembled.cursor.size};
    store *memory = &j->batch->buffer.store;
    opening *how = (opening *)memory->reserve(memory, BLOCK_ARGUMENTS, opening_size(&head), 0, error).data;
    if (!how)
        return RF_ERR_MEMORY;
    opening_write(how, &head, cursor);

    /* A window would load thousands of samples to give one batch. */
    for (size_t i = 0; s->spare && i < head.share.division_count; i++)
        how->divisions[i].window_records = 0;
    j->request.read.opens = true;
    if (s->spare || !loader->carriers.count)
        return RF_OK;
    return rfi_carriers_restore(&loader->carriers, s->number, j, error);
}

rf_status rfi_shard_ask(rf_loader *loader, shard *s, block_order order, rf_error *error)
{
    dispatcher *d = &loader->dispatch;
    const bool is_small = order.capacity < loader->options.batch_size;
    job *j = is_small ? rfi_job_new_small_block(d, error) : rfi_job_new_block(d, error);

    if (!j)
        return RF_ERR_MEMORY;
    if (!s->open && write_opening(loader, s, j, error) != RF_OK) {
        rfi_job_discard(d, j);
        return RF_ERR_MEMORY;
    }
    if (!s->open && s->owner != s->next_owner) {
        tell_owner_to_drop(loader, s);
        s->owner = s->next_owner;
    }
    s->open = true;
    j->users = 1;
    j->request.kind = REQUEST_READ;
    j->request.capacity = order.capacity;
    j->request.singly = tries_suspect(&s->tries);
    j->request.read.shard = s->number;
    j->request.read.rows = order.rows;
    j->request.read.serial = s->serial++;
    j->request.read.last_part = order.last_part;
    j->request.read.epoch = order.epoch;
    job_list_push(&s->blocks, j);
    s->pending++;
    rfi_job_submit(d, j, queue_of_worker(s->owner));
    return RF_OK;
}

/* A block that is tried again may end sooner, and the deaths at a sample still count until the shard has passed it. */
static void forget_deaths(const rf_loader *loader, shard *s, cursor_head head, bool ended)
{
    const uint64_t next = (head.offset + head.emitted) * loader->options.shards + s->assembled.index;

    if (ended || s->tries.sample == RF_UNKNOWN || s->tries.sample < next)
        s->tries = (tries){0};
    s->tries.deaths = 0;
}

rf_status rfi_shard_pop(rf_loader *loader, shard *s, rf_error *error)
{
    job *block = s->blocks.first;
    shard_state *place = &s->assembled;

    if (!rfi_bytes_assign(&place->cursor, block_cursor(block), block->result.cursor_size))
        return rfi_error_no_memory(error);

    /* Only the worker that skipped them knows how many records those rows were. */
    const cursor_head head = cursor_head_of(place->cursor.data);
    if (place->transformed && place->rows)
        place->records = head.offset + head.emitted;
    place->rows = 0;
    place->transformed = false;
    s->pass = head.pass;
    s->row = 0;
    s->note = 0;
    s->step_number = 0;
    if (block->result.rows || block->result.notes_size)
        forget_deaths(loader, s, head, block->result.tail);
    if (s->last_read == block)
        s->last_read = NULL;
    rfi_job_retire(&loader->dispatch, block);
    block_release(loader, job_list_remove(&s->blocks, NULL));
    return RF_OK;
}

void rfi_shard_hand_over(rf_loader *loader, shard *s)
{
    const rf_source_info *info = &loader->context.source->info;
    job *kept = NULL;

    if (!s->open || s->owner == s->next_owner || !info->seekable || !info->replayable)
        return;

    /* Once one is withdrawn, those after it are out of series, so the owner reads nothing for them. */
    for (job *j = s->blocks.first; j && !rfi_job_withdraw(&loader->dispatch, j); j = j->next)
        kept = j;
    cut_after(loader, s, kept);
}

rf_status rfi_shard_recover(rf_loader *loader, shard *s, rf_error *error)
{
    result r = s->blocks.first->result;

    if (!loader->context.source->info.replayable) {
        /* The owner died between two requests, and its replacement does not have the shard. */
        if (r.outcome == OUTCOME_STALE) {
            r.lost.wait_status = (int32_t)word_get(&loader->context.control->workers[r.worker].last_death);
            r.lost.doing = DOING_SAMPLE;
            r.lost.sample = s->tip.offset * loader->options.shards + s->assembled.index;
        }
        return rfi_error_from_death(loader, &r, NULL, error);
    }
    if (r.outcome == OUTCOME_LOST &&
        !rfi_tries_count(&s->tries, r.lost.wait_status, r.lost.sample, r.lost.doing == DOING_REPLAY))
        return rfi_error_from_death(loader, &r, &s->tries, error);
    cut_after(loader, s, NULL);
    return RF_OK;
}
