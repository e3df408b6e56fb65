#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <cJSON.h>

#include "base/error.h"
#include "base/number.h"
#include "plan/cursor.h"
#include "plan/state.h"

/* clang-format off */
#define MEMBER(name, usual) {#name, offsetof(division, name), usual}
/* clang-format on */

const division_member rfi_division_members[] = {
    MEMBER(groups, 0),
    MEMBER(deal, DEAL_IN_TURN),
    MEMBER(redeal, 0),
    MEMBER(thin, 0),
    MEMBER(sizes, 0),
    MEMBER(slice_bytes, 0),
    MEMBER(slices, 1),
    MEMBER(scatter, 0),
    MEMBER(window_records, 0),
    MEMBER(window_bytes, RF_UNLIMITED),
    MEMBER(window_memory, RF_UNLIMITED),
    MEMBER(first_records, 0),
    MEMBER(first_memory, 0),
    MEMBER(node, 0),
    MEMBER(identity, 0),
    MEMBER(idle, 0),
    MEMBER(eager, 0),
    MEMBER(row_overhead, 0),
};

/* Adds `item` to an object, or with no name to an array. Takes it either way. */
static bool add(cJSON *parent, const char *name, cJSON *item)
{
    if (name ? cJSON_AddItemToObject(parent, name, item) : cJSON_AddItemToArray(parent, item))
        return true;
    cJSON_Delete(item);
    return false;
}

/* Numbers are strings, since most JSON readers hold doubles and would round them. */
static bool add_number(cJSON *parent, const char *name, uint64_t number)
{
    char text[24];

    snprintf(text, sizeof text, "%" PRIu64, number);
    return add(parent, name, cJSON_CreateString(text));
}

static bool add_unless(cJSON *parent, const char *name, uint64_t number, uint64_t usual)
{
    return number == usual || add_number(parent, name, number);
}

static bool add_flag(cJSON *parent, const char *name, bool flag)
{
    return !flag || add(parent, name, cJSON_CreateTrue());
}

static bool add_hex(cJSON *parent, const char *name, const unsigned char *data, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    char *text = calloc(2 * size + 1, 1);

    if (!text)
        return false;
    for (size_t i = 0; i < size; i++) {
        text[2 * i] = digits[data[i] >> 4];
        text[2 * i + 1] = digits[data[i] & 15];
    }
    const bool added = add(parent, name, cJSON_CreateString(text));
    free(text);
    return added;
}

static bool add_identity(cJSON *root, const identity *id)
{
    cJSON *object = cJSON_AddObjectToObject(root, "identity");

    for (int item = 0; item < SAME_COUNT; item++)
        if (id->text[item][0] && !add(object, rfi_identity_names[item], cJSON_CreateString(id->text[item])))
            return false;
    return true;
}

static bool add_cursor(cJSON *object, const bytes *cursor, uint64_t pass)
{
    const cursor_head head = cursor_head_of(cursor->data);
    const cursor_parts parts = cursor_parts_of(cursor->data, cursor->size);

    return add_unless(object, "pass", head.pass, pass) && add_number(object, "offset", head.offset) &&
           add_unless(object, "part", head.part, 0) && add_unless(object, "within", head.within, 0) &&
           add_unless(object, "emitted", head.emitted, 0) && add_unless(object, "number", head.number, 0) &&
           (!(head.told & CURSOR_TOLD) || add_hex(object, "cursor", parts.told, parts.told_size)) &&
           (!parts.history || add_hex(object, "mixes", parts.history, parts.history_size));
}

static bool add_marks(cJSON *object, const bytes *marks)
{
    cJSON *list = marks->size ? cJSON_AddArrayToObject(object, "marks") : NULL;

    for (size_t i = 0; i < marks->size / sizeof(uint64_t); i++)
        if (!add_number(list, NULL, ((const uint64_t *)marks->data)[i]))
            return false;
    return true;
}

static bool add_shard(cJSON *list, const shard_state *shard, uint64_t pass)
{
    cJSON *object = cJSON_CreateObject();

    if (!add(list, NULL, object) || !add_number(object, "index", shard->index))
        return false;
    if (shard_state_is_fresh(shard, pass + 1))
        return add_flag(object, "done", true) && add_unless(object, "samples", shard->records, RF_UNKNOWN);
    return add_number(object, "batches", shard->batches) && add_unless(object, "samples", shard->records, 0) &&
           add_flag(object, "served", shard->served) && add_cursor(object, &shard->cursor, pass) &&
           add_unless(object, shard->transformed ? "taken" : "rows", shard->rows, 0) &&
           add_marks(object, &shard->marks) && add_unless(object, "last_input", shard->last_input, 0) &&
           add_unless(object, "last_tokens", shard->last_tokens, 0);
}

