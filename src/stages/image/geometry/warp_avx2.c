/* Affine warps in AVX2, a block of pixels at a time. warp.c has the same arithmetic in plain C. */
#include "stages/image/geometry/warp.h"

#if defined(__x86_64__)

#include <immintrin.h>

#include "base/number.h"

/* A row's last block overlaps the one before, so that nothing past the row is touched. */
static inline size_t block_start(size_t x, size_t width)
{
    return min_u64(x, width - WARP_BLOCK);
}

AVX2 static INLINE __m256i widen(const unsigned char *from)
{
    return _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from));
}

AVX2 void rfi_warp_interleave_avx2(const warping *w)
{
    const size_t width = w->from.size[ACROSS];
    const __m256i cover = _mm256_slli_epi32(_mm256_set1_epi32(ONE), 24);

    for (size_t y = 0; y < w->from.size[DOWN]; y++) {
        const unsigned char *red = channel_row(&w->from, 0, y);
        const unsigned char *green = channel_row(&w->from, 1, y);
        const unsigned char *blue = channel_row(&w->from, 2, y);
        unsigned char *to = bordered_at(w, BORDER, BORDER + y);

        for (size_t next = 0; next < width; next += WARP_BLOCK) {
            const size_t x = block_start(next, width);
            const __m256i low = _mm256_or_si256(widen(red + x), _mm256_slli_epi32(widen(green + x), 8));
            const __m256i high = _mm256_or_si256(_mm256_slli_epi32(widen(blue + x), 16), cover);

            _mm256_storeu_si256((void *)(to + x * PIXEL_SIZE), _mm256_or_si256(low, high));
        }
    }
}

/* ---- Places ---------------------------------------------------------------------------------------------------- */

AVX2 static INLINE __m256 places_of(const warp_axis *a, size_t x, size_t y)
{
    __m256 places = _mm256_add_ps(_mm256_loadu_ps(a->by_column + x), _mm256_set1_ps(a->by_row[y]));

    places = _mm256_add_ps(_mm256_add_ps(places, _mm256_set1_ps(a->offset)), _mm256_set1_ps(1));
    places = _mm256_sub_ps(_mm256_mul_ps(places, _mm256_set1_ps(a->half_side)), _mm256_set1_ps(0.5F));
    return _mm256_min_ps(_mm256_max_ps(places, _mm256_set1_ps(-1)), _mm256_set1_ps(a->side));
}

AVX2 static INLINE __m256i fixed_point(__m256 places)
{
    const __m256 fractions = _mm256_mul_ps(places, _mm256_set1_ps(ONE));

    return _mm256_cvttps_epi32(_mm256_add_ps(fractions, _mm256_set1_ps(BORDER * ONE + 0.5F)));
}

AVX2 static INLINE __m256i fraction_of(__m256i fixed)
{
    return _mm256_and_si256(fixed, _mm256_set1_epi32(ONE - 1));
}

AVX2 static INLINE __m256i index_of(const warping *w, __m256i columns, __m256i rows)
{
    return _mm256_add_epi32(columns, _mm256_madd_epi16(rows, _mm256_set1_epi32((int)w->stride)));
}

/* What the first pass over a row leaves for the second, which then never waits for an address. */
enum { SPAN = 8 * WARP_BLOCK };

typedef struct {
    _Alignas(__m256i) uint32_t index[SPAN]; /* of the pixel at or before the place */
    __m256i across[SPAN / WARP_BLOCK], down[SPAN / WARP_BLOCK], within[SPAN / WARP_BLOCK];
} taps;

/* Each pixel's four weights, negated, in its four bytes. */
AVX2 static INLINE __m256i cubic_weights(__m256i past)
{
    const __m256i half = _mm256_set1_epi32(ONE * ONE / 2);
    const __m256i short_of = _mm256_sub_epi32(_mm256_set1_epi32(ONE), past);
    const __m256i both = _mm256_madd_epi16(past, short_of);
    const __m256i before =
        _mm256_srli_epi32(_mm256_add_epi32(_mm256_madd_epi16(both, short_of), half), 2 * FRACTION_BITS);
    const __m256i after = _mm256_srli_epi32(_mm256_add_epi32(_mm256_madd_epi16(both, past), half), 2 * FRACTION_BITS);
    const __m256i second = _mm256_slli_epi32(_mm256_add_epi32(short_of, before), 8);
    const __m256i third = _mm256_slli_epi32(_mm256_add_epi32(past, after), 16);

    return _mm256_sub_epi8(_mm256_or_si256(before, _mm256_slli_epi32(after, 24)), _mm256_or_si256(second, third));
}

