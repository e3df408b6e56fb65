/* Reading the samples of a WebDataset, in a worker. */
#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/utf8.h"
#include "webdataset.h"

enum { CURSOR_VERSION = 1 };
enum { KEY_SHOWN = 300 };

typedef struct {
    const tar_source *source;
    member_decoder decoder;
    group_reader groups; /* map-style: on the file of the last sample */
} tar_worker;

/* Stored in saved states, little-endian. */
typedef struct {
    uint64_t version, offset;
} tar_cursor;

typedef struct {
    tar_worker *worker;
    group_reader groups;
    tar_cursor cursor;
} tar_iterator;

static const char *file_name(const group_reader *g)
{
    return g->tar.input.content.file->name;
}

static void describe_place(const group_reader *g, char *text, size_t size)
{
    snprintf(text, size, "%s: sample %.*s at byte %" PRIu64, file_name(g), (int)min_u64(g->key.size, KEY_SHOWN),
             (const char *)g->key.data, g->offset);
}

/* `seen` has a flag for each route, and `ranks` that of the member in each field, or 0. */
static rf_status take_member(tar_worker *w, group_reader *g, bool *seen, uint16_t *ranks, rf_sample *sample,
                             rf_error *error)
{
    const sample_layout *l = &w->source->layout;
    const route *r = rfi_sample_layout_route(l, g->extension);

    if (!r && !l->chosen)
        return rf_error_set(error, RF_ERR_SAMPLE,
                            "the first samples have no such field; name the fields with the option `fields`, or add it "
                            "with `types`");
    if (!r)
        return RF_OK;
    if (seen[r - l->routes])
        return rf_error_set(error, RF_ERR_SAMPLE, "the sample has it twice");
    seen[r - l->routes] = true;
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
    char place[sizeof error->message / 2];
    rf_status status;

    if (l->plans[field].origin == OF_MEMBER) {
        if (!l->fields[field].nullable)
            return rf_error_set(error, RF_ERR_SAMPLE,
                                "it has no member `%s`; to get a null for that, set the option nullable=true",
                                l->fields[field].name);
        status = rf_sample_set_null(sample, field);
    } else if (l->plans[field].origin == OF_PLACE) {
        describe_place(g, place, sizeof place);
        status = rf_sample_write(sample, field, place, strlen(place));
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

/* After a bad member the others are still passed, so that the next sample begins where it should. */
static rf_status fill_sample(tar_worker *w, group_reader *g, rf_sample *sample, rf_error *error)
{
    const sample_layout *l = &w->source->layout;
    rf_status outcome = RF_OK, status;
    uint16_t ranks[MOST_FIELDS];
    bool seen[MOST_FIELDS];

    memset(ranks, 0, l->count * sizeof *ranks);
    memset(seen, 0, l->route_count * sizeof *seen);
    while ((status = rfi_groups_member(g, error)) == RF_OK) {
        if (outcome != RF_OK || (outcome = take_member(w, g, seen, ranks, sample, error)) == RF_OK)
            continue;
        if (outcome != RF_ERR_SAMPLE)
            return outcome;
        rfi_error_prefix(error, "member `%.*s`", KEY_SHOWN, g->extension);
    }
    for (size_t i = 0; outcome == RF_OK && status == RF_END && i < l->count; i++)
        outcome = ranks[i] ? RF_OK : finish_field(l, i, g, sample, error);
    return status == RF_END ? outcome : status;
}

static rf_status read_sample(tar_worker *w, group_reader *g, rf_sample *sample)
{
    rf_error error; /* not zeroed: it is large, and this runs for every sample */
    char place[sizeof error.message / 2];
    rf_status status = rfi_groups_next(g, &error);

    if (status == RF_OK)
        status = fill_sample(w, g, sample, &error);
    if (status != RF_ERR_SAMPLE)
        return status >= 0 ? status : rf_sample_fail(sample, status, "%s", error.message);
    describe_place(g, place, sizeof place);
    return rf_sample_fail(sample, status, "%s: %s", place, error.message);
}

static rf_status open_worker(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    const tar_source *source = context;
    tar_worker *w = malloc(sizeof *w);

    (void)worker;
    if (!w)
        return rfi_error_no_memory(error);
    *w = (tar_worker){.source = source, .decoder = {.max_bytes = source->max_record_bytes}};
    rfi_groups_open(&w->groups, source->data.contents, true);
    *state = w;
    return RF_OK;
}

static void close_worker(void *state)
{
    tar_worker *w = state;

    rfi_member_decoder_free(&w->decoder);
    rfi_groups_close(&w->groups);
    free(w);
}

static rf_status get(void *state, uint64_t index, rf_sample *sample)
{
    tar_worker *w = state;
    const offset_index *x = &w->source->index;
    const uint64_t *offsets = x->entries;
    const size_t number = index_file_of(x, index);
    const content *c = &w->source->data.contents[number];

    if (c->file != w->groups.tar.input.content.file) {
        rfi_groups_close(&w->groups);
        rfi_groups_open(&w->groups, c, true);
    }
    rfi_groups_move(&w->groups, offsets[index], index + 1 < x->starts[number + 1] ? offsets[index + 1] : RF_UNLIMITED);

    const rf_status status = read_sample(w, &w->groups, sample);
    if (status != RF_END)
        return status;
    return rf_sample_fail(sample, RF_ERR_FORMAT, "%s: the sample at byte %" PRIu64 " is no longer there", c->file->name,
                          offsets[index]);
}

void rfi_webdataset_set_map(rf_map_spec *spec)
{
    spec->worker_open = open_worker;
    spec->worker_close = close_worker;
    spec->get = get;
}

static rf_status open_part(void *state, const rf_shard *shard, void **iterator, rf_error *error)
{
    tar_worker *w = state;
    const file_part *part = &w->source->parts.at[shard->part];
    tar_iterator *it = malloc(sizeof *it);

    if (!it)
        return rfi_error_no_memory(error);
    it->worker = w;
    rfi_groups_open(&it->groups, part->content, false);
    rfi_groups_move(&it->groups, part->begin, part->end);
    *iterator = it;
    return RF_OK;
}

static void close_part(void *iterator)
{
    tar_iterator *it = iterator;

    rfi_groups_close(&it->groups);
    free(it);
}

static rf_status next(void *iterator, rf_sample *sample)
{
    tar_iterator *it = iterator;

    return read_sample(it->worker, &it->groups, sample);
}

static rf_status tell(void *iterator, const void **cursor, size_t *size, rf_error *error)
{
    tar_iterator *it = iterator;

    (void)error;
    it->cursor = (tar_cursor){htole64(CURSOR_VERSION), htole64(groups_place(&it->groups))};
    *cursor = &it->cursor;
    *size = sizeof it->cursor;
    return RF_OK;
}

static rf_status seek(void *iterator, const void *cursor, size_t size, rf_error *error)
{
    group_reader *g = &((tar_iterator *)iterator)->groups;
    tar_cursor saved = {0};

    if (size == sizeof saved)
        memcpy(&saved, cursor, size);

    const uint64_t offset = le64toh(saved.offset);
    if (le64toh(saved.version) != CURSOR_VERSION || offset < groups_place(g) || offset > g->tar.end ||
        (offset != RF_UNLIMITED && (offset % TAR_BLOCK || offset > content_size(&g->tar.input.content))))
        return rf_error_set(error, RF_ERR_STATE, "%s: the saved place is not one in this file", file_name(g));
    rfi_groups_move(g, offset, g->tar.end);
    return RF_OK;
}

void rfi_webdataset_set_iterable(rf_iterable_spec *spec)
{
    const tar_source *source = spec->context;

    spec->worker_open = open_worker;
    spec->worker_close = close_worker;
    spec->open = open_part;
    spec->next = next;
    spec->close = close_part;
    spec->tell = source->data.list.has_pipe ? NULL : tell;
    spec->seek = source->data.list.has_pipe ? NULL : seek;
}
