/*
 * Random pipelines over a named mix, resumed again and again with other weights and members. SEEDS and FIRST_SEED in
 * the environment choose how many are tried.
 */
#include <signal.h>

#include "base/hash.h"
#include "mix/corpus.h"

enum { USUAL_SEEDS = 40, LEGS = 6, MOST_RANKS = 3 };
enum { FILTERED_BENEATH = 5, FILTERED_BETWEEN = 7, FILTERED_ABOVE = 11 }; /* every nth document is left out there */
enum { INNER = 3 };                                                       /* the corpora that may be in an inner mix */

typedef enum { NOTHING, COPY, FILTER, HALVES, PACK, FILTER_AND_PACK, POOL } stages;

/* What stays the same over a job. */
typedef struct {
    corpus corpora[CORPORA];
    stages beneath[CORPORA], between, above;
    bool nested;
    rf_mix_by by, inner_by;
    rf_mix_until until, inner_until;
    rf_options options;
} job;

/* What one run has of the corpora. The first is never dropped, and has a weight. */
typedef struct {
    bool present[CORPORA];
    double weights[CORPORA], inner_weight;
    unsigned rotation; /* of the order that they are given in */
} recipe;

static const char *const names[CORPORA] = {"web", "code", "books", "math", "chat"};
static uint64_t random_state;

static unsigned below(unsigned bound)
{
    return (unsigned)(hash_mix(random_state += HASH_GOLDEN) % bound);
}

static job random_job(int seed, unsigned least_documents)
{
    job j = {0};

    random_state = hash_mix((uint64_t)seed);
    for (unsigned i = 0; i < CORPORA; i++) {
        j.corpora[i] = (corpus){.number = i, .fingerprint = names[i]};
        j.corpora[i].documents = least_documents + below(least_documents);
        j.corpora[i].longest = 3 + below(10);
        j.corpora[i].parts = below(3) ? 1 + below(12) : 0;
        j.corpora[i].bad_every = below(2) * 13;
        j.beneath[i] = below(FILTER + 1);
    }
    j.nested = !below(3);
    j.between = below(FILTER + 1);
    j.above = below(POOL + 1);
    j.by = below(2);
    j.inner_by = below(2);
    j.options = (rf_options){
        .seed = (uint64_t)seed, .uneven_ranks = true, .on_error = RF_ON_ERROR_SKIP, .max_skipped = RF_UNLIMITED};
    j.options.batch_size = 1 + below(6);
    j.options.shuffle = below(2);
    j.options.shuffle_window = j.options.shuffle ? below(3) * 11 : 0;
    return j;
}

static recipe random_recipe(void)
{
    recipe r = {.rotation = below(CORPORA)};

    r.inner_weight = 1 + below(3);
    for (unsigned i = 0; i < CORPORA; i++) {
        r.present[i] = i == 0 || below(4);
        r.weights[i] = below(4) + (i == 0);
    }
    return r;
}

static rf_source *with_stages(rf_source *source, stages which, unsigned nth)
{
    if (which == FILTER || which == FILTER_AND_PACK)
        source = without_every(source, nth);
    if (which == PACK || which == FILTER_AND_PACK)
        return packed(source, "{\"length\": 16, \"cut\": \"anywhere\", \"pool_tokens\": 100}");
    if (which == POOL)
        return packed(source, "{\"length\": 16, \"cut\": \"never\", \"pool_tokens\": 100}");
    if (which == HALVES)
        return in_halves(source);
    return which == COPY ? copied(source) : source;
}

/* A mix of the corpora from `first` up to `end`, and of `inner` unless that is NULL. */
static rf_source *mix_of(const job *j, const recipe *r, unsigned first, unsigned end, rf_source *inner,
                         rf_mix_spec spec)
{
    rf_source *sources[CORPORA + 1] = {inner};
    const char *given[CORPORA + 1] = {"inner"};
    double weights[CORPORA + 1] = {r->inner_weight};

    spec.count = inner != NULL;
    for (unsigned n = 0; n < CORPORA; n++) {
        const unsigned i = (n + r->rotation) % CORPORA;

        if (i < first || i >= end || !r->present[i])
            continue;
        sources[spec.count] = with_stages(corpus_source(j->corpora[i]), j->beneath[i], FILTERED_BENEATH);
        given[spec.count] = names[i];
        weights[spec.count++] = r->weights[i];
    }
    spec.sources = sources;
    spec.names = given;
    spec.weights = weights;
    return mixed(spec);
}

static rf_source *pipeline(const job *j, const recipe *r)
{
    rf_source *inner = NULL;

    if (j->nested) {
        inner = mix_of(j, r, 0, INNER, NULL, (rf_mix_spec){.by = j->inner_by, .until = j->inner_until});
        inner = with_stages(inner, j->between, FILTERED_BETWEEN);
    }

    const rf_mix_spec spec = {.by = j->by, .until = j->until};
    return with_stages(mix_of(j, r, inner ? INNER : 0, CORPORA, inner, spec), j->above, FILTERED_ABOVE);
}

