#include "consumer/sampler.h"

#include <inttypes.h>

#include "base/error.h"

/* One call of the sampler. */
typedef struct {
    uint64_t index;
    const uint64_t *indices;
    size_t count;
} draw;

void rfi_sampler_rewind(sampler *s)
{
    *s = (sampler){.indices = s->indices};
}

static rf_status draw_next(sampler *s, const rf_options *o, uint64_t epoch, draw *d, rf_error *error)
{
    if (s->ended)
        return RF_END;
    *d = o->sampler ? (draw){.indices = &d->index, .count = 1} : (draw){0};
    error->status = RF_OK;

    rf_status status = RF_END;
    if (o->sampler)
        status = o->sampler(o->sampler_context, epoch, s->position, &d->index, error);
    else if (o->batch_sampler)
        status = o->batch_sampler(o->sampler_context, epoch, s->position, &d->indices, &d->count, error);
    s->ended = status == RF_END;
    if (status != RF_OK)
        return s->ended ? RF_END : rfi_error_from_callback(error, status, o->sampler ? "sampler" : "batch_sampler");
    if (d->count > INT32_MAX || (d->count && !d->indices))
        return rf_error_set(error, RF_ERR_ARGUMENT, "`batch_sampler` gave %s",
                            d->indices ? "2^31 indices or more" : "a count but no indices");
    s->position++;
    s->samples += d->count;
    return RF_OK;
}

rf_status rfi_sampler_advance(sampler *s, const rf_options *options, uint64_t epoch, uint64_t position, rf_error *error)
{
    rf_status status = RF_OK;
    draw d;

    while (status == RF_OK && s->position < position)
        status = draw_next(s, options, epoch, &d, error);
    if (status != RF_END)
        return status;
    return rf_error_set(error, RF_ERR_STATE,
                        "the state is at position %" PRIu64 ", but the sampler ended at %" PRIu64
                        "; it must give the same order as when the state was saved",
                        position, s->position);
}

rf_status rfi_sampler_step(sampler *s, const rf_options *options, uint64_t epoch, rank_step *drawn, rf_error *error)
{
    const uint64_t world = (uint64_t)options->world_size, rank = (uint64_t)options->rank, start = s->position;
    const uint64_t first_sample = s->samples;
    const bool batches = options->batch_sampler != NULL;
    rf_status status = RF_OK;
    uint64_t last = 0;
    draw d;

    s->indices.size = 0;
    s->placing = (placing){.position = first_sample + rank, .stride = batches ? 1 : world};
    while (s->position - start < options->batch_size * world &&
           (status = draw_next(s, options, epoch, &d, error)) == RF_OK) {
        const uint64_t turn = (s->position - start - 1) % world;

        /* A rank that the last batches do not reach repeats the latest one, as padding. */
        if (batches && turn <= rank) {
            s->indices.size = 0;
            s->placing.position = s->samples - d.count;
        }
        if ((batches ? turn <= rank : turn == rank) && !rfi_bytes_append(&s->indices, d.indices, d.count * sizeof last))
            return rfi_error_no_memory(error);
        last = d.index;
    }
    if (status < RF_OK)
        return status;

    const uint64_t draws = s->position - start, kept = s->indices.size / sizeof last;
    const uint64_t real = batches && draws <= rank ? 0 : kept;
    *drawn = rfi_plan_step(options, draws);
    if (!drawn->span)
        s->dropped += real;
    else if (batches)
        *drawn = (rank_step){.span = draws, .rows = kept, .real = real};
    else if (drawn->rows > kept && !rfi_bytes_append(&s->indices, &last, sizeof last))
        return rfi_error_no_memory(error);
    return RF_OK;
}
