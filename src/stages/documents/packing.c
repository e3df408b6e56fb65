/* The stages `pack_sequences` and `bucket`. Each group of their shard is one pool. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/type.h"
#include "graph/planner.h"
#include "graph/shard_stage.h"
#include "stages/documents/pool.h"
#include "stages/values.h"

enum { LIMIT, FIELD, CUT, PADDING, POOL_TOKENS, POOL_BYTES, MASK_FIRST, AXIS = MASK_FIRST };

/* clang-format off */
#define SHARED_OPTIONS                                                                             \
    [FIELD] = {.name = "field", .type = OPTION_TEXT},                                              \
    [CUT] = {.name = "cut", .type = OPTION_TEXT},                                                  \
    [PADDING] = {.name = "padding", .type = OPTION_ANY},                                           \
    [POOL_TOKENS] = {.name = "pool_tokens", .type = OPTION_COUNT, .least = 1, .most = MAX_BYTES},  \
    [POOL_BYTES] = {.name = "pool_bytes", .type = OPTION_COUNT, .least = 1, .most = MAX_BYTES, .fallback = 32 * MIB}
/* clang-format on */

static const option pack_options[] = {
    [LIMIT] = {.name = "length", .type = OPTION_COUNT, .least = 1, .most = MOST_ROW_TOKENS},
    SHARED_OPTIONS,
    [MASK_FIRST] = {.name = "mask_first", .type = OPTION_FLAG},
    {0},
};

static const option bucket_options[] = {
    [LIMIT] = {.name = "max_tokens", .type = OPTION_COUNT, .least = 1, .most = UINT32_MAX},
    SHARED_OPTIONS,
    [AXIS] = {.name = "axis", .type = OPTION_COUNT, .most = RF_MAX_DIMS - 1, .fallback = RF_UNKNOWN},
    {0},
};

/*
 * A rank's shards each fill a pool before the first batch, and again at a resume, so pools are as small as does no
 * harm. Where cuts are free, a pool only has to pay for its cursor. Otherwise it loses about half a row to padding.
 */
enum { CUT_POOL_ROWS = 32, FITTED_POOL_ROWS = 64, POOL_BATCHES = 32, SMALL_POOL_TOKENS = 65536 };

/* A length that is a float, such as a duration in seconds, is counted in steps this fine. */
enum { FLOAT_LENGTH_SCALE = 65536 };

/* Where the length is a number, it says nothing of how much is stored. */
enum { USUAL_BATCH_ROWS = 32 };

/* Empty documents fill no row, so an endless run of them would never give one. */
enum { MOST_EMPTY_IN_A_RUN = 1000000 };

typedef struct {
    document_pool pool;
    uint64_t row, slice; /* the next row in order, and its first slice */
} pool_group;

/* ---- In the shard ---------------------------------------------------------------------------------------------- */

static const char *name_of(const grouping *g)
{
    return g->packs ? rfi_pack_sequences_stage.name : rfi_bucket_stage.name;
}

static rf_status refuse_memory(const grouping *g, stage_input *input)
{
    return rf_error_set(rfi_stage_input_error(input), RF_ERR_MEMORY,
                        "%s: out of memory for a pool; lower `pool_tokens`", name_of(g));
}

/* Counts the empty documents since the last that had a token. */
static rf_status take_document(const grouping *g, document_pool *pool, stage_input *input, uint64_t *empty)
{
    rf_sample *document;
    uint64_t length;
    rf_error cause;

    RETURN_ON_ERROR(rfi_stage_input_peek(input, &document));
    if (rfi_grouping_measure(g, document, &length, &cause) != RF_OK)
        return rfi_stage_input_reject(input,
                                      rf_sample_fail(document, RF_ERR_SAMPLE, "%s: %s", name_of(g), cause.message));

    uint64_t *used = rfi_stage_input_used(input);
    if (*used > 0 && *used >= length) { /* a resume that drops a source cannot tell that this one was finished */
        rfi_stage_input_pop(input);
        return RF_OK;
    }
    if (!rfi_document_pool_add(pool, g, document, length, used))
        return refuse_memory(g, input);
    if (*used == length)
        rfi_stage_input_pop(input);
    *empty = length ? 0 : *empty + 1;
    return RF_OK;
}

static rf_status fill(const grouping *g, document_pool *pool, stage_input *input)
{
    uint64_t empty = 0;

    while (!pool_is_full(pool, g)) {
        RETURN_ON_ERROR(take_document(g, pool, input, &empty));
        if (g->packs && empty == MOST_EMPTY_IN_A_RUN)
            return rf_error_set(
                rfi_stage_input_error(input), RF_ERR_SOURCE,
                "%s: \"%s\" is empty in a million documents in a row; if the data is meant to be so, filter those out",
                name_of(g), g->input.fields[g->tokens].name);
    }
    return RF_OK;
}

