/* Finds the samples that follow those of a request: from the shuffle, or from what a sampler has drawn. */
#include "plan/keys.h"
#include "plan/ranks.h"
#include "pool/server.h"

typedef struct {
    const server *server;
    const request *request;
    const uint64_t *indices; /* the request's */
    uint64_t number;         /* of its first sample */
} request_order;

/* Up to `count` of the rank's positions from `position` on, as indices. */
static size_t walk_epoch(const server *s, const shuffle *order, uint64_t position, size_t count, uint64_t *indices)
{
    const uint64_t length = s->context->source->info.length, stride = (uint64_t)s->settings->world_size;

    count = min_u64(count, share_of(length, position, stride));
    for (size_t i = 0; i < count; i++)
        indices[i] = position + i * stride;
    if (s->settings->shuffle)
        rfi_shuffle_each(order, indices, count);
    return count;
}

static size_t planned_indices(const void *context, uint64_t first, size_t count, uint64_t *indices)
{
    const request_order *o = context;
    const server *s = o->server;
    const settings *set = s->settings;
    const uint64_t length = s->context->source->info.length, stride = (uint64_t)set->world_size;
    const uint64_t position = o->request->fetch.position, epoch = o->request->fetch.epoch;
    const uint64_t passed = first - o->number, left = share_of(length, position, stride);
    size_t found = 0;

    if (passed < left)
        found = walk_epoch(s, &s->order, position + passed * stride, count, indices);
    if (found == count || epoch + 1 >= set->epochs)
        return found;

    shuffle next;
    if (set->shuffle)
        rfi_shuffle_init(&next, length, epoch_key(set->seed, epoch + 1, KEY_ORDER));

    const uint64_t start = (uint64_t)set->rank + (passed + found - left) * stride;
    return found + walk_epoch(s, &next, start, count - found, indices + found);
}

static size_t drawn_indices(const void *context, uint64_t first, size_t count, uint64_t *indices)
{
    const request_order *o = context;
    control_block *control = o->server->context->control;
    const uint64_t passed = first - o->number, own = o->request->fetch.rows;

    if (passed < own) {
        count = min_u64(count, own - passed);
        memcpy(indices, o->indices + passed, count * sizeof *indices);
        return count;
    }

    const uint64_t known = word_get(&control->lookahead.drawn) - first;
    const word *drawn = rfi_control_drawn_indices(control);
    count = known <= DRAWN_INDICES ? min_u64(count, known) : 0;
    for (size_t i = 0; i < count; i++)
        indices[i] = word_get(&drawn[(first + i) % DRAWN_INDICES]);
    return count;
}

void rfi_server_read_ahead(server *s, const request *t, const uint64_t *indices)
{
    const uint64_t length = s->context->source->info.length, stride = (uint64_t)s->settings->world_size;
    const uint64_t an_epoch = share_of(length, t->fetch.position % stride, stride);
    request_order own = {s, t, indices, t->fetch.epoch * an_epoch + t->fetch.position / stride};
    sample_order order = {planned_indices, &own, &s->context->control->lookahead.hinted, .shared = true};

    if (t->kind == REQUEST_LIST) {
        own.number = t->fetch.number;
        order.indices = drawn_indices;
    }
    rfi_read_ahead(s->reader, &order, own.number, t->fetch.rows);
}
