/* Opening CSV and TSV: the options, and the steps from files to a source. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "io/encoding.h"
#include "summary.h"

enum { MAX_HEADER_ROWS = 16 };
enum {
    SEPARATOR,
    QUOTE,
    ESCAPE,
    MULTILINE,
    ENCODING,
    SKIP_ROWS,
    HEADER,
    NAMES,
    SKIP_PREFIX,
    KEEP_EMPTY_ROWS,
    SHORT_ROWS,
    TRIM,
    DECIMAL,
    NULL_VALUES,
    INFER_BYTES,
    MAX_RECORD_BYTES,
    MAX_MAP_BYTES
};

static const option options[] = {
    [SEPARATOR] = {.name = "separator", .type = OPTION_TEXT},
    [QUOTE] = {.name = "quote", .type = OPTION_TEXT},
    [ESCAPE] = {.name = "escape", .type = OPTION_TEXT},
    [MULTILINE] = {.name = "multiline", .type = OPTION_FLAG},
    [ENCODING] = {.name = "encoding", .type = OPTION_TEXT},
    [SKIP_ROWS] = {"skip_rows", OPTION_COUNT, .most = INT32_MAX},
    [HEADER] = {.name = "header", .type = OPTION_ANY},
    [NAMES] = {.name = "names", .type = OPTION_NAMES},
    [SKIP_PREFIX] = {.name = "skip_prefix", .type = OPTION_TEXT},
    [KEEP_EMPTY_ROWS] = {.name = "keep_empty_rows", .type = OPTION_FLAG},
    [SHORT_ROWS] = {.name = "short_rows", .type = OPTION_FLAG},
    [TRIM] = {.name = "trim", .type = OPTION_FLAG},
    [DECIMAL] = {.name = "decimal", .type = OPTION_TEXT},
    [NULL_VALUES] = {.name = "null_values", .type = OPTION_NAMES},
    [INFER_BYTES] = INFER_BYTES_OPTION,
    [MAX_RECORD_BYTES] = {"max_record_bytes", OPTION_COUNT, .least = 1, .most = 2047 * MIB, .fallback = 64 * MIB},
    [MAX_MAP_BYTES] = TABLE_MAX_MAP_BYTES,
    {0},
};

static const cJSON *given(const csv_source *source, int index)
{
    return option_value(source->options, &options[index]);
}

/* Leaves `*mark` alone if the option is not given. A shell makes a real tab hard to type. */
static rf_status read_mark(const csv_source *source, int index, int *mark, rf_error *error)
{
    const char *text = cJSON_GetStringValue(given(source, index));

    if (!text)
        return RF_OK;
    if (strcmp(text, "\\t") == 0 || strcmp(text, "tab") == 0)
        text = "\t";
    *mark = *text ? (unsigned char)*text : CSV_NONE;
    if (*text ? !text[1] && csv_can_separate(*text) && (index == SEPARATOR || *text > ' ') : index != SEPARATOR)
        return RF_OK;
    return rf_error_set(error, RF_ERR_ARGUMENT, "the option `%s` must be one ASCII mark%s, not \"%s\"",
                        options[index].name, index == SEPARATOR ? ", a space or \"tab\"" : " or \"\"", text);
}

static rf_status read_dialect(csv_source *source, rf_error *error)
{
    const char *prefix = cJSON_GetStringValue(given(source, SKIP_PREFIX));
    int separator = 0, quote = '"', escape = CSV_NONE;

    if (read_mark(source, SEPARATOR, &separator, error) != RF_OK || read_mark(source, QUOTE, &quote, error) != RF_OK ||
        read_mark(source, ESCAPE, &escape, error) != RF_OK)
        return RF_ERR_ARGUMENT;
    if (separator == quote || separator == escape || (prefix && strpbrk(prefix, "\r\n")))
        return rf_error_set(
            error, RF_ERR_ARGUMENT,
            "the option `separator` must differ from `quote` and `escape`, and `skip_prefix` be one line");
    source->settings.dialect =
        (csv_dialect){.separator = (char)separator,
                      .quote = quote,
                      .escape = escape == quote ? CSV_NONE : escape,
                      .multiline = !cJSON_IsFalse(given(source, MULTILINE)),
                      .keep_empty_rows = cJSON_IsTrue(given(source, KEEP_EMPTY_ROWS)),
                      .skip_prefix = prefix ? prefix : "",
                      .max_record_bytes = option_count(source->options, &options[MAX_RECORD_BYTES])};
    return RF_OK;
}

static rf_status read_header_rows(const cJSON *value, int64_t *rows, rf_error *error)
{
    *rows = !value ? CSV_AUTO : cJSON_IsNumber(value) ? value->valueint : cJSON_IsTrue(value);
    if (!value || cJSON_IsBool(value) ||
        (cJSON_IsNumber(value) && value->valuedouble == (double)*rows && *rows >= 0 && *rows <= MAX_HEADER_ROWS))
        return RF_OK;
    return rf_error_set(error, RF_ERR_ARGUMENT, "the option `header` must be true, false or a number of rows up to %d",
                        MAX_HEADER_ROWS);
}

