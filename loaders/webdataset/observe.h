/* Looking at samples, to learn which fields they have and of what types. */
#ifndef RF_LOADERS_WEBDATASET_OBSERVE_H
#define RF_LOADERS_WEBDATASET_OBSERVE_H

#include "../inference.h"
#include "webdataset.h"

/* What has been seen of one field. */
typedef struct {
    uint64_t found; /* in how many samples */
    bool has_floats;
    bool has_unlike_arrays; /* of different numbers of dimensions */
} field_facts;

/* It starts as zeros but for the first three, and the layout has the fields that the options name. */
typedef struct {
    const dataset *data;
    sample_layout *layout;
    const layout_options *options;
    field_facts facts[MOST_FIELDS];
    uint64_t samples;      /* whole ones */
    uint64_t lone_members; /* samples of one file */
    size_t ranges_read;
    name_list extensions; /* of the first sample, for a message */
    rf_error half;        /* the first sample whose files are not adjacent, if its status is not RF_OK */
} observation;

/* Adds the other fields to the layout. RF_AGAIN: it merges images, but a sample has two that would share a field. */
rf_status rfi_tar_observe(observation *seen, const inference_ranges *ranges, rf_error *error);

#endif
