/*
 * Going on without a source that a replay would need.
 *
 * The rows between the cursor and the place cannot be made again without it. But the consumer has marked the last row
 * of each member that was delivered. So the stages above the mixes start afresh at the cursor, and each member passes
 * over its rows up to its mark. That is exact where the stages keep the order of their input.
 *
 * Packing has as a rule delivered only the start of the very last row. Where it reads the mix directly, that row's
 * member takes the next turn, and gives the row again for its rest.
 */
#include "base/error.h"
#include "graph/member_input.h"
#include "graph/mix_cursor.h"
#include "graph/mix_resume.h"
#include "graph/mix_tree.h"
#include "graph/shard_stage.h"
#include "graph/stage_cursor.h"

/* A source, and its place. */
typedef struct {
    const rf_source *source;
    uint64_t path;
    const unsigned char *cursor; /* with its head; empty at the start */
    size_t size;
} place;

/* The document that packing was in. With no tokens, there is none to go on with. */
typedef struct {
    uint64_t key, division; /* of its member */
    uint64_t tokens;        /* that have been delivered */
    uint64_t turn;          /* the mix's next */
} cut_document;

typedef struct {
    mix_history history;
    cut_document cut;
    bool has_rows; /* after the cursor */
    rf_error *error;
} dropper;

static bool is_told(place at)
{
    return at.size >= sizeof(cursor_head) && cursor_head_of(at.cursor).told;
}

static word_reader told_of(place at)
{
    return (word_reader){at.cursor + sizeof(cursor_head), at.size - sizeof(cursor_head)};
}

/* What a stage's cursor has before that of its input's stream. */
typedef struct {
    uint64_t group[CURSOR_WORDS], chunk[PLACE_WORDS];
    members_head set;
    member_words input;
} stage_place;

/* Its cursor is NULL if the stage is at its start, or its own is damaged. */
static place input_of(place stage, stage_place *own)
{
    place input = {.source = rfi_tree_input(stage.source), .path = stage.path};
    word_reader r = is_told(stage) ? told_of(stage) : (word_reader){0};

    if (words_take(&r, own, sizeof *own))
        input.cursor = words_take_bytes(&r, own->input.size);
    input.size = input.cursor ? own->input.size : 0;
    return input;
}

/* Its cursor is NULL if it has no entry. */
static place member_of(place mix, uint64_t key, mix_entry *entry)
{
    place own = {.path = hash_pair(mix.path, key)};
    word_reader r = is_told(mix) ? told_of(mix) : (word_reader){0};

    words_take_bytes(&r, sizeof(mix_place));
    do
        own.cursor = mix_entry_take(&r, entry);
    while (own.cursor && entry->key != key);
    own.size = own.cursor ? entry->place.size : 0;
    return own;
}

static bool has_ended(place mix, uint64_t key, const mix_log *log)
{
    mix_entry entry;
    const bool started_again = log->reached > mix_trail_count((mix_trail){.era = 1}, 0);

    return member_of(mix, key, &entry).cursor && entry.place.ended && !started_again;
}

static bool lacks_member(place at, const mix_log *log, const weighting *w)
{
    const combination *mix = source_mix(at.source);
    const keyed_weight *weights = (const keyed_weight *)w->weights.data;

    for (size_t i = 0; i < w->weights.size / sizeof *weights; i++)
        if (rfi_mix_find_member(mix, weights[i].key, i) == mix->count && !has_ended(at, weights[i].key, log))
            return true;
    return false;
}

/* Whether any turn of this mix that will be replayed may have gone to a member that it has lost. */
static bool replays_lost_member(const dropper *d, place at)
{
    const mix_log *log = rfi_history_find(&d->history, at.path);
    word_reader r = is_told(at) ? told_of(at) : (word_reader){0};
    mix_place from = {0};

    if (!log)
        return false;
    words_take(&r, &from, sizeof from);

    const uint64_t end = d->has_rows ? RF_UNLIMITED : log->reached;
    for (uint64_t turn = from.turn; turn < end;)
        if (lacks_member(at, log, rfi_log_weighting(log, turn, &turn)))
            return true;
    return false;
}

