#include "support/model.h"

#include "plan/keys.h"
#include "plan/shuffle.h"

typedef struct {
    const numbers *data;
    const rf_options *options;
    uint64_t epoch;
    forecast *out;

    /* Iterable. */
    const uint64_t *owners; /* each part's shard, if they are dealt by length */
    uint64_t steps;         /* in an epoch, or RF_UNKNOWN */
    size_t first_turn;      /* of this epoch */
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

static bool ranks_are_level(const rf_options *o)
{
    return o->world_size > 1 && !o->uneven_ranks;
}

/* The first of `first`, `first + stride` and so on, below `count`, that has the fewest samples. */
static uint64_t lightest(const uint64_t *samples, uint64_t first, uint64_t stride, uint64_t count)
{
    uint64_t best = first;

    for (uint64_t i = first; i < count; i += stride)
        best = samples[i] < samples[best] ? i : best;
    return best;
}

/* Each part's shard: longest first, a part goes to the lightest shard of the lightest rank. */
static const uint64_t *deal_by_length(const numbers *data, const rf_options *o)
{
    const uint64_t world = (uint64_t)o->world_size;
    uint64_t *owners = memset(test_memory(data->parts * sizeof *owners), 0xFF, data->parts * sizeof *owners);
    uint64_t *of_rank = test_memory(world * sizeof *of_rank), *of_shard = test_memory(o->shards * sizeof *of_shard);

    for (uint64_t length = data->length + 1; length-- > 0;) {
        for (uint64_t part = 0; part < data->parts; part++) {
            if (numbers_piece(data, part, data->parts).count != length)
                continue;
            const uint64_t rank = lightest(of_rank, 0, 1, world);
            owners[part] = lightest(of_shard, rank, world, o->shards);
            of_rank[rank] += length;
            of_shard[owners[part]] += length;
        }
    }
    return owners;
}

/* A shard's pieces, in order. Those that it was dealt by length are shuffled; otherwise all are, and then dealt. */
static size_t list_pieces(const model *m, uint64_t shard, piece *pieces)
{
    const uint64_t shards = m->options->shards, parts = m->data->parts, key = key_for(m, KEY_PARTS);
    uint64_t *own = test_memory(parts * sizeof *own);
    size_t count = 0;

    if (!parts)
        pieces[count++] = numbers_piece(m->data, shard, shards);
    for (uint64_t dealt = shard; !m->owners && dealt < parts; dealt += shards)
        pieces[count++] = numbers_piece(m->data, permuted(m, dealt, parts, key), parts);
    for (uint64_t part = 0; m->owners && part < parts; part++)
        if (m->owners[part] == shard)
            own[count++] = part;
    for (size_t i = 0; m->owners && i < count; i++)
        pieces[i] = numbers_piece(m->data, own[permuted(m, i, count, hash_pair(key, shard))], parts);
    return count;
}

static list read_shard(const model *m, uint64_t shard)
{
    piece *pieces = test_memory((m->data->parts + 1) * sizeof *pieces);
    const size_t count = list_pieces(m, shard, pieces);
    list records = new_list(m->data->length);

    for (const piece *p = pieces; p < pieces + count; p++) {
        for (uint64_t i = 0; i < p->count; i++) {
            const uint64_t id = records.count * m->options->shards + shard;
            records.rows[records.count++] = load(m, p->first + i * p->stride, id, id);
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

static uint64_t steps_taken(const model *m)
{
    return m->out->trace.count - m->first_turn;
}

static void deliver_tail(const model *m, list tail)
{
    if ((m->options->drop_last && tail.count < m->options->batch_size) || steps_taken(m) >= m->steps)
        m->out->dropped += tail.count;
    else if (tail.count)
        deliver(m, tail, tail.count);
}

/* What the steps leave no room for is dropped unread, unless it is known to be a tail. True if the shard is cut. */
static bool cut(const model *m, size_t left)
{
    if (steps_taken(m) < m->steps || (m->data->tells_parts && left < m->options->batch_size))
        return false;
    if (m->data->tells_parts)
        m->out->dropped += left;
    else
        m->out->unfinished++;
    return true;
}

/* Shuffled ranks that end with the shortest keep a batch with the chance of the steps left over the batches left. */
static bool is_left_out(const model *m, uint64_t shard, uint64_t number, uint64_t batches_left)
{
    const rf_options *o = m->options;

    return m->owners && o->shuffle && o->drop_last && !o->steps_per_epoch &&
           hash_pair(hash_pair(key_for(m, KEY_DROP), shard), number) % batches_left >= m->steps - steps_taken(m);
}

static uint64_t count_batches(const rf_options *o, const list *shards, size_t count)
{
    uint64_t samples = 0, unmerged = 0;

    for (size_t i = 0; i < count; i++) {
        samples += shards[i].count;
        unmerged += shards[i].count / o->batch_size;
    }
    return o->keep_tails ? unmerged : samples / o->batch_size;
}

/* A rank's shards take turns. Their tails come last, joined in the order of the shards, unless they are kept. */
static void deliver_shards(const model *m)
{
    const rf_options *o = m->options;
    const size_t size = o->batch_size;
    list *shards = test_memory(o->shards * sizeof *shards), tails = new_list(m->data->length);
    size_t count = 0;

    for (uint64_t shard = (uint64_t)o->rank; shard < o->shards; shard += (uint64_t)o->world_size)
        shards[count++] = o->shuffle ? shuffle_shard(m, shard, read_shard(m, shard)) : read_shard(m, shard);

    uint64_t batches_left = count_batches(o, shards, count);
    for (size_t first = 0; first <= m->data->length; first += size) {
        for (size_t i = 0; i < count; i++) {
            if (first <= shards[i].count && cut(m, shards[i].count - first))
                shards[i].count = 0;

            const list records = slice(shards[i], first, size);
            if (!records.count || (records.count < size && !o->keep_tails))
                continue;

            list batch = new_list(size);
            append_good(m, &batch, records, true);
            if (records.count < size)
                deliver_tail(m, batch);
            else if (is_left_out(m, (uint64_t)o->rank + i * (uint64_t)o->world_size, first / size, batches_left--))
                m->out->dropped += batch.count;
            else
                deliver(m, batch, batch.count);
        }
    }
    for (size_t i = 0; !o->keep_tails && i < count; i++)
        append_good(m, &tails, slice(shards[i], shards[i].count / size * size, size), true);
    for (size_t first = 0; first < tails.count; first += size)
        deliver_tail(m, slice(tails, first, size));
}

/* The batch that padding repeats: the first delivered or, where a shard can be reread, its first with rows. */
static list pattern(const model *m)
{
    const rf_options *o = m->options;
    const uint64_t world = (uint64_t)o->world_size;
    list batch = new_list(o->batch_size);

    for (size_t i = m->first_turn; m->data->style == ONE_PASS && i < m->out->trace.count; i++)
        if (m->out->trace.turns[i].size)
            return (list){m->out->trace.turns[i].rows, m->out->trace.turns[i].size};
    for (int own = 1; m->data->style != ONE_PASS && own >= 0; own--)
        for (uint64_t shard = 0; !batch.count && shard < o->shards; shard++)
            for (size_t i = 0; !batch.count && i < 16 && own == (shard % world == (uint64_t)o->rank); i++)
                append_good(m, &batch, slice(read_shard(m, shard), i * o->batch_size, o->batch_size), false);
    return batch;
}

static void stream_epoch(model *m)
{
    m->first_turn = m->out->trace.count;
    deliver_shards(m);
    while (m->steps != RF_UNKNOWN && steps_taken(m) < m->steps)
        deliver(m, pattern(m), 0);
}

/* The steps of the longest rank, or with `drop_last` of the shortest, in a job that has no bad samples. */
static uint64_t level_steps(model m)
{
    numbers data = *m.data;
    rf_options o = *m.options;
    uint64_t steps = o.drop_last ? UINT64_MAX : 0;

    data.bad_every = 0;
    m.data = &data;
    m.options = &o;
    for (o.rank = 0; o.rank < o.world_size; o.rank++) {
        forecast own = {0};
        m.out = &own;
        deliver_shards(&m);
        steps = (o.drop_last ? min_u64 : max_u64)(steps, own.trace.count);
    }
    return steps;
}

forecast model_run(numbers data, rf_options options, uint64_t position)
{
    forecast out = {0};
    model m = {.data = &data, .options = &options, .epoch = options.epoch, .out = &out, .steps = RF_UNKNOWN};

    if (data.tells_parts && ranks_are_level(&options)) {
        m.owners = deal_by_length(&data, &options);
        m.steps = level_steps(m);
    }
    out.steps = m.steps = options.steps_per_epoch ? options.steps_per_epoch : m.steps;
    for (; m.epoch < options.epochs; m.epoch++, position = 0) {
        if (data.style == INDEXED)
            map_epoch(&m, position);
        else
            stream_epoch(&m);
        trace_add(&out.trace, (turn){.end = true, .epoch = m.epoch});
    }
    return out;
}
