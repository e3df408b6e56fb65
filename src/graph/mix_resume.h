/* Carries a saved state over to mixes whose named sources have been added, dropped or reordered since. */
#ifndef RF_GRAPH_MIX_RESUME_H
#define RF_GRAPH_MIX_RESUME_H

#include "graph/source.h"
#include "plan/state.h"

/* Adds to a new plan what a resume needs to know of the source's mixes. */
rf_status rfi_mixes_label_plan(stream_plan *plan, const rf_source *source, rf_error *error);

/* Rewrites the plan and the shards' places for this source. `options` has its defaults. */
rf_status rfi_mixes_adapt_state(state *saved, const rf_source *source, const rf_options *options, rf_error *error);

/* mix_drop.c: lets a shard go on without the sources that have been dropped. `plan` is already the source's. */
rf_status rfi_mixes_drop_from_shard(shard_state *shard, const stream_plan *plan, const rf_source *source,
                                    rf_error *error);

#endif
