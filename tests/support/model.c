#include "support/model.h"

#include "graph/planner.h"
#include "plan/keys.h"
#include "plan/schedule.h"

typedef struct {
    const numbers *data;
    const rf_options *options;
    uint64_t epoch;
    forecast *out;

    /* Iterable. */
    const schedule *schedule;
    uint64_t pass;
    uint64_t steps;    /* in an epoch, or RF_UNKNOWN */
    size_t first_turn; /* of this epoch */
} model;

typedef struct {
    row *rows;
    size_t count;
} list;

uint64_t model_mark(uint64_t id)
{
    return hash_pair(0, id);
}

static uint64_t key_for(const model *m, key_use use)
{
    return epoch_key(m->options->seed, m->epoch, use);
}

static uint64_t permuted(const model *m, uint64_t position, uint64_t size, uint64_t key)
{
    shuffle s;

    rfi_shuffle_init(&s, size, key);
    return m->options->shuffle ? rfi_shuffle_at(&s, position) : position;
}

static row load(const model *m, uint64_t value, uint64_t id, uint64_t position)
{
    row made = {.value = value, .id = id};

    for (uint64_t stage = 0; stage <= m->data->transformed; stage++)
        made.draw ^= hash_pair(hash_pair(key_for(m, KEY_RANDOM) + stage, position), 0);
    m->out->loads++;
    return made;
}

static list new_list(size_t room)
{
    return (list){.rows = test_memory(room * sizeof(row))};
}

static void append_good(const model *m, list *to, list from, bool reported)
{
    for (size_t i = 0; i < from.count; i++) {
        if (!numbers_is_bad(m->data, from.rows[i].value)) {
            to->rows[to->count++] = from.rows[i];
        } else if (reported) {
            m->out->skipped++;
            m->out->skipped_ids += model_mark(from.rows[i].id);
        }
    }
}

static void deliver(const model *m, list batch, size_t real)
{
    trace_add(&m->out->trace, (turn){.epoch = m->epoch, .size = batch.count, .real = real, .rows = batch.rows});
    m->out->padded += batch.count - real;
}

/* Position p is rank p mod world size's. A short last step is dropped, or padded from the start to equal rows. */
static void map_epoch(const model *m, uint64_t position)
{
    const rf_options *o = m->options;
    const uint64_t length = m->data->length, world = (uint64_t)o->world_size, span = o->batch_size * world;

    for (; position < length; position += span) {
        list batch = new_list(o->batch_size);
        size_t real = 0;

        for (uint64_t first = position; first < min_u64(position + span, length); first += world) {
            const uint64_t p = first + (uint64_t)o->rank;
            if (o->drop_last && position + span > length) {
                m->out->dropped += p < length;
                continue;
            }
            const uint64_t index = permuted(m, p % length, length, key_for(m, KEY_ORDER));
            append_good(m, &batch, (list){(row[]){load(m, index, index, p)}, 1}, p < length);
            real = p < length ? batch.count : real;
        }
        if (!o->drop_last || position + span <= length)
            deliver(m, batch, real);
    }
}

/* ---- Streams ---------------------------------------------------------------------------------------------------- */

typedef struct {
    row row;
    uint64_t part, offset;    /* the latter among all that its shard reads */
    bool unread;              /* it failed before any transform */
    bool ends_batch, is_tail; /* with `keep_tails` */
} record;

typedef struct {
    record *at;
    size_t count, next;
} sequence;

static sequence new_sequence(const model *m)
{
    return (sequence){.at = test_memory((m->data->length + 1) * sizeof(record))};
}

static uint64_t draw_of(const model *m, uint64_t epoch, uint64_t stage, uint64_t id)
{
    return hash_pair(hash_pair(epoch_key(m->options->seed, epoch, KEY_RANDOM) + stage, id), 0);
}

