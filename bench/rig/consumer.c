#include "consumer.h"

#include "cli/common/console.h"
#include "timing.h"

rf_loader *open_loader(rf_source *source, rf_options options)
{
    rf_error error;

    options.size = sizeof options;
    rf_loader *loader = rf_loader_open(source, &options, &error);
    if (!loader)
        fail("%s", error.message);
    return loader;
}

rf_loader *open_synthetic_loader(synthetic *recipe, rf_options options)
{
    rf_source *source = synthetic_open(recipe);
    rf_loader *loader = open_loader(source, options);

    rf_source_close(source);
    return loader;
}

rf_batch *next_batch(rf_loader *loader)
{
    rf_batch *batch;
    rf_error error;
    const rf_status status = rf_loader_next(loader, &batch, &error);

    if (status < 0)
        fail("%s", error.message);
    return status == RF_OK ? batch : NULL;
}

rf_batch *next_batch_of_any_epoch(rf_loader *loader)
{
    rf_batch *batch = next_batch(loader);

    if (!batch && !(batch = next_batch(loader)))
        fail("the data has no samples");
    return batch;
}

rf_stats stats_of(rf_loader *loader)
{
    rf_stats stats = {.size = sizeof stats};
    rf_error error;

    if (rf_loader_stats(loader, &stats, &error) != RF_OK)
        fail("%s", error.message);
    return stats;
}

double consume_for(rf_loader *loader, double seconds, double step)
{
    const double start = now();
    uint64_t samples = 0;
    double elapsed;

    do {
        rf_batch *batch = next_batch_of_any_epoch(loader);

        samples += rf_batch_size(batch);
        sleep_for(step);
        rf_batch_release(batch);
        elapsed = now() - start;
    } while (elapsed < seconds);
    return (double)samples / elapsed;
}
