/*
 * The stage that regroups documents of any length: into rows of one length, or into batches under a budget of tokens.
 *
 * Each part is read into pools. A pool is filled in the order of the data, then planned into groups, which are rows or
 * batches, and handed out. Nothing carries over, so a cursor is the start of a pool and a count, and a resume reads
 * just that pool again. Where pools close, and so how many rows a part has, depends on neither seed nor epoch.
 */
#ifndef RF_STAGES_DOCUMENTS_DOCUMENTS_H
#define RF_STAGES_DOCUMENTS_DOCUMENTS_H

#include "stages/documents/ids.h"

#define MOST_ROW_TOKENS (UINT64_C(1) << 24)

enum { DOCUMENTS = ID_OPTION_COUNT, PACK, MAX_TOKENS, CUT, POOL_TOKENS, DOCUMENT_PARTS };

extern const option rfi_document_options[];

/* For formats that see to `vocab_size` and `widen` themselves, as they gather. */
extern const stage rfi_stage_token_documents;

static inline const cJSON *document_option(const open_request *r, int which)
{
    return option_value(r->options, &rfi_document_options[which]);
}

static inline bool documents_are_regrouped(const open_request *r)
{
    return document_option(r, PACK) || document_option(r, MAX_TOKENS);
}

/* The rest is shared by the files of the stage. */

typedef enum { CUT_NEVER, CUT_LONG, CUT_ANYWHERE } cut_rule;

/* A field of the source beneath that is passed on. */
typedef struct {
    size_t index;
    const rf_field *field;
    bool per_token; /* it has a value for each token, and is cut where they are */
} kept_field;

typedef struct {
    rf_source *inner;
    char *name;    /* for messages */
    size_t tokens; /* which of the inner fields has them */
    bool packs;    /* into rows of `limit` tokens; otherwise batches have at most so many */
    uint64_t limit;
    cut_rule cut;
    uint64_t pool_tokens;
    uint64_t units, parts; /* each part is a run of the inner source's parts, or of its indices */
    size_t kept_count;
    kept_field kept[];
} regrouping;

/* A document, or a run of its tokens. */
typedef struct {
    size_t record;          /* where the values that it is part of lie in the pool */
    uint64_t begin, length; /* within those */
    uint64_t group, rank;   /* slices go out in the order of these */
} slice;

typedef struct {
    bytes records, slices;
    uint64_t tokens; /* an empty document counts as one */
} document_pool;

static inline size_t pool_count(const document_pool *p)
{
    return p->slices.size / sizeof(slice);
}

/* Adds `length` tokens of a document from `begin` on, with its other fields. False if memory runs out. */
bool rfi_document_pool_add(document_pool *p, const regrouping *g, const rf_sample *document, uint64_t begin,
                           uint64_t length);

/* Puts the slices into groups and in order. A batch has at most `most_rows`. `key` is 0 for no shuffling. */
bool rfi_document_pool_plan(document_pool *p, const regrouping *g, size_t most_rows, uint64_t key);

/* Writes up to `*count` packed rows or one batch, from slice `*next` on, and moves that along. */
rf_status rfi_document_pool_write(const document_pool *p, const regrouping *g, uint64_t *next, size_t *count,
                                  rf_sample *rows);

/* Fails for a bad document. `id` is the one that it has when each of the source's parts is read as a shard. */
rf_status rfi_refuse_document(rf_sample *rows, const char *name, const rf_source_info *info, uint64_t id,
                              const char *cause);

/* The callbacks, whose context is a regrouping. */
extern const rf_iterable_spec rfi_regrouping_iteration;

#endif
