/* open()'s keywords for images, which are shorthand for the stage `augment` with a short recipe. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/number.h"
#include "base/type.h"
#include "stages/image/augment.h"
#include "stages/image/stage.h"
#include "stages/stages.h"

const char *const rfi_image_endings[] = {IMAGE_ENDINGS, NULL};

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
    MAX_PIXELS,
    MASKS
};

/* A manifest lists its options in this order, so a new one goes last. */
static const option keywords[] = {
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
    [CHANNELS] = {.name = "channels", .type = OPTION_COUNT, .least = 1, .most = 3, .fallback = 3},
    [EXIF] = {.name = "exif", .type = OPTION_FLAG},
    [FULL_DECODE] = {.name = "full_decode", .type = OPTION_FLAG},
    [MAX_PIXELS] =
        {.name = "max_pixels", .type = OPTION_COUNT, .least = 1, .most = UINT32_MAX, .fallback = PILLOW_PIXEL_LIMIT},
    [MASKS] = {.name = "masks", .type = OPTION_NAMES},
    {0},
};

typedef enum { CROP_NONE, CROP_CENTER, CROP_RANDOM, CROP_RANDOM_RESIZED, CROP_KINDS } crop_kind;

/* A size is a height and a width, or zeros if it was not given. */
typedef struct {
    double resize[2], size[2];
    int resize_count; /* of the numbers that were given: one is for the shorter side */
    crop_kind crop;
    double scale[2], ratio[2];
    bool flip, grey, floats;
    double mean[MOST_CHANNELS], std[MOST_CHANNELS];
} shorthand;

static const cJSON *given(const cJSON *options, int which)
{
    return option_value(options, &keywords[which]);
}

/* The name of an option that was given and means something only for decoded images, or NULL. */
static const char *first_given(const cJSON *options)
{
    for (int which = DECODE + 1; keywords[which].name; which++)
        if (given(options, which))
            return keywords[which].name;
    return NULL;
}

static rf_status refuse(const cJSON *options, int which, const char *expected, rf_error *error)
{
    return rfi_stage_refuse_option(keywords[which].name, expected, given(options, which), error);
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

static rf_status read_size(const cJSON *options, int which, double *sides, int *count, rf_error *error)
{
    if (!given(options, which))
        return RF_OK;
    *count = read_numbers(given(options, which), 2, 1, LONGEST_SIDE, sides);
    if (!*count || sides[0] != floor(sides[0]) || sides[1] != floor(sides[1]))
        return refuse(options, which, "a whole number from 1 to 65535, or two as [height,width]", error);
    return RF_OK;
}

static rf_status read_range(const cJSON *options, int which, crop_kind crop, double *range, rf_error *error)
{
    if (!given(options, which))
        return RF_OK;
    if (crop != CROP_RANDOM_RESIZED)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the option `%s` goes only with crop=\"random_resized\"",
                            keywords[which].name);
    if (read_numbers(given(options, which), 2, 1e-6, which == SCALE ? 1 : 1e6, range) != 2 || range[0] > range[1])
        return refuse(options, which,
                      which == SCALE ? "[least,most], above 0 and up to 1, such as [0.08,1]"
                                     : "[least,most], above 0, such as [0.75,1.33]",
                      error);
    return RF_OK;
}

static rf_status read_crop(crop_kind *crop, const cJSON *options, rf_error *error)
{
    static const char *const names[CROP_KINDS] = {"none", "center", "random", "random_resized"};
    const char *name = cJSON_GetStringValue(given(options, CROP));

    for (*crop = CROP_NONE; *crop < CROP_KINDS; ++*crop)
        if (!name || strcmp(name, names[*crop]) == 0)
            return RF_OK;
    return refuse(options, CROP, "\"center\", \"random\", \"random_resized\" or \"none\"", error);
}

static bool cuts_to_size(const shorthand *s)
{
    return s->crop == CROP_CENTER || s->crop == CROP_RANDOM;
}

