/* Reading Parquet through DuckDB, which is loaded at first use. */
#include "duck.h"

#include "base/error.h"

#if RF_WITH_DUCKDB

#include <duckdb.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../arrow/metadata.h"
#include "base/library.h"
#include "base/number.h"
#include "int96.h"
#include "numbers.h"

/* clang-format off */
#define CALLS(X)                                                                                                      \
    X(duckdb_create_config) X(duckdb_set_config) X(duckdb_destroy_config) X(duckdb_open_ext) X(duckdb_close)          \
    X(duckdb_connect) X(duckdb_disconnect) X(duckdb_free) X(duckdb_query) X(duckdb_prepare) X(duckdb_prepare_error)   \
    X(duckdb_destroy_prepare) X(duckdb_bind_varchar) X(duckdb_execute_prepared_streaming) X(duckdb_result_error)      \
    X(duckdb_stream_fetch_chunk) X(duckdb_destroy_result) X(duckdb_destroy_data_chunk) X(duckdb_result_arrow_array)   \
    X(duckdb_execute_prepared_arrow) X(duckdb_query_arrow_error) X(duckdb_query_arrow_schema) X(duckdb_destroy_arrow) \
    X(duckdb_execute_prepared) X(duckdb_row_count) X(duckdb_value_int64) X(duckdb_library_version)                  \
    X(duckdb_column_type) X(duckdb_column_name) X(duckdb_data_chunk_get_size) X(duckdb_data_chunk_get_vector)         \
    X(duckdb_vector_get_data) X(duckdb_vector_get_validity) X(duckdb_value_varchar)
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
    .package = "libduckdb, built for the libstdc++ that this process has, to read Parquet; or read it from Python "
               "with pyarrow installed",
    .names = (const char *const[]){CALLS(LIBRARY_NAME) NULL},
    .functions = &api,
};

typedef struct {
    duckdb_database database;
    bool expects_numbers; /* the last schema had only those in `number_types` */
} duck;

