/* MixUp and CutMix: their pixels and labels, their chances, and which rows they take for a batch. */
#include <math.h>
#include <stdio.h>
#include <xxhash.h>

#include "base/element.h"
#include "base/hash.h"
#include "stages/image/batch_mix.h"
#include "stages/image/batch_recipe.h"
#include "stages/image/blend.h"
#include "support/fixture.h"

/* Sample n has the class n, so a row's soft label tells what went into it. */
enum { SAMPLES = 45, BATCH = 8, CHANNELS = 3, HEIGHT = 5, WIDTH = 7, ELEMENTS = CHANNELS * HEIGHT * WIDTH };
enum { IMAGE, LABEL, NUMBER };

#define MIXUP "{'op':'MixUp','num_classes':45}"
#define CUTMIX "{'op':'CutMix','num_classes':45}"
#define EITHER "[{'op':'RandomChoice','transforms':[" MIXUP "," CUTMIX "]}]"

typedef struct {
    rf_dtype dtype; /* default float32 */
    bool channels_last;
    rf_field label; /* default int64 */
    bool has_bad_labels;
    numbers data;
} dataset;

/* Exact in every dtype, and at each place different for all samples. */
static double pixel(uint64_t number, size_t element)
{
    return (double)((number * 37 + element * 11) % 251);
}

static bool has_bad_label(uint64_t number)
{
    return number % 10 == 3;
}

static void write_number(rf_sample *out, size_t field, rf_dtype dtype, size_t element, double value)
{
    unsigned char *data = rf_sample_data(out, field);

    rfi_element_store(number_of_float(value), dtype, data + element * rf_dtype_size(dtype));
}

static rf_status make_sample(void *context, const rf_sample *in, rf_sample *out)
{
    const dataset *d = context;
    const uint64_t number = *(const uint64_t *)rf_sample_value(in, VALUE, NULL);

    for (size_t i = 0; i < ELEMENTS; i++)
        write_number(out, IMAGE, d->dtype, i, pixel(number, i));
    if (d->label.shape[0] == SAMPLES)
        for (size_t i = 0; i < SAMPLES; i++)
            write_number(out, LABEL, d->label.dtype, i, i == number);
    else if (!d->has_bad_labels || !has_bad_label(number))
        write_number(out, LABEL, d->label.dtype, 0, (double)number);
    else if (number == 3)
        rf_sample_set_null(out, LABEL);
    else
        write_number(out, LABEL, d->label.dtype, 0, number == 13 ? -1 : SAMPLES);
    return rf_sample_write(out, NUMBER, &number, sizeof number);
}

static rf_source *images(dataset given)
{
    dataset *d = memcpy(test_memory(sizeof given), &given, sizeof given);

    d->dtype = d->dtype ? d->dtype : RF_FLOAT32;
    d->label.dtype = d->label.dtype ? d->label.dtype : RF_INT64;
    d->label.name = d->label.name ? d->label.name : "label";
    d->label.nullable = d->has_bad_labels;
    d->data.length = SAMPLES;

    const rf_field first = {.name = "image", .dtype = d->dtype, .ndim = 3, .shape = {CHANNELS, HEIGHT, WIDTH}};
    const rf_field last = {.name = "image", .dtype = d->dtype, .ndim = 3, .shape = {HEIGHT, WIDTH, CHANNELS}};
    const rf_field fields[] = {d->channels_last ? last : first, d->label, {.name = "number", .dtype = RF_UINT64}};
    return transformed_source(
        numbers_source(&d->data),
        (rf_transform_spec){.fields = fields, .field_count = 3, .context = d, .transform = make_sample});
}

/* The text has ' in place of ". */
static cJSON *parsed(const char *text)
{
    char copy[512];

    snprintf(copy, sizeof copy, "%s", text);
    for (char *c = copy; *c; c++)
        if (*c == '\'')
            *c = '"';

    cJSON *list = cJSON_Parse(copy);
    require_msg(list, "%s", text);
    return list;
}

