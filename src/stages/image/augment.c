/* The stage `augment`: its options, and the source that it makes. */
#include "stages/image/augment.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/number.h"
#include "base/type.h"
#include "graph/source.h"
#include "stages/image/batch_mix.h"
#include "stages/image/postpone.h"
#include "stages/image/sample.h"
#include "stages/stages.h"

enum { MOST_VIEWS = 256 };
enum {
    RECIPE,
    VIEWS,
    IMAGES,
    MASKS,
    MASK_DTYPE,
    BOXES,
    BOX_LABELS,
    BOX_FORMAT,
    LABELS,
    LAYOUT,
    INPUT_LAYOUT,
    EXIF,
    FULL_DECODE,
    MAX_PIXELS
};

static const option options[] = {
    [RECIPE] = {.name = "recipe", .type = OPTION_ANY},
    [VIEWS] = {.name = "views", .type = OPTION_ANY},
    [IMAGES] = {.name = "images", .type = OPTION_ANY},
    [MASKS] = {.name = "masks", .type = OPTION_ANY},
    [MASK_DTYPE] = {.name = "mask_dtype", .type = OPTION_TEXT},
    [BOXES] = {.name = "boxes", .type = OPTION_ANY},
    [BOX_LABELS] = {.name = "box_labels", .type = OPTION_ANY},
    [BOX_FORMAT] = {.name = "box_format", .type = OPTION_TEXT},
    [LABELS] = {.name = "labels", .type = OPTION_TEXT},
    [LAYOUT] = {.name = "layout", .type = OPTION_TEXT},
    [INPUT_LAYOUT] = {.name = "input_layout", .type = OPTION_TEXT},
    [EXIF] = {.name = "exif", .type = OPTION_FLAG},
    [FULL_DECODE] = {.name = "full_decode", .type = OPTION_FLAG},
    [MAX_PIXELS] = {.name = "max_pixels", .type = OPTION_COUNT, .least = 1, .most = UINT32_MAX},
    {0},
};

static rf_status open_worker(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    *state = rfi_augmenter_new(context, worker);
    return *state ? RF_OK : rfi_error_no_memory(error);
}

static void close_worker(void *state)
{
    rfi_augmenter_free(state);
}

static void destroy(void *context)
{
    rfi_augment_plan_free(context);
}

rf_source *rfi_augment_publish(rf_source *source, augment_plan *plan, rf_error *error)
{
    if (!plan)
        return NULL;

    /* No option here moves a sample, so the fingerprint has none: a run may resume at another size. */
    const rf_transform_spec spec = {.size = sizeof spec,
                                    .fields = plan->outputs,
                                    .field_count = plan->output_count,
                                    .context = plan,
                                    .transform = rfi_augmenter_run,
                                    .worker_open = open_worker,
                                    .worker_close = close_worker,
                                    .destroy = destroy,
                                    .name = plan->path ? "decode images" : "augment"};
    rf_source *made = rf_source_transform(source, &spec, error);
    if (!made) {
        rfi_augment_plan_free(plan);
        return NULL;
    }
    for (size_t i = 0; i < plan->view_count; i++)
        made->moves_at_random |= plan->views[i].recipe.moves_at_random;
    for (size_t i = 0; i < plan->input_count; i++)
        if (plan->inputs[i].use.role == ROLE_PASS)
            made->passed[plan->inputs[i].output] = i;
    return made;
}

const augment_plan *rfi_augment_plan_of(const rf_source *source)
{
    return source->inner && source->transform.transform == rfi_augmenter_run ? source->transform.context : NULL;
}

rf_status rfi_layout_read(image_layout *layout, const char *option_name, const cJSON *value, rf_error *error)
{
    if (!value)
        return RF_OK;
    if (strcmp(value->valuestring, "chw") == 0)
        *layout = LAYOUT_CHW;
    else if (strcmp(value->valuestring, "hwc") == 0)
        *layout = LAYOUT_HWC;
    else
        return rfi_stage_refuse_option(option_name, "\"chw\" (channels first) or \"hwc\" (channels last)", value,
                                       error);
    return RF_OK;
}

