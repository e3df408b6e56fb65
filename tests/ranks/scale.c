/*
 * 1,024 ranks of 8 workers over 10^10 samples, checked without loading them all. `loaderbench core --checks cluster`
 * does load them all.
 */
#include <inttypes.h>
#include <malloc.h>

#include "graph/planner.h"
#include "plan/keys.h"
#include "plan/schedule.h"
#include "support/fixture.h"

enum { RANKS = 1024, WORKERS = 8, FILES = 100000, BATCH = 64, SHARDS = 24 * RANKS };

#define SAMPLES UINT64_C(10000000000)

static const rf_options job = {.batch_size = BATCH,
                               .seed = 11,
                               .epoch = 2,
                               .world_size = RANKS,
                               .shuffle = true,
                               .shards = SHARDS,
                               .shuffle_window = BATCH};

/* From 1,000 samples to half a million, with most files short. The last has what makes up the total. */
static uint64_t *file_lengths(void)
{
    uint64_t *lengths = test_memory(FILES * sizeof *lengths), left = SAMPLES;

    for (uint64_t file = 0; file < FILES; left -= lengths[file++]) {
        const uint64_t draw = hash_mix(file + 1) % 1000, mean = left / (FILES - file);
        lengths[file] = file + 10 < FILES ? 1000 + 4 * mean * draw * draw / 1000000 * draw / 1000 : mean;
    }
    return lengths;
}

static rf_status open_file(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    (void)context, (void)error;
    *iterator = memcpy(test_memory(sizeof shard->part), &shard->part, sizeof shard->part);
    return RF_OK;
}

static rf_status name_file(void *iterator, rf_sample *sample)
{
    return rf_sample_write(sample, 0, iterator, sizeof(uint64_t));
}

static rf_source *files_of(const uint64_t *lengths)
{
    const rf_field field = {.name = "file", .dtype = RF_UINT64};

    return iterable_source((rf_iterable_spec){.fields = &field,
                                              .field_count = 1,
                                              .parts = FILES,
                                              .part_lengths = lengths,
                                              .open = open_file,
                                              .next = name_file});
}

static schedule *plan_for(const uint64_t *lengths)
{
    rf_source *files = files_of(lengths);
    schedule *s = test_memory(sizeof *s);
    rf_options options = job;
    stream_plan plan;

    options.shuffle_memory = MIB;
    ck_assert_int_eq(rfi_plan_stream(&plan, files, &options, NULL), RF_OK);
    ck_assert_int_eq(rfi_schedule_init(s, &plan, (part_sizes){FILES, lengths, NULL}, SAMPLES, false, &job, NULL),
                     RF_OK);
    rf_source_close(files);
    return s;
}

/* It lasts until the next call. */
static const route *route_of(const schedule *plan, uint64_t shard)
{
    static shard_share share;
    static bytes hand;
    static route r;

    ck_assert(rfi_schedule_share(plan, shard, job.epoch, &share, &hand));
    rfi_route_init(&r, &share, plan->parts);
    return &r;
}

/* A shard reads each part of its route whole, so the samples are disjoint and complete if the routes are. */
START_TEST(every_file_is_on_one_route_and_the_ranks_are_level)
{
    const uint64_t *lengths = file_lengths();
    schedule *plan = plan_for(lengths);
    uint64_t *of_rank = test_memory(RANKS * sizeof *of_rank), total = 0, most = 0;
    unsigned *reads = test_memory(FILES * sizeof *reads);

    for (uint64_t shard = 0; shard < SHARDS; shard++) {
        const route *r = route_of(plan, shard);

        for (uint64_t number = 0; number < r->parts; number++) {
            reads[rfi_route_part(r, number)]++;
            of_rank[shard % RANKS] += lengths[rfi_route_part(r, number)];
        }
    }
    for (size_t file = 0; file < FILES; file++)
        require_msg(reads[file] == 1, "file %zu is read %u times", file, reads[file]);
    for (size_t rank = 0; rank < RANKS; total += of_rank[rank++])
        most = max_u64(most, of_rank[rank]);
    ck_assert_uint_eq(total, SAMPLES);
    ck_assert_uint_eq(rfi_schedule_steps(plan, job.epoch), divide_up(most, BATCH));
    ck_assert_uint_lt(rfi_schedule_steps(plan, job.epoch) * BATCH * RANKS - SAMPLES, SAMPLES / 5000);
    rfi_schedule_free(plan);
}
END_TEST

static size_t heap_in_use(void)
{
    const struct mallinfo2 heap = mallinfo2();

    return heap.uordblks + heap.hblkhd;
}

