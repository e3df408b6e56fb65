/* The steps that move pixels, on images and masks, beside a slow version that makes every image between two steps. */
#include <stdlib.h>

#include "base/element.h"
#include "samples.h"
#include "stages/image/geometry/masks.h"

enum { MOST_STEPS = 6 };

static double draw_float(uint64_t *state, double least, double most)
{
    return least + (most - least) * draw(state, 0, 1000002) / 1000002;
}

static fill_value any_fill(uint64_t *state)
{
    const uint8_t level = (uint8_t)(draw(state, 0, 2) * 100);

    return (fill_value){.levels = {level, level + 1, level + 2}, .mask = level};
}

/* The memory is exactly as large as the planes, so that ASan sees any step beyond them. */
static planes new_planes(const uint32_t *size, size_t count, size_t element_size)
{
    planes made = {NULL, {size[ACROSS], size[DOWN]}, count, element_size};

    made.data = keep(malloc(count * plane_size(&made)));
    return made;
}

static planes noise_planes(const uint32_t *size, size_t count, size_t element_size, uint64_t seed)
{
    const planes made = new_planes(size, count, element_size);

    memcpy(made.data, noise(count * plane_size(&made), seed).data, count * plane_size(&made));
    return made;
}

static unsigned char *element_at(const planes *p, size_t plane, int64_t x, int64_t y)
{
    if (x < 0 || y < 0 || x >= p->size[ACROSS] || y >= p->size[DOWN])
        return NULL;
    return plane_at(p, plane) + (size_t)(y * p->size[ACROSS] + x) * p->element_size;
}

static bool are_equal(const planes *a, const planes *b)
{
    if (a->size[ACROSS] != b->size[ACROSS] || a->size[DOWN] != b->size[DOWN] || a->count != b->count)
        return false;
    return memcmp(a->data, b->data, a->count * plane_size(a)) == 0;
}

static planes applied(const planes *image, const step *steps, size_t count, cpu_level cpu)
{
    const planes result = new_planes(steps[count - 1].size, image->count, 1);
    canvas c = {0};

    ck_assert_int_eq(rfi_canvas_renew(&c, image->size, image->count, 1, NULL), RF_OK);
    memcpy(c.now.data, image->data, image->count * plane_size(image));
    ck_assert_int_eq(rfi_geometry_apply(&c, steps, count, cpu, NULL), RF_OK);
    ck_assert_mem_eq(c.now.size, result.size, sizeof result.size);
    memcpy(result.data, c.now.data, result.count * plane_size(&result));
    rfi_canvas_free(&c);
    return result;
}

static rf_status render(const planes *values, rf_dtype stored, const step *steps, size_t count, rf_dtype dtype,
                        planes *result, rf_error *error)
{
    const rf_field field = {
        .name = "mask", .dtype = stored, .ndim = 3, .shape = {RF_VARIABLE, RF_VARIABLE, RF_VARIABLE}};
    const int64_t shape[] = {(int64_t)values->count, values->size[DOWN], values->size[ACROSS]};
    canvas work = {0};
    mask_type type;

    ck_assert_int_eq(rfi_mask_declare(&type, &field, steps[count - 1].size, dtype, NULL), RF_OK);
    *result = new_planes(steps[count - 1].size, values->count, rf_dtype_size(dtype));

    const mask m = rfi_mask_of_array(&type, values->data, shape);
    const rf_status status = rfi_mask_render(&type, &m, steps, count, &work, result->data, error);
    rfi_canvas_free(&work);
    return status;
}

/* ---- Runs of steps --------------------------------------------------------------------------------------------- */

/* A turn by a right angle, or a shift by whole pixels: both have one right answer. */
static void draw_exact_warp(step *s, const uint32_t *size, uint64_t *state)
{
    const bool turns = draw(state, 0, 1);

    s->warp.fill = any_fill(state);
    s->warp.interpolation = (interpolation)draw(state, NEAREST, BICUBIC);
    for (int axis = 0; axis < AXES; axis++) {
        s->warp.inverse[axis][turns ? 1 - axis : axis] = 1;
        s->warp.inverse[axis][2] = (double)draw(state, 0, 10) - 5;
    }
    if (turns) {
        s->warp.inverse[DOWN][0] = -1;
        s->warp.inverse[DOWN][2] += size[DOWN];
    }
}

