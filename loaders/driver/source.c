/* The life of a format's source in the caller: making it, indexing it, and publishing it in either style. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "callbacks.h"

void *rfi_driver_new(const source_type *type, rf_error *error)
{
    driver_source *source = calloc(1, type->size);

    if (!source) {
        rfi_error_no_memory(error);
        return NULL;
    }
    source->ops = type->ops;
    source->free_own = type->free_own;
    return source;
}

void rfi_driver_free(void *source)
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
                        .destroy = rfi_driver_free,
                        .fingerprint = source->fingerprint};

    rfi_driver_set_map_callbacks(source, &spec);
    return rf_source_from_map(&spec, error);
}

/* False if the size of some part cannot be told. */
static bool measure_parts(const driver_source *source, uint64_t *sizes)
{
    const part_list *parts = &source->parts;
    uint64_t total = 0;

    if (source->data.list.has_pipe)
        return false;
    for (size_t i = parts->count; i-- > 0;) {
        const file_part *part = &parts->at[i];
        const content *c = part->content;

        if (!c) {
            sizes[i] = source->ops->part_bytes(source, part);
            if (sizes[i] == RF_UNKNOWN)
                return false;
            continue;
        }
        if (i + 1 == parts->count || part[1].content != c)
            total = part_end(part);
        sizes[i] = rfi_stored_offset(c, part->end, total) - rfi_stored_offset(c, part->begin, total);
    }
    return true;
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
    uint64_t *sizes = calloc(source->parts.count + 1, sizeof *sizes);
    rf_iterable_spec spec = {.size = sizeof spec,
                             .fields = source->fields,
                             .field_count = source->field_count,
                             .context = source,
                             .parts = source->parts.count,
                             .worker_open = rfi_driver_open_worker,
                             .worker_close = rfi_driver_close_worker,
                             .destroy = rfi_driver_free,
                             .fingerprint = source->fingerprint};
    part_layout layout = {.remote = r->remote,
                          .slow_to_open = source->slow_to_open,
                          .least_slice_bytes = max_u64(source->least_slice_bytes, usual_frame_bytes(&source->data))};

    if (!sizes) {
        rfi_error_no_memory(error);
        return NULL;
    }
    if (measure_parts(source, sizes))
        layout.part_bytes = source->part_bytes = sizes;
    else
        free(sizes);
    rfi_driver_set_stream_callbacks(source, &spec, &layout);
    return rfi_request_publish(r, &spec, source->parts.at, &layout, error);
}

rf_source *rfi_driver_publish(driver_source *source, const open_request *r, rf_error *error)
{
    source->iterable = r->iterable;
    if (!source->fingerprint)
        source->fingerprint = source->data.fingerprint;

    rf_source *published = r->iterable ? publish_stream(source, r, error) : publish_map(source, error);
    const bool fields_refused = !published && error && error->status == RF_ERR_ARGUMENT;
    if (fields_refused && source->data.list.count > 0)
        rfi_error_prefix(error, "%s", source->data.list.files[0].name);
    return published;
}

rf_source *rfi_driver_open(const source_type *type, open_request *r, rf_error *error)
{
    driver_source *source = rfi_driver_new(type, error);
    rf_source *published = NULL;
    rf_error reason = {.status = RF_OK};

    if (!source)
        return NULL;
    source->data = request_take_data(r);
    if (type->prepare(source, r, &reason) == RF_OK)
        published = rfi_driver_publish(source, r, error);
    else
        rfi_error_copy(error, &reason);
    if (!published)
        rfi_driver_free(source);
    return published;
}
