/* The filters are Pillow's BILINEAR and BICUBIC, which torchvision's antialiased ones follow. */
#include "stages/image/resample.h"

#include <string.h>

#include "base/error.h"
#include "base/number.h"

/* Of the cubic, as in PyTorch. */
#define ANTIALIASED_SLOPE (-0.5)
#define ALIASED_SLOPE (-0.75)

void rfi_resampler_free(resampler *r)
{
    rfi_bytes_free(&r->filters[ACROSS]);
    rfi_bytes_free(&r->filters[DOWN]);
    rfi_bytes_free(&r->heights);
    rfi_bytes_free(&r->rows);
    rfi_bytes_free(&r->between);
    rfi_bytes_free(&r->turned);
}

static double triangle(double distance, double reach)
{
    return distance < reach ? reach - distance : 0;
}

/* Keys's cubic, which reaches to 2. Each product is its own statement, so that no compiler fuses it. */
static double cubic(double x, double slope)
{
    if (x >= 2)
        return 0;
    if (x >= 1)
        return slope * (x - 1) * (x - 2) * (x - 2);

    const double steep = (slope + 2) * x;
    const double fall = (steep - (slope + 3)) * x * x;
    return fall + 1;
}

/* Without antialiasing, PyTorch gives the taps beyond an edge to the pixel on it. The edge is this far away. */
static double height_beyond(double distance)
{
    return cubic(distance + 0.5, ALIASED_SLOPE) + cubic(distance + 1.5, ALIASED_SLOPE);
}

/* Writes the filter's height at each of `count` input pixels from `first` on, and adds them up. */
static double measure(const view *v, uint32_t first, uint32_t count, double centre, double reach, double *heights)
{
    const double slope = v->antialias ? ANTIALIASED_SLOPE : ALIASED_SLOPE;
    const double unit = 2 / reach;
    double total = 0;

    for (uint32_t i = 0; i < count; i++) {
        const double distance = fabs(first + i + 0.5 - centre);

        heights[i] = v->bicubic ? cubic(distance * unit, slope) : triangle(distance, reach);
        total += heights[i];
    }
    return total;
}

/* Rounding the running sum, and not each weight, keeps a flat colour exact however many taps there are. */
static void weigh(filter *f, const view *v, const view_axis *a, size_t i, double *heights)
{
    const double centre = axis_centre(a, i), reach = view_reach(v, a);
    const uint32_t first = axis_first(a, centre, reach), count = axis_end(a, centre, reach) - first;
    double total = measure(v, first, count, centre, reach, heights);
    double sum = 0;
    int given = 0;

    if (v->bicubic && !v->antialias) {
        const double before = height_beyond(centre - a->low), after = height_beyond(a->high - centre);

        heights[0] += before;
        heights[count - 1] += after;
        total += before + after;
    }
    f->first[i] = first;
    for (uint32_t tap = 0; tap < count; tap++) {
        sum += heights[tap];

        const int due = (int)(sum * WEIGHT_ONE / total + (sum < 0 ? -0.5 : 0.5));
        *filter_weight(f, i, tap) = (int16_t)(due - given);
        if (due != given)
            f->taps[i] = tap + 1;
        given = due;
    }
}

