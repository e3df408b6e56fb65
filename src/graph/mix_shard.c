/*
 * One shard of a mix: whose turn it is, and the place of each member.
 *
 * By samples, the turn follows from the step alone: multiples of the golden ratio, modulo 1, cover any interval about
 * as evenly as can be, so every batch is close to the weights. By tokens, it goes to the member that is furthest behind
 * its share. Each member is shuffled by itself, before the mixing, so its place means the same under any weights.
 */
#include <inttypes.h>
#include <math.h>

#include "base/error.h"
#include "base/number.h"
#include "base/origin.h"
#include "batch/sample.h"
#include "graph/member_input.h"
#include "graph/mix.h"
#include "graph/mix_cursor.h"
#include "plan/keys.h"

/* The fractional part of the square root of 2. A rank's shards start this far apart, so each round is even too. */
#define SHARD_SPACING UINT64_C(0x6A09E667F3BCC908)

/* The window of each member, where a wrapper reads the mix and so no plan gives one. */
#define UNPLANNED_MEMORY (16 * MIB)

/*
 * A row with no tokens leaves its member furthest behind. After each run of so many it goes behind the others, and one
 * that is repeated for ever fails at the second count.
 */
enum { EMPTIES_A_TURN = 64, MOST_EMPTIES = 1 << 20 };

typedef struct {
    member_tally tally;
    uint64_t floor; /* see member_floor */
    uint32_t stamp; /* the number of its division, if its rows are stamped; else 0 */
} member_state;

/* A member that has a weight, and has not ended. */
typedef struct {
    size_t member;
    double weight;
    double bound; /* where its share of the turns ends */
} contender;

/* What a shard of the mix has beside its inputs. */
typedef struct {
    division unplanned;
    mix_trail trail;
    mix_log *log;  /* NULL where a wrapper reads the mix */
    bytes dormant; /* the cursor's entries for members that the mix does not have */

    contender *contenders;
    size_t contender_count;
    uint64_t valid_until, revision; /* they hold before this turn, and for this revision of the log */

    member_state members[];
} mixer;

static const mix_params *params_of(const input_set *set)
{
    return set->worker->of->params;
}

static uint64_t turn_of(const input_set *set)
{
    const mixer *m = set->extra;

    return mix_trail_count(m->trail, set->step);
}

/* ---- Opening --------------------------------------------------------------------------------------------------- */

static void close_shard(void *iterator)
{
    input_set *set = iterator;
    mixer *m = set->extra;

    if (m) {
        rfi_bytes_free(&m->dormant);
        free(m->contenders);
    }
    rfi_members_close(set);
}

static rf_status plan_members(input_set *set, const shard_share *share, rf_error *error)
{
    const mix_params *p = params_of(set);
    mixer *m = set->extra;

    if (share->division_count > 1)
        return rfi_members_divide(set, share, error);
    m->unplanned = division_plain(share->told.count);
    if (share->told.shuffle) {
        m->unplanned.window_records = p->window ? p->window : INT32_MAX;
        m->unplanned.window_memory = divide_up(UNPLANNED_MEMORY, set->count);
    }
    for (size_t i = 0; i < set->count; i++)
        set->inputs[i].division = &m->unplanned;
    return RF_OK;
}

static rf_status add_mixer(input_set *set, const shard_share *share, rf_error *error)
{
    mixer *m = set->extra = calloc(1, sizeof *m + set->count * sizeof *m->members);

    if (!m)
        return rfi_error_no_memory(error);
    m->contenders = calloc(set->count, sizeof *m->contenders);
    if (!m->contenders)
        return rfi_error_no_memory(error);
    m->trail = share->trail;
    if (m->trail.history)
        m->log = rfi_history_find(m->trail.history, m->trail.path);
    return plan_members(set, share, error);
}

