#include "stages/filter/condition.h"

#include "base/error.h"
#include "base/number.h"
#include "base/schema.h"
#include "base/type.h"
#include "stages/values.h"

enum { MEMBERSHIP = IS_MEMBER | IS_NO_MEMBER, IS_UNEQUAL = IS_LESS | IS_GREATER | IS_UNORDERED };

static const struct {
    const char *name;
    unsigned accepted;
} operators[] = {
    {"=", IS_EQUAL},
    {"==", IS_EQUAL},
    {"!=", IS_UNEQUAL},
    {"<", IS_LESS},
    {"<=", IS_LESS | IS_EQUAL},
    {">", IS_GREATER},
    {">=", IS_GREATER | IS_EQUAL},
    {"in", IS_MEMBER},
    {"not in", IS_NO_MEMBER},
};

/* How much a number's size exceeds that of the double nearest to it. It is 0 up to 2^53, and may be negative. */
static int64_t excess_of(cell_number n)
{
    if (n.is_float)
        return 0;

    const double nearest = (double)n.magnitude;
    return (int64_t)(n.magnitude - (nearest < 0x1p64 ? (uint64_t)nearest : 0));
}

/* It is exact: rounding to doubles never swaps two numbers, and where it makes them equal, what it lost decides. */
static outcome compare_numbers(cell_number a, cell_number b)
{
    const double x = number_as_float(a), y = number_as_float(b);

    if (x < y)
        return IS_LESS;
    if (x > y)
        return IS_GREATER;
    if (x != y)
        return IS_UNORDERED;

    const int64_t difference = x < 0 ? excess_of(b) - excess_of(a) : excess_of(a) - excess_of(b);
    if (difference == 0)
        return IS_EQUAL;
    return difference < 0 ? IS_LESS : IS_GREATER;
}

static outcome compare_strings(const void *a, size_t a_size, const void *b, size_t b_size)
{
    const int order = a_size && b_size ? memcmp(a, b, min_u64(a_size, b_size)) : 0;

    if (order != 0)
        return order < 0 ? IS_LESS : IS_GREATER;
    if (a_size != b_size)
        return a_size < b_size ? IS_LESS : IS_GREATER;
    return IS_EQUAL;
}

/* A set tells floats by their bits, as pyarrow's does, but takes all NaNs for one. */
static bool is_member(const condition *c, const void *value, size_t size)
{
    uint64_t nan;

    if (dtype_is_float(c->dtype) && isnan(number_load(value, c->dtype).f64)) {
        rfi_element_store(number_of_float(NAN), c->dtype, &nan);
        value = &nan;
    }
    return rfi_value_set_has(&c->set, value, size);
}

bool rfi_condition_holds(const condition *c, const rf_sample *sample)
{
    size_t size;
    const void *value = rf_sample_value(sample, c->field, &size);

    if (rf_sample_is_null(sample, c->field))
        return c->accepts_null;
    if (c->accepted & MEMBERSHIP)
        return c->accepted & (is_member(c, value, size) ? IS_MEMBER : IS_NO_MEMBER);
    if (dtype_is_string(c->dtype))
        return c->accepted & compare_strings(value, size, c->string.data, c->string.size);
    return c->accepted & compare_numbers(number_load(value, c->dtype), c->number);
}

static rf_status refuse_value(const rf_field *field, const cJSON *value, rf_error *error)
{
    const char *expected = field->classes ? "a number or the name of a class" : "a number";
    char *shown = cJSON_PrintUnformatted(value);

    if (dtype_is_string(field->dtype))
        expected = "a string";
    if (field->dtype == RF_BOOL)
        expected = "true or false";
    rf_error_set(error, RF_ERR_ARGUMENT, "the field \"%s\" is %s, so compare it with %s, not %s", field->name,
                 rf_dtype_name(field->dtype), expected, shown ? shown : "that");
    cJSON_free(shown);
    return RF_ERR_ARGUMENT;
}

static rf_status find_class(const rf_field *field, const char *name, cell_number *number, rf_error *error)
{
    name_list known = {0};

    for (size_t i = 0; field->classes[i]; i++) {
        *number = (cell_number){.magnitude = i};
        if (strcmp(field->classes[i], name) == 0)
            return RF_OK;
    }
    for (size_t i = 0; field->classes[i]; i++)
        rfi_name_list_add(&known, field->classes[i]);
    return rf_error_set(error, RF_ERR_ARGUMENT, "the field \"%s\" has no class \"%s\"; its classes are: %s",
                        field->name, name, known.text);
}

static rf_status read_number(const rf_field *field, const cJSON *value, cell_number *number, rf_error *error)
{
    *number = (cell_number){.magnitude = cJSON_IsTrue(value) ? 1 : 0};
    if (field->classes && cJSON_IsString(value))
        return find_class(field, value->valuestring, number, error);
    if (field->dtype == RF_BOOL ? cJSON_IsBool(value) : rfi_value_number(value, number))
        return RF_OK;
    return refuse_value(field, value, error);
}

static rf_status read_string(const rf_field *field, const cJSON *value, bytes *string, rf_error *error)
{
    if (!rfi_value_is_string(value))
        return refuse_value(field, value, error);
    string->size = 0;
    return rfi_value_append_string(value, string) ? RF_OK : rfi_error_no_memory(error);
}

