/* What a format may tell the stage that decodes its images. */
#ifndef RF_STAGES_IMAGE_STAGE_H
#define RF_STAGES_IMAGE_STAGE_H

#include "loaders/format.h"

/*
 * A format that finds pixels asked for may add a last field of this name, with bytes that say where the sample is. The
 * stage puts them in its errors, and drops the field.
 */
#define IMAGE_PLACE_FIELD "__place__"

/* Whether the options ask for pixels. `by_default` is the answer if they do not say. */
bool rfi_images_asked_for(const open_request *r, bool by_default);

/* Those that torchvision takes for images. */
#define IMAGE_ENDINGS ".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp"
extern const char *const rfi_image_endings[]; /* up to a NULL */

#endif
