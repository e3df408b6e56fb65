#include "stages/image/huffman.h"

#if RF_WITH_JPEG

#include <endian.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

#include "base/number.h"

/*
 * How the decoder that `jpeg->entropy` points to begins. It is declared in jpegint.h, which not every system installs,
 * and is the same from libjpeg 6b to libjpeg-turbo 3. Any later release keeps its own decoder until it is checked.
 */
typedef struct {
    void (*start_pass)(j_decompress_ptr jpeg);
    boolean (*decode_mcu)(j_decompress_ptr jpeg, JBLOCKROW *blocks);
} entropy_methods;

#define KNOWN_RELEASE (LIBJPEG_TURBO_VERSION_NUMBER < 4000000)

enum { LOOKUP_BITS = 11, LOOKUP_SIZE = 1 << LOOKUP_BITS, LONGEST_CODE = 16, LAST = DCTSIZE2 - 1 };
enum { PADDING = D_MAX_BLOCKS_IN_MCU * DCTSIZE2 * 4 + 16 }; /* the most that one MCU can read */

/* A code, and the bits of the value that follow it. */
typedef struct {
    uint8_t length;  /* of both; 0 where the code is longer than the look-up */
    uint8_t advance; /* through the block's coefficients */
    uint16_t mask;   /* of the value's bits */
} symbol;

/* For passing over blocks: a symbol, and the next as well if its code is within the look-up too. */
typedef struct {
    uint8_t length, advance; /* of both */
    uint8_t first_length, first_advance;
} symbol_pair;

typedef struct {
    symbol lookup[LOOKUP_SIZE];
    symbol_pair pairs[LOOKUP_SIZE]; /* of AC tables */
    const JHUFF_TBL *source;
} code_table;

/* `bits` begins with `count` valid ones, and `next` is the first byte that is not all among those. */
typedef struct {
    const unsigned char *next;
    uint64_t bits;
    unsigned count;
} bit_reader;

typedef struct {
    j_decompress_ptr jpeg;
    code_table tables[2][NUM_HUFF_TBLS]; /* DC, and AC */
    const code_table *dc_table[MAX_COMPS_IN_SCAN], *ac_table[MAX_COMPS_IN_SCAN];
    bit_reader reader;
    unsigned dc[MAX_COMPS_IN_SCAN]; /* unsigned, since damaged data can make it wrap */

    const unsigned char *stuffed, *stuffed_end; /* what is left of the file */
    unsigned char *plain, *plain_end;           /* the data up to the next marker */
    unsigned interval_left, restarts;
    size_t column, first_column, end_column; /* in MCUs */
} scan;

static const uint8_t zigzag[DCTSIZE2] = {0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,
                                         12, 19, 26, 33, 40, 48, 41, 34, 27, 20, 13, 6,  7,  14, 21, 28,
                                         35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23, 30, 37, 44, 51,
                                         58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63};

static symbol symbol_of(unsigned code_length, unsigned byte)
{
    const unsigned zeros = byte >> 4, size = byte & 15;
    const bool ends_block = size == 0 && zeros != 15;

    return (symbol){(uint8_t)(code_length + size), (uint8_t)(ends_block ? DCTSIZE2 : zeros + 1),
                    (uint16_t)((1U << size) - 1)};
}

static void fill_pairs(code_table *t)
{
    for (unsigned i = 0; i < LOOKUP_SIZE; i++) {
        const symbol first = t->lookup[i], second = t->lookup[(uint64_t)i << first.length & (LOOKUP_SIZE - 1)];
        const unsigned both = first.length + second.length;

        t->pairs[i] = (symbol_pair){first.length, first.advance, first.length, first.advance};
        if (second.length && both - bit_width(second.mask) <= LOOKUP_BITS)
            t->pairs[i] = (symbol_pair){(uint8_t)both, first.advance + second.advance, first.length, first.advance};
    }
}

