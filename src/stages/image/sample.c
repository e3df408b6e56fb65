/*
 * Each view's recipe is drawn once the first image's size is known, which for an encoded one is before any of it is
 * decoded. So the decoder is asked only for what the views show. Boxes and masks then take the same steps.
 */
#include "stages/image/sample.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/number.h"
#include "stages/image/drawn.h"
#include "stages/image/encoded.h"
#include "stages/image/render.h"
#include "stages/stages.h"

/* A worker keeps its memory for the next image, unless one giant has made it this large. */
#define MOST_BYTES_KEPT (64 * MIB)

/* A mix has an augmenter for each of its sources, so only the first few of a process keep any. */
enum { MOST_KEEPERS = 16 };
static atomic_uint open_augmenters;

struct augmenter {
    decoding decoding; /* first, so that the decoder's callbacks can find the rest */
    const augment_plan *plan;
    renderer renderer;
    bytes pixels, scan, turned_steps;
    canvas mask_values, kept_masks;
    bool keeps_memory;

    /* Of the sample in hand. */
    decode_settings settings;
    drawn_sample drawn;
    unsigned orientation;
    bool like_a_mask;   /* the image that was decoded last */
    size_t likely_mask; /* a field that was, or SIZE_MAX */
    bool has_colours;   /* some image was not */
    drawn_view views[];
};

static rf_status draw_for_header(decoding *d, const image_header *header, rf_error *error)
{
    augmenter *a = (augmenter *)d;

    a->orientation = a->settings.exif ? header->orientation : 1;
    a->like_a_mask = header->like_a_mask;

    const bool transposed = orientation_transposes(a->orientation);
    const uint32_t size[AXES] = {header->size[ACROSS ^ transposed], header->size[DOWN ^ transposed]};
    return rfi_drawn_for_size(&a->drawn, size, a->settings.max_pixels, error);
}

static rf_status choose_region(decoding *d, const image_header *header, rf_error *error)
{
    augmenter *a = (augmenter *)d;

    RETURN_ON_ERROR(draw_for_header(d, header, error));
    d->wanted = rfi_drawn_place(&a->drawn, header, a->orientation, a->settings.full_decode);
    return RF_OK;
}

static uint32_t side_of(int64_t dimension)
{
    return dimension <= UINT32_MAX ? (uint32_t)dimension : 0;
}

static rf_status load_array(augmenter *a, const input_field *field, const int64_t *shape, rf_error *error)
{
    decoding *d = &a->decoding;
    const int64_t *sides = shape + field->channels_first;
    const pixel_array array = {
        d->data, {side_of(sides[1]), side_of(sides[0])}, a->plan->channels, field->channels_first};
    const image_header header = {.size = {array.size[ACROSS], array.size[DOWN]}, .orientation = 1, .most_reduction = 1};

    RETURN_ON_ERROR(choose_region(d, &header, error));
    return rfi_raster_of_array(&d->pixels, &a->pixels, &array, &d->wanted, a->renderer.cpu, error);
}

static rf_status write_view(augmenter *a, size_t index, rf_sample *out, size_t field, rf_error *error)
{
    const drawn_view *v = &a->views[index];
    const decoding *d = &a->decoding;
    const uint32_t *size = final_size(&a->drawn, v);
    const bool first = a->plan->channels_first;
    output to = {.form = &a->plan->views[index].form, .size = {size[ACROSS], size[DOWN]}};
    int64_t shape[3];

    shape[first ? 0 : 2] = to.form->channels;
    shape[first] = size[DOWN];
    shape[first + 1] = size[ACROSS];
    to.data = rf_sample_reshape(out, field, shape);
    if (!to.data)
        return rfi_error_no_memory(error);

    render_job job = {d->pixels, a->plan->channels, &v->view, steps_of(v), step_count(v)};
    job.pixels.first += (v->view.region.low[DOWN] - d->wanted.low[DOWN]) * job.pixels.stride;
    job.pixels.first += (size_t)(v->view.region.low[ACROSS] - d->wanted.low[ACROSS]) * PIXEL_SIZE;
    return rfi_render(&a->renderer, &job, &to, error);
}

/* A file with one value a pixel is taken for a mask if its name says so, or if it is to move with a colour image. */
static rf_status check_for_mask(augmenter *a, size_t index, rf_error *error)
{
    const field_use *use = &a->plan->inputs[index].use;

    a->has_colours |= !a->like_a_mask;
    if (a->like_a_mask && use->unsure)
        a->likely_mask = index;
    if (a->likely_mask == SIZE_MAX || a->decoding.may_be_mask)
        return RF_OK;

    const input_field *likely = &a->plan->inputs[a->likely_mask];
    if (!likely->use.named_as_mask && (a->plan->plain || !a->has_colours))
        return RF_OK;
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "`%s` is stored with one value a pixel, as a mask is, and as an image it would lose them; name "
                        "it in `masks`, or if it is an image, in augment's `images`",
                        likely->name);
}

