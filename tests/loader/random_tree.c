#include "loader/random_tree.h"

#include <inttypes.h>

#include "base/hash.h"
#include "loader/random_leaf.h"

static rf_error error;

static bool is_stream(tree t)
{
    return rf_source_describe(t.source)->iterable;
}

/* Puts a source that was made of the tree's in its place. */
static tree wrapped(tree t, rf_source *source, const char *name, item_list list)
{
    rf_source_close(t.source);
    t.source = source;
    t.text = printed("%s(%s)", name, t.text);
    t.list = list;
    require_msg(source, "%s: %s", t.text, error.message);
    return t;
}

static bool is_failed(uint64_t value, uint64_t every)
{
    return every && value % ONE_TRANSFORM % every == 0;
}

static rf_status mark(void *context, const rf_sample *in, rf_sample *out)
{
    uint64_t *value = rf_sample_data(out, ID);

    (void)in;
    count_call();
    if (is_failed(*value, *(const uint64_t *)context))
        return rf_sample_fail(out, RF_ERR_SAMPLE, "fails on purpose");
    *value = (*value + ONE_TRANSFORM) ^ (rf_sample_random(out) % (1 << 20) * ONE_DRAW);
    return RF_OK;
}

static item_list marked(item_list list, uint64_t every)
{
    list = joined(list, new_list(0));
    for (item *it = list.items; it < list.items + list.count; it++)
        *it = (item){.value = it->value + ONE_TRANSFORM, .bad = it->bad || is_failed(it->value, every)};
    return list;
}

static tree transform_of(tree t)
{
    uint64_t *every = test_memory(sizeof *every);
    const rf_transform_spec spec = {.size = sizeof spec, .context = every, .transform = mark};

    *every = one_in(4) ? 2 + below(12) : 0;
    t.fails_late |= *every != 0;
    t.transforms = true;
    for (size_t i = 0; i < t.member_count; i++)
        t.members[i] = marked(t.members[i], *every);
    return wrapped(t, rf_source_transform(t.source, &spec, &error), *every ? "failing_transform" : "transform",
                   marked(t.list, *every));
}

static void inherit_traits(tree *t, const tree *member)
{
    t->fails_late |= member->fails_late;
    t->transforms |= member->transforms;
    t->has_bad_index |= member->has_bad_index;
    t->lacks_bad |= member->lacks_bad;
}

static tree concat_of(tree a, tree b)
{
    rf_source *source = rf_source_concat((rf_source *[]){a.source, b.source}, 2, &error);

    rf_source_close(b.source);
    a.text = printed("%s, %s", a.text, b.text);
    inherit_traits(&a, &b);
    return wrapped(a, source, "concat", joined(a.list, b.list));
}

static tree range_of(tree t)
{
    const uint64_t start = below(t.list.count / 3 + 1);
    const uint64_t stop = one_in(2) ? RF_UNLIMITED : t.list.count - below(t.list.count / 3 + 1);
    const uint64_t step = 1 + below(3);
    item_list list = new_list(t.list.count);

    for (uint64_t i = start; i < min_u64(stop, t.list.count); i += step)
        list.items[list.count++] = t.list.items[i];
    return wrapped(t, rf_source_range(t.source, start, stop, step, &error), "range", list);
}

static tree subset_of(tree t)
{
    uint64_t *indices = test_memory((t.list.count + 1) * sizeof *indices);
    item_list list = new_list(t.list.count);

    for (uint64_t i = t.list.count; i-- > 0;) {
        if (one_in(4))
            continue;
        indices[list.count] = i;
        list.items[list.count++] = t.list.items[i];
    }
    return wrapped(t, rf_source_subset(t.source, indices, list.count, &error), "subset", list);
}

static item_list read_plainly(rf_source *source)
{
    const rf_options options = {.batch_size = 64, .on_error = RF_ON_ERROR_SKIP, .max_skipped = RF_UNLIMITED};
    rf_loader *loader = open_source(rf_source_retain(source), options);
    item_list list = new_list(samples_in_leaves());
    rf_batch *batch;
    rf_status status;

    while ((status = rf_loader_next(loader, &batch, &error)) == RF_OK) {
        const turn t = read_tree_batch(batch);

        require(list.count + t.size <= samples_in_leaves());
        for (size_t i = 0; i < t.size; i++)
            list.items[list.count++].value = t.rows[i].value;
        rf_batch_release(batch);
    }
    require_msg(status == RF_END, "%s", error.message);
    rf_loader_close(loader);
    return list;
}

