#include <inttypes.h>

#include "support/fixture.h"

call_counts *counts(void)
{
    static call_counts *shared;

    if (!shared)
        shared = shared_memory(sizeof *shared);
    return shared;
}

void reset_counts(void)
{
    memset(counts(), 0, sizeof(call_counts));
}

piece numbers_piece(const numbers *data, uint64_t index, uint64_t count)
{
    if (data->sizes) {
        piece run = {0, 1, data->sizes[index]};
        while (index--)
            run.first += data->sizes[index];
        return run;
    }
    if (!data->uneven)
        return (piece){index, count, (data->length + count - 1 - index) / count};

    const uint64_t first = data->length * index * index / (count * count);
    return (piece){first, 1, data->length * (index + 1) * (index + 1) / (count * count) - first};
}

bool numbers_is_bad(const numbers *data, uint64_t value)
{
    return data->bad_every && (value + 1) % data->bad_every == 0;
}

static int this_worker;

static rf_status note_worker(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    (void)context, (void)state, (void)error;
    this_worker = worker->index;
    counts()->workers_opened++;
    return RF_OK;
}

static rf_status judge(const numbers *data, uint64_t value, rf_sample *sample)
{
    if (!numbers_is_bad(data, value))
        return RF_OK;
    return rf_sample_fail(sample, data->bad_status ? data->bad_status : RF_ERR_SAMPLE, "number %" PRIu64 " is bad",
                          value);
}

static void count_load(uint64_t value, uint64_t epoch)
{
    call_counts *t = counts();

    await(epoch || t->gate != value + 1);
    if (value < TALLIED_VALUES) {
        t->loads_of[value]++;
        t->worker_of[value] = this_worker;
    }
    if (epoch < TALLIED_EPOCHS)
        t->loads_in[epoch]++;
    t->loads++;
}

/* A bad sample is written before it fails, so that whatever it leaves behind would show. */
static rf_status get(void *context, uint64_t value, rf_sample *sample)
{
    const numbers *data = context;
    const uint64_t epoch = rf_sample_epoch(sample), draw = rf_sample_random(sample);

    if (data->slow)
        usleep(500);
    count_load(value, epoch);
    rf_sample_write(sample, VALUE, &value, sizeof value);
    rf_sample_write(sample, EPOCH, &epoch, sizeof epoch);
    rf_sample_write(sample, DRAW, &draw, sizeof draw);
    if (data->ragged)
        rf_sample_write(sample, ECHO, (uint64_t[]){value, value, value}, value % 4 * sizeof value);
    return data->transformed ? RF_OK : judge(data, value, sample);
}

static rf_status get_batch(void *context, const uint64_t *indices, size_t count, rf_sample *rows)
{
    rf_status status = RF_OK;

    for (size_t i = 0; status == RF_OK && i < count; i++) {
        rf_sample_select(rows, i);
        status = get(context, indices[i], rows);
    }
    return status;
}

typedef struct {
    numbers *data;
    piece piece;
    uint64_t next;
} iterator;

static rf_status open_piece(void *context, const rf_shard *shard, void **opened, rf_error *error)
{
    numbers *data = context;
    iterator *it = *opened = malloc(sizeof *it);

    if (!it)
        return rf_error_set(error, RF_ERR_MEMORY, "out of memory");
    *it = (iterator){.data = data,
                     .piece = data->parts ? numbers_piece(data, shard->part, data->parts)
                                          : numbers_piece(data, shard->index, shard->count)};
    counts()->opens++;
    return RF_OK;
}

static void close_piece(void *opened)
{
    counts()->closes++;
    free(opened);
}

static rf_status next(void *opened, rf_sample *sample)
{
    iterator *it = opened;

    if (it->next >= it->piece.count)
        return RF_END;
    return get(it->data, it->piece.first + it->next++ * it->piece.stride, sample);
}

/* It stops short now and then, and gives its last rows with RF_END, as the interface allows. */
static rf_status next_rows(void *opened, size_t *count, rf_sample *rows)
{
    const iterator *it = opened;
    const size_t room = min_u64(*count, 1 + it->next % 5);

    for (*count = 0; *count < room; ++*count) {
        rf_sample_select(rows, *count);

        const rf_status status = next(opened, rows);
        if (status != RF_OK)
            return status;
    }
    return it->next == it->piece.count ? RF_END : RF_OK;
}

static rf_status tell(void *opened, const void **cursor, size_t *size, rf_error *error)
{
    const iterator *it = opened;

    (void)error;
    *cursor = &it->next;
    *size = sizeof it->next;
    return RF_OK;
}

static rf_status seek(void *opened, const void *cursor, size_t size, rf_error *error)
{
    iterator *it = opened;

    if (size != sizeof it->next)
        return rf_error_set(error, RF_ERR_STATE, "a cursor of %zu bytes", size);
    memcpy(&it->next, cursor, size);
    counts()->seeks++;
    return RF_OK;
}

static rf_status transform(void *context, const rf_sample *in, rf_sample *out)
{
    *(uint64_t *)rf_sample_data(out, DRAW) ^= rf_sample_random(out);
    return judge(context, *(const uint64_t *)rf_sample_value(in, VALUE, NULL), out);
}

static const rf_field fields[] = {
    [VALUE] = {.name = "value", .dtype = RF_UINT64},
    [EPOCH] = {.name = "epoch", .dtype = RF_UINT64},
    [DRAW] = {.name = "draw", .dtype = RF_UINT64},
    [ECHO] = {.name = "echo", .dtype = RF_UINT64, .ndim = 1, .shape = {RF_VARIABLE}, .padded = true},
};

static rf_source *indexed(numbers *data)
{
    return map_source((rf_map_spec){.fields = fields,
                                    .field_count = ECHO + (size_t)data->ragged,
                                    .context = data,
                                    .length = data->length,
                                    .get = data->batched ? NULL : get,
                                    .get_batch = data->batched ? get_batch : NULL,
                                    .worker_open = note_worker,
                                    .fingerprint = data->fingerprint});
}

static rf_source *streamed(numbers *data)
{
    const uint64_t miscount = (uint64_t)data->miscount;
    uint64_t *lengths = data->tells_parts ? test_memory(data->parts * sizeof *lengths) : NULL;

    for (uint64_t part = 0; lengths && part < data->parts; part++)
        lengths[part] = numbers_piece(data, part, data->parts).count + (part + 1 == data->parts ? miscount : 0);
    return iterable_source((rf_iterable_spec){.fields = fields,
                                              .field_count = ECHO + (size_t)data->ragged,
                                              .context = data,
                                              .length = data->tells_length ? data->length + miscount : 0,
                                              .max_shards = data->max_shards ? data->max_shards : RF_UNLIMITED,
                                              .parts = data->parts,
                                              .part_lengths = lengths,
                                              .replayable = data->style == REPLAYABLE,
                                              .open = open_piece,
                                              .next = data->batched ? NULL : next,
                                              .next_batch = data->batched ? next_rows : NULL,
                                              .close = close_piece,
                                              .tell = data->style == SEEKABLE ? tell : NULL,
                                              .seek = data->style == SEEKABLE ? seek : NULL,
                                              .worker_open = note_worker,
                                              .fingerprint = data->fingerprint});
}

rf_source *numbers_source(const numbers *data)
{
    numbers *kept = memcpy(test_memory(sizeof *kept), data, sizeof *kept);
    rf_source *source = data->style == INDEXED ? indexed(kept) : streamed(kept);

    counts(); /* before any fork */
    if (!data->transformed)
        return source;
    return transformed_source(source, (rf_transform_spec){.context = kept, .transform = transform});
}
