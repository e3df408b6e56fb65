/* The format whose every file is one sample. It delivers the files' bytes, and the stage decodes them. */
#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/utf8.h"
#include "folder.h"
#include "stages/image/decode.h"
#include "stages/image/stage.h"

enum { CURSOR_VERSION = 1 };
enum { CLASSES, MAX_RECORD_BYTES };

static const option options[] = {
    [CLASSES] = {.name = "classes", .type = OPTION_NAMES},
    [MAX_RECORD_BYTES] = {"max_record_bytes", OPTION_COUNT, .least = 1, .most = 2047 * MIB, .fallback = 256 * MIB},
    {0},
};

typedef enum { IMAGE, LABEL, CLASS, PATH, PLACE, CONTENTS } field_content;

static const rf_field offered[CONTENTS] = {
    [IMAGE] = {.name = "image", .dtype = RF_BYTES},
    [LABEL] = {.name = "label", .dtype = RF_INT64},
    [CLASS] = {.name = "class", .dtype = RF_TEXT},
    [PATH] = {.name = "path", .dtype = RF_TEXT},
    [PLACE] = {.name = IMAGE_PLACE_FIELD, .dtype = RF_BYTES},
};

/* Workers only read it, so they share its pages however many files there are. */
typedef struct {
    dataset data;
    class_table classes;
    field_content fields[CONTENTS];
    size_t field_count;
    uint64_t max_record_bytes, part_count;
} image_files;

static rf_status refuse_size(const image_files *p, const content *c, rf_sample *sample)
{
    return rf_sample_fail(sample, RF_ERR_SAMPLE,
                          "%s: the file is larger than %" PRIu64 " bytes; raise the option `max_record_bytes`",
                          c->file->name, p->max_record_bytes);
}

/* Asking for a byte more than there should be finds the end, also of a pipe or of a compressed file. */
static rf_status write_image(const image_files *p, const content *c, rf_sample *sample, size_t field)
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
    rfi_input_close(&in);
    if (status == RF_END)
        return rf_sample_resize(sample, field, size) ? RF_OK : RF_ERR_MEMORY;
    return status == RF_OK ? refuse_size(p, c, sample) : rf_sample_fail(sample, status, "%s", error.message);
}

static rf_status write_field(const image_files *p, uint64_t index, rf_sample *sample, size_t field)
{
    const char *name = p->data.list.files[index].name;
    const field_content what = p->fields[field];
    const char *text = what == CLASS ? p->classes.names[p->classes.labels[index]] : name;

    if (what == IMAGE)
        return write_image(p, &p->data.contents[index], sample, field);
    if (what == LABEL)
        return rf_sample_write(sample, field, &(int64_t){p->classes.labels[index]}, sizeof(int64_t));
    if (what != PLACE && !utf8_is_valid(text, strlen(text)))
        return rf_sample_fail(sample, RF_ERR_SAMPLE,
                              "%s: the name is not UTF-8; rename it, or leave out the field `%s`", name,
                              offered[what].name);
    return rf_sample_write(sample, field, text, strlen(text));
}

static rf_status get(void *context, uint64_t index, rf_sample *sample)
{
    const image_files *p = context;
    rf_status status = RF_OK;

    for (size_t field = 0; status == RF_OK && field < p->field_count; field++)
        status = write_field(p, index, sample, field);
    return status;
}

/* Stored in saved states, little-endian. */
typedef struct {
    uint64_t version, done;
} image_cursor;

typedef struct {
    image_files *files;
    uint64_t first, stride, count, done;
    image_cursor cursor;
} image_iterator;

/* The files are sorted by class, so a part that is to be shuffled takes its own from all over the list. */
static rf_status open_part(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    image_files *p = context;
    const uint64_t total = p->data.list.count, begin = part_begin(total, p->part_count, shard->part);
    image_iterator *it = malloc(sizeof *it);

    if (!it)
        return rfi_error_no_memory(error);
    *it = (image_iterator){.files = p,
                           .first = shard->shuffle ? shard->part : begin,
                           .stride = shard->shuffle ? p->part_count : 1,
                           .count = part_begin(total, p->part_count, shard->part + 1) - begin};
    *iterator = it;
    return RF_OK;
}

static rf_status next(void *iterator, rf_sample *sample)
{
    image_iterator *it = iterator;

    return it->done < it->count ? get(it->files, it->first + it->done++ * it->stride, sample) : RF_END;
}

static rf_status tell(void *iterator, const void **cursor, size_t *size, rf_error *error)
{
    image_iterator *it = iterator;

    (void)error;
    it->cursor = (image_cursor){htole64(CURSOR_VERSION), htole64(it->done)};
    *cursor = &it->cursor;
    *size = sizeof it->cursor;
    return RF_OK;
}

static rf_status seek(void *iterator, const void *cursor, size_t size, rf_error *error)
{
    image_iterator *it = iterator;
    image_cursor saved = {0};

    if (size == sizeof saved)
        memcpy(&saved, cursor, size);
    if (le64toh(saved.version) != CURSOR_VERSION || le64toh(saved.done) > it->count)
        return rf_error_set(error, RF_ERR_STATE, "the saved place is not one among these pictures");
    it->done = le64toh(saved.done);
    return RF_OK;
}

