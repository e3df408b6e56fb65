#include "ranks.h"

#include <inttypes.h>
#include <stdlib.h>

#include "../rig/consumer.h"
#include "../rig/processes.h"
#include "../rig/timing.h"
#include "base/hash.h"
#include "base/number.h"
#include "cli/common/console.h"

enum { RANKS = 1024, FILES = 100000, MEAN_LENGTH = 100000, MOST_DEVIATION = 90000 };

#define SAMPLES ((uint64_t)FILES * MEAN_LENGTH)

/* A sample is its file's number, above its own within the file. */
enum { OFFSET_BITS = 32 };

typedef struct {
    uint64_t next, end;
} open_file;

static rf_status open_part(void *lengths, const rf_shard *shard, void **iterator, rf_error *error)
{
    open_file *file = *iterator = malloc(sizeof *file);

    if (!file)
        return rf_error_set(error, RF_ERR_MEMORY, "out of memory");
    file->next = shard->part << OFFSET_BITS;
    file->end = file->next + ((const uint64_t *)lengths)[shard->part];
    return RF_OK;
}

static rf_status next_rows(void *iterator, size_t *count, rf_sample *rows)
{
    open_file *file = iterator;
    const uint64_t first = file->next, taken = min_u64(*count, file->end - first);
    uint64_t *values = rf_sample_data(rows, 0);

    for (size_t i = 0; i < taken; i++)
        values[i] = first + i;
    *count = taken;
    file->next += taken;
    return file->next == file->end ? RF_END : RF_OK;
}

/* Files come in pairs that are as far above the mean as below it, so the total is exact. */
static rf_source *open_files(uint64_t seed)
{
    static const rf_field field = {.name = "sample", .dtype = RF_UINT64};
    uint64_t *lengths = allocated(calloc(FILES, sizeof *lengths));
    rf_error error;

    for (uint64_t file = 0; file < FILES; file += 2) {
        lengths[file] = MEAN_LENGTH + hash_pair(seed, file) % MOST_DEVIATION;
        lengths[file + 1] = UINT64_C(2) * MEAN_LENGTH - lengths[file];
    }

    const rf_iterable_spec spec = {.size = sizeof spec,
                                   .fields = &field,
                                   .field_count = 1,
                                   .context = lengths,
                                   .parts = FILES,
                                   .part_lengths = lengths,
                                   .replayable = true,
                                   .open = open_part,
                                   .next_batch = next_rows,
                                   .close = free,
                                   .destroy = free};
    rf_source *source = rf_source_from_iterable(&spec, &error);
    if (!source)
        fail("%s", error.message);
    return source;
}

static rf_options options_for(const setting *s, int rank, size_t batch_size)
{
    return (rf_options){.batch_size = batch_size,
                        .seed = s->repeat,
                        .epochs = 1,
                        .rank = rank,
                        .world_size = RANKS,
                        .workers = s->workers};
}

static double percent_padded(uint64_t steps, size_t batch_size)
{
    return 100 * (1 - (double)SAMPLES / ((double)steps * (double)batch_size * RANKS));
}

void trial_rank(const setting *s, reading *readings)
{
    synthetic recipe = {.length = SAMPLES, .sample_bytes = 8};
    rf_options options = options_for(s, (int)(hash_mix(s->repeat + 1) % RANKS), 64);
    process_tree members;

    /* This times the plan. By default the rank's 156 MB would fit the budget, and be read whole to be mixed. */
    options.shuffle = true;
    options.shuffle_window = s->kind == KIND_MAP ? 0 : 4096;
    process_tree_find(&members);

    const double before = process_tree_megabytes(&members), start = now();
    rf_source *source = s->kind == KIND_MAP ? synthetic_open(&recipe) : open_files(s->repeat);
    rf_loader *loader = open_loader(source, options);
    rf_batch_release(next_batch(loader));
    readings[0].value = (now() - start) * 1e3;

    /* The first batch can come before the last worker has started. */
    sleep_for(0.1);
    process_tree_find(&members);
    readings[1].value = process_tree_megabytes(&members) - before;
    readings[2].value = percent_padded(rf_loader_length(loader), options.batch_size);
    rf_loader_close(loader);
    rf_source_close(source);
}

/* Unshuffled, a file's samples come in order. So one count for each file shows any that is repeated or left out. */
static void tick_off(uint64_t *counts, const rf_batch *batch)
{
    const uint64_t *value = rf_batch_data(batch, 0), *end = value + rf_batch_real_size(batch);

    while (value < end) {
        const uint64_t file = *value >> OFFSET_BITS, *first = value;

        if (file >= FILES || (uint32_t)*value != counts[file])
            fail("sample %" PRIu32 " of file %" PRIu64 " came out of turn", (uint32_t)*value, file);
        for (uint64_t expected = *value; value < end && *value == expected; expected++)
            value++;
        counts[file] += (uint64_t)(value - first);
    }
}

static uint64_t run_rank(rf_source *source, rf_options options, uint64_t *counts)
{
    rf_loader *loader = open_loader(source, options);
    uint64_t steps = 0;

    for (rf_batch *batch; (batch = next_batch(loader)); steps++) {
        tick_off(counts, batch);
        rf_batch_release(batch);
    }
    rf_loader_close(loader);
    return steps;
}

void trial_cluster(const setting *s, reading *readings)
{
    enum { BATCH_SIZE = 4096 };
    rf_source *source = open_files(s->repeat);
    const uint64_t *lengths = rf_source_describe(source)->part_lengths;
    uint64_t *counts = allocated(calloc(FILES, sizeof *counts)), steps = 0, total = 0;

    for (int rank = 0; rank < RANKS; rank++) {
        progress("cluster: rank %d of %d", rank, RANKS);

        const uint64_t own = run_rank(source, options_for(s, rank, BATCH_SIZE), counts);
        if (rank && own != steps)
            fail("rank %d took %" PRIu64 " steps, and those before it %" PRIu64, rank, own, steps);
        steps = own;
    }
    for (size_t file = 0; file < FILES; total += counts[file++])
        if (counts[file] != lengths[file])
            fail("file %zu gave %" PRIu64 " of its %" PRIu64 " samples", file, counts[file], lengths[file]);
    readings[0].value = (double)total;
    readings[1].value = (double)steps;
    readings[2].value = percent_padded(steps, BATCH_SIZE);
    free(counts);
    rf_source_close(source);
}
