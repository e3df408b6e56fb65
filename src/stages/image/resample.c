/* The filter is Pillow's BILINEAR: a triangle that widens with the reduction, so that nothing aliases. */
#include "stages/image/resample.h"

#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/number.h"

static size_t plane_count(const pixel_form *form)
{
    return form->channels_first ? form->channels : 1;
}

void rfi_resampler_init(resampler *r, const pixel_form *form, const kernels *k)
{
    *r = (resampler){.kernels = k, .form = *form};
    for (size_t plane = 0; plane < plane_count(form); plane++) {
        for (size_t i = 0; i < PATTERN_SIZE; i++) {
            const size_t channel = form->channels_first ? plane : i % form->channels;

            r->scalings[plane].offset[i] = (float)(255 * form->mean[channel]);
            r->scalings[plane].factor[i] = (float)(1 / (255 * form->std[channel]));
        }
    }
}

void rfi_resampler_free(resampler *r)
{
    rfi_bytes_free(&r->filters[ACROSS]);
    rfi_bytes_free(&r->filters[DOWN]);
    rfi_bytes_free(&r->rows);
    rfi_bytes_free(&r->turned);
}

static double triangle(uint32_t pixel, double centre, double reach)
{
    const double height = reach - fabs(pixel + 0.5 - centre);

    return height > 0 ? height : 0;
}

/* Rounding the running sum, and not each weight, keeps a flat colour exact however many taps there are. */
static void weigh(filter *f, const view_axis *a, size_t i)
{
    const double centre = axis_centre(a, i), reach = axis_reach(a);
    const uint32_t first = axis_first(a, centre), end = axis_end(a, centre);
    double total = 0, sum = 0;
    int given = 0;

    for (uint32_t pixel = first; pixel < end; pixel++)
        total += triangle(pixel, centre, reach);
    f->first[i] = first;
    for (uint32_t pixel = first; given < WEIGHT_ONE; pixel++) {
        sum += triangle(pixel, centre, reach);

        const int due = (int)(sum * WEIGHT_ONE / total + 0.5);
        *filter_weight(f, i, f->taps[i]++) = (int16_t)(due - given);
        given = due;
    }
}

static bool make_filter(filter *f, const view_axis *a, bytes *memory)
{
    const size_t count = align_up(a->count, BLOCK_PIXELS);
    const size_t most_groups = divide_up((size_t)(2 * axis_reach(a)) + 2, GROUP_TAPS);
    const size_t size = count * (2 * sizeof(uint32_t) + most_groups * GROUP_TAPS * sizeof(int16_t));

    if (!rfi_bytes_reserve(memory, size))
        return false;

    uint32_t *numbers = memset(memory->data, 0, size);
    *f = (filter){
        .count = count, .first = numbers, .taps = numbers + count, .weights = (int16_t *)(numbers + 2 * count)};
    for (size_t i = 0; i < a->count; i++) {
        weigh(f, a, i);
        f->groups = max_u64(f->groups, divide_up(f->taps[i], GROUP_TAPS));
    }
    return true;
}

static rf_status transpose(raster *pixels, const view *v, bytes *memory, rf_error *error)
{
    enum { BAND = 16 }; /* the pixels in a cache line */
    const size_t width = v->axes[ACROSS].high, height = v->axes[DOWN].high;
    const raster from = *pixels;
    const rf_status status = rfi_raster_reserve(pixels, memory, width, height, error);
    const raster to = *pixels;

    for (size_t band = 0; status == RF_OK && band < width; band += BAND)
        for (size_t y = 0; y < height; y++)
            for (size_t x = band; x < min_u64(band + BAND, width); x++)
                memcpy(to.first + y * to.stride + x * PIXEL_SIZE, from.first + x * from.stride + y * PIXEL_SIZE,
                       PIXEL_SIZE);
    return status;
}

/* ITU-R 601's weights, in Pillow's fixed point. */
static void pick_grey(const unsigned char *from, size_t width, unsigned char *to)
{
    for (size_t x = 0; x < width; x++, from += PIXEL_SIZE)
        to[x] = (unsigned char)((from[0] * 19595 + from[1] * 38470 + from[2] * 7471 + 0x8000) >> 16);
}

/* `spare` has room for the row. */
static void deliver_row(const resampler *r, const unsigned char *row, const view *v, size_t y, unsigned char *spare,
                        void *to)
{
    const pixel_form *form = &r->form;
    const size_t width = v->axes[ACROSS].count, count = form->channels_first ? width : width * form->channels;

    for (unsigned plane = 0; plane < plane_count(form); plane++) {
        const size_t at = ((size_t)plane * v->axes[DOWN].count + y) * count;
        unsigned char *values = form->floats ? spare : (unsigned char *)to + at;

        if (form->channels == 1)
            pick_grey(row, width, values);
        else if (form->channels_first)
            r->kernels->pick_channel(row, width, plane, values);
        else
            r->kernels->pack_rgb(row, width, values);
        if (form->floats)
            r->kernels->scale(values, count, &r->scalings[plane], (float *)to + at);
    }
}

/* At a step of one the output's pixels are the input's own. */
static bool is_plain_cut(const view_axis *a)
{
    return a->step == 1 && a->origin == floor(a->origin);
}

rf_status rfi_resample(resampler *r, raster from, const view *v, void *to, rf_error *error)
{
    const view_axis *x = &v->axes[ACROSS], *y = &v->axes[DOWN];
    filter across, down;

    if (v->transposed && transpose(&from, v, &r->turned, error) != RF_OK)
        return RF_ERR_MEMORY;
    if (!make_filter(&across, x, &r->filters[ACROSS]) || !make_filter(&down, y, &r->filters[DOWN]))
        return rfi_error_no_memory(error);

    /* Taps that weigh nothing are read all the same, and may lie past the end of the row. */
    const size_t tall_size = align_up((x->high + across.groups * GROUP_TAPS) * PIXEL_SIZE + ROW_SLACK, CACHE_LINE);
    const size_t wide_size = across.count * PIXEL_SIZE;
    if (!rfi_bytes_reserve(&r->rows, tall_size + 2 * wide_size))
        return rfi_error_no_memory(error);

    unsigned char *blended = r->rows.data, *resized = blended + tall_size, *spare = resized + wide_size;
    const bool plain = is_plain_cut(x) && is_plain_cut(y);
    for (size_t row = 0; row < y->count; row++) {
        if (!plain) {
            r->kernels->blend_rows(&from, x->high, &down, row, blended);
            r->kernels->blend_columns(blended, &across, resized);
        }
        deliver_row(
            r, plain ? from.first + ((size_t)y->origin + row) * from.stride + (size_t)x->origin * PIXEL_SIZE : resized,
            v, row, spare, to);
    }
    return RF_OK;
}
