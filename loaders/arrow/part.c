/* Opening the Arrow stream of one part, and receiving and releasing its batches. */
#include "part.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"

rf_status rfi_arrow_name_place(const arrow_source *source, const file_part *part, uint64_t row, rf_error *error)
{
    if (row != RF_UNKNOWN)
        rfi_error_prefix(error, "row %" PRIu64, part->begin + row);
    if (part->content)
        rfi_error_prefix(error, "%s", part->content->file->name);
    else
        rfi_error_prefix(error, "Arrow part %td", part - source->base.parts.at);
    return error->status;
}

static rf_status stream_failure(arrow_part *part, int code, rf_error *error)
{
    const char *reason = part->stream.get_last_error(&part->stream);

    return rf_error_set(error, part->place->content ? RF_ERR_FORMAT : RF_ERR_SOURCE, "%s",
                        reason ? reason : strerror(code));
}

static rf_status bind_stream(arrow_part *part, rf_error *error)
{
    struct ArrowSchema schema = {0};

    if (!part->stream.release)
        return rf_error_set(error, RF_ERR_SOURCE, "`open` returned RF_OK, but gave no stream");
    if (!(part->table = calloc(1, sizeof *part->table)))
        return rfi_error_no_memory(error);

    const int code = part->stream.get_schema(&part->stream, &schema);
    if (code != 0)
        return stream_failure(part, code, error);

    const rf_status status = rfi_arrow_bind(part->table, &schema, &part->source->plan, error);
    if (schema.release)
        schema.release(&schema);
    return status;
}

static rf_status open_file(arrow_part *part, rf_error *error)
{
    const arrow_source *source = part->source;
    const file *f = part->place->content->file;

    if (!part->access)
        RETURN_ON_ERROR(rfi_file_access_open(f, source->is_ipc, source->reads_sparsely, &part->access, error));

    const file_stream_request request = {.source = (const arrow_file_source *)source,
                                         .spare = &part->opener->spare,
                                         .part = part->place,
                                         .access = part->access,
                                         .first_row = part->received};
    return rfi_file_stream_open(&request, &part->stream, &part->skipped, error);
}

static rf_status call_open(arrow_part *part, rf_error *error)
{
    const arrow_source *source = part->source;
    const rf_arrow_part asked = {.size = sizeof asked,
                                 .index = (uint64_t)(part->place - source->base.parts.at),
                                 .count = source->base.parts.count,
                                 .first_row = part->received,
                                 .columns = source->plan.needed,
                                 .column_count = source->plan.needed_count};

    error->status = RF_OK;

    const rf_status status = source->spec.open(part->opener->state, &asked, &part->stream, error);
    if (status != RF_OK && rfi_error_from_callback(error, status, "open") == RF_ERR_SAMPLE)
        error->status = RF_ERR_SOURCE;
    return status == RF_OK ? RF_OK : error->status;
}

rf_status rfi_arrow_part_start(arrow_part *part, rf_error *error)
{
    const rf_status status = part->place->content ? open_file(part, error) : call_open(part, error);

    if (status != RF_OK) {
        part->stream.release = NULL;
        return status;
    }
    if (!part->table && bind_stream(part, error) != RF_OK)
        return rfi_arrow_name_place(part->source, part->place, RF_UNKNOWN, error);
    return RF_OK;
}

void rfi_arrow_part_stop(arrow_part *part)
{
    if (part->stream.release)
        part->stream.release(&part->stream);
    part->stream.release = NULL;
    if (part->access)
        rfi_handle_close(&part->access->handle);
}

static rf_status refuse_place(rf_error *error)
{
    return rf_error_set(error, RF_ERR_STATE, "the saved place is past the end; has the data changed?");
}

static rf_status check_batch(const arrow_part *part, const struct ArrowArray *batch, uint64_t row, rf_error *error)
{
    const bool ended = !batch->release;

    if (!ended && !rfi_arrow_array_matches(&part->table->root, batch))
        return rf_error_set(error, RF_ERR_SOURCE, "a batch does not have the buffers and children of its schema");

    const uint64_t length = part->place->length, total = part->received + (ended ? 0 : (uint64_t)batch->length);
    if (length != RF_UNKNOWN && (ended ? total != length : total > length))
        return rf_error_set(error, RF_ERR_FORMAT, "%" PRIu64 " rows were promised, but there are %s%" PRIu64, length,
                            ended ? "" : "at least ", total);
    if (ended && total < row)
        return refuse_place(error);
    return ended ? RF_END : RF_OK;
}

static void release_array(struct ArrowArray *array)
{
    if (array->release)
        array->release(array);
}

/* `row` is the one that is wanted. A file that has been written to is the cause of whatever else seems wrong. */
static rf_status take_batch(arrow_part *part, struct ArrowArray *batch, uint64_t row, rf_error *error)
{
    const int code = part->stream.get_next(&part->stream, batch);

    if (code != 0)
        batch->release = NULL;
    if (part->access)
        RETURN_ON_ERROR(rfi_file_access_check(part->access, error));

    const rf_status status = code != 0 ? stream_failure(part, code, error) : check_batch(part, batch, row, error);
    if (status < 0)
        rfi_arrow_name_place(part->source, part->place, max_u64(part->received, row), error);
    return status;
}

/* A file's stream is opened only if there are rows left to read. */
static rf_status ensure_stream(arrow_part *part, uint64_t row, rf_error *error)
{
    if (part->stream.release)
        return RF_OK;
    if (part->ended || !part->place->content)
        return RF_END;
    if (row > part->place->length)
        return refuse_place(error);
    return part->received < part->place->length ? rfi_arrow_part_start(part, error) : RF_END;
}

rf_status rfi_arrow_part_receive(arrow_part *part, uint64_t row, rf_error *error)
{
    arrow_batch batch = {.first = part->received};

    RETURN_ON_ERROR(ensure_stream(part, row, error));

    rf_status status = take_batch(part, &batch.array, row, error);
    if (status == RF_OK) {
        batch.size = rfi_arrow_array_bytes(&part->table->root, &batch.array);
        if (!rfi_bytes_append(&part->batches, &batch, sizeof batch))
            status = rfi_error_no_memory(error);
    }
    if (status == RF_END) {
        part->ended = true;
        rfi_arrow_part_stop(part);
    }
    if (status != RF_OK) {
        release_array(&batch.array);
        return status;
    }
    part->received += (uint64_t)batch.array.length;
    part->batch_bytes += batch.size;
    return RF_OK;
}

void rfi_arrow_part_drop(arrow_part *part, uint64_t row)
{
    for (; part->dropped < arrow_batch_count(part); part->dropped++) {
        arrow_batch *batch = arrow_batch_at(part, part->dropped);

        if (batch->first + (uint64_t)batch->array.length > row)
            return;
        part->batch_bytes -= batch->size;
        release_array(&batch->array);
    }
    part->batches.size = part->dropped = part->spilled = 0;
}

void rfi_arrow_part_close(arrow_part *part)
{
    rfi_arrow_part_drop(part, RF_UNLIMITED);
    rfi_bytes_free(&part->batches);
    rfi_arrow_part_stop(part);
    rfi_file_access_close(part->access);
    if (part->table)
        rfi_arrow_table_free(part->table);
    free(part->table);

    /* In map mode a part is not weighed, and outlasts its opener. */
    if (part->weight.reader && part->opener->lone == part)
        part->opener->lone = NULL;
    rfi_weight_close(&part->weight);
    *part = (arrow_part){.source = part->source, .opener = part->opener, .place = part->place, .keeps = part->keeps};
}
