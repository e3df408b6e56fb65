/* Works out the fields of a WebDataset from its samples, and keeps the result for the next opening. */
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "../table/origin.h"
#include "base/error.h"
#include "base/type.h"
#include "observe.h"

enum { RESULT_VERSION = 1 };

/* What is looked at where the options leave nothing to learn, to find archives of half samples. */
#define LEAST_LOOKED_AT (4 * MIB)

typedef struct {
    const dataset *data;
    const layout_options *options;
    inference_ranges ranges;
} inference;

/* ---- From what was seen to the fields ---- */

static rf_status settle_numbers(const observation *seen, size_t i, const char *file_name, rf_error *error)
{
    rf_field *field = &seen->layout->fields[i];

    if (!seen->facts[i].has_floats)
        return RF_OK;
    if (field->has_big_integers)
        return rf_error_set(error, RF_ERR_FORMAT,
                            "%s: the members `%s` hold both floats and integers that a float would round; choose "
                            "float64 or text with the option `types`",
                            file_name, field->name);
    field->dtype = RF_FLOAT64;
    return RF_OK;
}

/* Arrays that no one type describes are left as their files' bytes, unless the user has said which are meant. */
static void settle_array(const observation *seen, size_t i)
{
    rf_field *field = &seen->layout->fields[i];

    if (seen->facts[i].has_unlike_arrays && !seen->layout->plans[i].typed)
        *field = (rf_field){.name = field->name, .dtype = RF_BYTES};
}

static rf_status refuse_unseen(const observation *seen, const char *name, const char *file_name, bool whole,
                               rf_error *error)
{
    rfi_refuse_column(seen->options->request, file_name, name, &seen->extensions, error);
    if (whole)
        return error->status;
    return rf_error_set(error, RF_ERR_ARGUMENT, "%s; if it comes later, give its type with `types`", error->message);
}

static rf_status settle(const observation *seen, const inference *job, size_t named_count, rf_error *error)
{
    const char *file_name = job->data->list.files[0].name;
    const cJSON *nullable = job->options->nullable;
    sample_layout *l = seen->layout;

    for (size_t i = 0; i < l->count; i++) {
        const bool is_lacked = seen->facts[i].found < seen->samples;
        rf_field *field = &l->fields[i];

        if (l->plans[i].origin != OF_MEMBER)
            continue;
        if (i < named_count && !seen->facts[i].found && !l->plans[i].typed)
            return refuse_unseen(seen, field->name, file_name, job->ranges.whole, error);
        RETURN_ON_ERROR(settle_numbers(seen, i, file_name, error));
        settle_array(seen, i);
        field->nullable = nullable ? cJSON_IsTrue(nullable) : is_lacked;
        field->has_nulls = field->nullable && is_lacked;
    }
    return RF_OK;
}

/*
 * Half samples are bad ones where they lack a field, but pass for whole where it is nullable. If only some samples were
 * seen and they look like halves, their archives are searched further for the other halves.
 */
static rf_status refuse_halves(const observation *seen, const inference_ranges *ranges, rf_error *error)
{
    enum { MOST_SAMPLES = 1 << 18, MOST_STREAMED_BYTES = 64 * MIB };
    const size_t searched = ranges->budget == RF_UNLIMITED ? 1 : seen->ranges_read;
    const sample_layout *l = seen->layout;
    bool suspect = 2 * seen->lone_members > seen->samples;
    bool may_hide = false;

    for (size_t i = 0; i < l->count; i++) {
        may_hide |= l->fields[i].has_nulls;
        suspect |= l->fields[i].has_nulls && seen->facts[i].found == 0;
    }
    if (may_hide && seen->half.status != RF_OK)
        return rfi_error_copy(error, &seen->half);
    for (size_t i = 0; may_hide && suspect && !ranges->whole && i < searched; i++) {
        const content *c = ranges->at[i].content;
        const uint64_t end = content_is_seekable(c) && !c->file->remote ? RF_UNLIMITED : MOST_STREAMED_BYTES;

        if (!c->file->pipe)
            RETURN_ON_ERROR(rfi_adjacency_check_start(c, l, end, MOST_SAMPLES, error));
    }
    return RF_OK;
}

