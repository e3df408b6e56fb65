/* The linker puts this file between the formats and the disk, where it sees both the hints and the reads. */
#include "loaders/hints.h"

#include <inttypes.h>
#include <stdlib.h>

#include "graph/reader.h"
#include "images/samples.h"
#include "io/range_list.h"

static struct {
    bool is_watching, is_warm;
    bytes ranges; /* that have been hinted */
    uint64_t hinted_bytes, read_bytes;
    uint64_t prefetches, reads;
    char stray[400]; /* the first read that had no hint */
} seen;

__typeof__(rfi_range_list_add) __real_rfi_range_list_add, __wrap_rfi_range_list_add;
__typeof__(rfi_range_list_prefetch) __real_rfi_range_list_prefetch, __wrap_rfi_range_list_prefetch;
__typeof__(rfi_handle_read) __real_rfi_disk_read, __wrap_rfi_disk_read;

void __wrap_rfi_range_list_add(range_list *list, const file *f, uint64_t begin, uint64_t end)
{
    const file_range range = {f, begin, min_u64(end, f->size)};

    if (seen.is_watching && range.begin < range.end) {
        ck_assert(rfi_bytes_append(&seen.ranges, &range, sizeof range));
        seen.hinted_bytes += range.end - range.begin;
    }
    __real_rfi_range_list_add(list, f, begin, end);
}

uint64_t __wrap_rfi_range_list_prefetch(range_list *list)
{
    if (!seen.is_watching)
        return __real_rfi_range_list_prefetch(list);
    seen.prefetches++;
    list->ranges.size = 0;
    return !seen.is_warm;
}

/* The end of a hinted range that holds the byte, or the byte itself if there is none. */
static uint64_t hinted_from(const file *f, uint64_t offset)
{
    const file_range *ranges = (const file_range *)seen.ranges.data;

    for (size_t i = seen.ranges.size / sizeof *ranges; i-- > 0;)
        if (ranges[i].file == f && ranges[i].begin <= offset && offset < ranges[i].end)
            return ranges[i].end;
    return offset;
}

rf_status __wrap_rfi_disk_read(handle *h, uint64_t offset, void *data, size_t size, rf_error *error)
{
    seen.reads++;
    seen.read_bytes += size;
    for (uint64_t at = offset, end; seen.is_watching && !seen.stray[0] && at < offset + size; at = end) {
        end = hinted_from(h->file, at);
        if (end == at)
            snprintf(seen.stray, sizeof seen.stray, "%s: byte %" PRIu64 " had no hint", h->file->name, at);
    }
    return __real_rfi_disk_read(h, offset, data, size, error);
}

static void watch(bool is_warm)
{
    rfi_bytes_free(&seen.ranges);
    memset(&seen, 0, sizeof seen);
    seen.is_watching = true;
    seen.is_warm = is_warm;
}

static void stop_watching(void)
{
    rfi_bytes_free(&seen.ranges);
    seen.is_watching = false;
}

/* Hints each run of samples alone, and fetches it. To name the line of a bad one may take any reading. */
static void fetch_in_runs(rf_source *source, size_t run)
{
    const rf_worker worker = {.size = sizeof worker, .count = 1, .world_size = 1};
    const uint64_t length = source->info.length;
    rf_error error;
    rf_reader *reader = rf_reader_open(source, &worker, &error);

    ck_assert_msg(reader, "%s", error.message);
    watch(false);
    for (uint64_t step = 0; step < length; step += run) {
        scratch *rows = reader_results(reader);
        load l = {.nested = true, .error = &error};
        uint64_t indices[4];

        for (size_t i = 0; i < run; i++)
            indices[i] = (step * 37 + i) % length;
        seen.ranges.size = 0;
        seen.stray[0] = '\0';
        rf_reader_foresee(reader, indices, run);
        ck_assert(scratch_begin(rows, run, &error) == RF_OK);

        const rf_status status = rfi_reader_fetch(reader, indices, run, (placing){0}, &rows->table, &l);
        ck_assert_msg(status == RF_OK || status == RF_ERR_SAMPLE, "%s", error.message);
        ck_assert_msg(status == RF_ERR_SAMPLE || !seen.stray[0], "%s", seen.stray);
    }
    stop_watching();
    rf_reader_close(reader);
}

/* Reads an epoch in this process, and returns the count of its samples. */
static uint64_t stream(rf_source *source, rf_options options, bool is_warm)
{
    uint64_t count = 0;
    rf_status status;
    rf_batch *batch;
    rf_error error;

    options.size = sizeof options;
    options.batch_size = 500;
    options.epochs = 1;
    options.on_error = RF_ON_ERROR_SKIP;
    watch(is_warm);

    rf_loader *loader = rf_loader_open(source, &options, &error);
    ck_assert_msg(loader, "%s", error.message);
    while ((status = rf_loader_next(loader, &batch, &error)) == RF_OK) {
        count += rf_batch_real_size(batch);
        rf_batch_release(batch);
    }
    ck_assert_msg(status == RF_END, "%s", error.message);
    ck_assert_msg(is_warm || rf_loader_skipped(loader, &error) || !seen.stray[0], "%s", seen.stray);
    rf_loader_close(loader);
    stop_watching();
    return count;
}

