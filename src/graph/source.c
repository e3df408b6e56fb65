#include "graph/source.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/number.h"
#include "base/sized.h"

static void free_source(rf_source *source)
{
    rfi_schema_free(&source->schema);
    free((char *)source->info.fingerprint);
    if (!source->inner)
        free((uint64_t *)source->info.part_lengths);
    free((uint64_t *)source->layout.part_bytes);
    free(source->name);
    free(source->warning);
    free(source->passed_over);
    free(source->categories);
    rfi_bytes_free(&source->opening);
    free(source->passed);
    free(source);
}

static rf_status init_fields(rf_source *source, const rf_field *fields, size_t count, rf_error *error)
{
    RETURN_ON_ERROR(rfi_schema_init(&source->schema, fields, count, error));
    source->passed = calloc(count + 1, sizeof *source->passed);
    if (!source->passed)
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < count; i++)
        source->passed[i] = NO_FIELD;
    return RF_OK;
}

/* A base source with the given fields, and with a fingerprint made of two pieces, either of which may be NULL. */
static rf_source *new_source(const rf_field *fields, size_t count, const char *first, const char *second,
                             rf_error *error)
{
    rf_source *source = calloc(1, sizeof *source);
    char *fingerprint;

    if (!source || asprintf(&fingerprint, "%s%s%s", first ? first : "", second ? "|" : "", second ? second : "") < 0) {
        rfi_error_no_memory(error);
        free(source);
        return NULL;
    }
    source->info = (rf_source_info){.size = sizeof source->info, .fingerprint = fingerprint};
    if (init_fields(source, fields, count, error) != RF_OK) {
        free_source(source);
        return NULL;
    }
    atomic_init(&source->references, 1);
    source->base = source;
    source->divisions = 1;
    source->info.fields = source->schema.fields;
    source->info.field_count = count;
    return source;
}

static rf_source *refuse(rf_error *error, const char *type, const char *reason)
{
    rf_error_set(error, RF_ERR_ARGUMENT, "%s: %s", type, reason);
    return NULL;
}

static const char *fault_in_map(const rf_map_spec *spec)
{
    if (!spec->get && !spec->get_batch)
        return "give `get` or `get_batch`";
    if (!spec->field_count && !spec->get_batch)
        return "`field_count` is 0; give fields, or `get_batch` for an opaque source";
    if (spec->length > INT64_MAX)
        return "`length` must be below 2^63; a source of unknown length is an iterable one";
    if (spec->carries && spec->field_count)
        return "`carries` is for an opaque source";
    return NULL;
}

rf_source *rf_source_from_map(const rf_map_spec *spec, rf_error *error)
{
    rf_map_spec map;

    if (rfi_sized_read(&map, sizeof map, spec, "rf_map_spec", error) != RF_OK)
        return NULL;
    if (fault_in_map(&map))
        return refuse(error, "rf_map_spec", fault_in_map(&map));

    rf_source *source = new_source(map.fields, map.field_count, map.fingerprint, NULL, error);
    if (!source)
        return NULL;
    source->map = map;
    source->lifecycle = LIFECYCLE_OF(map);
    source->carries = map.carries;
    source->info.length = map.length;
    source->info.replayable = source->info.seekable = true;
    source->info.max_shards = RF_UNLIMITED;
    return source;
}

static const char *fault_in_iterable(const rf_iterable_spec *spec)
{
    if (!spec->open)
        return "give `open`";
    if (!spec->next && !spec->next_batch)
        return "give `next` or `next_batch`";
    if (!spec->field_count && !spec->next_batch)
        return "`field_count` is 0; give fields, or `next_batch` for an opaque source";
    if (spec->whole_batches && !spec->next_batch)
        return "`whole_batches` needs `next_batch`";
    if (!spec->tell != !spec->seek)
        return "give both `tell` and `seek`, or neither";
    if ((spec->carries || spec->resume_only) && (spec->field_count || spec->parts || !spec->seek))
        return "`carries` and `resume_only` are for an opaque source with `seek` and no parts";
    if (spec->parts > INT64_MAX)
        return "`parts` must be below 2^63";
    if (spec->part_lengths && !spec->parts)
        return "`part_lengths` needs `parts`";
    return NULL;
}

/* Copies the lengths of the parts, if all are known, and takes their sum for the source's. */
static rf_status keep_part_lengths(rf_source *source, const rf_iterable_spec *spec, rf_error *error)
{
    uint64_t total = 0;

    for (uint64_t part = 0; part < spec->parts; part++) {
        if (spec->part_lengths[part] == RF_UNKNOWN)
            return RF_OK;
        if (spec->part_lengths[part] > INT64_MAX - total)
            return rf_error_set(error, RF_ERR_ARGUMENT, "rf_iterable_spec: `part_lengths` must add up to below 2^63");
        total += spec->part_lengths[part];
    }
    if (source->info.length != RF_UNKNOWN && source->info.length != total)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "rf_iterable_spec: `length` is %" PRIu64 ", but `part_lengths` add up to %" PRIu64,
                            source->info.length, total);

    /* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): lengths without parts have been refused */
    uint64_t *copy = malloc(spec->parts * sizeof *copy);
    if (!copy)
        return rfi_error_no_memory(error);
    source->info.part_lengths = memcpy(copy, spec->part_lengths, spec->parts * sizeof *copy);
    source->info.length = total;
    return RF_OK;
}

