/* Affine warps. Nearest and bilinear follow torchvision's tensors. They have no bicubic, so that follows Pillow. */
#include "stages/image/geometry/warp.h"

#include "base/element.h"
#include "base/error.h"
#include "base/number.h"

bool rfi_warp_is_shift(const step *warp, int64_t *shift)
{
    /* A matrix made of sines and cosines is a little off. This much is a thousandth of a pixel in a million. */
    const double tolerance = 1e-9;

    for (int axis = 0; axis < AXES; axis++) {
        const double *row = warp->warp.inverse[axis];
        const double whole = round(row[2]);
        const double off = fabs(row[axis] - 1) + fabs(row[1 - axis]) + fabs(row[2] - whole);

        if (!(off < tolerance && fabs(whole) <= UINT32_MAX))
            return false;
        shift[axis] = (int64_t)whole;
    }
    return true;
}

/* ---- Places ---------------------------------------------------------------------------------------------------- */

/* Pixels count from the middle of the output, and places from -1 to 1 across the input. */
static void scale_from_middle(float *to, uint32_t count, double factor, float half_side)
{
    const float scaled = (float)factor / half_side;

    for (uint32_t i = 0; i < count; i++)
        to[i] = (float)(i + 0.5 - count / 2.0) * scaled;
}

static void plan_axis(warp_axis *a, float *tables, const double *row, uint32_t side, const uint32_t *size)
{
    const double middle = row[0] * (size[ACROSS] / 2.0) + row[1] * (size[DOWN] / 2.0) + row[2];

    a->side = (float)side;
    a->half_side = a->side / 2;
    a->offset = (float)(middle - side / 2.0) / a->half_side;
    a->by_column = tables;
    a->by_row = tables + size[ACROSS];
    scale_from_middle(a->by_column, size[ACROSS], row[0], a->half_side);
    scale_from_middle(a->by_row, size[DOWN], row[1], a->half_side);
}

/* The product has a statement of its own, so that no compiler fuses it with the next sum. NaN becomes -1. */
static inline float place_of(const warp_axis *a, size_t x, size_t y)
{
    const float scaled = (a->by_column[x] + a->by_row[y] + a->offset + 1) * a->half_side;
    const float place = scaled - 0.5F;
    const float above = place > -1 ? place : -1;

    return above < a->side ? above : a->side;
}

/* A tie goes to the even one. This is lrintf() without the call. */
static inline int64_t nearest_whole(float place)
{
    const double rounded = (double)place + 0x1.8p52;

    return (int64_t)(rounded - 0x1.8p52);
}

/* Counted in fractions of a pixel from the border's start. The limit is for sides that a float cannot hold. */
static inline uint64_t fixed_point(float place, uint32_t side)
{
    const float fractions = place * ONE + (BORDER * ONE + 0.5F);

    return min_u64((uint64_t)(int64_t)fractions, ((uint64_t)side + BORDER) * ONE);
}

/* ---- Nearest, for elements of any size ------------------------------------------------------------------------- */

static INLINE void warp_nearest_of(size_t size, const warping w)
{
    const size_t from_plane = plane_size(&w.from), to_plane = plane_size(&w.to);
    unsigned char *to = w.to.data;

    for (size_t y = 0; y < w.to.size[DOWN]; y++) {
        for (size_t x = 0; x < w.to.size[ACROSS]; x++, to += size) {
            const uint64_t column = (uint64_t)nearest_whole(place_of(&w.axes[ACROSS], x, y));
            const uint64_t row = (uint64_t)nearest_whole(place_of(&w.axes[DOWN], x, y));
            const size_t at = (row * w.from.size[ACROSS] + column) * size;

            if (column < w.from.size[ACROSS] && row < w.from.size[DOWN])
                for (size_t plane = 0; plane < w.from.count; plane++)
                    memcpy(to + plane * to_plane, w.from.data + plane * from_plane + at, size);
            else
                for (size_t plane = 0; plane < w.from.count; plane++)
                    memcpy(to + plane * to_plane, fill_of_plane(w.fill, plane), size);
        }
    }
}

static void warp_nearest(const warping *w)
{
    if (w->from.element_size == 1)
        warp_nearest_of(1, *w);
    else if (w->from.element_size == 2)
        warp_nearest_of(2, *w);
    else if (w->from.element_size == 4)
        warp_nearest_of(4, *w);
    else
        warp_nearest_of(8, *w);
}

/* ---- The bordered input ---------------------------------------------------------------------------------------- */

