/*
 * The mixes that a plan reaches: the source's own, and those beneath its stages and among the members of other mixes.
 * These may have other weights at a resume, and where their members have names, other members. Beneath any other
 * wrapper a mix is simply part of the data.
 */
#ifndef RF_GRAPH_MIX_TREE_H
#define RF_GRAPH_MIX_TREE_H

#include "graph/mix.h"

/* The input of the source's base, if that is a shard stage; else NULL. */
const rf_source *rfi_tree_input(const rf_source *source);

/* The first mix beneath the source's stages, or NULL. */
const combination *rfi_tree_mix(const rf_source *source);

bool rfi_mixes_have_names(const rf_source *source);

/* A hash of what the source's fingerprint leaves out: the weights, and the named members. 0 if it has no mix. */
uint64_t rfi_mixes_digest(const rf_source *source);

/* Takes the history off a shard's cursor into `h`, which is empty, and adds a log for each mix that lacks one. */
rf_status rfi_mixes_open(mix_history *h, const rf_source *source, unsigned char *cursor, size_t *size, rf_error *error);

/* Once the delivered rows have been read again: each mix's own weights hold from the first turn that it has not had. */
rf_status rfi_mixes_settle(mix_history *h, const rf_source *source, rf_error *error);

/* For a source that is added when a shard has had all of the others. */
rf_status rfi_mixes_refuse_late(const combination *mix, size_t index, rf_error *error);

#endif
