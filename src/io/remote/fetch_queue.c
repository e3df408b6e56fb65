#include "io/remote/fetch_queue.h"

#include <stdlib.h>

#include "base/number.h"

static bool comes_before(const queued_fetch *a, const queued_fetch *b)
{
    if (a->key != b->key)
        return a->key < b->key;
    return a->number < b->number;
}

static void put(fetch_queue *q, size_t index, queued_fetch entry)
{
    q->entries[index] = entry;
    entry.fetch->index = index;
}

/* Moves the hole up or down to where the entry belongs, and fills it. */
static void settle(fetch_queue *q, size_t hole, queued_fetch entry)
{
    while (hole > 0 && comes_before(&entry, &q->entries[(hole - 1) / 2])) {
        put(q, hole, q->entries[(hole - 1) / 2]);
        hole = (hole - 1) / 2;
    }
    for (size_t child = 2 * hole + 1; child < q->count; child = 2 * hole + 1) {
        if (child + 1 < q->count && comes_before(&q->entries[child + 1], &q->entries[child]))
            child++;
        if (!comes_before(&q->entries[child], &entry))
            break;
        put(q, hole, q->entries[child]);
        hole = child;
    }
    put(q, hole, entry);
}

bool rfi_fetch_queue_add(fetch_queue *q, fetch *f, uint64_t key)
{
    if (q->count == q->capacity) {
        const size_t capacity = max_u64(2 * q->capacity, 64);
        queued_fetch *entries = reallocarray(q->entries, capacity, sizeof *entries);

        if (!entries)
            return false;
        q->entries = entries;
        q->capacity = capacity;
    }
    f->queue = q;
    q->count++;
    settle(q, q->count - 1, (queued_fetch){.key = key, .number = f->number, .fetch = f});
    return true;
}

void rfi_fetch_queue_remove(fetch *f)
{
    fetch_queue *q = f->queue;

    if (!q)
        return;
    f->queue = NULL;
    q->count--;
    if (f->index < q->count)
        settle(q, f->index, q->entries[q->count]);
}
