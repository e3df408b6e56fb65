/* For the iterable wrappers: reading a share of a member in order, whichever its style, and saving the place. */
#ifndef RF_GRAPH_INPUT_H
#define RF_GRAPH_INPUT_H

#include "graph/combination.h"
#include "plan/shuffle.h"

typedef struct {
    size_t member;
    rf_shard share;                      /* of the first pass. That of a map-style member is a run of its indices */
    size_t window_samples, window_bytes; /* 0: an iterable member is not shuffled in windows */

    /* Saved. */
    uint64_t pass;       /* the times that it has started again */
    uint64_t taken;      /* in this pass, bad samples included */
    uint64_t dry_passes; /* those just before this one that gave nothing */
    uint64_t ended;      /* 1 once the wrapper wants no more of it */

    bool open;
    rf_iterator *stream;
    uint64_t first, length; /* the positions in a map-style member's order */
    shuffle order;          /* of size 0 if there is none */
} member_input;

/* The iterator of every such wrapper. */
typedef struct {
    combiner *worker;
    uint64_t key;  /* the wrapper's own, which it works out on opening */
    uint64_t step; /* the wrapper's own, and saved */
    bytes cursor;
    size_t count;
    member_input inputs[];
} input_set;

/* Input i reads member i, in the wrapper's own shard, until the wrapper changes that. Nothing is opened yet. */
input_set *rfi_inputs_new(combiner *w, const rf_shard *shard, size_t count, rf_error *error);

/* Sets `tell`, `seek` and `close`. */
rf_iterable_spec rfi_inputs_spec(rf_iterable_spec spec);

/* Writes the next sample into a row, or returns RF_END. */
rf_status rfi_input_next(input_set *set, member_input *f, rf_sample *rows, size_t row);

/* Passes over the next sample, good or bad. */
rf_status rfi_input_skip(input_set *set, member_input *f, rf_sample *outer);

/* Begins another pass. Each reads the next shard along, so that a share with nothing in it does not starve a shard. */
void rfi_input_restart(member_input *f);

/* A member's pieces are shards of a count that depends on it alone, so a sample's place in one is the same for all. */
uint64_t rfi_member_pieces(const member *m);

/* The samples in each piece, or RF_UNKNOWN. */
uint64_t rfi_member_piece_length(const member *m, uint64_t piece);

#endif
