/* Packing and batching, by options and by stages, of documents in memory: token t has the label -t, and no token occurs
 * twice. */
#include <stdlib.h>

#include "../../loaders/format.h"
#include "base/hash.h"
#include "cli/print.h"
#include "loaders/fixtures.h"
#include "stages/applying.h"

typedef struct {
    size_t count;
    int64_t *offsets;
    int32_t *tokens, *labels, *ids;
    bool *nulls;
} corpus;

/* A negative length makes a document with no value. */
static corpus corpus_of(const int *lengths, size_t count)
{
    corpus c = {.count = count,
                .offsets = keep(calloc(count + 1, sizeof *c.offsets)),
                .ids = keep(calloc(count + 1, sizeof *c.ids)),
                .nulls = keep(calloc(count + 1, sizeof *c.nulls))};

    for (size_t i = 0; i < count; i++) {
        c.offsets[i + 1] = c.offsets[i] + (lengths[i] > 0 ? lengths[i] : 0);
        c.ids[i] = (int32_t)i;
        c.nulls[i] = lengths[i] < 0;
    }
    c.tokens = keep(calloc((size_t)c.offsets[count] + 1, sizeof *c.tokens));
    c.labels = keep(calloc((size_t)c.offsets[count] + 1, sizeof *c.labels));
    for (int32_t i = 0; i < c.offsets[count]; i++)
        c.labels[i] = -(c.tokens[i] = i + 1);
    return c;
}

static corpus random_corpus(uint64_t seed, size_t count, int least, int most)
{
    int *lengths = keep(calloc(count, sizeof *lengths));

    for (size_t i = 0; i < count; i++)
        lengths[i] = least + (int)(hash_pair(seed, i) % (uint64_t)(most - least + 1));
    return corpus_of(lengths, count);
}

static rf_source *source_of(const corpus *c, bool iterable)
{
    const rf_field fields[] = {{.name = "t", .dtype = RF_INT32, .ndim = 1, .shape = {RF_VARIABLE}, .nullable = true},
                               {.name = "l", .dtype = RF_INT32, .ndim = 1, .shape = {RF_VARIABLE}},
                               {.name = "id", .dtype = RF_INT32}};
    const rf_array arrays[] = {{.data = c->tokens, .offsets = c->offsets, .nulls = c->nulls},
                               {.data = c->labels, .offsets = c->offsets},
                               {.data = c->ids}};
    const rf_arrays_spec spec = {.size = sizeof spec,
                                 .fields = fields,
                                 .field_count = 3,
                                 .arrays = arrays,
                                 .length = c->count,
                                 .iterable = iterable};

    return rf_source_from_arrays(&spec, NULL);
}

static rf_source *try_stage(const corpus *c, bool iterable, const char *options, rf_error *error)
{
    cJSON *parsed = cJSON_Parse(text_of("{%s}", options));
    const open_request r = {.paths = (const char *[]){"corpus"}, .path_count = 1, .options = parsed};
    rf_source *inner = source_of(c, iterable), *source = rfi_stage_documents.wrap(inner, &r, error);

    rf_source_close(inner);
    cJSON_Delete(parsed);
    return source;
}

static rf_source *staged(const corpus *c, bool iterable, const char *options)
{
    rf_error error;
    rf_source *source = try_stage(c, iterable, options, &error);

    ck_assert_msg(source, "%s", error.message);
    return source;
}

static const char *read_staged(const corpus *c, const char *options)
{
    rf_source *source = staged(c, false, options);
    const char *text = read_source(source, (rf_options){.batch_size = 9, .on_error = RF_ON_ERROR_SKIP});

    rf_source_close(source);
    return text;
}

