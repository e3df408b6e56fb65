/* The stage `read_files`: fields that name files become the files' bytes. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/type.h"
#include "graph/source.h"
#include "io/disk.h"
#include "io/disk_prefetch.h"
#include "io/remote/get.h"
#include "io/remote/remote.h"
#include "io/root.h"
#include "loaders/stores.h"
#include "stages/read_files/pattern.h"
#include "stages/stages.h"

enum { FIELDS, ROOT, PATTERN, MAX_RECORD_BYTES };

/* Where the files lie and how large one may be are no part of the fingerprint, so a run resumes on a copy. */
static const option options[] = {
    [FIELDS] = {.name = "fields", .type = OPTION_NAMES},
    [ROOT] = {.name = "root", .type = OPTION_TEXT, .local = true},
    [PATTERN] = {.name = "pattern", .type = OPTION_ANY},
    [MAX_RECORD_BYTES] = {.name = "max_record_bytes",
                          .type = OPTION_COUNT,
                          .local = true,
                          .least = 1,
                          .most = 2047 * MIB,
                          .fallback = 256 * MIB},
    {0},
};

typedef struct {
    const char *name; /* the source's, which outlasts the stage */
    bool is_read;
    size_t named_by; /* the field itself, or the `.path` beside Hugging Face's `.bytes` */
    name_pattern pattern;
} field_plan;

typedef struct {
    file_root root;
    uint64_t max_bytes;
    bool *names_file; /* for each field: it is read, and names its own file. A `.path` often names none */
    size_t field_count;
    field_plan fields[];
} file_stage;

typedef struct {
    const file_stage *stage;
    bytes gets;      /* pointers to the requests for a batch's objects, with NULL for those that are used up */
    size_t next_get; /* they are asked for in their order, so a search starts here */
    bool alone;      /* the call has one row */
} file_worker;

/* ---- Reading --------------------------------------------------------------------------------------------------- */

static bool needs_file(const file_stage *s, const rf_sample *in, size_t field)
{
    const field_plan *plan = &s->fields[field];

    if (!plan->is_read || rf_sample_is_null(in, plan->named_by))
        return false;
    return plan->named_by == field || rf_sample_is_null(in, field);
}

static rf_status locate_value(const file_stage *s, const field_plan *plan, const void *value, size_t size, char **path,
                              rf_error *error)
{
    char name[PATH_MAX];

    RETURN_ON_ERROR(rfi_pattern_fill(&plan->pattern, value, size, name, error));
    return rfi_root_locate(&s->root, name, path, error);
}

static rf_status locate(const file_stage *s, const rf_sample *in, size_t field, char **path, rf_error *error)
{
    const field_plan *plan = &s->fields[field];
    size_t size;
    const void *value = rf_sample_value(in, plan->named_by, &size);

    return locate_value(s, plan, value, size, path, error);
}

static rf_status refuse_size(const file_stage *s, const char *path, rf_error *error)
{
    return rf_error_set(error, RF_ERR_SAMPLE,
                        "%s: the file is larger than %" PRIu64 " bytes; raise the option `max_record_bytes`",
                        rfi_name_shown(path).text, s->max_bytes);
}

static rf_status read_from_disk(const file_stage *s, const char *path, rf_sample *out, size_t field, rf_error *error)
{
    uint64_t size;
    int fd;

    RETURN_ON_ERROR(rfi_disk_open_sample(path, &fd, &size, error));

    rf_status status;
    if (size > s->max_bytes) {
        status = refuse_size(s, path, error);
    } else {
        void *data = rf_sample_resize(out, field, size);

        status = data ? rfi_disk_read_sample(path, fd, data, size, error) : rfi_error_no_memory(error);
    }
    descriptor_close(&fd);
    return status;
}

static size_t get_count(const file_worker *w)
{
    return w->gets.size / sizeof(object_get *);
}

static object_get **get_at(const file_worker *w, size_t index)
{
    return (object_get **)w->gets.data + index;
}

static void drop_gets(file_worker *w)
{
    for (size_t i = 0; i < get_count(w); i++)
        if (*get_at(w, i))
            rfi_get_free(*get_at(w, i));
    w->gets.size = 0;
    w->next_get = 0;
}

/* NULL when memory runs out. */
static object_get **start_get(file_worker *w, const char *url)
{
    const file_stage *s = w->stage;
    object_get *get = rfi_get_start(s->root.client, s->root.service, url, s->max_bytes);

    if (!get)
        return NULL;
    if (rfi_bytes_append(&w->gets, (void *)&get, sizeof(object_get *)))
        return get_at(w, get_count(w) - 1);
    rfi_get_free(get);
    return NULL;
}

static object_get **find_or_start_get(file_worker *w, const char *url)
{
    for (size_t tried = 0; tried < get_count(w); tried++) {
        object_get **get = get_at(w, w->next_get++ % get_count(w));

        if (*get && strcmp((*get)->url, url) == 0)
            return get;
    }
    drop_gets(w);
    return start_get(w, url);
}