static void destroy(void *context)
{
    image_files *p = context;

    rfi_dataset_free(&p->data);
    rfi_classes_free(&p->classes);
    free(p);
}

static bool has_field(const image_files *p, field_content what)
{
    for (size_t i = 0; i < p->field_count; i++)
        if (p->fields[i] == what)
            return true;
    return false;
}

static rf_status choose_field(image_files *p, const open_request *r, const char *name, rf_error *error)
{
    name_list known = {0};

    for (field_content what = IMAGE; what < PLACE; what++) {
        if (strcmp(name, offered[what].name) == 0) {
            p->fields[p->field_count++] = what;
            return RF_OK;
        }
        rfi_name_list_add(&known, offered[what].name);
    }
    return rfi_refuse_field(rfi_name_shown(r->paths[0]).text, name, &known, error);
}

static rf_status choose_fields(image_files *p, const open_request *r, rf_error *error)
{
    const cJSON *classes = option_value(r->options, &options[CLASSES]);
    rf_status status = RF_OK;

    for (const cJSON *name = r->fields ? r->fields->child : NULL; status == RF_OK && name; name = name->next)
        status = choose_field(p, r, name->valuestring, error);
    if (status == RF_OK && (!r->fields || has_field(p, LABEL) || has_field(p, CLASS)))
        status = rfi_classes_assign(&p->classes, r, classes, error);
    if (status != RF_OK)
        return status;
    if (!r->fields) {
        p->fields[p->field_count++] = IMAGE;
        if (classes || p->classes.nested || p->classes.count > 1)
            p->fields[p->field_count++] = LABEL;
        else
            rfi_classes_free(&p->classes);
    }
    if (has_field(p, IMAGE) && rfi_images_asked_for(r, true))
        p->fields[p->field_count++] = PLACE;
    return RF_OK;
}

static rf_source *publish_parts(image_files *p, open_request *r, rf_iterable_spec *spec, rf_error *error)
{
    const uint64_t total = p->data.list.count;
    const bool once = p->data.list.has_pipe;

    spec->parts = p->part_count = once ? 1 : min_u64(total, parts_for(p->data.list.size));
    spec->open = open_part;
    spec->next = next;
    spec->close = free;
    spec->tell = once ? NULL : tell;
    spec->seek = once ? NULL : seek;

    file_part *parts = calloc(p->part_count, sizeof *parts);
    if (!parts) {
        rfi_error_no_memory(error);
        return NULL;
    }
    for (uint64_t i = 0; i < p->part_count; i++) {
        const uint64_t begin = part_begin(total, p->part_count, i), end = part_begin(total, p->part_count, i + 1);
        parts[i] = (file_part){.begin = begin, .end = end, .length = end - begin};
    }

    rf_source *published = rfi_request_publish(r, spec, parts, error);
    free(parts);
    return published;
}

/* An image that moves to another class may keep its place in the order, so the fingerprint has the labels too. */
static rf_source *publish(image_files *p, open_request *r, rf_error *error)
{
    rf_field fields[CONTENTS];
    char fingerprint[sizeof p->data.fingerprint + 20];
    uint64_t labels = 0;

    for (size_t i = 0; i < p->field_count; i++) {
        fields[i] = offered[p->fields[i]];
        if (p->fields[i] == LABEL)
            fields[i].classes = (const char *const *)p->classes.names;
    }
    for (size_t i = 0; i < p->data.list.count; i++) {
        labels = p->classes.labels ? hash_pair(labels, p->classes.labels[i]) : 0;
        rfi_request_count(r, i, 1);
    }
    snprintf(fingerprint, sizeof fingerprint, "%s-%016" PRIx64, p->data.fingerprint, labels);
    if (r->iterable)
        return publish_parts(p, r,
                             &(rf_iterable_spec){sizeof(rf_iterable_spec), fields, p->field_count, p,
                                                 .destroy = destroy, .fingerprint = fingerprint},
                             error);
    return rf_source_from_map(&(rf_map_spec){sizeof(rf_map_spec), fields, p->field_count, p, p->data.list.count,
                                             .get = get, .destroy = destroy, .fingerprint = fingerprint},
                              error);
}

static rf_source *open_images(open_request *r, rf_error *error)
{
    image_files *p = calloc(1, sizeof *p);
    rf_source *published = NULL;

    if (!p) {
        rfi_error_no_memory(error);
        return NULL;
    }
    p->max_record_bytes = option_count(r->options, &options[MAX_RECORD_BYTES]);
    if (choose_fields(p, r, error) == RF_OK) {
        p->data = request_take_data(r);
        published = publish(p, r, error);
    }
    if (!published)
        destroy(p);
    return published;
}

static const stage *const stages[] = {&rfi_stage_images, NULL};

const format rfi_format_images = {.name = "pictures",
                                  .endings = rfi_image_endings,
                                  .options = options,
                                  .stages = stages,
                                  .has_map_mode = true,
                                  .find = rfi_images_find,
                                  .recognise = rfi_image_recognise,
                                  .open = open_images};