START_TEST(packed_rows_show_where_each_document_lies)
{
    const corpus c = corpus_of((int[]){3, 0, 3, 1}, 4);

    assert_same_text(read_staged(&c, "\"documents\":[\"t\",\"l\"],\"pack\":4"),
                     "{\"t\":[1,2,3,4],\"l\":[-1,-2,-3,-4],\"segments\":[1,1,1,2],\"positions\":[0,1,2,0]}\n"
                     "{\"t\":[5,6,7,0],\"l\":[-5,-6,-7,0],\"segments\":[1,1,2,0],\"positions\":[0,1,0,0]}\n");
    assert_same_text(read_staged(&c, "\"documents\":[\"t\"],\"pack\":4,\"cut\":\"never\",\"widen\":\"int64\""),
                     "{\"t\":[4,5,6,7],\"segments\":[1,1,1,2],\"positions\":[0,1,2,0]}\n"
                     "{\"t\":[1,2,3,0],\"segments\":[1,1,1,0],\"positions\":[0,1,2,0]}\n");
}
END_TEST

START_TEST(a_document_that_cannot_go_anywhere_is_reported)
{
    const corpus c = corpus_of((int[]){1, -1, 3}, 3);
    const char *text = read_staged(&c, "\"documents\":[\"t\"],\"max_tokens\":2");

    assert_contains(text, "skipped: corpus: document 1: `t` has no value");
    assert_contains(text, "skipped: corpus: document 2: it has 3 tokens, and `max_tokens` is 2");
    assert_contains(text, "{\"t\":[1],\"l\":[-1],\"id\":0}");
    text = read_staged(&c, "\"documents\":[\"t\"],\"vocab_size\":4");
    assert_contains(text, "{\"t\":[1],\"l\":[-1],\"id\":0}\n{\"t\":null,");
    assert_contains(read_staged(&c, "\"documents\":[\"t\"],\"vocab_size\":4,\"pack\":9"),
                    "corpus: document 2: the token 4");
    assert_contains(text, "skipped: corpus: the token 4 is outside the vocabulary of 4");
}
END_TEST

START_TEST(lists_of_different_lengths_are_reported)
{
    const char *path = write_text("a.jsonl", "{\"t\":[1,2],\"l\":[1]}\n{\"t\":[3],\"l\":[4]}\n");
    const char *text = read_path(path, "{\"documents\":[\"t\",\"l\"],\"pack\":1}");

    assert_contains(text, "it has 2 tokens, but `l` has 1 values");
    assert_contains(text, "{\"t\":[3],\"l\":[4],");
}
END_TEST

START_TEST(options_that_make_no_sense_are_refused)
{
    static const char *const cases[][2] = {
        {"\"pack\":4", "several fields could be the tokens (t, l)"},
        {"\"pack\":4,\"documents\":[\"t\",\"id\"]", "names `id`"},
        {"\"pack\":4,\"max_tokens\":4", "not both"},
        {"\"pack\":4,\"mode\":\"map\"", "read in order"},
        {"\"max_tokens\":4,\"cut\":\"anywhere\"", "with `pack`"},
        {"\"cut\":\"long\"", "does nothing without"},
    };
    const corpus c = corpus_of((int[]){1}, 1);
    rf_error error;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ck_assert_ptr_null(try_stage(&c, false, cases[i][0], &error));
        assert_contains(error.message, cases[i][1]);
    }
}
END_TEST

/* What an epoch has delivered. */
typedef struct {
    const corpus *corpus;
    int64_t limit;
    bool packs, whole, refuses_long;
    int *seen; /* each token */
    size_t rows, skipped, cells;
    FILE *text;
} audit;

static size_t document_of(const corpus *c, int32_t token)
{
    size_t i = 0;

    while (c->offsets[i + 1] < token)
        i++;
    return i;
}

