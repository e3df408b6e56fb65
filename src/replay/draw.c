#include "replay/draw.h"

#include <inttypes.h>
#include <math.h>

#include "base/error.h"
#include "base/sized.h"

ASSERT_ENDS_WITH(rf_replay_draw, discounts);

/* Rows are fetched in groups, so that their cache misses overlap. A group stays within the first-level cache. */
enum { GROUP = 128, GROUP_BYTES = 16 * 1024, PREFETCHED_BYTES = 4 * CACHE_LINE };

/* Beyond as many as there are rows, which is what a search costs. */
enum { TRIES_BEFORE_SEARCH = 64 };

static void pick_positions(drawing *d, pick *picks, size_t count)
{
    const word *ring = d->replay->ring;
    const uint64_t size = d->size;
    uint64_t stream = d->stream;

    if (d->by_mass) {
        rfi_priority_pick(d->replay, &d->stream, picks, count);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        picks[i] = (pick){.position = (uint64_t)((unsigned __int128)random_next(&stream) * size >> 64)};
        __builtin_prefetch(&ring[picks[i].position]);
    }
    d->stream = stream;
}

/* Copies cells to the caller's rows from `first` on. Going field by field lets the size be tested predictably. */
static inline void copy_rows(const drawing *d, size_t first, const unsigned char *const *cells, size_t count)
{
    const description *about = &d->replay->about;

    for (size_t f = 0; f < about->schema.count; f++) {
        const size_t offset = about->parts[f].offset, size = about->parts[f].size;
        unsigned char *to = (unsigned char *)d->columns[f] + first * size;

        for (size_t i = 0; i < count; i++, to += size)
            copy_value(to, cells[i] + offset, size);
    }
}

/* The trees lag behind a change that is under way, and a row must not be drawn by a mass that is not its own. */
static bool mass_is_current(const drawing *d, pick p, uint64_t entry)
{
    return !d->by_mass || (p.mass > 0 && entry_mass(d->replay, entry) == p.mass);
}

static outcome take(drawing *d, size_t index, pick p)
{
    rf_replay *r = d->replay;
    uint64_t position = p.position, entry = word_get(&r->ring[position]);

    if (!mass_is_current(d, p, entry)) {
        rfi_priority_sum(r, position, 1);
        return SPOILT;
    }
    if (d->transitions)
        return rfi_transition_take(d, index, position, entry);
    if (!rfi_run_ends_at(d, entry))
        return NO_RUN;
    for (size_t step = d->steps; step-- > 0;) {
        const uint64_t own_position = position, own_entry = entry;
        const unsigned char *cell = cell_data(r, index_of(r, entry));

        copy_rows(d, index * d->steps + step, &cell, 1);
        if ((step && !step_back(r, &position, &entry)) || !entry_stands(r, own_position, own_entry))
            return SPOILT;
        if (d->ids)
            d->ids[index * d->steps + step] = id_at(r, lap_of(r, own_entry), own_position);
    }
    return TAKEN;
}

/* The trees lag behind rows that keep being replaced, so only the rows can show that there is no mass. */
static rf_status check_mass(rf_replay *r, rf_error *error)
{
    uint64_t entry;

    if (mass_of(word_get(r->sums[r->top])) > 0)
        return RF_OK;
    for (uint64_t position = 0; position < r->capacity && (entry = word_get(&r->ring[position])); position++) {
        if (entry_mass(r, entry) > 0) {
            rfi_priority_sum(r, position, 1);
            return RF_OK;
        }
    }
    return rf_error_set(error, RF_ERR_STATE,
                        "every row of the replay buffer has the priority 0; add a small constant to the priorities");
}

