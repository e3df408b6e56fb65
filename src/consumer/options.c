#include "consumer/options.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/machine.h"
#include "base/sized.h"
#include "consumer/prefetch.h"
#include "graph/hints.h"
#include "plan/ranks.h"

enum {
    MOST_ROWS = INT32_MAX,
    MOST_PREFETCH = 1 << 20,
    DEFAULT_MAX_SKIPPED = 100,
};

/* The order depends on it, so it must not follow the machine. */
#define DEFAULT_SHUFFLE_MEMORY (384 * MIB)

#define refuse(error, ...) rf_error_set(error, RF_ERR_ARGUMENT, __VA_ARGS__)

static rf_status check_ranges(const rf_options *o, rf_error *error)
{
    if (o->batch_size > MOST_ROWS)
        return refuse(error, "`batch_size` is %zu, and the most is %d", o->batch_size, MOST_ROWS);
    if (o->workers < RF_AUTO || o->workers > RF_MAX_WORKERS)
        return refuse(error, "`workers` is %d, and must be 0 to %d, or RF_AUTO", o->workers, RF_MAX_WORKERS);
    if (o->max_workers < 0 || o->max_workers > RF_MAX_WORKERS)
        return refuse(error, "`max_workers` is %d, and must be 0 to %d", o->max_workers, RF_MAX_WORKERS);
    if (o->world_size < 0)
        return refuse(error, "`world_size` is %d, and must be the number of ranks, or RF_AUTO", o->world_size);
    if (o->rank < 0 || o->rank >= o->world_size)
        return refuse(error, "`rank` is %d, and must be 0 to %d, since `world_size` is %d", o->rank, o->world_size - 1,
                      o->world_size);
    if (o->prefetch > MOST_PREFETCH)
        return refuse(error, "`prefetch` is %" PRIu64 ", and the most is %d", o->prefetch, MOST_PREFETCH);
    if (!(o->timeout >= 0))
        return refuse(error, "`timeout` is %g, and must be a number of seconds, or 0 for none", o->timeout);
    if ((unsigned)o->wait > RF_WAIT_SPIN)
        return refuse(error, "`wait` is %d, and must be RF_WAIT_AUTO, RF_WAIT_BLOCK or RF_WAIT_SPIN", o->wait);
    if ((unsigned)o->on_error > RF_ON_ERROR_SKIP)
        return refuse(error, "`on_error` is %d, and must be RF_ON_ERROR_FAIL or RF_ON_ERROR_SKIP", o->on_error);
    if (o->epoch >= o->epochs)
        return refuse(error, "`epoch` is %" PRIu64 ", and must be below `epochs`, %" PRIu64, o->epoch, o->epochs);
    return RF_OK;
}

static rf_status check_combinations(const rf_options *o, const rf_source *source, rf_error *error)
{
    const char *sampler = o->sampler ? "sampler" : o->batch_sampler ? "batch_sampler" : NULL;

    if (o->sampler && o->batch_sampler)
        return refuse(error, "give `sampler` or `batch_sampler`, not both");
    if (sampler && source->info.iterable)
        return refuse(error, "`%s` needs a map-style source; an iterable one sets its own order", sampler);
    if (sampler && o->shuffle)
        return refuse(error, "`%s` sets the order, so `shuffle` must be off", sampler);
    if (o->batch_sampler && o->batch_size > 1)
        return refuse(error, "`batch_sampler` sizes the batches, so leave `batch_size` at 0");
    if (o->steps_per_epoch && !source->info.iterable)
        return refuse(error, "`steps_per_epoch` needs an iterable source; the ranks of a map-style one keep in step "
                             "without it");
    if (o->round_robin && o->workers == RF_AUTO)
        return refuse(error, "%s needs a fixed number of `workers`",
                      source->carries ? "a source that carries a state in each worker" : "`round_robin`");
    if (o->resume && o->carry_over)
        return refuse(error, "give `resume` or `carry_over`, not both");
    if (o->on_error == RF_ON_ERROR_SKIP && source_is_opaque(source))
        return refuse(error, "`on_error` cannot skip within the batches of an opaque source");
    if (o->exec && (!o->exec[0] || !o->workers))
        return refuse(error, "`exec` needs a program to run, and `workers` other than 0");
    return RF_OK;
}

static uint64_t or_default(uint64_t value, uint64_t otherwise)
{
    return value ? value : otherwise;
}

static rf_status ask_launcher(rf_options *o, rf_error *error)
{
    if (o->rank != 0 && o->rank != RF_AUTO)
        return refuse(error, "`rank` is %d, but `world_size` is RF_AUTO, which finds both; give both or neither",
                      o->rank);
    return rf_launcher_ranks(&o->rank, &o->world_size, error);
}

