/* Reading one part of the documents stage: fills pools from the source beneath, and keeps the place in it. */
#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "graph/hints.h"
#include "graph/nested.h"
#include "graph/stream_hints.h"
#include "plan/cursor.h"
#include "plan/keys.h"
#include "stages/documents/documents.h"
#include "stages/documents/pool.h"

/* A cursor is these numbers, little-endian, and then the inner stream's cursor if it had been opened. */
enum { VERSION, POOL, UNIT, TAKEN, REPORTED, NEXT, CURSOR_NUMBERS };
enum { CURSOR_VERSION = 1 }; /* plus the slices, where units are shuffled */

/* A slice's documents are numbered from its own number shifted by this, so that no two have one id. */
enum { SLICE_SHIFT = 32 };

typedef struct {
    const regrouping *g;
    rf_reader *reader;
    bool wrapped;
    document_pool idle; /* of the last part that closed. New memory for each would cost more than filling it */
} worker;

/* Where a document lies in the source beneath, and how many of its tokens are in pools. */
typedef struct {
    uint64_t unit, taken;
    bytes cursor;
} place;

typedef struct {
    const regrouping *g;
    worker *worker;
    rf_shard shard;
    uint64_t end; /* of the part's units */

    /* Unless `slices` is 0, the units are slices of the inner source's parts, or its indices, in this order. */
    uint64_t slices;
    shuffle order;
    hint_cursor hints;

    hint_window slice_hints;
    division plain;
    rf_iterator *stream;
    const rf_sample *document; /* the one at `here`, if it has been read */
    uint64_t length;
    place here, start; /* the latter is the pool's */

    document_pool pool;
    uint64_t number;        /* of the pool, within the part */
    uint64_t bad, reported; /* documents met in filling it, and how many of those have been told of */
    bool planned;
    uint64_t next; /* slice */
    bytes told;
} iterator;

static rf_status open_worker(void *context, const rf_worker *who, void **state, rf_error *error)
{
    const regrouping *g = context;
    worker *w = malloc(sizeof *w);
    rf_error cause;

    if (!w)
        return rfi_error_no_memory(error);
    *w = (worker){.g = g, .reader = rf_reader_open(g->inner, who, &cause), .wrapped = who->depth > 0};
    if (!w->reader) {
        free(w);
        return rfi_error_copy(error, &cause);
    }
    *state = w;
    return RF_OK;
}

static void close_worker(void *state)
{
    worker *w = state;

    rf_reader_close(w->reader);
    rfi_document_pool_free(&w->idle);
    free(w);
}

/* A state of version 1 has an eager plan, and had no such shuffle. Beneath a wrapper that cannot be told. */
static bool shuffles_units(const worker *w, const rf_shard *shard)
{
    const shard_share *share = (const shard_share *)shard;

    return shard->shuffle && !w->g->rules.packs && !w->wrapped && !share->divisions->eager && w->g->units > 0;
}

/* Sets where a part's units begin and end, and their order. */
static void find_units(iterator *it, uint64_t part)
{
    const regrouping *g = it->g;
    const uint64_t units = g->units * max_u64(it->slices, 1);

    if (it->slices)
        rfi_shuffle_init(&it->order, units, epoch_key(it->shard.seed, it->shard.epoch, KEY_SLICES));
    it->here.unit = it->start.unit = part_begin(units, g->parts, part);
    it->end = part_begin(units, g->parts, part + 1);
}

static rf_status open_part(void *state, const rf_shard *shard, void **opened, rf_error *error)
{
    worker *w = state;
    const regrouping *g = w->g;
    iterator *it = malloc(sizeof *it);

    if (!it)
        return rfi_error_no_memory(error);
    *it = (iterator){.g = g, .worker = w, .shard = *shard, .plain = division_plain(g->units), .pool = w->idle};
    w->idle = (document_pool){0};
    if (shuffles_units(w, shard))
        it->slices = g->slices;
    find_units(it, shard->part);
    *opened = it;
    return RF_OK;
}