/* Fills one draw, beginning with the pick `*p`, and leaves there the one that it used. */
static rf_status persist(drawing *d, size_t index, pick *p, rf_error *error)
{
    rf_status status = RF_OK;
    uint64_t tries = 0;

    for (outcome result; status == RF_OK && (result = take(d, index, *p)) != TAKEN;) {
        if (result == SPOILT) {
            rfi_backoff_miss(d->replay, &d->backoff);

            /* A uniform draw stays at its position, or those that pushers are passing would be drawn less. */
            if (d->by_mass && (status = check_mass(d->replay, error)) == RF_OK)
                pick_positions(d, p, 1);
        } else if (++tries < d->size + TRIES_BEFORE_SEARCH) {
            pick_positions(d, p, 1);
        } else {
            status = rfi_run_search(d, p, error);
            tries = 0;
        }
    }
    return status;
}

static void prefetch_row(const unsigned char *cell, size_t size)
{
    __builtin_prefetch(cell);
    if (size <= CACHE_LINE)
        return;
    for (size_t at = CACHE_LINE; at < size; at += CACHE_LINE)
        __builtin_prefetch(cell + at);
    __builtin_prefetch(cell + size - 1);
}

/* Copies all the rows and then checks them. Those that fail are done again, singly. */
static rf_status take_rows(drawing *d, size_t first, pick *picks, size_t count, rf_error *error)
{
    const rf_replay *r = d->replay;
    const size_t prefetched = min_u64(r->stride, PREFETCHED_BYTES);
    const unsigned char *cells[GROUP];
    uint64_t entries[GROUP];
    rf_status status;

    if (!count)
        return RF_OK;
    for (size_t i = 0; i < count; i++) {
        entries[i] = word_get(&r->ring[picks[i].position]);
        cells[i] = cell_data(r, index_of(r, entries[i]));
        prefetch_row(cells[i], prefetched);
    }
    copy_rows(d, first, cells, count);
    for (size_t i = 0; i < count; i++) {
        if (!mass_is_current(d, picks[i], entries[i]) || !entry_stands(r, picks[i].position, entries[i])) {
            if ((status = persist(d, first + i, &picks[i], error)) != RF_OK)
                return status;
        } else if (d->ids) {
            d->ids[first + i] = id_at(r, lap_of(r, entries[i]), picks[i].position);
        }
    }
    return RF_OK;
}

/* Each draw follows links one by one, so at least the first misses of all the draws overlap. */
static void prefetch_links(const rf_replay *r, const pick *picks, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const uint64_t cell = index_of(r, word_get(&r->ring[picks[i].position]));

        __builtin_prefetch(&r->links[cell]);
        __builtin_prefetch(cell_data(r, cell));
        if (r->kinds) {
            __builtin_prefetch(&r->kinds[cell]);
            __builtin_prefetch(&r->successors[picks[i].position]);
        }
    }
}

static rf_status take_runs(drawing *d, size_t first, pick *picks, size_t count, rf_error *error)
{
    rf_status status = RF_OK;

    prefetch_links(d->replay, picks, count);
    for (size_t i = 0; status == RF_OK && i < count; i++)
        status = persist(d, first + i, &picks[i], error);
    return status;
}

/* (size * chance)^-beta, over the greatest such in the buffer. The size and the total mass cancel. */
static float weight_of(const drawing *d, const pick *p)
{
    if (!d->by_mass || d->least_mass == 0 || d->least_mass >= p->mass)
        return 1;
    return (float)pow((double)d->least_mass / p->mass, d->beta);
}

static rf_status take_all(drawing *d, size_t count, rf_error *error)
{
    const size_t most = clamp_u64(GROUP_BYTES / d->replay->stride, 1, GROUP);
    const bool any_row_will_do = d->steps == 1 && !d->replay->kinds;
    rf_status status = RF_OK;
    pick picks[GROUP];

    for (size_t first = 0, group; status == RF_OK && first < count; first += group) {
        group = min_u64(most, count - first);
        pick_positions(d, picks, group);
        status = (any_row_will_do ? take_rows : take_runs)(d, first, picks, group, error);
        for (size_t i = 0; d->weights && i < group; i++)
            d->weights[first + i] = weight_of(d, &picks[i]);
    }
    backoff_withdraw(d->replay, &d->backoff);
    return status;
}

