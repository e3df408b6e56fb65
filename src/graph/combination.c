#include "graph/combination.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/number.h"
#include "graph/deferred.h"
#include "graph/hints.h"
#include "graph/mix_tree.h"
#include "graph/nested.h"
#include "graph/planner.h"
#include "graph/reader.h"

enum { FINGERPRINT_SIZE = 48 };

static void destroy(void *context)
{
    combination *c = context;

    if (c->own.destroy)
        c->own.destroy(c->own.context);
    for (size_t i = 0; i < c->count; i++) {
        rf_source_close(c->members[i].source);
        free(c->members[i].places);
        free(c->members[i].name);
    }
    for (size_t i = 0; i < combination_field_count(c); i++)
        free((char *)combination_field(c, i)->name);
    rfi_bytes_free(&c->fields);
    free(c->params);
    free(c);
}

rf_source *rfi_combination_abandon(combination *c)
{
    destroy(c);
    return NULL;
}

rf_status rfi_combination_refuse(const combination *c, rf_status status, rf_error *error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    rfi_error_vset(error, status, format, arguments);
    va_end(arguments);
    rfi_error_prefix(error, "cannot %s", c->verb);
    return status;
}

member_title rfi_member_title(const combination *c, size_t index)
{
    member_title title;

    if (c->members[index].name)
        snprintf(title.text, sizeof title.text, "source `%.100s`", c->members[index].name);
    else
        snprintf(title.text, sizeof title.text, "source %zu", index);
    return title;
}

static rf_status name_member(combination *c, size_t index, const char *name, rf_error *error)
{
    member *m = &c->members[index];

    if (!name || !*name)
        return rfi_combination_refuse(c, RF_ERR_ARGUMENT, error, "source %zu has no name; name all or none", index);
    m->key = XXH3_64bits(name, strlen(name));
    for (const member *other = c->members; other < m; other++)
        if (other->key == m->key)
            return rfi_combination_refuse(c, RF_ERR_ARGUMENT, error, "two sources have the name `%s`", name);
    m->name = strdup(name);
    return m->name ? RF_OK : rfi_error_no_memory(error);
}

static rf_status refuse_member(const combination *c, size_t index, rf_status status, const char *fault, rf_error *error)
{
    return rfi_combination_refuse(c, status, error, "%s %s", rfi_member_title(c, index).text, fault);
}

static rf_status add_member(combination *c, rf_source *source, const char *const *names, rf_error *error)
{
    const size_t index = c->count++;
    member *m = &c->members[index];

    m->key = index;
    if (names)
        RETURN_ON_ERROR(name_member(c, index, names[index], error));
    if (!source)
        return refuse_member(c, index, RF_ERR_ARGUMENT, "is NULL", error);
    if (source_is_opaque(source))
        return refuse_member(c, index, RF_ERR_UNSUPPORTED, "has no fields", error);
    if (source->collate)
        return refuse_member(c, index, RF_ERR_UNSUPPORTED, "is collated, which must come last", error);
    if (source_blends(source))
        return refuse_member(c, index, RF_ERR_UNSUPPORTED, BLENDING_FAULT "; combine first, and then augment", error);
    if (source_makes_batches(source))
        return refuse_member(c, index, RF_ERR_UNSUPPORTED,
                             "makes its own batches, as a token budget does; combine what it is made of instead",
                             error);
    m->source = rf_source_retain(source);
    m->info = rf_source_describe(source);
    m->direct = true;
    m->places = calloc(m->info->field_count, sizeof *m->places);
    return m->places ? RF_OK : rfi_error_no_memory(error);
}

combination *rfi_combination_new(const char *verb, rf_source *const *sources, size_t count, size_t plan_size,
                                 rf_error *error)
{
    return rfi_combination_new_named(verb, sources, NULL, count, plan_size, error);
}

combination *rfi_combination_new_named(const char *verb, rf_source *const *sources, const char *const *names,
                                       size_t count, size_t plan_size, rf_error *error)
{
    if (!sources || count == 0) {
        rf_error_set(error, RF_ERR_ARGUMENT, "cannot %s: no sources were given", verb);
        return NULL;
    }

    combination *c = calloc(1, sizeof *c + count * sizeof *c->members);
    if (!c) {
        rfi_error_no_memory(error);
        return NULL;
    }
    c->verb = c->name = verb;

    rf_status status = !plan_size || (c->params = calloc(1, plan_size)) ? RF_OK : rfi_error_no_memory(error);
    for (size_t i = 0; status == RF_OK && i < count; i++)
        status = add_member(c, sources[i], names, error);
    if (status == RF_OK)
        return c;
    destroy(c);
    return NULL;
}

