/* loaderbench's instruments, tried on cases whose answers are known: a gauge that cannot move proves nothing. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../bench/report/escape.h"
#include "../../bench/rig/consumer.h"
#include "../../bench/rig/processes.h"
#include "../../bench/rig/timing.h"
#include "../../bench/soak/ledger.h"
#include "support/suite.h"

/* Gives each batch to the worker that is free first, and steps on the batches in order. */
static double simulate_pipeline(int batches, int workers, double load, double step)
{
    double free_at[8] = {0}, consumer = 0;

    for (int batch = 0; batch < batches; batch++) {
        int first = 0;

        for (int worker = 1; worker < workers; worker++)
            first = free_at[worker] < free_at[first] ? worker : first;
        free_at[first] += load;
        consumer = fmax(consumer, free_at[first]) + step;
    }
    return consumer;
}

START_TEST(ideal_is_that_of_a_simulated_pipeline)
{
    static const double sleeps[] = {0, 1, 2.5, 3, 10};

    ck_assert_double_eq(pipeline_seconds(100, 0, 10, 1), 1100);
    for (int batches = 1; batches <= 30; batches++)
        for (int workers = 1; workers <= 8; workers++)
            for (int i = 0; i < 25; i++)
                ck_assert_double_eq(pipeline_seconds((uint64_t)batches, workers, sleeps[i / 5], sleeps[i % 5]),
                                    simulate_pipeline(batches, workers, sleeps[i / 5], sleeps[i % 5]));
}
END_TEST

START_TEST(quantiles_are_within_one_percent)
{
    static histogram h;

    ck_assert(isnan(histogram_quantile(&h, 0.5)));
    for (int microseconds = 1; microseconds <= 1000; microseconds++)
        histogram_add(&h, microseconds / 1e6);
    ck_assert_double_eq_tol(histogram_quantile(&h, 0.50), 500e-6, 5e-6);
    ck_assert_double_eq_tol(histogram_quantile(&h, 0.99), 990e-6, 9.9e-6);

    histogram_add(&h, 0);
    histogram_add(&h, 1e9);
    ck_assert_double_eq_tol(histogram_quantile(&h, 0), 1e-9, 1e-11);
    ck_assert_double_gt(histogram_quantile(&h, 1), 3600);
}
END_TEST

#define LOST "\xEF\xBF\xBD"

static const struct {
    const char *given, *printable, *csv;
} texts[] = {
    {"plain \xC3\xA9\xE2\x82\xAC\xF0\x9F\x90\x9F", "plain \xC3\xA9\xE2\x82\xAC\xF0\x9F\x90\x9F", NULL},
    {"", "", NULL},
    {"a,\"b\"\n", "a,\"b\"" LOST, "\"a,\"\"b\"\"\n\""},
    {"=1+1", "=1+1", "'=1+1"},
    {"\x1B[2J\xC2\x9B", LOST "[2J" LOST LOST, NULL},          /* controls */
    {"caf\xE9", "caf" LOST, NULL},                            /* Latin-1 */
    {"\xC0\xAF\xED\xA0\x80", LOST LOST LOST LOST LOST, NULL}, /* overlong, and a surrogate */
    {"\xEF\xBF\xBF\xE2\x82", LOST LOST LOST LOST LOST, NULL}, /* not allowed in XML, and cut short */
    {"\xF4\x90\x80\x80", LOST LOST LOST LOST, NULL},          /* past the last character */
};

START_TEST(users_text_stays_text)
{
    char *clean = printable(texts[_i].given), csv[64] = "";
    FILE *file = fmemopen(csv, sizeof csv, "w");

    write_csv_text(file, texts[_i].given);
    fclose(file);
    ck_assert_str_eq(clean, texts[_i].printable);
    ck_assert_str_eq(csv, texts[_i].csv ? texts[_i].csv : texts[_i].given);
    free(clean);
}
END_TEST

/* A letter is a sample. Its key is its place in the alphabet, and its text is the letter in whichever case. */
static rf_status get_letter(void *context, uint64_t index, rf_sample *sample)
{
    const char *letter = (const char *)context + index;

    *(uint64_t *)rf_sample_data(sample, 0) = (uint64_t)(*letter | 0x20) - 'a';
    return rf_sample_write(sample, 1, letter, 1);
}

