#include "pool/recipe.h"

#include <stdlib.h>
#include <string.h>

enum { FIELD_ID, FIELD_DRAW, FIELD_BYTES, FIELD_PADDED, FIELDS };

static const rf_field fields[FIELDS] = {
    {.name = "id", .dtype = RF_UINT64},
    {.name = "draw", .dtype = RF_UINT64},
    {.name = "bytes", .dtype = RF_BYTES},
    {.name = "padded", .dtype = RF_UINT8, .ndim = 1, .shape = {RF_VARIABLE}, .padded = true}};

pthread_mutex_t recipe_lock = PTHREAD_MUTEX_INITIALIZER;

void take_recipe_lock(uint64_t id)
{
    (void)id;
    pthread_mutex_lock(&recipe_lock);
    pthread_mutex_unlock(&recipe_lock);
}

static size_t bytes_of(const recipe *r, uint64_t id)
{
    return r->bytes ? r->bytes(id) : id % 7;
}

static int filler_of(uint64_t id)
{
    return (int)(1 + id % 251);
}

static bool fill(rf_sample *sample, size_t field, uint64_t id, size_t size)
{
    void *data = rf_sample_resize(sample, field, size);

    if (data)
        memset(data, filler_of(id), size);
    return data != NULL;
}

static rf_status get(void *context, uint64_t id, rf_sample *sample)
{
    const recipe *r = context;

    if (r->loading)
        r->loading(id);
    *(uint64_t *)rf_sample_data(sample, FIELD_ID) = id;
    *(uint64_t *)rf_sample_data(sample, FIELD_DRAW) = rf_sample_random(sample);
    return fill(sample, FIELD_BYTES, id, bytes_of(r, id)) && fill(sample, FIELD_PADDED, id, 1 + id % 3) ? RF_OK
                                                                                                        : RF_ERR_MEMORY;
}

typedef struct {
    recipe *recipe;
    uint64_t id, stride;
} iterator;

static rf_status open_shard_at(void *context, const rf_shard *shard, void **opened, rf_error *error)
{
    iterator *it = *opened = malloc(sizeof *it);

    if (!it)
        return rf_error_set(error, RF_ERR_MEMORY, "no memory for an iterator");
    *it = (iterator){context, shard->index, shard->count};
    return RF_OK;
}

static rf_status next(void *opened, rf_sample *sample)
{
    iterator *it = opened;
    const uint64_t id = it->id;

    it->id += it->stride;
    return id < it->recipe->length ? get(it->recipe, id, sample) : RF_END;
}

static rf_status tell(void *opened, const void **cursor, size_t *size, rf_error *error)
{
    (void)error;
    *cursor = &((iterator *)opened)->id;
    *size = sizeof(uint64_t);
    return RF_OK;
}

static rf_status seek(void *opened, const void *cursor, size_t size, rf_error *error)
{
    (void)error;
    memcpy(&((iterator *)opened)->id, cursor, size);
    return RF_OK;
}

/* Applied twice, or with another random stream, it gives another draw. */
static rf_status transform(void *context, const rf_sample *in, rf_sample *out)
{
    const recipe *r = context;

    if (r->transforming)
        r->transforming(rf_sample_id(in));
    *(uint64_t *)rf_sample_data(out, FIELD_DRAW) += rf_sample_random(out);
    return RF_OK;
}

static rf_status worker_open(void *context, const rf_worker *worker, void **own, rf_error *error)
{
    const recipe *r = *own = context;

    return r->starting ? r->starting(worker->index, error) : RF_OK;
}

static void worker_close(void *own)
{
    const recipe *r = own;

    if (r->closing)
        r->closing();
}

static rf_source *base_source(const recipe *r)
{
    const bool seeks = r->style == SEEKABLE || r->style == WINDOWED;
    const rf_map_spec map = {.size = sizeof map,
                             .fields = fields,
                             .field_count = FIELDS,
                             .context = (void *)r,
                             .length = r->length,
                             .get = get,
                             .worker_open = worker_open,
                             .worker_close = worker_close};
    const rf_iterable_spec iterable = {.size = sizeof iterable,
                                       .fields = fields,
                                       .field_count = FIELDS,
                                       .context = (void *)r,
                                       .max_shards = r->style == RELAYED ? 0 : RF_UNLIMITED,
                                       .replayable = r->style != ONE_PASS,
                                       .open = open_shard_at,
                                       .next = next,
                                       .close = free,
                                       .tell = seeks ? tell : NULL,
                                       .seek = seeks ? seek : NULL,
                                       .worker_open = worker_open,
                                       .worker_close = worker_close};

    return r->style <= ROUND_ROBIN ? rf_source_from_map(&map, NULL) : rf_source_from_iterable(&iterable, NULL);
}

rf_source *recipe_source(const recipe *r)
{
    const rf_transform_spec spec = {.size = sizeof spec, .context = (void *)r, .transform = transform};
    rf_source *base = base_source(r);
    rf_source *source = r->style == RELAYED ? rf_source_transform(base, &spec, NULL) : rf_source_retain(base);

    rf_source_close(base);
    return source;
}

bool recipe_made(const recipe *r, const rf_batch *batch)
{
    const uint64_t *ids = rf_batch_data(batch, FIELD_ID);
    const int64_t *offsets = rf_batch_offsets(batch, FIELD_BYTES);

    for (size_t row = 0; row < rf_batch_size(batch); row++) {
        const unsigned char *value = (unsigned char *)rf_batch_data(batch, FIELD_BYTES) + offsets[row];
        const size_t size = bytes_of(r, ids[row]);

        if (ids[row] != rf_batch_ids(batch)[row] || offsets[row + 1] - offsets[row] != (int64_t)size ||
            (size && (value[0] != filler_of(ids[row]) || memcmp(value, value + 1, size - 1) != 0)))
            return false;
    }
    return true;
}
