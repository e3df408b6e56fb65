/* Which fields are images, masks and boxes: as the user says, or else by their names and types. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/type.h"
#include "stages/image/augment.h"
#include "stages/image/names.h"
#include "stages/image/stage.h"
#include "stages/stages.h"

#define BYTES_ENDING ".bytes"

typedef struct {
    const rf_source *source;
    const augment_request *request;
    const rf_field *fields;
    size_t count;
    field_use *uses;
} choice;

static bool could_be_image(const choice *c, size_t i)
{
    const rf_field *f = &c->fields[i];

    if (c->uses[i].role != ROLE_PASS)
        return false;
    if (f->dtype == RF_BYTES)
        return true;
    return !c->request->path && f->dtype == RF_UINT8 && (f->ndim == 2 || f->ndim == 3);
}

static const char *option_for(const choice *c, field_role role)
{
    static const char *const names[] = {
        [ROLE_IMAGE] = "images", [ROLE_MASK] = "masks", [ROLE_BOXES] = "boxes", [ROLE_BOX_LABELS] = "box_labels"};

    return c->request->path && role == ROLE_IMAGE ? "decode" : names[role];
}

static name_list list_candidates(const choice *c)
{
    name_list known = {0};

    for (size_t i = 0; i < c->count; i++)
        if (could_be_image(c, i))
            rfi_name_list_add(&known, c->fields[i].name);
    if (!*known.text)
        rfi_name_list_add(&known, "none");
    return known;
}

static void assign(const choice *c, const media_field *media, size_t name_size, field_role role)
{
    field_use *use = &c->uses[media->index];

    use->role = role;
    use->name_size = name_size;
    if (media->path_index != SIZE_MAX) {
        use->place = use->own_path = media->path_index;
        c->uses[media->path_index].role = ROLE_DROP;
    }
}

static rf_status assign_named(const choice *c, const char *name, field_role role, rf_error *error)
{
    media_field media;
    const rf_status found = rfi_stage_find_media(c->source, name, &media, error);

    if (c->request->path && (found != RF_OK || c->fields[media.index].dtype != RF_BYTES))
        return rf_error_set(error, RF_ERR_ARGUMENT, "the option `%s` names `%s`, but the fields of bytes are: %s",
                            option_for(c, role), name, list_candidates(c).text);
    RETURN_ON_ERROR(found);

    field_use *use = &c->uses[media.index];
    if (use->role == ROLE_MASK && role == ROLE_BOX_LABELS)
        use->per_box = true;
    else if (use->role == ROLE_PASS || use->role == role)
        assign(c, &media, strlen(name), role);
    else if (!c->request->path) /* `decode` may name a mask too */
        return rf_error_set(error, RF_ERR_ARGUMENT, "the option `%s` names `%s`, which already has another use",
                            option_for(c, role), name);
    return RF_OK;
}

static rf_status assign_all(const choice *c, const cJSON *names, field_role role, rf_error *error)
{
    if (!names)
        return RF_OK;
    if (cJSON_IsString(names))
        return assign_named(c, names->valuestring, role, error);
    if (!cJSON_IsArray(names))
        return rfi_stage_refuse_option(option_for(c, role), "a field's name or a list of them", names, error);
    for (const cJSON *name = names->child; name; name = name->next) {
        if (!cJSON_IsString(name))
            return rfi_stage_refuse_option(option_for(c, role), "a field's name or a list of them", names, error);
        RETURN_ON_ERROR(assign_named(c, name->valuestring, role, error));
    }
    return RF_OK;
}

static size_t count_role(const choice *c, field_role role, size_t *last)
{
    size_t count = 0;

    for (size_t i = 0; i < c->count; i++) {
        if (c->uses[i].role == role) {
            *last = i;
            count++;
        }
    }
    return count;
}

/* open() keeps the fields as they are. The stage gives Hugging Face's `image.bytes` the name of its column. */
static rf_status assign_guessed(const choice *c, size_t i, rf_error *error)
{
    const char *name = c->fields[i].name;
    const char *ending = strrchr(name, '.');
    media_field pair;

    assign(c, &(media_field){i, SIZE_MAX}, strlen(name), ROLE_IMAGE);
    if (!ending || strcmp(ending, BYTES_ENDING) != 0)
        return RF_OK;

    char *stem = strndup(name, (size_t)(ending - name));
    if (!stem)
        return rfi_error_no_memory(error);

    const bool is_pair = rfi_stage_find_media(c->source, stem, &pair, NULL) == RF_OK && pair.index == i;
    free(stem);
    if (is_pair && !c->request->path)
        assign(c, &pair, (size_t)(ending - name), ROLE_IMAGE);
    else if (is_pair)
        c->uses[i].own_path = pair.path_index;
    return RF_OK;
}

static bool is_image_of_floats(const choice *c, size_t i)
{
    return dtype_is_float(c->fields[i].dtype) && c->fields[i].ndim > 1;
}

static rf_status refuse_guess(const choice *c, rf_error *error)
{
    if (c->request->path)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the options are for images, but no field is known to hold any; name it with `decode`. "
                            "The fields of bytes are: %s",
                            list_candidates(c).text);
    for (size_t i = 0; i < c->count; i++)
        if (c->uses[i].role == ROLE_PASS && (rfi_is_named_as_image(c->fields[i].name) || is_image_of_floats(c, i)))
            return assign_named(c, c->fields[i].name, ROLE_IMAGE, error); /* the plan says what is wrong with it */
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "no field is known to hold images; name it with `images`. Those of bytes, or of uint8 with a "
                        "height and a width, are: %s",
                        list_candidates(c).text);
}

