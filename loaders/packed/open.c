/* Opening packed shards: takes the fields from the first, and each one's count of samples from its end. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "../table/origin.h"
#include "base/error.h"
#include "packed.h"

enum { MAX_FRAME_BYTES };

static const option options[] = {
    [MAX_FRAME_BYTES] = {"max_frame_bytes", OPTION_COUNT, .least = 1, .most = MOST_FRAME_BYTES,
                         .fallback = USUAL_MOST_FRAME_BYTES},
    {0},
};

static bool recognise(const unsigned char *head, size_t size)
{
    return size >= strlen(PACKED_SIGNATURE) && memcmp(head, PACKED_SIGNATURE, strlen(PACKED_SIGNATURE)) == 0;
}

static rf_status count_rows(const packed_source *source, const content *c, uint64_t *rows, rf_error *error)
{
    const file *f = c->file;
    shard_summary summary;

    if (f->pipe)
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "%s: a packed shard has its index at the end, so it cannot come through a pipe", f->name);
    if (c->codec != &rfi_codec_zstd && f->size > 0)
        return rf_error_set(error, RF_ERR_FORMAT,
                            "%s: a packed shard loses its index when it is decompressed; read the " PACKED_ENDING
                            " file itself",
                            f->name);

    handle h = handle_of(f);
    const rf_status status = rfi_packed_summary_read(&h, &summary, error);
    rfi_handle_close(&h);
    *rows = summary.rows;
    if (status == RF_OK && summary.header_hash != source->header_hash)
        return rfi_packed_refuse_fields(source, f, error);
    return status;
}

/* A manifest's counts are compared with a shard's own when that is first read. */
static rf_status count_all(packed_source *source, const open_request *r, rf_error *error)
{
    const dataset *d = &source->base.data;

    source->first_rows = calloc(d->list.count + 1, sizeof *source->first_rows);
    if (!source->first_rows)
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < d->list.count; i++) {
        uint64_t rows = r->known_lengths ? r->known_lengths[i] : RF_UNKNOWN;
        if (rows > (uint64_t)MOST_BLOCKS * MOST_BLOCK_ROWS)
            RETURN_ON_ERROR(count_rows(source, &d->contents[i], &rows, error));
        source->first_rows[i + 1] = source->first_rows[i] + rows;
        rfi_request_count(r, i, rows);
    }
    source->base.length = source->first_rows[d->list.count];
    return RF_OK;
}

/* The stored size of a block, going by one shard. Damage to that is reported when it is read. */
static uint64_t usual_block_bytes(const file *f)
{
    handle h = handle_of(f);
    shard_index *index = rfi_packed_index_read(&h, NULL);
    const uint64_t size = index ? f->size / max_u64(index->count, 1) : 0;

    free(index);
    rfi_handle_close(&h);
    return size;
}

/* Parts are ranges of rows and not of blocks, so that cutting them takes no index and a small pack still has many. */
static rf_status cut_into_parts(packed_source *source, const open_request *r, rf_error *error)
{
    const dataset *d = &source->base.data;
    const uint64_t part_size = max_u64(divide_up(d->list.size, parts_for(d->list.size)), 1);

    for (size_t i = 0; i < d->list.count; i++) {
        const uint64_t rows = source->first_rows[i + 1] - source->first_rows[i];
        const uint64_t count = max_u64(min_u64(divide_up(d->list.files[i].size, part_size), rows), 1);

        RETURN_ON_ERROR(rfi_parts_add_rows(&source->base.parts, &d->contents[i], rows, count, error));
    }

    /* Behind a URL parts are read whole, so the answer is not worth a request. */
    if (!r->remote)
        source->base.least_slice_bytes = usual_block_bytes(d->list.files);
    return RF_OK;
}

static rf_status choose_fields(packed_source *source, const open_request *r, rf_error *error)
{
    const schema *stored = &source->stored;
    const char *name = source->base.data.list.files[0].name;

    /* A batch is made before any frame is read, so it is here that a huge fixed field must be refused. */
    if (stored->row_bytes > source->max_frame_bytes)
        return rf_error_set(error, RF_ERR_FORMAT,
                            "%s: a sample has %zu bytes or more; raise the option `max_frame_bytes`", name,
                            stored->row_bytes);

    column_list columns = {0};
    rf_status status = rfi_columns_set(&columns, stored->fields, stored->count, error);
    if (status == RF_OK)
        status = rfi_layout_choose(&columns, r, name, &source->chosen, &source->chosen_count, error);
    rfi_columns_free(&columns);
    RETURN_ON_ERROR(status);
    source->fields = calloc(source->chosen_count + 1, sizeof *source->fields);
    if (!source->fields)
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < source->chosen_count; i++)
        source->fields[i] = stored->fields[source->chosen[i]];
    source->fields[source->chosen_count] = row_origin_field();
    source->gives_origins = columns_are_converted(r);
    source->base.fields = source->fields;
    source->base.field_count = source->chosen_count + source->gives_origins;
    return RF_OK;
}

static rf_status prepare(driver_source *base, open_request *r, rf_error *error)
{
    packed_source *source = (packed_source *)base;

    source->max_frame_bytes = option_count(r->options, &options[MAX_FRAME_BYTES]);
    RETURN_ON_ERROR(rfi_packed_header_read(base->data.contents, &source->stored, &source->header_hash, error));
    RETURN_ON_ERROR(count_all(source, r, error));
    RETURN_ON_ERROR(choose_fields(source, r, error));
    return r->iterable ? cut_into_parts(source, r, error) : RF_OK;
}

static void free_own(driver_source *base)
{
    packed_source *source = (packed_source *)base;

    rfi_schema_free(&source->stored);
    free(source->fields);
    free(source->chosen);
    free(source->first_rows);
}

static const source_type type = {sizeof(packed_source), &rfi_packed_ops, free_own};
static const char *const endings[] = {".rf", NULL};
static const stage *const stages[] = {&rfi_stage_columns, &rfi_stage_documents, &rfi_stage_images, NULL};

const format rfi_format_packed = {.name = "packed",
                                  .endings = endings,
                                  .options = options,
                                  .stages = stages,
                                  .iterates_by_default = true,
                                  .has_own_index = true,
                                  .recognise = recognise,
                                  .type = &type,
                                  .prepare = prepare};
