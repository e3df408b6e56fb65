/* Where a source passes to the core. Its parts gain their sizes and a manifest's lengths, or are noted for a snapshot.
 */
#include <stdlib.h>

#include "../request.h"
#include "callbacks.h"
#include "io/remote/object.h"

static rf_status refuse_known(const open_request *r, const file_part *part, rf_error *error)
{
    return rf_error_set(error, RF_ERR_FORMAT,
                        "%s: the data does not divide into the parts that the manifest lists; take a new snapshot",
                        part && part->content ? part->content->file->name : rfi_name_shown(r->paths[0]).text);
}

static bool agrees(const file_part *part, const file_part *known)
{
    return part->content == known->content && part->begin == known->begin && part->end == known->end &&
           (part->length == RF_UNKNOWN || part->length == known->length);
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

/* Where a server ignores Range, a slice costs all that comes before it, so none is worth cutting. */
static uint64_t least_slice_bytes(const driver_source *source)
{
    const file_list *list = &source->data.list;

    for (const file *f = list->files; f < list->files + list->count; f++)
        if (f->remote && f->remote->unranged && f->size > LARGEST_SMALL_PART)
            return list->size;
    return max_u64(source->least_slice_bytes, usual_frame_bytes(&source->data));
}

/* Gives the parts the lengths that a manifest has for them. */
static rf_status take_known_lengths(part_list *parts, const open_request *r, rf_error *error)
{
    if (r->known_part_count != parts->count)
        return refuse_known(r, NULL, error);
    for (size_t i = 0; i < parts->count; i++) {
        if (!agrees(&parts->at[i], &r->known_parts[i]))
            return refuse_known(r, &parts->at[i], error);
        parts->at[i].length = r->known_parts[i].length;
    }
    return RF_OK;
}

/* `lengths` has room for one of each part. */
static rf_status describe_parts(driver_source *source, const open_request *r, rf_iterable_spec *spec, uint64_t *lengths,
                                rf_error *error)
{
    const part_list *parts = &source->parts;

    if (!lengths)
        return rfi_error_no_memory(error);
    if (parts->count == 0)
        return RF_OK;
    if (r->known_parts)
        RETURN_ON_ERROR(take_known_lengths(&source->parts, r, error));
    for (size_t i = 0; i < parts->count; i++)
        lengths[i] = parts->at[i].length;
    spec->part_lengths = lengths;
    if (r->tally)
        r->tally->parts = parts->at;
    RETURN_ON_ERROR(measure_parts(source, error));
    if (source->foresee_part) {
        spec->foresee = source->foresee_part;
        spec->foresee_context = source;
        return RF_OK;
    }
    if (source->reads_sparsely)
        return RF_OK;
    return rfi_driver_foresee_parts(source, spec, error);
}

/* `*noted` keeps a reference if a snapshot is being taken. */
static rf_source *publish(const tally *t, const rf_iterable_spec *spec, const part_layout *layout, rf_source **noted,
                          rf_error *error)
{
    rf_source *source = rfi_source_with_layout(rf_source_from_iterable(spec, error), layout, error);

    if (t->recording) {
        rf_source_close(*noted);
        *noted = rf_source_retain(source);
    }
    return source;
}

static rf_source *publish_stream(driver_source *source, const open_request *r, rf_iterable_spec *spec, rf_error *error)
{
    tally none = {0}, *t = r->tally ? r->tally : &none;
    uint64_t *lengths = calloc(source->parts.count + 1, sizeof *lengths);
    rf_source *published = NULL;

    if (describe_parts(source, r, spec, lengths, error) == RF_OK) {
        part_layout layout = {.part_bytes = source->part_bytes,
                              .remote = r->remote,
                              .most_ahead = rfi_driver_most_ahead(source),
                              .slow_to_open = source->slow_to_open,
                              .least_slice_bytes = least_slice_bytes(source)};

        rfi_driver_set_stream_callbacks(source, spec, &layout);
        published = publish(t, spec, &layout, &t->published, error);
    }
    free(lengths);
    return published;
}

/* What the specs of both styles have. */
#define COMMON_MEMBERS(source, free_source)                                                                   \
    .fields = (source)->fields, .field_count = (source)->field_count, .context = (source),                    \
    .worker_open = rfi_driver_open_worker, .worker_close = rfi_driver_close_worker, .destroy = (free_source), \
    .fingerprint = (source)->fingerprint

rf_source *rfi_driver_publish(driver_source *source, const open_request *r, void (*destroy)(void *), rf_error *error)
{
    rf_iterable_spec stream = {.size = sizeof stream, .parts = source->parts.count, COMMON_MEMBERS(source, destroy)};
    rf_map_spec map = {.size = sizeof map, .length = source->length, COMMON_MEMBERS(source, destroy)};

    source->iterable = r->iterable;
    if (r->iterable)
        return publish_stream(source, r, &stream, error);
    rfi_driver_set_map_callbacks(source, &map);
    return rfi_source_with_most_ahead(rf_source_from_map(&map, error), rfi_driver_most_ahead(source));
}

rf_source *rfi_request_publish_stage(const open_request *r, const rf_iterable_spec *spec, const part_layout *layout,
                                     rf_error *error)
{
    tally none = {0}, *t = r->tally ? r->tally : &none;
    rf_iterable_spec own = *spec;

    if (t->stage_lengths && t->stage_part_count != spec->parts) {
        refuse_known(r, NULL, error);
        return NULL;
    }
    if (t->stage_lengths)
        own.part_lengths = t->stage_lengths;
    return publish(t, &own, layout, &t->staged, error);
}

void rfi_request_count(const open_request *r, size_t file_index, uint64_t length)
{
    r->file_lengths[file_index] = length;
    if (r->tally && r->tally->recording)
        r->tally->lengths[file_index] = length;
}
