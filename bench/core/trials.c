#include "trials.h"

#include <sys/mman.h>

#include "../rig/consumer.h"
#include "../rig/processes.h"
#include "../rig/timing.h"
#include "bare.h"

#define SETTLE_SECONDS 0.1 /* for every worker to have started, and to have filled the ring */
#define IDLE_SECONDS 0.5

static rf_loader *open_for(const setting *s, synthetic *recipe, rf_options options)
{
    recipe->kind = s->kind;
    options.workers = s->workers;
    options.seed = s->repeat;
    options.epochs = 1;
    return open_synthetic_loader(recipe, options);
}

/* Reads each batch, as a consumer must, and looks at the clock too seldom for that to count. Returns the batches. */
static double take_tiny_batches(rf_loader *loader, double seconds)
{
    enum { RUN = 1024 };
    const double end = now() + seconds;
    double batches = 0;

    do {
        for (int i = 0; i < RUN; i++) {
            rf_batch *batch = next_batch_of_any_epoch(loader);

            (void)*(const volatile uint64_t *)rf_batch_data(batch, 0);
            rf_batch_release(batch);
        }
        batches += RUN;
    } while (now() < end);
    return batches;
}

void trial_handoff(const setting *s, reading *readings)
{
    synthetic recipe = {.length = ENDLESS, .sample_bytes = 8};
    rf_loader *loader = open_for(s, &recipe, (rf_options){0});
    process_tree members;

    take_tiny_batches(loader, s->seconds / 3);
    process_tree_find(&members);

    const double switches = process_tree_context_switches(&members), faults = process_tree_page_faults(&members);
    const double start = now();
    const double batches = take_tiny_batches(loader, s->seconds);
    readings[0].value = (now() - start) * 1e9 / batches;
    readings[1].value = (process_tree_context_switches(&members) - switches) / batches;
    readings[2].value = (process_tree_page_faults(&members) - faults) / batches;
    rf_loader_close(loader);
}

void trial_bandwidth(const setting *s, reading *readings)
{
    enum { IMAGES = 64, IMAGE_BYTES = 3 * 224 * 224 };
    synthetic recipe = {.length = ENDLESS, .sample_bytes = IMAGE_BYTES};
    rf_loader *loader = open_for(s, &recipe, (rf_options){.batch_size = IMAGES});
    rf_stats stats;

    /* A worker faults each buffer in for itself, so warmth takes several turns of every pair. */
    do {
        consume_for(loader, s->seconds / 3, 0);
        stats = stats_of(loader);
    } while (stats.batches < 8 * stats.buffers * (uint64_t)s->workers);

    const double rate = consume_for(loader, s->seconds, 0);
    stats = stats_of(loader);
    rf_loader_close(loader);

    const double bare = bare_fill_rate(s->workers, stats.buffers, IMAGES, IMAGE_BYTES, s->seconds);
    readings[0] = (reading){rate * IMAGE_BYTES / 1e9, bare * IMAGE_BYTES / 1e9};
    readings[1].value = rate / bare;
}

static double one_in_twenty_is_slow(rf_sample *sample)
{
    return rf_sample_random(sample) % 20 == 0 ? 0.020 : 0.001;
}

void trial_straggler(const setting *s, reading *readings)
{
    synthetic recipe = {
        .length = 2000, .sample_bytes = 8, .wait_for = one_in_twenty_is_slow, .tally = map_shared(sizeof(tally))};
    const double start = now();
    rf_loader *loader = open_for(s, &recipe, (rf_options){0});

    for (rf_batch *batch; (batch = next_batch(loader));)
        rf_batch_release(batch);
    rf_loader_close(loader);

    readings[0] = (reading){now() - start, (double)recipe.tally->slept_ns / 1e9 / s->workers};
    readings[1].value = readings[0].value / readings[0].limit;
    munmap(recipe.tally, sizeof(tally));
}

static double first_is_stuck(rf_sample *sample)
{
    return rf_sample_id(sample) == 0 ? SETTLE_SECONDS + IDLE_SECONDS : 0;
}

/* The cost of reading the counters is in the result, which therefore errs on the high side. */
static double idle_percent(const setting *s, bool stuck)
{
    synthetic recipe = {.length = ENDLESS, .sample_bytes = 8, .wait_for = stuck ? first_is_stuck : NULL};
    rf_loader *loader = open_for(s, &recipe, (rf_options){0});
    process_tree members;

    if (!stuck)
        take_tiny_batches(loader, 0);
    sleep_for(SETTLE_SECONDS);
    process_tree_find(&members);

    const double cpu = process_tree_cpu_seconds(&members), start = now();
    if (stuck)
        rf_batch_release(next_batch(loader));
    else
        sleep_for(IDLE_SECONDS);

    const double percent = 100 * (process_tree_cpu_seconds(&members) - cpu) / (now() - start);
    rf_loader_close(loader);
    return percent;
}

void trial_idle(const setting *s, reading *readings)
{
    readings[0].value = idle_percent(s, false);
    readings[1].value = idle_percent(s, true);
}

void trial_open(const setting *s, reading *readings)
{
    synthetic recipe = {.length = 1000, .sample_bytes = 8};
    const double start = now();
    rf_loader *loader = open_for(s, &recipe, (rf_options){0});

    rf_batch_release(next_batch(loader));
    rf_loader_close(loader);
    readings[0].value = (now() - start) * 1e3;
    readings[0].limit = bare_fork_seconds(s->workers) * 1e3;
}

void trial_shuffle(const setting *s, reading *readings)
{
    synthetic recipe = {.length = UINT64_C(10000000000), .sample_bytes = 8};
    process_tree members;

    process_tree_find(&members);
    const double before = process_tree_megabytes(&members), start = now();
    rf_loader *loader = open_for(s, &recipe, (rf_options){.batch_size = 64, .shuffle = true});
    rf_batch_release(next_batch(loader));
    readings[0].value = (now() - start) * 1e3;

    /* The first batch can come before the last worker has started. */
    sleep_for(SETTLE_SECONDS);
    process_tree_find(&members);
    readings[1].value = process_tree_megabytes(&members) - before;
    rf_loader_close(loader);
}
