#include "graph/hints.h"

#include <stdlib.h>

#include "base/number.h"
#include "graph/combination.h"
#include "graph/deferred.h"

/* ---- What a source can be told --------------------------------------------------------------------------------- */

/* The base's field that a field of the source is a copy of, or NO_FIELD. */
static size_t field_in_base(const rf_source *source, size_t field)
{
    for (; source->inner && field != NO_FIELD; source = source->inner)
        field = source->passed[field];
    return field;
}

/* The base's field that names a file for this field of a stage's input, or NO_FIELD. */
static size_t naming_field(const rf_source *stage, size_t field)
{
    return stage->names_file[field] ? field_in_base(stage->inner, field) : NO_FIELD;
}

static bool stage_reads_named_files(const rf_source *stage)
{
    for (size_t field = 0; stage->foresee_file && field < stage->inner->info.field_count; field++)
        if (naming_field(stage, field) != NO_FIELD)
            return true;
    return false;
}

/* Whether its base's rows tell which files its stages will read. */
static bool reads_named_files(const rf_source *source) /* NOLINT(misc-no-recursion): as deep as the graph */
{
    const combination *c = source->base->combination;

    for (const rf_source *stage = source; stage->inner; stage = stage->inner)
        if (stage_reads_named_files(stage))
            return true;
    for (size_t i = 0; c && c->defers && i < c->count; i++)
        if (c->members[i].info->iterable && reads_named_files(c->members[i].source))
            return true;
    return false;
}

/* Whether its rows can be read a second time with no effect: they are stored, and no code of the user's runs. */
static bool is_stored(const rf_source *base) /* NOLINT(misc-no-recursion): as deep as the graph */
{
    const combination *c = base->combination;

    for (size_t i = 0; c && i < c->count; i++)
        if (c->members[i].source->transforms || !is_stored(c->members[i].source))
            return false;
    return c || base->locate;
}

static bool can_look_up_names(const rf_source *source)
{
    return !source->info.iterable && is_stored(source->base) && reads_named_files(source);
}

bool rfi_source_takes_hints(const rf_source *source)
{
    return !source->info.iterable && (source->base->map.foresee || can_look_up_names(source));
}

void rfi_hints_open(rf_reader *reader, const rf_worker *worker)
{
    const rf_source *source = reader->source;
    io_watch *watch = &reader->root->watch;

    watch->workers = (unsigned)max_u64((uint64_t)worker->count, 1);
    if (!watch->most_bytes)
        watch->most_bytes = RF_UNLIMITED;
    for (const reader_stage *s = reader->stages; s < reader->stages + reader->opened; s++)
        if (s->source->most_ahead)
            watch->most_bytes = min_u64(watch->most_bytes, s->source->most_ahead);

    reader->looks_up_names = can_look_up_names(source) && rfi_scratch_init(&reader->names, &source->base->schema);
    if (rfi_source_takes_hints(source))
        rfi_read_ahead_open(&reader->ahead, watch);
    if (reads_named_files(source) && !reader->looks_up_names)
        rfi_read_ahead_open(&reader->files_ahead, watch);
}

void rfi_hints_close(rf_reader *reader)
{
    if (reader->looks_up_names)
        rfi_scratch_free(&reader->names);
    rfi_read_ahead_close(&reader->ahead);
    rfi_read_ahead_close(&reader->files_ahead);
}

/* ---- Files that rows name -------------------------------------------------------------------------------------- */

static uint64_t foresee_column(const reader_stage *s, size_t field, table *raw, size_t first, size_t count)
{
    const size_t naming = naming_field(s->source, field);
    uint64_t total = 0;

    for (size_t row = first; naming != NO_FIELD && row < first + count; row++) {
        const rf_sample sample = sample_view(raw, row, 0);
        size_t size;

        if (rf_sample_is_null(&sample, naming))
            continue;

        const void *value = rf_sample_value(&sample, naming, &size);
        total += s->source->foresee_file(s->state, field, value, size);
    }
    return total;
}