static sequence read_shard(const model *m, uint64_t shard)
{
    sequence records = new_sequence(m);
    uint64_t offset = 0;
    bytes hand = {0};
    shard_share share;
    route r;

    ck_assert(rfi_schedule_share(m->schedule, shard, m->pass, &share, &hand));
    rfi_route_init(&r, &share, m->schedule->parts);
    for (uint64_t number = 0; number < r.parts; number++) {
        const uint64_t part = rfi_route_part(&r, number);
        const piece p = m->data->parts ? numbers_piece(m->data, part, m->data->parts)
                                       : numbers_piece(m->data, share.told.index, share.told.count);

        for (uint64_t i = 0; i < p.count; i++, offset++) {
            const uint64_t value = p.first + i * p.stride, id = offset * m->options->shards + shard;
            const selection kept = share.selection;

            if ((offset * kept.kept + kept.phase) % kept.period + kept.kept < kept.period)
                continue;
            records.at[records.count++] = (record){.row = {value, id, draw_of(m, m->pass, 0, id)},
                                                   .part = part,
                                                   .offset = offset,
                                                   .unread = !m->data->transformed && numbers_is_bad(m->data, value)};
        }
    }
    rfi_bytes_free(&hand);
    return records;
}

/* Each window is permuted by itself. The records that could not be read are numbered after the others. */
static sequence shuffle_shard(const model *m, uint64_t shard, sequence records)
{
    const uint64_t key = hash_pair(epoch_key(m->options->seed, m->pass, KEY_WINDOW), shard);
    sequence shuffled = new_sequence(m), numbered = new_sequence(m);

    while (shuffled.count < records.count) {
        const record *window = records.at + shuffled.count;
        const size_t size = min_u64(m->options->shuffle_window, records.count - shuffled.count);
        const uint64_t start = shuffled.count ? window[-1].offset + 1 : 0;

        numbered.count = 0;
        for (int unread = 0; unread < 2; unread++)
            for (size_t i = 0; i < size; i++)
                if (unread == window[i].unread)
                    numbered.at[numbered.count++] = window[i];
        for (size_t i = 0; i < size; i++)
            shuffled.at[shuffled.count++] = numbered.at[permuted(m, i, size, hash_pair(key, start))];
    }
    return shuffled;
}

/* Moves records until `rows` good ones have gone. Bad ones go with the good one after them. */
static void move_rows(sequence *to, sequence *from, size_t rows)
{
    while (rows > 0 && from->next < from->count) {
        rows -= !from->at[from->next].unread;
        to->at[to->count++] = from->at[from->next++];
    }
}

static void move_batch(sequence *to, sequence *from, size_t size)
{
    const size_t count = min_u64(size, from->count - from->next);

    for (size_t i = 0; i < count; i++) {
        to->at[to->count] = from->at[from->next++];
        to->at[to->count].is_tail = count < size;
        to->at[to->count++].ends_batch = i + 1 == count;
    }
}

/* Shards that share the part give a row each, beginning with the one that has given the fewest records. */
static void move_part(sequence *all, sequence *shards, size_t count, uint64_t part)
{
    for (;;) {
        sequence *next = NULL;

        for (sequence *s = shards; s < shards + count; s++)
            if (s->next < s->count && s->at[s->next].part == part && (!next || s->next < next->next))
                next = s;
        if (!next)
            return;
        do
            all->at[all->count++] = next->at[next->next++];
        while (all->at[all->count - 1].unread && next->next < next->count && next->at[next->next].part == part);
    }
}

static void take_turns_once(const model *m, sequence *all, sequence *shards, size_t count, uint64_t round)
{
    const rf_options *o = m->options;

    for (sequence *s = shards; s < shards + count; s++) {
        if (o->keep_tails)
            move_batch(all, s, o->batch_size);
        else if (o->shuffle || !m->data->parts)
            move_rows(all, s, !o->shuffle && m->data->style == ONE_PASS ? o->batch_size : 1);
        else
            move_part(all, shards, count, round);
    }
}

/* A rank's records in one pass, in the order that batches take them. */
static sequence read_pass(const model *m, uint64_t rank)
{
    const rf_options *o = m->options;
    sequence *shards = test_memory(o->shards * sizeof *shards), all = new_sequence(m);
    size_t count = 0, total = 0;

    for (uint64_t shard = rank; shard < o->shards; shard += (uint64_t)o->world_size) {
        shards[count] = o->shuffle ? shuffle_shard(m, shard, read_shard(m, shard)) : read_shard(m, shard);
        total += shards[count++].count;
    }
    for (uint64_t round = 0; all.count < total; round++)
        take_turns_once(m, &all, shards, count, round);
    return all;
}

