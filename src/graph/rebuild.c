#include "graph/rebuild.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "graph/shard_stage.h"

static bool is_transform(const rf_source *source)
{
    return source != source_untransformed(source);
}

rf_source *rfi_step_input(const rf_source *source, size_t input)
{
    const combination *c = source->base->combination;

    if (is_transform(source))
        return input == 0 ? source->inner : NULL;
    return c && input < c->count ? c->members[input].source : NULL;
}

size_t rfi_step_passed_field(const rf_source *source, size_t input, size_t field)
{
    if (is_transform(source) || source->stages)
        return source->passed[field];

    const member *m = &source->base->combination->members[input];
    for (size_t i = 0; i < m->info->field_count; i++)
        if (m->places[i] == field)
            return i;
    return NO_FIELD;
}

/* The fields of a transform or a shard stage, once it reads `input`. The caller frees them. */
static rf_field *fields_over(const rf_source *step, const rf_source *input)
{
    rf_field *fields = calloc(step->info.field_count, sizeof *fields);

    for (size_t i = 0; fields && i < step->info.field_count; i++) {
        const size_t from = rfi_step_passed_field(step, 0, i);

        fields[i] = from == NO_FIELD ? step->info.fields[i] : input->info.fields[from];
        fields[i].name = step->info.fields[i].name;
    }
    return fields;
}

static rf_source *transform_over(const rf_source *transform, rf_source *input, const rf_field *fields, rf_error *error)
{
    const char *added = transform->info.fingerprint + strlen(transform->inner->info.fingerprint);
    rf_transform_spec spec = transform->transform;

    spec.size = sizeof spec;
    spec.fields = fields;
    spec.fingerprint = *added ? added + 1 : NULL;
    spec.name = transform->name;
    spec.destroy = NULL;

    rf_source *made = rf_source_transform(input, &spec, error);
    if (!made)
        return NULL;
    made->moves_at_random = transform->moves_at_random;
    made->blend = transform->blend;
    made->name_files = transform->name_files;
    made->foresee_file = transform->foresee_file;
    made->names_file = transform->names_file;
    made->most_ahead = transform->most_ahead;
    return made;
}

static rf_source *stage_over(rf_source *step, rf_source *input, rf_error *error)
{
    rf_field *fields = fields_over(step, input);
    rf_source *made;

    if (!fields) {
        rfi_error_no_memory(error);
        return NULL;
    }
    if (step->stages)
        made = rfi_shard_stage_over(step, input, fields, error);
    else
        made = transform_over(step, input, fields, error);
    free(fields);
    if (!made)
        return NULL;
    memcpy(made->passed, step->passed, step->info.field_count * sizeof *step->passed);
    made->lender = rf_source_retain(step);
    return made;
}

static rf_source *step_over(rf_source *step, rf_source *const *inputs, rf_error *error)
{
    if (is_transform(step) || step->stages)
        return stage_over(step, inputs[0], error);
    return step->base->combination->over(step->base, inputs, error);
}

rf_source *rfi_source_rebuild(rf_source *source, input_maker *make_input, const void *context, rf_error *error)
{
    const size_t count = is_transform(source) ? 1 : source->base->combination->count;
    rf_source **inputs = calloc(count, sizeof(rf_source *));
    rf_source *made = NULL;
    size_t done = 0;

    if (!inputs) {
        rfi_error_no_memory(error);
        return NULL;
    }
    for (; done < count; done++) {
        inputs[done] = make_input(source, done, context, error);
        if (!inputs[done])
            break;
    }
    if (done == count)
        made = step_over(source, inputs, error);
    while (done)
        rf_source_close(inputs[--done]);
    free(inputs);
    return made;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the graph */
bool rfi_source_holds(const rf_source *source, bool (*test)(const rf_source *step))
{
    for (size_t i = 0; rfi_step_input(source, i); i++)
        if (rfi_source_holds(rfi_step_input(source, i), test))
            return true;
    return test(source);
}

static bool is_stage(const rf_source *step)
{
    return step->stages;
}

bool rfi_source_holds_stage(const rf_source *source)
{
    return rfi_source_holds(source, is_stage);
}
