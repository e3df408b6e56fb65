/*
 * The workers' side of a scan. A range is a run of the source's parts or indices. Reading it gives findings, and
 * compressing those is a transform, so that it spreads over all workers even where one alone can read.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "batch/sample.h"
#include "graph/filter.h"
#include "graph/hints.h"
#include "graph/outline.h"
#include "graph/rebuild.h"
#include "tasks/buckets.h"
#include "tasks/media.h"
#include "tasks/shards.h"
#include "tasks/task.h"

enum { MOST_FAULTS_IN_A_ROW = 100, LEAST_COUNTED = 8, MOST_COUNTED = 4096, PARTS_AHEAD = 16 };

typedef struct {
    const scan *scan;
    rf_source *source; /* that is read */
    const rf_source_info *info;
    schema fields;
    uint64_t units; /* parts or indices */
    uint64_t ranges;
} plan;

typedef struct {
    const plan *plan;
    rf_reader *reader;
    media_checker *media; /* or NULL */
} plan_worker;

typedef struct {
    const plan *plan;
    rf_reader *reader;
    media_checker *media;
    rf_iterator *stream; /* of the part `at` */
    uint64_t given;      /* its records so far, bad ones included */
    uint64_t number, at, end, samples;
    unsigned faults_in_a_row;
    bool ended;
    hint_cursor hints;
    block_builder block;
    bytes records;
} range;

static void close_worker(void *state)
{
    plan_worker *w = state;

    rf_reader_close(w->reader);
    rfi_media_checker_close(w->media);
    free(w);
}

static rf_status open_worker(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    plan_worker *w = calloc(1, sizeof *w);
    rf_worker reading = *worker;

    if (!w)
        return rfi_error_no_memory(error);
    w->plan = context;
    reading.verifying = w->plan->scan->verifying;
    if (reading.verifying && w->plan->scan->task->decode) {
        w->media = rfi_media_checker_open(w->plan->info);
        if (!w->media) {
            close_worker(w);
            return rfi_error_no_memory(error);
        }
    }
    w->reader = rf_reader_open(w->plan->source, &reading, error);
    if (!w->reader) {
        close_worker(w);
        return error->status;
    }
    *state = w;
    return RF_OK;
}

static rf_status open_range(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    const plan_worker *w = context;
    const plan *p = w->plan;
    range *s = malloc(sizeof *s);

    if (!s)
        return rfi_error_no_memory(error);
    *s = (range){.plan = p,
                 .reader = w->reader,
                 .media = w->media,
                 .number = shard->part,
                 .at = part_begin(p->units, p->ranges, shard->part),
                 .end = part_begin(p->units, p->ranges, shard->part + 1),
                 .block.fields = &p->fields};
    *iterator = s;
    return RF_OK;
}

static void close_range(void *iterator)
{
    range *s = iterator;

    rf_iterator_close(s->stream);
    hint_cursor_close(&s->hints);
    rfi_block_builder_free(&s->block);
    rfi_bytes_free(&s->records);
    free(s);
}

/* Of the sample that has just been read. A stream's stages and wrappers hide which record that was. */
static void name_record(const range *s, rf_error *error)
{
    const plan *p = s->plan;

    if (!p->info->iterable)
        rfi_outline_name_record(p->source, (record_origin){.address.record = s->at - 1}, error);
    else if (p->source->base->locate && p->units == p->info->parts)
        rfi_outline_name_record(p->source, (record_origin){.address = {.record = s->given, .part = (uint32_t)s->at}},
                                error);
}

static rf_status check_media(const range *s, const rf_sample *sample, rf_error *error)
{
    const rf_status status = s->media ? rfi_media_check(s->media, sample, error) : RF_OK;

    if (status == RF_ERR_SAMPLE)
        name_record(s, error);
    return status;
}

/* All parts are read, and stored data is read ahead into a cache that the workers share. So any may ask. */
static void foresee_parts(const range *s)
{
    const plan *p = s->plan;
    const rf_iterable_spec *spec = &p->source->base->iterable;

    if (!spec->foresee || !p->source->base->locate || p->units != spec->parts)
        return;
    for (uint64_t ahead = 0; ahead <= PARTS_AHEAD && s->at + ahead < p->units; ahead++)
        spec->foresee(spec->foresee_context, s->at + ahead, ahead);
}

/* A fault that is more than a bad sample ends its part. */
static rf_status read_in_order(range *s, rf_sample *out, const rf_sample **sample)
{
    rf_status status = RF_END;

    while (status == RF_END && s->at < s->end) {
        const rf_shard shard = {.size = sizeof shard, .index = s->at, .count = s->plan->units};
        if (!s->stream) {
            foresee_parts(s);
            s->stream = rf_iterator_open(s->reader, &shard, NULL, 0, out->error);
        }
        status = s->stream ? rf_iterator_next(s->stream, out, sample) : out->error->status;
        if (status == RF_OK)
            status = check_media(s, *sample, out->error);
        s->given++;
        if (status != RF_OK && status != RF_ERR_SAMPLE) {
            rf_iterator_close(s->stream);
            s->stream = NULL;
            s->given = 0;
            s->at++;
        }
    }
    return status;
}

