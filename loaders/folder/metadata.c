#include "metadata.h"

#include <limits.h>
#include <stdlib.h>

#include "../request.h"
#include "../stores.h"
#include "base/error.h"
#include "base/type.h"
#include "batch/sample.h"
#include "io/folder.h"
#include "io/remote/object.h"
#include "io/root.h"
#include "names.h"

#define AS_A_TABLE "to have a sample for each row, open the table itself and add the stage `read_files`"

enum { FIRST_CAPACITY = 256 };

/* The tables of one source, each once. */
typedef struct {
    const file **files;
    const char **paths;
    size_t count;
    cJSON *options;
} table_files;

/* ---- Reading the rows ------------------------------------------------------------------------------------------ */

static rf_status keep_row(metadata_table *m, const rf_sample *from, rf_error *error)
{
    table *t = &m->rows.table;

    if (t->rows == t->capacity)
        RETURN_ON_ERROR(rfi_scratch_grow(&m->rows, 2 * t->capacity, error));

    rf_sample to = sample_view(t, t->rows, 0);
    to.error = error;
    for (size_t i = 0; i < m->columns.count; i++)
        RETURN_ON_ERROR(rf_sample_copy(&to, i, from, i));
    rfi_table_commit(t, 1, t->rows + 1);
    return RF_OK;
}

/* Counts the rows, and keeps them unless `m` is NULL. */
static rf_status read_rows(rf_source *source, metadata_table *m, size_t *count, rf_error *error)
{
    const rf_worker worker = {.size = sizeof worker, .count = 1, .world_size = 1};
    const rf_shard shard = {.size = sizeof shard, .count = 1};
    rf_reader *reader = rf_reader_open(source, &worker, error);
    rf_iterator *rows = reader ? rf_iterator_open(reader, &shard, NULL, 0, error) : NULL;
    rf_status status = rows ? RF_OK : error->status;
    rf_sample outer = {.error = error};

    for (*count = 0; status == RF_OK;) {
        const rf_sample *row;

        status = rf_iterator_next(rows, &outer, &row);
        if (status == RF_OK && m)
            status = keep_row(m, row, error);
        *count += status == RF_OK;
    }
    rf_iterator_close(rows);
    rf_reader_close(reader);
    if (status == RF_ERR_SAMPLE) /* it cannot be skipped here */
        status = error->status = RF_ERR_FORMAT;
    return status == RF_END ? RF_OK : status;
}

static rf_source *open_tables(const table_files *tables, size_t first, size_t count, rf_error *error)
{
    tally unused = {0};

    return rfi_open(tables->paths + first, count, tables->options, &unused, error);
}

static rf_status count_rows(const table_files *tables, size_t index, size_t *count, rf_error *error)
{
    *count = 0;
    if (tables->files[index]->size == 0)
        return RF_OK;

    rf_source *source = open_tables(tables, index, 1, error);
    const rf_status status = source ? read_rows(source, NULL, count, error) : error->status;
    rf_source_close(source);
    return status;
}

static rf_status check_columns(const schema *columns, const char *table_name, rf_error *error)
{
    static const char *const more_files[] = {"_" FILE_NAME_COLUMN, FILE_NAME_COLUMN "s", NULL};

    for (const rf_field *c = columns->fields; c < columns->fields + columns->count; c++) {
        if (rfi_name_has_ending(c->name, more_files))
            return rf_error_set(error, RF_ERR_FORMAT,
                                "%s: the column `%s` gives a sample several files, but in a folder each file is a "
                                "sample; " AS_A_TABLE,
                                table_name, c->name);
        if (strcmp(c->name, FILE_NAME_COLUMN) == 0 && (c->dtype != RF_TEXT || c->json))
            return rf_error_set(error, RF_ERR_FORMAT, "%s: the column `%s` is %s, and not the text of a path",
                                table_name, c->name, rfi_type_text(c).text);
    }
    return RF_OK;
}

