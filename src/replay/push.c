/* Pushing rows, and counting them. */
#include <inttypes.h>
#include <unistd.h>

#include "base/error.h"
#include "replay/draw.h"
#include "replay/envs.h"
#include "replay/writer_slot.h"

enum { ROWS_BETWEEN_COUNTS = 32, LOOKAHEAD = 8 };

/* Where the next row goes, or some place before it: every row before this one has been pushed. */
typedef struct {
    uint64_t lap, position;
} frontier;

static frontier frontier_at(const rf_replay *r, uint64_t id)
{
    return (frontier){id / r->capacity + 1, id % r->capacity};
}

static void step_on(const rf_replay *r, frontier *next)
{
    if (++next->position == r->capacity)
        *next = (frontier){next->lap + 1, 0};
}

/* Another pusher has filled this place, and perhaps laps more. */
static void catch_up(const rf_replay *r, frontier *next, uint64_t lap_found)
{
    const uint64_t pushed = rf_replay_pushed(r);

    next->lap = lap_found;
    step_on(r, next);
    if (pushed > id_at(r, next->lap, next->position))
        *next = frontier_at(r, pushed);
}

/* Swaps the spare cell for the oldest, and returns its place. A try fails only because another push succeeded. */
static inline __attribute__((always_inline)) uint64_t commit(rf_replay *r, writer_slot *s, frontier *next, float mass)
{
    for (;;) {
        backoff_heed(r);

        const uint64_t entry = word_get(&r->ring[next->position]);
        if (lap_of(r, entry) >= next->lap) {
            catch_up(r, next, lap_of(r, entry));
            continue;
        }
        if (r->ratings) {
            word_set(&r->ratings[word_get(&s->spare)], with_tag(next->lap, mass));
            rfi_priority_mark(r, s, next->position);
        }
        if (rfi_slot_swap(r, s, next->position, entry)) {
            const uint64_t place = with_lap(r, next->lap, next->position);
            step_on(r, next);
            return place;
        }
    }
}

/* A swap waits for the row's stores, so the cells that will be written next are fetched early. */
static void prefetch_cell(const rf_replay *r, uint64_t position)
{
    if (position < r->capacity) {
        const uint64_t entry = atomic_load_explicit(&r->ring[position], memory_order_relaxed);
        __builtin_prefetch(cell_data(r, entry ? index_of(r, entry) : position), 1);
    }
}

/* Returns whether the row ends its episode. */
static inline __attribute__((always_inline)) bool write_row(const rf_replay *r, unsigned char *cell,
                                                            const void *const *columns, size_t row)
{
    const row_part *parts = r->about.parts;
    const size_t fields = r->about.schema.count;
    bool ends = false;

    for (size_t f = 0; f < fields; f++) {
        const row_part part = parts[f];
        const unsigned char *value = (const unsigned char *)columns[f] + row * part.size;

        copy_value(cell + part.offset, value, part.size);
        if (part.roles & ROLE_ENDS)
            ends |= flag_is_set(value, part.size);
    }
    return ends;
}

static inline float mass_for(rf_replay *r, const double *priorities, size_t row)
{
    if (!priorities)
        return r->ratings ? mass_of(word_get(&r->head->greatest)) : 0;

    const float mass = rfi_priority_mass(r, priorities[row]);
    word_raise(&r->head->greatest, bits_of(mass));
    return mass;
}

/* Each pusher has acquired the entry before its own, so whoever reads the count sees all the rows below it. */
static void count_rows(rf_replay *r, frontier next, size_t done, size_t count)
{
    if (done == count || done % ROWS_BETWEEN_COUNTS == 0)
        word_raise(&r->head->pushed, id_at(r, next.lap, next.position));
}

/* For a buffer that does not follow episodes. */
static void push_rows(rf_replay *r, writer_slot *s, const pushed_rows *rows)
{
    frontier next = frontier_at(r, rf_replay_pushed(r));

    for (size_t row = 0; row < rows->count; row++) {
        write_row(r, cell_data(r, slot_spare(s)), rows->columns, row);
        prefetch_cell(r, next.position + LOOKAHEAD);
        commit(r, s, &next, mass_for(r, rows->priorities, row));
        count_rows(r, next, row + 1, rows->count);
    }
}

/* One push to a buffer that follows episodes. */
typedef struct {
    rf_replay *replay;
    writer_slot *slot;
    const pushed_rows *rows;
    frontier next;
} pushing;

/* Commits the row in the spare cell as the one after `before`, which is a place or 0. Returns its own place. */
static inline __attribute__((always_inline)) uint64_t commit_after(pushing *p, uint64_t cell, uint64_t before,
                                                                   row_kind kind, float mass)
{
    rf_replay *r = p->replay;

    word_set(&r->links[cell], before);
    if (r->kinds)
        atomic_store_explicit(&r->kinds[cell], (uint8_t)kind, memory_order_relaxed);
    prefetch_cell(r, p->next.position + LOOKAHEAD);

    const uint64_t place = commit(r, p->slot, &p->next, mass);
    if (r->successors && before)
        link_forward(r, before, place);
    return place;
}

