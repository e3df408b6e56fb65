#include "graph/input.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/number.h"
#include "graph/nested.h"
#include "plan/keys.h"

/* Each piece costs an opening, and their count bounds the ranks. Saved states and splits depend on it. */
enum { MOST_PIECES = 128 };

/* A cursor is the version and the step, and then for each input these words and the cursor of its stream. */
enum { CURSOR_VERSION = 1 };
enum { PASS, TAKEN, DRY_PASSES, ENDED, STREAM_SIZE, INPUT_WORDS };

uint64_t rfi_member_pieces(const member *m)
{
    if (!m->info->iterable)
        return clamp_u64(m->info->length, 1, MOST_PIECES);
    return m->info->parts ? m->info->max_shards : min_u64(m->info->max_shards, MOST_PIECES);
}

static uint64_t run_begin(uint64_t length, uint64_t count, uint64_t index)
{
    return (uint64_t)(__extension__(unsigned __int128) length * index / count);
}

uint64_t rfi_member_piece_length(const member *m, uint64_t piece)
{
    const rf_source_info *info = m->info;
    const uint64_t pieces = rfi_member_pieces(m);

    if (!info->iterable)
        return run_begin(info->length, pieces, piece + 1) - run_begin(info->length, pieces, piece);
    if (pieces == 1)
        return info->length;
    return info->part_lengths && pieces == info->parts ? info->part_lengths[piece] : RF_UNKNOWN;
}

input_set *rfi_inputs_new(combiner *w, const rf_shard *shard, size_t count, rf_error *error)
{
    input_set *set = calloc(1, sizeof *set + count * sizeof *set->inputs);

    if (!set) {
        rfi_error_no_memory(error);
        return NULL;
    }
    set->worker = w;
    set->count = count;
    for (size_t i = 0; i < count; i++)
        set->inputs[i] = (member_input){.member = i, .share = *shard};
    return set;
}

/* After a dry pass the parts stay in their order, so that as many passes as there are shards try them all. */
static rf_shard share_of_pass(const member_input *f)
{
    rf_shard share = f->share;

    share.index = (share.index + f->pass) % share.count;
    share.shuffle &= f->dry_passes == 0;
    if (f->pass)
        share.seed = hash_pair(share.seed, f->pass);
    return share;
}

static rf_status open_input(input_set *set, member_input *f, const void *cursor, size_t size, rf_error *error)
{
    const rf_source_info *info = set->worker->of->members[f->member].info;
    const rf_shard share = share_of_pass(f);

    if (info->iterable) {
        f->stream = rfi_iterator_open_shuffled(set->worker->readers[f->member], &share, f->window_samples,
                                               f->window_bytes, cursor, size, error);
        f->open = f->stream != NULL;
        return f->open ? RF_OK : error->status;
    }
    f->first = run_begin(info->length, share.count, share.index);
    f->length = run_begin(info->length, share.count, share.index + 1) - f->first;
    rfi_shuffle_init(&f->order, share.shuffle ? info->length : 0, epoch_key(share.seed, share.epoch, KEY_ORDER));
    f->open = true;
    return RF_OK;
}

static rf_status ensure_open(input_set *set, member_input *f, rf_sample *outer)
{
    rf_error error;

    if (f->open || open_input(set, f, NULL, 0, &error) == RF_OK)
        return RF_OK;
    return rf_sample_fail(outer, error.status, "%s", error.message);
}

/* Moves on by one. That gives a stream's sample, or else an index. */
static rf_status advance(input_set *set, member_input *f, rf_sample *outer, const rf_sample **sample, uint64_t *index)
{
    rf_status status = ensure_open(set, f, outer);

    if (status != RF_OK)
        return status;
    if (f->stream)
        status = rf_iterator_next(f->stream, outer, sample);
    else if (f->taken >= f->length)
        status = RF_END;
    else
        *index = f->order.size ? rfi_shuffle_at(&f->order, f->first + f->taken) : f->first + f->taken;
    f->taken += status == RF_OK || status == RF_ERR_SAMPLE;
    return status;
}

