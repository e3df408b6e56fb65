/* Which shard to ask for a block next, and how large a one. This affects time and memory, and never the batches. */
#include "consumer/assembler.h"

/*
 * In the files' order, the reads that a worker has waiting are for its earliest part. With more of them it would idle
 * less between the consumer's calls, but more would find that part ended.
 */
enum { LEAST_WAITING = 8, MOST_WAITING = 256 };

/* And it reads at most this many parts ahead of the one being delivered. */
enum { PARTS_A_WORKER = 2 };

/* The counts of blocks and parts are halved here, so that they follow the data. */
enum { RECENT_PARTS = 64 };

static void learn(rf_loader *loader, assembler *a, job *block)
{
    const result *r = &block->result;
    const uint64_t layout = block->request.capacity * loader->context.source->base->schema.row_bytes;

    if (r->mixes_poorly && !loader->warned) {
        loader->warned = true;
        loader->warning = "the data is larger than `shuffle_memory` and can be read from only a few places, so if it "
                          "is sorted, the batches will not be well mixed; rewrite it with `ringfeed pack --shuffle`, "
                          "or raise `shuffle_memory`";
    }
    if (!r->rows)
        return;
    a->block_rows = a->block_rows ? (3 * a->block_rows + r->rows) / 4 : r->rows;
    a->block_bytes = max_u64(max_u64(r->bytes, layout) + r->cursor_size, a->block_bytes - a->block_bytes / 8);
    a->blocks_read++;
    a->has_grown |= r->rows > block->request.read.rows;
}

void rfi_assembler_poll(rf_loader *loader, assembler *a, shard *s)
{
    const cursor_head before = s->tip;
    job *block = s->pending ? rfi_shard_poll(loader, s) : NULL;

    for (; block; block = block == s->last_read ? NULL : block->next)
        if (job_succeeded(block))
            learn(loader, a, block);
    a->parts_read += s->tip.pass == before.pass ? s->tip.part - before.part : 1;
    if (a->parts_read > RECENT_PARTS) {
        a->parts_read /= 2;
        a->blocks_read /= 2;
    }
}

/* A block has a shard's rows of one batch, or if those are small, of several. */
static block_order order_for(const rf_loader *loader, const assembler *a, const shard *s, size_t lacking)
{
    const uint64_t batch_size = loader->options.batch_size;
    const uint64_t rows = a->rule == TURNS_BY_ROW ? divide_up(batch_size, max_u64(a->live, 1)) : lacking;
    const uint64_t row_bytes = max_u64(loader->context.source->base->schema.row_bytes, 1);
    const uint64_t fitting = block_bytes_for(row_bytes) / row_bytes;

    /* Room in shared memory takes time to make, which is lost on a source that is too slow to fill it. */
    const uint64_t small = a->has_grown ? fitting : min_u64(fitting, 2 * rows);

    return (block_order){.rows = (uint32_t)rows,
                         .capacity = (uint32_t)(a->grows ? max_u64(small - small % rows, rows) : rows),
                         .last_part = a->rule == TURNS_BY_PART ? s->tip.part : RF_UNLIMITED,
                         .epoch = loader->continues ? a->epoch : s->tip.pass};
}

rf_status rfi_assembler_ask(rf_loader *loader, assembler *a, shard *s, size_t lacking, rf_error *error)
{
    /* A block that ends with the batch lets the next be a batch as it lies. But a turn is always a whole batch. */
    const bool sets_order = a->rule == TURNS_BY_BLOCK && a->count > 1 && !loader->options.unordered;

    return rfi_shard_ask(loader, s, order_for(loader, a, s, sets_order ? loader->options.batch_size : lacking), error);
}

/* What there is room for, and how much of that is taken. */
typedef struct {
    uint64_t last_pass;
    uint64_t blocks;
    uint64_t room; /* for blocks, by the prefetch's depth */
} outlook;

