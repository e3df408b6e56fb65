/* Opening packed shards: takes the fields from the first, and each one's count of samples from its end. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "../inference.h"
#include "../table/category.h"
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

/* ---- Shards of several packs, whose headers differ in what they know of the values ---- */

static rf_status read_other_header(const packed_source *source, const file *f, uint64_t hash, packed_header *other,
                                   rf_error *error)
{
    const dataset *d = &source->base.data;

    RETURN_ON_ERROR(rfi_packed_header_read(&d->contents[f - d->list.files], other, error));
    if (other->hash != hash)
        return rf_error_set(error, RF_ERR_FORMAT, "%s: the header is damaged; fetch or pack the data again", f->name);
    if (!rfi_packed_headers_match(&source->header, other))
        return rf_error_set(error, RF_ERR_FORMAT, "%s has other fields than %s; are they of different packs?", f->name,
                            d->list.files[0].name);
    return RF_OK;
}

rf_status rfi_packed_check_header(const packed_source *source, const file *f, uint64_t hash, rf_error *error)
{
    packed_header other = {0};
    const rf_status status = read_other_header(source, f, hash, &other, error);

    rfi_packed_header_free(&other);
    return status;
}

static rf_status add_header(packed_source *source, const file *f, uint64_t hash, rf_error *error)
{
    packed_header other = {0};
    rf_status status = read_other_header(source, f, hash, &other, error);

    if (status == RF_OK) {
        status = rfi_packed_header_unite(&source->header, &other, error);
        if (status != RF_OK)
            rfi_error_prefix(error, "%s", f->name);
    }
    rfi_packed_header_free(&other);
    return status;
}

static rf_status print_united(void *context, cJSON **result, rf_error *error)
{
    const packed_header *header = context;
    char *categories = cJSON_PrintUnformatted(header->categories), *text = NULL;

    if (categories || !header->categories)
        text = rfi_packed_header_print(header->fields.fields, header->fields.count, categories ? categories : "{}");
    *result = cJSON_Parse(text);
    free(text);
    cJSON_free(categories);
    return *result ? RF_OK : rfi_error_no_memory(error);
}

/* With a manifest only the first header is read, so the manifest keeps what all of them know. */
static rf_status share_with_manifest(packed_source *source, const open_request *r, rf_error *error)
{
    const inference_recipe recipe = {
        .kind = "packed-header", .version = 1, .uncached = true, .infer = print_united, .context = &source->header};
    packed_header kept = {0};
    cJSON *json = NULL;
    rf_status status = rfi_infer(&source->base.data, r, &recipe, &json, error);

    if (status == RF_OK)
        status = rfi_packed_header_parse(json, &kept, error);
    if (status == RF_OK && rfi_packed_headers_match(&source->header, &kept))
        status = rfi_packed_header_unite(&source->header, &kept, error);
    rfi_packed_header_free(&kept);
    cJSON_Delete(json);
    return status;
}

/* ---- Counting and cutting ---- */

static rf_status read_summary(const content *c, shard_summary *summary, rf_error *error)
{
    const file *f = c->file;

    if (f->pipe)
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "%s: a packed shard has its index at the end, so it cannot come through a pipe", f->name);
    if (c->codec != &rfi_codec_zstd && f->size > 0)
        return rf_error_set(error, RF_ERR_FORMAT,
                            "%s: a packed shard loses its index when it is decompressed; read the " PACKED_ENDING
                            " file itself",
                            f->name);

    handle h = handle_of(f);
    const rf_status status = rfi_packed_summary_read(&h, summary, error);
    rfi_handle_close(&h);
    return status;
}