static rf_status read_settings(csv_source *source, const open_request *r, rf_error *error)
{
    const char *decimal = cJSON_GetStringValue(given(source, DECIMAL));
    csv_settings *s = &source->settings;

    *s = (csv_settings){
        .skip_rows = given(source, SKIP_ROWS) ? (int64_t)option_count(source->options, &options[SKIP_ROWS]) : CSV_AUTO,
        .trim = given(source, TRIM) ? cJSON_IsTrue(given(source, TRIM)) : CSV_AUTO,
        .decimal = (char)(decimal ? *decimal : 0),
        .short_rows = cJSON_IsTrue(given(source, SHORT_ROWS)),
        .totals_are_settled = given(source, SKIP_PREFIX),
        .quotes_are_settled = given(source, QUOTE) || given(source, ESCAPE),
        .least_width = s->least_width,
        .encoding = cJSON_GetStringValue(given(source, ENCODING)),
        .names = given(source, NAMES),
        .null_values = given(source, NULL_VALUES),
        .infer_bytes = option_count(source->options, &options[INFER_BYTES])};

    /* A manifest with no summary has counted the records as the options alone split them, and spares us a pass. */
    if (r->known_parts && !r->known_inferences) {
        s->quotes_are_settled = s->totals_are_settled = true;
        s->infer_bytes = s->infer_bytes ? s->infer_bytes : 4 * MIB;
    }
    if (decimal && strcmp(decimal, ".") != 0 && strcmp(decimal, ",") != 0)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the option `decimal` must be \".\" or \",\", not \"%s\"", decimal);

    if (s->encoding)
        RETURN_ON_ERROR(rfi_encoding_check(s->encoding, error));
    RETURN_ON_ERROR(read_header_rows(given(source, HEADER), &s->header_rows, error));
    return read_dialect(source, error);
}

static rf_status sniff_files(csv_source *source, rf_error *error)
{
    const dataset *d = &source->base.data;
    csv_settings *s = &source->settings;
    column_list *columns = &source->columns;

    for (const cJSON *name = s->names ? s->names->child : NULL; name; name = name->next)
        RETURN_ON_ERROR(rfi_columns_add(
            columns, &(rf_field){.name = name->valuestring, .dtype = RF_TEXT, .nullable = true}, error));
    if (s->names)
        RETURN_ON_ERROR(rfi_columns_sort(columns, error));
    for (size_t i = 0; i < d->list.count; i++) {
        dataset_look_ahead(d, i, LOOK_AHEAD_PIECE, 0);
        source->files[i].content = &d->contents[i];
        RETURN_ON_ERROR(rfi_csv_sniff(&source->files[i], s, columns, error));
        if (columns->count > CSV_MAX_COLUMNS)
            return rf_error_set(error, RF_ERR_FORMAT, "%s: with this file the table has more than %d columns",
                                d->list.files[i].name, CSV_MAX_COLUMNS);
    }
    if (columns->count == 0)
        return rf_error_set(error, RF_ERR_FORMAT, "%s: the data is empty; give the option `names` to read it anyway",
                            d->list.files[0].name);
    if (!s->dialect.separator)
        s->dialect.separator = ',';
    for (csv_file *f = source->files; f < source->files + d->list.count; f++) {
        f->dialect = s->dialect;
        if (f->quotes_are_text)
            f->dialect.quote = CSV_NONE;
    }
    return RF_OK;
}

/* Takes what the summary has found against the guesses from the files' first rows. False if there is nothing new. */
static bool revise(csv_source *source, const csv_summary *summary)
{
    csv_settings *s = &source->settings;
    bool revised = false;

    for (size_t i = 0; i < source->base.data.list.count; i++) {
        const file_summary *found = &summary->files[i];
        csv_file *f = &source->files[i];

        if (found->quotes_are_text && !f->quotes_are_text) {
            f->quotes_are_text = revised = true;
        } else if (found->width > s->least_width) {
            s->least_width = found->width;
            revised = true;
        } else if (found->totals && !f->totals) {
            f->totals = found->totals;
            revised = true;
        }
    }
    return revised;
}

/* Keeps only what revise() has set. */
static void forget_tables(csv_source *source)
{
    for (size_t i = 0; source->files && i < source->base.data.list.count; i++) {
        csv_file *f = &source->files[i];

        rfi_bytes_free(&f->header);
        rfi_bytes_free(&f->held);
        free(f->cell_of);
        *f = (csv_file){.quotes_are_text = f->quotes_are_text, .totals = f->totals};
    }
    rfi_columns_free(&source->columns);
    source->indexed = false;
}

