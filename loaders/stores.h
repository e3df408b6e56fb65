/* What the opening of a source does for files that may be behind URLs. */
#ifndef RF_LOADERS_STORES_H
#define RF_LOADERS_STORES_H

#include "format.h"

/* Every format takes these. */
extern const option rfi_store_options[];

/* From options that have been checked, and which must outlive the finding of files. */
store_settings rfi_store_settings(const cJSON *options);

/* Has the loader tell of the parts that it is about to open, so that their bytes are on the way by then. */
rf_status rfi_store_add_prefetch_hints(rf_iterable_spec *spec, const file_part *parts, rf_error *error);

#endif
