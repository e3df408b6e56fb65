/* A pool of documents. It is filled in their order, planned into groups, which are rows or batches, and written out. */
#ifndef RF_STAGES_DOCUMENTS_POOL_H
#define RF_STAGES_DOCUMENTS_POOL_H

#include "base/bytes.h"
#include "stages/documents/grouping.h"

/* A document, or a run of its tokens. */
typedef struct {
    size_t record;          /* where the values that it is part of lie in the pool */
    uint64_t begin, length; /* within those */
    uint64_t group, rank;   /* slices go out in the order of these */
} slice;

/* All zero is empty. */
typedef struct {
    bytes records, slices;
    bytes spare;         /* for planning */
    size_t origin_bytes; /* of the records */
    uint64_t tokens;     /* an empty document counts as one */
} document_pool;

static inline size_t pool_count(const document_pool *p)
{
    return p->slices.size / sizeof(slice);
}

static inline bool pool_is_full(const document_pool *p, const grouping *g)
{
    return p->tokens >= g->pool_tokens || p->records.size - p->origin_bytes >= g->pool_bytes;
}

/* The slices from `first` to the end of its row or batch. */
static inline size_t pool_group_size(const document_pool *p, size_t first)
{
    const slice *slices = (const slice *)p->slices.data;
    size_t end = first;

    while (end < pool_count(p) && slices[end].group == slices[first].group)
        end++;
    return end - first;
}

void rfi_document_pool_clear(document_pool *p);
void rfi_document_pool_free(document_pool *p);

/* Adds the next piece of a document of `length` tokens, and moves `*used` past it. False if memory runs out. */
bool rfi_document_pool_add(document_pool *p, const grouping *g, const rf_sample *document, uint64_t length,
                           uint64_t *used);

/* Puts the slices into groups and in order. A batch has at most `most_rows`. `key` is 0 for no shuffling. */
bool rfi_document_pool_plan(document_pool *p, const grouping *g, size_t most_rows, uint64_t key);

/* Writes up to `*count` rows, from slice `*next` on, and moves that along. */
rf_status rfi_document_pool_write(const document_pool *p, const grouping *g, uint64_t *next, size_t *count,
                                  rf_sample *rows);

#endif
