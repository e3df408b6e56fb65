/* Finding the schema and the row groups of each file. */
#include "infer.h"

#include <stdlib.h>

#include "../arrow/classes.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "duck.h"
#include "footer.h"

static bool can_number_rows(const arrow_plan *plan)
{
    for (size_t i = 0; i < plan->table.root.child_count; i++)
        if (strcasecmp(plan->table.root.children[i].name, DUCK_ROW_COLUMN) == 0)
            return false;
    return true;
}

/* Each part costs a query, which parses the footer, so row groups that are much smaller than `part_size` are joined. */
static rf_status cut_file(part_list *parts, const content *c, const bytes *groups, uint64_t part_size, rf_error *error)
{
    const uint64_t *rows = (const uint64_t *)groups->data, count = groups->size / sizeof *rows;
    const uint64_t part_count = clamp_u64(divide_up(c->file->size, part_size), 1, max_u64(count, 1));
    file_part part = {.content = c};

    for (uint64_t i = 0, group = 0; i < part_count; i++) {
        for (part.begin = part.end; group < part_begin(count, part_count, i + 1); group++)
            part.end += rows[group];
        part.length = part.end - part.begin;
        RETURN_ON_ERROR(rfi_parts_add(parts, part, error));
    }
    return RF_OK;
}

static int compare_caselessly(const void *a, const void *b)
{
    return strcasecmp(*(const char *const *)a, *(const char *const *)b);
}

/* DuckDB renames a column that has no name, or one that differs from another only in case. */
static bool keeps_names(const arrow_type *root)
{
    const char **names = calloc(root->child_count + 1, sizeof *names);
    bool kept = names != NULL;

    for (size_t i = 0; kept && i <= root->child_count; i++)
        names[i] = i < root->child_count ? root->children[i].name : "";
    if (kept)
        qsort(names, root->child_count + 1, sizeof *names, compare_caselessly);
    for (size_t i = 0; kept && i < root->child_count; i++)
        kept = strcasecmp(names[i], names[i + 1]) != 0;
    free(names);
    return kept;
}

/* Readers have their own ways with times, text, lists and float16, and none with these. */
static bool reads_as_duck(const arrow_table *table, const arrow_plan *plan)
{
    for (size_t i = 0; i < plan->layout.use_count; i++) {
        const arrow_type *type = table->used[i];

        if (type->parent != &table->root || type->kind == ARROW_DICTIONARY || strlen(type->format) != 1 ||
            !strchr("bcCsSiIlLfg", type->format[0]))
            return false;
    }
    return keeps_names(&table->root);
}

static rf_status bind_file(arrow_table *table, const struct ArrowSchema *schema, const arrow_plan *plan,
                           rf_error *error)
{
    RETURN_ON_ERROR(rfi_arrow_bind(table, schema, plan, error));
    return rfi_arrow_compare_classes(table, schema, plan, error);
}

/* The first file decides the fields, and each other must have them. */
static rf_status take_schema(arrow_source *arrow, const inference *s, const struct ArrowSchema *schema, const file *f,
                             rf_error *error)
{
    arrow_table table = {0};
    rf_status status = RF_OK;

    if (!arrow->plan.needed) {
        status = rfi_arrow_plan(&arrow->plan, schema, s->r, f->name, error);
        arrow->spec.seekable = can_number_rows(&arrow->plan);
    }
    if (status == RF_OK && (status = bind_file(&table, schema, &arrow->plan, error)) != RF_OK)
        rfi_error_prefix(error, "%s", f->name);
    if (status == RF_OK && s->only_as_duck && !reads_as_duck(&table, &arrow->plan))
        status = RF_END;
    rfi_arrow_table_free(&table);
    return status;
}

static rf_status describe(const inference *s, void *context, const file *f, struct ArrowSchema *schema, bytes *groups,
                          rf_error *error)
{
    held_file held = {0};
    int footer = -1;
    rf_status status = s->is_ipc ? rfi_file_hold(f, &held, error) : rfi_footer_copy(f, &footer, error);

    if (status == RF_OK &&
        (status = s->reader->describe(context, s->is_ipc ? held.fd : footer, schema, groups, error)) != RF_OK)
        rfi_error_prefix(error, "%s", f->name);
    rfi_file_release(&held);
    descriptor_close(&footer);
    return status;
}

static rf_status add_file(arrow_source *arrow, const inference *s, void *context, const content *c, rf_error *error)
{
    const uint64_t part_size = max_u64(divide_up(s->r->size, parts_for(s->r->size)), 1);
    struct ArrowSchema schema = {0};
    bytes groups = {0};
    rf_status status = describe(s, context, c->file, &schema, &groups, error);

    if (status == RF_OK)
        status = take_schema(arrow, s, &schema, c->file, error);
    if (status == RF_OK && !s->r->known_parts)
        status = cut_file(&arrow->base.parts, c, &groups, arrow->spec.seekable ? part_size : RF_UNLIMITED, error);
    if (schema.release)
        schema.release(&schema);
    rfi_bytes_free(&groups);
    return status;
}

static rf_status add_files(arrow_source *arrow, const inference *s, void *context, rf_error *error)
{
    const open_request *r = s->r;

    arrow->base.parts.count = 0;
    for (size_t i = 0; i < files_to_infer_from(s); i++)
        RETURN_ON_ERROR(add_file(arrow, s, context, &s->data->contents[i], error));
    return r->known_parts ? rfi_parts_add_known(&arrow->base.parts, r, error) : RF_OK;
}

rf_status rfi_parquet_infer(arrow_source *arrow, const inference *s, rf_error *error)
{
    void *context = NULL;
    rf_status status = s->reader->open ? s->reader->open(&context, error) : RF_OK;

    if (status != RF_OK) {
        rfi_error_prefix(error, "%s", s->data->list.files[0].name);
        return status;
    }
    rfi_arrow_plan_free(&arrow->plan);
    status = add_files(arrow, s, context, error);
    if (s->reader->close)
        s->reader->close(context);
    return status;
}
