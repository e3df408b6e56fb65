/* The ranks of a stream take equal steps. */
#include <signal.h>

#include "support/fixture.h"

#define FILES(total, ...)                                                     \
    .style = SEEKABLE, .length = (total), .sizes = (uint64_t[]){__VA_ARGS__}, \
    .parts = COUNT_OF(((uint64_t[]){__VA_ARGS__})), .tells_parts = true

/* Runs every rank's epoch, which must have `steps` batches. Returns them all, and sums the counters in `total`. */
static trace run_job(numbers data, rf_options options, uint64_t steps, rf_stats *total)
{
    trace all = {0};

    *total = (rf_stats){0};
    for (options.rank = 0; options.rank < options.world_size; options.rank++) {
        rf_loader *loader = open_numbers(data, options);
        const trace own = take_epoch(loader);
        const rf_stats stats = stats_of(loader);

        ck_assert_uint_eq(own.count - 1, steps);
        ck_assert_uint_eq(rf_loader_length(loader), steps);
        total->samples += stats.samples;
        total->padded += stats.padded;
        total->dropped += stats.dropped;
        total->skipped += stats.skipped;
        total->unfinished += stats.unfinished;
        rf_loader_close(loader);
        all = trace_join(all, own);
    }
    return all;
}

/* One rank has the file of 100, in 13 batches. The other has 60 samples, in 8. */
START_TEST(uneven_files_are_padded_or_dropped_and_counted)
{
    const numbers data = {FILES(160, 100, 7, 53), .ragged = true};
    rf_options options = {.batch_size = 8, .world_size = 2, .shuffle = true, .workers = _i};
    rf_stats total;

    assert_each_once(run_job(data, options, 13, &total), data);
    ck_assert(total.samples == 160 && total.padded == 40 && total.dropped == 0);
    options.drop_last = true;
    run_job(data, options, 7, &total);
    ck_assert(total.samples == 112 && total.padded == 0 && total.dropped == 48 && total.unfinished == 0);
}
END_TEST

/* The rank with the long file has room for 15 of its 25 batches, and its windows reach over only two. */
START_TEST(shuffled_ranks_drop_other_samples_in_each_epoch)
{
    enum { EPOCHS = 100 };
    rf_options options = {.batch_size = 4,
                          .world_size = 2,
                          .drop_last = true,
                          .shuffle = true,
                          .shuffle_window = 8,
                          .epochs = EPOCHS,
                          .workers = _i};
    unsigned seen[160] = {0};

    for (; options.rank < 2; options.rank++) {
        const trace t = run_numbers((numbers){FILES(160, 100, 60)}, options);

        ck_assert_uint_eq(t.count, EPOCHS * (15 + 1));
        for (const turn *one = t.turns; one < t.turns + t.count; one++)
            for (size_t i = 0; i < one->real; i++)
                seen[one->rows[i].value]++;
    }
    for (size_t value = 100; value < 160; value++)
        ck_assert_uint_eq(seen[value], EPOCHS);
    for (size_t value = 0; value < 100; value++)
        require_msg(seen[value] > 40 && seen[value] < 80, "%zu came in %u epochs", value, seen[value]);
}
END_TEST

/* Each shard begins with a bad sample. */
START_TEST(padding_is_not_empty_while_there_is_a_good_sample)
{
    const numbers data = {.style = REPLAYABLE, .length = 6, .bad_every = 2};
    const rf_options options = {
        .rank = 1, .world_size = 2, .steps_per_epoch = 5, .on_error = RF_ON_ERROR_SKIP, .workers = _i};
    rf_source *all = numbers_source(&data), *pair[] = {rf_source_range(all, 1, 3, 1, NULL), NULL};

    pair[1] = rf_source_range(all, 3, 5, 1, NULL);
    rf_loader *loader = open_source(rf_source_concat(pair, 2, NULL), options);
    assert_trace(take_epoch(loader), "4|(4)|(4)|(4)|(4)|.");
    ck_assert_uint_eq(stats_of(loader).skipped, 1);
    rf_loader_close(loader);
    rf_source_close(pair[0]);
    rf_source_close(pair[1]);
    rf_source_close(all);
}
END_TEST

START_TEST(a_few_samples_are_each_real_once)
{
    const numbers many = {.style = SEEKABLE, .length = 21, .parts = 21, .tells_parts = true}, one = {FILES(1, 1)};
    rf_options options = {.batch_size = 4, .world_size = 2, .workers = _i};
    rf_stats total;

    assert_each_once(run_job(many, options, 3, &total), many);
    options.world_size = 4;
    assert_trace(run_job(one, options, 1, &total), "0|.(0)|.(0)|.(0)|.");
    assert_trace(run_job((numbers){FILES(0, 0, 0)}, options, 0, &total), "....");
}
END_TEST

