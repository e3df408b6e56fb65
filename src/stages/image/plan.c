/* Checks a request against the source's fields, and works out those of the output. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/element.h"
#include "base/error.h"
#include "base/schema.h"
#include "base/type.h"
#include "stages/image/augment.h"

typedef struct {
    augment_plan *plan;
    const augment_request *request;
    const rf_field *fields;
    size_t images;
    image_shape shape; /* of those */
} planning;

static bool is_channels(int64_t size)
{
    return size == 1 || size == 3;
}

static rf_status refuse_image(const rf_field *f, rf_error *error)
{
    const char *way_out =
        f->dtype == RF_TEXT
            ? "if it holds paths, put read_files first"
            : "give it as uint8 from 0 to 255 and leave floats to the recipe, or if it is a mask, name it in `masks`";

    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "the field `%s` is %s, but an image is the bytes of a file, or uint8 with a height, a width "
                        "and 1 or 3 channels; %s",
                        f->name, rfi_type_text(f).text, way_out);
}

static rf_status find_layout(input_field *in, const rf_field *f, image_layout given, rf_error *error)
{
    const bool first = is_channels(f->shape[0]) && given != LAYOUT_HWC;
    const bool last = is_channels(f->shape[2]) && given != LAYOUT_CHW;

    if (first && last)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the field `%s` is %s, so its channels could be first or last; set `input_layout` to "
                            "\"chw\" or \"hwc\"",
                            f->name, rfi_type_text(f).text);
    in->channels_first = first;
    return first || last ? RF_OK : refuse_image(f, error);
}

static uint32_t known_side(int64_t size)
{
    return size > 0 && size <= UINT32_MAX ? (uint32_t)size : 0;
}

static rf_status find_shape(const planning *p, input_field *in, const rf_field *f, image_shape *shape, rf_error *error)
{
    *shape = (image_shape){.channels = 3};
    if (in->encoded)
        return RF_OK;
    if (f->dtype != RF_UINT8 || (f->ndim != 2 && f->ndim != 3))
        return refuse_image(f, error);
    if (p->request->decoding.exif)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the option `exif` needs encoded images, but the field `%s` holds pixels; give it where "
                            "they are decoded",
                            f->name);
    shape->channels = 1;
    if (f->ndim == 3) {
        RETURN_ON_ERROR(find_layout(in, f, p->request->input_layout, error));
        shape->channels = (unsigned)f->shape[in->channels_first ? 0 : 2];
    }
    shape->size[DOWN] = known_side(f->shape[in->channels_first]);
    shape->size[ACROSS] = known_side(f->shape[in->channels_first + 1]);
    return RF_OK;
}

static rf_status add_image(planning *p, input_field *in, const rf_field *f, rf_error *error)
{
    image_shape shape;

    RETURN_ON_ERROR(find_shape(p, in, f, &shape, error));
    if (p->images++ == 0)
        p->shape = shape;
    if (shape.channels != p->shape.channels)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the field `%s` has %u channels, but an image before it has %u; if one is a mask, name it "
                            "in `masks`",
                            f->name, shape.channels, p->shape.channels);
    for (int a = 0; a < AXES; a++)
        if (shape.size[a] != p->shape.size[a])
            p->shape.size[a] = 0;
    return RF_OK;
}

static rf_status read_inputs(planning *p, const field_use *uses, rf_error *error)
{
    augment_plan *plan = p->plan;

    for (size_t i = 0; i < plan->input_count; i++) {
        input_field *in = &plan->inputs[i];

        *in = (input_field){.use = uses[i], .encoded = p->fields[i].dtype == RF_BYTES};
        in->name = strndup(p->fields[i].name, uses[i].name_size);
        if (!in->name)
            return rfi_error_no_memory(error);
        if (in->use.role == ROLE_IMAGE)
            RETURN_ON_ERROR(add_image(p, in, &p->fields[i], error));
        plan->same_size |= in->use.role > ROLE_IMAGE;
    }
    plan->channels = p->shape.channels;
    return RF_OK;
}

/* Every sample would be bad, after a batch of that size had been allocated for it. */
static rf_status check_fixed_size(const planning *p, const uint32_t *size, rf_error *error)
{
    const uint64_t given = p->request->decoding.max_pixels, limit = given ? given : PILLOW_PIXEL_LIMIT;
    const uint64_t pixels = (uint64_t)size[ACROSS] * size[DOWN];

    if (pixels <= limit)
        return RF_OK;
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "the size asked for is %" PRIu64 " pixels; raise the option `max_pixels` from %" PRIu64, pixels,
                        limit);
}

