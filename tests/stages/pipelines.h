/* Every stage on every kind of source, and the tokens that each pipeline must give, worked out without the library. */
#ifndef RF_TESTS_PIPELINES_H
#define RF_TESTS_PIPELINES_H

#include "base/bytes.h"
#include "support/fixture.h"

/* Each document has 1 to 5 tokens that no other has. No token is 0, which is padding. */
enum { DOCUMENTS = 240, MOST_TOKENS = 5 };

/* Runs of tokens, each ended by a 0. */
typedef struct {
    int32_t *at;
    size_t count;
} tokens;

void tokens_add(tokens *list, int32_t token);

typedef enum {
    FROM_FILE, /* its many small parts are slow to read, so it has no pairs of stages */
    FROM_MAP,
    FROM_PARTS,
    FROM_ONE_PART,
    FROM_CONCAT,
    FROM_SHARDS,
    FROM_MIX,
    SOURCE_KINDS
} source_kind;

/* The kinds from here on have no one order. */
enum { ORDERED_KINDS = FROM_SHARDS };

rf_source *documents(source_kind kind);

typedef struct {
    const char *name;
    rf_source *(*apply)(rf_source *source); /* takes the reference */

    /* Adds the rows that it makes of one. NULL if it keeps the tokens as they are, or is random. */
    void (*model)(const int32_t *document, tokens *out);

    bool random;
    bool by_row;   /* its tokens depend on where its input's rows end */
    bool joins;    /* rows, in a way that depends on the shard */
    bool reorders; /* even with no shuffle */
    bool batches;  /* it makes its own or blends them, so only a transform can follow */
    bool counts;   /* it changes the number of rows */
} stage_kind;

extern const stage_kind stage_kinds[];
extern const size_t stage_kind_count;

typedef struct {
    source_kind source;
    const stage_kind *stages[2]; /* the second may be NULL */
    stage_kind all;              /* what is true of either */
    bool modelled;
    char name[96];
} pipeline;

/* Each stage alone on this kind of source, and its share of all pairs. False after the last. */
bool next_pipeline(source_kind source, size_t *number, pipeline *p);

rf_source *build(const pipeline *p);
rf_source *build_on(const pipeline *p, rf_source *source);

/* Without the zeros. */
tokens expected_tokens(const pipeline *p);

/* What the sources and the stages' callbacks do, in whichever process. */
typedef struct {
    _Atomic unsigned calls[DOCUMENTS]; /* on each document, by the first stage */
    _Atomic unsigned workers;          /* a bit for each that has run it */
    _Atomic int fatal;                 /* reading this document kills the worker, once; or -1 */
    int bad_every;                     /* the first stage fails such documents; or 0 */
} probe;

probe *reset_probe(void);

#endif