static bool may_ask(rf_loader *loader, const shard *s, const outlook *o)
{
    if (!s->open && s->pending)
        loader->waiter.any = true;
    return s->tip.pass <= o->last_pass && shard_can_ask(s);
}

/* Such a shard needs a block however little room there is, or the batch would wait for each shard in turn. */
static bool is_in_next_batch(const rf_loader *loader, const assembler *a, const shard *s)
{
    const size_t distance = (s->number + a->count - a->turn) % a->count;

    if (loader->dispatch.discarded.count > loader->dispatch.prefetch.depth)
        return false;
    return a->rule == TURNS_BY_ROW && distance < loader->options.batch_size + a->count - a->live;
}

/*
 * Where the shards take turns, the one whose next block is needed soonest. Each has a quota, or one that is quick to
 * read would fill the whole depth with blocks that are due late.
 */
static shard *next_in_turn(rf_loader *loader, assembler *a, const outlook *o)
{
    const uint64_t quota = divide_up(o->room, a->count);
    uint64_t soonest = RF_UNLIMITED;
    shard *best = NULL;
    bool held_up = false;

    for (shard *s = a->shards; s < a->shards + a->count; s++) {
        const bool later = s->tip.pass != a->pass;
        const uint64_t taken = a->rule == TURNS_BY_ROW ? s->number < a->turn : s->assembled.batches;
        const uint64_t due = (later ? INT64_MAX : taken) + s->blocks.count;

        const bool needed = !later && !s->blocks.count && is_in_next_batch(loader, a, s);
        if (due >= soonest || (!needed && (s->blocks.count >= quota || o->blocks >= o->room)))
            continue;
        if (may_ask(loader, s, o)) {
            best = s;
            soonest = due;
        } else if (!later) {
            held_up = true;
        }
    }

    /* The room is kept for a live shard that is changing hands. */
    return best && best->tip.pass != a->pass && held_up ? NULL : best;
}

/* The number on the shard's route of the part that one more read would probably be for. */
static uint64_t likely_part(const assembler *a, const shard *s)
{
    if (!a->parts_read)
        return s->tip.part;
    return s->tip.part + s->pending / max_u64(divide_up(a->blocks_read, a->parts_read), 1);
}

static uint64_t byte_budget(const rf_loader *loader)
{
    if (loader->options.prefetch_bytes)
        return loader->options.prefetch_bytes;
    return min_u64(DEFAULT_BYTES_A_WORKER * loader->workers, MOST_DEFAULT_BYTES);
}

/*
 * In the files' order, the shard with the earliest part that has yet to be asked for, among those whose worker has
 * room. For all workers to be busy, whole parts must be read ahead, so here bytes set the bound and not batches.
 */
static shard *next_by_part(rf_loader *loader, assembler *a, const outlook *o)
{
    const uint64_t parts = loader->schedule.parts.count;
    const uint64_t wanted = USUAL_DEPTH * loader->options.batch_size / max_u64(a->block_rows, 1);
    const uint64_t most_waiting = a->block_rows ? clamp_u64(wanted / 2, LEAST_WAITING, MOST_WAITING) : 2;
    const shard *head = a->live ? rfi_assembler_turn(loader, a) : NULL;
    const uint64_t first = head ? shard_part(head, cursor_head_of(head->assembled.cursor.data).part) : parts;
    const uint64_t horizon = first + PARTS_A_WORKER * (uint64_t)loader->workers * (uint64_t)loader->options.world_size;
    const bool has_bytes = !loader->options.prefetch && (o->blocks + 1) * a->block_bytes <= byte_budget(loader);
    uint64_t soonest = RF_UNLIMITED;
    shard *best = NULL;

    for (shard *s = a->shards; s < a->shards + a->count; s++) {
        const uint64_t number = likely_part(a, s);
        const uint64_t due = shard_part(s, number) + (s->tip.pass - a->pass) * parts;
        const request_queue *queue = &loader->dispatch.queues[queue_of_worker(s->open ? s->owner : s->next_owner)];
        const bool is_next = s == head && a->grows && s->blocks.count < most_waiting;

        if (due >= soonest || (s->pending && number >= s->route.parts) || queue->in_slots >= most_waiting)
            continue;
        if ((o->blocks < o->room || is_next || (has_bytes && due < horizon)) && may_ask(loader, s, o)) {
            best = s;
            soonest = due;
        }
    }
    return best;
}