static uint64_t count_rows(const grouping *g, const document_pool *pool)
{
    uint64_t rows = 0;

    if (!g->packs)
        return pool_count(pool);
    for (size_t first = 0; first < pool_count(pool); first += pool_group_size(pool, first))
        rows++;
    return rows;
}

/*
 * Shards give a row each in turn, so with pools of one size they would all stop to fill them in the same step. Where
 * cuts are free the size does not change the rows, and can be left to chance.
 */
static grouping staggered(const grouping *g, uint64_t key)
{
    grouping sized = *g;

    if (key && g->cut == CUT_ANYWHERE)
        sized.pool_tokens = (1 + hash_mix(key) % (g->pool_tokens / g->limit)) * g->limit;
    return sized;
}

static rf_status gather(void *state, void *group, stage_input *input, const group_setting *setting, uint64_t *rows)
{
    const grouping *g = state;
    pool_group *own = group;

    rfi_document_pool_clear(&own->pool);
    own->row = own->slice = 0;

    const grouping sized = staggered(g, setting->key);
    const rf_status status = fill(&sized, &own->pool, input);
    if (status < 0)
        return status;

    /* The input is shuffled already. Only a sort by length has to be undone. */
    const uint64_t key = g->cut == CUT_ANYWHERE ? 0 : setting->key;
    if (!rfi_document_pool_plan(&own->pool, g, setting->batch_size, key))
        return refuse_memory(g, input);
    *rows = count_rows(g, &own->pool);
    return RF_OK;
}

static rf_status write_rows(void *state, void *group, uint64_t first, size_t count, rf_sample *rows)
{
    const grouping *g = state;
    pool_group *own = group;

    if (first < own->row)
        own->row = own->slice = 0;
    for (; own->row < first; own->row++)
        own->slice += g->packs ? pool_group_size(&own->pool, own->slice) : 1;

    const rf_status status = rfi_document_pool_write(&own->pool, g, &own->slice, &count, rows);
    own->row += count;
    return status;
}

static size_t batch_at(const void *group, uint64_t first)
{
    const pool_group *own = group;

    return pool_group_size(&own->pool, first);
}

static void free_group(void *group)
{
    pool_group *own = group;

    rfi_document_pool_free(&own->pool);
}

/* ---- From the options ------------------------------------------------------------------------------------------ */

static const cJSON *given(const grouping *g, const stage_request *request, int which)
{
    return option_value(request->options, g->packs ? &pack_options[which] : &bucket_options[which]);
}

static uint64_t given_count(const grouping *g, const stage_request *request, int which)
{
    return option_count(request->options, g->packs ? &pack_options[which] : &bucket_options[which]);
}

static bool is_array(const rf_field *field)
{
    return field->ndim > 0;
}

/* With no `field`: the one with a usual name for tokens, or else the only array that could be meant. */
static rf_status guess_field(grouping *g, rf_error *error)
{
    name_list candidates = {0};
    size_t count = 0;

    for (size_t i = 0; i < g->input.count; i++) {
        const rf_field *field = &g->input.fields[i];

        if (!is_array(field))
            continue;
        if (strcmp(field->name, "tokens") == 0) {
            g->tokens = i;
            return RF_OK;
        }
        if (!field_is_labels(field) && (g->packs || rfi_type_varies(field))) {
            rfi_name_list_add(&candidates, field->name);
            g->tokens = i;
            count++;
        }
    }
    for (size_t i = 0; i < g->input.count; i++) {
        if (is_array(&g->input.fields[i]) && strcmp(g->input.fields[i].name, "input_ids") == 0) {
            g->tokens = i;
            return RF_OK;
        }
    }
    if (count > 1)
        return rf_error_set(error, RF_ERR_ARGUMENT, "several fields could give the length (%s); set `field` to one",
                            candidates.text);
    if (count == 0)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "no field is a sequence of numbers; tokenize the text first, or set `field`");
    return RF_OK;
}

static bool could_be_a_length(const rf_field *field)
{
    return !is_array(field) && !dtype_is_string(field->dtype) && field->dtype != RF_BOOL && !field->classes;
}

static rf_status choose_number(grouping *g, const stage_request *request, rf_error *error)
{
    const rf_field *field = &g->input.fields[g->tokens];
    const cJSON *padding = given(g, request, PADDING);

    if (g->cut != CUT_NEVER || given(g, request, AXIS) || (padding && !rfi_field_values_are_named(padding)))
        return rf_error_set(
            error, RF_ERR_ARGUMENT,
            "\"%s\" is a single number, which has no axis and cannot be cut or padded; leave out `axis` "
            "and `cut`, and name the fields in `padding`",
            field->name);
    g->number_scale = dtype_is_integer(field->dtype) ? 1 : FLOAT_LENGTH_SCALE;
    g->limit *= g->number_scale;
    return RF_OK;
}

