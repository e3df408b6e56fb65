/* Corpora in which each token tells where it is from, and the means to build on them and read them. */
#ifndef RF_TESTS_CORPUS_H
#define RF_TESTS_CORPUS_H

#include "support/fixture.h"

enum { CORPORA = 5, MOST_DOCUMENTS = 4096, MOST_TOKENS = 256 };

/* Its one field is `tokens`. */
typedef struct {
    unsigned number;
    unsigned documents;
    unsigned longest;   /* a document has from 0 to this many tokens */
    unsigned parts;     /* 0: it is map-style */
    unsigned bad_every; /* unless 0, the documents whose number it divides are bad samples */
    const char *fingerprint;
} corpus;

rf_source *corpus_source(corpus data);
unsigned document_length(corpus data, unsigned document);

/* No token is 0, which is padding. */
static inline int32_t token_at(unsigned number, unsigned document, unsigned position)
{
    return (int32_t)(1 + (number * MOST_DOCUMENTS + document) * MOST_TOKENS + position);
}

static inline unsigned corpus_of(int32_t token)
{
    return (unsigned)(token - 1) / MOST_TOKENS / MOST_DOCUMENTS;
}

static inline unsigned document_of(int32_t token)
{
    return (unsigned)(token - 1) / MOST_TOKENS % MOST_DOCUMENTS;
}

static inline unsigned position_of(int32_t token)
{
    return (unsigned)(token - 1) % MOST_TOKENS;
}

/* These drop the caller's references, and fail the test on an error. */
rf_source *built(rf_source *made, rf_source *input);
rf_source *mixed(rf_mix_spec spec);
rf_source *copied(rf_source *source);                       /* by a transform */
rf_source *without_every(rf_source *source, uintptr_t nth); /* leaves out the documents whose number it divides */
rf_source *in_halves(rf_source *source);                    /* by a flat_map */
rf_source *packed(rf_source *source, const char *options);
rf_source *with_fields(rf_source *source, const rf_field *fields, size_t count); /* which are left empty */

/* Where those calls leave an error. */
extern rf_error build_error;

typedef struct {
    int32_t *at;
    size_t count, capacity;
} token_list;

void add_token(token_list *list, int32_t token);

/* Adds the next batch's tokens, less the padding. False at the end of an epoch. */
bool take_tokens(rf_loader *loader, token_list *list);

/* Those of so many batches from a loader of its own, or of fewer if the epoch ends. */
token_list tokens_of(rf_source *source, rf_options options, size_t batches);

void assert_same_tokens(token_list found, token_list expected);

#endif
