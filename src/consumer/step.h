/* One step of a stream as the consumer has decided it: which rows of which blocks, and what becomes of them. */
#ifndef RF_CONSUMER_STEP_H
#define RF_CONSUMER_STEP_H

#include "consumer/shard.h"

typedef enum {
    STEP_BATCH,
    STEP_PADDING, /* a copy of a batch */
    STEP_DROP,    /* rows that the epoch has no room for */
    STEP_END      /* of the epoch */
} step_kind;

/* What a step takes from one block, and where that leaves the block's shard. */
typedef struct {
    shard *shard;
    job *block;
    uint32_t end;                  /* the row after those that it takes */
    bool closes;                   /* nothing of the block is left */
    size_t notes_begin, notes_end; /* the bytes of the block's notes that come with those rows */
    uint64_t records, batches;
} block_use;

/* All zero is empty. */
typedef struct stream_step {
    struct stream_step *next;
    step_kind kind;
    bytes uses; /* of block_use */
    bytes runs; /* of row_run, whose tables are the uses' blocks */
    size_t rows, bad_records;
    size_t earlier_rows; /* those of the pass before its own */
    job *assembly;       /* if a worker makes the batch */

    /* Where the stream stands after it, and what it adds to the counters. */
    stream_place place;
    size_t turn;
    uint64_t dropped, unfinished;
} stream_step;

static inline block_use *step_uses(const stream_step *step)
{
    return (block_use *)step->uses.data;
}

static inline size_t step_use_count(const stream_step *step)
{
    return step->uses.size / sizeof(block_use);
}

/* C does not allow adding even 0 to the NULL of a step that has never had any. */
static inline const block_use *step_uses_end(const stream_step *step)
{
    return step->uses.size ? step_uses(step) + step_use_count(step) : step_uses(step);
}

/* Asks a worker to make the batch, unless that is so little work that rfi_step_batch() will do it. */
rf_status rfi_step_submit(rf_loader *loader, stream_step *step, uint64_t epoch, rf_error *error);

static inline bool step_is_ready(rf_loader *loader, stream_step *step)
{
    return !step->assembly || job_is_done(&loader->dispatch, step->assembly);
}

/* For a step that is ready. If one block is the whole batch, its buffer is taken, and its notes and cursor go too. */
rf_status rfi_step_batch(rf_loader *loader, stream_step *step, rf_batch **batch, rf_error *error);

/* Whether no worker is reading its blocks, or ever will. */
bool rfi_step_withdraw(rf_loader *loader, stream_step *step);

/* Lets go of its blocks, which no worker may be reading, and leaves it empty. */
void rfi_step_clear(rf_loader *loader, stream_step *step);
void rfi_step_free(rf_loader *loader, stream_step *step);

#endif
