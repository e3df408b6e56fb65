/* The colour kernels in AVX2. Those that work in place leave what fills no vector to the portable ones. */
#include "stages/image/colour/kernels.h"

#if defined(__x86_64__)

#include <immintrin.h>

enum { VECTOR = sizeof(__m256i), HALF = VECTOR / 2 };

/* With more than this, a level's distance times the factor overflows 16 bits. */
enum { MOST_WHOLE = 126, MOST_FACTOR = MOST_WHOLE * FACTOR_ONE };

static const colour_kernels *const portable = &rfi_colour_kernels_portable;

/* A vector's bytes as 16-bit values, in the order that narrow() undoes. */
typedef struct {
    __m256i low, high;
} words;

AVX2 static inline __m256i load(const void *from)
{
    return _mm256_loadu_si256(from);
}

AVX2 static inline void store(void *to, __m256i value)
{
    _mm256_storeu_si256(to, value);
}

AVX2 static inline __m256i each_word(int value)
{
    return _mm256_set1_epi16((short)value);
}

AVX2 static inline words widen(__m256i levels)
{
    const __m256i zero = _mm256_setzero_si256();

    return (words){_mm256_unpacklo_epi8(levels, zero), _mm256_unpackhi_epi8(levels, zero)};
}

/* Clamps them too. */
AVX2 static inline __m256i narrow(words levels)
{
    return _mm256_packus_epi16(levels.low, levels.high);
}

/* (a + b) * weight, for each byte. */
AVX2 static inline words add_bytes(__m256i a, __m256i b, char weight)
{
    const __m256i weights = _mm256_set1_epi8(weight);

    return (words){_mm256_maddubs_epi16(_mm256_unpacklo_epi8(a, b), weights),
                   _mm256_maddubs_epi16(_mm256_unpackhi_epi8(a, b), weights)};
}

AVX2 static inline words add_words(words a, words b)
{
    return (words){_mm256_add_epi16(a.low, b.low), _mm256_add_epi16(a.high, b.high)};
}

static inline size_t whole_vectors(size_t count)
{
    return count - count % VECTOR;
}

static inline rgb_planes pixels_from(rgb_planes pixels, size_t first)
{
    return (rgb_planes){pixels.red + first, pixels.green + first, pixels.blue + first};
}

/*
 * A shuffle looks up in 16 entries, and gives 0 for a negative index. So each half of the table is cut into 8 rows, and
 * each row is stored as its XOR with the one before. An index that falls by 16 a row then collects those up to its own.
 */
AVX2 static void look_up(unsigned char *levels, size_t count, const uint8_t *table)
{
    enum { ROWS = LEVELS / 2 / HALF };
    const size_t whole = whole_vectors(count);
    __m256i rows[2][ROWS];

    for (size_t half = 0; half < 2; half++) {
        __m256i before = _mm256_setzero_si256();

        for (size_t k = 0; k < ROWS; k++) {
            const uint8_t *entries = table + (half * ROWS + k) * HALF;
            const __m256i row = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)entries));

            rows[half][k] = _mm256_xor_si256(row, before);
            before = row;
        }
    }
    for (size_t i = 0; i < whole; i += VECTOR) {
        const __m256i given = load(levels + i);
        __m256i index = _mm256_and_si256(given, _mm256_set1_epi8(INT8_MAX));
        __m256i dark = _mm256_setzero_si256(), light = dark;

#pragma GCC unroll 8
        for (size_t k = 0; k < ROWS; k++) {
            dark = _mm256_xor_si256(dark, _mm256_shuffle_epi8(rows[0][k], index));
            light = _mm256_xor_si256(light, _mm256_shuffle_epi8(rows[1][k], index));
            index = _mm256_subs_epi8(index, _mm256_set1_epi8(HALF));
        }
        store(levels + i, _mm256_blendv_epi8(dark, light, given));
    }
    portable->look_up(levels + whole, count - whole, table);
}

AVX2 static inline __m256i scale_words(__m256i levels, level_line line)
{
    const __m256i product = _mm256_mulhi_epu16(_mm256_slli_epi16(levels, LINE_OFFSET_BITS), each_word(line.fraction));
    const __m256i rest = _mm256_add_epi16(product, each_word(line.offset & ((1 << LINE_OFFSET_BITS) - 1)));
    const __m256i whole = _mm256_mullo_epi16(levels, each_word(line.whole));

    return _mm256_add_epi16(_mm256_add_epi16(whole, each_word(line.offset >> LINE_OFFSET_BITS)),
                            _mm256_srli_epi16(rest, LINE_OFFSET_BITS));
}

