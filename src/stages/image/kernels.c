#include "stages/image/kernels.h"

#include <string.h>

#include "base/number.h"

/* A cubic filter overshoots at sharp edges. */
static inline unsigned char level_of(int32_t sum)
{
    const int32_t level = (sum + WEIGHT_ONE / 2) / WEIGHT_ONE;

    if (level < 0)
        return 0;
    return level > 255 ? 255 : (unsigned char)level;
}

/* Tap by tap over a short run, which a compiler can turn into vectors. */
static void blend_rows(const raster *from, size_t width, const filter *f, size_t row, unsigned char *to)
{
    enum { RUN = 64 };
    const unsigned char *top = from->first + f->first[row] * from->stride;

    for (size_t at = 0; at < width * PIXEL_SIZE; at += RUN) {
        int32_t sums[RUN] = {0};

        for (size_t tap = 0; tap < f->taps[row]; tap++) {
            const unsigned char *run = top + tap * from->stride + at;
            const int16_t weight = *filter_weight(f, row, tap);

            for (size_t i = 0; i < RUN; i++)
                sums[i] += run[i] * weight;
        }
        for (size_t i = 0; i < RUN; i++)
            to[at + i] = level_of(sums[i]);
    }
}

static void blend_columns(const unsigned char *from, const filter *f, unsigned char *to)
{
    for (size_t x = 0; x < f->count; x++) {
        const unsigned char *pixel = from + (size_t)f->first[x] * PIXEL_SIZE;
        int32_t sums[PIXEL_SIZE] = {0};

        for (size_t tap = 0; tap < f->taps[x]; tap++, pixel += PIXEL_SIZE)
            for (size_t c = 0; c < PIXEL_SIZE; c++)
                sums[c] += pixel[c] * *filter_weight(f, x, tap);
        for (size_t c = 0; c < PIXEL_SIZE; c++)
            to[x * PIXEL_SIZE + c] = level_of(sums[c]);
    }
}

static void unpack_rgb(const unsigned char *from, size_t width, unsigned char *to)
{
    for (size_t x = 0; x < width; x++) {
        memcpy(to + x * PIXEL_SIZE, from + x * 3, 3);
        to[x * PIXEL_SIZE + 3] = 0;
    }
}

static void join_planes(const unsigned char *from, size_t plane_stride, size_t width, unsigned char *to)
{
    for (size_t x = 0; x < width; x++) {
        for (size_t c = 0; c < 3; c++)
            to[x * PIXEL_SIZE + c] = from[c * plane_stride + x];
        to[x * PIXEL_SIZE + 3] = 0;
    }
}

static void mirror(const unsigned char *from, size_t width, unsigned char *to)
{
    for (size_t x = 0; x < width; x++)
        memcpy(to + x * PIXEL_SIZE, from + (width - 1 - x) * PIXEL_SIZE, PIXEL_SIZE);
}

static void pick_channel(const unsigned char *from, size_t width, unsigned channel, unsigned char *to)
{
    for (size_t x = 0; x < width; x++)
        to[x] = from[x * PIXEL_SIZE + channel];
}

static void pack_rgb(const unsigned char *from, size_t width, unsigned char *to)
{
    for (size_t x = 0; x < width; x++)
        for (size_t c = 0; c < 3; c++)
            to[x * 3 + c] = from[x * PIXEL_SIZE + c];
}

static void scale(const unsigned char *from, size_t count, const scaling *s, float *to)
{
    for (size_t at = 0; at < count; at += PATTERN_SIZE)
        for (size_t i = 0; i < min_u64(PATTERN_SIZE, count - at); i++)
            to[at + i] = ((float)from[at + i] - s->offset[i]) * s->factor[i];
}

const kernels rfi_kernels_portable = {
    blend_rows, blend_columns, unpack_rgb, join_planes, mirror, pick_channel, pack_rgb, scale,
};
