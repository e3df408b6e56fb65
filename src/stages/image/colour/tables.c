/* Tables of levels, and the histograms and ranges that some are made from. */
#include "stages/image/colour/tables.h"

#include <math.h>

#include "base/number.h"

static void scale_entries(level_tables *t, level_line line)
{
    rfi_colour_kernels_portable.scale((unsigned char *)t->entries, sizeof t->entries, line);
}

/* Puts whatever is pending into the entries. */
static void begin(level_tables *t)
{
    if (t->pending == PENDING_ENTRIES)
        return;
    for (size_t plane = 0; plane < MOST_CHANNELS; plane++)
        for (int level = 0; level < LEVELS; level++)
            t->entries[plane][level] = (uint8_t)level;
    if (t->pending == PENDING_LINE)
        scale_entries(t, t->line);
    t->pending = PENDING_ENTRIES;
}

/* The offset has one unit more, or a result such as 5 times 0.6 would fall just short of whole, and be cut off. */
static level_line line_of(double factor, double fixed_level, bool rounds)
{
    const double slope = fmin(factor, LINE_MOST_WHOLE);
    const double offset = (1 - slope) * fixed_level + 0.5 * rounds;
    const long fixed_slope = lround(slope * (1 << LINE_FRACTION_BITS));

    return (level_line){.whole = (int32_t)(fixed_slope >> LINE_FRACTION_BITS),
                        .fraction = (int32_t)(fixed_slope & ((1 << LINE_FRACTION_BITS) - 1)),
                        .offset = (int32_t)floor(offset * (1 << LINE_OFFSET_BITS)) + 1};
}

void rfi_tables_scale(level_tables *t, double factor, double fixed_level, bool rounds)
{
    const level_line line = line_of(factor, fixed_level, rounds);

    if (t->pending == PENDING_NOTHING) {
        t->line = line;
        t->pending = PENDING_LINE;
        return;
    }
    begin(t);
    scale_entries(t, line);
}

void rfi_tables_solarize(level_tables *t, unsigned threshold)
{
    uint8_t *entries = (uint8_t *)t->entries;

    begin(t);
    for (size_t i = 0; i < sizeof t->entries; i++)
        entries[i] = entries[i] < threshold ? entries[i] : TOP_LEVEL - entries[i];
}

void rfi_tables_posterize(level_tables *t, unsigned bits)
{
    const unsigned dropped = (unsigned)TOP_LEVEL >> bits;
    uint8_t *entries = (uint8_t *)t->entries;

    begin(t);
    for (size_t i = 0; i < sizeof t->entries; i++)
        entries[i] &= (uint8_t)~dropped;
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
    rfi_colour_kernels_portable.look_up(entries, LEVELS, next);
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

static uint8_t cut_to_level(float value)
{
    if (value >= TOP_LEVEL)
        return TOP_LEVEL;
    return value > 0 ? (uint8_t)value : 0;
}

/* In float, as torchvision has it, since its quotients fall just short of some whole levels. */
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
    if (t->pending == PENDING_ENTRIES && !keeps_order(t, image->count))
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
    if (t->pending == PENDING_LINE)
        kernels->scale(image->data, image->count * plane_size(image), t->line);
    if (t->pending == PENDING_ENTRIES)
        for (size_t plane = 0; plane < image->count; plane++)
            kernels->look_up(plane_at(image, plane), plane_size(image), t->entries[plane]);
    t->pending = PENDING_NOTHING;
}