static bool is_kept(const job *j, unsigned number, unsigned document)
{
    if (j->corpora[number].bad_every && document % j->corpora[number].bad_every == 0)
        return false;
    if (j->beneath[number] == FILTER && document % FILTERED_BENEATH == 0)
        return false;
    if (j->nested && number < INNER && j->between == FILTER && document % FILTERED_BETWEEN == 0)
        return false;
    return !((j->above == FILTER || j->above == FILTER_AND_PACK) && document % FILTERED_ABOVE == 0);
}

static bool cuts_documents(const job *j)
{
    return j->above == HALVES || j->above == PACK || j->above == FILTER_AND_PACK;
}

static void kill_a_worker(rf_loader *loader)
{
    rf_worker_stats worker = {.size = sizeof worker};

    if (rf_loader_worker_stats(loader, (int)below(2), &worker, NULL) == RF_OK && worker.pid > 0)
        kill((pid_t)worker.pid, SIGKILL);
}

/* Runs one leg twice: with no workers, and with workers of which one is killed. Returns either's state. */
static const char *run_leg(const job *j, const recipe *r, rf_options options, size_t batches, token_list *all)
{
    rf_loader *alone = open_source(pipeline(j, r), options);
    token_list found = {0}, expected = {0};

    options.workers = 2;

    rf_loader *loader = open_source(pipeline(j, r), options);
    const size_t fatal = below(8);
    for (size_t i = 0; i < batches; i++) {
        if (i == fatal)
            kill_a_worker(loader);

        const bool more = take_tokens(alone, &expected);
        require_msg(take_tokens(loader, &found) == more, "the epoch's end depends on the workers");
        if (!more)
            break;
    }
    assert_same_tokens(found, expected);
    for (size_t i = 0; i < found.count; i++) {
        const unsigned number = corpus_of(found.at[i]);

        require_msg(r->present[number], "`%s` has been dropped", names[number]);
        add_token(all, found.at[i]);
    }

    const char *state = saved_state(below(2) ? loader : alone);
    rf_loader_close(loader);
    rf_loader_close(alone);
    return state;
}

/* A recipe that may follow another. Counts in `*drops` the resumes that may lose the rest of a document. */
static recipe next_recipe(const job *j, const recipe *last, unsigned *drops)
{
    recipe r = random_recipe();
    bool dropped = false;

    for (unsigned i = 0; i < CORPORA; i++) {
        r.present[i] |= j->above == POOL && last->present[i];
        dropped |= last->present[i] && !r.present[i];
    }
    *drops += dropped;
    return r;
}

/* A corpus's tokens in its own order, over some passes. Shuffled, that is its order when no other corpus is read. */
static token_list own_order(const job *j, unsigned number, size_t least)
{
    const corpus data = j->corpora[number];
    token_list list = {0};

    while (!j->options.shuffle && list.count < least)
        for (unsigned document = 0; document < data.documents; document++)
            for (unsigned i = 0; is_kept(j, number, document) && i < document_length(data, document); i++)
                add_token(&list, token_at(number, document, i));
    if (!j->options.shuffle)
        return list;

    const bool is_inner = j->nested && number < INNER;
    recipe r = {.inner_weight = is_inner};
    job plain = *j;
    plain.above = j->above == FILTER || j->above == FILTER_AND_PACK ? FILTER : NOTHING;
    r.present[0] = r.present[number] = true;
    r.weights[0] = j->nested && !is_inner;
    r.weights[number] = 1;

    rf_loader *loader = open_source(pipeline(&plain, &r), j->options);
    while (list.count < least)
        take_tokens(loader, &list);
    rf_loader_close(loader);
    return list;
}

/* Returns how many documents have lost their end. */
static unsigned check_order(const job *j, unsigned number, token_list all)
{
    const token_list expected = own_order(j, number, all.count + (size_t)LEGS * MOST_TOKENS);
    unsigned cuts = 0;
    size_t at = 0;

    if (!expected.at)
        ck_abort_msg("`%s` has no tokens", names[number]);
    for (size_t i = 0; i < all.count; i++) {
        if (corpus_of(all.at[i]) != number)
            continue;
        if (j->inner_until == RF_MIX_FIRST && number < INNER && all.at[i] == *expected.at)
            at = 0;
        cuts += all.at[i] != expected.at[at];
        while (all.at[i] != expected.at[at] && position_of(expected.at[at]) > 0)
            at++;
        require_msg(all.at[i] == expected.at[at], "`%s` gave token %u of document %u in place of document %u",
                    names[number], position_of(all.at[i]), document_of(all.at[i]), document_of(expected.at[at]));
        at++;
    }
    return cuts;
}