/* Which side a sample is on is the library's choice. So the list is read, and checked against the other side. */
static tree split_of(tree t)
{
    const uint64_t seed = below(1000);
    rf_source *kept = rf_source_split(t.source, 0, 0.7, seed, &error);
    rf_source *rest = rf_source_split(t.source, 0.7, 1, seed, &error);

    require_msg(kept && rest, "%s", error.message);

    const item_list list = read_plainly(kept), both = joined(list, read_plainly(rest)), good = good_items(t.list);
    uint64_t difference = 0;
    require_msg(both.count == good.count, "the sides of %s have %zu of %zu", t.text, both.count, good.count);
    for (size_t i = 0; i < good.count; i++)
        difference += hash_mix(both.items[i].value) - hash_mix(good.items[i].value);
    require_msg(!difference, "the sides of %s have other samples than it", t.text);
    rf_source_close(rest);
    t.lacks_bad |= good.count < t.list.count;
    return wrapped(t, kept, "split", list);
}

static rf_status drop_twin(void *context, const rf_sample *in, rf_sample *out)
{
    const uint64_t *value = rf_sample_value(in, ID, NULL), *twin = rf_sample_value(in, TWIN, NULL);

    (void)context;
    if (*value % ONE_DRAW != *twin)
        return rf_sample_fail(out, RF_ERR_SOURCE, "%" PRIu64 " is zipped with %" PRIu64, *value % ONE_DRAW, *twin);
    rf_sample_copy(out, ID, in, ID);
    return rf_sample_copy(out, FILLING, in, FILLING);
}

/* Beside a source of the values that it should have, which a transform compares and takes away again. */
static tree zip_of(tree t)
{
    const tree twin = callback_leaf(t.list, one_in(2), true);
    const rf_transform_spec spec = {
        .fields = leaf_fields, .field_count = COUNT_OF(leaf_fields), .transform = drop_twin};
    rf_source *zipped = rf_source_zip((rf_source *[]){t.source, twin.source}, NULL, 2, &error);

    require_msg(zipped, "%s: %s", t.text, error.message);
    rf_source_close(twin.source);
    t.transforms = true;
    t.text = printed("%s, %s", t.text, twin.text);
    return wrapped(t, transformed_source(zipped, spec), "zip", t.list);
}

static tree random_branch(uint64_t scale, uint64_t depth) /* NOLINT(misc-no-recursion): `depth` bounds it */
{
    if (!depth)
        return random_leaf(scale, one_in(4));

    const tree t = random_branch(scale, depth - 1);
    switch (below(7)) {
    case 0:
        return transform_of(t);
    case 1:
        return split_of(t);
    case 2:
        return t.lacks_bad ? t : zip_of(t);
    case 3:
        if (t.lacks_bad)
            return t;
        return is_stream(t) || one_in(2) ? range_of(t) : subset_of(t);
    default:
        return concat_of(t, random_branch(scale, below(depth)));
    }
}

void reweigh(tree *mix)
{
    double weights[MOST_MEMBERS];
    const rf_mix_spec spec = {.size = sizeof spec,
                              .sources = mix->member_sources,
                              .count = mix->member_count,
                              .weights = weights,
                              .until = mix->endless ? RF_MIX_FOREVER : RF_MIX_ALL};

    for (size_t i = 0; i < mix->member_count; i++)
        weights[i] = (double)(1 + below(5));
    rf_source_close(mix->source);
    mix->source = rf_source_mix(&spec, &error);
    require_msg(mix->source, "%s: %s", mix->text, error.message);
}

tree random_mix(uint64_t scale, bool endless)
{
    tree mix = {.text = endless ? "forever" : "all", .list = new_list(0), .member_count = 1 + below(MOST_MEMBERS)};

    mix.endless = endless;
    for (size_t i = 0; i < mix.member_count; i++) {
        const tree member = random_branch(scale, below(3));

        mix.member_sources[i] = member.source;
        mix.members[i] = member.list;
        mix.list = joined(mix.list, member.list);
        mix.text = printed("%s, %s", mix.text, member.text);
        inherit_traits(&mix, &member);
        mix.endless &= good_items(member.list).count > 0;
    }
    mix.text = printed("mix(%s)", mix.text);
    reweigh(&mix);
    return mix;
}

tree random_tree(uint64_t scale, bool may_be_endless)
{
    prepare_leaves();
    if (one_in(3)) {
        const tree mix = random_mix(scale, may_be_endless && one_in(2));
        return one_in(4) ? transform_of(mix) : mix;
    }

    const tree t = random_branch(scale, below(4));
    return is_stream(t) ? t : concat_of(t, random_leaf(scale, false));
}

void close_tree(tree t)
{
    rf_source_close(t.source);
    for (size_t i = 0; i < t.member_count; i++)
        rf_source_close(t.member_sources[i]);
}