AVX2 static void scale(unsigned char *levels, size_t count, level_line line)
{
    const size_t whole = line.whole < MOST_WHOLE ? whole_vectors(count) : 0;

    for (size_t i = 0; i < whole; i += VECTOR) {
        const words given = widen(load(levels + i));

        store(levels + i, narrow((words){scale_words(given.low, line), scale_words(given.high, line)}));
    }
    if (whole < count)
        portable->scale(levels + whole, count - whole, line);
}

AVX2 static level_range find_range(const unsigned char *levels, size_t count)
{
    unsigned char extremes[2 * VECTOR];

    if (count < VECTOR)
        return portable->find_range(levels, count);

    __m256i low = load(levels + count - VECTOR), high = low;
    for (size_t i = 0; i + VECTOR <= count; i += VECTOR) {
        low = _mm256_min_epu8(low, load(levels + i));
        high = _mm256_max_epu8(high, load(levels + i));
    }
    store(extremes, low);
    store(extremes + VECTOR, high);
    return portable->find_range(extremes, sizeof extremes);
}

/* Green's weight does not fit a signed word, so red and blue each take half of it along. */
AVX2 static inline __m256i grey_of_words(__m256i red, __m256i green, __m256i blue, grey_formula formula)
{
    const __m256i first_weights = _mm256_set1_epi32(GREEN_WEIGHT / 2 << 16 | formula.red_weight);
    const __m256i second_weights = _mm256_set1_epi32(GREEN_WEIGHT / 2 << 16 | BLUE_WEIGHT);
    const __m256i bias = _mm256_set1_epi32(formula.bias);
    const __m256i low = _mm256_add_epi32(_mm256_madd_epi16(_mm256_unpacklo_epi16(red, green), first_weights),
                                         _mm256_madd_epi16(_mm256_unpacklo_epi16(blue, green), second_weights));
    const __m256i high = _mm256_add_epi32(_mm256_madd_epi16(_mm256_unpackhi_epi16(red, green), first_weights),
                                          _mm256_madd_epi16(_mm256_unpackhi_epi16(blue, green), second_weights));

    return _mm256_packs_epi32(_mm256_srli_epi32(_mm256_add_epi32(low, bias), GREY_BITS),
                              _mm256_srli_epi32(_mm256_add_epi32(high, bias), GREY_BITS));
}

AVX2 static inline words grey_at(rgb_planes pixels, size_t i, grey_formula formula)
{
    const words red = widen(load(pixels.red + i));
    const words green = widen(load(pixels.green + i));
    const words blue = widen(load(pixels.blue + i));

    return (words){grey_of_words(red.low, green.low, blue.low, formula),
                   grey_of_words(red.high, green.high, blue.high, formula)};
}

AVX2 static uint64_t sum_grey(rgb_planes pixels, size_t count, grey_formula formula)
{
    const size_t whole = whole_vectors(count);
    const __m256i zero = _mm256_setzero_si256();
    __m256i sums = zero;
    uint64_t parts[4];

    for (size_t i = 0; i < whole; i += VECTOR)
        sums = _mm256_add_epi64(sums, _mm256_sad_epu8(narrow(grey_at(pixels, i, formula)), zero));
    store(parts, sums);

    const uint64_t rest = portable->sum_grey(pixels_from(pixels, whole), count - whole, formula);
    return parts[0] + parts[1] + parts[2] + parts[3] + rest;
}

AVX2 static void grey_into_red(rgb_planes pixels, size_t count, grey_formula formula)
{
    const size_t whole = whole_vectors(count);

    for (size_t i = 0; i < whole; i += VECTOR)
        store(pixels.red + i, narrow(grey_at(pixels, i, formula)));
    portable->grey_into_red(pixels_from(pixels, whole), count - whole, formula);
}

/* The factor is taken as a whole number and a fraction, whose product keeps one more bit for the rounding. */
AVX2 static inline __m256i blend_words(__m256i levels, __m256i base, blend b)
{
    const __m256i distance = _mm256_sub_epi16(levels, base);
    const __m256i whole = _mm256_mullo_epi16(distance, each_word(b.factor >> FACTOR_BITS));
    const __m256i halves = _mm256_mulhi_epi16(_mm256_slli_epi16(distance, 2), each_word(b.factor & (FACTOR_ONE - 1)));
    const __m256i fraction = _mm256_srai_epi16(_mm256_add_epi16(halves, each_word(b.rounds)), 1);

    return _mm256_add_epi16(_mm256_add_epi16(base, whole), fraction);
}

