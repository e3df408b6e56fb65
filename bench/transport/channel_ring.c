/* A loader as a channel. A round is an epoch, and `within_epoch` keeps it from being fetched before it is asked for. */
#include <stdlib.h>

#include "../rig/consumer.h"
#include "../rig/timing.h"
#include "channel.h"
#include "cli/common/console.h"

typedef struct {
    channel base;
    rf_loader *loader;
    rf_batch *leader, *follower;
} ring;

static rf_status make_message(void *context, uint64_t index, rf_sample *sample)
{
    const channel *c = context;
    void *data = c->spec.leader_bytes ? rf_sample_resize(sample, 0, message_size(c, index)) : rf_sample_data(sample, 0);

    if (!data)
        return RF_ERR_MEMORY;
    message_write(c, rf_sample_epoch(sample), index, data);
    return RF_OK;
}

static void hear_stop(void *context)
{
    *((channel *)context)->heard = now();
}

static channel *open_ring(const channel *base)
{
    static const rf_wait waits[] = {[VIA_SPIN] = RF_WAIT_SPIN, [VIA_AUTO] = RF_WAIT_AUTO, [VIA_BLOCK] = RF_WAIT_BLOCK};
    const channel_spec *spec = &base->spec;
    ring *r = allocated(malloc(sizeof *r));
    const rf_field field = {.name = "data",
                            .dtype = RF_UINT8,
                            .ndim = 1,
                            .shape = {spec->leader_bytes ? RF_VARIABLE : (int64_t)spec->bytes}};
    const rf_map_spec map = {.size = sizeof map,
                             .fields = &field,
                             .field_count = 1,
                             .context = r,
                             .length = spec->count,
                             .get = make_message,
                             .worker_close = hear_stop};
    rf_error error;
    rf_source *source = rf_source_from_map(&map, &error);

    if (!source)
        fail("%s", error.message);
    *r = (ring){.base = *base};
    r->loader = open_loader(source, (rf_options){.workers = spec->workers,
                                                 .wait = waits[spec->via],
                                                 .epoch = 1,
                                                 .within_epoch = true,
                                                 .unordered = spec->leader_bytes > 0});
    rf_source_close(source);
    return &r->base;
}

/* The request goes out in the first call for a batch. */
static void ask(channel *c)
{
    (void)c;
}

static uint64_t receive(channel *c)
{
    ring *r = (ring *)c;
    rf_batch *batch = next_batch(r->loader);

    if (!batch)
        fail("a round ended early");

    const uint64_t index = c->spec.count == 1 ? 0 : rf_batch_ids(batch)[0];
    message_read(c, index, rf_batch_data(batch, 0));
    if (c->spec.leader_bytes)
        *(index == 0 ? &r->leader : &r->follower) = batch;
    else
        rf_batch_release(batch);
    return index;
}

/* The buffer released last is used first, so in this order the next leader gets the one that is already large. */
static void settle(channel *c)
{
    ring *r = (ring *)c;

    if (next_batch(r->loader))
        fail("a round had a message too many");
    rf_batch_release(r->follower);
    rf_batch_release(r->leader);
}

static void close_ring(channel *c)
{
    rf_loader_close(((ring *)c)->loader);
}

const channel_style ring_channel = {open_ring, ask, receive, settle, close_ring};
