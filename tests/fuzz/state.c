/* A saved state, as it is and merged, for a stream on one to three ranks; and the same text as a launcher's. */
#include <string.h>

#include "base/launcher.h"
#include "harness.h"

static const uint64_t lengths[] = {3, 3, 6};

static rf_status open_part(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    uint64_t *left = *iterator = malloc(sizeof *left);

    (void)context;
    if (!left)
        return rf_error_set(error, RF_ERR_MEMORY, "out of memory");
    *left = lengths[shard->part];
    return RF_OK;
}

static rf_status next(void *iterator, rf_sample *sample)
{
    uint64_t *left = iterator;

    if (!*left)
        return RF_END;
    --*left;
    return rf_sample_write(sample, 0, left, sizeof *left);
}

static void resume(rf_source *source, const char *state, int world_size)
{
    const rf_options options = {.size = sizeof options,
                                .batch_size = 2,
                                .rank = world_size - 1,
                                .world_size = world_size,
                                .shuffle = true,
                                .shuffle_window = 3,
                                .resume = state};
    rf_loader *loader = rf_loader_open(source, &options, NULL);
    rf_batch *batch;

    for (int i = 0; loader && i < 16 && rf_loader_next(loader, &batch, NULL) >= RF_OK; i++)
        rf_batch_release(batch);
    free(loader ? rf_loader_save(loader, NULL) : NULL);
    rf_loader_close(loader);
}

/* The text is one state a line. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const rf_field field = {.name = "n", .dtype = RF_UINT64};
    const rf_iterable_spec spec = {.size = sizeof spec,
                                   .fields = &field,
                                   .field_count = 1,
                                   .parts = 3,
                                   .part_lengths = lengths,
                                   .replayable = true,
                                   .open = open_part,
                                   .next = next,
                                   .close = free};
    rf_source *source = rf_source_from_iterable(&spec, NULL);
    char *text = strndup((const char *)data, size), *rest = text;
    const char *states[3];
    size_t count = 0;

    while (rest && count < 3)
        states[count++] = strsep(&rest, "\n");

    char *merged = rf_state_merge(states, count, NULL);
    for (int world_size = 1; count && world_size <= 3; world_size++) {
        resume(source, states[count - 1], world_size);
        if (merged)
            resume(source, merged, world_size);
    }
    if (text && !setenv("SLURM_STEP_TASKS_PER_NODE", text, true) && !setenv("SLURM_NODEID", "2", true))
        rfi_launcher_local_ranks();
    free(merged);
    free(text);
    rf_source_close(source);
    return 0;
}