AVX2 static inline __m256i blended(__m256i levels, words base, blend b)
{
    const words wide = widen(levels);

    return narrow((words){blend_words(wide.low, base.low, b), blend_words(wide.high, base.high, b)});
}

AVX2 static void saturate(rgb_planes pixels, size_t count, grey_formula formula, blend b)
{
    const size_t whole = b.factor <= MOST_FACTOR ? whole_vectors(count) : 0;

    for (size_t i = 0; i < whole; i += VECTOR) {
        const words grey = grey_at(pixels, i, formula);
        const __m256i red = load(pixels.red + i), green = load(pixels.green + i), blue = load(pixels.blue + i);

        store(pixels.red + i, blended(red, grey, b));
        store(pixels.green + i, blended(green, grey, b));
        store(pixels.blue + i, blended(blue, grey, b));
    }
    portable->saturate(pixels_from(pixels, whole), count - whole, formula, b);
}

typedef struct {
    __m256i red, green, blue;
} rgb_words;

/* How far beyond one side's length `place` is from `corner`, up to another's. */
AVX2 static inline __m256i ramp(__m256i place, __m256i corner, __m256i chroma)
{
    const __m256i distance = _mm256_abs_epi16(_mm256_sub_epi16(place, corner));

    return _mm256_min_epi16(_mm256_subs_epu16(distance, chroma), chroma);
}

AVX2 static inline rgb_words rotate_words(__m256i red, __m256i green, __m256i blue, hue_rotation rotation)
{
    const __m256i high = _mm256_max_epi16(_mm256_max_epi16(red, green), blue);
    const __m256i low = _mm256_min_epi16(_mm256_min_epi16(red, green), blue);
    const __m256i chroma = _mm256_sub_epi16(high, low);
    const __m256i two = _mm256_add_epi16(chroma, chroma), three = _mm256_add_epi16(two, chroma);
    const __m256i four = _mm256_add_epi16(two, two), six = _mm256_add_epi16(three, three);
    const __m256i near_green = _mm256_add_epi16(two, _mm256_sub_epi16(blue, red));
    __m256i place = _mm256_add_epi16(four, _mm256_sub_epi16(red, green));

    _Static_assert(FACTOR_BITS - HUE_SHIFT_BITS == 2, "the shift multiplies four times the chroma");
    place = _mm256_blendv_epi8(place, near_green, _mm256_cmpeq_epi16(high, green));
    place = _mm256_blendv_epi8(place, _mm256_sub_epi16(green, blue), _mm256_cmpeq_epi16(high, red));
    place = _mm256_add_epi16(place, _mm256_mulhrs_epi16(four, each_word(rotation.shift)));

    /* Without a sign, a negative place is larger than any on the hexagon. */
    place = _mm256_min_epu16(place, _mm256_add_epi16(place, six));
    place = _mm256_min_epu16(place, _mm256_sub_epi16(place, six));

    const __m256i scale = each_word(rotation.scale);
    const __m256i bottom = _mm256_add_epi16(low, each_word(rotation.bias)), top = _mm256_add_epi16(bottom, chroma);
    return (rgb_words){_mm256_mulhi_epu16(_mm256_add_epi16(bottom, ramp(place, three, chroma)), scale),
                       _mm256_mulhi_epu16(_mm256_sub_epi16(top, ramp(place, two, chroma)), scale),
                       _mm256_mulhi_epu16(_mm256_sub_epi16(top, ramp(place, four, chroma)), scale)};
}

AVX2 static inline words sixteenths_at(const unsigned char *levels)
{
    return add_bytes(load(levels), load(levels), 1 << (HUE_LEVEL_BITS - 1));
}

AVX2 static void rotate_hue(rgb_planes pixels, size_t count, hue_rotation rotation)
{
    const size_t whole = whole_vectors(count);

    for (size_t i = 0; i < whole; i += VECTOR) {
        const words red = sixteenths_at(pixels.red + i);
        const words green = sixteenths_at(pixels.green + i);
        const words blue = sixteenths_at(pixels.blue + i);
        const rgb_words low = rotate_words(red.low, green.low, blue.low, rotation);
        const rgb_words high = rotate_words(red.high, green.high, blue.high, rotation);

        store(pixels.red + i, narrow((words){low.red, high.red}));
        store(pixels.green + i, narrow((words){low.green, high.green}));
        store(pixels.blue + i, narrow((words){low.blue, high.blue}));
    }
    portable->rotate_hue(pixels_from(pixels, whole), count - whole, rotation);
}

