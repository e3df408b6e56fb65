/* What the opening of a source does for files that may be behind URLs. */
#ifndef RF_LOADERS_STORES_H
#define RF_LOADERS_STORES_H

#include "format.h"

/* Every format takes these. */
extern const option rfi_store_options[];

/* From options that have been checked, and which must outlive the finding of files. */
store_settings rfi_store_settings(const cJSON *options);

#endif
