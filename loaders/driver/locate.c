/*
 * Finds a record's file and its number there, for rf_origins_get(). Where parts count bytes that takes reading the file
 * up to the record, so the counts are kept. A source may be shared by threads, so each is published by one atomic swap.
 */
#include <stdatomic.h>
#include <stdlib.h>

#include "callbacks.h"

/* The records of a part before each of its slices, and then in all. */
struct slice_counts {
    struct slice_counts *next; /* for another number of slices */
    uint64_t slices;
    uint64_t before[];
};

void rfi_driver_forget_counts(driver_source *source)
{
    for (size_t part = 0; source->counts && part < source->parts.count; part++) {
        for (slice_counts *counts = source->counts[part], *next; counts; counts = next) {
            next = counts->next;
            free(counts);
        }
    }
    free((void *)source->counts);
}

/* A reader of one part, in the caller. */
typedef struct {
    rf_iterable_spec spec;
    part_layout layout;
    void *worker, *reader;
} scan;

static rf_status open_scan(scan *s, driver_source *source, uint64_t part, rf_error *error)
{
    const rf_worker who = {.size = sizeof who, .world_size = 1};
    const rf_shard shard = {.size = sizeof shard, .count = 1, .part = part};

    rfi_driver_set_stream_callbacks(source, &s->spec, &s->layout);
    RETURN_ON_ERROR(rfi_driver_open_worker(source, &who, &s->worker, error));
    return s->spec.open(s->worker, &shard, &s->reader, error);
}

static void close_scan(scan *s)
{
    if (s->reader)
        s->spec.close(s->reader);
    if (s->worker)
        rfi_driver_close_worker(s->worker);
}

static rf_status count_slices(scan *s, bool by_reading, slice_counts *counts, rf_error *error)
{
    const driver_reader *reader = s->reader;

    for (uint64_t i = 0; i < counts->slices; i++) {
        uint64_t count = RF_UNLIMITED;

        if (counts->slices > 1)
            RETURN_ON_ERROR(s->layout.slice(s->reader, i, counts->slices, error));
        if (!by_reading)
            count = reader->end - reader->begin;

        const rf_status status = by_reading ? s->layout.skip(s->reader, &count, error) : RF_OK;
        if (status < 0)
            return status;
        counts->before[i + 1] = counts->before[i] + count;
    }
    return RF_OK;
}

/* With `slices` 0, any division of the part will do. NULL after a failure. */
static const slice_counts *counts_of(driver_source *source, uint64_t part, uint64_t slices, rf_error *error)
{
    slice_counts *counts = source->counts[part];
    scan s = {0};

    while (counts && slices && counts->slices != slices)
        counts = counts->next;
    if (counts)
        return counts;
    counts = calloc(1, sizeof *counts + (slices + 2) * sizeof *counts->before);
    if (!counts) {
        rfi_error_no_memory(error);
        return NULL;
    }
    counts->slices = max_u64(slices, 1);

    rf_status status = open_scan(&s, source, part, error);
    if (status == RF_OK)
        status = count_slices(&s, source->ops->where != NULL, counts, error);
    close_scan(&s);
    if (status != RF_OK) {
        free(counts);
        return NULL;
    }
    counts->next = source->counts[part];
    while (!atomic_compare_exchange_weak(&source->counts[part], &counts->next, counts))
        continue;
    return counts;
}

/* Adds the records of the earlier parts of a part's file. For parts that are in no one file, it adds those of all. */
static rf_status add_earlier_parts(driver_source *source, uint64_t part, uint64_t *number, rf_error *error)
{
    const file_part *parts = source->parts.at;

    for (uint64_t i = part; i-- > 0 && parts[i].content == parts[part].content;) {
        if (parts[i].length != RF_UNKNOWN) {
            *number += parts[i].length;
            continue;
        }
        if (!source->ops->where) {
            *number = RF_UNKNOWN;
            return RF_OK;
        }

        const slice_counts *counts = counts_of(source, i, 0, error);
        if (!counts)
            return error->status;
        *number += counts->before[counts->slices];
    }
    return RF_OK;
}

/* For a number that counts through all the files. */
static void find_file(const driver_source *source, const char **name, uint64_t *number)
{
    const file_list *list = &source->data.list;

    if (*number >= source->file_starts[list->count])
        return;

    const size_t found = last_start_by(*number, source->file_starts, list->count, sizeof *source->file_starts);
    *name = list->files[found].name;
    *number -= source->file_starts[found];
}

static rf_status locate_in_part(driver_source *source, record_address address, uint64_t *number, rf_error *error)
{
    if (address.slice) {
        const slice_counts *counts = counts_of(source, address.part, address.last_slice + UINT64_C(1), error);

        if (!counts)
            return error->status;
        *number += counts->before[address.slice];
    }
    return add_earlier_parts(source, address.part, number, error);
}

rf_status rfi_driver_locate(void *context, record_address address, const char **name, uint64_t *number, rf_error *error)
{
    driver_source *source = context;
    const content *c = source->iterable && source->parts.count ? source->parts.at[address.part].content : NULL;
    rf_error reason = {.status = RF_OK};

    *name = c ? c->file->name : NULL;
    if (!number)
        return RF_OK;

    uint64_t found = address.record;
    if (source->iterable && locate_in_part(source, address, &found, &reason) != RF_OK)
        return rfi_error_copy(error, &reason);
    if (!c)
        find_file(source, name, &found);
    *number = found;
    return RF_OK;
}