static rf_status write_image(augmenter *a, const rf_sample *in, size_t index, rf_sample *out, rf_error *error)
{
    const input_field *field = &a->plan->inputs[index];

    a->decoding.choose = choose_region;
    if (field->encoded)
        RETURN_ON_ERROR(rfi_image_decode(&a->decoding, error));
    else
        RETURN_ON_ERROR(load_array(a, field, rf_sample_shape(in, index), error));
    RETURN_ON_ERROR(check_for_mask(a, index, error));
    for (size_t i = 0; i < a->plan->view_count; i++)
        RETURN_ON_ERROR(write_view(a, i, out, field->output + i, error));
    return RF_OK;
}

static rf_status write_boxes(augmenter *a, const rf_sample *in, size_t index, rf_sample *out, rf_error *error)
{
    const box_format format = a->plan->box_format;

    if (!a->drawn.size[ACROSS])
        return rf_error_set(error, RF_ERR_SAMPLE, "the sample has no image for its boxes to move with");
    for (size_t i = 0; i < a->plan->view_count; i++) {
        drawn_view *v = &a->views[i];

        RETURN_ON_ERROR(rfi_boxes_move(&v->boxes, in, index, format, a->drawn.size, steps_of(v), step_count(v), error));
        RETURN_ON_ERROR(rfi_boxes_write(&v->boxes, format, out, a->plan->inputs[index].output + i, error));
    }
    return RF_OK;
}

static rf_status write_box_labels(augmenter *a, const rf_sample *in, size_t index, rf_sample *out, rf_error *error)
{
    const size_t first = a->plan->inputs[index].output;

    for (size_t i = 0; i < a->plan->view_count; i++)
        RETURN_ON_ERROR(rfi_box_labels_write(&a->views[i].boxes, in, index, out, first + i, error));
    return RF_OK;
}

static rf_status load_mask(augmenter *a, const input_field *field, const int64_t *shape, mask *m, rf_error *error)
{
    if (!field->encoded) {
        a->orientation = 1;
        *m = rfi_mask_of_array(field->masks, a->decoding.data, shape);
        if (m->values.count == 0 && a->drawn.size[ACROSS]) /* an empty stack may have any size */
            return RF_OK;
        return rfi_drawn_for_size(&a->drawn, m->values.size, a->settings.max_pixels, error);
    }
    a->decoding.choose = draw_for_header;
    RETURN_ON_ERROR(rfi_image_decode_values(&a->decoding, &a->mask_values, error));
    m->values = a->mask_values.now;
    m->dtype = m->values.element_size == 1 ? RF_UINT8 : RF_UINT16;
    return RF_OK;
}

/* The view's steps, after the one that turns the mask upright. */
static const bytes *steps_for_mask(augmenter *a, const drawn_view *v)
{
    if (a->orientation == 1)
        return &v->steps;

    const step turn = rfi_upright_step(a->drawn.size, a->orientation);
    if (!rfi_bytes_assign(&a->turned_steps, &turn, sizeof turn))
        return NULL;
    return rfi_bytes_append(&a->turned_steps, v->steps.data, v->steps.size) ? &a->turned_steps : NULL;
}

static rf_status write_mask_view(augmenter *a, const input_field *field, mask m, size_t index, rf_sample *out,
                                 rf_error *error)
{
    const drawn_view *v = &a->views[index];
    const mask_type *type = &field->masks[index];
    const bytes *steps = steps_for_mask(a, v);
    int64_t shape[RF_MAX_DIMS];

    if (field->use.per_box) {
        RETURN_ON_ERROR(rfi_boxes_keep_planes(&v->boxes, &m.values, &a->kept_masks, error));
        m.values = a->kept_masks.now;
    }
    rfi_mask_shape(type, &m, final_size(&a->drawn, v), shape);

    void *to = rf_sample_reshape(out, field->output + index, shape);
    if (!to || !steps)
        return rfi_error_no_memory(error);
    return rfi_mask_render(type, &m, (const step *)steps->data, steps->size / sizeof(step), &a->renderer.canvas, to,
                           error);
}

static rf_status write_mask(augmenter *a, const rf_sample *in, size_t index, rf_sample *out, rf_error *error)
{
    const input_field *field = &a->plan->inputs[index];
    mask m;

    RETURN_ON_ERROR(load_mask(a, field, rf_sample_shape(in, index), &m, error));
    for (size_t i = 0; i < a->plan->view_count; i++)
        RETURN_ON_ERROR(write_mask_view(a, field, m, i, out, error));
    return RF_OK;
}

