/*
 * What an opaque source carries from batch to batch and from epoch to epoch, such as the state of a dataset object.
 *
 * Each carrier has bytes of its own: a shard of a stream, or a worker of a map-style source. The consumer keeps those
 * that came with the latest batch delivered, and gives them back whenever that carrier starts again.
 */
#ifndef RF_CONSUMER_CARRY_H
#define RF_CONSUMER_CARRY_H

#include "consumer/dispatch.h"
#include "plan/state.h"

/* All zero for a source that carries nothing. Own carrier i is number `rank + i * world_size` of all. */
typedef struct {
    bytes *own;
    size_t count;
    uint64_t total; /* over all ranks */
} carriers;

/* `saved` may be NULL. Call rfi_carriers_free() whatever the result. */
rf_status rfi_carriers_open(carriers *c, const rf_options *options, uint64_t total, const state *saved,
                            rf_error *error);
void rfi_carriers_free(carriers *c);
rf_status rfi_carriers_save(const carriers *c, const rf_options *options, state *s, rf_error *error);

/* Has a job that is about to be submitted give a carrier its bytes. */
rf_status rfi_carriers_restore(const carriers *c, size_t carrier, job *j, rf_error *error);

/* Takes the bytes that a job left in the buffer of `batch`. That cannot fail once room has been reserved for them. */
rf_status rfi_carriers_reserve(carriers *c, size_t carrier, rf_batch *batch, rf_error *error);
rf_status rfi_carriers_keep(carriers *c, size_t carrier, rf_batch *batch, rf_error *error);

#endif