/* libjpeg has checked that the codes fit their lengths. Components may share a table, which is then built once. */
static const code_table *build_table(code_table *t, const JHUFF_TBL *source, bool is_ac)
{
    symbol *to = t->lookup;
    const UINT8 *byte = source->huffval;

    if (t->source)
        return t;
    t->source = source;
    for (unsigned length = 1; length <= LOOKUP_BITS; length++) {
        for (unsigned i = 0; i < source->bits[length]; i++) {
            const symbol s = symbol_of(length, *byte++);

            for (unsigned copies = LOOKUP_SIZE >> length; copies; copies--)
                *to++ = s;
        }
    }
    memset(to, 0, (size_t)(t->lookup + LOOKUP_SIZE - to) * sizeof *to);
    if (is_ac)
        fill_pairs(t);
    return t;
}

__attribute__((noinline)) static symbol find_long_code(const scan *s, const JHUFF_TBL *table, uint64_t bits)
{
    for (uint64_t length = 1, first = 0, index = 0; length <= LONGEST_CODE; length++) {
        const uint64_t code = bits >> (64 - length), count = table->bits[length];

        if (code - first < count)
            return symbol_of((unsigned)length, table->huffval[index + code - first]);
        index += count;
        first = (first + count) << 1;
    }
    ERREXIT(s->jpeg, JWRN_HUFF_BAD_CODE);
    return (symbol){0};
}

static inline void refill(bit_reader *r)
{
    uint64_t word;

    memcpy(&word, r->next, sizeof word);
    r->bits |= be64toh(word) >> r->count;
    r->next += (63 - r->count) >> 3;
    r->count |= 56;
}

static inline void drop(bit_reader *r, unsigned length)
{
    r->bits <<= length;
    r->count -= length;
}

/* A symbol leaves at least 25 bits, which is enough for the next look-up. So that need not wait for the refill. */
static inline symbol take(const scan *s, bit_reader *r, const code_table *t, int *value)
{
    symbol found = t->lookup[r->bits >> (64 - LOOKUP_BITS)];

    refill(r);
    if (__builtin_expect(!found.length, 0))
        found = find_long_code(s, t->source, r->bits);

    const int bits = (int)(r->bits >> (64 - found.length) & found.mask);
    *value = bits - (2 * bits > found.mask ? 0 : found.mask);
    drop(r, found.length);
    return found;
}

static inline void pass_block(const scan *s, bit_reader *r, const code_table *ac)
{
    for (unsigned k = 0; k < LAST;) {
        const symbol_pair found = ac->pairs[r->bits >> (64 - LOOKUP_BITS)];

        if (__builtin_expect(!found.length, 0)) {
            k += take(s, r, ac, &(int){0}).advance;
            continue;
        }
        refill(r);
        if (k + found.first_advance >= LAST) { /* the second symbol is the next block's */
            drop(r, found.first_length);
            return;
        }
        drop(r, found.length);
        k += found.advance;
    }
}

/* The block comes zeroed. Like libjpeg, this gives the last coefficient any value that would lie beyond it. */
static inline void read_block(const scan *s, bit_reader *r, const code_table *ac, JCOEF *block)
{
    int value;

    for (size_t k = take(s, r, ac, &value).advance; k < LAST; k += take(s, r, ac, &value).advance)
        block[zigzag[k]] = (JCOEF)value;
    block[LAST] = (JCOEF)value;
}

/* Copies the data up to the next marker, without the zero that follows each 0xFF in it. */
static void begin_interval(scan *s)
{
    const unsigned char *from = s->stuffed, *end = s->stuffed_end;
    unsigned char *to = s->plain;

    for (;;) {
        const unsigned char *mark = memchr(from, 0xFF, (size_t)(end - from));

        to = mempcpy(to, from, (size_t)((mark ? mark : end) - from));
        for (from = mark ? mark : end; from < end && *from == 0xFF;)
            from++;
        if (from == end || *from != 0)
            break;
        *to++ = 0xFF;
        from++;
    }
    s->stuffed = from;
    s->plain_end = to;
    s->reader = (bit_reader){.next = s->plain};
    s->interval_left = s->jpeg->restart_interval;
    memset(s->dc, 0, sizeof s->dc);
    memset(to, 0, PADDING);
    refill(&s->reader);
}

