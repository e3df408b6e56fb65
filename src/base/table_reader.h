/*
 * Apache Arrow's readers of Parquet and Arrow IPC. The plug-in has them from C++, and Python lends pyarrow's. Either
 * way, the files are found, read, cut into parts and fingerprinted by the library, so a saved state suits both.
 */
#ifndef RF_BASE_TABLE_READER_H
#define RF_BASE_TABLE_READER_H

#include <ringfeed.h>

#include "base/arrow_abi.h"

/* What the plug-in exports: a `const table_reader`. The number changes with anything in this file. */
#define TABLE_READER_SYMBOL rfi_table_reader_2

/* A file, through the library's own handle. It lasts until the call returns, or the stream that it gave is released. */
typedef struct {
    uint64_t size;
    bool is_ipc; /* rather than Parquet */

    /*
     * All of a file of Arrow IPC, or NULL. It outlasts every batch, so they may point into it. Without it, Arrow IPC is
     * a stream that is read once, in order, and has just the columns and groups of the slice.
     */
    const void *mapping;

    /* Reads exactly `size` bytes. After a failure the reader fails too, and the library reports its own cause. */
    bool (*read)(void *context, uint64_t offset, void *data, size_t size);
    void *context;
} table_file;

/* What a file's footer says. It belongs to the reader's footer, but for `schema`, which the caller releases. */
typedef struct {
    struct ArrowSchema schema; /* with the file's metadata */
    const uint64_t *groups;    /* the rows of each of Parquet's row groups. The library counts Arrow IPC's itself */
    size_t group_count;
    uint64_t memory; /* roughly what keeping the footer takes */
} table_description;

/* What the statistics show. */
enum { LEAF_HAS_NULLS = 1, LEAF_HAS_BIG_INTEGERS = 2, LEAF_PAST_INT64 = 4 };

typedef struct {
    const size_t *columns;         /* by their numbers in the schema, rising */
    size_t column_count;           /* at least 1 */
    size_t first_group, end_group; /* in a file of Arrow IPC, record batches. A stream is read to its end */
    uint64_t skip;                 /* the rows of the first group that are not wanted */
    uint64_t batch_bytes;          /* about how large a decoded batch should be. It has at least one row */
    bool is_compressed;            /* the buffers of Arrow IPC are */
} table_slice;

/* Its messages do not name the file. It starts no thread, so a process may fork with footers and streams open. */
typedef struct {
    /* A footer holds nothing of the file and never changes, so streams, threads and forks may share it. */
    rf_status (*open_footer)(const table_file *file, void **footer, rf_error *error);
    void (*close_footer)(void *footer); /* its streams may outlast it */
    rf_status (*describe)(void *footer, table_description *description, rf_error *error);

    rf_status (*read)(void *footer, const table_file *file, const table_slice *slice, struct ArrowArrayStream *stream,
                      rf_error *error);

    /* The bytes that all streams and batches hold just now. The library weighs each stream by the changes in it. */
    uint64_t (*allocated)(void);
} table_reader;

/* A reader that a front end lends, to be used in place of the plug-in. */
typedef struct {
    rf_status (*load)(const table_reader **reader, rf_error *error); /* a reader lasts as long as the process */
    bool in_workers; /* set if a source will call it wherever it is read */
} table_loan;

/* What the sources that this thread opens use, or NULL. */
#ifndef __cplusplus
extern _Thread_local table_loan *rfi_table_loan;
#endif

#endif