/* So the plan above is the one that real workers follow. A rank keeps a few bytes a file, and none a sample. */
START_TEST(a_rank_starts_on_its_routes_and_stays_small)
{
    const uint64_t *lengths = file_lengths();
    schedule *plan = plan_for(lengths);
    rf_options options = job;

    options.rank = _i * (RANKS - 1) / 2;
    options.workers = WORKERS;
    options.shards = 0;

    const size_t before = heap_in_use();
    rf_loader *loader = open_source(files_of(lengths), options);
    rf_batch *batch = next_batch(loader);
    for (size_t i = 0; i < BATCH; i++) {
        const uint64_t shard = (uint64_t)options.rank + i * RANKS % SHARDS;

        ck_assert_uint_eq(((const uint64_t *)rf_batch_data(batch, 0))[i], rfi_route_part(route_of(plan, shard), 0));
        ck_assert_uint_eq(rf_batch_ids(batch)[i] % SHARDS, shard);
    }
    rf_batch_release(batch);

    /* By now it reads as far ahead as it ever will, and no shard has reached the end of the shortest file. */
    for (int step = 1; step < 300; step++)
        rf_batch_release(next_batch(loader));
    ck_assert_uint_eq(rf_loader_length(loader), rfi_schedule_steps(plan, job.epoch));
    ck_assert_int_eq(stats_of(loader).workers, WORKERS);
    ck_assert_uint_lt(heap_in_use() + stats_of(loader).shared_bytes, before + 16 * MIB);
    rf_loader_close(loader);
    rfi_schedule_free(plan);
}
END_TEST

static int compare_numbers(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

/*
 * Each round of the shuffle is a bijection at any size, unless its arithmetic overflows. A function that was merely
 * random would give about 50 repeats among these positions.
 */
START_TEST(a_million_positions_across_the_epoch_name_different_samples)
{
    enum { COUNT = 1000000 };
    uint64_t *samples = test_memory(COUNT * sizeof *samples);
    shuffle order;

    rfi_shuffle_init(&order, SAMPLES, epoch_key(job.seed, job.epoch, KEY_ORDER));
    for (uint64_t i = 0; i < COUNT; i++)
        samples[i] = rfi_shuffle_at(&order, SAMPLES / COUNT * i + hash_mix(i) % (SAMPLES / COUNT));
    qsort(samples, COUNT, sizeof *samples, compare_numbers);
    for (size_t i = 1; i < COUNT; i++)
        require_msg(samples[i - 1] < samples[i], "sample %" PRIu64 " comes twice", samples[i]);
    ck_assert_uint_lt(samples[COUNT - 1], SAMPLES);
}
END_TEST

/* Map-style, what is left to show is that the ranks together take each position once, up to the last. */
START_TEST(the_last_steps_of_a_map_style_job_take_each_position_once)
{
    const uint64_t span = (uint64_t)BATCH * RANKS, first = (SAMPLES / span - 1) * span;
    const numbers data = {.length = SAMPLES};
    rf_options options = job;
    uint64_t real = 0;
    shuffle order;
    state saved;

    ck_assert_int_eq(rfi_state_parse(&saved, state_after(data, options, 0), NULL), RF_OK);
    saved.position = first;
    options.resume = rfi_state_print(&saved, NULL);
    rfi_shuffle_init(&order, SAMPLES, epoch_key(job.seed, job.epoch, KEY_ORDER));
    for (options.rank = 0; options.rank < RANKS; options.rank++) {
        const trace t = run_numbers(data, options);
        uint64_t position = first + (uint64_t)options.rank;

        require_msg(t.count == 3, "rank %d took %zu steps", options.rank, t.count - 1);
        for (size_t k = 0; k < 2; real += t.turns[k++].real)
            for (size_t i = 0; i < t.turns[k].real; i++, position += RANKS)
                require_msg(position < SAMPLES && t.turns[k].rows[i].value == rfi_shuffle_at(&order, position),
                            "rank %d is not at position %" PRIu64, options.rank, position);
    }
    ck_assert_uint_eq(real, SAMPLES - first);
    free((char *)options.resume);
    rfi_state_free(&saved);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("scale");
    TCase *tests = add_case(suite, "scale");

    tcase_add_test(tests, every_file_is_on_one_route_and_the_ranks_are_level);
    tcase_add_loop_test(tests, a_rank_starts_on_its_routes_and_stays_small, 0, 3);
    tcase_add_test(tests, a_million_positions_across_the_epoch_name_different_samples);
    tcase_add_test(tests, the_last_steps_of_a_map_style_job_take_each_position_once);
    return suite;
}