/* After a bad sample each row of the batch is tried alone, and finds its answer here. So only that uses it up. */
static rf_status read_from_url(file_worker *w, const char *url, rf_sample *out, size_t field, rf_error *error)
{
    object_get **get = find_or_start_get(w, url);

    if (!get)
        return rfi_error_no_memory(error);

    rf_status status = rfi_get_wait(*get, error);
    if (status == RF_OK && (*get)->too_large)
        status = refuse_size(w->stage, url, error);
    if (status == RF_OK && rf_sample_write(out, field, (*get)->body.data, (*get)->body.size) != RF_OK)
        status = rfi_error_no_memory(error);
    if (w->alone) {
        rfi_get_free(*get);
        *get = NULL;
    }
    return status;
}

static rf_status read_field(file_worker *w, const rf_sample *in, size_t field, rf_sample *out)
{
    const file_stage *s = w->stage;
    char *path = NULL;
    rf_error error;
    rf_status status = locate(s, in, field, &path, &error);

    if (status == RF_OK && s->root.client)
        status = read_from_url(w, path, out, field, &error);
    else if (status == RF_OK)
        status = read_from_disk(s, path, out, field, &error);
    free(path);
    if (status == RF_OK)
        return RF_OK;
    rfi_error_prefix(&error, "read_files: field `%s`", s->fields[field].name);
    return rf_sample_set_error(out, &error);
}

static rf_status read_row(void *state, const rf_sample *in, rf_sample *out)
{
    file_worker *w = state;
    const file_stage *s = w->stage;

    for (size_t field = 0; field < s->field_count; field++) {
        if (needs_file(s, in, field))
            RETURN_ON_ERROR(read_field(w, in, field, out));
        else if (rf_sample_is_null(in, field))
            RETURN_ON_ERROR(rf_sample_set_null(out, field));
        else
            RETURN_ON_ERROR(rf_sample_copy(out, field, in, field));
    }
    return RF_OK;
}

/* What goes wrong here goes wrong again when the row is read, and is reported then. */
static void start_gets(file_worker *w, const rf_sample *in)
{
    for (size_t field = 0; field < w->stage->field_count; field++) {
        char *url = NULL;

        if (needs_file(w->stage, in, field) && locate(w->stage, in, field, &url, NULL) == RF_OK)
            start_get(w, url);
        free(url);
    }
}

/* A request takes far longer than its bytes do, so those of a batch are made side by side. */
static rf_status read_rows(void *state, rf_sample *in, size_t count, rf_sample *out)
{
    file_worker *w = state;

    w->alone = count == 1;
    if (w->alone)
        return read_row(w, in, out);
    drop_gets(w);
    for (size_t row = 0; row < count; row++) {
        RETURN_ON_ERROR(rf_sample_select(in, row));
        start_gets(w, in);
    }
    for (size_t row = 0; row < count; row++) {
        RETURN_ON_ERROR(rf_sample_select(in, row));
        RETURN_ON_ERROR(rf_sample_select(out, row));
        RETURN_ON_ERROR(read_row(w, in, out));
    }
    drop_gets(w);
    return RF_OK;
}

static uint64_t foresee_file(void *state, size_t field, const void *value, size_t size)
{
    const file_stage *s = ((file_worker *)state)->stage;
    char *path = NULL;
    uint64_t ahead = 0;

    if (locate_value(s, &s->fields[field], value, size, &path, NULL) != RF_OK)
        return 0;
    if (s->root.client)
        ahead = rfi_get_prefetch(s->root.client, s->root.service, path, s->max_bytes);
    else
        ahead = rfi_disk_prefetch_sample(path, s->max_bytes);
    free(path);
    return ahead;
}

static void name_files(void *state, const rf_sample *in, rf_error *error)
{
    const file_stage *s = ((file_worker *)state)->stage;

    for (size_t field = 0; field < s->field_count; field++) {
        char *path = NULL;

        if (needs_file(s, in, field) && locate(s, in, field, &path, NULL) == RF_OK)
            rfi_error_suffix(error, " (`%s` is %s)", s->fields[field].name, rfi_name_shown(path).text);
        free(path);
    }
}

static rf_status open_worker(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    file_worker *w = calloc(1, sizeof *w);

    (void)worker;
    if (!w)
        return rfi_error_no_memory(error);
    w->stage = context;
    *state = w;
    return RF_OK;
}

static void close_worker(void *state)
{
    file_worker *w = state;

    drop_gets(w);
    rfi_bytes_free(&w->gets);
    free(w);
}

/* ---- Building the stage ---------------------------------------------------------------------------------------- */

static void destroy(void *context)
{
    file_stage *s = context;

    for (size_t field = 0; field < s->field_count; field++)
        free(s->fields[field].pattern.text);
    rfi_root_free(&s->root);
    free(s->names_file);
    free(s);
}

static bool is_listed(const cJSON *names, const char *name)
{
    for (const cJSON *listed = names->child; listed; listed = listed->next)
        if (strcmp(listed->valuestring, name) == 0)
            return true;
    return false;
}

