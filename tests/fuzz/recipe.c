/*
 * Recipes, read and then run on an image with its mask and boxes. An input that begins with "[" is the recipe's JSON.
 * Any other picks operations, arguments and values from tables, which reaches the renderer far more often.
 */
#include <string.h>

#include "base/number.h"
#include "harness.h"
#include "stages/image/recipe/operation.h"

enum { FAMILIES = 5 };

typedef struct {
    const uint8_t *data;
    size_t size;
} picks;

static unsigned pick(picks *p, size_t choices)
{
    if (p->size == 0)
        return 0;
    p->size--;
    return (unsigned)(*p->data++ % choices);
}

static cJSON *pick_number(picks *p)
{
    static const double numbers[] = {1,  0,  0.5, 2,  3,   5,   8,   9,   17,  31,    33,  45,   64,
                                     90, -1, -7,  30, 180, 255, 300, 0.1, 0.3, 65535, 1e6, 1e-6, -0.5};

    return cJSON_CreateNumber(numbers[pick(p, COUNT_OF(numbers))]);
}

static cJSON *pick_word(picks *p, const char *const *words, size_t count)
{
    return cJSON_CreateString(words[pick(p, count)]);
}

static cJSON *pick_value(picks *p, const char *name)
{
    static const char *const interpolations[] = {"nearest", "nearest-exact", "bilinear", "bicubic"};
    static const char *const modes[] = {"constant", "edge", "reflect", "symmetric"};
    static const char *const dtypes[] = {"float32", "float16", "bfloat16", "uint8"};
    const unsigned form = pick(p, 8);

    if (strcmp(name, "interpolation") == 0)
        return pick_word(p, interpolations, COUNT_OF(interpolations));
    if (strcmp(name, "padding_mode") == 0)
        return pick_word(p, modes, COUNT_OF(modes));
    if (strcmp(name, "dtype") == 0)
        return pick_word(p, dtypes, COUNT_OF(dtypes));
    if (form == 0 || form == 1)
        return pick_number(p);
    if (form == 5)
        return cJSON_CreateString("random");
    if (form > 5)
        return cJSON_CreateBool(form == 6);

    cJSON *list = cJSON_CreateArray();
    for (unsigned i = 0; i < form; i++)
        cJSON_AddItemToArray(list, pick_number(p));
    return list;
}

static cJSON *pick_operation(picks *p)
{
    static const operation_type *const families[FAMILIES] = {
        rfi_crop_operations, rfi_warp_operations, rfi_colour_operations, rfi_policy_operations, rfi_value_operations};
    const operation_type *family = families[pick(p, FAMILIES)];
    cJSON *item = cJSON_CreateObject();
    size_t count = 1;

    while (family[count].name)
        count++;

    const operation_type *type = &family[pick(p, count)];
    const unsigned given = pick(p, 256);
    cJSON_AddStringToObject(item, "op", type->name);
    for (unsigned i = 0; type->arguments[i]; i++)
        if (i < type->required || (given >> i & 1))
            cJSON_AddItemToObject(item, type->arguments[i], pick_value(p, type->arguments[i]));
    return item;
}

static char *pick_recipe(picks *p)
{
    cJSON *recipe = cJSON_CreateArray();
    cJSON *list = recipe;

    for (int i = 0; i < 12 && p->size > 0; i++) {
        const unsigned structure = pick(p, 16);

        if (structure == 15)
            list = recipe;
        if (structure == 13 || structure == 14) {
            cJSON *container = cJSON_CreateObject();

            cJSON_AddItemToArray(list, container);
            cJSON_AddStringToObject(container, "op", structure == 13 ? "RandomApply" : "RandomChoice");
            list = cJSON_AddArrayToObject(container, "transforms");
        }
        cJSON_AddItemToArray(list, pick_operation(p));
    }

    char *text = cJSON_PrintUnformatted(recipe);
    cJSON_Delete(recipe);
    return text;
}

static rf_status write_sample(void *context, uint64_t index, rf_sample *sample)
{
    static const int64_t sizes[][2] = {{1, 1}, {2, 67}, {37, 3}, {32, 32}, {45, 70}};
    const rf_field *fields = context;
    const int64_t height = sizes[index][0], width = sizes[index][1];
    const int64_t shapes[][3] = {{height, width, fields[0].shape[2]}, {height, width}, {1, 4}};
    const size_t pixels = (size_t)(height * width);
    const float box[] = {0, 0, 2, 9};
    uint8_t *image = rf_sample_reshape(sample, 0, shapes[0]);

    for (size_t i = 0; i < pixels * (size_t)fields[0].shape[2]; i++)
        image[i] = (uint8_t)(i * 7);
    memset(rf_sample_reshape(sample, 1, shapes[1]), 1, pixels * sizeof(int16_t));
    memcpy(rf_sample_reshape(sample, 2, shapes[2]), box, sizeof box);
    return RF_OK;
}

/* A recipe that was accepted may find a sample bad, and do nothing worse. */
static void run(rf_source *source)
{
    const rf_options options = {.size = sizeof options,
                                .batch_size = 5,
                                .on_error = RF_ON_ERROR_SKIP,
                                .max_skipped = RF_UNLIMITED,
                                .epochs = 1};
    rf_error error = {0};
    rf_loader *loader = rf_loader_open(source, &options, &error);
    rf_batch *batch = NULL;
    const rf_status status = loader ? rf_loader_next(loader, &batch, &error) : error.status;

    if (status == RF_OK)
        rf_batch_release(batch);
    if (status < 0 && status != RF_ERR_SAMPLE) {
        fprintf(stderr, "%s\n", error.message);
        abort();
    }
    rf_loader_close(loader);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    picks p = {data, size};
    const bool is_json = size > 0 && data[0] == '[';
    const unsigned flags = is_json ? 0 : pick(&p, 256);
    const rf_field fields[] = {
        {.name = "image", .dtype = RF_UINT8, .ndim = 3, .shape = {RF_VARIABLE, RF_VARIABLE, flags & 1 ? 1 : 3}},
        {.name = "mask", .dtype = RF_INT16, .ndim = 2, .shape = {RF_VARIABLE, RF_VARIABLE}},
        {.name = "boxes", .dtype = RF_FLOAT32, .ndim = 2, .shape = {RF_VARIABLE, 4}},
    };
    const rf_map_spec spec = {.size = sizeof spec,
                              .fields = fields,
                              .field_count = 3,
                              .length = 5,
                              .context = (void *)fields,
                              .get = write_sample};
    char *recipe = is_json ? strndup((const char *)data, size) : pick_recipe(&p);
    char *options;
    rf_error error = {0};

    if (asprintf(&options, "{\"max_pixels\":40000,\"images\":\"image\",\"layout\":\"%s\",%s%s\"recipe\":%s}",
                 flags & 2 ? "hwc" : "chw", flags & 4 ? "\"masks\":\"mask\"," : "",
                 flags & 8 ? "\"boxes\":\"boxes\",\"box_labels\":[]," : "", recipe) < 0)
        abort();

    rf_source *source = rf_source_from_map(&spec, &error);
    rf_source *augmented = rf_source_apply(source, "augment", options, &error);
    if (augmented)
        run(augmented);
    else if (!source || error.status != RF_ERR_ARGUMENT)
        abort();
    rf_source_close(augmented);
    rf_source_close(source);
    free(options);
    free(recipe);
    return 0;
}
