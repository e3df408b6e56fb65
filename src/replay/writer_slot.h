/*
 * Writer slots: a push or an update has one while it runs, and with it a spare cell and a record of what it is doing.
 *
 * A writer slot is claimed by trying a robust mutex. Nobody ever waits for one: a taken writer slot is passed over. It
 * is there because the kernel marks it when its thread dies, which no test of a process id could tell as surely, and
 * the next to take the writer slot then finishes what the dead one left. A stopped thread keeps its writer slot, and
 * costs nothing else.
 */
#ifndef RF_REPLAY_WRITER_SLOT_H
#define RF_REPLAY_WRITER_SLOT_H

#include "replay/replay.h"

rf_status rfi_slots_init(rf_replay *r, rf_error *error);

/* Waits only while all are taken. */
rf_status rfi_slot_take(rf_replay *r, writer_slot **taken, rf_error *error);
void rfi_slot_leave(rf_replay *r, writer_slot *s);

/*
 * The cell to write the next row in. The swap that took it out of the ring happened before this, in this thread or in
 * an earlier owner of the writer slot, and the fence keeps it ahead of all that is now written. Pairs with
 * entry_stands().
 */
static inline uint64_t slot_spare(const writer_slot *s)
{
    const uint64_t cell = word_get(&s->spare);

    atomic_thread_fence(memory_order_release);
    return cell;
}

/* Puts the spare cell at `position`, in the lap after that of `entry`. False if that entry is no longer there. */
bool rfi_slot_swap(rf_replay *r, writer_slot *s, uint64_t position, uint64_t entry);

#endif
