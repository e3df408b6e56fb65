#include "consumer/shard.h"

#include "base/error.h"
#include "plan/cursor.h"

bool rfi_shard_can_ask(rf_loader *loader, shard *s)
{
    job *last = s->jobs.last;

    if (s->ended && !(loader->looks_ahead && loader->epoch + 1 < loader->options.epochs))
        return false;
    if (s->open || !last)
        return true;
    if (!job_is_done(&loader->dispatch, last)) {
        loader->waiter.any = true;
        return false;
    }
    return job_succeeded(last) && cursor_head_of(job_cursor(last)).epoch < loader->options.epochs;
}

static rf_status write_opening(job *j, uint64_t index, hand dealt, const void *cursor, size_t size, rf_error *error)
{
    const opening head = {.index = index, .part_count = dealt.count};
    store *memory = &j->batch->buffer.store;
    opening *how = (opening *)memory->reserve(memory, BLOCK_ARGUMENTS, opening_size(&head) + size, 0, error).data;

    if (!how)
        return RF_ERR_MEMORY;
    *how = head;
    if (dealt.parts)
        memcpy(how->parts, dealt.parts, dealt.count * sizeof *dealt.parts);
    memcpy((unsigned char *)how + opening_size(&head), cursor, size);
    j->request.read.cursor_size = size;
    return RF_OK;
}

/* Has the job open the shard at the place after all that is delivered or under way. */
static rf_status give_cursor(const rf_loader *loader, shard *s, job *j, rf_error *error)
{
    const cursor_head next_epoch = {.epoch = loader->epoch + 1};
    const void *cursor = s->delivered.cursor.data;
    size_t size = s->delivered.cursor.size;

    if (s->jobs.last) {
        cursor = job_cursor(s->jobs.last);
        size = s->jobs.last->result.cursor_size;
    } else if (s->ended) {
        cursor = &next_epoch;
        size = sizeof next_epoch;
    }
    return write_opening(j, s->delivered.index, deal_hand(loader->schedule.deal, s->delivered.index), cursor, size,
                         error);
}

/* No batch depends on a notice, so one that there is no memory for is not sent. */
static void send_notice(rf_loader *loader, unsigned worker, request_kind kind, uint64_t subject)
{
    job *j = rfi_job_new(&loader->dispatch, NULL);

    if (!j)
        return;
    j->request.kind = (uint8_t)kind;
    j->request.notice.subject = subject;
    rfi_job_submit(&loader->dispatch, j, queue_of_worker(worker));
    rfi_job_discard(&loader->dispatch, j);
}

/* Without this, the old owner would keep the shard's files and window until it retired. */
static void tell_owner_to_drop(rf_loader *loader, const shard *s)
{
    if (s->serial && s->owner < loader->workers)
        send_notice(loader, s->owner, REQUEST_DROP, s->number);
}

void rfi_shard_send_hint(rf_loader *loader, const shard *s)
{
    const cursor_head at = cursor_head_of(s->delivered.cursor.data);
    route r;

    if (s->open || s->ended)
        return;
    rfi_schedule_route(&loader->schedule, &r, s->delivered.index, at.epoch);
    if (at.part < r.count)
        send_notice(loader, s->next_owner, REQUEST_PREFETCH_HINT, route_part(&r, at.part));
}

rf_status rfi_shard_ask(rf_loader *loader, shard *s, rf_error *error)
{
    dispatcher *d = &loader->dispatch;
    job *j = rfi_job_new(d, error);

    if (!j)
        return RF_ERR_MEMORY;
    if (!s->open && give_cursor(loader, s, j, error) != RF_OK) {
        rfi_job_discard(d, j);
        return RF_ERR_MEMORY;
    }
    if (!s->open && s->owner != s->next_owner) {
        tell_owner_to_drop(loader, s);
        s->owner = s->next_owner;
    }
    s->open = true;
    j->request.kind = REQUEST_READ;
    j->request.capacity = (uint32_t)loader->options.batch_size;
    j->request.singly = tries_suspect(&s->tries);
    j->request.read.shard = s->number;
    j->request.read.serial = s->serial++;
    j->request.read.raw = d->relays;

    /* A shard that could not change hands in mid-epoch comes stale at the end, and goes to its next owner then. */
    j->request.read.epochs = loader->looks_ahead && s->owner == s->next_owner ? loader->options.epochs : 0;
    job_list_push(&s->jobs, j);
    rfi_job_submit(d, j, queue_of_worker(s->owner));
    return RF_OK;
}

