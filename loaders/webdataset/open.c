/* Opening WebDataset shards: works out the fields, and finds where the samples begin if that is needed. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "stages/image/stage.h"
#include "webdataset.h"

enum { INDEX_VERSION = 1 };
enum { ENOUGH_FILES = 32 }; /* to keep workers busy without splitting any */
enum { RAW, NULLABLE, INDEX, INFER_BYTES, MAX_RECORD_BYTES };

static const option options[] = {
    [RAW] = {.name = "raw", .type = OPTION_FLAG},
    [NULLABLE] = {.name = "nullable", .type = OPTION_FLAG},
    [INDEX] = {.name = "index", .type = OPTION_FLAG},
    [INFER_BYTES] = {"infer_bytes", OPTION_COUNT, .least = 1, .most = UINT64_C(1) << 53, .fallback = 4 * MIB},
    [MAX_RECORD_BYTES] = {"max_record_bytes", OPTION_COUNT, .least = 1, .most = 2047 * MIB, .fallback = 256 * MIB},
    {0},
};

static bool recognise(const unsigned char *head, size_t size)
{
    return size >= TAR_BLOCK && rfi_tar_is_header(head);
}

static rf_status infer_layout(tar_source *source, const open_request *r, rf_error *error)
{
    const layout_options o = {.request = r,
                              .nullable = option_value(r->options, &options[NULLABLE]),
                              .raw = cJSON_IsTrue(option_value(r->options, &options[RAW])),
                              .places = rfi_images_asked_for(r, false),
                              .infer_bytes = option_count(r->options, &options[INFER_BYTES]),
                              .max_record_bytes = source->max_record_bytes};

    return rfi_sample_layout_infer(&source->layout, &source->data, &o, error);
}

/* Only the chain of headers from the start tells where a member begins: its data may look like a header, or be one. */
static rf_status build_index(void *context, const content *c, index_writer *w, rf_error *error)
{
    const bool *streams_too = context;
    rf_status status = RF_OK;
    group_reader g;

    if (!content_is_seekable(c) && !*streams_too)
        return RF_OK;
    rfi_groups_open(&g, c, false);
    while (status == RF_OK && (status = rfi_groups_next(&g, error)) == RF_OK) {
        while ((status = rfi_groups_member(&g, error)) == RF_OK)
            continue;
        if (status == RF_END)
            status = rfi_index_append(w, &g.offset, error);
    }
    rfi_groups_close(&g);
    return status == RF_END ? RF_OK : status;
}

static rf_status open_index(tar_source *source, bool streams_too, rf_error *error)
{
    const index_recipe recipe = {.kind = "webdataset",
                                 .version = INDEX_VERSION,
                                 .options = streams_too,
                                 .fingerprint = source->data.fingerprint,
                                 .entry_size = sizeof(uint64_t),
                                 .build = build_index,
                                 .context = &streams_too};

    return rfi_index_open(&source->index, source->data.contents, source->data.list.count, &recipe, error);
}

/* An index takes a read for each member, which is too dear for many files or over a network. */
static bool can_afford_an_index(const file_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->files[i].remote)
            return false;
    return list->count < ENOUGH_FILES && !list->has_pipe;
}

/* Moves the edges of the parts to where samples begin, counts those, and drops the parts that have none. */
static void align_parts(tar_source *source, bool streams_too)
{
    const offset_index *x = &source->index;
    const uint64_t *offsets = x->entries;
    part_list *parts = &source->parts;
    uint64_t next = 0;
    size_t kept = 0;

    for (size_t i = 0; i < parts->count; i++) {
        const file_part part = parts->at[i];
        const uint64_t first = next, last = x->starts[part.content - source->data.contents + 1];

        while (next < last && offsets[next] < part.end)
            next++;
        if (next > first)
            parts->at[kept++] =
                (file_part){part.content, offsets[first], next < last ? offsets[next] : RF_UNLIMITED, next - first};
        else if (!streams_too && !content_is_seekable(part.content))
            parts->at[kept++] = part;
    }
    parts->count = kept;
}