static rf_status open_database(duckdb_database *database, rf_error *error)
{
    static const char *const settings[][2] = {
        {"threads", "1"},       {"autoinstall_known_extensions", "false"}, {"autoload_known_extensions", "false"},
        {"temp_directory", ""}, {"arrow_large_buffer_size", "true"}, /* 2048 images may pass 2 GiB */
    };
    duckdb_config config = NULL;
    char *message = NULL;
    bool good = api.duckdb_create_config(&config) == DuckDBSuccess;

    for (size_t i = 0; good && i < COUNT_OF(settings); i++)
        good = api.duckdb_set_config(config, settings[i][0], settings[i][1]) == DuckDBSuccess;
    good = good && api.duckdb_open_ext(NULL, database, config, &message) == DuckDBSuccess;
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
static void turn_off_later_features(duckdb_database database)
{
    duckdb_connection connection = NULL;

    if (api.duckdb_connect(database, &connection) == DuckDBSuccess)
        api.duckdb_query(connection, "SET GLOBAL enable_external_file_cache = false", NULL);
    api.duckdb_disconnect(&connection);
}

static rf_status open_duck(void **context, rf_error *error)
{
    duck opened = {0};

    RETURN_ON_ERROR(rfi_library_load(&duckdb, error));
    RETURN_ON_ERROR(open_database(&opened.database, error));
    turn_off_later_features(opened.database);
    if ((*context = malloc(sizeof opened))) {
        *(duck *)*context = opened;
        return RF_OK;
    }
    api.duckdb_close(&opened.database);
    return rfi_error_no_memory(error);
}

static void close_duck(void *context)
{
    api.duckdb_close(&((duck *)context)->database);
    free(context);
}

/*
 * Queries on one file. DuckDB takes a path as a pattern, and as text that must be UTF-8, so it is given the name of a
 * descriptor instead.
 */
typedef struct {
    duckdb_connection connection;
    char path[32];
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
    free(s->select);
}

static rf_status begin_session(session *s, const duck *d, int fd, rf_error *error)
{
    snprintf(s->path, sizeof s->path, "/proc/self/fd/%d", fd);
    if (api.duckdb_connect(d->database, &s->connection) != DuckDBSuccess)
        return rfi_error_no_memory(error);

    /* What it decodes ahead leaves the CPU's cache before it is used. Early releases refuse, and decode none. */
    api.duckdb_query(s->connection, "SET streaming_buffer_size = '1KB'", NULL);
    return RF_OK;
}

/* The first line of DuckDB's message, in which the descriptor would mean nothing to the user. */
static rf_status refuse(const session *s, const char *message, rf_error *error)
{
    const char *text = message ? message : "no reason is given", *path = strstr(text, s->path);
    const int size = (int)strcspn(text, "\n");

    if (!path || path - text >= size)
        return rf_error_set(error, RF_ERR_FORMAT, "DuckDB cannot read it: %.*s", size, text);

    const char *rest = path + strlen(s->path);
    return rf_error_set(error, RF_ERR_FORMAT, "DuckDB cannot read it: %.*s(this file)%.*s", (int)(path - text), text,
                        size - (int)(rest - text), rest);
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
    RETURN_ON_ERROR(query(s, "SELECT row_group_num_rows FROM parquet_metadata($1) WHERE column_id = 0", error));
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

/* DuckDB's schema lacks the file's metadata. A value that is not UTF-8 fails the query, and names no classes. */
static rf_status query_features(session *s, struct ArrowSchema *schema, rf_error *error)
{
    static const char text[] = "SELECT decode(value) FROM parquet_kv_metadata($1) WHERE key = '" FEATURES_KEY "'::BLOB";

    if (query(s, text, NULL) != RF_OK || api.duckdb_row_count(&s->result) == 0)
        return RF_OK;

    char *features = api.duckdb_value_varchar(&s->result, 0, 0);
    const rf_status status = features ? rfi_arrow_metadata_set(schema, FEATURES_KEY, features, error) : RF_OK;
    api.duckdb_free(features);
    return status;
}

static rf_status query_footer(session *s, struct ArrowSchema *schema, bytes *groups, rf_error *error)
{
    RETURN_ON_ERROR(check_halves(s, error));
    RETURN_ON_ERROR(query_schema(s, "*", schema, error));
    RETURN_ON_ERROR(query_features(s, schema, error));
    return query_groups(s, groups, error);
}

static rf_status describe(void *context, int fd, struct ArrowSchema *schema, bytes *groups, rf_error *error)
{
    session s = {0};
    rf_status status = begin_session(&s, context, fd, error);

    if (status == RF_OK)
        status = query_footer(&s, schema, groups, error);
    end_session(&s);
    return status;
}

/* A connection has one result at a time, and the schema takes one, so the rows are asked for when they are needed. */
typedef struct {
    session session;
    duck *duck;
    uint64_t begin, end;
    size_t count;           /* of columns */
    number_column *numbers; /* if that is what they all are */
    bool started, has_timestamps;
    struct ArrowSchema suspect; /* that of the rows, if their timestamps may be INT96 */
} duck_stream;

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
    api.duckdb_destroy_result(&s->result);
    if (status == RF_OK && api.duckdb_execute_prepared_streaming(s->statement, &s->result) != DuckDBSuccess)
        return refuse(s, api.duckdb_result_error(&s->result), &s->failure);
    return status;
}

static const number_column number_types[] = {
    [DUCKDB_TYPE_TINYINT] = {.format = "c", .size = 1},  [DUCKDB_TYPE_UTINYINT] = {.format = "C", .size = 1},
    [DUCKDB_TYPE_SMALLINT] = {.format = "s", .size = 2}, [DUCKDB_TYPE_USMALLINT] = {.format = "S", .size = 2},
    [DUCKDB_TYPE_INTEGER] = {.format = "i", .size = 4},  [DUCKDB_TYPE_UINTEGER] = {.format = "I", .size = 4},
    [DUCKDB_TYPE_BIGINT] = {.format = "l", .size = 8},   [DUCKDB_TYPE_UBIGINT] = {.format = "L", .size = 8},
    [DUCKDB_TYPE_FLOAT] = {.format = "f", .size = 4},    [DUCKDB_TYPE_DOUBLE] = {.format = "g", .size = 8},
};

static bool has_only_numbers(const struct ArrowSchema *schema)
{
    for (int64_t i = 0; i < schema->n_children; i++)
        if (!strchr("cCsSiIlLfg", schema->children[i]->format[0]) || schema->children[i]->dictionary)
            return false;
    return true;
}

/* The rows' own result tells the types of numbers, which saves a query. False leaves all as if nothing was tried. */
static bool start_numbers(duck_stream *rows, struct ArrowSchema *schema)
{
    duckdb_result *result = &rows->session.result;
    bool good = (rows->numbers = calloc(rows->count, sizeof *rows->numbers)) && start_rows(rows) == RF_OK;

    for (size_t i = 0; good && i < rows->count; i++) {
        const size_t type = api.duckdb_column_type(result, i);

        if ((good = type < COUNT_OF(number_types) && number_types[type].format)) {
            rows->numbers[i] = number_types[type];
            rows->numbers[i].name = api.duckdb_column_name(result, i);
        }
    }
    if (good && rfi_numbers_schema(rows->numbers, rows->count, schema))
        return true;
    api.duckdb_destroy_result(result);
    free(rows->numbers);
    rows->numbers = NULL;
    rows->started = false;
    return false;
}

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *schema)
{
    duck_stream *rows = stream->private_data;
    session *s = &rows->session;

    if (rows->duck->expects_numbers && start_numbers(rows, schema))
        return 0;
    if (query_schema(s, s->select, schema, &s->failure) != RF_OK)
        return EIO;
    rows->duck->expects_numbers = has_only_numbers(schema);
    rows->has_timestamps = rfi_int96_is_possible(schema);
    return 0;
}

