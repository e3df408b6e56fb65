/*
 * The heaviest part goes first, to the rank that has the least so far, and there to the group that has the least. The
 * light parts come last and even out what is left, so two ranks differ by no more than the last part that the fuller
 * one got. Saved states depend on every choice here, the ties included.
 */
#include "plan/deal.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/number.h"
#include "base/search.h"
#include "plan/ranks.h"
#include "plan/shuffle.h"

/* Sizes that differ by less than one in this many count as equal. */
enum { NEAR_TIE = 64 };

/* A part, a rank or a group, with its weight. */
typedef struct {
    uint64_t weight, index;
} pile;

static int heaviest_first(const void *first, const void *second)
{
    const pile *a = first, *b = second;

    if (a->weight != b->weight)
        return a->weight > b->weight ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

static bool is_lower(pile a, pile b)
{
    return a.weight != b.weight ? a.weight < b.weight : a.index < b.index;
}

/* Adds to the lowest pile of a binary heap, and returns its index. */
static uint64_t add_to_lowest(pile *heap, uint64_t count, uint64_t weight)
{
    const pile grown = {heap->weight + weight, heap->index};
    uint64_t at = 0;

    for (uint64_t child = 1; child < count; child = 2 * at + 1) {
        child += child + 1 < count && is_lower(heap[child + 1], heap[child]);
        if (!is_lower(heap[child], grown))
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = grown;
    return grown.index;
}

static bool rank_parts(deal *d, const uint64_t *weights, uint64_t parts)
{
    pile *order = calloc(parts, sizeof *order);

    if (!order)
        return false;
    for (uint64_t part = 0; part < parts; part++)
        order[part] = (pile){weights[part], part};
    qsort(order, parts, sizeof *order, heaviest_first);
    for (uint64_t place = 0; place < parts; place++)
        d->ranking[place] = order[place].index;
    free(order);
    return true;
}

/* Writes each place's group into `owners`, and sums the groups' weights. */
static bool choose_owners(deal *d, uint64_t *owners, const uint64_t *weights, uint64_t parts)
{
    const uint64_t most = divide_up(d->groups, d->ranks); /* a rank's groups */
    pile *rank_heap = calloc(d->ranks + d->ranks * most, sizeof *rank_heap);

    if (!rank_heap)
        return false;

    pile *group_heaps = rank_heap + d->ranks;
    for (uint64_t rank = 0; rank < d->ranks; rank++)
        rank_heap[rank].index = rank;
    for (uint64_t group = 0; group < d->groups; group++)
        group_heaps[group % d->ranks * most + group / d->ranks].index = group;
    for (uint64_t place = 0; place < parts; place++) {
        const uint64_t weight = weights[d->ranking[place]];
        const uint64_t rank = add_to_lowest(rank_heap, d->ranks, weight);

        owners[place] = add_to_lowest(group_heaps + rank * most, share_of(d->groups, rank, d->ranks), weight);
        d->weights[owners[place]] += weight;
    }
    free(rank_heap);
    return true;
}

/* A counting sort. Each start is first the end of its group, and comes down as the group fills from the back. */
static void sort_by_owner(deal *d, const uint64_t *owners, uint64_t parts)
{
    for (uint64_t place = 0; place < parts; place++)
        d->starts[owners[place]]++;
    for (uint64_t group = 0; group < d->groups; group++)
        d->starts[group + 1] += d->starts[group];
    for (uint64_t place = parts; place-- > 0;)
        d->places[--d->starts[owners[place]]] = place;
}

static bool find_ties(deal *d, const uint64_t *weights, uint64_t parts, bool exact)
{
    uint64_t least = RF_UNLIMITED;

    for (uint64_t place = 0; place < parts; place++) {
        const uint64_t weight = weights[d->ranking[place]];

        if (weight >= least)
            continue;
        least = exact ? weight : weight - weight / NEAR_TIE;
        if (!rfi_bytes_append(&d->ties, &place, sizeof place))
            return false;
    }
    return rfi_bytes_append(&d->ties, &parts, sizeof parts);
}

bool rfi_deal_make(deal *d, const uint64_t *weights, uint64_t parts, uint64_t groups, uint64_t ranks, bool exact)
{
    uint64_t *owners = calloc(parts, sizeof *owners);

    *d = (deal){.groups = groups,
                .ranks = ranks,
                .ranking = calloc(parts, sizeof *d->ranking),
                .places = calloc(parts, sizeof *d->places),
                .starts = calloc(groups + 1, sizeof *d->starts),
                .weights = calloc(groups, sizeof *d->weights)};

    const bool dealt = owners && d->ranking && d->places && d->starts && d->weights && rank_parts(d, weights, parts) &&
                       choose_owners(d, owners, weights, parts) && find_ties(d, weights, parts, exact);
    if (dealt)
        sort_by_owner(d, owners, parts);
    free(owners);
    return dealt;
}

void rfi_deal_free(deal *d)
{
    free(d->ranking);
    free(d->places);
    free(d->starts);
    free(d->weights);
    rfi_bytes_free(&d->ties);
    *d = (deal){0};
}

static uint64_t exchange_place(const deal *d, uint64_t place, uint64_t key)
{
    const uint64_t *ties = (const uint64_t *)d->ties.data;
    const size_t run = last_start_by(place, ties, d->ties.size / sizeof *ties - 1, sizeof *ties);

    return ties[run] + shuffle_one(ties[run + 1] - ties[run], hash_pair(key, run), place - ties[run]);
}

bool rfi_deal_hand(const deal *d, uint64_t group, uint64_t key, bytes *parts)
{
    const uint64_t count = d->starts[group + 1] - d->starts[group];

    if (!rfi_bytes_reserve(parts, (count + 1) * sizeof(uint64_t)))
        return false;

    uint64_t *hand = (uint64_t *)parts->data;
    for (uint64_t i = 0; i < count; i++) {
        const uint64_t place = d->places[d->starts[group] + i];
        hand[i] = d->ranking[key ? exchange_place(d, place, key) : place];
    }
    qsort(hand, count, sizeof *hand, compare_u64);
    parts->size = count * sizeof *hand;
    return true;
}
