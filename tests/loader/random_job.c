#include "loader/random_job.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

enum { MOST_HELD = 6 };

static job current;

const char *describe_job(void)
{
    static char text[3000];
    const rf_options *o = &current.options;

    snprintf(text, sizeof text,
             "%s with batch_size %zu, world_size %d, shuffle %d, drop_last %d, uneven_ranks %d, shards %" PRIu64
             ", steps_per_epoch %" PRIu64 ", shuffle_memory %" PRIu64,
             current.tree.text, o->batch_size, o->world_size, o->shuffle, o->drop_last, o->uneven_ranks, o->shards,
             o->steps_per_epoch, o->shuffle_memory);
    return text;
}

job *make_job(int seed, uint64_t test, uint64_t scale, bool may_be_cut)
{
    rf_options *o = &current.options;

    seed_choices((uint64_t)seed * 8 + test);
    current.tree = random_tree(1 + below(scale), may_be_cut);
    *o = (rf_options){.size = sizeof *o, .epochs = EPOCHS, .on_error = RF_ON_ERROR_SKIP, .max_skipped = RF_UNLIMITED};
    o->batch_size = 1 + below(one_in(2) ? 8 : 50);
    o->seed = below(UINT64_MAX);
    o->world_size = one_in(2) ? 1 : 2 + (int)below(3);
    o->shuffle = one_in(2);
    o->shuffle_memory = one_in(3) ? 0 : UINT64_C(1) << (8 + below(13));
    o->shards = one_in(6) ? (uint64_t)o->world_size + below(8) : 0;
    o->drop_last = may_be_cut && one_in(4);
    o->steps_per_epoch = current.tree.endless || (may_be_cut && one_in(4)) ? 1 + below(MOST_STEPS) : 0;
    o->uneven_ranks = !o->steps_per_epoch && (!rf_source_describe(current.tree.source)->part_lengths || one_in(4));
    return &current;
}

rf_options with_any_workers(rf_options o)
{
    static const int counts[] = {0, 1, 2, 2, 3, 5, RF_AUTO};

    o.workers = counts[below(COUNT_OF(counts))];
    o.max_workers = 4;
    o.prefetch = one_in(3) ? 1 + below(6) : 0;
    o.prefetch_bytes = one_in(8) ? 1 + below(5000) : 0;
    o.on_demand = one_in(6);
    o.wait = RF_WAIT_BLOCK;
    o.timeout = 60;
    return o;
}

rf_loader *open_job(rf_options o)
{
    rf_error error;
    rf_loader *loader = rf_loader_open(current.tree.source, &o, &error);

    require_msg(loader, "%s; %s", error.message, describe_job());
    return loader;
}

bool is_same_turn(turn a, turn b)
{
    if (a.end != b.end || a.epoch != b.epoch || a.size != b.size || a.real != b.real)
        return false;
    return !a.size || memcmp(a.rows, b.rows, a.size * sizeof(row)) == 0;
}

/* Keeps a batch for a while, as a training loop may, and checks that nothing has written to it meanwhile. */
static void hold(rf_batch *batch, turn content, size_t slot)
{
    static rf_batch *held[MOST_HELD];
    static turn contents[MOST_HELD];

    if (held[slot])
        expect(is_same_turn(read_tree_batch(held[slot]), contents[slot]));
    rf_batch_release(held[slot]);
    held[slot] = batch;
    contents[slot] = content;
}

void release_held(void)
{
    for (size_t slot = 0; slot < MOST_HELD; slot++)
        hold(NULL, (turn){0}, slot);
}

turn take(rf_loader *loader)
{
    const uint64_t epoch = rf_loader_epoch(loader);
    rf_batch *batch;
    rf_error error;
    const rf_status status = rf_loader_next(loader, &batch, &error);

    if (status == RF_END)
        return (turn){.end = true, .epoch = epoch};
    require_msg(status == RF_OK, "%s; %s", error.message, describe_job());

    const turn t = read_tree_batch(batch);
    hold(batch, t, below(MOST_HELD));
    return t;
}

trace take_within_epoch(rf_loader *loader, size_t most)
{
    trace t = {0};

    while (t.count < most && !(t.count && t.turns[t.count - 1].end))
        trace_add(&t, take(loader));
    return t;
}

void run_plainly(rf_options o, trace epochs[EPOCHS])
{
    rf_loader *loader = open_job(o);

    for (uint64_t epoch = 0; epoch < o.epochs; epoch++)
        epochs[epoch] = take_within_epoch(loader, SIZE_MAX);
    rf_loader_close(loader);
}

void kill_a_worker(rf_loader *loader)
{
    rf_worker_stats worker = {.size = sizeof worker};
    const int index = (int)below(3);

    if (one_in(2))
        kill_in_callback(1 + below(40));
    else if (rf_loader_worker_stats(loader, index, &worker, NULL) == RF_OK && worker.pid > 0 && worker.pid != getpid())
        kill((pid_t)worker.pid, SIGKILL);
}
