/*
 * Transitions: a row with the frames before it, the rewards from it on, and the observation after those. A transition
 * is known by its first step, so every state of an episode has one, and one priority.
 */
#include <inttypes.h>

#include "base/error.h"
#include "replay/draw.h"

enum { MOST_FRAMES = 256, MOST_N_STEP = 1024 };

/*
 * The rows of one transition, oldest first. The first `frames` are its stack, and the last of those is its own row.
 * Then comes a row for each step of the horizon. NULL is a frame of zeros.
 */
typedef struct {
    const unsigned char *rows[MOST_FRAMES + MOST_N_STEP];
    size_t frames, horizon;
    bool terminated;
    uint64_t oldest_position, oldest_entry;
} window;

rf_status rfi_transitions_check(const rf_replay *r, const rf_replay_draw *draw, rf_error *error)
{
    if (!gives_transitions(r, draw)) {
        if (!draw->frames && !draw->zero_padding && !draw->n_step && draw->gamma == 0 && !draw->next_obs &&
            !draw->discounts)
            return RF_OK;
        return rf_error_set(error, RF_ERR_ARGUMENT, "`frames`, `n_step`, `gamma` and the like are for transitions; %s",
                            r->kinds ? "leave them out for runs, or leave out `steps`"
                                     : "create the replay buffer with `observations`");
    }
    if (draw->frames > MOST_FRAMES)
        return rf_error_set(error, RF_ERR_ARGUMENT, "`frames` is %" PRIu64 ", and the most is %d", draw->frames,
                            MOST_FRAMES);
    if (draw->n_step > MOST_N_STEP)
        return rf_error_set(error, RF_ERR_ARGUMENT, "`n_step` is %" PRIu64 ", and the most is %d", draw->n_step,
                            MOST_N_STEP);
    if (!(draw->gamma >= 0 && draw->gamma <= 1))
        return rf_error_set(error, RF_ERR_ARGUMENT, "`gamma` is %g, and must be above 0 and at most 1", draw->gamma);
    if (draw->gamma == 0 && (draw->n_step > 1 || draw->discounts))
        return rf_error_set(error, RF_ERR_ARGUMENT, "`%s` needs `gamma`, the discount of one step, such as 0.99",
                            draw->n_step > 1 ? "n_step" : "discounts");
    for (size_t i = 0; draw->next_obs && i < r->about.observation_count; i++)
        if (!draw->next_obs[i])
            return rf_error_set(error, RF_ERR_ARGUMENT, "`next_obs`: the column of field \"%s\" is NULL",
                                r->about.spec.observations[i]);
    return RF_OK;
}

/* Each row of a window is about to be read, and finding the next takes long enough to fetch it. */
static const unsigned char *row_of(const rf_replay *r, uint64_t entry)
{
    const unsigned char *row = cell_data(r, index_of(r, entry));

    __builtin_prefetch(row);
    return row;
}

/* False if a frame has been overwritten. Padding in its place would show the learner a state that never was. */
static bool find_stack(const drawing *d, window *w, uint64_t position, uint64_t entry)
{
    const rf_replay *r = d->replay;
    size_t missing = w->frames - 1;

    w->rows[missing] = row_of(r, entry);
    while (missing && kind_of(r, entry) != ROW_BEGINS) {
        const uint64_t later_position = position, later_entry = entry;

        /* The link of a cell that has been reused leads to a new row, which would pass for the oldest. */
        if (!step_back(r, &position, &entry) || !entry_stands(r, later_position, later_entry))
            return false;
        w->rows[--missing] = row_of(r, entry);
    }
    for (size_t i = 0; i < missing; i++)
        w->rows[i] = d->transitions->zero_padding ? NULL : w->rows[missing];
    w->oldest_position = position;
    w->oldest_entry = entry;
    return true;
}

/* False if no row follows yet. One that does is newer, so it is in its position for as long as this row is in its. */
static bool step_forward(const rf_replay *r, uint64_t *position, uint64_t *entry)
{
    const uint64_t successor = word_get(&r->successors[*position]);

    if (lap_of(r, successor) != lap_of(r, *entry))
        return false;
    *position = index_of(r, successor);
    *entry = word_get(&r->ring[*position]);
    return true;
}

/*
 * Goes on for `n_step` steps, or as far as the episode goes or has come. Nothing follows a final observation, so that
 * ends the walk too. False if there is not even one step with an outcome.
 */