/* The observations are those of `final_obs`, or without it the row's own. It has no mass, since it is never drawn. */
static void push_final(pushing *p, size_t row, uint64_t last_step)
{
    const description *about = &p->replay->about;
    const void *const *final_obs = p->rows->final_obs;
    const uint64_t cell = slot_spare(p->slot);

    for (size_t f = 0; f < about->schema.count; f++) {
        const row_part part = about->parts[f];
        unsigned char *to = cell_data(p->replay, cell) + part.offset;

        if (part.roles & ROLE_OBSERVATION) {
            const unsigned char *column = final_obs ? *final_obs++ : p->rows->columns[f];
            copy_value(to, column + row * part.size, part.size);
        } else {
            memset(to, 0, part.size);
        }
    }
    commit_after(p, cell, last_step, ROW_FINAL, 0);
}

/* Returns where the row leaves its environment. */
static env_state push_step(pushing *p, size_t row, env_state env)
{
    rf_replay *r = p->replay;

    if (env.resetting) {
        if (r->kinds)
            push_final(p, row, env.last_step);
        return (env_state){0};
    }

    const uint64_t cell = slot_spare(p->slot);
    const row_kind kind = env.last_step ? ROW_FOLLOWS : ROW_BEGINS;
    const bool ends = write_row(r, cell_data(r, cell), p->rows->columns, row);

    env.last_step = commit_after(p, cell, env.last_step, kind, mass_for(r, p->rows->priorities, row));
    if (!ends)
        return env;
    if (r->about.spec.autoreset == RF_AUTORESET_NEXT_STEP)
        return (env_state){.last_step = env.last_step, .resetting = true};
    if (p->rows->final_obs)
        push_final(p, row, env.last_step);
    return (env_state){0};
}

/* Neighbouring rows of one environment follow one another, whatever other threads push meanwhile. */
static void push_steps(rf_replay *r, writer_slot *s, const pushed_rows *rows)
{
    pushing p = {.replay = r, .slot = s, .rows = rows, .next = frontier_at(r, rf_replay_pushed(r))};
    const pid_t self = getpid();

    for (size_t row = 0; row < rows->count;) {
        env_record *record = &r->envs[env_of_row(r, rows, row)];
        const size_t end = end_of_env(r, rows, row);
        env_state state = env_recall(record, self);

        while (row < end) {
            state = push_step(&p, row++, state);
            count_rows(r, p.next, row, rows->count);
        }
        env_remember(record, self, state);
    }
}

rf_status rf_replay_push_envs(rf_replay *replay, const void *const *columns, size_t count, const double *priorities,
                              const uint64_t *envs, const void *const *final_obs, rf_error *error)
{
    const pushed_rows rows = {
        .columns = columns, .count = count, .priorities = priorities, .envs = envs, .final_obs = final_obs};
    writer_slot *s;

    if (!count)
        return RF_OK;
    RETURN_ON_ERROR(rfi_columns_check(replay, columns, error));
    if (priorities)
        RETURN_ON_ERROR(rfi_priority_check(replay, priorities, count, error));
    if (envs || final_obs || replay->kinds || replay->about.spec.num_envs > 1)
        RETURN_ON_ERROR(rfi_envs_check_push(replay, &rows, error));
    RETURN_ON_ERROR(rfi_slot_take(replay, &s, error));
    if (replay->links)
        push_steps(replay, s, &rows);
    else
        push_rows(replay, s, &rows);
    rfi_slot_leave(replay, s);
    return RF_OK;
}

rf_status rf_replay_push(rf_replay *replay, const void *const *columns, size_t count, const double *priorities,
                         rf_error *error)
{
    return rf_replay_push_envs(replay, columns, count, priorities, NULL, NULL, error);
}

uint64_t rf_replay_pushed(const rf_replay *replay)
{
    return word_get(&replay->head->pushed);
}

uint64_t rf_replay_length(const rf_replay *replay)
{
    return min_u64(rf_replay_pushed(replay), replay->capacity);
}

/* The fill is awaited once in a job. Polling for it costs pushers nothing, and has no wake that a death could lose. */
rf_status rf_replay_wait(const rf_replay *replay, uint64_t rows, double timeout, rf_error *error)
{
    const rf_status status = rfi_wait_check(replay, rows, timeout, error);

    if (status != RF_OK || rf_replay_length(replay) >= rows)
        return status;

    const uint64_t start = clock_now(), limit = clock_from_seconds(timeout);
    for (uint64_t held; (held = rf_replay_length(replay)) < rows;) {
        const uint64_t waited = clock_now() - start;
        if (waited >= limit)
            return rf_error_set(error, RF_ERR_TIMEOUT,
                                "after %g s the replay buffer holds %" PRIu64 " of the %" PRIu64
                                " rows awaited; are the pushers running?",
                                timeout, held, rows);

        const uint64_t length = clamp_u64(waited / 8, 50 * MICROSECOND, 10 * MILLISECOND);
        const struct timespec pause = clock_timespec(min_u64(length, limit - waited));
        nanosleep(&pause, NULL);
    }
    return RF_OK;
}

rf_status rfi_wait_check(const rf_replay *r, uint64_t rows, double timeout, rf_error *error)
{
    if (rows > r->capacity)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "a replay buffer with a capacity of %" PRIu64 " will never hold %" PRIu64 " rows",
                            r->capacity, rows);
    if (!(timeout >= 0))
        return rf_error_set(error, RF_ERR_ARGUMENT, "the timeout is %g s, and must be 0 or more", timeout);
    return RF_OK;
}
