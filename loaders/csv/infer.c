/* The types of the columns, and the decimal mark, from the first rows. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "csv.h"

enum { POINT, COMMA, MARK_COUNT };
enum { NUMBERS_FOR_A_WORD = 20, NUMBERS_FOR_THE_FIRST_WORD = 4, NUMBERS_FOR_A_SLIP = 2 };

static const char marks[] = ".,";

/* A cell that a message may quote. */
typedef struct {
    excerpt shown;
    const csv_file *file; /* NULL if there is none */
    csv_place place;
} example_cell;

/* A column as it reads with one decimal mark. */
typedef struct {
    uint64_t numbers, words;
    bool has_float, has_negative, has_unsigned, has_code; /* the last: digits that no integer would keep */
    bool has_slip;                                        /* a word with a digit in it, such as 1O or 12 kg */
    double sum;
    example_cell telling; /* it has the mark, and is no number with the other */
} reading;

typedef struct {
    reading with[MARK_COUNT];
    uint64_t booleans, values;
    example_cell doubtful, first_word; /* the former is a number with either mark, as 1,234 is */
    bool delivered;
} column_notes;

typedef struct {
    csv_source *source;
    column_notes *columns;
    const csv_reader *reader;
    uint64_t rows, spent;
    example_cell total; /* the last row, if it says that it is the sum of the others and is */
} inference;

static void keep_example(const inference *s, example_cell *w, csv_cell cell)
{
    if (!w->file)
        *w = (example_cell){rfi_csv_excerpt(cell), s->reader->file, s->reader->record_place};
}

/* U+FF01 to U+FF5E are ASCII's marks, digits and letters at the width of a Chinese character. */
static bool is_full_width_number(csv_cell cell, number_style style)
{
    char narrow[64 + CSV_PADDING] = {0};
    uint32_t size = 0, at = 0;
    cell_number n;

    for (; at < cell.size && size < sizeof narrow - CSV_PADDING; at++) {
        const bool wide = cell.size - at >= 3 && memcmp(cell.text + at, "\xEF\xBC", 2) == 0;

        at += wide ? 2 : 0;
        narrow[size++] = (char)((unsigned char)cell.text[at] - (wide ? 0x60 : 0));
    }
    return at == cell.size && size < at && rfi_csv_number((csv_cell){.text = narrow, .size = size}, style, &n);
}

/* Full-width digits, a spreadsheet's error, an accountant's dash or negative: none suggests a column of text. */
static bool stands_for_number(csv_cell cell, number_style style)
{
    const char first = cell.text[0], last = cell.text[cell.size - 1];
    const bool bracketed = first == '(' && last == ')';
    cell_number n;

    if (is_full_width_number(cell, style))
        return true;
    if (first == '#')
        return (last == '!' || last == '?') && cell.size <= 8;
    if (!bracketed && last != '-')
        return false;
    cell.text += bracketed;
    cell.size -= 1U + bracketed;
    return cell.size == 0 || rfi_csv_number(cell, style, &n);
}

static void note_number(reading *r, number_form form, cell_number n)
{
    r->numbers++;
    r->sum += number_as_float(n);
    r->has_float |= form == A_NUMBER && n.is_float;
    r->has_negative |= !n.is_float && n.negative;
    r->has_unsigned |= !n.is_float && n.magnitude > (uint64_t)INT64_MAX + n.negative;
    r->has_code |= form != A_NUMBER;
}

static void note_word(reading *r, csv_cell cell)
{
    if (r->words++ > 0) /* only a lone word is taken for a slip */
        return;
    for (uint32_t i = 0; i < cell.size; i++)
        r->has_slip |= cell.text[i] >= '0' && cell.text[i] <= '9';
}

static void note_cell(const inference *s, column_notes *c, csv_cell cell)
{
    const csv_settings *settings = &s->source->settings;
    cell_number n[MARK_COUNT];
    number_form forms[MARK_COUNT];

    if (cell.size == 0 || (settings->null_values && rfi_csv_is_missing(settings, cell)))
        return;
    for (int m = 0; m < MARK_COUNT; m++)
        forms[m] = csv_number(cell, style_with_point(marks[m]), &n[m]);
    if (!forms[POINT] && !forms[COMMA] && rfi_csv_is_missing(settings, cell))
        return;
    c->values++;
    c->booleans += cell_spells(cell, "true") || cell_spells(cell, "false");
    for (int m = 0; m < MARK_COUNT; m++) {
        if (forms[m])
            note_number(&c->with[m], forms[m], n[m]);
        else if (!stands_for_number(cell, style_with_point(marks[m])))
            note_word(&c->with[m], cell);

        /* Points alone do not speak for a decimal comma: 192.168.100.200 is no number. */
        if (forms[m] && !forms[!m] && (m == POINT || memchr(cell.text, ',', cell.size)))
            keep_example(s, &c->with[m].telling, cell);
    }
    if (forms[POINT] && forms[COMMA] && n[POINT].is_float != n[COMMA].is_float)
        keep_example(s, &c->doubtful, cell);
    if (!forms[POINT] && !forms[COMMA])
        keep_example(s, &c->first_word, cell);
}

