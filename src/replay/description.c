#include "replay/description.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/number.h"
#include "base/sized.h"

ASSERT_ENDS_WITH(rf_replay_spec, terminated);

#define MOST_ROWS (UINT64_C(1) << 32)
enum { DEFAULT_PUSHERS = 256, MOST_PUSHERS = 4096, MOST_REPLAY_FIELDS = 1024, MOST_ENVS = 1 << 20 };

/* ringfeed-replay(5) gives these three. Each field is followed by its name and a NUL. */
typedef struct {
    uint64_t capacity, seed;
    double alpha;
    uint32_t max_pushers;
    uint16_t field_count, has_episodes;
} stored_spec;

typedef struct {
    uint16_t dtype, ndim;
    uint32_t roles;
    int64_t shape[RF_MAX_DIMS];
} stored_field;

/* After the fields, from version 2 on. */
typedef struct {
    uint32_t num_envs, autoreset;
} stored_envs;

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
    if (spec->num_envs > min_u64(spec->capacity, MOST_ENVS))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "`num_envs` is %" PRIu64 ", and may pass neither 2^20 nor `capacity`, which counts the "
                            "rows of all environments",
                            spec->num_envs);
    if ((unsigned)spec->autoreset > RF_AUTORESET_DISABLED)
        return rf_error_set(error, RF_ERR_ARGUMENT, "`autoreset` is %u, which is no rf_autoreset",
                            (unsigned)spec->autoreset);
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

unsigned rfi_description_version(const description *d)
{
    return d->spec.num_envs || d->spec.autoreset ? 2 : 1;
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
        stored_field stored = {.dtype = field->dtype, .ndim = (uint16_t)field->ndim, .roles = d->parts[f].roles};

        memcpy(stored.shape, field->shape, (size_t)field->ndim * sizeof *stored.shape);
        fits = rfi_bytes_append(&d->encoded, &stored, sizeof stored) &&
               rfi_bytes_append(&d->encoded, field->name, strlen(field->name) + 1);
    }
    if (fits && rfi_description_version(d) > 1) {
        const stored_envs envs = {.num_envs = (uint32_t)d->spec.num_envs, .autoreset = d->spec.autoreset};

        fits = rfi_bytes_append(&d->encoded, &envs, sizeof envs);
    }
    if (d->encoded.size > MOST_DESCRIPTION_BYTES)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the fields and their names take more than 1 MiB; shorten them");
    return fits ? RF_OK : rfi_error_no_memory(error);
}

rf_status rfi_description_init(description *d, const rf_replay_spec *spec, rf_error *error)
{
    rf_replay_spec given;

    *d = (description){0};
    RETURN_ON_ERROR(rfi_sized_read(&given, sizeof given, spec, "rf_replay_spec", error));
    RETURN_ON_ERROR(check_numbers(&given, error));
    RETURN_ON_ERROR(rfi_schema_init(&d->schema, given.fields, given.field_count, error));
    RETURN_ON_ERROR(place_fields(d, error));
    d->spec = (rf_replay_spec){.size = sizeof d->spec,
                               .fields = d->schema.fields,
                               .field_count = d->schema.count,
                               .capacity = given.capacity,
                               .seed = given.seed,
                               .alpha = given.alpha,
                               .max_pushers = given.max_pushers ? given.max_pushers : DEFAULT_PUSHERS,
                               .num_envs = given.num_envs,
                               .autoreset = given.autoreset};
    RETURN_ON_ERROR(rfi_roles_assign(d, &given, error));
    return encode(d, error);
}

/* A spec, and the lists that it points to. The names point into the encoded data. */
typedef struct {
    rf_replay_spec spec;
    rf_field *fields;
    const char **ends, **observations;
    size_t end_count, observation_count;
} decoding;

static void decode_roles(decoding *d, const char *name, uint32_t roles)
{
    if (roles & ROLE_ENDS)
        d->ends[d->end_count++] = name;
    if (roles & ROLE_OBSERVATION)
        d->observations[d->observation_count++] = name;
    if (roles & ROLE_REWARD)
        d->spec.reward = name;
    if (roles & ROLE_TERMINATED)
        d->spec.terminated = name;
}

/* Whether the fields, and what may follow them, fill the data exactly. */
static bool decode_fields(decoding *d, const unsigned char *at, const unsigned char *end)
{
    stored_envs envs;

    for (rf_field *field = d->fields; field < d->fields + d->spec.field_count; field++) {
        stored_field stored;

        if ((size_t)(end - at) <= sizeof stored || !memchr(at + sizeof stored, 0, (size_t)(end - at) - sizeof stored))
            return false;
        memcpy(&stored, at, sizeof stored);
        *field = (rf_field){.name = (const char *)at + sizeof stored, .dtype = stored.dtype, .ndim = stored.ndim};
        memcpy(field->shape, stored.shape, sizeof field->shape);
        decode_roles(d, field->name, stored.roles);
        at += sizeof stored + strlen(field->name) + 1;
    }
    if (d->observation_count) {
        d->spec.observations = d->observations;
        if (!d->spec.terminated)
            d->spec.terminated = "";
    }
    if ((size_t)(end - at) != sizeof envs)
        return at == end;
    memcpy(&envs, at, sizeof envs);
    d->spec.num_envs = envs.num_envs;
    d->spec.autoreset = (rf_autoreset)envs.autoreset;
    return true;
}

rf_status rfi_description_decode(description *d, const unsigned char *data, size_t size, rf_error *error)
{
    stored_spec head = {0};
    rf_status status;

    *d = (description){0};
    if (size >= sizeof head)
        memcpy(&head, data, sizeof head);

    decoding found = {.fields = calloc(head.field_count + 1U, sizeof *found.fields),
                      .ends = calloc(head.field_count + 1U, sizeof *found.ends),
                      .observations = calloc(head.field_count + 1U, sizeof *found.observations)};
    found.spec = (rf_replay_spec){.size = sizeof found.spec,
                                  .fields = found.fields,
                                  .field_count = head.field_count,
                                  .capacity = head.capacity,
                                  .seed = head.seed,
                                  .alpha = head.alpha,
                                  .episode_ends = head.has_episodes ? found.ends : NULL,
                                  .max_pushers = head.max_pushers};

    if (!found.fields || !found.ends || !found.observations)
        status = rfi_error_no_memory(error);
    else if (size < sizeof head || !decode_fields(&found, data + sizeof head, data + size))
        status = rf_error_set(error, RF_ERR_FORMAT, "the list of fields is damaged");
    else
        status = rfi_description_init(d, &found.spec, error);
    free(found.fields);
    free(found.ends);
    free(found.observations);
    return status;
}

void rfi_description_free(description *d)
{
    rfi_schema_free(&d->schema);
    rfi_bytes_free(&d->encoded);
    free((void *)d->spec.episode_ends);
    free((void *)d->spec.observations);
    free(d->parts);
    *d = (description){0};
}
