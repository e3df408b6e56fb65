/* Where a file's table begins, and what its columns are called. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "csv.h"

RF_PRINTF(4, 5) static rf_status refuse_row(const csv_head *h, size_t row, rf_error *error, const char *text, ...)
{
    va_list arguments;

    va_start(arguments, text);
    rfi_error_vset(error, RF_ERR_FORMAT, text, arguments);
    va_end(arguments);
    return rfi_csv_add_context(h->file, h->rows[row].place, error);
}

/* The rows above the table. */
typedef struct {
    size_t count;
    bool all_comments, all_single;
    size_t width, filled; /* of the table's usual row */
} titles;

/* A title is narrower than the table, or where a spreadsheet has padded it, mostly blank. */
static titles find_titles(const csv_head *h)
{
    size_t times;
    titles t = {.all_comments = true,
                .all_single = true,
                .width = rfi_head_usual(h, offsetof(head_row, count), 0, &times),
                .filled = rfi_head_usual(h, offsetof(head_row, filled), 0, &times)};

    for (; h->settings->skip_rows == CSV_AUTO && t.count + 1 < h->count; t.count++) {
        const head_row *row = &h->rows[t.count];
        const char *text = text_of_row(h, t.count);
        const bool narrow = 2 * row->filled <= t.filled || row->count < t.filled;
        const bool comment = text[0] == '#' && (narrow || (text[1] == ' ' && (row->count != t.width || t.width == 1)));

        if (!comment && !(narrow && row->sound))
            break;
        t.all_comments &= comment;
        t.all_single &= comment || row->filled == 1;
    }
    return t;
}

/* A narrow row could be data, or names with one left out, unless something sets the table off from it. */
static bool titles_are_plain(const csv_head *h, const titles *t, header_guess guess)
{
    return t->all_comments || guess == HEADER_CERTAIN ||
           (guess == HEADER_LIKELY && (h->rows[t->count].after_blank || (t->all_single && t->filled > 2))) ||
           (t->all_single && h->rows[t->count].after_blank);
}

/* Sets `*first` to the table's first row. */
static rf_status find_table(csv_head *h, csv_settings *s, size_t *first, rf_error *error)
{
    const titles t = find_titles(h);
    header_guess guess = HEADER_ABSENT;

    *first = t.count;
    if ((t.count || s->header_rows == CSV_AUTO) && rfi_csv_judge_header(h, t.count, &guess, error) != RF_OK)
        return RF_ERR_MEMORY;
    if (s->header_rows == 0)
        guess = HEADER_ABSENT;
    else if (s->header_rows > 0 && guess == HEADER_OF_TWO_ROWS)
        guess = HEADER_CERTAIN;
    if (guess != HEADER_OF_TWO_ROWS && !titles_are_plain(h, &t, guess))
        return refuse_row(h, 0, error,
                          "it has fewer values than the table, and may be a title; set the option `skip_rows` to the "
                          "lines above the table, such as %" PRIu64 " or 0, or set `separator` if '%c' is none",
                          h->rows[t.count].place.line - 1, h->dialect.separator);
    if (s->header_rows != CSV_AUTO)
        return RF_OK;
    if (guess == HEADER_IN_DOUBT)
        return refuse_row(h, t.count, error, "it may be names or data; set the option `header` to true or false");
    if (guess == HEADER_OF_TWO_ROWS)
        return refuse_row(h, t.count + 1, error,
                          "it has words where the rows below have numbers; set header=2 if they are units, "
                          "skip_rows=%" PRIu64 " if they are the names, or header=1 if they are data",
                          h->rows[t.count + 1].place.line - 1);
    s->header_rows = guess != HEADER_ABSENT;
    return RF_OK;
}

