/*
 * A pusher's environments. Each rf_replay remembers, in its own process, where each of them is in its episode. None of
 * that is shared, so a pusher that dies leaves only episodes that never go on.
 */
#ifndef RF_REPLAY_ENVS_H
#define RF_REPLAY_ENVS_H

#include "replay/replay.h"

/* The arguments of a push. */
typedef struct {
    const void *const *columns;
    size_t count;
    const double *priorities;
    const uint64_t *envs;
    const void *const *final_obs;
} pushed_rows;

/* All zero is between episodes. */
typedef struct {
    uint64_t last_step; /* its place */
    bool resetting;     /* that step ended the episode, and the next row has the final observation */
} env_state;

rf_status rfi_envs_init(rf_replay *r, rf_error *error);
rf_status rfi_envs_check_push(const rf_replay *r, const pushed_rows *rows, rf_error *error);

static inline uint64_t env_of_row(const rf_replay *r, const pushed_rows *rows, size_t row)
{
    if (rows->envs)
        return rows->envs[row];
    return r->about.spec.num_envs > 1 ? row : 0;
}

/* The next row that is another environment's, or the count. */
static inline size_t end_of_env(const rf_replay *r, const pushed_rows *rows, size_t row)
{
    size_t end = row + 1;

    if (!rows->envs)
        return r->about.spec.num_envs > 1 ? end : rows->count;
    while (end < rows->count && rows->envs[end] == rows->envs[row])
        end++;
    return end;
}

/* A fork does not go on with its parent's episodes. */
static inline env_state env_recall(const env_record *record, pid_t self)
{
    if (atomic_load_explicit(&record->pusher, memory_order_acquire) != self)
        return (env_state){0};
    return (env_state){.last_step = word_get(&record->last_step),
                       .resetting = atomic_load_explicit(&record->resetting, memory_order_relaxed)};
}

static inline void env_remember(env_record *record, pid_t self, env_state state)
{
    word_set(&record->last_step, state.last_step);
    atomic_store_explicit(&record->resetting, state.resetting, memory_order_relaxed);
    atomic_store_explicit(&record->pusher, self, memory_order_release);
}

#endif