static step any_step(const uint32_t *size, uint64_t *state)
{
    step s;

    memset(&s, 0, sizeof s);
    s.kind = (step_kind)draw(state, STEP_CROP, STEP_WARP);
    memcpy(s.size, size, sizeof s.size);
    if (s.kind == STEP_WARP)
        draw_exact_warp(&s, size, state);
    if (s.kind == STEP_FLIP)
        s.flip.axis = (int)draw(state, ACROSS, DOWN);
    if (s.kind == STEP_RESIZE)
        s.resize.interpolation = (interpolation)draw(state, NEAREST, NEAREST_EXACT);
    if (s.kind == STEP_PAD) {
        s.pad.mode = (padding_mode)draw(state, PAD_CONSTANT, PAD_SYMMETRIC);
        s.pad.fill = any_fill(state);
    }
    for (int axis = 0; axis < AXES; axis++) {
        const unsigned most_padding = size[axis] < 9 ? size[axis] - 1 : 8;

        if (s.kind == STEP_CROP) {
            s.size[axis] = draw(state, (size[axis] + 1) / 2, size[axis]);
            s.crop.corner[axis] = draw(state, 0, size[axis] - s.size[axis]);
        } else if (s.kind == STEP_PAD) {
            s.pad.before[axis] = draw(state, 0, most_padding);
            s.size[axis] += s.pad.before[axis] + draw(state, 0, most_padding);
        } else if (s.kind == STEP_RESIZE) {
            s.size[axis] = 1U << draw(state, 0, 6); /* so that floats are exact */
        }
    }
    return s;
}

static size_t any_steps(step *steps, const uint32_t *size, uint64_t *state)
{
    const size_t count = draw(state, 1, MOST_STEPS);

    steps[0] = any_step(size, state);
    for (size_t i = 1; i < count; i++)
        steps[i] = any_step(steps[i - 1].size, state);
    return count;
}

/* Walks from the image's nearer edge, as far as the place is from it. */
static int64_t unpadded(int64_t at, int64_t side, padding_mode mode)
{
    if (mode == PAD_CONSTANT || (at >= 0 && at < side))
        return at;

    const int64_t distance = at < 0 ? -at : at - side + 1;
    const int64_t inwards[] = {[PAD_EDGE] = 0, [PAD_REFLECT] = distance, [PAD_SYMMETRIC] = distance - 1};
    return at < 0 ? inwards[mode] : side - 1 - inwards[mode];
}

static double warped_centre(const step *s, int axis, const int64_t *at)
{
    const double *row = s->warp.inverse[axis];

    return row[0] * ((double)at[ACROSS] + 0.5) + row[1] * ((double)at[DOWN] + 0.5) + row[2];
}

static int64_t source_of(const step *s, int axis, const int64_t *at, int64_t side)
{
    switch (s->kind) {
    case STEP_CROP:
        return at[axis] + s->crop.corner[axis];
    case STEP_FLIP:
        return s->flip.axis == axis ? side - 1 - at[axis] : at[axis];
    case STEP_RESIZE:
        return (2 * at[axis] + (s->resize.interpolation != NEAREST)) * side / (2 * (int64_t)s->size[axis]);
    case STEP_PAD:
        return unpadded(at[axis] - s->pad.before[axis], side, s->pad.mode);
    case STEP_WARP:
        return (int64_t)floor(warped_centre(s, axis, at));
    default:
        return at[axis];
    }
}

