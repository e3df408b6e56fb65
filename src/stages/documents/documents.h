/*
 * The options that regroup a format's documents: `pack` and `max_tokens`.
 *
 * Each part is read into pools. Nothing carries over, so a cursor is the start of a pool and a count, and a resume
 * reads just that pool again. Unlike the stage `pack_sequences`, `pack` reads a part in the order of the data. So how
 * many rows the part has depends on neither seed nor epoch, and a manifest can record it. Nobody counts on the batches
 * of `max_tokens`, so there a shuffle gives each part small slices from all over the data.
 */
#ifndef RF_STAGES_DOCUMENTS_DOCUMENTS_H
#define RF_STAGES_DOCUMENTS_DOCUMENTS_H

#include "stages/documents/grouping.h"
#include "stages/documents/ids.h"

enum { DOCUMENTS = ID_OPTION_COUNT, PACK, MAX_TOKENS, CUT, POOL_TOKENS, DOCUMENT_PARTS, DOCUMENT_PADDING };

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

enum { MOST_DOCUMENT_SLICES = 256 };

typedef struct {
    grouping rules;
    rf_source *inner;
    char *name;            /* for messages */
    uint64_t units, parts; /* each part is a run of the inner source's parts, or of its indices */
    uint64_t slices;       /* that a shuffle cuts each of the inner source's parts into, for `max_tokens` */
} regrouping;

/* Fails for a bad document. `id` is the one that it has as the parts here read it. */
rf_status rfi_refuse_document(rf_sample *rows, const char *name, const rf_source_info *info, uint64_t id,
                              const char *cause);

/* The callbacks, whose context is a regrouping. */
extern const rf_iterable_spec rfi_regrouping_iteration;

/* As `prefetch` in part_layout, over a source with parts. */
uint64_t rfi_regrouping_prefetch(void *state, const rf_shard *shard, const slice_hint *hints, size_t count);

#endif