/* Returns RF_END for a table that only happens to have the name. */
static rf_status take_rows(metadata_table *m, rf_source *source, const char *table_name, rf_error *error)
{
    const rf_source_info *info = rf_source_describe(source);
    size_t count;

    RETURN_ON_ERROR(rfi_schema_init(&m->columns, info->fields, info->field_count, error));
    RETURN_ON_ERROR(check_columns(&m->columns, table_name, error));
    if (rfi_metadata_column(m, FILE_NAME_COLUMN) == SIZE_MAX)
        return RF_END;
    if (!rfi_scratch_init(&m->rows, &m->columns))
        return rfi_error_no_memory(error);
    RETURN_ON_ERROR(scratch_begin(&m->rows, FIRST_CAPACITY, error));
    return read_rows(source, m, &count, error);
}

/* ---- Matching rows with files ---------------------------------------------------------------------------------- */

static int compare_file_rows(const void *a, const void *b)
{
    return strcmp(((const file_row *)a)->name, ((const file_row *)b)->name);
}

static int compare_with_file_row(const void *name, const void *entry)
{
    return compare_pieces(*(const piece *)name, piece_of(((const file_row *)entry)->name));
}

static file_row *find_file(const metadata_table *m, piece name)
{
    return bsearch(&name, m->files, m->file_count, sizeof *m->files, compare_with_file_row);
}

size_t rfi_metadata_row(const metadata_table *m, const char *name, size_t size)
{
    const file_row *found = find_file(m, (piece){name, size});

    return found ? found->row : NO_ROW;
}

static rf_status list_files(metadata_table *m, const file_list *samples, rf_error *error)
{
    m->files = calloc(samples->count + 1, sizeof *m->files);
    if (!m->files)
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < samples->count; i++)
        m->files[i] = (file_row){.name = samples->files[i].name, .row = NO_ROW};
    qsort(m->files, samples->count, sizeof *m->files, compare_file_rows);

    /* A folder may have been named twice. */
    for (size_t i = 0; i < samples->count; i++)
        if (m->file_count == 0 || compare_file_rows(&m->files[m->file_count - 1], &m->files[i]) != 0)
            m->files[m->file_count++] = m->files[i];
    return RF_OK;
}

/* The name that the folder's listing has for a cell of this table. False if the cell can name none of its files. */
static bool spell_name(bytes *name, const char *table_name, piece cell)
{
    char path[PATH_MAX];

    if (cell.size >= sizeof path || memchr(cell.text, '\0', cell.size))
        return false;
    for (size_t i = 0; i < cell.size; i++)
        path[i] = (char)(cell.text[i] == '\\' ? '/' : cell.text[i]);
    path[cell.size] = '\0';
    if (!rfi_path_normalise(path) || !rfi_bytes_assign(name, table_name, (size_t)(basename(table_name) - table_name)))
        return false;
    if (rfi_name_is_web(table_name))
        return rfi_url_escape(name, path, "/=");
    return rfi_bytes_append(name, path, strlen(path));
}

typedef struct {
    size_t row;  /* the next */
    bytes name;  /* room for one */
    size_t idle; /* the rows that name no file */
    rf_error first_idle;
} matching;

static rf_status match_rows(metadata_table *m, const char *table_name, size_t end, matching *so_far, rf_error *error)
{
    const size_t names = rfi_metadata_column(m, FILE_NAME_COLUMN);

    for (; so_far->row < min_u64(end, m->rows.table.rows); so_far->row++) {
        const rf_sample row = sample_view(&m->rows.table, so_far->row, 0);
        file_row *named = NULL;
        piece cell;

        cell.text = rf_sample_value(&row, names, &cell.size);
        if (cell.size && spell_name(&so_far->name, table_name, cell) && so_far->name.size)
            named = find_file(m, (piece){(const char *)so_far->name.data, so_far->name.size});
        if (named && named->row != NO_ROW)
            return rf_error_set(error, RF_ERR_FORMAT, "%s: %s has more than one row; " AS_A_TABLE, table_name,
                                named->name);
        if (named)
            named->row = so_far->row;
        else if (so_far->idle++ == 0)
            rf_error_set(&so_far->first_idle, RF_OK, "\"%.*s\" in %s", (int)min_u64(cell.size, 100),
                         cell.size ? cell.text : "", table_name);
    }
    return RF_OK;
}