static rf_status read_box_format(box_format *format_found, const cJSON *value, rf_error *error)
{
    static const char *const names[] = {[BOXES_XYXY] = "xyxy", [BOXES_XYWH] = "xywh", [BOXES_CXCYWH] = "cxcywh"};

    if (!value)
        return RF_OK;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcasecmp(value->valuestring, names[i]) == 0) {
            *format_found = (box_format)i;
            return RF_OK;
        }
    }
    return rfi_stage_refuse_option("box_format", "\"xyxy\", \"xywh\" or \"cxcywh\"", value, error);
}

static rf_status read_mask_dtype(rf_dtype *dtype, const cJSON *value, rf_error *error)
{
    if (!value)
        return RF_OK;
    *dtype = rfi_dtype_called(value->valuestring);
    if (!*dtype || dtype_is_string(*dtype))
        return rfi_stage_refuse_option("mask_dtype", "a dtype of numbers, such as \"uint8\"", value, error);
    return RF_OK;
}

static rf_status check_views(const augment_request *r, rf_error *error)
{
    if (!r->views)
        return RF_OK;
    if (r->recipe)
        return rf_error_set(
            error, RF_ERR_ARGUMENT,
            "give a `recipe` or `views`, but not both; put the operations that all views share in each");
    if (!cJSON_IsObject(r->views) || !r->views->child || cJSON_GetArraySize(r->views) > MOST_VIEWS)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the option `views` must have from 1 to %d names, each with its list of operations",
                            MOST_VIEWS);
    return RF_OK;
}

static rf_status read_request(augment_request *r, const cJSON *given, rf_error *error)
{
    *r = (augment_request){.recipe = option_value(given, &options[RECIPE]),
                           .views = option_value(given, &options[VIEWS]),
                           .images = option_value(given, &options[IMAGES]),
                           .masks = option_value(given, &options[MASKS]),
                           .boxes = option_value(given, &options[BOXES]),
                           .box_labels = option_value(given, &options[BOX_LABELS]),
                           .decoding = {.max_pixels = option_count(given, &options[MAX_PIXELS]),
                                        .exif = cJSON_IsTrue(option_value(given, &options[EXIF])),
                                        .full_decode = cJSON_IsTrue(option_value(given, &options[FULL_DECODE]))}};
    RETURN_ON_ERROR(check_views(r, error));
    RETURN_ON_ERROR(rfi_layout_read(&r->layout, "layout", option_value(given, &options[LAYOUT]), error));
    RETURN_ON_ERROR(
        rfi_layout_read(&r->input_layout, "input_layout", option_value(given, &options[INPUT_LAYOUT]), error));
    RETURN_ON_ERROR(read_mask_dtype(&r->mask_dtype, option_value(given, &options[MASK_DTYPE]), error));
    return read_box_format(&r->box_format, option_value(given, &options[BOX_FORMAT]), error);
}

static bool takes_pixels(const field_use *use)
{
    return use->role == ROLE_IMAGE || use->role == ROLE_MASK;
}

/* Whether the source is open()'s decoding, with all its fields where they were, and leaves nothing else to do. */
static bool can_replace_decoding(const rf_source *source, const field_use *uses)
{
    const augment_plan *plan = rfi_augment_plan_of(source);

    if (!plan || !plan->plain)
        return false;
    for (size_t i = 0; i < source->info.field_count; i++) {
        const field_role role = plan->inputs[i].use.role;

        if (role != ROLE_PASS && !(role == ROLE_IMAGE && takes_pixels(&uses[i])))
            return false;
        if (strcmp(source->info.fields[i].name, source->inner->info.fields[i].name) != 0)
            return false;
    }
    return true;
}

