/*
 * From a format's columns to a source's fields: what the options `fields`, `types`, `stack` and `stack_type` mean.
 *
 * A format that has columns lists rfi_stage_columns first among its stages. It then either plans a layout and follows
 * it as it decodes, or delivers its columns as they are stored and leaves the rest to that stage: see origin.h.
 */
#ifndef RF_LOADERS_TABLE_LAYOUT_H
#define RF_LOADERS_TABLE_LAYOUT_H

#include "../format.h"
#include "base/type.h"

extern const option rfi_column_options[];
enum { COLUMN_STACK, COLUMN_STACK_TYPE, COLUMN_TYPES };

/* NULL if it was not given. */
static inline const cJSON *column_option(const open_request *r, int which)
{
    return option_value(r->options, &rfi_column_options[which]);
}

/* Whether the options ask for more than a choice of columns. */
static inline bool columns_are_converted(const open_request *r)
{
    return column_option(r, COLUMN_TYPES) || column_option(r, COLUMN_STACK) || column_option(r, COLUMN_STACK_TYPE);
}

/* For a format whose map mode keeps data in memory. */
#define TABLE_MAX_MAP_BYTES                                                                          \
    {                                                                                                \
        "max_map_bytes", OPTION_COUNT, .least = 1, .most = UINT64_C(1) << 53, .fallback = 2048 * MIB \
    }

/* ---- What the options name ------------------------------------------------------------------------------------- */

/* For a format that looks only at the columns that are wanted. */
typedef struct {
    cJSON *names;   /* in `fields` and in the stacks, perhaps more than once, and without the stacks' own */
    bool needs_all; /* other columns are delivered too */
} named_columns;

/* Free `names` with cJSON_Delete() whatever the result. */
rf_status rfi_columns_named(named_columns *named, const open_request *r, rf_error *error);

/* The option `stack` as an object, with a list of columns or "*" for each stack. The caller frees it likewise. */
rf_status rfi_stacks_read(cJSON **stacks, const open_request *r, rf_error *error);

/* `list` may be NULL. */
bool rfi_list_has_name(const cJSON *list, const char *name);

/* Neither kind of 16-bit float can be converted to. */
static inline bool dtype_can_be_made(rf_dtype dtype)
{
    return dtype != RF_FLOAT16 && dtype != RF_BFLOAT16;
}

/* Reads the type that the option `types` gives a column. */
rf_status rfi_declared_type(const cJSON *entry, rf_field *type, rf_error *error);

/* The error for a name in any of the options that the data lacks. */
rf_status rfi_refuse_column(const open_request *r, const char *file_name, const char *name, const name_list *known,
                            rf_error *error);

/* ---- Layouts --------------------------------------------------------------------------------------------------- */

/* A table's columns, each as the field that it makes if no option says otherwise. All zero is empty. */
typedef struct {
    rf_field *at;
    size_t count;
    size_t *by_name; /* their numbers, sorted by name and then by number */
    bool partial;    /* the data may have others, which are not wanted but which `types` may name */
} column_list;

/* Copies the field and its name. */
rf_status rfi_columns_add(column_list *list, const rf_field *column, rf_error *error);

/* Fills an empty list, and sorts it. */
rf_status rfi_columns_set(column_list *list, const rf_field *columns, size_t count, rf_error *error);

/* Readies the list for rfi_columns_find(), which gives the first column of that name, or `count`. */
rf_status rfi_columns_sort(column_list *list, rf_error *error);
size_t rfi_columns_find(const column_list *list, const char *name);

name_list rfi_columns_names(const column_list *list);
void rfi_columns_free(column_list *list);

/* One column that is delivered, and where it goes. */
typedef struct {
    const char *name; /* the column's */
    size_t column, field;
    size_t slot;   /* its place in a row of the field: 0 unless it is stacked */
    size_t width;  /* of the stack, or 0 */
    bool declared; /* an option gave it its type */
    bool reshaped; /* and that type has a size, as float32[3] has, so the dimensions are its own */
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
 * Whether a column can become its field is for the caller to say. `columns` is sorted. Free the layout whatever the
 * result.
 */
rf_status rfi_layout_plan(table_layout *layout, const column_list *columns, const open_request *r,
                          const char *file_name, rf_error *error);
void rfi_layout_free(table_layout *layout);

/*
 * For a format that leaves conversions to the stage: the numbers of the columns to deliver, in order. Only the columns'
 * names are used. The caller frees `*chosen`.
 */
rf_status rfi_layout_choose(const column_list *columns, const open_request *r, const char *file_name, size_t **chosen,
                            size_t *count, rf_error *error);

/* Whether a column of this type may have values that fit the field. */
bool rfi_column_can_become(const rf_field *column, const column_use *use, const rf_field *field);

#define ONLY_NUMBERS_STACK \
    "only single numbers can be stacked; leave it out of `stack`, or with \"*\" name it in `fields`"

/* The error for one that is stacked or declared, and cannot. `file_name` may be NULL. */
rf_status rfi_refuse_use(const char *file_name, const rf_field *column, const column_use *use, const rf_field *field,
                         rf_error *error);

#endif
