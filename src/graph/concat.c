/* One source after another. Its `params` is where each member begins, in samples or in parts, and where the last ends.
 */
#include "graph/concat.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/search.h"
#include "graph/member_input.h"
#include "graph/nested.h"
#include "graph/source.h"
#include "graph/stream_hints.h"

/* The last member that begins at or before `place`, which passes over those that are empty. */
static size_t member_at(const combination *c, uint64_t place)
{
    return last_start_by(place, c->params, c->count, sizeof(uint64_t));
}

static size_t follow(const combination *c, uint64_t *index)
{
    const size_t m = member_at(c, *index);

    *index -= ((const uint64_t *)c->params)[m];
    return m;
}

/* Leaves a member's samples among the batch's in its reader. `inner` has room for twice `count`. */
static rf_status fetch_member(combiner *w, size_t m, const uint64_t *indices, size_t count, uint64_t *inner,
                              const rf_sample *rows)
{
    const uint64_t *starts = w->of->params;
    uint64_t *positions = inner + count;
    size_t own = 0;

    for (size_t i = 0; i < count; i++) {
        if (indices[i] - starts[m] >= starts[m + 1] - starts[m])
            continue;
        inner[own] = indices[i] - starts[m];
        positions[own++] = placing_at(rows->placing, i);
    }
    return rfi_reader_hold(w->readers[m], inner, own, (placing){.each = positions}, rows);
}

/* For members with batched transforms, which get all of their rows in one call, however those are interleaved. */
static rf_status get_by_member(void *context, const uint64_t *indices, size_t count, rf_sample *rows)
{
    combiner *w = context;
    const combination *c = w->of;
    uint64_t *copied = rfi_combiner_indices(w, c->count + 2 * count, rows);

    if (!copied)
        return RF_ERR_MEMORY;
    memset(copied, 0, c->count * sizeof *copied);
    for (size_t i = 0; i < count; i++) {
        const size_t m = member_at(c, indices[i]);

        if (!copied[m])
            RETURN_ON_ERROR(fetch_member(w, m, indices, count, copied + c->count, rows));

        const rf_sample held = rfi_reader_held(w->readers[m], copied[m]++);
        RETURN_ON_ERROR(rf_sample_select(rows, i));
        RETURN_ON_ERROR(rfi_member_copy(&c->members[m], &held, rows));
    }
    return RF_OK;
}

/* Otherwise each run of indices that lie in one member goes to it in one call. */
static rf_status get_batch(void *context, const uint64_t *indices, size_t count, rf_sample *rows)
{
    combiner *w = context;
    const uint64_t *starts = w->of->params;
    uint64_t *inner = rfi_combiner_indices(w, count, rows);
    rf_status status = inner ? RF_OK : RF_ERR_MEMORY;

    for (size_t done = 0, run; status == RF_OK && done < count; done += run) {
        const size_t m = member_at(w->of, indices[done]);

        for (run = 0; done + run < count && indices[done + run] - starts[m] < starts[m + 1] - starts[m]; run++)
            inner[run] = indices[done + run] - starts[m];
        status = rfi_combiner_fill(w, m, inner, run, rows, done);
    }
    return status;
}

static rf_status open_part(void *context, const rf_shard *shard, void **iterator, rf_error *error);

const combination *rfi_source_concatenation(const rf_source *source)
{
    const bool concatenates = source->info.iterable && source->base->iterable.open == open_part;

    return concatenates ? source->base->combination : NULL;
}

/* Whether its pieces, one after another, are sure to be its own order. Shards may take every nth sample or part. */
static bool pieces_are_runs(const member *m) /* NOLINT(misc-no-recursion): as deep as concatenations nest */
{
    if (!m->info->iterable)
        return true;

    const combination *nested = rfi_source_concatenation(m->source);
    for (size_t i = 0; nested && i < nested->count; i++)
        if (!pieces_are_runs(&nested->members[i]))
            return false;
    return rfi_member_pieces(m) == 1 || rfi_member_pieces(m) == m->info->parts;
}

static rf_status open_part(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    combiner *w = context;
    const uint64_t *starts = w->of->params;
    input_set *set = *iterator = rfi_members_new(w, shard, 1, error);

    if (!set)
        return RF_ERR_MEMORY;

    const size_t m = set->inputs->member = member_at(w->of, shard->part);

    /* A zip or a range relies on the member's own order, and so does a mix. There its first piece has all of it. */
    const bool keeps_order = shard->count == 1 || w->of->members[m].source->base->reweighs;
    if (keeps_order && !shard->shuffle && !pieces_are_runs(&w->of->members[m])) {
        set->inputs->ended = shard->part > starts[m];
        set->inputs->shard.index = 0;
        set->inputs->shard.count = 1;
        return RF_OK;
    }
    set->inputs->shard.index = shard->part - starts[m];
    set->inputs->shard.count = starts[m + 1] - starts[m];

    /* Shuffling would deal other parts to this piece, and so change its length. */
    set->inputs->shard.shuffle &= !w->of->members[m].info->parts;
    return RF_OK;
}