AVX2 static INLINE __m256 lie_within(const warp_axis *a, __m256 places)
{
    const __m256 from_start = _mm256_cmp_ps(places, _mm256_set1_ps(-0.5F), _CMP_GE_OQ);

    return _mm256_and_ps(from_start, _mm256_cmp_ps(places, _mm256_set1_ps(a->side - 0.5F), _CMP_LT_OQ));
}

AVX2 static INLINE void find_taps(interpolation how, const warping *w, size_t x, size_t y, taps *t, size_t block)
{
    const __m256 across = places_of(&w->axes[ACROSS], x, y), down = places_of(&w->axes[DOWN], x, y);
    __m256i *index = (__m256i *)t->index + block;

    if (how == NEAREST) {
        const __m256i border = _mm256_set1_epi32((int)(BORDER * w->stride + BORDER));

        *index = _mm256_add_epi32(index_of(w, _mm256_cvtps_epi32(across), _mm256_cvtps_epi32(down)), border);
        return;
    }

    const __m256i column = fixed_point(across), row = fixed_point(down);
    *index = index_of(w, _mm256_srli_epi32(column, FRACTION_BITS), _mm256_srli_epi32(row, FRACTION_BITS));
    t->across[block] = fraction_of(column);
    t->down[block] = fraction_of(row);
    if (how == BICUBIC) {
        const __m256 within = _mm256_and_ps(lie_within(&w->axes[ACROSS], across), lie_within(&w->axes[DOWN], down));

        t->across[block] = cubic_weights(t->across[block]);
        t->down[block] = cubic_weights(t->down[block]);
        t->within[block] = _mm256_castps_si256(within);
    }
}

/* ---- Pixels ---------------------------------------------------------------------------------------------------- */

static inline const void *pixel_at(const unsigned char *first, uint32_t index)
{
    return first + (size_t)index * PIXEL_SIZE;
}

/* The same shuffle in both halves of a vector, given as two runs of eight bytes. */
AVX2 static INLINE __m256i shuffled(__m256i vector, uint64_t low, uint64_t high)
{
    return _mm256_shuffle_epi8(vector, _mm256_setr_epi64x((int64_t)low, (int64_t)high, (int64_t)low, (int64_t)high));
}

AVX2 static INLINE __m256i repeat_pixel(const unsigned char *first, uint32_t index)
{
    return _mm256_broadcastd_epi32(_mm_loadu_si32(pixel_at(first, index)));
}

/* Separate loads, since the gather instruction is slow on AMD's processors and on many of Intel's. */
AVX2 static INLINE __m256i nearest_block(const unsigned char *first, const uint32_t *index)
{
    const __m256i a = _mm256_blend_epi32(repeat_pixel(first, index[0]), repeat_pixel(first, index[1]), 0x02);
    const __m256i b = _mm256_blend_epi32(repeat_pixel(first, index[2]), repeat_pixel(first, index[3]), 0x08);
    const __m256i c = _mm256_blend_epi32(repeat_pixel(first, index[4]), repeat_pixel(first, index[5]), 0x20);
    const __m256i d = _mm256_blend_epi32(repeat_pixel(first, index[6]), repeat_pixel(first, index[7]), 0x80);

    return _mm256_blend_epi32(_mm256_blend_epi32(a, b, 0x0C), _mm256_blend_epi32(c, d, 0xC0), 0xF0);
}

AVX2 static INLINE __m256i repeat_pair(const unsigned char *first, uint32_t index)
{
    return _mm256_broadcastq_epi64(_mm_loadl_epi64(pixel_at(first, index)));
}

