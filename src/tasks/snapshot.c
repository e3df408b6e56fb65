/* Taking a snapshot: opens the data, counts what the format has not, hashes the files and writes the manifest. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/pulse.h"
#include "tasks/snapshot.h"
#include "tasks/task.h"

typedef struct {
    rf_task task;
    tally tally;
    rf_source *source;
    manifest manifest;
    char *target;
} snapshot;

static void clear_tally(tally *t)
{
    rf_source_close(t->published);
    rf_source_close(t->staged);
    free(t->lengths);
    cJSON_Delete(t->inferred);
}

/*
 * Only a stream has parts, so the data is opened as one, whatever the mode. But a stage cuts a map into other parts
 * than a stream, so what it is to count must be opened as it will be read.
 */
static rf_status open_data(snapshot *s, const char *const *paths, size_t count, const cJSON *options, rf_error *error)
{
    tally *t = &s->tally;

    t->recording = true;
    s->source = rfi_open(paths, count, options, t, error);
    if (t->changed_mode && (s->source ? t->staged != NULL : error->status == RF_ERR_UNSUPPORTED)) {
        clear_tally(t);
        rf_source_close(s->source);
        *t = (tally){.recording = true, .keeps_mode = true};
        s->source = rfi_open(paths, count, options, t, error);
    }
    if (t->has_pipe)
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "a pipe can be read only once, so it has no snapshot; `ringfeed pack` saves it with one");
    return s->source ? RF_OK : error->status;
}

static bool holds_manifest(const char *path)
{
    unsigned char head[FORMAT_HEAD_SIZE];
    FILE *in = fopen(path, "re");
    const bool found = in && rfi_format_manifest.recognise(head, fread(head, 1, sizeof head, in));

    if (in)
        fclose(in);
    return found;
}

static rf_status check_target(const snapshot *s, rf_error *error)
{
    struct stat status;

    if (lstat(s->target, &status) != 0)
        return errno == ENOENT ? RF_OK : rfi_error_errno(error, RF_ERR_FILE, "%s", s->target);
    if (!S_ISREG(status.st_mode) || !holds_manifest(s->target))
        return rf_error_set(error, RF_ERR_FILE, "%s exists and is no manifest; choose another name", s->target);
    if (!s->task.replace)
        return rf_error_set(error, RF_ERR_FILE, "%s exists; choose another name, or set `replace`", s->target);
    return RF_OK;
}

typedef struct {
    const rf_task *reports_to; /* or NULL */
    uint64_t *counts;
} counter;

/* A bad record has a place in the order like any other. */
static rf_status count_finding(void *context, const finding *f, const void *data, rf_error *error)
{
    const counter *c = context;
    rf_error fault;

    if (f->fault != RF_OK && finding_fault(f, data, &fault) != RF_ERR_SAMPLE)
        return rfi_error_copy(error, &fault);
    if (f->fault != RF_OK && c->reports_to)
        task_report(c->reports_to, &fault);
    c->counts[f->range] += f->samples + (f->fault != RF_OK);
    return RF_OK;
}

/* Leaves `counts` empty for a source that is not read part by part. */
static rf_status count_parts(const snapshot *s, rf_source *source, bytes *counts, rf_error *error)
{
    const rf_source_info *info = source ? rf_source_describe(source) : NULL;

    if (!info || !info->parts || (!info->part_lengths && info->max_shards != info->parts))
        return RF_OK;
    if (!rfi_bytes_reserve(counts, info->parts * sizeof(uint64_t)))
        return rfi_error_no_memory(error);
    counts->size = info->parts * sizeof(uint64_t);
    if (info->part_lengths) {
        memcpy(counts->data, info->part_lengths, counts->size);
        return RF_OK;
    }
    memset(counts->data, 0, counts->size);

    counter c = {.reports_to = source == s->tally.published ? &s->task : NULL, .counts = (uint64_t *)counts->data};
    return rfi_scan(&(scan){.source = source, .task = &s->task, .context = &c, .take = count_finding}, error);
}

static bool list_parts(manifest *m, const tally *t, const uint64_t *counts, size_t count)
{
    bool good = true;

    m->records = 0;
    for (size_t i = 0; good && i < count; i++) {
        const file_part *part = &t->parts[i];
        const listed_part listed = {.file = part->content ? (uint64_t)(part->content - t->contents) : RF_UNKNOWN,
                                    .begin = part->begin,
                                    .end = part->end,
                                    .records = counts[i]};
        m->records += counts[i];
        good = rfi_bytes_append(&m->parts, &listed, sizeof listed);
    }
    return good;
}

