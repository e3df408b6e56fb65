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
    const rf_replay_spec *spec = rf_replay_describe(replay);
    const bool takes_final_obs = spec->observations && spec->autoreset != RF_AUTORESET_NEXT_STEP;
    void *columns[MOST_FIELDS];
    const void *const *rows = (const void *const *)columns;
    uint64_t ids[2];
    rf_replay_draw draw = {.size = sizeof draw, .beta = 1, .ids = ids, .weights = &(float){0}};
    const rf_replay_draw transition = {
        .size = sizeof transition, .frames = 2, .n_step = 3, .gamma = 1, .next_obs = columns, .discounts = &(float){0}};

    for (size_t f = 0; f < spec->field_count; f++)
        columns[f] = column;
    for (draw.steps = 1; draw.steps <= 2; draw.steps++) {
        rf_replay_sample(replay, columns, 1, &transition, NULL);
        if (rf_replay_sample(replay, columns, 1, &draw, NULL) == RF_OK)
            rf_replay_update(replay, ids, &(double){2}, 1, NULL);
        if (rf_replay_push_envs(replay, rows, 2, NULL, (uint64_t[]){0, 0}, takes_final_obs ? rows : NULL, NULL) !=
            RF_OK)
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
