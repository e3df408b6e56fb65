/* The types of the columns, and the decimal mark, from the kinds of their cells. */
#include "base/error.h"
#include "summary.h"

enum { NUMBERS_FOR_A_WORD = 20 };

/* What the kinds are with one decimal mark. Points alone do not tell of a comma: 192.168.100.200 is no number. */
typedef struct {
    kind_set numbers, floats, telling, doubtful;
} reading;

#define ANY_MARK (KINDS(INTEGER, NAN) | KIND(POINT_OR_GROUPS) | KIND(COMMA_OR_GROUPS))
static const reading with_point = {ANY_MARK | KIND(POINT) | KIND(COMMA_GROUPS),
                                   KINDS(FLOAT, POINT) | KIND(POINT_OR_GROUPS), KIND(POINT) | KIND(COMMA_GROUPS),
                                   KIND(POINT_OR_GROUPS)};
static const reading with_comma = {ANY_MARK | KIND(COMMA) | KIND(POINT_GROUPS),
                                   KINDS(FLOAT, NAN) | KIND(COMMA) | KIND(COMMA_OR_GROUPS), KIND(COMMA),
                                   KIND(COMMA_OR_GROUPS)};

static uint64_t count(const csv_inference *s, size_t column, kind_set kinds)
{
    uint64_t total = 0;

    for (; kinds; kinds &= kinds - 1)
        total += s->summary->columns[column].of[__builtin_ctz(kinds)];
    return total;
}

/* Whether it has numbers, and so few words that those may be faults. */
static bool is_numeric(const csv_inference *s, size_t column, const reading *r)
{
    const uint64_t numbers = count(s, column, r->numbers);
    const uint64_t words = count(s, column, KINDS(BOOLEAN, WORD) & ~r->numbers & ~KIND(STAND_IN));

    return numbers > words && words <= min_u64(max_u64(numbers / NUMBERS_FOR_A_WORD, 1), MOST_STRAY_WORDS);
}

/* Whether some column of numbers has a cell of those kinds. Any counts that is not declared to be something else. */
static bool has_evidence(const csv_inference *s, const reading *r, kind_set kinds)
{
    for (size_t i = 0; i < s->source->columns.count; i++) {
        const cJSON *entry = rfi_name_index_find(&s->types, s->source->columns.at[i].name);
        rf_field type;

        if (count(s, i, kinds) && is_numeric(s, i, r) &&
            (!entry || (rfi_type_parse(entry->valuestring, &type) && !dtype_is_string(type.dtype))))
            return true;
    }
    return false;
}

/*
 * Where commas part the cells, a point is a decimal one, and a quoted 1,2 may be a list. Semicolons and other encodings
 * come from spreadsheets, which may write a thousand as 1.000. Returns the kinds of cell that stay in doubt.
 */
static kind_set choose_style(const csv_inference *s)
{
    csv_source *source = s->source;
    const char separator = source->settings.dialect.separator;
    const bool from_spreadsheet = separator == ';' || (separator != ',' && source->files[0].content->encoding);
    const kind_set for_point = with_point.telling | (separator == ',' ? with_point.doubtful : 0);
    const bool point = has_evidence(s, &with_point, for_point);
    const bool comma = has_evidence(s, &with_comma, with_comma.telling);

    if (source->settings.decimal)
        source->style = style_with_point(source->settings.decimal);
    else if (point && (!comma || separator == ','))
        source->style = style_with_point('.');
    else if (comma && !point && separator != ',')
        source->style = style_with_point(',');
    else
        source->style = (number_style){from_spreadsheet ? CSV_NONE : '.', CSV_NONE};
    if (source->style.thousands != CSV_NONE)
        return 0;
    return with_comma.telling | with_comma.doubtful |
           (from_spreadsheet || comma ? with_point.telling | with_point.doubtful : 0);
}

/* Words among whole numbers may be labels or codes. Among measurements, or if they resemble numbers, they are in doubt.
 */