static void report(const model *m, uint64_t id)
{
    m->out->skipped++;
    m->out->skipped_ids += model_mark(id);
}

/* Adds to a batch until it is whole, and returns whether it is. A bad record takes no room, unless tails are kept. */
static bool fill(const model *m, sequence *from, list *batch, bool *is_tail, bool reported)
{
    while (from->next < from->count && batch->count < m->options->batch_size) {
        const record *r = &from->at[from->next++];

        if (!r->unread)
            batch->rows[batch->count++] = r->row;
        else if (reported)
            report(m, r->row.id);
        *is_tail = r->is_tail;
        if (r->ends_batch && (batch->count || !r->is_tail))
            return true;
    }
    return batch->count == m->options->batch_size;
}

static list transform(const model *m, list batch, bool reported)
{
    list made = new_list(batch.count);

    for (size_t i = 0; m->data->transformed && i < batch.count; i++)
        batch.rows[i].draw ^= draw_of(m, m->epoch, 1, batch.rows[i].id);
    append_good(m, &made, batch, reported);
    return made;
}

/* The batch that padding repeats: the first delivered or, where a shard can be reread, its first with rows. */
static list pattern(const model *m)
{
    const rf_options *o = m->options;
    const uint64_t world = (uint64_t)o->world_size;
    list found = {0};
    bool is_tail;

    for (size_t i = m->first_turn; m->data->style == ONE_PASS && i < m->out->trace.count; i++)
        if (m->out->trace.turns[i].size)
            return (list){m->out->trace.turns[i].rows, m->out->trace.turns[i].size};
    for (int own = 1; m->data->style != ONE_PASS && own >= 0; own--) {
        for (uint64_t shard = 0; !found.count && shard < o->shards; shard++) {
            sequence records = read_shard(m, shard), batches = new_sequence(m);

            while (o->keep_tails && records.next < records.count)
                move_batch(&batches, &records, o->batch_size);
            for (size_t i = 0; !found.count && i < 16 && own == (shard % world == (uint64_t)o->rank); i++) {
                list batch = new_list(o->batch_size);
                fill(m, o->keep_tails ? &batches : &records, &batch, &is_tail, false);
                found = transform(m, batch, false);
            }
        }
    }
    return found;
}

static uint64_t steps_taken(const model *m)
{
    return m->out->trace.count - m->first_turn;
}

static bool knows_lengths(const model *m)
{
    return m->data->tells_parts || (m->data->tells_length && m->schedule->plan.divisions->groups == 1);
}

/* What the steps leave no room for is dropped unread, unless it is known to be less than a batch. */
static void cut(const model *m, sequence *rest)
{
    const size_t left = rest->count - rest->next;
    bool *unfinished = test_memory(m->options->shards);

    for (const record *r = rest->at + rest->next; r < rest->at + rest->count; r++) {
        if (!knows_lengths(m)) {
            m->out->unfinished += !unfinished[r->row.id % m->options->shards];
            unfinished[r->row.id % m->options->shards] = true;
        } else if (r->unread && left < m->options->batch_size) {
            report(m, r->row.id);
        } else {
            m->out->dropped++;
        }
    }
}

/* The batches of the longest rank, or the shortest, if there are no bad samples. */
static uint64_t count_batches(const model *m, bool longest)
{
    const rf_options *o = m->options;
    uint64_t steps = longest ? 0 : UINT64_MAX;

    for (uint64_t rank = 0; rank < (uint64_t)o->world_size; rank++) {
        const sequence all = read_pass(m, rank);
        uint64_t batches = o->drop_last ? all.count / o->batch_size : divide_up(all.count, o->batch_size);

        for (size_t i = 0; o->keep_tails && i < all.count; i++)
            batches = (i ? batches : 0) + (all.at[i].ends_batch && !(all.at[i].is_tail && o->drop_last));
        steps = (longest ? max_u64 : min_u64)(steps, batches);
    }
    return steps;
}

static void next_pass(model *m, sequence *rest, uint64_t pass)
{
    m->pass = pass;
    *rest = read_pass(m, (uint64_t)m->options->rank);
    m->out->loads += rest->count;
}

