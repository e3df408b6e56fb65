/* Tables of levels. Their arithmetic is torchvision's, in float where it is, since its results are cut off. */
#include "stages/image/colour/tables.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/number.h"

static void begin(level_tables *t)
{
    if (t->pending)
        return;
    for (size_t plane = 0; plane < MOST_CHANNELS; plane++)
        for (int level = 0; level < LEVELS; level++)
            t->entries[plane][level] = (uint8_t)level;
    t->pending = true;
}

static void append(uint8_t *entries, const uint8_t *next)
{
    for (size_t level = 0; level < LEVELS; level++)
        entries[level] = next[entries[level]];
}

static void append_to_all(level_tables *t, const uint8_t *next)
{
    for (size_t plane = 0; plane < MOST_CHANNELS; plane++) {
        if (t->pending)
            append(t->entries[plane], next);
        else
            memcpy(t->entries[plane], next, LEVELS);
    }
    t->pending = true;
}

static uint8_t cut_to_level(float value)
{
    if (value >= TOP_LEVEL)
        return TOP_LEVEL;
    return value > 0 ? (uint8_t)value : 0;
}

void rfi_tables_scale(level_tables *t, double factor, double pivot, bool rounds)
{
    /* The limit keeps the products finite, and is far beyond where every level but the pivot saturates. */
    const double limited = fmin(factor, 1 / FLT_EPSILON);
    const double offset = (float)(1 - limited) * (double)(float)pivot + 0.5 * rounds;
    uint8_t next[LEVELS];

    for (int level = 0; level < LEVELS; level++) {
        const float scaled = (float)level * (float)limited;

        next[level] = cut_to_level((float)(scaled + offset));
    }
    append_to_all(t, next);
}

void rfi_tables_solarize(level_tables *t, unsigned threshold)
{
    uint8_t next[LEVELS];

    for (unsigned level = 0; level < LEVELS; level++)
        next[level] = (uint8_t)(level < threshold ? level : TOP_LEVEL - level);
    append_to_all(t, next);
}

void rfi_tables_posterize(level_tables *t, unsigned bits)
{
    const unsigned dropped = (unsigned)TOP_LEVEL >> bits;
    uint8_t next[LEVELS];

    for (unsigned level = 0; level < LEVELS; level++)
        next[level] = (uint8_t)(level & ~dropped);
    append_to_all(t, next);
}

/* Of the plane as `entries` would leave it. Neighbours are often equal, and would wait for each other on one count. */
static void add_to_histogram(const unsigned char *levels, size_t count, const uint8_t *entries, size_t *histogram)
{
    size_t counts[4][LEVELS] = {{0}};
    size_t i = 0;

    for (; i + 4 <= count; i += 4) {
        counts[0][levels[i]]++;
        counts[1][levels[i + 1]]++;
        counts[2][levels[i + 2]]++;
        counts[3][levels[i + 3]]++;
    }
    for (; i < count; i++)
        counts[0][levels[i]]++;
    for (size_t level = 0; level < LEVELS; level++)
        histogram[entries[level]] += counts[0][level] + counts[1][level] + counts[2][level] + counts[3][level];
}

static void equalize_plane(uint8_t *entries, const unsigned char *levels, size_t count)
{
    size_t histogram[LEVELS] = {0};
    size_t highest = TOP_LEVEL;
    uint8_t next[LEVELS];

    add_to_histogram(levels, count, entries, histogram);
    while (highest > 0 && histogram[highest] == 0)
        highest--;

    const size_t pixels_a_level = (count - histogram[highest]) / TOP_LEVEL;
    if (pixels_a_level == 0)
        return;

    size_t darker = pixels_a_level / 2;
    for (size_t level = 0; level < LEVELS; level++) {
        next[level] = (uint8_t)min_u64(darker / pixels_a_level, TOP_LEVEL);
        darker += histogram[level];
    }
    append(entries, next);
}

void rfi_tables_equalize(level_tables *t, const planes *image)
{
    begin(t);
    for (size_t plane = 0; plane < image->count; plane++)
        equalize_plane(t->entries[plane], plane_at(image, plane), plane_size(image));
}

static bool keeps_order(const level_tables *t, size_t plane_count)
{
    for (size_t plane = 0; plane < plane_count; plane++)
        for (size_t level = 1; level < LEVELS; level++)
            if (t->entries[plane][level] < t->entries[plane][level - 1])
                return false;
    return true;
}

static void stretch(uint8_t *entries, int low, int high)
{
    const float step_size = (float)(high - low) * (float)(1.0 / TOP_LEVEL);

    if (low == high)
        return;
    for (size_t level = 0; level < LEVELS; level++)
        entries[level] = cut_to_level((float)(entries[level] - low) / step_size);
}

void rfi_tables_autocontrast(level_tables *t, const planes *image, const colour_kernels *kernels)
{
    /* Otherwise the range would take a histogram, which is slower than a pass with the tables. */
    if (t->pending && !keeps_order(t, image->count))
        rfi_tables_flush(t, image, kernels);
    begin(t);
    for (size_t plane = 0; plane < image->count; plane++) {
        const level_range range = kernels->find_range(plane_at(image, plane), plane_size(image));
        uint8_t *entries = t->entries[plane];

        stretch(entries, entries[range.low], entries[range.high]);
    }
}

void rfi_tables_flush(level_tables *t, const planes *image, const colour_kernels *kernels)
{
    if (!t->pending)
        return;
    for (size_t plane = 0; plane < image->count; plane++)
        kernels->look_up(plane_at(image, plane), plane_size(image), t->entries[plane]);
    t->pending = false;
}