/* For pixels 0, 1, 4 and 5 from `index` on: each channel of two taps side by side, weighted and added. */
AVX2 static INLINE __m256i blend_pairs(const unsigned char *first, const uint32_t *index, __m256i weights)
{
    const __m256i low = _mm256_blend_epi32(repeat_pair(first, index[0]), repeat_pair(first, index[1]), 0x0C);
    const __m256i high = _mm256_blend_epi32(repeat_pair(first, index[4]), repeat_pair(first, index[5]), 0xC0);
    const __m256i pairs = _mm256_blend_epi32(low, high, 0xF0);

    return _mm256_maddubs_epi16(shuffled(pairs, 0x0703060205010400, 0x0F0B0E0A0D090C08), weights);
}

/* The same four pixels, with 16 bits for each channel. */
AVX2 static INLINE __m256i bilinear_half(const warping *w, const uint32_t *index, __m256i across, __m256i down,
                                         __m256i fill)
{
    const __m256i upper = blend_pairs(w->bordered, index, across);
    const __m256i lower = blend_pairs(bordered_at(w, 0, 1), index, across);
    const __m256i between = _mm256_add_epi16(upper, _mm256_mulhrs_epi16(_mm256_sub_epi16(lower, upper), down));
    const __m256i levels = _mm256_mulhrs_epi16(between, _mm256_set1_epi16(-(1 << (15 - FRACTION_BITS))));

    if (!w->fades)
        return levels;

    const __m256i cover = shuffled(levels, 0x0706070607060706, 0x0F0E0F0E0F0E0F0E);
    const __m256i covered = _mm256_mullo_epi16(_mm256_sub_epi16(levels, fill), cover);
    return _mm256_add_epi16(fill, _mm256_mulhrs_epi16(covered, _mm256_set1_epi16(1 << (15 - FRACTION_BITS))));
}

AVX2 static INLINE __m256i bilinear_block(const warping *w, const taps *t, size_t block, __m256i fill)
{
    const uint32_t *index = t->index + block * WARP_BLOCK;
    const __m256i wide_fill = _mm256_unpacklo_epi8(fill, _mm256_setzero_si256());

    /* Both of a pixel's 16-bit halves get the bytes (fraction - ONE, -fraction), and the fraction down out of 2^15. */
    const __m256i fraction = shuffled(t->across[block], 0x0404040400000000, 0x0C0C0C0C08080808);
    const __m256i across = _mm256_sub_epi8(_mm256_sign_epi8(fraction, _mm256_set1_epi16(-255)), _mm256_set1_epi16(ONE));
    const __m256i down = shuffled(t->down[block], 0x0480048000800080, 0x0C800C8008800880);

    return _mm256_packus_epi16(
        bilinear_half(w, index, _mm256_unpacklo_epi32(across, across), _mm256_unpacklo_epi32(down, down), wide_fill),
        bilinear_half(w, index + 2, _mm256_unpackhi_epi32(across, across), _mm256_unpackhi_epi32(down, down),
                      wide_fill));
}

/* Four taps in a row for the pixel at `index`, and in the upper half for the fourth pixel after it. */
AVX2 static INLINE __m256i load_taps(const unsigned char *first, const uint32_t *index)
{
    return _mm256_loadu2_m128i(pixel_at(first, index[4]), pixel_at(first, index[0]));
}