static rf_source *try_blending(dataset d, const char *operations, rf_error *error)
{
    rf_source *source = images(d);
    cJSON *list = parsed(operations);
    const batch_mix_request request = {
        .operations = list->child, .images = &(size_t){IMAGE}, .image_count = 1, .channels_first = !d.channels_last};
    rf_source *made = rfi_batch_mix(source, &request, error);

    cJSON_Delete(list);
    rf_source_close(source);
    return made;
}

static rf_source *blended(dataset d, const char *operations)
{
    rf_error error;
    rf_source *made = try_blending(d, operations, &error);

    require_msg(made, "%s", error.message);
    return made;
}

/* ---- Checking a batch ------------------------------------------------------------------------------------------ */

static double element_at(const rf_batch *batch, size_t at, size_t element)
{
    size_t count;
    const rf_dtype dtype = rf_batch_fields(batch, &count)[IMAGE].dtype;
    const unsigned char *data = rf_batch_data(batch, IMAGE);

    return number_as_float(number_load(data + (at * ELEMENTS + element) * rf_dtype_size(dtype), dtype));
}

static bool is_blend(const rf_batch *batch, size_t at, uint64_t own, uint64_t other, double weight)
{
    size_t count;
    const rf_dtype dtype = rf_batch_fields(batch, &count)[IMAGE].dtype;
    const double precision = dtype == RF_BFLOAT16 ? 0x1p-8 : dtype == RF_FLOAT16 ? 0x1p-11 : 0;

    for (size_t i = 0; i < ELEMENTS; i++) {
        const double expected = weight * pixel(own, i) + (1 - weight) * pixel(other, i);

        if (fabs(element_at(batch, at, i) - expected) > expected * precision + 1e-4)
            return false;
    }
    return true;
}

/* Whether the other image fills a rectangle, in all channels, whose share is what the label says. */
static bool is_cut(const rf_batch *batch, size_t at, uint64_t own, uint64_t other, double weight)
{
    size_t count, taken = 0;
    const bool channels_last = rf_batch_fields(batch, &count)[IMAGE].shape[0] == HEIGHT;
    size_t top = HEIGHT, left = WIDTH, bottom = 0, right = 0;

    for (size_t i = 0; i < ELEMENTS; i++) {
        const size_t place = channels_last ? i / CHANNELS : i % ((size_t)HEIGHT * WIDTH);

        if (element_at(batch, at, i) == pixel(own, i))
            continue;
        if (element_at(batch, at, i) != pixel(other, i))
            return false;
        top = min_u64(top, place / WIDTH);
        left = min_u64(left, place % WIDTH);
        bottom = max_u64(bottom, place / WIDTH + 1);
        right = max_u64(right, place % WIDTH + 1);
        taken++;
    }
    if (taken && taken != CHANNELS * (bottom - top) * (right - left))
        return false;
    return fabs(1 - (double)taken / ELEMENTS - weight) < 1e-6;
}

typedef struct {
    size_t rows, blends, cuts; /* a batch that is left as it was counts as neither */
    uint64_t hash;
} findings;

/* Each of the rows has one share of the row before it, and the first of the last. */
static void check_rows(const rf_batch *batch, size_t first, size_t end, findings *found)
{
    const uint64_t *samples = rf_batch_data(batch, NUMBER);
    const float *labels = rf_batch_data(batch, LABEL);

    if (first == end)
        return;

    const double weight = labels[first * SAMPLES + samples[first]];
    bool blends = true, cuts = true;
    for (size_t at = first; at < end; at++) {
        const uint64_t own = samples[at], other = samples[at > first ? at - 1 : end - 1];

        for (size_t class = 0; class < SAMPLES; class ++)
            require(fabs(labels[at * SAMPLES + class] - (class == own) * weight - (class == other) * (1 - weight)) <
                    1e-6);
        blends &= is_blend(batch, at, own, other, weight);
        cuts &= is_cut(batch, at, own, other, weight);
    }
    require(blends || cuts);
    found->blends += !cuts;
    found->cuts += !blends;
}