static rf_status learn(observation *seen, const inference *job, bool merges_images, rf_error *error)
{
    sample_layout *l = seen->layout;

    l->merges_images = merges_images;
    RETURN_ON_ERROR(rfi_sample_layout_begin(l, job->options, error));

    const size_t named_count = l->count;
    RETURN_ON_ERROR(rfi_tar_observe(seen, &job->ranges, error));
    if (seen->samples == 0)
        return rf_error_set(error, RF_ERR_FORMAT, "%s: the archive holds no files with names like KEY.EXTENSION",
                            job->data->list.files[0].name);
    RETURN_ON_ERROR(rfi_sample_layout_add_typed(l, job->options, error));
    RETURN_ON_ERROR(settle(seen, job, named_count, error));
    return refuse_halves(seen, &job->ranges, error);
}

/* ---- The result, as JSON ---- */

static bool describe_field(cJSON *list, const rf_field *field)
{
    cJSON *entry = cJSON_CreateObject();

    return cJSON_AddItemToArray(list, entry) && cJSON_AddStringToObject(entry, "name", field->name) &&
           cJSON_AddStringToObject(entry, "type", rfi_type_text(field).text) &&
           cJSON_AddBoolToObject(entry, "has_nulls", field->has_nulls) &&
           cJSON_AddBoolToObject(entry, "has_big_integers", field->has_big_integers);
}

static rf_status describe(const sample_layout *l, cJSON **result, rf_error *error)
{
    *result = cJSON_CreateObject();

    cJSON *list = cJSON_AddArrayToObject(*result, "fields");
    bool made = list && cJSON_AddBoolToObject(*result, "merges_images", l->merges_images);
    for (size_t i = 0; made && i < l->count; i++)
        if (l->plans[i].origin == OF_MEMBER)
            made = describe_field(list, &l->fields[i]);
    return made ? RF_OK : rfi_error_no_memory(error);
}

static rf_status try_to_infer(const inference *job, bool merges_images, cJSON **result, rf_error *error)
{
    observation seen = {.data = job->data, .layout = calloc(1, sizeof *seen.layout), .options = job->options};

    if (!seen.layout)
        return rfi_error_no_memory(error);

    rf_status status = learn(&seen, job, merges_images, error);
    if (status == RF_OK)
        status = describe(seen.layout, result, error);
    rfi_sample_layout_free(seen.layout);
    free(seen.layout);
    return status;
}

/* Where images and their masks differ only in their extensions, the first sample shows it, so little is read twice. */
static rf_status infer(void *context, cJSON **result, rf_error *error)
{
    const inference *job = context;
    const rf_status status = try_to_infer(job, job->options->may_merge_images, result, error);

    return status == RF_AGAIN ? try_to_infer(job, false, result, error) : status;
}

/* ---- From the result to the layout ---- */

/* A dimension that the user has declared as variable stays so, whatever has been seen. */
static void take_array_type(rf_field *field, const rf_field *type, const layout_options *o)
{
    const cJSON *entry = json_member(column_option(o->request, COLUMN_TYPES), field->name);
    rf_field declared;

    field->dtype = type->dtype;
    field->ndim = type->ndim;
    memcpy(field->shape, type->shape, sizeof field->shape);
    if (!entry || rfi_declared_type(entry, &declared, NULL) != RF_OK || declared.ndim != field->ndim)
        return;
    for (int i = 0; i < field->ndim; i++)
        if (declared.shape[i] == RF_VARIABLE)
            field->shape[i] = RF_VARIABLE;
}

