/* The colour steps, against their definitions worked out in doubles. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "samples.h"
#include "stages/image/colour/colour.h"

enum { KINDS = STEP_INVERT - STEP_BRIGHTNESS + 1, LONGEST_RUN = 6 };

typedef struct {
    int width, height, channels;
    unsigned char *levels;
} image;

static size_t size_of(image m)
{
    return (size_t)m.width * (size_t)m.height * (size_t)m.channels;
}

static image blank(int width, int height, int channels)
{
    image m = {width, height, channels, NULL};

    m.levels = keep(calloc(size_of(m), 1));
    return m;
}

static unsigned char *at(image m, int channel, int x, int y)
{
    return &m.levels[(channel * m.height + y) * m.width + x];
}

/* Each channel has a range of its own, which is sometimes full and sometimes one level. */
static image noisy(uint64_t *state, int width, int height, int channels)
{
    const image m = blank(width, height, channels);

    for (int channel = 0; channel < channels; channel++) {
        const unsigned form = draw(state, 0, 7);
        const unsigned low = form < 3 ? 0 : draw(state, 0, 255);
        unsigned high = form < 3 ? 255 : draw(state, low, 255);

        if (form == 7)
            high = low;
        for (int i = 0; i < width * height; i++)
            at(m, channel, 0, 0)[i] = (unsigned char)draw(state, low, high);
    }
    return m;
}

static image any_image(uint64_t *state)
{
    const int width = (int)draw(state, 1, draw(state, 0, 3) ? 75 : 3);
    const int height = (int)draw(state, 1, draw(state, 0, 3) ? 21 : 3);

    return noisy(state, width, height, draw(state, 0, 3) ? 3 : 1);
}

static double uniform(uint64_t *state, double low, double high)
{
    return low + (high - low) * draw(state, 0, 999983) / 999983;
}

static step any_step(uint64_t *state, step_kind kind, image m)
{
    step s = {.kind = kind, .size = {(uint32_t)m.width, (uint32_t)m.height}};

    if (kind == STEP_GRAYSCALE) {
        s.grayscale.channels = draw(state, 0, 1) ? 3 : 1;
    } else if (kind == STEP_BLUR) {
        for (int axis = 0; axis < AXES; axis++)
            s.blur.kernel_size[axis] = 2 * draw(state, 0, s.size[axis] < 12 ? s.size[axis] - 1 : 11) + 1;
        s.blur.sigma = uniform(state, 0.1, 4);
    } else if (kind == STEP_SOLARIZE) {
        s.solarize.threshold = draw(state, 0, 256);
    } else if (kind == STEP_POSTERIZE) {
        s.posterize.bits = draw(state, 0, 8);
    } else {
        s.adjust.factor = kind == STEP_HUE ? uniform(state, -0.5, 0.5) : uniform(state, 0, 2);
        s.adjust.rounds = draw(state, 0, 1);
    }
    return s;
}

static image after(image m, const step *steps, size_t count, cpu_level cpu)
{
    canvas c = {0};

    ck_assert_int_eq(rfi_canvas_renew(&c, steps->size, (size_t)m.channels, 1, NULL), RF_OK);
    memcpy(c.now.data, m.levels, size_of(m));
    ck_assert_int_eq(rfi_colour_apply(&c, steps, count, cpu, NULL), RF_OK);

    const image result = blank((int)c.now.size[ACROSS], (int)c.now.size[DOWN], (int)c.now.count);
    memcpy(result.levels, c.now.data, size_of(result));
    rfi_canvas_free(&c);
    return result;
}

static bool same(image a, image b)
{
    return size_of(a) == size_of(b) && memcmp(a.levels, b.levels, size_of(a)) == 0;
}

static double grey(image m, int x, int y, bool rounds)
{
    if (m.channels == 1)
        return *at(m, 0, x, y);

    const double red = *at(m, 0, x, y), rest = 0.587 * *at(m, 1, x, y) + 0.114 * *at(m, 2, x, y);
    return rounds ? round(0.299 * red + rest) : floor(0.2989 * red + rest);
}

