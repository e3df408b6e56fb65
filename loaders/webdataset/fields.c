/* The fields of a WebDataset: those that the user names, or the extensions in the first samples. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/utf8.h"
#include "stages/image/stage.h"
#include "webdataset.h"

typedef struct {
    sample_layout *layout;
    const layout_options *options;
    member_decoder decoder;
    uint64_t samples, spent; /* whole ones; and bytes of content */
    name_list extensions;    /* of the first sample, for a message */
} inference;

const route *rfi_sample_layout_route(const sample_layout *l, const char *extension)
{
    for (const route *r = l->routes; r < l->routes + l->route_count; r++)
        if (strcmp(r->extension, extension) == 0)
            return r;
    return NULL;
}

void rfi_sample_layout_free(sample_layout *l)
{
    for (size_t i = 0; i < l->count; i++)
        free((char *)l->fields[i].name);
    for (size_t i = 0; i < l->route_count; i++)
        free(l->routes[i].extension);
}

static rf_status refuse_count(rf_error *error)
{
    return rf_error_set(
        error, RF_ERR_UNSUPPORTED,
        "there are more than %d fields. A member's field is all after the first dot of its name; choose "
        "among them with the option `fields`",
        MOST_FIELDS);
}

static rf_status add_route(sample_layout *l, const char *extension, size_t size, unsigned rank, rf_error *error)
{
    if (l->route_count == MOST_FIELDS)
        return refuse_count(error);

    char *copy = strndup(extension, size);
    if (!copy)
        return rfi_error_no_memory(error);

    const bool taken = rfi_sample_layout_route(l, copy);
    l->routes[l->route_count++] = (route){copy, l->count - 1, rank};
    return taken ? rf_error_set(error, RF_ERR_ARGUMENT, "the options name the extension `%s` twice", copy) : RF_OK;
}

static rf_status append_field(sample_layout *l, const char *name, field_plan plan, rf_error *error)
{
    if (l->count == MOST_FIELDS)
        return refuse_count(error);
    l->plans[l->count] = plan;
    l->fields[l->count] = rfi_member_field(plan.type);
    l->fields[l->count].name = strdup(name);
    return l->fields[l->count++].name ? RF_OK : rfi_error_no_memory(error);
}

static rf_status read_type(const cJSON *declared, field_plan *plan, rf_error *error)
{
    static const char *const names[] = {
        [AS_BYTES] = "bytes", [AS_TEXT] = "text", [AS_JSON] = "json", [AS_INTEGER] = "int64"};

    plan->typed = true;
    for (plan->type = AS_BYTES; plan->type < COUNT_OF(names); plan->type++)
        if (strcmp(declared->valuestring, names[plan->type]) == 0)
            return RF_OK;
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "the option `types` gives `%s` the type \"%s\", but the types are: bytes, text, json, int64",
                        declared->string, declared->valuestring);
}

static const char *after_separator(const char *text, const char *separators)
{
    const char *found = strpbrk(text, separators);

    return found ? found + 1 : NULL;
}

/* `separators` part the extensions in the name. Where those are of different types, the field is of bytes. */
static rf_status add_member_field(sample_layout *l, const char *name, const char *separators, const layout_options *o,
                                  rf_error *error)
{
    const cJSON *declared = cJSON_GetObjectItemCaseSensitive(o->types, name);
    field_plan plan = {.type = rfi_member_type(name, strcspn(name, separators))};
    unsigned rank = 1;

    for (const char *at = name; (at = after_separator(at, separators));)
        plan.type = rfi_member_type(at, strcspn(at, separators)) == plan.type ? plan.type : AS_BYTES;
    plan.type = o->raw ? AS_STORED : plan.type;

    rf_status status = declared ? read_type(declared, &plan, error) : RF_OK;
    if (status == RF_OK)
        status = append_field(l, name, plan, error);
    for (const char *at = name; status == RF_OK && at; at = after_separator(at, separators))
        status = add_route(l, at, strcspn(at, separators), rank++, error);
    return status;
}

static rf_status add_named_field(sample_layout *l, const char *name, const layout_options *o, rf_error *error)
{
    if (strcmp(name, "__key__") == 0)
        return append_field(l, name, (field_plan){OF_KEY, .type = AS_TEXT}, error);
    if (strcmp(name, "__url__") == 0)
        return append_field(l, name, (field_plan){OF_URL, .type = AS_TEXT}, error);
    return add_member_field(l, name, ";", o, error);
}

/* The first array gives the dtype, and a dimension in which another differs varies. A bad one is met in its turn. */
static rf_status observe_array(inference *s, group_reader *g, rf_field *field, rf_error *error)
{
    rf_field found;
    const rf_status status = rfi_member_describe_array(&s->decoder, g, &found, error);

    if (status != RF_OK)
        return status == RF_ERR_SAMPLE ? RF_OK : status;
    found.name = field->name;
    if (field->dtype == RF_BYTES)
        *field = found;
    for (int i = 0; found.ndim == field->ndim && i < found.ndim; i++)
        field->shape[i] = field->shape[i] == found.shape[i] ? found.shape[i] : RF_VARIABLE;
    return RF_OK;
}

