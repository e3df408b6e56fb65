/* From a finished job to the caller: its error, its skipped samples and its batch. */
#include <inttypes.h>

#include "base/error.h"
#include "batch/notes.h"
#include "batch/origins.h"
#include "consumer/loader.h"

enum { MOST_REPORTS = 10000 };

static const unsigned char *notes_of(job *j)
{
    return buffer_block(&j->batch->buffer, BLOCK_NOTES);
}

__attribute__((noinline)) static rf_status fail_with_note(rf_loader *loader, job *j, rf_error *error)
{
    rf_batch *batch = j->batch;

    for (size_t offset = 0; offset < j->result.notes_size;)
        offset += rfi_notes_read(notes_of(j) + offset, error);
    if (j->result.attachments && rfi_table_begin(&batch->table, &batch->buffer.store, 1, NULL) == RF_OK) {
        batch->table.attachments = j->result.attachments;
        batch->real = 0;
        batch->epoch = loader->epoch;
        loader->failure = batch;
        j->batch = NULL;
    }
    return error->status;
}

rf_status rfi_skips_check(const rf_loader *loader, const unsigned char *notes, size_t size, uint64_t *skipped,
                          rf_error *error)
{
    for (const unsigned char *note = notes; note < notes + size; note += rfi_notes_read(note, NULL)) {
        if ((*skipped)++ < loader->options.max_skipped)
            continue;
        rfi_notes_read(note, error);
        rfi_error_prefix(error,
                         "this epoch has more bad samples than `max_skipped`, %" PRIu64 "; raise it, or mend the data",
                         loader->options.max_skipped);
        return RF_ERR_SAMPLE;
    }
    return RF_OK;
}

rf_status rfi_job_check(rf_loader *loader, job *j, uint64_t skipped, rf_error *error)
{
    const result *r = &j->result;

    if (job_succeeded(j))
        return r->notes_size ? rfi_skips_check(loader, notes_of(j), r->notes_size, &skipped, error) : RF_OK;
    if (r->outcome == OUTCOME_LOST)
        return rfi_error_from_death(loader, r, &j->tries, error);
    if (r->notes_size)
        return fail_with_note(loader, j, error);
    rf_error_set(error, RF_ERR_MEMORY,
                 "there is no memory or address space left for a batch; lower `batch_size` or `prefetch`, or raise "
                 "`ulimit -v` or `ulimit -f`");
    error->worker = r->worker;
    return RF_ERR_MEMORY;
}

static void take_report(skip_list *list, rf_error *report)
{
    list->first += rfi_notes_read(list->notes.data + list->first, report);
    list->count--;
    if (list->first <= list->notes.size / 2)
        return;
    list->notes.size -= list->first;
    memmove(list->notes.data, list->notes.data + list->first, list->notes.size);
    list->first = 0;
}

void rfi_skips_list(rf_loader *loader, const unsigned char *notes, size_t notes_size)
{
    skip_list *list = &loader->skips;

    for (size_t offset = 0, size; offset < notes_size; offset += size) {
        size = rfi_notes_read(notes + offset, NULL);
        if (list->count == MOST_REPORTS)
            take_report(list, NULL);
        list->count += rfi_bytes_append(&list->notes, notes + offset, size);
        list->in_epoch++;
        loader->totals.skipped++;
    }
}

void rfi_job_list_skips(rf_loader *loader, job *j)
{
    rfi_skips_list(loader, notes_of(j), j->result.notes_size);
}

bool rf_loader_skipped(rf_loader *loader, rf_error *report)
{
    if (!loader->skips.count)
        return false;
    take_report(&loader->skips, report);
    return true;
}

rf_status rfi_job_view(job *j, rf_error *error)
{
    rf_batch *batch = j->batch;
    const rf_status status =
        rfi_table_view(&batch->table, &batch->buffer.store, j->request.capacity, j->result.rows, error);

    batch->table.attachments = j->result.attachments;
    batch->table.attached_bytes = j->result.attachments && !batch->table.schema->count ? j->result.bytes : 0;
    batch->real = j->result.real;
    j->viewed = true;
    if (j->result.has_origins && status == RF_OK)
        return rfi_origins_view(&batch->table, error);
    return status;
}

rf_batch *rfi_job_deliver(rf_loader *loader, job *j)
{
    rf_batch *batch = j->batch;

    if (j->result.notes_size)
        rfi_job_list_skips(loader, j);
    loader->totals.bytes += j->result.bytes;
    j->batch = NULL;
    rfi_job_discard(&loader->dispatch, j);
    return batch;
}
