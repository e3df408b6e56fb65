#include "support/model.h"

#include "plan/keys.h"
#include "plan/shuffle.h"

typedef struct {
    const numbers *data;
    const rf_options *options;
    uint64_t epoch;
    forecast *out;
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

static list slice(list l, size_t first, size_t most)
{
    first = min_u64(first, l.count);
    return (list){l.rows + first, min_u64(most, l.count - first)};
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

/* Parts are shuffled, and then dealt to the shards in turn. */
static list read_shard(const model *m, uint64_t shard)
{
    const uint64_t shards = m->options->shards, parts = m->data->parts, pieces = parts ? parts : shards;
    list records = new_list(m->data->length);

    for (uint64_t dealt = shard; dealt < pieces; dealt += shards) {
        const piece p =
            numbers_piece(m->data, parts ? permuted(m, dealt, parts, key_for(m, KEY_PARTS)) : dealt, pieces);
        for (uint64_t i = 0; i < p.count; i++) {
            const uint64_t id = records.count * shards + shard;
            records.rows[records.count++] = load(m, p.first + i * p.stride, id, id);
        }
    }
    return records;
}

/* Each window is permuted by itself. The records that could not be read are numbered after the others. */
static list shuffle_shard(const model *m, uint64_t shard, list records)
{
    list shuffled = new_list(records.count);

    while (shuffled.count < records.count) {
        const list window = slice(records, shuffled.count, m->options->shuffle_window);
        const uint64_t key = hash_pair(hash_pair(key_for(m, KEY_WINDOW), shard), shuffled.count);
        list numbered = new_list(window.count);

        for (int unread = 0; unread < 2; unread++)
            for (size_t i = 0; i < window.count; i++)
                if (unread == (!m->data->transformed && numbers_is_bad(m->data, window.rows[i].value)))
                    numbered.rows[numbered.count++] = window.rows[i];
        for (size_t i = 0; i < window.count; i++)
            shuffled.rows[shuffled.count++] = numbered.rows[permuted(m, i, window.count, key)];
    }
    return shuffled;
}

static void deliver_tail(const model *m, list tail)
{
    if (m->options->drop_last && tail.count < m->options->batch_size)
        m->out->dropped += tail.count;
    else if (tail.count)
        deliver(m, tail, tail.count);
}

/* A rank's shards take turns. Their tails come last, joined in the order of the shards, unless they are kept. */
static void stream_epoch(const model *m)
{
    const rf_options *o = m->options;
    const size_t size = o->batch_size;
    list *shards = test_memory(o->shards * sizeof *shards), tails = new_list(m->data->length);
    size_t count = 0;

    for (uint64_t shard = (uint64_t)o->rank; shard < o->shards; shard += (uint64_t)o->world_size)
        shards[count++] = o->shuffle ? shuffle_shard(m, shard, read_shard(m, shard)) : read_shard(m, shard);
    for (size_t first = 0; first < m->data->length; first += size) {
        for (size_t i = 0; i < count; i++) {
            const list records = slice(shards[i], first, size);
            if (!records.count || (records.count < size && !o->keep_tails))
                continue;

            list batch = new_list(size);
            append_good(m, &batch, records, true);
            if (records.count == size)
                deliver(m, batch, batch.count);
            else
                deliver_tail(m, batch);
        }
    }
    for (size_t i = 0; !o->keep_tails && i < count; i++)
        append_good(m, &tails, slice(shards[i], shards[i].count / size * size, size), true);
    for (size_t first = 0; first < tails.count; first += size)
        deliver_tail(m, slice(tails, first, size));
}

forecast model_run(numbers data, rf_options options, uint64_t position)
{
    forecast out = {0};

    for (model m = {&data, &options, options.epoch, &out}; m.epoch < options.epochs; m.epoch++, position = 0) {
        if (data.style == INDEXED)
            map_epoch(&m, position);
        else
            stream_epoch(&m);
        trace_add(&out.trace, (turn){.end = true, .epoch = m.epoch});
    }
    return out;
}
