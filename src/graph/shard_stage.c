/*
 * A shard stage as an iterable source. It is read in one of two ways.
 *
 * Where the plan goes through it, each of its shards reads the same shard of the input, through the input's own window.
 * Otherwise it is read by its own parts, which are runs of the input's, as any source with parts is. That keeps the
 * files' order while all workers run the stage, and lets a concatenation or a range treat it like a file.
 */
#include "graph/shard_stage.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/error.h"
#include "base/number.h"
#include "base/pulse.h"
#include "graph/planner.h"
#include "graph/stage_cursor.h"
#include "graph/stream_hints.h"
#include "plan/keys.h"

/* A part ends in a row or batch that is not full, so it has at least this many, and this much data. */
enum { UNITS_A_PART = 256 };
#define LEAST_JOINED_PART (4 * MIB)

/*
 * Unless the input is costly, and needs parts for all workers. A transform may make much of little, as when it reads
 * the file that a record names, so there the records count too.
 */
enum { UNITS_A_COSTLY_PART = 64, ENOUGH_COSTLY_PARTS = 24, COSTLY_RECORDS_A_UNIT = 8 };

/* A map-style input is cut into enough parts for all workers. Each can be read ahead whole, up to a table's worth. */
enum { USUAL_PARTS = 384, MOST_INDEXED_PARTS = 1 << 20 };
#define MOST_INDEXED_PART (256 * KIB)

/* Such a group ends all the same, so that the consumer can stop a run of bad records. */
enum { MOST_BAD_JOINED = 1024 };

/* An endless input that gives no row for so many is taken to give none ever. Small data has come round by then. */
enum { LEAST_FRUITLESS = 1 << 14, MOST_FRUITLESS = 1 << 20, LEAST_RECORD_BYTES = 8 };

enum { EMPTY_GROUPS_A_PULSE = 256 };

typedef struct {
    const shard_stage_spec *spec;
    const combiner *worker;
    stage_input *input;
    uint64_t key; /* 0 unless it is shuffled */

    /* The group's bad records are reported after its rows. After a seek, `size` is 0 until it is gathered again. */
    uint64_t number, rows, size, emitted;
    bytes start, cursor;
    max_align_t group[];
} stage_shard;

const shard_stage_spec *rfi_shard_stage_spec(const rf_source *stage)
{
    const combination *c = stage->combination;

    return c->params;
}

static bool is_costly(const rf_source *input)
{
    return input->transforms || input->base->costly;
}

static uint64_t estimate_units(const shard_stage_spec *spec, const rf_source *input)
{
    const uint64_t by_size = rfi_source_size(input) / spec->unit_bytes;

    return is_costly(input) ? max_u64(by_size, source_records(input) / COSTLY_RECORDS_A_UNIT) : by_size;
}

uint64_t rfi_shard_stage_units(const rf_source *stage)
{
    const combination *c = stage->combination;
    const shard_stage_spec *spec = c->params;

    if (!spec->unit_bytes || stage->endless || !rfi_source_size(c->members->source))
        return RF_UNKNOWN;
    return estimate_units(spec, c->members->source);
}

static uint64_t count_joined_parts(const shard_stage_spec *spec, const rf_source *input)
{
    const uint64_t parts = rfi_source_size(input) / max_u64(UNITS_A_PART * spec->unit_bytes, LEAST_JOINED_PART);

    if (!is_costly(input))
        return parts;
    return max_u64(parts, min_u64(estimate_units(spec, input) / UNITS_A_COSTLY_PART, ENOUGH_COSTLY_PARTS));
}

static uint64_t count_parts(const shard_stage_spec *spec, const rf_source *input)
{
    const uint64_t most = input->info.iterable ? input->info.parts : max_u64(input->info.length, 1);
    const uint64_t size = rfi_source_size(input);

    if (most && size && spec->unit_bytes)
        return clamp_u64(count_joined_parts(spec, input), 1, most);
    if (input->info.iterable)
        return most;
    return min_u64(clamp_u64(size / MOST_INDEXED_PART, USUAL_PARTS, MOST_INDEXED_PARTS), most);
}

/* ---- Reading --------------------------------------------------------------------------------------------------- */