static rf_status copy_numbers(duck_stream *rows, duckdb_data_chunk chunk, struct ArrowArray *batch)
{
    for (size_t i = 0; i < rows->count; i++) {
        duckdb_vector vector = api.duckdb_data_chunk_get_vector(chunk, i);

        rows->numbers[i].values = api.duckdb_vector_get_data(vector);
        rows->numbers[i].validity = api.duckdb_vector_get_validity(vector);
    }
    return rfi_numbers_copy(rows->numbers, rows->count, api.duckdb_data_chunk_get_size(chunk), batch)
               ? RF_OK
               : rfi_error_no_memory(&rows->session.failure);
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *batch)
{
    duck_stream *rows = stream->private_data;
    session *s = &rows->session;
    duckdb_arrow_array out = (duckdb_arrow_array)batch;

    if (!rows->started && ((rows->has_timestamps && look_for_int96(rows) != RF_OK) || start_rows(rows) != RF_OK))
        return EIO;

    duckdb_data_chunk chunk = api.duckdb_stream_fetch_chunk(s->result);
    rf_status status = RF_OK;
    batch->release = NULL;
    if (chunk && rows->numbers)
        status = copy_numbers(rows, chunk, batch);
    else if (chunk)
        api.duckdb_result_arrow_array(s->result, chunk, &out);
    else if (api.duckdb_result_error(&s->result))
        status = refuse(s, api.duckdb_result_error(&s->result), &s->failure);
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
    free(rows->numbers);
    free(rows);
    stream->release = NULL;
}

/* Names cannot be bound as parameters. Within double quotes, only a double quote means anything. */
static char *quote_columns(const table_slice *slice)
{
    bytes list = {0};
    bool good = true;

    for (size_t i = 0; i < slice->column_count; i++) {
        good &= rfi_bytes_append(&list, &",\""[i == 0], 1 + (i > 0));
        for (const char *c = slice->columns[i]; *c; c++)
            good &= rfi_bytes_append(&list, *c == '"' ? "\"\"" : c, 1 + (*c == '"'));
        good &= rfi_bytes_append(&list, "\"", 1);
    }
    if (!good || !rfi_bytes_append(&list, "", 1))
        rfi_bytes_free(&list);
    return (char *)list.data;
}

static rf_status read_slice(void *context, const table_slice *slice, struct ArrowArrayStream *stream, rf_error *error)
{
    duck_stream *rows = malloc(sizeof *rows);

    if (!rows)
        return rfi_error_no_memory(error);
    *rows = (duck_stream){
        {.select = quote_columns(slice)}, context, slice->begin, slice->end, .count = slice->column_count};
    *stream = (struct ArrowArrayStream){get_schema, get_next, get_last_error, release, rows};

    const rf_status status =
        rows->session.select ? begin_session(&rows->session, context, slice->fd, error) : rfi_error_no_memory(error);
    if (status != RF_OK)
        release(stream);
    return status;
}

const table_reader rfi_duck = {.describe = describe, .read = read_slice, .open = open_duck, .close = close_duck};

#else

static rf_status open_duck(void **context, rf_error *error)
{
    (void)context;
    return rf_error_set(error, RF_ERR_UNSUPPORTED,
                        "this build does not read Parquet; install libduckdb and configure with --with-duckdb, or read "
                        "it from Python with pyarrow installed");
}

const table_reader rfi_duck = {.open = open_duck};

#endif
