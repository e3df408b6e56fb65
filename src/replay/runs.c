/* Finding runs of steps. Each row links to the step before it, so a run is known by its last row. */
#include <inttypes.h>

#include "base/error.h"
#include "replay/draw.h"

bool rfi_run_ends_at(const drawing *d, uint64_t entry)
{
    uint64_t position;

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

/* Keeps each run with the chance that is its share of those seen so far. */
static bool search_once(drawing *d, pick *found)
{
    const rf_replay *r = d->replay;
    uint64_t entry;
    double total = 0;

    for (uint64_t position = 0; position < r->capacity && (entry = word_get(&r->ring[position])); position++) {
        const float mass = d->by_mass ? entry_mass(r, entry) : 1;

        if (mass > 0 && rfi_run_ends_at(d, entry)) {
            total += mass;
            if (random_fraction(random_next(&d->stream)) * total < mass)
                *found = (pick){position, mass};
        }
    }
    return total > 0;
}

rf_status rfi_run_search(drawing *d, pick *found, rf_error *error)
{
    for (;;) {
        const uint64_t before = count_pushes(d->replay);

        if (search_once(d, found))
            return RF_OK;

        /* Finding none means little if much of the buffer changed meanwhile. */
        if (count_pushes(d->replay) - before <= d->size / (16 * d->steps))
            return rf_error_set(error, RF_ERR_STATE,
                                "none of the replay buffer's %" PRIu64 " rows ends a run of %" PRIu64
                                " steps of one pusher and episode%s; push more first, or ask for fewer steps",
                                d->size, d->steps, d->by_mass ? " and has a priority above 0" : "");
        rfi_backoff_miss(d->replay, &d->backoff);
    }
}
