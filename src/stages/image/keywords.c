#include "stages/image/keywords.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/number.h"
#include "base/type.h"

#define PILLOW_PIXEL_LIMIT 178956970
enum { LONGEST_SIDE = 65535 };
enum {
    DECODE,
    DTYPE,
    RESIZE,
    CROP,
    SIZE,
    SCALE,
    RATIO,
    FLIP,
    MEAN,
    STD,
    LAYOUT,
    CHANNELS,
    EXIF,
    FULL_DECODE,
    MAX_PIXELS
};

const option rfi_recipe_options[] = {
    [DECODE] = {.name = "decode", .type = OPTION_ANY},
    [DTYPE] = {.name = "dtype", .type = OPTION_TEXT},
    [RESIZE] = {.name = "resize", .type = OPTION_ANY},
    [CROP] = {.name = "crop", .type = OPTION_TEXT},
    [SIZE] = {.name = "size", .type = OPTION_ANY},
    [SCALE] = {.name = "scale", .type = OPTION_ANY},
    [RATIO] = {.name = "ratio", .type = OPTION_ANY},
    [FLIP] = {.name = "flip", .type = OPTION_FLAG},
    [MEAN] = {.name = "mean", .type = OPTION_ANY},
    [STD] = {.name = "std", .type = OPTION_ANY},
    [LAYOUT] = {.name = "layout", .type = OPTION_TEXT},
    [CHANNELS] = {"channels", OPTION_COUNT, .least = 1, .most = 3, .fallback = 3},
    [EXIF] = {.name = "exif", .type = OPTION_FLAG},
    [FULL_DECODE] = {.name = "full_decode", .type = OPTION_FLAG},
    [MAX_PIXELS] = {"max_pixels", OPTION_COUNT, .least = 1, .most = UINT32_MAX, .fallback = PILLOW_PIXEL_LIMIT},
    {0},
};

static const cJSON *given(const cJSON *options, int which)
{
    return option_value(options, &rfi_recipe_options[which]);
}

const cJSON *rfi_recipe_decode(const cJSON *options)
{
    return given(options, DECODE);
}

const char *rfi_recipe_first_given(const cJSON *options)
{
    for (int which = DECODE + 1; rfi_recipe_options[which].name; which++)
        if (given(options, which))
            return rfi_recipe_options[which].name;
    return NULL;
}

static rf_status refuse(const cJSON *options, int which, const char *expected, rf_error *error)
{
    char *found = cJSON_PrintUnformatted(given(options, which));

    rf_error_set(error, RF_ERR_ARGUMENT, "the option `%s` must be %s, not %s", rfi_recipe_options[which].name, expected,
                 found ? found : "what was given");
    cJSON_free(found);
    return RF_ERR_ARGUMENT;
}

/* `count` numbers in a range, or one that stands for them all. Returns how many there were, or 0 if that is wrong. */
static int read_numbers(const cJSON *value, int count, double least, double most, double *numbers)
{
    const int found = cJSON_IsArray(value) ? cJSON_GetArraySize(value) : 1;

    if (found != 1 && found != count)
        return 0;
    for (int i = 0; i < count; i++) {
        const cJSON *item = cJSON_IsArray(value) ? cJSON_GetArrayItem(value, i % found) : value;

        if (!cJSON_IsNumber(item) || item->valuedouble < least || item->valuedouble > most)
            return 0;
        numbers[i] = item->valuedouble;
    }
    return found;
}

/* Sets `*lone`, if there is one, in place of `pair` when one number was given. */
static rf_status read_size(const cJSON *options, int which, uint32_t *pair, uint32_t *lone, rf_error *error)
{
    double sides[2];

    if (!given(options, which))
        return RF_OK;

    const int found = read_numbers(given(options, which), 2, 1, LONGEST_SIDE, sides);
    if (!found || sides[0] != floor(sides[0]) || sides[1] != floor(sides[1]))
        return refuse(options, which, "a whole number from 1 to 65535, or two as [height,width]", error);
    if (lone && found == 1) {
        *lone = (uint32_t)sides[0];
    } else {
        pair[DOWN] = (uint32_t)sides[0];
        pair[ACROSS] = (uint32_t)sides[1];
    }
    return RF_OK;
}

static rf_status read_range(const cJSON *options, int which, crop_kind crop, double *range, rf_error *error)
{
    if (!given(options, which))
        return RF_OK;
    if (crop != CROP_RANDOM_RESIZED)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the option `%s` goes only with crop=\"random_resized\"",
                            rfi_recipe_options[which].name);
    if (read_numbers(given(options, which), 2, 1e-6, which == SCALE ? 1 : 1e6, range) != 2 || range[0] > range[1])
        return refuse(options, which,
                      which == SCALE ? "[least,most], above 0 and up to 1, such as [0.08,1]"
                                     : "[least,most], above 0, such as [0.75,1.33]",
                      error);
    return RF_OK;
}