static double mean_grey(image m, bool rounds)
{
    double sum = 0;

    for (int y = 0; y < m.height; y++)
        for (int x = 0; x < m.width; x++)
            sum += grey(m, x, y, rounds);
    return sum / (m.width * m.height);
}

/* By way of HSV. */
static double with_hue_turned(image m, int channel, int x, int y, double turns)
{
    static const int choices[3][6] = {{0, 2, 1, 1, 3, 0}, {3, 0, 0, 2, 1, 1}, {1, 1, 3, 0, 0, 2}};
    const double r = *at(m, 0, x, y), g = *at(m, 1, x, y), b = *at(m, 2, x, y);
    const double value = fmax(fmax(r, g), b), spread = value - fmin(fmin(r, g), b);
    double hue = 4 + (r - g) / fmax(spread, 1);

    if (spread == 0)
        return value;
    if (value == r)
        hue = (g - b) / spread;
    else if (value == g)
        hue = 2 + (b - r) / spread;
    hue = fmod(hue + 6 * turns + 12, 6);

    const double part = hue - floor(hue);
    const double levels[] = {value, value - spread, value - spread * part, value - spread * (1 - part)};
    return levels[choices[channel][(int)hue]];
}

static double smoothed(image m, int channel, int x, int y)
{
    double sum = 4 * *at(m, channel, x, y);

    if (x == 0 || y == 0 || x == m.width - 1 || y == m.height - 1)
        return *at(m, channel, x, y);
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++)
            sum += *at(m, channel, x + dx, y + dy);
    return round(sum / 13);
}

static int reflected(int place, int size)
{
    return size - 1 - abs(size - 1 - abs(place));
}

static double blurred(image m, int channel, int x, int y, const step *s)
{
    const int across = (int)s->blur.kernel_size[ACROSS] / 2, down = (int)s->blur.kernel_size[DOWN] / 2;
    double sum = 0, total = 0;

    for (int dy = -down; dy <= down; dy++) {
        for (int dx = -across; dx <= across; dx++) {
            const double weight = exp(-(dx * dx + dy * dy) / (2 * s->blur.sigma * s->blur.sigma));

            sum += weight * *at(m, channel, reflected(x + dx, m.width), reflected(y + dy, m.height));
            total += weight;
        }
    }
    return round(sum / total);
}

/* What the steps that look at a whole channel need of it. */
typedef struct {
    int low, high;
    int darker[256]; /* how many pixels are, than each level */
    double mean_grey;
} summary;

static summary summary_of(image m, int channel, const step *s)
{
    summary found = {.low = 255, .mean_grey = s->kind == STEP_CONTRAST ? mean_grey(m, s->adjust.rounds) : 0};

    for (int i = 0; i < m.width * m.height; i++) {
        const int level = at(m, channel, 0, 0)[i];

        found.low = level < found.low ? level : found.low;
        found.high = level > found.high ? level : found.high;
        for (int lighter = level + 1; s->kind == STEP_EQUALIZE && lighter < 256; lighter++)
            found.darker[lighter]++;
    }
    return found;
}

static double equalized(int level, const summary *whole)
{
    const double share = floor(whole->darker[whole->high] / 255.0);

    return share == 0 ? level : floor((whole->darker[level] + floor(share / 2)) / share);
}

/* In float, as torchvision has it: its quotients fall just short of some whole levels, and are then cut off. */
static double stretched(int level, const summary *whole)
{
    const float share = (float)(whole->high - whole->low) * (1.0F / 255);

    return share == 0 ? (float)level : floorf((float)(level - whole->low) / share);
}

static double moved_from(double base, int level, const step *s)
{
    return floor(base + (level - base) * s->adjust.factor + 0.5 * s->adjust.rounds);
}

