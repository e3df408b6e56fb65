/*
 * The input is read in chunks, so that a transform of many rows gets them in one call. A place is the start of a chunk
 * and a count. Such a transform's results may depend on its neighbours, so a chunk's size follows from the data alone.
 */
#include "graph/stage_input.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/number.h"
#include "batch/notes.h"
#include "batch/origins.h"
#include "graph/hints.h"
#include "graph/nested.h"
#include "graph/outline.h"
#include "graph/reader.h"
#include "graph/stage_cursor.h"
#include "plan/keys.h"

/* The first is small, since its rows may be large or slow. Only a batched transform gains from the most. */
enum { FIRST_CHUNK = 8, GROWTH = 4, MOST_ROWS = 64, MOST_BATCHED_ROWS = 256 };
#define CHUNK_BYTES (256 * KIB)

/* One record of a chunk. */
typedef struct {
    bool bad;
    size_t at; /* its row, or where its note begins */
} record;

struct stage_input {
    input_set *set;
    rf_reader *reader;
    load load; /* its notes are those of the chunk */
    scratch raw, finished;

    /* The chunk. After a seek it has no records until it has been read again. */
    bytes start;
    uint64_t wanted, next_wanted;
    record records[MOST_BATCHED_ROWS];
    size_t count, next;
    rf_error after; /* what follows its records: RF_OK, RF_END or a failure */

    rf_sample row; /* the next, as it is lent */
    bytes draws;
    uint64_t used, passed;

    /* The group. */
    bool replaying;
    size_t most_bad;
    bytes bad, bad_offsets;
};

static member_input *member_of(const stage_input *input)
{
    return input->set->inputs;
}

static table *rows_of(stage_input *input)
{
    const rf_source *source = input->reader->source;

    return source->info.iterable && !source->transforms ? &input->raw.table : &input->finished.table;
}

/* A live source's rows do not wait for those that come after them. */
static uint64_t most_rows(const stage_input *input)
{
    const rf_source *source = input->reader->source;

    if (source->batched)
        return MOST_BATCHED_ROWS;
    return source->info.replayable ? MOST_ROWS : 1;
}

static void rewind_input(stage_input *input)
{
    const member_input *m = member_of(input);
    const uint64_t key = epoch_key(m->shard.seed, m->shard.epoch, KEY_RANDOM);

    /* Each slice of a part counts its ids from 0. */
    input->load.key = hash_pair(hash_pair(key, input->reader->depth + input->reader->lineage), m->slice);

    /* Each transform adds its number. A mix gains or loses one of its own as its members change, so that does not
     * count. */
    input->load.key -= input->reader->source->base->defers;
    input->next_wanted = min_u64(FIRST_CHUNK, most_rows(input));
    input->count = input->next = input->used = 0;
    input->after.status = RF_OK;
}

stage_input *rfi_stage_input_open(input_set *set, size_t most_bad, rf_error *error)
{
    if (!set)
        return NULL;

    stage_input *input = calloc(1, sizeof *input);
    if (!input) {
        rfi_members_close(set);
        rfi_error_no_memory(error);
        return NULL;
    }
    input->set = set;
    input->reader = set->worker->readers[0];
    input->load = (load){.epoch = member_of(input)->shard.epoch, .skip = true, .nested = true};
    input->row = (rf_sample){.epoch = input->load.epoch, .saved_draws = &input->draws, .read_only = true};
    input->most_bad = most_bad;
    rewind_input(input);

    const rf_source *source = input->reader->source;
    if (rfi_scratch_init(&input->raw, &source->base->schema) && rfi_scratch_init(&input->finished, &source->schema))
        return input;
    rfi_stage_input_close(input);
    rfi_error_no_memory(error);
    return NULL;
}

void rfi_stage_input_close(stage_input *input)
{
    if (!input)
        return;
    rfi_members_close(input->set);
    rfi_scratch_free(&input->raw);
    rfi_scratch_free(&input->finished);
    rfi_bytes_free(&input->load.notes);
    rfi_bytes_free(&input->start);
    rfi_bytes_free(&input->draws);
    rfi_bytes_free(&input->bad);
    rfi_bytes_free(&input->bad_offsets);
    free(input);
}

void rfi_stage_input_slice(stage_input *input, uint64_t index, uint64_t count)
{
    member_input *m = member_of(input);

    rfi_member_close(m);
    m->taken = 0;
    m->slice = index;
    m->slices = count;
    rewind_input(input);
}

/* ---- Chunks ---------------------------------------------------------------------------------------------------- */

static size_t note_of(const stage_input *input, uint64_t id)
{
    const bytes *notes = &input->load.notes;
    size_t at = 0;

    for (rf_error note;; at += rfi_notes_read(notes->data + at, NULL)) {
        rfi_notes_read(notes->data + at, &note);
        if (note.sample == id)
            return at;
    }
}

/* Each of the ids has become a row or a note. */
static void list_records(stage_input *input, const uint64_t *ids, size_t count)
{
    const table *rows = rows_of(input);

    for (size_t i = 0, row = 0; i < count; i++) {
        const bool bad = row == rows->rows || rows->ids[row] != ids[i];

        input->records[i] = (record){.bad = bad, .at = bad ? note_of(input, ids[i]) : row++};
    }
    input->count = count;
}

