/* A place in a shard, as bytes: a cursor_head, and then what the source's `tell` gave. */
#ifndef RF_PLAN_CURSOR_H
#define RF_PLAN_CURSOR_H

#include <stdint.h>
#include <string.h>

#include "base/bytes.h"

/* All zero but for the epoch, this is the start of that epoch. */
typedef struct {
    uint64_t epoch;
    uint64_t offset;  /* the records before this place in the shard, bad ones included */
    uint64_t part;    /* the shard's parts that have been read to their end */
    uint64_t within;  /* the records before this place in the next part */
    uint64_t emitted; /* those handed out from the shuffle window that begins here */
    uint64_t told;    /* 1 if `seek` can go here, 0 if it takes a replay */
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

/* The records of the shard that have been handed out. */
static inline uint64_t cursor_passed(cursor_head head)
{
    return head.offset + head.emitted;
}

static inline bool cursor_set_fresh(bytes *cursor, uint64_t epoch)
{
    return rfi_bytes_assign(cursor, &(cursor_head){.epoch = epoch}, sizeof(cursor_head));
}

#endif
