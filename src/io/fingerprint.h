/* A name for the content of files: the same for a copy under other names, and cheap at any size. */
#ifndef RF_IO_FINGERPRINT_H
#define RF_IO_FINGERPRINT_H

#include "io/names.h"

/* Saved states hold the result, so it must not change from release to release. */
rf_status rfi_files_fingerprint(const file_list *list, uint64_t *fingerprint, rf_error *error);

#endif
