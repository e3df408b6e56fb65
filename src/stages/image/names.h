/* What the name of a field or a folder says about what it holds. */
#ifndef RF_STAGES_IMAGE_NAMES_H
#define RF_STAGES_IMAGE_NAMES_H

#include <stdbool.h>

typedef enum {
    NAMES_MASKS,
    NAMES_BOXES,
    NAMES_POINTS,      /* places in the image that are no list of boxes */
    NAMES_LABELS,      /* what is likely to have a value for each box */
    NAMES_BOX_MEASURES /* what is sure to */
} name_kind;

/* Whether any word of the name is one of that kind. */
bool rfi_name_suggests(const char *name, name_kind kind);

bool rfi_is_named_as_image(const char *name);
bool rfi_is_folder_of_masks(const char *path);

#endif
