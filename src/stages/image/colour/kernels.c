/* The colour kernels in plain C, which define the bytes that the others must give. */
#include "stages/image/colour/kernels.h"

#include <stdlib.h>

static inline int least(int a, int b)
{
    return a < b ? a : b;
}

static inline int most(int a, int b)
{
    return a > b ? a : b;
}

static inline int clamp(int value, int top)
{
    return least(most(value, 0), top);
}

/* Rounded to the nearest. */
static inline int times_fraction(int value, int fraction)
{
    return (value * fraction + FACTOR_ONE / 2) >> FACTOR_BITS;
}

static void look_up(unsigned char *levels, size_t count, const uint8_t *table)
{
    for (size_t i = 0; i < count; i++)
        levels[i] = table[levels[i]];
}

static void scale(unsigned char *levels, size_t count, level_line line)
{
    uint8_t table[LEVELS];

    for (int level = 0; level < LEVELS; level++) {
        const int rest = (level * line.fraction >> (LINE_FRACTION_BITS - LINE_OFFSET_BITS)) + line.offset;

        table[level] = (uint8_t)clamp(level * line.whole + (rest >> LINE_OFFSET_BITS), TOP_LEVEL);
    }
    look_up(levels, count, table);
}

static level_range find_range(const unsigned char *levels, size_t count)
{
    int low = TOP_LEVEL, high = 0;

    for (size_t i = 0; i < count; i++) {
        low = least(low, levels[i]);
        high = most(high, levels[i]);
    }
    return (level_range){(uint8_t)low, (uint8_t)high};
}

static inline int grey_at(rgb_planes pixels, size_t i, grey_formula formula)
{
    const int sum = pixels.red[i] * formula.red_weight + pixels.green[i] * GREEN_WEIGHT + pixels.blue[i] * BLUE_WEIGHT;

    return (sum + formula.bias) >> GREY_BITS;
}

static uint64_t sum_grey(rgb_planes pixels, size_t count, grey_formula formula)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < count; i++)
        sum += (uint64_t)grey_at(pixels, i, formula);
    return sum;
}

static void grey_into_red(rgb_planes pixels, size_t count, grey_formula formula)
{
    for (size_t i = 0; i < count; i++)
        pixels.red[i] = (unsigned char)grey_at(pixels, i, formula);
}

static inline unsigned char blended(int level, int base, blend b)
{
    const int distance = ((level - base) * b.factor + b.rounds * FACTOR_ONE / 2) >> FACTOR_BITS;

    return (unsigned char)clamp(base + distance, TOP_LEVEL);
}

static void saturate(rgb_planes pixels, size_t count, grey_formula formula, blend b)
{
    for (size_t i = 0; i < count; i++) {
        const int grey = grey_at(pixels, i, formula);

        pixels.red[i] = blended(pixels.red[i], grey, b);
        pixels.green[i] = blended(pixels.green[i], grey, b);
        pixels.blue[i] = blended(pixels.blue[i], grey, b);
    }
}

/* How far a colour is from red, along a hexagon whose sides are as long as its chroma. */
static inline int place_on_hexagon(int red, int green, int blue, int high, int chroma)
{
    if (high == red)
        return green - blue;
    if (high == green)
        return 2 * chroma + blue - red;
    return 4 * chroma + red - green;
}

static inline unsigned char hue_level(int sixteenths, hue_rotation rotation)
{
    return (unsigned char)((sixteenths + rotation.bias) * rotation.scale >> HUE_SCALE_BITS);
}

/* A change of hue keeps the highest and the lowest of the three levels, so it needs no division and no HSV. */
static void rotate_hue(rgb_planes pixels, size_t count, hue_rotation rotation)
{
    for (size_t i = 0; i < count; i++) {
        const int red = pixels.red[i] << HUE_LEVEL_BITS;
        const int green = pixels.green[i] << HUE_LEVEL_BITS;
        const int blue = pixels.blue[i] << HUE_LEVEL_BITS;
        const int high = most(most(red, green), blue), low = least(least(red, green), blue);
        const int chroma = high - low;
        int place = place_on_hexagon(red, green, blue, high, chroma);

        place += times_fraction(chroma << (FACTOR_BITS - HUE_SHIFT_BITS), rotation.shift);
        if (place < 0)
            place += 6 * chroma;
        if (place >= 6 * chroma)
            place -= 6 * chroma;
        pixels.red[i] = hue_level(low + clamp(abs(place - 3 * chroma) - chroma, chroma), rotation);
        pixels.green[i] = hue_level(high - clamp(abs(place - 2 * chroma) - chroma, chroma), rotation);
        pixels.blue[i] = hue_level(high - clamp(abs(place - 4 * chroma) - chroma, chroma), rotation);
    }
}

static inline int sum_of_three(const unsigned char *middle)
{
    return middle[-1] + middle[0] + middle[1];
}

/* The smooth image weighs a pixel as 5 and each of its neighbours as 1. */
static void sharpen(const unsigned char *from, size_t stride, size_t count, blend b, unsigned char *to)
{
    for (size_t i = 0; i < count; i++, from++) {
        const int sum = sum_of_three(from - stride) + sum_of_three(from) + sum_of_three(from + stride) + 4 * *from;

        to[i] = blended(*from, (sum + 6) / 13, b);
    }
}

/* Both passes weigh differences from the middle pixel, so that a flat area stays exact however the products round. */
static void blur_down(const unsigned char *const *rows, size_t count, blur_taps taps, int16_t *to)
{
    const unsigned char *middle = rows[0];

    for (size_t i = 0; i < count; i++)
        to[i] = (int16_t)(middle[i] << BLUR_LEVEL_BITS);
    for (size_t k = 1; k <= taps.radius; k++) {
        const unsigned char *above = *(rows - k), *below = rows[k];
        const int weight = taps.weights[k - 1];

        for (size_t i = 0; i < count; i++) {
            const int difference = (above[i] + below[i] - 2 * middle[i]) * (1 << BLUR_LEVEL_BITS);

            to[i] = (int16_t)(to[i] + times_fraction(difference, weight));
        }
    }

    /* The roundings of hundreds of taps could add up to more than the second pass has room for. */
    for (size_t i = 0; i < count; i++)
        to[i] = (int16_t)clamp(to[i], BLUR_TOP);
}

static void blur_across(const int16_t *from, size_t count, blur_taps taps, unsigned char *to)
{
    for (size_t i = 0; i < count; i++, from++) {
        int sum = *from + (1 << (BLUR_LEVEL_BITS - 1));

        for (size_t k = 1; k <= taps.radius; k++)
            sum += times_fraction(*(from - k) + from[k] - 2 * *from, taps.weights[k - 1]);
        to[i] = (unsigned char)clamp(sum >> BLUR_LEVEL_BITS, TOP_LEVEL);
    }
}

const colour_kernels rfi_colour_kernels_portable = {
    .look_up = look_up,
    .scale = scale,
    .find_range = find_range,
    .sum_grey = sum_grey,
    .grey_into_red = grey_into_red,
    .saturate = saturate,
    .rotate_hue = rotate_hue,
    .sharpen = sharpen,
    .blur_down = blur_down,
    .blur_across = blur_across,
};
