#include "category.h"

#include <stdlib.h>
#include <strings.h>
#include <xxhash.h>

#include "base/error.h"
#include "steps.h"

category_list *rfi_categories_make(const char *const *columns, size_t count)
{
    category_list *list = calloc(1, sizeof *list + count * sizeof *list->at);

    if (!list)
        return NULL;
    list->references = 1;
    for (; list->count < count; list->count++) {
        list->at[list->count].column = strdup(columns[list->count]);
        if (!list->at[list->count].column) {
            rfi_categories_release(list);
            return NULL;
        }
    }
    return list;
}

category_list *rfi_categories_retain(category_list *list)
{
    if (list)
        atomic_fetch_add(&list->references, 1);
    return list;
}

void rfi_categories_release(category_list *list)
{
    if (!list || atomic_fetch_sub(&list->references, 1) > 1)
        return;
    for (category *c = list->at; c < list->at + list->count; c++) {
        for (size_t code = 0; code < c->count; code++)
            free(category_name_at(c, code)->text);
        rfi_bytes_free(&c->names);
        rfi_bytes_free(&c->classes);
        free(c->slots);
        free(c->column);
    }
    cJSON_Delete(list->stored);
    free(list);
}

static int compare_with_column(const void *column, const void *c)
{
    return strcmp(column, ((const category *)c)->column);
}

category *rfi_categories_find(category_list *list, const char *column)
{
    return list ? bsearch(column, list->at, list->count, sizeof *list->at, compare_with_column) : NULL;
}

/* ---- Names ---- */

/* The slot that holds the name, or the empty one where it belongs. */
static uint32_t *slot_for(const category *c, const char *text, size_t size)
{
    const size_t mask = c->slot_count - 1;

    for (size_t at = XXH3_64bits(text, size) & mask;; at = (at + 1) & mask) {
        if (!c->slots[at])
            return &c->slots[at];

        const category_name *name = category_name_at(c, c->slots[at] - 1);
        if (name->size == size && memcmp(name->text, text, size) == 0)
            return &c->slots[at];
    }
}

size_t rfi_category_find(const category *c, const char *text, size_t size)
{
    const uint32_t entry = c->count ? *slot_for(c, text, size) : 0;

    return entry ? entry - 1 : c->count;
}

static bool grow_slots(category *c)
{
    const size_t slot_count = max_u64(2 * c->slot_count, 16);
    uint32_t *slots = calloc(slot_count, sizeof *slots);

    if (!slots)
        return false;
    free(c->slots);
    c->slots = slots;
    c->slot_count = slot_count;
    for (size_t code = 0; code < c->count; code++) {
        const category_name *name = category_name_at(c, code);

        *slot_for(c, name->text, name->size) = (uint32_t)code + 1;
    }
    return true;
}

rf_status rfi_category_add(category *c, const char *text, size_t size, rf_error *error)
{
    if (rfi_category_find(c, text, size) < c->count)
        return RF_OK;
    if (2 * c->count >= c->slot_count && !grow_slots(c))
        return rfi_error_no_memory(error);

    const category_name name = {.text = strndup(text, size), .size = size};
    if (!name.text || !rfi_bytes_append(&c->names, &name, sizeof name)) {
        free(name.text);
        return rfi_error_no_memory(error);
    }
    c->count++;
    c->text_size += size;
    *slot_for(c, text, size) = (uint32_t)c->count;
    return RF_OK;
}

static table_value name_of_bool(bool truth)
{
    return truth ? value_of_text("true", strlen("true")) : value_of_text("false", strlen("false"));
}

bool rfi_category_name_of(table_value *value, name_buffer *buffer)
{
    cell_number n = value->number;
    char *const end = buffer->text + sizeof buffer->text - 1;
    char *first = end;
    int64_t whole;

    if (value->kind == VALUE_BOOL) {
        *value = name_of_bool(n.magnitude);
        return true;
    }

    /* pandas turns a column of integers into floats as soon as one is missing. */
    if (n.is_float && !number_store(n, RF_INT64, &whole))
        return false;
    if (n.is_float)
        n = number_of_signed(whole);

    const bool negative = n.negative && n.magnitude > 0;
    *end = 0;
    do {
        *--first = (char)('0' + n.magnitude % 10);
        n.magnitude /= 10;
    } while (n.magnitude);
    if (negative)
        *--first = '-';
    *value = value_of_text(first, (size_t)(end - first));
    return true;
}

