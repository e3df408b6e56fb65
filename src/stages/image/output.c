#include "stages/image/output.h"

#include "base/element.h"
#include "base/number.h"

enum { RUN_PIXELS = 40 * PATTERN_SIZE }; /* what is converted at a time, so that it stays in the first cache */

static size_t plane_count(const pixel_form *form)
{
    return form->channels_first ? form->channels : 1;
}

static bool fill_halves(pixel_form *form)
{
    bool fits = true;

    for (unsigned channel = 0; channel < form->channels; channel++) {
        for (unsigned level = 0; level < 256; level++) {
            const cell_number value = number_of_float(form_value(form, channel, (float)level));

            fits &= rfi_element_store(value, form->dtype, &form->halves[channel][level]);
        }
    }
    return fits;
}

bool rfi_form_init(pixel_form *form, const value_scale *scale, unsigned channels, bool channels_first)
{
    *form =
        (pixel_form){.dtype = scale->dtype, .channels = channels, .channels_first = channels_first || channels == 1};
    for (size_t plane = 0; plane < plane_count(form); plane++) {
        for (size_t i = 0; i < PATTERN_SIZE; i++) {
            const size_t channel = form->channels_first ? plane : i % channels;

            form->scalings[plane].offset[i] = (float)scale->offset[channel];
            form->scalings[plane].factor[i] = (float)(1 / scale->divisor[channel]);
        }
    }
    return rf_dtype_size(form->dtype) != sizeof(uint16_t) || fill_halves(form);
}

const pixel_form *rfi_form_of_planes(size_t channels)
{
    static const pixel_form grey = {.dtype = RF_UINT8, .channels = 1, .channels_first = true};
    static const pixel_form colour = {.dtype = RF_UINT8, .channels = 3, .channels_first = true};

    return channels == 1 ? &grey : &colour;
}

static void look_up_plane(const uint16_t *halves, const unsigned char *levels, size_t count, uint16_t *restrict to)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        to[i] = halves[levels[i]];
}

static void look_up_pixels(const pixel_form *form, const unsigned char *levels, size_t count, uint16_t *restrict to)
{
    for (size_t i = 0; i < count; i += 3) {
        to[i] = form->halves[0][levels[i]];
        to[i + 1] = form->halves[1][levels[i + 1]];
        to[i + 2] = form->halves[2][levels[i + 2]];
    }
}

/* Writes `count` levels of one plane, from the image's value number `at` on. */
static void write_levels(const output *out, size_t plane, size_t at, const unsigned char *levels, size_t count,
                         const kernels *k)
{
    const pixel_form *form = out->form;

    if (form->dtype == RF_FLOAT32)
        k->scale(levels, count, &form->scalings[plane], (float *)out->data + at);
    else if (form->dtype == RF_UINT8)
        memcpy((unsigned char *)out->data + at, levels, count);
    else if (form->channels_first)
        look_up_plane(form->halves[plane], levels, count, (uint16_t *)out->data + at);
    else
        look_up_pixels(form, levels, count, (uint16_t *)out->data + at);
}

static size_t pixel_count(const output *out)
{
    return (size_t)out->size[ACROSS] * out->size[DOWN];
}

static void write_run(const output *out, size_t at, const unsigned char *pixels, size_t count, const kernels *k)
{
    const pixel_form *form = out->form;
    const size_t each = form->channels_first ? 1 : form->channels;
    const bool direct = form->dtype == RF_UINT8;
    unsigned char spare[RUN_PIXELS * MOST_CHANNELS];

    for (unsigned plane = 0; plane < plane_count(form); plane++) {
        const size_t first = (plane * pixel_count(out) + at) * each;
        unsigned char *levels = direct ? (unsigned char *)out->data + first : spare;

        if (form->channels_first)
            k->pick_channel(pixels, count, plane, levels);
        else
            k->pack_rgb(pixels, count, levels);
        if (!direct)
            write_levels(out, plane, first, levels, count * each, k);
    }
}

void rfi_output_pixels(const output *out, size_t at, const unsigned char *pixels, size_t count, const kernels *k)
{
    for (size_t done = 0; done < count; done += RUN_PIXELS)
        write_run(out, at + done, pixels + done * PIXEL_SIZE, min_u64(RUN_PIXELS, count - done), k);
}

void rfi_output_planes(const output *out, const planes *from, const kernels *k)
{
    const size_t count = pixel_count(out);
    unsigned char pixels[RUN_PIXELS * PIXEL_SIZE];

    if (out->form->channels_first) {
        for (size_t plane = 0; plane < from->count; plane++)
            write_levels(out, plane, plane * count, plane_at(from, plane), count, k);
        return;
    }
    for (size_t at = 0; at < count; at += RUN_PIXELS) {
        const size_t run = min_u64(RUN_PIXELS, count - at);

        k->join_planes(from->data + at, count, run, pixels);
        write_run(out, at, pixels, run, k);
    }
}
