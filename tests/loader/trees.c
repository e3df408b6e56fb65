/*
 * Random trees of sources under random options, against the list of samples that each tree stands for. A failure names
 * its test's number, which is the seed. To try others: FIRST_SEED=1000 SEEDS=5000 tests/check_loader_trees
 */
#include "loader/random_job.h"

enum { USUAL_SEEDS = 30, MOST_RANKS = 6 };

/* ---- What an epoch should have --------------------------------------------------------------------------------- */

static item_list real_rows(trace t)
{
    item_list list = {0};
    size_t room = 1;

    for (size_t i = 0; i < t.count; i++)
        room += t.turns[i].real;
    list.items = test_memory(room * sizeof(item));
    for (const turn *batch = t.turns; batch < t.turns + t.count; batch++)
        for (size_t i = 0; i < batch->real; i++)
            list.items[list.count++].value = batch->rows[i].value;
    return list;
}

static int by_value(const void *first, const void *second)
{
    const item *a = first, *b = second;

    return (a->value > b->value) - (a->value < b->value);
}

static item_list sorted(item_list list)
{
    list = good_items(list);
    qsort(list.items, list.count, sizeof(item), by_value);
    return list;
}

static bool is_subsequence(item_list part, item_list whole)
{
    size_t found = 0;

    for (size_t i = 0; i < whole.count && found < part.count; i++)
        found += part.items[found].value == whole.items[i].value;
    return found == part.count;
}

static bool has_same_values(item_list a, item_list b)
{
    return a.count == b.count && is_subsequence(sorted(a), sorted(b));
}

static item_list those_among(item_list list, item_list others)
{
    item_list kept = good_items(list);

    others = sorted(others);
    for (item *it = kept.items; it < kept.items + kept.count; it++)
        it->bad = !bsearch(it, others.items, others.count, sizeof(item), by_value);
    return good_items(kept);
}

static void check_order(const job *j, item_list rows)
{
    const tree *t = &j->tree;

    /* A caller who asks for more `shards` of a mix than there are ranks gives a rank several readers of each member. */
    if (t->member_count && j->options.shards > (uint64_t)j->options.world_size)
        return;
    if (!t->member_count)
        expect(is_subsequence(rows, t->list));
    for (size_t i = 0; i < t->member_count; i++)
        expect(is_subsequence(those_among(rows, t->members[i]), t->members[i]));
}

/* Full batches, then perhaps a short one, then only padding. */
static void check_sizes(const job *j, trace epoch)
{
    const rf_options *o = &j->options;
    const turn *batch = epoch.turns;

    if (o->steps_per_epoch)
        expect(epoch.count == o->steps_per_epoch + 1);
    if (may_shorten_batches(&j->tree))
        return;
    while (batch->real == o->batch_size)
        batch++;
    if (batch->real && !o->drop_last)
        batch++;
    for (; !batch->end; batch++)
        expect(!batch->real && !o->uneven_ranks && !j->tree.endless);
}

/* `all` is an epoch of all ranks. */
static void check_samples(const job *j, item_list all)
{
    const rf_options *o = &j->options;
    const item_list good = good_items(j->tree.list);

    /* Such an epoch may have the end of one pass and the start of the next. */
    if (j->tree.endless || (o->shuffle && o->steps_per_epoch)) {
        expect(those_among(all, good).count == all.count);
        return;
    }
    expect(is_subsequence(sorted(all), sorted(good)));
    if (o->steps_per_epoch)
        return;
    if (!o->drop_last)
        expect(all.count == good.count);
    else if (o->world_size == 1 || o->uneven_ranks)
        expect(good.count - all.count < o->batch_size * (size_t)o->world_size);
}

START_TEST(an_epoch_is_the_trees_list_in_full_batches)
{
    const job *j = make_job(_i, 0, 300, true);
    rf_options o = j->options;
    trace epochs[MOST_RANKS][EPOCHS];

    for (o.rank = 0; o.rank < o.world_size; o.rank++)
        run_plainly(o.rank ? o : with_any_workers(o), epochs[o.rank]);
    for (size_t epoch = 0; epoch < EPOCHS; epoch++) {
        trace all = {0};

        for (int rank = 0; rank < o.world_size; rank++) {
            const trace own = epochs[rank][epoch];

            check_sizes(j, own);
            if (!o.shuffle && !j->tree.endless)
                check_order(j, real_rows(own));
            if (!o.uneven_ranks)
                expect(own.count == epochs[0][epoch].count);
            all = trace_join(all, own);
        }
        check_samples(j, real_rows(all));
    }
    release_held();
}
END_TEST

/* ---- What must not change the batches -------------------------------------------------------------------------- */

