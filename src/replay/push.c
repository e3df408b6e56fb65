/* Pushing rows, and counting them. */
#include <inttypes.h>
#include <unistd.h>

#include "base/error.h"
#include "replay/draw.h"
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
static uint64_t commit(rf_replay *r, writer_slot *s, frontier *next, float mass)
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
static bool write_row(const rf_replay *r, unsigned char *cell, const void *const *columns, size_t row)
{
    static const unsigned char zero[sizeof(double)];
    bool ends = false;

    for (size_t f = 0; f < r->about.schema.count; f++) {
        const row_part part = r->about.parts[f];
        const unsigned char *value = (const unsigned char *)columns[f] + row * part.size;

        copy_value(cell + part.offset, value, part.size);
        ends |= part.ends && memcmp(value, zero, part.size) != 0;
    }
    return ends;
}

static float mass_for(rf_replay *r, const double *priorities, size_t row)
{
    if (!priorities)
        return r->ratings ? mass_of(word_get(&r->head->greatest)) : 0;

    const float mass = rfi_priority_mass(r, priorities[row]);
    word_raise(&r->head->greatest, bits_of(mass));
    return mass;
}

/* A fork does not go on with its parent's episode. */
static uint64_t last_step(rf_replay *r)
{
    const pid_t self = getpid();

    return atomic_exchange(&r->stepper, self) == self ? word_get(&r->last_step) : 0;
}

static void push_rows(rf_replay *r, writer_slot *s, const void *const *columns, size_t count, const double *priorities)
{
    frontier next = frontier_at(r, rf_replay_pushed(r));
    uint64_t previous = r->links ? last_step(r) : 0;

    for (size_t row = 0; row < count; row++) {
        const uint64_t cell = slot_spare(s);
        const bool ends = write_row(r, cell_data(r, cell), columns, row);

        if (r->links)
            word_set(&r->links[cell], previous);
        prefetch_cell(r, next.position + LOOKAHEAD);

        const uint64_t place = commit(r, s, &next, mass_for(r, priorities, row));
        previous = ends ? 0 : place;

        /* Each pusher has acquired the entry before its own, so whoever reads the count sees all the rows below it. */
        if (row + 1 == count || (row + 1) % ROWS_BETWEEN_COUNTS == 0)
            word_raise(&r->head->pushed, id_at(r, next.lap, next.position));
    }
    if (r->links)
        word_set(&r->last_step, previous);
}

rf_status rf_replay_push(rf_replay *replay, const void *const *columns, size_t count, const double *priorities,
                         rf_error *error)
{
    rf_status status;
    writer_slot *s;

    if (!count)
        return RF_OK;
    if ((status = rfi_columns_check(replay, columns, error)) != RF_OK ||
        (priorities && (status = rfi_priority_check(replay, priorities, count, error)) != RF_OK) ||
        (status = rfi_slot_take(replay, &s, error)) != RF_OK)
        return status;
    push_rows(replay, s, columns, count, priorities);
    rfi_slot_leave(replay, s);
    return RF_OK;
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