static void prepare_input(input_set *set, member_input *input, const shard_share *share)
{
    const uint64_t key = set->worker->of->members[input->member].key;
    mixer *m = set->extra;

    input->shard.seed = hash_pair(input->shard.seed, key);
    input->strided = !set->eager;
    input->repeats = params_of(set)->until == RF_MIX_FOREVER;

    /* Where shards may read at different rates, one that had the same records in every pass would favour them. */
    input->rotates = params_of(set)->by_tokens || (m->log && m->log->division > 0);
    input->trail = mix_trail_enter(m->trail, key, params_of(set)->until == RF_MIX_FOREVER);
    if (m->log)
        m->members[input->member].floor = rfi_history_floor(m->trail.history, input->trail.path);
    if (m->log && m->log->stamps)
        m->members[input->member].stamp = m->log->division + (uint32_t)(input->division - share->divisions);
}

static rf_status open_shard(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    combiner *w = context;
    const shard_share *share = (const shard_share *)shard;
    input_set *set = rfi_members_new(w, shard, w->of->count, error);

    if (!set)
        return RF_ERR_MEMORY;
    if (add_mixer(set, share, error) != RF_OK) {
        close_shard(set);
        return error->status;
    }
    set->key =
        hash_pair(shard->shuffle ? epoch_key(shard->seed, shard->epoch, KEY_ORDER) : 0, shard->index % share->ranks);
    set->key += shard->index / share->ranks * SHARD_SPACING;
    for (size_t i = 0; i < set->count; i++)
        prepare_input(set, &set->inputs[i], share);
    *iterator = set;
    return RF_OK;
}

/* ---- Whose turn it is ------------------------------------------------------------------------------------------ */

/* A member that the mix no longer has can be in a weighting that is replayed only if it had ended. */
static void list_contenders(input_set *set, const keyed_weight *weights, size_t count)
{
    mixer *m = set->extra;
    double total = 0;

    m->contender_count = 0;
    for (size_t i = 0; i < count && m->contender_count < set->count; i++) {
        const size_t index = rfi_mix_find_member(set->worker->of, weights[i].key, i);

        if (index == set->count || set->inputs[index].ended)
            continue;
        total += weights[i].weight;
        m->contenders[m->contender_count++] = (contender){index, weights[i].weight, total};
    }
}

static void find_weights(input_set *set)
{
    const mix_params *p = params_of(set);
    mixer *m = set->extra;

    if (!m->log) {
        list_contenders(set, p->shares, p->share_count);
        m->valid_until = RF_UNLIMITED;
        return;
    }

    const weighting *now = rfi_log_weighting(m->log, turn_of(set), &m->valid_until);
    list_contenders(set, (const keyed_weight *)now->weights.data, now->weights.size / sizeof(keyed_weight));
    m->revision = m->log->revision;

    /* What a member was owed under other weights is not made up. */
    for (size_t i = 0; now->from == turn_of(set) && i < set->count; i++)
        m->members[i].tally.credit = 0;
}

static const contender *choose_by_step(const input_set *set)
{
    const mixer *m = set->extra;
    size_t low = 0, high = m->contender_count - 1;

    /* With 52 bits the product stays below the total, whichever way it is rounded. */
    const double point = (double)((set->key + set->step * HASH_GOLDEN) >> 12) * 0x1p-52 * m->contenders[high].bound;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (m->contenders[middle].bound > point)
            high = middle;
        else
            low = middle + 1;
    }
    return &m->contenders[low];
}

/* Where they are level the step decides, so that the shards do not all begin with one member. */
static const contender *choose_by_credit(const input_set *set)
{
    const mixer *m = set->extra;
    const contender *best = choose_by_step(set);

    for (const contender *c = m->contenders; c < m->contenders + m->contender_count; c++)
        if (m->members[c->member].tally.credit > m->members[best->member].tally.credit)
            best = c;
    return best;
}

