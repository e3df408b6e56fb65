/* loaderbench replay: how long a replay buffer's sampler takes while others push, beside a private array's gather. */
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "../commands.h"
#include "../report/results.h"
#include "../rig/child.h"
#include "../rig/timing.h"
#include "cli/common/console.h"
#include "cli/common/flags.h"

/* The targets hold for these. */
enum { USUAL_CAPACITY = 100000, USUAL_ROW_BYTES = 64, USUAL_BATCH_SIZE = 128 };
#define IDLE_TARGET 2e-6
#define BUSY_TARGET 5.0 /* times the private gather, with one pusher */

enum { MOST_PUSHERS = 256 };

typedef struct {
    uint64_t capacity, row_bytes, batch_size;
    double alpha, seconds;
    rf_replay *replay;
    unsigned char *array, *batch;
    uint64_t *indices;
    uint64_t random;
} bench;

/* clang-format off */
static const column columns[] = {
    {"pushers", 0}, {"push_rows", 0}, {"p50_us", 2}, {"p99_us", 2}, {"private_p50_us", 2}, {"ratio", 2},
    {"pushed_per_s", 0}, {"at_most_us", 2}, {"met", 0}, {NULL, 0},
};
/* clang-format on */

static void *rows_of(const bench *b, uint64_t count)
{
    const size_t size = (count * b->row_bytes + 63) / 64 * 64;

    return memset(allocated(aligned_alloc(64, size)), 1, size);
}

/* The best that a lone program does: indices first, so that the misses overlap, and a copy of a known size. */
static void gather_private(bench *b)
{
    const size_t count = b->batch_size, size = b->row_bytes;
    const unsigned char *array = b->array;
    unsigned char *batch = b->batch;
    uint64_t *indices = b->indices, random = b->random;

    for (size_t i = 0; i < count; i++) {
        random = random * 6364136223846793005 + 1442695040888963407;
        indices[i] = (random >> 32) * b->capacity >> 32;
    }
    b->random = random;
    for (size_t i = 0; size == USUAL_ROW_BYTES && i < count; i++)
        memcpy(batch + i * USUAL_ROW_BYTES, array + indices[i] * USUAL_ROW_BYTES, USUAL_ROW_BYTES);
    for (size_t i = 0; size != USUAL_ROW_BYTES && i < count; i++)
        memcpy(batch + i * size, array + indices[i] * size, size);
}

static void sample_shared(bench *b)
{
    rf_error error;

    if (rf_replay_sample(b->replay, (void *[]){b->batch}, b->batch_size, NULL, &error) != RF_OK)
        fail("%s", error.message);
}

/* The first tenth warms the caches. */
static void time_calls(bench *b, void (*call)(bench *b), histogram *times)
{
    const double warm = now() + b->seconds / 10, end = warm + b->seconds;

    for (double start; (start = now()) < end || !times->total;) {
        call(b);

        const double took = now() - start;
        if (start >= warm)
            histogram_add(times, took);
    }
}

static void push(const bench *b, const void *rows, size_t count)
{
    rf_error error;

    if (rf_replay_push(b->replay, &rows, count, NULL, &error) != RF_OK)
        fail("%s", error.message);
}

static void start_pushers(const bench *b, pid_t *pushers, int count, uint64_t push_rows)
{
    atomic_int *started = map_shared(sizeof *started);
    void *rows = rows_of(b, push_rows);

    for (int i = 0; i < count; i++) {
        if ((pushers[i] = child_start()) != 0)
            continue;
        ++*started;
        for (;;)
            push(b, rows, push_rows);
    }
    while (*started < count)
        sleep_for(1e-3);
    munmap(started, sizeof *started);
    free(rows);
}

static double target_for(const bench *b, int pushers, double private)
{
    if (b->capacity != USUAL_CAPACITY || b->row_bytes != USUAL_ROW_BYTES || b->batch_size != USUAL_BATCH_SIZE ||
        b->alpha > 0 || pushers > 1)
        return NAN;
    return pushers ? BUSY_TARGET * private : IDLE_TARGET;
}

