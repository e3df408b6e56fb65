/* The source of a folder's files. It delivers their bytes, and stages decode them. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "arrays.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/hint_window.h"
#include "base/utf8.h"
#include "folder.h"
#include "stages/image/stage.h"
#include "text.h"

static const rf_field offered[FOLDER_FIELDS] = {
    [CONTENT] = {.dtype = RF_BYTES},
    [LABEL] = {.name = "label", .dtype = RF_INT64},
    [CLASS] = {.name = "class", .dtype = RF_TEXT},
    [PATH] = {.name = "path", .dtype = RF_TEXT},
    [PLACE] = {.name = IMAGE_PLACE_FIELD, .dtype = RF_BYTES},
};

/* What a reader of a stream has under way: this many files, or fewer if they are large. */
enum { MOST_FILES_AHEAD = 64 };
#define MOST_BYTES_AHEAD (8 * MIB)

typedef struct {
    driver_reader base;
    hint_window hints;
} folder_reader;

/* ---- Reading --------------------------------------------------------------------------------------------------- */

static rf_status refuse_size(const folder_source *p, const content *c, rf_sample *sample)
{
    return rf_sample_fail(sample, RF_ERR_SAMPLE,
                          "%s: the file is larger than %" PRIu64 " bytes; raise the option `max_record_bytes`",
                          c->file->name, p->max_record_bytes);
}

/* Asking for a byte more than there should be finds the end, also of a pipe or of a compressed file. */
static rf_status write_bytes(const folder_source *p, const content *c, rf_sample *sample, size_t field)
{
    uint64_t room = content_is_seekable(c) ? content_size(c) : min_u64(64 * KIB, p->max_record_bytes);
    rf_status status = RF_OK;
    input in = input_of(c);
    rf_error error;

    for (size_t got; status == RF_OK && max_u64(room, in.position) <= p->max_record_bytes;) {
        unsigned char *data = rf_sample_resize(sample, field, room + 1);

        status = data ? rfi_input_read(&in, data + in.position, room + 1 - in.position, &got, &error)
                      : rfi_error_no_memory(&error);
        room = min_u64(2 * room, p->max_record_bytes);
    }

    const uint64_t size = in.position;
    if (in.misencoded)
        status = RF_ERR_SAMPLE;
    rfi_input_close(&in);
    if (status == RF_END)
        return rf_sample_resize(sample, field, size) ? RF_OK : RF_ERR_MEMORY;
    return status == RF_OK ? refuse_size(p, c, sample) : rf_sample_fail(sample, status, "%s", error.message);
}

static rf_status write_text(const folder_source *p, const content *c, rf_sample *sample, size_t field)
{
    content text;
    rf_error error;

    if (rfi_texts_content_of(c, p->encoding, &text, &error) != RF_OK)
        return rf_sample_fail(sample, error.status, "%s", error.message);
    RETURN_ON_ERROR(write_bytes(p, &text, sample, field));
    return rfi_texts_finish(c->file, sample, field);
}

static rf_status write_content(const folder_source *p, const content *c, rf_sample *sample, size_t field)
{
    if (p->kind == &rfi_folder_texts)
        return write_text(p, c, sample, field);
    if (p->kind != &rfi_folder_arrays)
        return write_bytes(p, c, sample, field);
    if (c->file->size > p->max_record_bytes)
        return refuse_size(p, c, sample);
    return rfi_arrays_write(c->file, &p->declared[field], sample, field);
}

static rf_status write_field(const folder_source *p, uint64_t index, rf_sample *sample, size_t field)
{
    const char *name = p->base.data.list.files[index].name;
    const folder_field what = p->fields[field];
    const char *text = what == CLASS ? p->classes.names[p->classes.labels[index]] : name;

    if (what == CONTENT)
        return write_content(p, &p->base.data.contents[index], sample, field);
    if (what == LABEL)
        return rf_sample_write(sample, field, &(int64_t){p->classes.labels[index]}, sizeof(int64_t));
    if (what != PLACE && !utf8_is_valid(text, strlen(text)))
        return rf_sample_fail(sample, RF_ERR_SAMPLE,
                              "%s: the name is not UTF-8; rename it, or leave out the field `%s`", name,
                              offered[what].name);
    return rf_sample_write(sample, field, text, strlen(text));
}