/* Whether the writer put a space after every separator. */
static bool is_padded(csv_head *h, size_t first)
{
    size_t padded = 0;

    for (size_t row = first; row < h->count; row++) {
        const csv_record *r = rfi_head_split(h, row);
        for (size_t i = 1; i < r->filled && i < CSV_MAX_COLUMNS; i++) {
            const csv_cell cell = r->cells[i];
            if (!cell.quoted && cell.size && cell.text[0] != ' ')
                return false;
            padded += !cell.quoted && cell.size;
        }
    }
    return padded > 0;
}

/* A last column with no name and no value is a separator at the end of each line. */
static size_t find_width(const csv_head *h, size_t first)
{
    size_t width = clamp_u64(h->settings->least_width, h->rows[first].filled, h->rows[first].count);

    for (size_t row = first; row < h->count; row++)
        width = max_u64(width, min_u64(h->rows[row].filled, h->rows[first].count));
    return max_u64(width, 1);
}

/* NumPy writes its header as a comment. pandas leaves a blank over its index, and reads that as "Unnamed: 0". */
static rf_status name_column(const csv_head *h, size_t row, csv_cell cell, column_list *columns, rf_error *error)
{
    char *name = calloc(cell.size + sizeof "column65535", 1);
    const size_t place = columns->count;

    if (!name)
        return rfi_error_no_memory(error);
    if (place == 0 && !cell.quoted && cell.size > 2 && memcmp(cell.text, "# ", 2) == 0)
        cell.text += 2, cell.size -= 2;
    cell = cell_trimmed(cell);

    size_t size = cell.size;
    if (cell.escaped)
        size = rfi_csv_unescape(&h->dialect, cell, name);
    else
        memcpy(name, cell.text, size);

    const bool valid = utf8_is_valid(name, size);
    if (size == 0)
        snprintf(name, sizeof "column65535", "column%u", (unsigned)(uint16_t)place);

    const rf_field column = {.name = name, .dtype = RF_TEXT, .nullable = true, .empty_is_missing = true};
    const rf_status status =
        valid ? rfi_columns_add(columns, &column, error) : refuse_row(h, row, error, "the names are " CSV_NOT_UTF8);
    if (status == RF_OK && h->settings->header_rows > 0 && (size == 0 || strncmp(name, "Unnamed: ", 9) == 0))
        columns->at[place].is_index = place == 0 || columns->at[place - 1].is_index;
    free(name);
    return status;
}

/* As pandas has it: a, a.1, a.2. */
static rf_status number_repeats(column_list *columns, rf_error *error)
{
    rf_status status = rfi_columns_sort(columns, error);

    for (size_t i = 1, first = 0; status == RF_OK && i < columns->count; i++) {
        rf_field *column = &columns->at[columns->by_name[i]];
        char *name;

        if (strcmp(column->name, columns->at[columns->by_name[first]].name) != 0) {
            first = i;
        } else if (asprintf(&name, "%s.%zu", column->name, i - first) < 0) {
            status = rfi_error_no_memory(error);
        } else {
            free((char *)column->name);
            column->name = name;
        }
    }
    return status == RF_OK ? rfi_columns_sort(columns, error) : status;
}

static rf_status read_names(csv_head *h, size_t row, column_list *columns, rf_error *error)
{
    const csv_record *r = rfi_head_split(h, row);
    const bool named = h->settings->header_rows > 0;
    rf_status status = RF_OK;

    if (h->file->width > CSV_MAX_COLUMNS)
        return refuse_row(h, row, error, "the table has more than %d columns", CSV_MAX_COLUMNS);
    if (named && r->fault)
        return refuse_row(h, row, error,
                          "the quotes in the names do not pair up; if they are only text, set quote=\"\"");
    for (size_t i = 0; status == RF_OK && i < h->file->width; i++)
        status = name_column(h, row, record_cell(r, named ? i : SIZE_MAX), columns, error);
    return status == RF_OK ? number_repeats(columns, error) : status;
}

