#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <cJSON.h>

#include "base/error.h"
#include "plan/cursor.h"
#include "plan/state.h"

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

static bool add_unless_zero(cJSON *parent, const char *name, uint64_t number)
{
    return !number || add_number(parent, name, number);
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

static bool add_shard(cJSON *list, const shard_state *shard)
{
    cJSON *object = cJSON_CreateObject();

    if (!add(list, NULL, object) || !add_number(object, "index", shard->index))
        return false;
    if (shard->done)
        return add(object, "done", cJSON_CreateTrue()) &&
               (!shard->counted || add_number(object, "samples", shard->samples));

    const cursor_head head = cursor_head_of(shard->cursor.data);
    return add_number(object, "batches", shard->batches) && add_number(object, "offset", head.offset) &&
           add_unless_zero(object, "part", head.part) && add_unless_zero(object, "within", head.within) &&
           add_unless_zero(object, "emitted", head.emitted) &&
           (!shard->tail_reached || add_number(object, "taken", shard->taken)) &&
           (!head.told ||
            add_hex(object, "cursor", shard->cursor.data + sizeof head, shard->cursor.size - sizeof head));
}

static bool add_steps(cJSON *root, const state *s)
{
    return (!s->level || add(root, "level", cJSON_CreateTrue())) && add_unless_zero(root, "dealt_for", s->dealt_for) &&
           add_number(root, "step", s->step) && (s->steps == RF_UNKNOWN || add_number(root, "steps", s->steps)) &&
           (s->step_ranks == s->world_size || add_number(root, "step_ranks", s->step_ranks));
}

static bool add_shards(cJSON *root, const state *s)
{
    cJSON *list = add_number(root, "shard_count", s->all_shards) ? cJSON_AddArrayToObject(root, "shards") : NULL;

    for (size_t i = 0; list && i < s->shard_count; i++)
        if (!add_shard(list, &s->shards[i]))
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

char *rfi_state_print(const state *s, rf_error *error)
{
    cJSON *root = cJSON_CreateObject();
    const bool built = add(root, "format", cJSON_CreateString("ringfeed-state")) &&
                       add(root, "version", cJSON_CreateNumber(STATE_VERSION)) && add_identity(root, &s->identity) &&
                       add_number(root, "rank", s->rank) && add_number(root, "world_size", s->world_size) &&
                       add_number(root, "batch_size", s->batch_size) && add_number(root, "epoch", s->epoch) &&
                       add_number(root, "skipped", s->skipped) &&
                       (s->all_shards ? add_steps(root, s) && add_shards(root, s) : add_position(root, s));
    char *printed = built ? cJSON_PrintUnformatted(root) : NULL;

    /* Copied because the program may have given cJSON an allocator that free() does not match. */
    char *text = printed ? strdup(printed) : NULL;
    if (!text)
        rfi_error_no_memory(error);
    cJSON_free(printed);
    cJSON_Delete(root);
    return text;
}
