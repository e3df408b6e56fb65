/* Views and kernels, apart from any decoder. */
#include <math.h>
#include <stdlib.h>

#include "samples.h"
#include "stages/image/resample.h"

static recipe recipe_of(const char *text)
{
    cJSON *options = rfi_options_parse(text, NULL);
    rf_error error;
    recipe r;

    ck_assert_ptr_nonnull(options);
    ck_assert_msg(rfi_keywords_read(&r, options, &error) == RF_OK, "%s: %s", text, error.message);
    cJSON_Delete(options);
    return r;
}

static view view_of(const recipe *r, image_header header, uint64_t key)
{
    view v;

    ck_assert_int_eq(rfi_view_choose(&v, r, &header, key, NULL), RF_OK);
    return v;
}

static const char *any_options(uint64_t *state)
{
    const char *size = text_of("\"size\":[%u,%u]", draw(state, 1, 12), draw(state, 1, 70));
    const char *geometry[] = {"\"crop\":\"none\"",
                              size,
                              text_of("\"resize\":%u", draw(state, 1, 9)),
                              text_of("\"crop\":\"center\",%s", size),
                              text_of("\"crop\":\"random\",\"resize\":%u,%s", draw(state, 1, 80), size),
                              text_of("\"crop\":\"random_resized\",%s", size)};
    const char *forms[] = {"\"dtype\":\"uint8\"", "\"channels\":1", "\"channels\":1,\"mean\":0.5",
                           "\"mean\":[0.1,0.2,0.3],\"std\":[0.9,0.5,0.7]"};
    const char *form = forms[draw(state, 0, COUNT_OF(forms) - 1)], *layout = draw(state, 0, 1) ? "chw" : "hwc";

    return text_of("{\"flip\":true,\"exif\":true,%s,%s,\"layout\":\"%s\"}",
                   geometry[draw(state, 0, COUNT_OF(geometry) - 1)], form, layout);
}

/* The memory is exactly as large as is promised, so that ASan sees any step beyond it. */
static blob resampled(const recipe *r, const view *v, const kernels *k, blob (*pixels)(size_t, uint64_t))
{
    const region *area = &v->region;
    const size_t stride = (size_t)(area->high[ACROSS] - area->low[ACROSS]) * PIXEL_SIZE;
    const size_t size =
        (size_t)v->axes[ACROSS].count * v->axes[DOWN].count * r->form.channels * (r->form.floats ? 4 : 1);
    const blob from = pixels(stride * (area->high[DOWN] - area->low[DOWN]) + ROW_SLACK, stride);
    void *to = keep(malloc(size));
    resampler sampler;

    rfi_resampler_init(&sampler, &r->form, k);
    ck_assert_int_eq(rfi_resample(&sampler, (raster){(unsigned char *)from.data, stride}, v, to, NULL), RF_OK);
    rfi_resampler_free(&sampler);
    return (blob){to, size};
}

START_TEST(the_fastest_kernels_give_the_bytes_of_the_portable_ones)
{
#if defined(__x86_64__)
    ck_assert_int_eq(rfi_kernels_best() != &rfi_kernels_portable, __builtin_cpu_supports("avx2") != 0);
#endif
    for (uint64_t state = 0, round = 0; round < 1500; round++) {
        const char *options = any_options(&state);
        const recipe r = recipe_of(options);
        const image_header header = {{draw(&state, 1, round % 10 ? 90 : 900), draw(&state, 1, 60)},
                                     draw(&state, 1, 8),
                                     .most_reduction = round % 2 ? 8 : 1};
        const view v = view_of(&r, header, round);
        const blob fast = resampled(&r, &v, rfi_kernels_best(), noise);

        for (int a = 0; a < AXES; a++)
            ck_assert_uint_le(v.region.high[a], divide_up(header.size[a], v.region.reduction));
        ck_assert_msg(memcmp(fast.data, resampled(&r, &v, &rfi_kernels_portable, noise).data, fast.size) == 0,
                      "%u x %u, %s", header.size[ACROSS], header.size[DOWN], options);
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
    const recipe r = recipe_of("{\"size\":[3,5]}");
    const uint32_t widths[] = {1, 2, 5, 7, 333, 65535, 400000};

    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        const view v = view_of(&r, (image_header){{widths[i], 2}, 1, .most_reduction = 1}, 0);
        const blob found = resampled(&r, &v, rfi_kernels_best(), white);

        ck_assert_mem_eq(found.data, white(found.size, 0).data, found.size);
    }
}
END_TEST

/* At this scale every draw fits, so none is drawn again. */
START_TEST(random_crops_and_flips_are_spread_as_the_options_say)
{
    enum { DRAWS = 20000, WIDTH = 4000, HEIGHT = 3000 };
    const recipe r =
        recipe_of("{\"crop\":\"random_resized\",\"size\":10,\"scale\":[0.1,0.3],\"ratio\":[0.5,2],\"flip\":true}");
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
}
END_TEST

START_TEST(where_no_random_crop_fits_the_middle_is_taken)
{
    const recipe r = recipe_of("{\"crop\":\"random_resized\",\"size\":8}");
    const view wide = view_of(&r, (image_header){{1000, 30}, 1, .most_reduction = 1}, 0);
    const view tall = view_of(&r, (image_header){{30, 1000}, 1, .most_reduction = 1}, 0);

    ck_assert_mem_eq(&wide.region, (&(region){{480, 0}, {520, 30}, 1}), sizeof(region));
    ck_assert_mem_eq(&tall.region, (&(region){{0, 480}, {30, 520}, 1}), sizeof(region));
}
END_TEST

START_TEST(only_the_crop_is_decoded_and_it_is_reduced_while_twice_the_output_is_left)
{
    const recipe centre = recipe_of("{\"crop\":\"center\",\"size\":[10,20]}"), small = recipe_of("{\"size\":100}");
    const recipe full = recipe_of("{\"size\":100,\"full_decode\":true}");
    const view cut = view_of(&centre, (image_header){{100, 50}, 1, .most_reduction = 8}, 0);
    const uint32_t cases[][3] = {{399, 4000, 1}, {400, 400, 2}, {799, 800, 2}, {800, 900, 4}, {9000, 9000, 8}};

    ck_assert_mem_eq(&cut.region, (&(region){{40, 20}, {60, 30}, 1}), sizeof(region));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const image_header header = {{cases[i][0], cases[i][1]}, 1, .most_reduction = 8};

        ck_assert_uint_eq(view_of(&small, header, 0).region.reduction, cases[i][2]);
        ck_assert_uint_eq(view_of(&full, header, 0).region.reduction, 1);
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
    tcase_add_test(tests, a_flat_colour_stays_exact_at_any_scale);
    tcase_add_test(tests, random_crops_and_flips_are_spread_as_the_options_say);
    tcase_add_test(tests, where_no_random_crop_fits_the_middle_is_taken);
    tcase_add_test(tests, only_the_crop_is_decoded_and_it_is_reduced_while_twice_the_output_is_left);
    tcase_add_test(tests, exif_that_is_cut_or_senseless_means_upright);
    return suite;
}
