/* The batches of one part, each checked against its schema and the part's length. */
#ifndef RF_LOADERS_ARROW_PART_H
#define RF_LOADERS_ARROW_PART_H

#include "file_stream.h"
#include "spill.h"
#include "weight.h"

typedef struct arrow_part arrow_part;

/* What one process opens streams with. */
typedef struct {
    void *state; /* the spec's */
    spare_footer spare;
    unsigned workers; /* of the rank */
    arrow_part *lone; /* whose decoder passes the budget, and was left open since no other part was */
    bool cannot_spill;
} arrow_opener;

typedef struct {
    struct ArrowArray array;
    uint64_t first; /* its first row, in the part */
    uint64_t size;  /* in bytes, roughly; or 0 once it is spilled */
} arrow_batch;

/* The caller sets the first three, and may set `keeps` at any time. */
struct arrow_part {
    const arrow_source *source;
    arrow_opener *opener;
    const file_part *place;
    bool keeps; /* rows will be asked for in any order, so no batch is dropped */

    arrow_table *table;
    struct ArrowArrayStream stream; /* released as soon as it has ended. A file's is also released to save memory */
    bool ended;
    file_access *access; /* of a file. Batches may lie in its mapping */
    uint64_t skipped;    /* the rows that the stream had to decode before its first */

    uint64_t received;    /* the row after those that it has given */
    bytes batches;        /* those, in order */
    size_t dropped;       /* how many of them have been released */
    size_t found;         /* the one that was found last, if it is still there */
    uint64_t first_index; /* in map mode, that of its first row in the source */

    /* Of a file that is read in iterable mode. */
    weight weight;
    uint64_t batch_bytes; /* the sum of the batches' sizes */
    size_t spilled;       /* the batches before this one are spilled or released */
    spill *spill;         /* while one is being written */
    bool takes_turns;     /* its decoder has had to make way for another */
};

/* ---- part.c ---- */

/* Opens the stream at `received`, and finds its columns. */
rf_status rfi_arrow_part_start(arrow_part *part, rf_error *error);

/* Adds the next batch to `batches`, or returns RF_END. It starts a stream that was stopped. `row` is the one wanted. */
rf_status rfi_arrow_part_receive(arrow_part *part, uint64_t row, rf_error *error);

void rfi_arrow_part_stop(arrow_part *part);

/* Releases the batches that end at or before the row. */
void rfi_arrow_part_drop(arrow_part *part, uint64_t row);

void rfi_arrow_part_close(arrow_part *part);

/* Puts the place before the message, and returns its status. `row` is in the part, or RF_UNKNOWN. */
rf_status rfi_arrow_name_place(const arrow_source *source, const file_part *part, uint64_t row, rf_error *error);

/* ---- find.c ---- */

/* Finds the batch that holds a row of the part, or returns RF_END. It is good until the next call. */
rf_status rfi_arrow_part_find(arrow_part *part, uint64_t row, const arrow_batch **batch, rf_error *error);

static inline arrow_batch *arrow_batch_at(const arrow_part *part, size_t index)
{
    return (arrow_batch *)part->batches.data + index;
}

static inline size_t arrow_batch_count(const arrow_part *part)
{
    return part->batches.size / sizeof(arrow_batch);
}

/* The batch that holds a row which the part has received and kept. */
static inline const arrow_batch *arrow_batch_holding(const arrow_part *part, uint64_t row)
{
    const arrow_batch *first = arrow_batch_at(part, part->dropped);

    return first + last_start_by(row, &first->first, arrow_batch_count(part) - part->dropped, sizeof *first);
}

/* In map mode, the part that holds a row of the source. */
static inline const arrow_part *arrow_part_holding(const arrow_source *source, uint64_t index)
{
    const arrow_part *parts = (const arrow_part *)source->held.data;

    return parts + last_start_by(index, &parts->first_index, source->base.parts.count, sizeof *parts);
}

#endif