static size_t coming_indices(const void *context, uint64_t first, size_t count, uint64_t *indices)
{
    const range *s = context;

    count = min_u64(count, s->end - min_u64(first, s->end));
    for (size_t i = 0; i < count; i++)
        indices[i] = first + i;
    return count;
}

/* One file of many may be gone, so such a fault does not end the range unless it goes on and on. */
static rf_status read_by_index(range *s, rf_sample *out, const rf_sample **sample)
{
    if (s->at == s->end || s->faults_in_a_row == MOST_FAULTS_IN_A_ROW)
        return RF_END;

    reader_look_ahead(s->reader, &s->hints, coming_indices, s, s->at, 1);

    /* The random stream of `out` depends on the shards, and so on the workers. */
    const uint64_t index = s->at++;
    rf_status status = rf_reader_get(s->reader, index, &(rf_sample){.key = index, .error = out->error}, sample);
    if (status == RF_OK)
        status = check_media(s, *sample, out->error);
    s->faults_in_a_row = status == RF_OK || status == RF_ERR_SAMPLE ? 0 : s->faults_in_a_row + 1;
    if (status == RF_ERR_SAMPLE)
        rfi_error_suffix(out->error, " (sample %" PRIu64 ")", index);
    return status;
}

static rf_status give_fault(const range *s, rf_status status, rf_sample *out)
{
    const rf_error cause = *out->error;
    const finding f = {.range = s->number,
                       .fault = status,
                       .reason = cause.reason,
                       .payload = cause.payload,
                       .size = strlen(cause.message)};

    out->error->status = RF_OK;
    rf_sample_write(out, FINDING_DATA, cause.message, f.size);
    return rf_sample_write(out, FINDING_HEAD, &f, sizeof f);
}

static rf_status make_record(range *s, rf_error *error)
{
    const record_head head = {.size = (uint32_t)s->block.size};

    if (!rfi_bytes_append(&s->records, &head, sizeof head) ||
        !rfi_bytes_reserve(&s->records, s->records.size + head.size))
        return rfi_error_no_memory(error);
    rfi_block_take(&s->block, s->records.data + s->records.size);
    s->records.size += head.size;
    return RF_OK;
}

static rf_status keep_sample(range *s, const rf_sample *sample, rf_error *error)
{
    const scan_output output = s->plan->scan->output;

    if (output != SCAN_COUNTS)
        RETURN_ON_ERROR(rfi_block_add(&s->block, sample, error));
    if (output == SCAN_RECORDS)
        return make_record(s, error);
    return RF_OK;
}

/* Only one of the two is in use. */
static uint64_t kept_size(const range *s)
{
    return s->block.size + s->records.size;
}

static rf_status give_samples(range *s, rf_sample *out)
{
    const finding f = {.range = s->number, .samples = s->samples, .last = s->ended, .size = kept_size(s)};
    unsigned char *data = rf_sample_resize(out, FINDING_DATA, f.size);

    if (data && s->block.size)
        rfi_block_take(&s->block, data);
    if (data && s->records.size)
        memcpy(data, s->records.data, s->records.size);
    s->records.size = 0;
    s->samples = 0;
    return rf_sample_write(out, FINDING_HEAD, &f, sizeof f);
}

/* The read-ahead learns that loading has to wait only when a finding is done, so a range's first ones are short. */
static uint64_t most_in_finding(const range *s)
{
    const plan *p = s->plan;

    if (p->scan->output != SCAN_COUNTS)
        return MOST_BLOCK_ROWS;
    if (p->info->iterable)
        return MOST_COUNTED;
    return clamp_u64(s->at - part_begin(p->units, p->ranges, s->number), LEAST_COUNTED, MOST_COUNTED);
}

static rf_status next_finding(void *iterator, rf_sample *out)
{
    range *s = iterator;
    const scan *settings = s->plan->scan;
    const uint64_t most = most_in_finding(s);

    if (s->ended)
        return RF_END;
    while (!s->ended && s->samples < most && kept_size(s) < settings->task->frame_bytes) {
        const rf_sample *sample = NULL;
        const rf_status status = (s->plan->info->iterable ? read_in_order : read_by_index)(s, out, &sample);
        if (status == RF_OK)
            RETURN_ON_ERROR(keep_sample(s, sample, out->error));
        if (status < 0)
            return give_fault(s, status, out);
        s->samples += status == RF_OK;
        s->ended = status == RF_END;
    }
    return give_samples(s, out);
}

static rf_status open_compressor(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    const rf_task *task = context;

    (void)worker;
    return (*state = rfi_packed_compressor(task->level)) ? RF_OK : rfi_error_no_memory(error);
}

static void close_compressor(void *state)
{
    ZSTD_freeCCtx(state);
}

