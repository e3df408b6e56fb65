/* Views and kernels, apart from any decoder. */
#include <math.h>
#include <stdlib.h>

#include "samples.h"
#include "stages/image/render.h"

static recipe recipe_of(const char *text)
{
    cJSON *list = cJSON_Parse(text);
    rf_error error;
    recipe r;

    ck_assert_msg(list, "%s", text);
    ck_assert_msg(rfi_recipe_read(&r, list, &(image_shape){.channels = 3}, &error) == RF_OK, "%s: %s", text,
                  error.message);
    cJSON_Delete(list);
    return r;
}

/* The recipe's steps must all fit in one view. */
static view view_of(const recipe *r, image_header header, uint64_t key)
{
    const bool transposed = orientation_transposes(header.orientation);
    const uint32_t size[AXES] = {header.size[ACROSS ^ transposed], header.size[DOWN ^ transposed]};
    bytes steps = {0};

    ck_assert_int_eq(rfi_recipe_draw(r, size, key, UINT32_MAX, &steps, NULL), RF_OK);

    view v = rfi_view_of_steps(size, (const step *)steps.data, steps.size / sizeof(step));
    ck_assert_uint_eq(v.steps, steps.size / sizeof(step));
    rfi_view_place(&v, size, header.orientation, rfi_view_reduction(&v, &header));
    rfi_bytes_free(&steps);
    return v;
}

static view view_by(const char *text, uint32_t width, uint32_t height, unsigned most_reduction)
{
    recipe r = recipe_of(text);
    const view v = view_of(&r, (image_header){.size = {width, height}, 1, .most_reduction = most_reduction}, 0);

    rfi_recipe_free(&r);
    return v;
}

static const char *any_recipe(uint64_t *state)
{
    const char *size = text_of("[%u,%u]", draw(state, 1, 12), draw(state, 1, 70));
    const char *filter_kind = text_of("\"interpolation\":\"%s\",\"antialias\":%s",
                                      draw(state, 0, 1) ? "bilinear" : "bicubic", draw(state, 0, 3) ? "true" : "false");
    const char *geometry[] = {
        "{\"op\":\"Identity\"}",
        text_of("{\"op\":\"Resize\",\"size\":%s,%s}", size, filter_kind),
        text_of("{\"op\":\"Resize\",\"size\":%u,%s}", draw(state, 1, 9), filter_kind),
        text_of("{\"op\":\"Resize\",\"cover\":%s},{\"op\":\"CenterCrop\",\"size\":%s}", size, size),
        text_of("{\"op\":\"Resize\",\"size\":%u,\"cover\":%s,%s},{\"op\":\"RandomCrop\",\"size\":%s}",
                draw(state, 1, 80), size, filter_kind, size),
        text_of("{\"op\":\"RandomResizedCrop\",\"size\":%s,%s}", size, filter_kind)};

    return text_of("[{\"op\":\"RandomVerticalFlip\"},%s,{\"op\":\"RandomHorizontalFlip\"}]",
                   geometry[draw(state, 0, COUNT_OF(geometry) - 1)]);
}

static pixel_form any_form(uint64_t *state)
{
    static const rf_dtype dtypes[] = {RF_UINT8, RF_UINT8, RF_FLOAT32, RF_FLOAT32, RF_FLOAT16, RF_BFLOAT16};
    const value_scale scale = {dtypes[draw(state, 0, COUNT_OF(dtypes) - 1)], {25, 51, 76}, {229, 127, 178}};
    const unsigned channels = draw(state, 0, 2) ? 3 : 1;
    pixel_form form;

    ck_assert(rfi_form_init(&form, &scale, channels, draw(state, 0, 1)));
    return form;
}

/* The memory is exactly as large as is promised, so that ASan sees any step beyond it. */
static blob resampled(const pixel_form *form, const view *v, cpu_level cpu, blob (*pixels)(size_t, uint64_t))
{
    const region *area = &v->region;
    const size_t stride = (size_t)(area->high[ACROSS] - area->low[ACROSS]) * PIXEL_SIZE;
    const size_t size =
        (size_t)v->axes[ACROSS].count * v->axes[DOWN].count * form->channels * rf_dtype_size(form->dtype);
    const blob from = pixels(stride * (area->high[DOWN] - area->low[DOWN]) + ROW_SLACK, stride);
    const output to = {form, keep(malloc(size)), {v->axes[ACROSS].count, v->axes[DOWN].count}};
    resampler r = {0};

    ck_assert_int_eq(rfi_resample(&r, (raster){(unsigned char *)from.data, stride}, v, &to, rfi_kernels_for(cpu), NULL),
                     RF_OK);
    rfi_resampler_free(&r);
    return (blob){to.data, size};
}