/* Discards the jobs after `kept`, or all if that is NULL. */
static void cut_after(rf_loader *loader, shard *s, job *kept)
{
    while (kept ? kept->next : s->jobs.first)
        rfi_job_discard(&loader->dispatch, job_list_remove(&s->jobs, kept));
    s->open = false;
}

void rfi_shard_restart(rf_loader *loader, shard *s)
{
    cut_after(loader, s, NULL);
}

void rfi_shard_hand_over(rf_loader *loader, shard *s)
{
    job *kept = NULL;

    if (!s->open || s->owner == s->next_owner || !loader->context.source->info.seekable)
        return;

    /* Once one is withdrawn, those after it are out of series, so the owner reads nothing for them. */
    for (job *j = s->jobs.first; j && !(j->request.kind == REQUEST_READ && rfi_job_withdraw(&loader->dispatch, j));
         j = j->next)
        kept = j;
    cut_after(loader, s, kept);
}

rf_status rfi_shard_recover(rf_loader *loader, shard *s, rf_error *error)
{
    const job *j = s->jobs.first;
    result r = j->result;

    if (!loader->context.source->info.replayable) {
        /* The owner died between two requests, and its replacement does not have the shard. */
        if (r.outcome == OUTCOME_STALE) {
            r.lost.wait_status = (int32_t)word_get(&loader->context.control->workers[r.worker].last_death);
            r.lost.doing = DOING_SAMPLE;
            r.lost.sample =
                cursor_head_of(s->delivered.cursor.data).offset * loader->options.shards + s->delivered.index;
        }
        return rfi_error_from_death(loader, &r, NULL, error);
    }
    if (r.outcome == OUTCOME_LOST &&
        !rfi_tries_count(&s->tries, r.lost.wait_status, r.lost.sample, r.lost.doing == DOING_REPLAY))
        return rfi_error_from_death(loader, &r, &s->tries, error);
    rfi_shard_restart(loader, s);
    return RF_OK;
}

/* Discards what is left of the current epoch, if all of it has been read. */
static bool skip_to_next_epoch(rf_loader *loader, shard *s)
{
    for (job *j; !s->ended && (j = s->jobs.first) && job_is_done(&loader->dispatch, j) && job_succeeded(j);) {
        s->ended = j->result.tail;
        rfi_job_discard(&loader->dispatch, job_list_remove(&s->jobs, NULL));
    }
    return s->ended;
}

void rfi_shard_abandon(rf_loader *loader, shard *s)
{
    if (!skip_to_next_epoch(loader, s))
        rfi_shard_restart(loader, s);
    s->ended = s->delivered.done = true;
}

void rfi_shard_move(rf_loader *loader, shard *s, uint64_t epoch)
{
    if (!loader->looks_ahead || epoch != loader->epoch + 1 || epoch >= loader->options.epochs ||
        !skip_to_next_epoch(loader, s))
        rfi_shard_restart(loader, s);
    if (s->tail)
        rfi_job_discard(&loader->dispatch, s->tail);
    s->tail = NULL;
    s->ended = false;
    s->tries = (tries){0};
    s->delivered = (shard_state){.index = s->delivered.index, .cursor = s->delivered.cursor};
    cursor_set_fresh(&s->delivered.cursor, epoch); /* cannot fail: every cursor has room for a head */
}
