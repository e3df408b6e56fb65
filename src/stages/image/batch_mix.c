/*
 * The transform takes one sample at a time, and only makes its label soft, so a bad label is one bad sample. Once the
 * batch has all its rows, they are blended where they lie.
 */
#include "stages/image/batch_mix.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/element.h"
#include "base/error.h"
#include "base/number.h"
#include "base/type.h"
#include "batch/sample.h"
#include "graph/source.h"
#include "stages/image/batch_recipe.h"
#include "stages/image/blend.h"
#include "stages/stages.h"

/* An image is `planes` of `height` lines, each of `width` pixels of `depth` elements. */
typedef struct {
    size_t field;
    size_t planes, height, width, depth;
} mixed_image;

typedef struct {
    batch_recipe recipe;
    size_t label, class_count;
    bool is_soft; /* the labels that it reads */
    size_t image_count;
    mixed_image images[];
} mix_stage;

typedef struct {
    const mix_stage *stage;
    uint64_t key; /* from the latest good sample, which is the batch's last when that is blended */
    bytes steps, last_row;
} mix_worker;

/* ---- Samples --------------------------------------------------------------------------------------------------- */

static rf_status write_class(const mix_stage *s, const rf_sample *in, float *soft, rf_sample *out)
{
    const rf_field *field = &in->table->schema->fields[s->label];
    const cell_number label = number_load(rf_sample_value(in, s->label, NULL), field->dtype);

    if (label.negative || label.magnitude >= s->class_count)
        return rf_sample_fail(out, RF_ERR_SAMPLE,
                              "field `%s` is %s%" PRIu64 ", but MixUp and CutMix have the classes 0 to %zu; is "
                              "`num_classes` right?",
                              field->name, label.negative ? "-" : "", label.magnitude, s->class_count - 1);
    memset(soft, 0, s->class_count * sizeof *soft);
    soft[label.magnitude] = 1;
    return RF_OK;
}

static rf_status write_shares(const mix_stage *s, const rf_sample *in, float *soft, rf_sample *out)
{
    const field_type *type = &in->table->schema->types[s->label];
    size_t size;
    const unsigned char *shares = rf_sample_value(in, s->label, &size);

    if (size != s->class_count * type->element)
        return rf_sample_fail(out, RF_ERR_SAMPLE, "field `%s` has %zu values, but MixUp and CutMix have %zu classes",
                              type->field->name, size / type->element, s->class_count);
    for (size_t i = 0; i < s->class_count; i++)
        soft[i] = (float)number_as_float(number_load(shares + i * type->element, type->field->dtype));
    return RF_OK;
}

static rf_status write_label(const mix_stage *s, const rf_sample *in, rf_sample *out)
{
    float *soft = rf_sample_data(out, s->label);

    return s->is_soft ? write_shares(s, in, soft, out) : write_class(s, in, soft, out);
}

static rf_status soften_label(void *state, const rf_sample *in, rf_sample *out)
{
    mix_worker *w = state;
    const schema *fields = out->table->schema;

    for (size_t i = 0; i < fields->count; i++) {
        if (rf_sample_is_null(in, i) && !fields->fields[i].nullable)
            return rf_sample_fail(out, RF_ERR_SAMPLE, "field `%s` has no value, so MixUp and CutMix cannot blend it",
                                  fields->fields[i].name);
        RETURN_ON_ERROR(i == w->stage->label ? write_label(w->stage, in, out) : rf_sample_copy(out, i, in, i));
    }
    w->key = rf_sample_random(out);
    return RF_OK;
}

/* ---- Batches --------------------------------------------------------------------------------------------------- */

static void copy_box(const mixed_image *image, const batch_step *box, size_t element, unsigned char *to,
                     const unsigned char *from)
{
    const size_t pixel = image->depth * element;

    for (size_t plane = 0; plane < image->planes; plane++) {
        for (size_t y = box->top; y < box->top + box->height; y++) {
            const size_t at = ((plane * image->height + y) * image->width + box->left) * pixel;

            memcpy(to + at, from + at, box->width * pixel);
        }
    }
}

/* Going from the last row to the first, each finds the row before it untouched. `image` is NULL for the labels. */
static rf_status blend_field(mix_worker *w, const batch_step *step, const mixed_image *image, rf_sample *rows)
{
    const column *c = &rows->table->columns[image ? image->field : w->stage->label];
    const field_type *type = c->type;

    if (!rfi_bytes_assign(&w->last_row, c->data + column_start(c, rows->end - 1), type->row_bytes))
        return rfi_error_no_memory(rows->error);
    for (size_t row = rows->end; row-- > rows->first;) {
        unsigned char *own = c->data + column_start(c, row);
        const unsigned char *other = row > rows->first ? own - type->row_bytes : w->last_row.data;

        if (image && step->cuts)
            copy_box(image, step, type->element, own, other);
        else
            rfi_blend_floats(cpu_best(), type->field->dtype, own, other, type->row_bytes / type->element, step->weight);
    }
    return RF_OK;
}