/* `dtype` is a mask's, or 0 for an image. */
static planes after_step(const planes *from, const step *s, rf_dtype dtype)
{
    const planes to = new_planes(s->size, from->count, from->element_size);
    const fill_value *fill = s->kind == STEP_WARP ? &s->warp.fill : &s->pad.fill;

    for (size_t i = 0; i < to.count * to.size[ACROSS] * to.size[DOWN]; i++) {
        const int64_t at[] = {(int64_t)(i % to.size[ACROSS]), (int64_t)(i / to.size[ACROSS] % to.size[DOWN])};
        const size_t plane = i / to.size[ACROSS] / to.size[DOWN];
        const int64_t x = source_of(s, ACROSS, at, from->size[ACROSS]), y = source_of(s, DOWN, at, from->size[DOWN]);
        const unsigned char *source = element_at(from, plane, x, y);

        if (source)
            memcpy(to.data + i * to.element_size, source, to.element_size);
        else if (dtype)
            rfi_element_store(number_of_float(fill->mask), dtype, to.data + i * to.element_size);
        else
            to.data[i] = fill->levels[plane];
    }
    return to;
}

static planes after_steps(planes p, const step *steps, size_t count, rf_dtype dtype)
{
    for (size_t i = 0; i < count; i++)
        p = after_step(&p, &steps[i], dtype);
    return p;
}

START_TEST(a_run_of_steps_gives_what_they_give_one_by_one)
{
    for (uint64_t state = 0, round = 0; round < 1000; round++) {
        const uint32_t size[] = {draw(&state, 1, 70), draw(&state, 1, 20)};
        const planes image = noise_planes(size, round % 2 ? 1 : 3, 1, round);
        step steps[MOST_STEPS];
        const size_t count = any_steps(steps, size, &state);
        const planes right = after_steps(image, steps, count, 0);

        for (int cpu = CPU_PORTABLE; cpu <= (int)cpu_best(); cpu++) {
            const planes made = applied(&image, steps, count, (cpu_level)cpu);

            ck_assert_msg(are_equal(&made, &right), "round %d, cpu %d", (int)round, cpu);
        }
    }
}
END_TEST

static planes converted(const planes *from, rf_dtype stored, rf_dtype dtype)
{
    const planes to = new_planes(from->size, from->count, rf_dtype_size(dtype));

    for (size_t i = 0; i < to.count * to.size[ACROSS] * to.size[DOWN]; i++)
        rfi_element_store(number_load(from->data + i * from->element_size, stored), dtype,
                          to.data + i * to.element_size);
    return to;
}

/* Some fills become negative, which only the output's dtype may hold, and some steps no longer concern a mask. */
static void vary_for_masks(step *steps, size_t count, bool negates, uint64_t *state)
{
    for (step *s = steps; s < steps + count; s++) {
        if (s->kind == STEP_PAD && negates)
            s->pad.fill.mask = 100 - s->pad.fill.mask;
        if (s->kind == STEP_WARP && negates)
            s->warp.fill.mask = 100 - s->warp.fill.mask;
        if (s->kind == STEP_RESIZE)
            s->resize.interpolation = (interpolation)draw(state, NEAREST, BICUBIC);
        if (s->kind == STEP_FLIP && draw(state, 0, 1))
            s->kind = STEP_INVERT;
    }
}

START_TEST(masks_of_any_dtype_keep_their_values)
{
    const rf_dtype pairs[][2] = {{RF_UINT8, RF_UINT8},   {RF_UINT16, RF_UINT16},  {RF_UINT64, RF_UINT64},
                                 {RF_UINT8, RF_INT64},   {RF_UINT8, RF_FLOAT16},  {RF_UINT16, RF_INT32},
                                 {RF_INT8, RF_INT64},    {RF_UINT16, RF_FLOAT32}, {RF_FLOAT32, RF_FLOAT32},
                                 {RF_UINT32, RF_FLOAT64}};

    for (uint64_t state = 0, round = 0; round < 600; round++) {
        const size_t pair = round % COUNT_OF(pairs);
        const rf_dtype stored = pairs[pair][0], dtype = pairs[pair][1];
        const uint32_t size[] = {draw(&state, 1, 50), draw(&state, 1, 12)};
        const planes values = noise_planes(size, draw(&state, 1, 4), rf_dtype_size(stored), round);
        step steps[MOST_STEPS];
        const size_t count = any_steps(steps, size, &state);
        planes made;

        vary_for_masks(steps, count, pair > 2, &state);
        ck_assert_int_eq(render(&values, stored, steps, count, dtype, &made, NULL), RF_OK);

        const planes right =
            after_steps(stored == dtype ? values : converted(&values, stored, dtype), steps, count, dtype);
        ck_assert_msg(are_equal(&made, &right), "round %d", (int)round);
    }
}
END_TEST

