/* The kernels in AVX2. */
#include "stages/image/kernels.h"

#if defined(__x86_64__)

#include <immintrin.h>
#include <string.h>

#include "base/number.h"

#define INLINE inline __attribute__((always_inline))

enum { VECTOR = sizeof(__m256i) };
enum { OUTPUT_AHEAD = 2048 }; /* a batch is in no cache, and writing three planes in turn defeats the prefetcher */

/* The place may lie past the end of the memory, where a pointer may not point but a prefetch does no harm. */
static inline void fetch_ahead(const void *place, size_t distance)
{
    __builtin_prefetch((const void *)((uintptr_t)place + distance)); /* NOLINT(performance-no-int-to-ptr) */
}

AVX2 static inline __m256i load(const void *from)
{
    return _mm256_loadu_si256(from);
}

/* Adds to each 32-bit sum the two 16-bit values in its place, times their weights. */
AVX2 static inline __m256i add_products(__m256i sums, __m256i pairs, __m256i weights)
{
    return _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, weights));
}

/* In each half of the result: four bytes from that half of `a`, then of `b`, `c` and `d`. */
AVX2 static inline __m256i sums_to_bytes(__m256i a, __m256i b, __m256i c, __m256i d)
{
    return _mm256_packus_epi16(
        _mm256_packs_epi32(_mm256_srai_epi32(a, WEIGHT_BITS), _mm256_srai_epi32(b, WEIGHT_BITS)),
        _mm256_packs_epi32(_mm256_srai_epi32(c, WEIGHT_BITS), _mm256_srai_epi32(d, WEIGHT_BITS)));
}

/* Two taps at a time. An odd one is paired with zeros. */
AVX2 static INLINE void blend_rows_of(size_t taps, const unsigned char *top, size_t stride, size_t size, filter down,
                                      size_t row, unsigned char *restrict to)
{
    const __m256i zero = _mm256_setzero_si256();

    for (size_t at = 0; at < size; at += VECTOR) {
        __m256i a = _mm256_set1_epi32(WEIGHT_ONE / 2), b = a, c = a, d = a;

        fetch_ahead(top + at, (taps + 1) * stride);
#pragma GCC unroll 2
        for (size_t tap = 0; tap < taps; tap += 2) {
            int32_t pair;
            memcpy(&pair, filter_weight(&down, row, tap), sizeof pair);

            const __m256i weights = _mm256_set1_epi32(pair), upper = load(top + tap * stride + at);
            const __m256i lower = tap + 1 < taps ? load(top + (tap + 1) * stride + at) : zero;
            const __m256i low = _mm256_unpacklo_epi8(upper, lower), high = _mm256_unpackhi_epi8(upper, lower);

            a = add_products(a, _mm256_unpacklo_epi8(low, zero), weights);
            b = add_products(b, _mm256_unpackhi_epi8(low, zero), weights);
            c = add_products(c, _mm256_unpacklo_epi8(high, zero), weights);
            d = add_products(d, _mm256_unpackhi_epi8(high, zero), weights);
        }
        _mm256_storeu_si256((void *)(to + at), sums_to_bytes(a, b, c, d));
    }
}

/* Most crops are within a factor of two of the output. With their few taps as a constant, the weights stay in
 * registers. */
AVX2 static void blend_rows(const raster *from, size_t width, const filter *f, size_t row, unsigned char *restrict to)
{
    const unsigned char *top = from->first + f->first[row] * from->stride;
    const size_t taps = f->taps[row], stride = from->stride, size = width * PIXEL_SIZE;

    if (taps == 2)
        blend_rows_of(2, top, stride, size, *f, row, to);
    else if (taps == 3)
        blend_rows_of(3, top, stride, size, *f, row, to);
    else if (taps == 4)
        blend_rows_of(4, top, stride, size, *f, row, to);
    else
        blend_rows_of(taps, top, stride, size, *f, row, to);
}

