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
    const dataset *d = &source->data;

    if (!(source->first_rows = calloc(d->list.count + 1, sizeof *source->first_rows)))
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < d->list.count; i++) {
        uint64_t rows = r->known_lengths ? r->known_lengths[i] : RF_UNKNOWN;
        if (rows > (uint64_t)MOST_BLOCKS * MOST_BLOCK_ROWS) {
            const rf_status status = count_rows(source, &d->contents[i], &rows, error);
            if (status != RF_OK)
                return status;
        }
        source->first_rows[i + 1] = source->first_rows[i] + rows;
        rfi_request_count(r, i, rows);
    }
    return RF_OK;
}

/* Parts are ranges of rows and not of blocks, so that cutting them takes no index and a small pack still has many. */
static rf_status cut_into_parts(packed_source *source, rf_error *error)
{
    const dataset *d = &source->data;
    const uint64_t part_size = max_u64(divide_up(d->list.size, parts_for(d->list.size)), 1);
    bytes parts = {0};
    bool good = true;

    for (size_t i = 0; good && i < d->list.count; i++) {
        const uint64_t rows = source->first_rows[i + 1] - source->first_rows[i];
        const uint64_t count = max_u64(min_u64(divide_up(d->list.files[i].size, part_size), rows), 1);
        for (uint64_t n = 0; good && n < count; n++) {
            const uint64_t begin = part_begin(rows, count, n), end = part_begin(rows, count, n + 1);
            good = rfi_bytes_append(&parts, &(file_part){&d->contents[i], begin, end, end - begin}, sizeof(file_part));
        }
    }
    source->parts = (file_part *)parts.data;
    source->part_count = parts.size / sizeof(file_part);
    return good ? RF_OK : rfi_error_no_memory(error);
}

/* The caller frees `*fields`. */
static rf_status choose_fields(packed_source *source, const open_request *r, rf_field **fields, rf_error *error)
{
    const schema *stored = &source->stored;
    const char *name = source->data.list.files[0].name;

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
    *fields = calloc(source->chosen_count + 1, sizeof **fields);
    if (!*fields)
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < source->chosen_count; i++)
        (*fields)[i] = stored->fields[source->chosen[i]];
    (*fields)[source->chosen_count] = row_origin_field();
    source->gives_origins = columns_are_converted(r);
    return RF_OK;
}

static void destroy(void *context)
{
    packed_source *source = context;

    rfi_dataset_free(&source->data);
    rfi_schema_free(&source->stored);
    free(source->chosen);
    free(source->first_rows);
    free(source->parts);
    free(source);
}

static rf_source *publish_style(packed_source *source, open_request *r, const rf_field *fields, rf_error *error)
{
    const uint64_t length = source->first_rows[source->data.list.count];

    if (!r->iterable) {
        rf_map_spec spec = {.size = sizeof spec,
                            .fields = fields,
                            .field_count = source->chosen_count + source->gives_origins,
                            .context = source,
                            .length = length,
                            .destroy = destroy,
                            .fingerprint = source->data.fingerprint};
        rfi_packed_map_callbacks(&spec);
        return rf_source_from_map(&spec, error);
    }
    if (cut_into_parts(source, error) != RF_OK)
        return NULL;

    rf_iterable_spec spec = {.size = sizeof spec,
                             .fields = fields,
                             .field_count = source->chosen_count + source->gives_origins,
                             .context = source,
                             .length = length,
                             .parts = source->part_count,
                             .destroy = destroy,
                             .fingerprint = source->data.fingerprint};
    rfi_packed_iterable_callbacks(&spec);
    return rfi_request_publish(r, &spec, source->parts, error);
}

static rf_source *publish(packed_source *source, open_request *r, rf_error *error)
{
    rf_source *published = NULL;
    rf_field *fields = NULL;

    if (choose_fields(source, r, &fields, error) == RF_OK)
        published = publish_style(source, r, fields, error);
    free(fields);
    return published;
}

static rf_source *open_packed(open_request *r, rf_error *error)
{
    packed_source *source = calloc(1, sizeof *source);
    rf_source *published = NULL;

    if (!source) {
        rfi_error_no_memory(error);
        return NULL;
    }
    source->data = request_take_data(r);
    source->max_frame_bytes = option_count(r->options, &options[MAX_FRAME_BYTES]);
    if (rfi_packed_header_read(source->data.contents, &source->stored, &source->header_hash, error) == RF_OK &&
        count_all(source, r, error) == RF_OK)
        published = publish(source, r, error);
    if (!published)
        destroy(source);
    return published;
}

static const char *const endings[] = {".rf", NULL};
static const stage *const stages[] = {&rfi_stage_columns, &rfi_stage_documents, &rfi_stage_images, NULL};

const format rfi_format_packed = {.name = "packed",
                                  .endings = endings,
                                  .options = options,
                                  .stages = stages,
                                  .has_map_mode = true,
                                  .iterates_by_default = true,
                                  .has_own_index = true,
                                  .recognise = recognise,
                                  .open = open_packed};