/* Not yet clamped. */
static double expected_level(image m, int channel, int x, int y, const step *s, const summary *whole)
{
    const int level = *at(m, channel, x, y);

    switch (s->kind) {
    case STEP_BRIGHTNESS:
        return moved_from(0, level, s);
    case STEP_CONTRAST:
        return moved_from(whole->mean_grey, level, s);
    case STEP_SATURATION:
        return moved_from(grey(m, x, y, s->adjust.rounds), level, s);
    case STEP_SHARPNESS:
        return moved_from(smoothed(m, channel, x, y), level, s);
    case STEP_HUE:
        if (m.channels == 1)
            return level;
        if (s->adjust.rounds)
            return round(with_hue_turned(m, channel, x, y, s->adjust.factor));
        return floor(with_hue_turned(m, channel, x, y, s->adjust.factor) / 255 * 255.999);
    case STEP_GRAYSCALE:
        return grey(m, x, y, true);
    case STEP_BLUR:
        return blurred(m, channel, x, y, s);
    case STEP_SOLARIZE:
        return level >= (int)s->solarize.threshold ? 255 - level : level;
    case STEP_POSTERIZE:
        return level - level % (256 >> s->posterize.bits);
    case STEP_EQUALIZE:
        return equalized(level, whole);
    case STEP_AUTOCONTRAST:
        return stretched(level, whole);
    default:
        return 255 - level;
    }
}

typedef struct {
    double count, sum, sum_of_sizes, largest;
} errors;

static void add_errors(errors *e, image m, const step *s)
{
    const image found = after(m, s, 1, cpu_best());

    ck_assert_int_eq(found.channels, s->kind == STEP_GRAYSCALE ? (int)s->grayscale.channels : m.channels);
    for (int channel = 0; channel < found.channels; channel++) {
        const summary whole = summary_of(m, channel % m.channels, s);

        for (int i = 0; i < m.width * m.height; i++) {
            const int x = i % m.width, y = i / m.width;
            const double expected = fmin(fmax(expected_level(m, channel % m.channels, x, y, s, &whole), 0), 255);
            const double error = *at(found, channel, x, y) - expected;

            e->count++;
            e->sum += error;
            e->sum_of_sizes += fabs(error);
            e->largest = fmax(e->largest, fabs(error));
        }
    }
}

START_TEST(each_step_follows_its_definition_without_bias)
{
    const step_kind kind = STEP_BRIGHTNESS + _i;
    const bool exact = kind >= STEP_SOLARIZE;
    uint64_t state = (uint64_t)_i;
    errors e = {0};

    for (int round = 0; round < 60; round++) {
        const image m = any_image(&state);
        const step s = any_step(&state, kind, m);

        add_errors(&e, m, &s);
    }
    ck_assert_double_le(e.largest, exact ? 0 : 1);
    ck_assert_double_le(e.sum_of_sizes / e.count, 0.05);
    ck_assert_double_le(fabs(e.sum / e.count), 0.02);
}
END_TEST

START_TEST(a_run_gives_the_bytes_of_its_steps_one_by_one_on_any_processor)
{
    uint64_t state = 1;

    for (int round = 0; round < 600; round++) {
        const image m = any_image(&state);
        const size_t count = draw(&state, 1, LONGEST_RUN);
        step steps[LONGEST_RUN];
        image expected = m;

        for (size_t i = 0; i < count; i++) {
            steps[i] = any_step(&state, STEP_BRIGHTNESS + draw(&state, 0, KINDS - 1), m);
            expected = after(expected, &steps[i], 1, CPU_PORTABLE);
        }
        ck_assert_msg(same(after(m, steps, count, CPU_PORTABLE), expected), "round %d, portable", round);
        ck_assert_msg(same(after(m, steps, count, cpu_best()), expected), "round %d", round);
    }
}
END_TEST

START_TEST(settings_that_mean_no_change_make_none)
{
    uint64_t state = 2;
    const image m = noisy(&state, 67, 33, 3);

    for (step_kind kind = STEP_BRIGHTNESS; kind <= STEP_SHARPNESS; kind++) {
        step s = any_step(&state, kind, m);

        s.adjust.factor = kind != STEP_HUE;
        for (int rounds = 0; rounds < 2; rounds++) {
            s.adjust.rounds = rounds;
            ck_assert_msg(same(after(m, &s, 1, cpu_best()), m), "kind %d", kind);
        }
    }
}
END_TEST

