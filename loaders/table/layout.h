/* From a table's columns to a source's fields: what the options `fields`, `stack`, `stack_type` and `types` mean. */
#ifndef RF_LOADERS_TABLE_LAYOUT_H
#define RF_LOADERS_TABLE_LAYOUT_H

#include "../format.h"

/* The first entries in the options of every kind of table. */
enum { TABLE_STACK, TABLE_STACK_TYPE, TABLE_TYPES, TABLE_OPTION_COUNT };

#define TABLE_OPTIONS                                                 \
    [TABLE_STACK] = {.name = "stack", .type = OPTION_ANY},            \
    [TABLE_STACK_TYPE] = {.name = "stack_type", .type = OPTION_TEXT}, \
    [TABLE_TYPES] = {.name = "types", .type = OPTION_TEXT_BY_NAME}

/* For a format whose map mode keeps data in memory. */
#define TABLE_MAX_MAP_BYTES                                                                          \
    {                                                                                                \
        "max_map_bytes", OPTION_COUNT, .least = 1, .most = UINT64_C(1) << 53, .fallback = 2048 * MIB \
    }

/* A table's columns, each as the field that it makes if no option says otherwise. All zero is empty. */
typedef struct {
    rf_field *at;
    size_t count;
    size_t *by_name; /* their numbers, sorted by name and then by number */
} column_list;

/* Copies the field and its name. */
rf_status rfi_columns_add(column_list *list, const rf_field *column, rf_error *error);

/* Readies the list for rfi_columns_find(), which gives the first column of that name, or `count`. */
rf_status rfi_columns_sort(column_list *list, rf_error *error);
size_t rfi_columns_find(const column_list *list, const char *name);

name_list rfi_columns_names(const column_list *list);
void rfi_columns_free(column_list *list);

/* One column that is delivered, and where it goes. */
typedef struct {
    size_t column, field;
    size_t slot;   /* its place in a row of the field: 0 unless it is stacked */
    size_t width;  /* of the stack, or 0 */
    bool declared; /* an option gave it its type */
} column_use;

/* Its names point into the columns, or are its own. All zero is empty. */
typedef struct {
    rf_field *fields;
    size_t field_count;
    column_use *uses;
    size_t use_count;
    cJSON *stacks;
} table_layout;

/*
 * A declared type changes only a field's `dtype` and `json`: whether the column can become that is for its format to
 * say. `columns` is sorted. Free the layout whatever the result.
 */
rf_status rfi_layout_plan(table_layout *layout, const column_list *columns, const open_request *r, const char *name,
                          rf_error *error);
void rfi_layout_free(table_layout *layout);

#endif
