/* The operations that change colours. */
#include <inttypes.h>
#include <math.h>

#include "stages/image/recipe/arguments.h"

enum { LARGEST_KERNEL = 255 };

static const struct {
    const char *name;
    step_kind kind;
} jitters[JITTERS] = {
    {"brightness", STEP_BRIGHTNESS},
    {"contrast", STEP_CONTRAST},
    {"saturation", STEP_SATURATION},
    {"hue", STEP_HUE},
};

static bool changes_nothing(const step *s, unsigned channels, const uint32_t *size)
{
    switch (s->kind) {
    case STEP_BRIGHTNESS:
    case STEP_CONTRAST:
        return s->adjust.factor == 1;
    case STEP_SATURATION:
        return s->adjust.factor == 1 || channels == 1;
    case STEP_HUE:
        return s->adjust.factor == 0 || channels == 1;
    case STEP_SHARPNESS:
        return s->adjust.factor == 1 || size[ACROSS] <= 2 || size[DOWN] <= 2;
    case STEP_GRAYSCALE:
        return s->grayscale.channels == 1 && channels == 1;
    case STEP_BLUR:
        return s->blur.kernel_size[ACROSS] == 1 && s->blur.kernel_size[DOWN] == 1;
    case STEP_POSTERIZE:
        return s->posterize.bits == 8;
    default:
        return false;
    }
}

rf_status rfi_step_add_colour(drawing *d, const operation *op, const step *s)
{
    return changes_nothing(s, op->channels, d->size) ? RF_OK : rfi_step_add(d, s);
}

rf_status rfi_step_add_adjustment(drawing *d, const operation *op, step_kind kind, double factor)
{
    const step s = {.kind = kind, .adjust = {factor, op->on_floats}};

    return rfi_step_add_colour(d, op, &s);
}

static rf_status draw_fixed(const operation *op, drawing *d)
{
    return rfi_step_add_colour(d, op, &op->fixed);
}

/* One number is how far the factor may lie from the one that changes nothing. */
static rf_status read_jitter_range(const reading *r, int which, interval *range)
{
    static const number_rule factor = {LONE | LIST_OF_2, 0, LARGEST_SETTING, false,
                                       "a number from 0 up, or [least,most] as factors from 0 up"};
    static const number_rule turn = {LONE | LIST_OF_2, -0.5, 0.5, false,
                                     "a number from 0 to 0.5, or [least,most] from -0.5 to 0.5"};
    const bool is_hue = jitters[which].kind == STEP_HUE;
    const number_rule *rule = is_hue ? &turn : &factor;
    const double neutral = is_hue ? 0 : 1;
    const char *name = jitters[which].name;

    *range = (interval){neutral, neutral};
    RETURN_ON_ERROR(rfi_argument_interval(r, name, rule, range));
    if (!cJSON_IsNumber(rfi_argument(r, name)))
        return RF_OK;
    if (range->most < 0)
        return rfi_argument_refuse(r, name, rule->expected);
    *range = (interval){fmax(neutral - range->most, rule->least), neutral + range->most};
    return RF_OK;
}

static rf_status read_jitter(operation *op, reading *r)
{
    for (int which = 0; which < JITTERS; which++)
        RETURN_ON_ERROR(read_jitter_range(r, which, &op->jitter[which]));
    return RF_OK;
}

/* The four come in a random order. */
static rf_status draw_jitter(const operation *op, drawing *d)
{
    int left[JITTERS] = {0, 1, 2, 3};

    for (int last = JITTERS - 1; last >= 0; last--) {
        const uint32_t place = draw_whole(d, (uint32_t)last);
        const int which = left[place];

        left[place] = left[last];
        RETURN_ON_ERROR(rfi_step_add_adjustment(d, op, jitters[which].kind, draw_within(d, op->jitter[which])));
    }
    return RF_OK;
}

/* A weighted mean of the channels is the same before and after a scale that they all share. */
static rf_status set_grayscale(operation *op, reading *r, unsigned channels)
{
    const value_scale *scale = &r->recipe->scale;

    for (int c = 1; c < MOST_CHANNELS; c++)
        if (scale->offset[c] != scale->offset[0] || scale->divisor[c] != scale->divisor[0])
            return rf_error_set(r->error, RF_ERR_ARGUMENT,
                                "it would mix channels that Normalize has scaled apart; put it before Normalize");
    op->fixed = (step){.kind = STEP_GRAYSCALE, .grayscale = {channels}};
    r->recipe->output.channels = channels;
    return RF_OK;
}

static rf_status read_grayscale(operation *op, reading *r)
{
    const cJSON *given = rfi_argument(r, "num_output_channels");
    const double channels = given ? cJSON_GetNumberValue(given) : 1;

    if (channels != 1 && channels != 3)
        return rfi_argument_refuse(r, "num_output_channels", "1 or 3");
    return set_grayscale(op, r, (unsigned)channels);
}

static rf_status read_random_grayscale(operation *op, reading *r)
{
    if (!rfi_argument(r, "p"))
        op->probability = 0.1;
    return set_grayscale(op, r, op->channels);
}

static rf_status read_rgb(operation *op, reading *r)
{
    return op->channels == 1 ? set_grayscale(op, r, 3) : RF_OK;
}

static rf_status draw_rgb(const operation *op, drawing *d)
{
    return op->channels == 1 ? draw_fixed(op, d) : RF_OK;
}

