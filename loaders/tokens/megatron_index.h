/*
 * Megatron's .idx, which cuts a .bin into sequences and joins those into documents. It is a header; each sequence's
 * length in tokens, as int32; its place in bytes, as int64; the sequence at which each document begins and then their
 * count, as int64; and perhaps a byte for each sequence. All are little-endian and unaligned.
 */
#ifndef RF_LOADERS_TOKENS_MEGATRON_INDEX_H
#define RF_LOADERS_TOKENS_MEGATRON_INDEX_H

#include "tokens.h"

enum { HEADER_SIZE = 34 };
enum { BIN, IDX }; /* the order of a pair's files, and of its regions */

typedef struct {
    rf_dtype dtype;
    uint64_t sequences, bounds;
} index_header;

/* A piece's `index_notes`, and its view's `index`. */
typedef struct {
    index_header header;
    const array_region *regions;
} pair_index;

static inline uint64_t length_at(uint64_t sequence)
{
    return HEADER_SIZE + 4 * sequence;
}

static inline uint64_t place_at(const index_header *h, uint64_t sequence)
{
    return length_at(h->sequences) + 8 * sequence;
}

static inline uint64_t bound_at(const index_header *h, uint64_t document)
{
    return place_at(h, h->sequences) + 8 * document;
}

/*
 * A script that never calls end_document() leaves the table as it begins: [0]. Megatron's GPTDataset does not read the
 * table, and takes each sequence as a document.
 */
static inline bool has_documents(const index_header *h)
{
    return h->bounds > 1;
}

/* A view's `locate`. */
bool rfi_megatron_locate(const void *pair, uint64_t row, size_t element_size, uint64_t *begin, uint64_t *size);

extern const document_index_ops rfi_megatron_index_ops;

#endif
