/* Hashing files in the workers, and comparing them with a manifest. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/pulse.h"
#include "loaders/stores.h"
#include "tasks/snapshot.h"
#include "tasks/task.h"

enum { DIGEST, FAULT };

static const rf_field fields[] = {
    [DIGEST] = {.name = "digest", .dtype = RF_UINT8, .ndim = 1, .shape = {sizeof(file_digest)}},
    [FAULT] = {.name = "fault", .dtype = RF_BYTES}, /* an rf_error, or nothing */
};

static rf_status get(void *context, uint64_t index, rf_sample *sample)
{
    rf_error fault;

    if (rfi_file_digest((const file *)context + index, rf_sample_data(sample, DIGEST), &fault) == RF_OK)
        return RF_OK;
    return rf_sample_write(sample, FAULT, &fault, sizeof fault);
}

static uint64_t foresee(void *context, const uint64_t *indices, size_t count)
{
    range_list heads = {0};

    for (size_t i = 0; i < count; i++)
        rfi_range_list_add(&heads, (const file *)context + indices[i], 0, LOOK_AHEAD_WHOLE);

    const uint64_t total = rfi_range_list_prefetch(&heads);
    rfi_range_list_free(&heads);
    return total;
}

typedef struct {
    digest_taker *take;
    void *context;
} taker;

static rf_status take_batch(void *context, const rf_batch *batch, uint64_t *done, rf_error *error)
{
    const taker *t = context;

    return t->take(t->context, (*done)++, rf_batch_data(batch, DIGEST),
                   rf_batch_bytes(batch, FAULT) ? rf_batch_data(batch, FAULT) : NULL, error);
}

rf_status rfi_digest_files(const file *files, size_t count, const rf_task *task, digest_taker *take, void *context,
                           rf_error *error)
{
    const rf_map_spec spec = {.size = sizeof spec,
                              .fields = fields,
                              .field_count = COUNT_OF(fields),
                              .context = (void *)files,
                              .length = count,
                              .get = get,
                              .foresee = foresee};
    rf_error cause;
    rf_source *source = rf_source_from_map(&spec, &cause);

    if (!source)
        return rfi_error_copy(error, &cause);

    const rf_status status = rfi_task_run(task, source, 0, take_batch, &(taker){take, context}, error);
    rf_source_close(source);
    return status;
}

typedef struct {
    rf_task task;
    manifest manifest;
    file_list list;
    uint64_t differing;
} comparison;

static rf_status compare(void *context, size_t index, const file_digest *digest, const rf_error *fault, rf_error *error)
{
    comparison *c = context;
    rf_error changed;

    (void)error;
    if (!fault && memcmp(digest->hash, manifest_file(&c->manifest, index)->digest.hash, sizeof digest->hash) == 0)
        return RF_OK;
    rf_error_set(&changed, RF_ERR_FILE, "%s: the file has changed since the snapshot, although its size has not",
                 c->list.files[index].name);
    task_report(&c->task, fault ? fault : &changed);
    c->differing++;
    return RF_OK;
}

/* To open a pipe is to take from it. */
static bool may_be_stored(const char *path)
{
    struct stat status;

    return rfi_name_is_url(path) || (strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode));
}

/* RF_END unless the path is that of one file, which is a manifest. One that cannot be reached is an error. */
static rf_status read_if_manifest(manifest *m, const char *path, const cJSON *options, rf_error *error)
{
    open_request r = {.options = options, .data.list.settings = rfi_store_settings(options)};
    rf_status status = may_be_stored(path) ? rfi_files_add_one(&r.data.list, path, error) : RF_END;

    if (status == RF_OK && (status = rfi_request_make_contents(&r, error)) == RF_OK)
        status = rfi_format_detect(&r, NULL, NULL) == &rfi_format_manifest
                     ? rfi_manifest_read(m, r.data.contents, error)
                     : RF_END;
    rfi_dataset_free(&r.data);
    return status == RF_END ? rf_error_set(error, RF_END, "%s is not a manifest", rfi_name_shown(path).text) : status;
}

static rf_status compare_all(comparison *c, const char *path, const cJSON *options, rf_error *error)
{
    char *folder = NULL;
    rf_status status = rfi_check_common_options(options, error);
    pulse_watch watch;

    rfi_pulse_watch(&watch, &c->task);
    if (status == RF_OK && (status = read_if_manifest(&c->manifest, path, options, error)) == RF_OK)
        status = rfi_manifest_list(&c->manifest, path, options, &c->list, &folder, error);
    if (rfi_interrupted())
        status = rfi_pulse(error);
    rfi_pulse_unwatch(&watch);
    free(folder);
    if (status == RF_OK)
        status = rfi_digest_files(c->list.files, c->list.count, &c->task, compare, c, error);
    if (status == RF_OK && c->differing)
        return rf_error_set(error, RF_ERR_FORMAT, "%s: %" PRIu64 " of %zu files differ%s from the snapshot",
                            rfi_name_shown(path).text, c->differing, c->list.count, c->differing == 1 ? "s" : "");
    return status;
}

rf_status rf_snapshot_verify(const char *path, const char *options, const rf_task *task, rf_error *error)
{
    comparison c = {0};

    if (!path)
        return rf_error_set(error, RF_ERR_ARGUMENT, "no path was given");

    cJSON *parsed = rfi_options_parse(options, error);
    rf_status status = parsed ? rfi_task_read(&c.task, task, error) : RF_ERR_ARGUMENT;
    if (status == RF_OK)
        status = compare_all(&c, path, parsed, error);
    rfi_files_free(&c.list);
    rfi_manifest_free(&c.manifest);
    cJSON_Delete(parsed);
    return status;
}
