/* The object cache's index: what each slot holds, and which slot holds a page. */
#ifndef RF_IO_REMOTE_CACHE_INDEX_H
#define RF_IO_REMOTE_CACHE_INDEX_H

#include <stdatomic.h>

#include "base/hash.h"
#include "io/remote/cache.h"

#define MOST_SLOTS (UINT64_C(1) << 30)
#define INDEX_GROWTH UINT64_C(1024) /* the slots that the file is extended for at a time */

/* The head of the file. All zero is an empty cache. */
typedef struct cache_index {
    _Atomic uint64_t used;            /* the slots from here on hold nothing */
    _Atomic uint64_t room, room_time; /* the slots that a full disk has left, and the time of day of that */
    _Atomic uint64_t next;            /* where the ring goes on */
} cache_index;

typedef struct {
    _Atomic uint64_t page;  /* its page_id() */
    _Atomic uint64_t state; /* STORED with its checksum, or a claim (see cache_claims.c), or 0 */
    _Atomic uint32_t older; /* the next in its chain: one more than the slot's number, or 0 */
} slot_record;

#define STORED (UINT64_C(1) << 63)

/* All zero is none. */
typedef struct {
    slot_record *record;
    uint64_t number;
} slot;

/* Neighbours have consecutive ids, so a run touches few lines of the index, but a regular stride is still scattered. */
static inline uint64_t page_id(const page_run *run, uint64_t page)
{
    return (hash_mix(run->key[0] + page / 64) >> 2) + page % 64 + 1;
}

static inline uint64_t slot_state(slot s)
{
    return s.record ? s.record->state : 0;
}

/* How much of the file the first `slots` slots need. */
uint64_t rfi_index_bytes(uint64_t slots);

/* `previous` is the slot of the page before, if that is known: this one is most likely next to it. */
slot rfi_slot_find(const cache *c, uint64_t id, slot previous);

/* As rfi_slot_find(), but gives slots to this page and those after it in the run that have none. */
rf_status rfi_slot_assign(const cache *c, const page_run *run, uint64_t page, slot *s, rf_error *error);

/* The page will get another slot, in case it is the disk that is bad here. */
void rfi_slot_discard(slot s);

/* For a write that has failed with `errno`. If the disk is full, the cache gives up a tenth. Otherwise an error. */
rf_status rfi_cache_give_way(const cache *c, rf_error *error);

rf_status rfi_cache_refuse_folder(const char *folder, rf_error *error);

/* cache_claims.c: changes the state, and wakes those who wait. False if it is no longer `*state`, which is updated. */
bool rfi_slot_change(slot s, uint64_t *state, uint64_t changed);

#endif