static rf_status judge_match(metadata_table *m, const matching *done, const char *table_name, rf_error *error)
{
    const char *example = NULL;
    size_t lacking = 0;

    for (size_t i = 0; i < m->file_count; i++)
        if (m->files[i].row == NO_ROW && lacking++ == 0)
            example = m->files[i].name;
    if (lacking == m->file_count)
        return rf_error_set(error, RF_ERR_FORMAT,
                            "%s: no `" FILE_NAME_COLUMN
                            "` is the path of a sample, such as %s, from the table's folder",
                            table_name, example);
    m->has_all_files = lacking == 0;
    if (lacking)
        rfi_error_suffix(&m->warning, "the metadata has no row for %zu of the files, such as %s, so those get nulls; ",
                         lacking, example);
    if (done->idle)
        rfi_error_suffix(&m->warning,
                         "no sample has the `" FILE_NAME_COLUMN "` of %zu of the metadata's rows, such as %s; ",
                         done->idle, done->first_idle.message);
    return RF_OK;
}

/* The tables are read together, so that a column has one type. Counting each alone then tells which has a row. */
static rf_status match_tables(metadata_table *m, const table_files *tables, const char *first_name, rf_error *error)
{
    matching so_far = {0};
    rf_status status = RF_OK;

    for (size_t i = 0; status == RF_OK && i < tables->count; i++) {
        size_t count = m->rows.table.rows;

        if (i + 1 < tables->count)
            status = count_rows(tables, i, &count, error);
        if (status == RF_OK)
            status = match_rows(m, tables->files[i]->name, so_far.row + count, &so_far, error);
    }
    rfi_bytes_free(&so_far.name);
    return status == RF_OK ? judge_match(m, &so_far, first_name, error) : status;
}

/* ---- Opening --------------------------------------------------------------------------------------------------- */

static bool add_option(cJSON *options, const char *name, const cJSON *value)
{
    if (!value || json_member(options, name))
        return true;
    return cJSON_AddItemToObject(options, name, cJSON_Duplicate(value, true));
}

/* All rows are read anyway, so all decide the types. */
static cJSON *table_options(const open_request *r, const cJSON *given, const file *first)
{
    static const char *const parquet[] = {".parquet", NULL};
    const cJSON iterable = {.type = cJSON_String, .valuestring = (char *)"iterable"};
    const cJSON everything = {.type = cJSON_Number, .valuedouble = 0x1p53};
    cJSON *options = cJSON_IsObject(given) ? cJSON_Duplicate(given, true) : cJSON_CreateObject();
    bool good = options && add_option(options, "mode", &iterable);

    if (!rfi_name_has_ending(first->name, parquet))
        good = good && add_option(options, "infer_bytes", &everything);
    for (const option *o = rfi_store_options; o->name; o++)
        good = good && add_option(options, o->name, option_value(r->options, o));
    if (good)
        return options;
    cJSON_Delete(options);
    return NULL;
}

/* The table is opened by its name, so this read is what holds it to a manifest's digest. */
static rf_status check_unchanged(const file *f, rf_error *error)
{
    handle h = handle_of(f);
    char byte;
    const rf_status status = f->expected ? rfi_handle_read(&h, 0, &byte, min_u64(f->size, 1), error) : RF_OK;

    rfi_handle_close(&h);
    return status;
}

static bool has_table(const table_files *tables, const file *f)
{
    for (size_t i = 0; i < tables->count; i++)
        if (strcmp(tables->files[i]->name, f->name) == 0)
            return true;
    return false;
}

