/*
 * Runs one hot path for a given number of units. instructions.py counts its instructions with callgrind.
 *
 *     hot_paths UNITS map|iterable                    8-byte batches from one worker
 *     hot_paths UNITS replay                          samples of 128 rows of 64 bytes
 *     hot_paths UNITS BATCH_SIZE SHUFFLE PATH OPTIONS the samples of a file, with no worker
 */
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/common/console.h"
#include "rig/consumer.h"
#include "rig/timing.h"

/*
 * The loader paces itself by what requests cost, and under callgrind they cost much more and never the same. This takes
 * the place of libc's clock, so that they look as cheap as they are at full speed.
 */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
__attribute__((visibility("default"))) int clock_gettime(clockid_t clock, struct timespec *time)
{
    static long nanoseconds;

    if (clock != CLOCK_MONOTONIC)
        return (int)syscall(SYS_clock_gettime, clock, time);
    nanoseconds += 50;
    *time = (struct timespec){.tv_sec = 1 + nanoseconds / 1000000000, .tv_nsec = nanoseconds % 1000000000};
    return 0;
}

/* Nobody spins, and a consumer that has caught up lets the ring fill, so waiting adds next to nothing to the count. */
static void hand_off(uint64_t batches, source_kind kind)
{
    synthetic recipe = {.kind = kind, .length = ENDLESS, .sample_bytes = 8};
    rf_loader *loader = open_synthetic_loader(&recipe, (rf_options){.workers = 1, .wait = RF_WAIT_BLOCK});
    rf_batch *batch;
    rf_error error;

    while (batches) {
        const rf_status status = rf_loader_try_next(loader, &batch, &error);

        if (status < 0)
            fail("%s", error.message);
        if (status == RF_AGAIN)
            sleep_for(0.01);
        batches -= status == RF_OK;
        rf_batch_release(batch);
    }
    rf_loader_close(loader);
}

static void sample_replay(uint64_t samples)
{
    enum { CAPACITY = 10000, ROW_BYTES = 64, BATCH_SIZE = 128 };
    static unsigned char rows[CAPACITY][ROW_BYTES];
    const rf_field field = {.name = "row", .dtype = RF_UINT8, .ndim = 1, .shape = {ROW_BYTES}};
    const rf_replay_spec spec = {.size = sizeof spec, .fields = &field, .field_count = 1, .capacity = CAPACITY};
    rf_error error;
    rf_replay *replay = rf_replay_create(&spec, &error);

    if (!replay || rf_replay_push(replay, (const void *[]){rows}, CAPACITY, NULL, &error) != RF_OK)
        fail("%s", error.message);
    while (samples--)
        if (rf_replay_sample(replay, (void *[]){rows}, BATCH_SIZE, NULL, &error) != RF_OK)
            fail("%s", error.message);
    rf_replay_close(replay);
}

static void load_file(uint64_t samples, rf_options options, const char *path, const char *format_options)
{
    rf_error error;
    rf_source *source = rf_source_open(path, format_options, &error);

    if (!source)
        fail("%s", error.message);

    rf_loader *loader = open_loader(source, options);
    for (uint64_t loaded = 0; loaded < samples;) {
        rf_batch *batch = next_batch_of_any_epoch(loader);

        loaded += rf_batch_size(batch);
        rf_batch_release(batch);
    }
    rf_loader_close(loader);
    rf_source_close(source);
}

int main(int argc, char **argv)
{
    if (argc != 3 && argc != 6)
        fail("hot_paths is for bench/instructions.py to run");

    const uint64_t units = strtoull(argv[1], NULL, 10);
    if (argc == 6)
        load_file(units, (rf_options){.batch_size = strtoull(argv[2], NULL, 10), .shuffle = argv[3][0] == '1'}, argv[4],
                  argv[5]);
    else if (strcmp(argv[2], "replay") == 0)
        sample_replay(units);
    else
        hand_off(units, strcmp(argv[2], "map") == 0 ? KIND_MAP : KIND_ITERABLE);
    return EXIT_SUCCESS;
}
