/* How a shard's share of the memory is best used to mix its data. The results are saved, so these choices may change.
 */
#include "base/number.h"
#include "graph/planner.h"
#include "plan/ending.h"

/* A full window draws on about this many places. Much smaller reads would be mostly the cost of finding a record. */
enum { SLICES_A_WINDOW = 256 };
#define LEAST_SLICE (2 * KIB)

/* Behind a URL each slice is a request, and a store limits their rate and charges for each. */
#define LEAST_REMOTE_SLICE (256 * KIB)

/* What a rank's first windows hold between them: a fraction of a second's reading, for a format that is slow to parse.
 */
#define FIRST_WINDOWS (24 * MIB)

/* A first window of that share still mixes as well as a full one if the full one has this many places. */
enum { FINE_PLACES = 64 };

/* A part that cannot be sliced is compressed as a rule, and its size then tells little of what it holds. */
enum { MOST_COMPRESSION = 64 };

/* A callback may be slow and have no end, so unless it may be mixed whole, its first batch waits for only so many. */
enum { FIRST_CALLBACK_RECORDS = 4096 };

uint64_t rfi_source_size(const rf_source *source)
{
    const rf_source *base = source->base;
    uint64_t in_memory = 0;

    /* Nothing tells the size of a map-style source's variable values. */
    const uint64_t row_bytes = base->schema.row_bytes + (base->info.iterable ? 0 : base->schema.variable_count * KIB);

    if (base->info.length != RF_UNKNOWN && __builtin_mul_overflow(base->info.length, row_bytes, &in_memory))
        return RF_UNLIMITED;
    return max_u64(base->stored_bytes, in_memory);
}

static uint64_t largest_part(const rf_source *base)
{
    uint64_t largest = 0;

    for (uint64_t part = 0; part < base->info.parts; part++)
        largest = max_u64(largest, base->layout.part_bytes[part]);
    return largest;
}

/* Slices are measured in stored bytes, which may be many times fewer than those in a window. */
static void plan_slices(division *how, const rf_source *base, uint64_t memory)
{
    const part_layout *layout = &base->layout;

    if (!layout->slice || !layout->part_bytes || !base->stored_bytes)
        return;

    /* Without hints for them, each would wait for a round trip. */
    if (layout->remote && (!layout->prefetch || layout->slow_to_open))
        return;

    const uint64_t expansion = rfi_source_size(base) / base->stored_bytes;
    const uint64_t least = max_u64(layout->least_slice_bytes, layout->remote ? LEAST_REMOTE_SLICE : 0);
    const uint64_t size = max_u64(max_u64(memory / SLICES_A_WINDOW, LEAST_SLICE) / expansion, least);
    const uint64_t slices = min_u64(divide_up(largest_part(base), max_u64(size, 1)), MOST_SLICES);
    if (slices <= 1)
        return;
    how->slice_bytes = max_u64(size, 1);
    how->slices = slices;
    how->scatter = !layout->slow_to_open;
}

/* The bytes that come from one place in the data before a shard moves to another. */
static uint64_t run_size(const division *how, const rf_source *base)
{
    if (!base->layout.part_bytes || !base->stored_bytes)
        return RF_UNLIMITED;

    const uint64_t expansion = base->layout.slice ? rfi_source_size(base) / base->stored_bytes : MOST_COMPRESSION;
    return (how->scatter ? how->slice_bytes : largest_part(base)) * expansion;
}

void rfi_plan_shuffling(division *how, const rf_source *source, const rf_options *options, uint64_t shards,
                        uint64_t memory)
{
    const rf_source *base = source->base;
    const uint64_t size = rfi_source_size(base) / shards;
    const uint64_t first = (uint64_t)((wide_count)memory * FIRST_WINDOWS / options->shuffle_memory);

    how->window_memory = max_u64(memory, 1);
    how->window_records = options->shuffle_window ? options->shuffle_window : INT32_MAX;
    if (options->shuffle_bytes) {
        how->window_bytes = options->shuffle_bytes;
        how->window_records = clamp_u64(how->window_bytes / base->schema.row_bytes, 1, how->window_records);
    }
    if (!base->has_layout) {
        const bool may_fit = size ? size <= memory : base->info.parts && how->groups < ENOUGH_PLACES;

        if (!may_fit && !options->shuffle_window)
            how->first_records = FIRST_CALLBACK_RECORDS;
        return;
    }

    /* Data that the first window holds with room to spare needs no more. */
    if (size > min_u64(first, memory) / 4)
        plan_slices(how, base, memory);

    /* Data that fits the budget but can only be read in long runs is worth waiting for, since it is then mixed whole.
     */
    if (first < memory && (run_size(how, base) <= memory / FINE_PLACES || size > memory))
        how->first_memory = max_u64(first, 1);
}