static rf_status get(driver_worker *worker, uint64_t index, rf_sample *sample, rf_error *error)
{
    const folder_source *p = (const folder_source *)worker->source;

    (void)error;
    for (size_t field = 0; field < p->base.field_count; field++)
        RETURN_ON_ERROR(write_field(p, index, sample, field));
    return RF_OK;
}

static bool has_field(const folder_source *p, folder_field what)
{
    for (size_t i = 0; i < p->base.field_count; i++)
        if (p->fields[i] == what)
            return true;
    return false;
}

static void add_file(const folder_source *p, uint64_t index, range_list *ranges)
{
    const file *f = &p->base.data.list.files[index];

    if (f->size <= p->max_record_bytes && has_field(p, CONTENT))
        rfi_range_list_add(ranges, f, 0, f->size);
}

static void add_ranges(driver_worker *worker, const uint64_t *indices, size_t count, range_list *ranges)
{
    for (size_t i = 0; i < count; i++)
        add_file((const folder_source *)worker->source, indices[i], ranges);
}

/* The files are sorted by class, so a part that is to be shuffled takes its own from all over the list. */
static uint64_t file_at(const driver_reader *r, uint64_t place)
{
    const part_list *parts = &r->worker->source->parts;

    if (!r->shuffle)
        return place;
    return (uint64_t)(r->part - parts->at) + (place - r->part->begin) * parts->count;
}

static void add_files(const driver_reader *r, uint64_t begin, uint64_t end, range_list *ranges)
{
    for (uint64_t place = begin; place < end; place++)
        add_file((const folder_source *)r->worker->source, file_at(r, place), ranges);
}

static uint64_t first_files(const driver_reader *r)
{
    return ((const folder_source *)r->worker->source)->files_ahead / 2;
}

/* Only the first files, since its reader keeps ahead of itself from there. */
static void add_slice_ranges(const driver_reader *r, range_list *ranges)
{
    add_files(r, r->place.offset, min_u64(r->end, r->place.offset + first_files(r)), ranges);
}

static uint64_t hint_files(void *reader, uint64_t begin, uint64_t end)
{
    const driver_reader *r = reader;

    add_files(r, begin, end, &r->worker->coming);
    return rfi_range_list_prefetch(&r->worker->coming);
}

static rf_status start(driver_reader *r, rf_error *error)
{
    (void)error;
    if (r->sliced)
        ((folder_reader *)r)->hints.hinted = r->begin + first_files(r);
    return RF_OK;
}

static rf_status next(driver_reader *r, rf_sample *sample, rf_error *error)
{
    const folder_source *p = (const folder_source *)r->worker->source;
    const hinted_sequence files = {
        .hint = hint_files, .context = r, .end = r->end, .depth = p->files_ahead, .remote = p->base.data.list.client};

    if (r->place.offset == r->end)
        return RF_END;
    hint_window_advance(&((folder_reader *)r)->hints, &files, r->place.offset);
    return get(r->worker, file_at(r, r->place.offset++), sample, error);
}

/* Which files a part has depends on the shuffle, so each is taken to be of the mean size. */
static uint64_t part_bytes(const driver_source *source, const file_part *part)
{
    return part->length * source->least_slice_bytes;
}

static const record_ops ops = {.reader_size = sizeof(folder_reader),
                               .cursor_v1 = CURSOR_V1_IMAGES,
                               .get = get,
                               .add_ranges = add_ranges,
                               .add_slice_ranges = add_slice_ranges,
                               .start = start,
                               .next = next,
                               .part_bytes = part_bytes};

/* ---- Opening --------------------------------------------------------------------------------------------------- */

static const char *name_of(const folder_source *p, folder_field what)
{
    return what == CONTENT ? p->kind->field : offered[what].name;
}

