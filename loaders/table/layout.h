/*
 * From a format's columns to a source's fields: what `fields`, `types`, `stack`, `fill` and the like mean.
 *
 * A format that has columns lists rfi_stage_columns first among its stages. It then either plans a layout and follows
 * it as it decodes, or delivers its columns as they are stored and leaves the rest to that stage: see origin.h.
 */
#ifndef RF_LOADERS_TABLE_LAYOUT_H
#define RF_LOADERS_TABLE_LAYOUT_H

#include "../format.h"
#include "../name_index.h"
#include "base/element.h"
#include "base/type.h"

extern const option rfi_column_options[];
enum {
    COLUMN_STACK,
    COLUMN_STACK_TYPE,
    COLUMN_TYPES,
    COLUMN_FILL,
    COLUMN_CATEGORIES,
    COLUMN_UNKNOWN_CATEGORY,
    COLUMN_MAX_CATEGORIES
};

/* NULL if it was not given. */
static inline const cJSON *column_option(const open_request *r, int which)
{
    return option_value(r->options, &rfi_column_options[which]);
}

/* Whether the options ask for more than a choice of columns. */
static inline bool columns_are_converted(const open_request *r)
{
    return column_option(r, COLUMN_TYPES) || column_option(r, COLUMN_STACK) || column_option(r, COLUMN_STACK_TYPE) ||
           column_option(r, COLUMN_FILL);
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

/* Neither kind of 16-bit float can be converted to. */
static inline bool dtype_can_be_made(rf_dtype dtype)
{
    return dtype != RF_FLOAT16 && dtype != RF_BFLOAT16;
}

/* Reads the type that the option `types` gives a column. That of a category, a date or a timestamp is an integer. */
rf_status rfi_declared_type(const cJSON *entry, rf_field *type, rf_error *error);

/* What a value goes through, other than a cast to its field's type. */
typedef enum {
    CONVERT_NONE,
    CONVERT_CAST, /* to the type that `types` gives a stacked column, before that of the stack */
    CONVERT_CATEGORY,
    CONVERT_DATE,
    CONVERT_TIMESTAMP
} conversion;

/* One of the last three, or none, for an entry of `types` or NULL. Such a column needs no type to be inferred. */
conversion rfi_declared_conversion(const cJSON *entry);
const char *rfi_conversion_name(conversion c);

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

/* Columns that follow one another. */
typedef struct {
    size_t first, end;
} column_range;

/* The columns that a name means: the one called so, or else the members of a struct, or none. */
column_range rfi_columns_meant(const column_list *list, const char *name);

name_list rfi_columns_names(const column_list *list);
void rfi_columns_free(column_list *list);

typedef struct category category;
typedef struct table_value table_value;

/* One column that is delivered, and where it goes. */
typedef struct {
    const char *name; /* the column's */
    size_t column, field;
    size_t slot;   /* its place in a row of the field: 0 unless it is stacked */
    size_t width;  /* of the stack, or 0 */
    bool declared; /* an option gave it its type */
    bool reshaped; /* and that type has a size, as float32[3] has, so the dimensions are its own */

    conversion conversion;   /* if it has one, every value goes through rfi_write_value() */
    const table_value *fill; /* or NULL. If it has one, floats go through rfi_fill_nans() */

    /* The table layer's own. */
    char time_kind; /* the column's */
    rf_dtype cast;
    category *category;
    const char *const *own_classes; /* the column's, if it becomes a category */
    size_t own_class_count;
} column_use;

/* Its names point into the columns, or are its own. All zero is empty. */
typedef struct {
    rf_field *fields;
    size_t field_count;
    column_use *uses;
    size_t use_count;      /* it may be 0, if only partition columns are chosen */
    size_t constant_count; /* the uses of partition columns, which follow the others: see rfi_write_constants() */

    /* The table layer's own. */
    cJSON *stacks, *fill_option;
    table_value *fills;
    struct category_list *categories;
    const dataset *data;
    column_list with_partitions;
    struct constant *constants;
} table_layout;

/*
 * Whether a column can become its field is for the caller to say. `columns` is sorted. Free the layout whatever the
 * result.
 */
rf_status rfi_layout_plan(table_layout *layout, const column_list *columns, const open_request *r,
                          const char *file_name, rf_error *error);

/* The same, with the columns of the files' partition folders, which it finds. `d` is the source's own, or NULL. */
rf_status rfi_layout_plan_files(table_layout *layout, const column_list *columns, dataset *d, const open_request *r,
                                const char *file_name, rf_error *error);

/* The last step, once the format has given each field its type and `has_nulls`: categories, fills and partitions. */
rf_status rfi_layout_settle(table_layout *layout, const open_request *r, rf_error *error);

void rfi_layout_free(table_layout *layout);

/*
 * For a format that leaves conversions to the stage: the numbers of the columns to deliver, in order. Only the columns'
 * names are used. The caller frees `*chosen`.
 */
rf_status rfi_layout_choose(const column_list *columns, const open_request *r, const char *file_name, size_t **chosen,
                            size_t *count, rf_error *error);

/* Whether a column of this type may have values that fit the field. */
bool rfi_column_can_become(const rf_field *column, const column_use *use, const rf_field *field);

#define ONLY_NUMBERS_STACK                                                                                     \
    "only single numbers can be stacked; make it a category, date or timestamp with `types`, leave it out of " \
    "`stack`, or with \"*\" name it in `fields`"

/* The error for one that is stacked or declared, and cannot. `file_name` may be NULL. */
rf_status rfi_refuse_use(const char *file_name, const rf_field *column, const column_use *use, const rf_field *field,
                         rf_error *error);

#endif
