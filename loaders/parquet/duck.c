#include "duck.h"

#if RF_WITH_DUCKDB

#include <duckdb.h>
#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/library.h"
#include "base/number.h"
#include "int96.h"

#define MAX_FOOTER_BYTES (1024 * MIB)

enum { MAGIC_SIZE = 4, TAIL_SIZE = 8 };

/* clang-format off */
#define CALLS(X)                                                                                                      \
    X(duckdb_create_config) X(duckdb_set_config) X(duckdb_destroy_config) X(duckdb_open_ext) X(duckdb_close)          \
    X(duckdb_connect) X(duckdb_disconnect) X(duckdb_free) X(duckdb_query) X(duckdb_prepare) X(duckdb_prepare_error)   \
    X(duckdb_destroy_prepare) X(duckdb_bind_varchar) X(duckdb_execute_prepared_streaming) X(duckdb_result_error)      \
    X(duckdb_stream_fetch_chunk) X(duckdb_destroy_result) X(duckdb_destroy_data_chunk) X(duckdb_result_arrow_array)   \
    X(duckdb_execute_prepared_arrow) X(duckdb_query_arrow_error) X(duckdb_query_arrow_schema) X(duckdb_destroy_arrow) \
    X(duckdb_execute_prepared) X(duckdb_row_count) X(duckdb_value_int64) X(duckdb_library_version)
/* clang-format on */

static struct {
    CALLS(LIBRARY_POINTER)
} api;

static library duckdb = {
    .files =
        (const char *const[]){
#ifdef RF_DUCKDB_FOLDER
            RF_DUCKDB_FOLDER "/libduckdb.so",
#endif
            "libduckdb.so", NULL},
    .package = "libduckdb to read Parquet, or read it through pyarrow",
    .names = (const char *const[]){CALLS(LIBRARY_NAME) NULL},
    .functions = &api,
};

struct duck {
    duckdb_database database;
};

static rf_status open_database(duck *d, rf_error *error)
{
    static const char *const settings[][2] = {
        {"threads", "1"},       {"autoinstall_known_extensions", "false"}, {"autoload_known_extensions", "false"},
        {"temp_directory", ""}, {"arrow_large_buffer_size", "true"}, /* 2048 pictures may pass 2 GiB */
    };
    duckdb_config config = NULL;
    char *message = NULL;
    bool good = api.duckdb_create_config(&config) == DuckDBSuccess;

    for (size_t i = 0; good && i < COUNT_OF(settings); i++)
        good = api.duckdb_set_config(config, settings[i][0], settings[i][1]) == DuckDBSuccess;
    good = good && api.duckdb_open_ext(NULL, &d->database, config, &message) == DuckDBSuccess;
    if (!good)
        rf_error_set(error, RF_ERR_RESOURCE, "DuckDB cannot be opened: %s", message ? message : "it refuses a setting");
    api.duckdb_free(message);
    api.duckdb_destroy_config(&config);
    return good ? RF_OK : RF_ERR_RESOURCE;
}

/*
 * A release that does not know a setting does not have the feature. The cache would grow with the data, and goes by
 * paths, which here are descriptors and come round again.
 */
static void turn_off_later_features(duck *d)
{
    duckdb_connection connection = NULL;

    if (api.duckdb_connect(d->database, &connection) == DuckDBSuccess)
        api.duckdb_query(connection, "SET GLOBAL enable_external_file_cache = false", NULL);
    api.duckdb_disconnect(&connection);
}

rf_status rfi_duck_open(duck **d, rf_error *error)
{
    rf_status status = rfi_library_load(&duckdb, error);

    if (status != RF_OK)
        return status;
    if (!(*d = calloc(1, sizeof **d)))
        return rfi_error_no_memory(error);
    if ((status = open_database(*d, error)) == RF_OK) {
        turn_off_later_features(*d);
    } else {
        free(*d);
        *d = NULL;
    }
    return status;
}

void rfi_duck_close(duck *d)
{
    if (d)
        api.duckdb_close(&d->database);
    free(d);
}

/*
 * Queries on one file. DuckDB takes a path as a pattern, and as text that must be UTF-8, so it is given the name of a
 * descriptor instead.
 */
