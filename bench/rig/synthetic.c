#include "synthetic.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "cli/common/console.h"
#include "timing.h"

const char *const kind_names[KIND_COUNT + 1] = {"map", "iterable", "replicated", NULL};

typedef struct {
    synthetic *recipe;
    uint64_t next, stride;
} walk;

void synthetic_fill(void *data, size_t bytes, uint64_t index)
{
    memset(data, (unsigned char)index, bytes);
}

static rf_status load(void *context, uint64_t index, rf_sample *sample)
{
    const synthetic *recipe = context;
    const double wait = recipe->wait_for ? recipe->wait_for(sample) : recipe->wait_seconds;
    const double slept = wait > 0 ? sleep_for(wait) : 0;

    if (recipe->cpu_seconds > 0)
        compute_for(recipe->cpu_seconds);
    synthetic_fill(rf_sample_data(sample, 0), recipe->sample_bytes, index);
    if (recipe->tally) {
        recipe->tally->loads++;
        recipe->tally->slept_ns += (uint64_t)(slept * 1e9);
    }
    return RF_OK;
}

static rf_status open_walk(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    synthetic *recipe = context;
    walk *w = malloc(sizeof *w);

    if (!w)
        return rf_error_set(error, RF_ERR_MEMORY, "no memory for an iterator");
    *w = recipe->kind == KIND_REPLICATED ? (walk){recipe, 0, 1} : (walk){recipe, shard->index, shard->count};
    *iterator = w;
    return RF_OK;
}

static rf_status load_next(void *iterator, rf_sample *sample)
{
    walk *w = iterator;
    const uint64_t index = w->next;

    if (index >= w->recipe->length)
        return RF_END;
    w->next += w->stride;
    return load(w->recipe, index, sample);
}

static rf_status tell_walk(void *iterator, const void **cursor, size_t *size, rf_error *error)
{
    (void)error;
    *cursor = &((walk *)iterator)->next;
    *size = sizeof(uint64_t);
    return RF_OK;
}

static rf_status seek_walk(void *iterator, const void *cursor, size_t size, rf_error *error)
{
    (void)error;
    memcpy(&((walk *)iterator)->next, cursor, size);
    return RF_OK;
}

rf_source *synthetic_open(synthetic *recipe)
{
    const rf_field field = {.name = "data", .dtype = RF_UINT8, .ndim = 1, .shape = {(int64_t)recipe->sample_bytes}};
    const rf_map_spec map = {.size = sizeof map,
                             .fields = &field,
                             .field_count = 1,
                             .context = recipe,
                             .length = recipe->length,
                             .get = load};
    const rf_iterable_spec iterable = {.size = sizeof iterable,
                                       .fields = &field,
                                       .field_count = 1,
                                       .context = recipe,
                                       .max_shards = RF_UNLIMITED,
                                       .replayable = true,
                                       .open = open_walk,
                                       .next = load_next,
                                       .close = free,
                                       .tell = recipe->seekable ? tell_walk : NULL,
                                       .seek = recipe->seekable ? seek_walk : NULL};
    rf_error error;
    rf_source *source =
        recipe->kind == KIND_MAP ? rf_source_from_map(&map, &error) : rf_source_from_iterable(&iterable, &error);

    if (!source)
        fail("%s", error.message);
    return source;
}