/* NULL if no member with any weight has anything left. */
static member_input *choose(input_set *set)
{
    mixer *m = set->extra;
    const uint64_t turn = turn_of(set);

    if (turn >= m->valid_until || (m->log && m->log->revision != m->revision))
        find_weights(set);
    if (m->log && m->log->reached <= turn) {
        m->log->reached = turn + 1;
        m->log->exhausted = false;
    }
    if (m->log && !m->contender_count)
        m->log->exhausted = true;
    if (!m->contender_count)
        return NULL;
    return &set->inputs[(params_of(set)->by_tokens ? choose_by_credit(set) : choose_by_step(set))->member];
}

static void charge_tokens(mixer *m, member_tally *giver, double tokens)
{
    const double total = m->contenders[m->contender_count - 1].bound;

    for (const contender *c = m->contenders; c < m->contenders + m->contender_count; c++)
        m->members[c->member].tally.credit += tokens * c->weight / total;
    giver->credit -= tokens;
    giver->empties = 0;
}

static void charge_empty_row(mixer *m, member_tally *giver)
{
    if (++giver->empties % EMPTIES_A_TURN != 0)
        return;
    for (const contender *c = m->contenders; c < m->contenders + m->contender_count; c++)
        giver->credit = fmin(giver->credit, m->members[c->member].tally.credit);
    giver->credit--;
}

/* For the row that a member has just given, well or as a bad sample. */
static rf_status count_tokens(input_set *set, size_t index, rf_sample *rows, rf_status status)
{
    const mix_params *p = params_of(set);
    const rf_field *field = rows->table->schema->fields + p->field;
    mixer *m = set->extra;
    member_tally *giver = &m->members[index].tally;
    size_t size = 0;

    if (status == RF_OK && !rf_sample_is_null(rows, p->field))
        rf_sample_value(rows, p->field, &size);

    const size_t tokens = size / rf_dtype_size(field->dtype);
    if (tokens)
        charge_tokens(m, giver, (double)tokens);
    else
        charge_empty_row(m, giver);
    if (giver->empties < MOST_EMPTIES || p->until != RF_MIX_FOREVER)
        return status;
    return rf_sample_fail(rows, RF_ERR_SOURCE,
                          "cannot mix by tokens: the last %d samples of %s had nothing in `%s`; give it the weight 0",
                          MOST_EMPTIES, rfi_member_title(set->worker->of, index).text, field->name);
}

/* ---- Reading --------------------------------------------------------------------------------------------------- */

static rf_status start_again(input_set *set, member_input *input, rf_sample *rows)
{
    if (!input->taken && input->dry_passes / 2 >= input->shard.count)
        return rf_sample_fail(rows, RF_ERR_ARGUMENT,
                              "cannot mix: %s is empty, so it cannot be repeated; give it the weight 0",
                              rfi_member_title(set->worker->of, input->member).text);
    return rfi_member_restart(input, rows->error);
}

/* Writes the member's next row that is not below its floor. */
static rf_status next_of_member(input_set *set, member_input *input, rf_sample *rows, size_t row)
{
    mixer *m = set->extra;
    member_state *own = &m->members[input->member];

    for (;;) {
        const bool delivered = mix_trail_count(m->trail, own->tally.rows) < own->floor;
        const rf_status status =
            delivered ? rfi_member_discard(set, input, rows) : rfi_member_next(set, input, rows, row);

        own->tally.rows += status == RF_OK || status == RF_ERR_SAMPLE;
        if (status == RF_OK && !delivered && own->stamp)
            rfi_sample_stamp_origins(rows, 0, own->stamp, mix_trail_count(m->trail, own->tally.rows));
        if (status == RF_END && params_of(set)->until == RF_MIX_FOREVER)
            RETURN_ON_ERROR(start_again(set, input, rows));
        else if (status != RF_OK || !delivered)
            return status;
    }
}

