/* The life of a format's source in the caller: making it, indexing it, and publishing it in either style. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "callbacks.h"

static void free_source(void *source)
{
    driver_source *s = source;

    s->free_own(s);
    rfi_index_close(&s->index);
    rfi_dataset_free(&s->data);
    free(s->parts.at);
    free(s->part_bytes);
    free(s);
}

void rfi_driver_extend_fingerprint(driver_source *source, uint64_t hash)
{
    snprintf(source->own_fingerprint, sizeof source->own_fingerprint, "%s-%016" PRIx64, source->data.fingerprint, hash);
    source->fingerprint = source->own_fingerprint;
}

rf_status rfi_driver_index(driver_source *source, const open_request *r, index_recipe recipe, rf_error *error)
{
    const offset_index *index = &source->index;

    recipe.fingerprint = source->data.fingerprint;
    recipe.context = source;
    RETURN_ON_ERROR(rfi_index_open(&source->index, source->data.contents, source->data.list.count, &recipe, error));
    if (r->iterable)
        return RF_OK;
    source->length = index->count;
    for (size_t i = 0; i < index->file_count; i++)
        rfi_request_count(r, i, index->starts[i + 1] - index->starts[i]);
    return RF_OK;
}

static rf_source *publish_map(driver_source *source, rf_error *error)
{
    rf_map_spec spec = {.size = sizeof spec,
                        .fields = source->fields,
                        .field_count = source->field_count,
                        .context = source,
                        .length = source->length,
                        .worker_open = rfi_driver_open_worker,
                        .worker_close = rfi_driver_close_worker,
                        .destroy = free_source,
                        .fingerprint = source->fingerprint};

    rfi_driver_set_map_callbacks(source, &spec);
    return rf_source_from_map(&spec, error);
}

/* Sets `part_bytes`, unless the size of some part cannot be told. */
static rf_status measure_parts(driver_source *source, rf_error *error)
{
    const part_list *parts = &source->parts;
    uint64_t *sizes = calloc(parts->count + 1, sizeof *sizes), total = 0;
    bool known = !source->data.list.has_pipe;

    if (!sizes)
        return rfi_error_no_memory(error);
    for (size_t i = parts->count; known && i-- > 0;) {
        const file_part *part = &parts->at[i];
        const content *c = part->content;

        if (i + 1 == parts->count || part[1].content != c)
            total = part_end(part);
        if (c)
            sizes[i] = rfi_stored_offset(c, part->end, total) - rfi_stored_offset(c, part->begin, total);
        else
            sizes[i] = source->ops->part_bytes(source, part);
        known = sizes[i] != RF_UNKNOWN;
    }
    if (known)
        source->part_bytes = sizes;
    else
        free(sizes);
    return RF_OK;
}

/* To enter a frame of seekable zstd costs all of it. Of files with frames, this is the size of the usual one. */
static uint64_t usual_frame_bytes(const dataset *d)
{
    uint64_t size = 0, frames = 0;

    for (const content *c = d->contents; c && c < d->contents + d->list.count; c++) {
        if (c->frames) {
            size += c->file->size;
            frames += c->frames->count;
        }
    }
    return size / max_u64(frames, 1);
}

static rf_source *publish_stream(driver_source *source, const open_request *r, rf_error *error)
{
    rf_iterable_spec spec = {.size = sizeof spec,
                             .fields = source->fields,
                             .field_count = source->field_count,
                             .context = source,
                             .parts = source->parts.count,
                             .worker_open = rfi_driver_open_worker,
                             .worker_close = rfi_driver_close_worker,
                             .destroy = free_source,
                             .fingerprint = source->fingerprint};
    part_layout layout = {.part_bytes = source->part_bytes,
                          .remote = r->remote,
                          .slow_to_open = source->slow_to_open,
                          .least_slice_bytes = max_u64(source->least_slice_bytes, usual_frame_bytes(&source->data))};

    rfi_driver_set_stream_callbacks(source, &spec, &layout);
    return rfi_request_publish(r, &spec, source->parts.at, &layout, error);
}

static rf_status prepare_and_publish(const format *f, driver_source *source, open_request *r, rf_source **published,
                                     rf_error *error)
{
    RETURN_ON_ERROR(f->prepare(source, r, error));
    source->iterable = r->iterable;
    if (r->iterable)
        RETURN_ON_ERROR(measure_parts(source, error));
    *published = r->iterable ? publish_stream(source, r, error) : publish_map(source, error);
    if (*published)
        return RF_OK;
    if (error->status == RF_ERR_ARGUMENT && source->data.list.count > 0) /* the fields came from this file */
        rfi_error_prefix(error, "%s", source->data.list.files[0].name);
    return error->status;
}

rf_source *rfi_driver_open(const format *f, open_request *r, rf_error *error)
{
    driver_source *source = calloc(1, f->type->size);
    rf_source *published = NULL;
    rf_error reason = {.status = RF_OK};

    if (!source) {
        rfi_error_no_memory(error);
        return NULL;
    }
    *source = (driver_source){.ops = f->type->ops, .free_own = f->type->free_own, .data = r->data};
    source->fingerprint = source->data.fingerprint;
    r->data = (dataset){0};
    source->published = prepare_and_publish(f, source, r, &published, &reason) == RF_OK;
    if (!source->published) {
        rfi_error_copy(error, &reason);
        free_source(source);
    }
    return published;
}
