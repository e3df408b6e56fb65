/* A replay buffer as a source. It is map-style, so that a batch which dies with its worker is simply drawn again. */
#include <stdlib.h>

#include "base/error.h"
#include "replay/draw.h"

#define ENDLESS (UINT64_C(1) << 62)

typedef struct {
    rf_replay *replay; /* attached anew, so the caller may close its own */
    rf_replay_draw draw;
    uint64_t min_rows;
    double timeout;
} supply;

static rf_status get_batch(void *context, const uint64_t *indices, size_t count, rf_sample *rows)
{
    const supply *s = context;
    const size_t fields = s->replay->about.schema.count;
    const uint64_t key = rf_sample_random(rows);
    void **columns = calloc(fields, sizeof *columns);
    rf_replay_draw draw = s->draw;
    rf_error error;

    (void)indices;
    if (!columns)
        return rf_sample_fail(rows, RF_ERR_MEMORY, "out of memory");
    for (size_t f = 0; f < fields; f++)
        columns[f] = rf_sample_data(rows, f);
    if (s->replay->ratings) {
        draw.ids = rf_sample_data(rows, fields);
        draw.weights = rf_sample_data(rows, fields + 1);
    }

    rf_status status = rf_replay_wait(s->replay, s->min_rows, s->timeout, &error);
    if (status == RF_OK)
        status = rfi_draw(s->replay, columns, count, &draw, &key, &error);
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

static rf_status add_steps(rf_field *field, uint64_t steps, rf_error *error)
{
    if (field->ndim == RF_MAX_DIMS)
        return rf_error_set(error, RF_ERR_ARGUMENT, "field \"%s\" has %d dimensions, which leaves none for `steps`",
                            field->name, RF_MAX_DIMS);
    memmove(field->shape + 1, field->shape, (size_t)field->ndim++ * sizeof *field->shape);
    field->shape[0] = (int64_t)steps;
    return RF_OK;
}

static rf_source *make_source(supply *s, rf_field *fields, uint64_t length, rf_error *error)
{
    const schema *stored = &s->replay->about.schema;
    size_t count = stored->count;

    memcpy(fields, stored->fields, count * sizeof *fields);
    if (s->replay->ratings)
        fields[count++] = (rf_field){.name = ID_FIELD, .dtype = RF_INT64};
    for (size_t f = 0; s->draw.steps && f < count; f++)
        if (add_steps(&fields[f], s->draw.steps, error) != RF_OK)
            return NULL;
    if (s->replay->ratings)
        fields[count++] = (rf_field){.name = WEIGHT_FIELD, .dtype = RF_FLOAT32};

    const rf_map_spec spec = {.size = sizeof spec,
                              .fields = fields,
                              .field_count = count,
                              .context = s,
                              .length = length ? length : ENDLESS,
                              .get_batch = get_batch,
                              .destroy = destroy,
                              .fingerprint = "replay"};
    return rf_source_from_map(&spec, error);
}

rf_source *rf_source_from_replay(rf_replay *replay, const rf_replay_draw *draw, uint64_t length, uint64_t min_rows,
                                 double timeout, rf_error *error)
{
    supply wanted = {.min_rows = max_u64(min_rows, 1), .timeout = timeout};

    if (rfi_draw_read(replay, &wanted.draw, draw, error) != RF_OK ||
        rfi_wait_check(replay, min_rows, timeout, error) != RF_OK)
        return NULL;
    if (wanted.draw.ids || wanted.draw.weights) {
        rf_error_set(error, RF_ERR_ARGUMENT, "a source gives ids and weights as fields; leave both NULL in the draw");
        return NULL;
    }

    supply *s = calloc(1, sizeof *s);
    rf_field *fields = calloc(replay->about.schema.count + 2, sizeof *fields);
    rf_source *source = NULL;

    if (!s || !fields) {
        rfi_error_no_memory(error);
    } else if ((wanted.replay = rf_replay_attach(replay->handle, error))) {
        *s = wanted;
        source = make_source(s, fields, length, error);
    }
    if (!source)
        destroy(s);
    free(fields);
    return source;
}