static bool needs_lost_member(const dropper *d, place at) /* NOLINT(misc-no-recursion): as deep as the sources nest */
{
    const combination *mix = source_mix(at.source);
    stage_place stage;

    if (at.size >= sizeof(cursor_head) && cursor_head_of(at.cursor).part > 0)
        return false; /* it has ended */
    if (rfi_tree_input(at.source))
        return needs_lost_member(d, input_of(at, &stage));
    if (!mix)
        return false;
    for (const member *m = mix->members; m < mix->members + mix->count; m++) {
        mix_entry entry;
        place own = member_of(at, m->key, &entry);

        own.source = m->source;
        if (rfi_tree_mix(m->source) && needs_lost_member(d, own))
            return true;
    }
    return replays_lost_member(d, at);
}

static rf_status check_order(const rf_source *source, rf_error *error) /* NOLINT(misc-no-recursion): likewise */
{
    const combination *mix = rfi_tree_mix(source);

    for (; mix && rfi_tree_input(source); source = rfi_tree_input(source))
        if (rfi_shard_stage_spec(source->base)->pools)
            return rf_error_set(
                error, RF_ERR_STATE,
                "a source has been dropped from the mix, but `%s` still has rows of it in a pool that it "
                "reorders; resume with that source at the weight 0, and drop it at a later resume",
                source->base->name);
    for (size_t i = 0; mix && i < mix->count; i++)
        RETURN_ON_ERROR(check_order(mix->members[i].source, error));
    return RF_OK;
}

static cut_document find_cut(place top, const shard_state *shard)
{
    const bool packs = rfi_tree_input(top.source) && rfi_shard_stage_spec(top.source->base)->unit_bytes;
    const combination *mix = packs ? source_mix(rfi_tree_input(top.source)) : NULL;
    uint64_t number = 2; /* after those of the stage and the mix */
    stage_place stage;

    if (!mix || shard->last_input >= shard->marks.size / sizeof(uint64_t))
        return (cut_document){0};

    const member *m = mix->members;
    for (; m < mix->members + mix->count && number < shard->last_input; m++)
        number += m->source->base->divisions;
    if (m == mix->members + mix->count || number != shard->last_input)
        return (cut_document){0};

    /* A cursor that is past the document shows that it was finished. */
    const place input = input_of(top, &stage);
    const uint64_t mark = ((const uint64_t *)shard->marks.data)[number];
    word_reader r = is_told(input) ? told_of(input) : (word_reader){0};
    mix_place from;
    mix_entry entry;
    if (!words_take(&r, &from, sizeof from) || !member_of(input, m->key, &entry).cursor || entry.tally.rows >= mark)
        return (cut_document){0};
    return (cut_document){m->key, number, shard->last_tokens, from.turn};
}

static rf_status restart(const dropper *d, place at, bytes *to);

static rf_status restart_stage(const dropper *d, place at, bytes *to) /* NOLINT(misc-no-recursion): likewise */
{
    stage_place own;
    const place input = input_of(at, &own);
    bytes inner = {0};

    if (!input.cursor)
        return rfi_members_refuse_cursor(d->error);

    rf_status status = restart(d, input, &inner);
    own.group[EMITTED] = own.chunk[NEXT] = 0;
    own.chunk[USED] = at.path ? 0 : d->cut.tokens; /* only the last stage has no mix above it, if there is a cut */
    own.input.size = inner.size;
    if (status == RF_OK && !(words_put(to, &own, sizeof own) && rfi_bytes_append(to, inner.data, inner.size)))
        status = rfi_error_no_memory(d->error);
    rfi_bytes_free(&inner);
    return status;
}

/* NOLINTNEXTLINE(misc-no-recursion): likewise */
static rf_status restart_member(const dropper *d, place at, word_reader *r, bytes *to)
{
    const combination *mix = source_mix(at.source);
    mix_entry entry;
    place own = {.cursor = mix_entry_take(r, &entry)};
    bytes inner = {0};

    if (!own.cursor)
        return rfi_members_refuse_cursor(d->error);

    const size_t index = rfi_mix_find_member(mix, entry.key, 0);
    own.source = index < mix->count ? mix->members[index].source : NULL;
    own.path = hash_pair(at.path, entry.key);
    own.size = entry.place.size;

    /* The cursor of a dropped mix cannot be taken apart. If it comes back, it reads this pass again up to its marks. */
    if (!own.source && rfi_history_find(&d->history, own.path))
        own.size = 0;

    rf_status status = restart(d, own, &inner);
    entry.place.size = inner.size;
    entry.tally.credit = 0;
    if (status == RF_OK && !mix_entry_put(to, &entry, inner.data))
        status = rfi_error_no_memory(d->error);
    rfi_bytes_free(&inner);
    return status;
}