static input_set *open_member(combiner *w, const shard_share *share, rf_error *error)
{
    const rf_source *source = w->of->members->source;
    const uint64_t parts = count_parts(w->of->params, source), part = share->told.part;
    input_set *set = rfi_members_new(w, &share->told, 1, error);

    if (!set)
        return NULL;

    member_input *m = set->inputs;
    if (share->division_count > 1) {
        m->strided = true;
        if (rfi_members_divide(set, share, error) == RF_OK)
            return set;
        rfi_members_close(set);
        return NULL;
    }
    if (parts) {
        m->shard.index = part;
        m->shard.count = parts;
        m->first_part = run_begin(source->info.parts, parts, part);
        m->parts = run_begin(source->info.parts, parts, part + 1) - m->first_part;
    }
    return set;
}

static void close_shard(void *iterator)
{
    stage_shard *s = iterator;

    if (s->spec->free_group)
        s->spec->free_group(s->group);
    rfi_stage_input_close(s->input);
    rfi_bytes_free(&s->start);
    rfi_bytes_free(&s->cursor);
    free(s);
}

static rf_status open_shard(void *state, const rf_shard *shard, void **iterator, rf_error *error)
{
    combiner *w = state;
    const shard_stage_spec *spec = w->of->params;
    stage_shard *s = calloc(1, sizeof *s + spec->group_size);

    if (!s)
        return rfi_error_no_memory(error);
    s->spec = spec;
    s->worker = w;
    if (shard->shuffle)
        s->key = hash_pair(hash_pair(epoch_key(shard->seed, shard->epoch, KEY_GROUP), shard->index), shard->part);

    input_set *set = open_member(w, (const shard_share *)shard, error);
    s->input = rfi_stage_input_open(set, spec->unit_bytes ? MOST_BAD_JOINED : 1, error);
    if (!s->input) {
        close_shard(s);
        return RF_ERR_MEMORY;
    }
    *iterator = s;
    return RF_OK;
}

static rf_status slice(void *iterator, uint64_t index, uint64_t count, rf_error *error)
{
    stage_shard *s = iterator;

    (void)error;
    rfi_stage_input_slice(s->input, index, count);
    s->number = s->rows = s->size = s->emitted = 0;
    return RF_OK;
}

/* Of a run of the input's parts it names the first, since the reader of that gives hints for the rest. */
static uint64_t prefetch(void *state, const rf_shard *shard, const slice_hint *hints, size_t count)
{
    const combiner *w = state;
    const rf_source *input = w->of->members->source;
    const uint64_t parts = count_parts(w->of->params, input);
    uint64_t total = 0;

    for (const slice_hint *h = hints; parts && h < hints + count; h++) {
        slice_hint own = *h;

        own.part = run_begin(input->info.parts, parts, h->part);
        total += rfi_stream_hints_pass(w->readers[0]->stages, shard, &own, 1);
    }
    return total;
}

static rf_status gather(stage_shard *s, size_t batch_size, bool replaying, rf_error *error)
{
    const group_setting setting = {.key = s->key ? hash_pair(s->key, s->number) | 1 : 0, .batch_size = batch_size};

    rfi_stage_input_begin(s->input, replaying, error);
    s->rows = 0;

    const rf_status status = s->spec->gather(s->worker->own, s->group, s->input, &setting, &s->rows);
    if (status < 0)
        return status;
    s->size = s->rows + rfi_stage_input_bad_count(s->input);
    return RF_OK;
}

static rf_status gather_again(stage_shard *s, size_t batch_size, rf_error *error)
{
    RETURN_ON_ERROR(gather(s, batch_size, true, error));
    if (s->emitted < s->size)
        return RF_OK;
    return rf_error_set(error, RF_ERR_STATE, "%s: the saved place is past its rows' end; has the data changed?",
                        s->worker->of->name);
}

/* The count is the thread's, since a run of empty groups goes on through many parts. */
static rf_status count_group(const stage_shard *s, rf_error *error)
{
    static _Thread_local uint64_t empty_groups;

    empty_groups = s->size ? 0 : empty_groups + 1;
    return empty_groups && empty_groups % EMPTY_GROUPS_A_PULSE == 0 ? rfi_pulse(error) : RF_OK;
}

