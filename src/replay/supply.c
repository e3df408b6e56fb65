/* A replay buffer as a source. It is map-style, so that a batch which dies with its worker is simply drawn again. */
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "replay/draw.h"

#define ENDLESS (UINT64_C(1) << 62)

typedef struct {
    rf_replay *replay; /* attached anew, so the caller may close its own */
    rf_replay_draw draw;
    uint64_t min_rows;
    double timeout;
    size_t next_count; /* the fields of next observations, which follow the buffer's own */
} supply;

/* The first rows make no transition, and how many it takes depends on the pushers' environments. */
static rf_status wait_and_draw(const supply *s, void *const *columns, size_t count, const rf_replay_draw *draw,
                               uint64_t key, rf_error *error)
{
    for (uint64_t awaited = s->min_rows;;) {
        RETURN_ON_ERROR(rf_replay_wait(s->replay, awaited, s->timeout, error));

        const uint64_t held = rf_replay_length(s->replay);
        const rf_status status = rfi_draw(s->replay, columns, count, draw, &key, error);
        if (status != RF_ERR_STATE || !s->next_count || held == s->replay->capacity)
            return status;
        awaited = held + 1;
    }
}

static rf_status get_batch(void *context, const uint64_t *indices, size_t count, rf_sample *rows)
{
    const supply *s = context;
    const size_t stored = s->replay->about.schema.count;
    size_t fields = stored + s->next_count;
    const uint64_t key = rf_sample_random(rows);
    void **columns = calloc(fields, sizeof *columns);
    rf_replay_draw draw = s->draw;
    rf_error error;

    (void)indices;
    if (!columns)
        return rf_sample_fail(rows, RF_ERR_MEMORY, "out of memory");
    for (size_t f = 0; f < fields; f++)
        columns[f] = rf_sample_data(rows, f);
    if (s->next_count)
        draw.next_obs = columns + stored;
    if (draw.gamma > 0)
        draw.discounts = rf_sample_data(rows, fields++);
    if (s->replay->ratings) {
        draw.ids = rf_sample_data(rows, fields);
        draw.weights = rf_sample_data(rows, fields + 1);
    }

    const rf_status status = wait_and_draw(s, columns, count, &draw, key, &error);
    free(columns);

    /* From a loader, RF_ERR_TIMEOUT would mean that the batch is still to come. */
    return status == RF_OK ? RF_OK : rf_sample_fail(rows, RF_ERR_SOURCE, "%s", error.message);
}

static void destroy(void *context)
{
    supply *s = context;

    if (s)
        rf_replay_close(s->replay);
    free(s);
}

/* Gives the field a first dimension of `length`, unless that is 0. */
static rf_status add_dimension(rf_field *field, uint64_t length, const char *member, rf_error *error)
{
    if (!length)
        return RF_OK;
    if (field->ndim == RF_MAX_DIMS)
        return rf_error_set(error, RF_ERR_ARGUMENT, "field \"%s\" has %d dimensions, which leaves none for `%s`",
                            field->name, RF_MAX_DIMS, member);
    memmove(field->shape + 1, field->shape, (size_t)field->ndim++ * sizeof *field->shape);
    field->shape[0] = (int64_t)length;
    return RF_OK;
}

typedef struct {
    rf_field *fields;
    size_t count;
    char **next_names;
} field_list;

static rf_status list_transition_fields(const supply *s, field_list *list, rf_error *error)
{
    const description *about = &s->replay->about;
    char **name = list->next_names;

    for (size_t f = 0; f < about->schema.count; f++) {
        if (!(about->parts[f].roles & ROLE_OBSERVATION))
            continue;
        RETURN_ON_ERROR(add_dimension(&list->fields[f], s->draw.frames, "frames", error));
        if (asprintf(name, NEXT_PREFIX "%s", list->fields[f].name) < 0) {
            *name = NULL;
            return rfi_error_no_memory(error);
        }
        list->fields[list->count] = list->fields[f];
        list->fields[list->count++].name = *name++;
    }
    if (s->draw.gamma > 0)
        list->fields[list->count++] = (rf_field){.name = DISCOUNT_FIELD, .dtype = RF_FLOAT32};
    return RF_OK;
}

static rf_status list_fields(const supply *s, field_list *list, rf_error *error)
{
    const schema *stored = &s->replay->about.schema;

    memcpy(list->fields, stored->fields, stored->count * sizeof *list->fields);
    list->count = stored->count;
    if (s->next_count)
        RETURN_ON_ERROR(list_transition_fields(s, list, error));
    if (s->replay->ratings)
        list->fields[list->count++] = (rf_field){.name = ID_FIELD, .dtype = RF_INT64};
    for (size_t f = 0; f < list->count; f++)
        RETURN_ON_ERROR(add_dimension(&list->fields[f], s->draw.steps, "steps", error));
    if (s->replay->ratings)
        list->fields[list->count++] = (rf_field){.name = WEIGHT_FIELD, .dtype = RF_FLOAT32};
    return RF_OK;
}

static rf_source *make_source(supply *s, uint64_t length, rf_error *error)
{
    field_list list = {.fields = calloc(s->replay->about.schema.count + s->next_count + 3, sizeof *list.fields),
                       .next_names = calloc(s->next_count + 1, sizeof *list.next_names)};
    rf_source *source = NULL;

    if (!list.fields || !list.next_names) {
        rfi_error_no_memory(error);
    } else if (list_fields(s, &list, error) == RF_OK) {
        const rf_map_spec spec = {.size = sizeof spec,
                                  .fields = list.fields,
                                  .field_count = list.count,
                                  .context = s,
                                  .length = length ? length : ENDLESS,
                                  .get_batch = get_batch,
                                  .destroy = destroy,
                                  .fingerprint = "replay"};
        source = rf_source_from_map(&spec, error);
    }
    for (size_t i = 0; list.next_names && i < s->next_count; i++)
        free(list.next_names[i]);
    free(list.next_names);
    free(list.fields);
    return source;
}

rf_source *rf_source_from_replay(rf_replay *replay, const rf_replay_draw *draw, uint64_t length, uint64_t min_rows,
                                 double timeout, rf_error *error)
{
    supply wanted = {.min_rows = max_u64(min_rows, 1), .timeout = timeout};

    if (rfi_draw_read(replay, &wanted.draw, draw, error) != RF_OK ||
        rfi_wait_check(replay, min_rows, timeout, error) != RF_OK)
        return NULL;
    if (wanted.draw.ids || wanted.draw.weights || wanted.draw.next_obs || wanted.draw.discounts) {
        rf_error_set(error, RF_ERR_ARGUMENT,
                     "a source gives ids, weights, next observations and discounts as fields; leave them NULL in the "
                     "draw");
        return NULL;
    }
    if (gives_transitions(replay, &wanted.draw))
        wanted.next_count = replay->about.observation_count;

    supply *s = malloc(sizeof *s);
    if (!s) {
        rfi_error_no_memory(error);
        return NULL;
    }
    *s = wanted;
    s->replay = rf_replay_attach(replay->handle, error);

    rf_source *source = s->replay ? make_source(s, length, error) : NULL;
    if (!source)
        destroy(s);
    return source;
}
