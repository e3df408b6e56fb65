/*
 * A ring of slots. The consumer posts a request in a slot, a worker claims it, and the result comes back in the same
 * one.
 *
 *     post             claim               finish
 *     ───▶ POSTED ───────────▶ CLAIMED ───────────▶ DONE
 *            └──▶ WITHDRAWN
 *
 * One word holds a slot's sequence number, owner and state, so the compare-and-swap that claims a request also records
 * who has it. Whatever instruction a worker dies at, the word says whether it held the request, and the supervisor
 * finishes it in its name. There is no shared head or tail: each side keeps its own place.
 *
 * tests/model/ring.pml is a model of this file and bell.h.
 */
#ifndef RF_IPC_RING_H
#define RF_IPC_RING_H

#include <stdalign.h>
#include <string.h>

#include "base/number.h"
#include "ipc/word.h"

typedef enum { SLOT_WITHDRAWN, SLOT_POSTED, SLOT_CLAIMED, SLOT_DONE } slot_state;

enum { STATE_BITS = 2, OWNER_BITS = 10, SEQUENCE_SHIFT = STATE_BITS + OWNER_BITS, SLOT_BODY = CACHE_LINE - 8 };

/* Sequence numbers start above 0, which is that of a slot that has never been used. */
#define FIRST_SEQUENCE UINT64_C(1)

typedef struct {
    alignas(CACHE_LINE) word word;
    unsigned char body[SLOT_BODY];
} slot;

typedef struct {
    slot *slots;
    uint64_t mask; /* their number, a power of two, less one */
} ring;

static inline slot *ring_slot(ring r, uint64_t sequence)
{
    return &r.slots[sequence & r.mask];
}

static inline uint64_t slot_word(uint64_t sequence, unsigned owner, slot_state now)
{
    return sequence << SEQUENCE_SHIFT | owner << STATE_BITS | now;
}

static inline slot_state state_in(uint64_t value)
{
    return (slot_state)(value & ((1 << STATE_BITS) - 1));
}

static inline unsigned owner_in(uint64_t value)
{
    return (unsigned)(value >> STATE_BITS) & ((1 << OWNER_BITS) - 1);
}

/* Acquire: a result, and its buffer, may be read once this gives DONE. Pairs with ring_finish(). */
static inline slot_state ring_state(ring r, uint64_t sequence)
{
    return state_in(word_get(&ring_slot(r, sequence)->word));
}

/* The slot's last request must be DONE or WITHDRAWN. Requests are posted in sequence, with no gaps. */
static inline void ring_post(ring r, uint64_t sequence, const void *body)
{
    slot *s = ring_slot(r, sequence);

    memcpy(s->body, body, SLOT_BODY);
    /* Release: the request and its buffer must be visible before POSTED is. Pairs with ring_claim(). */
    word_set(&s->word, slot_word(sequence, 0, SLOT_POSTED));
}

/* False if a worker got there first. */
static inline bool ring_withdraw(ring r, uint64_t sequence)
{
    uint64_t posted = slot_word(sequence, 0, SLOT_POSTED);

    return atomic_compare_exchange_strong(&ring_slot(r, sequence)->word, &posted,
                                          slot_word(sequence, 0, SLOT_WITHDRAWN));
}

/* Moves a worker's place on to the oldest request that is still POSTED, and says whether there is one. */
static inline bool ring_look(ring r, uint64_t *place)
{
    for (;;) {
        /* Sequentially consistent: this is the look after announcing sleep. Pairs with idle_fence(). */
        const uint64_t value = atomic_load(&ring_slot(r, *place)->word), sequence = value >> SEQUENCE_SHIFT;

        if (sequence < *place)
            return false;
        if (sequence == *place && state_in(value) == SLOT_POSTED)
            return true;
        /* If the ring has lapped us, every request a lap or more before this one is finished. */
        *place = sequence > *place ? sequence - r.mask : sequence + 1;
    }
}

/* Claims the oldest POSTED request, which is then the one before `*place`. NULL if there is none. */
static inline slot *ring_claim(ring r, uint64_t *place, unsigned owner)
{
    while (ring_look(r, place)) {
        const uint64_t sequence = (*place)++;
        uint64_t posted = slot_word(sequence, 0, SLOT_POSTED);
        slot *s = ring_slot(r, sequence);

        if (atomic_compare_exchange_strong(&s->word, &posted, slot_word(sequence, owner, SLOT_CLAIMED)))
            return s;
    }
    return NULL;
}

static inline bool slot_is_claimed_by(const slot *s, unsigned owner)
{
    const uint64_t value = word_get(&s->word);

    return state_in(value) == SLOT_CLAIMED && owner_in(value) == owner;
}

/* For a CLAIMED slot's owner, or for the supervisor once the owner has been reaped. */
static inline void ring_finish(slot *s, const void *body)
{
    memcpy(s->body, body, SLOT_BODY);
    /* Releases the result, and is ordered before the look at whether the consumer sleeps. Pairs with alarm_set(). */
    atomic_store(&s->word, atomic_load_explicit(&s->word, memory_order_relaxed) | SLOT_DONE);
}

#endif
