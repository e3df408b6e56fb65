#include "outcome.h"

#include <math.h>
#include <stdio.h>

#include "../rig/processes.h"
#include "../rig/timing.h"

/* Reading the clock after every batch would take a part of the fastest ones' time, so it is read each millisecond. */
static uint64_t advance_until(uint64_t (*advance)(void *), void *context, double end)
{
    uint64_t samples = 0;
    double before = now();

    for (unsigned stride = 1; before < end;) {
        for (unsigned i = 0; i < stride; i++)
            samples = advance(context);

        const double after = now();
        stride = after - before < 1e-3 ? stride * 2 : (stride + 1) / 2;
        before = after;
    }
    return samples;
}

void outcome_measure(uint64_t (*advance)(void *context), void *context, double warm_up, double seconds,
                     double first_batch_seconds)
{
    static process_tree members;

    /* Batches pile up while /proc is walked, so that comes before the warm-up. */
    process_tree_find(&members);
    advance_until(advance, context, now() + warm_up);

    const uint64_t before = advance(context);
    const double start = now(), cpu_start = process_tree_cpu_seconds(&members);
    const uint64_t after = advance_until(advance, context, start + seconds);
    const double elapsed = now() - start, cpu = process_tree_cpu_seconds(&members) - cpu_start;

    printf("{\"samples\":%.0f,\"seconds\":%.6f,\"cpu_seconds\":%.6f,\"memory_mb\":%.1f", (double)(after - before),
           elapsed, cpu, process_tree_megabytes(&members));
    if (!isnan(first_batch_seconds))
        printf(",\"first_batch_seconds\":%.6f", first_batch_seconds);
    puts("}");
}