/* One group of taps for two output pixels, one in each half. Each weight vector repeats one pair in each half. */
AVX2 static inline __m256i add_group(__m256i sums, const unsigned char *from, const uint32_t *first, __m256i weights01,
                                     __m256i weights23)
{
    const __m256i taps01 =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, -1, 4, -1, 1, -1, 5, -1, 2, -1, 6, -1, 3, -1, 7, -1));
    const __m256i taps23 =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(8, -1, 12, -1, 9, -1, 13, -1, 10, -1, 14, -1, 11, -1, 15, -1));
    const __m256i pixels = _mm256_loadu2_m128i((const void *)(from + (size_t)first[2] * PIXEL_SIZE),
                                               (const void *)(from + (size_t)first[0] * PIXEL_SIZE));

    sums = add_products(sums, _mm256_shuffle_epi8(pixels, taps01), weights01);
    return add_products(sums, _mm256_shuffle_epi8(pixels, taps23), weights23);
}

/* The sums hold pixels 0 and 2, 1 and 3, 4 and 6, and 5 and 7 of a block, since that is how their weights load. */
AVX2 static INLINE void blend_columns_of(size_t groups, const unsigned char *from, filter across, unsigned char *to)
{
    for (size_t x = 0; x < across.count; x += BLOCK_PIXELS) {
        const uint32_t *first = across.first + x;
        __m256i a = _mm256_set1_epi32(WEIGHT_ONE / 2), b = a, c = a, d = a;

        for (size_t tap = 0; tap < groups * GROUP_TAPS; tap += GROUP_TAPS) {
            const unsigned char *row = from + tap * PIXEL_SIZE;
            const __m256i v = load(filter_weight(&across, x, tap)), w = load(filter_weight(&across, x + 4, tap));

            a = add_group(a, row, first, _mm256_shuffle_epi32(v, 0x00), _mm256_shuffle_epi32(v, 0x55));
            b = add_group(b, row, first + 1, _mm256_shuffle_epi32(v, 0xAA), _mm256_shuffle_epi32(v, 0xFF));
            c = add_group(c, row, first + 4, _mm256_shuffle_epi32(w, 0x00), _mm256_shuffle_epi32(w, 0x55));
            d = add_group(d, row, first + 5, _mm256_shuffle_epi32(w, 0xAA), _mm256_shuffle_epi32(w, 0xFF));
        }
        _mm256_storeu_si256((void *)(to + x * PIXEL_SIZE),
                            _mm256_permute4x64_epi64(sums_to_bytes(a, b, c, d), _MM_SHUFFLE(3, 1, 2, 0)));
    }
}

AVX2 static void blend_columns(const unsigned char *from, const filter *f, unsigned char *to)
{
    if (f->groups == 1)
        blend_columns_of(1, from, *f, to);
    else
        blend_columns_of(f->groups, from, *f, to);
}

/* Each load runs past its four pixels' 12 bytes, so the loop stops while the row still has room for that. */
AVX2 static void unpack_rgb(const unsigned char *from, size_t width, unsigned char *to)
{
    const __m256i opened =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 2, -1, 3, 4, 5, -1, 6, 7, 8, -1, 9, 10, 11, -1));

    for (; width >= BLOCK_PIXELS + 2; width -= BLOCK_PIXELS, from += BLOCK_PIXELS * 3, to += VECTOR) {
        const __m256i packed = _mm256_loadu2_m128i((const void *)(from + 12), (const void *)from);

        _mm256_storeu_si256((void *)to, _mm256_shuffle_epi8(packed, opened));
    }
    _mm256_zeroupper();
    rfi_kernels_portable.unpack_rgb(from, width, to);
}

AVX2 static inline __m256i widen_eight(const unsigned char *from)
{
    return _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from));
}

AVX2 static void join_planes(const unsigned char *from, size_t plane_stride, size_t width, unsigned char *to)
{
    for (; width >= BLOCK_PIXELS; width -= BLOCK_PIXELS, from += BLOCK_PIXELS, to += VECTOR) {
        const __m256i green = _mm256_slli_epi32(widen_eight(from + plane_stride), 8);
        const __m256i blue = _mm256_slli_epi32(widen_eight(from + 2 * plane_stride), 16);

        _mm256_storeu_si256((void *)to, _mm256_or_si256(widen_eight(from), _mm256_or_si256(green, blue)));
    }
    _mm256_zeroupper();
    rfi_kernels_portable.join_planes(from, plane_stride, width, to);
}

