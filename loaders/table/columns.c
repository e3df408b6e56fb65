/* Lists of columns. A table may have tens of thousands, so names are looked up by bisection. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "layout.h"

rf_status rfi_columns_add(column_list *list, const rf_field *column, rf_error *error)
{
    const bool full = (list->count & (list->count - 1)) == 0; /* the room is a power of two */
    rf_field *at = full ? reallocarray(list->at, max_u64(2 * list->count, 1), sizeof *at) : list->at;

    if (!at)
        return rfi_error_no_memory(error);
    list->at = at;
    at[list->count] = *column;
    at[list->count].name = strdup(column->name);
    if (!at[list->count].name)
        return rfi_error_no_memory(error);
    list->count++;
    return RF_OK;
}

static int compare_columns(const void *a, const void *b, void *columns)
{
    const size_t i = *(const size_t *)a, j = *(const size_t *)b;
    const rf_field *at = columns;
    const int order = strcmp(at[i].name, at[j].name);

    return order ? order : (i > j) - (i < j);
}

rf_status rfi_columns_sort(column_list *list, rf_error *error)
{
    free(list->by_name);
    list->by_name = calloc(list->count + 1, sizeof *list->by_name);
    if (!list->by_name)
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < list->count; i++)
        list->by_name[i] = i;
    qsort_r(list->by_name, list->count, sizeof *list->by_name, compare_columns, list->at);
    return RF_OK;
}

rf_status rfi_columns_set(column_list *list, const rf_field *columns, size_t count, rf_error *error)
{
    for (size_t i = 0; i < count; i++)
        RETURN_ON_ERROR(rfi_columns_add(list, &columns[i], error));
    return rfi_columns_sort(list, error);
}

size_t rfi_columns_find(const column_list *list, const char *name)
{
    size_t low = 0;

    for (size_t high = list->count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (strcmp(list->at[list->by_name[middle]].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < list->count && strcmp(list->at[list->by_name[low]].name, name) == 0 ? list->by_name[low] : list->count;
}

name_list rfi_columns_names(const column_list *list)
{
    name_list names = {0};

    for (size_t i = 0; i < list->count; i++)
        rfi_name_list_add(&names, list->at[i].name);
    return names;
}

void rfi_columns_free(column_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free((char *)list->at[i].name);
    free(list->at);
    free(list->by_name);
    *list = (column_list){0};
}
