/* The keys and values that an Arrow schema carries. */
#ifndef RF_LOADERS_ARROW_METADATA_H
#define RF_LOADERS_ARROW_METADATA_H

#include <ringfeed.h>

#include "base/arrow_abi.h"

/* Under which Hugging Face's `datasets` describes the columns. */
#define FEATURES_KEY "huggingface"

/* The value has no NUL, and lasts as long as the schema. NULL if there is none. */
const char *rfi_arrow_metadata_find(const struct ArrowSchema *schema, const char *key, size_t *size);

/* Makes this pair the only one. It is copied, and freed with the schema. */
rf_status rfi_arrow_metadata_set(struct ArrowSchema *schema, const char *key, const char *value, rf_error *error);

#endif
