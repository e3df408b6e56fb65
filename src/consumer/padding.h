/*
 * What a rank delivers once its data has ended and the other ranks' has not: copies of one real batch, with no real
 * rows. A model can run on them, which it may not on an empty batch.
 *
 * That batch is a shard's first with any rows, read again when it is needed, so a resumed run pads with the same one.
 * Reading a source that is not replayable again might use samples up, and reading an opaque one might disturb it, so
 * there it is a copy of the first delivered, unless the epoch was resumed.
 */
#ifndef RF_CONSUMER_PADDING_H
#define RF_CONSUMER_PADDING_H

#include "consumer/assembler.h"

/* It points into itself, and must not move. */
typedef struct {
    bool rereads;  /* if it has no batch when one is needed */
    bool watching; /* for a delivered batch to keep */
    rf_batch *pattern;

    /* The search for a batch to read again. */
    shard reader;
    assembler assembler;
    stream_step *step; /* being assembled, */
    bool submitted;    /* or being made */
    uint64_t shards_tried, batches_tried;
} padding;

/* Forgets the last epoch's batch. Returns a step that it was working on, for the caller to dispose of, or NULL. */
stream_step *rfi_padding_rewind(rf_loader *loader, padding *p, const stream_place *place);

/* While `watching`, for each batch before the caller has it. */
void rfi_padding_keep(rf_loader *loader, padding *p, const rf_batch *batch);

/* As a feed's `take`, but it never ends. */
rf_status rfi_padding_take(rf_loader *loader, padding *p, uint64_t pass, rf_batch **batch, rf_error *error);

#endif