static rf_status check_fruitless(const combination *c, uint64_t passed, rf_error *error)
{
    const rf_source *input = c->members->source;

    if (passed <= LEAST_FRUITLESS || !input->base->endless)
        return RF_OK;

    const uint64_t most_records = max_u64(rfi_source_size(input) / LEAST_RECORD_BYTES, source_records(input));
    if (passed <= MOST_FRUITLESS && (!most_records || passed <= most_records))
        return RF_OK;
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "%s has given nothing for %" PRIu64 " samples of an endless source, and might never; if so few "
                        "are meant to pass, apply it to each source before the mix",
                        c->name, passed);
}

/* Has a group with something left to give, or returns RF_END. */
static rf_status reach_group(stage_shard *s, size_t batch_size, const rf_sample *rows)
{
    const uint64_t passed = rfi_stage_input_passed(s->input);

    if (s->emitted > s->size)
        return gather_again(s, batch_size, rows->error);
    while (s->emitted == s->size) {
        if (rfi_stage_input_has_ended(s->input))
            return RF_END;
        RETURN_ON_ERROR(check_fruitless(s->worker->of, rfi_stage_input_passed(s->input) - passed, rows->error));
        s->number++;
        s->size = s->emitted = s->start.size = 0;
        RETURN_ON_ERROR(rfi_stage_input_tell(s->input, &s->start, rows->error));
        RETURN_ON_ERROR(gather(s, batch_size, rows->replaying, rows->error));
        RETURN_ON_ERROR(count_group(s, rows->error));
    }
    return RF_OK;
}

static rf_status next_batch(void *iterator, size_t *count, rf_sample *rows)
{
    stage_shard *s = iterator;
    const size_t room = *count;

    *count = 0;
    RETURN_ON_ERROR(reach_group(s, room, rows));
    if (s->emitted >= s->rows)
        return rfi_stage_input_report(s->input, s->emitted++ - s->rows, rows->error);

    const size_t left = s->spec->batch_at ? s->spec->batch_at(s->group, s->emitted) : s->rows - s->emitted;
    const size_t taken = min_u64(left, room);
    RETURN_ON_ERROR(s->spec->write(s->worker->own, s->group, s->emitted, taken, rows));
    s->emitted += taken;
    *count = taken;
    return RF_OK;
}

/* The table's calls commit what they copy, with its ids. But a callback's rows are its caller's to commit and name. */
rf_status rfi_stage_copy_rows(rf_sample *rows, const table *from, const uint64_t *picks, size_t first, size_t count)
{
    const row_run run = {.first = (uint32_t)first, .count = (uint32_t)count};
    table *t = rows->table;

    RETURN_ON_ERROR(picks ? rfi_table_gather(t, from, picks + first, count, rows->error)
                          : rfi_table_append(t, &from, &run, 1, rows->error));
    t->rows = rows->first;
    for (size_t i = 0; i < count; i++)
        t->ids[t->rows + i] = placing_at(rows->placing, i);
    return RF_OK;
}

static rf_status tell(void *iterator, const void **cursor, size_t *size, rf_error *error)
{
    stage_shard *s = iterator;
    const bool between_groups = s->emitted == s->size;
    const uint64_t words[CURSOR_WORDS] = {
        [NUMBER] = htole64(s->number), [EMITTED] = htole64(between_groups ? 0 : s->emitted)};

    if (!rfi_bytes_assign(&s->cursor, words, sizeof words))
        return rfi_error_no_memory(error);
    if (between_groups)
        RETURN_ON_ERROR(rfi_stage_input_tell(s->input, &s->cursor, error));
    else if (!rfi_bytes_append(&s->cursor, s->start.data, s->start.size))
        return rfi_error_no_memory(error);
    *cursor = s->cursor.data;
    *size = s->cursor.size;
    return RF_OK;
}

static rf_status seek(void *iterator, const void *cursor, size_t size, rf_error *error)
{
    stage_shard *s = iterator;
    uint64_t words[CURSOR_WORDS];

    if (size < sizeof words)
        return rf_error_set(error, RF_ERR_STATE, "%s: the saved place is not one of this stage", s->worker->of->name);
    memcpy(words, cursor, sizeof words);
    s->number = le64toh(words[NUMBER]);
    s->emitted = le64toh(words[EMITTED]);
    if (!rfi_bytes_assign(&s->start, (const unsigned char *)cursor + sizeof words, size - sizeof words))
        return rfi_error_no_memory(error);
    return rfi_stage_input_seek(s->input, s->start.data, s->start.size, error);
}