static rf_status read_view(const planning *p, view_recipe *v, const cJSON *list, rf_error *error)
{
    RETURN_ON_ERROR(rfi_recipe_read(&v->recipe, list, &p->shape, error));
    RETURN_ON_ERROR(check_fixed_size(p, v->recipe.output.size, error));
    p->plan->moves_pixels |= v->recipe.moves_pixels;
    if (p->request->views && v->recipe.batch_operations)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "MixUp and CutMix change the labels, which all views share; put them in another augment");
    if (!rfi_form_init(&v->form, &v->recipe.scale, v->recipe.output.channels, p->plan->channels_first))
        return rf_error_set(error, RF_ERR_ARGUMENT, "the normalised values are too large for %s; use float32",
                            rf_dtype_name(v->form.dtype));
    return RF_OK;
}

static rf_status read_views(const planning *p, rf_error *error)
{
    view_recipe *v = p->plan->views;

    if (!p->request->views)
        return read_view(p, v, p->request->recipe, error);
    for (const cJSON *list = p->request->views->child; list; list = list->next) {
        const rf_status status = read_view(p, v++, list, error);

        if (status != RF_OK) {
            rfi_error_prefix(error, "view `%s`", list->string);
            return status;
        }
    }
    return RF_OK;
}

static int64_t dimension_of(uint32_t side)
{
    return side ? (int64_t)side : RF_VARIABLE;
}

static rf_field declare_image(const augment_plan *plan, const view_recipe *v, const rf_field *in)
{
    const bool first = plan->channels_first;
    rf_field out = {.dtype = v->form.dtype, .ndim = 3, .nullable = in->nullable && plan->path};

    out.shape[first ? 0 : 2] = v->form.channels;
    out.shape[first] = dimension_of(v->recipe.output.size[DOWN]);
    out.shape[first + 1] = dimension_of(v->recipe.output.size[ACROSS]);

    /* A rule from `pad` outlasts the stage. Every dtype of images holds a uint8. */
    rfi_padding_copy(&out, in);
    rfi_element_store(number_load(in->pad_value, RF_UINT8), out.dtype, out.pad_value);
    return out;
}

static rf_status declare_mask(const planning *p, size_t index, size_t view_index, rf_field *out, rf_error *error)
{
    input_field *in = &p->plan->inputs[index];
    const recipe *r = &p->plan->views[view_index].recipe;
    const rf_dtype dtype = p->request->mask_dtype ? p->request->mask_dtype : r->mask_dtype;

    if (r->has_colour_fill)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "a `fill` is a colour, which the mask `%s` cannot take; give one for each, as in "
                            "{\"image\":[124,116,104],\"mask\":255}",
                            in->name);
    if (!in->masks)
        in->masks = calloc(p->plan->view_count, sizeof *in->masks);
    if (!in->masks)
        return rfi_error_no_memory(error);

    mask_type *type = &in->masks[view_index];
    RETURN_ON_ERROR(rfi_mask_declare(type, &p->fields[index], r->output.size, dtype, error));
    if (in->use.per_box && type->out.ndim != 3)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the option `box_labels` names `%s`, which is one mask and not a stack of them", in->name);
    if (in->use.per_box)
        type->out.shape[0] = RF_VARIABLE;
    type->out.nullable &= p->plan->path != NULL;
    type->in.name = type->out.name = in->name;
    RETURN_ON_ERROR(rfi_mask_check_fill(type, r->mask_fills[0], error));
    RETURN_ON_ERROR(rfi_mask_check_fill(type, r->mask_fills[1], error));
    *out = type->out;
    return RF_OK;
}

static rf_status declare(const planning *p, size_t index, size_t view_index, rf_field *out, rf_error *error)
{
    const rf_field *in = &p->fields[index];

    switch (p->plan->inputs[index].use.role) {
    case ROLE_IMAGE:
        *out = declare_image(p->plan, &p->plan->views[view_index], in);
        return RF_OK;
    case ROLE_MASK:
        return declare_mask(p, index, view_index, out, error);
    case ROLE_BOXES:
        RETURN_ON_ERROR(rfi_boxes_check_padding(p->plan->views[view_index].recipe.padding_mode, error));
        return rfi_boxes_declare(out, in, error);
    case ROLE_BOX_LABELS:
        return rfi_box_labels_declare(out, in, error);
    default:
        *out = *in;
        return RF_OK;
    }
}

