/* Inferring the fields of JSON Lines from the first records. */
#include <inttypes.h>

#include "base/error.h"
#include "jsonl.h"

enum { MOST_FAULTS_BEFORE_A_RECORD = 10 };

typedef struct {
    const jsonl_source *source;
    record_type *type;
    record_reader reader;
    uint64_t budget, spent; /* in bytes of content */
    uint64_t records, faults;
    bool in_long_line;
    const content *lone_table; /* a file whose only line is an array of objects */
    rf_error first_fault;
} inference;

/* The search for a first good record goes past the budget, but not through a file that holds none. */
static bool wants_more(const inference *s, uint64_t offset)
{
    if (s->spent + offset < s->budget)
        return true;
    return s->records == 0 && !s->in_long_line && s->faults < MOST_FAULTS_BEFORE_A_RECORD;
}

static rf_status observe(inference *s, const content *c, const line *l, bool *is_table, rf_error *error)
{
    const json_value *record;
    rf_status status = rfi_jsonl_parse(s->source, &s->reader, l, &record, error);

    s->in_long_line = l->too_long;
    if (status == RF_OK) {
        s->records++;
        *is_table = record->kind == JSON_ARRAY && record->extent > 1 && record[1].kind == JSON_OBJECT;
        status = rfi_record_type_observe(s->type, &s->reader, record, error);
    }
    if (status != RF_OK)
        rfi_error_prefix(error, "%s: line %" PRIu64, c->file->name, l->start.line);
    return status;
}

/* A fault in the data is passed over here, so that it is reported in its turn, after the records before it. */
static rf_status infer_from_file(inference *s, const content *c, rf_error *error)
{
    const uint64_t before = s->records + s->faults;
    bool is_table = false;
    line_reader lines;
    rf_error fault;
    content text;
    line l;
    rf_status status = rfi_jsonl_text_of(c, &text, error);

    if (status != RF_OK)
        return status;
    lines_open(&lines, &text, s->source->max_record_bytes);
    while ((status == RF_OK || status == RF_ERR_SAMPLE) &&
           (wants_more(s, lines.place.offset) || (is_table && s->records + s->faults == before + 1))) {
        if ((status = next_record_line(&lines, &l, &fault)) == RF_OK)
            status = observe(s, c, &l, &is_table, &fault);
        if ((status == RF_ERR_SAMPLE || status == RF_ERR_FORMAT) && s->faults++ == 0)
            s->first_fault = fault;
    }
    if (is_table && s->records + s->faults == before + 1)
        s->lone_table = c;
    s->spent += lines.place.offset;
    rfi_lines_close(&lines);
    return status >= 0 || status == RF_ERR_SAMPLE || status == RF_ERR_FORMAT ? RF_OK : rfi_error_copy(error, &fault);
}

static rf_status infer_from_files(const jsonl_source *source, record_type *into, uint64_t budget, bool has_types,
                                  rf_error *error)
{
    inference s = {.source = source, .type = into, .budget = budget};
    rf_status status = RF_OK;

    for (size_t i = 0; status == RF_OK && i < source->base.data.list.count && wants_more(&s, 0); i++)
        status = infer_from_file(&s, &source->base.data.contents[i], error);
    rfi_record_reader_free(&s.reader);
    if (status != RF_OK || into->has_objects)
        return status;

    /* No object and mostly faults: this is not JSON Lines, though a few lines of indented JSON are values. */
    if (s.faults > s.records)
        return rf_error_set(error, RF_ERR_FORMAT, "%s", s.first_fault.message);
    if (s.lone_table && !has_types)
        return rf_error_set(error, RF_ERR_FORMAT,
                            "%s: the file is one JSON array, not a record on each line; convert it with `jq -c '.[]'`, "
                            "or read it as one sample with the option types={\"data\":\"json\"}",
                            s.lone_table->file->name);
    return RF_OK;
}

/* Infers again with no choice of fields, to say what there is to choose from. */
static rf_status refuse_key(const jsonl_source *source, const open_request *r, uint64_t budget, const char *name,
                            rf_error *error)
{
    record_type all = {0};
    name_list known = {0};

    infer_from_files(source, &all, budget, true, NULL);
    for (size_t i = 0; i < all.count; i++)
        rfi_name_list_add(&known, record_key_at(&all, i)->type.field.name);
    rfi_record_type_free(&all);
    rfi_refuse_column(r, source->base.data.list.files[0].name, name, &known, error);
    if (error)
        rf_error_set(error, RF_ERR_ARGUMENT, "%s; if it comes later, give its type with `types`", error->message);
    return RF_ERR_ARGUMENT;
}

/* Whether `types` says all there is to know of the wanted keys. It does not if it gives a list no dimensions. */
static bool types_suffice(const record_type *s, const cJSON *types)
{
    for (size_t i = 0; i < s->count; i++) {
        const value_type *type = &record_key_at(s, i)->type;
        const char *text = cJSON_GetStringValue(json_member(types, type->field.name));
        rf_field declared;

        if (!text || (type->seen.lists && rfi_type_parse(text, &declared) && field_is_single_number(&declared)))
            return false;
    }
    return s->chosen;
}

static rf_status observe_records(jsonl_source *source, const cJSON *types, uint64_t budget, rf_error *error)
{
    record_type *s = &source->type;

    if (types_suffice(s, types))
        RETURN_ON_ERROR(infer_from_files(source, s, 1, true, error));
    if (types_suffice(s, types))
        return RF_OK;
    return infer_from_files(source, s, budget, types != NULL, error);
}

static rf_status choose_keys(record_type *s, const open_request *r, rf_error *error)
{
    named_columns named;
    rf_status status = rfi_columns_named(&named, r, error);

    if (status == RF_OK)
        status = rfi_record_type_choose(s, &named, error);
    cJSON_Delete(named.names);
    return status;
}

rf_status rfi_jsonl_infer(jsonl_source *source, const open_request *r, uint64_t budget, rf_error *error)
{
    const char *name = source->base.data.list.files[0].name;
    const cJSON *types = column_option(r, COLUMN_TYPES);
    record_type *s = &source->type;

    RETURN_ON_ERROR(choose_keys(s, r, error));
    RETURN_ON_ERROR(observe_records(source, types, budget, error));

    const rf_status status = rfi_record_type_settle(s, types, error);
    if (status != RF_OK) {
        rfi_error_prefix(error, "%s", name);
        return status;
    }
    if (s->count == 0)
        return rf_error_set(error, RF_ERR_FORMAT,
                            "%s: the data is empty, or its first records have no keys; name the fields with the option "
                            "`types` to read it anyway",
                            name);
    for (size_t i = 0; i < s->count; i++) {
        const value_type *type = &record_key_at(s, i)->type;

        if (!type->seen.present && !type->declared)
            return refuse_key(source, r, budget, type->field.name, error);
    }
    return rfi_record_type_plan(s, r, name, error);
}
