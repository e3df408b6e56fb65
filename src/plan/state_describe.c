/* What can be told of a state without a loader. */
#include <xxhash.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/number.h"
#include "base/sized.h"
#include "plan/state.h"

ASSERT_ENDS_WITH(rf_state_info, reserved);

bool rfi_state_is_at_start(const state *s)
{
    for (size_t i = 0; i < s->shard_count; i++)
        if (!shard_state_is_fresh(&s->shards[i], s->place.pass))
            return false;
    return s->position == 0 && s->place.step == 0 && s->first_step == 0;
}

bool rfi_state_carries_are_alike(const state *s)
{
    if (s->plan.shards)
        return s->carriers == 0;
    for (size_t i = 1; i < s->carry_count; i++) {
        const bytes *first = &s->carries->bytes, *other = &s->carries[i].bytes;

        if (other->size != first->size || (first->size && memcmp(other->data, first->data, first->size) != 0))
            return false;
    }
    return s->carry_count == s->carriers;
}

static uint64_t hash_on(uint64_t digest, const void *data, size_t size)
{
    return XXH3_64bits_withSeed(data, size, digest);
}

/* Where a shard's blocks end depends on timing, so its cursor counts only where each block is an opaque batch. */
uint64_t rfi_state_digest(const state *s)
{
    const bool opaque = !s->identity.text[SAME_FIELDS][0];
    const uint64_t place[] = {s->epoch,      s->rank,       s->world_size,  s->batch_size,  s->position,
                              s->place.step, s->place.pass, s->place.epoch, s->plan.shards, s->plan.ranks};
    uint64_t digest = hash_on(0, place, sizeof place);

    for (int item = 0; item < SAME_COUNT; item++)
        digest = hash_on(digest, s->identity.text[item], strlen(s->identity.text[item]));
    digest = hash_on(digest, s->missing, s->missing_count * sizeof *s->missing);
    digest = hash_on(digest, s->plan.divisions, s->plan.count * sizeof *s->plan.divisions);
    if (s->plan.weights)
        digest = hash_pair(hash_pair(digest, s->plan.weights), s->plan.earlier_weights);
    for (size_t i = 0; i < s->shard_count; i++) {
        const shard_state *shard = &s->shards[i];

        digest = opaque ? hash_on(digest, shard->cursor.data, shard->cursor.size)
                        : hash_on(digest, &shard->records, sizeof shard->records);
    }
    for (size_t i = 0; i < s->carry_count; i++)
        digest = hash_on(digest, s->carries[i].bytes.data, s->carries[i].bytes.size);
    return digest;
}

static uint64_t steps_delivered(const state *s)
{
    if (s->plan.shards)
        return max_u64(s->place.epoch == s->epoch ? s->place.step : 0, s->first_step);

    const uint64_t steps = divide_up(divide_up(s->position, max_u64(s->batch_size, 1)), s->world_size);
    return steps - min_u64(steps, s->missing_count);
}

static rf_state_info info_of(const state *s)
{
    return (rf_state_info){.size = sizeof(rf_state_info),
                           .epoch = s->epoch,
                           .step = steps_delivered(s),
                           .position = s->missing_count ? s->missing[0] : s->position,
                           .batch_size = s->batch_size,
                           .shards = s->plan.shards,
                           .carriers = rfi_state_carries_are_alike(s) ? 0 : s->carriers,
                           .digest = rfi_state_digest(s),
                           .rank = (int)s->rank,
                           .world_size = (int)s->world_size,
                           .at_start = rfi_state_is_at_start(s),
                           .whole = state_has_all_shards(s) && s->carry_count == s->carriers,
                           .in_step = s->level || !s->plan.shards};
}

rf_status rf_state_describe(const char *text, rf_state_info *info, rf_error *error)
{
    state s;

    if (!text)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the state is NULL");

    rf_status status = rfi_state_parse(&s, text, error);
    if (status == RF_OK) {
        const rf_state_info found = info_of(&s);
        status = rfi_sized_write(info, &found, sizeof found, "rf_state_info", error);
    }
    rfi_state_free(&s);
    return status;
}
