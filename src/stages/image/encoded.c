/*
 * An image whose decoding is postponed may pass through a zip, a mix or a select. With its place and its settings in
 * the same value, none of those needs to know.
 */
#include "stages/image/encoded.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "stages/image/postpone.h"

/* The place follows it, and then the image. */
typedef struct {
    uint64_t max_pixels;
    uint32_t place_size;
    uint16_t exif, full_decode;
} envelope;

static void open_envelope(encoded_image *image)
{
    envelope e;

    memcpy(&e, image->data, sizeof e);
    image->place = (const char *)image->data + sizeof e;
    image->place_size = e.place_size;
    image->data += sizeof e + e.place_size;
    image->size -= sizeof e + e.place_size;
    image->settings.exif |= e.exif;
    image->settings.full_decode |= e.full_decode;
    if (!image->settings.max_pixels)
        image->settings.max_pixels = e.max_pixels;
}

encoded_image rfi_encoded_read(const augment_plan *plan, const rf_sample *in, size_t field)
{
    const field_use *use = &plan->inputs[field].use;
    encoded_image image = {.settings = plan->decoding, .place = ""};

    if (use->place != SIZE_MAX && !rf_sample_is_null(in, use->place)) {
        image.place = rf_sample_value(in, use->place, &image.place_size);
    } else if (plan->path) {
        image.place = plan->path;
        image.place_size = strlen(plan->path);
    }
    image.data = rf_sample_value(in, field, &image.size);
    if (use->postponed && image.size >= sizeof(envelope))
        open_envelope(&image);
    if (!image.settings.max_pixels)
        image.settings.max_pixels = PILLOW_PIXEL_LIMIT;
    return image;
}

rf_status rfi_encoded_hand_on(const encoded_image *image, rf_sample *out, size_t field)
{
    const decode_settings *s = &image->settings;
    const envelope e = {s->max_pixels, (uint32_t)image->place_size, s->exif, s->full_decode};
    unsigned char *to = rf_sample_resize(out, field, sizeof e + e.place_size + image->size);

    if (!to)
        return RF_ERR_MEMORY;
    to = mempcpy(to, &e, sizeof e);
    if (e.place_size)
        to = mempcpy(to, image->place, e.place_size);
    if (image->size)
        memcpy(to, image->data, image->size);
    return RF_OK;
}

/* The field that open()'s decoding makes this output of, or NULL. */
static const input_field *input_for(const augment_plan *plan, size_t field)
{
    for (size_t i = 0; plan && plan->path && i < plan->input_count; i++)
        if (plan->inputs[i].output == field && plan->inputs[i].use.role != ROLE_DROP)
            return &plan->inputs[i];
    return NULL;
}

bool rfi_decodes_plainly(const rf_source *source, size_t field)
{
    const augment_plan *plan = rfi_augment_plan_of(source);
    const input_field *in = input_for(plan, field);

    return in && plan->plain && in->use.role == ROLE_IMAGE;
}

rf_source *rfi_decoding_postponed(rf_source *transform, rf_source *inner, const bool *fields, rf_error *error)
{
    const augment_plan *old = rfi_augment_plan_of(transform);
    const augment_request request = {.layout = LAYOUT_HWC, .decoding = old->decoding, .path = old->path};
    field_use *uses = calloc(old->input_count, sizeof *uses);

    if (!uses) {
        rfi_error_no_memory(error);
        return NULL;
    }
    for (size_t i = 0; i < old->input_count; i++) {
        uses[i] = old->inputs[i].use;
        if (uses[i].role == ROLE_IMAGE && fields[old->inputs[i].output])
            uses[i].role = ROLE_POSTPONE;
    }

    rf_source *made = rfi_augment_publish(inner, rfi_augment_plan(inner, uses, &request, error), error);
    free(uses);
    return made;
}
