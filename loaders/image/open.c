/* The format whose every file is one sample. It delivers the files' bytes, and the stage decodes them. */
#include <inttypes.h>
#include <string.h>

#include "../driver/driver.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/utf8.h"
#include "folder.h"
#include "stages/image/decode.h"
#include "stages/image/stage.h"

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
    driver_source base; /* its parts are ranges of the files */
    class_table classes;
    field_content fields[CONTENTS];
    rf_field declared[CONTENTS];
    uint64_t max_record_bytes;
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
    const char *name = p->base.data.list.files[index].name;
    const field_content what = p->fields[field];
    const char *text = what == CLASS ? p->classes.names[p->classes.labels[index]] : name;

    if (what == IMAGE)
        return write_image(p, &p->base.data.contents[index], sample, field);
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
    const image_files *p = (const image_files *)worker->source;

    (void)error;
    for (size_t field = 0; field < p->base.field_count; field++)
        RETURN_ON_ERROR(write_field(p, index, sample, field));
    return RF_OK;
}

/* The files are sorted by class, so a part that is to be shuffled takes its own from all over the list. */
static rf_status next(driver_reader *r, rf_sample *sample, rf_error *error)
{
    const part_list *parts = &r->worker->source->parts;
    uint64_t index = r->place.offset;

    if (index == r->end)
        return RF_END;
    if (r->shuffle)
        index = (uint64_t)(r->part - parts->at) + (index - r->part->begin) * parts->count;
    r->place.offset++;
    return get(r->worker, index, sample, error);
}

/* Which files a part has depends on the shuffle, so each is taken to be of the mean size. */
static uint64_t part_bytes(const driver_source *source, const file_part *part)
{
    return part->length * source->least_slice_bytes;
}

static const record_ops ops = {.reader_size = sizeof(driver_reader),
                               .cursor_v1 = CURSOR_V1_IMAGES,
                               .get = get,
                               .next = next,
                               .part_bytes = part_bytes};

static void add_field(image_files *p, field_content what)
{
    p->fields[p->base.field_count++] = what;
}

static bool has_field(const image_files *p, field_content what)
{
    for (size_t i = 0; i < p->base.field_count; i++)
        if (p->fields[i] == what)
            return true;
    return false;
}

static rf_status choose_field(image_files *p, const open_request *r, const char *name, rf_error *error)
{
    name_list known = {0};

    for (field_content what = IMAGE; what < PLACE; what++) {
        if (strcmp(name, offered[what].name) == 0) {
            add_field(p, what);
            return RF_OK;
        }
        rfi_name_list_add(&known, offered[what].name);
    }
    return rfi_refuse_field(rfi_name_shown(r->paths[0]).text, name, &known, error);
}

static rf_status choose_fields(image_files *p, const open_request *r, rf_error *error)
{
    const cJSON *classes = option_value(r->options, &options[CLASSES]);

    for (const cJSON *name = r->fields ? r->fields->child : NULL; name; name = name->next)
        RETURN_ON_ERROR(choose_field(p, r, name->valuestring, error));
    if (!r->fields || has_field(p, LABEL) || has_field(p, CLASS))
        RETURN_ON_ERROR(rfi_classes_assign(&p->classes, &p->base.data.list, r, classes, error));
    if (!r->fields) {
        add_field(p, IMAGE);
        if (classes || p->classes.nested || p->classes.count > 1)
            add_field(p, LABEL);
        else
            rfi_classes_free(&p->classes);
    }
    if (has_field(p, IMAGE) && rfi_images_asked_for(r, true))
        add_field(p, PLACE);
    for (size_t i = 0; i < p->base.field_count; i++) {
        p->declared[i] = offered[p->fields[i]];
        if (p->fields[i] == LABEL)
            p->declared[i].classes = (const char *const *)p->classes.names;
    }
    p->base.fields = p->declared;
    return RF_OK;
}

static rf_status prepare(driver_source *base, open_request *r, rf_error *error)
{
    image_files *p = (image_files *)base;
    const file_list *list = &base->data.list;
    uint64_t labels = 0;

    p->max_record_bytes = option_count(r->options, &options[MAX_RECORD_BYTES]);
    RETURN_ON_ERROR(choose_fields(p, r, error));
    for (size_t i = 0; i < list->count; i++) {
        if (p->classes.labels)
            labels = hash_pair(labels, p->classes.labels[i]);
        rfi_request_count(r, i, 1);
    }

    /* An image that moves to another class may keep its place in the order, so the fingerprint has the labels too. */
    rfi_driver_extend_fingerprint(base, labels);
    base->length = list->count;
    base->least_slice_bytes = divide_up(list->size, max_u64(list->count, 1));
    if (!r->iterable)
        return RF_OK;

    const uint64_t parts = list->has_pipe ? 1 : min_u64(list->count, parts_for(list->size));
    return rfi_parts_add_rows(&base->parts, NULL, list->count, parts, error);
}

static void free_own(driver_source *base)
{
    rfi_classes_free(&((image_files *)base)->classes);
}

static const source_type type = {sizeof(image_files), &ops, free_own};
static const stage *const stages[] = {&rfi_stage_images, NULL};

const format rfi_format_images = {.name = "pictures",
                                  .endings = rfi_image_endings,
                                  .options = options,
                                  .stages = stages,
                                  .find = rfi_images_find,
                                  .recognise = rfi_image_recognise,
                                  .type = &type,
                                  .prepare = prepare};
