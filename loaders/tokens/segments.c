/* Adds `segments` and `positions` to windows, from the token that ends or begins each document. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/element.h"
#include "base/error.h"
#include "tokens.h"

enum { TOKENS, SEGMENTS, POSITIONS, FIELD_COUNT };

/* A loop of this constant length becomes vector instructions. */
enum { FILL_BLOCK = 8 };

typedef struct {
    unsigned char mark[sizeof(uint64_t)]; /* one token */
    bool ends;                            /* the mark is its document's last token, and otherwise its first */
    size_t width, length;
} segment_rule;

/* The first mark from `at` on, or the window's length. */
static size_t find_mark(const segment_rule *rule, const unsigned char *tokens, size_t at)
{
    return at + rfi_tokens_find(tokens + at * rule->width, rule->length - at, rule->width, rule->mark);
}

static void fill_segment(int32_t *restrict segments, int32_t *restrict positions, int32_t length, int32_t number)
{
    int32_t at = 0;

    for (; at + FILL_BLOCK <= length; at += FILL_BLOCK) {
        for (int32_t i = 0; i < FILL_BLOCK; i++) {
            segments[at + i] = number;
            positions[at + i] = at + i;
        }
    }
    for (; at < length; at++) {
        segments[at] = number;
        positions[at] = at;
    }
}

static rf_status add_segments(void *context, const rf_sample *in, rf_sample *out)
{
    const segment_rule *rule = context;
    const void *tokens = rf_sample_value(in, TOKENS, NULL);
    int32_t *segments = rf_sample_reshape(out, SEGMENTS, rf_sample_shape(in, TOKENS));
    int32_t *positions = rf_sample_reshape(out, POSITIONS, rf_sample_shape(in, TOKENS));
    int32_t number = 0;

    RETURN_ON_ERROR(rf_sample_copy(out, TOKENS, in, TOKENS));
    for (size_t begin = 0, end; begin < rule->length; begin = end) {
        if (rule->ends)
            end = min_u64(find_mark(rule, tokens, begin) + 1, rule->length);
        else
            end = find_mark(rule, tokens, begin + 1);
        fill_segment(segments + begin, positions + begin, (int32_t)(end - begin), ++number);
    }
    return RF_OK;
}

static rf_source *with_segments(rf_source *windows, const open_request *r, rf_error *error)
{
    const rf_field *tokens = rf_source_describe(windows)->fields;
    const int which = rfi_tokens_mark_option(r);
    const uint64_t mark = option_count(r->options, &rfi_token_options[which]);
    segment_rule *rule = malloc(sizeof *rule);
    char fingerprint[32];

    if (!rule) {
        rfi_error_no_memory(error);
        return NULL;
    }
    *rule =
        (segment_rule){.ends = which == EOS, .width = rf_dtype_size(tokens->dtype), .length = (size_t)tokens->shape[0]};
    if (!rfi_element_store((cell_number){.magnitude = mark}, tokens->dtype, rule->mark)) {
        rf_error_set(error, RF_ERR_ARGUMENT, "%s: `%s` is %" PRIu64 ", which does not fit in %s; see `widen`",
                     rfi_name_shown(r->paths[0]).text, rfi_token_options[which].name, mark,
                     rf_dtype_name(tokens->dtype));
        free(rule);
        return NULL;
    }
    snprintf(fingerprint, sizeof fingerprint, "%s-%" PRIu64, rfi_token_options[which].name, mark);

    const rf_field fields[FIELD_COUNT] = {
        [TOKENS] = *tokens,
        [SEGMENTS] = {.name = "segments", .dtype = RF_INT32, .ndim = 1, .shape = {tokens->shape[0]}},
        [POSITIONS] = {.name = "positions", .dtype = RF_INT32, .ndim = 1, .shape = {tokens->shape[0]}},
    };
    const rf_transform_spec spec = {.size = sizeof spec,
                                    .fields = fields,
                                    .field_count = FIELD_COUNT,
                                    .context = rule,
                                    .transform = add_segments,
                                    .destroy = free,
                                    .fingerprint = fingerprint,
                                    .name = "segments"};
    rf_source *made = rf_source_transform(windows, &spec, error);
    if (!made)
        free(rule);
    return made;
}

/* Takes `source`, and keeps what the option `fields` names. */
static rf_source *chosen_fields(rf_source *source, const open_request *r, rf_error *error)
{
    char *names = cJSON_PrintUnformatted(r->fields), *options = NULL;
    rf_source *made = NULL;

    if (names && asprintf(&options, "{\"fields\":%s}", names) >= 0) {
        made = rf_source_apply(source, "select", options, error);
        free(options);
    } else {
        rfi_error_no_memory(error);
    }
    cJSON_free(names);
    rf_source_close(source);
    return made;
}

static rf_source *wrap(rf_source *source, const open_request *r, rf_error *error)
{
    if (!rfi_windows_have_segments(r))
        return rf_source_retain(source);

    rf_source *made = with_segments(source, r, error);
    return made && r->fields ? chosen_fields(made, r, error) : made;
}

const stage rfi_stage_segments = {.wrap = wrap};