/* The tokens must follow one another in one document. Returns which. */
static size_t audit_run(audit *a, const int32_t *tokens, const int32_t *labels, int64_t length)
{
    const size_t document = document_of(a->corpus, tokens[0]);
    const int64_t *bounds = a->corpus->offsets + document;
    size_t wrong = 0;

    for (int64_t i = 0; i < length; i++) {
        wrong += tokens[i] != tokens[0] + i || labels[i] != -tokens[i] || tokens[i] > bounds[1];
        a->seen[tokens[i]]++;
    }
    ck_assert_uint_eq(wrong, 0);
    if (a->whole)
        ck_assert_int_eq(length, (int64_t)min_u64((uint64_t)(bounds[1] - tokens[0] + 1), (uint64_t)a->limit));
    return document;
}

static void audit_packed(audit *a, const rf_batch *batch, size_t row)
{
    const int32_t *fields[4];
    int64_t at = 0;

    for (size_t i = 0; i < 4; i++)
        fields[i] = (const int32_t *)rf_batch_data(batch, i) + (int64_t)row * a->limit;
    for (int64_t segment = 1, length; at < a->limit && fields[2][at] == segment; segment++, at += length) {
        for (length = 0; at + length < a->limit && fields[2][at + length] == segment; length++)
            ck_assert_int_eq(fields[3][at + length], length);
        audit_run(a, fields[0] + at, fields[1] + at, length);
    }
    ck_assert_int_gt(at, 0);
    for (; at < a->limit; at++)
        ck_assert(!fields[0][at] && !fields[1][at] && !fields[2][at] && !fields[3][at]);
}

static void audit_batch(audit *a, const rf_batch *batch)
{
    int64_t shape[RF_MAX_DIMS + 1];

    ck_assert_int_eq(rf_batch_shape(batch, 0, shape), 2);
    ck_assert(a->packs || shape[0] * shape[1] <= a->limit);
    a->cells += (size_t)(shape[0] * shape[1]);
    for (size_t row = 0; row < rf_batch_size(batch); row++, a->rows++) {
        const int64_t at = (int64_t)row * shape[1], length = a->packs ? 0 : rf_batch_row_shapes(batch, 0)[row];

        if (a->packs)
            audit_packed(a, batch, row);
        else if (length > 0)
            ck_assert_uint_eq(
                audit_run(a, (int32_t *)rf_batch_data(batch, 0) + at, (int32_t *)rf_batch_data(batch, 1) + at, length),
                ((int32_t *)rf_batch_data(batch, 2))[row]);
        print_sample(a->text, batch, row);
    }
}

/* An epoch, by one loader or by a new one for each batch. */
static void audit_epoch(audit *a, rf_source *source, rf_options options, bool resuming)
{
    rf_loader *loader = rf_loader_open(source, &options, NULL);
    rf_status status;
    rf_error error;
    rf_batch *batch;

    a->seen = keep(calloc((size_t)a->corpus->offsets[a->corpus->count] + 1, sizeof *a->seen));
    a->rows = a->skipped = a->cells = 0;
    while ((status = rf_loader_next(loader, &batch, &error)) == RF_OK) {
        audit_batch(a, batch);
        rf_batch_release(batch);
        while (rf_loader_skipped(loader, &error))
            a->skipped++;
        fputc('\n', a->text);
        if (resuming) {
            options.resume = keep(rf_loader_save(loader, NULL));
            rf_loader_close(loader);
            loader = rf_loader_open(source, &options, NULL);
        }
    }
    ck_assert_msg(status == RF_END, "%s", error.message);
    while (rf_loader_skipped(loader, &error))
        a->skipped++;
    rf_loader_close(loader);
}

static const char *audited_text(audit *a, rf_source *source, rf_options options, bool resuming)
{
    const corpus *c = a->corpus;
    size_t size, bad = 0, wrong = 0;
    char *text;

    a->text = open_memstream(&text, &size);
    audit_epoch(a, source, options, resuming);
    fclose(a->text);
    for (size_t i = 0; i < c->count; i++) {
        const bool left_out = c->nulls[i] || (c->offsets[i + 1] - c->offsets[i] > a->limit && a->refuses_long);

        bad += left_out;
        for (int64_t token = c->offsets[i] + 1; token <= c->offsets[i + 1]; token++)
            wrong += a->seen[token] != !left_out;
    }
    ck_assert_uint_eq(wrong, 0);
    ck_assert_uint_eq(a->skipped, bad);
    return keep(text);
}