START_TEST(workers_kills_resumes_and_jumps_leave_the_batches_as_they_are)
{
    enum { LOADERS = 4, DISTURBANCES = 3 };
    const job *j = make_job(_i, 1, 300, true);
    rf_options o = j->options;
    trace expected[EPOCHS];
    size_t epoch = 0, step = 0;

    o.rank = (int)below((uint64_t)o.world_size);
    run_plainly(o, expected);
    for (int loaders = 0; loaders < LOADERS; loaders++) {
        rf_loader *loader = open_job(with_any_workers(o));

        for (int disturbances = 0; disturbances < DISTURBANCES; disturbances++) {
            if (one_in(2))
                kill_a_worker(loader);

            /* Naming the current epoch changes nothing in a loader that has just resumed. */
            if (disturbances && one_in(3)) {
                if (one_in(2))
                    set_epoch(loader, below(EPOCHS));
                epoch = one_in(2) ? (epoch + 1) % EPOCHS : below(EPOCHS);
                step = 0;
                set_epoch(loader, epoch);
            }
            for (uint64_t turns = 1 + below(expected[epoch].count); turns > 0; turns--) {
                expect(is_same_turn(take(loader), expected[epoch].turns[step]));
                if (++step < expected[epoch].count)
                    continue;
                step = 0;
                epoch = (epoch + 1) % EPOCHS;
                if (epoch == 0)
                    set_epoch(loader, 0);
            }
        }
        o.resume = saved_state(loader);
        rf_loader_close(loader);
        kill_in_callback(0);
    }
    release_held();
}
END_TEST

START_TEST(an_epoch_of_a_continuing_stream_begins_where_the_last_one_ended)
{
    job *j = make_job(_i, 2, 300, true);
    trace unbroken[EPOCHS];

    j->options.shuffle |= !j->tree.endless;
    j->options.uneven_ranks = false;
    j->options.steps_per_epoch = 1 + below(MOST_STEPS);
    j->options.rank = (int)below((uint64_t)j->options.world_size);

    rf_options o = j->options;
    const uint64_t steps = o.steps_per_epoch;
    o.steps_per_epoch *= EPOCHS;
    o.epochs = 1;
    run_plainly(o, unbroken);

    rf_loader *loader = open_job(with_any_workers(j->options));
    for (int jumps = 0; jumps < 2 * EPOCHS; jumps++) {
        const uint64_t epoch = below(EPOCHS);

        set_epoch(loader, epoch);
        for (uint64_t step = 0; step < steps; step++) {
            turn expected = unbroken->turns[epoch * steps + step];

            /* The data may have ended, and the long epoch is then padded where the short ones begin another pass. */
            if (expected.real < o.batch_size && !j->tree.endless)
                break;

            const turn found = take(loader);
            expect(found.size == expected.size && found.real == expected.real && found.epoch == epoch);
            for (size_t i = 0; i < found.size; i++)
                expect(found.rows[i].value == expected.rows[i].value);
        }
    }
    rf_loader_close(loader);
    release_held();
}
END_TEST

/* ---- Other world sizes ----------------------------------------------------------------------------------------- */

typedef struct {
    trace ranks[MOST_RANKS], all;
    const char *state; /* merged */
} leg;

/* Takes up to `steps` turns of the current epoch on each rank. */
static leg run_ranks(rf_options o, size_t steps)
{
    const char *states[MOST_RANKS];
    leg l = {0};

    for (o.rank = 0; o.rank < o.world_size; o.rank++) {
        rf_loader *loader = open_job(one_in(3) ? with_any_workers(o) : o);

        l.ranks[o.rank] = take_within_epoch(loader, steps);
        l.all = trace_join(l.all, l.ranks[o.rank]);
        states[o.rank] = saved_state(loader);
        rf_loader_close(loader);
    }
    l.state = merged_state(states, (size_t)o.world_size);
    return l;
}

static uint64_t shard_count(const char *state)
{
    const char *member = strstr(state, "\"shard_count\"");

    require(member);
    return strtoull(strpbrk(member, "0123456789"), NULL, 10);
}

static item_list global_batch(const leg *l, size_t step)
{
    trace all = {0};

    for (const trace *own = l->ranks; own < l->ranks + MOST_RANKS; own++)
        if (step < own->count)
            trace_add(&all, own->turns[step]);
    return real_rows(all);
}

/* The step that has the last row of the first shard to end. A row's id tells its shard. */
static size_t first_end_of_a_shard(const leg *l, uint64_t shards)
{
    size_t *last = test_memory(shards * sizeof *last), first = SIZE_MAX;

    for (const trace *own = l->ranks; own < l->ranks + MOST_RANKS; own++)
        for (size_t step = 0; step < own->count; step++)
            for (size_t i = 0; i < own->turns[step].real; i++)
                last[own->turns[step].rows[i].id % shards] = step;
    for (uint64_t shard = 0; shard < shards; shard++)
        first = min_u64(first, last[shard]);
    return first;
}