uint64_t rfi_reader_foresee_files(rf_reader *reader, table *raw, size_t first, size_t count)
{
    uint64_t total = 0;

    if (reader->source->base->defers)
        return rfi_deferred_foresee_files(reader->stages->state, raw, first, count);
    for (const reader_stage *s = reader->stages + 1; s < reader->stages + reader->opened; s++)
        for (size_t field = 0; s->source->foresee_file && field < s->source->inner->info.field_count; field++)
            total += foresee_column(s, field, raw, first, count);
    return total;
}

void rfi_reader_expect_files(rf_reader *reader, table *raw, size_t first, size_t count)
{
    read_ahead *a = &reader->files_ahead;

    if (!count || !reader_expects_files(reader))
        return;

    /* The last are the least likely to have been asked for by another. */
    if (!a->cold) {
        const size_t probed = clamp_u64(rfi_read_ahead_probe(a), 1, count);

        count -= probed;
        rfi_read_ahead_observe(a, probed, rfi_reader_foresee_files(reader, raw, first + count, probed));
    }
    if (a->cold && count)
        rfi_read_ahead_observe(a, count, rfi_reader_foresee_files(reader, raw, first, count));
}

/* A row that cannot be read is met again when it is due. */
static uint64_t look_up_names(rf_reader *reader, const uint64_t *indices, size_t count)
{
    rf_error ignored;
    load l = {.skip = true, .nested = true, .replaying = true, .error = &ignored};
    table *raw = &reader->names.table;

    if (scratch_begin(&reader->names, count, l.error) != RF_OK)
        return 0;
    rfi_reader_fetch_base(reader, indices, count, raw, &l);
    return rfi_reader_foresee_files(reader, raw, 0, raw->rows);
}

/* ---- Indices --------------------------------------------------------------------------------------------------- */

static uint64_t foresee_valid(rf_reader *reader, const uint64_t *indices, size_t count)
{
    const rf_map_spec *spec = &reader->source->base->map;
    uint64_t total = 0;

    if (count && spec->foresee)
        total += spec->foresee(reader->stages->state, indices, count);
    if (count && reader->looks_up_names)
        total += look_up_names(reader, indices, count);
    return total;
}

/* A sampler's index may be out of range, which is an error only when its turn comes. */
uint64_t rf_reader_foresee(rf_reader *reader, const uint64_t *indices, size_t count)
{
    uint64_t total = 0;
    size_t first = 0;

    if (!reader->ahead.watch)
        return 0;
    for (size_t i = 0; i < count; i++) {
        if (indices[i] < reader->source->info.length)
            continue;
        total += foresee_valid(reader, indices + first, i - first);
        first = i + 1;
    }
    return total + foresee_valid(reader, indices + first, count - first);
}

/* A sample's place in a member. */
typedef struct {
    uint64_t member, turn, index;
} member_index;

static int compare_members(const void *a, const void *b)
{
    const member_index *first = a, *second = b;

    if (first->member != second->member)
        return compare_u64(&first->member, &second->member);
    return compare_u64(&first->turn, &second->turn);
}

/* Each member gets all of its samples in one hint, in their order. */
static uint64_t foresee_by_member(combiner *w, const uint64_t *indices, size_t count)
{
    if (!rfi_bytes_reserve(&w->foreseen, count * (sizeof(member_index) + sizeof *indices)))
        return 0;

    member_index *places = (member_index *)w->foreseen.data;
    uint64_t *inner = (uint64_t *)(places + count);
    uint64_t total = 0;

    for (size_t i = 0; i < count; i++) {
        places[i] = (member_index){.turn = i, .index = indices[i]};
        places[i].member = w->of->follow(w->of, &places[i].index);
    }
    if (w->of->count > 1)
        qsort(places, count, sizeof *places, compare_members);
    for (size_t first = 0, end = 0; first < count; first = end) {
        for (; end < count && places[end].member == places[first].member; end++)
            inner[end] = places[end].index;
        total += rf_reader_foresee(w->readers[places[first].member], inner + first, end - first);
    }
    return total;
}

uint64_t rfi_combiner_foresee(void *state, const uint64_t *indices, size_t count)
{
    combiner *w = state;
    uint64_t total = 0;

    if (w->of->follow)
        return foresee_by_member(w, indices, count);
    for (size_t i = 0; i < w->of->count; i++)
        total += rf_reader_foresee(w->readers[i], indices, count);
    return total;
}
