/*
 * A stream's plan at work: what each shard reads in a pass, and how many steps an epoch has. Every rank works out the
 * same answers from the same lengths, options and saved state, which lets them end together without a word.
 */
#ifndef RF_PLAN_SCHEDULE_H
#define RF_PLAN_SCHEDULE_H

#include "plan/share.h"
#include "plan/state.h"

typedef struct {
    stream_plan plan;
    deal deal;
    uint64_t *kept; /* if the plan thins: each group's records that are not left out */
    part_sizes parts;
    uint64_t length; /* the source's */
    const rf_options *options;
    bool counts_batches; /* a shard's records tell how many batches it gives */
} schedule;

/*
 * Takes the plan. `options` has its defaults, and both it and the tables outlive the schedule. Call rfi_schedule_free()
 * whatever the result.
 */
rf_status rfi_schedule_init(schedule *s, stream_plan *plan, part_sizes parts, uint64_t length, bool makes_batches,
                            const rf_options *options, rf_error *error);
void rfi_schedule_free(schedule *s);

/* The share's hand is written to `hand`. False if memory runs out. */
bool rfi_schedule_share(const schedule *s, uint64_t index, uint64_t pass, shard_share *to, bytes *hand);

/* The records that a shard gives in a pass, bad ones included, or RF_UNKNOWN; and those that it leaves out. */
uint64_t rfi_schedule_length(const schedule *s, uint64_t index, uint64_t pass);
uint64_t rfi_schedule_thinned(const schedule *s, uint64_t index, uint64_t pass);

/* The fewest and the most batches that a rank has left. Both are RF_UNKNOWN if the lengths do not tell. */
typedef struct {
    uint64_t fewest, most;
} batch_counts;

/* From the places of all shards, or with NULL from the start of the pass. */
batch_counts rfi_schedule_batches(const schedule *s, uint64_t pass, const shard_state *all);

/* The steps of an epoch. RF_UNKNOWN: it ends when this rank's data does. */
uint64_t rfi_schedule_steps(const schedule *s, uint64_t pass);

/* Where a saved epoch stands for this loader's ranks and batch size, and where it ends. */
rf_status rfi_schedule_resume(const schedule *s, const state *saved, stream_place *place, rf_error *error);

#endif
