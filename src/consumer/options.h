/* From the caller's options to what a loader runs with. */
#ifndef RF_CONSUMER_OPTIONS_H
#define RF_CONSUMER_OPTIONS_H

#include "pool/control_block.h"

/* Copies the options and the hooks, checks them against the source, and fills in the defaults. */
rf_status rfi_options_resolve(rf_options *options, rf_hooks *hooks, const rf_options *given, const rf_source *source,
                              rf_error *error);

/* `shards` is the most that an iterable source will have, over all ranks. */
void rfi_options_to_settings(settings *set, const rf_options *options, const rf_source *source, uint64_t shards);

/* The workers to begin with. */
unsigned rfi_first_workers(const settings *set, const rf_source *source);

/* Whether a loader may fetch for an epoch that the caller has not begun. */
bool rfi_options_look_ahead(const rf_options *options, const rf_source *source);

static inline bool options_have_sampler(const rf_options *options)
{
    return options->sampler || options->batch_sampler;
}

#endif
