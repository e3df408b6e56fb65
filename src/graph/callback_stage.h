/* What the shard stages that are made of the caller's callbacks have in common. */
#ifndef RF_GRAPH_CALLBACK_STAGE_H
#define RF_GRAPH_CALLBACK_STAGE_H

#include "graph/shard_stage.h"

/* The stage's context. Its state in a worker is a copy, with the callbacks' own state in place of their context. */
typedef struct {
    lifecycle life;
    rf_status (*filter)(void *context, rf_sample *sample, bool *keep);
    rf_status (*flat_map)(void *context, const rf_sample *in, rf_sample *out);
    const schema *fields; /* of the stage's rows */
} callback_stage;

/* Completes the spec with the context and its lifecycle. */
rf_source *rfi_callback_stage(rf_source *source, shard_stage_spec spec, callback_stage callbacks, rf_error *error);

#endif
