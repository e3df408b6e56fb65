/*
 * An index of a set of files: entries of one size, such as the offset of each record, which take a pass over the data
 * to make. It is kept in the user's cache folder, so that the data may be read-only, and later runs and other ranks
 * map it. ringfeed-formats(5) gives its layout.
 */
#ifndef RF_IO_INDEX_H
#define RF_IO_INDEX_H

#include "base/search.h"
#include "io/index_cache.h"
#include "io/input.h"

typedef struct index_writer index_writer;

typedef struct {
    const char *kind;        /* the format's name, which becomes part of a file name */
    uint64_t version;        /* of the entries: raise it when their layout or meaning changes */
    uint64_t options;        /* a hash of every option that changes the entries */
    const char *fingerprint; /* of the files */
    size_t entry_size;       /* the first entry is aligned to 8 bytes */

    /* Appends the entries of one file. It is called for each in order, and starts over if the cache folder fills up. */
    rf_status (*build)(void *context, const content *c, index_writer *w, rf_error *error);
    void *context;
    uint64_t head_bytes; /* of each file, that `build` is sure to read and so are asked for ahead */

    const store_settings *settings; /* of the cache, or NULL for the defaults */
} index_recipe;

/* It never changes, so threads and forks may share it. All zero is none. */
typedef struct {
    const void *entries;
    uint64_t count;
    const uint64_t *starts; /* the number of each file's first entry, and then `count` */
    size_t file_count, entry_size;

    mapping mapped;
    index_lease lease;
    bytes held; /* in its place, for data too small to be worth a file, or if none can be written */
} offset_index;

/*
 * Maps the cached index if it is whole and was made from these files by this recipe. Otherwise it builds it, or waits
 * for another process that is doing so. The files of the contents are one array.
 */
rf_status rfi_index_open(offset_index *index, const content *contents, size_t count, const index_recipe *recipe,
                         rf_error *error);
void rfi_index_close(offset_index *index);

/* For `build`, which passes on any failure. */
rf_status rfi_index_append(index_writer *w, const void *entry, rf_error *error);

/* For entries that begin with a rising uint64_t: the first of a file's that is at least `offset`, or NULL. */
const void *rfi_index_find(const offset_index *index, size_t file_index, uint64_t offset);

/* The file that an entry below `count` belongs to. */
static inline size_t index_file_of(const offset_index *index, uint64_t entry)
{
    return last_start_by(entry, index->starts, index->file_count, sizeof *index->starts);
}

#endif
