/* Says which worker died or is stuck, where, and what to do about it. */
#include <stdio.h>

#include "base/error.h"
#include "base/machine.h"
#include "consumer/loader.h"

typedef struct {
    char text[160];
} place_text;

static place_text place_of(const rf_loader *loader, doing what, uint64_t sample)
{
    place_text place = {"the start of a batch"};

    if (sample != RF_UNKNOWN)
        rfi_describe_sample(place.text, sizeof place.text, what, sample, loader->options.shards);
    return place;
}

rf_status rfi_error_from_death(const rf_loader *loader, const result *lost, const tries *t, rf_error *error)
{
    const death_text death = rfi_death_text(lost->lost.wait_status);
    const place_text place = place_of(loader, (doing)lost->lost.doing, lost->lost.sample);

    if (!t)
        rf_error_set(error, RF_ERR_WORKER, "worker %d %s at %s, and its shard cannot be read again because ",
                     lost->worker, death.text, place.text);
    else if (t->deaths >= MOST_DEATHS)
        rf_error_set(error, RF_ERR_WORKER, "workers died %u times over one batch; the last, worker %d, %s at %s",
                     t->deaths, lost->worker, death.text, place.text);
    else
        rf_error_set(error, RF_ERR_WORKER,
                     "worker %d %s at %s, the last of %u to die there; set `workers` to 0 to debug the source",
                     lost->worker, death.text, place.text, t->crashes + t->kills);
    if (!t)
        rfi_error_add_reason(error, RF_REASON_NOT_REPLAYABLE, "the source is not `replayable`");
    error->worker = lost->worker;
    error->sample = lost->lost.sample;
    return RF_ERR_WORKER;
}

/* The worker that has the awaited request, or the one that it queues behind; else the one longest at its sample. */
static unsigned worker_in_the_way(const rf_loader *loader)
{
    const job *j = loader->waiter.awaited;
    const request_queue *l = &loader->dispatch.queues[j->queue];
    const uint64_t value = word_get(&ring_slot(l->ring, j->state == JOB_WAITING ? l->next : j->sequence)->word);
    const control_block *b = loader->context.control;
    unsigned longest = 0;

    if (j->queue != SHARED_QUEUE)
        return j->queue - 1;
    if (state_in(value) == SLOT_CLAIMED)
        return owner_in(value);
    for (unsigned i = 1; i < word_get(&b->active); i++)
        if (word_get(&b->workers[i].since) < word_get(&b->workers[longest].since))
            longest = i;
    return longest;
}

static void add_likely_cause(const rf_loader *loader, pid_t pid, rf_error *error)
{
    const char now = rfi_process_state(pid);

    if (now == 'T' || now == 't')
        rfi_error_suffix(error, "; it has been stopped by a signal or a debugger");
    if (now == 'D')
        rfi_error_suffix(error, "; it is waiting for a disk or a file server");
    if (now == 'S' && loader->pool.had_threads) {
        rfi_error_suffix(error, "; the caller had other threads when the loader forked, and a lock that one of them "
                                "held then stays locked in the workers: open the loader before starting threads, or ");
        rfi_error_add_reason(error, RF_REASON_FORKED_THREADS, "use `exec`");
    }
}

rf_status rfi_error_from_timeout(const rf_loader *loader, rf_error *error)
{
    const unsigned index = worker_in_the_way(loader);
    const worker_record *record = &loader->context.control->workers[index];
    const uint64_t sample = word_get(&record->sample), since = word_get(&record->since);
    const pid_t pid = (pid_t)word_get(&record->pid);
    place_text place = place_of(loader, (doing)word_get(&record->doing), sample);

    if (word_get(&record->phase) == PHASE_STARTING)
        place = (place_text){"its start (worker_open or a fork hook)"};
    if (pid && rfi_process_state(pid) == 'Z') {
        rf_error_set(error, RF_ERR_TIMEOUT,
                     "no batch in %g s: worker %u (pid %d) has died, and the supervisor (pid %d) has not replaced it",
                     loader->options.timeout, index, pid, loader->pool.pid);
        add_likely_cause(loader, loader->pool.pid, error);
    } else if (word_get(&record->phase) == PHASE_ABSENT) {
        rf_error_set(error, RF_ERR_TIMEOUT, "no batch in %g s: the supervisor (pid %d) has not started worker %u",
                     loader->options.timeout, loader->pool.pid, index);
    } else {
        rf_error_set(error, RF_ERR_TIMEOUT,
                     "no batch in %g s: worker %u (pid %d) has been at %s for %.2f s (call again to keep waiting)",
                     loader->options.timeout, index, pid, place.text, clock_seconds(clock_coarse() - since));
        add_likely_cause(loader, pid, error);
    }
    if (error) {
        error->worker = (int)index;
        error->sample = sample;
    }
    return RF_ERR_TIMEOUT;
}
