/* Sources interleaved by weight: checking what was asked for, and building the source. mix_shard.c reads it. */
#include "graph/mix.h"

#include <math.h>
#include <string.h>
#include <xxhash.h>

#include "base/error.h"
#include "base/number.h"
#include "base/sized.h"
#include "base/type.h"
#include "graph/filter.h"
#include "graph/mix_tree.h"

ASSERT_ENDS_WITH(rf_mix_spec, field);

/* Fingerprints hash this number in place of a `shuffle_window` of 0. */
enum { UNSET_WINDOW = 4096 };

size_t rfi_mix_find_member(const combination *mix, uint64_t key, size_t guess)
{
    size_t index = 0;

    if (guess < mix->count && mix->members[guess].key == key)
        return guess;
    while (index < mix->count && mix->members[index].key != key)
        index++;
    return index;
}

static int compare_keys(const void *a, const void *b)
{
    return compare_u64(&((const keyed_weight *)a)->key, &((const keyed_weight *)b)->key);
}

/* In the order of the keys, so that the order in which named sources are given has no effect on the turns. */
static void list_shares(combination *c)
{
    mix_params *p = c->params;

    for (size_t i = 0; i < c->count; i++)
        if (p->weights[i] > 0)
            p->shares[p->share_count++] = (keyed_weight){c->members[i].key, p->weights[i]};
    qsort(p->shares, p->share_count, sizeof *p->shares, compare_keys);
}

static rf_status take_weights(combination *c, const double *weights, rf_error *error)
{
    mix_params *p = c->params;
    double largest = 0;

    for (size_t i = 0; i < c->count; i++) {
        p->weights[i] = weights ? weights[i] : 1;
        if (!isfinite(p->weights[i]) || p->weights[i] < 0)
            return rfi_combination_refuse(c, RF_ERR_ARGUMENT, error,
                                          "the weight of %s is %g, and must be finite and 0 or more",
                                          rfi_member_title(c, i).text, p->weights[i]);
        largest = fmax(largest, p->weights[i]);
    }
    if (largest == 0)
        return rfi_combination_refuse(c, RF_ERR_ARGUMENT, error, "every weight is 0");
    for (size_t i = 0; i < c->count; i++)
        p->weights[i] /= largest;
    p->weighted = weights != NULL;
    list_shares(c);
    return RF_OK;
}

/* Whether repeating the source would repeat whole passes of a mix, whose shares would then be its members' sizes. */
static bool would_lose_weights(const rf_source *source) /* NOLINT(misc-no-recursion): as deep as the mixes nest */
{
    const combination *mix = rfi_tree_mix(source);
    const mix_params *p = mix ? mix->params : NULL;

    if (!mix || p->until != RF_MIX_ALL)
        return false;
    for (size_t i = 0; i < mix->count; i++)
        if (would_lose_weights(mix->members[i].source))
            return true;
    return p->weighted && p->share_count > 1;
}

static rf_status check_repeatable(const combination *c, size_t index, rf_error *error)
{
    if (!c->members[index].info->replayable)
        return rfi_combination_refuse(c, RF_ERR_UNSUPPORTED, error,
                                      "%s can be read only once, so it cannot be repeated",
                                      rfi_member_title(c, index).text);
    if (would_lose_weights(c->members[index].source))
        return rfi_combination_refuse(c, RF_ERR_ARGUMENT, error,
                                      "%s has a mix that reads all of its sources in each pass, so its weights would "
                                      "not hold; give that mix until=\"forever\" too, or no weights",
                                      rfi_member_title(c, index).text);
    return RF_OK;
}

