/*
 * The feed of an iterable source. Workers read the shards in blocks, the assembler makes steps of their rows, and the
 * steps are delivered in order. Each of the three may be ahead of the next, and a saved state holds only the last.
 */
#ifndef RF_CONSUMER_STREAM_FEED_H
#define RF_CONSUMER_STREAM_FEED_H

#include "consumer/padding.h"

typedef struct {
    stream_step *first, *last;
    size_t count;
} step_list;

typedef struct {
    /* Assembling. */
    assembler assembler;
    stream_place assembled;
    stream_step *unfinished; /* the step being assembled, or NULL */
    bool pads;               /* the data has ended before the epoch */
    bool runs_ahead;         /* workers make the batches, so steps are assembled before they are asked for */
    rf_error error;          /* comes after the steps, if its status is not RF_OK */

    /* Delivering. */
    step_list steps;
    stream_place delivered;
    size_t delivered_turn;
    padding padding;

    step_list abandoned; /* whose blocks a worker may still be reading */
    stream_step *spare;
    bool retiring;  /* workers that are not wanted still own shards */
    bool hints_due; /* since the pass began */
    size_t capacity;
    shard shards[];
} stream_feed;

static inline void step_list_push(step_list *list, stream_step *step)
{
    step->next = NULL;
    *(list->last ? &list->last->next : &list->first) = step;
    list->last = step;
    list->count++;
}

static inline stream_step *step_list_pop(step_list *list)
{
    stream_step *step = list->first;

    list->first = step->next;
    if (!list->first)
        list->last = NULL;
    list->count--;
    return step;
}

/* Whether the step that follows `place` is of an earlier epoch, or before the first that the caller wants. */
static inline bool is_passed_over(const rf_loader *loader, const stream_place *place, step_kind kind)
{
    if (place->epoch != loader->epoch)
        return place->epoch < loader->epoch;
    return place->step < loader->skip_until && kind != STEP_END;
}

/* epochs.c: cuts the assembler's rows into epochs. */

/* Adds the next step to the list, or returns RF_AGAIN. An error is left in `f->error`. */
rf_status rfi_epochs_add_step(rf_loader *loader, stream_feed *f);

/* Has the assembler go on with the start of an epoch, which is also the start of a pass. */
void rfi_epochs_begin(rf_loader *loader, stream_feed *f, uint64_t epoch, uint64_t pass);

/* Fails if an epoch would be mostly padding after so many batches, which is all that the data gives. */
rf_status rfi_epochs_check_padding(const rf_options *options, uint64_t batches, rf_error *error);

/* owners.c */

/* Deals the shards to so many workers. */
void rfi_owners_resize(rf_loader *loader, unsigned workers);

/* A worker stays until the last of its shards has gone to another. */
void rfi_owners_keep(rf_loader *loader, stream_feed *f);

/* trail.c */

/* Takes the landmarks of a block that the step uses, before the shard's delivered place moves. */
rf_status rfi_trail_extend(const stream_step *step, const block_use *use, rf_error *error);

/* For a step that goes on into another pass: how many of its batch's rows are of the earlier one. */
size_t rfi_trail_earlier_rows(const stream_step *step, const rf_batch *batch);

/* For a row of the latest batch. */
bool rfi_trail_find(const rf_loader *loader, size_t row, uint64_t id, record_address *address);

/* stream_state.c */

/* Sets each shard's delivered place, and whose turn is next. */
rf_status rfi_stream_feed_resume(stream_feed *f, const state *saved, rf_error *error);
rf_status rfi_stream_feed_save(rf_loader *loader, state *s, rf_error *error);

/* Whether a mix has named sources, so that the shards' places need their marks. */
static inline bool keeps_marks(const rf_loader *loader)
{
    return loader->context.source->base->reweighs && loader->schedule.plan.divisions->node != 0;
}

/* Gives a place a mark for each division. */
rf_status rfi_marks_reserve(const rf_loader *loader, shard_state *place, rf_error *error);

/* Moves the marks past the rows that a step takes from a block, before the place itself is moved. */
void rfi_marks_keep(shard_state *place, const block_use *use, rf_batch *block);

#endif
