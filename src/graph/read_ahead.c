#include "graph/read_ahead.h"

#include <sys/resource.h>

#include "base/number.h"
#include "graph/reader.h"

#define MOST_BYTES_AHEAD (64 * MIB)

/* A hint holds up the batch at hand, so it covers no more than this much, or a few batches. */
#define RUN_BYTES MIB

/* What is taken for a sample's size until a hint has told it. */
#define FIRST_SAMPLE_BYTES (256 * KIB)

enum {
    MOST_DEPTH = 1 << 20,
    MOST_IN_ONE_HINT = 1 << 16,
    BATCHES_A_RUN = 4,
    GROWTH = 4, /* samples of depth for each that is taken while loading waits, as in TCP's slow start */
    DECAY = 64, /* and one less for so many that are taken while it does not */
    FIRST_PATIENCE = 256,
    MOST_PROBED = 1024
};

static void set_cold(read_ahead *a, bool cold)
{
    a->watch->cold += cold ? 1 : -1U;
    a->cold = cold;
    a->at_hand = 0;
    a->probed = clock_coarse();
}

void rfi_read_ahead_open(read_ahead *a, io_watch *watch)
{
    *a = (read_ahead){.watch = watch, .patience = FIRST_PATIENCE};
    set_cold(a, true);
}

void rfi_read_ahead_close(read_ahead *a)
{
    if (a->cold)
        set_cold(a, false);
    rfi_bytes_free(&a->indices);
}

uint64_t rfi_read_ahead_probe(read_ahead *a)
{
    const uint64_t now = clock_coarse();
    const uint64_t count = min_u64((now - a->probed) / MILLISECOND, MOST_PROBED);

    a->probed = now;
    return count;
}

void rfi_read_ahead_observe(read_ahead *a, uint64_t count, uint64_t size)
{
    if (!size) {
        /* A new pass tells again of all that the end of the last one foresaw. */
        a->at_hand += count;
        if (a->cold && a->at_hand >= a->patience + (a->sample_bytes ? 2 * a->depth : 0))
            set_cold(a, false);
        return;
    }

    /* It rises at once, since the bound rests on it. */
    a->sample_bytes = max_u64(divide_up(size, count), a->sample_bytes - a->sample_bytes / 8);
    a->at_hand = 0;
    if (a->cold)
        return;

    /* Data that is nearly all cached would otherwise be taken for warm most of the time, and wait at each miss. */
    a->patience = min_u64(2 * a->patience, MOST_DEPTH);
    set_cold(a, true);
}

static uint64_t sample_bytes_of(const read_ahead *a)
{
    return a->sample_bytes ? a->sample_bytes : FIRST_SAMPLE_BYTES;
}

static uint64_t most_depth(const read_ahead *a, const sample_order *order)
{
    const io_watch *w = a->watch;
    const uint64_t own = order->shared ? w->most_bytes : w->most_bytes / w->workers;

    return min_u64(min_u64(own, MOST_BYTES_AHEAD) / w->cold / sample_bytes_of(a), MOST_DEPTH);
}

/* A stream's rows may be fetched a request after they were chosen, so the last two count. */
static void adapt_depth(read_ahead *a, const sample_order *order, uint64_t count)
{
    const uint64_t batches = order->shared ? a->watch->workers : max_u64(a->cursors, 1);

    if (a->watch->waits & 3)
        a->depth += GROWTH * count;
    else
        a->depth -= min_u64(count / DECAY, a->depth);
    a->depth = min_u64(max_u64(a->depth, 2 * batches * count), most_depth(a, order));
}

/* How far a word lies beyond `next`. One that is behind, or is left from before a jump back, counts as 0. */
static uint64_t beyond(uint64_t word, uint64_t next)
{
    return word - next <= 2 * (uint64_t)MOST_DEPTH ? word - next : 0;
}

/* Leaves up to `count` indices in `a->indices`, and returns how many. */
static size_t find_indices(read_ahead *a, const sample_order *order, uint64_t first, uint64_t count)
{
    count = min_u64(count, MOST_IN_ONE_HINT);
    if (!count || !rfi_bytes_reserve(&a->indices, count * sizeof(uint64_t)))
        return 0;
    return order->indices(order->context, first, count, (uint64_t *)a->indices.data);
}

