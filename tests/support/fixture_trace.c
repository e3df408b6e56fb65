#include <inttypes.h>
#include <stdio.h>

#include "support/fixture.h"

void trace_add(trace *t, turn added)
{
    /* The room is the next power of two. */
    if (!(t->count & (t->count - 1))) {
        turn *turns = test_memory((t->count ? 2 * t->count : 1) * sizeof *turns);
        t->turns = t->count ? memcpy(turns, t->turns, t->count * sizeof *turns) : turns;
    }
    t->turns[t->count++] = added;
}

trace trace_join(trace head, trace tail)
{
    trace joined = {0};

    for (size_t i = 0; i < head.count + tail.count; i++)
        trace_add(&joined, i < head.count ? head.turns[i] : tail.turns[i - head.count]);
    return joined;
}

trace trace_from(trace t, size_t first)
{
    return (trace){t.turns + first, t.count - first};
}

static void check_echo(const rf_batch *batch)
{
    const uint64_t *values = rf_batch_data(batch, VALUE), *echo = rf_batch_data(batch, ECHO);
    const int64_t *lengths = rf_batch_row_shapes(batch, ECHO);
    const size_t rows = rf_batch_size(batch);
    size_t width = 0;

    for (size_t i = 0; i < rows; i++)
        width = max_u64(width, values[i] % 4);
    require_msg(rf_batch_bytes(batch, ECHO) == rows * width * sizeof *echo, "the echo is not padded to %zu", width);
    for (size_t i = 0; i < rows; i++) {
        require_msg((uint64_t)lengths[i] == values[i] % 4, "the echo of %" PRIu64 " has another length", values[i]);
        for (size_t k = 0; k < width; k++)
            require_msg(echo[i * width + k] == (k < values[i] % 4 ? values[i] : 0), "the echo of %" PRIu64 " is wrong",
                        values[i]);
    }
}

turn read_batch(const rf_batch *batch)
{
    const uint64_t *values = rf_batch_data(batch, VALUE), *epochs = rf_batch_data(batch, EPOCH);
    const uint64_t *draws = rf_batch_data(batch, DRAW), *ids = rf_batch_ids(batch);
    turn t = {.epoch = rf_batch_epoch(batch), .size = rf_batch_size(batch), .real = rf_batch_real_size(batch)};
    size_t fields;

    t.rows = test_memory(t.size * sizeof *t.rows);
    for (size_t i = 0; i < t.size; i++) {
        require_msg(epochs[i] == t.epoch || counts()->may_continue, "a row of epoch %" PRIu64 " came in epoch %" PRIu64,
                    epochs[i], t.epoch);
        t.rows[i] = (row){values[i], ids[i], draws[i]};
    }
    rf_batch_fields(batch, &fields);
    if (fields > ECHO)
        check_echo(batch);
    return t;
}

turn take_turn(rf_loader *loader)
{
    const uint64_t epoch = rf_loader_epoch(loader);
    rf_error error;
    rf_batch *batch;
    const rf_status status = rf_loader_next(loader, &batch, &error);

    if (status == RF_END)
        return (turn){.end = true, .epoch = epoch};
    require_msg(status == RF_OK, "%s", error.message);

    const turn t = read_batch(batch);
    rf_batch_release(batch);
    require_msg(t.epoch == epoch, "a batch of epoch %" PRIu64 " came in epoch %" PRIu64, t.epoch, epoch);
    return t;
}

trace take_turns(rf_loader *loader, size_t count)
{
    trace t = {0};

    while (t.count < count)
        trace_add(&t, take_turn(loader));
    return t;
}

trace take_epoch(rf_loader *loader)
{
    trace t = {0};

    do
        trace_add(&t, take_turn(loader));
    while (!t.turns[t.count - 1].end);
    return t;
}

trace run_numbers(numbers data, rf_options options)
{
    trace t = {0};

    options.epochs = max_u64(options.epochs, options.epoch + 1);

    rf_loader *loader = open_numbers(data, options);
    while (rf_loader_epoch(loader) < options.epochs)
        trace_add(&t, take_turn(loader));
    rf_loader_close(loader);
    return t;
}

const char *trace_text(trace t)
{
    size_t size = 1;

    for (size_t i = 0; i < t.count; i++)
        size += 1 + 24 * t.turns[i].size;

    char *text = test_memory(size), *end = text;
    for (size_t i = 0; i < t.count; i++) {
        const turn *one = &t.turns[i];
        for (size_t k = 0; k < one->size; k++)
            end += sprintf(end, k < one->real ? "%s%" PRIu64 : "%s(%" PRIu64 ")", k ? " " : "", one->rows[k].value);
        *end++ = one->end ? '.' : '|';
    }
    return text;
}

static int compare_turns(const void *first, const void *second)
{
    const turn *a = first, *b = second;
    const uint64_t x[] = {a->epoch, a->end, a->size, a->real}, y[] = {b->epoch, b->end, b->size, b->real};

    for (size_t i = 0; i < COUNT_OF(x); i++)
        if (x[i] != y[i])
            return x[i] < y[i] ? -1 : 1;
    return a->size ? memcmp(a->rows, b->rows, a->size * sizeof *a->rows) : 0;
}

void assert_same(trace found, trace expected)
{
    size_t same = 0;

    while (same < found.count && same < expected.count && !compare_turns(&found.turns[same], &expected.turns[same]))
        same++;
    require_msg(same == found.count && same == expected.count,
                "the values, ids or draws differ from turn %zu on: found \"%.700s\", expected \"%.700s\"", same,
                trace_text(trace_from(found, same)), trace_text(trace_from(expected, same)));
}

static trace sorted(trace t)
{
    const trace copy = trace_join(t, (trace){0});

    if (copy.count)
        qsort(copy.turns, copy.count, sizeof *copy.turns, compare_turns);
    return copy;
}

void assert_same_unordered(trace found, trace expected)
{
    assert_same(sorted(found), sorted(expected));
}

void assert_each_once(trace t, numbers data)
{
    unsigned *seen = test_memory(data.length * sizeof *seen);

    for (size_t i = 0; i < t.count; i++) {
        for (size_t k = 0; k < t.turns[i].real; k++) {
            const uint64_t value = t.turns[i].rows[k].value;
            require_msg(value < data.length, "%" PRIu64 " is not in the data", value);
            seen[value]++;
        }
    }
    for (uint64_t value = 0; value < data.length; value++)
        require_msg(seen[value] == !numbers_is_bad(&data, value), "%" PRIu64 " came %u times in \"%.1500s\"", value,
                    seen[value], trace_text(t));
}

const char *state_after(numbers data, rf_options options, size_t steps)
{
    rf_loader *loader = open_numbers(data, options);

    take_turns(loader, steps);

    const char *state = saved_state(loader);
    rf_loader_close(loader);
    return state;
}