/* In its place the stage draws the numbers that open()'s keywords would. `uses` has room for the field of places. */
static rf_source *replace_decoding(rf_source *source, field_use *uses, augment_request *r)
{
    const augment_plan *old = rfi_augment_plan_of(source);

    for (size_t i = 0; i < old->input_count; i++) {
        const field_use *before = &old->inputs[i].use;

        if (i >= source->info.field_count)
            uses[i] = *before;
        if (uses[i].place == SIZE_MAX)
            uses[i].place = before->place;
        uses[i].named_as_mask |= before->named_as_mask;
    }
    r->decoding.exif |= old->decoding.exif;
    r->decoding.full_decode |= old->decoding.full_decode;
    if (!r->decoding.max_pixels)
        r->decoding.max_pixels = old->decoding.max_pixels;
    return rf_source_retain(source->inner);
}

static rf_source *postpone_decoding(rf_source *source, field_use *uses, rf_error *error)
{
    const size_t count = source->info.field_count;
    bool *wanted = calloc(count, sizeof *wanted);

    if (!wanted) {
        rfi_error_no_memory(error);
        return NULL;
    }
    for (size_t i = 0; i < count; i++)
        wanted[i] = takes_pixels(&uses[i]) && source->info.fields[i].dtype != RF_BYTES;

    rf_source *made = rfi_postpone_decoding(source, wanted, error);
    for (size_t i = 0; made && i < count; i++)
        uses[i].postponed = wanted[i] && made->info.fields[i].dtype == RF_BYTES;
    free(wanted);
    return made;
}

static rf_source *mix_batches(rf_source *source, const augment_plan *plan, const char *labels, rf_error *error)
{
    batch_mix_request request = {
        .operations = plan->views->recipe.batch_operations, .channels_first = plan->channels_first, .labels = labels};

    if (plan->same_size) {
        rf_error_set(error, RF_ERR_ARGUMENT, "MixUp and CutMix cannot blend masks or boxes; leave them out");
        return NULL;
    }

    size_t *images = calloc(plan->input_count, sizeof *images);
    if (!images) {
        rfi_error_no_memory(error);
        return NULL;
    }
    for (size_t i = 0; i < plan->input_count; i++)
        if (plan->inputs[i].use.role == ROLE_IMAGE)
            images[request.image_count++] = plan->inputs[i].output;
    request.images = images;

    rf_source *made = rfi_batch_mix(source, &request, error);
    free(images);
    return made;
}

static rf_source *augment(rf_source *source, field_use *uses, augment_request *r, rf_error *error)
{
    if (rfi_augment_choose(uses, source, r, error) != RF_OK)
        return NULL;

    rf_source *input =
        can_replace_decoding(source, uses) ? replace_decoding(source, uses, r) : postpone_decoding(source, uses, error);
    if (!input)
        return NULL;

    rf_source *made = rfi_augment_publish(input, rfi_augment_plan(input, uses, r, error), error);
    rf_source_close(input);
    return made;
}

static rf_source *apply(const stage_request *request, rf_error *error)
{
    augment_request r;

    if (read_request(&r, request->options, error) != RF_OK)
        return NULL;

    if (r.boxes && !option_value(request->options, &options[BOX_FORMAT]) &&
        rfi_augment_check_default_box_format(request->source, error) != RF_OK)
        return NULL;

    field_use *uses = calloc(request->source->info.field_count + 1, sizeof *uses);
    if (!uses) {
        rfi_error_no_memory(error);
        return NULL;
    }

    rf_source *augmented = augment(request->source, uses, &r, error);
    free(uses);

    const augment_plan *plan = augmented ? rfi_augment_plan_of(augmented) : NULL;
    if (!plan || !plan->views->recipe.batch_operations)
        return augmented;

    const char *labels = cJSON_GetStringValue(option_value(request->options, &options[LABELS]));
    rf_source *mixed = mix_batches(augmented, plan, labels, error);
    rf_source_close(augmented);
    return mixed;
}

const stage_type rfi_augment_stage = {.name = "augment", .options = options, .apply = apply};