static rf_status blend_rows(void *state, rf_sample *rows)
{
    mix_worker *w = state;
    const mix_stage *s = w->stage;

    if (!rfi_batch_recipe_draw(&s->recipe, s->images->height, s->images->width, w->key, &w->steps))
        return rfi_error_no_memory(rows->error);

    const batch_step *steps = (const batch_step *)w->steps.data;
    for (size_t i = 0; i < w->steps.size / sizeof *steps; i++) {
        for (size_t image = 0; image < s->image_count; image++)
            RETURN_ON_ERROR(blend_field(w, &steps[i], &s->images[image], rows));
        RETURN_ON_ERROR(blend_field(w, &steps[i], NULL, rows));
    }
    return RF_OK;
}

static rf_status open_worker(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    mix_worker *w = calloc(1, sizeof *w);

    (void)worker;
    if (!w)
        return rfi_error_no_memory(error);
    w->stage = context;
    *state = w;
    return RF_OK;
}

static void close_worker(void *state)
{
    mix_worker *w = state;

    rfi_bytes_free(&w->steps);
    rfi_bytes_free(&w->last_row);
    free(w);
}

static void destroy(void *context)
{
    mix_stage *s = context;

    rfi_batch_recipe_free(&s->recipe);
    free(s);
}

/* ---- Making the source ----------------------------------------------------------------------------------------- */

static rf_status take_image(const mix_stage *s, const rf_field *field, bool channels_first, mixed_image *image,
                            rf_error *error)
{
    const bool is_float = dtype_is_float(field->dtype) && field->dtype != RF_FLOAT64;
    const int64_t *size = field->shape + (channels_first && field->ndim == 3);

    if (rfi_type_varies(field) || field->ndim < 2 || field->ndim > 3 || !size[0] || !size[1])
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "MixUp and CutMix need images of one size, but `%s` is %s; put a crop before them, or a "
                            "Resize to a height and a width",
                            field->name, rfi_type_text(field).text);
    if (s->recipe.has_mixup && !is_float)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "MixUp needs images of floats, but `%s` is %s; put a ToDtype before it", field->name,
                            rf_dtype_name(field->dtype));
    image->height = (size_t)size[0];
    image->width = (size_t)size[1];
    image->planes = field->ndim == 3 && channels_first ? (size_t)field->shape[0] : 1;
    image->depth = field->ndim == 3 && !channels_first ? (size_t)field->shape[2] : 1;
    if (s->recipe.has_cutmix && (image->height != s->images->height || image->width != s->images->width))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "CutMix takes the same box from all of a sample's images, but `%s` is %zu by %zu and the "
                            "first is %zu by %zu; give them one size",
                            field->name, image->height, image->width, s->images->height, s->images->width);
    return RF_OK;
}

static bool could_be_labels(const rf_field *field)
{
    return !dtype_is_string(field->dtype) && field->ndim <= 1;
}

/* The higher, the likelier. Before a dot is the name of a source in a zip, and "1" is the second of unnamed arrays. */
static int likeness_to_labels(const rf_field *field)
{
    static const char *const usual[] = {"label", "labels", "cls", "class", "target", "targets", "y", "1"};
    const char *dot = strrchr(field->name, '.');

    if (!could_be_labels(field))
        return 0;
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        if (strcasecmp(dot ? dot + 1 : field->name, usual[i]) == 0)
            return 2;
    return field->classes || strcasestr(field->name, "label");
}

static rf_status guess_labels(const rf_source_info *info, size_t *label, rf_error *error)
{
    name_list all = {0}, likeliest = {0};
    size_t count = 0;
    int best = 1;

    for (size_t i = 0; i < info->field_count; i++) {
        const int likeness = likeness_to_labels(&info->fields[i]);

        rfi_name_list_add(&all, info->fields[i].name);
        if (likeness < best)
            continue;
        if (likeness > best) {
            likeliest = (name_list){0};
            count = 0;
        }
        rfi_name_list_add(&likeliest, info->fields[i].name);
        best = likeness;
        *label = i;
        count++;
    }
    if (count == 1)
        return RF_OK;
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "MixUp and CutMix blend the labels too; name their field with `labels`. %s: %s",
                        count ? "It could be any of" : "The fields are", count ? likeliest.text : all.text);
}

