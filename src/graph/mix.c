/*
 * Sources interleaved by weight.
 *
 * Whose turn it is follows from the step alone: multiples of the golden ratio, modulo 1, cover any interval about as
 * evenly as can be, so every batch is close to the weights. Each source is shuffled by itself, before the mixing, and
 * has its own place in the cursor. A cursor therefore means the same under any weights.
 */
#include "graph/mix.h"

#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/number.h"
#include "base/sized.h"
#include "batch/sample.h"
#include "graph/member_input.h"
#include "graph/source.h"
#include "plan/keys.h"

ASSERT_ENDS_WITH(rf_mix_spec, shuffle_window);

/* The fractional part of the square root of 2. A rank's shards start this far apart, so each round is even too. */
#define SHARD_SPACING UINT64_C(0x6A09E667F3BCC908)

/* The window of each member, where a wrapper of the caller's reads the mix and so no plan gives one. */
#define UNPLANNED_MEMORY (16 * MIB)

/* Fingerprints hash this number in place of a `shuffle_window` of 0. */
enum { UNSET_WINDOW = 4096 };

/* What a shard of the mix has beside its inputs. */
typedef struct {
    division unplanned;
    const double *weights; /* that `bounds` were summed from, or NULL */
    double *bounds;        /* where each member's share of the turns ends */
    double *saved_weights; /* those of the cursor, for the rows after it that have been delivered */
    double room[];
} mixer;

static rf_status plan_members(input_set *set, const shard_share *share, rf_error *error)
{
    const mix_params *p = set->worker->of->params;
    mixer *m = set->extra;

    if (share->division_count > 1)
        return rfi_members_divide(set, share, error);
    m->unplanned = division_plain(share->told.count);
    if (share->told.shuffle) {
        m->unplanned.window_records = p->window ? p->window : INT32_MAX;
        m->unplanned.window_memory = divide_up(UNPLANNED_MEMORY, set->count);
    }
    for (size_t i = 0; i < set->count; i++)
        set->inputs[i].division = &m->unplanned;
    return RF_OK;
}

static rf_status open_shard(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    combiner *w = context;
    const mix_params *p = w->of->params;
    const shard_share *share = (const shard_share *)shard;
    const size_t count = w->of->count;
    input_set *set = rfi_members_new(w, shard, count, error);

    if (!set)
        return RF_ERR_MEMORY;

    mixer *m = set->extra = calloc(1, sizeof *m + 2 * count * sizeof(double));
    if (!m || plan_members(set, share, error) != RF_OK) {
        rfi_members_close(set);
        return rfi_error_no_memory(error);
    }
    m->bounds = m->room;
    m->saved_weights = memcpy(m->room + count, p->weights, count * sizeof(double));
    set->key =
        hash_pair(shard->shuffle ? epoch_key(shard->seed, shard->epoch, KEY_ORDER) : 0, shard->index % share->ranks);
    set->key += shard->index / share->ranks * SHARD_SPACING;
    for (member_input *input = set->inputs; input < set->inputs + count; input++) {
        input->shard.seed = hash_pair(shard->seed, input->member);
        input->strided = !set->eager;
    }
    *iterator = set;
    return RF_OK;
}

/* NULL if no source with any weight has anything left. */
static member_input *choose(input_set *set, const double *weights)
{
    mixer *m = set->extra;
    double total = 0;

    for (size_t i = 0; m->weights != weights && i < set->count; i++) {
        total += set->inputs[i].ended ? 0 : weights[i];
        m->bounds[i] = total;
    }
    m->weights = weights;
    total = m->bounds[set->count - 1];
    if (!(total > 0))
        return NULL;

    /* With 52 bits the product stays below the total, whichever way it is rounded. */
    const double point = (double)((set->key + set->step * HASH_GOLDEN) >> 12) * 0x1p-52 * total;
    size_t low = 0, high = set->count - 1;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (m->bounds[middle] > point)
            high = middle;
        else
            low = middle + 1;
    }
    return &set->inputs[low];
}

static rf_status next_of_repeated(input_set *set, member_input *input, rf_sample *rows, size_t row)
{
    for (;;) {
        const rf_status status = rfi_member_next(set, input, rows, row);

        if (status != RF_END)
            return status;
        if (!input->taken && input->dry_passes / 2 >= input->shard.count)
            return rf_sample_fail(rows, RF_ERR_ARGUMENT,
                                  "cannot mix: source %zu is empty, so it cannot be repeated; give it the weight 0",
                                  input->member);
        RETURN_ON_ERROR(rfi_member_restart(input, rows->error));
    }
}

static rf_status next_row(input_set *set, rf_sample *rows, size_t row)
{
    const combination *c = set->worker->of;
    const mix_params *p = c->params;
    mixer *m = set->extra;

    for (;;) {
        member_input *input = choose(set, rows->replaying ? m->saved_weights : p->weights);
        if (!input)
            return RF_END;

        const rf_status status =
            (p->until == RF_MIX_FOREVER ? next_of_repeated : rfi_member_next)(set, input, rows, row);
        if (status == RF_END && p->until == RF_MIX_ALL) {
            input->ended = true;
            m->weights = NULL;
            continue;
        }
        set->step++;
        if (status != RF_OK || c->defers)
            return status;
        return rfi_combination_label(c, input->member, rows);
    }
}

static rf_status next_batch(void *iterator, size_t *count, rf_sample *rows)
{
    const size_t room = *count;

    for (*count = 0; *count < room; ++*count)
        RETURN_ON_ERROR(next_row(iterator, rows, *count));
    return RF_OK;
}