static rf_status choose_field(grouping *g, const stage_request *request, rf_error *error)
{
    const char *name = cJSON_GetStringValue(given(g, request, FIELD));

    if (!name)
        return guess_field(g, error);
    RETURN_ON_ERROR(rfi_stage_find_field(request->source, name, &g->tokens, error));

    const rf_field *field = &g->input.fields[g->tokens];
    if (!g->packs && could_be_a_length(field))
        return choose_number(g, request, error);
    if (is_array(field) || (dtype_is_string(field->dtype) && g->cut == CUT_NEVER && !g->packs))
        return RF_OK;
    return rf_error_set(error, RF_ERR_ARGUMENT, "the field \"%s\" is %s, but must be a sequence of numbers%s", name,
                        rfi_type_text(field).text, field->dtype == RF_TEXT ? "; tokenize it first" : "");
}

/* A batch may be of [time, channels] or of [channels, time]. */
static rf_status choose_axis(grouping *g, const stage_request *request, rf_error *error)
{
    const field_type *type = &g->input.types[g->tokens];
    const char *name = type->field->name;
    const type_text text = rfi_type_text(type->field);

    if (given(g, request, AXIS))
        g->axis = (int)given_count(g, request, AXIS);
    else if (type->variable_dims > 1)
        return rf_error_set(error, RF_ERR_ARGUMENT, "\"%s\" is %s; set `axis` to the dimension that is its length",
                            name, text.text);
    else if (type->variable_dims == 1)
        while (type->shape[g->axis] != RF_VARIABLE)
            g->axis++;
    if (g->axis >= type->ndim)
        return rf_error_set(error, RF_ERR_ARGUMENT, "`axis` is %d, but \"%s\" is %s", g->axis, name, text.text);
    if (g->axis > 0 && g->cut != CUT_NEVER)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "\"%s\" is %s, and only a first dimension can be cut; transpose it, or leave out `cut`",
                            name, text.text);
    return RF_OK;
}

/* So that a sample which fits the budget still does when it is padded. */
static rf_status round_budget(grouping *g, rf_error *error)
{
    const uint64_t multiple = grouping_multiple(g);

    if (multiple > g->limit)
        return rf_error_set(error, RF_ERR_ARGUMENT, "`max_tokens` is less than the `multiple` that \"%s\" is padded to",
                            g->input.fields[g->tokens].name);
    g->limit -= g->limit % multiple;
    return RF_OK;
}

/* As far as its type tells. */
static bool has_a_value_for_each_token(const grouping *g, const field_type *type)
{
    const int64_t length = type->shape[0];

    if (length == RF_VARIABLE)
        return type->variable_dims == 1;
    return type->variable_dims == 0 && length == g->input.types[g->tokens].shape[0];
}

static rf_status refuse_array(const grouping *g, const rf_field *field, rf_error *error)
{
    const rf_field *tokens = &g->input.fields[g->tokens];

    if (field == tokens)
        return rf_error_set(error, RF_ERR_ARGUMENT, "\"%s\" is %s, but only its first dimension may vary", field->name,
                            rfi_type_text(field).text);
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "\"%s\" is %s, so it does not have a value for each token of \"%s\", which is %s; leave it out "
                        "with `select`",
                        field->name, rfi_type_text(field).text, tokens->name, rfi_type_text(tokens).text);
}

/* A packed row is several documents, so it has no place for the numbers and strings that belong to one as a whole. */
static rf_status keep_for_rows(grouping *g, size_t index, bool mask_first, rf_error *error)
{
    const rf_field *field = &g->input.fields[index], *tokens = &g->input.fields[g->tokens];

    if (!is_array(field))
        return RF_OK;
    if (!has_a_value_for_each_token(g, &g->input.types[index]))
        return refuse_array(g, field, error);
    rfi_grouping_keep(g, index, true);

    const bool are_ids =
        field->ndim == 1 && dtype_is_integer(field->dtype) && tokens->ndim == 1 && dtype_is_integer(tokens->dtype);
    g->kept[g->kept_count - 1].masks_first = mask_first && field_is_labels(field) && field != tokens && are_ids;
    return RF_OK;
}

static rf_status keep_for_batches(grouping *g, size_t index, rf_error *error)
{
    const field_type *type = &g->input.types[index];
    const bool is_cut = g->cut != CUT_NEVER && is_array(type->field) && has_a_value_for_each_token(g, type);

    if (g->cut != CUT_NEVER && index == g->tokens && !is_cut)
        return refuse_array(g, type->field, error);

    rf_field *kept = rfi_grouping_keep(g, index, is_cut);
    if (is_array(kept) && rfi_type_varies(kept))
        kept->padded = true;
    return RF_OK;
}

