/*
 * The index is a hash table with chains, as deflate has for its window: a chain runs from newer slots to older ones,
 * so nothing is ever unlinked. It ends at the first slot that has been used again, since the rest are older still.
 *
 * So that the file can grow with the cache while others use it, the slots are divided into tiers, each ending four
 * times as far as the one before. A tier has its own heads of chains, followed by its slots' records.
 */
#include "io/remote/cache_index.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"

#define DISCARDED (UINT64_C(1) << 63) /* in an id. It leaves the slot in its chain */
#define ROOM_LASTS (3600 * SECOND)    /* after which a disk that was full is tried again */
#define LEAST_ROOM (MIB / PAGE_BYTES)
#define MOST_AT_ONCE (LEAST_ROOM / 2)

enum { FIRST_TIER_BITS = 12, LONGEST_CHAIN = 64 };

typedef struct {
    uint64_t begin, end; /* its slots. It has `end` heads */
    uint64_t offset;
} tier;

static tier tier_of(uint64_t number)
{
    const unsigned level = (bit_width(number >> FIRST_TIER_BITS) + 1) / 2;
    const uint64_t first = UINT64_C(1) << FIRST_TIER_BITS;
    const uint64_t end = first << 2 * level;
    const uint64_t begin = level ? end / 4 : 0;
    const uint64_t earlier_heads = (end - first) / 3;

    return (tier){begin, end, sizeof(cache_index) + earlier_heads * sizeof(uint32_t) + begin * sizeof(slot_record)};
}

static uint64_t record_offset(tier t, uint64_t number)
{
    return t.offset + t.end * sizeof(uint32_t) + (number - t.begin) * sizeof(slot_record);
}

uint64_t rfi_index_bytes(uint64_t slots)
{
    return slots ? record_offset(tier_of(slots - 1), slots) : sizeof(cache_index);
}

static _Atomic uint32_t *head_of(const cache *c, tier t, uint64_t id)
{
    return (_Atomic uint32_t *)((char *)c->index + t.offset) + (id & (t.end - 1));
}

static slot slot_at(const cache *c, tier t, uint64_t number)
{
    return (slot){(slot_record *)((char *)c->index + record_offset(t, number)), number};
}

/* Only these are sure to be both mapped and in the file. */
static uint64_t visible_slots(const cache *c)
{
    return min_u64(c->index->used, c->slots);
}

static slot find_in_chain(const cache *c, tier t, uint64_t link, uint64_t id)
{
    const uint64_t end = min_u64(t.end, visible_slots(c));

    for (int steps = 0; link > t.begin && link <= end && steps < LONGEST_CHAIN; steps++) {
        const slot s = slot_at(c, t, link - 1);
        const uint64_t held = s.record->page;

        if (held == id)
            return s;
        if ((held ^ id) & (t.end - 1))
            break;
        link = s.record->older;
    }
    return (slot){0};
}

slot rfi_slot_find(const cache *c, uint64_t id, slot previous)
{
    const uint64_t visible = visible_slots(c), guess = previous.number + 1;

    if (previous.record && guess < visible) {
        const slot s = slot_at(c, tier_of(guess), guess);

        if (s.record->page == id)
            return s;
    }
    for (uint64_t end = visible; end > 0;) {
        const tier t = tier_of(end - 1);
        const slot s = find_in_chain(c, t, *head_of(c, t, id), id);

        if (s.record)
            return s;
        end = t.begin;
    }
    return (slot){0};
}

void rfi_slot_discard(slot s)
{
    uint64_t state = s.record->state;

    s.record->page |= DISCARDED;
    rfi_slot_change(s, &state, 0);
}

/* Gives the slot to the page, unless another process has just given it one. */
static void link_slot(const cache *c, uint64_t number, uint64_t id)
{
    const tier t = tier_of(number);
    const slot s = slot_at(c, t, number);
    _Atomic uint32_t *head = head_of(c, t, id);
    uint32_t newest = *head;

    rfi_slot_discard(s);
    do {
        const slot rival = find_in_chain(c, t, newest, id);

        if (rival.record && rival.number != number) {
            s.record->page = id | DISCARDED;
            return;
        }
        atomic_store_explicit(&s.record->older, newest == number + 1 ? 0 : newest, memory_order_relaxed);
        atomic_store_explicit(&s.record->page, id, memory_order_relaxed);
    } while (!atomic_compare_exchange_weak(head, &newest, (uint32_t)number + 1));
}

