/* Shard patterns as WebDataset writes them: "a-{000..127}.tar::${ROOT}/b-{x,y}.tar". */
#ifndef RF_IO_BRACES_H
#define RF_IO_BRACES_H

#include "base/bytes.h"

#include <ringfeed.h>

enum { MOST_NAMES_IN_PATTERN = 4000000 };

/* Whether rfi_braces_expand() could make anything else of it. */
bool rfi_braces_in(const char *pattern);

/*
 * Appends the names to `names`, each with its NUL. A backslash that protects a glob's character is kept for the glob.
 * An error does not quote the pattern, which may hold a secret.
 */
rf_status rfi_braces_expand(const char *pattern, bytes *names, rf_error *error);

#endif
