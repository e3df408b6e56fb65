/* Reading the samples of a WebDataset, in a worker. */
#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/remarks.h"
#include "base/utf8.h"
#include "webdataset.h"

enum { STAND_IN_RANK = MOST_FIELDS + 1 }; /* after every route's */

typedef struct {
    driver_worker base;
    member_decoder decoder;
    group_reader groups; /* map-style: on the file of the last sample */
    bool verifying;
    key_history keys; /* only then */
} tar_worker;

typedef struct {
    driver_reader base;
    group_reader groups;
} tar_part_reader;

static const tar_source *source_of(const tar_worker *w)
{
    return (const tar_source *)w->base.source;
}

static const char *file_name(const group_reader *g)
{
    return g->tar.input.content.file->name;
}

static void remark_on_unread(const sample_layout *l, const group_reader *g)
{
    const char *extension = g->extension;

    if (!l->chosen)
        rfi_remark_once(
            extension, strlen(extension),
            "%s: the member `%.*s` is not read, here or later, since none of the samples that were looked at "
            "has it; to read it, name it in the option `types`",
            rfi_groups_describe(g).text, KEY_SHOWN, extension);
}

/* An image fills the field of another extension only where the sample has nothing else for it. */
static rf_status take_stand_in(tar_worker *w, group_reader *g, size_t field, uint16_t *ranks, rf_sample *sample,
                               rf_error *error)
{
    const sample_layout *l = &source_of(w)->layout;

    if (ranks[field]) {
        remark_on_unread(l, g);
        return RF_OK;
    }
    ranks[field] = STAND_IN_RANK;
    return rfi_member_write(&w->decoder, g, l->plans[field].type, &l->fields[field], sample, field, error);
}

/* `seen` has a flag for each route, and `ranks` that of the member in each field, or 0. */
static rf_status take_member(tar_worker *w, group_reader *g, bool *seen, uint16_t *ranks, rf_sample *sample,
                             rf_error *error)
{
    const sample_layout *l = &source_of(w)->layout;
    bool stands_in;
    const route *r = rfi_sample_layout_find(l, g->extension, &stands_in);

    if (!r) {
        remark_on_unread(l, g);
        return RF_OK;
    }
    if (stands_in)
        return take_stand_in(w, g, r->field, ranks, sample, error);
    if (seen[r - l->routes])
        return rf_error_set(error, RF_ERR_SAMPLE, "the sample has it twice");
    seen[r - l->routes] = true;
    if (ranks[r->field] == STAND_IN_RANK && !l->chosen)
        rfi_remark_once("", 1, "%s: the image beside the member `%s` is not read; to read it, name it in `types`",
                        rfi_groups_describe(g).text, r->extension);
    if (ranks[r->field] && ranks[r->field] < r->rank)
        return RF_OK;
    ranks[r->field] = (uint16_t)r->rank;
    return rfi_member_write(&w->decoder, g, l->plans[r->field].type, &l->fields[r->field], sample, r->field, error);
}

/* A field that no member has filled. */
static rf_status finish_field(const sample_layout *l, size_t field, const group_reader *g, rf_sample *sample,
                              rf_error *error)
{
    const bool of_key = l->plans[field].origin == OF_KEY;
    rf_status status;

    if (l->plans[field].origin == OF_MEMBER) {
        if (!l->fields[field].nullable)
            return rf_error_set(error, RF_ERR_SAMPLE,
                                "it has no member `%s`; to get a null for that, set the option nullable=true",
                                l->fields[field].name);
        status = rf_sample_set_null(sample, field);
    } else if (l->plans[field].origin == OF_PLACE) {
        const sample_place place = rfi_groups_describe(g);

        status = rf_sample_write(sample, field, place.text, strlen(place.text));
    } else {
        const void *text = of_key ? (const void *)g->key.data : file_name(g);
        const size_t size = of_key ? g->key.size : strlen(text);

        if (!utf8_is_valid(text, size))
            return rf_error_set(error, RF_ERR_SAMPLE, "its `%s` is not UTF-8; leave that out with the option `fields`",
                                l->fields[field].name);
        status = rf_sample_write(sample, field, text, size);
    }
    return status == RF_OK ? RF_OK : rfi_error_no_memory(error);
}

/* It leaves `error` alone unless it fails, since that may hold what is wrong with a member. */
static rf_status check_adjacency(tar_worker *w, const group_reader *g, uint64_t fields, rf_error *error)
{
    rf_error reason;

    if (rfi_adjacency_check(&w->keys, &source_of(w)->layout, g, fields, &reason) != RF_OK)
        return rfi_error_copy(error, &reason);
    return RF_OK;
}

