/*
 * open() decodes images, but `augment` does better with their bytes: it decodes only the crop, and a mask as it is
 * stored. So it rebuilds the graph beneath it to leave the decoding for last.
 */
#ifndef RF_STAGES_IMAGE_POSTPONE_H
#define RF_STAGES_IMAGE_POSTPONE_H

#include <ringfeed.h>

/*
 * Returns a source of the same samples in the same order, in which each field marked in `wanted` is bytes if it
 * comes untouched from a plain decoding. Those bytes are what rfi_decoding_postponed() gives. The other fields stay as
 * they are. If nothing changes, it is another reference to `source`.
 */
rf_source *rfi_postpone_decoding(rf_source *source, const bool *wanted, rf_error *error);

/* The rest is what the image stage does for it. */

/* Whether the source's last step is open()'s decoding of that field, with no option that changes the pixels. */
bool rfi_decodes_plainly(const rf_source *source, size_t field);

/* The same transform of `inner`, but it hands the marked fields on as bytes, each with what decoding it needs. */
rf_source *rfi_decoding_postponed(rf_source *transform, rf_source *inner, const bool *fields, rf_error *error);

#endif
