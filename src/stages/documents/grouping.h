/*
 * The rules by which documents of any length are grouped: into rows of one length, or into batches under a budget.
 * The stages `pack_sequences` and `bucket` and the options `pack` and `max_tokens` all come down to one of these.
 */
#ifndef RF_STAGES_DOCUMENTS_GROUPING_H
#define RF_STAGES_DOCUMENTS_GROUPING_H

#include <cJSON.h>
#include <string.h>

#include "base/number.h"
#include "base/schema.h"

#define MOST_ROW_TOKENS (UINT64_C(1) << 24)

typedef enum { CUT_NEVER, CUT_LONG, CUT_ANYWHERE } cut_rule;

/* A field of the documents that is passed on. */
typedef struct {
    size_t index;
    const field_type *type;
    bool per_token;   /* its first dimension counts the tokens, and is cut where they are */
    size_t width;     /* the bytes for each token */
    bool masks_first; /* in a packed row, a segment's first value becomes padding if it is the first token */
    unsigned char padding[8];
} kept_field;

typedef struct {
    schema input;
    size_t tokens; /* the field that gives a document's length, */
    int axis;      /* and its dimension that does */

    /* If that field is a single number, which is the length itself: the tokens that 1 counts as. Otherwise 0. */
    uint64_t number_scale;

    bool packs; /* into rows of `limit` tokens; otherwise a batch has at most so many, padding included */
    uint64_t limit;
    const char *limit_name; /* the option that set it */
    cut_rule cut;
    uint64_t pool_tokens, pool_bytes; /* a pool closes at either */

    kept_field *kept;
    size_t kept_count;

    /* What comes out: the kept fields, and after them in a packed row `segments` and `positions`. */
    rf_field *fields;
    size_t field_count;
} grouping;

static inline bool field_is_labels(const rf_field *field)
{
    return strcmp(field->name, "labels") == 0;
}

/* In a batch, the length is padded to a multiple of this. */
static inline uint64_t grouping_multiple(const grouping *g)
{
    return max_u64(g->input.fields[g->tokens].pad_multiple, 1);
}

/* Copies the fields of `source`. Call rfi_grouping_free() whatever the result. */
rf_status rfi_grouping_init(grouping *g, const rf_source *source, rf_error *error);
void rfi_grouping_free(grouping *g);

/* Needs `packs`. `given` is the option's value, or NULL. */
rf_status rfi_grouping_read_cut(grouping *g, const cJSON *given, rf_error *error);

/* Passes on a field of the input, and returns it as it comes out. Needs `tokens`, `packs` and `limit`. */
rf_field *rfi_grouping_keep(grouping *g, size_t index, bool per_token);

/*
 * After the last kept field. `padding` is that option's value, or NULL. A field that it leaves out keeps its own value,
 * but labels get -100 in place of 0. Unsigned ones cannot, and a manifest may have recorded such.
 */
rf_status rfi_grouping_read_padding(grouping *g, const rf_source *source, const cJSON *padding,
                                    bool labels_may_be_unsigned, rf_error *error);

/* Completes `fields`. It comes last. */
rf_status rfi_grouping_finish(grouping *g, rf_error *error);

/* Gives a document's length, or RF_ERR_SAMPLE and why it cannot be grouped. */
rf_status rfi_grouping_measure(const grouping *g, const rf_sample *document, uint64_t *length, rf_error *cause);

#endif