static uint64_t sleeps_so_far(void)
{
    struct rusage usage = {0};

    getrusage(RUSAGE_THREAD, &usage);
    return (uint64_t)usage.ru_nvcsw;
}

/* A hint sleeps when the disk's queue is full. More depth would not help then, so that does not count as waiting. */
static void hint(rf_reader *reader, size_t count)
{
    read_ahead *a = &reader->ahead;

    if (!count)
        return;

    const uint64_t before = sleeps_so_far();
    const uint64_t size = rf_reader_foresee(reader, (const uint64_t *)a->indices.data, count);
    a->watch->sleeps += sleeps_so_far() - before;
    rfi_read_ahead_observe(a, count, size);
}

/*
 * Tells of the samples from where the hints have got to, up to `reach` beyond `next`, unless another worker does so
 * first. If this one dies before its hint, those samples are only read later.
 */
static void hint_up_to(rf_reader *reader, const sample_order *order, uint64_t next, uint64_t reach)
{
    uint64_t seen = order->hinted->next;
    const uint64_t done = beyond(seen, next);
    const size_t count = find_indices(&reader->ahead, order, next + done, reach - min_u64(done, reach));

    if (!count)
        return;
    if (seen != next + done)
        order->hinted->since = next;
    if (atomic_compare_exchange_strong(&order->hinted->next, &seen, next + done + count))
        hint(reader, count);
}

static void probe(rf_reader *reader, const sample_order *order, uint64_t next, size_t count)
{
    const uint64_t probed = rfi_read_ahead_probe(&reader->ahead);
    const uint64_t most = 2 * count * reader->ahead.watch->workers + MOST_PROBED;

    hint_up_to(reader, order, next, min_u64(beyond(order->hinted->next, next) + probed, most));
}

/* They go first and alone, so that they do not queue among the later ones. */
static void hint_samples_at_hand(rf_reader *reader, const sample_order *order, uint64_t next, size_t count)
{
    hint_up_to(reader, order, next, count);
    if (order->shared && beyond(order->hinted->since, next))
        hint(reader, find_indices(&reader->ahead, order, next, count));
}

/* Hints go in runs, which a source can sort and merge, and send with few system calls. */
static void hint_later_samples(rf_reader *reader, const sample_order *order, uint64_t next, size_t count)
{
    const read_ahead *a = &reader->ahead;
    const uint64_t depth = order->shared ? a->depth : a->depth / max_u64(a->cursors, 1);
    const uint64_t run = min_u64(max_u64(BATCHES_A_RUN * count, RUN_BYTES / sample_bytes_of(a)), depth / 4);
    const uint64_t done = beyond(order->hinted->next, next), goal = count + depth;

    if (done + run <= goal)
        hint_up_to(reader, order, next, min_u64(goal, done + 2 * max_u64(run, GROWTH * count)));
}

void rfi_read_ahead(rf_reader *reader, const sample_order *order, uint64_t next, size_t count)
{
    read_ahead *a = &reader->ahead;

    if (!a->cold)
        probe(reader, order, next, count);
    if (a->cold)
        hint_samples_at_hand(reader, order, next, count);
    if (!a->cold)
        return;
    adapt_depth(a, order, count);
    hint_later_samples(reader, order, next, count);
}

void rfi_io_watch_begin(io_watch *w)
{
    w->began = clock_now();
    w->cpu_time = clock_read(CLOCK_THREAD_CPUTIME_ID);
    w->sleeps = sleeps_so_far();
}

/* Time off the CPU may also be a wait for one, and a sleep may be a moment at a lock. So it takes both. */
void rfi_io_watch_end(io_watch *w)
{
    const uint64_t worked = clock_read(CLOCK_THREAD_CPUTIME_ID) - w->cpu_time;
    const bool waited = clock_now() - w->began > worked + worked / 16 && sleeps_so_far() != w->sleeps;

    w->waits = w->waits << 1 | waited;
}
