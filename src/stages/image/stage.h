/* What a format may tell the stage that decodes its pictures. */
#ifndef RF_STAGES_IMAGE_STAGE_H
#define RF_STAGES_IMAGE_STAGE_H

#include "loaders/format.h"

/*
 * A format that finds pixels asked for may add a last field of this name, with bytes that say where the sample is. The
 * stage puts them in its errors, and drops the field.
 */
#define PICTURE_PLACE_FIELD "__place__"

/* Whether the options ask for pixels. `by_default` is the answer if they do not say. */
bool rfi_pictures_asked_for(const request *r, bool by_default);

/* Those that torchvision takes for pictures. */
#define PICTURE_ENDINGS ".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp"
extern const char *const rfi_picture_endings[]; /* up to a NULL */

#endif
