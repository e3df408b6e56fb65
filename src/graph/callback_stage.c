#include "graph/callback_stage.h"

#include <stdlib.h>

#include "base/error.h"

static rf_status open_worker(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    const callback_stage *stage = context;
    const lifecycle *life = &stage->life;
    callback_stage *own = malloc(sizeof *own);

    if (!own)
        return rfi_error_no_memory(error);
    *own = *stage;

    const rf_status status =
        life->worker_open ? life->worker_open(life->context, worker, &own->life.context, error) : RF_OK;
    if (status == RF_OK)
        *state = own;
    else
        free(own);
    return status;
}

static void close_worker(void *state)
{
    callback_stage *own = state;

    if (own->life.worker_close)
        own->life.worker_close(own->life.context);
    free(own);
}

static void destroy(void *context)
{
    callback_stage *stage = context;

    if (stage->life.destroy)
        stage->life.destroy(stage->life.context);
    free(stage);
}

rf_source *rfi_callback_stage(rf_source *source, shard_stage_spec spec, callback_stage callbacks, rf_error *error)
{
    callback_stage *stage = malloc(sizeof *stage);

    if (!stage) {
        rfi_error_no_memory(error);
        return NULL;
    }
    *stage = callbacks;
    spec.context = stage;
    spec.worker_open = open_worker;
    spec.worker_close = close_worker;
    spec.destroy = destroy;

    rf_source *made = rfi_shard_stage(source, &spec, error);
    if (made)
        stage->fields = &made->schema;
    else
        free(stage);
    return made;
}
