/* The names of categories, and their codes. They are settled before the format opens: see learn.c. */
#ifndef RF_LOADERS_TABLE_CATEGORY_H
#define RF_LOADERS_TABLE_CATEGORY_H

#include <stdatomic.h>

#include "../driver/driver.h"
#include "base/bytes.h"
#include "value.h"

typedef struct {
    char *text;
    size_t size;
    bool may_be_missing; /* it was met as a VALUE_CELL_OR_MARK */
} category_name;

/* One column's names, in the order of their codes. */
struct category {
    char *column;
    bytes names;     /* of category_name */
    bytes classes;   /* the same as an rf_field has them */
    uint32_t *slots; /* a hash table of each code plus one */
    size_t slot_count, count, text_size;

    bool has_unknown; /* a value that is none of the names gets this code, and is no bad sample */
    int64_t unknown;

    /* While the names are learnt, each new value is added. */
    bool learning;
    size_t most;
    bool too_many, has_missing, has_text;
    bool has_own_order; /* the column had classes already */
};

/* All of a source's categories, sorted by column. The layouts share them with the request. */
typedef struct category_list {
    atomic_size_t references;
    bool learning;
    bool needs_rows; /* some column that is learnt is in the files' rows */
    cJSON *stored;   /* the names of those that the files hold as codes, by column; or NULL */
    size_t count;
    category at[];
} category_list;

/* For the names of one column together. A manifest and a pack's header must hold them. */
#define MOST_CATEGORY_BYTES (16 * MIB)

/* A list of these columns, with no names yet. `columns` is sorted. NULL if memory runs out. */
category_list *rfi_categories_make(const char *const *columns, size_t count);

category_list *rfi_categories_retain(category_list *list);

/* NULL if the list lacks it, or is NULL. */
category *rfi_categories_find(category_list *list, const char *column);

static inline const category_name *category_name_at(const category *c, size_t code)
{
    return (const category_name *)c->names.data + code;
}

/* The name's code, or `c->count`. */
size_t rfi_category_find(const category *c, const char *text, size_t size);

/* Gives a name the next code, unless it has one. */
rf_status rfi_category_add(category *c, const char *text, size_t size, rf_error *error);

/* Room for a number's or a bool's name. */
typedef struct {
    char text[24];
} name_buffer;

/* Makes a whole number or a bool its name, as text. False if it is any other number. */
bool rfi_category_name_of(table_value *value, name_buffer *buffer);

/* The same for a cell that spells one, as 3.0 and True do. False leaves it as it is. */
bool rfi_category_name_of_cell(table_value *value);

/* Turns a value of the column into its code, or into VALUE_MISSING. It fails as rfi_write_value() does. */
rf_status rfi_category_code(const column_use *use, table_value *value, rf_error *error);

#endif
