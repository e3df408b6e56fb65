/*
 * Where free buffers wait, in the caller's process. One thread takes them, and any thread may return one, even after
 * the free list has closed. The one returned last is taken first, since it is the likeliest to be in a cache.
 */
#ifndef RF_IPC_FREE_LIST_H
#define RF_IPC_FREE_LIST_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct free_item {
    struct free_item *next;
} free_item;

/* All zero is an empty free list. */
typedef struct {
    _Atomic(free_item *) returned; /* or `&closed` */
    free_item *free;               /* the taker's own */
    atomic_size_t remaining;       /* once closed: the items not yet disposed of, and one for the closer */
    free_item closed;
} free_list;

/* For the taking thread. */
static inline void free_list_put(free_list *s, free_item *item)
{
    item->next = s->free;
    s->free = item;
}

static inline void free_list_gather(free_list *s, free_item *replacement)
{
    /* Acquire: the returner has finished with the batch. Release: it sees `remaining` if it finds the free list closed.
     */
    free_item *first = atomic_exchange_explicit(&s->returned, replacement, memory_order_acq_rel), **end = &first;

    while (*end)
        end = &(*end)->next;
    *end = s->free;
    s->free = first;
}

/* For the taking thread. NULL if there is none. */
static inline free_item *free_list_take(free_list *s)
{
    const free_item *returned = atomic_load_explicit(&s->returned, memory_order_relaxed);

    if (returned && returned != &s->closed)
        free_list_gather(s, NULL);

    free_item *item = s->free;
    if (item)
        s->free = item->next;
    return item;
}

/* For any thread. False if the free list has closed: dispose of the item, and call free_list_disposed(). */
static inline bool free_list_return(free_list *s, free_item *item)
{
    item->next = atomic_load_explicit(&s->returned, memory_order_acquire);
    while (item->next != &s->closed)
        if (atomic_compare_exchange_weak_explicit(&s->returned, &item->next, item, memory_order_acq_rel,
                                                  memory_order_acquire))
            return true;
    return false;
}

/* `items` is how many were ever made. The closer then disposes of those it can take, and last of its own share. */
static inline void free_list_close(free_list *s, size_t items)
{
    atomic_store_explicit(&s->remaining, items + 1, memory_order_relaxed);
    free_list_gather(s, &s->closed);
}

/* True for the last of all, who frees the free list. */
static inline bool free_list_disposed(free_list *s)
{
    return atomic_fetch_sub_explicit(&s->remaining, 1, memory_order_acq_rel) == 1;
}

#endif
