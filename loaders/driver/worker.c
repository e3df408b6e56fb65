/* A format's state in one worker: its buffers, its open files, and the callbacks of the map style. */
#include <stdatomic.h>
#include <stdlib.h>

#include "base/error.h"
#include "callbacks.h"

enum { INPUT_SLOTS = 64 };

/*
 * A shuffled stream opens a reader for each small slice, and would fault in new buffers for each. So a few workers of a
 * process keep theirs in between, and the rest of a large mix do not.
 */
enum { MOST_SPARES = 8 };
static atomic_uint spares;

static size_t slot_count(const driver_source *source)
{
    return min_u64(source->data.list.count, INPUT_SLOTS) + 1;
}

rf_status rfi_driver_input(driver_worker *worker, const content *c, input **in, rf_error *error)
{
    if (!worker->inputs)
        worker->inputs = calloc(slot_count(worker->source), sizeof *worker->inputs);
    if (!worker->inputs)
        return rfi_error_no_memory(error);

    /* Seekable zstd holds a decoded frame, so all such files share the first slot. */
    input *slot = &worker->inputs[c->frames ? 0 : 1 + file_number(worker->source, c) % INPUT_SLOTS];
    if (slot->content.file != c->file) {
        if (slot->content.file)
            rfi_input_close(slot);
        *slot = input_of(c);
        slot->handle.sparse = content_reads_by_range(c);
    }
    *in = slot;
    return RF_OK;
}

static void free_worker(driver_worker *worker)
{
    for (size_t i = 0; worker->inputs && i < slot_count(worker->source); i++)
        if (worker->inputs[i].content.file)
            rfi_input_close(&worker->inputs[i]);
    for (size_t i = 0; i < worker->source->data.list.count; i++)
        if (worker->files[i].notes.data)
            rfi_bytes_free(&worker->files[i].notes);
    rfi_range_list_free(&worker->coming);
    free(worker->inputs);
    free(worker);
}

static void free_buffers(driver_worker *worker)
{
    if (worker->source->ops->free_buffers)
        worker->source->ops->free_buffers(worker);
}

static void give_up_spare(driver_worker *worker)
{
    if (worker->keeps_spare)
        atomic_fetch_sub(&spares, 1);
    worker->keeps_spare = false;
}

void rfi_driver_add_reader(driver_worker *worker)
{
    worker->readers++;
    give_up_spare(worker);
}

void rfi_driver_remove_reader(driver_worker *worker)
{
    worker->readers--;
    if (worker->readers > 0 || !worker->source->ops->free_buffers)
        return;
    worker->keeps_spare = true;
    if (atomic_fetch_add(&spares, 1) >= MOST_SPARES) {
        give_up_spare(worker);
        free_buffers(worker);
    }
}

rf_status rfi_driver_open_worker(void *source, const rf_worker *who, void **state, rf_error *error)
{
    const driver_source *s = source;
    const record_ops *ops = s->ops;
    const size_t size = max_u64(ops->worker_size, sizeof(driver_worker));
    driver_worker *worker = calloc(1, size + s->data.list.count * sizeof(file_state));

    if (!worker)
        return rfi_error_no_memory(error);
    worker->source = s;
    worker->coming.closes_files = s->iterable; /* a large mix has many streams, most of them idle */
    worker->files = (file_state *)((char *)worker + size);

    const rf_status status = ops->open_worker ? ops->open_worker(worker, who, error) : RF_OK;
    if (status == RF_OK)
        *state = worker;
    else
        free(worker);
    return status;
}

void rfi_driver_close_worker(void *state)
{
    driver_worker *worker = state;

    give_up_spare(worker);
    free_buffers(worker);
    if (worker->source->ops->close_worker)
        worker->source->ops->close_worker(worker);
    free_worker(worker);
}

static rf_status get(void *state, uint64_t index, rf_sample *sample)
{
    driver_worker *worker = state;
    rf_error error; /* not zeroed: it is large, and this runs for every sample */

    error.status = RF_OK;
    return with_reason(worker->source->ops->get(worker, index, sample, &error), &error, sample);
}

static rf_status get_batch(void *state, const uint64_t *indices, size_t count, rf_sample *rows)
{
    driver_worker *worker = state;
    rf_error error;

    error.status = RF_OK;
    return with_reason(worker->source->ops->get_batch(worker, indices, count, rows, &error), &error, rows);
}

void rfi_driver_set_map_callbacks(const driver_source *source, rf_map_spec *spec)
{
    if (source->ops->get)
        spec->get = get;
    if (source->ops->get_batch)
        spec->get_batch = get_batch;
    if (source->ops->add_ranges)
        spec->foresee = rfi_driver_prefetch_samples;
    if (source->ops->foresee)
        spec->foresee = source->ops->foresee;
}
