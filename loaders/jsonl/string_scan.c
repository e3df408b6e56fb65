#include "string_scan.h"

#include <endian.h>
#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "base/number.h"

typedef const unsigned char *place;

static bool always(void)
{
    return true;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the other loops write to it
static place skip_portable(place at, bool *escaped)
{
    const uint64_t ones = UINT64_MAX / 0xFF;

    (void)escaped;
    for (;; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, at, sizeof word);
        word = le64toh(word);

        /* A subtraction sets a top bit where a byte is too small. Its borrow can mislead only about later bytes. */
        const uint64_t hits = word | (word - ones * ' ') | ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones);
        if (hits & ones * 0x80)
            return at + __builtin_ctzll(hits & ones * 0x80) / 8;
    }
}

static string_scan_copy copy_portable(string_scan_copy c, const char *end)
{
    const char *backslash = memchr(c.from, '\\', (size_t)(end - c.from)), *stop = backslash ? backslash : end;

    return (string_scan_copy){stop, mempcpy(c.to, c.from, (size_t)(stop - c.from))};
}

#ifdef __x86_64__
#define SSSE3 __attribute__((target("ssse3,popcnt")))
#define AVX512 __attribute__((target("avx512bw,avx512vbmi2,bmi,bmi2,popcnt")))

static bool has_ssse3(void)
{
    return __builtin_cpu_supports("ssse3") && __builtin_cpu_supports("popcnt");
}

static place skip_sse2(place at, bool *escaped)
{
    for (unsigned passed = 0, carried = 0;; at += sizeof(__m128i)) {
        const __m128i chunk = _mm_loadu_si128((const __m128i *)at), next = _mm_loadu_si128((const __m128i *)(at + 1));
        const __m128i backslashes = _mm_cmpeq_epi8(chunk, _mm_set1_epi8('\\')), quote = _mm_set1_epi8('"');
        const __m128i usual = _mm_or_si128(_mm_cmpeq_epi8(next, _mm_set1_epi8('n')), _mm_cmpeq_epi8(next, quote));

        /* The comparison is signed, so it takes in the bytes beyond ASCII. */
        const __m128i marks = _mm_or_si128(_mm_cmpeq_epi8(chunk, quote), _mm_cmplt_epi8(chunk, _mm_set1_epi8(' ')));
        const unsigned escapes = (unsigned)_mm_movemask_epi8(backslashes);
        const unsigned hits = (unsigned)_mm_movemask_epi8(_mm_or_si128(marks, _mm_andnot_si128(usual, backslashes))) &
                              ~(escapes << 1 | carried);

        /* What follows any other backslash is left out of `hits` too, but that backslash comes first. */
        passed |= escapes & (hits ^ (hits - 1));
        if (hits) {
            *escaped |= passed != 0;
            return at + __builtin_ctz(hits);
        }
        carried = escapes >> (sizeof(__m128i) - 1);
    }
}

/* For each set of bytes to keep among 8, their places, one to a byte. */
#define PLACE(set, i) ((uint64_t)((set) >> (i)&1) * (i) << 8 * __builtin_popcount((set) % (1 << (i))))
#define PLACES(s) (PLACE(s, 1) | PLACE(s, 2) | PLACE(s, 3) | PLACE(s, 4) | PLACE(s, 5) | PLACE(s, 6) | PLACE(s, 7))
#define PLACES_4(s) PLACES(s), PLACES((s) + 1), PLACES((s) + 2), PLACES((s) + 3)
#define PLACES_16(s) PLACES_4(s), PLACES_4((s) + 4), PLACES_4((s) + 8), PLACES_4((s) + 12)
#define PLACES_64(s) PLACES_16(s), PLACES_16((s) + 16), PLACES_16((s) + 32), PLACES_16((s) + 48)
static const uint64_t places[256] = {PLACES_64(0), PLACES_64(64), PLACES_64(128), PLACES_64(192)};

/* Writes those of the low 8 bytes that are in `set`. */
SSSE3 static inline char *put_chosen(char *to, __m128i text, unsigned set)
{
    _mm_storel_epi64((__m128i *)to, _mm_shuffle_epi8(text, _mm_loadl_epi64((const __m128i *)&places[set])));
    return to + __builtin_popcount(set);
}

SSSE3 static inline char *put_kept(char *to, __m128i text, unsigned set)
{
    return put_chosen(put_chosen(to, text, set & 0xFF), _mm_srli_si128(text, 8), set >> 8 & 0xFF);
}

/* An escape's backslash is overwritten with its meaning, and the byte after it is dropped. */
SSSE3 static string_scan_copy copy_ssse3(string_scan_copy c, const char *end)
{
    for (unsigned dropped = 0;; c.from += sizeof(__m128i), dropped >>= sizeof(__m128i)) {
        const __m128i chunk = _mm_loadu_si128((const __m128i *)c.from);
        const __m128i next = _mm_loadu_si128((const __m128i *)(c.from + 1));
        const __m128i backslashes = _mm_cmpeq_epi8(chunk, _mm_set1_epi8('\\'));
        const __m128i newlines = _mm_and_si128(backslashes, _mm_cmpeq_epi8(next, _mm_set1_epi8('n')));
        const __m128i quotes = _mm_and_si128(backslashes, _mm_cmpeq_epi8(next, _mm_set1_epi8('"')));
        const __m128i text = _mm_xor_si128(chunk, _mm_or_si128(_mm_and_si128(newlines, _mm_set1_epi8('\\' ^ '\n')),
                                                               _mm_and_si128(quotes, _mm_set1_epi8('\\' ^ '"'))));
        const unsigned usual = (unsigned)_mm_movemask_epi8(_mm_or_si128(newlines, quotes));
        const unsigned others = (unsigned)_mm_movemask_epi8(backslashes) ^ usual;
        const size_t left = (size_t)(end - c.from);

        dropped |= usual << 1;
        if (others || left < sizeof(__m128i)) {
            const unsigned size = (unsigned)__builtin_ctz(others | 1U << min_u64(left, sizeof(__m128i)));
            return (string_scan_copy){c.from + size, put_kept(c.to, text, ~dropped & ((1U << size) - 1))};
        }
        c.to = put_kept(c.to, text, ~dropped);
    }
}