static rf_status read_by_index(stage_input *input)
{
    uint64_t indices[MOST_BATCHED_ROWS];
    const size_t count = rfi_member_indices(input->set, member_of(input), input->wanted, indices);
    const placing where = {.each = indices};

    RETURN_ON_ERROR(scratch_begin(&input->finished, input->wanted, input->load.error));
    RETURN_ON_ERROR(rfi_reader_fetch(input->reader, indices, count, where, &input->finished.table, &input->load));
    RETURN_ON_ERROR(rfi_reader_stamp_all(input->reader, &input->finished.table, input->load.error));
    list_records(input, indices, count);
    input->after.status = count < input->wanted ? RF_END : RF_OK;
    return RF_OK;
}

/* A bad record ends the chunk. So does a failure, which waits until the rows before it have been taken. */
static rf_status read_in_order(stage_input *input, bool replaying)
{
    table *raw = &input->raw.table;
    load *l = &input->load;

    RETURN_ON_ERROR(scratch_begin(&input->raw, input->wanted, l->error));
    input->after.status = rfi_iterator_read(member_of(input)->stream, input->wanted, raw, replaying, &input->after);
    if (input->reader->source->transforms) {
        rfi_reader_expect_files(input->reader, raw, 0, raw->rows);
        RETURN_ON_ERROR(scratch_begin(&input->finished, input->wanted, l->error));
        RETURN_ON_ERROR(
            rfi_reader_transform_all(input->reader, raw, (placing){.each = raw->ids}, &input->finished.table, l));
    }
    list_records(input, raw->ids, raw->rows);
    if (input->after.status != RF_ERR_SAMPLE)
        return RF_OK;
    input->records[input->count++] = (record){.bad = true, .at = l->notes.size};
    if (!rfi_notes_add(&l->notes, &input->after, 0))
        return rfi_error_no_memory(l->error);
    input->after.status = RF_OK;
    return RF_OK;
}

/* Shards aim at different sizes, so that they do not all stop to read a chunk in the same step. */
static uint64_t size_after(stage_input *input)
{
    const uint64_t raw = member_of(input)->stream ? rfi_table_bytes(&input->raw.table) : 0;
    const uint64_t size = max_u64(max_u64(raw, rfi_table_bytes(rows_of(input))), 1);
    const uint64_t aim = CHUNK_BYTES / 24 * (16 + hash_mix(member_of(input)->shard.index) % 16);

    return clamp_u64(input->count * aim / size, 1, min_u64(GROWTH * input->wanted, most_rows(input)));
}

/* Leaves the member's place in the set's cursor. An open mix has its weights there. */
static rf_status tell_member(stage_input *input, rf_error *error)
{
    RETURN_ON_ERROR(rfi_member_open(input->set, member_of(input), error));
    return rfi_members_tell(input->set, error);
}

static bool awaits_chunk_again(const stage_input *input)
{
    return !input->count && (input->next || input->used);
}

static rf_status read_chunk(stage_input *input)
{
    const bool again = awaits_chunk_again(input);
    const bytes *cursor = &input->set->cursor;
    rf_error *error = input->load.error;

    RETURN_ON_ERROR(rfi_member_open(input->set, member_of(input), error));
    if (!again) {
        RETURN_ON_ERROR(rfi_members_tell(input->set, error));
        if (!rfi_bytes_assign(&input->start, cursor->data, cursor->size))
            return rfi_error_no_memory(error);
        input->next = 0;
    }
    input->wanted = input->next_wanted;
    input->count = input->load.notes.size = 0;
    RETURN_ON_ERROR(member_of(input)->stream ? read_in_order(input, again || input->replaying) : read_by_index(input));
    input->next_wanted = size_after(input);
    if (!again || input->next + (input->used > 0) <= input->count)
        return RF_OK;
    if (input->after.status < 0)
        return rfi_error_copy(error, &input->after);
    return rf_error_set(error, RF_ERR_STATE, "a stage's input ends before the saved place; has the data changed?");
}

/* ---- Rows ------------------------------------------------------------------------------------------------------ */

void rfi_stage_input_begin(stage_input *input, bool replaying, rf_error *error)
{
    input->replaying = replaying;
    input->load.error = error;
    input->bad.size = input->bad_offsets.size = 0;
}

size_t rfi_stage_input_bad_count(const stage_input *input)
{
    return input->bad_offsets.size / sizeof(size_t);
}

rf_status rfi_stage_input_report(const stage_input *input, size_t number, rf_error *error)
{
    rfi_notes_read(input->bad.data + ((const size_t *)input->bad_offsets.data)[number], error);
    return RF_ERR_SAMPLE;
}

