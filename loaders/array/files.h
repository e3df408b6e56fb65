/*
 * The files of a source of arrays or tokens. A format reads their headers, and then has them made into a source: with a
 * sample for each row, or as ../tokens/tokens.h says.
 */
#ifndef RF_LOADERS_ARRAY_FILES_H
#define RF_LOADERS_ARRAY_FILES_H

#include "set.h"

/* These begin the table of every format of arrays or tokens. */
enum { MAX_MAP_BYTES, MAX_RECORD_BYTES, ARRAY_OPTION_COUNT };
/* clang-format off */
#define ARRAY_OPTIONS                                                                                  \
    [MAX_MAP_BYTES] = {.name = "max_map_bytes", .type = OPTION_COUNT, .least = 16 * MIB,               \
                       .most = UINT64_C(1) << 53, .fallback = 16384 * MIB},                            \
    [MAX_RECORD_BYTES] = {.name = "max_record_bytes", .type = OPTION_COUNT, .least = 1,                \
                          .most = UINT64_C(1) << 46, .fallback = 256 * MIB}
/* clang-format on */

extern const option rfi_array_options[];
extern const stage *const rfi_array_stages[];

/* The token that tells documents apart. */
typedef struct {
    uint64_t id;
    bool ends;           /* each, rather than begins it */
    uint64_t most_bytes; /* of one */
} mark_rule;

typedef struct {
    array_set set;       /* first, so that the source's context is both */
    const dataset *data; /* the driver's */
    array_map *maps;     /* one for each file */
    mapping copies;      /* of all that is held and not mapped */
    mark_rule mark;
    bool has_unopened_arrays; /* perhaps, in an archive of which the options want only some */
} array_files;

/* A piece's rows are in the first of its files. */
static inline size_t files_per_piece(const array_files *files)
{
    return files->data->list.count / files->set.piece_count;
}

extern const source_type rfi_array_files_type;

/* Begins preparing a source of that type, with `piece_count` pieces that have no regions yet. */
rf_status rfi_array_files_init(array_files *files, size_t piece_count, rf_error *error);

/* Gives a piece one more region, whose header is yet to be read. `member` is its name in an archive, or NULL. */
array_region *rfi_array_piece_add(array_piece *piece, const content *c, const char *member, rf_error *error);

/* In its place, for formats whose every file is a header and one array. */
rf_status rfi_array_files_open(array_files *files, header_reader *read_header, const void *context, rf_error *error);

/* Maps or copies the arrays, except for those that are better read as they are needed, perhaps `in_order`. */
rf_status rfi_array_files_reach(array_files *files, const open_request *r, bool in_order, rf_error *error);

/* Ends the preparing, once each piece has its views and rows. `cut` hashes the options that chose the samples. */
rf_status rfi_array_files_finish(array_files *files, const open_request *r, uint64_t cut, rf_error *error);

/* Does all that is left for a source whose samples are the rows. */
rf_status rfi_array_files_as_rows(array_files *files, const open_request *r, rf_error *error);

#endif