static void close_part(void *opened)
{
    iterator *it = opened;

    rf_iterator_close(it->stream);
    hint_cursor_close(&it->hints);
    rfi_bytes_free(&it->here.cursor);
    rfi_bytes_free(&it->start.cursor);
    rfi_document_pool_clear(&it->pool);
    rfi_document_pool_free(&it->worker->idle);
    it->worker->idle = it->pool;
    rfi_bytes_free(&it->told);
    free(it);
}

static bool reads_streams(const iterator *it)
{
    return rf_source_describe(it->g->inner)->iterable;
}

static uint64_t unit_here(const iterator *it)
{
    return it->slices ? rfi_shuffle_at(&it->order, it->here.unit) : it->here.unit;
}

static slice_hint slice_at(const void *context, uint64_t number)
{
    const iterator *it = context;
    const uint64_t unit = it->slices ? rfi_shuffle_at(&it->order, number) : number, slices = max_u64(it->slices, 1);

    return (slice_hint){.part = unit / slices, .slice = unit % slices, .slices = slices};
}

/* Names each part's first unit. Its reader gives hints for the rest. */
uint64_t rfi_regrouping_prefetch(void *state, const rf_shard *shard, const slice_hint *hints, size_t count)
{
    worker *w = state;
    iterator it = {.g = w->g, .shard = *shard, .slices = shuffles_units(w, shard) ? w->g->slices : 0};
    uint64_t total = 0;

    it.shard.shuffle = false;
    for (const slice_hint *h = hints; h < hints + count; h++) {
        find_units(&it, h->part);

        slice_hint first = slice_at(&it, it.start.unit);
        first.ahead = h->ahead;
        total += rfi_stream_hints_pass(w->reader->stages, &it.shard, &first, 1);
    }
    return total;
}

static void hint_units(iterator *it, const rf_shard *unshuffled)
{
    const slice_order order = {.base = it->worker->reader->stages,
                               .shard = unshuffled,
                               .at = slice_at,
                               .context = it,
                               .end = it->end,
                               .shards = it->shard.count};

    if (rf_source_describe(it->g->inner)->parts)
        rfi_stream_hints_advance(&it->slice_hints, &order, it->here.unit, slice_at(it, it->here.unit), true);
}

static rf_status open_stream(iterator *it, rf_error *error)
{
    const uint64_t unit = unit_here(it), slices = max_u64(it->slices, 1);
    const cursor_head start = {.pass = it->shard.epoch, .offset = unit % slices << SLICE_SHIFT};
    bytes *saved = &it->here.cursor;
    rf_shard part = it->shard;
    shard_share share;

    part.index = unit / slices;
    part.count = it->g->units;
    part.shuffle = false;
    hint_units(it, &part);
    rfi_share_init(&share, &part, &it->plain, 1, NULL, NULL);
    share.slice = unit % slices;
    share.slices = slices;
    if (!saved->size && !rfi_bytes_assign(saved, &start, sizeof start))
        return rfi_error_no_memory(error);
    it->stream = rfi_iterator_open_share(it->worker->reader, &share, saved->data, saved->size, error);
    return it->stream ? RF_OK : error->status;
}

/* Opens the stream at `here`, or notes there where the open one stands. */
static rf_status mark_stream(iterator *it, rf_error *error)
{
    const void *cursor;
    size_t size;

    if (!it->stream)
        return open_stream(it, error);
    RETURN_ON_ERROR(rf_iterator_tell(it->stream, &cursor, &size, error));
    return rfi_bytes_assign(&it->here.cursor, cursor, size) ? RF_OK : rfi_error_no_memory(error);
}

static size_t coming_indices(const void *context, uint64_t first, size_t count, uint64_t *indices)
{
    const iterator *it = context;

    count = min_u64(count, it->end - min_u64(first, it->end));
    for (size_t i = 0; i < count; i++)
        indices[i] = first + i;
    if (it->slices)
        rfi_shuffle_each(&it->order, indices, count);
    return count;
}

