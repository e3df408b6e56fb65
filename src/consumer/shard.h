/*
 * The consumer's record of one shard: how far it has been delivered, and the reads that are under way.
 *
 * A worker keeps the shard open between requests, and goes on from where it is. Whenever that will not do (at a resume,
 * after a death, for another owner or epoch) the next request carries a cursor, and the worker opens the shard there.
 */
#ifndef RF_CONSUMER_SHARD_H
#define RF_CONSUMER_SHARD_H

#include "consumer/loader.h"

typedef struct {
    shard_state delivered;
    bool ended; /* in this epoch, so its queue holds only later ones */
    job_list jobs;
    job *tail; /* its short last batch, until that has been merged */

    unsigned number;            /* within this rank */
    unsigned owner, next_owner; /* the worker that has it, and the one that should */
    bool open;                  /* with the owner, at the place after the last job */
    uint64_t serial;
    tries tries;
} shard;

/* Whether a read can be submitted now. A shard that is changing hands must wait for its last job's cursor. */
bool rfi_shard_can_ask(rf_loader *loader, shard *s);
rf_status rfi_shard_ask(rf_loader *loader, shard *s, rf_error *error);

/* Tells the worker that is to open the shard which part that will take. */
void rfi_shard_send_hint(rf_loader *loader, const shard *s);

/* Discards its reads. The next one opens it afresh. */
void rfi_shard_restart(rf_loader *loader, shard *s);

/* Starts handing it to its next owner, if it can seek. Nothing is then loaded twice but the open shuffle window. */
void rfi_shard_hand_over(rf_loader *loader, shard *s);

/* For a first job that is LOST or STALE: restarts the shard, or fails. */
rf_status rfi_shard_recover(rf_loader *loader, shard *s, rf_error *error);

/* Goes to the start of an epoch, and keeps what has been read for it. */
void rfi_shard_move(rf_loader *loader, shard *s, uint64_t epoch);

/* Ends it for this epoch, wherever it is. */
void rfi_shard_abandon(rf_loader *loader, shard *s);

/* ending.c */

/* Whether the next whole batch of `next` is one of those that the steps leave no room for. */
bool rfi_ending_drops(const rf_loader *loader, const shard *shards, size_t count, const shard *next);

/* Once the epoch's steps are up: abandons the shards that have more than a tail left, and counts what that drops. */
void rfi_ending_cut(rf_loader *loader, shard *shards, size_t count);

/* Notes how many samples the shard had, given its last job. */
void rfi_ending_count(shard *s, job *tail);

/* Once every shard has ended: fails if they show the source's length to be wrong. */
rf_status rfi_ending_check(const rf_loader *loader, const shard *shards, size_t count, rf_error *error);

/* tails.c: the next batch out of the tails of shards that have all ended; or RF_END, having dropped what is left. */
rf_status rfi_tails_merge(rf_loader *loader, shard *shards, size_t count, rf_batch **batch, rf_error *error);

/* A read that no worker served, which calls for rfi_shard_recover(). */
static inline bool shard_job_is_lost(const job *j)
{
    return j->result.outcome != OUTCOME_SERVED && j->request.kind == REQUEST_READ;
}

static inline const void *job_cursor(job *j)
{
    return buffer_block(&j->batch->buffer, BLOCK_CURSOR);
}

#endif