rf_status rfi_input_next(input_set *set, member_input *f, rf_sample *rows, size_t row)
{
    const rf_sample *sample = NULL;
    uint64_t index = 0;
    rf_status status = advance(set, f, rows, &sample, &index);

    if (status != RF_OK)
        return status;
    if (!sample)
        return rfi_combiner_fill(set->worker, f->member, &index, 1, rows, row);
    status = rf_sample_select(rows, row);
    return status == RF_OK ? rfi_member_copy(&set->worker->of->members[f->member], sample, rows) : status;
}

rf_status rfi_input_skip(input_set *set, member_input *f, rf_sample *outer)
{
    const rf_sample *sample;
    uint64_t index;
    const rf_status status = advance(set, f, outer, &sample, &index);

    return status == RF_ERR_SAMPLE ? RF_OK : status;
}

void rfi_input_restart(member_input *f)
{
    rf_iterator_close(f->stream);
    f->stream = NULL;
    f->open = false;
    f->dry_passes = f->taken ? 0 : f->dry_passes + 1;
    f->taken = 0;
    f->pass++;
}

static void close_inputs(void *iterator)
{
    input_set *set = iterator;

    for (size_t i = 0; i < set->count; i++)
        rf_iterator_close(set->inputs[i].stream);
    rfi_bytes_free(&set->cursor);
    free(set);
}

static rf_status tell(void *iterator, const void **cursor, size_t *size, rf_error *error)
{
    input_set *set = iterator;
    const uint64_t head[] = {htole64(CURSOR_VERSION), htole64(set->step)};
    bool room = rfi_bytes_assign(&set->cursor, head, sizeof head);

    for (const member_input *f = set->inputs; room && f < set->inputs + set->count; f++) {
        const void *inner = NULL;
        size_t inner_size = 0;
        if (f->stream && rf_iterator_tell(f->stream, &inner, &inner_size, error) != RF_OK)
            return error->status;

        const uint64_t words[INPUT_WORDS] = {htole64(f->pass), htole64(f->taken), htole64(f->dry_passes),
                                             htole64(f->ended), htole64(inner_size)};
        room = rfi_bytes_append(&set->cursor, words, sizeof words) && rfi_bytes_append(&set->cursor, inner, inner_size);
    }
    *cursor = set->cursor.data;
    *size = set->cursor.size;
    return room ? RF_OK : rfi_error_no_memory(error);
}

/* What is left of a cursor. */
typedef struct {
    const unsigned char *at;
    size_t size;
} rest;

static const void *take_bytes(rest *r, size_t size)
{
    if (size > r->size)
        return NULL;
    r->at += size;
    r->size -= size;
    return r->at - size;
}

static bool take_words(rest *r, uint64_t *words, size_t count)
{
    const void *from = take_bytes(r, count * sizeof *words);

    if (from)
        memcpy(words, from, count * sizeof *words);
    for (size_t i = 0; from && i < count; i++)
        words[i] = le64toh(words[i]);
    return from != NULL;
}

static rf_status seek(void *iterator, const void *cursor, size_t size, rf_error *error)
{
    input_set *set = iterator;
    rest r = {cursor, size};
    uint64_t head[2] = {0}, words[INPUT_WORDS];
    bool fits = take_words(&r, head, 2) && head[0] == CURSOR_VERSION;

    set->step = head[1];
    for (member_input *f = set->inputs; fits && f < set->inputs + set->count; f++) {
        const void *inner = take_words(&r, words, INPUT_WORDS) ? take_bytes(&r, words[STREAM_SIZE]) : NULL;
        if (!(fits = inner != NULL))
            break;
        f->pass = words[PASS];
        f->taken = words[TAKEN];
        f->dry_passes = words[DRY_PASSES];
        f->ended = words[ENDED];
        if (words[STREAM_SIZE] && open_input(set, f, inner, words[STREAM_SIZE], error) != RF_OK)
            return error->status;
    }
    if (!fits || r.size)
        return rf_error_set(error, RF_ERR_STATE, "the saved place is not one in this combination of sources");
    return RF_OK;
}

rf_iterable_spec rfi_inputs_spec(rf_iterable_spec spec)
{
    spec.tell = tell;
    spec.seek = seek;
    spec.close = close_inputs;
    return spec;
}
