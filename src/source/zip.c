/* Map-style sources side by side. It uses only the public interface, as a caller's own wrapper would. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/error.h"
#include "base/hash.h"

/* The source's own context has no readers. Each worker has a copy that does. */
typedef struct {
    size_t count;
    struct {
        rf_source *source;
        size_t field_count;
        rf_reader *reader;
    } members[];
} zip;

static size_t zip_size(size_t count)
{
    return sizeof(zip) + count * sizeof *((zip *)NULL)->members;
}

static rf_status get_batch(void *context, const uint64_t *indices, size_t count, rf_sample *rows)
{
    const zip *z = context;
    rf_status status = RF_OK;

    for (size_t i = 0, field = 0; status == RF_OK && i < z->count; field += z->members[i++].field_count)
        status = rf_reader_fill(z->members[i].reader, indices, count, rows, field);
    return status;
}

static void close_worker(void *state)
{
    zip *z = state;

    for (size_t i = 0; i < z->count && z->members[i].reader; i++)
        rf_reader_close(z->members[i].reader);
    free(z);
}

static rf_status open_worker(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    const zip *shared = context;
    zip *z = malloc(zip_size(shared->count));
    rf_error cause;

    if (!z)
        return rfi_error_no_memory(error);
    memcpy(z, shared, zip_size(shared->count));
    for (size_t i = 0; i < z->count; i++) {
        if (!(z->members[i].reader = rf_reader_open(z->members[i].source, worker, &cause))) {
            close_worker(z);
            return rfi_error_copy(error, &cause);
        }
    }
    *state = z;
    return RF_OK;
}

static void destroy(void *context)
{
    zip *z = context;

    for (size_t i = 0; i < z->count; i++)
        rf_source_close(z->members[i].source);
    free(z);
}

static const char *name_at(const char *const *names, size_t index)
{
    return names ? names[index] : NULL;
}

/* For a message: the source's name, or else its place. */
static rf_error call_source(const char *const *names, size_t index)
{
    rf_error text;

    if (name_at(names, index))
        rf_error_set(&text, RF_OK, "`%s`", names[index]);
    else
        rf_error_set(&text, RF_OK, "source %zu", index);
    return text;
}

static rf_status check_source(rf_source *const *sources, const char *const *names, size_t index, rf_error *error)
{
    const rf_error called = call_source(names, index), first = call_source(names, 0);

    if (!sources[index])
        return rf_error_set(error, RF_ERR_ARGUMENT, "cannot zip: %s is NULL", called.message);

    const rf_source_info *info = rf_source_describe(sources[index]);
    const uint64_t length = rf_source_describe(sources[0])->length;
    if (info->iterable || info->field_count == 0)
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "cannot zip: %s %s, and only map-style sources with fields can be joined by index",
                            called.message, info->iterable ? "is iterable" : "has no fields");
    if (info->length != length)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "cannot zip: %s has %" PRIu64 " samples but %s has %" PRIu64 "; do they belong together?",
                            first.message, length, called.message, info->length);
    return RF_OK;
}

static char *name_field(const char *source_name, const rf_source_info *info, size_t field)
{
    char *name;

    if (!source_name)
        return strdup(info->fields[field].name);
    if (info->field_count == 1)
        return strdup(source_name);
    return asprintf(&name, "%s.%s", source_name, info->fields[field].name) < 0 ? NULL : name;
}

/* The caller frees the names. */
static rf_status join_fields(const zip *z, const char *const *names, rf_field *fields, rf_error *error)
{
    rf_field *next = fields;

    for (size_t i = 0; i < z->count; i++) {
        const rf_source_info *info = rf_source_describe(z->members[i].source);
        const rf_field *own = next;

        for (size_t field = 0; field < info->field_count; field++, next++) {
            *next = info->fields[field];
            if (!(next->name = name_field(name_at(names, i), info, field)))
                return rfi_error_no_memory(error);
            for (const rf_field *earlier = fields; earlier < own; earlier++)
                if (strcmp(earlier->name, next->name) == 0)
                    return rf_error_set(error, RF_ERR_ARGUMENT,
                                        "cannot zip: two fields would be called `%s`; give the sources different names",
                                        next->name);
        }
    }
    return RF_OK;
}

static uint64_t join_fingerprints(const zip *z)
{
    uint64_t hash = 0;

    for (size_t i = 0; i < z->count; i++) {
        const char *fingerprint = rf_source_describe(z->members[i].source)->fingerprint;
        hash = hash_pair(hash, XXH3_64bits(fingerprint, strlen(fingerprint)));
    }
    return hash;
}

static rf_source *publish(zip *z, const char *const *names, size_t field_count, rf_error *error)
{
    char fingerprint[32];
    rf_field *fields = calloc(field_count, sizeof *fields);
    const rf_map_spec spec = {.size = sizeof spec,
                              .fields = fields,
                              .field_count = field_count,
                              .context = z,
                              .length = rf_source_describe(z->members[0].source)->length,
                              .get_batch = get_batch,
                              .worker_open = open_worker,
                              .worker_close = close_worker,
                              .destroy = destroy,
                              .fingerprint = fingerprint};

    if (!fields) {
        rfi_error_no_memory(error);
        return NULL;
    }
    snprintf(fingerprint, sizeof fingerprint, "zip-1-%016" PRIx64, join_fingerprints(z));

    rf_source *source = join_fields(z, names, fields, error) == RF_OK ? rf_source_from_map(&spec, error) : NULL;
    for (size_t i = 0; i < field_count; i++)
        free((char *)fields[i].name);
    free(fields);
    return source;
}

rf_source *rf_source_zip(rf_source *const *sources, const char *const *names, size_t count, rf_error *error)
{
    size_t field_count = 0;

    if (!sources || count == 0) {
        rf_error_set(error, RF_ERR_ARGUMENT, "cannot zip: no sources were given");
        return NULL;
    }
    for (size_t i = 0; i < count; i++)
        if (check_source(sources, names, i, error) != RF_OK)
            return NULL;

    zip *z = calloc(1, zip_size(count));
    if (!z) {
        rfi_error_no_memory(error);
        return NULL;
    }
    z->count = count;
    for (size_t i = 0; i < count; i++) {
        z->members[i].source = rf_source_retain(sources[i]);
        z->members[i].field_count = rf_source_describe(sources[i])->field_count;
        field_count += z->members[i].field_count;
    }

    rf_source *source = publish(z, names, field_count, error);
    if (!source)
        destroy(z);
    return source;
}