static void take(rf_loader *loader, size_t steps, findings *found)
{
    rf_batch *batch;
    rf_error error;

    for (size_t step = 0; step < steps; step++) {
        const rf_status status = rf_loader_next(loader, &batch, &error);

        require_msg(status >= 0, "%s", error.message);
        if (status == RF_END)
            return;
        check_rows(batch, 0, rf_batch_real_size(batch), found);
        check_rows(batch, rf_batch_real_size(batch), rf_batch_size(batch), found);
        found->rows += rf_batch_real_size(batch);
        found->hash = XXH3_64bits_withSeed(rf_batch_data(batch, IMAGE), rf_batch_bytes(batch, IMAGE), found->hash);
        rf_batch_release(batch);
    }
}

static const rf_options usual = {.batch_size = BATCH, .shuffle = true, .seed = 2, .on_error = RF_ON_ERROR_SKIP};

static findings run(rf_source *source, rf_options options)
{
    rf_loader *loader = open_source(source, options);
    findings found = {0};

    take(loader, SIZE_MAX, &found);
    rf_loader_close(loader);
    return found;
}

/* ---- Values ---------------------------------------------------------------------------------------------------- */

static const rf_dtype dtypes[] = {RF_FLOAT32, RF_FLOAT16, RF_BFLOAT16, RF_UINT8};

START_TEST(mixup_weighs_each_image_and_label_with_those_of_the_row_before)
{
    const findings found = run(blended((dataset){.dtype = dtypes[_i]}, "[" MIXUP "]"), usual);

    ck_assert_uint_eq(found.rows, SAMPLES);
    ck_assert_uint_eq(found.blends, divide_up(SAMPLES, BATCH));
}
END_TEST

START_TEST(cutmix_takes_a_box_from_the_row_before_and_weighs_the_labels_by_its_area)
{
    const dataset d = {.dtype = dtypes[_i / 2], .channels_last = _i % 2};
    rf_options options = usual;

    options.batch_size = 3;

    const findings found = run(blended(d, "[" CUTMIX "]"), options);
    ck_assert_uint_eq(found.blends, 0);
    ck_assert_uint_gt(found.cuts, 8);
}
END_TEST

START_TEST(labels_may_be_any_integers_a_column_of_them_or_already_soft)
{
    const uint64_t expected = run(blended((dataset){0}, EITHER), usual).hash;
    const rf_field labels[] = {{.dtype = RF_UINT8, .name = "cls"},
                               {.dtype = RF_INT32, .ndim = 1, .shape = {1}},
                               {.dtype = RF_FLOAT16, .ndim = 1, .shape = {SAMPLES}, .name = "fine_label"},
                               {.dtype = RF_BOOL, .ndim = 1, .shape = {SAMPLES}}};

    for (size_t i = 0; i < COUNT_OF(labels); i++)
        ck_assert_uint_eq(run(blended((dataset){.label = labels[i]}, EITHER), usual).hash, expected);
}
END_TEST

START_TEST(class_names_or_soft_labels_tell_the_number_of_classes)
{
    const dataset named = {.label = {.name = "animal", .classes = (const char *[]){"cat", "dog", "hen", NULL}}};
    const dataset soft = {.label = {.dtype = RF_FLOAT32, .ndim = 1, .shape = {SAMPLES}}};
    rf_source *source = blended(_i ? soft : named, "[{'op':'MixUp','num_classes':null}]");
    const rf_field *label = &rf_source_describe(source)->fields[LABEL];

    require(label->dtype == RF_FLOAT32 && label->ndim == 1);
    ck_assert_int_eq(label->shape[0], _i ? SAMPLES : 3);
    rf_source_close(source);
}
END_TEST

