/*
 * A library that decodes Parquet or Arrow IPC. DuckDB is one, and a front end may lend another. Whichever it is, the
 * files are found, cut into parts and fingerprinted by the same code, so a saved state suits both.
 */
#ifndef RF_BASE_TABLE_READER_H
#define RF_BASE_TABLE_READER_H

#include <ringfeed.h>

#include "base/arrow_abi.h"
#include "base/bytes.h"

typedef struct {
    int fd; /* it stays open until the stream is released */
    const char *const *columns;
    size_t column_count;
    uint64_t begin, end; /* in rows. `end` is that of a row group, or with a `begin` of 0, RF_UNLIMITED */
} table_slice;

/* Its messages do not name the file. RF_ERR_UNSUPPORTED: another reader may do better. */
typedef struct {
    /* Gives the schema, and appends the rows of each row group as a uint64_t. Of Parquet, `fd` has only the footer. */
    rf_status (*describe)(void *context, int fd, struct ArrowSchema *schema, bytes *groups, rf_error *error);
    rf_status (*read)(void *context, const table_slice *slice, struct ArrowArrayStream *stream, rf_error *error);

    /* Each process opens its own context, and uses none that it inherits. Both may be NULL. */
    rf_status (*open)(void **context, rf_error *error);
    void (*close)(void *context);
} table_reader;

typedef struct {
    const table_reader *(*load)(void); /* NULL if the library is missing. A reader lasts as long as the process */
    bool in_workers;                   /* set if a source will call it wherever it is read */
} table_loan;

/* What the sources that this thread opens may use, or NULL. */
extern _Thread_local table_loan *rfi_table_loan;

#endif
