/* The end of a Parquet file, which describes the rest. */
#ifndef RF_LOADERS_PARQUET_FOOTER_H
#define RF_LOADERS_PARQUET_FOOTER_H

#include "io/file.h"

/*
 * Makes a file of the footer alone, so that opening a source fetches no more of what is behind a URL. Close `*fd`,
 * which starts as -1, whatever the result.
 */
rf_status rfi_footer_copy(const file *f, int *fd, rf_error *error);

#endif