/* The index of the option's value among `words`, or `fallback` if it was not given, or -1. */
static int read_word(const cJSON *options, int which, const char *const *words, size_t count, int fallback)
{
    const char *word = cJSON_GetStringValue(given(options, which));

    for (size_t i = 0; word && i < count; i++)
        if (strcmp(word, words[i]) == 0)
            return (int)i;
    return word ? -1 : fallback;
}

static rf_status read_geometry(recipe *r, const cJSON *options, rf_error *error)
{
    static const char *const crops[] = {"none", "center", "random", "random_resized"};
    const int crop = read_word(options, CROP, crops, COUNT_OF(crops), CROP_NONE);

    if (crop < 0)
        return refuse(options, CROP, "\"center\", \"random\", \"random_resized\" or \"none\"", error);
    r->crop = (crop_kind)crop;
    if (read_size(options, SIZE, r->size, NULL, error) != RF_OK ||
        read_size(options, RESIZE, r->resized, &r->shorter_side, error) != RF_OK ||
        read_range(options, SCALE, r->crop, r->scale, error) != RF_OK ||
        read_range(options, RATIO, r->crop, r->ratio, error) != RF_OK)
        return RF_ERR_ARGUMENT;
    if (crop != CROP_NONE && !given(options, SIZE))
        return rf_error_set(error, RF_ERR_ARGUMENT, "the option `crop` needs `size`, such as size=224");
    if (given(options, RESIZE) && given(options, SIZE) && crop != CROP_CENTER && crop != CROP_RANDOM)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the options `resize` and `size` go together only with crop=\"center\" or \"random\"");

    const uint64_t pixels = (uint64_t)recipe_fixed_size(r)[ACROSS] * recipe_fixed_size(r)[DOWN];
    if (pixels > r->max_pixels)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the size asked for is %" PRIu64 " pixels; raise the option `max_pixels` from %" PRIu64,
                            pixels, r->max_pixels);
    return RF_OK;
}

static rf_dtype read_dtype(const cJSON *options, bool normalised)
{
    const char *name = cJSON_GetStringValue(given(options, DTYPE));

    if (name)
        return rfi_dtype_called(name);
    return normalised ? RF_FLOAT32 : RF_UINT8;
}

static rf_status read_form(pixel_form *form, const cJSON *options, rf_error *error)
{
    static const char *const layouts[] = {"hwc", "chw"};
    const cJSON *mean = given(options, MEAN), *std = given(options, STD);
    const int channels = (int)option_count(options, &rfi_recipe_options[CHANNELS]);
    const rf_dtype dtype = read_dtype(options, mean || std);
    const bool floats = dtype == RF_FLOAT32;
    const int first = read_word(options, LAYOUT, layouts, COUNT_OF(layouts), floats);

    *form = (pixel_form){(unsigned)channels, floats, first == 1, .std = {1, 1, 1}};
    if (channels == 2)
        return refuse(options, CHANNELS, "3 for RGB or 1 for grey", error);
    if (!floats && (dtype != RF_UINT8 || mean || std))
        return refuse(options, DTYPE,
                      mean || std ? "\"float32\" to go with `mean` and `std`" : "\"uint8\" or \"float32\"", error);
    if (first < 0)
        return refuse(options, LAYOUT, "\"chw\" (channels first) or \"hwc\" (channels last)", error);
    if (mean && !read_numbers(mean, channels, 0, 1, form->mean))
        return refuse(options, MEAN, "a number, or one for each channel, on a scale of 0 to 1 rather than 255", error);
    if (std && !read_numbers(std, channels, 1e-6, 1, form->std))
        return refuse(options, STD, "a number above 0, or one for each channel, on a scale of 0 to 1 rather than 255",
                      error);
    return RF_OK;
}

rf_status rfi_keywords_read(recipe *r, const cJSON *options, rf_error *error)
{
    *r = (recipe){.scale = {0.08, 1},
                  .ratio = {3.0 / 4, 4.0 / 3},
                  .flip = cJSON_IsTrue(given(options, FLIP)),
                  .exif = cJSON_IsTrue(given(options, EXIF)),
                  .full_decode = cJSON_IsTrue(given(options, FULL_DECODE)),
                  .max_pixels = option_count(options, &rfi_recipe_options[MAX_PIXELS])};

    const rf_status status = read_geometry(r, options, error);
    return status == RF_OK ? read_form(&r->form, options, error) : status;
}