static bool is_total(const inference *s, const csv_file *f, const csv_record *r)
{
    const csv_cell label = cell_trimmed(record_cell(r, 0));
    cell_number n;

    if (s->rows < 2 || !(cell_spells(label, "total") || cell_spells(label, "totals") || cell_spells(label, "sum") ||
                         cell_spells(label, "grand total")))
        return false;
    for (size_t i = 0; i < s->source->columns.count; i++) {
        for (int m = 0; m < MARK_COUNT; m++) {
            const double sum = s->columns[i].with[m].sum;
            if (csv_number(cell_of_column(f, r, i), style_with_point(marks[m]), &n) &&
                fabs(number_as_float(n) - sum) < fabs(sum) / 100) /* the cells may be shown rounded */
                return true;
        }
    }
    return false;
}

static void note_record(inference *s, const csv_file *f, const csv_record *r)
{
    if (r->fault || r->filled > f->width || (r->count < f->width && !s->source->settings.short_rows))
        return;
    s->total.file = NULL;
    if (is_total(s, f, r))
        keep_example(s, &s->total, cell_trimmed(record_cell(r, 0)));
    for (size_t i = 0; i < s->source->columns.count; i++)
        note_cell(s, &s->columns[i], cell_trimmed(cell_of_column(f, r, i)));
    s->rows++;
}

static rf_status refuse(const example_cell *w, rf_error *error)
{
    return rfi_csv_add_context(w->file, w->place, error);
}

/* A fault in the data is passed over here, so that it is reported in its turn, after the records before it. */
static rf_status infer_from_file(inference *s, const csv_file *f, rf_error *error)
{
    const csv_settings *settings = &s->source->settings;
    csv_reader r = csv_reader_of(s->source, f);
    rf_status status = RF_OK;

    s->reader = &r;
    s->total.file = NULL;
    while (s->spent < settings->infer_bytes && (status = rfi_csv_next(&r, error)) == RF_OK) {
        note_record(s, f, &r.record);
        s->spent += r.record.size;
    }
    s->reader = NULL;
    rfi_csv_reader_close(&r);
    if (status != RF_END || !s->total.file || settings->totals_are_settled)
        return status >= 0 || status == RF_ERR_FORMAT ? RF_OK : status;
    rf_error_set(
        error, RF_ERR_FORMAT,
        "the last row is the sum of the others; set skip_prefix=\"%s\" to leave it out, or skip_prefix=\"\" to "
        "keep it",
        s->total.shown.text);
    return refuse(&s->total, error);
}

/*
 * A few words among numbers are taken for faults, which will be reported, and not for a column of text. Whole numbers
 * may be labels, as words are, so it takes more of them to show that.
 */
static bool is_numeric(const reading *r)
{
    const uint64_t for_one_word = r->has_float || r->has_slip ? NUMBERS_FOR_A_SLIP : NUMBERS_FOR_THE_FIRST_WORD;

    return r->numbers > 0 && r->numbers >= (r->words == 1 ? for_one_word : r->words * NUMBERS_FOR_A_WORD);
}

static bool is_declared_text(const open_request *r, const char *name)
{
    const char *text = cJSON_GetStringValue(json_member(column_option(r, COLUMN_TYPES), name));
    rf_field type;

    return text && rfi_type_parse(text, &type) && dtype_is_string(type.dtype) && !type.json;
}

/* What the columns of numbers show. Any of them is evidence, but only doubt about one that is delivered matters. */
typedef struct {
    const example_cell *telling[MARK_COUNT], *doubtful[MARK_COUNT];
    bool matters;
} mark_evidence;

