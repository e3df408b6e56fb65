/*
 * The consumer's record of one shard: how far it has been delivered, assembled and read.
 *
 * A worker keeps the shard open between requests, and goes on from where it is. Whenever that will not do (at a resume,
 * after a death, for another owner or pass) the next request carries a cursor, and the worker opens the shard there.
 */
#ifndef RF_CONSUMER_SHARD_H
#define RF_CONSUMER_SHARD_H

#include "consumer/loader.h"
#include "plan/cursor.h"

/* It points into itself, and must not move. */
typedef struct {
    shard_state delivered;
    bytes landmarks; /* of the rows around that place */

    /* The assembler's place. */
    shard_state assembled; /* its cursor is that before the first block, and its rows are for the worker to skip */
    uint64_t pass;         /* of that cursor */
    job_list blocks;
    uint32_t row;         /* the first block's rows that have been taken, */
    size_t note;          /* and the bytes of its notes */
    uint64_t step_number; /* the last step that took from that block, */
    uint32_t use;         /* and which of the step's uses that is */

    /* The reader's place. */
    job *last_read;  /* the blocks up to this one have come back; NULL if none has */
    size_t pending;  /* those after it */
    cursor_head tip; /* the cursor after it */

    unsigned number;            /* within this rank */
    unsigned owner, next_owner; /* the worker that has it, and the one that should */
    bool open;                  /* with the owner, at the place after the last block */
    bool spare;                 /* it is read for padding, and so has no window */
    uint64_t serial;
    tries tries;

    /* What it reads in the pass that it was last opened for. */
    shard_share share;
    route route;
    bytes hand;
} shard;

/* What to ask a worker for. */
typedef struct {
    uint32_t rows, capacity; /* the least and the most */
    uint64_t last_part;      /* on the shard's route. Unless it is RF_UNLIMITED, the block ends with its part */
    uint64_t epoch;          /* for the hook `begin_epoch` */
} block_order;

/* Sets it at a place, and discards its blocks. */
rf_status rfi_shard_seek(rf_loader *loader, shard *s, const shard_state *place, rf_error *error);
void rfi_shard_free(rf_loader *loader, shard *s);

/* Goes to the start of a pass, and keeps what has been read for it. */
void rfi_shard_enter_pass(rf_loader *loader, shard *s, uint64_t pass);

/* Takes note of the blocks that have come back, and returns the first of those that are new, or NULL. */
job *rfi_shard_poll(rf_loader *loader, shard *s);

/* Whether a read can be submitted now. A shard that is changing hands must wait for its last block's cursor. */
static inline bool shard_can_ask(const shard *s)
{
    return s->open || (!s->pending && (!s->last_read || job_succeeded(s->last_read)));
}

rf_status rfi_shard_ask(rf_loader *loader, shard *s, block_order order, rf_error *error);

/* Goes past the first block, which has come back well. */
rf_status rfi_shard_pop(rf_loader *loader, shard *s, rf_error *error);

/* For a first block that is LOST or STALE: has the shard opened again, or fails. */
rf_status rfi_shard_recover(rf_loader *loader, shard *s, rf_error *error);

/* Starts handing it to its next owner, if it can seek. Nothing is then loaded twice but the open shuffle window. */
void rfi_shard_hand_over(rf_loader *loader, shard *s);

/* Discards its blocks, and has its owner close it. */
void rfi_shard_stop(rf_loader *loader, shard *s);

/* Tells the worker that is to open the shard which part that will take. */
void rfi_shard_send_hint(rf_loader *loader, const shard *s);

/* A block is discarded when neither its shard nor any step needs it. */
static inline void block_release(rf_loader *loader, job *block)
{
    if (--block->users == 0)
        rfi_job_discard(&loader->dispatch, block);
}

static inline const void *block_cursor(job *block)
{
    return buffer_block(&block->batch->buffer, BLOCK_CURSOR);
}

#endif