START_TEST(a_value_or_a_fill_that_the_dtype_cannot_hold_is_a_bad_sample)
{
    uint16_t depths[] = {7, 2049};
    const planes values = {(unsigned char *)depths, {2, 1}, 1, sizeof *depths};
    const step pad = {.kind = STEP_PAD, .size = {3, 1}, .pad = {.fill = {.mask = -1}}};
    const step crop = {.kind = STEP_CROP, .size = {1, 1}, .crop = {.corner = {1, 0}}};
    rf_error error;
    planes made;

    ck_assert_int_eq(render(&values, RF_UINT16, &crop, 1, RF_UINT8, &made, &error), RF_ERR_SAMPLE);
    ck_assert_ptr_nonnull(strstr(error.message, "value 2049 does not fit uint8"));
    ck_assert_int_eq(render(&values, RF_UINT16, &crop, 1, RF_FLOAT16, &made, &error), RF_ERR_SAMPLE);
    ck_assert_int_eq(render(&values, RF_UINT16, &pad, 1, RF_UINT16, &made, &error), RF_ERR_SAMPLE);
    ck_assert_ptr_nonnull(strstr(error.message, "fill -1 does not fit uint16"));
}
END_TEST

START_TEST(the_whole_of_a_resize_before_a_crop_is_never_made)
{
    const planes image = noise_planes((uint32_t[]){2, 2}, 1, 1, 0);
    const step steps[] = {{.kind = STEP_RESIZE, .size = {1 << 22, 1 << 22}, .resize = {.interpolation = NEAREST_EXACT}},
                          {.kind = STEP_CROP, .size = {2, 2}, .crop = {.corner = {(1 << 21) - 1, (1 << 21) - 1}}}};
    planes made = applied(&image, steps, 2, cpu_best());

    ck_assert(are_equal(&made, &image));
    ck_assert_int_eq(render(&image, RF_UINT8, steps, 2, RF_UINT8, &made, NULL), RF_OK);
    ck_assert(are_equal(&made, &image));
}
END_TEST

/* ---- Warps ----------------------------------------------------------------------------------------------------- */

static step any_warp(const uint32_t *size, uint64_t *state)
{
    step s = {.kind = STEP_WARP, .size = {draw(state, 1, 150), draw(state, 1, 12)}};

    s.warp.interpolation = (interpolation)draw(state, NEAREST, BICUBIC);
    s.warp.fill = any_fill(state);
    s.warp.fill.is_none = s.warp.fill.mask == 0 && draw(state, 0, 1);
    if (s.warp.fill.is_none)
        memset(s.warp.fill.levels, 0, sizeof s.warp.fill.levels);
    for (int axis = 0; axis < AXES; axis++) {
        double *row = s.warp.inverse[axis];

        row[0] = draw_float(state, -1.5, 1.5) * size[axis] / s.size[ACROSS];
        row[1] = draw_float(state, -1.5, 1.5);
        row[2] = draw_float(state, 0, size[axis]) - (row[0] * s.size[ACROSS] + row[1] * s.size[DOWN]) / 2;
    }
    return s;
}

START_TEST(every_processor_warps_to_the_same_bytes_whatever_the_matrix)
{
    const double wild[] = {0, 0, 0.5, -0.5, 1, -1, 1e-30, 32768, -3e9, 1e19, -1e38, 1e300, INFINITY, -INFINITY, NAN};

    for (uint64_t state = 0, round = 0; round < 2000; round++) {
        uint32_t size[] = {draw(&state, 1, 90), draw(&state, 1, 30)};

        /* Around the largest side that AVX2 takes. */
        if (round % 200 < AXES) {
            size[round % 200] = draw(&state, 32755, 32770);
            size[1 - round % 200] = 8;
        }

        const planes image = noise_planes(size, draw(&state, 0, 2) ? 3 : 1, 1, round);
        step warp = any_warp(size, &state);
        for (uint64_t i = 0; i < round % 3 * 2; i++) {
            double *row = warp.warp.inverse[draw(&state, ACROSS, DOWN)];
            const unsigned column = draw(&state, 0, 2);

            row[column] = wild[draw(&state, 0, COUNT_OF(wild) - 1)];
        }

        const planes portable = applied(&image, &warp, 1, CPU_PORTABLE), best = applied(&image, &warp, 1, cpu_best());
        ck_assert_msg(are_equal(&portable, &best), "round %d", (int)round);
    }
}
END_TEST

