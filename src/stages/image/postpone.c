#include "stages/image/postpone.h"

#include <stdlib.h>

#include "base/error.h"
#include "graph/rebuild.h"

/* NOLINTBEGIN(misc-no-recursion): as deep as the graph */

/* A field has one type, so where several sources share it, as in a mix, all must give the bytes or none. */
static bool can_postpone(const rf_source *source, size_t field)
{
    bool is_passed = false;

    if (rfi_decodes_plainly(source, field))
        return true;
    for (size_t i = 0; rfi_step_input(source, i); i++) {
        const size_t from = rfi_step_passed_field(source, i, field);

        if (from == NO_FIELD)
            continue;
        if (!can_postpone(rfi_step_input(source, i), from))
            return false;
        is_passed = true;
    }
    return is_passed;
}

static bool *new_marks(const rf_source *source, rf_error *error)
{
    bool *marks = calloc(source->info.field_count, sizeof *marks);

    if (!marks)
        rfi_error_no_memory(error);
    return marks;
}

static bool is_any_marked(const rf_source *source, const bool *marks)
{
    for (size_t field = 0; field < source->info.field_count; field++)
        if (marks[field])
            return true;
    return false;
}

static rf_source *postpone(rf_source *source, const bool *marks, rf_error *error);

static rf_source *postpone_in_input(rf_source *step, size_t input, const void *context, rf_error *error)
{
    const bool *marks = context;
    rf_source *source = rfi_step_input(step, input);
    bool *beneath = new_marks(source, error);

    if (!beneath)
        return NULL;
    for (size_t field = 0; field < step->info.field_count; field++) {
        const size_t from = marks[field] ? rfi_step_passed_field(step, input, field) : NO_FIELD;

        if (from != NO_FIELD)
            beneath[from] = true;
    }

    rf_source *made = postpone(source, beneath, error);
    free(beneath);
    return made;
}

/* `decoded` has those of the marked fields that this step decodes. The others come from beneath it. */
static rf_source *postpone_in_decoding(rf_source *decoding, const bool *marks, const bool *decoded, rf_error *error)
{
    rf_source *input = postpone_in_input(decoding, 0, marks, error);
    rf_source *made = input ? rfi_decoding_postponed(decoding, input, decoded, error) : NULL;

    rf_source_close(input);
    return made;
}

/*
 * A saved place means the same in the rebuilt step, unless a shuffle window holds the rows of a stage beneath it. Those
 * now have other sizes, so the windows end elsewhere.
 */
static bool keeps_places(const rf_source *step)
{
    if (!source_has_members(step))
        return !rfi_source_holds_stage(step);
    for (size_t i = 0; rfi_step_input(step, i); i++)
        if (!keeps_places(source_untransformed(rfi_step_input(step, i))))
            return false;
    return true;
}

static rf_source *postpone_beneath(rf_source *step, const bool *marks, rf_error *error)
{
    rf_source *made = rfi_source_rebuild(step, postpone_in_input, marks, error);

    if (!made || step != source_untransformed(step) || !keeps_places(step))
        return made;
    if (!made->lender)
        made->lender = rf_source_retain(step);
    made->stands_in = true;
    return made;
}

static rf_source *postpone(rf_source *source, const bool *marks, rf_error *error)
{
    if (!is_any_marked(source, marks))
        return rf_source_retain(source);

    bool *decoded = new_marks(source, error);
    rf_source *made;

    if (!decoded)
        return NULL;
    for (size_t field = 0; field < source->info.field_count; field++)
        decoded[field] = marks[field] && rfi_decodes_plainly(source, field);
    if (is_any_marked(source, decoded))
        made = postpone_in_decoding(source, marks, decoded, error);
    else
        made = postpone_beneath(source, marks, error);
    free(decoded);
    return made;
}

/* NOLINTEND(misc-no-recursion) */

rf_source *rfi_postpone_decoding(rf_source *source, const bool *wanted, rf_error *error)
{
    bool *marks = new_marks(source, error);

    if (!marks)
        return NULL;
    for (size_t field = 0; field < source->info.field_count; field++)
        marks[field] = wanted[field] && can_postpone(source, field);

    rf_source *made = postpone(source, marks, error);
    free(marks);
    return made;
}
