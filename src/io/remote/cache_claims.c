/* Who fetches a page of the object cache, and waiting for them. */
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/pulse.h"
#include "io/remote/cache_index.h"

/* The state of a page that is not stored has these flags, then a process's id, and then 32 bits of the time of day. */
#define QUEUED (UINT64_C(1) << 62)
#define CLAIMED (UINT64_C(1) << 61)
#define AWAITED (UINT64_C(1) << 60)
#define FLAGS (STORED | QUEUED | CLAIMED | AWAITED)
#define TICK (100 * MILLISECOND)

#define PATIENCE (5 * SECOND)         /* a process that shows no life for this long has been stopped */
#define LOOK_AGAIN (50 * MILLISECOND) /* for a death or an interrupt, neither of which wakes the waiter */

static uint32_t ticks_now(void)
{
    return (uint32_t)(clock_read(CLOCK_REALTIME_COARSE) / TICK);
}

static uint64_t holder_of(uint64_t state)
{
    return (state & ~FLAGS) >> 32;
}

static bool is(uint64_t state, uint64_t kind)
{
    return (state & (STORED | kind)) == kind;
}

/* A time in the future is as suspect as one long ago. */
static bool is_recent(uint64_t state)
{
    return (uint32_t)(ticks_now() - (uint32_t)state) <= PATIENCE / TICK;
}

/*
 * A holder locks the byte of the index at its id. The kernel takes that back from one that dies, and does not pass it
 * on to a fork. Unlike a signal, it works between containers.
 */
static struct flock sign_of_life(uint64_t state, short type)
{
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = (off_t)holder_of(state), .l_len = 1};
}

/* The lock is taken each time, since a process loses it when it closes any descriptor of the file. */
static uint64_t new_state(const cache *c, uint64_t kind)
{
    const uint64_t state = kind | (uint64_t)getpid() << 32 | ticks_now();
    const struct flock lock = sign_of_life(state, F_RDLCK);

    fcntl(c->index_fd, F_SETLK, &lock);
    return state;
}

static bool holder_lives(const cache *c, uint64_t state)
{
    struct flock lock = sign_of_life(state, F_WRLCK);

    if (holder_of(state) == (uint64_t)getpid())
        return true;
    return fcntl(c->index_fd, F_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

/* `*good` is the latest state that has passed, which spares the system calls for the other pages of its run. */
static bool is_held(const cache *c, uint64_t state, uint64_t kinds, uint64_t *good)
{
    if (state & STORED || !(state & kinds))
        return false;
    if (state != *good && !(is_recent(state) && holder_lives(c, state)))
        return false;
    *good = state;
    return true;
}

/* The half of the state that has its flags. */
static uint32_t *futex_of(slot s)
{
    return (uint32_t *)&s.record->state + (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
}

bool rfi_slot_change(slot s, uint64_t *state, uint64_t changed)
{
    uint64_t found = *state;

    if (!atomic_compare_exchange_strong(&s.record->state, &found, changed)) {
        *state = found;
        return false;
    }
    if (is(found, AWAITED) && !is(changed, AWAITED))
        syscall(SYS_futex, futex_of(s), FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
    return true;
}

page_presence rfi_cache_presence(const cache *c, page_run run)
{
    page_presence presence = PAGES_STORED;
    uint64_t good = 0;
    slot s = {0};

    for (uint64_t page = run.begin; page < run.end; page++) {
        s = rfi_slot_find(c, page_id(&run, page), s);

        const uint64_t state = slot_state(s);
        if (state & STORED)
            continue;
        if (!is_held(c, state, QUEUED | CLAIMED, &good))
            return PAGES_MISSING;
        presence = PAGES_COMING;
    }
    return presence;
}

static bool take_page(const cache *c, slot s, uint64_t taken, uint64_t *good)
{
    const uint64_t in_the_way = CLAIMED | (taken & QUEUED);

    for (uint64_t state = s.record->state; !(state & STORED) && !is_held(c, state, in_the_way, good);)
        if (rfi_slot_change(s, &state, taken))
            return true;
    return false;
}

static rf_status take_run(const cache *c, page_run *run, uint64_t taken, rf_error *error)
{
    uint64_t good = 0;
    slot s = {0};

    for (uint64_t page = run->begin; page < run->end; page++) {
        const rf_status status = rfi_slot_assign(c, run, page, &s, error);

        if (status != RF_OK) {
            run->end = page;
            return status;
        }
        if (take_page(c, s, taken, &good))
            continue;
        if (page == run->begin)
            run->begin++;
        else
            run->end = page;
    }
    return RF_OK;
}

void rfi_cache_queue(const cache *c, page_run *run)
{
    take_run(c, run, new_state(c, QUEUED), NULL);
}

rf_status rfi_cache_claim(const cache *c, page_run *run, rf_error *error)
{
    rfi_cache_follow_folder(c);
    return take_run(c, run, new_state(c, CLAIMED), error);
}

/* Changes those pages that this process has marked as `kind`. */
static void change_own(const cache *c, page_run run, uint64_t kind, uint64_t changed)
{
    const uint64_t self = run_is_empty(run) ? 0 : (uint64_t)getpid();
    slot s = {0};

    for (uint64_t page = run.begin; page < run.end; page++) {
        s = rfi_slot_find(c, page_id(&run, page), s);
        for (uint64_t state = slot_state(s); is(state, kind) && holder_of(state) == self;)
            if (rfi_slot_change(s, &state, changed))
                break;
    }
}

void rfi_cache_unqueue(const cache *c, page_run run)
{
    change_own(c, run, QUEUED, 0);
}

void rfi_cache_renew(const cache *c, page_run run)
{
    change_own(c, run, CLAIMED, new_state(c, CLAIMED));
}

void rfi_cache_unclaim(const cache *c, page_run run)
{
    change_own(c, run, CLAIMED, 0);
}

rf_status rfi_cache_wait(const cache *c, page_run run, rf_error *error)
{
    const struct timespec timeout = clock_timespec(LOOK_AGAIN);

    for (rf_status status = RF_END;; status = RF_OK) {
        const slot s = rfi_slot_find(c, page_id(&run, run.begin), (slot){0});
        uint64_t state = slot_state(s), good = 0;

        if (!s.record || !is_held(c, state, CLAIMED, &good))
            return status;

        const uint64_t awaited = state | AWAITED;
        if (rfi_slot_change(s, &state, awaited))
            syscall(SYS_futex, futex_of(s), FUTEX_WAIT, (uint32_t)(awaited >> 32), &timeout, NULL, 0);
        RETURN_ON_ERROR(rfi_pulse(error));
    }
}