static bool find_horizon(const drawing *d, window *w, uint64_t position, uint64_t entry)
{
    const rf_replay *r = d->replay;
    const row_part *terminated = r->about.terminated;
    const uint64_t n_step = max_u64(d->transitions->n_step, 1);
    const unsigned char **step = &w->rows[w->frames - 1];

    w->terminated = false;
    for (w->horizon = 0; w->horizon < n_step && !w->terminated; w->horizon++, step++) {
        w->terminated = terminated && flag_is_set(*step + terminated->offset, terminated->size);
        if (step_forward(r, &position, &entry))
            step[1] = row_of(r, entry);
        else if (w->terminated)
            step[1] = *step; /* its discount is 0, so any observation will do */
        else
            break;
    }
    return w->horizon > 0;
}

static bool find_window(const drawing *d, window *w, uint64_t position, uint64_t entry)
{
    w->frames = max_u64(d->transitions->frames, 1);
    return kind_of(d->replay, entry) != ROW_FINAL && find_stack(d, w, position, entry) &&
           find_horizon(d, w, position, entry);
}

bool rfi_transition_begins_at(const drawing *d, uint64_t position, uint64_t entry)
{
    window w;

    return find_window(d, &w, position, entry);
}

static void copy_stack(void *column, size_t index, const unsigned char *const *rows, size_t frames, row_part part)
{
    unsigned char *to = (unsigned char *)column + index * frames * part.size;

    for (size_t i = 0; i < frames; i++, to += part.size) {
        if (rows[i])
            copy_value(to, rows[i] + part.offset, part.size);
        else
            memset(to, 0, part.size);
    }
}

/* Rows are packed, so a value may lie anywhere. */
static double load_float(const unsigned char *from, size_t size)
{
    float narrow;
    double wide;

    if (size == sizeof wide) {
        memcpy(&wide, from, sizeof wide);
        return wide;
    }
    memcpy(&narrow, from, sizeof narrow);
    return narrow;
}

static void store_float(unsigned char *to, double wide, size_t size)
{
    const float narrow = (float)wide;

    if (size == sizeof wide)
        memcpy(to, &wide, sizeof wide);
    else
        memcpy(to, &narrow, sizeof narrow);
}

/* A reward may be an array, as for several objectives or agents, and then each element has its own sum. */
static void sum_rewards(unsigned char *to, const window *w, row_part part, size_t element, double gamma)
{
    const unsigned char *const *steps = &w->rows[w->frames - 1];

    for (size_t at = 0; at < part.size; at += element) {
        double sum = 0;

        for (size_t i = w->horizon; i-- > 0;)
            sum = load_float(steps[i] + part.offset + at, element) + gamma * sum;
        store_float(to + at, sum, element);
    }
}

static float discount_of(const window *w, double gamma)
{
    double discount = 1;

    if (w->terminated)
        return 0;
    for (size_t i = 0; i < w->horizon; i++)
        discount *= gamma;
    return (float)discount;
}

static void copy_window(const drawing *d, size_t index, const window *w)
{
    const description *about = &d->replay->about;
    const rf_replay_draw *draw = d->transitions;
    const unsigned char *first_step = w->rows[w->frames - 1];
    const unsigned char *last_step = w->rows[w->frames - 1 + w->horizon - 1];
    void *const *next_obs = draw->next_obs;

    for (size_t f = 0; f < about->schema.count; f++) {
        const row_part part = about->parts[f];
        unsigned char *to = (unsigned char *)d->columns[f] + index * part.size;

        if (part.roles & ROLE_OBSERVATION) {
            copy_stack(d->columns[f], index, w->rows, w->frames, part);
            if (next_obs)
                copy_stack(*next_obs++, index, w->rows + w->horizon, w->frames, part);
        } else if (part.roles & ROLE_REWARD) {
            sum_rewards(to, w, part, about->schema.types[f].element, draw->gamma);
        } else if (part.roles & ROLE_ENDS) {
            copy_value(to, last_step + part.offset, part.size);
        } else {
            copy_value(to, first_step + part.offset, part.size);
        }
    }
    if (draw->discounts)
        draw->discounts[index] = discount_of(w, draw->gamma);
}

/*
 * A walk forward that meets a pusher may come to other rows, though to nothing outside the buffer. It has then lost its
 * oldest row too, since rows leave in order. tests/replay/links.pml is a model.
 */
outcome rfi_transition_take(const drawing *d, size_t index, uint64_t position, uint64_t entry)
{
    const rf_replay *r = d->replay;
    window w;

    if (!find_window(d, &w, position, entry))
        return NO_RUN;
    copy_window(d, index, &w);
    if (!entry_stands(r, w.oldest_position, w.oldest_entry))
        return SPOILT;
    if (d->ids)
        d->ids[index] = id_at(r, lap_of(r, entry), position);
    return TAKEN;
}