/* Rounded. The product is exact for every sum of 13 levels. */
AVX2 static inline __m256i thirteenth(__m256i sum)
{
    return _mm256_mulhi_epu16(_mm256_add_epi16(sum, each_word(6)), each_word(65536 / 13 + 1));
}

AVX2 static void sharpen(const unsigned char *from, size_t stride, size_t count, blend b, unsigned char *to)
{
    if (b.factor > MOST_FACTOR) {
        portable->sharpen(from, stride, count, b, to);
        return;
    }
    for (size_t i = 0; i < count; i += VECTOR) {
        const unsigned char *above = from + i - stride, *middle = from + i, *below = from + i + stride;
        words sum = add_bytes(load(middle), _mm256_setzero_si256(), 5);

        sum = add_words(sum, add_bytes(load(middle - 1), load(middle + 1), 1));
        sum = add_words(sum, add_bytes(load(above - 1), load(below - 1), 1));
        sum = add_words(sum, add_bytes(load(above), load(below), 1));
        sum = add_words(sum, add_bytes(load(above + 1), load(below + 1), 1));
        store(to + i, blended(load(middle), (words){thirteenth(sum.low), thirteenth(sum.high)}, b));
    }
}

/* Adds the weighted difference between a pair of taps and twice the middle one. */
AVX2 static inline words add_taps(words sum, words pair, words twice_middle, int16_t weight)
{
    const __m256i low = _mm256_mulhrs_epi16(_mm256_sub_epi16(pair.low, twice_middle.low), each_word(weight));
    const __m256i high = _mm256_mulhrs_epi16(_mm256_sub_epi16(pair.high, twice_middle.high), each_word(weight));

    return add_words(sum, (words){low, high});
}

AVX2 static inline __m256i clamp_blurred(__m256i sum)
{
    return _mm256_min_epi16(_mm256_max_epi16(sum, _mm256_setzero_si256()), each_word(BLUR_TOP));
}

AVX2 static void blur_down(const unsigned char *const *rows, size_t count, blur_taps taps, int16_t *to)
{
    for (size_t i = 0; i < count; i += VECTOR) {
        const __m256i middle = load(rows[0] + i);
        words sum = add_bytes(middle, middle, 1 << (BLUR_LEVEL_BITS - 1));
        const words twice_middle = add_words(sum, sum);

        for (size_t k = 1; k <= taps.radius; k++) {
            const words pair = add_bytes(load(*(rows - k) + i), load(rows[k] + i), 1 << BLUR_LEVEL_BITS);

            sum = add_taps(sum, pair, twice_middle, taps.weights[k - 1]);
        }
        sum = (words){clamp_blurred(sum.low), clamp_blurred(sum.high)};
        store(to + i, _mm256_permute2x128_si256(sum.low, sum.high, 0x20));
        store(to + i + HALF, _mm256_permute2x128_si256(sum.low, sum.high, 0x31));
    }
}

/* In the order of memory, which is not narrow()'s. */
AVX2 static inline words load_words(const int16_t *from)
{
    return (words){load(from), load(from + HALF)};
}

AVX2 static void blur_across(const int16_t *from, size_t count, blur_taps taps, unsigned char *to)
{
    const __m256i to_levels = each_word(FACTOR_ONE >> BLUR_LEVEL_BITS);

    for (size_t i = 0; i < count; i += VECTOR) {
        words sum = load_words(from + i);
        const words twice_middle = add_words(sum, sum);

        for (size_t k = 1; k <= taps.radius; k++) {
            const words pair = add_words(load_words(from + i - k), load_words(from + i + k));

            sum = add_taps(sum, pair, twice_middle, taps.weights[k - 1]);
        }

        const words levels = {_mm256_mulhrs_epi16(sum.low, to_levels), _mm256_mulhrs_epi16(sum.high, to_levels)};
        store(to + i, _mm256_permute4x64_epi64(narrow(levels), 0xD8));
    }
}

static const colour_kernels avx2 = {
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

const colour_kernels *rfi_colour_kernels(cpu_level cpu)
{
    return cpu == CPU_AVX2 ? &avx2 : portable;
}

#else

const colour_kernels *rfi_colour_kernels(cpu_level cpu)
{
    (void)cpu;
    return &rfi_colour_kernels_portable;
}

#endif