bool rfi_combination_has_batched(const combination *c) /* NOLINT(misc-no-recursion): as deep as the graph */
{
    for (size_t i = 0; c && i < c->count; i++) {
        const rf_source *source = c->members[i].source;

        if (source->batched || rfi_combination_has_batched(source->base->combination))
            return true;
    }
    return false;
}

bool rfi_combination_is_iterable(const combination *c)
{
    for (size_t i = 0; i < c->count; i++)
        if (c->members[i].info->iterable)
            return true;
    return false;
}

void rfi_combiner_forget_deals(combiner *w)
{
    for (size_t i = 0; w->deals && i < w->of->count; i++)
        rfi_deal_free(&w->deals[i]);
}

static void close_worker(void *state)
{
    combiner *w = state;

    if (w->has_own && w->of->own.worker_close)
        w->of->own.worker_close(w->own);
    for (size_t i = 0; i < w->of->count; i++)
        rf_reader_close(w->readers[i]);
    rfi_combiner_forget_deals(w);
    free(w->deals);
    rfi_bytes_free(&w->indices);
    rfi_bytes_free(&w->foreseen);
    free(w);
}

static rf_status open_worker(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    const combination *c = context;
    combiner *w = calloc(1, sizeof *w + c->count * sizeof(rf_reader *));

    if (!w)
        return rfi_error_no_memory(error);
    w->of = c;
    for (size_t i = 0; i < c->count; i++) {
        if (c->members[i].name)
            rfi_reader_number_next(c->members[i].key);
        if (!(w->readers[i] = rf_reader_open(c->members[i].source, worker, error))) {
            close_worker(w);
            return error->status;
        }
    }
    if (c->members->name)
        rfi_reader_number_next(0);
    w->own = c->own.context;

    const rf_status status = c->own.worker_open ? c->own.worker_open(c->own.context, worker, &w->own, error) : RF_OK;
    if (status != RF_OK) {
        close_worker(w);
        return status;
    }
    w->has_own = true;
    *state = w;
    return RF_OK;
}

/* The lengths and parts count too, since a caller's source may have no fingerprint. */
static const char *fingerprint_of(const combination *c, char text[FINGERPRINT_SIZE])
{
    uint64_t hash = c->hash;

    for (const member *m = c->members; m < c->members + c->count && !m->name; m++) {
        hash = hash_pair(hash, XXH3_64bits(m->info->fingerprint, strlen(m->info->fingerprint)));
        hash = hash_pair(hash_pair(hash_pair(hash, m->info->length), m->info->parts), m->info->iterable);
    }
    snprintf(text, FINGERPRINT_SIZE, "%.*s-1-%016" PRIx64, (int)strcspn(c->verb, " "), c->verb, hash);
    return text;
}

#define COMPLETE(spec, c, text)                          \
    do {                                                 \
        (spec).size = sizeof(spec);                      \
        (spec).fields = combination_field(c, 0);         \
        (spec).field_count = combination_field_count(c); \
        (spec).context = (c);                            \
        (spec).worker_open = open_worker;                \
        (spec).worker_close = close_worker;              \
        (spec).destroy = destroy;                        \
        (spec).fingerprint = fingerprint_of(c, text);    \
    } while (0)

rf_source *rfi_combination_publish_map(combination *c, rf_map_spec spec, rf_error *error)
{
    char fingerprint[FINGERPRINT_SIZE];

    COMPLETE(spec, c, fingerprint);
    for (const member *m = c->members; m < c->members + c->count; m++)
        if (rfi_source_takes_hints(m->source))
            spec.foresee = rfi_combiner_foresee;

    rf_source *source = rfi_source_with_name(rf_source_from_map(&spec, error), c->name, error);
    if (!source)
        return rfi_combination_abandon(c);
    source->combination = c;
    return source;
}

/*
 * Seeking is taken to be cheap. But a mix cannot be replayed under other weights, and a stage should not run again, so
 * these have their members replay.
 */
static void inherit_resuming(const combination *c, rf_iterable_spec *spec, bool members_replay)
{
    bool seekable = true;

    spec->replayable = true;
    for (const member *m = c->members; m < c->members + c->count; m++) {
        spec->replayable &= m->info->replayable;
        seekable &= m->info->seekable;
    }
    if (members_replay ? spec->replayable : seekable)
        return;
    spec->tell = NULL;
    spec->seek = NULL;
}

