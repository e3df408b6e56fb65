/* Opening WebDataset shards: works out the fields, and finds where the samples begin if that is needed. */
#include "../inference.h"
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
    [INFER_BYTES] = INFER_BYTES_OPTION,
    [MAX_RECORD_BYTES] = {"max_record_bytes", OPTION_COUNT, .least = 1, .most = 2047 * MIB, .fallback = 256 * MIB},
    {0},
};

static bool recognise(const unsigned char *head, size_t size)
{
    return size >= TAR_BLOCK && rfi_tar_is_header(head);
}

static rf_status make_entry(const sample_layout *l, group_reader *g, entry_maker *maker, rf_error *error)
{
    rf_status status;
    bool stands_in;

    RETURN_ON_ERROR(rfi_groups_next(g, error));
    rfi_entry_begin(maker, g);
    while ((status = rfi_groups_member(g, error)) == RF_OK)
        if (l->chosen && !rfi_sample_layout_find(l, g->extension, &stands_in))
            rfi_entry_leave_out(maker, g);
    return status == RF_END ? RF_OK : status;
}

static rf_status append_entries(tar_source *source, group_reader *g, index_writer *w, rf_error *error)
{
    entry_maker maker = {0};

    for (;;) {
        rfi_header_pass_advance(&source->pass, g);
        RETURN_ON_ERROR(make_entry(&source->layout, g, &maker, error));
        RETURN_ON_ERROR(rfi_index_append(w, &maker.entry, error));
    }
}

/* Only the chain of headers from the start tells where a member begins: its data may look like a header, or be one. */
static rf_status build_index(void *context, const content *c, index_writer *w, rf_error *error)
{
    tar_source *source = context;
    const size_t number = file_number(&source->base, c);
    group_reader g;

    if (number == 0) /* the making of an index may start over */
        rfi_header_pass_begin(&source->pass, &source->base.data);
    if (!content_is_seekable(c) && !source->indexes_streams)
        return RF_OK;

    rf_status status = rfi_kept_entries_write(&source->kept, number, rfi_entry_size(&source->layout), w, error);
    if (status != RF_END)
        return status;
    rfi_groups_open(&g, c);
    status = append_entries(source, &g, w, error);
    rfi_groups_close(&g);
    return status == RF_END ? RF_OK : status;
}

static rf_status open_index(tar_source *source, const open_request *r, rf_error *error)
{
    const bool needs_no_hints = r->remote || source->kept.ends.size > 0;
    const index_recipe recipe = {.kind = "webdataset",
                                 .version = INDEX_VERSION,
                                 .options = source->indexes_streams + 2 * rfi_entry_options(&source->layout),
                                 .entry_size = rfi_entry_size(&source->layout),
                                 .head_bytes = needs_no_hints ? TAR_BLOCK : 0,
                                 .build = build_index};
    const rf_status status = rfi_driver_index(&source->base, r, recipe, error);

    rfi_header_pass_free(&source->pass);
    rfi_kept_entries_free(&source->kept);
    return status;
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
static void align_parts(tar_source *source)
{
    const offset_index *x = &source->base.index;
    part_list *parts = &source->base.parts;
    uint64_t next = 0;
    size_t kept = 0;

    for (size_t i = 0; i < parts->count; i++) {
        const file_part part = parts->at[i];
        const uint64_t first = next, last = x->starts[file_number(&source->base, part.content) + 1];

        while (next < last && sample_offset(x, next) < part.end)
            next++;
        if (next > first)
            parts->at[kept++] = (file_part){part.content, sample_offset(x, first),
                                            next < last ? sample_offset(x, next) : RF_UNLIMITED, next - first};
        else if (!source->indexes_streams && !content_is_seekable(part.content))
            parts->at[kept++] = part;
    }
    parts->count = kept;
}

static rf_status make_each_file_a_part(driver_source *base, rf_error *error)
{
    base->parts.count = 0;
    for (const content *c = base->data.contents; c < base->data.contents + base->data.list.count; c++)
        RETURN_ON_ERROR(rfi_parts_add(&base->parts, (file_part){c, 0, RF_UNLIMITED, RF_UNKNOWN}, error));
    return RF_OK;
}

static rf_status cut_by_index(tar_source *source, const open_request *r, rf_error *error)
{
    driver_source *base = &source->base;

    RETURN_ON_ERROR(rfi_parts_cut(&base->data, TAR_BLOCK, &base->parts, error));
    RETURN_ON_ERROR(open_index(source, r, error));
    align_parts(source);
    base->least_slice_bytes = base->data.list.size / max_u64(base->index.count, 1);
    return RF_OK;
}

static rf_status cut_into_parts(tar_source *source, const open_request *r, rf_error *error)
{
    const file_list *list = &source->base.data.list;
    const cJSON *asked = option_value(r->options, &options[INDEX]);

    if (r->known_parts)
        return rfi_parts_add_known(&source->base.parts, r, error);
    if (cJSON_IsTrue(asked) && list->has_pipe)
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "a pipe can be read only once; leave out the option `index`");
    if (!(asked ? cJSON_IsTrue(asked) : can_afford_an_index(list)))
        return make_each_file_a_part(&source->base, error);
    source->indexes_streams = asked;

    /* Read from its start, a damaged file gives the samples before the damage, and then the error. */
    const rf_status status = cut_by_index(source, r, error);
    return status == RF_ERR_FORMAT && !asked ? make_each_file_a_part(&source->base, error) : status;
}