/* Delivers batches until the steps or the data end. An epoch that began in mid-pass goes on with the next pass. */
static void deliver_data(model *m, sequence *rest, bool mid_pass)
{
    const rf_options *o = m->options;

    while (steps_taken(m) < m->steps) {
        list batch = new_list(o->batch_size);
        bool is_tail = false, whole = fill(m, rest, &batch, &is_tail, true);

        if (!whole && mid_pass) {
            next_pass(m, rest, m->pass + 1);
            mid_pass = false;
            whole = fill(m, rest, &batch, &is_tail, true);
        }
        if (!whole && !batch.count)
            return;
        if (o->drop_last && (is_tail || !whole)) {
            m->out->dropped += batch.count;
        } else {
            batch = transform(m, batch, true);
            deliver(m, batch, batch.count);
        }
    }
}

static bool is_mostly_padding(const rf_options *o, uint64_t batches)
{
    return o->steps_per_epoch > batches + max_u64(batches, 16);
}

/* Returns whether the next epoch begins in mid-pass. */
static bool stream_epoch(model *m, sequence *rest, bool continues, bool mid_pass)
{
    const rf_options *o = m->options;

    m->first_turn = m->out->trace.count;
    deliver_data(m, rest, mid_pass);

    const bool pads = m->steps != RF_UNKNOWN && steps_taken(m) < m->steps;
    m->out->refused |= pads && !knows_lengths(m) && is_mostly_padding(o, steps_taken(m));
    while (pads && steps_taken(m) < m->steps)
        deliver(m, pattern(m), 0);
    if (!continues)
        cut(m, rest);
    for (uint64_t shard = (uint64_t)o->rank; shard < o->shards; shard += (uint64_t)o->world_size)
        m->out->dropped += rfi_schedule_thinned(m->schedule, shard, m->pass);
    trace_add(&m->out->trace, (turn){.end = true, .epoch = m->epoch});
    return continues && !pads;
}

static void run_stream(model *m)
{
    const rf_options *o = m->options;
    const uint64_t most = knows_lengths(m) ? count_batches(m, true) : RF_UNKNOWN;
    const bool continues = o->shuffle && o->steps_per_epoch && o->steps_per_epoch < most;
    bool mid_pass = false;
    sequence rest;

    m->out->refused = most != RF_UNKNOWN && is_mostly_padding(o, most);
    if (o->steps_per_epoch)
        m->steps = o->steps_per_epoch;
    else if (o->world_size > 1 && !o->uneven_ranks)
        m->steps = count_batches(m, !o->drop_last);

    /* A stream that continues is gone through from its start, where it can be. */
    m->epoch = continues && m->data->style != ONE_PASS ? 0 : o->epoch;
    for (m->pass = m->epoch - 1; m->epoch < o->epochs; m->epoch++) {
        if (m->epoch == o->epoch)
            *m->out = (forecast){.refused = m->out->refused, .steps = m->steps, .continues = continues};
        if (!mid_pass)
            next_pass(m, &rest, m->pass + 1);
        mid_pass = stream_epoch(m, &rest, continues, mid_pass);
    }
}

forecast model_run(numbers data, rf_options options, uint64_t position)
{
    forecast out = {.steps = RF_UNKNOWN};
    model m = {.data = &data, .options = &options, .epoch = options.epoch, .out = &out, .steps = RF_UNKNOWN};

    if (data.style == INDEXED) {
        for (; m.epoch < options.epochs; m.epoch++, position = 0) {
            map_epoch(&m, position);
            trace_add(&out.trace, (turn){.end = true, .epoch = m.epoch});
        }
        return out;
    }

    rf_source *source = numbers_source(&data);
    stream_plan plan;
    schedule s;

    options.shuffle_memory = 384 * MIB;
    ck_assert_int_eq(rfi_plan_stream(&plan, source, &options, NULL), RF_OK);
    ck_assert_int_eq(
        rfi_schedule_init(&s, &plan, source_part_sizes(source), source->info.length, false, &options, NULL), RF_OK);
    m.schedule = &s;
    run_stream(&m);
    out.shares_parts = s.plan.divisions->groups < s.plan.shards;
    rfi_schedule_free(&s);
    rf_source_close(source);
    return out;
}