rf_status rfi_options_resolve(rf_options *options, rf_hooks *hooks, const rf_options *given, const rf_source *source,
                              rf_error *error)
{
    rf_options *o = options;
    rf_status status = given ? rfi_sized_read(o, sizeof *o, given, "rf_options", error) : RF_OK;

    if (status == RF_OK && o->hooks)
        status = rfi_sized_read(hooks, sizeof *hooks, o->hooks, "rf_hooks", error);
    if (status == RF_OK && o->world_size == RF_AUTO)
        status = ask_launcher(o, error);
    if (status != RF_OK)
        return status;

    const bool windowed =
        o->shuffle && source->info.iterable && (!source_makes_batches(source) || source->base->stages);
    o->batch_size = or_default(o->batch_size, 1);
    o->world_size = o->world_size ? o->world_size : 1;
    o->epochs = min_u64(or_default(o->epochs, INT64_MAX), INT64_MAX);
    o->max_skipped = or_default(o->max_skipped, DEFAULT_MAX_SKIPPED);
    o->shuffle_window = windowed ? min_u64(o->shuffle_window, MOST_ROWS) : 0;
    o->shuffle_bytes = windowed ? o->shuffle_bytes : 0;
    o->shuffle_memory = windowed ? or_default(o->shuffle_memory, DEFAULT_SHUFFLE_MEMORY) : 0;
    o->keep_tails = source->info.iterable && (o->keep_tails || source_makes_batches(source));
    if (!source->info.iterable)
        o->shards = 0;

    /* What a worker starts with must be known before it is asked for anything, and so must have been delivered. */
    o->within_epoch |= source->carries;
    if (source->carries && !source->info.iterable) {
        o->round_robin = o->workers != 0;
        o->unordered = false;
    }
    status = check_ranges(o, error);
    return status == RF_OK ? check_combinations(o, source, error) : status;
}

bool rfi_options_look_ahead(const rf_options *options, const rf_source *source)
{
    return source->info.replayable && !options_have_sampler(options) && !options->within_epoch;
}

static unsigned ring_size(uint64_t requests)
{
    return 1U << bit_width(requests - 1);
}

/* A ring has room for twice what is usually in flight, so that a slow request seldom keeps a later one out. */
static void lay_out_queues(settings *set, const rf_options *o, const rf_source *source)
{
    const unsigned shards = set->own_shards, workers = set->most_workers;
    bool shared = !o->round_robin;

    set->addressed = o->round_robin ? workers : 0;
    if (source->info.iterable) {
        set->addressed = (unsigned)min_u64(workers, shards);
        shared = source->transforms || !o->keep_tails;
        if (!source->transforms)
            set->most_workers = set->addressed; /* the others would have next to nothing to do */
    }
    if (shared)
        set->shared_slots = ring_size(2 * max_u64(max_u64(o->prefetch, MOST_CHEAP_DEPTH), USUAL_DEPTH * workers));
    if (set->addressed)
        set->addressed_slots = ring_size(2 * max_u64(o->prefetch / set->addressed, CHEAP_DEPTH));
}

void rfi_options_to_settings(settings *set, const rf_options *options, const rf_source *source, uint64_t shards)
{
    const rf_options *o = options;

    *set = (settings){.version = RF_VERSION,
                      .seed = o->seed,
                      .batch_size = o->batch_size,
                      .epochs = o->epochs,
                      .max_memory = o->max_memory,
                      .shuffle_memory = o->shuffle_memory,
                      .rank = o->rank,
                      .world_size = o->world_size,
                      .declared_workers = o->workers ? o->workers : 1,
                      .own_shards = (unsigned)share_of(shards, (uint64_t)o->rank, (uint64_t)o->world_size),
                      .cpus = o->workers ? rfi_machine_cpus("") : 1,
                      .wait = o->wait,
                      .shuffle = o->shuffle,
                      .skip = o->on_error == RF_ON_ERROR_SKIP,
                      .whole_blocks = o->keep_tails,
                      .timed = o->timeout > 0,
                      .automatic = o->workers == RF_AUTO,
                      .keeps_drawn = options_have_sampler(o) && rfi_source_takes_hints(source)};
    if (set->automatic)
        set->declared_workers = (int)or_default((uint64_t)o->max_workers, clamp_u64(16 * set->cpus, 32, 256));
    set->most_workers = (unsigned)set->declared_workers;
    if (o->workers)
        lay_out_queues(set, o, source);
}

unsigned rfi_first_workers(const settings *set, const rf_source *source)
{
    if (!set->automatic)
        return set->most_workers;

    /*
     * A shard that cannot seek cannot go to a new worker in mid-epoch without its samples being loaded again. So each
     * starts with a worker of its own, and those that are not needed go between epochs. But nothing is known
     * yet of what a worker takes, so a caller who has set a bound on memory gets the usual start.
     */
    return (unsigned)clamp_u64(set->cpus, source->info.seekable || set->max_memory ? 1 : set->addressed,
                               set->most_workers);
}
