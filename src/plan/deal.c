/*
 * The longest part goes first, to the rank that has the fewest samples so far, and there to the shard that has the
 * fewest. The short parts come last and even out what is left, so two ranks differ by no more than the last part that
 * the fuller one got.
 *
 * The deal is the same in every epoch. So is the number of steps, then, and a machine's cache sees the same files.
 * Saved states depend on every choice here, the ties included.
 */
#include "plan/deal.h"

#include <stdlib.h>

#include "plan/ranks.h"

/* A part, a rank or a shard, with its samples. */
typedef struct {
    uint64_t samples, index;
} pile;

static int longest_first(const void *first, const void *second)
{
    const pile *a = first, *b = second;

    if (a->samples != b->samples)
        return a->samples > b->samples ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

static bool is_lower(pile a, pile b)
{
    return a.samples != b.samples ? a.samples < b.samples : a.index < b.index;
}

/* Adds to the lowest pile of a binary heap, and returns its index. */
static uint64_t add_to_lowest(pile *heap, uint64_t count, uint64_t samples)
{
    const pile grown = {heap->samples + samples, heap->index};
    uint64_t at = 0;

    for (uint64_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_lower(heap[child + 1], heap[child]);
        if (!is_lower(heap[child], grown))
            break;
        heap[at] = heap[child];
    }
    heap[at] = grown;
    return grown.index;
}

/* Writes each part's shard into `owners`. */
static bool choose_owners(uint64_t *owners, const uint64_t *lengths, uint64_t parts, uint64_t shards, uint64_t ranks)
{
    const uint64_t most = divide_up(shards, ranks); /* a rank's shards */
    pile *order = calloc(parts + ranks + ranks * most, sizeof *order);

    if (!order)
        return false;

    pile *rank_heap = order + parts, *shard_heaps = rank_heap + ranks;
    for (uint64_t part = 0; part < parts; part++)
        order[part] = (pile){lengths[part], part};
    for (uint64_t rank = 0; rank < ranks; rank++)
        rank_heap[rank].index = rank;
    for (uint64_t shard = 0; shard < shards; shard++)
        shard_heaps[shard % ranks * most + shard / ranks].index = shard;
    qsort(order, parts, sizeof *order, longest_first);
    for (const pile *part = order; part < order + parts; part++) {
        const uint64_t rank = add_to_lowest(rank_heap, ranks, part->samples);
        owners[part->index] = add_to_lowest(shard_heaps + rank * most, share_of(shards, rank, ranks), part->samples);
    }
    free(order);
    return true;
}

/* A counting sort. Each start is first the end of its shard, and comes down as the shard fills from the back. */
static void sort_by_owner(deal *d, const uint64_t *owners, const uint64_t *lengths, uint64_t parts, uint64_t shards)
{
    for (uint64_t part = 0; part < parts; part++) {
        d->starts[owners[part]]++;
        d->lengths[owners[part]] += lengths[part];
    }
    for (uint64_t shard = 0; shard < shards; shard++)
        d->starts[shard + 1] += d->starts[shard];
    for (uint64_t part = parts; part-- > 0;)
        d->parts[--d->starts[owners[part]]] = part;
}

bool rfi_deal_balance(deal *d, const uint64_t *lengths, uint64_t parts, uint64_t shards, uint64_t ranks)
{
    uint64_t *owners = calloc(parts, sizeof *owners);

    *d = (deal){.ranks = ranks,
                .parts = calloc(parts, sizeof *d->parts),
                .starts = calloc(shards + 1, sizeof *d->starts),
                .lengths = calloc(shards, sizeof *d->lengths)};

    const bool dealt =
        owners && d->parts && d->starts && d->lengths && choose_owners(owners, lengths, parts, shards, ranks);
    if (dealt)
        sort_by_owner(d, owners, lengths, parts, shards);
    free(owners);
    return dealt;
}

void rfi_deal_free(deal *d)
{
    free(d->parts);
    free(d->starts);
    free(d->lengths);
    *d = (deal){0};
}
