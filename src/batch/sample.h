/* What a callback holds: a run of a table's rows, of which one is selected. */
#ifndef RF_BATCH_SAMPLE_H
#define RF_BATCH_SAMPLE_H

#include "base/bytes.h"
#include "batch/table.h"

/* Where a run of samples lies in an epoch, which is what keys their random streams. */
typedef struct {
    uint64_t position; /* of the first */
    uint64_t stride;
    const uint64_t *each; /* or every sample's own position */
} placing;

static inline uint64_t placing_at(placing where, size_t row)
{
    return where.each ? where.each[row] : where.position + row * where.stride;
}

/* That of the rows from `row` on. */
static inline placing placing_from(placing where, size_t row)
{
    return (placing){where.position + row * where.stride, where.stride, where.each ? where.each + row : NULL};
}

struct rf_sample {
    table *table;
    size_t first, end, row;
    uint64_t epoch;
    uint64_t key; /* of the seed, the epoch and the stage of the source */
    placing placing;
    uint64_t draws;      /* from the selected row's stream */
    bytes *saved_draws;  /* room for each row's count, if there are several rows */
    const bytes *coming; /* a transform's hint at the positions that it will meet, in order; may be NULL or stale */
    bool draws_saved;
    bool collates;   /* it has no rows, and may take attachments though its table has fields */
    bool read_only;  /* it is a stage's input */
    bool emits;      /* its table is a scratch, to which rf_sample_emit() adds rows */
    bool replaying;  /* these rows have been delivered before, and will be thrown away */
    rf_error *error; /* its status stays RF_OK until something fails */
    bool broken;     /* one of our own calls failed, so the sample is lost whatever the callback returns */
};

static inline uint64_t sample_position(const rf_sample *sample)
{
    return placing_at(sample->placing, sample->row - sample->first);
}

/* A committed row, for reading. */
static inline rf_sample sample_view(table *t, size_t row, uint64_t epoch)
{
    return (rf_sample){.table = t, .first = row, .end = row + 1, .row = row, .epoch = epoch};
}

#endif
