/* The counters, gathered from the consumer and from the control block. */
#include "base/sized.h"
#include "consumer/loader.h"

/* The workers that have ever been started. */
static int peak_workers(const rf_loader *loader)
{
    const control_block *b = loader->context.control;
    unsigned count = b->settings.most_workers;

    /* The supervisor stamps a record whenever it starts a worker. */
    while (loader->options.workers && count > word_get(&b->active) && !word_get(&b->workers[count - 1].since))
        count--;
    return (int)count;
}

static rf_stats gather(const rf_loader *loader)
{
    const control_block *b = loader->context.control;
    const dispatcher *d = &loader->dispatch;
    rf_stats stats = loader->totals;

    stats.workers = (int)word_get(&b->active);
    stats.peak_workers = peak_workers(loader);
    for (int i = 0; i < stats.peak_workers; i++)
        stats.restarts += word_get(&b->workers[i].restarts);
    stats.prefetch = d->prefetch.depth;
    stats.in_flight = d->in_flight;
    stats.ready = d->done + (d->queues ? rfi_dispatch_count_results(d, SIZE_MAX, true) : 0);
    stats.buffers = loader->buffers->batches;
    stats.shared_bytes = rfi_segment_resident(loader->context.segment);
    stats.wait_seconds = clock_seconds(stopwatch_read(&b->waiting));
    stats.seconds = clock_seconds(clock_now() - loader->opened);
    return stats;
}

rf_status rf_loader_stats(rf_loader *loader, rf_stats *stats, rf_error *error)
{
    const rf_stats own = gather(loader);

    return rfi_sized_write(stats, &own, sizeof own, "rf_stats", error);
}

rf_status rf_loader_worker_stats(rf_loader *loader, int worker, rf_worker_stats *stats, rf_error *error)
{
    if (worker < 0 || worker >= peak_workers(loader))
        return rf_error_set(error, RF_ERR_ARGUMENT, "there is no worker %d: the loader has had %d", worker,
                            peak_workers(loader));

    const worker_record *record = &loader->context.control->workers[worker];
    const rf_worker_stats own = {.pid = (int64_t)word_get(&record->pid),
                                 .samples = word_get(&record->samples),
                                 .restarts = word_get(&record->restarts),
                                 .busy_seconds = clock_seconds(stopwatch_read(&record->busy)),
                                 .cpu_seconds = clock_seconds(rfi_worker_cpu(record)),
                                 .idle_seconds = clock_seconds(stopwatch_read(&record->idle))};
    return rfi_sized_write(stats, &own, sizeof own, "rf_worker_stats", error);
}