static void add_field(folder_source *p, folder_field what)
{
    p->fields[p->base.field_count++] = what;
}

static bool has_column(const folder_source *p, const char *name)
{
    return p->metadata.files && rfi_metadata_column(&p->metadata, name) != SIZE_MAX;
}

/* A column of the metadata takes the place of a field of its name, unless the user has asked for the folders' classes.
 */
static bool is_offered(const folder_source *p, folder_field what, const open_request *r)
{
    if (what == CONTENT || (what != PATH && option_value(r->options, &rfi_folder_options[FOLDER_CLASSES])))
        return true;
    return !has_column(p, name_of(p, what));
}

static rf_status choose_field(folder_source *p, const open_request *r, const char *name, rf_error *error)
{
    const schema *columns = &p->metadata.columns;
    name_list known = {0};

    for (folder_field what = CONTENT; what < PLACE; what++) {
        if (!is_offered(p, what, r))
            continue;
        if (strcmp(name, name_of(p, what)) == 0) {
            add_field(p, what);
            return RF_OK;
        }
        rfi_name_list_add(&known, name_of(p, what));
    }
    if (has_column(p, name))
        return RF_OK;
    for (size_t i = 0; p->metadata.files && i < columns->count; i++)
        rfi_name_list_add(&known, columns->fields[i].name);
    return rfi_refuse_field(rfi_name_shown(r->paths[0]).text, name, &known, error);
}

static rf_status choose_named_fields(folder_source *p, const class_request *classes, rf_error *error)
{
    for (const cJSON *name = classes->request->fields->child; name; name = name->next)
        RETURN_ON_ERROR(choose_field(p, classes->request, name->valuestring, error));
    if (has_field(p, LABEL) || has_field(p, CLASS))
        return rfi_classes_assign(&p->classes, classes, error);
    return RF_OK;
}

/* Images in a single class folder have a label, as in torchvision. */
static rf_status choose_default_fields(folder_source *p, class_request *classes, rf_error *error)
{
    const bool are_images = p->kind == &rfi_folder_images;
    const open_request *r = classes->request;

    classes->optional = p->metadata.files && !classes->chosen;
    RETURN_ON_ERROR(rfi_classes_assign(&p->classes, classes, error));

    const bool has_classes = classes->chosen || p->classes.count > 1 || (are_images && p->classes.nested);
    add_field(p, CONTENT);
    if (has_classes && is_offered(p, LABEL, r))
        add_field(p, LABEL);
    else
        rfi_classes_free(&p->classes);
    if ((p->kind == &rfi_folder_audio || p->kind == &rfi_folder_files) && is_offered(p, PATH, r))
        add_field(p, PATH);
    return RF_OK;
}

static rf_status declare_fields(folder_source *p, size_t sample_count, rf_error *error)
{
    p->base.fields = p->declared;
    for (size_t i = 0; i < p->base.field_count; i++) {
        rf_field *field = &p->declared[i];

        *field = offered[p->fields[i]];
        field->name = name_of(p, p->fields[i]);
        if (p->fields[i] == LABEL)
            field->classes = (const char *const *)p->classes.names;
        if (p->fields[i] == CONTENT && p->kind == &rfi_folder_texts)
            field->dtype = RF_TEXT;
        if (p->fields[i] == CONTENT && p->kind == &rfi_folder_arrays)
            RETURN_ON_ERROR(rfi_arrays_describe(p->base.data.contents, sample_count, field, error));
    }
    return RF_OK;
}

static rf_status choose_fields(folder_source *p, const open_request *r, const file_list *samples, rf_error *error)
{
    class_request classes = {.samples = samples,
                             .kind = p->kind,
                             .request = r,
                             .chosen = option_value(r->options, &rfi_folder_options[FOLDER_CLASSES])};

    if (r->fields)
        RETURN_ON_ERROR(choose_named_fields(p, &classes, error));
    else
        RETURN_ON_ERROR(choose_default_fields(p, &classes, error));
    p->is_decoded = p->kind == &rfi_folder_images && has_field(p, CONTENT) && rfi_images_asked_for(r, true);
    if (p->is_decoded || p->metadata.files)
        add_field(p, PLACE);
    return declare_fields(p, samples->count, error);
}