/* A resume reads again the rows that were delivered after the cursor, and needs the weights that chose them. */
static rf_status tell(void *iterator, const void **cursor, size_t *size, rf_error *error)
{
    input_set *set = iterator;
    const mix_params *p = set->worker->of->params;

    RETURN_ON_ERROR(rfi_members_tell(set, error));
    if (!rfi_bytes_append(&set->cursor, p->weights, set->count * sizeof(double)))
        return rfi_error_no_memory(error);
    *cursor = set->cursor.data;
    *size = set->cursor.size;
    return RF_OK;
}

static rf_status seek(void *iterator, const void *cursor, size_t size, rf_error *error)
{
    input_set *set = iterator;
    mixer *m = set->extra;

    return rfi_members_seek(set, cursor, size, m->saved_weights, set->count * sizeof(double), error);
}

static rf_status take_weights(combination *c, const double *weights, rf_error *error)
{
    mix_params *p = c->params;
    double largest = 0;

    for (size_t i = 0; i < c->count; i++) {
        p->weights[i] = weights ? weights[i] : 1;
        if (!isfinite(p->weights[i]) || p->weights[i] < 0)
            return rfi_combination_refuse(c, RF_ERR_ARGUMENT, error,
                                          "the weight of source %zu is %g, and must be finite and 0 or more", i,
                                          p->weights[i]);
        largest = fmax(largest, p->weights[i]);
    }
    if (largest == 0)
        return rfi_combination_refuse(c, RF_ERR_ARGUMENT, error, "every weight is 0");
    for (size_t i = 0; i < c->count; i++)
        p->weights[i] /= largest;
    return RF_OK;
}

static rf_status check_ending(const combination *c, rf_mix_until until, rf_error *error)
{
    if ((unsigned)until > RF_MIX_FOREVER)
        return rfi_combination_refuse(c, RF_ERR_ARGUMENT, error,
                                      "`until` is %d, and must be RF_MIX_ALL, RF_MIX_FIRST or RF_MIX_FOREVER", until);
    for (size_t i = 0; until == RF_MIX_FOREVER && i < c->count; i++)
        if (!c->members[i].info->replayable)
            return rfi_combination_refuse(c, RF_ERR_UNSUPPORTED, error,
                                          "source %zu can be read only once, so it cannot be repeated", i);
    return RF_OK;
}

static rf_status add_label(combination *c, const char *name, rf_error *error)
{
    if (rfi_combination_find_field(c, name) < combination_field_count(c))
        return rfi_combination_refuse(c, RF_ERR_ARGUMENT, error,
                                      "the sources have a field `%s` already; give `label` another name", name);
    return rfi_combination_add_field(c, &(rf_field){.dtype = RF_INT32}, name, error);
}

/* Every shard draws on every source. The planner may go beyond this, by having shards share a source's parts. */
static uint64_t most_shards(const combination *c)
{
    uint64_t most = RF_UNLIMITED;

    for (const member *m = c->members; m < c->members + c->count; m++)
        most = min_u64(most, m->info->max_shards);
    return most;
}

static bool is_endless(const combination *c)
{
    const mix_params *p = c->params;
    bool any = false, all = true;

    for (size_t i = 0; i < c->count; i++) {
        const bool endless = c->members[i].source->base->endless;

        any |= endless && p->weights[i] > 0;
        all &= endless || p->weights[i] == 0;
    }
    return p->until == RF_MIX_FOREVER || (p->until == RF_MIX_ALL ? any : all);
}

rf_source *rf_source_mix(const rf_mix_spec *spec, rf_error *error)
{
    rf_mix_spec mix;

    if (rfi_sized_read(&mix, sizeof mix, spec, "rf_mix_spec", error) != RF_OK)
        return NULL;

    combination *c =
        rfi_combination_new("mix", mix.sources, mix.count, sizeof(mix_params) + mix.count * sizeof(double), error);
    if (!c)
        return NULL;

    mix_params *p = c->params;
    *p = (mix_params){.until = mix.until, .window = min_u64(mix.shuffle_window, INT32_MAX)};
    c->labelled = mix.label != NULL;
    c->hash = hash_pair(p->until, p->window ? p->window : UNSET_WINDOW);
    if (take_weights(c, mix.weights, error) != RF_OK || check_ending(c, mix.until, error) != RF_OK ||
        rfi_combination_share_fields(c, error) != RF_OK || (mix.label && add_label(c, mix.label, error) != RF_OK))
        return rfi_combination_abandon(c);

    const rf_iterable_spec own = {.max_shards = most_shards(c),
                                  .open = open_shard,
                                  .next_batch = next_batch,
                                  .tell = tell,
                                  .seek = seek,
                                  .close = rfi_members_close};
    const stream_traits traits = {.mixes = true, .endless = is_endless(c)};
    return rfi_combination_publish_iterable(c, own, traits, error);
}

rf_source *rfi_mix_over(const combination *mix, rf_source *const *sources, rf_error *error)
{
    const mix_params *p = mix->params;
    const rf_field *last = (const rf_field *)mix->fields.data + combination_field_count(mix) - 1;
    const rf_mix_spec spec = {.size = sizeof spec,
                              .sources = sources,
                              .count = mix->count,
                              .weights = p->weights,
                              .label = mix->labelled ? last->name : NULL,
                              .until = p->until,
                              .shuffle_window = p->window};

    return rf_source_mix(&spec, error);
}