typedef struct {
    duckdb_connection connection;
    char path[32];
    const file *file;
    held_file held;
    char *select; /* the list of columns */
    duckdb_prepared_statement statement;
    duckdb_result result;
    rf_error failure;
} session;

static void end_session(session *s)
{
    api.duckdb_destroy_result(&s->result);
    api.duckdb_destroy_prepare(&s->statement);
    api.duckdb_disconnect(&s->connection);
    rfi_file_release(&s->held);
    free(s->select);
}

static rf_status begin_session(session *s, duck *d, int fd, rf_error *error)
{
    snprintf(s->path, sizeof s->path, "/proc/self/fd/%d", fd);
    if (api.duckdb_connect(d->database, &s->connection) != DuckDBSuccess)
        return rfi_error_no_memory(error);

    /* Rows that are decoded ahead leave the CPU's cache before they are used. Early releases refuse, and decode none.
     */
    api.duckdb_query(s->connection, "SET streaming_buffer_size = '1KB'", NULL);
    return RF_OK;
}

/* The first line of DuckDB's message, in which the descriptor would mean nothing to the user. */
static rf_status refuse(const session *s, const char *message, rf_error *error)
{
    const char *text = message ? message : "no reason is given", *path = strstr(text, s->path);
    const char *end = text + strcspn(text, "\n"), *rest = path && path < end ? path + strlen(s->path) : end;

    return rf_error_set(error, RF_ERR_FORMAT, "DuckDB cannot read it: %.*s%s%.*s",
                        (int)((path && path < end ? path : end) - text), text, path && path < end ? s->file->name : "",
                        (int)(end - rest), rest);
}

/* The query has the path as its one parameter. */
RF_PRINTF(3, 4) static rf_status prepare(session *s, rf_error *error, const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    const int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0)
        return rfi_error_no_memory(error);
    api.duckdb_destroy_prepare(&s->statement);

    const bool good = api.duckdb_prepare(s->connection, text, &s->statement) == DuckDBSuccess &&
                      api.duckdb_bind_varchar(s->statement, 1, s->path) == DuckDBSuccess;
    free(text);
    return good ? RF_OK : refuse(s, api.duckdb_prepare_error(s->statement), error);
}

static rf_status query_schema(session *s, const char *select, struct ArrowSchema *schema, rf_error *error)
{
    duckdb_arrow_schema out = (duckdb_arrow_schema)schema;
    duckdb_arrow result = NULL;
    rf_status status = prepare(s, error, "SELECT %s FROM read_parquet($1, hive_partitioning = false) LIMIT 0", select);

    if (status == RF_OK && (api.duckdb_execute_prepared_arrow(s->statement, &result) != DuckDBSuccess ||
                            api.duckdb_query_arrow_schema(result, &out) != DuckDBSuccess))
        status = refuse(s, result ? api.duckdb_query_arrow_error(result) : NULL, error);
    api.duckdb_destroy_arrow(&result);
    return status;
}

static rf_status query(session *s, const char *text, rf_error *error)
{
    const rf_status status = prepare(s, error, "%s", text);

    api.duckdb_destroy_result(&s->result);
    if (status == RF_OK && api.duckdb_execute_prepared(s->statement, &s->result) != DuckDBSuccess)
        return refuse(s, api.duckdb_result_error(&s->result), error);
    return status;
}

/* Early releases give a float16 as its two bytes, and cannot tell it from a string of that size. */
static rf_status check_halves(session *s, rf_error *error)
{
    if (strverscmp(api.duckdb_library_version(), "v1.3.0") >= 0)
        return RF_OK;

    const rf_status status = query(s,
                                   "SELECT 1 FROM parquet_schema($1) WHERE type = 'FIXED_LEN_BYTE_ARRAY' AND "
                                   "type_length = '2' AND converted_type IS NULL",
                                   error);
    if (status == RF_OK && api.duckdb_row_count(&s->result) > 0)
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "a column may be of float16, which DuckDB %s does not read; install libduckdb 1.3 or "
                            "later, or read it through pyarrow",
                            api.duckdb_library_version());
    return status;
}

