#include "specimen.h"

#include <stdlib.h>
#include <string.h>

#include "cli/common/console.h"

enum { KEY, TOKENS, NOTE, FIELD_COUNT };

static const rf_field fields[FIELD_COUNT] = {
    [KEY] = {.name = "key", .dtype = RF_UINT64},
    [TOKENS] = {.name = "tokens", .dtype = RF_UINT32, .ndim = 1, .shape = {RF_VARIABLE}},
    [NOTE] = {.name = "note", .dtype = RF_BYTES, .nullable = true, .padded = true},
};

typedef struct {
    uint64_t next, stride;
} walk;

static rf_status make_sample(void *context, uint64_t key, rf_sample *sample)
{
    static const char note[] = "The quick brown fox jumps over the lazy dog";

    /* An occasional long sample makes buffers grow, so that workers are killed in the middle of that too. */
    const size_t length = key % 53 == 0 ? 1200 : 1 + key * 37 % 101;
    uint32_t *tokens = rf_sample_resize(sample, TOKENS, length);

    (void)context;
    if (!tokens)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < length; i++)
        tokens[i] = (uint32_t)(key << 16 | i);
    *(uint64_t *)rf_sample_data(sample, KEY) = key;
    return key % 7 == 0 ? rf_sample_set_null(sample, NOTE) : rf_sample_write(sample, NOTE, note, key % sizeof note);
}

static rf_status open_walk(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    const walk start = {.next = shard->index, .stride = shard->count};

    (void)context;
    if (!(*iterator = malloc(sizeof start)))
        return rf_error_set(error, RF_ERR_MEMORY, "no memory for an iterator");
    memcpy(*iterator, &start, sizeof start);
    return RF_OK;
}

static rf_status next_sample(void *iterator, rf_sample *sample)
{
    walk *w = iterator;

    if (w->next >= SPECIMEN_SAMPLES)
        return RF_END;
    w->next += w->stride;
    return make_sample(NULL, w->next - w->stride, sample);
}

static rf_status tell(void *iterator, const void **cursor, size_t *size, rf_error *error)
{
    (void)error;
    *cursor = iterator;
    *size = sizeof(walk);
    return RF_OK;
}

static rf_status seek(void *iterator, const void *cursor, size_t size, rf_error *error)
{
    if (size != sizeof(walk))
        return rf_error_set(error, RF_ERR_STATE, "a cursor of %zu bytes came back with %zu", sizeof(walk), size);
    memcpy(iterator, cursor, size);
    return RF_OK;
}

/* Cuts the tokens short at random, and masks what is left. */
static rf_status augment(void *context, const rf_sample *in, rf_sample *out)
{
    const size_t length = 1 + rf_sample_random(out) % (size_t)rf_sample_shape(in, TOKENS)[0];
    uint32_t *tokens = rf_sample_resize(out, TOKENS, length);

    (void)context;
    if (!tokens)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < length; i++)
        tokens[i] ^= (uint32_t)rf_sample_random(out);
    return RF_OK;
}

static rf_source *open_plain(specimen_kind kind, rf_error *error)
{
    const rf_map_spec map = {.size = sizeof map,
                             .fields = fields,
                             .field_count = FIELD_COUNT,
                             .length = SPECIMEN_SAMPLES,
                             .get = make_sample};
    const rf_iterable_spec iterable = {.size = sizeof iterable,
                                       .fields = fields,
                                       .field_count = FIELD_COUNT,
                                       .max_shards = kind == SPECIMEN_UNSPLIT ? 0 : RF_UNLIMITED,
                                       .replayable = true,
                                       .open = open_walk,
                                       .next = next_sample,
                                       .close = free,
                                       .tell = kind == SPECIMEN_REPLAYABLE ? NULL : tell,
                                       .seek = kind == SPECIMEN_REPLAYABLE ? NULL : seek};

    return kind == SPECIMEN_MAP ? rf_source_from_map(&map, error) : rf_source_from_iterable(&iterable, error);
}

rf_source *specimen_open(specimen_kind kind, bool transformed)
{
    const rf_transform_spec transform = {.size = sizeof transform, .transform = augment};
    rf_error error;
    rf_source *source = open_plain(kind, &error);

    if (source && transformed) {
        rf_source *plain = source;

        source = rf_source_transform(plain, &transform, &error);
        rf_source_close(plain);
    }
    if (!source)
        fail("%s", error.message);
    return source;
}