static bool add_division(cJSON *list, const division *how)
{
    cJSON *object = cJSON_CreateObject();

    if (!add(list, NULL, object))
        return false;
    for (size_t i = 0; i < COUNT_OF(rfi_division_members); i++) {
        const division_member *m = &rfi_division_members[i];
        uint64_t value;

        memcpy(&value, (const char *)how + m->offset, sizeof value);
        if (!add_unless(object, m->name, value, m->usual))
            return false;
    }
    return true;
}

static bool add_plan(cJSON *root, const stream_plan *plan)
{
    if (!add_number(root, "shard_count", plan->shards) || !add_unless(root, "dealt_for", plan->ranks, 0))
        return false;
    if (!add_unless(root, "weights", plan->weights, 0) ||
        !add_unless(root, "earlier_weights", plan->earlier_weights, 0))
        return false;

    cJSON *list = plan->count ? cJSON_AddArrayToObject(root, "divisions") : NULL;
    for (size_t i = 0; i < plan->count; i++)
        if (!add_division(list, &plan->divisions[i]))
            return false;
    return true;
}

static bool add_place(cJSON *root, const state *s)
{
    const stream_place *place = &s->place;

    return add_flag(root, "level", s->level) && add_unless(root, "step_epoch", place->epoch, s->epoch) &&
           add_number(root, "step", place->step) && add_unless(root, "steps", place->steps, RF_UNKNOWN) &&
           add_unless(root, "first_step", s->first_step, 0) &&
           add_unless(root, "step_ranks", s->step_ranks, s->world_size) &&
           add_unless(root, "pass", place->pass, s->epoch) && add_flag(root, "mid_pass", place->mid_pass);
}

static bool add_stream(cJSON *root, const state *s)
{
    if (!add_place(root, s) || !add_plan(root, &s->plan))
        return false;

    cJSON *list = cJSON_AddArrayToObject(root, "shards");
    for (size_t i = 0; i < s->shard_count; i++)
        if (!add_shard(list, &s->shards[i], s->place.pass))
            return false;
    return list != NULL;
}

static bool add_position(cJSON *root, const state *s)
{
    if (!add_number(root, "position", s->position))
        return false;

    cJSON *list = s->missing_count ? cJSON_AddArrayToObject(root, "missing") : NULL;
    for (size_t i = 0; i < s->missing_count; i++)
        if (!add_number(list, NULL, s->missing[i]))
            return false;
    return true;
}

static bool add_carries(cJSON *root, const state *s)
{
    if (!add_unless(root, "carriers", s->carriers, 0))
        return false;

    cJSON *list = s->carriers ? cJSON_AddArrayToObject(root, "carries") : NULL;
    for (size_t i = 0; i < s->carry_count; i++) {
        const carry *one = &s->carries[i];
        cJSON *object = cJSON_CreateObject();

        if (!add(list, NULL, object) || !add_number(object, "index", one->index) ||
            !add_hex(object, "bytes", one->bytes.data, one->bytes.size))
            return false;
    }
    return true;
}

static bool add_source_progress(cJSON *list, const source_progress *source)
{
    cJSON *object = cJSON_CreateObject();

    return add(list, NULL, object) && add(object, "name", cJSON_CreateString(source->name)) &&
           add_number(object, "samples", source->samples) && add_unless(object, "tokens", source->tokens, 0) &&
           add_number(object, "passes", source->passes) &&
           add_unless(object, "earlier_passes", source->earlier_passes, 0);
}

static bool add_progress(cJSON *root, const progress_list *progress)
{
    cJSON *list = NULL;

    for (size_t i = 0; i < progress->count; i++) {
        if (!progress->sources[i].passes)
            continue;
        if (!list)
            list = cJSON_AddArrayToObject(root, "progress");
        if (!add_source_progress(list, &progress->sources[i]))
            return false;
    }
    return add_unless(root, "progress_pass", progress->pass, 0);
}

char *rfi_state_print(const state *s, rf_error *error)
{
    cJSON *root = cJSON_CreateObject();
    const bool built = add(root, "format", cJSON_CreateString("ringfeed-state")) &&
                       add(root, "version", cJSON_CreateNumber(STATE_VERSION)) && add_identity(root, &s->identity) &&
                       add_number(root, "rank", s->rank) && add_number(root, "world_size", s->world_size) &&
                       add_number(root, "batch_size", s->batch_size) && add_number(root, "epoch", s->epoch) &&
                       add_number(root, "skipped", s->skipped) && add_progress(root, &s->progress) &&
                       (s->plan.shards ? add_stream(root, s) : add_position(root, s)) && add_carries(root, s);
    char *printed = built ? cJSON_PrintUnformatted(root) : NULL;

    /* Copied because the program may have given cJSON an allocator that free() does not match. */
    char *text = printed ? strdup(printed) : NULL;
    if (!text)
        rfi_error_no_memory(error);
    cJSON_free(printed);
    cJSON_Delete(root);
    return text;
}
