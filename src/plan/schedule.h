/*
 * How many steps a stream's epoch has, and who reads what in it. Every rank works out the same answer from the same
 * lengths, options and saved state, which is what lets them end together without a word to each other.
 */
#ifndef RF_PLAN_SCHEDULE_H
#define RF_PLAN_SCHEDULE_H

#include "plan/route.h"
#include "plan/state.h"

typedef struct {
    /* The current epoch's. RF_UNKNOWN steps: it ends when this rank's data does. */
    uint64_t step, steps;
    const deal *deal;

    /* Those of every epoch but one that was begun by another number of ranks. */
    uint64_t usual_steps;
    deal usual, inherited;

    const rf_source_info *source;
    const rf_options *options;
} schedule;

/*
 * `options` has its defaults and its shards, and both it and `source` outlive the schedule. Unless the ranks may be
 * uneven, there is `steps_per_epoch` or the source has the lengths of its parts. Call rfi_schedule_free() whatever the
 * result.
 */
rf_status rfi_schedule_init(schedule *s, const rf_source_info *source, const rf_options *options, rf_error *error);
void rfi_schedule_free(schedule *s);

/* Goes to the start of an epoch, or to where a state was saved. */
void rfi_schedule_rewind(schedule *s);
rf_status rfi_schedule_resume(schedule *s, const state *saved, rf_error *error);

void rfi_schedule_save(const schedule *s, state *to);

/* The parts of shard `index` in the current epoch, which is `epoch`. */
void rfi_schedule_route(const schedule *s, route *r, uint64_t index, uint64_t epoch);

/* The samples, bad ones included, that a shard has yet to give in the current epoch; or RF_UNKNOWN. */
uint64_t rfi_schedule_left(const schedule *s, const shard_state *shard);

/* Whether a rank that has more batches than steps drops them throughout the epoch, rather than at its end. */
static inline bool schedule_spreads_drops(const schedule *s)
{
    return s->options->drop_last && s->options->shuffle && !s->options->steps_per_epoch && s->deal->ranks &&
           s->steps != RF_UNKNOWN;
}

static inline bool schedule_is_over(const schedule *s)
{
    return s->step >= s->steps;
}

#endif
