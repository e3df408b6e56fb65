#include "consumer/carry.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "plan/ranks.h"

static uint64_t index_of(const rf_options *o, size_t carrier)
{
    return (uint64_t)o->rank + carrier * (uint64_t)o->world_size;
}

static int compare_index(const void *index, const void *saved)
{
    return compare_u64(index, &((const carry *)saved)->index);
}

static rf_status find_saved(const state *saved, uint64_t index, uint64_t total, const carry **found, rf_error *error)
{
    *found = saved->carries;
    if (rfi_state_carries_are_alike(saved))
        return RF_OK;
    *found = bsearch(&index, saved->carries, saved->carry_count, sizeof **found, compare_index);
    if (*found && saved->carriers == total)
        return RF_OK;
    if (saved->carry_count < saved->carriers)
        return rfi_error_other_ranks(error,
                                     "the state is that of rank %" PRIu64 " of %" PRIu64
                                     ", and lacks what the others' copies of the source carry; give each rank its own",
                                     saved->rank, saved->world_size);
    return rf_error_set(error, RF_ERR_STATE,
                        "the state has what %" PRIu64 " copies of the source carry, which cannot be shared out among "
                        "%" PRIu64 "; resume with as many shards, or workers of a map-style source, over all ranks",
                        saved->carriers, total);
}

rf_status rfi_carriers_open(carriers *c, const rf_options *options, uint64_t total, const state *saved, rf_error *error)
{
    const size_t count = share_of(total, (uint64_t)options->rank, (uint64_t)options->world_size);

    c->own = calloc(count + 1, sizeof *c->own);
    if (!c->own)
        return rfi_error_no_memory(error);
    c->count = count;
    c->total = total;
    for (size_t i = 0; saved && saved->carry_count && i < count; i++) {
        const carry *found;

        RETURN_ON_ERROR(find_saved(saved, index_of(options, i), total, &found, error));
        if (!rfi_bytes_assign(&c->own[i], found->bytes.data, found->bytes.size))
            return rfi_error_no_memory(error);
    }
    return RF_OK;
}

void rfi_carriers_free(carriers *c)
{
    for (size_t i = 0; i < c->count; i++)
        rfi_bytes_free(&c->own[i]);
    free(c->own);
}

rf_status rfi_carriers_save(const carriers *c, const rf_options *options, state *s, rf_error *error)
{
    size_t size = 0;

    for (size_t i = 0; i < c->count; i++)
        size += c->own[i].size;
    if (!size)
        return RF_OK;
    s->carriers = c->total;
    s->carries = calloc(c->count, sizeof *s->carries);
    if (!s->carries)
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < c->count; i++) {
        carry *copy = &s->carries[s->carry_count++];

        copy->index = index_of(options, i);
        if (!rfi_bytes_assign(&copy->bytes, c->own[i].data, c->own[i].size))
            return rfi_error_no_memory(error);
    }
    return RF_OK;
}

rf_status rfi_carriers_restore(const carriers *c, size_t carrier, job *j, rf_error *error)
{
    j->request.restores = true;
    return rfi_carry_write(&j->batch->buffer.store, c->own[carrier].data, c->own[carrier].size, error);
}

rf_status rfi_carriers_reserve(carriers *c, size_t carrier, rf_batch *batch, rf_error *error)
{
    size_t size;

    rfi_carry_read(&batch->buffer.store, &size);
    return rfi_bytes_reserve(&c->own[carrier], size) ? RF_OK : rfi_error_no_memory(error);
}

rf_status rfi_carriers_keep(carriers *c, size_t carrier, rf_batch *batch, rf_error *error)
{
    size_t size;
    const void *data = rfi_carry_read(&batch->buffer.store, &size);

    return rfi_bytes_assign(&c->own[carrier], data, size) ? RF_OK : rfi_error_no_memory(error);
}