/* The weight of a tap at a distance: a triangle, or Keys' cubic with a = -1. */
static double weight_at(double distance, interpolation how)
{
    const double d = fabs(distance);

    if (how == BILINEAR)
        return fmax(1 - d, 0);
    if (how != BICUBIC)
        return d < 0.5;
    if (d < 1)
        return (d - 2) * d * d + 1;
    return d < 2 ? ((5 - d) * d - 8) * d + 4 : 0;
}

static double exact_level(const planes *image, const step *s, const int64_t *at)
{
    const interpolation how = s->warp.interpolation;
    const double x = warped_centre(s, ACROSS, at), y = warped_centre(s, DOWN, at), fill = s->warp.fill.levels[0];
    const int64_t column = (int64_t)floor(x), row = (int64_t)floor(y);
    double sum = 0, cover = 0;

    if (how != BILINEAR && !element_at(image, 0, column, row))
        return fill;
    for (int64_t j = row - 2; j <= row + 2; j++) {
        for (int64_t i = column - 2; i <= column + 2; i++) {
            const double weight = weight_at((double)i + 0.5 - x, how) * weight_at((double)j + 0.5 - y, how);

            if (how == BILINEAR && !element_at(image, 0, i, j))
                continue;
            cover += weight;
            sum += weight * *element_at(image, 0, unpadded(i, image->size[ACROSS], PAD_EDGE),
                                        unpadded(j, image->size[DOWN], PAD_EDGE));
        }
    }
    if (how == BICUBIC)
        return floor(fmin(fmax(sum, 0), 255) + 1e-9);
    if (s->warp.fill.is_none)
        return round(sum);
    return round(fill + (sum - fill) * cover);
}

START_TEST(a_warp_of_noise_is_near_the_exact_answer)
{
    double errors[BICUBIC + 1] = {0}, pixels[BICUBIC + 1] = {0};

    for (uint64_t state = 0, round = 0; round < 200; round++) {
        const uint32_t size[] = {draw(&state, 1, 60), draw(&state, 8, 30)};
        const planes image = noise_planes(size, 1, 1, round);
        const step warp = any_warp(size, &state);
        const planes made = applied(&image, &warp, 1, cpu_best());

        for (int64_t i = 0; i < (int64_t)plane_size(&made); i++) {
            const int64_t at[] = {i % made.size[ACROSS], i / made.size[ACROSS]};

            errors[warp.warp.interpolation] += fabs(made.data[i] - exact_level(&image, &warp, at));
            pixels[warp.warp.interpolation]++;
        }
    }
    ck_assert_double_lt(errors[NEAREST] / pixels[NEAREST], 0.01);
    ck_assert_double_lt(errors[NEAREST_EXACT] / pixels[NEAREST_EXACT], 0.01);
    ck_assert_double_lt(errors[BILINEAR] / pixels[BILINEAR], 0.3);
    ck_assert_double_lt(errors[BICUBIC] / pixels[BICUBIC], 0.4);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("geometry");
    TCase *tests = add_case(suite, "geometry");

    tcase_add_test(tests, a_run_of_steps_gives_what_they_give_one_by_one);
    tcase_add_test(tests, masks_of_any_dtype_keep_their_values);
    tcase_add_test(tests, a_value_or_a_fill_that_the_dtype_cannot_hold_is_a_bad_sample);
    tcase_add_test(tests, the_whole_of_a_resize_before_a_crop_is_never_made);
    tcase_add_test(tests, every_processor_warps_to_the_same_bytes_whatever_the_matrix);
    tcase_add_test(tests, a_warp_of_noise_is_near_the_exact_answer);
    return suite;
}
