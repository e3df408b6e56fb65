/*
 * Which fields are images, masks and boxes. A mask that was taken for an image, or left as it was while its image
 * moved, would be wrong without a sign. So wherever the user has left it to a guess, doubt is an error.
 */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/type.h"
#include "stages/image/augment.h"
#include "stages/image/stage.h"
#include "stages/stages.h"

#define BYTES_ENDING ".bytes"

static const char *const mask_words[] = {"mask",  "seg",   "segmentation", "annotation", "trimap",
                                         "depth", "label", "disparity",    NULL};
static const char *const box_words[] = {"box", "boxes", "bbox", "bboxes", NULL};
static const char *const label_words[] = {"label",      "class", "classes", "category",
                                          "categories", "area",  "iscrowd", NULL};

typedef struct {
    const rf_source *source;
    const augment_request *request;
    const rf_field *fields;
    size_t count;
    field_use *uses;
} choice;

/* With or without an s. */
static bool is_word(const char *text, size_t size, const char *const *words)
{
    for (; *words; words++) {
        const size_t length = strlen(*words);
        const bool plural = size == length + 1 && tolower((unsigned char)text[length]) == 's';

        if ((size == length || plural) && strncasecmp(text, *words, length) == 0)
            return true;
    }
    return false;
}

static bool has_word(const char *name, const char *const *words)
{
    while (*name) {
        size_t size = 0;

        while (isalpha((unsigned char)name[size]))
            size++;
        if (is_word(name, size, words))
            return true;
        name += size ? size : 1;
    }
    return false;
}

/* Such as masks/ and Pascal VOC's SegmentationClass/, but not with_mask/. */
static bool is_folder_of_masks(const char *path)
{
    size_t end = strlen(path);

    while (end > 0 && path[end - 1] == '/')
        end--;

    const char *slash = memrchr(path, '/', end);
    const char *name = slash ? slash + 1 : path;
    return is_word(name, (size_t)(path + end - name), mask_words) || strncasecmp(name, "segmentation", 12) == 0;
}

/* As are "image", "img" and Hugging Face's "image.bytes", and a tar member's "jpg", "left.png" and "jpg;png". */
static bool is_named_as_image(const char *name)
{
    const char *last = name + strlen(name);

    while (last > name && !strchr(".;", last[-1]))
        last--;
    for (const char *const *ending = rfi_image_endings; *ending; ending++)
        if (strcasecmp(last, *ending + 1) == 0)
            return true;
    return strncasecmp(name, "image", 5) == 0 || strncasecmp(name, "img", 3) == 0;
}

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
        use->path_index = media->path_index;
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

/* open() keeps a field's name. The stage gives Hugging Face's `image.bytes` the name of its column. */
static rf_status assign_guessed(const choice *c, size_t i, rf_error *error)
{
    const char *name = c->fields[i].name;
    const char *ending = strrchr(name, '.');
    media_field media = {i, SIZE_MAX};
    size_t size = strlen(name);

    if (!c->request->path && ending && strcmp(ending, BYTES_ENDING) == 0) {
        char *stem = strndup(name, (size_t)(ending - name));
        media_field pair;

        if (!stem)
            return rfi_error_no_memory(error);
        if (rfi_stage_find_media(c->source, stem, &pair, NULL) == RF_OK && pair.index == i) {
            media = pair;
            size = strlen(stem);
        }
        free(stem);
    }
    assign(c, &media, size, ROLE_IMAGE);
    return RF_OK;
}

static rf_status refuse_guess(const choice *c, rf_error *error)
{
    if (c->request->path)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the options are for images, but no field is known to hold any; name it with `decode`. "
                            "The fields of bytes are: %s",
                            list_candidates(c).text);
    for (size_t i = 0; i < c->count; i++)
        if (c->uses[i].role == ROLE_PASS && is_named_as_image(c->fields[i].name))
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
        if (is_named_as_image(c->fields[i].name))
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

/* Shorter ones are such as a box's 4 numbers, or an image's 5 captions. */
static bool could_be_sides(int64_t height, int64_t width)
{
    enum { LEAST_SIDE = 16 };

    if (height == RF_VARIABLE)
        return width == RF_VARIABLE;
    return height >= LEAST_SIDE && width >= LEAST_SIDE;
}

/* Whether two dimensions in a row are the same in both, or may be, as a height and a width would be. */
static bool shares_sides(const rf_field *f, const rf_field *image)
{
    const bool any_size = image->dtype == RF_BYTES || image->shape[1] == RF_VARIABLE;

    for (int d = 0; d + 1 < f->ndim; d++) {
        if (any_size && could_be_sides(f->shape[d], f->shape[d + 1]))
            return true;
        for (int e = 0; e + 1 < image->ndim; e++)
            if (memcmp(f->shape + d, image->shape + e, 2 * sizeof *f->shape) == 0)
                return true;
    }
    return false;
}