static rf_status make_filter(filter *f, resampler *r, const view *v, int axis, rf_error *error)
{
    const view_axis *a = &v->axes[axis];
    const size_t count = align_up(a->count, BLOCK_PIXELS);
    const size_t most_taps = align_up((size_t)(2 * view_reach(v, a)) + 2, GROUP_TAPS);
    const size_t size = count * (2 * sizeof(uint32_t) + most_taps * sizeof(int16_t));

    if (!rfi_bytes_reserve(&r->filters[axis], size) || !rfi_bytes_reserve(&r->heights, most_taps * sizeof(double)))
        return rfi_error_no_memory(error);

    uint32_t *numbers = memset(r->filters[axis].data, 0, size);
    *f = (filter){
        .count = count, .first = numbers, .taps = numbers + count, .weights = (int16_t *)(numbers + 2 * count)};
    for (size_t i = 0; i < a->count; i++) {
        weigh(f, v, a, i, (double *)r->heights.data);
        f->groups = max_u64(f->groups, divide_up(f->taps[i], GROUP_TAPS));
    }
    return RF_OK;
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

/* Taps that weigh nothing are read all the same, and may lie this far past the end of the row. */
static size_t overrun_of(const filter *across)
{
    return across->groups * GROUP_TAPS * PIXEL_SIZE;
}

/*
 * Pillow and PyTorch go across first, and round to levels between the passes. The other order is quicker and as right,
 * but differs in one pixel out of seven, which is enough to change 2% of a pretrained model's predictions. The bilinear
 * filter keeps that order, since open()'s pixels must not change. So does a strip that would be vast between the
 * passes.
 */
static bool goes_across_first(const view *v)
{
    const view_axis *x = &v->axes[ACROSS], *y = &v->axes[DOWN];

    return v->bicubic && (fabs(x->step) >= 0.25 || fabs(y->step) <= 4);
}

/* Replaces the pixels with ones of the output's width. `spare` has room for a row and its overrun. */
static rf_status blend_all_columns(resampler *r, raster *pixels, const view *v, const filter *across,
                                   unsigned char *spare, const kernels *k, rf_error *error)
{
    const raster from = *pixels;

    RETURN_ON_ERROR(rfi_raster_reserve(pixels, &r->between, across->count, v->axes[DOWN].high, error));
    for (size_t y = 0; y < v->axes[DOWN].high; y++) {
        const unsigned char *row = from.first + y * from.stride;

        if (overrun_of(across) > ROW_SLACK)
            row = memcpy(spare, row, (size_t)v->axes[ACROSS].high * PIXEL_SIZE);
        k->blend_columns(row, across, pixels->first + y * pixels->stride);
    }
    return RF_OK;
}

static rf_status blend(resampler *r, raster from, const view *v, const output *out, const kernels *k, rf_error *error)
{
    const view_axis *x = &v->axes[ACROSS];
    const bool across_first = goes_across_first(v);
    filter across = {0}, down = {0};

    RETURN_ON_ERROR(make_filter(&across, r, v, ACROSS, error));
    RETURN_ON_ERROR(make_filter(&down, r, v, DOWN, error));

    const size_t tall_size = align_up((size_t)x->high * PIXEL_SIZE + overrun_of(&across) + ROW_SLACK, CACHE_LINE);
    if (!rfi_bytes_reserve(&r->rows, tall_size + across.count * PIXEL_SIZE + ROW_SLACK))
        return rfi_error_no_memory(error);

    unsigned char *blended = r->rows.data, *resized = blended + tall_size;
    if (across_first)
        RETURN_ON_ERROR(blend_all_columns(r, &from, v, &across, blended, k, error));
    for (size_t row = 0; row < v->axes[DOWN].count; row++) {
        if (across_first) {
            k->blend_rows(&from, x->count, &down, row, resized);
        } else {
            k->blend_rows(&from, x->high, &down, row, blended);
            k->blend_columns(blended, &across, resized);
        }
        rfi_output_pixels(out, row * x->count, resized, x->count, k);
    }
    return RF_OK;
}

/* The first of the input pixels that a plain axis shows. */
static size_t plain_start(const view_axis *a)
{
    return (size_t)a->origin - (a->step < 0 ? a->count : 0);
}

static rf_status copy(resampler *r, raster from, const view *v, const output *out, const kernels *k, rf_error *error)
{
    const view_axis *x = &v->axes[ACROSS], *y = &v->axes[DOWN];
    const unsigned char *corner = from.first + plain_start(y) * from.stride + plain_start(x) * PIXEL_SIZE;
    const size_t width = x->count, height = y->count;

    /* A small image's rows are too short to be worth a call each. */
    if (x->step > 0 && y->step > 0 && from.stride == width * PIXEL_SIZE) {
        rfi_output_pixels(out, 0, corner, width * height, k);
        return RF_OK;
    }
    if (!rfi_bytes_reserve(&r->rows, width * PIXEL_SIZE))
        return rfi_error_no_memory(error);
    for (size_t row = 0; row < height; row++) {
        const unsigned char *pixels = corner + (y->step < 0 ? height - 1 - row : row) * from.stride;

        if (x->step < 0) {
            k->mirror(pixels, width, r->rows.data);
            pixels = r->rows.data;
        }
        rfi_output_pixels(out, row * width, pixels, width, k);
    }
    return RF_OK;
}

rf_status rfi_resample(resampler *r, raster from, const view *v, const output *out, const kernels *k, rf_error *error)
{
    if (v->transposed)
        RETURN_ON_ERROR(transpose(&from, v, &r->turned, error));
    if (axis_is_plain(&v->axes[ACROSS]) && axis_is_plain(&v->axes[DOWN]))
        return copy(r, from, v, out, k, error);
    return blend(r, from, v, out, k, error);
}