static rf_status read_geometry(shorthand *s, const cJSON *options, rf_error *error)
{
    int size_count = 0;

    RETURN_ON_ERROR(read_crop(&s->crop, options, error));
    RETURN_ON_ERROR(read_size(options, SIZE, s->size, &size_count, error));
    RETURN_ON_ERROR(read_size(options, RESIZE, s->resize, &s->resize_count, error));
    RETURN_ON_ERROR(read_range(options, SCALE, s->crop, s->scale, error));
    RETURN_ON_ERROR(read_range(options, RATIO, s->crop, s->ratio, error));
    if (s->crop != CROP_NONE && !size_count)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the option `crop` needs `size`, such as size=224");
    if (s->resize_count && size_count && !cuts_to_size(s))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the options `resize` and `size` go together only with crop=\"center\" or \"random\"");
    return RF_OK;
}

static rf_status read_dtype(shorthand *s, const cJSON *options, rf_error *error)
{
    const char *name = cJSON_GetStringValue(given(options, DTYPE));
    const bool normalised = given(options, MEAN) || given(options, STD);

    s->floats = name ? rfi_dtype_called(name) == RF_FLOAT32 : normalised;
    if (normalised && !s->floats)
        return refuse(options, DTYPE, "\"float32\" to go with `mean` and `std`", error);
    if (name && !s->floats && rfi_dtype_called(name) != RF_UINT8)
        return refuse(options, DTYPE, "\"uint8\" or \"float32\"", error);
    return RF_OK;
}

static rf_status read_values(shorthand *s, const cJSON *options, rf_error *error)
{
    const cJSON *mean = given(options, MEAN), *std = given(options, STD);
    const int channels = (int)option_count(options, &keywords[CHANNELS]);

    s->grey = channels == 1;
    if (channels == 2)
        return refuse(options, CHANNELS, "3 for RGB or 1 for grey", error);
    RETURN_ON_ERROR(read_dtype(s, options, error));
    if (mean && !read_numbers(mean, channels, 0, 1, s->mean))
        return refuse(options, MEAN, "a number, or one for each channel, on a scale of 0 to 1 rather than 255", error);
    if (std && !read_numbers(std, channels, 1e-6, 1, s->std))
        return refuse(options, STD, "a number above 0, or one for each channel, on a scale of 0 to 1 rather than 255",
                      error);
    return RF_OK;
}

/* The recipe as it is written. Once memory has run out, nothing more is added. */
typedef struct {
    cJSON *list, *last;
    bool failed;
} recipe_writer;

static void add_operation(recipe_writer *w, const char *name)
{
    w->last = cJSON_CreateObject();
    if (!cJSON_AddItemToArray(w->list, w->last)) {
        cJSON_Delete(w->last);
        w->last = NULL;
    }
    w->failed |= !cJSON_AddStringToObject(w->last, "op", name);
}

static void add_numbers(recipe_writer *w, const char *name, const double *numbers, int count)
{
    cJSON *list = cJSON_CreateDoubleArray(numbers, count);

    if (!cJSON_AddItemToObject(w->last, name, list)) {
        cJSON_Delete(list);
        w->failed = true;
    }
}

static void write_geometry(recipe_writer *w, const shorthand *s)
{
    static const char *const names[CROP_KINDS] = {"Resize", "CenterCrop", "RandomCrop", "RandomResizedCrop"};

    if (s->resize_count || cuts_to_size(s))
        add_operation(w, "Resize");
    if (s->resize_count)
        add_numbers(w, "size", s->resize, s->resize_count);
    if (cuts_to_size(s))
        add_numbers(w, "cover", s->size, 2);
    if (s->size[0] > 0) {
        add_operation(w, names[s->crop]);
        add_numbers(w, "size", s->size, 2);
    }
    if (s->crop == CROP_RANDOM_RESIZED) {
        add_numbers(w, "scale", s->scale, 2);
        add_numbers(w, "ratio", s->ratio, 2);
    }
    if (s->flip)
        add_operation(w, "RandomHorizontalFlip");
}