START_TEST(each_source_goes_on_in_its_own_order_whatever_is_added_dropped_or_reweighted)
{
    job j = random_job(_i, 30);
    recipe r = random_recipe();
    token_list all = {0};
    unsigned drops = 0, cuts = 0;

    j.above %= POOL;
    j.until = j.inner_until = RF_MIX_FOREVER;
    j.options.shards = 1;

    rf_options options = j.options;
    for (int leg = 0; leg < LEGS; leg++) {
        options.resume = run_leg(&j, &r, options, below(3) ? below(6) : below(60), &all);
        r = next_recipe(&j, &r, &drops);
    }
    for (unsigned i = 0; i < CORPORA; i++)
        cuts += check_order(&j, i, all);
    ck_assert_uint_le(cuts, cuts_documents(&j) ? drops : 0);
}
END_TEST

/* The inner mix ends and is started again, and each of its sources then begins at its first document. */
START_TEST(an_inner_mix_that_is_repeated_keeps_the_order_of_its_sources_under_changing_weights)
{
    job j = random_job(_i, 10);
    token_list all = {0};

    j.above %= POOL;
    j.nested = true;
    j.until = RF_MIX_FOREVER;
    j.inner_until = RF_MIX_FIRST;
    j.options.shuffle = false;
    j.options.shuffle_window = 0;

    rf_options options = j.options;
    for (int leg = 0; leg < LEGS; leg++) {
        recipe r = random_recipe();

        for (unsigned i = 0; i < CORPORA; i++) {
            r.present[i] = true;
            r.weights[i] += i < INNER;
        }
        options.resume = run_leg(&j, &r, options, below(2) ? below(6) : below(60), &all);
    }
    for (unsigned i = 0; i < CORPORA; i++)
        ck_assert_uint_eq(check_order(&j, i, all), 0);
}
END_TEST

/* Returns how many documents have lost their end. */
static unsigned check_once(const job *j, token_list all)
{
    unsigned(*seen)[MOST_DOCUMENTS] = test_memory(CORPORA * sizeof *seen);
    unsigned cuts = 0;

    memset(seen, 0, CORPORA * sizeof *seen);
    for (size_t i = 0; i < all.count; i++) {
        unsigned *positions = &seen[corpus_of(all.at[i])][document_of(all.at[i])];

        require_msg(!(*positions >> position_of(all.at[i]) & 1), "document %u of `%s` came twice",
                    document_of(all.at[i]), names[corpus_of(all.at[i])]);
        *positions |= 1U << position_of(all.at[i]);
    }
    for (unsigned i = 0; i < CORPORA; i++) {
        for (unsigned document = 0; document < j->corpora[i].documents; document++) {
            const unsigned whole = is_kept(j, i, document) ? (1U << document_length(j->corpora[i], document)) - 1 : 0;
            const unsigned found = seen[i][document];

            require_msg(found == whole || (found && found < whole && !(found & (found + 1))),
                        "document %u of `%s` has the tokens %#x, not %#x", document, names[i], found, whole);
            cuts += found != whole;
        }
    }
    return cuts;
}

/* No shard comes near its end before the last leg, which has every corpus. */
START_TEST(each_document_comes_once_whatever_is_added_dropped_or_reweighted_on_any_ranks)
{
    enum { SHARDS = 6 };
    job j = random_job(_i, 2000);
    recipe r = random_recipe();
    rf_options options = j.options;
    token_list all = {0};
    unsigned drops = 0;

    options.shards = SHARDS;
    j.corpora[0].parts = below(2) * 4 * SHARDS;
    for (int leg = 1; leg <= LEGS; leg++) {
        const char *states[MOST_RANKS];
        const size_t batches = leg < LEGS ? below(4) : SIZE_MAX;

        for (unsigned i = 0; leg == LEGS && i < CORPORA; i++) {
            r.present[i] = true;
            r.weights[i]++;
        }
        options.world_size = 1 + (int)below(MOST_RANKS);
        for (options.rank = 0; options.rank < options.world_size; options.rank++)
            states[options.rank] = run_leg(&j, &r, options, batches, &all);
        options.resume = merged_state(states, (size_t)options.world_size);
        r = next_recipe(&j, &r, &drops);
    }
    ck_assert_uint_le(check_once(&j, all), cuts_documents(&j) ? drops * SHARDS : 0);
}
END_TEST

static int number_from(const char *variable, int usual)
{
    const char *text = getenv(variable);

    return text ? (int)strtol(text, NULL, 10) : usual;
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("mix_resume");
    TCase *tests = add_case(suite, "mix_resume");
    const int first = number_from("FIRST_SEED", 0), seeds = number_from("SEEDS", USUAL_SEEDS);

    tcase_add_loop_test(tests, each_source_goes_on_in_its_own_order_whatever_is_added_dropped_or_reweighted, first,
                        first + seeds);
    tcase_add_loop_test(tests, an_inner_mix_that_is_repeated_keeps_the_order_of_its_sources_under_changing_weights,
                        first, first + seeds / 4);
    tcase_add_loop_test(tests, each_document_comes_once_whatever_is_added_dropped_or_reweighted_on_any_ranks, first,
                        first + seeds / 2);
    return suite;
}
