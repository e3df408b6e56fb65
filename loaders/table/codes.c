/* From the options to each category's codes, and from those to the fields. */
#include <inttypes.h>
#include <stdlib.h>

#include "learn.h"
#include "steps.h"

/* ---- Which columns are categories ---- */

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* By its own name, or by that of a struct that it is in. */
static rf_status check_named(const name_index *named, const char *column, bool *is_named, rf_error *error)
{
    char *name = strdup(column);

    if (!name)
        return rfi_error_no_memory(error);
    for (char *end = name + strlen(name); end && !*is_named; end = strrchr(name, '.')) {
        *end = 0;
        *is_named = rfi_name_index_find(named, name) != NULL;
    }
    free(name);
    return RF_OK;
}

static rf_status add_delivered(const open_request *r, const named_columns *named, bytes *columns, rf_error *error)
{
    const cJSON *types = column_option(r, COLUMN_TYPES);
    name_index index;
    rf_status status = rfi_name_index_make(&index, named->names, error);

    for (const cJSON *entry = types->child; status == RF_OK && entry; entry = entry->next) {
        bool delivered = named->needs_all;

        if (rfi_declared_conversion(entry) != CONVERT_CATEGORY)
            continue;
        status = check_named(&index, entry->string, &delivered, error);
        if (delivered && !rfi_bytes_append(columns, (const void *)&entry->string, sizeof entry->string))
            status = rfi_error_no_memory(error);
    }
    rfi_name_index_free(&index);
    return status;
}

/* Leaves `*list` NULL if none is delivered. */
static rf_status list_categories(const open_request *r, category_list **list, rf_error *error)
{
    named_columns named;
    bytes columns = {0};
    rf_status status = rfi_columns_named(&named, r, error);

    if (status == RF_OK)
        status = add_delivered(r, &named, &columns, error);
    if (status == RF_OK && columns.size > 0) {
        const size_t count = columns.size / sizeof(const char *);

        qsort(columns.data, count, sizeof(const char *), compare_names);
        *list = rfi_categories_make((const char *const *)columns.data, count);
        if (!*list)
            status = rfi_error_no_memory(error);
    }
    rfi_bytes_free(&columns);
    cJSON_Delete(named.names);
    return status;
}

static bool declares_a_category(const open_request *r)
{
    const cJSON *entry;

    cJSON_ArrayForEach (entry, column_option(r, COLUMN_TYPES))
        if (cJSON_IsString(entry) && rfi_declared_conversion(entry) == CONVERT_CATEGORY)
            return true;
    return false;
}

/* ---- Their names ---- */

static rf_status add_name(category *c, const cJSON *given, const char *option_name, rf_error *error)
{
    table_value name = rfi_value_of_option(given);
    name_buffer buffer;
    const bool is_scalar = cJSON_IsString(given) || cJSON_IsNumber(given) || cJSON_IsBool(given);

    if (!is_scalar || !(value_is_text(name) || rfi_category_name_of(&name, &buffer)) ||
        !utf8_is_valid(name.text, name.size))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the option `%s` must give the category `%s` text, whole numbers or bools", option_name,
                            c->column);
    return rfi_category_add(c, name.text, name.size, error);
}

static rf_status take_names(category *c, const cJSON *names, rf_error *error)
{
    if (!cJSON_IsArray(names))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "`%s` is a category, but the option `categories` has no list of names for it", c->column);
    for (const cJSON *name = names->child; name; name = name->next) {
        const size_t before = c->count;

        RETURN_ON_ERROR(add_name(c, name, "categories", error));
        if (c->count == before)
            return rf_error_set(error, RF_ERR_ARGUMENT, "the option `categories` gives `%s` its name number %zu twice",
                                c->column, before + 1);
    }
    return RF_OK;
}

static rf_status take_unknown(category *c, const cJSON *given, rf_error *error)
{
    c->has_unknown = true;
    if (cJSON_IsNumber(given) && number_store(number_of_float(given->valuedouble), RF_INT64, &c->unknown))
        return RF_OK;
    if (!cJSON_IsString(given))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the option `unknown_category` must be a name such as \"other\", a code such as -1, or an "
                            "object with one for each column");
    RETURN_ON_ERROR(add_name(c, given, "unknown_category", error));
    c->unknown = (int64_t)rfi_category_find(c, given->valuestring, strlen(given->valuestring));
    return RF_OK;
}

static rf_status list_classes(category *c, rf_error *error)
{
    if (!rfi_bytes_reserve(&c->classes, (c->count + 1) * sizeof(char *)))
        return rfi_error_no_memory(error);

    const char **classes = (const char **)c->classes.data;
    for (size_t code = 0; code < c->count; code++)
        classes[code] = category_name_at(c, code)->text;
    classes[c->count] = NULL;
    return RF_OK;
}

typedef struct {
    name_index names;
    by_column fills, unknowns;
} category_options;

/* A column's own fill, and the name for unknown values, are among its names whether the data needs them or not. */
static rf_status complete(category *c, const category_options *o, rf_error *error)
{
    bool is_named;
    const cJSON *unknown = rfi_by_column_find(&o->unknowns, c->column, &is_named);
    const cJSON *fill = rfi_by_column_find(&o->fills, c->column, &is_named);

    RETURN_ON_ERROR(take_names(c, rfi_name_index_find(&o->names, c->column), error));
    if (fill && is_named)
        RETURN_ON_ERROR(add_name(c, fill, "fill", error));
    if (unknown)
        RETURN_ON_ERROR(take_unknown(c, unknown, error));
    return list_classes(c, error);
}

