/* For formats whose records can be found from any byte: cuts the contents of files into ranges of bytes. */
#ifndef RF_LOADERS_PARTS_H
#define RF_LOADERS_PARTS_H

#include "format.h"

/* All zero is empty. The caller frees `at`. */
typedef struct {
    file_part *at;
    size_t count;
} part_list;

/*
 * Each file gets at least one part, and its parts tile its content in order. A plain file is cut anywhere, into pieces
 * of about `least_size` or more, and seekable zstd between frames. Any other is one part, which ends at RF_UNLIMITED.
 * Saved states depend on the result.
 */
rf_status rfi_parts_cut(const dataset *d, uint64_t least_size, part_list *parts, rf_error *error);

/* The error for map mode, if a file can only be read from its start. Like the cut, it completes the contents. */
rf_status rfi_require_seekable(const dataset *d, rf_error *error);

#endif
