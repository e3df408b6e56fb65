/* Release 0.1 had no plan in its state. This writes down the one that it followed. */
#include "migrate/state_v1.h"

#include <string.h>
#include <xxhash.h>

#include "base/error.h"
#include "base/number.h"
#include "graph/deferred.h"
#include "graph/mix.h"
#include "graph/mix_cursor.h"
#include "plan/cursor.h"

/* Its defaults for a window, and what a mix's members had between them and at least. */
enum { WINDOW_RECORDS = 4096 };
#define WINDOW_BYTES (16 * MIB)
#define LEAST_MEMBER_BYTES MIB

/* A wrapper's window held its members' finished samples, and counted their values alone. */
static size_t row_overhead(const rf_source *source)
{
    if (!source->base->defers)
        return 0;

    const combination *c = source->base->combination;
    const bool side_by_side = strcmp(c->verb, "zip") == 0;
    size_t overhead = 0;
    for (size_t i = 0; i < (side_by_side ? c->count : 1); i++)
        overhead += rfi_deferred_overhead(&c->members[i]);
    return overhead;
}

static division division_of(const rf_source *source, uint64_t shards, uint64_t records, uint64_t size)
{
    division how = division_plain(shards);

    how.eager = true;
    if (!records || !size || !source->info.iterable)
        return how;
    how.window_records =
        clamp_u64(size / source_untransformed(source)->schema.row_bytes, 1, min_u64(records, INT32_MAX));
    how.window_bytes = size;
    how.row_overhead = row_overhead(source);
    return how;
}

static uint64_t number_in(const identity *id, identity_item item)
{
    return strtoull(id->text[item], NULL, 10);
}

static rf_status write_plan(state *saved, const rf_source *source, rf_error *error)
{
    const combination *mix = source_mix(source);
    const identity *id = &saved->identity;
    const bool shuffled = strcmp(id->text[SAME_ORDER], "shuffled") == 0;
    stream_plan *plan = &saved->plan;

    if (plan->ranks && !source->info.part_lengths)
        return rf_error_set(error, RF_ERR_STATE, "the state is damaged: \"dealt_for\" needs the lengths of the parts");
    plan->divisions = calloc(mix ? 1 + mix->count : 1, sizeof *plan->divisions);
    if (!plan->divisions)
        return rfi_error_no_memory(error);

    division *how = &plan->divisions[plan->count++];
    *how = division_of(source, plan->shards, number_in(id, SAME_SHUFFLE_WINDOW), number_in(id, SAME_SHUFFLE_BYTES));
    if (plan->ranks) {
        how->deal = DEAL_BY_LENGTH;
        how->sizes = XXH3_64bits(source->info.part_lengths, source->info.parts * sizeof(uint64_t));
    }
    plan->ranks = max_u64(plan->ranks, 1);
    for (size_t i = 0; mix && i < mix->count; i++) {
        const mix_params *params = mix->params;
        const uint64_t records = params->window ? params->window : WINDOW_RECORDS;
        const uint64_t size = max_u64(WINDOW_BYTES / mix->count, LEAST_MEMBER_BYTES);

        plan->divisions[plan->count++] =
            division_of(mix->members[i].source, plan->shards, shuffled ? records : 0, size);
    }
    return RF_OK;
}

static void adopt(identity *id, const identity *own, identity_item item)
{
    rfi_identity_set(id, item, own->text[item]);
}

/* An option that is not given now stands for what was then its default. */
static void adopt_default(identity *id, const identity *own, identity_item item, uint64_t usual)
{
    if (!own->text[item][0] && number_in(id, item) == usual)
        adopt(id, own, item);
}

static void rewrite_identity(identity *id, const rf_source *source, const identity *own)
{
    adopt(id, own, SAME_SHUFFLE_MEMORY);
    adopt_default(id, own, SAME_SHUFFLE_WINDOW, WINDOW_RECORDS);
    adopt_default(id, own, SAME_SHUFFLE_BYTES, WINDOW_BYTES);
    if (!own->text[SAME_BATCH_SIZE][0])
        adopt(id, own, SAME_BATCH_SIZE);

    /* A mix made its own batches, and so had no use for these options. */
    if (source_mix(source)) {
        adopt(id, own, SAME_KEEP_TAILS);
        adopt(id, own, SAME_SHUFFLE_WINDOW);
        adopt(id, own, SAME_SHUFFLE_BYTES);
    }
}

/* The weights that followed the entries, if any did, chose the rows that were delivered after the cursor. */
static rf_status rewrite_weights(word_reader *r, size_t count, bytes *cursor, rf_error *error)
{
    keyed_weight *weights = calloc(count + 1, sizeof *weights);
    mix_history history = {0};
    size_t given = 0;

    if (!weights)
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < count; i++) {
        weights[given].key = i;
        given += words_take(r, &weights[given].weight, sizeof(double)) && weights[given].weight > 0;
    }

    rf_status status = RF_OK;
    if (given && !rfi_history_add(&history, 0, weights, given))
        status = rfi_error_no_memory(error);
    if (given && status == RF_OK)
        status = rfi_history_attach(&history, cursor, error);
    rfi_history_free(&history);
    free(weights);
    return status;
}

/* A mix's cursor was that of rfi_members_tell(), and then the weights. */
static rf_status rewrite_mix_cursor(const bytes *old, size_t count, bytes *cursor, rf_error *error)
{
    word_reader r = {old->data + sizeof(cursor_head), old->size - sizeof(cursor_head)};
    members_head head;

    if (!words_take(&r, &head, sizeof head) || head.version != 1)
        return rfi_members_refuse_cursor(error);

    const mix_place place = {MIX_CURSOR_VERSION, head.step, head.step};
    if (!rfi_bytes_assign(cursor, old->data, sizeof(cursor_head)) || !words_put(cursor, &place, sizeof place))
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < count; i++) {
        mix_entry entry = {.key = i};
        const void *inner = member_words_take(&r, &entry.place);

        if (!inner)
            return rfi_members_refuse_cursor(error);
        if (!mix_entry_put(cursor, &entry, inner))
            return rfi_error_no_memory(error);
    }
    if (r.size && r.size != count * sizeof(double))
        return rfi_members_refuse_cursor(error);
    return rewrite_weights(&r, count, cursor, error);
}

static rf_status rewrite_mix_shard(shard_state *shard, const combination *mix, rf_error *error)
{
    bytes old = shard->cursor;

    shard->cursor = (bytes){0};

    const rf_status status = rewrite_mix_cursor(&old, mix->count, &shard->cursor, error);
    rfi_bytes_free(&old);
    return status;
}

rf_status rfi_migrate_state_v1(state *saved, const rf_source *source, const identity *own, rf_error *error)
{
    RETURN_ON_ERROR(write_plan(saved, source, error));
    rewrite_identity(&saved->identity, source, own);
    for (shard_state *shard = saved->shards; shard < saved->shards + saved->shard_count; shard++) {
        const cursor_head head = cursor_head_of(shard->cursor.data);

        if (head.pass == saved->place.pass)
            shard->records = head.offset + head.emitted + shard->rows;
        if (source_mix(source) && head.told)
            RETURN_ON_ERROR(rewrite_mix_shard(shard, source_mix(source), error));
    }
    return RF_OK;
}

void rfi_migrate_fields_v1(identity *saved, const identity *own)
{
    const char *before = saved->text[SAME_FIELDS];
    const char *now = own->text[SAME_FIELDS];

    if (strncmp(now, before, strlen(before)) == 0 && strcmp(now + strlen(before), ",__place__:bytes") == 0)
        adopt(saved, own, SAME_FIELDS);
}
