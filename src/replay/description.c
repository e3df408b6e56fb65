#include "replay/description.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/number.h"
#include "base/sized.h"

ASSERT_ENDS_WITH(rf_replay_spec, max_pushers);

#define MOST_ROWS (UINT64_C(1) << 32)
enum { DEFAULT_PUSHERS = 256, MOST_PUSHERS = 4096, MOST_REPLAY_FIELDS = 1024 };

/* ringfeed-replay(5) gives these two. Each field is followed by its name and a NUL. */
typedef struct {
    uint64_t capacity, seed;
    double alpha;
    uint32_t max_pushers;
    uint16_t field_count, has_episodes;
} stored_spec;

typedef struct {
    uint16_t dtype, ndim;
    uint32_t ends;
    int64_t shape[RF_MAX_DIMS];
} stored_field;

_Static_assert(sizeof(stored_spec) == 32 && sizeof(stored_field) == 72, "these are part of the file format");

static rf_status check_numbers(const rf_replay_spec *spec, rf_error *error)
{
    if (!spec->capacity || spec->capacity > MOST_ROWS)
        return rf_error_set(error, RF_ERR_ARGUMENT, "`capacity` is %" PRIu64 ", and must be 1 to 2^32 rows",
                            spec->capacity);
    if (!(spec->alpha >= 0 && spec->alpha <= 1))
        return rf_error_set(error, RF_ERR_ARGUMENT, "`alpha` is %g, and must be 0 to 1; 0.6 is usual", spec->alpha);
    if (spec->max_pushers > MOST_PUSHERS)
        return rf_error_set(error, RF_ERR_ARGUMENT, "`max_pushers` is %" PRIu64 ", and the most is %d",
                            spec->max_pushers, MOST_PUSHERS);
    if (!spec->field_count || spec->field_count > MOST_REPLAY_FIELDS)
        return rf_error_set(error, RF_ERR_ARGUMENT, "a replay buffer has 1 to %d fields, not %zu", MOST_REPLAY_FIELDS,
                            spec->field_count);
    return RF_OK;
}

static const char *fault_in_field(const field_type *type)
{
    if (type->variable_dims)
        return "varies in size, but a replay buffer's rows do not; give it a fixed shape, and its length a field";
    if (type->field->nullable)
        return "is nullable, but a replay buffer keeps no nulls; add a bool field that marks them";
    if (strcmp(type->field->name, ID_FIELD) == 0 || strcmp(type->field->name, WEIGHT_FIELD) == 0)
        return "has a name that is kept for the ids and weights of samples; choose another";
    return NULL;
}

static rf_status place_fields(description *d, rf_error *error)
{
    d->parts = calloc(d->schema.count, sizeof *d->parts);
    if (!d->parts)
        return rfi_error_no_memory(error);
    for (size_t f = 0; f < d->schema.count; f++) {
        const field_type *type = &d->schema.types[f];

        if (fault_in_field(type))
            return rf_error_set(error, RF_ERR_ARGUMENT, "field \"%s\" %s", type->field->name, fault_in_field(type));
        d->parts[f] = (row_part){.offset = d->row_bytes, .size = type->row_bytes};
        d->row_bytes += type->row_bytes;
    }
    return RF_OK;
}

static rf_status mark_end(description *d, const char *name, rf_error *error)
{
    for (size_t f = 0; f < d->schema.count; f++) {
        const field_type *type = &d->schema.types[f];

        if (strcmp(type->field->name, name) != 0)
            continue;
        if (type->row_bytes != type->element)
            return rf_error_set(error, RF_ERR_ARGUMENT, "`episode_ends`: field \"%s\" must hold one value a row", name);
        d->parts[f].ends = true;
        return RF_OK;
    }

    char *fields = rfi_schema_text(&d->schema);
    rf_error_set(error, RF_ERR_ARGUMENT, "`episode_ends`: there is no field \"%s\" among %s", name,
                 fields ? fields : "those given");
    free(fields);
    return RF_ERR_ARGUMENT;
}

static rf_status mark_ends(description *d, const char *const *given, rf_error *error)
{
    for (; *given; given++)
        if (mark_end(d, *given, error) != RF_OK)
            return RF_ERR_ARGUMENT;

    const char **names = calloc(d->schema.count + 1, sizeof *names);
    if (!names)
        return rfi_error_no_memory(error);
    d->spec.episode_ends = names;
    for (size_t f = 0; f < d->schema.count; f++)
        if (d->parts[f].ends)
            *names++ = d->schema.fields[f].name;
    return RF_OK;
}

