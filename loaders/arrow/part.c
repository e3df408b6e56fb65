#include "part.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"

/* Writers end a page at about 1 MiB, so a reader holds that much of each column in any case. */
#define AHEAD_COLUMN_BYTES MIB
#define AHEAD_BYTES (16 * MIB)

rf_status rfi_arrow_name_place(const arrow_source *source, uint64_t part, uint64_t row, rf_error *error)
{
    const file_part *p = &source->parts[part];

    if (row != RF_UNKNOWN)
        rfi_error_prefix(error, "row %" PRIu64, p->begin + row);
    if (p->content)
        rfi_error_prefix(error, "%s", p->content->file->name);
    else
        rfi_error_prefix(error, "Arrow part %" PRIu64, part);
    return error->status;
}

static const file_part *place_of(const arrow_part *part)
{
    return &part->source->parts[part->index];
}

static rf_status stream_failure(arrow_part *part, int code, rf_error *error)
{
    const char *reason = part->stream.get_last_error(&part->stream);

    return rf_error_set(error, place_of(part)->content ? RF_ERR_FORMAT : RF_ERR_SOURCE, "%s",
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
    const file_part *p = place_of(part);
    const rf_status status = rfi_file_hold(p->content->file, &part->file, error);

    if (status != RF_OK)
        return status;

    const table_slice slice = {.fd = part->file.fd,
                               .columns = source->plan.needed,
                               .column_count = source->plan.needed_count,
                               .begin = p->begin + part->received,
                               .end = source->spec.seekable ? p->end : RF_UNLIMITED};
    if (source->read_file(part->state, &slice, &part->stream, error) == RF_OK)
        return RF_OK;
    return rfi_arrow_name_place(source, part->index, RF_UNKNOWN, error);
}

static rf_status call_open(arrow_part *part, rf_error *error)
{
    const arrow_source *source = part->source;
    const rf_arrow_part asked = {.size = sizeof asked,
                                 .index = part->index,
                                 .count = source->spec.parts,
                                 .first_row = part->received,
                                 .columns = source->plan.needed,
                                 .column_count = source->plan.needed_count};

    error->status = RF_OK;

    const rf_status status = source->spec.open(part->state, &asked, &part->stream, error);
    if (status != RF_OK && rfi_error_from_callback(error, status, "open") == RF_ERR_SAMPLE)
        error->status = RF_ERR_SOURCE;
    return status == RF_OK ? RF_OK : error->status;
}

static rf_status start_stream(arrow_part *part, rf_error *error)
{
    part->received = part->batch_end = part->source->spec.seekable ? part->row : 0;

    const rf_status status = place_of(part)->content ? open_file(part, error) : call_open(part, error);
    if (status != RF_OK) {
        part->stream.release = NULL;
        rfi_file_release(&part->file);
        return status;
    }
    return bind_stream(part, error) == RF_OK ? RF_OK
                                             : rfi_arrow_name_place(part->source, part->index, RF_UNKNOWN, error);
}

static void stop_stream(arrow_part *part)
{
    if (part->stream.release)
        part->stream.release(&part->stream);
    part->stream.release = NULL;
    rfi_file_release(&part->file);
}

static rf_status check_batch(const arrow_part *part, const struct ArrowArray *batch, rf_error *error)
{
    const bool ended = !batch->release;

    if (!ended && !rfi_arrow_array_matches(&part->table->root, batch))
        return rf_error_set(error, RF_ERR_SOURCE, "a batch does not have the buffers and children of its schema");

    const uint64_t length = place_of(part)->length, total = part->received + (ended ? 0 : (uint64_t)batch->length);
    if (length != RF_UNKNOWN && (ended ? total != length : total > length))
        return rf_error_set(error, RF_ERR_FORMAT, "%" PRIu64 " rows were promised, but there are %s%" PRIu64, length,
                            ended ? "" : "at least ", total);
    if (ended && total < part->row)
        return rf_error_set(error, RF_ERR_STATE, "the saved place is past the end; has the data changed?");
    return ended ? RF_END : RF_OK;
}

/* Takes a batch from the stream. A file that has been written to is the cause of whatever else seems wrong. */
static rf_status receive(arrow_part *part, struct ArrowArray *batch, rf_error *error)
{
    const content *c = place_of(part)->content;
    const int code = part->stream.get_next(&part->stream, batch);
    rf_status status = c ? rfi_file_check_mapping(c->file, error) : RF_OK;

    if (code != 0)
        batch->release = NULL;
    if (status == RF_OK &&
        (status = code != 0 ? stream_failure(part, code, error) : check_batch(part, batch, error)) < 0)
        rfi_arrow_name_place(part->source, part->index, max_u64(part->received, part->row), error);
    if (status == RF_END)
        stop_stream(part);
    if (status == RF_OK)
        part->received += (uint64_t)batch->length;
    else
        arrow_batch_release(batch);
    return status;
}

/*
 * A worker reads from many parts in turn, and a file's reader holds several times a small row group's size in pages
 * and dictionaries. Decoding such a part in one go finds them in the CPU's cache, and then frees them.
 */
static rf_status read_ahead_if_small(arrow_part *part, rf_error *error)
{
    const uint64_t most = min_u64(part->source->plan.needed_count * AHEAD_COLUMN_BYTES, AHEAD_BYTES);
    const arrow_type *type = &part->table->root;
    const uint64_t row_size = rfi_arrow_array_bytes(type, &part->batch) / max_u64((uint64_t)part->batch.length, 1);
    rf_status status = RF_OK;

    if (place_of(part)->length - part->received > most / max_u64(row_size, 1))
        return RF_OK;
    for (uint64_t size = 0; status == RF_OK && size <= most;) {
        struct ArrowArray batch = {0};

        if ((status = receive(part, &batch, error)) != RF_OK)
            break;
        size += rfi_arrow_array_bytes(type, &batch);
        if (!rfi_bytes_append(&part->ahead, &batch, sizeof batch)) {
            arrow_batch_release(&batch);
            status = rfi_error_no_memory(error);
        }
    }
    return status < 0 ? status : RF_OK;
}

static bool take_from_ahead(arrow_part *part)
{
    if (part->ahead_taken == part->ahead.size / sizeof part->batch)
        return false;
    part->batch = ((struct ArrowArray *)part->ahead.data)[part->ahead_taken++];
    return true;
}

static rf_status next_batch(arrow_part *part, rf_error *error)
{
    rf_status status = RF_OK;

    arrow_batch_release(&part->batch);
    if (!take_from_ahead(part))
        status = part->stream.release ? receive(part, &part->batch, error) : RF_END;
    part->batch_end += (uint64_t)part->batch.length;
    return status;
}

rf_status rfi_arrow_part_advance(arrow_part *part, rf_error *error)
{
    const bool starts = !part->table;
    rf_status status = starts ? start_stream(part, error) : RF_OK;

    while (status == RF_OK && part->batch_end <= part->row)
        status = next_batch(part, error);
    return status == RF_OK && starts && place_of(part)->content ? read_ahead_if_small(part, error) : status;
}

void rfi_arrow_part_close(arrow_part *part)
{
    do
        arrow_batch_release(&part->batch);
    while (take_from_ahead(part));
    rfi_bytes_free(&part->ahead);
    stop_stream(part);
    if (part->table)
        rfi_arrow_table_free(part->table);
    free(part->table);
}