static mark_evidence weigh_marks(const inference *s, const open_request *r)
{
    mark_evidence e = {0};

    for (size_t i = 0; i < s->source->columns.count; i++) {
        const column_notes *c = &s->columns[i];
        if (is_declared_text(r, s->source->columns.at[i].name))
            continue;
        for (int m = 0; m < MARK_COUNT; m++) {
            const bool numeric = is_numeric(&c->with[m]);
            const bool doubtful = numeric && c->doubtful.file && strchr(c->doubtful.shown.text, marks[m]);

            if (numeric && c->with[m].telling.file && !e.telling[m])
                e.telling[m] = &c->with[m].telling;
            if (doubtful && !e.doubtful[m])
                e.doubtful[m] = &c->doubtful;
            e.matters |= c->delivered && (doubtful || (numeric && c->with[m].telling.file));
        }
    }
    return e;
}

/*
 * Where commas part the cells, a point is a decimal one, and a quoted 1,2 may be a list. Semicolons and other encodings
 * come from spreadsheets, which may write a thousand as 1.000.
 */
static rf_status choose_style(const inference *s, const mark_evidence *e, rf_error *error)
{
    csv_source *source = s->source;
    const char separator = source->settings.dialect.separator;
    const bool from_spreadsheet = separator == ';' || (separator != ',' && source->files[0].content->encoding);
    const bool point = e->telling[POINT] || (separator == ',' && e->doubtful[POINT]), comma = e->telling[COMMA];
    const example_cell *doubt = comma ? e->telling[COMMA] : e->doubtful[COMMA];

    if (source->settings.decimal)
        source->style = style_with_point(source->settings.decimal);
    else if (point && (!comma || separator == ','))
        source->style = style_with_point('.');
    else if (comma && !point && separator != ',')
        source->style = style_with_point(',');
    else
        source->style = (number_style){from_spreadsheet ? CSV_NONE : '.', CSV_NONE};
    if (!doubt && from_spreadsheet)
        doubt = e->doubtful[POINT];
    if (source->style.thousands != CSV_NONE || !doubt || !e->matters)
        return RF_OK;
    rf_error_set(error, RF_ERR_FORMAT,
                 "\"%s\" may have a decimal comma or a decimal point, and the other numbers do not settle which; set "
                 "the option `decimal` to \",\" or \".\", or make the column text with `types`",
                 doubt->shown.text);
    return refuse(doubt, error);
}

static rf_dtype type_of(const column_notes *c, const reading *r)
{
    if (c->booleans > 0 && c->booleans == c->values)
        return RF_BOOL;
    if (!is_numeric(r))
        return RF_TEXT;
    if (r->has_float)
        return RF_FLOAT64;
    if (r->has_code || (r->has_unsigned && r->has_negative))
        return RF_TEXT;
    return r->has_unsigned ? RF_UINT64 : RF_INT64;
}

static rf_status settle_use(const inference *s, const column_use *use, rf_error *error)
{
    const csv_source *source = s->source;
    const column_notes *c = &s->columns[use->column];
    const reading *r = &c->with[source->style.point == ','];
    const rf_field column = {.dtype = type_of(c, r)};
    rf_field *field = &source->layout.fields[use->field];

    if (!use->declared)
        field->dtype = column.dtype;
    if (field->json)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the option `types` makes `%s` json, but CSV has only text",
                            use->name);
    if (use->reshaped)
        return rfi_refuse_use(source->base.data.list.files[0].name, &column, use, field, error);
    if (!use->width || r->numbers || c->booleans || !c->first_word.file)
        return RF_OK;
    rf_error_set(error, RF_ERR_ARGUMENT, "the column `%s` holds text such as \"%s\", and " ONLY_NUMBERS_STACK,
                 use->name, c->first_word.shown.text);
    return refuse(&c->first_word, error);
}

static rf_status infer(inference *s, const open_request *r, rf_error *error)
{
    const csv_source *source = s->source;
    const table_layout *layout = &source->layout;

    for (size_t i = 0; i < layout->use_count; i++)
        s->columns[layout->uses[i].column].delivered = true;
    for (size_t i = 0; i < source->base.data.list.count; i++)
        RETURN_ON_ERROR(infer_from_file(s, &source->files[i], error));

    const mark_evidence e = weigh_marks(s, r);
    RETURN_ON_ERROR(choose_style(s, &e, error));
    for (size_t i = 0; i < layout->use_count; i++)
        RETURN_ON_ERROR(settle_use(s, &layout->uses[i], error));
    return RF_OK;
}

rf_status rfi_csv_infer(csv_source *source, const open_request *r, rf_error *error)
{
    RETURN_ON_ERROR(rfi_layout_plan(&source->layout, &source->columns, r, source->base.data.list.files[0].name, error));

    inference s = {.source = source, .columns = calloc(source->columns.count, sizeof *s.columns)};
    if (!s.columns)
        return rfi_error_no_memory(error);

    const rf_status status = infer(&s, r, error);
    free(s.columns);
    return status;
}