/* A manifest lists them last, as they were found, but does not mark them. */
static void count_listed_sidecars(dataset *d, const open_request *r)
{
    for (size_t i = d->list.count - 1; i > 0; i--) {
        const file *f = &d->list.files[i];

        if (!f->expected || !rfi_is_metadata_name(f->name) || !rfi_file_is_in_named_folder(f, r))
            return;
        d->sidecars++;
    }
}

static rf_status read_metadata(folder_source *p, const open_request *r, rf_error *error)
{
    const cJSON *given = option_value(r->options, &rfi_folder_options[FOLDER_METADATA]);
    const cJSON *first = r->fields ? r->fields->child : NULL;
    const bool wants_content_alone = first && !first->next && strcmp(first->valuestring, p->kind->field) == 0;

    if (given && !cJSON_IsBool(given) && !cJSON_IsObject(given))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the option `metadata` must be true, false, or an object of the table's own options");
    if (cJSON_IsFalse(given) || wants_content_alone)
        return RF_OK;
    if (p->base.data.sidecars)
        return rfi_metadata_read(&p->metadata, &p->base.data, r, given, error);
    if (!given)
        return RF_OK;
    return rf_error_set(
        error, RF_ERR_ARGUMENT,
        "%s: the option `metadata` is set, but no metadata.jsonl, .csv or .parquet lies among the files",
        rfi_name_shown(r->paths[0]).text);
}

/* A rank has many readers, and the cache must keep what each has asked for. */
static uint64_t count_files_ahead(const driver_source *base)
{
    enum { READERS = 16 };
    const uint64_t room = rfi_driver_most_ahead(base);
    const uint64_t most = room ? min_u64(room / READERS, MOST_BYTES_AHEAD) : MOST_BYTES_AHEAD;

    return clamp_u64(most / max_u64(base->least_slice_bytes, 1), 2, MOST_FILES_AHEAD);
}

rf_status rfi_folder_prepare(folder_source *p, const folder_kind *kind, open_request *r, rf_error *error)
{
    driver_source *base = &p->base;
    uint64_t labels = 0;

    count_listed_sidecars(&base->data, r);

    const file_list samples = dataset_samples(&base->data);
    p->kind = kind;
    p->max_record_bytes = option_count(r->options, &rfi_folder_options[FOLDER_MAX_RECORD_BYTES]);
    if (kind == &rfi_folder_texts)
        RETURN_ON_ERROR(rfi_texts_take_options(r, &p->encoding, error));
    RETURN_ON_ERROR(read_metadata(p, r, error));
    RETURN_ON_ERROR(choose_fields(p, r, &samples, error));
    for (size_t i = 0; p->classes.labels && i < samples.count; i++)
        labels = hash_pair(labels, p->classes.labels[i]);
    for (size_t i = 0; i < base->data.list.count; i++)
        rfi_request_count(r, i, i < samples.count);

    /* A file that moves to another class may keep its place in the order, so the fingerprint has the labels too. */
    rfi_driver_extend_fingerprint(base, labels);
    base->length = samples.count;
    base->least_slice_bytes = divide_up(samples.size, max_u64(samples.count, 1));
    if (!r->iterable)
        return RF_OK;
    p->files_ahead = count_files_ahead(base);

    const uint64_t parts = samples.has_pipe ? 1 : min_u64(samples.count, parts_for(samples.size));
    return rfi_parts_add_rows(&base->parts, NULL, samples.count, parts, error);
}

static void free_own(driver_source *base)
{
    folder_source *p = (folder_source *)base;

    rfi_classes_free(&p->classes);
    rfi_metadata_free(&p->metadata);
    free(p->encoding);
}

const source_type rfi_folder_type = {sizeof(folder_source), &ops, free_own};
