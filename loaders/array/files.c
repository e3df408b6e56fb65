/* Getting at the arrays in files: by a mapping, by a copy, or as they are needed. */
#include "files.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "spool.h"

/* Data up to this size is copied rather than mapped: it takes no time, and nothing done to the files then matters. */
#define MOST_BYTES_TO_COPY (16 * MIB)

/* A quarter of the mappings that a process may have by default. */
enum { MOST_FILES_TO_MAP = 16384 };

const option rfi_array_options[] = {ARRAY_OPTIONS, {0}};

static void free_own(driver_source *base)
{
    array_files *files = (array_files *)base;

    rfi_array_set_free(&files->set);
    for (size_t i = 0; files->maps && i < files->data->list.count; i++)
        rfi_mapping_free(&files->maps[i].mapping);
    free(files->maps);
    rfi_mapping_free(&files->copies);
}

const source_type rfi_array_files_type = {sizeof(array_files), &rfi_array_ops, free_own};

rf_status rfi_array_files_init(array_files *files, size_t piece_count, rf_error *error)
{
    files->data = &files->set.base.data;
    RETURN_ON_ERROR(rfi_dataset_complete(files->data, error));
    files->maps = calloc(files->data->list.count + 1, sizeof *files->maps);
    if (!files->maps)
        return rfi_error_no_memory(error);
    return rfi_array_set_init(&files->set, piece_count, error);
}

array_region *rfi_array_piece_add(array_piece *piece, const content *c, const char *member, rf_error *error)
{
    array_region *regions = reallocarray(piece->regions, piece->region_count + 1, sizeof *regions);
    char *name;

    if (regions)
        piece->regions = regions;
    if (!regions || asprintf(&name, "%s%s%s", c->file->name, member ? ": " : "", member ? member : "") < 0) {
        rfi_error_no_memory(error);
        return NULL;
    }
    regions[piece->region_count] = (array_region){.extent = {.content = c, .name = name, .size = content_size(c)}};
    return &regions[piece->region_count++];
}

rf_status rfi_array_files_open(array_files *files, header_reader *read_header, const void *context, rf_error *error)
{
    RETURN_ON_ERROR(rfi_array_files_init(files, files->set.base.data.list.count, error));
    for (size_t i = 0; i < files->set.piece_count; i++) {
        array_region *region = rfi_array_piece_add(&files->set.pieces[i], &files->data->contents[i], NULL, error);

        if (!region)
            return RF_ERR_MEMORY;
        dataset_look_ahead(files->data, i, LOOK_AHEAD_PAGE, 0);
        RETURN_ON_ERROR(rfi_region_open(region, read_header, context, error));
    }
    return RF_OK;
}

static bool is_small(const array_files *files)
{
    return files->data->list.size <= MOST_BYTES_TO_COPY;
}

static bool is_better_streamed(const array_files *files, const array_piece *piece)
{
    bool costly = !is_small(files) && files->data->list.count > MOST_FILES_TO_MAP;

    for (const array_region *region = piece->regions; region < piece->regions + piece->region_count; region++) {
        if (!layout_has_whole_rows(&region->layout))
            return false;
        costly |= !extent_is_plain(&region->extent) || region->extent.content->file->remote;
    }
    return costly;
}

static rf_status map_region(array_files *files, array_region *region, rf_error *error)
{
    const extent *e = &region->extent;
    array_map *map = &files->maps[e->content - files->data->contents];

    if (!map->mapping.data)
        RETURN_ON_ERROR(rfi_file_map(e->content->file, &map->mapping, error));
    region->data = map->mapping.data + region_file_offset(region);
    region->map = map;
    return RF_OK;
}

/* The regions that are to be copied. */
typedef struct {
    struct copy {
        array_region *region;
        uint64_t place;
    } * at;
    size_t count;
    uint64_t size, limit; /* `size` counts only what is known */
    bool open_ended;
} copy_list;