/* A manifest's counts are compared with a shard's own when that is first read. */
static rf_status count_all(packed_source *source, const open_request *r, rf_error *error)
{
    const dataset *d = &source->base.data;
    uint64_t last_hash = source->header.hash;
    bool has_several_headers = false;

    source->first_rows = calloc(d->list.count + 1, sizeof *source->first_rows);
    if (!source->first_rows)
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < d->list.count; i++) {
        shard_summary summary = {r->known_lengths ? r->known_lengths[i] : RF_UNKNOWN, last_hash};

        if (summary.rows > (uint64_t)MOST_BLOCKS * MOST_BLOCK_ROWS) {
            dataset_look_ahead(d, i, 0, 4 * LOOK_AHEAD_PAGE);
            RETURN_ON_ERROR(read_summary(&d->contents[i], &summary, error));
        }
        if (summary.header_hash != last_hash) {
            RETURN_ON_ERROR(add_header(source, &d->list.files[i], summary.header_hash, error));
            last_hash = summary.header_hash;
            has_several_headers = true;
        }
        source->first_rows[i + 1] = source->first_rows[i] + summary.rows;
        rfi_request_count(r, i, summary.rows);
    }
    source->base.length = source->first_rows[d->list.count];
    return has_several_headers || r->known_inferences ? share_with_manifest(source, r, error) : RF_OK;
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

    /* Behind a URL a slice has several blocks of the usual size, so the answer is not worth a request. */
    if (!r->remote)
        source->base.least_slice_bytes = usual_block_bytes(d->list.files);
    return RF_OK;
}

static rf_status choose_fields(packed_source *source, const open_request *r, column_list *columns, rf_error *error)
{
    const schema *stored = &source->header.fields;
    const char *name = source->base.data.list.files[0].name;

    /* A batch is made before any frame is read, so it is here that a huge fixed field must be refused. */
    if (stored->row_bytes > source->max_frame_bytes)
        return rf_error_set(error, RF_ERR_FORMAT,
                            "%s: a sample has %zu bytes or more; raise the option `max_frame_bytes`", name,
                            stored->row_bytes);
    RETURN_ON_ERROR(rfi_columns_set(columns, stored->fields, stored->count, error));
    RETURN_ON_ERROR(rfi_layout_choose(columns, r, name, &source->chosen, &source->chosen_count, error));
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

/* A category that is no field of its own is in a stack, though the header does not say in which. */
static void drop_undelivered(const packed_source *source, const column_list *columns, bool *is_chosen, cJSON *stored)
{
    bool has_stack = false;

    for (size_t i = 0; i < source->chosen_count; i++) {
        is_chosen[source->chosen[i]] = true;
        has_stack |= source->fields[i].ndim == 1 && source->fields[i].shape[0] != RF_VARIABLE;
    }
    is_chosen[columns->count] = has_stack;
    for (cJSON *names = stored->child, *next; names; names = next) {
        next = names->next;
        if (!is_chosen[rfi_columns_find(columns, names->string)])
            cJSON_Delete(cJSON_DetachItemViaPointer(stored, names));
    }
}

/* The source gives the names of the codes that were packed, beside those that its own options make. */
static rf_status pass_on_categories(packed_source *source, const column_list *columns, rf_error *error)
{
    driver_source *base = &source->base;
    cJSON *stored = source->header.categories;

    if (!stored)
        return RF_OK;

    bool *is_chosen = calloc(columns->count + 1, sizeof *is_chosen);
    if (!is_chosen)
        return rfi_error_no_memory(error);
    drop_undelivered(source, columns, is_chosen, stored);
    free(is_chosen);
    if (base->categories) {
        base->categories->stored = stored;
        source->header.categories = NULL;
        return RF_OK;
    }
    base->category_names = cJSON_PrintUnformatted(stored);
    return base->category_names ? RF_OK : rfi_error_no_memory(error);
}

static rf_status prepare(driver_source *base, open_request *r, rf_error *error)
{
    packed_source *source = (packed_source *)base;

    source->max_frame_bytes = option_count(r->options, &options[MAX_FRAME_BYTES]);
    RETURN_ON_ERROR(rfi_packed_header_read(base->data.contents, &source->header, error));
    RETURN_ON_ERROR(count_all(source, r, error));

    column_list columns = {0};
    rf_status status = choose_fields(source, r, &columns, error);
    if (status == RF_OK)
        status = pass_on_categories(source, &columns, error);
    rfi_columns_free(&columns);
    RETURN_ON_ERROR(status);
    return r->iterable ? cut_into_parts(source, r, error) : RF_OK;
}

static void free_own(driver_source *base)
{
    packed_source *source = (packed_source *)base;

    rfi_packed_header_free(&source->header);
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