static void measure(results *r, bench *b, int count, uint64_t push_rows)
{
    histogram private_times = {0}, times = {0};
    pid_t pushers[MOST_PUSHERS];

    progress("%d pushers", count);
    time_calls(b, gather_private, &private_times);
    start_pushers(b, pushers, count, push_rows);

    const uint64_t before = rf_replay_pushed(b->replay);
    const double start = now();
    time_calls(b, sample_shared, &times);
    const double rate = (double)(rf_replay_pushed(b->replay) - before) / (now() - start);

    for (int i = 0; i < count; i++)
        child_kill(pushers[i]);

    const double median = histogram_quantile(&times, 0.5), private = histogram_quantile(&private_times, 0.5);
    const double target = target_for(b, count, private);
    results_number(r, count);
    results_number(r, count ? (double)push_rows : NAN);
    results_number(r, median * 1e6);
    results_number(r, histogram_quantile(&times, 0.99) * 1e6);
    results_number(r, private * 1e6);
    results_number(r, median / private);
    results_number(r, rate);
    results_number(r, target * 1e6);
    if (isnan(target))
        results_text(r, NULL);
    else
        results_bool(r, median <= target);
}

static void open_bench(bench *b)
{
    const rf_field field = {.name = "row", .dtype = RF_UINT8, .ndim = 1, .shape = {(int64_t)b->row_bytes}};
    const rf_replay_spec spec = {
        .size = sizeof spec, .fields = &field, .field_count = 1, .capacity = b->capacity, .alpha = b->alpha};
    rf_error error;

    if (!(b->replay = rf_replay_create(&spec, &error)))
        fail("%s", error.message);
    b->array = rows_of(b, b->capacity);
    b->batch = rows_of(b, b->batch_size);
    b->indices = allocated(calloc(b->batch_size, sizeof *b->indices));
    push(b, b->array, b->capacity);
}

static void close_bench(bench *b)
{
    rf_replay_close(b->replay);
    free(b->array);
    free(b->batch);
    free(b->indices);
}

int replay_main(int argc, char **argv)
{
    bench b = {.capacity = USUAL_CAPACITY, .row_bytes = USUAL_ROW_BYTES, .batch_size = USUAL_BATCH_SIZE, .seconds = 1};
    list pushers = {4, {0, 1, 2, 4}}, push_rows = {2, {1, 64}};
    results_format format = {0};
    const flag flags[] = {
        {"pushers", "LIST", "processes that push flat out", 0, MOST_PUSHERS, .wholes = &pushers},
        {"push-rows", "LIST", "rows in each push", 1, 1e6, .wholes = &push_rows},
        {"capacity", "N", "in rows", 1, 0x1p32, .whole = &b.capacity},
        {"row-bytes", "BYTES", "the size of a row", 1, 0x1p30, .bytes = true, .whole = &b.row_bytes},
        {"batch-size", "N", "rows in each sample", 1, 1e6, .whole = &b.batch_size},
        {"alpha", "X", "above 0, sample by priority", 0, 1, .number = &b.alpha},
        {"seconds", "S", "for each measurement", 0, 3600, .number = &b.seconds},
        RESULTS_FLAGS(format),
        {0},
    };
    const syntax command = {
        .usage = "loaderbench replay [OPTION]...",
        .about = "Times each sample of a full replay buffer while other processes push, and gives the\n"
                 "median, the 99th percentile and the pushers' rate. Beside each is the median for\n"
                 "gathering as many rows from a private array, with no pusher running.",
        .examples = "  loaderbench replay\n"
                    "  loaderbench replay --pushers 0-8 --row-bytes 28224 --batch-size 32 --alpha 0.6\n",
        .flags = flags};

    flags_parse(&command, argc, argv);
    open_bench(&b);

    results *r = results_open(format, "results", columns);
    for (size_t i = 0; i < pushers.count; i++)
        for (size_t j = 0; j < (pushers.values[i] > 0 ? push_rows.count : 1); j++)
            measure(r, &b, (int)pushers.values[i], (uint64_t)push_rows.values[j]);
    results_close(r);
    close_bench(&b);
    return EXIT_SUCCESS;
}