static rf_status check_ending(const combination *c, rf_mix_until until, rf_error *error)
{
    if ((unsigned)until > RF_MIX_FOREVER)
        return rfi_combination_refuse(c, RF_ERR_ARGUMENT, error,
                                      "`until` is %d, and must be RF_MIX_ALL, RF_MIX_FIRST or RF_MIX_FOREVER", until);
    for (size_t i = 0; until == RF_MIX_FOREVER && i < c->count; i++)
        RETURN_ON_ERROR(check_repeatable(c, i, error));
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

static bool is_list_of_integers(const rf_field *field)
{
    return dtype_is_integer(field->dtype) && field->ndim == 1;
}

static rf_status find_named_tokens(combination *c, const char *name, rf_error *error)
{
    mix_params *p = c->params;

    p->field = rfi_combination_find_field(c, name);
    if (p->field == combination_field_count(c))
        return rfi_combination_refuse(c, RF_ERR_ARGUMENT, error, "`field` is `%s`, which the sources do not have",
                                      name);
    if (!is_list_of_integers(combination_field(c, p->field)))
        return rfi_combination_refuse(c, RF_ERR_ARGUMENT, error,
                                      "weights by tokens need a list of integers, but `%s` is %s with %d dimensions; "
                                      "tokenize each source before the mix, or name another `field`",
                                      name, rf_dtype_name(combination_field(c, p->field)->dtype),
                                      combination_field(c, p->field)->ndim);
    return RF_OK;
}

static rf_status find_tokens(combination *c, const char *name, rf_error *error)
{
    static const char *const usual[] = {"tokens", "input_ids"};
    const size_t count = combination_field_count(c);

    for (size_t i = 0; !name && i < COUNT_OF(usual); i++)
        if (rfi_combination_find_field(c, usual[i]) < count)
            name = usual[i];
    if (name)
        return find_named_tokens(c, name, error);
    for (size_t i = 0; i < count; i++) {
        if (!is_list_of_integers(combination_field(c, i)))
            continue;
        if (name)
            return rfi_combination_refuse(c, RF_ERR_ARGUMENT, error,
                                          "the tokens could be in `%s` or in `%s`; name one with `field`", name,
                                          combination_field(c, i)->name);
        name = combination_field(c, i)->name;
    }
    if (!name)
        return rfi_combination_refuse(c, RF_ERR_ARGUMENT, error,
                                      "weights by tokens need a field that is a list of integers, and the sources have "
                                      "none; tokenize each source before the mix");
    return find_named_tokens(c, name, error);
}

static rf_status take_unit(combination *c, const rf_mix_spec *spec, rf_error *error)
{
    mix_params *p = c->params;

    if ((unsigned)spec->by > RF_MIX_BY_TOKENS)
        return rfi_combination_refuse(c, RF_ERR_ARGUMENT, error,
                                      "`by` is %d, and must be RF_MIX_BY_SAMPLES or RF_MIX_BY_TOKENS", spec->by);
    if (spec->by == RF_MIX_BY_SAMPLES && spec->field)
        return rfi_combination_refuse(c, RF_ERR_ARGUMENT, error,
                                      "`field` names the tokens to count, so it needs `by` set to tokens");
    if (spec->by == RF_MIX_BY_SAMPLES)
        return RF_OK;
    RETURN_ON_ERROR(find_tokens(c, spec->field, error));

    const char *name = combination_field(c, p->field)->name;
    p->by_tokens = true;
    c->hash = hash_pair(c->hash, XXH3_64bits(name, strlen(name)));
    return RF_OK;
}

/* What a loader's identity would hold of each source. The lengths of its parts are checked with its division. */
static rf_status identify_members(combination *c, rf_error *error)
{
    mix_params *p = c->params;

    for (size_t i = 0; i < c->count; i++) {
        const rf_source_info *info = c->members[i].info;
        const uint64_t shape[] = {info->length, info->parts, info->iterable};
        const uint64_t hash = XXH3_64bits(info->fingerprint, strlen(info->fingerprint));

        p->identities[i] = XXH3_64bits_withSeed(shape, sizeof shape, hash);
        if (rfi_mixes_have_names(c->members[i].source))
            continue;

        char *fields = rfi_schema_text(source_saved_fields(c->members[i].source));
        if (!fields)
            return rfi_error_no_memory(error);
        p->identities[i] = XXH3_64bits_withSeed(fields, strlen(fields), p->identities[i]);
        free(fields);
    }
    return RF_OK;
}

static rf_status configure(combination *c, const rf_mix_spec *spec, rf_error *error)
{
    mix_params *p = c->params;

    p->until = spec->until;
    p->window = min_u64(spec->shuffle_window, INT32_MAX);
    p->identities = (uint64_t *)(p->weights + c->count);
    p->shares = (keyed_weight *)(p->identities + c->count);
    c->labelled = spec->label != NULL;
    c->hash = hash_pair(p->until, p->window ? p->window : UNSET_WINDOW);
    RETURN_ON_ERROR(take_weights(c, spec->weights, error));
    RETURN_ON_ERROR(check_ending(c, spec->until, error));
    RETURN_ON_ERROR(rfi_combination_share_fields(c, error));
    RETURN_ON_ERROR(take_unit(c, spec, error));
    if (spec->names)
        RETURN_ON_ERROR(identify_members(c, error));
    return spec->label ? add_label(c, spec->label, error) : RF_OK;
}

/*
 * To count a member's tokens, the mix needs its transforms to have run. Whether an inner mix has any depends on its own
 * members, which a resume may change.
 */
static rf_status materialize_members(combination *c, rf_error *error)
{
    for (member *m = c->members; m < c->members + c->count; m++) {
        if (!m->source->transforms && !source_mix(m->source))
            continue;

        rf_source *whole = rfi_source_materialize(m->source, error);
        if (!whole)
            return error->status;
        rf_source_close(m->source);
        m->source = whole;
        m->info = rf_source_describe(whole);
    }
    return RF_OK;
}

/* A member that has no end decides that of the mix, unless it is never read or another ends the mix. */
static bool is_endless(const combination *c)
{
    const mix_params *p = c->params;
    bool any = false, all = true;

    for (size_t i = 0; i < c->count; i++) {
        if (p->weights[i] == 0)
            continue;
        any |= c->members[i].source->base->endless;
        all &= c->members[i].source->base->endless;
    }
    return p->until == RF_MIX_FOREVER || (p->until == RF_MIX_ALL ? any : all);
}

static rf_source *mix_over(const rf_source *base, rf_source *const *sources, rf_error *error)
{
    const combination *mix = base->combination;
    const mix_params *p = mix->params;
    const char **names = calloc(mix->count, sizeof *names);

    if (!names) {
        rfi_error_no_memory(error);
        return NULL;
    }
    for (size_t i = 0; i < mix->count; i++)
        names[i] = mix->members[i].name;

    const rf_mix_spec spec = {.size = sizeof spec,
                              .sources = sources,
                              .count = mix->count,
                              .weights = p->weighted ? p->weights : NULL,
                              .label =
                                  mix->labelled ? combination_field(mix, combination_field_count(mix) - 1)->name : NULL,
                              .until = p->until,
                              .shuffle_window = p->window,
                              .names = *names ? names : NULL,
                              .by = p->by_tokens ? RF_MIX_BY_TOKENS : RF_MIX_BY_SAMPLES,
                              .field = p->by_tokens ? combination_field(mix, p->field)->name : NULL};
    rf_source *made = rf_source_mix(&spec, error);
    free(names);
    return made;
}

static rf_source *build(const rf_mix_spec *spec, rf_error *error)
{
    const size_t size = sizeof(mix_params) + spec->count * (sizeof(double) + sizeof(uint64_t) + sizeof(keyed_weight));
    combination *c = rfi_combination_new_named("mix", spec->sources, spec->names, spec->count, size, error);

    if (!c)
        return NULL;
    if (spec->by == RF_MIX_BY_TOKENS && materialize_members(c, error) != RF_OK)
        return rfi_combination_abandon(c);
    if (configure(c, spec, error) != RF_OK)
        return rfi_combination_abandon(c);
    c->over = mix_over;

    rf_iterable_spec own = rfi_mix_shard_spec();
    own.max_shards = most_shards(c);
    return rfi_combination_publish_iterable(c, own, (stream_traits){.mixes = true, .endless = is_endless(c)}, error);
}

rf_source *rf_source_mix(const rf_mix_spec *spec, rf_error *error)
{
    rf_mix_spec own;
    rf_error reason;

    if (rfi_sized_read(&own, sizeof own, spec, "rf_mix_spec", error) != RF_OK)
        return NULL;

    rf_source *made = build(&own, &reason);
    if (!made)
        rfi_error_copy(error, &reason);
    return made;
}
