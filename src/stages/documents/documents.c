/* The documents stage: from its options to a source. */
#include "stages/documents/documents.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/origin.h"
#include "graph/source.h"

/* What a batch carries beside its tokens may be large. */
#define MOST_POOL_BYTES (64 * MIB)

const option rfi_document_options[] = {
    ID_OPTIONS,
    [DOCUMENTS] = {.name = "documents", .type = OPTION_NAMES},
    [PACK] = {.name = "pack", .type = OPTION_COUNT, .least = 1, .most = MOST_ROW_TOKENS},
    [MAX_TOKENS] = {.name = "max_tokens", .type = OPTION_COUNT, .least = 1, .most = MOST_ROW_TOKENS},
    [CUT] = {.name = "cut", .type = OPTION_TEXT},
    [POOL_TOKENS] = {.name = "pool_tokens", .type = OPTION_COUNT, .least = 1, .most = UINT32_MAX, .fallback = 1 << 20},
    [DOCUMENT_PARTS] = {.name = "document_parts", .type = OPTION_COUNT, .least = 1, .most = UINT32_MAX},
    [DOCUMENT_PADDING] = {.name = "padding", .type = OPTION_ANY},
    {0},
};

static bool is_a_list(const rf_field *field)
{
    return field->ndim == 1 && field->shape[0] == RF_VARIABLE;
}

static bool holds_tokens(const rf_field *field)
{
    return is_a_list(field) && dtype_is_integer(field->dtype);
}

static size_t field_called(const rf_source_info *info, const char *name)
{
    size_t i = 0;

    while (i < info->field_count && strcmp(info->fields[i].name, name) != 0)
        i++;
    return i;
}

/* The first field that `documents` names, or else the only list of integers. */
static rf_status find_tokens(const rf_source_info *info, const open_request *r, size_t *index, rf_error *error)
{
    const cJSON *named = document_option(r, DOCUMENTS);
    name_list lists = {0};
    size_t count = 0;

    for (size_t i = 0; i < info->field_count; i++) {
        if (holds_tokens(&info->fields[i])) {
            rfi_name_list_add(&lists, info->fields[i].name);
            *index = i;
            count++;
        }
    }
    if (count == 0)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "there are no documents: no field is a list of integers that varies in length. A run of "
                            "tokens is cut into documents by `eos` or `bos`");
    if (!named && count > 1)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "several fields could be the tokens (%s); set `documents` to the tokens, followed by any "
                            "others that have a value for each token",
                            lists.text);
    for (const cJSON *name = named ? named->child : NULL; name; name = name->next) {
        const size_t i = field_called(info, name->valuestring);
        if (i == info->field_count || !(name == named->child ? holds_tokens : is_a_list)(&info->fields[i]))
            return rf_error_set(error, RF_ERR_ARGUMENT,
                                "`documents` names `%s`, which is no such list; the lists of integers are: %s",
                                name->valuestring, lists.text);
        *index = name == named->child ? i : *index;
    }
    return RF_OK;
}

static bool is_named(const cJSON *names, const char *field)
{
    for (const cJSON *name = names ? names->child : NULL; name; name = name->next)
        if (strcmp(name->valuestring, field) == 0)
            return true;
    return false;
}

/* A packed row is several documents, so it has no place for what belongs to one of them as a whole. */
static rf_status keep_fields(regrouping *g, const open_request *r, rf_error *error)
{
    grouping *rules = &g->rules;

    for (size_t i = 0; i < rules->input.count; i++) {
        const bool named = is_named(document_option(r, DOCUMENTS), rules->input.fields[i].name);
        const bool per_token = i == rules->tokens || named;

        if (per_token || !rules->packs)
            rfi_grouping_keep(rules, i, per_token);
    }
    RETURN_ON_ERROR(rfi_grouping_read_padding(rules, g->inner, document_option(r, DOCUMENT_PADDING), true, error));
    return rfi_grouping_finish(rules, error);
}

/*
 * Each part ends in a padded row or in small batches, so parts should be long; but workers and ranks need some each.
 * Taking a token as 4 bytes, a part gets 64 rows until there are 24 parts, and then up to 256 rows.
 */
static uint64_t choose_parts(const regrouping *g, const open_request *r)
{
    const uint64_t rows = r->size / 4 / g->rules.limit;

    if (document_option(r, DOCUMENT_PARTS))
        return option_count(r->options, &rfi_document_options[DOCUMENT_PARTS]);
    if (r->size == 0)
        return rf_source_describe(g->inner)->iterable ? g->units : g->units / 4096;
    return max_u64(min_u64(rows / 64, 24), rows / 256);
}

/* A pool should draw on about 64 places. Taking a token as 4 bytes, that sets the size of a slice. */
static uint64_t choose_slices(const regrouping *g)
{
    const part_layout *layout = &g->inner->base->layout;
    const uint64_t size = max_u64(max_u64(g->rules.pool_tokens * 4 / 64, layout->least_slice_bytes), 4 * KIB);
    uint64_t largest = 0;

    if (!layout->slice || !layout->part_bytes || layout->remote || layout->slow_to_open)
        return 1;
    for (uint64_t part = 0; part < g->inner->info.parts; part++)
        largest = max_u64(largest, layout->part_bytes[part]);
    return clamp_u64(largest / size, 1, MOST_DOCUMENT_SLICES);
}