static void restart(scan *s)
{
    const int expected = (int)(s->restarts++ % 8), found = s->stuffed < s->stuffed_end ? *s->stuffed++ : JPEG_EOI;

    if (found != JPEG_RST0 + expected)
        ERREXIT2(s->jpeg, JWRN_MUST_RESYNC, found, expected);
    begin_interval(s);
}

/* `blocks` is NULL for the rows that jpeg_skip_scanlines() passes over. */
static boolean decode_mcu(j_decompress_ptr jpeg, JBLOCKROW *blocks)
{
    scan *s = jpeg->client_data;
    const bool wanted = blocks && s->column >= s->first_column && s->column < s->end_column;

    if (jpeg->restart_interval && s->interval_left == 0)
        restart(s);

    bit_reader r = s->reader;
    for (int i = 0; i < jpeg->blocks_in_MCU; i++) {
        const int component = jpeg->MCU_membership[i];
        const code_table *ac = s->ac_table[component];
        int difference;

        take(s, &r, s->dc_table[component], &difference);
        s->dc[component] += (unsigned)difference;
        if (wanted) {
            blocks[i][0][0] = (JCOEF)s->dc[component];
            read_block(s, &r, ac, blocks[i][0]);
        } else {
            pass_block(s, &r, ac);
        }
    }
    if ((r.next - s->plain_end) * 8 > (ptrdiff_t)r.count)
        ERREXIT(jpeg, JWRN_HIT_MARKER);
    s->reader = r;
    s->interval_left--;
    s->column = s->column + 1 < jpeg->MCUs_per_row ? s->column + 1 : 0;
    return TRUE;
}

/* Lossless JPEG, which libjpeg-turbo 3 reads, is told by its scan's lack of a last coefficient. */
static bool is_sequential_huffman(j_decompress_ptr jpeg)
{
    return !jpeg->progressive_mode && !jpeg->arith_code && !jpeg_has_multiple_scans(jpeg) && jpeg->Ss == 0 &&
           jpeg->Se == LAST;
}

void rfi_huffman_take_over(j_decompress_ptr jpeg, size_t left, size_t right, bytes *memory)
{
    const size_t mcu_width = jpeg->comps_in_scan == 1 ? DCTSIZE : (size_t)jpeg->max_h_samp_factor * DCTSIZE;

    if (!KNOWN_RELEASE || !is_sequential_huffman(jpeg))
        return;
    if (!rfi_bytes_reserve(memory, sizeof(scan) + jpeg->src->bytes_in_buffer + PADDING))
        ERREXIT1(jpeg, JERR_OUT_OF_MEMORY, 0);

    scan *s = (scan *)memory->data;
    for (int i = 0; i < NUM_HUFF_TBLS; i++)
        s->tables[0][i].source = s->tables[1][i].source = NULL;
    for (int i = 0; i < jpeg->comps_in_scan; i++) {
        const int ac = jpeg->cur_comp_info[i]->ac_tbl_no, dc = jpeg->cur_comp_info[i]->dc_tbl_no;

        s->dc_table[i] = build_table(&s->tables[0][dc], jpeg->dc_huff_tbl_ptrs[dc], false);
        s->ac_table[i] = build_table(&s->tables[1][ac], jpeg->ac_huff_tbl_ptrs[ac], true);
    }
    s->jpeg = jpeg;
    s->stuffed = jpeg->src->next_input_byte;
    s->stuffed_end = s->stuffed + jpeg->src->bytes_in_buffer;
    s->plain = (unsigned char *)(s + 1);
    s->restarts = 0;
    s->column = 0;
    s->first_column = left / mcu_width;
    s->end_column = (right + mcu_width - 1) / mcu_width;
    begin_interval(s);
    jpeg->client_data = s;
    ((entropy_methods *)jpeg->entropy)->decode_mcu = decode_mcu;
}

#endif