START_TEST(the_fastest_kernels_give_the_bytes_of_the_portable_ones)
{
#if defined(__x86_64__)
    ck_assert_int_eq(rfi_kernels_for(cpu_best()) != &rfi_kernels_portable, __builtin_cpu_supports("avx2") != 0);
#endif
    for (uint64_t state = 0, round = 0; round < 1500; round++) {
        const char *text = any_recipe(&state);
        const pixel_form form = any_form(&state);
        recipe r = recipe_of(text);
        const image_header header = {.size = {draw(&state, 1, round % 10 ? 90 : 900), draw(&state, 1, 60)},
                                     .orientation = draw(&state, 1, 8),
                                     .most_reduction = round % 2 ? 8 : 1};
        const view v = view_of(&r, header, round);
        const blob fast = resampled(&form, &v, cpu_best(), noise);

        for (int a = 0; a < AXES; a++)
            ck_assert_uint_le(v.region.high[a], divide_up(header.size[a], v.region.reduction));
        ck_assert_msg(memcmp(fast.data, resampled(&form, &v, CPU_PORTABLE, noise).data, fast.size) == 0, "%u x %u, %s",
                      header.size[ACROSS], header.size[DOWN], text);
        rfi_recipe_free(&r);
    }
}
END_TEST

static unsigned char level_in(const pixel_array *a, size_t x, size_t y, size_t channel)
{
    const size_t pixel = y * a->size[ACROSS] + x;

    if (a->channels == 1)
        return a->data[pixel];
    return a->data[a->channels_first ? channel * a->size[ACROSS] * a->size[DOWN] + pixel : pixel * 3 + channel];
}

START_TEST(any_region_of_an_array_is_read_in_either_layout)
{
    for (uint64_t state = 0, round = 0; round < 400; round++) {
        const uint32_t width = draw(&state, 1, 40), height = draw(&state, 1, 4);
        const unsigned channels = draw(&state, 0, 3) ? 3 : 1;
        const blob levels = noise((size_t)width * height * channels, round);
        const pixel_array array = {levels.data, {width, height}, channels, draw(&state, 0, 1)};
        const region part = {
            {round % 2 ? draw(&state, 0, width - 1) : 0, draw(&state, 0, height - 1)}, {width, height}, 1};
        bytes memory = {0};
        raster r;
        size_t wrong = 0;

        ck_assert_int_eq(rfi_raster_of_array(&r, &memory, &array, &part, round % 3 ? cpu_best() : CPU_PORTABLE, NULL),
                         RF_OK);
        for (size_t y = part.low[DOWN]; y < height; y++, r.first += r.stride)
            for (size_t i = 0; i < (size_t)(width - part.low[ACROSS]) * 3; i++)
                wrong += r.first[i / 3 * PIXEL_SIZE + i % 3] != level_in(&array, part.low[ACROSS] + i / 3, y, i % 3);
        ck_assert_uint_eq(wrong, 0);
        rfi_bytes_free(&memory);
    }
}
END_TEST

static blob white(size_t size, uint64_t seed)
{
    (void)seed;
    return (blob){memset(keep(malloc(size)), 255, size), size};
}

START_TEST(a_flat_colour_stays_exact_at_any_scale)
{
    const char *text =
        text_of("[{\"op\":\"Resize\",\"size\":[3,5],\"interpolation\":\"%s\"}]", _i ? "bicubic" : "bilinear");
    const uint32_t widths[] = {1, 2, 5, 7, 333, 65535, 400000};

    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        const view v = view_by(text, widths[i], 2, 1);
        const blob found = resampled(rfi_form_of_planes(3), &v, cpu_best(), white);

        ck_assert_mem_eq(found.data, white(found.size, 0).data, found.size);
    }
}
END_TEST

