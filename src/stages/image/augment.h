/* What the parts of the stage `augment` share. Its options and open()'s keywords both come down to a request. */
#ifndef RF_STAGES_IMAGE_AUGMENT_H
#define RF_STAGES_IMAGE_AUGMENT_H

#include "stages/image/geometry/boxes.h"
#include "stages/image/geometry/masks.h"
#include "stages/image/output.h"

typedef struct {
    uint64_t max_pixels; /* 0 for Pillow's limit */
    bool exif, full_decode;
} decode_settings;

typedef enum { LAYOUT_UNKNOWN, LAYOUT_CHW, LAYOUT_HWC } image_layout;

/* Leaves `layout` as it is if the option, which is text, was not given. */
rf_status rfi_layout_read(image_layout *layout, const char *option_name, const cJSON *value, rf_error *error);

typedef struct {
    const cJSON *recipe, *views; /* at most one of them */

    /* Each is a field's name, a list of names, or NULL. */
    const cJSON *images, *masks, *boxes, *box_labels;

    rf_dtype mask_dtype;
    box_format box_format;
    image_layout layout, input_layout;
    decode_settings decoding;

    /* For open(), what was opened. It then takes only encoded images, and those of a sample may differ in size. */
    const char *path;
} augment_request;

typedef enum {
    ROLE_PASS,
    ROLE_DROP,
    ROLE_POSTPONE, /* an image that is handed on encoded: see postpone.h */

    /* These have an output for each view, and each needs those before it to be done. */
    ROLE_IMAGE,
    ROLE_BOXES,
    ROLE_BOX_LABELS,
    ROLE_MASK
} field_role;

/* What is done with one field of the source. */
typedef struct {
    field_role role;
    size_t name_size; /* of its name in the output, which may lack Hugging Face's ".bytes" */
    size_t place;     /* the number of a field that says where it came from, or SIZE_MAX */
    size_t own_path;  /* likewise of Hugging Face's path for it, which may stand in for the bytes */
    bool postponed;   /* open() has handed it on encoded */
    bool unsure;      /* the user has not said which are images, so this one may be a mask, or this JSON boxes */
    bool named_as_mask;
    bool per_box; /* a stack of masks, one for each box */
} field_use;

/* Fills `uses`, one for each field. What the request leaves open is told from the fields' names and types. */
rf_status rfi_augment_choose(field_use *uses, const rf_source *source, const augment_request *request, rf_error *error);

typedef struct {
    field_use use;
    char *name;
    bool encoded, channels_first;
    size_t output;    /* its field in the first view; those in the others follow it */
    mask_type *masks; /* one for each view */
} input_field;

typedef struct {
    recipe recipe;
    pixel_form form;
} view_recipe;

/* All that a worker needs to know. It does not change once it is made. */
typedef struct {
    input_field *inputs;
    size_t input_count;
    size_t *order; /* the numbers of those that are not dropped, by their roles */
    size_t order_count;
    view_recipe *views;
    size_t view_count;
    rf_field *outputs;
    size_t output_count;

    unsigned channels; /* of the images that come in */
    bool channels_first;
    bool plain;        /* open()'s, with no recipe */
    bool moves_pixels; /* in some view */
    bool same_size;    /* there are masks or boxes, so all of a sample's images must be of one size */
    box_format box_format;
    decode_settings decoding;
    char *path;
} augment_plan;

/* Reads the recipes, and works out the output's fields. Its recipes' `batch_operations` point into the request. */
augment_plan *rfi_augment_plan(const rf_source *source, const field_use *uses, const augment_request *request,
                               rf_error *error);

/* Accepts NULL. */
void rfi_augment_plan_free(augment_plan *plan);

/* These refuse what a guess or a default could get wrong in silence: by the fields, by a value of JSON, and by an
 * earlier stage. */
rf_status rfi_augment_check_guess(const augment_plan *plan, const rf_field *fields, rf_error *error);
rf_status rfi_augment_check_json(const input_field *field, const char *text, size_t size, rf_error *error);
rf_status rfi_augment_check_default_box_format(const rf_source *source, rf_error *error);

/* The transform that carries out the plan. It takes the plan, even if it fails, and accepts NULL. */
rf_source *rfi_augment_publish(rf_source *source, augment_plan *plan, rf_error *error);

/* The plan of a source that rfi_augment_publish() made, or NULL for any other. */
const augment_plan *rfi_augment_plan_of(const rf_source *source);

#endif