static rf_status refuse_copy(const array_region *region, uint64_t limit, rf_error *error)
{
    return rf_error_set(error, RF_ERR_UNSUPPORTED,
                        "%s: the data cannot be mapped as it is stored, and comes to more than %" PRIu64
                        " bytes unpacked; read it with mode=iterable, store it uncompressed, or raise "
                        "`max_map_bytes`",
                        region->extent.name, limit);
}

static rf_status map_or_list(array_files *files, array_region *region, copy_list *copies, rf_error *error)
{
    if (extent_is_plain(&region->extent) && region->size > 0 && !is_small(files)) {
        const bool remote = region->extent.content->file->remote;

        if (!remote && files->data->list.count <= MOST_FILES_TO_MAP)
            return map_region(files, region, error);
        region->fetched = !region->must_be_held && (remote || files->data->list.size > copies->limit);
        if (region->fetched)
            return RF_OK;
    }
    copies->at[copies->count++].region = region;
    if (region->size == RF_UNKNOWN)
        copies->open_ended = true;
    else if ((copies->size += region->size) > copies->limit)
        return refuse_copy(region, copies->limit, error);
    return RF_OK;
}

static rf_status copy_region(spool *s, struct copy *copy, copy_list *copies, rf_error *error)
{
    array_region *region = copy->region;
    const bool measured = region->size != RF_UNKNOWN;
    const uint64_t size = measured ? region->size : copies->limit - copies->size + 1;
    extent_reader in = extent_reader_of(&region->extent);
    rf_status status = rfi_extent_skip_to(&in, region->begin, error);

    if (status == RF_OK)
        status = rfi_spool_take(s, &in, size, &copy->place, error);
    if (status == RF_OK && !measured)
        status = refuse_copy(region, copies->limit, error);
    if (status >= RF_OK)
        status = rfi_region_finish(region, &in, error);
    if (status == RF_OK && !measured) {
        region_set_size(region, in.position);
        copies->size += region->size;
    }
    rfi_extent_close(&in);
    return status;
}

static void add_copied_range(const void *copies, size_t index, range_list *list)
{
    const extent *e = &((const struct copy *)copies)[index].region->extent;
    const uint64_t size = e->zipped ? e->packed_size : RF_UNKNOWN;

    rfi_range_list_add(list, e->content->file, e->offset, e->offset + min_u64(size, LOOK_AHEAD_WHOLE));
}

static rf_status copy_regions(array_files *files, copy_list *copies, rf_error *error)
{
    const file *first = copies->at->region->extent.content->file;
    const file_pass pass = {.steps = copies->count,
                            .step_bytes = min_u64(first->size, LOOK_AHEAD_WHOLE),
                            .sample = first,
                            .add_ranges = add_copied_range,
                            .context = copies->at};
    spool s;
    rf_status status =
        rfi_spool_init(&s, copies->open_ended ? RF_UNKNOWN : copies->size + copies->count * CACHE_LINE, error);

    for (size_t i = 0; status == RF_OK && i < copies->count; i++) {
        rfi_look_ahead_in(&pass, i);
        status = copy_region(&s, &copies->at[i], copies, error);
    }
    if (status == RF_OK)
        status = rfi_spool_finish(&s, &files->copies, error);
    for (size_t i = 0; status == RF_OK && i < copies->count; i++)
        copies->at[i].region->data = files->copies.data + copies->at[i].place;
    rfi_spool_free(&s);
    return status;
}

