/* Where a format's parts pass to the core: they gain a manifest's lengths, or are noted for a snapshot. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "request.h"
#include "stores.h"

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

static rf_status list_lengths(const open_request *r, const file_part *parts, size_t count, uint64_t *lengths,
                              rf_error *error)
{
    if (r->known_parts && r->known_part_count != count)
        return refuse_known(r, NULL, error);
    for (size_t i = 0; i < count; i++) {
        if (r->known_parts && !agrees(&parts[i], &r->known_parts[i]))
            return refuse_known(r, &parts[i], error);
        lengths[i] = (r->known_parts ? r->known_parts : parts)[i].length;
    }
    return RF_OK;
}

static rf_status record_parts(tally *t, const file_part *parts, size_t count, rf_error *error)
{
    free(t->parts);
    t->parts = reallocarray(NULL, count, sizeof *parts);
    if (!t->parts)
        return rfi_error_no_memory(error);
    memcpy(t->parts, parts, count * sizeof *parts);
    return RF_OK;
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

static rf_status describe_parts(const open_request *r, rf_iterable_spec *spec, const file_part *parts,
                                uint64_t *lengths, rf_error *error)
{
    if (!lengths)
        return rfi_error_no_memory(error);
    if (spec->parts == 0)
        return RF_OK;
    RETURN_ON_ERROR(list_lengths(r, parts, spec->parts, lengths, error));
    spec->part_lengths = lengths;
    if (r->tally && r->tally->recording)
        RETURN_ON_ERROR(record_parts(r->tally, parts, spec->parts, error));
    return rfi_store_add_prefetch_hints(spec, parts, error);
}

rf_source *rfi_request_publish(const open_request *r, const rf_iterable_spec *spec, const file_part *parts,
                               const part_layout *layout, rf_error *error)
{
    tally none = {0}, *t = r->tally ? r->tally : &none;
    rf_iterable_spec own = *spec;
    uint64_t *lengths = calloc(spec->parts + 1, sizeof *lengths);
    rf_source *source = NULL;

    if (describe_parts(r, &own, parts, lengths, error) == RF_OK)
        source = publish(t, &own, layout, &t->published, error);
    free(lengths);
    return source;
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
    if (r->tally && r->tally->recording)
        r->tally->lengths[file_index] = length;
}
