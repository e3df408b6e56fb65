/*
 * Sources interleaved by weight.
 *
 * Whose turn it is follows from the step alone: multiples of the golden ratio, modulo 1, cover any interval about as
 * evenly as can be, so every batch is close to the weights. No source is read ahead of its turn, and each is shuffled
 * by itself, before the mixing. A cursor therefore means the same under any weights. That is also why the mix makes
 * its own batches: the loader's shuffle windows and merged tails are read again on a resume, and would come out
 * differently.
 */
#include <math.h>

#include "base/error.h"
#include "base/number.h"
#include "base/sized.h"
#include "graph/input.h"
#include "plan/keys.h"

ASSERT_ENDS_WITH(rf_mix_spec, shuffle_window);

enum { DEFAULT_WINDOW = 4096 };
#define ALL_WINDOWS_BYTES (16 * MIB) /* in one shard */
#define LEAST_WINDOW_BYTES MIB

typedef struct {
    rf_mix_until until;
    bool labelled;
    size_t window;
    double weights[]; /* the largest is 1, so that their sum is finite */
} params;

static rf_status open_shard(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    combiner *w = context;
    const params *p = w->of->params;
    input_set *set = *iterator = rfi_inputs_new(w, shard, w->of->count, error);

    if (!set)
        return RF_ERR_MEMORY;
    set->key = hash_pair(shard->shuffle ? epoch_key(shard->seed, shard->epoch, KEY_ORDER) : 0, shard->index);
    for (member_input *f = set->inputs; f < set->inputs + set->count; f++) {
        f->share.seed = hash_pair(shard->seed, f->member);
        f->window_samples = p->window;
        f->window_bytes = max_u64(ALL_WINDOWS_BYTES / set->count, LEAST_WINDOW_BYTES);
    }
    return RF_OK;
}

/* NULL if no source with any weight has anything left. */
static member_input *choose(input_set *set, const double *weights)
{
    member_input *chosen = NULL;
    double total = 0;

    for (size_t i = 0; i < set->count; i++)
        total += set->inputs[i].ended ? 0 : weights[i];

    double point = (double)((set->key + set->step * HASH_GOLDEN) >> 11) * 0x1p-53 * total;
    for (size_t i = 0; i < set->count && point >= 0; i++) {
        if (!set->inputs[i].ended && weights[i] > 0) {
            chosen = &set->inputs[i];
            point -= weights[i];
        }
    }
    return chosen;
}

static rf_status next_of_repeated(input_set *set, member_input *f, rf_sample *rows, size_t row)
{
    rf_status status;

    while ((status = rfi_input_next(set, f, rows, row)) == RF_END) {
        if (!f->taken && f->dry_passes >= f->share.count)
            return rf_sample_fail(rows, RF_ERR_ARGUMENT,
                                  "cannot mix: source %zu is empty, so it cannot be repeated; give it the weight 0",
                                  f->member);
        rfi_input_restart(f);
    }
    return status;
}

static rf_status next_row(input_set *set, rf_sample *rows, size_t row)
{
    const params *p = set->worker->of->params;

    for (member_input *f; (f = choose(set, p->weights)); f->ended = true) {
        const rf_status status = (p->until == RF_MIX_FOREVER ? next_of_repeated : rfi_input_next)(set, f, rows, row);
        if (status == RF_END && p->until == RF_MIX_ALL)
            continue;
        set->step++;
        if (status != RF_OK || !p->labelled)
            return status;
        return rf_sample_write(rows, combination_field_count(set->worker->of) - 1, &(int32_t){(int32_t)f->member},
                               sizeof(int32_t));
    }
    return RF_END;
}

static rf_status next_batch(void *iterator, size_t *count, rf_sample *rows)
{
    const size_t room = *count;
    rf_status status = RF_OK;

    for (*count = 0; *count < room && (status = next_row(iterator, rows, *count)) == RF_OK;)
        ++*count;
    return status;
}

static rf_status take_weights(combination *c, const double *weights, rf_error *error)
{
    params *p = c->params;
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

/* Every shard draws on every source. */
static uint64_t most_shards(const combination *c)
{
    uint64_t most = RF_UNLIMITED;

    for (const member *m = c->members; m < c->members + c->count; m++)
        most = min_u64(most, m->info->max_shards);
    return most;
}

rf_source *rf_source_mix(const rf_mix_spec *spec, rf_error *error)
{
    rf_mix_spec mix;

    if (rfi_sized_read(&mix, sizeof mix, spec, "rf_mix_spec", error) != RF_OK)
        return NULL;

    combination *c =
        rfi_combination_new("mix", mix.sources, mix.count, sizeof(params) + mix.count * sizeof(double), error);
    if (!c)
        return NULL;

    params *p = c->params;
    *p = (params){mix.until, mix.label != NULL,
                  mix.shuffle_window ? min_u64(mix.shuffle_window, INT32_MAX) : DEFAULT_WINDOW};
    c->hash = hash_pair(p->until, p->window);
    if (take_weights(c, mix.weights, error) != RF_OK || check_ending(c, mix.until, error) != RF_OK ||
        rfi_combination_share_fields(c, error) != RF_OK || (mix.label && add_label(c, mix.label, error) != RF_OK))
        return rfi_combination_abandon(c);

    const rf_iterable_spec own = {
        .max_shards = most_shards(c), .whole_batches = true, .open = open_shard, .next_batch = next_batch};
    return rfi_combination_publish_iterable(c, rfi_inputs_spec(own), error);
}