static rf_status fetch_by_index(iterator *it, rf_sample *rows)
{
    rf_reader *reader = it->worker->reader;

    reader_look_ahead(reader, &it->hints, coming_indices, it, it->here.unit, 1);
    return rf_reader_get(reader, unit_here(it), rows, &it->document);
}

static rf_status fetch(iterator *it, rf_sample *rows)
{
    rf_error error;

    for (; it->here.unit < it->end; it->here.unit++) {
        if (!reads_streams(it))
            return fetch_by_index(it, rows);
        if (mark_stream(it, &error) != RF_OK)
            return rf_sample_set_error(rows, &error);

        const rf_status status = rf_iterator_next(it->stream, rows, &it->document);
        if (status != RF_END)
            return status;
        rf_iterator_close(it->stream);
        it->stream = NULL;
        it->here.cursor.size = 0;
    }
    return RF_END;
}

static void pass_document(iterator *it)
{
    it->document = NULL;
    it->here.taken = 0;
    it->here.unit += !reads_streams(it);
}

rf_status rfi_refuse_document(rf_sample *rows, const char *name, const rf_source_info *info, uint64_t id,
                              const char *cause)
{
    const uint64_t parts = max_u64(info->parts, 1), part = id % parts;
    uint64_t number = id / parts;

    if (info->iterable && number >> SLICE_SHIFT)
        return rf_sample_fail(rows, RF_ERR_SAMPLE,
                              "%s: a document of part %" PRIu64 " of %" PRIu64
                              ", which an unshuffled run will name: %s",
                              name, part, parts, cause);
    if (parts > 1 && !info->part_lengths)
        return rf_sample_fail(rows, RF_ERR_SAMPLE, "%s: document %" PRIu64 " of part %" PRIu64 " of %" PRIu64 ": %s",
                              name, number, part, parts, cause);
    for (uint64_t i = 0; i < part; i++)
        number += info->part_lengths[i];
    return rf_sample_fail(rows, RF_ERR_SAMPLE, "%s: document %" PRIu64 ": %s", name, number, cause);
}

static rf_status measure(iterator *it, rf_sample *rows)
{
    const regrouping *g = it->g;
    rf_error cause;

    if (rfi_grouping_measure(&g->rules, it->document, &it->length, &cause) != RF_OK)
        return rfi_refuse_document(rows, g->name, rf_source_describe(g->inner), rf_sample_id(it->document),
                                   cause.message);
    if (it->here.taken > 0 && it->here.taken >= it->length)
        return rf_sample_fail(rows, RF_ERR_STATE, "%s: the saved place is past its document's end", g->name);
    return RF_OK;
}

/* Has the next good document at hand. A bad one is passed, and is an error unless it has been told of before. */
static rf_status peek(iterator *it, rf_sample *rows)
{
    while (!it->document) {
        rf_status status = fetch(it, rows);

        if (status == RF_OK)
            status = measure(it, rows);
        if (status != RF_ERR_SAMPLE)
            return status;
        pass_document(it);
        if (++it->bad > it->reported) {
            it->reported = it->bad;
            return status;
        }
    }
    return RF_OK;
}

static bool take_slice(iterator *it)
{
    if (!rfi_document_pool_add(&it->pool, &it->g->rules, it->document, it->length, &it->here.taken))
        return false;
    if (it->here.taken == it->length)
        pass_document(it);
    return true;
}

/* After a bad document, the next call goes on where this one stopped. */
static rf_status fill(iterator *it, size_t most_rows, rf_sample *rows)
{
    const rf_shard *shard = &it->shard;
    const uint64_t key = hash_pair(hash_pair(hash_pair(shard->seed, shard->epoch), shard->part), it->number) | 1;
    rf_status status;

    while ((status = peek(it, rows)) == RF_OK && !pool_is_full(&it->pool, &it->g->rules))
        if (!take_slice(it))
            return rf_sample_fail(rows, RF_ERR_MEMORY, "out of memory for a pool of documents; lower `pool_tokens`");
    if (status < 0)
        return status;

    /* A map's sample is the reader's, which other parts use too. */
    if (!reads_streams(it))
        it->document = NULL;
    if (!(it->planned = rfi_document_pool_plan(&it->pool, &it->g->rules, most_rows, shard->shuffle ? key : 0)))
        return rf_sample_fail(rows, RF_ERR_MEMORY, "out of memory for planning a pool; lower `pool_tokens`");
    if (it->next > 0 && it->next >= pool_count(&it->pool))
        return rf_sample_fail(rows, RF_ERR_STATE, "%s: the saved place is past its pool's end", it->g->name);
    return pool_count(&it->pool) ? RF_OK : RF_END;
}

