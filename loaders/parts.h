/* Lists of parts, and for formats whose records can be found from any byte, the cutting of files into ranges of bytes.
 */
#ifndef RF_LOADERS_PARTS_H
#define RF_LOADERS_PARTS_H

#include "format.h"

/* All zero is empty. The caller frees `at`. */
typedef struct {
    file_part *at;
    size_t count, capacity;
} part_list;

rf_status rfi_parts_add(part_list *parts, file_part part, rf_error *error);

/* Adds the parts that a manifest gives. */
rf_status rfi_parts_add_known(part_list *parts, const open_request *r, rf_error *error);

/* Cuts `rows` into `count` parts as evenly as can be, and adds them. */
rf_status rfi_parts_add_rows(part_list *parts, const content *c, uint64_t rows, uint64_t count, rf_error *error);

/*
 * Each file gets at least one part, and its parts tile its content in order. A plain file is cut anywhere, into pieces
 * of about `least_size` or more, and seekable zstd between frames. Any other is one part, which ends at RF_UNLIMITED.
 * Saved states depend on the result.
 */
rf_status rfi_parts_cut(const dataset *d, uint64_t least_size, part_list *parts, rf_error *error);

/* The error for map mode, if a file can only be read from its start. Like the cut, it completes the contents. */
rf_status rfi_require_seekable(const dataset *d, rf_error *error);

/* For a part that goes on to the end of its file, this is the size of the content, which may be RF_UNKNOWN. */
static inline uint64_t part_end(const file_part *part)
{
    return part->end == RF_UNLIMITED && part->content ? content_size(part->content) : part->end;
}

/* Where `place` is in the file, of the `total` bytes, rows or the like that its parts count. It need not be exact. */
uint64_t rfi_stored_offset(const content *c, uint64_t place, uint64_t total);

#endif
