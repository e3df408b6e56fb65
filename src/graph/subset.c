/* Some of a source's samples: those in a list, in a range, or in a seeded share. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/number.h"
#include "graph/concat.h"
#include "graph/member_input.h"
#include "graph/mix.h"
#include "graph/shard_stage.h"

/* A stream's samples are given places of this many bits. Every fraction up to 1 then has an exact bound. */
enum { PLACE_BITS = 53 };

typedef enum { BY_LIST, BY_RANGE, BY_SHARE } choice;

typedef struct {
    choice by;
    uint64_t start, stop, step; /* of a share: in a map-style source's permuted order, or in places */
    uint64_t key;
    shuffle order;
    uint64_t list[];
} params;

static uint64_t index_at(const params *p, uint64_t index)
{
    if (p->by == BY_LIST)
        return p->list[index];
    return p->by == BY_RANGE ? p->start + index * p->step : rfi_shuffle_at(&p->order, p->start + index);
}

static size_t follow(const combination *c, uint64_t *index)
{
    *index = index_at(c->params, *index);
    return 0;
}

static rf_status get_batch(void *context, const uint64_t *indices, size_t count, rf_sample *rows)
{
    combiner *w = context;
    uint64_t *inner = rfi_combiner_indices(w, count, rows);

    if (!inner)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < count; i++)
        inner[i] = index_at(w->of->params, indices[i]);
    return rfi_combiner_fill(w, 0, inner, count, rows, 0);
}

/* A sample is known by its piece and its offset there, which shuffling the source beneath would change. */
static rf_status open_piece(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    combiner *w = context;
    const params *p = w->of->params;
    input_set *set = *iterator = rfi_members_new(w, shard, 1, error);

    if (!set)
        return RF_ERR_MEMORY;
    set->inputs->shard.shuffle = false;
    if (p->by == BY_SHARE) {
        set->inputs->shard.index = shard->part;
        set->inputs->shard.count = rfi_member_pieces(w->of->members);
        set->key = hash_pair(p->key, shard->part);
    }
    return RF_OK;
}

static bool is_kept(const params *p, uint64_t key, uint64_t offset)
{
    const uint64_t place = p->by == BY_SHARE ? hash_pair(key, offset) >> (64 - PLACE_BITS) : offset;

    return place >= p->start && place < p->stop && (p->step == 1 || (place - p->start) % p->step == 0);
}

static rf_status next(void *iterator, rf_sample *sample)
{
    input_set *set = iterator;
    const params *p = set->worker->of->params;
    member_input *f = set->inputs;
    rf_status status = RF_OK;

    while (status == RF_OK) {
        if (p->start >= p->stop || (p->by == BY_RANGE && f->taken >= p->stop))
            return RF_END;
        if (is_kept(p, set->key, f->taken))
            return rfi_member_next(set, f, sample, 0);
        status = rfi_member_skip(set, f, sample);
    }
    return status;
}

static rf_source *publish(combination *c, uint64_t length, rf_error *error)
{
    const params *p = c->params;
    const uint64_t words[] = {p->start, p->stop, p->step, p->key};

    for (size_t i = 0; i < COUNT_OF(words); i++)
        c->hash = hash_pair(c->hash, words[i]);
    if (rfi_combination_share_fields(c, error) != RF_OK)
        return rfi_combination_abandon(c);
    c->follow = follow;
    if (!rfi_combination_is_iterable(c))
        return rfi_combination_publish_map(c, (rf_map_spec){.length = length, .get_batch = get_batch}, error);

    const rf_iterable_spec spec = {.length = length,
                                   .parts = p->by == BY_SHARE ? rfi_member_pieces(c->members) : 0,
                                   .open = open_piece,
                                   .next = next};
    const part_sizes parts = source_part_sizes(c->members->source);
    const stream_traits traits = {.part_bytes = spec.parts == parts.count ? parts.bytes : NULL,
                                  .endless = c->members->source->base->endless && p->stop == RF_UNLIMITED};
    return rfi_combination_publish_iterable(c, rfi_members_spec(spec), traits, error);
}

static rf_status check_list(const combination *c, const uint64_t *indices, size_t count, rf_error *error)
{
    const rf_source_info *info = c->members->info;

    if (info->iterable)
        return rfi_combination_refuse(c, RF_ERR_UNSUPPORTED, error,
                                      "a list of indices needs a map-style source; open the data with mode=map");
    if (count && !indices)
        return rfi_combination_refuse(c, RF_ERR_ARGUMENT, error, "`indices` is NULL");
    for (size_t i = 0; i < count; i++)
        if (indices[i] >= info->length)
            return rfi_combination_refuse(c, RF_ERR_ARGUMENT, error,
                                          "entry %zu is the index %" PRIu64 ", but the source has %" PRIu64 " samples",
                                          i, indices[i], info->length);
    return RF_OK;
}

