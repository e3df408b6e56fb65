#include "pool/control_block.h"

#include <stdlib.h>

#include <xxhash.h>

#include "base/error.h"
#include "base/hash.h"

_Static_assert(RF_MAX_WORKERS <= 1 << OWNER_BITS, "a slot's word can name any worker");

static size_t rings_offset(const settings *s)
{
    return sizeof(control_block) + s->most_workers * sizeof(worker_record);
}

static size_t times_offset(const settings *s)
{
    return rings_offset(s) + (s->shared_slots + (size_t)s->addressed * s->addressed_slots) * sizeof(slot);
}

static size_t drawn_offset(const settings *s)
{
    return times_offset(s) + align_up(s->stages * sizeof(word), CACHE_LINE);
}

size_t rfi_control_size(const settings *s)
{
    return drawn_offset(s) + (s->keeps_drawn ? DRAWN_INDICES * sizeof(word) : 0);
}

word *rfi_control_drawn_indices(control_block *b)
{
    return (word *)((unsigned char *)b + drawn_offset(&b->settings));
}

word *rfi_control_stage_times(control_block *b)
{
    return (word *)((unsigned char *)b + times_offset(&b->settings));
}

ring rfi_control_ring(control_block *b, unsigned queue)
{
    const settings *s = &b->settings;
    slot *slots = (slot *)((unsigned char *)b + rings_offset(s));

    if (queue == SHARED_QUEUE)
        return (ring){slots, s->shared_slots - 1};
    return (ring){slots + s->shared_slots + (size_t)(queue - 1) * s->addressed_slots, s->addressed_slots - 1};
}

static uint64_t hash_text(uint64_t key, const char *text)
{
    return XXH3_64bits_withSeed(text, strlen(text), key);
}

rf_status rfi_source_signature(const rf_source *source, uint64_t *signature, rf_error *error)
{
    uint64_t key = hash_pair(hash_pair(source->info.length, source->info.iterable), source_parts(source));

    key = hash_pair(key, 8U * source->carries + 4U * source->info.replayable + 2U * source->info.seekable +
                             source_makes_batches(source));
    key = hash_text(hash_pair(key, source->info.max_shards), source->info.fingerprint);
    for (; source; source = source->inner) {
        char *fields = rfi_schema_text(&source->schema);
        if (!fields)
            return rfi_error_no_memory(error);
        key = hash_text(key, fields);
        free(fields);
        for (const rf_field *f = source->info.fields; f < source->info.fields + source->info.field_count; f++)
            key = hash_pair(key, 2U * f->nullable + f->padded);
    }
    *signature = key;
    return RF_OK;
}

uint64_t rfi_worker_cpu(const worker_record *record)
{
    const uint64_t past = word_get(&record->past_cpu);
    const pid_t pid = (pid_t)word_get(&record->pid);
    clockid_t clock;

    return past + (pid && clock_getcpuclockid(pid, &clock) == 0 ? clock_read(clock) : 0);
}