static rf_status check_patterns(const cJSON *patterns, const cJSON *names, rf_error *error)
{
    static const char expected[] = "text such as \"{}.jpg\", or an object that has one for each of some fields";

    if (!patterns || cJSON_IsString(patterns))
        return RF_OK;
    if (!cJSON_IsObject(patterns))
        return rfi_stage_refuse_option("pattern", expected, patterns, error);
    for (const cJSON *pattern = patterns->child; pattern; pattern = pattern->next) {
        if (!cJSON_IsString(pattern))
            return rfi_stage_refuse_option("pattern", expected, patterns, error);
        if (!is_listed(names, pattern->string))
            return rf_error_set(error, RF_ERR_ARGUMENT, "the option `pattern` names \"%s\", which `fields` does not",
                                pattern->string);
    }
    return RF_OK;
}

/* Changes the field in `fields`, which begin as the source's. */
static rf_status plan_field(file_stage *s, const stage_request *request, const char *name, rf_field *fields,
                            rf_error *error)
{
    const cJSON *pattern = option_value(request->options, &options[PATTERN]);
    media_field found;

    RETURN_ON_ERROR(rfi_stage_find_media(request->source, name, &found, error));

    field_plan *plan = &s->fields[found.index];
    rf_field *field = &fields[found.index];
    if (plan->is_read)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the option `fields` names \"%s\" twice", field->name);
    if (found.path_index != SIZE_MAX && field->dtype != RF_BYTES)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the field \"%s\" is %s, not bytes; name \"%s\" instead",
                            field->name, rfi_type_text(field).text, fields[found.path_index].name);
    if (cJSON_IsObject(pattern))
        pattern = json_member(pattern, name);
    plan->is_read = true;
    plan->named_by = found.path_index == SIZE_MAX ? found.index : found.path_index;
    s->names_file[found.index] = plan->named_by == found.index;

    const rf_field *naming = &rf_source_describe(request->source)->fields[plan->named_by];
    *field = (rf_field){.name = field->name, .dtype = RF_BYTES, .nullable = field->nullable};
    return rfi_pattern_init(&plan->pattern, cJSON_GetStringValue(pattern), naming, error);
}

static rf_status plan_stage(file_stage *s, const stage_request *request, rf_field *fields, rf_error *error)
{
    const cJSON *names = option_value(request->options, &options[FIELDS]);
    const cJSON *root = option_value(request->options, &options[ROOT]);
    const store_settings settings = rfi_store_settings(request->options);

    if (!names)
        return rfi_stage_refuse_option("fields", "a list of the fields that name files", NULL, error);
    RETURN_ON_ERROR(check_patterns(option_value(request->options, &options[PATTERN]), names, error));
    for (size_t field = 0; field < s->field_count; field++) {
        fields[field] = rf_source_describe(request->source)->fields[field];
        s->fields[field].name = fields[field].name;
    }
    for (const cJSON *name = names->child; name; name = name->next)
        RETURN_ON_ERROR(plan_field(s, request, name->valuestring, fields, error));
    s->max_bytes = option_count(request->options, &options[MAX_RECORD_BYTES]);

    const rf_status status =
        rfi_root_open(&s->root, root && *root->valuestring ? root->valuestring : ".", &settings, error);
    if (status != RF_OK)
        rfi_error_prefix(error, "`root`");
    return status;
}

static bool is_used(const file_stage *s, size_t field)
{
    for (size_t i = 0; i < s->field_count; i++)
        if (s->fields[i].is_read && (i == field || s->fields[i].named_by == field))
            return true;
    return false;
}

static rf_source *publish(file_stage *s, const stage_request *request, const rf_field *fields, rf_error *error)
{
    rf_transform_spec spec = {.size = sizeof spec,
                              .fields = fields,
                              .field_count = s->field_count,
                              .context = s,
                              .worker_open = open_worker,
                              .worker_close = close_worker,
                              .destroy = destroy,
                              .fingerprint = request->fingerprint,
                              .name = "read_files"};

    if (s->root.client)
        spec.transform_batch = read_rows;
    else
        spec.transform = read_row;

    rf_source *made = rf_source_transform(request->source, &spec, error);
    if (!made)
        return NULL;
    made->name_files = name_files;
    made->foresee_file = foresee_file;
    made->names_file = s->names_file;
    if (s->root.client)
        made->most_ahead = rfi_remote_most_ahead(s->root.client);
    for (size_t field = 0; field < s->field_count; field++)
        if (!is_used(s, field))
            made->passed[field] = field;
    return made;
}

static rf_source *apply(const stage_request *request, rf_error *error)
{
    const size_t count = rf_source_describe(request->source)->field_count;
    file_stage *s = calloc(1, sizeof *s + count * sizeof *s->fields);
    rf_field *fields = calloc(count, sizeof *fields);
    rf_source *made = NULL;

    if (s)
        s->names_file = calloc(count, sizeof *s->names_file);
    if (s && fields && s->names_file) {
        s->field_count = count;
        if (plan_stage(s, request, fields, error) == RF_OK)
            made = publish(s, request, fields, error);
    } else {
        rfi_error_no_memory(error);
    }
    if (s && !made)
        destroy(s);
    free(fields);
    return made;
}

const stage_type rfi_read_files_stage = {
    .name = "read_files", .options = options, .local_options = rfi_store_options, .apply = apply};
