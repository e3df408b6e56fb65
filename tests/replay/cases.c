#include "replay/cases.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/hash.h"
#include "replay/priority.h"
#include "replay/writer_slot.h"

batch unread;
const rf_field row_fields[] = {{.name = "key", .dtype = RF_UINT64},
                               {.name = "words", .dtype = RF_UINT64, .ndim = 1, .shape = {WORDS}},
                               {.name = "end", .dtype = RF_BOOL}};
const char *const row_ends[] = {"end", NULL};

rf_replay *make(rf_replay_spec spec)
{
    rf_error error;

    spec.size = sizeof spec;
    spec.fields = row_fields;
    spec.field_count = COUNT_OF(row_fields);

    rf_replay *r = rf_replay_create(&spec, &error);
    require_msg(r, "%s", error.message);
    return r;
}

rf_replay *attach(const rf_replay *r)
{
    rf_error error;
    rf_replay *other = rf_replay_attach(rf_replay_handle(r), &error);

    require_msg(other, "%s", error.message);
    return other;
}

static uint64_t word_for(uint64_t key, int index)
{
    return (key + 1) * (HASH_GOLDEN + 2 * (uint64_t)index);
}

void fill(batch *b, uint64_t first_key, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        b->keys[i] = first_key + i;
        b->ends[i] = b->keys[i] % EPISODE == EPISODE - 1;
        for (int w = 0; w < WORDS; w++)
            b->words[i][w] = word_for(b->keys[i], w);
    }
}

double key_priority(uint64_t key)
{
    return (double)(1 + key % 7);
}

void push(rf_replay *r, uint64_t first_key, uint64_t count, bool rated)
{
    double priorities[MOST_ROWS];
    rf_error error;
    batch b;

    for (uint64_t done = 0, some; done < count; done += some) {
        some = min_u64(count - done, MOST_ROWS);
        fill(&b, first_key + done, some);
        for (size_t i = 0; i < some; i++)
            priorities[i] = key_priority(b.keys[i]);
        require_msg(rf_replay_push(r, (const void **)COLUMNS(&b), some, rated ? priorities : NULL, &error) == RF_OK,
                    "%s", error.message);
    }
}

void update(rf_replay *r, uint64_t id, double priority)
{
    rf_error error;

    require_msg(rf_replay_update(r, &id, &priority, 1, &error) == RF_OK, "%s", error.message);
}

void assert_whole(const batch *b, size_t rows, uint64_t steps)
{
    for (size_t i = 0; i < rows; i++) {
        for (int w = 0; w < WORDS; w++)
            require_msg(b->words[i][w] == word_for(b->keys[i], w), "the row with key %" PRIu64 " is torn", b->keys[i]);
        require(b->ends[i] == (b->keys[i] % EPISODE == EPISODE - 1));
        require(i % steps == 0 || (b->keys[i] == b->keys[i - 1] + 1 && !b->ends[i - 1]));
    }
}

const batch *sample(rf_replay *r, size_t count, rf_replay_draw draw)
{
    static _Thread_local batch b;
    const uint64_t steps = max_u64(draw.steps, 1);
    rf_error error;

    draw.size = sizeof draw;
    draw.ids = b.ids;
    draw.weights = b.weights;
    require(count * steps <= MOST_ROWS);
    require_msg(rf_replay_sample(r, COLUMNS(&b), count, &draw, &error) == RF_OK, "%s", error.message);
    assert_whole(&b, count * steps, steps);
    return &b;
}

void assert_frequencies(rf_replay *r, rf_replay_draw draw, uint64_t first_key, const double *shares, size_t count)
{
    const size_t steps = max_u64(draw.steps, 1), at_once = MOST_ROWS / steps;
    double *seen = test_memory(count * sizeof *seen), total = 0, draws = 0, sum = 0, freedom = -1;

    while (draws < 2e4 + 200 * (double)count) {
        const batch *b = sample(r, at_once, draw);

        for (size_t i = 0; i < at_once; i++) {
            const uint64_t index = b->keys[(i + 1) * steps - 1] - first_key;
            require_msg(index < count && (!shares || shares[index] > 0), "key %" PRIu64 " came", index + first_key);
            seen[index]++;
        }
        draws += (double)at_once;
    }
    for (size_t i = 0; i < count; i++)
        total += shares ? shares[i] : 1;
    for (size_t i = 0; i < count; i++) {
        const double expected = draws * (shares ? shares[i] : 1) / total;
        sum += expected > 0 ? pow(seen[i] - expected, 2) / expected : 0;
        freedom += expected > 0;
    }

    /* Laurent and Massart's bound, which chance passes less than once in e^20. */
    require_msg(sum <= freedom + 2 * sqrt(20 * freedom) + 40, "chi-squared is %g with %g degrees", sum, freedom);
}

void assert_trees_true(const rf_replay *r)
{
    uint64_t nodes = r->capacity;

    for (uint64_t position = 0; position < nodes; position++)
        require(mass_of(r->sums[0][position]) == entry_mass(r, r->ring[position]));
    for (unsigned level = 1; level <= r->top; level++) {
        nodes = divide_up(nodes, FANOUT);
        for (uint64_t node = 0; node < nodes; node++) {
            double sum = 0;
            float least = INFINITY;

            for (uint64_t child = node * FANOUT; child < (node + 1) * FANOUT; child++) {
                const float minimum = mass_of(r->minima[level - 1][child]);
                sum += mass_of(r->sums[level - 1][child]);
                least = minimum > 0 ? fminf(least, minimum) : least;
            }
            require(mass_of(r->sums[level][node]) == (float)sum);
            require(mass_of(r->minima[level][node]) == (sum > 0 ? least : 0));
        }
    }
}

void assert_nothing_lost(rf_replay *r)
{
    const uint64_t slots = r->about.spec.max_pushers;
    bool *used = calloc(r->capacity + slots, sizeof *used);
    uint64_t oldest = UINT64_MAX, newest = 0;
    writer_slot *s;

    require(used);
    for (uint64_t i = 0; i < slots; i++) {
        r->last_slot = (unsigned)i;
        require(rfi_slot_take(r, &s, NULL) == RF_OK && s == &r->slots[i]);
        require_msg(!used[s->spare], "two seats have one spare cell");
        used[s->spare] = true;
        rfi_slot_leave(r, s);
    }
    for (uint64_t position = 0; position < r->capacity; position++) {
        const uint64_t entry = r->ring[position], id = id_at(r, lap_of(r, entry), position);

        require_msg(entry && !used[index_of(r, entry)], "position %" PRIu64 " has no cell of its own", position);
        used[index_of(r, entry)] = true;
        oldest = min_u64(oldest, id);
        newest = max_u64(newest, id);
    }
    require(newest - oldest + 1 == r->capacity);
    r->last_slot = 0;
    free(used);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("replay");

    add_row_tests(add_case(suite, "rows"));
    add_priority_tests(add_case(suite, "priorities"));
    add_episode_tests(add_case(suite, "episodes"));
    add_transition_tests(add_case(suite, "transitions"));
    add_sharing_tests(add_case(suite, "sharing"));
    add_saving_tests(add_case(suite, "saving"));
    add_race_tests(add_case(suite, "races"));
    add_stepping_tests(add_case(suite, "stepping"));
    return suite;
}