rf_source *rf_source_from_iterable(const rf_iterable_spec *spec, rf_error *error)
{
    rf_iterable_spec iterable;

    if (rfi_sized_read(&iterable, sizeof iterable, spec, "rf_iterable_spec", error) != RF_OK)
        return NULL;
    if (fault_in_iterable(&iterable))
        return refuse(error, "rf_iterable_spec", fault_in_iterable(&iterable));

    rf_source *source = new_source(iterable.fields, iterable.field_count, iterable.fingerprint, NULL, error);
    if (!source)
        return NULL;
    source->iterable = iterable;
    source->lifecycle = LIFECYCLE_OF(iterable);
    source->info.length = iterable.length ? iterable.length : RF_UNKNOWN;
    source->info.iterable = true;
    source->info.seekable = iterable.seek != NULL;
    source->info.replayable = (iterable.replayable || iterable.seek) && !iterable.resume_only;
    source->carries = iterable.carries;
    source->info.max_shards = max_u64(iterable.max_shards, 1);
    if (iterable.parts)
        source->info.max_shards = iterable.max_shards ? min_u64(iterable.max_shards, iterable.parts) : iterable.parts;
    source->info.parts = iterable.parts;
    if (iterable.part_lengths && keep_part_lengths(source, &iterable, error) != RF_OK) {
        free_source(source);
        return NULL;
    }
    source->iterable.part_lengths = source->info.part_lengths;
    return source;
}

rf_source *rfi_source_with_layout(rf_source *source, const part_layout *layout, rf_error *error)
{
    if (!source)
        return NULL;
    source->has_layout = true;
    source->layout = *layout;
    source->layout.part_bytes = NULL;
    if (!layout->part_bytes || !source->info.parts)
        return source;

    const size_t size = source->info.parts * sizeof *layout->part_bytes;
    uint64_t *copy = malloc(size);
    if (!copy) {
        free_source(source);
        rfi_error_no_memory(error);
        return NULL;
    }
    source->layout.part_bytes = memcpy(copy, layout->part_bytes, size);
    for (uint64_t part = 0; part < source->info.parts; part++)
        source->stored_bytes += copy[part];
    return source;
}

rf_source *rfi_source_with_most_ahead(rf_source *source, uint64_t size)
{
    if (source)
        source->most_ahead = size;
    return source;
}

rf_source *rfi_source_with_name(rf_source *source, const char *name, rf_error *error)
{
    if (!source)
        return NULL;
    source->name = strdup(name);
    if (source->name)
        return source;
    free_source(source);
    rfi_error_no_memory(error);
    return NULL;
}

rf_source *rf_source_transform(rf_source *source, const rf_transform_spec *spec, rf_error *error)
{
    rf_transform_spec transform;

    if (rfi_sized_read(&transform, sizeof transform, spec, "rf_transform_spec", error) != RF_OK)
        return NULL;
    if (!source || source_is_opaque(source))
        return refuse(error, "rf_source_transform", source ? "an opaque source has no samples" : "the source is NULL");
    if (source->collate)
        return refuse(error, "rf_source_transform", "the source is collated, which must come last");
    if (!transform.transform == !transform.transform_batch)
        return refuse(error, "rf_transform_spec", "give `transform` or else `transform_batch`");

    const bool own_fields = transform.field_count > 0;
    rf_source *made = new_source(own_fields ? transform.fields : source->info.fields,
                                 own_fields ? transform.field_count : source->info.field_count,
                                 source->info.fingerprint, transform.fingerprint, error);
    made = rfi_source_with_name(made, transform.name ? transform.name : "transform", error);
    if (!made)
        return NULL;

    const rf_source_info own = made->info;
    made->info = source->info;
    made->info.fields = own.fields;
    made->info.field_count = own.field_count;
    made->info.fingerprint = own.fingerprint;
    made->transform = transform;
    made->lifecycle = LIFECYCLE_OF(transform);
    made->inner = rf_source_retain(source);
    made->base = source->base;
    made->transforms = source->transforms + 1;
    made->batched = source->batched || source->blend || transform.transform_batch;
    return made;
}

static rf_status keep_sample(void *context, const rf_sample *in, rf_sample *out)
{
    (void)context;
    (void)in;
    (void)out;
    return RF_OK;
}

/* As a transform, it has every batch of a stream made in a worker, and in any of them. */
rf_source *rf_source_collate(rf_source *source, const rf_collate_spec *spec, rf_error *error)
{
    rf_collate_spec own;

    if (rfi_sized_read(&own, sizeof own, spec, "rf_collate_spec", error) != RF_OK)
        return NULL;
    if (!own.collate)
        return refuse(error, "rf_collate_spec", "give `collate`");

    const rf_transform_spec transform = {.size = sizeof transform,
                                         .context = own.context,
                                         .transform = keep_sample,
                                         .destroy = own.destroy,
                                         .name = "collate"};
    rf_source *made = rf_source_transform(source, &transform, error);
    if (made)
        made->collate = own.collate;
    return made;
}

const rf_source_info *rf_source_describe(const rf_source *source)
{
    return &source->info;
}

rf_source *rf_source_retain(rf_source *source)
{
    if (source)
        atomic_fetch_add(&source->references, 1);
    return source;
}

void rf_source_close(rf_source *source) /* NOLINT(misc-no-recursion): once for each split of a split */
{
    while (source && atomic_fetch_sub(&source->references, 1) == 1) {
        rf_source *inner = source->inner;
        if (source->lifecycle.destroy)
            source->lifecycle.destroy(source->lifecycle.context);
        rf_source_close(source->lender);
        free_source(source);
        source = inner;
    }
}