static bool spells(const table_value *value, const char *word)
{
    return value->size == strlen(word) && strncasecmp(value->text, word, value->size) == 0;
}

bool rfi_category_name_of_cell(table_value *value)
{
    const char *text = value->text;
    const size_t first = value->size > 0 && text[0] == '-';
    size_t end = first;

    if (spells(value, "true") || spells(value, "false")) {
        *value = name_of_bool(spells(value, "true"));
        return true;
    }
    while (end < value->size && text[end] >= '0' && text[end] <= '9')
        end++;
    if (end == first || (text[first] == '0' && end > 1)) /* 007 is a code, and no number */
        return false;
    for (size_t i = end; i < value->size; i++)
        if (text[i] != (i == end ? '.' : '0'))
            return false;
    *value = value_of_text(text, end);
    return true;
}

/* ---- Codes ---- */

static rf_status refuse_name(const column_use *use, table_value name, rf_error *error)
{
    return rf_error_set(error, RF_ERR_SAMPLE,
                        "`%s` holds \"%s\", which is not among its %zu categories; add it to the option `categories`, "
                        "or give all such values one name or code with `unknown_category`",
                        use->name, rfi_value_excerpt(name).text, use->category->count);
}

static rf_status learn(const column_use *use, table_value name, rf_error *error)
{
    category *c = use->category;

    if (memchr(name.text, 0, name.size) || !utf8_is_valid(name.text, name.size))
        return rf_error_set(error, RF_ERR_SAMPLE, "`%s` holds what is not UTF-8, or a NUL", use->name);

    /* Cells may spell one number in two ways, so the exact limit is checked once they are merged. */
    c->too_many |= c->count > 2 * c->most + 64 || c->text_size + name.size > MOST_CATEGORY_BYTES;
    if (c->too_many)
        return RF_OK;
    RETURN_ON_ERROR(rfi_category_add(c, name.text, name.size, error));
    ((category_name *)c->names.data)[c->count - 1].may_be_missing = name.kind == VALUE_CELL_OR_MARK;
    return RF_OK;
}

/* A column that has classes holds their numbers. Hugging Face gives -1 to a sample that has no label. */
static rf_status name_class(const column_use *use, table_value *value, rf_error *error)
{
    const cell_number n = value->number;

    if (n.negative) {
        value->kind = VALUE_MISSING;
        return RF_OK;
    }
    if (n.is_float || n.magnitude >= use->own_class_count)
        return rf_error_set(error, RF_ERR_SAMPLE, "`%s` holds %s, but has only %zu classes", use->name,
                            rfi_value_excerpt(*value).text, use->own_class_count);
    *value = value_of_text(use->own_classes[n.magnitude], strlen(use->own_classes[n.magnitude]));
    return RF_OK;
}

static rf_status take_name(const column_use *use, table_value *value, name_buffer *buffer, rf_error *error)
{
    if (use->category->learning && value->kind == VALUE_TEXT)
        use->category->has_text = true;
    if (value_is_text(*value))
        return RF_OK;
    if (value->kind == VALUE_NUMBER && use->own_classes)
        return name_class(use, value, error);
    if (rfi_category_name_of(value, buffer))
        return RF_OK;
    return rf_error_set(error, RF_ERR_SAMPLE, "`%s` holds %s, but a category is text, a whole number or a bool",
                        use->name, rfi_value_excerpt(*value).text);
}

rf_status rfi_category_code(const column_use *use, table_value *value, rf_error *error)
{
    const category *c = use->category;
    name_buffer buffer;
    table_value name = *value;

    RETURN_ON_ERROR(take_name(use, &name, &buffer, error));
    *value = (table_value){.kind = VALUE_MISSING};
    if (name.kind == VALUE_MISSING)
        return RF_OK;

    size_t code = rfi_category_find(c, name.text, name.size);
    if (code == c->count && c->learning) {
        *value = value_of_number(number_of_signed(0));
        return learn(use, name, error);
    }

    table_value plain = name;
    if (code == c->count && name.kind != VALUE_TEXT && rfi_category_name_of_cell(&plain))
        code = rfi_category_find(c, plain.text, plain.size);
    if (code < c->count)
        *value = value_of_number(number_of_signed((int64_t)code));
    else if (name.kind == VALUE_CELL_OR_MARK)
        return RF_OK;
    else if (c->has_unknown)
        *value = value_of_number(number_of_signed(c->unknown));
    else
        return refuse_name(use, name, error);
    return RF_OK;
}