static rf_status complete_all(category_list *list, const cJSON *names, const open_request *r, category_options *o,
                              rf_error *error)
{
    RETURN_ON_ERROR(rfi_name_index_make(&o->names, names, error));
    RETURN_ON_ERROR(rfi_by_column_read(&o->fills, column_option(r, COLUMN_FILL), error));
    RETURN_ON_ERROR(rfi_by_column_read(&o->unknowns, column_option(r, COLUMN_UNKNOWN_CATEGORY), error));
    for (size_t i = 0; i < list->count; i++)
        RETURN_ON_ERROR(complete(&list->at[i], o, error));
    return RF_OK;
}

static rf_status find_names(category_list *list, const format *f, const open_request *r, rf_error *error)
{
    const cJSON *given = column_option(r, COLUMN_CATEGORIES);
    const bool has_names = cJSON_IsObject(given) && given->child;
    category_options options = {0};
    cJSON *found = NULL;

    if (given && !cJSON_IsObject(given) && !cJSON_IsString(given))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the option `categories` must be the path of the training data, or the names for each "
                            "column, such as {\"city\":[\"Oslo\",\"Rome\"]}");
    RETURN_ON_ERROR(rfi_fill_check(r, error));

    rf_status status = has_names ? RF_OK : rfi_categories_search(&(category_search){f, r, list}, &found, error);
    if (status == RF_OK)
        status = complete_all(list, has_names ? given : found, r, &options, error);
    rfi_name_index_free(&options.names);
    rfi_name_index_free(&options.fills.named);
    rfi_name_index_free(&options.unknowns.named);
    cJSON_Delete(found);
    return status;
}

rf_status rfi_categories_settle(const format *f, open_request *r, rf_error *error)
{
    const cJSON *given = column_option(r, COLUMN_CATEGORIES);

    if (!declares_a_category(r) && given && (cJSON_IsString(given) || given->child))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the option `categories` is given, but no column is one; make it one with `types`, as in "
                            "{\"city\":\"category\"}");
    if (!declares_a_category(r))
        return RF_OK;
    RETURN_ON_ERROR(list_categories(r, &r->categories, error));
    return r->categories ? find_names(r->categories, f, r, error) : RF_OK;
}

/* ---- For the source ---- */

static bool add_to_object(cJSON *object, const category *c)
{
    cJSON *names = cJSON_AddArrayToObject(object, c->column);
    bool good = names != NULL;

    for (size_t code = 0; good && code < c->count; code++)
        good = cJSON_AddItemToArray(names, cJSON_CreateStringReference(category_name_at(c, code)->text));
    return good;
}

char *rfi_categories_text(const category_list *list)
{
    cJSON *object = cJSON_CreateObject();
    bool good = object != NULL;

    for (size_t i = 0; good && i < list->count; i++)
        good = add_to_object(object, &list->at[i]);
    for (cJSON *names = list->stored ? list->stored->child : NULL; good && names; names = names->next)
        if (!rfi_categories_find((category_list *)list, names->string))
            good = cJSON_AddItemReferenceToObject(object, names->string, names);

    char *text = good ? cJSON_PrintUnformatted(object) : NULL;
    cJSON_Delete(object);
    return text;
}

/* ---- In a layout ---- */

/* A column that has classes keeps them, in their order. */
static rf_status begin_learning(category_list *list, const column_use *use, bool in_rows, rf_error *error)
{
    use->category->has_own_order = use->own_classes != NULL;
    list->needs_rows |= in_rows && !use->own_classes;
    for (size_t i = 0; use->own_classes && use->own_classes[i]; i++)
        RETURN_ON_ERROR(rfi_category_add(use->category, use->own_classes[i], strlen(use->own_classes[i]), error));
    return RF_OK;
}

static rf_status check_codes_fit(const column_use *use, const rf_field *field, rf_error *error)
{
    const category *c = use->category;
    const int64_t codes[] = {(int64_t)max_u64(c->count, 1) - 1, c->unknown};
    uint64_t element;

    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (!number_store(number_of_signed(codes[i]), field->dtype, &element))
            return rf_error_set(error, RF_ERR_ARGUMENT,
                                "the category `%s` has the code %" PRId64
                                ", which a stack of %s cannot hold; see the option `stack_type`",
                                use->name, codes[i], rf_dtype_name(field->dtype));
    return RF_OK;
}

static rf_status bind_use(table_layout *layout, column_use *use, rf_error *error)
{
    rf_field *field = &layout->fields[use->field];

    use->category = rfi_categories_find(layout->categories, use->name);
    if (!use->category)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the category `%s` must be chosen by its own name", use->name);
    if (layout->categories->learning)
        return begin_learning(layout->categories, use, use < layout->uses + layout->use_count, error);
    if (!use->width)
        field->classes = (const char *const *)use->category->classes.data;
    return check_codes_fit(use, field, error);
}

rf_status rfi_layout_bind_categories(table_layout *layout, const open_request *r, rf_error *error)
{
    layout->categories = rfi_categories_retain(r->categories);
    for (size_t i = 0; i < layout->use_count + layout->constant_count; i++)
        if (layout->uses[i].conversion == CONVERT_CATEGORY)
            RETURN_ON_ERROR(bind_use(layout, &layout->uses[i], error));
    return RF_OK;
}
