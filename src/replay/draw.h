/* One call's sampling. None of it takes a lock, allocates or makes a system call. */
#ifndef RF_REPLAY_DRAW_H
#define RF_REPLAY_DRAW_H

#include "base/hash.h"
#include "replay/backoff.h"
#include "replay/priority.h"

/* SplitMix64. */
static inline uint64_t random_next(uint64_t *stream)
{
    return hash_mix(*stream += HASH_GOLDEN);
}

/* From 0 up to but not including 1. */
static inline double random_fraction(uint64_t random)
{
    return (double)(int64_t)(random >> 11) * 0x1p-53;
}

/* Of one try at a draw. A spoilt one met a pusher. */
typedef enum { TAKEN, SPOILT, NO_RUN } outcome;

typedef struct {
    rf_replay *replay;
    const rf_replay_draw *transitions; /* or NULL, for rows or runs */
    void *const *columns;
    uint64_t *ids;
    float *weights;
    uint64_t steps; /* at least 1 */
    uint64_t size;  /* the positions that are known to have rows */
    uint64_t stream;
    bool by_mass;
    float beta, least_mass;
    backoff_request backoff;
} drawing;

rf_status rfi_columns_check(const rf_replay *r, const void *const *columns, rf_error *error);
rf_status rfi_wait_check(const rf_replay *r, uint64_t rows, double timeout, rf_error *error);

/* Copies and checks a caller's draw, which may be NULL. */
rf_status rfi_draw_read(const rf_replay *r, rf_replay_draw *draw, const rf_replay_draw *given, rf_error *error);

/* rf_replay_sample() with a checked draw, and with the key of its random stream, or NULL for the buffer's next. */
rf_status rfi_draw(rf_replay *r, void *const *columns, size_t count, const rf_replay_draw *draw, const uint64_t *key,
                   rf_error *error);

/* Follows a row's link. False if it has none, or the step before has been overwritten. */
static inline bool step_back(const rf_replay *r, uint64_t *position, uint64_t *entry)
{
    const uint64_t link = word_get(&r->links[index_of(r, *entry)]);

    if (!link)
        return false;
    *position = index_of(r, link);
    *entry = word_get(&r->ring[*position]);
    return lap_of(r, *entry) == lap_of(r, link);
}

/* Whether a run seems to end with this entry's row. Only copying it can make sure. */
bool rfi_run_ends_at(const drawing *d, uint64_t entry);

static inline bool gives_transitions(const rf_replay *r, const rf_replay_draw *draw)
{
    return r->kinds && !draw->steps;
}

/* Checks the members of a draw that are for transitions. */
rf_status rfi_transitions_check(const rf_replay *r, const rf_replay_draw *draw, rf_error *error);

/* Whether a transition seems to begin with this entry's row. */
bool rfi_transition_begins_at(const drawing *d, uint64_t position, uint64_t entry);

/* Fills the draw `index` with that transition. */
outcome rfi_transition_take(const drawing *d, size_t index, uint64_t position, uint64_t entry);

/* Draws from all the runs or transitions that there are, by looking at every row. */
rf_status rfi_run_search(drawing *d, pick *found, rf_error *error);

#endif