static void interleave(const warping *w)
{
    for (size_t y = 0; y < w->from.size[DOWN]; y++) {
        const unsigned char *red = channel_row(&w->from, 0, y);
        const unsigned char *green = channel_row(&w->from, 1, y);
        const unsigned char *blue = channel_row(&w->from, 2, y);
        unsigned char *to = bordered_at(w, BORDER, BORDER + y);

        for (size_t x = 0; x < w->from.size[ACROSS]; x++, to += PIXEL_SIZE)
            memcpy(to, (unsigned char[]){red[x], green[x], blue[x], ONE}, PIXEL_SIZE);
    }
}

/* Nearest finds the fill there, bilinear finds zeros, and bicubic finds the input's edge again. */
static void draw_border(const warping *w)
{
    const size_t end[AXES] = {BORDER + (size_t)w->from.size[ACROSS], BORDER + (size_t)w->from.size[DOWN]};
    const size_t row_size = w->stride * PIXEL_SIZE;
    const bool repeats = w->interpolation == BICUBIC;
    unsigned char outside[PIXEL_SIZE] = {0};

    if (w->interpolation == NEAREST)
        for (size_t channel = 0; channel < w->from.count; channel++)
            outside[channel] = *fill_of_plane(w->fill, channel);
    for (size_t y = BORDER; y < end[DOWN]; y++) {
        const unsigned char *left = repeats ? bordered_at(w, BORDER, y) : outside;
        const unsigned char *right = repeats ? bordered_at(w, end[ACROSS] - 1, y) : outside;

        for (size_t i = 0; i < BORDER; i++) {
            memcpy(bordered_at(w, i, y), left, PIXEL_SIZE);
            memcpy(bordered_at(w, end[ACROSS] + i, y), right, PIXEL_SIZE);
        }
    }
    for (size_t i = 0; i < BORDER; i++) {
        if (repeats) {
            memcpy(bordered_at(w, 0, i), bordered_at(w, 0, BORDER), row_size);
            memcpy(bordered_at(w, 0, end[DOWN] + i), bordered_at(w, 0, end[DOWN] - 1), row_size);
        } else {
            rfi_element_fill(bordered_at(w, 0, i), row_size, outside, PIXEL_SIZE);
            rfi_element_fill(bordered_at(w, 0, end[DOWN] + i), row_size, outside, PIXEL_SIZE);
        }
    }
}

/* ---- Blending -------------------------------------------------------------------------------------------------- */

/* The sums are negative, as in AVX2, where a weight's byte can hold -ONE but not ONE. */
static inline int bilinear_level(const unsigned char *tap, size_t row_size, int right, int down)
{
    const int upper = (right - ONE) * tap[0] - right * tap[PIXEL_SIZE];
    const int lower = (right - ONE) * tap[row_size] - right * tap[row_size + PIXEL_SIZE];
    const int between = upper + (((lower - upper) * down + ONE / 2) >> FRACTION_BITS);

    return (ONE / 2 - between) >> FRACTION_BITS;
}

/* torchvision blends the edge with zeros. If it is given a fill, it then fades to that by the same weights. */
static inline void blend_bilinear(const warping *w, uint64_t across, uint64_t down, unsigned char *pixel)
{
    const unsigned char *tap = bordered_at(w, across / ONE, down / ONE);
    const size_t row_size = w->stride * PIXEL_SIZE;
    const int right = (int)(across % ONE), lower = (int)(down % ONE);
    const int cover = w->fades ? bilinear_level(tap + MOST_CHANNELS, row_size, right, lower) : ONE;

    for (size_t channel = 0; channel < w->from.count; channel++) {
        const int level = bilinear_level(tap + channel, row_size, right, lower);
        const int fill = w->fill->bytes[channel];

        pixel[channel] = (unsigned char)(fill + (((level - fill) * cover + ONE / 2) >> FRACTION_BITS));
    }
}

/* Pillow's warps use the cubic with a = -1, which is sharper than that of its resizes. */
static inline void cubic_weights(int past, int *weights)
{
    const int short_of = ONE - past;
    const int before = (past * short_of * short_of + ONE * ONE / 2) >> 2 * FRACTION_BITS;
    const int after = (past * short_of * past + ONE * ONE / 2) >> 2 * FRACTION_BITS;

    weights[0] = -before;
    weights[1] = short_of + before;
    weights[2] = past + after;
    weights[3] = -after;
}