static bool has_avx512(void)
{
    return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vbmi2") &&
           __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
}

/* These give a bit for each byte. */
AVX512 static inline uint64_t equal(__m512i chunk, unsigned char value)
{
    return _mm512_cmpeq_epi8_mask(chunk, _mm512_set1_epi8((char)value));
}

/* As signed bytes, so those beyond ASCII are the lowest, from 0x80 up. */
AVX512 static inline uint64_t below(__m512i chunk, unsigned char value)
{
    return _mm512_cmplt_epi8_mask(chunk, _mm512_set1_epi8((char)value));
}

/* The bytes of right characters of two or three bytes. Adds to `*carried` those that lie in the next chunk. */
AVX512 static inline uint64_t wide_characters(place at, uint64_t *carried)
{
    const __m512i first = _mm512_loadu_si512(at), second = _mm512_loadu_si512(at + 1);
    const uint64_t low = below(second, 0xA0);
    const uint64_t overlong = below(first, 0xC2) | (equal(first, 0xE0) & low), surrogates = equal(first, 0xED) & ~low;
    const uint64_t leads = below(first, 0xF0) & below(second, 0xC0) & ~overlong & ~surrogates;
    const uint64_t threes = leads & ~below(first, 0xE0) & below(_mm512_loadu_si512(at + 2), 0xC0);
    const uint64_t starts = (leads & below(first, 0xE0)) | threes;

    *carried |= starts >> 63 | threes >> 62;
    return starts | starts << 1 | threes << 2;
}

AVX512 static place skip_avx512(place at, bool *escaped)
{
    for (uint64_t passed = 0, carried = 0;; at += sizeof(__m512i)) {
        const __m512i chunk = _mm512_loadu_si512(at), next = _mm512_loadu_si512(at + 1);
        const uint64_t escapes = equal(chunk, '\\'), others = escapes & ~(equal(next, 'n') | equal(next, '"'));
        uint64_t hits = (equal(chunk, '"') | below(chunk, ' ') | others) & ~(escapes << 1 | carried);

        carried = escapes >> 63;
        if (hits & _mm512_movepi8_mask(chunk))
            hits &= ~wide_characters(at, &carried);
        passed |= escapes & _blsmsk_u64(hits);
        if (hits) {
            *escaped |= passed != 0;
            return at + _tzcnt_u64(hits);
        }
    }
}

AVX512 static inline char *put_compressed(char *to, __m512i text, uint64_t set)
{
    _mm512_storeu_si512(to, _mm512_maskz_compress_epi8(set, text));
    return to + __builtin_popcountll(set);
}

AVX512 static string_scan_copy copy_avx512(string_scan_copy c, const char *end)
{
    for (uint64_t carried = 0;; c.from += sizeof(__m512i)) {
        const __m512i chunk = _mm512_loadu_si512(c.from), next = _mm512_loadu_si512(c.from + 1);
        const uint64_t escapes = equal(chunk, '\\'), newlines = equal(next, 'n');
        const uint64_t others = escapes & ~(newlines | equal(next, '"')), kept = ~(escapes << 1 | carried);
        const __m512i meanings = _mm512_mask_mov_epi8(next, newlines, _mm512_set1_epi8('\n'));
        const __m512i text = _mm512_mask_mov_epi8(chunk, escapes, meanings);
        const size_t left = (size_t)(end - c.from);

        if (others || left < sizeof(__m512i)) {
            const size_t size = min_u64(left, _tzcnt_u64(others));
            return (string_scan_copy){c.from + size, put_compressed(c.to, text, _bzhi_u64(kept, (unsigned)size))};
        }
        c.to = put_compressed(c.to, text, kept);
        carried = escapes >> 63;
    }
}
#endif

const string_scan_loops rfi_string_scan_choices[] = {
#ifdef __x86_64__
    {has_avx512, skip_avx512, copy_avx512},
    {has_ssse3, skip_sse2, copy_ssse3},
#endif
    {always, skip_portable, copy_portable},
};
const size_t rfi_string_scan_choice_count = COUNT_OF(rfi_string_scan_choices);
const string_scan_loops *rfi_string_scan = &rfi_string_scan_choices[COUNT_OF(rfi_string_scan_choices) - 1];

__attribute__((constructor)) static void choose(void)
{
#ifdef __x86_64__
    __builtin_cpu_init();
#endif
    for (rfi_string_scan = rfi_string_scan_choices; !rfi_string_scan->runs_here();)
        rfi_string_scan++;
}