/* NULL if memory runs out. */
static cJSON *write_recipe(const shorthand *s)
{
    recipe_writer w = {.list = cJSON_CreateArray()};

    write_geometry(&w, s);
    if (s->grey)
        add_operation(&w, "Grayscale");
    if (s->floats) {
        add_operation(&w, "ToTensor");
        add_operation(&w, "Normalize");
        add_numbers(&w, "mean", s->mean, s->grey ? 1 : 3);
        add_numbers(&w, "std", s->std, s->grey ? 1 : 3);
    }
    if (!w.failed)
        return w.list;
    cJSON_Delete(w.list);
    return NULL;
}

static rf_status read_decode(const cJSON **images, const cJSON *options, rf_error *error)
{
    const cJSON *decode = given(options, DECODE);

    if (!decode || cJSON_IsTrue(decode))
        return RF_OK;
    if (!cJSON_IsString(decode) && !(cJSON_IsArray(decode) && decode->child))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the option `decode` must be true, false or a list of fields, such as [\"jpg\"]");
    *images = decode;
    return RF_OK;
}

static rf_status read_keywords(shorthand *s, augment_request *r, const cJSON *options, rf_error *error)
{
    *s = (shorthand){
        .scale = {0.08, 1}, .ratio = {3.0 / 4, 4.0 / 3}, .flip = cJSON_IsTrue(given(options, FLIP)), .std = {1, 1, 1}};
    RETURN_ON_ERROR(read_geometry(s, options, error));
    RETURN_ON_ERROR(read_values(s, options, error));

    *r = (augment_request){.masks = given(options, MASKS),
                           .layout = s->floats ? LAYOUT_CHW : LAYOUT_HWC,
                           .decoding = {.max_pixels = option_count(options, &keywords[MAX_PIXELS]),
                                        .exif = cJSON_IsTrue(given(options, EXIF)),
                                        .full_decode = cJSON_IsTrue(given(options, FULL_DECODE))}};
    RETURN_ON_ERROR(rfi_layout_read(&r->layout, "layout", given(options, LAYOUT), error));
    return read_decode(&r->images, options, error);
}

static rf_source *add_decoding(rf_source *source, const open_request *r, rf_error *error)
{
    const shown_name path = rfi_name_shown(r->paths[0]);
    augment_request request;
    shorthand s;

    if (read_keywords(&s, &request, r->options, error) != RF_OK)
        return NULL;

    cJSON *operations = write_recipe(&s);
    field_use *uses = calloc(rf_source_describe(source)->field_count, sizeof *uses);
    rf_source *made = NULL;

    request.path = path.text;
    request.recipe = operations && operations->child ? operations : NULL;
    if (!operations || !uses)
        rfi_error_no_memory(error);
    else if (rfi_augment_choose(uses, source, &request, error) == RF_OK)
        made = rfi_augment_publish(source, rfi_augment_plan(source, uses, &request, error), error);
    if (!made)
        rfi_error_prefix(error, "%s", path.text);
    free(uses);
    cJSON_Delete(operations);
    return made;
}

bool rfi_images_asked_for(const open_request *r, bool by_default)
{
    const cJSON *decode = given(r->options, DECODE);

    return decode ? !cJSON_IsFalse(decode) : by_default || first_given(r->options);
}

static rf_source *wrap(rf_source *source, const open_request *r, rf_error *error)
{
    const rf_source_info *info = rf_source_describe(source);
    const bool gives_places = strcmp(info->fields[info->field_count - 1].name, IMAGE_PLACE_FIELD) == 0;
    const char *unused = first_given(r->options);

    if (rfi_images_asked_for(r, gives_places))
        return add_decoding(source, r, error);
    if (!unused)
        return rf_source_retain(source);
    rf_error_set(error, RF_ERR_ARGUMENT, "the option `%s` works on pixels, so it cannot go with decode=false", unused);
    return NULL;
}

const stage rfi_stage_images = {.options = keywords, .wrap = wrap};