static bool can_name_a_field(const char *extension)
{
    return *extension && strncmp(extension, "__", 2) != 0 && utf8_is_valid(extension, strlen(extension));
}

static rf_status observe_member(inference *s, group_reader *g, bool *present, rf_error *error)
{
    sample_layout *l = s->layout;

    if (s->samples == 0)
        rfi_name_list_add(&s->extensions, g->extension);
    if (!l->chosen && !rfi_sample_layout_route(l, g->extension) && can_name_a_field(g->extension)) {
        const rf_status status = add_member_field(l, g->extension, "", s->options, error);
        if (status != RF_OK) {
            rfi_error_prefix(error, "%s", g->tar.input.content.file->name);
            return status;
        }
    }

    const route *r = rfi_sample_layout_route(l, g->extension);
    if (!r)
        return RF_OK;
    present[r->field] = true;
    return l->plans[r->field].type == AS_ARRAY ? observe_array(s, g, &l->fields[r->field], error) : RF_OK;
}

static rf_status observe_sample(inference *s, group_reader *g, rf_error *error)
{
    bool present[MOST_FIELDS] = {0};
    rf_status status = RF_OK;

    while (status == RF_OK && (status = rfi_groups_member(g, error)) == RF_OK)
        status = observe_member(s, g, present, error);
    if (status != RF_END)
        return status;
    for (size_t i = 0; i < s->layout->count; i++)
        s->layout->plans[i].found += present[i];
    s->samples++;
    return RF_OK;
}

static bool wants_more(const inference *s, uint64_t offset)
{
    return s->samples == 0 || offset < s->options->infer_bytes - min_u64(s->spent, s->options->infer_bytes);
}

static rf_status infer_from_file(inference *s, const content *c, rf_error *error)
{
    rf_status status = RF_OK;
    group_reader g;

    rfi_groups_open(&g, c, false);
    while (status == RF_OK && wants_more(s, groups_place(&g)) && (status = rfi_groups_next(&g, error)) == RF_OK)
        status = observe_sample(s, &g, error);
    s->spent += status == RF_OK ? groups_place(&g) : g.tar.input.position;
    rfi_groups_close(&g);

    /* Damage is reported in its turn, after the samples before it. */
    return status == RF_END || (status == RF_ERR_FORMAT && s->samples > 0) ? RF_OK : status;
}

static rf_status settle(const inference *s, const char *file_name, rf_error *error)
{
    sample_layout *l = s->layout;

    for (size_t i = 0; i < l->count; i++) {
        field_plan *plan = &l->plans[i];
        if (plan->origin != OF_MEMBER)
            continue;
        if (l->chosen && !plan->found && !plan->typed) {
            rfi_refuse_field(file_name, l->fields[i].name, &s->extensions, error);
            return rf_error_set(error, RF_ERR_ARGUMENT, "%s; if it comes later, give its type with `types`",
                                error->message);
        }
        if (plan->type == AS_ARRAY && l->fields[i].dtype == RF_BYTES)
            plan->type = AS_BYTES; /* none was an array of plain numbers */
        l->fields[i].nullable = s->options->nullable ? cJSON_IsTrue(s->options->nullable) : plan->found < s->samples;
    }
    return RF_OK;
}

static bool has_field(const sample_layout *l, const char *name)
{
    for (size_t i = 0; i < l->count; i++)
        if (strcmp(l->fields[i].name, name) == 0)
            return true;
    return false;
}

static rf_status infer(inference *s, const dataset *d, rf_error *error)
{
    const layout_options *o = s->options;
    const char *file_name = d->list.files[0].name;
    sample_layout *l = s->layout;
    rf_status status = o->fields ? RF_OK : add_named_field(l, "__key__", o, error);

    l->chosen = o->fields;
    for (const cJSON *name = o->fields ? o->fields->child : NULL; status == RF_OK && name; name = name->next)
        status = add_named_field(l, name->valuestring, o, error);
    for (size_t i = 0; status == RF_OK && i < d->list.count && wants_more(s, 0); i++)
        status = infer_from_file(s, &d->contents[i], error);
    if (status == RF_OK && s->samples == 0)
        return rf_error_set(error, RF_ERR_FORMAT, "%s: the archive holds no files with names like KEY.EXTENSION",
                            file_name);
    for (const cJSON *t = o->types && !l->chosen ? o->types->child : NULL; status == RF_OK && t; t = t->next)
        status = has_field(l, t->string) ? RF_OK : add_named_field(l, t->string, o, error);
    if (status == RF_OK && o->places)
        status = append_field(l, IMAGE_PLACE_FIELD, (field_plan){OF_PLACE, .type = AS_BYTES}, error);
    return status == RF_OK ? settle(s, file_name, error) : status;
}

rf_status rfi_sample_layout_infer(sample_layout *l, const dataset *d, const layout_options *o, rf_error *error)
{
    inference s = {.layout = l, .options = o, .decoder = {.max_bytes = o->max_record_bytes}};
    rf_error reason;
    const rf_status status = infer(&s, d, &reason);

    rfi_member_decoder_free(&s.decoder);
    return status == RF_OK ? RF_OK : rfi_error_copy(error, &reason);
}