/* ---- Making the source ----------------------------------------------------------------------------------------- */

static const char *fault_in(const rf_source *source)
{
    if (!source)
        return "the source is NULL";
    if (source_is_opaque(source))
        return "an opaque source has no samples";
    if (source->collate)
        return "the source is collated, which must come last";
    if (source_blends(source))
        return "the source " BLENDING_FAULT "; put this stage before `augment`";
    if (source_makes_batches(source))
        return "the source makes its own batches, which it would undo; put it before `bucket` or `max_tokens`";
    return NULL;
}

/* Each part's share of the input's size, or NULL if that is not known or memory runs out. */
static uint64_t *measure_parts(const rf_source *source, uint64_t parts)
{
    const part_sizes sizes = source_part_sizes(source);
    const bool is_known = parts && (sizes.bytes || !source->info.iterable);
    uint64_t *measures = is_known ? calloc(parts, sizeof *measures) : NULL;

    for (uint64_t part = 0; measures && part < parts; part++) {
        if (!sizes.bytes) {
            measures[part] = rfi_source_size(source) / parts;
            continue;
        }
        for (uint64_t i = run_begin(sizes.count, parts, part); i < run_begin(sizes.count, parts, part + 1); i++)
            measures[part] += sizes.bytes[i];
    }
    return measures;
}

static rf_source *publish(combination *c, rf_error *error)
{
    const shard_stage_spec *spec = c->params;
    const rf_source *source = c->members->source;
    const rf_iterable_spec own = {.max_shards = source->info.max_shards,
                                  .parts = count_parts(spec, source),
                                  .whole_batches = spec->batch_at != NULL,
                                  .open = open_shard,
                                  .next_batch = next_batch,
                                  .tell = tell,
                                  .seek = seek,
                                  .close = close_shard};
    uint64_t *sizes = measure_parts(source, own.parts);
    const stream_traits traits = {.stages = true,
                                  .endless = source->base->endless,
                                  .slow_to_open = spec->unit_bytes > 0,
                                  .part_bytes = sizes,
                                  .prefetch = prefetch,
                                  .slice = !spec->unit_bytes && rfi_member_can_slice(c->members) ? slice : NULL};
    rf_source *made = rfi_combination_publish_iterable(c, own, traits, error);

    free(sizes);
    if (!made)
        return NULL;
    made->costly |= spec->costly;
    c->own = LIFECYCLE_OF(*spec);
    return made;
}

static rf_source *make_stage(rf_source *source, const shard_stage_spec *spec, uint64_t hash, rf_error *error)
{
    if (fault_in(source)) {
        rf_error_set(error, RF_ERR_ARGUMENT, "%s: %s", spec->name, fault_in(source));
        return NULL;
    }

    const size_t name_size = strlen(spec->name) + 1;
    combination *c = rfi_combination_new("stage", &source, 1, sizeof *spec + name_size, error);
    if (!c)
        return NULL;

    shard_stage_spec *own = memcpy(c->params, spec, sizeof *spec);
    c->name = memcpy(own + 1, spec->name, name_size);
    c->hash = hash;

    const rf_field *fields = spec->field_count ? spec->fields : source->info.fields;
    const size_t count = spec->field_count ? spec->field_count : source->info.field_count;
    for (size_t i = 0; i < count; i++)
        if (rfi_combination_add_field(c, &fields[i], fields[i].name, error) != RF_OK)
            return rfi_combination_abandon(c);
    return publish(c, error);
}

rf_source *rfi_shard_stage(rf_source *source, const shard_stage_spec *spec, rf_error *error)
{
    const char *fingerprint = spec->fingerprint ? spec->fingerprint : "";

    return make_stage(source, spec, XXH3_64bits(fingerprint, strlen(fingerprint)), error);
}

rf_source *rfi_shard_stage_over(const rf_source *stage, rf_source *source, const rf_field *fields, rf_error *error)
{
    const combination *c = stage->combination;
    shard_stage_spec spec = *rfi_shard_stage_spec(stage);

    spec.name = c->name;
    spec.fields = fields;
    spec.field_count = stage->info.field_count;
    spec.destroy = NULL;
    return make_stage(source, &spec, c->hash, error);
}