static faults audit(ledger *l, const char *letters)
{
    const rf_field fields[] = {{.name = "key", .dtype = RF_UINT64}, {.name = "text", .dtype = RF_TEXT}};
    const rf_map_spec spec = {.size = sizeof spec,
                              .fields = fields,
                              .field_count = 2,
                              .context = (void *)letters,
                              .length = strlen(letters),
                              .get = get_letter};
    rf_source *source = rf_source_from_map(&spec, NULL);
    rf_loader *loader = open_loader(source, (rf_options){.batch_size = 2});
    faults found = {0};

    for (rf_batch *batch; (batch = next_batch(loader));) {
        ledger_add(l, batch, &found);
        rf_batch_release(batch);
    }
    ledger_end(l, &found);
    rf_loader_close(loader);
    rf_source_close(source);
    return found;
}

static const struct {
    const char *letters;
    faults expected;
} epochs[] = {
    {"fbdace", {0}},
    {"fbda", {.lost = 2}},
    {"fbdac", {.lost = 1, .changed = 1}},
    {"fbdacece", {.repeated = 2, .changed = 1}},
    {"fbfbce", {.lost = 2, .repeated = 2, .changed = 1}},
    {"dafbce", {.reordered = 1, .changed = 2}},
    {"fbdAce", {.changed = 1}},
    {"fbdzce", {.lost = 1, .changed = 1}},
};

START_TEST(ledger_finds_each_kind_of_fault)
{
    ledger *l = ledger_open(6);
    const faults none = {0}, recorded = audit(l, "fbdace"), found = audit(l, epochs[_i].letters);
    const faults afterwards = audit(l, "fbdace");

    ck_assert_mem_eq(&recorded, &none, sizeof none);
    ck_assert_mem_eq(&found, &epochs[_i].expected, sizeof found);
    ck_assert_mem_eq(&afterwards, &none, sizeof none);
    ledger_close(l);
}
END_TEST

/* Uses 0.05 s of CPU time and 32 MB, says so, and lives until `release` is closed. */
static void be_a_grandchild(int done, int release)
{
    char byte = 0;

    synthetic_fill(map_shared(32000000), 32000000, 1);
    compute_for(0.05);
    _exit(write(done, &byte, 1) != 1 || read(release, &byte, 1) != 0);
}

START_TEST(process_tree_counts_what_a_grandchild_uses)
{
    static process_tree members;
    int done[2], release[2];
    char byte;

    ck_assert(pipe(done) == 0 && pipe(release) == 0);
    process_tree_find(&members);
    ck_assert_uint_eq(members.count, 1);
    const double cpu = process_tree_cpu_seconds(&members), descriptors = process_tree_descriptors(&members);

    const pid_t child = fork();
    if (child == 0) {
        close(release[1]);
        if (fork() == 0)
            be_a_grandchild(done[1], release[0]);
        _exit(wait(NULL) < 0);
    }
    ck_assert_int_eq(read(done[0], &byte, 1), 1);

    process_tree_find(&members);
    ck_assert_uint_eq(members.count, 3);
    ck_assert_double_ge(process_tree_cpu_seconds(&members) - cpu, 0.05);
    ck_assert_double_ge(process_tree_megabytes(&members), 32);
    ck_assert_double_eq(process_tree_descriptors(&members), 3 * descriptors - 2);
    close(release[1]);
    ck_assert_int_eq(waitpid(child, NULL, 0), child);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("instruments");
    TCase *tests = add_case(suite, "instruments");

    tcase_add_test(tests, ideal_is_that_of_a_simulated_pipeline);
    tcase_add_test(tests, quantiles_are_within_one_percent);
    tcase_add_loop_test(tests, users_text_stays_text, 0, sizeof texts / sizeof *texts);
    tcase_add_loop_test(tests, ledger_finds_each_kind_of_fault, 0, sizeof epochs / sizeof *epochs);
    tcase_add_test(tests, process_tree_counts_what_a_grandchild_uses);
    return suite;
}
