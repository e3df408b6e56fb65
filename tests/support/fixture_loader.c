#include "support/fixture.h"

rf_source *map_source(rf_map_spec spec)
{
    rf_error error;

    spec.size = sizeof spec;
    rf_source *source = rf_source_from_map(&spec, &error);
    require_msg(source, "%s", error.message);
    return source;
}

rf_source *iterable_source(rf_iterable_spec spec)
{
    rf_error error;

    spec.size = sizeof spec;
    rf_source *source = rf_source_from_iterable(&spec, &error);
    require_msg(source, "%s", error.message);
    return source;
}

rf_source *transformed_source(rf_source *source, rf_transform_spec spec)
{
    rf_error error;

    spec.size = sizeof spec;
    rf_source *made = rf_source_transform(source, &spec, &error);
    require_msg(made, "%s", error.message);
    rf_source_close(source);
    return made;
}

static rf_loader *try_open(rf_source *source, rf_options options, rf_error *error)
{
    options.size = sizeof options;

    rf_loader *loader = rf_loader_open(source, &options, error);
    rf_source_close(source);
    return loader;
}

rf_loader *open_source(rf_source *source, rf_options options)
{
    rf_error error;
    rf_loader *loader = try_open(source, options, &error);

    require_msg(loader, "%s", error.message);
    counts()->may_continue = options.shuffle && options.steps_per_epoch;
    return loader;
}

rf_loader *open_numbers(numbers data, rf_options options)
{
    return open_source(numbers_source(&data), options);
}

const rf_error *refusal(rf_source *source, rf_options options, rf_status status)
{
    rf_error *error = test_memory(sizeof *error);

    require_msg(!try_open(source, options, error), "the loader opened");
    require_msg(error->status == status, "status %d, not %d: %s", error->status, status, error->message);
    return error;
}

rf_batch *next_batch(rf_loader *loader)
{
    rf_error error;
    rf_batch *batch;
    const rf_status status = rf_loader_next(loader, &batch, &error);

    require_msg(status == RF_OK, "no batch: %s", status == RF_END ? "the epoch has ended" : error.message);
    return batch;
}

const rf_error *next_error(rf_loader *loader, rf_status status)
{
    rf_error *error = test_memory(sizeof *error);
    rf_batch *batch;
    const rf_status found = rf_loader_next(loader, &batch, error);

    require_msg(found == status && error->status == status && !batch, "status %d, not %d: %s", found, status,
                error->message);
    return error;
}

void set_epoch(rf_loader *loader, uint64_t epoch)
{
    rf_error error;

    require_msg(rf_loader_set_epoch(loader, epoch, &error) == RF_OK, "%s", error.message);
}

rf_stats stats_of(rf_loader *loader)
{
    rf_stats stats = {.size = sizeof stats};
    rf_error error;

    require_msg(rf_loader_stats(loader, &stats, &error) == RF_OK, "%s", error.message);
    return stats;
}

static const char *keep_state(char *text, const rf_error *error)
{
    require_msg(text, "%s", error->message);

    const size_t size = strlen(text) + 1;
    const char *kept = memcpy(test_memory(size), text, size);
    free(text);
    return kept;
}

const char *saved_state(rf_loader *loader)
{
    rf_error error = {0};

    return keep_state(rf_loader_save(loader, &error), &error);
}

const char *merged_state(const char *const *states, size_t count)
{
    rf_error error = {0};

    return keep_state(rf_state_merge(states, count, &error), &error);
}

void settle(rf_loader *loader)
{
    const uint64_t asked = stats_of(loader).in_flight;

    await(stats_of(loader).ready == asked);
}
