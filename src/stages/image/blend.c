#include "stages/image/blend.h"

#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

typedef struct {
    float own, other;
} blend_weights;

static float float_of_bits(uint32_t bits)
{
    float value;

    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t bits_of_float(float value)
{
    uint32_t bits;

    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Drops the low bits, and rounds a tie to even. */
static uint32_t shift_rounding(uint32_t bits, unsigned shift)
{
    return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

/* These are for pixels, which are finite, and several times as fast as those of base/element.h. */
static float load_half(uint16_t bits)
{
    return float_of_bits((uint32_t)(bits & 0x8000) << 16 | (uint32_t)(bits & 0x7FFF) << 13) * 0x1p112F;
}

static uint16_t store_half(float value)
{
    const uint32_t sign = bits_of_float(value) >> 16 & 0x8000;
    const uint32_t magnitude = bits_of_float(value) & 0x7FFFFFFF;

    /* The last bit of 0.5 is worth the smallest half, so adding it rounds a subnormal. */
    if (magnitude < bits_of_float(0x1p-14F))
        return (uint16_t)(sign | (bits_of_float(float_of_bits(magnitude) + 0.5F) - bits_of_float(0.5F)));
    return (uint16_t)(sign | shift_rounding(magnitude - (112U << 23), 13));
}

static float load_bfloat(uint16_t bits)
{
    return float_of_bits((uint32_t)bits << 16);
}

static uint16_t store_bfloat(float value)
{
    return (uint16_t)shift_rounding(bits_of_float(value), 16);
}

/* A compiler may fuse a product and a sum only within one expression, and that would round differently. */
static float mean_of(float own, float other, blend_weights weights)
{
    const float own_part = own * weights.own;
    const float other_part = other * weights.other;

    return own_part + other_part;
}

static void blend_portable(rf_dtype dtype, void *own, const void *other, size_t first, size_t count,
                           blend_weights weights)
{
    float *floats = own;
    const float *other_floats = other;
    uint16_t *halves = own;
    const uint16_t *other_halves = other;

    if (dtype == RF_FLOAT32)
        for (size_t i = first; i < count; i++)
            floats[i] = mean_of(floats[i], other_floats[i], weights);
    else if (dtype == RF_FLOAT16)
        for (size_t i = first; i < count; i++)
            halves[i] = store_half(mean_of(load_half(halves[i]), load_half(other_halves[i]), weights));
    else
        for (size_t i = first; i < count; i++)
            halves[i] = store_bfloat(mean_of(load_bfloat(halves[i]), load_bfloat(other_halves[i]), weights));
}

#if defined(__x86_64__)

/* Every processor with AVX2 can convert halves. */
#define AVX2_F16C __attribute__((target("avx2,f16c")))

enum { LANES = 8 };

AVX2_F16C static inline __m256 load_lanes(rf_dtype dtype, const void *values, size_t at)
{
    if (dtype == RF_FLOAT32)
        return _mm256_loadu_ps((const float *)values + at);

    const __m128i halves = _mm_loadu_si128((const __m128i *)((const uint16_t *)values + at));
    if (dtype == RF_FLOAT16)
        return _mm256_cvtph_ps(halves);
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16));
}

AVX2_F16C static inline __m128i narrow_to_bfloat(__m256 lanes)
{
    const __m256i bits = _mm256_castps_si256(lanes);
    const __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
    const __m256i bias = _mm256_add_epi32(odd, _mm256_set1_epi32(0x7FFF));
    const __m256i rounded = _mm256_srli_epi32(_mm256_add_epi32(bits, bias), 16);

    return _mm_packus_epi32(_mm256_castsi256_si128(rounded), _mm256_extracti128_si256(rounded, 1));
}

AVX2_F16C static inline void store_lanes(rf_dtype dtype, void *values, size_t at, __m256 lanes)
{
    if (dtype == RF_FLOAT32)
        _mm256_storeu_ps((float *)values + at, lanes);
    else if (dtype == RF_FLOAT16)
        _mm_storeu_si128((__m128i *)((uint16_t *)values + at), _mm256_cvtps_ph(lanes, _MM_FROUND_TO_NEAREST_INT));
    else
        _mm_storeu_si128((__m128i *)((uint16_t *)values + at), narrow_to_bfloat(lanes));
}

/* Returns how many it has done. */
AVX2_F16C static size_t blend_avx2(rf_dtype dtype, void *own, const void *other, size_t count, blend_weights weights)
{
    const __m256 own_weight = _mm256_set1_ps(weights.own);
    const __m256 other_weight = _mm256_set1_ps(weights.other);
    size_t at = 0;

    for (; at + LANES <= count; at += LANES) {
        const __m256 own_part = _mm256_mul_ps(load_lanes(dtype, own, at), own_weight);
        const __m256 other_part = _mm256_mul_ps(load_lanes(dtype, other, at), other_weight);

        store_lanes(dtype, own, at, _mm256_add_ps(own_part, other_part));
    }
    return at;
}

#endif

void rfi_blend_floats(cpu_level cpu, rf_dtype dtype, void *own, const void *other, size_t count, double weight)
{
    const blend_weights weights = {.own = (float)weight, .other = (float)(1 - weight)};
    size_t done = 0;

#if defined(__x86_64__)
    if (cpu != CPU_PORTABLE)
        done = blend_avx2(dtype, own, other, count, weights);
#else
    (void)cpu;
#endif
    blend_portable(dtype, own, other, done, count, weights);
}
