/* A source of the numbers from 0, in every style, and the means to record what a loader makes of it. */
#ifndef RF_TESTS_FIXTURE_H
#define RF_TESTS_FIXTURE_H

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/number.h"
#include "support/suite.h"
#include "support/watch.h"

/* ---- The source ------------------------------------------------------------------------------------------------ */

typedef enum { INDEXED, SEEKABLE, REPLAYABLE, ONE_PASS } numbers_style;

/* Its fields: the number, the epoch that the callback saw, its first random draw, and `value % 4` copies, padded. */
enum { VALUE, EPOCH, DRAW, ECHO };

typedef struct {
    uint64_t length;
    uint64_t max_shards; /* default RF_UNLIMITED */
    uint64_t parts;
    const uint64_t *sizes; /* of the parts, which are then runs */
    int64_t miscount;      /* is added to the length that it tells, and to that of its last part */
    numbers_style style;
    bool uneven;      /* shards or parts are runs of growing size; otherwise each takes every nth number */
    bool batched;     /* it has get_batch or next_batch only */
    bool ragged;      /* it has ECHO */
    bool transformed; /* by a transform that XORs its own first draw into DRAW */
    bool tells_length;
    bool tells_parts; /* their lengths */
    bool slow; /* a load takes half a millisecond, so a worker is woken for each batch and not for a run of them */

    rf_status bad_status; /* default RF_ERR_SAMPLE */
    uint64_t bad_every;   /* the last of each run of this many numbers fails: in the transform, if there is one */
    const char *fingerprint;
} numbers;

rf_source *numbers_source(const numbers *data);

/* The numbers in one of `count` shards or parts. */
typedef struct {
    uint64_t first, stride, count;
} piece;

piece numbers_piece(const numbers *data, uint64_t index, uint64_t count);
bool numbers_is_bad(const numbers *data, uint64_t value);

enum { TALLIED_VALUES = 1024, TALLIED_EPOCHS = 16 };

/* What the callbacks have done, in whichever process. */
typedef struct {
    _Atomic uint64_t loads, opens, closes, seeks, workers_opened;
    _Atomic uint64_t loads_of[TALLIED_VALUES], loads_in[TALLIED_EPOCHS];
    _Atomic int worker_of[TALLIED_VALUES];
    bool may_continue;     /* in the latest loader, so the epoch that the source sees is its pass over the data */
    _Atomic uint64_t gate; /* in epoch 0, loading the number before this one blocks until it changes */
} call_counts;

call_counts *counts(void);
void reset_counts(void);

static inline void hold_back(uint64_t value)
{
    counts()->gate = value + 1;
}

static inline void let_through(void)
{
    counts()->gate = 0;
}

/* ---- Loaders --------------------------------------------------------------------------------------------------- */

/* Any `prefetch` keeps a stream's blocks to the rows of one batch, so that a saved cursor lies at a batch's end. */
enum { EXACT_BLOCKS = 8 };

/* These fill in `size`, and fail the test on an error. Those that take a source drop the caller's reference. */
rf_source *map_source(rf_map_spec spec);
rf_source *iterable_source(rf_iterable_spec spec);
rf_source *transformed_source(rf_source *source, rf_transform_spec spec);
rf_loader *open_source(rf_source *source, rf_options options);
rf_loader *open_numbers(numbers data, rf_options options);
rf_batch *next_batch(rf_loader *loader);
void set_epoch(rf_loader *loader, uint64_t epoch);
rf_stats stats_of(rf_loader *loader);
const char *saved_state(rf_loader *loader);
const char *merged_state(const char *const *states, size_t count);

/* These fail the test unless the call fails with `status`. */
const rf_error *refusal(rf_source *source, rf_options options, rf_status status);
const rf_error *next_error(rf_loader *loader, rf_status status);

/*
 * Waits until all that the loader has asked for is loaded; nothing more is until the next call on it. Once a batch has
 * been taken this needs a `slow` source, since quick work may be left until there is enough to wake a worker for.
 */
void settle(rf_loader *loader);

/* ---- Traces ---------------------------------------------------------------------------------------------------- */

typedef struct {
    uint64_t value, id, draw;
} row;

/* The result of one rf_loader_next(): a batch, or the end of an epoch. */
typedef struct {
    bool end;
    uint64_t epoch;
    size_t size, real;
    row *rows;
} turn;

typedef struct {
    turn *turns;
    size_t count;
} trace;

void trace_add(trace *t, turn added);
trace trace_join(trace head, trace tail);
trace trace_from(trace t, size_t first);

/* Checks that a batch of the numbers agrees with itself, and copies it out. */
turn read_batch(const rf_batch *batch);

turn take_turn(rf_loader *loader);
trace take_turns(rf_loader *loader, size_t count);

/* Up to and including the end of the current epoch. */
trace take_epoch(rf_loader *loader);

/* Takes every epoch up to `options.epochs`, by default 1, from a loader of its own. */
trace run_numbers(numbers data, rf_options options);

/* The state of a loader of its own after that many turns. */
const char *state_after(numbers data, rf_options options, size_t steps);

/* Such as "0 1 2|3 (0)|.", where brackets mark padding and the stop is the end of an epoch. */
const char *trace_text(trace t);

/* The same batches with the same ids and draws: in order, or in any order within each epoch. */
void assert_same(trace found, trace expected);
void assert_same_unordered(trace found, trace expected);

/* The real rows are the good numbers, once each. */
void assert_each_once(trace t, numbers data);

#define assert_trace(found, text) ck_assert_str_eq(trace_text(found), text)

#endif