static rf_status next_row(input_set *set, rf_sample *rows, size_t row)
{
    const combination *c = set->worker->of;
    const mix_params *p = c->params;
    mixer *m = set->extra;

    for (;;) {
        member_input *input = choose(set);
        if (!input)
            return RF_END;

        rf_status status = next_of_member(set, input, rows, row);
        if (status == RF_END && p->until == RF_MIX_ALL) {
            input->ended = true;
            m->valid_until = 0;
            continue;
        }
        set->step++;
        if (p->by_tokens && (status == RF_OK || status == RF_ERR_SAMPLE))
            status = count_tokens(set, input->member, rows, status);
        if (status != RF_OK || c->defers)
            return status;
        return rfi_combination_label(c, input->member, rows);
    }
}

static rf_status next_batch(void *iterator, size_t *count, rf_sample *rows)
{
    const size_t room = *count;

    for (*count = 0; *count < room; ++*count)
        RETURN_ON_ERROR(next_row(iterator, rows, *count));
    return RF_OK;
}

/* ---- The cursor ------------------------------------------------------------------------------------------------ */

static rf_status tell_member(input_set *set, size_t index, rf_error *error)
{
    const mixer *m = set->extra;
    mix_entry entry = {.key = set->worker->of->members[index].key,
                       .identity = params_of(set)->identities[index],
                       .tally = m->members[index].tally};
    const void *inner;

    RETURN_ON_ERROR(rfi_member_tell(&set->inputs[index], &entry.place, &inner, error));
    return mix_entry_put(&set->cursor, &entry, inner) ? RF_OK : rfi_error_no_memory(error);
}

static rf_status tell(void *iterator, const void **cursor, size_t *size, rf_error *error)
{
    input_set *set = iterator;
    const mixer *m = set->extra;
    const mix_place place = {MIX_CURSOR_VERSION, set->step, turn_of(set)};

    set->cursor.size = 0;
    if (!words_put(&set->cursor, &place, sizeof place))
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < set->count; i++)
        RETURN_ON_ERROR(tell_member(set, i, error));
    if (m->dormant.size && !rfi_bytes_append(&set->cursor, m->dormant.data, m->dormant.size))
        return rfi_error_no_memory(error);
    *cursor = set->cursor.data;
    *size = set->cursor.size;
    return RF_OK;
}

static rf_status seek_member(input_set *set, word_reader *r, size_t guess, rf_error *error)
{
    const combination *c = set->worker->of;
    mixer *m = set->extra;
    mix_entry entry;
    const void *inner = mix_entry_take(r, &entry);

    if (!inner)
        return rfi_members_refuse_cursor(error);

    const size_t index = rfi_mix_find_member(c, entry.key, guess);
    if (index == c->count && !m->log)
        return rfi_members_refuse_cursor(error);
    if (index == c->count) {
        entry.tally.credit = 0;
        return mix_entry_put(&m->dormant, &entry, inner) ? RF_OK : rfi_error_no_memory(error);
    }
    if (entry.identity != params_of(set)->identities[index])
        return rf_error_set(error, RF_ERR_STATE, "%s has other data or stages than when the place was saved",
                            rfi_member_title(c, index).text);
    m->members[index].tally = entry.tally;
    return rfi_member_seek(&set->inputs[index], &entry.place, inner, error);
}

static rf_status seek(void *iterator, const void *cursor, size_t size, rf_error *error)
{
    input_set *set = iterator;
    mixer *m = set->extra;
    word_reader r = {cursor, size};
    mix_place place;

    if (!words_take(&r, &place, sizeof place) || place.version != MIX_CURSOR_VERSION)
        return rfi_members_refuse_cursor(error);
    set->step = place.step;
    for (size_t i = 0; r.size; i++)
        RETURN_ON_ERROR(seek_member(set, &r, i, error));

    /* No cursor that is told from now on is before this one. */
    if (m->log)
        rfi_log_forget(m->log, turn_of(set));
    return RF_OK;
}

rf_iterable_spec rfi_mix_shard_spec(void)
{
    return (rf_iterable_spec){
        .open = open_shard, .next_batch = next_batch, .tell = tell, .seek = seek, .close = close_shard};
}
