/*
 * A place in a shard, as bytes: a cursor_head, and then what the source's `tell` gave. Where the shard has mixes, the
 * outermost cursor ends with their history and its size.
 */
#ifndef RF_PLAN_CURSOR_H
#define RF_PLAN_CURSOR_H

#include <stdint.h>
#include <string.h>

#include "base/bytes.h"

enum { CURSOR_TOLD = 1, CURSOR_HAS_HISTORY = 2 };

/* All zero but for the pass, this is the start of that pass. Wrappers' saved cursors hold it as it lies. */
typedef struct {
    uint64_t pass;    /* over the data. It is the epoch, unless `steps_per_epoch` cuts the stream into epochs */
    uint64_t offset;  /* the records before this place in the shard's parts, bad ones and other shards' included */
    uint64_t part;    /* the parts on the shard's route, or their slices, that have been read to their end */
    uint64_t within;  /* the records before this place in the next */
    uint64_t emitted; /* those handed out from the shuffle window that begins here */
    uint32_t told;    /* CURSOR_TOLD if `seek` can go here with no replay; and CURSOR_HAS_HISTORY */
    uint32_t number;  /* of that window, or of the next batch where the source makes its own */
} cursor_head;

static inline cursor_head cursor_head_of(const void *cursor)
{
    cursor_head head;

    memcpy(&head, cursor, sizeof head);
    return head;
}

/* What follows the head. */
typedef struct {
    const unsigned char *told, *history;
    size_t told_size, history_size;
} cursor_parts;

static inline cursor_parts cursor_parts_of(const unsigned char *cursor, size_t size)
{
    cursor_parts parts = {.told = cursor + sizeof(cursor_head), .told_size = size - sizeof(cursor_head)};

    if (!(cursor_head_of(cursor).told & CURSOR_HAS_HISTORY))
        return parts;
    memcpy(&parts.history_size, cursor + size - sizeof(size_t), sizeof(size_t));
    parts.told_size -= parts.history_size + sizeof(size_t);
    parts.history = parts.told + parts.told_size;
    return parts;
}

/* Makes the bytes from `start` on the cursor's history. False if memory runs out. */
static inline bool cursor_end_history(bytes *cursor, size_t start)
{
    const size_t size = cursor->size - start;
    cursor_head head = cursor_head_of(cursor->data);

    head.told |= CURSOR_HAS_HISTORY;
    memcpy(cursor->data, &head, sizeof head);
    return rfi_bytes_append(cursor, &size, sizeof size);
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