/* As pyarrow casts a set to its column's type, a float is rounded, even to infinity. No other misfit can match. */
static rf_status add_number(condition *c, cell_number number, rf_error *error)
{
    uint64_t element;
    bool fits = rfi_element_store(number, c->dtype, &element);

    if (!fits && dtype_is_float(c->dtype))
        fits = rfi_element_store(number_of_float(copysign(INFINITY, number_as_float(number))), c->dtype, &element);
    if (fits && !rfi_value_set_add(&c->set, &element, rf_dtype_size(c->dtype)))
        return rfi_error_no_memory(error);
    return RF_OK;
}

static rf_status add_member(condition *c, const rf_field *field, const cJSON *value, rf_error *error)
{
    cell_number number;

    if (dtype_is_string(c->dtype)) {
        RETURN_ON_ERROR(read_string(field, value, &c->string, error));
        return rfi_value_set_add(&c->set, c->string.data, c->string.size) ? RF_OK : rfi_error_no_memory(error);
    }
    RETURN_ON_ERROR(read_number(field, value, &number, error));
    return add_number(c, number, error);
}

static rf_status read_set(condition *c, const rf_field *field, const cJSON *list, rf_error *error)
{
    bool has_null = false;

    if (!cJSON_IsArray(list))
        return rf_error_set(error, RF_ERR_ARGUMENT, "`in` and `not in` take a list of values for the field \"%s\"",
                            field->name);
    if (!rfi_value_set_init(&c->set, (size_t)cJSON_GetArraySize(list)))
        return rfi_error_no_memory(error);
    for (const cJSON *value = list->child; value; value = value->next) {
        if (cJSON_IsNull(value))
            has_null = true;
        else
            RETURN_ON_ERROR(add_member(c, field, value, error));
    }
    c->accepts_null = c->accepted & (has_null ? IS_MEMBER : IS_NO_MEMBER);
    return RF_OK;
}

/* Names are ordered as text, whatever their numbers. So the condition becomes the set of the classes that meet it. */
static rf_status read_class_range(condition *c, const rf_field *field, const char *bound, rf_error *error)
{
    const size_t count = rfi_class_count(field);

    if (!rfi_value_set_init(&c->set, count))
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < count; i++)
        if (c->accepted & compare_strings(field->classes[i], strlen(field->classes[i]), bound, strlen(bound)))
            RETURN_ON_ERROR(add_number(c, (cell_number){.magnitude = i}, error));
    c->accepted = IS_MEMBER;
    return RF_OK;
}

static rf_status read_comparison(condition *c, const rf_field *field, const cJSON *value, rf_error *error)
{
    const bool orders = c->accepted != IS_EQUAL && c->accepted != IS_UNEQUAL;

    if (cJSON_IsNull(value)) { /* nothing compares with it */
        c->accepted = 0;
        return RF_OK;
    }
    if (dtype_is_string(c->dtype))
        return read_string(field, value, &c->string, error);
    if (orders && field->classes && cJSON_IsString(value))
        return read_class_range(c, field, value->valuestring, error);
    return read_number(field, value, &c->number, error);
}

static rf_status read_operator(condition *c, const char *name, rf_error *error)
{
    name_list known = {0};

    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        c->accepted = operators[i].accepted;
        if (strcmp(operators[i].name, name) == 0)
            return RF_OK;
        rfi_name_list_add(&known, operators[i].name);
    }
    return rf_error_set(error, RF_ERR_ARGUMENT, "there is no operator \"%s\"; the operators are: %s", name, known.text);
}

static rf_status check_field(const rf_field *field, rf_error *error)
{
    if (field->json)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the field \"%s\" is JSON of any kind; give it a type with the option `types`, which can "
                            "also name a path into it, or filter with a function",
                            field->name);
    if (field->ndim > 0)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the field \"%s\" is %s, and a condition is on a single value; filter with a function",
                            field->name, rfi_type_text(field).text);
    return RF_OK;
}

rf_status rfi_condition_read(condition *c, const rf_source *source, const cJSON *triple, rf_error *error)
{
    const char *name = cJSON_GetStringValue(cJSON_GetArrayItem(triple, 0));
    const char *operator_name = cJSON_GetStringValue(cJSON_GetArrayItem(triple, 1));
    const cJSON *value = cJSON_GetArrayItem(triple, 2);

    *c = (condition){0};
    if (!cJSON_IsArray(triple) || !name || !operator_name || !value || value->next)
        return rfi_stage_refuse_option("conditions", "made of triples, such as [\"score\",\">=\",0.5]", triple, error);
    RETURN_ON_ERROR(rfi_stage_find_field(source, name, &c->field, error));

    const rf_field *field = &rf_source_describe(source)->fields[c->field];
    c->dtype = field->dtype;
    RETURN_ON_ERROR(check_field(field, error));
    RETURN_ON_ERROR(read_operator(c, operator_name, error));
    if (c->accepted & MEMBERSHIP)
        return read_set(c, field, value, error);
    return read_comparison(c, field, value, error);
}

void rfi_condition_free(condition *c)
{
    rfi_bytes_free(&c->string);
    rfi_value_set_free(&c->set);
}
