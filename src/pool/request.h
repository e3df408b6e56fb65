/* What the consumer asks of a worker, and what comes back. Each fills the body of a slot. */
#ifndef RF_POOL_REQUEST_H
#define RF_POOL_REQUEST_H

#include <ringfeed.h>

#include "ipc/ring.h"

typedef enum {
    REQUEST_RANGE,     /* load the samples at a run of positions */
    REQUEST_LIST,      /* load the samples whose indices are in the arguments block */
    REQUEST_READ,      /* read a shard's next batch */
    REQUEST_TRANSFORM, /* transform a batch that has been read; the arguments block holds the result of that */

    /* Notices, which have no result. */
    REQUEST_DROP,         /* close a shard that has changed hands */
    REQUEST_PREFETCH_HINT /* tell the source of a part that is about to be opened */
} request_kind;

typedef struct {
    uint64_t buffer;
    uint32_t capacity; /* the rows that the buffer's table is laid out for */
    uint8_t kind;
    bool singly; /* an earlier try killed its worker: find the sample */
    union {
        struct {
            uint64_t epoch, position, stride;
            uint32_t rows, real;
        } fetch;
        struct {
            uint64_t shard;       /* counted within this rank; or its spare */
            uint64_t serial;      /* one more than that of the shard's last request */
            uint64_t epochs;      /* a shard that has ended goes on into the next epoch only if that is below this */
            uint64_t cursor_size; /* unless 0, open the shard as the `opening` in the arguments block says */
            bool raw;             /* leave the transforms to a second request */
        } read;
        struct {
            uint64_t input; /* the buffer that was read into */
        } transform;
        struct {
            uint64_t subject; /* a shard, counted within this rank, or a part */
        } notice;
    };
} request;

/* The request of a request that opens a shard. The cursor follows it. */
typedef struct {
    uint64_t index;      /* over all ranks */
    uint64_t part_count; /* RF_UNKNOWN if the parts are dealt in turn */
    uint64_t parts[];
} opening;

static inline size_t opening_size(const opening *o)
{
    return sizeof *o + (o->part_count == RF_UNKNOWN ? 0 : o->part_count * sizeof *o->parts);
}

static inline bool request_is_notice(const request *t)
{
    return t->kind >= REQUEST_DROP;
}

static inline bool request_is_raw(const request *t)
{
    return t->kind == REQUEST_READ && t->read.raw;
}

typedef enum {
    OUTCOME_SERVED, /* well or not: see the status */
    OUTCOME_LOST,   /* the worker died */
    OUTCOME_STALE   /* the worker does not have the shard open at this request's place, and has read nothing */
} outcome;

typedef struct {
    uint8_t outcome;
    bool tail; /* the shard ended in this batch, so its cursor is the start of the next epoch */
    int16_t worker;
    int32_t status;
    union {
        struct {
            uint64_t bytes;
            uint64_t cost; /* the time that it took, or 0 if it was not timed */
            uint64_t cursor_size;
            uint64_t
                notes_size; /* with a status below 0, the one note is the error; there may be no room even for it */
            uint32_t rows, real;
            uint32_t attachments;
            bool failed_to_start; /* the error is the worker's own, and any request that it takes will have it */
        };
        struct {
            uint64_t sample;
            int32_t doing;
            int32_t wait_status;
        } lost;
    };
} result;

_Static_assert(sizeof(request) == SLOT_BODY && sizeof(result) == SLOT_BODY, "each fills a slot");

/* Queue 0 is the ring that any worker claims from. Each of the others is addressed to one worker. */
enum { SHARED_QUEUE = 0 };

static inline unsigned queue_of_worker(unsigned worker)
{
    return worker + 1;
}

/* What the consumer's alarm knows a request by. */
static inline uint64_t request_name(unsigned queue, uint64_t sequence)
{
    return sequence << SEQUENCE_SHIFT | queue;
}

#endif