rf_status rfi_array_files_reach(array_files *files, const open_request *r, bool in_order, rf_error *error)
{
    array_piece *const pieces = files->set.pieces, *const end = pieces + files->set.piece_count;
    copy_list copies = {.limit = option_count(r->options, &rfi_array_options[MAX_MAP_BYTES])};
    size_t regions = 1;
    rf_status status = RF_OK;

    for (const array_piece *piece = pieces; piece < end; piece++)
        regions += piece->region_count;
    if (!(copies.at = calloc(regions, sizeof *copies.at)))
        return rfi_error_no_memory(error);
    for (array_piece *piece = pieces; piece < end; piece++) {
        piece->streamed = in_order && is_better_streamed(files, piece);
        for (size_t i = 0; status == RF_OK && !piece->streamed && i < piece->region_count; i++)
            status = map_or_list(files, &piece->regions[i], &copies, error);
    }
    if (status == RF_OK && copies.count > 0)
        status = copy_regions(files, &copies, error);
    free(copies.at);
    return status;
}

/* A header may claim rows of any size, and where no data stands behind it, room would be made for them on its word. */
static rf_status check_rows(const array_piece *piece, const open_request *r, rf_error *error)
{
    const uint64_t limit = option_count(r->options, &rfi_array_options[MAX_RECORD_BYTES]);

    for (size_t i = 0; (piece->streamed || piece->rows == 0) && i < piece->region_count; i++)
        if (piece->regions[i].span > limit)
            return rf_error_set(error, RF_ERR_UNSUPPORTED,
                                "%s: a sample has %" PRIu64 " bytes, and `max_record_bytes` is %" PRIu64,
                                piece->regions[i].extent.name, piece->regions[i].span, limit);
    return RF_OK;
}

/* In the buffer, a row's columns follow one another. */
static void close_up_columns(row_layout *layout, const array_region *region)
{
    const row_spread spread = region_spread(region);

    for (int axis = 0; spread.columns > 1 && axis < layout->ndim; axis++)
        if (layout->strides[axis] >= (int64_t)spread.column_stride)
            layout->strides[axis] /= (int64_t)region_rows(region);
}

static void point_view(array_view *view, const array_region *region)
{
    view->fetched = region->fetched;
    if (region->fetched) {
        view->offset += region->buffer_offset;
        close_up_columns(&view->layout, region);
    } else {
        view->first = region->data + (region->size ? view->offset : 0);
    }
}

static void point_views(array_set *set, array_piece *piece)
{
    piece->takes_advice = true;
    for (array_region *region = piece->regions; region < piece->regions + piece->region_count; region++) {
        piece->size += region->size == RF_UNKNOWN ? 0 : region->size;
        piece->takes_advice &= !region->map || region_takes_advice(region);
        if (!region->fetched)
            continue;
        piece->fetched = true;
        region->buffer_offset = piece->buffered_size;
        piece->buffered_size += region->span;
        set->base.reads_sparsely |= !layout_has_whole_rows(&region->layout);
    }
    for (array_view *view = piece->views; !piece->streamed && view < piece->views + set->field_count; view++)
        point_view(view, &piece->regions[view->region]);
}

static void report_lengths(const array_files *files, const open_request *r)
{
    for (const array_piece *piece = files->set.pieces; piece < files->set.pieces + files->set.piece_count; piece++) {
        const size_t first = (size_t)(piece->regions->extent.content - files->data->contents);

        for (size_t i = 0; i < files_per_piece(files); i++)
            rfi_request_count(r, first + i, i == 0 ? piece->rows : 0);
    }
}

rf_status rfi_array_files_finish(array_files *files, const open_request *r, uint64_t cut, rf_error *error)
{
    array_set *set = &files->set;

    if (cut)
        rfi_driver_extend_fingerprint(&set->base, cut);
    for (array_piece *piece = set->pieces; piece < set->pieces + set->piece_count; piece++) {
        RETURN_ON_ERROR(check_rows(piece, r, error));
        point_views(set, piece);
    }
    if (!r->iterable)
        report_lengths(files, r);
    if (rfi_id_rule_read(&set->ids, r, set->fields, set->field_count, error) != RF_OK) {
        rfi_error_prefix(error, "%s", files->data->list.files[0].name);
        return error->status;
    }
    return rfi_array_set_finish(set, r, error);
}