/* `view` is NULL where there are none, or the field is the same in all. */
static char *output_name(const planning *p, const input_field *in, const cJSON *view)
{
    char *name;

    if (!view)
        return strdup(in->name);
    if (in->use.role == ROLE_IMAGE && p->images == 1)
        return strdup(view->string);
    return asprintf(&name, "%s.%s", view->string, in->name) < 0 ? NULL : name;
}

static rf_status add_output(const planning *p, size_t index, size_t view_index, const cJSON *view, rf_error *error)
{
    augment_plan *plan = p->plan;
    rf_field out;

    RETURN_ON_ERROR(declare(p, index, view_index, &out, error));
    out.name = output_name(p, &plan->inputs[index], view);
    if (!out.name)
        return rfi_error_no_memory(error);
    plan->outputs[plan->output_count++] = out;
    return RF_OK;
}

static rf_status add_outputs(const planning *p, size_t index, rf_error *error)
{
    input_field *in = &p->plan->inputs[index];
    size_t view_index = 0;

    in->output = p->plan->output_count;
    if (in->use.role == ROLE_DROP)
        return RF_OK;
    if (in->use.role < ROLE_IMAGE || !p->request->views)
        return add_output(p, index, 0, NULL, error);
    for (const cJSON *view = p->request->views->child; view; view = view->next)
        RETURN_ON_ERROR(add_output(p, index, view_index++, view, error));
    return RF_OK;
}

static void put_in_order(augment_plan *plan)
{
    for (field_role role = ROLE_PASS; role <= ROLE_MASK; role++)
        for (size_t i = 0; role != ROLE_DROP && i < plan->input_count; i++)
            if (plan->inputs[i].use.role == role)
                plan->order[plan->order_count++] = i;
}

static size_t most_outputs(const augment_plan *plan, const field_use *uses)
{
    size_t count = plan->input_count;

    for (size_t i = 0; i < plan->input_count; i++)
        count += uses[i].role >= ROLE_IMAGE ? plan->view_count : 0;
    return count;
}

static rf_status fill_plan(planning *p, const field_use *uses, rf_error *error)
{
    augment_plan *plan = p->plan;

    plan->inputs = calloc(plan->input_count, sizeof *plan->inputs);
    plan->order = calloc(plan->input_count, sizeof *plan->order);
    plan->views = calloc(plan->view_count, sizeof *plan->views);
    plan->outputs = calloc(most_outputs(plan, uses), sizeof *plan->outputs);
    plan->path = p->request->path ? strdup(p->request->path) : NULL;
    if (!plan->inputs || !plan->order || !plan->views || !plan->outputs || (p->request->path && !plan->path))
        return rfi_error_no_memory(error);

    RETURN_ON_ERROR(read_inputs(p, uses, error));
    RETURN_ON_ERROR(read_views(p, error));
    if (p->request->recipe || p->request->views)
        RETURN_ON_ERROR(rfi_augment_check_guess(plan, p->fields, error));
    for (size_t i = 0; i < plan->input_count; i++)
        RETURN_ON_ERROR(add_outputs(p, i, error));
    put_in_order(plan);
    return RF_OK;
}

augment_plan *rfi_augment_plan(const rf_source *source, const field_use *uses, const augment_request *request,
                               rf_error *error)
{
    const rf_source_info *info = rf_source_describe(source);
    augment_plan *plan = malloc(sizeof *plan);

    if (!plan) {
        rfi_error_no_memory(error);
        return NULL;
    }
    *plan = (augment_plan){.input_count = info->field_count,
                           .view_count = request->views ? (size_t)cJSON_GetArraySize(request->views) : 1,
                           .channels_first = request->layout != LAYOUT_HWC,
                           .plain = request->path && !request->recipe && request->layout == LAYOUT_HWC,
                           .box_format = request->box_format,
                           .decoding = request->decoding};

    planning p = {.plan = plan, .request = request, .fields = info->fields, .shape = {.channels = 3}};
    if (fill_plan(&p, uses, error) == RF_OK)
        return plan;
    rfi_augment_plan_free(plan);
    return NULL;
}

void rfi_augment_plan_free(augment_plan *plan)
{
    if (!plan)
        return;
    for (size_t i = 0; plan->inputs && i < plan->input_count; i++) {
        free(plan->inputs[i].name);
        free(plan->inputs[i].masks);
    }
    for (size_t i = 0; plan->views && i < plan->view_count; i++)
        rfi_recipe_free(&plan->views[i].recipe);
    for (size_t i = 0; i < plan->output_count; i++)
        free((char *)plan->outputs[i].name);
    free(plan->inputs);
    free(plan->order);
    free(plan->views);
    free(plan->outputs);
    free(plan->path);
    free(plan);
}