/* An index leaves out the archives that cannot be entered, unless the user asks for it. */
static rf_status will_index_all(const dataset *d, const open_request *r, bool *will, rf_error *error)
{
    const cJSON *asked = option_value(r->options, &options[INDEX]);

    *will = !r->iterable || cJSON_IsTrue(asked);
    if (r->iterable && r->known_parts)
        *will = false;
    else if (r->iterable && !asked)
        *will = can_afford_an_index(&d->list);
    for (content *c = d->contents; *will && !asked && c < d->contents + d->list.count; c++) {
        RETURN_ON_ERROR(rfi_content_complete(c, error));
        *will = content_is_seekable(c);
    }
    return RF_OK;
}

/* Not where the user tells several kinds of image apart. */
static bool may_merge_images(const open_request *r)
{
    return rfi_images_asked_for(r, false) && !json_member(r->options, "masks") &&
           cJSON_GetArraySize(json_member(r->options, "decode")) < 2;
}

static rf_status infer_layout(tar_source *source, const open_request *r, rf_error *error)
{
    layout_options o = {.request = r,
                        .nullable = option_value(r->options, &options[NULLABLE]),
                        .raw = cJSON_IsTrue(option_value(r->options, &options[RAW])),
                        .places = rfi_images_asked_for(r, false),
                        .may_merge_images = may_merge_images(r),
                        .infer_bytes = option_count(r->options, &options[INFER_BYTES]),
                        .max_record_bytes = source->max_record_bytes};

    RETURN_ON_ERROR(will_index_all(&source->base.data, r, &o.reads_all_headers, error));
    if (o.reads_all_headers)
        o.kept = &source->kept;
    return rfi_sample_layout_infer(&source->layout, &source->base.data, &o, error);
}

static rf_status prepare(driver_source *base, open_request *r, rf_error *error)
{
    tar_source *source = (tar_source *)base;
    uint64_t cuts = 0;

    source->max_record_bytes = option_count(r->options, &options[MAX_RECORD_BYTES]);
    if (!r->iterable)
        RETURN_ON_ERROR(rfi_require_seekable(&base->data, error));
    RETURN_ON_ERROR(infer_layout(source, r, error));
    base->fields = source->layout.fields;
    base->field_count = source->layout.count;
    if (!r->iterable)
        return open_index(source, r, error);
    RETURN_ON_ERROR(cut_into_parts(source, r, error));
    for (size_t i = 0; i < base->parts.count; i++)
        cuts = hash_pair(hash_pair(cuts, base->parts.at[i].begin), base->parts.at[i].end);
    rfi_driver_extend_fingerprint(base, cuts);
    return RF_OK;
}

static void free_own(driver_source *base)
{
    tar_source *source = (tar_source *)base;

    rfi_sample_layout_free(&source->layout);
    rfi_kept_entries_free(&source->kept);
}

static const source_type type = {sizeof(tar_source), &rfi_webdataset_ops, free_own};
static const char *const endings[] = {".tar", ".tgz", ".tzst", ".txz", ".tbz2", ".tbz", NULL};
static const stage *const stages[] = {&rfi_stage_columns, &rfi_stage_images, NULL};

const format rfi_format_webdataset = {.name = "webdataset",
                                      .endings = endings,
                                      .options = options,
                                      .stages = stages,
                                      .iterates_by_default = true,
                                      .recognise = recognise,
                                      .type = &type,
                                      .prepare = prepare};