static rf_status compress(void *state, const rf_sample *in, rf_sample *out)
{
    const void *plain = rf_sample_value(in, FINDING_DATA, NULL);
    finding f;

    memcpy(&f, rf_sample_value(in, FINDING_HEAD, NULL), sizeof f);
    if (f.samples == 0) {
        rf_sample_copy(out, FINDING_DATA, in, FINDING_DATA);
    } else {
        const size_t bound = ZSTD_compressBound(f.size);
        void *data = rf_sample_resize(out, FINDING_DATA, bound);
        f.plain_size = f.size;
        if (!data || ZSTD_isError(f.size = ZSTD_compress2(state, data, bound, plain, f.plain_size)))
            return rf_sample_fail(out, RF_ERR_MEMORY, "out of memory");
        rf_sample_resize(out, FINDING_DATA, f.size);
    }
    return rf_sample_write(out, FINDING_HEAD, &f, sizeof f);
}

/* It does not depend on the workers, so neither do the bytes of a pack. */
static void divide(plan *p)
{
    const rf_source_info *info = p->info;

    if (!info->iterable) {
        const uint64_t guessed_row_bytes = p->fields.row_bytes + p->fields.variable_count * KIB;
        p->units = info->length;
        p->ranges = max_u64(divide_up(p->units, max_u64(32 * p->scan->task->frame_bytes / guessed_row_bytes, 16)), 1);
        return;
    }
    p->units = p->ranges = info->parts && info->max_shards == info->parts ? info->parts : 1;

    /* A frame ends with its range, and the parts of a small file are too small to compress well. */
    if (p->scan->output == SCAN_FRAMES)
        p->ranges = max_u64(min_u64(p->units, 24), p->units / 16);
}

static void destroy(void *context)
{
    plan *p = context;

    rf_source_close(p->source);
    rfi_schema_free(&p->fields);
    free(p);
}

static const rf_field finding_fields[] = {
    [FINDING_HEAD] = {.name = "head", .dtype = RF_UINT8, .ndim = 1, .shape = {sizeof(finding)}},
    [FINDING_DATA] = {.name = "data", .dtype = RF_BYTES},
};

static rf_source *publish(plan *p, rf_error *error)
{
    const rf_iterable_spec spec = {.size = sizeof spec,
                                   .fields = finding_fields,
                                   .field_count = COUNT_OF(finding_fields),
                                   .context = p,
                                   .parts = p->ranges,
                                   .replayable = p->info->replayable,
                                   .open = open_range,
                                   .next = next_finding,
                                   .close = close_range,
                                   .worker_open = open_worker,
                                   .worker_close = close_worker,
                                   .destroy = destroy};

    return rf_source_from_iterable(&spec, error);
}

static rf_source *compress_findings(rf_source *findings, const rf_task *task, rf_error *error)
{
    const rf_transform_spec spec = {.size = sizeof spec,
                                    .fields = finding_fields,
                                    .field_count = COUNT_OF(finding_fields),
                                    .context = (void *)task,
                                    .transform = compress,
                                    .worker_open = open_compressor,
                                    .worker_close = close_compressor};
    rf_source *compressed = rf_source_transform(findings, &spec, error);

    rf_source_close(findings);
    return compressed;
}

static rf_source *unblended_input(rf_source *step, size_t number, const void *context, rf_error *error);

/* The same samples and faults, without the blending of MixUp or CutMix, which needs a batch and finds no fault. */
static rf_source *unblended(rf_source *source, rf_error *error)
{
    if (!source_blends(source))
        return rf_source_retain(source);

    rf_source *made = rfi_source_rebuild(source, unblended_input, NULL, error);
    if (made)
        made->blend = NULL;
    return made;
}

static rf_source *unblended_input(rf_source *step, size_t number, const void *context, rf_error *error)
{
    (void)context;
    return unblended(rfi_step_input(step, number), error);
}

static rf_source *source_to_read(const scan *s, rf_error *error)
{
    if (s->source->base->endless) {
        rf_error_set(error, RF_ERR_ARGUMENT, "the source has no end; take a slice of it, or mix with until=\"all\"");
        return NULL;
    }
    if (source_blends(s->source) && s->output != SCAN_COUNTS) {
        rf_error_set(error, RF_ERR_ARGUMENT, "the source " BLENDING_FAULT "; pack it without them");
        return NULL;
    }

    rf_source *source = unblended(s->source, error);
    if (!source || !source->batched || source_makes_batches(source))
        return source;

    /* A range takes its samples one by one, which is how a batched transform, such as a tokenizer, would get them. */
    rf_source *materialized = rfi_source_materialize(source, error);
    rf_source_close(source);
    return materialized;
}

rf_source *rfi_scan_source(const scan *s, rf_error *error)
{
    plan *p = calloc(1, sizeof *p);
    rf_source *findings = NULL;

    if (!p) {
        rfi_error_no_memory(error);
        return NULL;
    }
    p->scan = s;
    p->source = source_to_read(s, error);
    p->info = p->source ? rf_source_describe(p->source) : NULL;
    if (p->info && rfi_schema_init(&p->fields, p->info->fields, p->info->field_count, error) == RF_OK) {
        divide(p);
        findings = publish(p, error);
    }
    if (!findings)
        destroy(p);
    return findings && s->output == SCAN_FRAMES ? compress_findings(findings, s->task, error) : findings;
}
