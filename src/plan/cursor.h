/* A place in a shard, as bytes: a cursor_head, and then what the source's `tell` gave. */
#ifndef RF_PLAN_CURSOR_H
#define RF_PLAN_CURSOR_H

#include <stdint.h>
#include <string.h>

#include "base/bytes.h"

/* All zero but for the pass, this is the start of that pass. Wrappers' saved cursors hold it as it lies. */
typedef struct {
    uint64_t pass;    /* over the data. It is the epoch, unless `steps_per_epoch` cuts the stream into epochs */
    uint64_t offset;  /* the records before this place in the shard's parts, bad ones and other shards' included */
    uint64_t part;    /* the parts on the shard's route, or their slices, that have been read to their end */
    uint64_t within;  /* the records before this place in the next */
    uint64_t emitted; /* those handed out from the shuffle window that begins here */
    uint32_t told;    /* 1 if `seek` can go here, 0 if it takes a replay */
    uint32_t number;  /* of that window, or of the next batch where the source makes its own */
} cursor_head;

static inline cursor_head cursor_head_of(const void *cursor)
{
    cursor_head head;

    memcpy(&head, cursor, sizeof head);
    return head;
}

static inline bool cursor_is_fresh(cursor_head head)
{
    return !head.offset && !head.part && !head.emitted;
}

static inline bool cursor_set_fresh(bytes *cursor, uint64_t pass)
{
    return rfi_bytes_assign(cursor, &(cursor_head){.pass = pass}, sizeof(cursor_head));
}

#endif