START_TEST(every_kernel_rounds_to_the_nearest_float)
{
    enum { COUNT = 4099 };
    const rf_dtype dtype = dtypes[_i];
    const size_t size = rf_dtype_size(dtype);
    unsigned char *own = test_memory(COUNT * size), *other = test_memory(COUNT * size);
    unsigned char *expected = test_memory(COUNT * size), *found = test_memory(COUNT * size);

    for (size_t at = 0; at < COUNT * size; at += size) {
        const int exponent = (int)(hash_pair(1, at) % 36) - 36;

        rfi_element_store(number_of_float(ldexp((int16_t)hash_pair(2, at), exponent)), dtype, own + at);
        rfi_element_store(number_of_float(ldexp((int16_t)hash_pair(3, at), exponent)), dtype, other + at);

        const float own_part = (float)number_load(own + at, dtype).f64 * 0.25F;
        const float other_part = (float)number_load(other + at, dtype).f64 * 0.75F;
        rfi_element_store(number_of_float(own_part + other_part), dtype, expected + at);
    }
    for (int best = 0; best < 2; best++) {
        memcpy(found, own, COUNT * size);
        rfi_blend_floats(best ? cpu_best() : CPU_PORTABLE, dtype, found, other, COUNT, 0.25);
        require(memcmp(found, expected, COUNT * size) == 0);
    }
}
END_TEST

/* ---- Chances --------------------------------------------------------------------------------------------------- */

enum { DRAWS = 20000, DRAWN_HEIGHT = 20, DRAWN_WIDTH = 33 };

/* The first step of each of many batches. Where there is none, the weight is -1. */
static const batch_step *draw_many(const char *operations)
{
    batch_step *drawn = test_memory(DRAWS * sizeof *drawn);
    cJSON *list = parsed(operations);
    batch_recipe r;
    bytes steps = {0};
    rf_error error;

    require_msg(rfi_batch_recipe_read(&r, list->child, &error) == RF_OK, "%s", error.message);
    for (size_t i = 0; i < DRAWS; i++) {
        require(rfi_batch_recipe_draw(&r, DRAWN_HEIGHT, DRAWN_WIDTH, i, &steps));
        drawn[i] = steps.size ? *(const batch_step *)steps.data : (batch_step){.weight = -1};
    }
    rfi_bytes_free(&steps);
    rfi_batch_recipe_free(&r);
    cJSON_Delete(list);
    return drawn;
}

static double share_below(const batch_step *drawn, double weight)
{
    size_t count = 0;

    for (size_t i = 0; i < DRAWS; i++)
        count += drawn[i].weight < weight;
    return (double)count / DRAWS;
}

START_TEST(the_weight_has_the_beta_distribution)
{
    const batch_step *half = draw_many("[{'op':'MixUp','alpha':0.5}]"), *one = draw_many("[{'op':'MixUp'}]");
    const batch_step *two = draw_many("[{'op':'MixUp','alpha':2}]"), *tiny = draw_many("[{'op':'MixUp','alpha':1e-9}]");

    for (int step = 1; step < 20; step++) {
        const double x = step / 20.0;

        ck_assert_double_eq_tol(share_below(half, x), 2 / M_PI * asin(sqrt(x)), 0.012);
        ck_assert_double_eq_tol(share_below(one, x), x, 0.012);
        ck_assert_double_eq_tol(share_below(two, x), x * x * (3 - 2 * x), 0.012);
        ck_assert_double_eq_tol(share_below(tiny, x), 0.5, 0.012);
    }
}
END_TEST

/* The share of the centres for which a box that reaches so far covers a pixel. */
static double chance_to_cover(int pixel_at, int side, double weight)
{
    const int reach = (int)(0.5 * sqrt(1 - weight) * side);
    int count = 0;

    for (int centre = 0; centre < side; centre++)
        count += pixel_at >= centre - reach && pixel_at < centre + reach;
    return (double)count / side;
}

