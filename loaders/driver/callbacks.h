/* What the driver's own files share: the callbacks that it gives the core. Their context is a driver_source. */
#ifndef RF_LOADERS_DRIVER_CALLBACKS_H
#define RF_LOADERS_DRIVER_CALLBACKS_H

#include "base/origin.h"
#include "base/part_layout.h"
#include "driver.h"

/* Makes the core's source of one that has been prepared. */
rf_source *rfi_driver_publish(driver_source *source, const open_request *r, void (*destroy)(void *), rf_error *error);

rf_status rfi_driver_open_worker(void *source, const rf_worker *who, void **state, rf_error *error);
void rfi_driver_close_worker(void *state);

/* These count a worker's readers, so that it holds little while it has none. */
void rfi_driver_add_reader(driver_worker *worker);
void rfi_driver_remove_reader(driver_worker *worker);

void rfi_driver_set_map_callbacks(const driver_source *source, rf_map_spec *spec);
void rfi_driver_set_stream_callbacks(const driver_source *source, rf_iterable_spec *spec, part_layout *layout);

/* As `slice` in part_layout, and whether that can cut a part. */
rf_status rfi_driver_slice(void *iterator, uint64_t index, uint64_t count, rf_error *error);
bool rfi_driver_can_slice(const driver_source *source, const file_part *part);

/* As `foresee` in rf_map_spec, and `prefetch` in part_layout. */
uint64_t rfi_driver_prefetch_samples(void *state, const uint64_t *indices, size_t count);
uint64_t rfi_driver_prefetch_slices(void *state, const rf_shard *shard, const slice_hint *hints, size_t count);

/* Has the loader tell of the parts that it is about to open, so that those behind URLs are on the way by then. */
rf_status rfi_driver_foresee_parts(driver_source *source, rf_iterable_spec *spec, rf_error *error);

record_locator rfi_driver_locate;
void rfi_driver_forget_counts(driver_source *source);

/* Passes on a format's reason for a failure, if it gave one in `error` rather than to the sample. */
static inline rf_status with_reason(rf_status status, const rf_error *error, rf_sample *sample)
{
    if (status >= RF_OK || error->status == RF_OK)
        return status;
    return rf_sample_fail(sample, status, "%s", error->message);
}

#endif
