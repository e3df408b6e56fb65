/*
 * What a rank delivers once its data has ended and the other ranks' has not: copies of one real batch, with no real
 * rows. A model can run on them, which it may not on an empty batch.
 *
 * That batch is a shard's first with any rows, read again when it is needed, so a resumed run pads with the same one.
 * Reading a source that is not replayable again might use samples up, so there it is a copy of the first delivered.
 */
#ifndef RF_CONSUMER_PADDING_H
#define RF_CONSUMER_PADDING_H

#include "consumer/shard.h"

typedef struct {
    bool watching; /* for a delivered batch to keep */
    rf_batch *pattern;
    shard reader;
    uint64_t tried; /* shards that had nothing to repeat */
} padding;

/* Forgets the last epoch's batch. Call it once the schedule is that of the new epoch. */
void rfi_padding_rewind(rf_loader *loader, padding *p);
void rfi_padding_close(rf_loader *loader, padding *p);

/* While `watching`, for each batch before the caller has it. */
void rfi_padding_keep(rf_loader *loader, padding *p, const rf_batch *batch);

/* As a feed's `take`, but it never ends. */
rf_status rfi_padding_take(rf_loader *loader, padding *p, rf_batch **batch, rf_error *error);

#endif
