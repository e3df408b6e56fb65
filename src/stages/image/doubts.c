/*
 * A mask that was taken for an image, or anything that stayed where it was while its image moved, would be wrong
 * without a sign. So where the user has left the images to a guess, a field that may be such a thing is an error.
 */
#include <string.h>

#include "base/error.h"
#include "base/number.h"
#include "graph/rebuild.h"
#include "stages/image/augment.h"
#include "stages/image/names.h"

#define WAY_OUT "or if it is to stay as it is, say which fields are images with `images`"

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

static rf_status refuse_unnamed(const rf_field *f, const char *kind, const char *option_name, rf_error *error)
{
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "the field `%s` may be %s, which must move with the image; name it in `%s`, " WAY_OUT, f->name,
                        kind, option_name);
}

static rf_status refuse_points(const rf_field *f, rf_error *error)
{
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "the field `%s` may hold places in the image, and only masks and boxes can move with it; make "
                        "it one of those in a transform first, do the geometry in a transform, " WAY_OUT,
                        f->name);
}

static rf_status refuse_json(const char *name, rf_error *error)
{
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "the field `%s` may hold boxes or points, which must move with the image; make the boxes a "
                        "field of their own, in a transform or with open()'s `fields` such as \"objects.bbox\", and "
                        "name it in `boxes`, " WAY_OUT,
                        name);
}

static rf_status check_left_behind(const rf_field *f, const rf_field *image, rf_error *error)
{
    const bool has_places = f->ndim > 0 || f->json;

    if (has_places && rfi_name_suggests(f->name, NAMES_BOXES))
        return refuse_unnamed(f, "boxes", "boxes", error);
    if ((f->json || f->dtype != RF_TEXT) && rfi_name_suggests(f->name, NAMES_POINTS))
        return refuse_points(f, error);
    if (f->json && strcmp(f->name, "objects") == 0) /* as Hugging Face calls them */
        return refuse_json(f->name, error);
    if ((f->dtype == RF_BYTES || f->ndim > 1) && rfi_name_suggests(f->name, NAMES_MASKS))
        return refuse_unnamed(f, "a mask", "masks", error);
    if (shares_sides(f, image))
        return refuse_unnamed(f, "a mask", "masks", error);
    return RF_OK;
}

static rf_status check_image(const augment_plan *plan, const rf_field *f, rf_error *error)
{
    if (!rfi_name_suggests(f->name, NAMES_MASKS))
        return RF_OK;
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "the field `%s` may be a mask, whose values an image's treatment would change; name it in "
                        "`masks`, or if it is an image, in %s`images`",
                        f->name, plan->path ? "augment's " : "");
}

rf_status rfi_augment_check_guess(const augment_plan *plan, const rf_field *fields, rf_error *error)
{
    const rf_field *image = NULL;
    size_t pictured = 0;

    for (size_t i = 0; i < plan->input_count; i++) {
        const field_use *use = &plan->inputs[i].use;

        if (use->role == ROLE_IMAGE && use->unsure)
            image = &fields[i];
        pictured += use->role == ROLE_IMAGE || use->role == ROLE_MASK;
    }
    for (size_t i = 0; image && i < plan->input_count; i++) {
        const field_role role = plan->inputs[i].use.role;

        if (role == ROLE_IMAGE && pictured > 1)
            RETURN_ON_ERROR(check_image(plan, &fields[i], error));
        if (role == ROLE_PASS && plan->moves_pixels && !plan->path)
            RETURN_ON_ERROR(check_left_behind(&fields[i], image, error));
    }
    return RF_OK;
}

/* A key's closing quote has no backslash before it, so a caption that quotes one does not count. */
rf_status rfi_augment_check_json(const input_field *field, const char *text, size_t size, rf_error *error)
{
    static const char *const keys[] = {
        "\"bbox\":", "\"bboxes\":", "\"box\":", "\"boxes\":", "\"keypoints\":", "\"landmarks\":", "\"segmentation\":"};

    for (size_t i = 0; size > 0 && i < COUNT_OF(keys); i++)
        if (memmem(text, size, keys[i], strlen(keys[i])))
            return refuse_json(field->name, error);
    return RF_OK;
}

static bool gives_boxes_by_size(const rf_source *source)
{
    const augment_plan *plan = rfi_augment_plan_of(source);

    return plan && plan->box_format != BOXES_XYXY;
}

rf_status rfi_augment_check_default_box_format(const rf_source *source, rf_error *error)
{
    if (!rfi_source_holds(source, gives_boxes_by_size))
        return RF_OK;
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "an earlier augment gave its boxes in another format than the default, \"xyxy\"; give "
                        "`box_format` here too");
}
