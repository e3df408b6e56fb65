/* Unifying the files' schemas, and finding their row groups. */
#include "infer.h"

#include <stdlib.h>

#include "../arrow/unify.h"
#include "../inference.h"
#include "base/error.h"

enum { MOST_FOOTERS_AT_ONCE = 128 };

/* Each part has a cost of its own, so row groups that are much smaller than `part_size` are joined. */
static rf_status cut_file(part_list *parts, const content *c, const footer *f, uint64_t part_size, rf_error *error)
{
    const uint64_t part_count = clamp_u64(divide_up(c->file->size, part_size), 1, max_u64(f->group_count, 1));
    file_part part = {.content = c};

    for (uint64_t i = 0; i < part_count; i++) {
        part.begin = part.end;
        part.end = f->starts[part_begin(f->group_count, part_count, i + 1)];
        part.length = part.end - part.begin;
        RETURN_ON_ERROR(rfi_parts_add(parts, part, error));
    }
    return RF_OK;
}

/* ---- Reading footers. Behind a URL, many are on their way at once ---- */

typedef struct {
    file_access *access;
    footer_parser parser;
    rf_status status; /* RF_OK until it is ready or has failed */
    rf_error error;   /* which is reported in its turn */
} pending_footer;

typedef struct {
    arrow_file_source *source;
    const open_request *request;
    arrow_union schemas;
    pending_footer *ring;
    size_t ring_size;
    size_t added, started, count; /* of the files */
} footer_queue;

static size_t footers_at_once(const dataset *d, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (d->list.files[i].remote)
            return clamp_u64(rfi_read_ahead_budget(&d->list.files[i]) / (32 * KIB), 2, MOST_FOOTERS_AT_ONCE);
    return 1;
}

static pending_footer *pending_at(const footer_queue *q, size_t file_index)
{
    return &q->ring[file_index % q->ring_size];
}

static void start_next(footer_queue *q)
{
    const arrow_source *source = &q->source->arrow;
    const file *f = source->base.data.contents[q->started].file;
    pending_footer *p = pending_at(q, q->started);

    if (q->ring_size == 1 && q->count > 1)
        dataset_look_ahead(&source->base.data, q->started, 0, LOOK_AHEAD_PIECE);
    q->started++;
    p->status = rfi_file_access_open(f, source->is_ipc, source->is_ipc, &p->access, &p->error);
    if (p->status == RF_OK)
        p->status = rfi_footer_start(&p->parser, p->access, &p->error);
}

static void free_pending(pending_footer *p)
{
    rfi_footer_parser_free(&p->parser);
    rfi_file_access_close(p->access);
    p->access = NULL;
}

static rf_status add_footer(footer_queue *q, pending_footer *p, rf_error *error)
{
    const open_request *r = q->request;
    const uint64_t part_size = max_u64(divide_up(r->size, parts_for(r->size)), 1);
    arrow_source *source = &q->source->arrow;
    struct ArrowSchema schema;
    footer *parsed;

    if (p->status != RF_END)
        return rfi_error_copy(error, &p->error);
    RETURN_ON_ERROR(rfi_footer_finish(&p->parser, source->reader, &parsed, &schema, error));

    const bool has_rows = parsed->starts[parsed->group_count] > 0;
    rf_status status = rfi_arrow_unify(&q->schemas, &schema, parsed->marks.data, has_rows, error);
    status = rfi_file_access_explain(p->access, status, error);
    schema.release(&schema);
    if (status == RF_OK && !r->known_parts)
        status = cut_file(&source->base.parts, &source->base.data.contents[q->added], parsed, part_size, error);
    if (!rfi_footer_cache_keep(&q->source->footers, q->added, parsed))
        rfi_footer_free(parsed);
    return status;
}

/* After a failure the later files are left alone, since each might take as long to fail. */
static void step_all(const footer_queue *q)
{
    for (size_t i = q->added; i < q->started; i++) {
        pending_footer *p = pending_at(q, i);

        if (p->status == RF_OK)
            p->status = rfi_footer_step(&p->parser, &p->error);
        if (p->status < 0)
            return;
    }
}

static rf_status add_footers(footer_queue *q, rf_error *error)
{
    while (q->added < q->count) {
        while (q->started < min_u64(q->added + q->ring_size, q->count))
            start_next(q);
        step_all(q);
        for (; q->added < q->started && pending_at(q, q->added)->status != RF_OK; q->added++) {
            RETURN_ON_ERROR(add_footer(q, pending_at(q, q->added), error));
            free_pending(pending_at(q, q->added));
        }
    }
    return RF_OK;
}

/* ---- The schema and the parts ---- */

typedef struct {
    arrow_file_source *source;
    const open_request *request;
    cJSON *unified; /* once the footers have been read */
} footer_pass;

static rf_status read_footers(footer_pass *pass, rf_error *error)
{
    const dataset *d = &pass->source->arrow.base.data;
    footer_queue q = {.source = pass->source, .request = pass->request, .count = files_to_infer_from(d, pass->request)};

    q.ring_size = footers_at_once(d, q.count);
    q.ring = calloc(q.ring_size, sizeof *q.ring);
    if (!q.ring)
        return rfi_error_no_memory(error);

    rf_status status = add_footers(&q, error);
    if (status == RF_OK)
        status = rfi_arrow_union_save(&q.schemas, &pass->unified, error);
    for (size_t i = 0; i < q.ring_size; i++)
        free_pending(&q.ring[i]);
    free(q.ring);
    rfi_arrow_union_free(&q.schemas);
    return status;
}

static rf_status infer_schema(void *context, cJSON **result, rf_error *error)
{
    footer_pass *pass = context;

    if (!pass->unified)
        RETURN_ON_ERROR(read_footers(pass, error));
    *result = pass->unified;
    pass->unified = NULL;
    return RF_OK;
}

/* Cutting reads every footer, so only a manifest gains by keeping the result. One that lacks it gives the first file's.
 */
static rf_status find_schema(footer_pass *pass, cJSON **unified, rf_error *error)
{
    const open_request *r = pass->request;
    const inference_recipe recipe = {.kind = "arrow-schema",
                                     .version = ARROW_UNION_VERSION,
                                     .uncached = true,
                                     .infer = infer_schema,
                                     .context = pass};

    if (!r->known_parts)
        RETURN_ON_ERROR(read_footers(pass, error));
    return rfi_infer(&pass->source->arrow.base.data, r, &recipe, unified, error);
}

rf_status rfi_parquet_infer(arrow_file_source *source, const open_request *r, rf_error *error)
{
    driver_source *base = &source->arrow.base;
    footer_pass pass = {.source = source, .request = r};
    cJSON *unified = NULL;

    RETURN_ON_ERROR(rfi_footer_cache_init(&source->footers, base->data.list.count, error));

    rf_status status = find_schema(&pass, &unified, error);
    if (status == RF_OK)
        status = rfi_arrow_plan_files(&source->arrow.plan, unified, &base->data, r, error);
    cJSON_Delete(pass.unified);
    cJSON_Delete(unified);
    if (status != RF_OK || !r->known_parts)
        return status;
    return rfi_parts_add_known(&base->parts, r, error);
}