static rf_status find_tables(csv_source *source, const open_request *r, csv_summary *summary, rf_error *error)
{
    do {
        forget_tables(source);
        rfi_csv_summary_free(summary);
        RETURN_ON_ERROR(read_settings(source, r, error));
        RETURN_ON_ERROR(sniff_files(source, error));
        if (!r->iterable)
            RETURN_ON_ERROR(rfi_csv_hold(source, option_count(r->options, &options[MAX_MAP_BYTES]), error));
        RETURN_ON_ERROR(rfi_csv_summarise(source, r, summary, error));
    } while (revise(source, summary));
    return RF_OK;
}

static rf_status list_passed_over(const csv_source *source, const csv_summary *summary, open_request *r,
                                  rf_error *error)
{
    for (size_t i = 0; i < source->base.data.list.count; i++) {
        const csv_file *f = &source->files[i];
        const char *or_more = summary->whole ? "" : "at least ";
        const struct {
            const char *bound;
            uint64_t count;
            const char *noun, *rest;
        } rows[] = {{"", f->title_lines, "line", "above the table"},
                    {or_more, summary->files[i].empty_rows, "row", "of empty cells"},
                    {or_more, summary->files[i].headers, "repeat", "of the header"},
                    {"", f->totals > 0, "row", "of totals"}};

        for (size_t k = 0; k < COUNT_OF(rows); k++)
            if (rows[k].count > 0)
                RETURN_ON_ERROR(rfi_request_pass_over(r, error, "%s: %s%" PRIu64 " %s%s %s", f->content->file->name,
                                                      rows[k].bound, rows[k].count, rows[k].noun,
                                                      rows[k].count == 1 ? "" : "s", rows[k].rest));
    }
    return RF_OK;
}

static rf_status plan_fields(csv_source *source, open_request *r, csv_summary *summary, rf_error *error)
{
    dataset *d = &source->base.data;

    RETURN_ON_ERROR(find_tables(source, r, summary, error));
    RETURN_ON_ERROR(rfi_layout_plan_files(&source->layout, &source->columns, d, r, d->list.files[0].name, error));
    RETURN_ON_ERROR(rfi_csv_infer(source, summary, r, error));
    RETURN_ON_ERROR(rfi_layout_settle(&source->layout, r, error));
    return list_passed_over(source, summary, r, error);
}

static rf_status prepare(driver_source *base, open_request *r, rf_error *error)
{
    csv_source *source = (csv_source *)base;
    csv_summary summary = {0};

    source->options = cJSON_Duplicate(r->options, true);
    source->files = calloc(base->data.list.count, sizeof *source->files);
    if (!source->options || !source->files)
        return rfi_error_no_memory(error);

    const rf_status status = plan_fields(source, r, &summary, error);
    rfi_csv_summary_free(&summary);
    RETURN_ON_ERROR(status);
    base->fields = source->layout.fields;
    base->field_count = source->layout.field_count;
    rfi_driver_extend_fingerprint(base, rfi_csv_hash_records(source));
    return rfi_csv_index(source, r, error);
}

static void free_own(driver_source *base)
{
    csv_source *source = (csv_source *)base;

    forget_tables(source);
    rfi_layout_free(&source->layout);
    cJSON_Delete(source->options);
    free(source->files);
}

/* Text in which a separator comes equally often on two lines in a row, or often on a line too long to see the end of.
 */
static bool has_columns(const unsigned char *head, size_t size, unsigned char separator)
{
    size_t before = 0, count = 0;
    bool quoted = false;

    for (size_t i = 0; i < size; i++) {
        quoted ^= head[i] == '"';
        count += !quoted && head[i] == separator;
        if (count && !quoted && (head[i] == '\n' || head[i] == '\r' || i + 1 == size)) {
            if (count == before || (size == FORMAT_HEAD_SIZE && i + 1 == size && (before || count > 8)))
                return true;
            before = count;
            count = 0;
        }
    }
    return false;
}

static bool resembles(const unsigned char *head, size_t size)
{
    if (!rfi_encoding_marked(head, size) && memchr(head, 0, size))
        return false;
    return has_columns(head, size, ',') || has_columns(head, size, '\t') || has_columns(head, size, ';') ||
           has_columns(head, size, '|');
}

static const source_type type = {sizeof(csv_source), &rfi_csv_ops, free_own};
static const char *const endings[] = {".csv", ".tsv", ".tab", ".psv", NULL};
static const stage *const stages[] = {&rfi_stage_columns, NULL};

const format rfi_format_csv = {.name = "csv",
                               .endings = endings,
                               .options = options,
                               .stages = stages,
                               .iterates_by_default = true,
                               .resembles = resembles,
                               .type = &type,
                               .prepare = prepare};