/* The loader knows only the next record's place among the stage's rows. One that could not be read names its own. */
static void name_record(const stage_input *input, rf_error *failure)
{
    const rf_reader *reader = input->reader;
    const table *raw = &input->raw.table;
    size_t count = 0;

    if (!member_of(input)->stream) {
        rfi_error_suffix(failure, " (index %" PRIu64 ")", failure->sample);
        if (reader->outlined)
            rfi_outline_name_record(reader->root->source,
                                    (record_origin){.address.record = failure->sample, .node = reader->node}, failure);
        return;
    }

    const record_origin *origins = input->next < raw->rows ? origins_of_row(raw, input->next, &count) : NULL;
    if (count && reader->outlined)
        rfi_outline_name_record(reader->root->source, *origins, failure);
}

/* Goes past the next record, whose failure is at hand. */
static rf_status pass_bad(stage_input *input, rf_error *failure)
{
    const size_t offset = input->bad.size;

    name_record(input, failure);
    if (!rfi_notes_add(&input->bad, failure, 0) || !rfi_bytes_append(&input->bad_offsets, &offset, sizeof offset))
        return rfi_error_no_memory(input->load.error);
    rfi_stage_input_pop(input);
    return RF_OK;
}

bool rfi_stage_input_has_row(const stage_input *input)
{
    return input->next < input->count && !input->records[input->next].bad &&
           rfi_stage_input_bad_count(input) < input->most_bad;
}

static rf_status reach_row(stage_input *input)
{
    while (!rfi_stage_input_has_row(input)) {
        if (rfi_stage_input_bad_count(input) >= input->most_bad || rfi_stage_input_has_ended(input))
            return RF_END;
        if (input->next < input->count) {
            rf_error failure;

            rfi_notes_read(input->load.notes.data + input->records[input->next].at, &failure);
            RETURN_ON_ERROR(pass_bad(input, &failure));
        } else if (input->after.status < 0) {
            return rfi_error_copy(input->load.error, &input->after);
        } else {
            RETURN_ON_ERROR(read_chunk(input));
        }
    }
    return RF_OK;
}

rf_status rfi_stage_input_peek(stage_input *input, rf_sample **row)
{
    if (!rfi_stage_input_has_row(input))
        RETURN_ON_ERROR(reach_row(input));

    table *rows = rows_of(input);
    const size_t at = input->records[input->next].at;
    rf_sample *lent = &input->row;

    /* Building a whole rf_sample for each row would cost more than a filter's condition does. */
    lent->table = rows;
    lent->first = lent->row = at;
    lent->end = at + 1;
    lent->key = input->load.key + input->reader->opened;
    lent->placing.position = rows->ids[at];
    lent->draws = 0;
    lent->draws_saved = lent->broken = false;
    lent->error = input->load.error;
    lent->error->status = RF_OK;
    *row = lent;
    return RF_OK;
}

void rfi_stage_input_pop(stage_input *input)
{
    input->next++;
    input->passed++;
    input->used = 0;
}

rf_status rfi_stage_input_reject(stage_input *input, rf_status status)
{
    const char *name = input->set->worker->of->name;
    rf_error *error = input->load.error;

    if (rfi_load_failure(&input->load, &input->row, status, name) != RF_ERR_SAMPLE)
        return error->status;
    error->sample = rf_sample_id(&input->row);
    return pass_bad(input, error);
}

uint64_t *rfi_stage_input_used(stage_input *input)
{
    return &input->used;
}

rf_error *rfi_stage_input_error(stage_input *input)
{
    return input->load.error;
}

uint64_t rfi_stage_input_passed(const stage_input *input)
{
    return input->passed;
}

bool rfi_stage_input_has_ended(const stage_input *input)
{
    return input->next == input->count && input->after.status == RF_END;
}

/* ---- The place ------------------------------------------------------------------------------------------------- */

rf_status rfi_stage_input_tell(stage_input *input, bytes *cursor, rf_error *error)
{
    const bool between_chunks = input->next == input->count && !input->used && input->after.status >= RF_OK;
    const bytes *start = between_chunks ? &input->set->cursor : &input->start;
    const uint64_t words[PLACE_WORDS] = {[WANTED] = htole64(between_chunks ? input->next_wanted : input->wanted),
                                         [NEXT] = htole64(between_chunks ? 0 : input->next),
                                         [USED] = htole64(input->used)};

    if (between_chunks)
        RETURN_ON_ERROR(tell_member(input, error));
    if (!rfi_bytes_append(cursor, words, sizeof words) || !rfi_bytes_append(cursor, start->data, start->size))
        return rfi_error_no_memory(error);
    return RF_OK;
}

rf_status rfi_stage_input_seek(stage_input *input, const void *cursor, size_t size, rf_error *error)
{
    uint64_t words[PLACE_WORDS] = {0};

    if (size >= sizeof words)
        memcpy(words, cursor, sizeof words);
    input->wanted = input->next_wanted = le64toh(words[WANTED]);
    input->next = le64toh(words[NEXT]);
    input->used = le64toh(words[USED]);
    if (!input->wanted || input->wanted > MOST_BATCHED_ROWS || input->next > input->wanted)
        return rf_error_set(error, RF_ERR_STATE, "the saved place is not one in this stage's input");
    if (!rfi_bytes_assign(&input->start, (const unsigned char *)cursor + sizeof words, size - sizeof words))
        return rfi_error_no_memory(error);
    return rfi_members_seek(input->set, input->start.data, input->start.size, error);
}