START_TEST(huge_factors_saturate_and_do_not_wrap)
{
    const double factors[] = {0, 126, 127.5, 255, 1e6, 1e300};
    const step_kind kinds[] = {STEP_BRIGHTNESS, STEP_CONTRAST, STEP_SATURATION, STEP_SHARPNESS};
    uint64_t state = 3;
    const image m = blank(67, 9, 3);

    for (size_t i = 0; i < size_of(m); i++)
        m.levels[i] = (unsigned char)(draw(&state, 0, 1) * 254 + draw(&state, 0, 1));
    for (size_t i = 0; i < COUNT_OF(kinds) * COUNT_OF(factors); i++) {
        step s = any_step(&state, kinds[i % COUNT_OF(kinds)], m);
        errors e = {0};

        s.adjust.factor = factors[i / COUNT_OF(kinds)];
        s.adjust.rounds = true;
        add_errors(&e, m, &s);
        ck_assert_msg(e.largest <= 1, "kind %d at %g is off by %g", s.kind, s.adjust.factor, e.largest);
        ck_assert(same(after(m, &s, 1, CPU_PORTABLE), after(m, &s, 1, cpu_best())));
    }
}
END_TEST

START_TEST(a_blur_of_hundreds_of_taps_is_still_right)
{
    uint64_t state = 4;

    for (int axis = 0; axis < AXES; axis++) {
        const image m = axis == ACROSS ? noisy(&state, 301, 2, 3) : noisy(&state, 2, 301, 3);
        step s = any_step(&state, STEP_BLUR, m);
        errors e = {0};

        s.blur.kernel_size[axis] = 601;
        s.blur.sigma = 200;
        add_errors(&e, m, &s);
        ck_assert_double_le(e.largest, 1);
        ck_assert_double_le(e.sum_of_sizes / e.count, 0.25);
        ck_assert(same(after(m, &s, 1, CPU_PORTABLE), after(m, &s, 1, cpu_best())));
    }
}
END_TEST

START_TEST(blur_leaves_a_flat_image_exactly_as_it_is)
{
    uint64_t state = 5;
    const image m = blank(35, 13, 1);

    for (int level = 0; level < 256; level++) {
        const step s = any_step(&state, STEP_BLUR, m);

        memset(m.levels, level, size_of(m));
        ck_assert_msg(same(after(m, &s, 1, cpu_best()), m), "level %d", level);
    }
}
END_TEST

/* These are from Pillow's convert("L"), and each is one whose exact grey lies within 0.002 of a half. */
START_TEST(grey_rounds_as_pillows_does)
{
    static const unsigned char colours[][4] = {{12, 145, 7, 90},     {203, 185, 72, 178}, {111, 254, 151, 200},
                                               {227, 146, 166, 172}, {208, 73, 4, 105},   {75, 148, 107, 121}};
    const image m = blank(40, 1, 3);
    const step s = {.kind = STEP_GRAYSCALE, .size = {40, 1}, .grayscale = {1}};

    for (size_t i = 0; i < size_of(m); i++)
        m.levels[i] = colours[i % 40 % COUNT_OF(colours)][i / 40];

    const image found = after(m, &s, 1, cpu_best());
    for (size_t i = 0; i < 40; i++)
        ck_assert_int_eq(found.levels[i], colours[i % COUNT_OF(colours)][3]);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("colour");
    TCase *tests = add_case(suite, "colour");

    tcase_add_loop_test(tests, each_step_follows_its_definition_without_bias, 0, KINDS);
    tcase_add_test(tests, a_run_gives_the_bytes_of_its_steps_one_by_one_on_any_processor);
    tcase_add_test(tests, settings_that_mean_no_change_make_none);
    tcase_add_test(tests, huge_factors_saturate_and_do_not_wrap);
    tcase_add_test(tests, a_blur_of_hundreds_of_taps_is_still_right);
    tcase_add_test(tests, blur_leaves_a_flat_image_exactly_as_it_is);
    tcase_add_test(tests, grey_rounds_as_pillows_does);
    return suite;
}