static rf_status find_type(const csv_inference *s, size_t column, const reading *r, rf_dtype *dtype)
{
    const kind_set others = KINDS(BOOLEAN, WORD) & ~r->numbers;
    const uint64_t words = count(s, column, others & ~KIND(STAND_IN));
    const bool rounded = count(s, column, KIND(ROUNDED));
    const bool floats = count(s, column, r->floats & ~KIND(NAN));
    const bool is_unsigned = count(s, column, KIND(UNSIGNED));

    *dtype = RF_TEXT;
    if (count(s, column, KIND(BOOLEAN)) && !count(s, column, KINDS(INTEGER, WORD)))
        *dtype = RF_BOOL;
    if (!is_numeric(s, column, r))
        return RF_OK;
    if (!floats && (count(s, column, KIND(CODE) | KIND(WORD) | KIND(BOOLEAN)) || words > 1))
        return RF_OK;
    if (count(s, column, others))
        return rfi_csv_refuse_cell(
            s, column, others, RF_ERR_FORMAT,
            "among numbers; if it stands for no value, list it in the option `null_values`. Or with `types` "
            "make the column text, or give it a type of number so that such records are bad ones");
    if (floats && rounded)
        return rfi_csv_refuse_cell(
            s, column, KIND(ROUNDED), RF_ERR_FORMAT,
            "among floats, and float64 would round it; with the option `types` make the column text, int64 "
            "if its numbers are whole, or float64 to round them");
    if (floats || (count(s, column, KIND(NAN)) && !rounded))
        *dtype = RF_FLOAT64;
    else if (!is_unsigned || !count(s, column, KIND(NEGATIVE_INTEGER)))
        *dtype = is_unsigned ? RF_UINT64 : RF_INT64;
    return RF_OK;
}

static rf_status settle_use(const csv_inference *s, const column_use *use, kind_set in_doubt)
{
    const csv_source *source = s->source;
    const reading *r = source->style.point == ',' ? &with_comma : &with_point;
    const size_t column = use->column;
    rf_field *field = &source->layout.fields[use->field];
    const bool takes_numbers = !use->declared || !(dtype_is_string(field->dtype) || use_takes_text(use));

    if (field->json)
        return rf_error_set(s->error, RF_ERR_ARGUMENT, "the option `types` makes `%s` json, but CSV has only text",
                            use->name);
    if (takes_numbers && count(s, column, in_doubt) &&
        (is_numeric(s, column, &with_point) || is_numeric(s, column, &with_comma)))
        return rfi_csv_refuse_cell(
            s, column, in_doubt, RF_ERR_FORMAT,
            "which may have a decimal comma or a decimal point, and the other numbers do not settle which; "
            "set the option `decimal` to \",\" or \".\", or make the column text with `types`");
    if (!use->declared || use->reshaped) {
        rf_field found = {0};
        RETURN_ON_ERROR(find_type(s, column, r, &found.dtype));
        if (use->reshaped)
            return rfi_refuse_use(source->base.data.list.files[0].name, &found, use, field, s->error);
        field->dtype = found.dtype;
    }
    if (field->dtype == RF_TEXT && !source->settings.encoding && count(s, column, KIND(NOT_UTF8)))
        return rfi_csv_refuse_cell(s, column, KIND(NOT_UTF8), RF_ERR_FORMAT,
                                   "which is " CSV_NOT_UTF8 ", or to \"UTF-8\" so that such records are bad ones");
    if (use->width && takes_numbers && count(s, column, KINDS(DIGITS, WORD)) &&
        !count(s, column, r->numbers | KIND(BOOLEAN)))
        return rfi_csv_refuse_cell(s, column, KINDS(DIGITS, WORD), RF_ERR_ARGUMENT,
                                   "which is text, and " ONLY_NUMBERS_STACK);
    field->empty_is_missing &= dtype_is_string(field->dtype);
    if (use->width || dtype_is_string(field->dtype))
        return RF_OK;

    const bool has_names = use->conversion == CONVERT_CATEGORY && count(s, column, KINDS(STAND_IN, WORD));
    const kind_set marks = KIND(MARK) | (dtype_is_float(field->dtype) ? 0 : KIND(NAN));
    field->has_nulls = count(s, column, KIND(NULL) | (has_names ? 0 : marks));
    field->has_big_integers = takes_numbers && dtype_is_integer(field->dtype) && count(s, column, KIND(BIG));
    return RF_OK;
}

rf_status rfi_csv_infer(csv_source *source, const csv_summary *summary, const open_request *r, rf_error *error)
{
    csv_inference s = {.source = source, .summary = summary, .error = error};
    rf_status status = rfi_name_index_make(&s.types, column_option(r, COLUMN_TYPES), error);
    const kind_set in_doubt = choose_style(&s);

    for (size_t i = 0; status == RF_OK && i < source->layout.use_count; i++)
        status = settle_use(&s, &source->layout.uses[i], in_doubt);
    rfi_name_index_free(&s.types);
    return status;
}
