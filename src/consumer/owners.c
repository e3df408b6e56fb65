/* Which worker reads which shard, as their number changes. */
#include "consumer/stream_feed.h"
#include "plan/ranks.h"

void rfi_owners_keep(rf_loader *loader, stream_feed *f)
{
    unsigned needed = loader->workers;

    for (const shard *s = f->shards; s < f->shards + f->assembler.count; s++)
        if ((s->open || s->pending) && s->owner >= needed)
            needed = s->owner + 1;
    f->retiring = needed > loader->workers;
    rfi_dispatch_want(&loader->dispatch, needed);
}

/* A shard that changes hands reads its window again, so as few do as will even out the workers. */
static void deal_few(assembler *a, unsigned workers)
{
    unsigned loads[RF_MAX_WORKERS] = {0};
    unsigned lightest = 0;

    for (shard *s = a->shards; s < a->shards + a->count; s++) {
        if (s->open && s->owner < workers && loads[s->owner] < share_of(a->count, s->owner, workers))
            loads[s->next_owner = s->owner]++;
        else
            s->next_owner = workers;
    }
    for (shard *s = a->shards; s < a->shards + a->count; s++) {
        if (s->next_owner < workers)
            continue;
        while (loads[lightest] == share_of(a->count, lightest, workers))
            lightest = (lightest + 1) % workers;
        s->next_owner = lightest;
        loads[lightest]++;
        lightest = (lightest + 1) % workers;
    }
}

void rfi_owners_resize(rf_loader *loader, unsigned workers)
{
    stream_feed *f = loader->feed;
    assembler *a = &f->assembler;

    for (size_t i = 0; i < f->capacity; i++)
        f->shards[i].next_owner = f->shards[i].number % workers;
    if (a->rule == TURNS_BY_ROW && loader->options.shuffle)
        deal_few(a, workers);
    for (shard *s = a->shards; s < a->shards + a->count; s++)
        rfi_shard_hand_over(loader, s);
    a->stirred = true;
    rfi_owners_keep(loader, f);
}