/* What the format said of a file stands. Otherwise its parts say, if none spans files. */
static void count_files(manifest *m, const tally *t)
{
    const listed_part *parts = (const listed_part *)m->parts.data;
    const size_t part_count = m->parts.size / sizeof *parts;
    bool by_parts = part_count > 0;

    for (size_t i = 0; i < part_count; i++)
        by_parts = by_parts && parts[i].file != RF_UNKNOWN;
    for (size_t i = 0; by_parts && i < part_count; i++)
        manifest_file(m, parts[i].file)->records += parts[i].records;
    for (size_t i = 0; i < t->file_count; i++)
        if (t->lengths[i] != RF_UNKNOWN || !by_parts)
            manifest_file(m, i)->records = t->lengths[i];
}

static rf_status count_records(snapshot *s, rf_error *error)
{
    const tally *t = &s->tally;
    manifest *m = &s->manifest;
    bytes counts = {0};
    rf_status status = count_parts(s, t->parts ? t->published : NULL, &counts, error);

    m->records = t->length;
    if (status == RF_OK && counts.size && !list_parts(m, t, (uint64_t *)counts.data, counts.size / sizeof(uint64_t)))
        status = rfi_error_no_memory(error);
    rfi_bytes_free(&counts);
    if (status != RF_OK)
        return status;
    count_files(m, t);
    return count_parts(s, t->staged, &m->staged, error);
}

static rf_status note_digest(void *context, size_t index, const file_digest *digest, const rf_error *fault,
                             rf_error *error)
{
    manifest_file(context, index)->digest = *digest;
    return fault ? rfi_error_copy(error, fault) : RF_OK;
}

/* The options go through their own text, since the fingerprint must be that of what is read back. */
static rf_status note_options(manifest *m, const cJSON *options, rf_error *error)
{
    cJSON *kept = rfi_manifest_options(options, m->format);
    char *text = cJSON_PrintUnformatted(kept);

    m->options = cJSON_Parse(text);
    cJSON_free(text);
    cJSON_Delete(kept);
    return m->options ? RF_OK : rfi_error_no_memory(error);
}

static rf_status write_manifest(const snapshot *s, rf_error *error)
{
    size_t size;
    char *text = rfi_manifest_print(&s->manifest, &size);
    atomic_file d;

    if (!text)
        return rfi_error_no_memory(error);

    rf_status status = rfi_atomic_file_open(&d, s->target, error);
    if (status == RF_OK && (status = rfi_atomic_file_write(&d, text, size, error)) == RF_OK &&
        (status = check_target(s, error)) == RF_OK)
        status = rfi_atomic_file_publish(&d, error);
    rfi_atomic_file_close(&d);
    free(text);
    return status;
}

static rf_status take(snapshot *s, const char *const *paths, size_t count, const cJSON *options, rf_error *error)
{
    const tally *t = &s->tally;
    manifest *m = &s->manifest;
    pulse_watch watch;

    rfi_pulse_watch(&watch, &s->task);

    rf_status status = open_data(s, paths, count, options, error);
    if (rfi_interrupted())
        status = rfi_pulse(error);
    rfi_pulse_unwatch(&watch);
    m->format = t->format;
    m->inferred = t->inferred;
    s->tally.inferred = NULL;
    if (status != RF_OK || (status = rfi_manifest_place(m, t, paths, count, &s->target, error)) != RF_OK ||
        (status = check_target(s, error)) != RF_OK || (status = note_options(m, options, error)) != RF_OK ||
        (status = count_records(s, error)) != RF_OK ||
        (status = rfi_digest_files(t->contents[0].file, t->file_count, &s->task, note_digest, m, error)) != RF_OK)
        return status;
    return write_manifest(s, error);
}

char *rf_snapshot(const char *const *paths, size_t count, const char *options, const char *target, const rf_task *task,
                  rf_error *error)
{
    snapshot s = {.target = target ? strdup(target) : NULL};
    rf_error cause;
    cJSON *parsed = rfi_options_parse(options, &cause);
    rf_status status = parsed ? rfi_task_read(&s.task, task, &cause) : RF_ERR_ARGUMENT;

    if (status == RF_OK)
        status = target && !s.target ? rfi_error_no_memory(&cause) : take(&s, paths, count, parsed, &cause);
    rfi_manifest_free(&s.manifest);
    clear_tally(&s.tally);
    rf_source_close(s.source);
    cJSON_Delete(parsed);
    if (status == RF_OK)
        return s.target;
    rfi_error_copy(error, &cause);
    free(s.target);
    return NULL;
}