static rf_status slice(void *iterator, uint64_t index, uint64_t count, rf_error *error)
{
    input_set *set = iterator;
    member_input *input = set->inputs;
    const bool sliced = rfi_member_can_slice(&set->worker->of->members[input->member]);

    (void)error;
    rfi_member_close(input);
    input->taken = 0;
    input->ended = !sliced && index > 0;
    input->slice = sliced ? index : 0;
    input->slices = sliced ? count : 0;
    return RF_OK;
}

/* For the members whose pieces are their parts, which they are given unshuffled. */
static uint64_t prefetch(void *state, const rf_shard *shard, const slice_hint *hints, size_t count)
{
    const combiner *w = state;
    const uint64_t *starts = w->of->params;
    rf_shard inner = *shard;
    uint64_t total = 0;

    inner.shuffle = false;
    for (const slice_hint *h = hints; h < hints + count; h++) {
        const size_t number = member_at(w->of, h->part);
        const member *m = &w->of->members[number];
        slice_hint own = *h;

        own.part -= starts[number];
        if (!m->info->iterable || rfi_member_pieces(m) != m->info->parts)
            continue;
        if (!rfi_member_can_slice(m))
            own.slices = 1;
        if (own.slice < own.slices)
            total += rfi_stream_hints_pass(w->readers[number]->stages, &inner, &own, 1);
    }
    return total;
}

static rf_status next(void *iterator, rf_sample *sample)
{
    input_set *set = iterator;

    return set->inputs->ended ? RF_END : rfi_member_next(set, set->inputs, sample, 0);
}

static uint64_t total_length(const combination *c)
{
    uint64_t total = 0;

    for (const member *m = c->members; m < c->members + c->count; m++)
        if (m->info->length == RF_UNKNOWN || __builtin_add_overflow(total, m->info->length, &total))
            return RF_UNKNOWN;
    return total;
}

/* Writes a measure of each piece, or returns NULL if any is unknown. */
static const uint64_t *measure_pieces(const combination *c, uint64_t (*measure)(const member *m, uint64_t piece),
                                      uint64_t *measures)
{
    const uint64_t *starts = c->params;

    for (size_t m = 0; m < c->count; m++) {
        for (uint64_t part = starts[m]; part < starts[m + 1]; part++) {
            measures[part] = measure(&c->members[m], part - starts[m]);
            if (measures[part] == RF_UNKNOWN)
                return NULL;
        }
    }
    return measures;
}

static bool is_measured(const combination *c)
{
    bool lengths = true, sizes = true;

    for (const member *m = c->members; m < c->members + c->count; m++) {
        lengths &= rfi_member_piece_length(m, 0) != RF_UNKNOWN;
        sizes &= rfi_member_piece_bytes(m, 0) != RF_UNKNOWN;
    }
    return lengths || sizes;
}

static rf_source *publish_iterable(combination *c, rf_error *error)
{
    const uint64_t parts = ((const uint64_t *)c->params)[c->count];
    rf_iterable_spec spec = {.length = total_length(c), .parts = parts, .open = open_part, .next = next};
    stream_traits traits = {.prefetch = prefetch};
    uint64_t *tables = NULL;

    if (is_measured(c)) {
        tables = calloc(parts, 2 * sizeof *tables);
        if (!tables) {
            rfi_error_no_memory(error);
            return rfi_combination_abandon(c);
        }
        spec.part_lengths = measure_pieces(c, rfi_member_piece_length, tables);
        traits.part_bytes = measure_pieces(c, rfi_member_piece_bytes, tables + parts);
    }
    for (const member *m = c->members; m < c->members + c->count; m++)
        if (rfi_member_can_slice(m))
            traits.slice = slice;

    rf_source *source = rfi_combination_publish_iterable(c, rfi_members_spec(spec), traits, error);
    free(tables);
    return source;
}

static rf_source *concat_over(const rf_source *base, rf_source *const *sources, rf_error *error)
{
    return rf_source_concat(sources, base->combination->count, error);
}

rf_source *rf_source_concat(rf_source *const *sources, size_t count, rf_error *error)
{
    combination *c = rfi_combination_new("concatenate", sources, count, (count + 1) * sizeof(uint64_t), error);

    if (!c)
        return NULL;
    c->over = concat_over;

    const bool iterable = rfi_combination_is_iterable(c);
    uint64_t *starts = c->params;
    rf_status status = rfi_combination_share_fields(c, error);
    for (size_t m = 0; status == RF_OK && m < count; m++) {
        starts[m + 1] = starts[m] + (iterable ? rfi_member_pieces(&c->members[m]) : c->members[m].info->length);
        if (c->members[m].source->base->endless)
            status = rfi_combination_refuse(c, RF_ERR_ARGUMENT, error,
                                            "source %zu never ends; take a slice of it, or mix it with the others", m);
        else if (starts[m + 1] > INT64_MAX)
            status = rfi_combination_refuse(c, RF_ERR_ARGUMENT, error, "the sources add up to 2^63 samples or more");
    }
    if (status != RF_OK)
        return rfi_combination_abandon(c);
    if (iterable)
        return publish_iterable(c, error);
    c->follow = follow;

    const rf_map_spec spec = {.length = starts[count],
                              .get_batch = rfi_combination_has_batched(c) ? get_by_member : get_batch};
    return rfi_combination_publish_map(c, spec, error);
}
