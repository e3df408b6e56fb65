/*
 * The replay buffer's shared memory, and a process's view of it.
 *
 * Rows lie in cells. The ring has an entry for each of `capacity` positions, which names a cell and the lap in which it
 * was put there. A pusher takes a writer slot, which has a spare cell. It writes its row there, out of everyone's
 * sight, and swaps that cell for the oldest with one compare-and-swap on an entry. The cell that comes out is its next
 * spare. So:
 *
 *   - The ring only ever names whole rows, and has no gaps. A sampler never meets a write in progress.
 *   - A stopped pusher holds nothing but its spare. If the ring moves on, its swap fails and it tries the new oldest.
 *   - A cell is rewritten only after it has left the ring, and no entry's value ever recurs. A sampler that finds an
 *     entry the same after copying its cell has therefore copied a whole row.
 *
 *   - Rows leave in the order of their ids. So a sampler that has copied several need only check the oldest.
 *
 * Zeroed memory is an empty ring, so making a buffer touches none of its rows. tests/replay/swap.pml is a model.
 */
#ifndef RF_REPLAY_REPLAY_H
#define RF_REPLAY_REPLAY_H

#include <pthread.h>
#include <stdalign.h>
#include <string.h>
#include <sys/types.h>

#include "base/number.h"
#include "ipc/word.h"
#include "replay/description.h"

/* The words that change have a cache line each, so that pushers take none of the samplers'. */
typedef struct {    /* NOLINT(clang-analyzer-optin.performance.Padding) */
    uint64_t magic; /* with the layout's version */
    uint64_t token; /* tells this buffer from a later one that gets the same System V id */
    uint64_t description_size;

    /* The next id, or a little behind it while a push is under way or if one was cut short. */
    alignas(CACHE_LINE) word pushed;

    alignas(CACHE_LINE) word calls; /* of rf_replay_sample(); each has a random stream of its own */
    word backoffs;
    alignas(CACHE_LINE) word backoff;
    word slots_used;                   /* no writer slot from this one on has ever been taken */
    alignas(CACHE_LINE) word greatest; /* the bits of the greatest mass so far */
} replay_head;

typedef struct {
    alignas(CACHE_LINE) pthread_mutex_t claim; /* only ever tried, never waited for: see writer_slot.h */
    word spare;

    /* The latest swap that was attempted. It is over once `spare` is the cell in `evicting`. */
    word position, evicting;

    alignas(CACHE_LINE) word unsummed; /* positions whose masses the trees may lack: see priority.h */
} writer_slot;

enum { FANOUT = CACHE_LINE / sizeof(word), MOST_LEVELS = 12 };

/* What a row is to its episode, where it is not a step that follows another. These are part of the file format. */
typedef enum {
    ROW_FOLLOWS,
    ROW_BEGINS, /* the first step, which a lack of a link does not show: the step before may have been lost */
    ROW_FINAL   /* no step, but the observation after the last */
} row_kind;

/* Where one of this process's environments is in its episode: see envs.h. */
typedef struct {
    word last_step;
    atomic_bool resetting;
    _Atomic pid_t pusher;
} env_record;

struct rf_replay {
    description about;
    uint64_t capacity;
    unsigned cell_bits;
    size_t stride; /* of cells */

    replay_head *head;
    writer_slot *slots;
    word *ring;
    unsigned char *cells;

    /* For each cell. */
    _Atomic uint16_t *keepers; /* the writer slot that last took it out of the ring */
    word *links;               /* with episodes: the place of the step before, or 0 */
    word *ratings;             /* with priorities: its row's lap and mass */
    _Atomic uint8_t *kinds;    /* with observations: its row_kind */

    /* With observations, for each position: the lap of a row there, and the position of the row that follows it. */
    word *successors;

    /* With priorities. The trees share level 0, which has a node for each position. Level `top` is the root. */
    word *sums[MOST_LEVELS], *minima[MOST_LEVELS];
    unsigned top;

    char handle[48];

    /* This process's own. */
    atomic_bool full;      /* saves a sampler from reading `pushed`, which pushers keep taking from its cache */
    atomic_uint last_slot; /* the one to try first */
    env_record *envs;      /* at least one */
};

/* Makes an empty buffer, and takes over `about` whatever the result. */
rf_replay *rfi_replay_make(description *about, rf_error *error);

/* An entry is a lap and a cell, and a place is a lap and a position. Laps count from 1. */
static inline uint64_t with_lap(const rf_replay *r, uint64_t lap, uint64_t index)
{
    return lap << r->cell_bits | index;
}

static inline uint64_t lap_of(const rf_replay *r, uint64_t entry)
{
    return entry >> r->cell_bits;
}

static inline uint64_t index_of(const rf_replay *r, uint64_t entry)
{
    return entry & ((UINT64_C(1) << r->cell_bits) - 1);
}

static inline uint64_t place_of_id(const rf_replay *r, uint64_t id)
{
    return with_lap(r, id / r->capacity + 1, id % r->capacity);
}

static inline uint64_t id_at(const rf_replay *r, uint64_t lap, uint64_t position)
{
    return (lap - 1) * r->capacity + position;
}

static inline unsigned char *cell_data(const rf_replay *r, uint64_t cell)
{
    return r->cells + cell * r->stride;
}

/*
 * Whether all that was read of a cell since word_get() gave `entry` belongs to that entry's row.
 *
 * The fence pairs with the one in slot_spare(): a reader that saw any byte of a later row in the cell also sees the
 * swap that took the cell out. As in any sequence lock the copy itself may race, and is then thrown away.
 */
static inline bool entry_stands(const rf_replay *r, uint64_t position, uint64_t entry)
{
    atomic_thread_fence(memory_order_acquire);
    return atomic_load_explicit(&r->ring[position], memory_order_relaxed) == entry;
}

/* Release, as word_set() is. */
static inline void word_raise(word *w, uint64_t value)
{
    for (uint64_t old = word_get(w); old < value && !atomic_compare_exchange_weak(w, &old, value);)
        continue;
}

/* Like the row itself, this counts only if the entry still stands afterwards. */
static inline row_kind kind_of(const rf_replay *r, uint64_t entry)
{
    return (row_kind)atomic_load_explicit(&r->kinds[index_of(r, entry)], memory_order_relaxed);
}

/*
 * Once the row at `place` is in the ring, lets samplers reach it from the step before. That step may have gone long
 * ago, but its lap leads the word, so it cannot undo what a later row in its position has.
 */
static inline void link_forward(rf_replay *r, uint64_t before, uint64_t place)
{
    word_raise(&r->successors[index_of(r, before)], with_lap(r, lap_of(r, before), index_of(r, place)));
}

/* Copies `piece` bytes from each end, which covers any size from one piece to two. */
static inline void copy_ends(unsigned char *to, const unsigned char *from, size_t size, size_t piece)
{
    memcpy(to, from, piece);
    memcpy(to + size - piece, from + size - piece, piece);
}

/* Most values are so small that a call of memcpy() would cost more than the copy. */
static inline __attribute__((always_inline)) void copy_value(unsigned char *to, const unsigned char *from, size_t size)
{
    if (size > 64)
        memcpy(to, from, size);
    else if (size > 32)
        copy_ends(to, from, size, 32);
    else if (size > 16)
        copy_ends(to, from, size, 16);
    else if (size > 8)
        copy_ends(to, from, size, 8);
    else if (size >= 4)
        copy_ends(to, from, size, 4);
    else if (size >= 2)
        copy_ends(to, from, size, 2);
    else if (size)
        *to = *from;
}

#endif