static rf_status refuse_unnamed(const choice *c, size_t i, const char *kind, const char *named_in, rf_error *error)
{
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "the field `%s` may be %s, which must be treated as such to stay right; name it in `%s`, or if "
                        "it is not, say which fields are images with %s",
                        c->fields[i].name, kind, named_in, c->request->path ? "augment's `images`" : "`images`");
}

/* Hugging Face's detection data has this name, and JSON Lines gives it as one field. */
static rf_status refuse_objects(rf_error *error)
{
    return rf_error_set(
        error, RF_ERR_ARGUMENT,
        "the field `objects` may hold boxes, which must move with the image; make them a field of their "
        "own, as open() does with `fields` such as \"objects.bbox\", and name it in `boxes`, or if it "
        "has none, say which fields are images with `images`");
}

static rf_status check_guess(const choice *c, rf_error *error)
{
    size_t image = 0, mask_field = 0;
    const size_t images = count_role(c, ROLE_IMAGE, &image);
    const bool alone = images + count_role(c, ROLE_MASK, &mask_field) == 1;

    for (size_t i = 0; images && i < c->count; i++) {
        const rf_field *f = &c->fields[i];
        const bool is_array = f->ndim > 0;

        if (c->uses[i].role == ROLE_IMAGE && has_word(f->name, mask_words) && !alone)
            return refuse_unnamed(c, i, "a mask", "masks", error);
        if (c->uses[i].role != ROLE_PASS || c->request->path)
            continue;
        if ((is_array || f->json) && has_word(f->name, box_words))
            return refuse_unnamed(c, i, "boxes", "boxes", error);
        if (f->json && strcmp(f->name, "objects") == 0)
            return refuse_objects(error);
        if ((f->dtype == RF_BYTES || f->ndim > 1) && has_word(f->name, mask_words))
            return refuse_unnamed(c, i, "a mask", "masks", error);
        if (shares_sides(f, &c->fields[image]))
            return refuse_unnamed(c, i, "a mask", "masks", error);
    }
    return RF_OK;
}

/* What else may be a mask shows only in its file. */
static void mark_unsure(const choice *c)
{
    const char *path = c->request->path;

    for (size_t i = 0; i < c->count; i++) {
        c->uses[i].unsure = c->uses[i].role == ROLE_IMAGE;
        c->uses[i].named_as_mask = has_word(c->fields[i].name, mask_words) || (path && is_folder_of_masks(path));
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

static rf_status guess_box_labels(const choice *c, const rf_field *boxes, rf_error *error)
{
    for (size_t i = 0; i < c->count; i++) {
        const rf_field *f = &c->fields[i];
        const bool named = has_word(f->name, label_words) || are_siblings(boxes->name, f->name);
        const bool as_long = f->ndim > 0 && f->shape[0] == count_of_boxes(boxes);
        const bool may_vary = f->ndim > 0 && (f->shape[0] == RF_VARIABLE || count_of_boxes(boxes) == RF_VARIABLE);

        if (c->uses[i].role != ROLE_PASS)
            continue;
        if (named && (as_long || may_vary || f->json))
            c->uses[i].role = ROLE_BOX_LABELS;
        else if (as_long)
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

    /* As in torchvision, instance masks go with their boxes without being listed. Only [] keeps them all. */
    const bool none_listed = cJSON_IsArray(c->request->box_labels) && !c->request->box_labels->child;
    for (size_t i = 0; !none_listed && i < c->count; i++)
        c->uses[i].per_box = c->uses[i].role == ROLE_MASK && is_stack_of_instances(&c->fields[i], &c->fields[boxes]);
    if (c->request->box_labels)
        return assign_all(c, c->request->box_labels, ROLE_BOX_LABELS, error);
    return guess_box_labels(c, &c->fields[boxes], error);
}

static void start(const choice *c)
{
    const bool has_place = strcmp(c->fields[c->count - 1].name, IMAGE_PLACE_FIELD) == 0;

    for (size_t i = 0; i < c->count; i++)
        c->uses[i] =
            (field_use){.name_size = strlen(c->fields[i].name), .path_index = has_place ? c->count - 1 : SIZE_MAX};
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
    if (request->images && !request->path)
        return RF_OK;
    mark_unsure(&c);
    return request->recipe || request->views ? check_guess(&c, error) : RF_OK;
}
