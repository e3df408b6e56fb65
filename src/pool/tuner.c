#include "pool/tuner.h"

#include <stdlib.h>

#include "base/machine.h"

/* Reading a footprint walks a process's page tables, so it is done before growing and otherwise only this often. */
#define MEASURE_EVERY SECOND

/* A shortage of processes may pass. */
#define TRY_MORE_AFTER (30 * SECOND)

bool rfi_tuner_init(tuner *t, const loader_context *context)
{
    const settings *set = &context->control->settings;

    *t = (tuner){.context = context, .most = set->most_workers, .sizing.cpus = set->cpus};
    if (!set->automatic)
        return true;
    if (!context->source->transforms || context->source->base->costly) /* most of the work is in the shards */
        t->sizing.shards = set->own_shards;
    t->memory = set->max_memory ? set->max_memory : rfi_machine_memory("") / 2;
    t->queues = calloc(set->most_workers, sizeof *t->queues);
    return t->queues != NULL;
}

void rfi_tuner_free(tuner *t)
{
    free(t->queues);
}

static uint64_t queued_time(queue_count *count, uint64_t pid)
{
    if (count->pid != pid)
        *count = (queue_count){.pid = pid, .past = count->past + count->current};
    if (pid)
        count->current = max_u64(count->current, rfi_process_queued_time((pid_t)pid));
    return count->past + count->current;
}

/* The totals since the start. Only those `from_kernel` cost system calls. */
static activity totals(tuner *t, bool from_kernel)
{
    const control_block *b = t->context->control;
    activity a = {.elapsed = clock_seconds(clock_now()),
                  .waited = clock_seconds(stopwatch_read(&b->waiting)),
                  .consumed = (double)word_get(&b->delivered)};

    for (unsigned i = 0; i < b->settings.most_workers; i++) {
        const worker_record *record = &b->workers[i];
        a.busy += clock_seconds(stopwatch_read(&record->busy));
        a.produced += (double)word_get(&record->batches);
        if (from_kernel) {
            a.cpu += clock_seconds(rfi_worker_cpu(record));
            a.queued += clock_seconds(queued_time(&t->queues[i], word_get(&record->pid)));
        }
    }
    return a;
}

static activity since(const activity *start, activity now)
{
    return (activity){.elapsed = now.elapsed - start->elapsed,
                      .waited = now.waited - start->waited,
                      .busy = now.busy - start->busy,
                      .cpu = now.cpu - start->cpu,
                      .queued = now.queued - start->queued,
                      .produced = now.produced - start->produced,
                      .consumed = now.consumed - start->consumed};
}

/* Worker 0 has run the longest, so it has had the most time to grow. */
static unsigned workers_that_fit(tuner *t, bool growing)
{
    const uint64_t now = clock_now();

    if (growing || now - t->measured >= MEASURE_EVERY) {
        const uint64_t footprint = rfi_process_private_memory((pid_t)word_get(&t->context->control->workers[0].pid));
        t->footprint = footprint ? footprint : t->footprint;
        t->measured = now;
    }
    return (unsigned)clamp_u64(t->memory / max_u64(t->footprint, 1), 1, t->most);
}

static void advise(const tuner *t, unsigned workers)
{
    control_block *b = t->context->control;

    if (word_get(&b->advice) == workers)
        return;
    word_set(&b->advice, workers);
    rfi_alarm_ring(&b->alarm, t->context->event);
}

void rfi_tuner_tick(tuner *t)
{
    const control_block *b = t->context->control;

    /* The wait for the first batch says nothing about how many workers there should be. */
    if (!b->settings.automatic || !word_get(&b->delivered))
        return;

    activity interval = since(&t->start, totals(t, false));
    if (t->watching && !rfi_sizing_is_due(&interval))
        return;

    const activity now = totals(t, true);
    if (clock_now() - t->refused >= TRY_MORE_AFTER)
        t->most = b->settings.most_workers;
    if (t->watching) {
        const unsigned workers = (unsigned)word_get(&b->advice);
        interval = since(&t->start, now);

        const unsigned wanted = rfi_sizing_decide(&t->sizing, &interval, workers, t->most);
        advise(t, (unsigned)min_u64(wanted, workers_that_fit(t, wanted > workers)));
    }
    t->watching = true;
    t->start = now;
}

bool rfi_tuner_make_do(tuner *t, unsigned workers)
{
    const control_block *b = t->context->control;

    /* A shard that cannot seek stays with its worker until the end of the epoch. */
    if (!b->settings.automatic || !workers || (workers < b->settings.addressed && !t->context->source->info.seekable))
        return false;
    t->most = workers;
    t->refused = clock_now();
    advise(t, (unsigned)min_u64(word_get(&b->advice), workers));
    return true;
}