START_TEST(the_box_covers_each_pixel_as_often_as_torchvisions)
{
    const batch_step *drawn = draw_many("[{'op':'CutMix'}]");
    const size_t pixels[][2] = {{0, 0}, {19, 32}, {10, 16}, {0, 16}, {10, 32}};

    for (size_t p = 0; p < COUNT_OF(pixels); p++) {
        const size_t y = pixels[p][0], x = pixels[p][1];
        double expected = 0, found = 0;

        for (int step = 0; step < 1000; step++)
            expected += chance_to_cover((int)y, DRAWN_HEIGHT, (step + 0.5) / 1000) *
                        chance_to_cover((int)x, DRAWN_WIDTH, (step + 0.5) / 1000);
        for (const batch_step *s = drawn; s < drawn + DRAWS; s++)
            found += y - s->top < s->height && x - s->left < s->width;
        ck_assert_double_eq_tol(found / DRAWS, expected / 1000, 0.009);
    }
}
END_TEST

START_TEST(random_apply_and_random_choice_follow_their_probabilities)
{
    const batch_step *drawn = draw_many("[{'op':'RandomApply','p':0.8,'transforms':[{'op':'RandomChoice','p':[1,0,3],"
                                        "'transforms':[{'op':'MixUp'},{'op':'Identity'},{'op':'CutMix'}]}]}]");
    double cuts = 0;

    for (size_t i = 0; i < DRAWS; i++)
        cuts += drawn[i].cuts;
    ck_assert_double_eq_tol(share_below(drawn, 0), 0.2, 0.01);
    ck_assert_double_eq_tol(cuts / DRAWS, 0.6, 0.01);
}
END_TEST

/* ---- Batches --------------------------------------------------------------------------------------------------- */

static const numbers styles[] = {{.style = INDEXED},
                                 {.style = INDEXED, .batched = true},
                                 {.style = SEEKABLE, .parts = 6, .uneven = true, .tells_parts = true},
                                 {.style = REPLAYABLE, .max_shards = 1, .tells_length = true}};

static rf_source *replace(rf_source *source, rf_source *made, const rf_error *error)
{
    require_msg(made, "%s", error->message);
    rf_source_close(source);
    return made;
}

static rf_source *selected(rf_source *source)
{
    rf_error error;

    return replace(source, rf_source_apply(source, "select", "{\"fields\":[\"image\",\"label\",\"number\"]}", &error),
                   &error);
}

START_TEST(bad_samples_and_labels_are_skipped_and_the_rest_of_their_batch_is_blended)
{
    dataset d = {.data = styles[_i], .has_bad_labels = true};
    size_t good = 0;

    d.data.bad_every = 7;
    for (uint64_t number = 0; number < SAMPLES; number++)
        good += number % 7 != 6 && !has_bad_label(number);

    const findings found = run(blended(d, "[" MIXUP "]"), usual);
    ck_assert_uint_eq(found.rows, good);
    ck_assert_uint_ge(found.blends, 5);
    ck_assert_uint_eq(run(selected(blended(d, "[" MIXUP "]")), usual).hash, found.hash);
}
END_TEST

START_TEST(a_label_that_is_no_class_is_named)
{
    rf_loader *loader = open_source(blended((dataset){.has_bad_labels = true}, EITHER), (rf_options){.batch_size = 10});

    assert_contains(next_error(loader, RF_ERR_SAMPLE)->message, "field `label` has no value");
    assert_contains(next_error(loader, RF_ERR_SAMPLE)->message, "field `label` is -1, but");
    assert_contains(next_error(loader, RF_ERR_SAMPLE)->message, "is 45, but MixUp and CutMix have the classes 0 to 44");
    rf_loader_close(loader);
}
END_TEST

START_TEST(workers_and_resumes_change_no_batch)
{
    const dataset d = {.data = styles[_i], .has_bad_labels = true};
    const uint64_t expected = run(blended(d, EITHER), usual).hash;
    rf_options options = usual;
    findings found = {0};

    for (options.workers = 1; options.workers <= 3; options.workers++) {
        rf_loader *loader = open_source(blended(d, EITHER), options);

        take(loader, 2, &found);
        options.resume = saved_state(loader);
        rf_loader_close(loader);
    }
    ck_assert_uint_eq(found.hash, expected);
}
END_TEST