static rf_status read_blur(operation *op, reading *r)
{
    static const number_rule kernel = {LONE | LIST_OF_1 | LIST_OF_2, 1, LARGEST_KERNEL, true,
                                       "an odd number from 1 to 255, or two as [across,down]"};
    static const number_rule sigma = {LONE | LIST_OF_1 | LIST_OF_2, SMALLEST_SETTING, LARGEST_SETTING, false,
                                      "a number above 0, or [least,most]"};
    numbers found;

    RETURN_ON_ERROR(rfi_argument_numbers(r, "kernel_size", &kernel, &found));
    op->blur.kernel_size[ACROSS] = (uint32_t)found.at[0];
    op->blur.kernel_size[DOWN] = (uint32_t)found.at[found.count - 1];
    if (op->blur.kernel_size[ACROSS] % 2 == 0 || op->blur.kernel_size[DOWN] % 2 == 0)
        return rfi_argument_refuse(r, "kernel_size", kernel.expected);
    op->blur.sigma = (interval){0.1, 2};
    RETURN_ON_ERROR(rfi_argument_interval(r, "sigma", &sigma, &op->blur.sigma));
    return rfi_try_on_known_size(op, r);
}

static rf_status draw_blur(const operation *op, drawing *d)
{
    const uint32_t *kernel = op->blur.kernel_size;
    const step s = {.kind = STEP_BLUR, .blur = {{kernel[ACROSS], kernel[DOWN]}, draw_within(d, op->blur.sigma)}};

    if (kernel[ACROSS] / 2 >= d->size[ACROSS] || kernel[DOWN] / 2 >= d->size[DOWN])
        return rf_error_set(d->error, RF_ERR_SAMPLE,
                            "an image of %" PRIu32 " x %" PRIu32 " pixels is too small for a kernel of %" PRIu32
                            " x %" PRIu32 "; resize it first, or lower `kernel_size`",
                            d->size[ACROSS], d->size[DOWN], kernel[ACROSS], kernel[DOWN]);
    return rfi_step_add_colour(d, op, &s);
}

static rf_status read_solarize(operation *op, reading *r)
{
    double threshold = 0;

    RETURN_ON_ERROR(rfi_argument_number(r, "threshold", 0, 255, &threshold));
    if (op->on_floats && threshold > 1)
        return rfi_argument_refuse(r, "threshold", "from 0 to 1 once the image is floats");

    /* The slack keeps a threshold such as 51 / 255 from passing its level by an error of rounding. */
    const double level = ceil(rfi_level_of(r, 0, threshold) - 1e-6);
    op->fixed = (step){.kind = STEP_SOLARIZE, .solarize = {(unsigned)fmax(level, 0)}};
    return RF_OK;
}

static rf_status read_posterize(operation *op, reading *r)
{
    op->fixed.kind = STEP_POSTERIZE;
    return rfi_argument_count(r, "bits", 0, 8, &op->fixed.posterize.bits);
}

static rf_status read_sharpness(operation *op, reading *r)
{
    op->fixed = (step){.kind = STEP_SHARPNESS, .adjust = {.rounds = op->on_floats}};
    return rfi_argument_number(r, "sharpness_factor", 0, LARGEST_SETTING, &op->fixed.adjust.factor);
}

static rf_status draw_equalize(const operation *op, drawing *d)
{
    return rfi_step_add_colour(d, op, &(step){.kind = STEP_EQUALIZE});
}

static rf_status draw_autocontrast(const operation *op, drawing *d)
{
    return rfi_step_add_colour(d, op, &(step){.kind = STEP_AUTOCONTRAST});
}

static rf_status draw_invert(const operation *op, drawing *d)
{
    return rfi_step_add_colour(d, op, &(step){.kind = STEP_INVERT});
}

enum { TONE = CHANGES_PIXELS | NEEDS_FULL_RANGE, RANDOM_TONE = TONE | SKIPS_BY_CHANCE };

const operation_type rfi_colour_operations[] = {
    {"ColorJitter", {"brightness", "contrast", "saturation", "hue"}, 0, TONE, read_jitter, draw_jitter},
    {"Grayscale", {"num_output_channels"}, 0, CHANGES_PIXELS, read_grayscale, draw_fixed},
    {"RandomGrayscale", {"p"}, 0, CHANGES_PIXELS | SKIPS_BY_CHANCE, read_random_grayscale, draw_fixed},
    {"RGB", {NULL}, 0, CHANGES_PIXELS, read_rgb, draw_rgb},
    {"GaussianBlur", {"kernel_size", "sigma"}, 1, CHANGES_PIXELS, read_blur, draw_blur},
    {"RandomSolarize", {"threshold", "p"}, 1, RANDOM_TONE, read_solarize, draw_fixed},
    {"RandomPosterize", {"bits", "p"}, 1, RANDOM_TONE, read_posterize, draw_fixed},
    {"RandomAdjustSharpness", {"sharpness_factor", "p"}, 1, RANDOM_TONE, read_sharpness, draw_fixed},
    {"RandomEqualize", {"p"}, 0, RANDOM_TONE, NULL, draw_equalize},
    {"RandomAutocontrast", {"p"}, 0, RANDOM_TONE, NULL, draw_autocontrast},
    {"RandomInvert", {"p"}, 0, RANDOM_TONE, NULL, draw_invert},
    {0},
};