static rf_status query_groups(session *s, bytes *groups, rf_error *error)
{
    const rf_status status = query(s, "SELECT row_group_num_rows FROM parquet_metadata($1) WHERE column_id = 0", error);

    if (status != RF_OK)
        return status;
    for (idx_t i = 0, total = 0; i < api.duckdb_row_count(&s->result); i++) {
        const uint64_t rows = (uint64_t)api.duckdb_value_int64(&s->result, 0, i);
        if (rows > INT64_MAX || (total += rows) > INT64_MAX)
            return rf_error_set(error, RF_ERR_FORMAT, "the footer is damaged: it gives a row group %" PRId64 " rows",
                                (int64_t)rows);
        if (!rfi_bytes_append(groups, &rows, sizeof rows))
            return rfi_error_no_memory(error);
    }
    return RF_OK;
}

/* Sets `*size` to that of the footer with its tail. */
static rf_status find_footer(handle *h, uint64_t *size, rf_error *error)
{
    const file *f = h->file;
    struct {
        uint32_t size;
        char magic[MAGIC_SIZE];
    } tail = {0};
    const rf_status status =
        f->size < MAGIC_SIZE + TAIL_SIZE ? RF_OK : rfi_handle_read(h, f->size - TAIL_SIZE, &tail, TAIL_SIZE, error);

    *size = (uint64_t)le32toh(tail.size) + TAIL_SIZE;
    if (status != RF_OK)
        return status;
    if (memcmp(tail.magic, "PARE", MAGIC_SIZE) == 0)
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "%s: the file is encrypted; write it again without", f->name);
    if (memcmp(tail.magic, "PAR1", MAGIC_SIZE) != 0 || *size > min_u64(f->size - MAGIC_SIZE, MAX_FOOTER_BYTES))
        return rf_error_set(error, RF_ERR_FORMAT,
                            "%s: the file does not end in a Parquet footer of up to 1 GiB; was the download cut short?",
                            f->name);
    return RF_OK;
}

/* Makes a file of the footer alone, so that opening a source fetches no more of what is behind a URL. */
static rf_status copy_footer(handle *h, uint64_t size, int *fd, rf_error *error)
{
    const size_t total = MAGIC_SIZE + size;
    unsigned char *copy = MAP_FAILED;
    struct rlimit limit;

    errno = EFBIG; /* passing the limit would raise SIGXFSZ */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && total <= limit.rlim_cur &&
        (*fd = descriptor_lift(memfd_create("ringfeed-footer", MFD_CLOEXEC))) >= 0 &&
        fallocate(*fd, 0, 0, (off_t)total) == 0)
        copy = mmap(NULL, total, PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0);
    if (copy == MAP_FAILED)
        return rfi_error_errno(error, RF_ERR_RESOURCE, "%s: cannot hold its footer", h->file->name);

    const rf_status status = rfi_handle_read(h, h->file->size - size, copy + MAGIC_SIZE, size, error);
    memcpy(copy, copy + total - MAGIC_SIZE, MAGIC_SIZE);
    munmap(copy, total);
    return status;
}

rf_status rfi_duck_describe(duck *d, const file *f, struct ArrowSchema *schema, bytes *groups, rf_error *error)
{
    session s = {.file = f};
    int fd = -1;
    handle h = handle_of(f);
    uint64_t size;
    rf_status status = find_footer(&h, &size, error);

    if (status == RF_OK)
        status = copy_footer(&h, size, &fd, error);
    rfi_handle_close(&h);
    if (status == RF_OK &&
        ((status = begin_session(&s, d, fd, error)) != RF_OK || (status = check_halves(&s, error)) != RF_OK ||
         (status = query_schema(&s, "*", schema, error)) != RF_OK ||
         (status = query_groups(&s, groups, error)) != RF_OK))
        rfi_error_prefix(error, "%s", f->name);
    end_session(&s);
    descriptor_close(&fd);
    return status;
}

/* A connection has one result at a time, and the schema takes one, so the rows are asked for when they are needed. */
typedef struct {
    session session;
    uint64_t begin, end;
    bool started, has_timestamps;
    struct ArrowSchema suspect; /* that of the rows, if their timestamps may be INT96 */
} duck_stream;

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *schema)
{
    duck_stream *rows = stream->private_data;
    session *s = &rows->session;

    if (query_schema(s, s->select, schema, &s->failure) != RF_OK)
        return EIO;
    rows->has_timestamps = rfi_int96_is_possible(schema);
    return 0;
}