START_TEST(the_padding_that_keeps_ranks_in_step_gets_into_no_real_row)
{
    rf_options options = usual;
    size_t rows = 0;

    options.world_size = 2;
    for (options.rank = 0; options.rank < 2; options.rank++)
        rows += run(blended((dataset){0}, "[" MIXUP "]"), options).rows;
    ck_assert_uint_eq(rows, SAMPLES);
}
END_TEST

START_TEST(a_batch_of_one_keeps_its_image_and_gets_a_soft_label)
{
    const findings found = run(blended((dataset){.data = styles[_i]}, EITHER), (rf_options){.batch_size = 1});

    ck_assert_uint_eq(found.rows, SAMPLES);
    ck_assert_uint_eq(found.blends + found.cuts, 0);
}
END_TEST

START_TEST(a_subset_a_range_or_a_split_of_it_still_blends_whole_batches)
{
    const dataset d = {.data = styles[_i], .has_bad_labels = true};
    rf_source *source = selected(blended(d, "[" MIXUP "]"));
    rf_error error;

    if (d.data.style == INDEXED) {
        const uint64_t indices[] = {44, 3, 2, 13, 9, 30};
        const findings listed = run(rf_source_subset(source, indices, COUNT_OF(indices), &error), usual);

        require(listed.rows == 4 && listed.blends == 1);
    }

    const findings ranged = run(rf_source_range(source, 1, 32, 2, &error), usual);
    require(ranged.rows == 13 && ranged.blends == 2);

    const findings first = run(rf_source_split(source, 0, 0.5, 1, &error), usual);
    const findings second = run(rf_source_split(source, 0.5, 1, 1, &error), usual);
    require(first.rows + second.rows == 40 && first.blends + second.blends >= 5);
    rf_source_close(source);
}
END_TEST

static void require_too_early(const rf_source *made, const rf_error *error)
{
    require(!made);
    assert_contains(error->message, "has MixUp or CutMix, which blend the rows of a batch and so must come later");
}

START_TEST(whatever_would_make_other_batches_of_its_rows_is_refused)
{
    rf_source *source = selected(blended((dataset){0}, EITHER));
    rf_source *both[] = {source, source};
    const rf_mix_spec mix = {.size = sizeof mix, .sources = both, .count = 2};
    rf_error error;

    require_too_early(rf_source_concat(both, 2, &error), &error);
    require_too_early(rf_source_zip(both, (const char *[]){"a", "b"}, 2, &error), &error);
    require_too_early(rf_source_mix(&mix, &error), &error);
    require_too_early(rf_source_apply(source, "filter", "{\"conditions\":[[\"number\",\">\",3]]}", &error), &error);
    require_too_early(rf_source_apply(source, "bucket", "{\"max_tokens\":99,\"field\":\"label\"}", &error), &error);
    require(!rf_reader_open(source, &(rf_worker){.size = sizeof(rf_worker)}, &error));
    require_too_early(NULL, &error);
    rf_source_close(source);
}
END_TEST

static void count_fault(void *context, const rf_error *fault)
{
    assert_contains(fault->message, "MixUp and CutMix");
    ++*(int *)context;
}

START_TEST(verify_finds_its_bad_labels_and_a_pack_refuses_it)
{
    rf_source *source = selected(blended((dataset){.has_bad_labels = true}, EITHER));
    int faults = 0;
    const rf_task task = {.size = sizeof task, .report = count_fault, .context = &faults};
    rf_error error;

    ck_assert_int_eq(rf_verify(source, &task, &error), RF_ERR_FORMAT);
    ck_assert_int_eq(faults, 5);
    ck_assert_int_eq(rf_pack(source, scratch_path("packed"), &task, &error), RF_ERR_ARGUMENT);
    assert_contains(error.message, "pack it without them");
    rf_source_close(source);
}
END_TEST

