/* What the consumer asks of a worker, and what comes back. Each fills the body of a slot. */
#ifndef RF_POOL_REQUEST_H
#define RF_POOL_REQUEST_H

#include <ringfeed.h>

#include "base/number.h"
#include "ipc/ring.h"
#include "plan/share.h"

typedef enum {
    REQUEST_RANGE,    /* load the samples at a run of positions */
    REQUEST_LIST,     /* load the samples whose indices are in the arguments block */
    REQUEST_READ,     /* fill a block with a shard's next rows */
    REQUEST_ASSEMBLE, /* make a batch out of rows of blocks; the arguments are their block_names and then row_runs */

    /* Notices, which have no result. */
    REQUEST_DROP,         /* close a shard that has changed hands */
    REQUEST_PREFETCH_HINT /* tell the source of a part that is about to be opened */
} request_kind;

typedef struct {
    uint64_t buffer;
    uint32_t capacity; /* the rows that the buffer's table is laid out for */
    uint8_t kind;
    bool singly;   /* an earlier try killed its worker: find the sample */
    bool restores; /* the buffer has what the shard or the worker carries */
    union {
        struct {
            uint64_t epoch, position, stride;
            uint32_t rows, real;
            uint64_t number; /* of a list's first index, among those in the ring of a lookahead */
        } fetch;
        struct {
            uint32_t shard;     /* counted within this rank; or its spare */
            uint32_t rows;      /* at least, unless the shard or the part ends */
            uint64_t serial;    /* one more than that of the shard's last request */
            uint64_t epoch;     /* for the hook `begin_epoch` */
            uint64_t last_part; /* unless RF_UNLIMITED: stop at a part's end, and read nothing past this on the route */
            bool opens;         /* first open the shard as the `opening` in the arguments says */
        } read;
        struct {
            uint64_t epoch, shards;
            uint64_t blocks, runs;
        } assemble;
        struct {
            uint64_t subject; /* a shard, counted within this rank, or a part */
        } notice;
    };
} request;

/* Small rows are read this many bytes at a time, so that a request's own cost hardly shows. */
#define BLOCK_BYTES (64 * KIB)

/* The same for rows with `row_bytes` of a fixed size. A request for each row of 2,048 tokens would cost a tenth. */
static inline uint64_t block_bytes_for(uint64_t row_bytes)
{
    return clamp_u64(min_u64(row_bytes, BLOCK_BYTES) * 10, BLOCK_BYTES, 5 * BLOCK_BYTES);
}

/* The arguments of a read that opens a shard. The share's divisions are followed by its hand, and then by the cursor.
 */
typedef struct {
    shard_share share;
    uint64_t rows;    /* after the cursor, that have been delivered */
    bool transformed; /* as in a shard_state */
    uint64_t cursor_size;
    division divisions[];
} opening;

static inline size_t opening_size(const opening *o)
{
    return sizeof *o + o->share.division_count * sizeof(division) + o->share.hand_size * sizeof(uint64_t) +
           o->cursor_size;
}

/* `to` has the size that `head` needs. */
static inline void opening_write(opening *to, const opening *head, const void *cursor)
{
    const shard_share *share = &head->share;
    void *next = mempcpy(to->divisions, share->divisions, share->division_count * sizeof(division));

    *to = *head;
    if (share->hand)
        next = mempcpy(next, share->hand, share->hand_size * sizeof(uint64_t));
    memcpy(next, cursor, head->cursor_size);
}

/* Points the share of an opening that has come from another process at its own tables. Returns its cursor. */
static inline void *opening_link(opening *o)
{
    uint64_t *hand = (uint64_t *)(o->divisions + o->share.division_count);

    o->share.divisions = o->divisions;
    if (o->share.hand)
        o->share.hand = hand;
    return hand + o->share.hand_size;
}

/* How a worker finds the rows of a block. */
typedef struct {
    uint64_t buffer;
    uint32_t capacity, rows;
} block_name;

static inline bool request_is_notice(const request *t)
{
    return t->kind >= REQUEST_DROP;
}

typedef enum {
    OUTCOME_SERVED, /* well or not: see the status */
    OUTCOME_LOST,   /* the worker died */
    OUTCOME_STALE   /* the worker lacks the shard at this request's place, or what it carries, and has read nothing */
} outcome;

typedef struct {
    uint8_t outcome;
    bool tail; /* the shard ended in this block, so its cursor is the start of the next pass */
    int16_t worker;
    int32_t status;
    union {
        struct {
            uint64_t bytes;
            uint64_t cost;        /* the time that it took, or 0 if it was not timed */
            uint64_t notes_size;  /* with a status below 0, the last note is the error; there may be no room for any */
            uint32_t cursor_size; /* 0 if a read found the shard past its last part */
            uint32_t rows, real;
            uint32_t attachments;
            uint32_t landmarks;       /* that a block of a plain stream brings */
            bool has_origins;         /* its rows carry them */
            bool failed_to_start : 1; /* the error is the worker's own, and any request that it takes will have it */
            bool mixes_poorly : 1;    /* as in rf_reader */
            bool carries;             /* the buffer has new bytes to carry */
            bool blank;               /* the shard has let its turn pass */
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
