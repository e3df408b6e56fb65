/* Saved states depend on every choice here. The golden vectors in the tests pin them. */
#include "plan/share.h"

#include "plan/keys.h"
#include "plan/ranks.h"

bool rfi_division_deal(deal *d, const division *how, part_sizes parts, uint64_t shards, uint64_t ranks)
{
    const bool by_length = how->deal == DEAL_BY_LENGTH;

    *d = (deal){0};
    if (!division_has_table(how))
        return true;

    /* A group that several shards share belongs to no one rank. */
    if (how->groups < shards)
        ranks = 1;
    return rfi_deal_make(d, by_length ? parts.lengths : parts.bytes, parts.count, how->groups, ranks, by_length);
}

uint64_t rfi_division_rotate(const division *how, const rf_shard *shard, uint64_t ranks)
{
    if (!how->redeal || !shard->shuffle || shard->count % ranks != 0)
        return shard->index;

    const uint64_t rank = shard->index % ranks;
    return shard->index - rank + (rank + shard->epoch) % ranks;
}

bool rfi_share_init(shard_share *s, const rf_shard *shard, const division *how, uint64_t ranks, const deal *d,
                    bytes *hand)
{
    const uint64_t rotated = rfi_division_rotate(how, shard, ranks);

    *s = (shard_share){.told = *shard,
                       .index = shard->index,
                       .count = shard->count,
                       .ranks = ranks,
                       .selection = selection_of_every_nth(rotated / how->groups, shard->count / how->groups),
                       .divisions = how,
                       .division_count = 1};
    s->told.index = rotated % how->groups;
    s->told.count = how->groups;
    s->told.part = 0;
    if (!division_has_table(how))
        return true;

    const uint64_t key = how->redeal && shard->shuffle ? epoch_key(shard->seed, shard->epoch, KEY_DEAL) | 1 : 0;
    if (!rfi_deal_hand(d, s->told.index, key, hand))
        return false;
    s->hand = (const uint64_t *)hand->data;
    s->hand_size = hand->size / sizeof *s->hand;
    return true;
}

void rfi_route_init(route *r, const shard_share *s, part_sizes parts)
{
    const rf_shard *group = &s->told;
    const division *how = s->divisions;

    /* A plan that goes through a source deals its members' parts, and not its own. */
    if (s->division_count > 1)
        parts = (part_sizes){0};
    *r = (route){.share = s, .sizes = parts, .parts = 1, .key = epoch_key(group->seed, group->epoch, KEY_PARTS)};
    if (s->hand) {
        r->parts = s->hand_size;
        rfi_shuffle_init(&r->part_order, r->parts, hash_pair(r->key, group->index));
    } else if (parts.count) {
        r->parts = share_of(parts.count, group->index, group->count);
        rfi_shuffle_init(&r->part_order, parts.count, r->key);
    }
    r->slices = r->parts * how->slices;

    /* The key is the same for all groups, so that they stay in one turn of a stratified deal. */
    if (how->scatter)
        rfi_shuffle_init(&r->slice_order, r->slices, epoch_key(group->seed, group->epoch, KEY_SLICES));
}

/*
 * The parts are cut into as many stretches as there are groups, and in each turn every group gets a part of another
 * stretch. However short the windows are, a batch then draws evenly on all of the data, where parts at random would
 * miss some of it. The parts that fill no whole turn are evenly spaced too, and come last.
 */
static uint64_t stratified_part(const route *r, uint64_t turn)
{
    const rf_shard *group = &r->share->told;
    const uint64_t count = r->sizes.count, turns = count / group->count;
    const selection in_turns = {.kept = turns * group->count, .period = count, .phase = r->key % count};

    if (turn == turns)
        return selection_at(selection_inverse(in_turns), shuffle_one(count % group->count, r->key, group->index));

    const uint64_t stretch = shuffle_one(group->count, hash_pair(r->key, turn), group->index);
    return selection_at(in_turns, stretch * turns + shuffle_one(turns, hash_pair(~r->key, stretch), turn));
}

uint64_t rfi_route_part(const route *r, uint64_t number)
{
    const shard_share *s = r->share;
    const bool shuffled = s->told.shuffle;

    if (!r->sizes.count)
        return 0;
    if (s->hand)
        return s->hand[shuffled ? rfi_shuffle_at(&r->part_order, number) : number];
    if (shuffled && s->divisions->deal == DEAL_STRATIFIED)
        return stratified_part(r, number);

    const uint64_t place = s->told.index + number * s->told.count;
    return shuffled ? rfi_shuffle_at(&r->part_order, place) : place;
}

part_slice rfi_route_slice(const route *r, uint64_t number)
{
    const shard_share *s = r->share;
    const division *how = s->divisions;

    if (how->slices == 1)
        return (part_slice){.part = rfi_route_part(r, number), .slice = s->slice, .slices = max_u64(s->slices, 1)};

    const uint64_t place = how->scatter ? rfi_shuffle_at(&r->slice_order, number) : number;
    const uint64_t part = rfi_route_part(r, place / how->slices);
    return (part_slice){.part = part,
                        .slice = shuffle_one(how->slices, hash_pair(r->key + KEY_SLICES, part), place % how->slices),
                        .slices = clamp_u64(divide_up(r->sizes.bytes[part], how->slice_bytes), 1, how->slices)};
}