rf_source *rf_source_subset(rf_source *source, const uint64_t *indices, size_t count, rf_error *error)
{
    const size_t size = count * sizeof *indices;
    combination *c = rfi_combination_new("subset", &source, 1, sizeof(params) + size, error);

    if (!c)
        return NULL;
    if (check_list(c, indices, count, error) != RF_OK)
        return rfi_combination_abandon(c);

    params *p = c->params;
    p->by = BY_LIST;
    if (count)
        memcpy(p->list, indices, size);
    c->hash = XXH3_64bits(p->list, size);
    return publish(c, count, error);
}

rf_source *rf_source_range(rf_source *source, uint64_t start, uint64_t stop, uint64_t step, rf_error *error)
{
    combination *c = rfi_combination_new("slice", &source, 1, sizeof(params), error);

    if (!c)
        return NULL;
    if (step == 0) {
        rfi_combination_refuse(c, RF_ERR_ARGUMENT, error, "`step` is 0, and must be 1 or more");
        return rfi_combination_abandon(c);
    }

    const uint64_t length = c->members->info->length;
    stop = min_u64(stop, length);
    start = min_u64(start, stop);
    *(params *)c->params = (params){.by = BY_RANGE, .start = start, .stop = stop, .step = step};

    const bool counted = length != RF_UNKNOWN || (source->base->endless && stop <= INT64_MAX);
    return publish(c, counted ? divide_up(stop - start, step) : RF_UNKNOWN, error);
}

static uint64_t fraction_of(uint64_t total, double fraction)
{
    return fraction < 1 ? min_u64((uint64_t)round(fraction * (double)total), total) : total;
}

/* NOLINTBEGIN(misc-no-recursion): as deep as the graph */

static bool holds_stage(const rf_source *source)
{
    const combination *c = source->base->combination;

    for (size_t i = 0; c && i < c->count; i++)
        if (holds_stage(c->members[i].source))
            return true;
    return source->base->stages;
}

/* Any other concatenation is split by its own pieces, which stored splits depend on. */
static bool is_split_beneath(const rf_source *source)
{
    return source_has_members(source) || (rfi_source_concatenation(source) && holds_stage(source));
}

static rf_source *wrap_again(const rf_source *base, rf_source *const *sources, rf_error *error)
{
    if (base->mixes)
        return rfi_mix_over(base->combination, sources, error);
    if (base->stages)
        return rfi_shard_stage_over(base, sources[0], error);
    return rf_source_concat(sources, base->combination->count, error);
}

static rf_source *split_members(const rf_source *source, double from, double to, uint64_t seed, rf_error *error)
{
    const combination *c = source->base->combination;
    rf_source **shares = calloc(c->count, sizeof(rf_source *));
    rf_source *made = NULL;
    size_t done = 0;

    if (!shares) {
        rfi_error_no_memory(error);
        return NULL;
    }
    for (; done < c->count; done++) {
        shares[done] = rf_source_split(c->members[done].source, from, to, seed, error);
        if (!shares[done])
            break;
    }
    if (done == c->count)
        made = wrap_again(source->base, shares, error);
    while (done)
        rf_source_close(shares[--done]);
    free(shares);
    return made;
}

/*
 * A mix or a stage gives other rows in each shard and epoch, so it is the records beneath it that are split. No stage
 * then runs on those that are left out, and no document is in two shares.
 */
static rf_source *split_beneath(rf_source *source, double from, double to, uint64_t seed, rf_error *error)
{
    if (source == source_untransformed(source))
        return split_members(source, from, to, seed, error);

    rf_source *share = split_beneath(source->inner, from, to, seed, error);
    rf_source *made = share ? rfi_transform_over(source, share, error) : NULL;
    rf_source_close(share);
    return made;
}

rf_source *rf_source_split(rf_source *source, double from, double to, uint64_t seed, rf_error *error)
{
    if (source && is_split_beneath(source) && !source->collate)
        return split_beneath(source, from, to, seed, error);

    combination *c = rfi_combination_new("split", &source, 1, sizeof(params), error);

    if (!c)
        return NULL;
    if (!(from >= 0 && from <= to && to <= 1)) {
        rfi_combination_refuse(c, RF_ERR_ARGUMENT, error,
                               "`from` is %g and `to` is %g; they must be rising fractions, such as 0.9 and 1", from,
                               to);
        return rfi_combination_abandon(c);
    }

    if (holds_stage(source)) {
        rfi_combination_refuse(c, RF_ERR_UNSUPPORTED, error,
                               "beneath this %s is a stage that changes the count, so one record could be on both "
                               "sides; split first, and then take the %s of each share",
                               source->base->name, source->base->name);
        return rfi_combination_abandon(c);
    }

    const bool iterable = rfi_combination_is_iterable(c);
    const uint64_t total = iterable ? UINT64_C(1) << PLACE_BITS : c->members->info->length;
    params *p = c->params;
    *p = (params){.by = BY_SHARE,
                  .start = fraction_of(total, from),
                  .stop = fraction_of(total, to),
                  .step = 1,
                  .key = hash_pair(seed, HASH_GOLDEN)};
    rfi_shuffle_init(&p->order, total, p->key);
    return publish(c, iterable ? RF_UNKNOWN : p->stop - p->start, error);
}

/* NOLINTEND(misc-no-recursion) */