/*
 * Such blocks may hold many batches, so it is their rows that count. But while one worker fills a file's next window,
 * the others need room to go on. The blocks share the bytes with the batches that are assembled from them.
 */
static uint64_t room_for_grown_blocks(const rf_loader *loader, const assembler *a, uint64_t batches)
{
    const uint64_t least = min_u64(batches, USUAL_DEPTH * (uint64_t)loader->workers);
    if (!a->block_rows)
        return a->rule == TURNS_BY_ROW ? min_u64(batches, 2) * a->count : least;

    const division *how = loader->schedule.plan.divisions;
    const bool stalls = how->window_records && loader->context.source->base->has_layout;
    const uint64_t by_rows = batches * loader->options.batch_size / a->block_rows;
    const uint64_t size = max_u64(a->block_bytes, BLOCK_BYTES);
    const uint64_t by_windows = stalls ? how->window_memory / size * loader->workers : 0;
    const uint64_t by_bytes = byte_budget(loader) / 2 / size;

    return max_u64(min_u64(max_u64(by_rows, by_windows), by_bytes), max_u64(least, 2 * a->count * (batches > 0)));
}

/*
 * Here a batch is many blocks, each a request with a buffer of its own. The depth rises above the usual only to queue
 * enough cheap requests, so that much of it counts blocks.
 */
static uint64_t room_for_small_blocks(const rf_loader *loader, const assembler *a, uint64_t batches)
{
    const uint64_t blocks_a_batch = clamp_u64(loader->options.batch_size / max_u64(a->block_rows, 1), 1, a->count);
    const uint64_t usual = max_u64(USUAL_DEPTH * (uint64_t)loader->workers, 2 * a->count);

    if (loader->options.prefetch)
        return batches * blocks_a_batch;
    return max_u64(min_u64(batches, usual) * blocks_a_batch, batches);
}

static uint64_t room_for_blocks(const rf_loader *loader, const assembler *a, size_t steps)
{
    const dispatcher *d = &loader->dispatch;
    const uint64_t depth = d->prefetch.depth;

    /* One depth of discarded jobs may be finishing too. */
    const uint64_t excess = d->discarded.count > depth ? d->discarded.count - depth : 0;
    const uint64_t batches = depth - min_u64(depth, excess + (a->grows ? 0 : steps));
    if (a->grows && a->rule != TURNS_BY_PART)
        return room_for_grown_blocks(loader, a, batches);
    if (a->rule != TURNS_BY_ROW)
        return batches;
    return room_for_small_blocks(loader, a, batches);
}

void rfi_assembler_read_ahead(rf_loader *loader, assembler *a, read_limits limits)
{
    outlook o = {.last_pass = limits.last_pass};

    a->stirred = false;
    if (!a->count)
        return;
    for (shard *s = a->shards; s < a->shards + a->count; s++) {
        rfi_assembler_poll(loader, a, s);
        o.blocks += s->blocks.count;
    }
    o.room = room_for_blocks(loader, a, limits.steps);
    for (; o.blocks < limits.most_blocks; o.blocks++) {
        shard *s = a->rule == TURNS_BY_PART ? next_by_part(loader, a, &o) : next_in_turn(loader, a, &o);
        if (!s)
            return;

        block_order order = order_for(loader, a, s, loader->options.batch_size);
        if (a->rule == TURNS_BY_PART)
            order.last_part = likely_part(a, s);
        if (rfi_shard_ask(loader, s, order, NULL) != RF_OK)
            return;
    }
}