START_TEST(a_shuffled_job_has_the_same_global_batches_on_another_world_size)
{
    static const int world_sizes[] = {1, 2, 3, 4, 6};
    job *j = make_job(_i, 3, 600, false);
    const size_t global_size = 12 * (1 + below(3));

    j->options.shuffle = true;
    j->options.batch_size = global_size / (size_t)j->options.world_size;
    j->options.shards = one_in(2) ? 12 : 0;

    rf_options o = j->options;
    const leg unbroken = run_ranks(o, SIZE_MAX);
    const uint64_t shards = shard_count(unbroken.state);
    const size_t end = first_end_of_a_shard(&unbroken, shards), saved_at = below(end / 2 + 1);
    const leg head = run_ranks(o, saved_at);

    do
        o.world_size = world_sizes[below(COUNT_OF(world_sizes))];
    while (shards % (uint64_t)o.world_size != 0);
    o.batch_size = global_size / (size_t)o.world_size;
    o.resume = head.state;

    const leg tail = run_ranks(o, SIZE_MAX);
    for (size_t step = saved_at; step < end; step++)
        expect(has_same_values(global_batch(&tail, step - saved_at), global_batch(&unbroken, step)));
    check_samples(j, real_rows(trace_join(head.all, tail.all)));
    release_held();
}
END_TEST

START_TEST(any_world_size_and_batch_size_go_on_with_each_sample_once)
{
    const job *j = make_job(_i, 4, 200, false);
    rf_options o = j->options;

    o.epochs = 0;
    for (uint64_t epoch = 0; epoch < 2; epoch++) {
        trace all = {0};

        /* The epoch is over once every rank has had its end. */
        for (int legs = 0, ends = 0; ends < o.world_size; legs++) {
            if (o.resume) {
                o.world_size = 1 + (int)below(min_u64(shard_count(o.resume), MOST_RANKS));
                o.batch_size = 1 + below(20);
            }

            const leg l = run_ranks(o, legs < 2 ? below(6) : SIZE_MAX);
            ends = 0;
            for (size_t i = 0; i < l.all.count; i++) {
                expect(l.all.turns[i].epoch == epoch);
                ends += l.all.turns[i].end;
            }
            all = trace_join(all, l.all);
            o.resume = l.state;
        }
        check_samples(j, real_rows(all));
    }
    release_held();
}
END_TEST

START_TEST(a_mix_resumed_under_other_weights_again_and_again_gives_each_sample_once)
{
    enum { LEGS = 5 };
    job *j = make_job(_i, 5, 1, false);
    trace all = {0};

    close_tree(j->tree);
    j->tree = random_mix(200, false);
    j->options.uneven_ranks = true;

    rf_options o = j->options;
    for (o.rank = 0; o.rank < o.world_size; o.rank++) {
        trace own = {0};

        o.resume = NULL;
        for (int legs = 1; !own.count || !own.turns[own.count - 1].end; legs++) {
            /* The ranks begin with the same weights, since the plan may depend on them. */
            seed_choices((uint64_t)_i * 100 + (uint64_t)legs);
            reweigh(&j->tree);

            rf_loader *loader = open_job(with_any_workers(o));
            if (one_in(3))
                kill_a_worker(loader);
            own = trace_join(own, take_within_epoch(loader, legs < LEGS ? below(5) : SIZE_MAX));
            o.resume = saved_state(loader);
            rf_loader_close(loader);
            kill_in_callback(0);
        }
        if (!o.shuffle)
            check_order(j, real_rows(own));
        all = trace_join(all, own);
    }
    check_samples(j, real_rows(all));
    release_held();
}
END_TEST

static int number_from(const char *variable, int usual)
{
    const char *text = getenv(variable);

    return text ? (int)strtol(text, NULL, 10) : usual;
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("trees");
    TCase *tests = add_case(suite, "trees");
    const int first = number_from("FIRST_SEED", 0), end = first + number_from("SEEDS", seed_count(USUAL_SEEDS));

    tcase_add_loop_test(tests, an_epoch_is_the_trees_list_in_full_batches, first, end);
    tcase_add_loop_test(tests, workers_kills_resumes_and_jumps_leave_the_batches_as_they_are, first, end);
    tcase_add_loop_test(tests, an_epoch_of_a_continuing_stream_begins_where_the_last_one_ended, first, end);
    tcase_add_loop_test(tests, a_shuffled_job_has_the_same_global_batches_on_another_world_size, first, end);
    tcase_add_loop_test(tests, any_world_size_and_batch_size_go_on_with_each_sample_once, first, end);
    tcase_add_loop_test(tests, a_mix_resumed_under_other_weights_again_and_again_gives_each_sample_once, first, end);
    return suite;
}
