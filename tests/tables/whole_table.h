/* Reading all of a file in memory through a table reader, for the plug-in's tests and its fuzz target. */
#ifndef RF_TESTS_TABLES_WHOLE_TABLE_H
#define RF_TESTS_TABLES_WHOLE_TABLE_H

#include <stdio.h>
#include <string.h>

#include "base/table_reader.h"

/* A damaged size may be any size. ASan is to refuse a huge one as malloc does, rather than stop the program. */
__attribute__((visibility("default"))) const char *__asan_default_options(void);
const char *__asan_default_options(void) // NOLINT(misc-definitions-in-headers): a program includes this once
{
    return "allocator_may_return_null=1:max_allocation_size_mb=256";
}

static inline bool read_memory(void *context, uint64_t offset, void *data, size_t size)
{
    memcpy(data, (const char *)context + offset, size);
    return true;
}

static inline table_file file_in_memory(const void *data, size_t size, bool is_ipc)
{
    return (table_file){size, is_ipc, is_ipc ? data : NULL, read_memory, (void *)data};
}

/* A few bytes may stand for any number of rows, so it stops after a hundred batches. */
static inline int64_t drain_stream(struct ArrowArrayStream *stream, rf_error *error)
{
    struct ArrowArray batch;
    int64_t rows = 0;

    for (int i = 0; i < 100 && rows < INT32_MAX; i++) {
        if (stream->get_next(stream, &batch) != 0) {
            error->status = RF_ERR_FORMAT;
            snprintf(error->message, sizeof error->message, "%s", stream->get_last_error(stream));
            return -1;
        }
        if (!batch.release)
            break;
        rows += batch.length < INT32_MAX ? batch.length : INT32_MAX;
        batch.release(&batch);
    }
    return rows;
}

static inline int64_t read_first_columns(const table_reader *reader, void *footer, const table_file *file,
                                         rf_error *error)
{
    size_t columns[64];
    table_slice slice = {.columns = columns, .batch_bytes = 1 << 16};
    table_description description;
    struct ArrowArrayStream stream;

    if (reader->describe(footer, &description, error) != RF_OK)
        return -1;
    for (; slice.column_count < 64 && (int64_t)slice.column_count < description.schema.n_children; slice.column_count++)
        columns[slice.column_count] = slice.column_count;
    description.schema.release(&description.schema);
    slice.end_group = file->is_ipc ? INT32_MAX : description.group_count;
    if (slice.column_count == 0 || slice.end_group == 0)
        return 0;
    if (reader->read(footer, file, &slice, &stream, error) != RF_OK)
        return -1;

    const int64_t rows = drain_stream(&stream, error);
    stream.release(&stream);
    return rows;
}

/* Returns the number of rows, or -1. */
static inline int64_t read_whole_table(const table_reader *reader, const table_file *file, rf_error *error)
{
    void *footer;

    if (reader->open_footer(file, &footer, error) != RF_OK)
        return -1;

    const int64_t rows = read_first_columns(reader, footer, file, error);
    reader->close_footer(footer);
    return rows;
}

#endif
