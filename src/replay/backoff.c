#include "replay/backoff.h"

#include "ipc/spin.h"

/* A back-off request is a serial number, and below it how often its lease is doubled. */
enum { MISSES_BORNE = 2, DOUBLING_BITS = 4, MOST_DOUBLINGS = 10 };

void rfi_backoff_miss(rf_replay *r, backoff_request *p)
{
    /* Another sampler's back-off request serves this one too. */
    if (++p->misses <= MISSES_BORNE || atomic_load_explicit(&r->head->backoff, memory_order_relaxed))
        return;
    if (p->posted && p->doublings < MOST_DOUBLINGS)
        p->doublings++;
    p->posted = (atomic_fetch_add_explicit(&r->head->backoffs, 1, memory_order_relaxed) + 1) << DOUBLING_BITS;
    p->posted |= p->doublings;
    atomic_store_explicit(&r->head->backoff, p->posted, memory_order_relaxed);
}

/* Returns when this back-off request has gone, even if another has come, so samplers cannot starve a pusher. */
void rfi_backoff_wait(rf_replay *r, uint64_t posted)
{
    const uint64_t lease = (MILLISECOND + r->stride) << posted % (1 << DOUBLING_BITS); /* 1 ns for each byte */
    const uint64_t start = clock_now();
    const struct timespec pause = clock_timespec(SPIN_LIMIT);

    while (atomic_load_explicit(&r->head->backoff, memory_order_relaxed) == posted) {
        const uint64_t waited = clock_now() - start;

        if (waited > lease)
            backoff_withdraw(r, &(backoff_request){.posted = posted});
        else if (waited > SPIN_LIMIT)
            nanosleep(&pause, NULL); /* the sampler may need this very CPU */
        else
            cpu_relax();
    }
}
