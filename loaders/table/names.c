/* Reading the options that name columns. */
#include <string.h>

#include "base/error.h"
#include "layout.h"

#define DEFAULT_STACK "features"

const option rfi_column_options[] = {
    [COLUMN_STACK] = {.name = "stack", .type = OPTION_ANY},
    [COLUMN_STACK_TYPE] = {.name = "stack_type", .type = OPTION_TEXT},
    [COLUMN_TYPES] = {.name = "types", .type = OPTION_TEXT_BY_NAME},
    {0},
};

static bool is_a_stack(const cJSON *stack)
{
    if (cJSON_IsString(stack))
        return strcmp(stack->valuestring, "*") == 0;
    if (!cJSON_IsArray(stack) || !stack->child)
        return false;
    for (const cJSON *name = stack->child; name; name = name->next)
        if (!cJSON_IsString(name))
            return false;
    return true;
}

static cJSON *as_object(const cJSON *given)
{
    if (cJSON_IsObject(given))
        return cJSON_Duplicate(given, true);

    cJSON *stacks = cJSON_CreateObject();
    cJSON *stack = cJSON_Duplicate(given, true);
    if (!given || cJSON_AddItemToObject(stacks, DEFAULT_STACK, stack))
        return stacks;
    cJSON_Delete(stacks);
    cJSON_Delete(stack);
    return NULL;
}

rf_status rfi_stacks_read(cJSON **stacks, const open_request *r, rf_error *error)
{
    *stacks = as_object(column_option(r, COLUMN_STACK));
    if (!*stacks)
        return rfi_error_no_memory(error);
    for (const cJSON *stack = (*stacks)->child; stack; stack = stack->next)
        if (!is_a_stack(stack))
            return rf_error_set(error, RF_ERR_ARGUMENT,
                                "the option `stack` must be a list of columns, \"*\" for all that no option names, or "
                                "an object of those, such as {\"x\":[\"a\",\"b\"]}");
    return RF_OK;
}

/* `names` and `except` may be NULL. */
static rf_status add_names(named_columns *named, const cJSON *names, const cJSON *except, rf_error *error)
{
    const cJSON *name;

    cJSON_ArrayForEach (name, names) {
        if (json_member(except, name->valuestring))
            continue;
        if (!cJSON_AddItemToArray(named->names, cJSON_CreateString(name->valuestring)))
            return rfi_error_no_memory(error);
    }
    return RF_OK;
}

static rf_status list_names(named_columns *named, const cJSON *fields, const cJSON *stacks, rf_error *error)
{
    RETURN_ON_ERROR(add_names(named, fields, stacks, error));
    for (const cJSON *stack = stacks->child; stack; stack = stack->next) {
        named->needs_all |= cJSON_IsString(stack) != 0;
        RETURN_ON_ERROR(add_names(named, stack, NULL, error));
    }
    return RF_OK;
}

rf_status rfi_columns_named(named_columns *named, const open_request *r, rf_error *error)
{
    cJSON *stacks;

    *named = (named_columns){.names = cJSON_CreateArray(), .needs_all = !r->fields};
    if (!named->names)
        return rfi_error_no_memory(error);

    rf_status status = rfi_stacks_read(&stacks, r, error);
    if (status == RF_OK)
        status = list_names(named, r->fields, stacks, error);
    cJSON_Delete(stacks);
    return status;
}

rf_status rfi_declared_type(const cJSON *entry, rf_field *type, rf_error *error)
{
    if (rfi_type_parse(entry->valuestring, type) && dtype_can_be_made(type->dtype))
        return RF_OK;
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "the option `types` gives `%s` the type \"%s\", but the types are: bool, int8 to int64, uint8 "
                        "to uint64, float32, float64, an array of one of those such as int64[] or float32[][3], text, "
                        "bytes, json",
                        entry->string, entry->valuestring);
}

bool rfi_list_has_name(const cJSON *list, const char *name)
{
    const cJSON *item;

    cJSON_ArrayForEach (item, list)
        if (cJSON_IsString(item) && strcmp(item->valuestring, name) == 0)
            return true;
    return false;
}

rf_status rfi_refuse_column(const open_request *r, const char *file_name, const char *name, const name_list *known,
                            rf_error *error)
{
    const char *option_name = "stack";

    if (rfi_list_has_name(r->fields, name))
        option_name = "fields";
    else if (json_member(column_option(r, COLUMN_TYPES), name))
        option_name = "types";
    return rf_error_set(error, RF_ERR_ARGUMENT, "%s: the option `%s` names `%s`, but the fields found are: %s",
                        file_name, option_name, name, known->text);
}