static bool copy_place(place *to, const place *from)
{
    to->unit = from->unit;
    to->taken = from->taken;
    return rfi_bytes_assign(&to->cursor, from->cursor.data, from->cursor.size);
}

static rf_status next_batch(void *opened, size_t *count, rf_sample *rows)
{
    iterator *it = opened;
    rf_status status = it->planned ? RF_OK : fill(it, *count, rows);

    if (status != RF_OK) {
        *count = 0;
        return status;
    }
    if (!it->g->rules.packs)
        *count = min_u64(*count, pool_group_size(&it->pool, it->next));
    RETURN_ON_ERROR(rfi_document_pool_write(&it->pool, &it->g->rules, &it->next, count, rows));
    if (it->next < pool_count(&it->pool))
        return RF_OK;
    it->number++;
    it->bad = it->reported = it->next = 0;
    rfi_document_pool_clear(&it->pool);
    it->planned = false;
    return copy_place(&it->start, &it->here) ? RF_OK : rf_sample_fail(rows, RF_ERR_MEMORY, "out of memory");
}

static rf_status tell(void *opened, const void **cursor, size_t *size, rf_error *error)
{
    iterator *it = opened;
    uint64_t numbers[] = {[VERSION] = CURSOR_VERSION + it->slices,
                          [POOL] = it->number,
                          [UNIT] = it->start.unit,
                          [TAKEN] = it->start.taken,
                          [REPORTED] = it->reported,
                          [NEXT] = it->next};

    for (size_t i = 0; i < CURSOR_NUMBERS; i++)
        numbers[i] = htole64(numbers[i]);
    if (!rfi_bytes_assign(&it->told, numbers, sizeof numbers) ||
        !rfi_bytes_append(&it->told, it->start.cursor.data, it->start.cursor.size))
        return rfi_error_no_memory(error);
    *cursor = it->told.data;
    *size = it->told.size;
    return RF_OK;
}

/* Reading needs a sample to fill, so the pool is read again only when the next batch is asked for. */
static rf_status seek(void *opened, const void *cursor, size_t size, rf_error *error)
{
    iterator *it = opened;
    uint64_t numbers[CURSOR_NUMBERS] = {0};

    if (size >= sizeof numbers)
        memcpy(numbers, cursor, sizeof numbers);
    for (size_t i = 0; i < CURSOR_NUMBERS; i++)
        numbers[i] = le64toh(numbers[i]);
    if (numbers[VERSION] != CURSOR_VERSION + it->slices || numbers[UNIT] < it->start.unit || numbers[UNIT] > it->end)
        return rf_error_set(error, RF_ERR_STATE, "%s: the saved place is not one among these documents", it->g->name);
    it->number = numbers[POOL];
    it->reported = numbers[REPORTED];
    it->next = numbers[NEXT];
    it->start.unit = numbers[UNIT];
    it->start.taken = numbers[TAKEN];
    if (!rfi_bytes_assign(&it->start.cursor, (const unsigned char *)cursor + sizeof numbers, size - sizeof numbers) ||
        !copy_place(&it->here, &it->start))
        return rfi_error_no_memory(error);
    return RF_OK;
}

const rf_iterable_spec rfi_regrouping_iteration = {.size = sizeof(rf_iterable_spec),
                                                   .open = open_part,
                                                   .next_batch = next_batch,
                                                   .close = close_part,
                                                   .tell = tell,
                                                   .seek = seek,
                                                   .worker_open = open_worker,
                                                   .worker_close = close_worker};
