/*
 * Shuffles by sorting. A sample's key is a seeded hash of its position, and no two positions share a key. So the order
 * depends on the seed and the number of samples alone.
 */
#include "tasks/shuffle.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/hash.h"
#include "batch/sample.h"
#include "loaders/packed/packed.h"
#include "tasks/bucket_reader.h"

#define LEAST_READER_MEMORY (4 * KIB)

enum { LEAST_FRAMES_IN_A_PART = 32 };

typedef struct {
    const schema *fields;
    bucket_reader reader;
    block sample; /* its `plain` is borrowed from the reader */
} shuffled_part;

rf_status rfi_shuffler_open(shuffler *s, const rf_source_info *info, const rf_task *task, const char *folder,
                            rf_error *error)
{
    *s = (shuffler){.task = task};
    RETURN_ON_ERROR(rfi_buckets_open(&s->buckets, folder, 0, MOST_BUCKET_BITS, task->shuffle_memory / 2, error));
    return rfi_schema_init(&s->fields, info->fields, info->field_count, error);
}

rf_status rfi_shuffler_add(shuffler *s, const void *records, size_t size, rf_error *error)
{
    const unsigned char *end = (const unsigned char *)records + size;

    for (const unsigned char *record = records; record < end; record = record_after(record)) {
        record_head head = record_head_at(record);

        head.key = hash_pair(s->task->seed, s->samples++);
        RETURN_ON_ERROR(rfi_buckets_add(&s->buckets, head, record + sizeof head, error));
    }
    return RF_OK;
}

static rf_status open_part(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    const shuffler *s = context;
    shuffled_part *part = calloc(1, sizeof *part);

    if (!part)
        return rfi_error_no_memory(error);
    part->fields = &s->fields;
    part->reader.range = (bucket_range){.file = &s->buckets,
                                        .next = part_begin(MOST_BUCKETS, s->parts, shard->part),
                                        .end = part_begin(MOST_BUCKETS, s->parts, shard->part + 1)};
    part->reader.memory = s->reader_memory;
    if (s->task->workers == 0)
        part->reader.task = s->task;
    *iterator = part;
    return RF_OK;
}

static rf_status next_sample(void *iterator, rf_sample *out)
{
    shuffled_part *part = iterator;
    const unsigned char *record;

    RETURN_ON_ERROR(rfi_bucket_reader_next(&part->reader, &record, out->error));
    part->sample.plain.data = (unsigned char *)record + sizeof(record_head);
    part->sample.plain.size = record_head_at(record).size;
    RETURN_ON_ERROR(rfi_block_parse(&part->sample, part->fields, 1, out->error));
    for (size_t field = 0; field < part->fields->count; field++)
        RETURN_ON_ERROR(rfi_block_copy(&part->sample, part->fields, field, 0, 1, out, field, 0));
    return RF_OK;
}

static void close_part(void *iterator)
{
    shuffled_part *part = iterator;

    part->sample.plain = (bytes){0};
    rfi_block_free(&part->sample);
    rfi_bucket_reader_close(&part->reader);
    free(part);
}

/* A frame may end with its part, so the parts depend on neither the workers nor the budget. */
static uint64_t count_parts(const shuffler *s)
{
    uint64_t size = 0;

    for (size_t i = 0; i < MOST_BUCKETS; i++)
        size += s->buckets.buckets[i].size;
    return clamp_u64(size / (LEAST_FRAMES_IN_A_PART * s->task->frame_bytes), 1, MOST_BUCKETS);
}

rf_status rfi_shuffler_finish(shuffler *s, rf_source **shuffled, rf_error *error)
{
    RETURN_ON_ERROR(rfi_buckets_finish(&s->buckets, error));
    s->parts = count_parts(s);
    s->reader_memory = max_u64(s->task->shuffle_memory / rfi_scan_readers(s->task, s->parts), LEAST_READER_MEMORY);

    const rf_iterable_spec spec = {.size = sizeof spec,
                                   .fields = s->fields.fields,
                                   .field_count = s->fields.count,
                                   .context = s,
                                   .parts = s->parts,
                                   .replayable = true,
                                   .open = open_part,
                                   .next = next_sample,
                                   .close = close_part};
    *shuffled = rf_source_from_iterable(&spec, error);
    return *shuffled ? RF_OK : error->status;
}

void rfi_shuffler_close(shuffler *s)
{
    rfi_buckets_close(&s->buckets);
    rfi_schema_free(&s->fields);
}