static const kind *kinds;

START_TEST(every_format_hints_what_it_reads)
{
    rf_source *source = kinds[_i].open(kinds[_i].options);

    if (!source->info.iterable) {
        fetch_in_runs(source, 1);
        fetch_in_runs(source, 4);
    } else if (source->base->layout.prefetch && source->info.parts > 1) {
        stream(source, (rf_options){.shards = 1}, false);
        stream(source, (rf_options){.shards = 1, .shuffle = true}, false);
    }
    rf_source_close(source);
}
END_TEST

/* ---- Slices ---- */

enum { LINES = 12000 };

static const char *write_documents(void)
{
    FILE *out = fopen(scratch_path("documents.jsonl"), "w");

    for (int i = 0; i < LINES; i++)
        fprintf(out, "{\"id\":%d,\"tokens\":[%d,7],\"text\":\"%0*d\"}\n", i, i, 100 + i % 300, i);
    fclose(out);
    return scratch_path("documents.jsonl");
}

static rf_source *open_wrapped(int how)
{
    const char *path = write_documents();
    rf_source *lines = open_or_fail(path, how == 3 ? "{\"max_tokens\":64,\"pool_tokens\":4096}" : NULL);
    rf_source *wrapped = NULL;
    rf_error error;

    if (how == 0 || how == 3)
        return lines;
    if (how == 1)
        wrapped = rf_source_concat(&lines, 1, &error);
    else
        wrapped = rf_source_apply(lines, "filter", "{\"conditions\":[[\"id\",\">=\",0]]}", &error);
    ck_assert_msg(wrapped, "%s", error.message);
    rf_source_close(lines);
    return wrapped;
}

/* Each wrapper in order and shuffled. Only a stream that is in memory may leave reads without a hint. */
START_TEST(a_stream_hints_its_slices_through_wrappers_and_only_probes_when_warm)
{
    rf_source *source = open_wrapped(_i / 2);
    const rf_options options = {.shards = 1, .shuffle = _i % 2, .shuffle_memory = 512 * KIB};

    ck_assert_uint_eq(stream(source, options, false), LINES);
    ck_assert_uint_gt(seen.reads, options.shuffle && _i / 2 != 3 ? 1000 : 300);
    ck_assert_uint_lt(seen.hinted_bytes, 4 * seen.read_bytes);
    ck_assert_uint_eq(stream(source, options, true), LINES);
    ck_assert_uint_lt(seen.prefetches, seen.reads / 5);
    rf_source_close(source);
}
END_TEST

/* ---- Members of tar files ---- */

enum { TAR_SAMPLES = 6, LARGE = 200000 };

static const char *write_tar_of_large_members(void)
{
    const char *const endings[] = {"a", "cls", "b", "c", "txt"};
    const blob large = repeated(BLOB("x"), LARGE);
    blob archive = BLOB("");

    for (int i = 0; i < TAR_SAMPLES; i++)
        for (size_t e = 0; e < COUNT_OF(endings); e++)
            archive =
                joined(archive, tar_entry(text_of("%d.%s", i, endings[e]), '0', endings[e][1] ? BLOB("12") : large));
    return write_blob("large.tar", tar_ended(archive));
}

START_TEST(only_the_chosen_members_of_a_tar_file_are_hinted)
{
    const char *path = write_tar_of_large_members();
    const char *const chosen[] = {"\"cls\",\"txt\"", "\"b\"", "\"a\",\"b\",\"c\""};
    const uint64_t wanted[] = {0, LARGE, 3 * (uint64_t)LARGE};
    const char *options = text_of("{\"mode\":\"map\",\"fields\":[%s]%s}", chosen[_i / 2],
                                  _i % 2 ? ",\"infer_bytes\":1000" : ""); /* the index then makes a pass of its own */
    rf_source *source = open_or_fail(path, options);

    fetch_in_runs(source, 1);
    ck_assert_uint_ge(seen.hinted_bytes, TAR_SAMPLES * wanted[_i / 2]);
    ck_assert_uint_le(seen.hinted_bytes, TAR_SAMPLES * (wanted[_i / 2] + 100 * KIB));
    rf_source_close(source);
}
END_TEST

void add_hint_tests(Suite *suite, const kind *all, int count)
{
    TCase *tests = add_case(suite, "hints");

    kinds = all;
    tcase_add_loop_test(tests, every_format_hints_what_it_reads, 0, count);
    tcase_add_loop_test(tests, a_stream_hints_its_slices_through_wrappers_and_only_probes_when_warm, 0, 8);
    tcase_add_loop_test(tests, only_the_chosen_members_of_a_tar_file_are_hinted, 0, 6);
}