/* The wrapper is one of the library's own streams if all that it reads in order are. */
static rf_source *inherit_layout(const combination *c, rf_source *source, stream_traits traits, rf_error *error)
{
    part_layout layout = {.part_bytes = traits.part_bytes, .slice = traits.slice, .slow_to_open = traits.slow_to_open};
    uint64_t stored_bytes = 0;

    for (const member *m = c->members; m < c->members + c->count; m++) {
        const rf_source *base = m->source->base;

        if (m->info->iterable && !base->has_layout)
            return source;
        if (m->info->iterable && (base->layout.prefetch || base->iterable.foresee))
            layout.prefetch = traits.prefetch;
        if (base->layout.most_ahead && (!layout.most_ahead || base->layout.most_ahead < layout.most_ahead))
            layout.most_ahead = base->layout.most_ahead;
        layout.remote |= base->layout.remote;
        layout.slow_to_open |= base->layout.slow_to_open;
        layout.slow_to_seek |= base->layout.slow_to_seek;
        layout.least_slice_bytes = max_u64(layout.least_slice_bytes, base->layout.least_slice_bytes);
        stored_bytes += traits.stages ? rfi_source_size(m->source) : base->stored_bytes;
    }
    source = rfi_source_with_layout(source, &layout, error);
    if (source && !source->stored_bytes)
        source->stored_bytes = stored_bytes;
    return source;
}

static void inherit_plan(const combination *c, rf_source *source)
{
    source->reweighs = source->mixes;
    for (const member *m = c->members; m < c->members + c->count; m++) {
        const rf_source *base = m->source->base;

        source->records += source_records(m->source);
        source->costly |= base->costly || (source->stages && m->source->transforms);
        source->reweighs |= source->stages && base->reweighs;
        if (source->mixes || source->stages)
            source->divisions += base->divisions;
    }
}

rf_source *rfi_combination_publish_iterable(combination *c, rf_iterable_spec spec, stream_traits traits,
                                            rf_error *error)
{
    char fingerprint[FINGERPRINT_SIZE];

    /* A plan does not go through any other wrapper, so a mix beneath one must stay as it is. */
    for (const member *m = c->members; !traits.mixes && !traits.stages && m < c->members + c->count; m++)
        if (m->source->base->reweighs)
            c->hash = hash_pair(c->hash, rfi_mixes_digest(m->source));
    COMPLETE(spec, c, fingerprint);
    inherit_resuming(c, &spec, traits.mixes || traits.stages);
    for (const member *m = c->members; !traits.stages && m < c->members + c->count; m++)
        c->defers |= m->source->transforms > 0;
    if (c->defers) {
        spec.fields = &rfi_deferred_field;
        spec.field_count = 1;
    }

    rf_source *source = rf_source_from_iterable(&spec, error);
    source = rfi_source_with_name(source, c->name, error);
    if (source)
        source = inherit_layout(c, source, traits, error);
    if (!source)
        return rfi_combination_abandon(c);
    source->combination = c;
    source->mixes = traits.mixes;
    source->stages = traits.stages;
    source->endless = traits.endless;
    source->defers = c->defers;
    inherit_plan(c, source);
    return c->defers ? rfi_deferred_finish(source, c, error) : source;
}

uint64_t *rfi_combiner_indices(combiner *w, size_t count, rf_sample *rows)
{
    if (rfi_bytes_reserve(&w->indices, count * sizeof(uint64_t)))
        return (uint64_t *)w->indices.data;
    rf_sample_fail(rows, RF_ERR_MEMORY, "out of memory");
    return NULL;
}

rf_status rfi_combination_label(const combination *c, size_t index, rf_sample *rows)
{
    const int32_t label = (int32_t)index;

    return c->labelled ? rf_sample_write(rows, combination_field_count(c) - 1, &label, sizeof label) : RF_OK;
}

rf_status rfi_member_copy(const member *m, const rf_sample *from, rf_sample *to)
{
    rf_status status = RF_OK;

    for (size_t i = 0; status == RF_OK && i < m->info->field_count; i++)
        status = rf_sample_copy(to, m->places[i], from, i);
    return status;
}

rf_status rfi_combiner_fill(combiner *w, size_t index, const uint64_t *indices, size_t count, rf_sample *rows,
                            size_t first)
{
    const member *m = &w->of->members[index];
    rf_status status = rf_sample_select(rows, first);
    const rf_sample *from;

    if (status == RF_OK && m->direct)
        return rfi_reader_fill(w->readers[index], indices, count, rows, m->places[0]);
    for (size_t i = 0; status == RF_OK && i < count; i++)
        if ((status = rf_sample_select(rows, first + i)) == RF_OK &&
            (status = rf_reader_get(w->readers[index], indices[i], rows, &from)) == RF_OK)
            status = rfi_member_copy(m, from, rows);
    return status;
}