static uint64_t slots_allowed(const cache *c)
{
    const uint64_t room = c->index->room;

    if (room < LEAST_ROOM || clock_read(CLOCK_REALTIME_COARSE) - c->index->room_time > ROOM_LASTS)
        return c->slots;
    return min_u64(room, c->slots);
}

uint64_t rfi_cache_capacity(const cache *c)
{
    return slots_allowed(c) * PAGE_BYTES;
}

static void shrink(const cache *c, uint64_t slots)
{
    struct stat status;

    if (c->index->used > slots)
        c->index->used = slots;
    if (fstat(c->pages_fd, &status) == 0 && (uint64_t)status.st_size > slots * PAGE_BYTES)
        TEMP_FAILURE_RETRY(ftruncate(c->pages_fd, (off_t)(slots * PAGE_BYTES)));
}

static bool disk_is_full(void)
{
    return errno == ENOSPC || errno == EDQUOT;
}

rf_status rfi_cache_refuse_folder(const char *folder, rf_error *error)
{
    if (disk_is_full())
        return rf_error_set(
            error, RF_ERR_FILE,
            "%s: the cache's disk is full; make room on it, or move the cache with the option `cache_dir`", folder);
    return rfi_error_errno(error, RF_ERR_FILE, "%s: cannot keep the cache here (the option `cache_dir` moves it)",
                           folder);
}

rf_status rfi_cache_give_way(const cache *c, rf_error *error)
{
    struct stat status;

    if (!disk_is_full() || fstat(c->pages_fd, &status) != 0)
        return rfi_cache_refuse_folder(c->folder, error);

    /* Slots are handed out before they are written, so the file's length does not tell what the disk has given. */
    const uint64_t room = min_u64((uint64_t)status.st_blocks * 512 / PAGE_BYTES, slots_allowed(c)) / 10 * 9;
    if (room < LEAST_ROOM)
        return rfi_cache_refuse_folder(c->folder, error);
    c->index->room_time = clock_read(CLOCK_REALTIME_COARSE);
    c->index->room = room;
    shrink(c, room);
    return RF_OK;
}

/* The file's blocks are allocated, since a store into a hole on a full disk would be a SIGBUS. */
static bool grow(const cache *c, uint64_t slots)
{
    uint64_t used = c->index->used;

    if (align_up(slots, INDEX_GROWTH) > align_up(used, INDEX_GROWTH)) {
        const uint64_t begin = rfi_index_bytes(used), end = rfi_index_bytes(align_up(slots, INDEX_GROWTH));

        do
            errno = posix_fallocate(c->index_fd, (off_t)begin, (off_t)(end - begin));
        while (errno == EINTR);
        if (errno)
            return false;
    }
    while (used < slots && !atomic_compare_exchange_weak(&c->index->used, &used, slots))
        continue;
    return true;
}

/* Takes up to `*count` slots in a row from the ring. */
static rf_status take_slots(const cache *c, uint64_t *first, uint64_t *count, rf_error *error)
{
    for (;;) {
        const uint64_t allowed = slots_allowed(c);
        uint64_t next = c->index->next;

        if (c->index->used > allowed)
            shrink(c, allowed);
        *first = next < allowed && next <= c->index->used ? next : 0;
        *count = min_u64(*count, allowed - *first);
        if (!grow(c, *first + *count))
            RETURN_ON_ERROR(rfi_cache_give_way(c, error));
        else if (atomic_compare_exchange_strong(&c->index->next, &next, *first + *count))
            return RF_OK;
    }
}

rf_status rfi_slot_assign(const cache *c, const page_run *run, uint64_t page, slot *s, rf_error *error)
{
    const uint64_t id = page_id(run, page), most = min_u64(run->end - page, MOST_AT_ONCE);

    *s = rfi_slot_find(c, id, *s);
    while (!s->record) {
        uint64_t first = 0, count = 1;

        while (count < most && !rfi_slot_find(c, page_id(run, page + count), (slot){0}).record)
            count++;
        RETURN_ON_ERROR(take_slots(c, &first, &count, error));
        for (uint64_t i = 0; i < count; i++)
            link_slot(c, first + i, page_id(run, page + i));
        *s = rfi_slot_find(c, id, (slot){0});
    }
    return RF_OK;
}