/* Ranks 0 and 2 share the first file, and ranks 1 and 3 the second. */
START_TEST(ranks_that_outnumber_the_parts_share_them)
{
    const rf_options options = {.batch_size = 2, .world_size = 4, .workers = _i};
    numbers data = {FILES(10, 5, 5)};
    rf_stats total;

    assert_trace(run_job(data, options, 2, &total), "0 2|4|.5 7|9|.1 3|(1) (3)|.6 8|(6) (8)|.");
    data.style = ONE_PASS;
    assert_contains(refusal(numbers_source(&data), options, RF_ERR_ARGUMENT)->message, "`ringfeed pack`");
}
END_TEST

START_TEST(an_epoch_that_would_be_mostly_copies_is_an_error)
{
    const rf_options options = {.batch_size = 4, .steps_per_epoch = 400, .shuffle = _i % 2, .workers = _i / 2};
    rf_loader *loader = open_numbers((numbers){.style = SEEKABLE, .length = 32}, options);

    assert_each_once(take_turns(loader, 8), (numbers){.length = 32});
    assert_contains(next_error(loader, RF_ERR_ARGUMENT)->message, "gives a rank only 8 batches");
    assert_contains(refusal(numbers_source(&(numbers){FILES(32, 20, 12)}), options, RF_ERR_ARGUMENT)->message,
                    "until=\"forever\"");
    rf_loader_close(loader);
}
END_TEST

/* The odd numbers are bad, so the merged tails make fewer batches than the lengths promise. */
START_TEST(skipped_samples_leave_the_steps_as_they_were)
{
    const numbers data = {FILES(24, 3, 3, 3, 3, 3, 3, 3, 3), .bad_every = 2};
    rf_options options = {.batch_size = 4, .world_size = 2, .on_error = RF_ON_ERROR_SKIP, .workers = _i};
    rf_stats total;

    assert_trace(run_job(data, options, 3, &total), "0 2 6 8|12 14 18 20|(0) (2)|.4 10 16 22|(4)|(4)|.");
    ck_assert(total.skipped == 12 && total.padded == 4);
    assert_trace(run_job((numbers){FILES(4, 2, 2), .bad_every = 1}, options, 1, &total), "|.|.");
}
END_TEST

START_TEST(a_stream_that_cannot_tell_its_steps_is_refused_at_open)
{
    const rf_options options = {.world_size = 2};
    const char *complaint = refusal(numbers_source(&(numbers){.style = SEEKABLE}), options, RF_ERR_ARGUMENT)->message;

    assert_contains(complaint, "length is unknown");
    assert_contains(complaint, "`ringfeed snapshot`");
    assert_contains(complaint, "`steps_per_epoch`");
    assert_contains(complaint, "`uneven_ranks`");
    assert_contains(refusal(numbers_source(&(numbers){.style = SEEKABLE, .length = 8, .tells_length = true}), options,
                            RF_ERR_ARGUMENT)
                        ->message,
                    "how the stream's length divides");
    assert_contains(
        refusal(numbers_source(&(numbers){.length = 8}), (rf_options){.steps_per_epoch = 2}, RF_ERR_ARGUMENT)->message,
        "`steps_per_epoch` needs an iterable source");
    assert_trace(run_numbers((numbers){.style = SEEKABLE, .length = 3},
                             (rf_options){.rank = 1, .world_size = 2, .uneven_ranks = true}),
                 "1|.");
}
END_TEST

START_TEST(steps_per_epoch_cuts_or_pads_any_stream)
{
    const numbers data = {.style = REPLAYABLE, .length = 9, .uneven = true};
    rf_options options = {.batch_size = 2, .world_size = 2, .shards = 2, .steps_per_epoch = 3, .workers = _i};
    rf_stats total;

    assert_trace(run_job(data, options, 3, &total), "0 1|(0) (1)|(0) (1)|.2 3|4 5|6 7|.");
    ck_assert(total.padded == 4 && total.dropped == 0 && total.unfinished == 1);
}
END_TEST

START_TEST(a_source_that_is_not_replayable_is_not_read_for_padding_or_past_the_last_step)
{
    rf_options options = {.batch_size = 2, .shards = 1, .steps_per_epoch = 3, .workers = _i};

    assert_trace(run_numbers((numbers){.style = ONE_PASS, .length = 1000}, options), "0 1|2 3|4 5|.");
    ck_assert_uint_eq(counts()->loads, 6);
    reset_counts();
    assert_trace(run_numbers((numbers){.style = ONE_PASS, .length = 3}, options), "0 1|2|(0) (1)|.");
    ck_assert(counts()->loads == 3 && counts()->opens == 1);
    assert_trace(run_numbers((numbers){.style = ONE_PASS}, options), "|||.");
}
END_TEST