/* At this scale every draw fits, so none is drawn again. */
START_TEST(random_crops_and_flips_are_spread_as_the_options_say)
{
    enum { DRAWS = 20000, WIDTH = 4000, HEIGHT = 3000 };
    recipe r = recipe_of("[{\"op\":\"RandomResizedCrop\",\"size\":10,\"scale\":[0.1,0.3],\"ratio\":[0.5,2]},"
                         "{\"op\":\"RandomHorizontalFlip\"}]");
    double areas = 0, ratios = 0, squares = 0, lefts = 0, tops = 0, flips = 0;

    for (uint64_t key = 0; key < DRAWS; key++) {
        const view v = view_of(&r, (image_header){{WIDTH, HEIGHT}, 1, .most_reduction = 1}, key);
        const double width = v.axes[ACROSS].high, height = v.axes[DOWN].high, ratio = log2(width / height);

        ck_assert_double_eq_tol(width * height / (WIDTH * HEIGHT), 0.2, 0.101);
        ck_assert_double_eq_tol(ratio, 0, 1.01);
        areas += width * height / (WIDTH * HEIGHT);
        ratios += ratio;
        squares += ratio * ratio;
        lefts += v.region.low[ACROSS] / (WIDTH - width);
        tops += v.region.low[DOWN] / (HEIGHT - height);
        flips += v.axes[ACROSS].step < 0;
    }
    ck_assert_double_eq_tol(areas / DRAWS, 0.2, 0.002);
    ck_assert_double_eq_tol(ratios / DRAWS, 0, 0.02);
    ck_assert_double_eq_tol(squares / DRAWS, 1.0 / 3, 0.01);
    ck_assert_double_eq_tol(lefts / DRAWS, 0.5, 0.01);
    ck_assert_double_eq_tol(tops / DRAWS, 0.5, 0.01);
    ck_assert_double_eq_tol(flips / DRAWS, 0.5, 0.02);
    rfi_recipe_free(&r);
}
END_TEST

START_TEST(where_no_random_crop_fits_the_middle_is_taken)
{
    const char *text = "[{\"op\":\"RandomResizedCrop\",\"size\":8}]";
    const view wide = view_by(text, 1000, 30, 1), tall = view_by(text, 30, 1000, 1);

    ck_assert_mem_eq(&wide.region, (&(region){{480, 0}, {520, 30}, 1}), sizeof(region));
    ck_assert_mem_eq(&tall.region, (&(region){{0, 480}, {30, 520}, 1}), sizeof(region));
}
END_TEST

START_TEST(only_the_crop_is_decoded_and_it_is_reduced_while_twice_the_output_is_left)
{
    const char *small = "[{\"op\":\"Resize\",\"size\":[100,100]}]";
    const char *aliased = "[{\"op\":\"Resize\",\"size\":[100,100],\"antialias\":false}]";
    const view cut = view_by("[{\"op\":\"CenterCrop\",\"size\":[10,20]}]", 100, 50, 8);
    const uint32_t cases[][3] = {{399, 4000, 1}, {400, 400, 2}, {799, 800, 2}, {800, 900, 4}, {9000, 9000, 8}};

    ck_assert_mem_eq(&cut.region, (&(region){{40, 20}, {60, 30}, 1}), sizeof(region));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ck_assert_uint_eq(view_by(small, cases[i][0], cases[i][1], 8).region.reduction, cases[i][2]);
        ck_assert_uint_eq(view_by(aliased, cases[i][0], cases[i][1], 8).region.reduction, 1);
    }
}
END_TEST

START_TEST(exif_that_is_cut_or_senseless_means_upright)
{
    const blob exif = BLOB("MM\0*\0\0\0\10\0\2"
                           "\1\x10\0\2\0\0\0\1\0\0\0\0"
                           "\1\x12\0\3\0\0\0\1\0\6\0\0");

    for (size_t size = 0; size <= exif.size; size++)
        ck_assert_uint_eq(rfi_exif_orientation(memcpy(keep(malloc(size + !size)), exif.data, size), size),
                          size < exif.size ? 1 : 6);
    ck_assert_uint_eq(rfi_exif_orientation(with_byte(exif, exif.size - 3, 9).data, exif.size), 1);
    ck_assert_uint_eq(rfi_exif_orientation(with_byte(exif, 4, 255).data, exif.size), 1);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("resample");
    TCase *tests = add_case(suite, "resample");

    tcase_add_test(tests, the_fastest_kernels_give_the_bytes_of_the_portable_ones);
    tcase_add_test(tests, any_region_of_an_array_is_read_in_either_layout);
    tcase_add_loop_test(tests, a_flat_colour_stays_exact_at_any_scale, 0, 2);
    tcase_add_test(tests, random_crops_and_flips_are_spread_as_the_options_say);
    tcase_add_test(tests, where_no_random_crop_fits_the_middle_is_taken);
    tcase_add_test(tests, only_the_crop_is_decoded_and_it_is_reduced_while_twice_the_output_is_left);
    tcase_add_test(tests, exif_that_is_cut_or_senseless_means_upright);
    return suite;
}
