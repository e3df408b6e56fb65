/* The stage `filter`, with conditions: a list that must all hold, or a list of such lists of which one must. */
#include <stdlib.h>

#include "base/error.h"
#include "graph/filter.h"
#include "graph/source.h"
#include "stages/filter/condition.h"

enum { CONDITIONS };

static const option options[] = {
    [CONDITIONS] = {.name = "conditions", .type = OPTION_ANY},
    {0},
};

typedef struct {
    condition condition;
    bool ends_list;
} term;

typedef struct {
    size_t count;
    term terms[];
} formula;

static rf_status test_sample(void *context, rf_sample *sample, bool *keep)
{
    const formula *f = context;
    bool all_hold = true;

    *keep = false;
    for (const term *t = f->terms; t < f->terms + f->count && !*keep; t++) {
        all_hold = all_hold && rfi_condition_holds(&t->condition, sample);
        if (t->ends_list) {
            *keep = all_hold;
            all_hold = true;
        }
    }
    return RF_OK;
}

static void destroy(void *context)
{
    formula *f = context;

    for (size_t i = 0; i < f->count; i++)
        rfi_condition_free(&f->terms[i].condition);
    free(f);
}

static bool is_list_of_lists(const cJSON *list)
{
    return cJSON_IsArray(list) && cJSON_IsArray(list->child);
}

static rf_status refuse_form(const cJSON *found, rf_error *error)
{
    return rfi_stage_refuse_option(
        "conditions", "a list of one or more triples, such as [[\"score\",\">=\",0.5]], or a list of such lists", found,
        error);
}

static rf_status read_list(formula *f, const rf_source *source, const cJSON *list, rf_error *error)
{
    if (!is_list_of_lists(list))
        return refuse_form(list, error);
    for (const cJSON *triple = list->child; triple; triple = triple->next) {
        term *t = &f->terms[f->count++];

        t->ends_list = !triple->next;
        RETURN_ON_ERROR(rfi_condition_read(&t->condition, source, triple, error));
    }
    return RF_OK;
}

static bool has_alternatives(const cJSON *conditions)
{
    return is_list_of_lists(conditions) && is_list_of_lists(conditions->child);
}

static rf_status read_formula(formula *f, const rf_source *source, const cJSON *conditions, rf_error *error)
{
    if (!has_alternatives(conditions))
        return read_list(f, source, conditions, error);
    for (const cJSON *list = conditions->child; list; list = list->next)
        RETURN_ON_ERROR(read_list(f, source, list, error));
    return RF_OK;
}

static size_t count_terms(const cJSON *conditions)
{
    size_t count = 0;

    if (!has_alternatives(conditions))
        return (size_t)cJSON_GetArraySize(conditions);
    for (const cJSON *list = conditions->child; list; list = list->next)
        count += (size_t)cJSON_GetArraySize(list);
    return count;
}

static void pass_unread_fields(const formula *f, rf_source *filter)
{
    for (size_t field = 0; field < filter->info.field_count; field++)
        filter->passed[field] = field;
    for (size_t i = 0; i < f->count; i++)
        filter->passed[f->terms[i].condition.field] = NO_FIELD;
}

static rf_source *apply(const stage_request *request, rf_error *error)
{
    const cJSON *conditions = option_value(request->options, &options[CONDITIONS]);
    formula *f = calloc(1, sizeof *f + count_terms(conditions) * sizeof *f->terms);
    const rf_filter_spec spec = {.size = sizeof spec,
                                 .context = f,
                                 .filter = test_sample,
                                 .destroy = destroy,
                                 .fingerprint = request->fingerprint};
    rf_source *made = NULL;

    if (!f) {
        rfi_error_no_memory(error);
        return NULL;
    }
    if (read_formula(f, request->source, conditions, error) == RF_OK)
        made = rfi_source_filter(request->source, &spec, false, error);
    if (made)
        pass_unread_fields(f, made);
    else
        destroy(f);
    return made;
}

const stage_type rfi_filter_stage = {.name = "filter", .options = options, .apply = apply};