/* Pillow cuts the fraction off. */
static inline void blend_bicubic(const warping *w, uint64_t across, uint64_t down, unsigned char *pixel)
{
    int of_column[4], of_row[4];

    cubic_weights((int)(across % ONE), of_column);
    cubic_weights((int)(down % ONE), of_row);
    for (size_t channel = 0; channel < w->from.count; channel++) {
        int sum = 0;

        for (size_t row = 0; row < 4; row++) {
            const unsigned char *tap = bordered_at(w, across / ONE - 1, down / ONE - 1 + row) + channel;
            const int left = of_column[0] * tap[0] + of_column[1] * tap[PIXEL_SIZE];
            const int right = of_column[2] * tap[2 * PIXEL_SIZE] + of_column[3] * tap[3 * PIXEL_SIZE];

            sum += of_row[row] * (left + right);
        }
        pixel[channel] = sum < 0 ? 0 : (unsigned char)min_u64((uint64_t)sum >> 2 * FRACTION_BITS, UINT8_MAX);
    }
}

static inline bool lies_within(const warp_axis *a, float place)
{
    return place >= -0.5F && place < a->side - 0.5F;
}

static void warp_blending(const warping *w)
{
    const size_t to_plane = plane_size(&w->to);
    unsigned char *to = w->to.data;

    for (size_t y = 0; y < w->to.size[DOWN]; y++) {
        for (size_t x = 0; x < w->to.size[ACROSS]; x++, to++) {
            const float place[AXES] = {place_of(&w->axes[ACROSS], x, y), place_of(&w->axes[DOWN], x, y)};
            const uint64_t across = fixed_point(place[ACROSS], w->from.size[ACROSS]);
            const uint64_t down = fixed_point(place[DOWN], w->from.size[DOWN]);
            unsigned char pixel[MOST_CHANNELS];

            memcpy(pixel, w->fill->bytes, sizeof pixel);
            if (w->interpolation == BILINEAR)
                blend_bilinear(w, across, down, pixel);
            else if (lies_within(&w->axes[ACROSS], place[ACROSS]) && lies_within(&w->axes[DOWN], place[DOWN]))
                blend_bicubic(w, across, down, pixel);
            for (size_t channel = 0; channel < w->from.count; channel++)
                to[channel * to_plane] = pixel[channel];
        }
    }
}

/* ---- Choosing -------------------------------------------------------------------------------------------------- */

/* AVX2 works out where a pixel is from a column and a row of 16 bits each. */
static bool suits_avx2(const planes *from, const uint32_t *size)
{
    if (from->element_size != 1 || from->count > MOST_CHANNELS)
        return false;
    if (from->size[ACROSS] < WARP_BLOCK || size[ACROSS] < WARP_BLOCK)
        return false;
    return max_u64(from->size[ACROSS], from->size[DOWN]) <= INT16_MAX - 2 * BORDER;
}

static void warp_bordered(const warping *w, bool with_avx2)
{
#if defined(__x86_64__)
    if (with_avx2) {
        rfi_warp_interleave_avx2(w);
        draw_border(w);
        rfi_warp_avx2(w);
        return;
    }
#endif
    (void)with_avx2;
    interleave(w);
    draw_border(w);
    warp_blending(w);
}

rf_status rfi_warp(const planes *from, canvas *to, const step *warp, const fill_element *fill, cpu_level cpu,
                   rf_error *error)
{
    warping w = {.from = *from, .interpolation = warp->warp.interpolation, .fill = fill};

    w.fades = !warp->warp.fill.is_none;
    if (w.interpolation == NEAREST_EXACT)
        w.interpolation = NEAREST;
    w.stride = (size_t)from->size[ACROSS] + 2 * BORDER;

    const bool with_avx2 = cpu == CPU_AVX2 && suits_avx2(from, warp->size);
    const bool needs_border = with_avx2 || w.interpolation != NEAREST;
    const size_t table_length = (size_t)warp->size[ACROSS] + warp->size[DOWN];
    const size_t tables_size = AXES * table_length * sizeof(float);
    const size_t bordered_size = w.stride * ((size_t)from->size[DOWN] + 2 * BORDER) * PIXEL_SIZE;

    if (!rfi_bytes_reserve(&to->scratch, tables_size + (needs_border ? bordered_size : 0)))
        return rfi_error_no_memory(error);
    RETURN_ON_ERROR(rfi_canvas_renew(to, warp->size, from->count, from->element_size, error));
    w.to = to->now;
    w.bordered = to->scratch.data + tables_size;

    float *tables = (void *)to->scratch.data;
    for (int axis = 0; axis < AXES; axis++)
        plan_axis(&w.axes[axis], tables + axis * table_length, warp->warp.inverse[axis], w.from.size[axis], warp->size);
    if (needs_border)
        warp_bordered(&w, with_avx2);
    else
        warp_nearest(&w);
    return RF_OK;
}