/* A later file may have other columns, in any order. With none in common it is another table, or has no header. */
static rf_status join_columns(csv_head *h, size_t row, const column_list *own, column_list *columns, rf_error *error)
{
    column_list before = *columns;
    size_t *cell_of = h->file->cell_of = malloc((before.count + own->count) * sizeof *cell_of);

    if (!cell_of)
        return rfi_error_no_memory(error);
    memset(cell_of, 0xFF, before.count * sizeof *cell_of);
    for (size_t i = 0; i < own->count; i++) {
        size_t column = rfi_columns_find(&before, own->at[i].name);
        if (column == before.count) {
            column = columns->count;
            RETURN_ON_ERROR(rfi_columns_add(columns, &own->at[i], error));
            before.at = columns->at;
        }
        cell_of[column] = i;
    }
    if (columns->count == before.count + own->count)
        return refuse_row(h, row, error,
                          "it has none of the columns of the files before it (%s); open it by itself, or give the "
                          "option `names` to go by position",
                          rfi_columns_names(&before).text);
    return rfi_columns_sort(columns, error);
}

static rf_status take_columns(csv_head *h, size_t row, column_list *columns, rf_error *error)
{
    const csv_settings *s = h->settings;
    csv_file *f = h->file;
    column_list own = {0};

    f->width = find_width(h, row);
    if (s->names && f->width > columns->count)
        return refuse_row(h, row, error, "the table has %zu columns, but the option `names` has %zu", f->width,
                          columns->count);
    if (s->names || (s->header_rows == 0 && (s->short_rows || h->rows[row].count >= columns->count)))
        f->width = max_u64(f->width, columns->count);
    if (s->names)
        return RF_OK;
    if (columns->count == 0)
        return read_names(h, row, columns, error);

    rf_status status = read_names(h, row, &own, error);
    if (status == RF_OK)
        status = join_columns(h, row, &own, columns, error);
    rfi_columns_free(&own);
    return status;
}

static bool has_only_integers(const csv_head *h, size_t row)
{
    return strchr("\r\n", text_of_row(h, row)[strspn(text_of_row(h, row), "0123456789-,;|\t ")]);
}

static rf_status take_table(csv_head *h, csv_settings *s, column_list *columns, rf_error *error)
{
    const csv_record *r = rfi_head_split(h, 0);
    csv_file *f = h->file;
    size_t first;

    if (memchr(r->text, 0, min_u64(r->size + 1, 4)))
        return refuse_row(h, 0, error,
                          "it begins with zero bytes, so it is not text, or is UTF-16 with no byte-order mark; set "
                          "the option `encoding`, such as to \"UTF-16LE\"");

    RETURN_ON_ERROR(find_table(h, s, &first, error));
    RETURN_ON_ERROR(take_columns(h, first, columns, error));

    const size_t data = first + (size_t)s->header_rows;
    if (data > h->count && !h->whole)
        return refuse_row(h, first, error, "the header is too long; raise the option `max_record_bytes`");
    f->start = data > first ? h->rows[min_u64(data, h->count) - 1].next : h->rows[first].place;
    s->dialect.separator = h->dialect.separator;
    if (s->trim == CSV_AUTO)
        s->trim = is_padded(h, first);
    f->known_columns = columns->count;
    f->first_row_cells = h->rows[first].count;
    f->title_lines = first ? h->rows[first].place.line - h->rows[0].place.line : 0;
    f->header_may_be_row = data < h->count && has_only_integers(h, first) && has_only_integers(h, data);
    r = rfi_head_split(h, first);
    if (s->header_rows == 1 && f->width > 1 && !rfi_bytes_assign(&f->header, r->text, r->length))
        return rfi_error_no_memory(error);
    return RF_OK;
}

rf_status rfi_csv_sniff(csv_file *f, csv_settings *s, column_list *columns, rf_error *error)
{
    csv_head h = {.settings = s, .file = f, .dialect = s->dialect};
    rf_status status = rfi_head_read(&h, error);

    f->start = (csv_place){h.text.size, 0};
    if (status == RF_OK && h.count > 0)
        status = take_table(&h, s, columns, error);
    rfi_head_free(&h);
    return status;
}
