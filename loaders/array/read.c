/* An array source's callbacks, in both styles. */
#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "array.h"
#include "base/clock.h"
#include "base/error.h"

enum { CURSOR_VERSION = 1, ROWS_AT_ONCE = 512 };

typedef struct {
    const array_source *source;
    uint64_t checked[]; /* for each file, when it was last seen to be unchanged */
} array_worker;

/* Stored in saved states, little-endian. */
typedef struct {
    uint64_t row, version;
} array_cursor;

typedef struct {
    array_worker *worker;
    uint64_t row, end;
    array_cursor cursor;
} array_iterator;

static rf_status open_worker(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    const array_source *source = context;
    array_worker *w = calloc(1, sizeof *w + source->file_count * sizeof *w->checked);

    (void)worker;
    if (!w)
        return rfi_error_no_memory(error);
    w->source = source;
    *state = w;
    return RF_OK;
}

/* The last file that begins at or before the row, which passes over those that have none. */
static size_t file_of_row(const array_source *source, uint64_t row)
{
    size_t low = 0;

    for (size_t span = source->file_count; span > 1; span -= span / 2)
        if (source->files[low + span / 2].first_row <= row)
            low += span / 2;
    return low;
}

/* A system call costs more than a small batch does, so a mapped file is checked once in each tick of the clock. */
static rf_status check_file(array_worker *w, size_t index, uint64_t now, rf_sample *rows)
{
    const array_file *f = &w->source->files[index];
    rf_error error;

    if (!f->mapped || w->checked[index] == now)
        return RF_OK;
    if (rfi_file_check_mapping(f->file, &error) != RF_OK)
        return rf_sample_fail(rows, error.status, "%s", error.message);
    w->checked[index] = now;
    return RF_OK;
}

static rf_status get_batch(void *context, const uint64_t *indices, size_t count, rf_sample *rows)
{
    array_worker *w = context;
    const array_source *source = w->source;
    const uint64_t now = clock_coarse();
    rf_status status = RF_OK;

    for (size_t done = 0, run; status == RF_OK && done < count; done += run) {
        const size_t index = file_of_row(source, indices[done]);
        const array_file *f = &source->files[index];

        run = source->file_count == 1 ? count : 1;
        while (done + run < count && indices[done + run] - f->first_row < f->rows)
            run++;
        status = check_file(w, index, now, rows);
        for (size_t field = 0; status == RF_OK && field < source->field_count; field++)
            status =
                rfi_array_gather(f, &f->layout.members[source->members[field]], indices + done, run, rows, field, done);
    }
    return status;
}

static rf_status open_part(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    array_worker *w = context;
    array_iterator *it = malloc(sizeof *it);

    if (!it)
        return rfi_error_no_memory(error);
    *it = (array_iterator){.worker = w,
                           .row = part_begin(w->source->length, w->source->part_count, shard->part),
                           .end = part_begin(w->source->length, w->source->part_count, shard->part + 1)};
    *iterator = it;
    return RF_OK;
}

static rf_status next_batch(void *iterator, size_t *count, rf_sample *rows)
{
    array_iterator *it = iterator;
    uint64_t indices[ROWS_AT_ONCE];

    *count = min_u64(min_u64(*count, ROWS_AT_ONCE), it->end - it->row);
    if (*count == 0)
        return RF_END;
    for (size_t i = 0; i < *count; i++)
        indices[i] = it->row++;
    return get_batch(it->worker, indices, *count, rows);
}

static rf_status tell(void *iterator, const void **cursor, size_t *size, rf_error *error)
{
    array_iterator *it = iterator;

    (void)error;
    it->cursor = (array_cursor){.row = htole64(it->row), .version = htole64(CURSOR_VERSION)};
    *cursor = &it->cursor;
    *size = sizeof it->cursor;
    return RF_OK;
}

static rf_status seek(void *iterator, const void *cursor, size_t size, rf_error *error)
{
    array_iterator *it = iterator;
    array_cursor saved = {0};

    if (size == sizeof saved)
        memcpy(&saved, cursor, size);

    const uint64_t row = le64toh(saved.row);
    if (le64toh(saved.version) != CURSOR_VERSION || row < it->row || row > it->end)
        return rf_error_set(error, RF_ERR_STATE, "%s: the saved place is not one in this array",
                            it->worker->source->files[0].file->name);
    it->row = row;
    return RF_OK;
}

rf_source *rfi_array_publish(array_source *source, const rf_field *fields, bool iterable, void (*destroy)(void *),
                             rf_error *error)
{
    if (iterable) {
        const rf_iterable_spec spec = {.size = sizeof spec,
                                       .fields = fields,
                                       .field_count = source->field_count,
                                       .context = source,
                                       .length = source->length,
                                       .parts = source->part_count,
                                       .open = open_part,
                                       .next_batch = next_batch,
                                       .close = free,
                                       .tell = tell,
                                       .seek = seek,
                                       .worker_open = open_worker,
                                       .worker_close = free,
                                       .destroy = destroy,
                                       .fingerprint = source->data.fingerprint};
        return rf_source_from_iterable(&spec, error);
    }

    const rf_map_spec spec = {.size = sizeof spec,
                              .fields = fields,
                              .field_count = source->field_count,
                              .context = source,
                              .length = source->length,
                              .get_batch = get_batch,
                              .worker_open = open_worker,
                              .worker_close = free,
                              .destroy = destroy,
                              .fingerprint = source->data.fingerprint};
    return rf_source_from_map(&spec, error);
}
