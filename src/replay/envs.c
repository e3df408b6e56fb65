#include "replay/envs.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"

static uint64_t env_count(const rf_replay *r)
{
    return max_u64(r->about.spec.num_envs, 1);
}

rf_status rfi_envs_init(rf_replay *r, rf_error *error)
{
    r->envs = calloc(env_count(r), sizeof *r->envs);
    return r->envs ? RF_OK : rfi_error_no_memory(error);
}

static rf_status check_numbers(const rf_replay *r, const uint64_t *envs, size_t count, rf_error *error)
{
    for (size_t i = 0; i < count; i++)
        if (envs[i] >= env_count(r))
            return rf_error_set(error, RF_ERR_ARGUMENT,
                                "`envs` names environment %" PRIu64 ", but the last is %" PRIu64
                                "; create the replay buffer with a greater `num_envs`",
                                envs[i], env_count(r) - 1);
    return RF_OK;
}

static rf_status check_final_obs(const rf_replay *r, const void *const *final_obs, rf_error *error)
{
    if (!r->kinds)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "`final_obs` is for transitions; create the replay buffer with `observations`");
    if (r->about.spec.autoreset == RF_AUTORESET_NEXT_STEP)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "`autoreset` is next_step, so an environment's next row has its final observation; push "
                            "every step, and leave out `final_obs`");
    for (size_t i = 0; i < r->about.observation_count; i++)
        if (!final_obs[i])
            return rf_error_set(error, RF_ERR_ARGUMENT, "`final_obs`: the column of field \"%s\" is NULL",
                                r->about.spec.observations[i]);
    return RF_OK;
}

/* Whether any field that has the role is set in this row. */
static bool row_has(const description *about, const void *const *columns, size_t row, unsigned role)
{
    for (size_t f = 0; f < about->schema.count; f++) {
        const row_part *part = &about->parts[f];

        if ((part->roles & role) && flag_is_set((const unsigned char *)columns[f] + row * part->size, part->size))
            return true;
    }
    return false;
}

/* Nothing is bootstrapped from the end of a terminated episode, so only that can do without its final observation. */
static rf_status check_none_truncated(const rf_replay *r, const pushed_rows *rows, rf_error *error)
{
    for (size_t row = 0; row < rows->count; row++)
        if (row_has(&r->about, rows->columns, row, ROLE_ENDS) &&
            !row_has(&r->about, rows->columns, row, ROLE_TERMINATED))
            return rf_error_set(error, RF_ERR_ARGUMENT,
                                "row %zu truncates its episode, so its value comes from the observation after it; "
                                "push that as `final_obs`",
                                row);
    return RF_OK;
}

rf_status rfi_envs_check_push(const rf_replay *r, const pushed_rows *rows, rf_error *error)
{
    if (rows->envs)
        RETURN_ON_ERROR(check_numbers(r, rows->envs, rows->count, error));
    else if (env_count(r) > 1 && rows->count != env_count(r))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "`num_envs` is %" PRIu64 ", but the push has %zu %s; push one for each environment, or "
                            "give each row's environment in `envs`",
                            env_count(r), rows->count, rows->count == 1 ? "row" : "rows");
    if (rows->final_obs)
        return check_final_obs(r, rows->final_obs, error);
    if (r->kinds && r->about.spec.autoreset != RF_AUTORESET_NEXT_STEP)
        return check_none_truncated(r, rows, error);
    return RF_OK;
}

rf_status rf_replay_reset_envs(rf_replay *replay, const uint64_t *envs, size_t count, rf_error *error)
{
    if (envs)
        RETURN_ON_ERROR(check_numbers(replay, envs, count, error));
    else
        count = env_count(replay);
    for (size_t i = 0; i < count; i++)
        env_remember(&replay->envs[envs ? envs[i] : i], 0, (env_state){0});
    return RF_OK;
}
