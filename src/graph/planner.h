/* Chooses a stream's plan: how many shards, which of them reads what, and how large their windows are. */
#ifndef RF_GRAPH_PLANNER_H
#define RF_GRAPH_PLANNER_H

#include "graph/source.h"

/* Every shard may read all of a source this small. Sizes tell little of how many records a small one has. */
#define SMALL_SOURCE (128 * KIB)
#define SMALL_UNCOUNTED_SOURCE (2 * MIB)

/* A source of the graph, with what the mixes above it mean for it. Each has a division in a plan that goes through. */
typedef struct {
    const rf_source *source;
    double weight;   /* its share of all rows */
    bool read_whole; /* an epoch reads it to its end */
    bool endless;    /* it is read again and again */
    uint64_t window; /* the most records in its window, or 0 */

    size_t parent; /* the number of the node above it; 0 for the first */
    size_t member; /* its number among the members of that */
    uint64_t path; /* as in its mix_trail */
    uint64_t key;  /* the same for a member of a mix, and another for each stage's input */
} plan_node;

/* The `source->base->divisions` nodes, in preorder. Those that have no members are the leaves. Free it with free(). */
plan_node *rfi_plan_nodes(const rf_source *source, rf_error *error);

/* `options` has its defaults. Call stream_plan_free() whatever the result. */
rf_status rfi_plan_stream(stream_plan *plan, const rf_source *source, const rf_options *options, rf_error *error);

/* Fails unless a plan from a saved state can be one for this source. */
rf_status rfi_plan_check(const stream_plan *plan, const rf_source *source, rf_error *error);

/* Whether the default is a shard for each worker, so that more workers bring more shards. */
bool rfi_plan_follows_workers(const rf_source *source, const rf_options *options);

/* shuffling.c: adds the slices and the windows to a division, for shards that have `memory` bytes each. */
void rfi_plan_shuffling(division *how, const rf_source *source, const rf_options *options, uint64_t shards,
                        uint64_t memory);

/* Roughly what a source's records take, stored or in memory, whichever is more; 0 if nothing tells. */
uint64_t rfi_source_size(const rf_source *source);

#endif