static void size_pool(grouping *rules, const open_request *r)
{
    const uint64_t limit = rules->limit;

    rules->pool_tokens = divide_up(option_count(r->options, &rfi_document_options[POOL_TOKENS]), limit) * limit;
    if (!document_option(r, POOL_TOKENS))
        rules->pool_tokens = max_u64(rules->pool_tokens, min_u64(64, MOST_ROW_TOKENS / limit) * limit);
    if (!rules->packs)
        rules->pool_bytes = MOST_POOL_BYTES;
}

static rf_status configure(regrouping *g, const open_request *r, rf_error *error)
{
    const rf_source_info *info = rf_source_describe(g->inner);
    const char *mode = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(r->options, "mode"));
    grouping *rules = &g->rules;

    RETURN_ON_ERROR(rfi_grouping_init(rules, g->inner, error));
    rules->packs = document_option(r, PACK);
    if (rules->packs && document_option(r, MAX_TOKENS))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "give `pack` for rows of one length or `max_tokens` for batches, not both");
    if (mode && strcmp(mode, "map") == 0)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "`pack` and `max_tokens` read in order; leave out the option `mode`");

    const option *limit = &rfi_document_options[rules->packs ? PACK : MAX_TOKENS];
    rules->limit = option_count(r->options, limit);
    rules->limit_name = limit->name;
    size_pool(rules, r);
    g->units = !info->iterable ? info->length : info->parts ? info->parts : 1;
    g->parts = clamp_u64(choose_parts(g, r), 1, max_u64(g->units, 1));
    g->slices = choose_slices(g);
    RETURN_ON_ERROR(rfi_grouping_read_cut(rules, document_option(r, CUT), error));
    RETURN_ON_ERROR(find_tokens(info, r, &rules->tokens, error));
    return keep_fields(g, r, error);
}

static char *make_fingerprint(const regrouping *g)
{
    const grouping *rules = &g->rules;
    const uint64_t numbers[] = {rules->packs, rules->limit, rules->cut,   rules->pool_tokens,
                                g->units,     g->parts,     rules->tokens};
    uint64_t hash = 0;
    char *text;

    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        hash = hash_pair(hash, numbers[i]);
    for (size_t i = 0; i < rules->kept_count; i++)
        hash = hash_pair(hash, rules->kept[i].per_token);
    return asprintf(&text, "%s|documents-1-%016" PRIx64, rf_source_describe(g->inner)->fingerprint, hash) < 0 ? NULL
                                                                                                              : text;
}

static void destroy(void *context)
{
    regrouping *g = context;

    rfi_grouping_free(&g->rules);
    rf_source_close(g->inner);
    free(g->name);
    free(g);
}

/* Opening a part fills a pool, so it is slow. The size of a pipe or of the caller's own stream is not known. */
static rf_source *publish_with_layout(const regrouping *g, const open_request *r, const rf_iterable_spec *spec,
                                      rf_error *error)
{
    uint64_t *sizes = calloc(max_u64(g->parts, 1), sizeof *sizes);
    const rf_source *inner = g->inner->base;
    part_layout layout = {.remote = r->remote, .slow_to_open = true, .most_ahead = inner->layout.most_ahead};

    if (!sizes) {
        rfi_error_no_memory(error);
        return NULL;
    }
    for (uint64_t i = 0; i < g->parts; i++) {
        const uint64_t units = part_begin(g->units, g->parts, i + 1) - part_begin(g->units, g->parts, i);
        sizes[i] = units * divide_up(r->size, max_u64(g->units, 1));
    }
    if (g->inner->info.parts && (inner->layout.prefetch || inner->iterable.foresee))
        layout.prefetch = rfi_regrouping_prefetch;
    if (r->size > 0 && spec->seek)
        layout.part_bytes = sizes;

    rf_source *source = rfi_source_with_input(rfi_request_publish_stage(r, spec, &layout, error), g->inner);
    free(sizes);
    return source;
}

static rf_source *publish(regrouping *g, const open_request *r, rf_error *error)
{
    const rf_source_info *info = rf_source_describe(g->inner);
    rf_iterable_spec spec = rfi_regrouping_iteration;
    rf_source *source = NULL;

    spec.fields = g->rules.fields;
    spec.field_count = g->rules.field_count;
    spec.fingerprint = make_fingerprint(g);
    spec.context = g;
    spec.destroy = destroy;
    spec.parts = g->parts;
    spec.whole_batches = !g->rules.packs;
    spec.length = !g->rules.packs && g->rules.cut == CUT_NEVER && info->length != RF_UNKNOWN ? info->length : 0;
    if (!info->replayable) {
        spec.tell = NULL;
        spec.seek = NULL;
    }
    if (spec.fingerprint && (g->name = strdup(rfi_name_shown(r->paths[0]).text)))
        source = publish_with_layout(g, r, &spec, error);
    else
        rfi_error_no_memory(error);
    free((char *)spec.fingerprint);
    return source;
}