static bool has_field(const rf_source_info *info, const char *name)
{
    for (size_t i = 0; i < info->field_count; i++)
        if (strcmp(info->fields[i].name, name) == 0)
            return true;
    return false;
}

/* A member such as "objects.bbox" is a column only if the table is opened with it among its `fields`. Takes `source`.
 */
static rf_source *with_members(rf_source *source, table_files *tables, const cJSON *wanted, rf_error *error)
{
    if (!source || !wanted || json_member(tables->options, "fields"))
        return source;

    const rf_source_info *info = rf_source_describe(source);
    cJSON *fields = cJSON_CreateStringArray((const char *[]){FILE_NAME_COLUMN}, 1);
    bool good = fields != NULL;
    bool has_members = false;

    for (const cJSON *name = wanted->child; good && name; name = name->next) {
        const bool is_column = has_field(info, name->valuestring);
        const bool is_member = !is_column && strchr(name->valuestring, '.');

        has_members |= is_member;
        if (is_member || (is_column && strcmp(name->valuestring, FILE_NAME_COLUMN) != 0))
            good = cJSON_AddItemToArray(fields, cJSON_CreateString(name->valuestring));
    }
    good = good && (!has_members || add_option(tables->options, "fields", fields));
    cJSON_Delete(fields);
    if (good && !has_members)
        return source;
    rf_source_close(source);
    if (good)
        return open_tables(tables, 0, tables->count, error);
    rfi_error_no_memory(error);
    return NULL;
}

static rf_status read_tables(metadata_table *m, const dataset *d, table_files *tables, const cJSON *wanted,
                             rf_error *error)
{
    const file_list samples = dataset_samples(d);

    for (const file *f = samples.files + samples.count; f < d->list.files + d->list.count; f++) {
        if (has_table(tables, f))
            continue;
        RETURN_ON_ERROR(check_unchanged(f, error));
        tables->files[tables->count] = f;
        tables->paths[tables->count++] = f->remote ? f->remote->url : f->name;
    }

    const char *table_name = samples.files[samples.count].name;
    rf_source *source = with_members(open_tables(tables, 0, tables->count, error), tables, wanted, error);
    const rf_status status = source ? take_rows(m, source, table_name, error) : error->status;
    rf_source_close(source);
    if (status == RF_END) {
        rfi_error_suffix(&m->warning, "%s is not joined, since it has no column `" FILE_NAME_COLUMN "`; ", table_name);
        return RF_OK;
    }
    RETURN_ON_ERROR(status);
    RETURN_ON_ERROR(list_files(m, &samples, error));
    return match_tables(m, tables, table_name, error);
}

rf_status rfi_metadata_read(metadata_table *m, const dataset *d, const open_request *r, const cJSON *given,
                            rf_error *error)
{
    table_files tables = {.files = (const file **)calloc(d->sidecars, sizeof(const file *)),
                          .paths = (const char **)calloc(d->sidecars, sizeof *tables.paths),
                          .options = table_options(r, given, &d->list.files[d->list.count - 1])};
    rf_status status;

    if (tables.files && tables.paths && tables.options)
        status = read_tables(m, d, &tables, r->fields, error);
    else
        status = rfi_error_no_memory(error);
    if (status != RF_OK)
        rfi_error_suffix(error, ". The option `metadata` takes the table's own options, or false to do without it");
    cJSON_Delete(tables.options);
    free((void *)tables.paths);
    free((void *)tables.files);
    return status;
}

size_t rfi_metadata_column(const metadata_table *m, const char *name)
{
    for (size_t i = 0; i < m->columns.count; i++)
        if (strcmp(m->columns.fields[i].name, name) == 0)
            return i;
    return SIZE_MAX;
}

void rfi_metadata_free(metadata_table *m)
{
    if (m->rows.table.schema)
        rfi_scratch_free(&m->rows);
    rfi_schema_free(&m->columns);
    free(m->files);
}