AVX2 static void mirror(const unsigned char *from, size_t width, unsigned char *to)
{
    const __m256i backwards = _mm256_setr_epi32(7, 6, 5, 4, 3, 2, 1, 0);

    for (; width >= BLOCK_PIXELS; width -= BLOCK_PIXELS, to += VECTOR) {
        const __m256i last = load(from + (width - BLOCK_PIXELS) * PIXEL_SIZE);

        _mm256_storeu_si256((void *)to, _mm256_permutevar8x32_epi32(last, backwards));
    }
    _mm256_zeroupper();
    rfi_kernels_portable.mirror(from, width, to);
}

AVX2 static inline __m256i channel_of(const unsigned char *pixels, __m256i shift)
{
    return _mm256_and_si256(_mm256_srlv_epi32(load(pixels), shift), _mm256_set1_epi32(0xFF));
}

AVX2 static void pick_channel(const unsigned char *from, size_t width, unsigned channel, unsigned char *to)
{
    const __m256i shift = _mm256_set1_epi32((int)channel * 8), order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);

    for (; width >= VECTOR; width -= VECTOR, from += VECTOR * PIXEL_SIZE, to += VECTOR) {
        const __m256i mixed = _mm256_packus_epi16(
            _mm256_packs_epi32(channel_of(from, shift), channel_of(from + VECTOR, shift)),
            _mm256_packs_epi32(channel_of(from + 2 * VECTOR, shift), channel_of(from + 3 * VECTOR, shift)));

        _mm256_storeu_si256((void *)to, _mm256_permutevar8x32_epi32(mixed, order));
    }
    _mm256_zeroupper();
    rfi_kernels_portable.pick_channel(from, width, channel, to);
}

/* Each store runs past its block's 24 bytes, so the loop stops while the row still has room for that. */
AVX2 static void pack_rgb(const unsigned char *from, size_t width, unsigned char *to)
{
    const __m256i closed =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1));
    const __m256i order = _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 3, 7);

    for (; width * 3 >= VECTOR; width -= BLOCK_PIXELS, from += VECTOR, to += BLOCK_PIXELS * 3)
        _mm256_storeu_si256((void *)to, _mm256_permutevar8x32_epi32(_mm256_shuffle_epi8(load(from), closed), order));
    _mm256_zeroupper();
    rfi_kernels_portable.pack_rgb(from, width, to);
}

AVX2 static inline void scale_eight(const unsigned char *from, const scaling *s, size_t i, float *to)
{
    const __m256 values = _mm256_cvtepi32_ps(widen_eight(from + i));

    _mm256_storeu_ps(
        to + i, _mm256_mul_ps(_mm256_sub_ps(values, _mm256_loadu_ps(s->offset + i)), _mm256_loadu_ps(s->factor + i)));
}

AVX2 static void scale(const unsigned char *from, size_t count, const scaling *s, float *to)
{
    for (; count >= PATTERN_SIZE; count -= PATTERN_SIZE, from += PATTERN_SIZE, to += PATTERN_SIZE) {
        fetch_ahead(to, OUTPUT_AHEAD);
        fetch_ahead(to, OUTPUT_AHEAD + CACHE_LINE);
        scale_eight(from, s, 0, to);
        scale_eight(from, s, 8, to);
        scale_eight(from, s, 16, to);
    }

    size_t i = 0;
    for (; i + 8 <= count; i += 8)
        scale_eight(from, s, i, to);
    for (; i < count; i++)
        to[i] = ((float)from[i] - s->offset[i]) * s->factor[i];
}

const kernels *rfi_kernels_for(cpu_level cpu)
{
    static const kernels avx2 = {
        blend_rows, blend_columns, unpack_rgb, join_planes, mirror, pick_channel, pack_rgb, scale,
    };

    return cpu == CPU_AVX2 ? &avx2 : &rfi_kernels_portable;
}

#else

const kernels *rfi_kernels_for(cpu_level cpu)
{
    (void)cpu;
    return &rfi_kernels_portable;
}

#endif