static rf_status encode(description *d, rf_error *error)
{
    const stored_spec head = {.capacity = d->spec.capacity,
                              .seed = d->spec.seed,
                              .alpha = d->spec.alpha,
                              .max_pushers = (uint32_t)d->spec.max_pushers,
                              .field_count = (uint16_t)d->schema.count,
                              .has_episodes = d->spec.episode_ends != NULL};
    bool fits = rfi_bytes_append(&d->encoded, &head, sizeof head);

    for (size_t f = 0; fits && f < d->schema.count; f++) {
        const rf_field *field = &d->schema.fields[f];
        stored_field stored = {.dtype = field->dtype, .ndim = (uint16_t)field->ndim, .ends = d->parts[f].ends};

        memcpy(stored.shape, field->shape, (size_t)field->ndim * sizeof *stored.shape);
        fits = rfi_bytes_append(&d->encoded, &stored, sizeof stored) &&
               rfi_bytes_append(&d->encoded, field->name, strlen(field->name) + 1);
    }
    if (d->encoded.size > MOST_DESCRIPTION_BYTES)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the fields and their names take more than 1 MiB; shorten them");
    return fits ? RF_OK : rfi_error_no_memory(error);
}

rf_status rfi_description_init(description *d, const rf_replay_spec *spec, rf_error *error)
{
    rf_replay_spec given;
    rf_status status;

    *d = (description){0};
    if ((status = rfi_sized_read(&given, sizeof given, spec, "rf_replay_spec", error)) != RF_OK ||
        (status = check_numbers(&given, error)) != RF_OK ||
        (status = rfi_schema_init(&d->schema, given.fields, given.field_count, error)) != RF_OK ||
        (status = place_fields(d, error)) != RF_OK)
        return status;
    d->spec = given;
    d->spec.fields = d->schema.fields;
    d->spec.episode_ends = NULL;
    d->spec.max_pushers = given.max_pushers ? given.max_pushers : DEFAULT_PUSHERS;
    if (given.episode_ends && (status = mark_ends(d, given.episode_ends, error)) != RF_OK)
        return status;
    return encode(d, error);
}

/* Whether the fields fill the data exactly. Their names point into it. */
static bool decode_fields(const unsigned char *at, const unsigned char *end, size_t count, rf_field *fields,
                          const char **ends)
{
    for (rf_field *field = fields; field < fields + count; field++) {
        stored_field stored;

        if ((size_t)(end - at) <= sizeof stored || !memchr(at + sizeof stored, 0, (size_t)(end - at) - sizeof stored))
            return false;
        memcpy(&stored, at, sizeof stored);
        *field = (rf_field){.name = (const char *)at + sizeof stored, .dtype = stored.dtype, .ndim = stored.ndim};
        memcpy(field->shape, stored.shape, sizeof field->shape);
        if (stored.ends)
            *ends++ = field->name;
        at += sizeof stored + strlen(field->name) + 1;
    }
    return at == end;
}

rf_status rfi_description_decode(description *d, const unsigned char *data, size_t size, rf_error *error)
{
    stored_spec head = {0};
    rf_status status;

    *d = (description){0};
    if (size >= sizeof head)
        memcpy(&head, data, sizeof head);

    rf_field *fields = calloc(head.field_count + 1U, sizeof *fields);
    const char **ends = calloc(head.field_count + 1U, sizeof *ends);
    const rf_replay_spec spec = {.size = sizeof spec,
                                 .fields = fields,
                                 .field_count = head.field_count,
                                 .capacity = head.capacity,
                                 .seed = head.seed,
                                 .alpha = head.alpha,
                                 .episode_ends = head.has_episodes ? ends : NULL,
                                 .max_pushers = head.max_pushers};

    if (!fields || !ends)
        status = rfi_error_no_memory(error);
    else if (size < sizeof head || !decode_fields(data + sizeof head, data + size, head.field_count, fields, ends))
        status = rf_error_set(error, RF_ERR_FORMAT, "the list of fields is damaged");
    else
        status = rfi_description_init(d, &spec, error);
    free(fields);
    free(ends);
    return status;
}

void rfi_description_free(description *d)
{
    rfi_schema_free(&d->schema);
    rfi_bytes_free(&d->encoded);
    free((void *)d->spec.episode_ends);
    free(d->parts);
    *d = (description){0};
}