/* Appends the cursor, with nothing in hand in any stage that is above a mix. */
static rf_status restart(const dropper *d, place at, bytes *to) /* NOLINT(misc-no-recursion): likewise */
{
    const bool changes = at.source && rfi_tree_mix(at.source) && is_told(at);

    if (!rfi_bytes_append(to, at.cursor, changes ? sizeof(cursor_head) : at.size))
        return rfi_error_no_memory(d->error);
    if (!changes)
        return RF_OK;
    if (rfi_tree_input(at.source))
        return restart_stage(d, at, to);

    word_reader r = told_of(at);
    const void *own = words_take_bytes(&r, sizeof(mix_place));
    if (!own)
        return rfi_members_refuse_cursor(d->error);
    if (!rfi_bytes_append(to, own, sizeof(mix_place)))
        return rfi_error_no_memory(d->error);
    while (r.size)
        RETURN_ON_ERROR(restart_member(d, at, &r, to));
    return RF_OK;
}

static bool list_floors(mix_history *h, const bytes *marks, const stream_plan *plan, cut_document cut)
{
    for (size_t i = 0; i < marks->size / sizeof(uint64_t); i++) {
        const bool again = cut.tokens && i == cut.division;
        const member_floor floor = {plan->divisions[i].node, ((const uint64_t *)marks->data)[i] - again};

        if (floor.count && !rfi_bytes_append(&h->floors, &floor, sizeof floor))
            return false;
    }
    return true;
}

static bool give_next_turn(mix_history *h, cut_document cut)
{
    mix_log *log = rfi_history_add(h, 0, &(keyed_weight){cut.key, 1}, 1);

    if (log)
        log->reached = cut.turn + 1;
    return log != NULL;
}

/* But for that one turn, the new history has no logs, so every mix begins with its own weights. */
static rf_status attach_history(const dropper *d, shard_state *shard, const stream_plan *plan)
{
    mix_history fresh = {0};
    const bool made =
        list_floors(&fresh, &shard->marks, plan, d->cut) && (!d->cut.tokens || give_next_turn(&fresh, d->cut));
    const rf_status status =
        made ? rfi_history_attach(&fresh, &shard->cursor, d->error) : rfi_error_no_memory(d->error);

    rfi_history_free(&fresh);
    return status;
}

/* The rows that were delivered after the cursor keep their ids, which key the random streams. */
static void pass_rows(shard_state *shard)
{
    cursor_head head = cursor_head_of(shard->cursor.data);

    head.offset += shard->rows;
    head.within += shard->rows;
    memcpy(shard->cursor.data, &head, sizeof head);
    shard->rows = 0;
}

static rf_status drop(dropper *d, shard_state *shard, const stream_plan *plan, const rf_source *source, bytes *old)
{
    RETURN_ON_ERROR(rfi_history_detach(&d->history, old->data, &old->size, d->error));

    const place top = {source, 0, old->data, old->size};
    if (!needs_lost_member(d, top))
        return RF_OK;
    RETURN_ON_ERROR(check_order(source, d->error));
    d->cut = find_cut(top, shard);
    shard->cursor.size = 0;
    RETURN_ON_ERROR(restart(d, top, &shard->cursor));
    if (!is_told(top))
        return rfi_members_refuse_cursor(d->error);
    pass_rows(shard);
    return attach_history(d, shard, plan);
}

rf_status rfi_mixes_drop_from_shard(shard_state *shard, const stream_plan *plan, const rf_source *source,
                                    rf_error *error)
{
    dropper d = {.has_rows = shard->rows > 0, .error = error};
    bytes old = {0};
    const rf_status status = rfi_bytes_assign(&old, shard->cursor.data, shard->cursor.size)
                                 ? drop(&d, shard, plan, source, &old)
                                 : rfi_error_no_memory(error);

    rfi_history_free(&d.history);
    rfi_bytes_free(&old);
    return status;
}
