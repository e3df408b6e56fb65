/* A saved replay buffer. The checksums are put right first, or nothing behind them would be reached. */
#include <string.h>
#include <xxhash.h>

#include "harness.h"

enum { HEAD = 48, CHECKED_HEAD = 40, DESCRIPTION_SIZE_AT = 12, MOST_BYTES = 1 << 16, MOST_FIELDS = 1024 };

static void seal(uint8_t *file, size_t size)
{
    uint32_t described;
    uint64_t sum;

    if (size < HEAD + sizeof sum)
        return;
    memcpy(&described, file + DESCRIPTION_SIZE_AT, sizeof described);
    if (described > size - HEAD - sizeof sum)
        return;
    sum = XXH3_64bits_withSeed(file + HEAD, described, XXH3_64bits(file, CHECKED_HEAD));
    memcpy(file + CHECKED_HEAD, &sum, sizeof sum);
    sum = XXH3_64bits(file + HEAD + described, size - HEAD - described - sizeof sum);
    memcpy(file + size - sizeof sum, &sum, sizeof sum);
}

/* A row is smaller than its file. All fields share one column, since nobody reads it. */
static void use(rf_replay *replay)
{
    static uint8_t column[2 * MOST_BYTES];
    void *columns[MOST_FIELDS];
    uint64_t ids[2];
    rf_replay_draw draw = {.size = sizeof draw, .beta = 1, .ids = ids, .weights = &(float){0}};

    for (size_t f = 0; f < rf_replay_describe(replay)->field_count; f++)
        columns[f] = column;
    for (draw.steps = 1; draw.steps <= 2; draw.steps++) {
        if (rf_replay_sample(replay, columns, 1, &draw, NULL) == RF_OK)
            rf_replay_update(replay, ids, &(double){2}, 1, NULL);
        if (rf_replay_push(replay, (const void **)columns, 2, NULL, NULL) != RF_OK)
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint8_t file[MOST_BYTES];
    rf_error error = {0};

    if (size > sizeof file)
        return 0;
    memcpy(file, data, size);
    seal(file, size);

    rf_replay *replay = rf_replay_load(fuzz_file("saved", file, size), &error);
    if (!replay && !error.message[0])
        abort();
    if (replay && rf_replay_length(replay))
        use(replay);
    rf_replay_close(replay);
    return 0;
}