/* Acquire and release pass on to other threads the sight of the rows, which reading `pushed` gave. */
static uint64_t size_for_sampler(rf_replay *r)
{
    if (atomic_load_explicit(&r->full, memory_order_acquire))
        return r->capacity;

    const uint64_t size = rf_replay_length(r);
    if (size == r->capacity)
        atomic_store_explicit(&r->full, true, memory_order_release);
    return size;
}

rf_status rfi_draw(rf_replay *r, void *const *columns, size_t count, const rf_replay_draw *draw, const uint64_t *key,
                   rf_error *error)
{
    drawing d = {.replay = r,
                 .transitions = gives_transitions(r, draw) ? draw : NULL,
                 .columns = columns,
                 .ids = draw->ids,
                 .weights = draw->weights,
                 .steps = max_u64(draw->steps, 1),
                 .size = size_for_sampler(r),
                 .by_mass = r->ratings && !draw->uniform,
                 .beta = (float)draw->beta};

    if (!d.size)
        return rf_error_set(error, RF_ERR_STATE, "the replay buffer is empty; push some rows, or wait for them, first");
    if (d.by_mass) {
        rfi_priority_catch_up(r);
        d.least_mass = mass_of(word_get(r->minima[r->top]));
    }
    if (key) {
        d.stream = *key;
        return take_all(&d, count, error);
    }

    /* A call that fails gives its number back, unless another has begun, and so leaves a seeded run as it was. */
    const uint64_t call = atomic_fetch_add_explicit(&r->head->calls, 1, memory_order_relaxed);
    d.stream = hash_pair(r->about.spec.seed, call);

    const rf_status status = take_all(&d, count, error);
    if (status != RF_OK)
        atomic_compare_exchange_strong(&r->head->calls, &(uint64_t){call + 1}, call);
    return status;
}

rf_status rfi_columns_check(const rf_replay *r, const void *const *columns, rf_error *error)
{
    for (size_t f = 0; f < r->about.schema.count; f++)
        if (!columns || !columns[f])
            return rf_error_set(error, RF_ERR_ARGUMENT, "the column of field \"%s\" is NULL",
                                r->about.schema.fields[f].name);
    return RF_OK;
}

rf_status rfi_draw_read(const rf_replay *r, rf_replay_draw *draw, const rf_replay_draw *given, rf_error *error)
{
    *draw = (rf_replay_draw){0};

    const rf_status status = given ? rfi_sized_read(draw, sizeof *draw, given, "rf_replay_draw", error) : RF_OK;
    if (status != RF_OK)
        return status;
    if (!(draw->beta >= 0 && draw->beta <= 1))
        return rf_error_set(error, RF_ERR_ARGUMENT, "`beta` is %g, and must be 0 to 1", draw->beta);
    if (draw->steps > 1 && !r->links)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "this replay buffer does not follow episodes, so it has no runs of steps; create it with "
                            "`episode_ends`");
    if (draw->steps > r->capacity)
        return rf_error_set(error, RF_ERR_ARGUMENT, "`steps` is %" PRIu64 ", but the capacity is only %" PRIu64,
                            draw->steps, r->capacity);
    return rfi_transitions_check(r, draw, error);
}

rf_status rf_replay_sample(rf_replay *replay, void *const *columns, size_t count, const rf_replay_draw *draw,
                           rf_error *error)
{
    rf_replay_draw checked;
    rf_status status;

    if ((status = rfi_draw_read(replay, &checked, draw, error)) != RF_OK ||
        (count && (status = rfi_columns_check(replay, (const void *const *)columns, error)) != RF_OK))
        return status;
    return rfi_draw(replay, columns, count, &checked, NULL, error);
}