/* Pools are smaller than some documents, and bad documents fall at their edges. */
START_TEST(every_token_comes_once_or_is_reported_and_a_resume_changes_nothing)
{
    static const char *const ways[][2] = {
        {"pack", "anywhere"}, {"pack", "long"}, {"pack", "never"}, {"max_tokens", "long"}, {"max_tokens", "never"}};
    const char *const *way = ways[_i / 4];
    const corpus c = random_corpus((uint64_t)_i, 90, -2, _i % 3 ? 14 : 45);
    rf_source *source = staged(&c, _i & 1,
                               text_of("\"documents\":[\"t\",\"l\"],\"%s\":12,\"cut\":\"%s\",\"pool_tokens\":30,"
                                       "\"document_parts\":3",
                                       way[0], way[1]));
    rf_options options = {
        .size = sizeof options, .batch_size = 3, .shuffle = _i & 2, .shuffle_window = 5, .on_error = RF_ON_ERROR_SKIP};
    audit a = {.corpus = &c,
               .limit = 12,
               .packs = _i / 4 < 3,
               .whole = _i / 4 > 0,
               .refuses_long = strcmp(way[1], "never") == 0};
    const char *unbroken = audited_text(&a, source, options, false);
    const size_t rows = a.rows, tokens = (size_t)c.offsets[c.count];

    assert_same_text(audited_text(&a, source, options, true), unbroken);
    if (!a.whole)
        ck_assert_uint_lt(a.cells - tokens, 3 * 12); /* only a part's last row is padded */
    options.workers = 2;
    assert_same_text(audited_text(&a, source, options, false), unbroken);
    options.epoch = 1;
    ck_assert_int_eq(strcmp(audited_text(&a, source, options, false), unbroken) != 0, options.shuffle);
    ck_assert_uint_eq(a.rows, rows);
    rf_source_close(source);
}
END_TEST

START_TEST(a_stage_gives_every_token_once_and_a_resume_changes_nothing)
{
    static const char *const cuts[] = {"anywhere", "long", "never", "long", "never"};
    const char *cut = cuts[_i / 4];
    const bool packs = _i / 4 < 3;
    const corpus c = random_corpus((uint64_t)_i, 90, -2, _i % 3 ? 14 : 45);
    rf_source *source =
        applied(source_of(&c, _i & 1), packs ? "pack_sequences" : "bucket",
                text_of("{'field':'t','%s':12,'cut':'%s','pool_tokens':30}", packs ? "length" : "max_tokens", cut));
    rf_options options = {.size = sizeof options, .batch_size = 3, .shuffle = _i & 2, .on_error = RF_ON_ERROR_SKIP};
    audit a = {
        .corpus = &c, .limit = 12, .packs = packs, .whole = _i / 4 > 0, .refuses_long = strcmp(cut, "never") == 0};
    const char *unbroken = audited_text(&a, source, options, false);

    assert_same_text(audited_text(&a, source, options, true), unbroken);
    options.workers = 2;
    assert_same_text(audited_text(&a, source, options, false), unbroken);
    options.epoch = 1;
    ck_assert_int_eq(strcmp(audited_text(&a, source, options, false), unbroken) != 0, options.shuffle);
    rf_source_close(source);
}
END_TEST