static uint64_t usual_pool_tokens(const grouping *g)
{
    if (g->cut == CUT_ANYWHERE)
        return min_u64(CUT_POOL_ROWS * g->limit, SMALL_POOL_TOKENS);
    return max_u64((g->packs ? FITTED_POOL_ROWS : POOL_BATCHES) * g->limit, SMALL_POOL_TOKENS);
}

static rf_status size_pool(grouping *g, const stage_request *request, rf_error *error)
{
    uint64_t tokens = usual_pool_tokens(g);

    if (given(g, request, POOL_TOKENS))
        tokens = given_count(g, request, POOL_TOKENS) * max_u64(g->number_scale, 1);
    g->pool_tokens = divide_up(tokens, g->limit) * g->limit;
    if (g->cut != CUT_ANYWHERE)
        g->pool_bytes = given_count(g, request, POOL_BYTES);
    else if (given(g, request, POOL_BYTES))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "where `cut` is \"anywhere\" a pool must end with a row; give `pool_tokens` in place of "
                            "`pool_bytes`");
    return RF_OK;
}

static rf_status configure(grouping *g, const stage_request *request, bool packs, rf_error *error)
{
    RETURN_ON_ERROR(rfi_grouping_init(g, request->source, error));
    g->packs = packs;
    g->limit_name = packs ? pack_options[LIMIT].name : bucket_options[LIMIT].name;
    if (!given(g, request, LIMIT))
        return rfi_stage_refuse_option(g->limit_name, packs ? "the tokens in a row" : "the most tokens in a batch",
                                       NULL, error);
    g->limit = given_count(g, request, LIMIT);
    RETURN_ON_ERROR(rfi_grouping_read_cut(g, given(g, request, CUT), error));
    RETURN_ON_ERROR(choose_field(g, request, error));
    RETURN_ON_ERROR(size_pool(g, request, error));
    if (!packs && !g->number_scale) {
        RETURN_ON_ERROR(choose_axis(g, request, error));
        RETURN_ON_ERROR(round_budget(g, error));
    }
    for (size_t i = 0; i < g->input.count; i++) {
        if (packs)
            RETURN_ON_ERROR(keep_for_rows(g, i, !cJSON_IsFalse(given(g, request, MASK_FIRST)), error));
        else
            RETURN_ON_ERROR(keep_for_batches(g, i, error));
    }
    RETURN_ON_ERROR(rfi_grouping_read_padding(g, request->source, given(g, request, PADDING), false, error));
    return rfi_grouping_finish(g, error);
}

static void destroy(void *context)
{
    rfi_grouping_free(context);
    free(context);
}

/* About the stored bytes of a full row or batch. */
static uint64_t unit_bytes(const grouping *g, const rf_source *source)
{
    const uint64_t records = source_records(source);

    /* A token takes about 4 bytes, as text or as a number. */
    if (!g->number_scale)
        return g->limit * max_u64(g->input.types[g->tokens].element, 4);
    if (records == 0)
        return MIB;
    return USUAL_BATCH_ROWS * clamp_u64(rfi_source_size(source) / records, 1, UINT32_MAX);
}

static rf_source *publish(grouping *g, const stage_request *request, rf_error *error)
{
    const shard_stage_spec spec = {.name = name_of(g),
                                   .fields = g->fields,
                                   .field_count = g->field_count,
                                   .fingerprint = request->fingerprint,
                                   .context = g,
                                   .pools = g->cut != CUT_ANYWHERE,
                                   .unit_bytes = unit_bytes(g, request->source),
                                   .group_size = sizeof(pool_group),
                                   .free_group = free_group,
                                   .gather = gather,
                                   .write = write_rows,
                                   .batch_at = g->packs ? NULL : batch_at,
                                   .destroy = destroy};

    return rfi_shard_stage(request->source, &spec, error);
}

static rf_source *apply(const stage_request *request, bool packs, rf_error *error)
{
    grouping *g = calloc(1, sizeof *g);
    rf_source *made = NULL;

    if (!g) {
        rfi_error_no_memory(error);
        return NULL;
    }
    if (configure(g, request, packs, error) == RF_OK)
        made = publish(g, request, error);
    if (!made)
        destroy(g);
    return made;
}

static rf_source *apply_pack_sequences(const stage_request *request, rf_error *error)
{
    return apply(request, true, error);
}

static rf_source *apply_bucket(const stage_request *request, rf_error *error)
{
    return apply(request, false, error);
}

const stage_type rfi_pack_sequences_stage = {
    .name = "pack_sequences", .options = pack_options, .apply = apply_pack_sequences};
const stage_type rfi_bucket_stage = {.name = "bucket", .options = bucket_options, .apply = apply_bucket};
