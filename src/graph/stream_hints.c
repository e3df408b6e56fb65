#include "graph/stream_hints.h"

enum { PARTS_AHEAD = 2, MOST_SLICES_AHEAD = 64 };

#define USUAL_BYTES_AHEAD MIB /* of one shard */

uint64_t rfi_stream_hints_pass(const reader_stage *base, const rf_shard *shard, const slice_hint *hints, size_t count)
{
    const part_layout *layout = &base->source->layout;
    const rf_iterable_spec *spec = &base->source->iterable;

    if (layout->prefetch)
        return layout->prefetch(base->state, shard, hints, count);
    for (const slice_hint *h = hints; spec->foresee && h < hints + count; h++)
        if (h->slices == 1 && h->ahead <= PARTS_AHEAD)
            spec->foresee(spec->foresee_context, h->part, h->ahead);
    return PREFETCH_UNTOLD;
}

typedef struct {
    const slice_order *order;
    uint64_t current;
} hinting;

static uint64_t hint_some(void *context, uint64_t begin, uint64_t end)
{
    const hinting *h = context;
    slice_hint hints[MOST_SLICES_AHEAD];
    size_t count = 0;

    for (uint64_t number = begin; number < end; number++) {
        hints[count] = h->order->at(h->order->context, number);
        hints[count].ahead = number - h->current;
        count += hints[count].slice < hints[count].slices;
    }
    return rfi_stream_hints_pass(h->order->base, h->order->shard, hints, count);
}

/* How many reads of `size` bytes to have under way. */
static uint64_t depth_for(const slice_order *order, const part_layout *layout, uint64_t size)
{
    uint64_t most = max_u64(order->most_bytes, USUAL_BYTES_AHEAD);

    if (layout->most_ahead)
        most = min_u64(most, layout->most_ahead / max_u64(order->shards, 1));
    return clamp_u64(most / max_u64(size, 1), PARTS_AHEAD, MOST_SLICES_AHEAD);
}

void rfi_stream_hints_advance(hint_window *w, const slice_order *order, uint64_t number, slice_hint next, bool opens)
{
    const rf_source *base = order->base->source;
    const part_layout *layout = &base->layout;
    hinting h = {order, number};

    if (!layout->prefetch && !base->iterable.foresee)
        return;

    const bool is_measured = layout->prefetch && layout->part_bytes;
    const uint64_t size = is_measured ? layout->part_bytes[next.part] / max_u64(next.slices, 1) : RF_UNKNOWN;

    /* The nearer a large part comes, the more of it is fetched, so it is named again each time. */
    if (!is_measured || (next.slices == 1 && size > LARGEST_SMALL_PART)) {
        if (opens)
            hint_some(&h, number, min_u64(number + 1 + PARTS_AHEAD, order->end));
        return;
    }

    /* A lone one has nothing to overlap with. It is mostly a wrapper's, which has given the hint already. */
    if (order->end == 1)
        return;

    const hinted_sequence sequence = {.hint = hint_some,
                                      .context = &h,
                                      .end = order->end,
                                      .depth = depth_for(order, layout, size),
                                      .remote = layout->remote};
    hint_window_advance(w, &sequence, number);
}