/* In floats a null image would be all NaN, so only open() hands one on, as it promises to. */
static rf_status write_nulls(augmenter *a, const rf_sample *in, size_t index, rf_sample *out, rf_error *error)
{
    const input_field *field = &a->plan->inputs[index];
    const bool has_pixels = field->use.role == ROLE_IMAGE || field->use.role == ROLE_MASK;

    if (has_pixels && field->use.own_path != SIZE_MAX && !rf_sample_is_null(in, field->use.own_path))
        return rfi_stage_refuse_unread(error);
    if (has_pixels && !a->plan->path)
        return rf_error_set(error, RF_ERR_SAMPLE,
                            "the sample has none; skip or filter out such samples, or if a tar's images have several "
                            "endings, make them one field with open()'s `fields`, as in [\"jpg;png\", \"cls\"]");
    for (size_t i = 0; i < a->plan->view_count; i++)
        if (rf_sample_set_null(out, field->output + i) != RF_OK)
            return rfi_error_no_memory(error);
    return RF_OK;
}

static rf_status pass_field(const augment_plan *plan, const rf_sample *in, size_t index, rf_sample *out)
{
    const input_field *field = &plan->inputs[index];
    rf_error cause;
    size_t size;

    if (field->use.unsure && plan->moves_pixels) {
        const char *text = rf_sample_value(in, index, &size);

        if (rfi_augment_check_json(field, text, size, &cause) != RF_OK)
            return rf_sample_set_error(out, &cause);
    }
    return rf_sample_copy(out, field->output, in, index);
}

static rf_status write_field(augmenter *a, const rf_sample *in, size_t index, rf_sample *out)
{
    static rf_status (*const writers[])(augmenter *, const rf_sample *, size_t, rf_sample *, rf_error *) = {
        [ROLE_IMAGE] = write_image,
        [ROLE_BOXES] = write_boxes,
        [ROLE_BOX_LABELS] = write_box_labels,
        [ROLE_MASK] = write_mask,
    };
    const input_field *field = &a->plan->inputs[index];
    rf_error cause;

    if (field->use.role == ROLE_PASS)
        return pass_field(a->plan, in, index, out);

    const bool null = rf_sample_is_null(in, index);
    const encoded_image value = rfi_encoded_read(a->plan, in, index);
    if (field->use.role == ROLE_POSTPONE)
        return null ? rf_sample_set_null(out, field->output) : rfi_encoded_hand_on(&value, out, field->output);
    a->decoding.data = value.data;
    a->decoding.size = value.size;
    a->settings = value.settings;
    if ((null ? write_nulls : writers[field->use.role])(a, in, index, out, &cause) == RF_OK)
        return RF_OK;
    return rf_sample_fail(out, cause.status, "%.*s%sfield `%s`: %s", (int)value.place_size, value.place,
                          value.place_size ? ": " : "", field->name, cause.message);
}

static void free_memory(augmenter *a)
{
    rfi_renderer_free(&a->renderer);
    rfi_bytes_free(&a->pixels);
    rfi_bytes_free(&a->scan);
    rfi_canvas_free(&a->mask_values);
    rfi_canvas_free(&a->kept_masks);
}

static size_t memory_kept(const augmenter *a)
{
    return a->pixels.capacity + a->scan.capacity + rfi_canvas_capacity(&a->renderer.canvas) +
           rfi_canvas_capacity(&a->mask_values) + rfi_canvas_capacity(&a->kept_masks);
}

rf_status rfi_augmenter_run(void *context, const rf_sample *in, rf_sample *out)
{
    augmenter *a = context;
    rf_status status = RF_OK;

    a->drawn.size[ACROSS] = 0;
    a->likely_mask = SIZE_MAX;
    a->has_colours = false;
    for (size_t i = 0; i < a->plan->view_count; i++) {
        a->views[i].key = rf_sample_random(out);
        a->views[i].boxes.given = a->views[i].boxes.kept = 0;
    }
    for (size_t i = 0; status == RF_OK && i < a->plan->order_count; i++)
        status = write_field(a, in, a->plan->order[i], out);
    if (!a->keeps_memory || memory_kept(a) > MOST_BYTES_KEPT)
        free_memory(a);
    return status;
}

augmenter *rfi_augmenter_new(const augment_plan *plan, const rf_worker *worker)
{
    augmenter *a = calloc(1, sizeof *a + plan->view_count * sizeof *a->views);

    if (!a)
        return NULL;
    a->decoding = (decoding){.memory = &a->pixels, .scan_memory = &a->scan};
    a->decoding.may_be_mask = worker->verifying && plan->plain; /* nothing has said that these are images */
    a->plan = plan;
    a->drawn = (drawn_sample){.plan = plan, .views = a->views};
    a->renderer.cpu = cpu_best();
    a->keeps_memory = atomic_fetch_add(&open_augmenters, 1) < MOST_KEEPERS;
    return a;
}

void rfi_augmenter_free(augmenter *a)
{
    atomic_fetch_sub(&open_augmenters, 1);
    free_memory(a);
    rfi_bytes_free(&a->turned_steps);
    for (size_t i = 0; i < a->plan->view_count; i++) {
        rfi_bytes_free(&a->views[i].steps);
        rfi_boxes_free(&a->views[i].boxes);
    }
    free(a);
}