START_TEST(a_wrong_setting_or_field_is_refused_with_the_way_out)
{
    const struct {
        dataset d;
        const char *operations, *message;
    } cases[] = {
        {.operations = "[{'op':'MixUp'}]", .message = "give MixUp and CutMix `num_classes`"},
        {.operations = "[{'op':'MixUp','alpha':0}]", .message = "MixUp: the option `alpha` must be a number above 0"},
        {.operations = "[{'op':'CutMix','beta':1}]", .message = "CutMix: there is no option `beta`"},
        {.operations = "[{'op':'MixUp','num_classes':2.5}]", .message = "`num_classes` must be a whole number"},
        {.operations = "[" MIXUP ",{'op':'CutMix','num_classes':9}]", .message = "is 9 here but 45 before"},
        {.operations = "[" MIXUP ",{'op':'Resize'}]", .message = "Resize cannot go with or after MixUp"},
        {.operations = "[{'op':'RandomChoice','p':[1,1],'transforms':[" MIXUP "]}]", .message = "a weight of 0 or"},
        {.operations = "[{'op':'RandomApply','p':2,'transforms':[" MIXUP "]}]", .message = "a number from 0 to 1"},
        {{.dtype = RF_UINT8}, EITHER, "`image` is uint8; put a ToDtype before it"},
        {{.label = {.name = "age"}}, EITHER, "name their field with `labels`. The fields are: image, age, number"},
        {{.label = {.dtype = RF_FLOAT32}}, EITHER, "`label` is float32, but MixUp and CutMix need a class"},
        {{.label = {.dtype = RF_FLOAT32, .ndim = 1, .shape = {9}}}, EITHER, "soft labels in `label` are float32[9]"},
        {{.label = {.ndim = 1, .shape = {RF_VARIABLE}}}, EITHER, "may be a list of classes"},
        {{.label = {.classes = (const char *[]){"a", "b", NULL}}}, "[{'op':'MixUp','num_classes':1}]", "has 2 classes"},
    };
    rf_error error;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        require_msg(!try_blending(cases[i].d, cases[i].operations, &error), "%s", cases[i].message);
        ck_assert_int_eq(error.status, RF_ERR_ARGUMENT);
        assert_contains(error.message, cases[i].message);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("batch_mix");
    TCase *values = add_case(suite, "values"), *chances = add_case(suite, "chances");
    TCase *batches = add_case(suite, "batches");

    tcase_add_loop_test(values, mixup_weighs_each_image_and_label_with_those_of_the_row_before, 0, 3);
    tcase_add_loop_test(values, cutmix_takes_a_box_from_the_row_before_and_weighs_the_labels_by_its_area, 0, 8);
    tcase_add_test(values, labels_may_be_any_integers_a_column_of_them_or_already_soft);
    tcase_add_loop_test(values, class_names_or_soft_labels_tell_the_number_of_classes, 0, 2);
    tcase_add_loop_test(values, every_kernel_rounds_to_the_nearest_float, 0, 3);
    tcase_add_test(values, a_wrong_setting_or_field_is_refused_with_the_way_out);
    tcase_add_test(chances, the_weight_has_the_beta_distribution);
    tcase_add_test(chances, the_box_covers_each_pixel_as_often_as_torchvisions);
    tcase_add_test(chances, random_apply_and_random_choice_follow_their_probabilities);
    tcase_add_loop_test(batches, bad_samples_and_labels_are_skipped_and_the_rest_of_their_batch_is_blended, 0, 4);
    tcase_add_test(batches, a_label_that_is_no_class_is_named);
    tcase_add_loop_test(batches, workers_and_resumes_change_no_batch, 0, 4);
    tcase_add_test(batches, the_padding_that_keeps_ranks_in_step_gets_into_no_real_row);
    tcase_add_loop_test(batches, a_batch_of_one_keeps_its_image_and_gets_a_soft_label, 0, 4);
    tcase_add_loop_test(batches, a_subset_a_range_or_a_split_of_it_still_blends_whole_batches, 0, 4);
    tcase_add_test(batches, whatever_would_make_other_batches_of_its_rows_is_refused);
    tcase_add_test(batches, verify_finds_its_bad_labels_and_a_pack_refuses_it);
    return suite;
}
