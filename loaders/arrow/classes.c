/* Finding a column's ClassLabel among Hugging Face's features, which are JSON in the shape of the schema. */
#include "classes.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/schema.h"
#include "base/utf8.h"
#include "metadata.h"

static const char *kind_of(const cJSON *feature)
{
    return cJSON_GetStringValue(json_member(feature, "_type"));
}

/* A list is written as [item], or as an object with a `feature`. A Sequence of a struct is stored as a struct of lists.
 */
static const cJSON *inside_lists(const cJSON *feature)
{
    for (;;) {
        if (cJSON_IsArray(feature))
            feature = feature->child;
        else if (kind_of(feature) && json_member(feature, "feature"))
            feature = json_member(feature, "feature");
        else
            return feature;
    }
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the type
static const cJSON *feature_of(const arrow_type *type, const cJSON *features)
{
    if (!type->parent)
        return features;
    return inside_lists(json_member(feature_of(type->parent, features), type->name));
}

/* NULL unless it is a ClassLabel with good names. */
static const cJSON *names_in(const cJSON *feature)
{
    const cJSON *names = json_member(feature, "names");

    if (!kind_of(feature) || strcmp(kind_of(feature), "ClassLabel") != 0 || !cJSON_IsArray(names) || !names->child)
        return NULL;
    for (const cJSON *name = names->child; name; name = name->next)
        if (!cJSON_IsString(name) || !utf8_is_valid(name->valuestring, strlen(name->valuestring)))
            return NULL;
    return names;
}

static rf_status set_classes(rf_field *column, const cJSON *names, rf_error *error)
{
    const char **classes = calloc((size_t)cJSON_GetArraySize(names) + 1, sizeof *classes);

    if (!classes)
        return rfi_error_no_memory(error);
    column->classes = classes;
    for (const cJSON *name = names->child; name; name = name->next)
        *classes++ = name->valuestring;
    return RF_OK;
}

rf_status rfi_arrow_read_classes(arrow_table *table, const struct ArrowSchema *described, rf_error *error)
{
    size_t size;
    const char *text = rfi_arrow_metadata_find(described, FEATURES_KEY, &size);

    table->features = text ? cJSON_ParseWithLength(text, size) : NULL;

    const cJSON *features = json_member(json_member(table->features, "info"), "features");
    for (size_t i = 0; features && i < table->columns.count; i++) {
        rf_field *column = &table->columns.at[i];
        const cJSON *names = names_in(feature_of(arrow_column_type(table, i), features));

        if (names && dtype_is_integer(column->dtype))
            RETURN_ON_ERROR(set_classes(column, names, error));
    }
    return RF_OK;
}

static bool has_classes(const table_layout *layout)
{
    for (size_t i = 0; i < layout->field_count; i++)
        if (layout->fields[i].classes)
            return true;
    return false;
}

rf_status rfi_arrow_compare_classes(arrow_table *table, const struct ArrowSchema *described, const arrow_plan *plan,
                                    rf_error *error)
{
    const table_layout *layout = &plan->layout;

    if (!has_classes(layout))
        return RF_OK;
    RETURN_ON_ERROR(rfi_arrow_read_classes(table, described, error));
    for (const column_use *use = layout->uses; use < layout->uses + layout->use_count; use++) {
        const rf_field *first = &layout->fields[use->field];
        const rf_field *own = &table->columns.at[rfi_columns_find(&table->columns, use->name)];

        if (first->classes && own->classes && !rfi_classes_agree(first, own))
            return rf_error_set(error, RF_ERR_FORMAT,
                                "the column `%s` has other classes here than in the first file, so one number would "
                                "mean two things; open them apart, or leave it out with the option `fields`",
                                use->name);
    }
    return RF_OK;
}