START_TEST(little_of_a_budget_or_a_row_goes_to_padding)
{
    const corpus c = random_corpus(1, 600, 1, 2000);
    rf_source *source = staged(
        &c, false, text_of("\"documents\":[\"t\",\"l\"],\"%s\":4096,\"cut\":\"never\"", _i ? "pack" : "max_tokens"));
    const rf_options options = {.size = sizeof options, .batch_size = 4096 >> 9 * _i, .shuffle = true};
    rf_loader *loader = rf_loader_open(source, &options, NULL);
    int64_t shape[RF_MAX_DIMS + 1], cells = 0, batches = 0;

    for (rf_batch *batch; rf_loader_next(loader, &batch, NULL) == RF_OK; rf_batch_release(batch), batches++) {
        rf_batch_shape(batch, 0, shape);
        ck_assert(_i || shape[0] * shape[1] <= 4096);
        cells += shape[0] * shape[1];
    }
    ck_assert_int_ge(cells, c.offsets[c.count]);
    ck_assert_int_lt(cells, c.offsets[c.count] * 102 / 100);
    ck_assert_int_lt(batches * 4096 * 3 / 4, c.offsets[c.count]);
    rf_loader_close(loader);
    rf_source_close(source);
}
END_TEST

/* Release 0.1 saved this state, and then gave the rest. It read each part in order. */
START_TEST(a_shuffled_budget_goes_on_from_a_state_of_version_1)
{
    static const char state[] =
        "{'format':'ringfeed-state','version':1,'identity':{'style':'iterable','fields':'t:int64[?]','parts':'4','fin"
        "gerprint':'jsonl-1-21e8319e9794327b|documents-1-4f97fc359e705819','order':'shuffled','seed':'11','drop_last'"
        ":'false','batch_size':'4','keep_tails':'true'},'rank':'0','world_size':'1','batch_size':'4','epoch':'0','ski"
        "pped':'0','step':'9','shard_count':'2','shards':[{'index':'0','batches':'5','offset':'14','within':'14','cur"
        "sor':'010000000000000001000000000000000d00000000000000000000000000000000000000000000000700000000000000'},{'i"
        "ndex':'1','batches':'4','offset':'10','within':'10','cursor':'0100000000000000010000000000000021000000000000"
        "00000000000000000000000000000000000100000000000000'}]}";
    static const int rest[] = {58, 60, 29, 33, 36, 41, 40, 35, 1,  7,  5,  6, 38, 37, 42, 4,  34, 39,
                               3,  2,  8,  46, 45, 47, 17, 12, 13, 44, 14, 9, 48, 43, 10, 11, 15, 16};
    const char *lines = "";

    for (int i = 1; i <= 60; i++) {
        lines = text_of("%s{\"t\":[%d", lines, i);
        for (int more = 0; more < i % 5; more++)
            lines = text_of("%s, %d", lines, i);
        lines = text_of("%s]}\n", lines);
    }

    rf_source *source =
        open_or_fail(write_text("small.jsonl", lines), json("{'max_tokens':12,'pool_tokens':24,'document_parts':4}"));
    const char *found =
        read_source(source, (rf_options){.batch_size = 4, .seed = 11, .shuffle = true, .resume = json(state)});
    for (size_t i = 0; i < COUNT_OF(rest); i++, found = strchr(found, '\n') + 1)
        ck_assert_msg(strtol(found + strlen("{\"t\":["), NULL, 10) == rest[i], "%s", found);
    ck_assert_str_eq(found, "");
    rf_source_close(source);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("documents");
    TCase *tests = add_case(suite, "documents");

    tcase_add_test(tests, packed_rows_show_where_each_document_lies);
    tcase_add_test(tests, a_document_that_cannot_go_anywhere_is_reported);
    tcase_add_test(tests, lists_of_different_lengths_are_reported);
    tcase_add_test(tests, options_that_make_no_sense_are_refused);
    tcase_add_loop_test(tests, every_token_comes_once_or_is_reported_and_a_resume_changes_nothing, 0, 20);
    tcase_add_loop_test(tests, a_stage_gives_every_token_once_and_a_resume_changes_nothing, 0, 20);
    tcase_add_loop_test(tests, little_of_a_budget_or_a_row_goes_to_padding, 0, 2);
    tcase_add_test(tests, a_shuffled_budget_goes_on_from_a_state_of_version_1);
    return suite;
}