/* The fields that are named as images are, or else the only one that could be. */
static rf_status guess_images(const choice *c, rf_error *error)
{
    size_t candidates = 0, last = 0;

    for (size_t i = 0; i < c->count; i++) {
        if (!could_be_image(c, i))
            continue;
        candidates++;
        last = i;
        if (rfi_is_named_as_image(c->fields[i].name))
            RETURN_ON_ERROR(assign_guessed(c, i, error));
    }
    if (count_role(c, ROLE_IMAGE, &last))
        return RF_OK;
    if (candidates == 1)
        return assign_guessed(c, last, error);
    if (candidates == 0 && count_role(c, ROLE_MASK, &last))
        return RF_OK;
    return refuse_guess(c, error);
}

static void mark_unsure(const choice *c)
{
    const char *path = c->request->path;

    for (size_t i = 0; i < c->count; i++) {
        c->uses[i].unsure =
            c->uses[i].role == ROLE_IMAGE || (c->uses[i].role == ROLE_PASS && c->fields[i].json && !path);
        c->uses[i].named_as_mask =
            rfi_name_suggests(c->fields[i].name, NAMES_MASKS) || (path && rfi_is_folder_of_masks(path));
    }
}

/* As "objects.bbox" and "objects.id" are. */
static bool are_siblings(const char *a, const char *b)
{
    const char *dot = strrchr(a, '.');

    return dot && strncmp(a, b, (size_t)(dot - a) + 1) == 0;
}

/* How many boxes a sample has: RF_VARIABLE, or 0 for a lone one. */
static int64_t count_of_boxes(const rf_field *boxes)
{
    if (boxes->json)
        return RF_VARIABLE;
    return boxes->ndim == 2 ? boxes->shape[0] : 0;
}

/* Once the user has listed the labels, only those are added that cannot be anything else. */
static rf_status guess_box_labels(const choice *c, const rf_field *boxes, rf_error *error)
{
    const bool listed = c->request->box_labels != NULL;

    for (size_t i = 0; i < c->count; i++) {
        const rf_field *f = &c->fields[i];
        const bool sure = rfi_name_suggests(f->name, NAMES_BOX_MEASURES) || are_siblings(boxes->name, f->name);
        const bool named = sure || (!listed && rfi_name_suggests(f->name, NAMES_LABELS));
        const bool as_long = f->json || (f->ndim > 0 && f->shape[0] == count_of_boxes(boxes));
        const bool may_vary = f->ndim > 0 && (f->shape[0] == RF_VARIABLE || count_of_boxes(boxes) == RF_VARIABLE);

        if (c->uses[i].role != ROLE_PASS)
            continue;
        if (named && (as_long || may_vary))
            c->uses[i].role = ROLE_BOX_LABELS;
        else if (as_long && !listed)
            return rf_error_set(error, RF_ERR_ARGUMENT,
                                "the field `%s` may have a value for each box, to be dropped with it; list the fields "
                                "that have in `box_labels`, which may be []",
                                f->name);
    }
    return RF_OK;
}

static bool is_stack_of_instances(const rf_field *f, const rf_field *boxes)
{
    /* A mask that open() would decode still has 3 channels here. */
    if (f->ndim != 3 || f->shape[2] == 1 || f->shape[2] == 3)
        return false;
    return f->shape[0] == RF_VARIABLE || (f->shape[0] > 1 && f->shape[0] == count_of_boxes(boxes));
}

static rf_status choose_box_labels(const choice *c, rf_error *error)
{
    size_t boxes = 0;
    const size_t count = count_role(c, ROLE_BOXES, &boxes);

    if (count > 1)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the option `boxes` can name only one field; join them first");
    if (count == 0 && c->request->box_labels)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the option `box_labels` needs `boxes`");
    if (count == 0)
        return RF_OK;

    if (cJSON_IsArray(c->request->box_labels) && !c->request->box_labels->child)
        return RF_OK;

    /* As in torchvision, instance masks go with their boxes without being listed. */
    for (size_t i = 0; i < c->count; i++)
        c->uses[i].per_box = c->uses[i].role == ROLE_MASK && is_stack_of_instances(&c->fields[i], &c->fields[boxes]);
    RETURN_ON_ERROR(assign_all(c, c->request->box_labels, ROLE_BOX_LABELS, error));
    return guess_box_labels(c, &c->fields[boxes], error);
}

static void start(const choice *c)
{
    const bool has_place = strcmp(c->fields[c->count - 1].name, IMAGE_PLACE_FIELD) == 0;

    for (size_t i = 0; i < c->count; i++)
        c->uses[i] = (field_use){
            .name_size = strlen(c->fields[i].name), .place = has_place ? c->count - 1 : SIZE_MAX, .own_path = SIZE_MAX};
    if (has_place)
        c->uses[c->count - 1].role = ROLE_DROP;
}

rf_status rfi_augment_choose(field_use *uses, const rf_source *source, const augment_request *request, rf_error *error)
{
    const rf_source_info *info = rf_source_describe(source);
    const choice c = {source, request, info->fields, info->field_count, uses};
    size_t last;

    start(&c);
    RETURN_ON_ERROR(assign_all(&c, request->masks, ROLE_MASK, error));
    RETURN_ON_ERROR(assign_all(&c, request->boxes, ROLE_BOXES, error));
    if (request->images)
        RETURN_ON_ERROR(assign_all(&c, request->images, ROLE_IMAGE, error));
    else
        RETURN_ON_ERROR(guess_images(&c, error));
    if (!count_role(&c, ROLE_IMAGE, &last) && !count_role(&c, ROLE_MASK, &last))
        return rfi_stage_refuse_option("images", "the name of at least one field", request->images, error);
    RETURN_ON_ERROR(choose_box_labels(&c, error));
    if (!request->images || request->path)
        mark_unsure(&c);
    return RF_OK;
}