/* With no `known` parts, each file is one. */
static rf_status set_parts(tar_source *source, const file_part *known, size_t count, rf_error *error)
{
    free(source->parts.at);
    source->parts = (part_list){calloc(count, sizeof(file_part)), count};
    if (!source->parts.at)
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < count; i++)
        source->parts.at[i] = known ? known[i] : (file_part){&source->data.contents[i], 0, RF_UNLIMITED, RF_UNKNOWN};
    return RF_OK;
}

static rf_status cut_into_parts(tar_source *source, const open_request *r, rf_error *error)
{
    const dataset *d = &source->data;
    const cJSON *asked = option_value(r->options, &options[INDEX]);

    if (r->known_parts)
        return set_parts(source, r->known_parts, r->known_part_count, error);
    if (cJSON_IsTrue(asked) && d->list.has_pipe)
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "a pipe can be read only once; leave out the option `index`");
    if (!(asked ? cJSON_IsTrue(asked) : can_afford_an_index(&d->list)))
        return set_parts(source, NULL, d->list.count, error);

    rf_status status = rfi_parts_cut(d, TAR_BLOCK, &source->parts, error);
    if (status == RF_OK && (status = open_index(source, asked, error)) == RF_OK)
        align_parts(source, asked);
    rfi_index_close(&source->index);

    /* Read from its start, a damaged file gives the samples before the damage, and then the error. */
    return status == RF_ERR_FORMAT && !asked ? set_parts(source, NULL, d->list.count, error) : status;
}

static void destroy(void *context)
{
    tar_source *source = context;

    rfi_index_close(&source->index);
    rfi_sample_layout_free(&source->layout);
    rfi_dataset_free(&source->data);
    free(source->parts.at);
    free(source);
}

static rf_source *publish_iterable(tar_source *source, open_request *r, rf_error *error)
{
    char fingerprint[sizeof source->data.fingerprint + 20];
    uint64_t cut = 0;

    if (cut_into_parts(source, r, error) != RF_OK)
        return NULL;
    for (size_t i = 0; i < source->parts.count; i++)
        cut = hash_pair(hash_pair(cut, source->parts.at[i].begin), source->parts.at[i].end);
    snprintf(fingerprint, sizeof fingerprint, "%s-%016" PRIx64, source->data.fingerprint, cut);

    rf_iterable_spec spec = {
        sizeof spec,        source->layout.fields,     source->layout.count, source, .parts = source->parts.count,
        .destroy = destroy, .fingerprint = fingerprint};
    rfi_webdataset_set_iterable(&spec);
    return rfi_request_publish(r, &spec, source->parts.at, error);
}

static rf_source *publish_map(tar_source *source, const open_request *r, rf_error *error)
{
    const offset_index *x = &source->index;

    if (rfi_require_seekable(&source->data, error) != RF_OK || open_index(source, false, error) != RF_OK)
        return NULL;
    for (size_t i = 0; i < x->file_count; i++)
        rfi_request_count(r, i, x->starts[i + 1] - x->starts[i]);

    rf_map_spec spec = {sizeof spec,
                        source->layout.fields,
                        source->layout.count,
                        source,
                        x->count,
                        .destroy = destroy,
                        .fingerprint = source->data.fingerprint};
    rfi_webdataset_set_map(&spec);
    return rf_source_from_map(&spec, error);
}

static rf_source *open_webdataset(open_request *r, rf_error *error)
{
    tar_source *source = calloc(1, sizeof *source);
    rf_source *published = NULL;

    if (!source) {
        rfi_error_no_memory(error);
        return NULL;
    }
    source->data = request_take_data(r);
    source->max_record_bytes = option_count(r->options, &options[MAX_RECORD_BYTES]);
    if (infer_layout(source, r, error) == RF_OK)
        published = r->iterable ? publish_iterable(source, r, error) : publish_map(source, r, error);
    if (!published)
        destroy(source);
    return published;
}

static const char *const endings[] = {".tar", ".tgz", ".tzst", NULL};
static const stage *const stages[] = {&rfi_stage_columns, &rfi_stage_images, NULL};

const format rfi_format_webdataset = {.name = "webdataset",
                                      .endings = endings,
                                      .options = options,
                                      .stages = stages,
                                      .has_map_mode = true,
                                      .iterates_by_default = true,
                                      .recognise = recognise,
                                      .open = open_webdataset};