START_TEST(a_wrong_length_is_an_error)
{
    static const struct {
        uint64_t parts;
        int64_t miscount;
        int world_size;
        const char *complaint;
    } cases[] = {
        {0, 1, 1, "`length` is 13, but epoch 0 had 12 samples"},
        {0, -1, 1, "`length` is 11, but epoch 0 had 12 samples"},
        {0, -7, 2, "`length` is 5, but epoch 0 had at least 6 samples"},
        {2, 1, 1, "part 1 should have 7 samples, bad ones included, but has 6"},
        {2, -1, 1, "part 1 should have 5 samples, bad ones included, but has at least 6"},
        {2, -3, 2, "part 1 should have 3 samples, bad ones included, but has at least"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const numbers data = {.style = SEEKABLE,
                              .length = 12,
                              .parts = cases[i].parts,
                              .tells_length = true,
                              .tells_parts = cases[i].parts,
                              .miscount = cases[i].miscount,
                              .bad_every = 5};
        rf_loader *loader = open_numbers(data, (rf_options){.batch_size = 3,
                                                            .rank = cases[i].world_size - 1,
                                                            .world_size = cases[i].world_size,
                                                            .uneven_ranks = !cases[i].parts,
                                                            .on_error = RF_ON_ERROR_SKIP,
                                                            .workers = _i});
        rf_batch *batch;

        while (rf_loader_next(loader, &batch, NULL) == RF_OK)
            rf_batch_release(batch);
        assert_contains(next_error(loader, RF_ERR_SOURCE)->message, cases[i].complaint);
        rf_loader_close(loader);
    }
}
END_TEST

/* The planned steps end exactly where the part should, so only reading on shows that it does not. */
START_TEST(a_sample_past_the_last_step_is_not_lost_in_silence)
{
    const numbers data = {FILES(9, 4, 5), .miscount = -1};
    rf_loader *loader = open_numbers(data, (rf_options){.batch_size = 2, .rank = 1, .world_size = 2, .drop_last = _i});

    assert_trace(take_turns(loader, 2), "4 5|6 7|");
    assert_contains(next_error(loader, RF_ERR_SOURCE)->message, "has the data changed");
    rf_loader_close(loader);
}
END_TEST

/* ---- An opaque source whose part p is p + 1 batches, each with two attachments that hold its letter ------------- */

static _Atomic int *opens_until_death;

typedef struct {
    char letter, end;
} letters;

static rf_status open_letters(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    letters *run = *iterator = test_memory(sizeof *run);

    (void)context, (void)error;
    if (opens_until_death && --*opens_until_death == 0)
        raise(SIGKILL);
    run->letter = (char)('a' + 10 * shard->part);
    run->end = (char)(run->letter + 1 + (char)shard->part);
    return RF_OK;
}

static rf_status next_letter(void *iterator, size_t *count, rf_sample *rows)
{
    letters *run = iterator;

    *count = run->letter < run->end;
    for (size_t size = 1; *count && size <= 5000; size *= 5000)
        memset(rf_sample_attach(rows, size), run->letter, size);
    run->letter++;
    return *count ? RF_OK : RF_END;
}

static rf_iterable_spec letters_spec(void)
{
    return (rf_iterable_spec){
        .size = sizeof(rf_iterable_spec), .parts = 2, .open = open_letters, .next_batch = next_letter};
}

/* Each batch's letter, in capitals if it is padding. The batch is then spoilt, as a caller may. */
static const char *take_letters(rf_loader *loader)
{
    char *text = test_memory(16), *end = text;

    for (rf_batch *batch; rf_loader_next(loader, &batch, NULL) == RF_OK; rf_batch_release(batch)) {
        size_t size;
        char *first = rf_batch_attachment(batch, 0, NULL), *second = rf_batch_attachment(batch, 1, &size);

        ck_assert(rf_batch_size(batch) == 1 && size == 5000 && second[size - 1] == *first);
        *end++ = (char)(rf_batch_real_size(batch) ? *first : *first - 'a' + 'A');
        *first = '?';
    }
    rf_loader_close(loader);
    return text;
}

START_TEST(opaque_padding_has_the_attachments_of_a_real_batch)
{
    rf_iterable_spec spec = letters_spec();
    rf_options options = {.world_size = 2, .workers = _i / 2};

    spec.replayable = _i % 2;
    spec.part_lengths = (uint64_t[]){1, 2};
    assert_contains(refusal(iterable_source(spec), options, RF_ERR_ARGUMENT)->message, "makes its own batches");
    spec.part_lengths = NULL;
    options.steps_per_epoch = 3;
    ck_assert_str_eq(take_letters(open_source(iterable_source(spec), options)), "aAA");
    options.rank = 1;
    ck_assert_str_eq(take_letters(open_source(iterable_source(spec), options)), "klK");
}
END_TEST

START_TEST(a_worker_may_die_while_it_reads_the_padding)
{
    const rf_options options = {.world_size = 2, .steps_per_epoch = 3, .workers = 1, .epochs = 1, .first_step = 1};
    rf_iterable_spec spec = letters_spec();

    spec.replayable = true;
    opens_until_death = shared_memory(sizeof *opens_until_death);
    *opens_until_death = 2;
    ck_assert_str_eq(take_letters(open_source(iterable_source(spec), options)), "AA");
    ck_assert_int_eq(*opens_until_death, -1);
}
END_TEST

START_TEST(the_lengths_of_parts_are_checked_copied_and_passed_on)
{
    const numbers data = {FILES(5, 2, 3), .transformed = true};
    rf_iterable_spec spec = letters_spec();
    uint64_t lengths[] = {INT64_MAX, 1};
    rf_error error;

    spec.part_lengths = lengths;
    ck_assert_ptr_null(rf_source_from_iterable(&spec, &error));
    assert_contains(error.message, "must add up to below 2^63");
    lengths[0] = spec.length = 4;
    ck_assert_ptr_null(rf_source_from_iterable(&spec, &error));
    assert_contains(error.message, "`length` is 4, but `part_lengths` add up to 5");
    lengths[1] = RF_UNKNOWN;

    rf_source *unknown = iterable_source(spec), *transformed = numbers_source(&data);
    const rf_source_info *info = rf_source_describe(transformed);
    ck_assert_ptr_null(rf_source_describe(unknown)->part_lengths);
    ck_assert(info->length == 5 && info->parts == 2 && info->part_lengths[0] == 2 && info->part_lengths[1] == 3);
    rf_source_close(unknown);
    rf_source_close(transformed);
    spec.parts = 0;
    ck_assert_ptr_null(rf_source_from_iterable(&spec, &error));
    assert_contains(error.message, "`part_lengths` needs `parts`");
}
END_TEST

static void note_hint(void *text, uint64_t part, uint64_t ahead)
{
    memset((char *)text + strlen(text), '+', ahead);
    ((char *)text)[strlen(text)] = (char)('0' + part);
}

static rf_status note_open(void *text, const rf_shard *shard, void **iterator, rf_error *error)
{
    ((char *)text)[strlen(text)] = (char)('a' + shard->part);
    return open_letters(NULL, &(rf_shard){0}, iterator, error);
}

/* Letters are opens; digits are hints, + for each part ahead. Shard 0 has parts 0, 2, 4 and 6, and shard 1 has 1, 3
 * and 5. */
START_TEST(a_source_is_told_of_parts_before_they_are_opened)
{
    rf_iterable_spec spec = letters_spec();
    char *text = spec.context = spec.foresee_context = shared_memory(64);

    spec.parts = 7;
    spec.open = note_open;
    spec.foresee = note_hint;
    ck_assert_str_eq(take_letters(open_source(iterable_source(spec), (rf_options){.shards = 2, .workers = _i})),
                     "aaaaaaa");
    ck_assert_str_eq(text, "010+2++4a1+3++5b2+4++6c3+5d4+6e5f6g");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("steps");
    TCase *tests = add_case(suite, "steps");

    tcase_add_loop_test(tests, uneven_files_are_padded_or_dropped_and_counted, 0, 3);
    tcase_add_loop_test(tests, shuffled_ranks_drop_other_samples_in_each_epoch, 0, 2);
    tcase_add_loop_test(tests, padding_is_not_empty_while_there_is_a_good_sample, 0, 3);
    tcase_add_loop_test(tests, a_few_samples_are_each_real_once, 0, 3);
    tcase_add_loop_test(tests, ranks_that_outnumber_the_parts_share_them, 0, 3);
    tcase_add_loop_test(tests, an_epoch_that_would_be_mostly_copies_is_an_error, 0, 4);
    tcase_add_loop_test(tests, skipped_samples_leave_the_steps_as_they_were, 0, 3);
    tcase_add_test(tests, a_stream_that_cannot_tell_its_steps_is_refused_at_open);
    tcase_add_loop_test(tests, steps_per_epoch_cuts_or_pads_any_stream, 0, 2);
    tcase_add_loop_test(tests, a_source_that_is_not_replayable_is_not_read_for_padding_or_past_the_last_step, 0, 2);
    tcase_add_loop_test(tests, a_wrong_length_is_an_error, 0, 3);
    tcase_add_loop_test(tests, a_sample_past_the_last_step_is_not_lost_in_silence, 0, 2);
    tcase_add_loop_test(tests, opaque_padding_has_the_attachments_of_a_real_batch, 0, 4);
    tcase_add_test(tests, a_worker_may_die_while_it_reads_the_padding);
    tcase_add_test(tests, the_lengths_of_parts_are_checked_copied_and_passed_on);
    tcase_add_loop_test(tests, a_source_is_told_of_parts_before_they_are_opened, 0, 2);
    return suite;
}
