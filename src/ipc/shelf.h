/*
 * Where free buffers wait, in the caller's process. One thread takes them, and any thread may return one, even after
 * the shelf has closed. The one returned last is taken first, since it is the likeliest to be in a cache.
 */
#ifndef RF_IPC_SHELF_H
#define RF_IPC_SHELF_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct shelf_item {
    struct shelf_item *next;
} shelf_item;

/* All zero is an empty shelf. */
typedef struct {
    _Atomic(shelf_item *) returned; /* or `&closed` */
    shelf_item *free;               /* the taker's own */
    atomic_size_t remaining;        /* once closed: the items not yet disposed of, and one for the closer */
    shelf_item closed;
} shelf;

/* For the taking thread. */
static inline void shelf_put(shelf *s, shelf_item *item)
{
    item->next = s->free;
    s->free = item;
}

static inline void shelf_gather(shelf *s, shelf_item *replacement)
{
    /* Acquire: the returner has finished with the batch. Release: it sees `remaining` if it finds the shelf closed. */
    shelf_item *first = atomic_exchange_explicit(&s->returned, replacement, memory_order_acq_rel), **end = &first;

    while (*end)
        end = &(*end)->next;
    *end = s->free;
    s->free = first;
}

/* For the taking thread. NULL if there is none. */
static inline shelf_item *shelf_take(shelf *s)
{
    const shelf_item *returned = atomic_load_explicit(&s->returned, memory_order_relaxed);

    if (returned && returned != &s->closed)
        shelf_gather(s, NULL);

    shelf_item *item = s->free;
    if (item)
        s->free = item->next;
    return item;
}

/* For any thread. False if the shelf has closed: dispose of the item, and call shelf_disposed(). */
static inline bool shelf_return(shelf *s, shelf_item *item)
{
    item->next = atomic_load_explicit(&s->returned, memory_order_acquire);
    while (item->next != &s->closed)
        if (atomic_compare_exchange_weak_explicit(&s->returned, &item->next, item, memory_order_acq_rel,
                                                  memory_order_acquire))
            return true;
    return false;
}

/* `items` is how many were ever made. The closer then disposes of those it can take, and last of its own share. */
static inline void shelf_close(shelf *s, size_t items)
{
    atomic_store_explicit(&s->remaining, items + 1, memory_order_relaxed);
    shelf_gather(s, &s->closed);
}

/* True for the last of all, who frees the shelf. */
static inline bool shelf_disposed(shelf *s)
{
    return atomic_fetch_sub_explicit(&s->remaining, 1, memory_order_acq_rel) == 1;
}

#endif