static rf_status count_shares(mix_stage *s, const rf_field *field, rf_error *error)
{
    const int64_t length = field->shape[0];

    if (length == RF_VARIABLE && dtype_is_integer(field->dtype))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "`%s` is %s, which may be a list of classes; MixUp and CutMix need one class, or a number "
                            "for each class. Convert it in a transform",
                            field->name, rfi_type_text(field).text);
    if (length == RF_VARIABLE)
        return RF_OK;
    if (s->class_count && s->class_count != (size_t)length)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "`num_classes` is %zu, but the soft labels in `%s` are %s; leave `num_classes` out",
                            s->class_count, field->name, rfi_type_text(field).text);
    s->class_count = (size_t)length;
    return RF_OK;
}

static rf_status count_classes(mix_stage *s, const rf_field *field, rf_error *error)
{
    const size_t named = rfi_class_count(field);

    if (s->class_count && s->class_count < named)
        return rf_error_set(error, RF_ERR_ARGUMENT, "`num_classes` is %zu, but `%s` has %zu classes; leave it out",
                            s->class_count, field->name, named);
    if (!s->class_count)
        s->class_count = named;
    return RF_OK;
}

static rf_status take_labels(mix_stage *s, const rf_source *source, const char *name, rf_error *error)
{
    if (name)
        RETURN_ON_ERROR(rfi_stage_find_field(source, name, &s->label, error));
    else
        RETURN_ON_ERROR(guess_labels(&source->info, &s->label, error));

    const rf_field *field = &source->info.fields[s->label];
    if (!could_be_labels(field) || (field->ndim == 0 && dtype_is_float(field->dtype)))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "`%s` is %s, but MixUp and CutMix need a class as an integer, or a number for each class; "
                            "convert it in a transform, or name another field with `labels`",
                            field->name, rfi_type_text(field).text);

    /* Keras and MedMNIST store classes as a column, which would otherwise pass for the shares of one class. */
    s->is_soft = field->ndim == 1 && !(field->shape[0] == 1 && dtype_is_integer(field->dtype));
    s->class_count = s->recipe.class_count;
    RETURN_ON_ERROR(s->is_soft ? count_shares(s, field, error) : count_classes(s, field, error));
    if (!s->class_count)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "`%s` does not say how many classes there are; give MixUp and CutMix `num_classes`",
                            field->name);
    return RF_OK;
}

static rf_status configure(mix_stage *s, const rf_source *source, const batch_mix_request *request, rf_error *error)
{
    RETURN_ON_ERROR(rfi_batch_recipe_read(&s->recipe, request->operations, error));
    if (!request->image_count)
        return rf_error_set(error, RF_ERR_ARGUMENT, "MixUp and CutMix have no images to blend");
    s->image_count = request->image_count;
    for (size_t i = 0; i < s->image_count; i++) {
        mixed_image *image = &s->images[i];

        image->field = request->images[i];
        RETURN_ON_ERROR(take_image(s, &source->info.fields[image->field], request->channels_first, image, error));
    }
    return take_labels(s, source, request->labels, error);
}

static rf_source *publish(mix_stage *s, rf_source *source, rf_error *error)
{
    rf_field *fields = calloc(source->info.field_count, sizeof *fields);

    if (!fields) {
        rfi_error_no_memory(error);
        return NULL;
    }
    memcpy(fields, source->info.fields, source->info.field_count * sizeof *fields);
    for (size_t i = 0; i < s->image_count; i++)
        fields[s->images[i].field].nullable = false;
    fields[s->label] =
        (rf_field){.name = fields[s->label].name, .dtype = RF_FLOAT32, .ndim = 1, .shape = {(int64_t)s->class_count}};

    const rf_transform_spec spec = {.size = sizeof spec,
                                    .fields = fields,
                                    .field_count = source->info.field_count,
                                    .context = s,
                                    .transform = soften_label,
                                    .worker_open = open_worker,
                                    .worker_close = close_worker,
                                    .destroy = destroy,
                                    .name = s->recipe.has_mixup ? "MixUp" : "CutMix"};
    rf_source *made = rf_source_transform(source, &spec, error);
    free(fields);
    if (made)
        made->blend = blend_rows;
    return made;
}

rf_source *rfi_batch_mix(rf_source *source, const batch_mix_request *request, rf_error *error)
{
    mix_stage *s = calloc(1, sizeof *s + request->image_count * sizeof *s->images);
    rf_source *made = NULL;

    if (!s) {
        rfi_error_no_memory(error);
        return NULL;
    }
    if (configure(s, source, request, error) == RF_OK)
        made = publish(s, source, error);
    if (!made)
        destroy(s);
    return made;
}