static rf_status take_field(sample_layout *l, const cJSON *entry, const layout_options *o, rf_error *error)
{
    const char *name = cJSON_GetStringValue(json_member(entry, "name"));
    const char *type_name = cJSON_GetStringValue(json_member(entry, "type"));
    rf_field type;

    if (!name || !type_name || !rfi_type_parse(type_name, &type))
        return rf_error_set(error, RF_ERR_FORMAT, "the manifest's fields are damaged; take the snapshot again");

    const size_t i = rfi_sample_layout_index(l, name);
    if (i == l->count)
        RETURN_ON_ERROR(rfi_sample_layout_add_extension(l, name, o, error));

    field_plan *plan = &l->plans[i];
    rf_field *field = &l->fields[i];
    if (plan->type == AS_ARRAY && dtype_is_string(type.dtype)) {
        plan->type = AS_BYTES;
    } else if (plan->type == AS_ARRAY) {
        take_array_type(field, &type, o);
    } else if (plan->type == AS_INTEGER && type.dtype == RF_FLOAT64) {
        plan->type = AS_FLOAT;
        field->dtype = RF_FLOAT64;
    }
    field->has_big_integers = cJSON_IsTrue(json_member(entry, "has_big_integers"));
    field->has_nulls = cJSON_IsTrue(json_member(entry, "has_nulls"));
    field->nullable = field->has_nulls || cJSON_IsTrue(o->nullable);
    return RF_OK;
}

static rf_status take_result(sample_layout *l, const cJSON *result, const layout_options *o, rf_error *error)
{
    const cJSON *entry;

    l->merges_images = cJSON_IsTrue(json_member(result, "merges_images"));
    cJSON_ArrayForEach (entry, json_member(result, "fields"))
        RETURN_ON_ERROR(take_field(l, entry, o, error));
    RETURN_ON_ERROR(rfi_sample_layout_add_typed(l, o, error));
    return rfi_sample_layout_add_places(l, o, error);
}

/* ---- All of it ---- */

static bool leaves_nothing_to_learn(const sample_layout *l, const layout_options *o)
{
    for (const field_plan *plan = l->plans; plan < l->plans + l->count; plan++)
        if (plan->origin == OF_MEMBER && (!plan->typed || plan->type == AS_ARRAY))
            return false;
    return l->chosen && o->nullable;
}

/* `l` has the fields that the options name. */
static uint64_t hash_options(const sample_layout *l, const layout_options *o)
{
    const uint64_t values[] = {rfi_json_hash(column_option(o->request, COLUMN_TYPES)),
                               rfi_json_hash(o->nullable),
                               l->chosen,
                               o->raw,
                               o->may_merge_images,
                               o->infer_bytes,
                               o->max_record_bytes};
    uint64_t hash = XXH3_64bits(values, sizeof values);

    for (size_t i = 0; i < l->count; i++)
        hash = XXH3_64bits_withSeed(l->fields[i].name, strlen(l->fields[i].name), hash);
    return hash;
}

rf_status rfi_sample_layout_infer(sample_layout *l, const dataset *d, const layout_options *o, rf_error *error)
{
    inference job = {.data = d, .options = o};
    uint64_t infer_bytes = o->infer_bytes;
    cJSON *result = NULL;

    RETURN_ON_ERROR(rfi_sample_layout_begin(l, o, error));
    if (!infer_bytes && leaves_nothing_to_learn(l, o))
        infer_bytes = LEAST_LOOKED_AT;
    RETURN_ON_ERROR(rfi_inference_ranges(d, o->request, infer_bytes, o->reads_all_headers, &job.ranges, error));

    const inference_recipe recipe = {.kind = "webdataset-fields",
                                     .version = RESULT_VERSION,
                                     .options = hash_options(l, o),
                                     .partial = !job.ranges.whole,
                                     .infer = infer,
                                     .context = &job};
    rf_status status = rfi_infer(d, o->request, &recipe, &result, error);
    if (status == RF_OK)
        status = take_result(l, result, o, error);
    cJSON_Delete(result);
    free(job.ranges.at);
    return status;
}