static rf_source *regroup(rf_source *source, const open_request *r, rf_error *error)
{
    regrouping *g = calloc(1, sizeof *g);
    rf_source *made = NULL;

    if (!g) {
        rfi_error_no_memory(error);
        return NULL;
    }
    g->inner = rf_source_retain(source);
    if (configure(g, r, error) != RF_OK || !(made = publish(g, r, error)))
        destroy(g);
    return made;
}

/* `vocab_size` and `widen`, over a format that does not know of tokens. */
typedef struct {
    id_rule rule;
    const rf_source_info *inner;
    size_t tokens;
    bool regrouped; /* so the loader cannot say which document is bad */
    char name[];
} id_transform;

static rf_status settle_ids(void *context, const rf_sample *in, rf_sample *out)
{
    const id_transform *t = context;
    rf_status status = RF_OK;
    size_t size;
    rf_error cause;

    for (size_t i = 0; status == RF_OK && i < t->inner->field_count; i++)
        status = i == t->tokens ? RF_OK : rf_sample_copy(out, i, in, i);
    if (status != RF_OK || rf_sample_is_null(in, t->tokens))
        return status == RF_OK ? rf_sample_set_null(out, t->tokens) : status;

    const void *ids = rf_sample_value(in, t->tokens, &size);
    const size_t count = size / rf_dtype_size(t->rule.stored);
    void *room = rf_sample_resize(out, t->tokens, count);
    if (!room)
        return RF_ERR_MEMORY;
    memcpy(id_rule_place(&t->rule, room, count), ids, size);
    if (rfi_ids_settle(&t->rule, room, count, &cause) == RF_UNKNOWN)
        return RF_OK;
    if (t->regrouped)
        return rfi_refuse_document(out, t->name, t->inner, rf_sample_id(in), cause.message);
    return rf_sample_fail(out, RF_ERR_SAMPLE, "%s: %s", t->name, cause.message);
}

static rf_source *with_id_rule(rf_source *source, const open_request *r, rf_error *error)
{
    const rf_source_info *info = rf_source_describe(source);
    const shown_name name = rfi_name_shown(r->paths[0]);
    id_transform *t = calloc(1, sizeof *t + strlen(name.text) + 1);
    rf_field *fields = calloc(info->field_count, sizeof *fields);
    rf_source *made = NULL;
    char fingerprint[32];

    if (!t || !fields) {
        rfi_error_no_memory(error);
    } else if (find_tokens(info, r, &t->tokens, error) == RF_OK) {
        const rf_transform_spec spec = {.size = sizeof spec,
                                        .fields = memcpy(fields, info->fields, info->field_count * sizeof *fields),
                                        .field_count = info->field_count,
                                        .context = t,
                                        .transform = settle_ids,
                                        .destroy = free,
                                        .fingerprint = fingerprint};
        t->inner = info;
        t->regrouped = documents_are_regrouped(r);
        memcpy(t->name, name.text, strlen(name.text));
        if (rfi_id_rule_read(&t->rule, r, &fields[t->tokens], 1, error) == RF_OK) {
            snprintf(fingerprint, sizeof fingerprint, "ids-%" PRIu64, t->rule.limit);
            made = rf_source_transform(source, &spec, error);
        }
    }
    free(fields);
    if (!made)
        free(t);
    return made;
}

static rf_status refuse_idle_options(const open_request *r, rf_error *error)
{
    static const int dependent[] = {CUT, POOL_TOKENS, DOCUMENT_PARTS, DOCUMENT_PADDING, DOCUMENTS};

    for (size_t i = 0; i < COUNT_OF(dependent); i++)
        if (document_option(r, dependent[i]) && !(dependent[i] == DOCUMENTS && rfi_id_rule_is_asked(r)))
            return rf_error_set(error, RF_ERR_ARGUMENT, "the option `%s` does nothing without `pack` or `max_tokens`",
                                rfi_document_options[dependent[i]].name);
    return RF_OK;
}

static rf_source *named(rf_source *source, const open_request *r, rf_error *error)
{
    if (!source)
        rfi_error_prefix(error, "%s", rfi_name_shown(r->paths[0]).text);
    return source;
}

static rf_source *wrap_tokens(rf_source *source, const open_request *r, rf_error *error)
{
    if (documents_are_regrouped(r))
        return named(regroup(source, r, error), r, error);
    return refuse_idle_options(r, error) == RF_OK ? rf_source_retain(source) : NULL;
}

static rf_source *wrap_any(rf_source *source, const open_request *r, rf_error *error)
{
    rf_source *checked =
        rfi_id_rule_is_asked(r) ? named(with_id_rule(source, r, error), r, error) : rf_source_retain(source);
    rf_source *made = checked ? wrap_tokens(checked, r, error) : NULL;

    rf_source_close(checked);
    return made;
}

const stage rfi_stage_documents = {.options = rfi_document_options, .wrap = wrap_any};
const stage rfi_stage_token_documents = {.options = rfi_document_options, .wrap = wrap_tokens};
