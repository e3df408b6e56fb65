/*
 * Where each part or slice begins among a shard's records. A record's id has its offset there, so these tell where it
 * lies, and the rows of a plain stream need to carry nothing more. A list is bytes of them, in rising order.
 */
#ifndef RF_GRAPH_LANDMARKS_H
#define RF_GRAPH_LANDMARKS_H

#include "base/bytes.h"
#include "base/origin.h"

typedef struct {
    uint64_t pass, offset; /* as in a cursor */
    uint32_t part;         /* these are as in a record_address */
    uint16_t slice, last_slice;
} landmark;

/* It replaces any that are not before it, since the shard is being read again from there. False if memory runs out. */
bool rfi_landmarks_add(bytes *list, landmark mark);

/* Drops those that only the records before this place need. */
void rfi_landmarks_forget(bytes *list, uint64_t pass, uint64_t offset);

/* False if the list has nothing for that record. */
bool rfi_landmarks_find(const bytes *list, uint64_t pass, uint64_t offset, record_address *address);

#endif
