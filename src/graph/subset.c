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
#include "graph/rebuild.h"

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

static rf_source *subset_over(const rf_source *base, rf_source *const *sources, rf_error *error);

static rf_source *publish(combination *c, uint64_t length, rf_error *error)
{
    const params *p = c->params;
    const uint64_t words[] = {p->start, p->stop, p->step, p->key};

    if (p->by == BY_LIST)
        c->hash = XXH3_64bits(p->list, length * sizeof *p->list);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        c->hash = hash_pair(c->hash, words[i]);
    if (rfi_combination_share_fields(c, error) != RF_OK)
        return rfi_combination_abandon(c);
    c->follow = follow;
    c->over = subset_over;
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

static rf_source *subset_over(const rf_source *base, rf_source *const *sources, rf_error *error)
{
    const params *p = base->combination->params;
    const size_t size = sizeof *p + (p->by == BY_LIST ? base->info.length * sizeof *p->list : 0);
    combination *c = rfi_combination_new(base->combination->verb, sources, 1, size, error);

    if (!c)
        return NULL;
    memcpy(c->params, p, size);
    return publish(c, base->info.length, error);
}

/* The arguments of one of the three public functions, for taking the same of a step's inputs instead. */
typedef struct {
    choice by;
    const uint64_t *indices;
    size_t count;
    uint64_t start, stop, step;
    double from, to;
    uint64_t seed;
} subset_request;

static rf_source *subset_of_input(rf_source *step, size_t input, const void *context, rf_error *error)
{
    const subset_request *r = context;
    rf_source *source = rfi_step_input(step, input);

    if (r->by == BY_LIST)
        return rf_source_subset(source, r->indices, r->count, error);
    if (r->by == BY_RANGE)
        return rf_source_range(source, r->start, r->stop, r->step, error);
    return rf_source_split(source, r->from, r->to, r->seed, error);
}

/* Transforms keep their rows, so the same samples can be taken beneath one that blends, which then still has batches.
 */
static bool is_taken_beneath(const rf_source *source)
{
    return source_blends(source) && !source->collate;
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
    const subset_request request = {.by = BY_LIST, .indices = indices, .count = count};

    if (is_taken_beneath(source))
        return rfi_source_rebuild(source, subset_of_input, &request, error);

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
    return publish(c, count, error);
}

rf_source *rf_source_range(rf_source *source, uint64_t start, uint64_t stop, uint64_t step, rf_error *error)
{
    const subset_request request = {.by = BY_RANGE, .start = start, .stop = stop, .step = step};

    if (is_taken_beneath(source))
        return rfi_source_rebuild(source, subset_of_input, &request, error);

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

/*
 * A mix or a stage gives other rows in each shard and epoch, so it is the records beneath it that are split. No stage
 * then runs on those that are left out, and no document is in two shares. A concatenation without a stage is split by
 * its own pieces, which stored splits depend on.
 */
static bool is_split_beneath(const rf_source *source)
{
    if (!source || source->collate)
        return false;
    if (rfi_source_concatenation(source) && rfi_source_holds_stage(source))
        return true;
    return source_has_members(source) || is_taken_beneath(source);
}

rf_source *rf_source_split(rf_source *source, double from, double to, uint64_t seed, rf_error *error)
{
    const subset_request request = {.by = BY_SHARE, .from = from, .to = to, .seed = seed};

    if (is_split_beneath(source))
        return rfi_source_rebuild(source, subset_of_input, &request, error);

    combination *c = rfi_combination_new("split", &source, 1, sizeof(params), error);

    if (!c)
        return NULL;
    if (!(from >= 0 && from <= to && to <= 1)) {
        rfi_combination_refuse(c, RF_ERR_ARGUMENT, error,
                               "`from` is %g and `to` is %g; they must be rising fractions, such as 0.9 and 1", from,
                               to);
        return rfi_combination_abandon(c);
    }

    if (rfi_source_holds_stage(source)) {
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
