#include "graph/member_input.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/error.h"
#include "base/number.h"
#include "batch/sample.h"
#include "graph/deferred.h"
#include "graph/hints.h"
#include "graph/nested.h"
#include "plan/cursor.h"
#include "plan/keys.h"
#include "plan/ranks.h"

/* Each piece costs an opening, and their count bounds the ranks. Saved states and splits depend on it. */
enum { MOST_PIECES = 128 };

uint64_t rfi_member_pieces(const member *m)
{
    if (!m->info->iterable)
        return clamp_u64(m->info->length, 1, MOST_PIECES);
    return m->info->parts ? m->info->max_shards : min_u64(m->info->max_shards, MOST_PIECES);
}

bool rfi_member_can_slice(const member *m)
{
    const part_layout *layout = &m->source->base->layout;

    if (!m->info->iterable)
        return true;
    return layout->slice && !layout->slow_to_open && rfi_member_pieces(m) == m->info->parts;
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

uint64_t rfi_member_piece_bytes(const member *m, uint64_t piece)
{
    const rf_source *base = m->source->base;
    const uint64_t pieces = rfi_member_pieces(m);

    if (!m->info->iterable)
        return rfi_member_piece_length(m, piece) * (base->schema.row_bytes + base->schema.variable_count * KIB);
    if (base->layout.part_bytes && pieces == m->info->parts)
        return base->layout.part_bytes[piece];
    return base->stored_bytes ? base->stored_bytes / pieces : RF_UNKNOWN;
}

input_set *rfi_members_new(combiner *w, const rf_shard *shard, size_t count, rf_error *error)
{
    const shard_share *share = (const shard_share *)shard;
    input_set *set = calloc(1, sizeof *set + count * sizeof *set->inputs);

    if (!set) {
        rfi_error_no_memory(error);
        return NULL;
    }
    set->worker = w;
    set->ranks = share->ranks;
    set->eager = share->divisions->eager;
    set->count = count;
    for (size_t i = 0; i < count; i++)
        set->inputs[i] = (member_input){.member = i, .shard = *shard};
    return set;
}

void rfi_member_close(member_input *input)
{
    rf_iterator_close(input->stream);
    free(input->order);
    hint_cursor_close(&input->hints);
    input->stream = NULL;
    input->order = NULL;
    input->open = false;
    input->cursor.size = 0;
}

void rfi_members_close(void *iterator)
{
    input_set *set = iterator;

    for (member_input *input = set->inputs; input < set->inputs + set->count; input++) {
        rfi_member_close(input);
        rfi_bytes_free(&input->cursor);
        rfi_bytes_free(&input->hand);
    }
    rfi_bytes_free(&set->cursor);
    free(set->extra);
    free(set);
}

rf_status rfi_members_divide(input_set *set, const shard_share *share, rf_error *error)
{
    combiner *w = set->worker;

    if (!w->deals)
        w->deals = calloc(set->count, sizeof *w->deals);
    if (!w->deals)
        return rfi_error_no_memory(error);

    /* A loader may finish a resumed epoch under one plan, and go on under another. */
    const uint64_t plan =
        XXH3_64bits_withSeed(share->divisions, share->division_count * sizeof(division), share->ranks);
    if (plan != w->dealt_for)
        rfi_combiner_forget_deals(w);
    w->dealt_for = plan;

    const division *next = share->divisions + 1;
    for (size_t i = 0; i < set->count; i++) {
        set->inputs[i].trail = share->trail;
        set->inputs[i].division = next;
        set->inputs[i].division_count = w->of->members[i].source->base->divisions;
        next += set->inputs[i].division_count;
    }
    return RF_OK;
}

static const member *member_of(const input_set *set, const member_input *input)
{
    return &set->worker->of->members[input->member];
}

/* Whether it has every nth record of its parts, with a count that goes on from pass to pass. */
static bool counts_on(const member_input *input)
{
    return !input->rotates && input->division && input->division->groups < input->shard.count;
}

/*
 * Each pass reads the next shard along, so that one with nothing in it starves nobody. After a dry pass the parts stay
 * in their order, so that as many passes as there are shards try them all. Shards that count on need neither.
 */
static rf_shard shard_of_pass(const member_input *input)
{
    rf_shard shard = input->shard;

    if (input->pass)
        shard.seed = hash_pair(shard.seed, input->pass);
    if (counts_on(input) && input->division->groups == 1)
        return shard;
    shard.index = (shard.index + input->pass) % shard.count;
    shard.shuffle &= input->dry_passes == 0;
    return shard;
}

/* A worker makes a member's table once, for all of its shards. */
static const deal *deal_of(const input_set *set, const member_input *input)
{
    const division *how = input->division;
    deal *d = &set->worker->deals[input->member];

    if (d->groups)
        return d;
    if (rfi_division_deal(d, how, source_part_sizes(member_of(set, input)->source), input->shard.count, set->ranks))
        return d;
    rfi_deal_free(d);
    return NULL;
}

static bool deal_run(member_input *input, shard_share *share)
{
    if (!rfi_bytes_reserve(&input->hand, input->parts * sizeof(uint64_t)))
        return false;

    uint64_t *hand = (uint64_t *)input->hand.data;
    for (uint64_t i = 0; i < input->parts; i++)
        hand[i] = input->first_part + i;
    share->hand = hand;
    share->hand_size = input->parts;
    return true;
}

static rf_status open_stream(input_set *set, member_input *input, rf_error *error)
{
    const rf_source *base = member_of(set, input)->source->base;
    const rf_shard shard = shard_of_pass(input);
    const division *how = input->division;
    const deal *d = NULL;
    shard_share share;

    if (!how) {
        set->plain = division_plain(shard.count);
        set->plain.eager = set->eager;
        how = &set->plain;
    }
    if (division_has_table(how)) {
        d = deal_of(set, input);
        if (!d)
            return rfi_error_no_memory(error);
    }
    if (!rfi_share_init(&share, &shard, how, set->ranks, d, &input->hand))
        return rfi_error_no_memory(error);
    if (input->parts && !deal_run(input, &share))
        return rfi_error_no_memory(error);
    share.division_count = max_u64(input->division_count, 1);
    share.trail = input->trail;
    share.trail.era += input->pass;
    share.slice = input->slice;
    share.slices = input->slices;
    share.parks = source_can_park(base);

    const void *cursor = input->cursor.size ? input->cursor.data : NULL;
    input->stream =
        rfi_iterator_open_share(set->worker->readers[input->member], &share, cursor, input->cursor.size, error);
    return input->stream ? RF_OK : error->status;
}

/* The passes follow one another without a gap, so a shard's first position moves on by the length each time. */
static void stride_positions(member_input *input, uint64_t length)
{
    const uint64_t count = input->shard.count, before = (uint64_t)((wide_count)input->pass * length % count);

    input->first = (input->shard.index + (input->rotates ? input->pass : count - before)) % count;
    input->stride = count;
    input->length = share_of(length, input->first, count);
}

static void run_positions(member_input *input, const rf_shard *shard, uint64_t length)
{
    const uint64_t begin = run_begin(length, shard->count, shard->index);
    const uint64_t run = run_begin(length, shard->count, shard->index + 1) - begin;
    const uint64_t slices = max_u64(input->slices, 1);

    input->first = begin + run_begin(run, slices, input->slice);
    input->stride = 1;
    input->length = begin + run_begin(run, slices, input->slice + 1) - input->first;
}

static rf_status open_positions(member_input *input, uint64_t length, rf_error *error)
{
    const rf_shard shard = shard_of_pass(input);

    if (input->strided)
        stride_positions(input, length);
    else
        run_positions(input, &shard, length);
    if (!(input->strided ? input->shard.shuffle : shard.shuffle))
        return RF_OK;
    input->order = malloc(sizeof *input->order);
    if (!input->order)
        return rfi_error_no_memory(error);
    rfi_shuffle_init(input->order, length, epoch_key(shard.seed, shard.epoch, KEY_ORDER));
    return RF_OK;
}

rf_status rfi_member_open(input_set *set, member_input *input, rf_error *error)
{
    const rf_source_info *info = member_of(set, input)->info;

    if (input->open)
        return RF_OK;
    RETURN_ON_ERROR(info->iterable ? open_stream(set, input, error) : open_positions(input, info->length, error));
    input->open = true;
    return RF_OK;
}

static rf_status ensure_open(input_set *set, member_input *input, rf_sample *outer)
{
    rf_error error;

    if (input->open || rfi_member_open(set, input, &error) == RF_OK)
        return RF_OK;
    return rf_sample_set_error(outer, &error);
}

/* Up to `count` of an open input's indices, from the number `first` in its pass on. */
static size_t indices_of_pass(const member_input *input, uint64_t first, size_t count, uint64_t *indices)
{
    count = min_u64(count, input->length - min_u64(first, input->length));
    for (size_t i = 0; i < count; i++)
        indices[i] = input->first + (first + i) * input->stride;
    if (input->order)
        rfi_shuffle_each(input->order, indices, count);
    return count;
}

typedef struct {
    const member_input *input;
    uint64_t member_length;
} input_order;

/* A shard that has every nth position goes on with the next pass, or else with the next epoch. */
static size_t coming_indices(const void *context, uint64_t first, size_t count, uint64_t *indices)
{
    const input_order *o = context;
    const member_input *input = o->input;
    const size_t found = indices_of_pass(input, first, count, indices);

    if (found == count || !input->order || !input->strided)
        return found;

    member_input next = {.shard = input->shard, .division = input->division, .rotates = input->rotates};
    shuffle order;
    if (input->repeats)
        next.pass = input->pass + 1;
    else
        next.shard.epoch++;

    const rf_shard shard = shard_of_pass(&next);
    stride_positions(&next, o->member_length);
    rfi_shuffle_init(&order, o->member_length, epoch_key(shard.seed, shard.epoch, KEY_ORDER));
    next.order = &order;
    return found + indices_of_pass(&next, first + found - input->length, count - found, indices + found);
}

size_t rfi_member_indices(input_set *set, member_input *input, size_t count, uint64_t *indices)
{
    rf_reader *reader = set->worker->readers[input->member];
    const input_order order = {input, reader->source->info.length};

    count = indices_of_pass(input, input->taken, count, indices);
    if (count)
        reader_look_ahead(reader, &input->hints, coming_indices, &order, input->taken, count);
    input->taken += count;
    return count;
}

static rf_status write_by_index(input_set *set, member_input *input, uint64_t index, rf_sample *rows, size_t row)
{
    if (!set->worker->of->defers)
        return rfi_combiner_fill(set->worker, input->member, &index, 1, rows, row);
    RETURN_ON_ERROR(rf_sample_select(rows, row));
    if (!set->eager)
        return rfi_deferred_add_index(rows, input->member, index);

    const rf_sample *sample;
    RETURN_ON_ERROR(rf_reader_get(set->worker->readers[input->member], index, rows, &sample));
    return rfi_deferred_add_sample(rows, input->member, sample, true);
}

static rf_status next_by_index(input_set *set, member_input *input, rf_sample *rows, size_t row)
{
    const rf_reader *reader = set->worker->readers[input->member];
    uint64_t index;

    if (!rfi_member_indices(set, input, 1, &index))
        return RF_END;
    RETURN_ON_ERROR(write_by_index(set, input, index, rows, row));
    if (!reader->stamps)
        return RF_OK;
    return rfi_reader_stamp(reader, (record_address){.record = index}, rows->table, rows->row, rows->error);
}

static rf_status next_in_order(input_set *set, member_input *input, rf_sample *rows, size_t row)
{
    const bool defers = set->worker->of->defers;
    const rf_sample *sample;

    const rf_status status = (set->eager ? rf_iterator_next : rfi_iterator_next_raw)(input->stream, rows, &sample);
    input->taken += status == RF_OK || status == RF_ERR_SAMPLE;
    RETURN_ON_ERROR(status);
    RETURN_ON_ERROR(rf_sample_select(rows, row));
    RETURN_ON_ERROR(rfi_sample_copy_origins(rows, sample));
    if (defers)
        return rfi_deferred_add_sample(rows, input->member, sample, set->eager);
    return rfi_member_copy(member_of(set, input), sample, rows);
}

rf_status rfi_member_next(input_set *set, member_input *input, rf_sample *rows, size_t row)
{
    RETURN_ON_ERROR(ensure_open(set, input, rows));
    RETURN_ON_ERROR((input->stream ? next_in_order : next_by_index)(set, input, rows, row));
    if (input->pass)
        rfi_sample_stamp_origins(rows, input->pass, 0, 0);
    return RF_OK;
}

rf_status rfi_member_skip(input_set *set, member_input *input, rf_sample *outer)
{
    RETURN_ON_ERROR(ensure_open(set, input, outer));
    if (input->stream)
        RETURN_ON_ERROR(rfi_iterator_skip(input->stream, outer));
    else if (input->taken >= input->length)
        return RF_END;
    input->taken++;
    return RF_OK;
}

rf_status rfi_member_discard(input_set *set, member_input *input, rf_sample *outer)
{
    const rf_sample *sample;

    RETURN_ON_ERROR(ensure_open(set, input, outer));
    if (!input->stream)
        return rfi_member_skip(set, input, outer);

    const rf_status status = rfi_iterator_next_raw(input->stream, outer, &sample);
    if (status != RF_OK && status != RF_ERR_SAMPLE)
        return status;
    outer->error->status = RF_OK;
    input->taken++;
    return RF_OK;
}

rf_status rfi_member_restart(member_input *input, rf_error *error)
{
    /*
     * Shards that share parts go on counting, so that each still has every nth record of the endless whole. But the
     * count of a few records can keep pace with the change of shard, so after a whole round of dry passes it stops.
     */
    const bool goes_on = input->stream && counts_on(input) && input->dry_passes < input->shard.count;
    const cursor_head start = {.pass = input->shard.epoch, .offset = goes_on ? rfi_iterator_offset(input->stream) : 0};

    rfi_member_close(input);
    input->dry_passes = input->taken ? 0 : input->dry_passes + 1;
    input->taken = 0;
    input->pass++;
    if (goes_on && !rfi_bytes_assign(&input->cursor, &start, sizeof start))
        return rfi_error_no_memory(error);
    return RF_OK;
}
