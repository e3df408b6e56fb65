/*
 * Sorts buckets of records with random keys. One that fits the budget is sorted in memory. A larger one is split by the
 * next bits of its keys into a file of its own, whose buckets are read in the same way. The budget decides only where
 * the work is done, and never the order.
 */
#include "tasks/bucket_reader.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/number.h"
#include "tasks/task.h"

enum { LEAST_SPLIT_BITS = 3 };

typedef struct bucket_split {
    struct bucket_split *outer;
    bucket_file file;
    bucket_range range;
} bucket_split;

typedef struct {
    uint64_t key;
    const unsigned char *record;
} sort_entry;

static uint64_t memory_to_sort(const bucket *b)
{
    return b->size + b->records * (sizeof(sort_entry) + sizeof(size_t));
}

static void free_sorted(bucket_reader *r)
{
    rfi_bytes_free(&r->records);
    rfi_bytes_free(&r->order);
    rfi_bytes_free(&r->cells);
}

static void insertion_sort(sort_entry *entries, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        const sort_entry entry = entries[i];
        size_t to = i;

        for (; to > 0 && entries[to - 1].key > entry.key; to--)
            entries[to] = entries[to - 1];
        entries[to] = entry;
    }
}

/* The keys are uniform, so a counting sort by their next bits leaves one or two in a cell, and the time is linear. */
static rf_status sort(bucket_reader *r, size_t count, unsigned shared_bits, rf_error *error)
{
    const unsigned bits = (unsigned)min_u64(bit_width(count / 2), KEY_BITS - shared_bits);
    const size_t cell_count = (size_t)1 << bits;
    const unsigned char *first = r->records.data, *end = first + r->records.size;

    if (!rfi_bytes_reserve(&r->order, count * sizeof(sort_entry)) ||
        !rfi_bytes_reserve(&r->cells, (cell_count + 1) * sizeof(size_t)))
        return rfi_error_no_memory(error);

    sort_entry *entries = (sort_entry *)r->order.data;
    size_t *starts = (size_t *)r->cells.data;
    memset(starts, 0, (cell_count + 1) * sizeof *starts);
    for (const unsigned char *record = first; record < end; record = record_after(record))
        starts[key_bits(record_head_at(record).key, shared_bits, bits) + 1]++;
    for (size_t i = 1; i < cell_count; i++)
        starts[i] += starts[i - 1];
    for (const unsigned char *record = first; record < end; record = record_after(record)) {
        const uint64_t key = record_head_at(record).key;

        entries[starts[key_bits(key, shared_bits, bits)]++] = (sort_entry){key, record};
    }
    insertion_sort(entries, count);
    r->next = 0;
    r->count = count;
    return RF_OK;
}

static rf_status load(bucket_reader *r, const bucket_file *f, const bucket *b, rf_error *error)
{
    r->records.size = 0;
    if (!rfi_bytes_reserve(&r->records, b->size + sizeof(bucket_chunk)))
        return rfi_error_no_memory(error);
    for (bucket_chunk chunk = b->last; chunk.size > 0;)
        RETURN_ON_ERROR(rfi_buckets_read(f, &chunk, &r->records, error));
    return sort(r, b->records, f->shared_bits + f->bits, error);
}

static rf_status add_records(bucket_file *to, const bytes *records, rf_error *error)
{
    const unsigned char *end = records->data + records->size;

    for (const unsigned char *record = records->data; record < end; record = record_after(record))
        RETURN_ON_ERROR(rfi_buckets_add(to, record_head_at(record), record + sizeof(record_head), error));
    return RF_OK;
}

/* It aims at buckets of half the budget, so that chance seldom makes one too large again. */
static unsigned split_bits(const bucket_reader *r, const bucket *b, unsigned shared_bits)
{
    const unsigned wanted = bit_width(memory_to_sort(b) / r->memory) + 1;

    return (unsigned)min_u64(clamp_u64(wanted, LEAST_SPLIT_BITS, MOST_BUCKET_BITS), KEY_BITS - shared_bits);
}

static rf_status split(bucket_reader *r, const bucket_file *f, const bucket *b, rf_error *error)
{
    const unsigned shared_bits = f->shared_bits + f->bits, bits = split_bits(r, b, shared_bits);
    bucket_split *inner = malloc(sizeof *inner);

    if (!inner)
        return rfi_error_no_memory(error);
    inner->outer = r->split;
    inner->range = (bucket_range){.file = &inner->file, .end = (size_t)1 << bits};
    r->split = inner;
    free_sorted(r);
    RETURN_ON_ERROR(rfi_buckets_open(&inner->file, f->folder, shared_bits, bits, r->memory / 2, error));
    for (bucket_chunk chunk = b->last; chunk.size > 0;) {
        r->records.size = 0;
        RETURN_ON_ERROR(rfi_buckets_read(f, &chunk, &r->records, error));
        RETURN_ON_ERROR(add_records(&inner->file, &r->records, error));
        if (r->task)
            RETURN_ON_ERROR(rfi_task_progress(r->task, 0, error));
    }
    return rfi_buckets_finish(&inner->file, error);
}

static void leave_split(bucket_reader *r)
{
    bucket_split *inner = r->split;

    r->split = inner->outer;
    rfi_buckets_close(&inner->file);
    free(inner);
}

static rf_status enter_next_bucket(bucket_reader *r, rf_error *error)
{
    while (r->split && r->split->range.next == r->split->range.end)
        leave_split(r);

    bucket_range *range = r->split ? &r->split->range : &r->range;
    if (range->next == range->end)
        return RF_END;

    const bucket *b = &range->file->buckets[range->next++];
    if (b->records > 1 && memory_to_sort(b) > r->memory)
        return split(r, range->file, b, error);
    return load(r, range->file, b, error);
}

rf_status rfi_bucket_reader_next(bucket_reader *r, const unsigned char **record, rf_error *error)
{
    while (r->next == r->count)
        RETURN_ON_ERROR(enter_next_bucket(r, error));
    *record = ((const sort_entry *)r->order.data)[r->next++].record;
    return RF_OK;
}

void rfi_bucket_reader_close(bucket_reader *r)
{
    while (r->split)
        leave_split(r);
    free_sorted(r);
}
