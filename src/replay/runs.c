/* Finding runs of steps. Each row links to the step before it, so a run is known by its last row. */
#include <inttypes.h>

#include "base/error.h"
#include "replay/draw.h"

bool rfi_run_ends_at(const drawing *d, uint64_t entry)
{
    uint64_t position;

    if (d->replay->kinds && kind_of(d->replay, entry) == ROW_FINAL)
        return false;
    for (uint64_t step = 1; step < d->steps; step++)
        if (!step_back(d->replay, &position, &entry))
            return false;
    return true;
}

/* Each push adds one to a lap, so this counts them with no lag. */
static uint64_t count_pushes(const rf_replay *r)
{
    uint64_t pushes = 0, entry;

    for (uint64_t position = 0; position < r->capacity && (entry = word_get(&r->ring[position])); position++)
        pushes += lap_of(r, entry);
    return pushes;
}

static bool can_be_drawn(const drawing *d, uint64_t position, uint64_t entry)
{
    if (d->transitions)
        return rfi_transition_begins_at(d, position, entry);
    return rfi_run_ends_at(d, entry);
}

/* Keeps each run with the chance that is its share of those seen so far. */
static bool search_once(drawing *d, pick *found)
{
    const rf_replay *r = d->replay;
    uint64_t entry;
    double total = 0;

    for (uint64_t position = 0; position < r->capacity && (entry = word_get(&r->ring[position])); position++) {
        const float mass = d->by_mass ? entry_mass(r, entry) : 1;

        if (mass > 0 && can_be_drawn(d, position, entry)) {
            total += mass;
            if (random_fraction(random_next(&d->stream)) * total < mass)
                *found = (pick){position, mass};
        }
    }
    return total > 0;
}

static rf_status found_none(const drawing *d, rf_error *error)
{
    const char *and_mass = d->by_mass ? " and has a priority above 0" : "";

    if (d->transitions)
        return rf_error_set(error, RF_ERR_STATE,
                            "none of the replay buffer's %" PRIu64 " rows is held with its earlier frames and its next "
                            "observation%s; push more first, or raise `capacity` if the buffer is full",
                            d->size, and_mass);
    return rf_error_set(error, RF_ERR_STATE,
                        "none of the replay buffer's %" PRIu64 " rows ends a run of %" PRIu64
                        " steps of one environment and episode%s; push more first, or ask for fewer steps",
                        d->size, d->steps, and_mass);
}

rf_status rfi_run_search(drawing *d, pick *found, rf_error *error)
{
    const uint64_t span = d->transitions ? d->transitions->frames + 1 : d->steps;

    for (;;) {
        const uint64_t before = count_pushes(d->replay);

        if (search_once(d, found))
            return RF_OK;

        /* Finding none means little if much of the buffer changed meanwhile. */
        if (count_pushes(d->replay) - before <= d->size / (16 * span))
            return found_none(d, error);
        rfi_backoff_miss(d->replay, &d->backoff);
    }
}
