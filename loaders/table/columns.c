/* Lists of columns. A table may have tens of thousands, so names are looked up by bisection. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "layout.h"

static bool grow(column_list *list, size_t room)
{
    rf_field *at = reallocarray(list->at, room, sizeof *at);

    if (at)
        list->at = at;
    return at != NULL;
}

rf_status rfi_columns_add(column_list *list, const rf_field *column, rf_error *error)
{
    const bool full = (list->count & (list->count - 1)) == 0; /* the room is a power of two */

    if (full && !grow(list, max_u64(2 * list->count, 1)))
        return rfi_error_no_memory(error);
    list->at[list->count] = *column;
    list->at[list->count].name = strdup(column->name);
    if (!list->at[list->count].name)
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

/* Compares a column's name with those that begin with `outer` and a dot, as strcmp() does. */
static int compare_with_members(const char *name, const char *outer, size_t length)
{
    const int order = strncmp(name, outer, length);

    return order ? order : (unsigned char)name[length] - '.';
}

static bool is_member(const column_list *list, size_t column, const char *outer, size_t length)
{
    return compare_with_members(list->at[column].name, outer, length) == 0;
}

column_range rfi_columns_meant(const column_list *list, const char *name)
{
    const size_t found = rfi_columns_find(list, name), length = strlen(name);
    size_t low = 0, first = list->count;

    if (found < list->count)
        return (column_range){found, found + 1};
    for (size_t high = list->count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (compare_with_members(list->at[list->by_name[middle]].name, name, length) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < list->count && is_member(list, list->by_name[low], name, length); low++)
        first = min_u64(first, list->by_name[low]);

    column_range range = {first, first};
    while (range.end < list->count && is_member(list, range.end, name, length))
        range.end++;
    return range;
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