static rf_status look_for_int96(duck_stream *rows)
{
    session *s = &rows->session;
    rf_status status = query(s, "SELECT 1 FROM parquet_schema($1) WHERE type = 'INT96'", &s->failure);

    if (status == RF_OK && api.duckdb_row_count(&s->result) > 0)
        status = query_schema(s, s->select, &rows->suspect, &s->failure);
    api.duckdb_destroy_result(&s->result);
    return status;
}

/* DuckDB passes over the row groups that a range of row numbers leaves out. */
static rf_status start_rows(duck_stream *rows)
{
    session *s = &rows->session;
    const rf_status status =
        rows->end == RF_UNLIMITED
            ? prepare(s, &s->failure, "SELECT %s FROM read_parquet($1, hive_partitioning = false)", s->select)
            : prepare(s, &s->failure,
                      "SELECT %s FROM read_parquet($1, hive_partitioning = false, file_row_number = true) "
                      "WHERE " DUCK_ROW_COLUMN " >= %" PRIu64 " AND " DUCK_ROW_COLUMN " < %" PRIu64,
                      s->select, rows->begin, rows->end);

    rows->started = true;
    if (status == RF_OK && api.duckdb_execute_prepared_streaming(s->statement, &s->result) != DuckDBSuccess)
        return refuse(s, api.duckdb_result_error(&s->result), &s->failure);
    return status;
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *batch)
{
    duck_stream *rows = stream->private_data;
    session *s = &rows->session;
    duckdb_arrow_array out = (duckdb_arrow_array)batch;

    if (!rows->started && ((rows->has_timestamps && look_for_int96(rows) != RF_OK) || start_rows(rows) != RF_OK))
        return EIO;

    duckdb_data_chunk chunk = api.duckdb_stream_fetch_chunk(s->result);
    rf_status status = rfi_file_check_mapping(s->file, &s->failure);
    if (status == RF_OK && !chunk && api.duckdb_result_error(&s->result))
        status = refuse(s, api.duckdb_result_error(&s->result), &s->failure);
    batch->release = NULL;
    if (status == RF_OK && chunk)
        api.duckdb_result_arrow_array(s->result, chunk, &out);
    api.duckdb_destroy_data_chunk(&chunk);
    if (batch->release && rows->suspect.release &&
        (status = rfi_int96_check(&rows->suspect, batch, &s->failure)) != RF_OK)
        batch->release(batch);
    return status == RF_OK ? 0 : EIO;
}

static const char *get_last_error(struct ArrowArrayStream *stream)
{
    return ((session *)stream->private_data)->failure.message;
}

static void release(struct ArrowArrayStream *stream)
{
    duck_stream *rows = stream->private_data;

    if (rows->suspect.release)
        rows->suspect.release(&rows->suspect);
    end_session(&rows->session);
    free(rows);
    stream->release = NULL;
}

/* Names cannot be bound as parameters. Within double quotes, only a double quote means anything. */
static char *quote_columns(const rf_arrow_part *columns)
{
    bytes list = {0};
    bool good = true;

    for (size_t i = 0; i < columns->column_count; i++) {
        good &= rfi_bytes_append(&list, &",\""[i == 0], 1 + (i > 0));
        for (const char *c = columns->columns[i]; *c; c++)
            good &= rfi_bytes_append(&list, *c == '"' ? "\"\"" : c, 1 + (*c == '"'));
        good &= rfi_bytes_append(&list, "\"", 1);
    }
    if (!good || !rfi_bytes_append(&list, "", 1))
        rfi_bytes_free(&list);
    return (char *)list.data;
}

rf_status rfi_duck_read(duck *d, const file *f, const rf_arrow_part *columns, uint64_t begin, uint64_t end,
                        struct ArrowArrayStream *stream, rf_error *error)
{
    duck_stream *rows = malloc(sizeof *rows);

    if (!rows)
        return rfi_error_no_memory(error);
    *rows = (duck_stream){{.file = f, .select = quote_columns(columns)}, .begin = begin, .end = end};
    *stream = (struct ArrowArrayStream){get_schema, get_next, get_last_error, release, rows};

    session *s = &rows->session;
    rf_status status = s->select ? rfi_file_hold(f, &s->held, error) : rfi_error_no_memory(error);
    if (status == RF_OK)
        status = begin_session(s, d, s->held.fd, error);
    if (status != RF_OK)
        release(stream);
    return status;
}

#endif