/* After a bad member the others are still passed, so that the next sample begins where it should. */
static rf_status fill_sample(tar_worker *w, group_reader *g, rf_sample *sample, rf_error *error)
{
    const sample_layout *l = &source_of(w)->layout;
    rf_status outcome = RF_OK, status;
    uint16_t ranks[MOST_FIELDS];
    bool seen[MOST_FIELDS];
    uint64_t fields = 0;

    memset(ranks, 0, l->count * sizeof *ranks);
    memset(seen, 0, l->route_count * sizeof *seen);
    while ((status = rfi_groups_member(g, error)) == RF_OK) {
        if (w->verifying)
            fields |= rfi_adjacency_bit(l, g->extension);
        if (outcome != RF_OK || (outcome = take_member(w, g, seen, ranks, sample, error)) == RF_OK)
            continue;
        if (outcome != RF_ERR_SAMPLE)
            return outcome;
        rfi_error_prefix(error, "member `%.*s`", KEY_SHOWN, g->extension);
    }
    if (w->verifying && status == RF_END)
        RETURN_ON_ERROR(check_adjacency(w, g, fields, error));
    for (size_t i = 0; outcome == RF_OK && status == RF_END && i < l->count; i++)
        outcome = ranks[i] ? RF_OK : finish_field(l, i, g, sample, error);
    return status == RF_END ? outcome : status;
}

static rf_status read_sample(tar_worker *w, group_reader *g, rf_sample *sample, rf_error *error)
{
    w->decoder.max_bytes = source_of(w)->max_record_bytes;
    RETURN_ON_ERROR(rfi_groups_next(g, error));

    const rf_status status = fill_sample(w, g, sample, error);
    if (status == RF_ERR_SAMPLE)
        rfi_error_prefix(error, "%s", rfi_groups_describe(g).text);
    return status;
}

static void free_buffers(driver_worker *worker)
{
    member_decoder *decoder = &((tar_worker *)worker)->decoder;

    rfi_member_decoder_free(decoder);
    *decoder = (member_decoder){0};
}

static rf_status open_worker(driver_worker *worker, const rf_worker *who, rf_error *error)
{
    (void)error;
    ((tar_worker *)worker)->verifying = who->verifying;
    return RF_OK;
}

static void close_worker(driver_worker *worker)
{
    tar_worker *w = (tar_worker *)worker;

    rfi_groups_close(&w->groups);
    rfi_key_history_free(&w->keys);
}

static rf_status get(driver_worker *worker, uint64_t index, rf_sample *sample, rf_error *error)
{
    tar_worker *w = (tar_worker *)worker;
    const offset_index *x = &worker->source->index;
    const uint64_t offset = sample_offset(x, index);
    const size_t number = index_file_of(x, index);
    const content *c = &worker->source->data.contents[number];

    if (c->file != w->groups.tar.input.content.file) {
        rfi_groups_close(&w->groups);
        rfi_groups_open(&w->groups, c);
    }
    RETURN_ON_ERROR(rfi_driver_input(worker, c, &w->groups.tar.random, error));
    rfi_groups_move(&w->groups, offset, sample_end(x, number, index));

    const rf_status status = read_sample(w, &w->groups, sample, error);
    if (status != RF_END)
        return status;
    return rf_error_set(error, RF_ERR_FORMAT, "%s: the sample at byte %" PRIu64 " is no longer there", c->file->name,
                        offset);
}

static group_reader *groups_of(driver_reader *reader)
{
    return &((tar_part_reader *)reader)->groups;
}

static rf_status start(driver_reader *reader, rf_error *error)
{
    (void)error;
    rfi_groups_open(groups_of(reader), reader->part->content);
    rfi_groups_move(groups_of(reader), reader->place.offset, reader->end);
    groups_of(reader)->tar.input.handle.sparse = reader_is_sparse(reader);
    return RF_OK;
}

static void stop(driver_reader *reader)
{
    rfi_groups_close(groups_of(reader));
}

static rf_status next(driver_reader *reader, rf_sample *sample, rf_error *error)
{
    return read_sample((tar_worker *)reader->worker, groups_of(reader), sample, error);
}

static record_place where(const driver_reader *reader)
{
    return (record_place){.offset = groups_place(&((const tar_part_reader *)reader)->groups)};
}

static rf_status pass(driver_reader *reader, rf_error *error)
{
    return rfi_groups_pass(groups_of(reader), error);
}

/* Only the index tells where a sample begins. */
static bool can_slice(const driver_source *source, const file_part *part)
{
    return source->index.count > 0 && content_is_seekable(part->content);
}

const record_ops rfi_webdataset_ops = {.worker_size = sizeof(tar_worker),
                                       .reader_size = sizeof(tar_part_reader),
                                       .cursor_v1 = CURSOR_V1_TAR,
                                       .open_worker = open_worker,
                                       .close_worker = close_worker,
                                       .free_buffers = free_buffers,
                                       .get = get,
                                       .add_ranges = rfi_tar_add_ranges,
                                       .add_slice_ranges = rfi_tar_add_slice_ranges,
                                       .start = start,
                                       .stop = stop,
                                       .next = next,
                                       .where = where,
                                       .pass = pass,
                                       .can_slice = can_slice,
                                       .align_cut = rfi_align_cut_to_entry};