/* Pixels k and k + 4 of a block, with 32 bits for each channel. */
AVX2 static INLINE __m256i bicubic_pair(const warping *w, const taps *t, size_t block, uint64_t k)
{
    const uint32_t *index = t->index + block * WARP_BLOCK + k;
    const size_t row_size = w->stride * PIXEL_SIZE;
    const unsigned char *second = w->bordered - PIXEL_SIZE;
    const __m256i a = load_taps(second - row_size, index), b = load_taps(second, index);
    const __m256i c = load_taps(second + row_size, index), d = load_taps(second + 2 * row_size, index);

    /* Down first. A column's sum spans less than 16 bits, and fits them once the middle level is taken from it. */
    const uint64_t own = k * 0x0404040404040404;
    const __m256i upper = shuffled(t->down[block], own + 0x0100010001000100, own + 0x0100010001000100);
    const __m256i lower = shuffled(t->down[block], own + 0x0302030203020302, own + 0x0302030203020302);
    const __m256i middle = _mm256_set1_epi16(128 * ONE);
    __m256i left = _mm256_add_epi16(middle, _mm256_maddubs_epi16(_mm256_unpacklo_epi8(a, b), upper));
    __m256i right = _mm256_add_epi16(middle, _mm256_maddubs_epi16(_mm256_unpackhi_epi8(a, b), upper));
    left = _mm256_add_epi16(left, _mm256_maddubs_epi16(_mm256_unpacklo_epi8(c, d), lower));
    right = _mm256_add_epi16(right, _mm256_maddubs_epi16(_mm256_unpackhi_epi8(c, d), lower));

    /* Then across, with each weight in the upper byte of 16 bits. The two negations cancel. */
    const __m256i even = shuffled(t->across[block], own + 0x0280008002800080, own + 0x0280008002800080);
    const __m256i odd = shuffled(t->across[block], own + 0x0380018003800180, own + 0x0380018003800180);
    const __m256i sums = _mm256_add_epi32(_mm256_madd_epi16(_mm256_unpacklo_epi16(left, right), even),
                                          _mm256_madd_epi16(_mm256_unpackhi_epi16(left, right), odd));

    return _mm256_srai_epi32(sums, 2 * FRACTION_BITS + 8);
}

AVX2 static INLINE __m256i bicubic_block(const warping *w, const taps *t, size_t block, __m256i fill)
{
    const __m256i low = _mm256_packs_epi32(bicubic_pair(w, t, block, 0), bicubic_pair(w, t, block, 1));
    const __m256i high = _mm256_packs_epi32(bicubic_pair(w, t, block, 2), bicubic_pair(w, t, block, 3));
    const __m256i pixels = _mm256_xor_si256(_mm256_packs_epi16(low, high), _mm256_set1_epi8(INT8_MIN));

    return _mm256_blendv_epi8(fill, pixels, t->within[block]);
}

/* ---- Rows ------------------------------------------------------------------------------------------------------ */

/* Red comes last, since a grey image's plane stands for all three. */
AVX2 static INLINE void store_block(__m256i pixels, unsigned char *const *rows, size_t x)
{
    const __m256i by_channel = shuffled(pixels, 0x0D0905010C080400, 0x0F0B07030E0A0602);
    const __m256i joined = _mm256_permutevar8x32_epi32(by_channel, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    const __m128i low = _mm256_castsi256_si128(joined);

    _mm_storel_epi64((void *)(rows[2] + x), _mm256_extracti128_si256(joined, 1));
    _mm_storel_epi64((void *)(rows[1] + x), _mm_unpackhi_epi64(low, low));
    _mm_storel_epi64((void *)(rows[0] + x), low);
}

/* `w` is a copy, so that the compiler knows that no store changes it. */
AVX2 static INLINE void warp_by(interpolation how, const warping w)
{
    const size_t width = w.to.size[ACROSS];
    const __m256i fill = repeat_pixel(w.fill->bytes, 0);
    taps t;

    for (size_t y = 0; y < w.to.size[DOWN]; y++) {
        unsigned char *const rows[] = {channel_row(&w.to, 0, y), channel_row(&w.to, 1, y), channel_row(&w.to, 2, y)};

        for (size_t first = 0; first < width; first += SPAN) {
            const size_t blocks = divide_up(min_u64(SPAN, width - first), WARP_BLOCK);

            for (size_t block = 0; block < blocks; block++)
                find_taps(how, &w, block_start(first + block * WARP_BLOCK, width), y, &t, block);
            for (size_t block = 0; block < blocks; block++) {
                const size_t x = block_start(first + block * WARP_BLOCK, width);

                if (how == NEAREST)
                    store_block(nearest_block(w.bordered, t.index + block * WARP_BLOCK), rows, x);
                else if (how == BILINEAR)
                    store_block(bilinear_block(&w, &t, block, fill), rows, x);
                else
                    store_block(bicubic_block(&w, &t, block, fill), rows, x);
            }
        }
    }
}

AVX2 void rfi_warp_avx2(const warping *w)
{
    if (w->interpolation == NEAREST)
        warp_by(NEAREST, *w);
    else if (w->interpolation == BILINEAR)
        warp_by(BILINEAR, *w);
    else
        warp_by(BICUBIC, *w);
}

#endif
