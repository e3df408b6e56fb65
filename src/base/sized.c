#include "base/sized.h"

#include <string.h>

#include "base/number.h"

ASSERT_ENDS_WITH(rf_options, carry_over);
ASSERT_ENDS_WITH(rf_hooks, begin_epoch);
ASSERT_ENDS_WITH(rf_map_spec, foresee);
ASSERT_ENDS_WITH(rf_iterable_spec, reserved);
ASSERT_ENDS_WITH(rf_collate_spec, destroy);
ASSERT_ENDS_WITH(rf_transform_spec, transform_batch);
ASSERT_ENDS_WITH(rf_filter_spec, name);
ASSERT_ENDS_WITH(rf_flat_map_spec, name);
ASSERT_ENDS_WITH(rf_worker, reserved);
ASSERT_ENDS_WITH(rf_shard, seed);
ASSERT_ENDS_WITH(rf_source_info, max_shards);
ASSERT_ENDS_WITH(rf_stats, ignored);
ASSERT_ENDS_WITH(rf_worker_stats, idle_seconds);

enum { SMALLEST = 2 * sizeof(size_t), LARGEST = 4096 };

/* The size that the caller's struct claims, or 0 if that cannot be one. */
static size_t claimed_size(const void *theirs, const char *type, rf_error *error)
{
    size_t size;

    if (!theirs) {
        rf_error_set(error, RF_ERR_ARGUMENT, "the %s is NULL", type);
        return 0;
    }
    memcpy(&size, theirs, sizeof size);
    if (size >= SMALLEST && size <= LARGEST && size % sizeof size == 0)
        return size;
    rf_error_set(error, RF_ERR_ARGUMENT, "%s: `size` is %zu; set it to sizeof(%s)", type, size, type);
    return 0;
}

rf_status rfi_sized_read(void *ours, size_t size, const void *theirs, const char *type, rf_error *error)
{
    const size_t claimed = claimed_size(theirs, type, error);

    if (!claimed)
        return RF_ERR_ARGUMENT;
    for (size_t i = size; i < claimed; i++)
        if (((const unsigned char *)theirs)[i])
            return rf_error_set(error, RF_ERR_UNSUPPORTED,
                                "%s: a member at byte %zu is set, which ringfeed " RF_VERSION
                                " does not have; upgrade the library",
                                type, i);
    memset(ours, 0, size);
    memcpy(ours, theirs, min_u64(size, claimed));
    memcpy(ours, &size, sizeof size);
    return RF_OK;
}

rf_status rfi_sized_write(void *theirs, const void *ours, size_t size, const char *type, rf_error *error)
{
    const size_t claimed = claimed_size(theirs, type, error);

    if (!claimed)
        return RF_ERR_ARGUMENT;
    memset(theirs, 0, claimed);
    memcpy(theirs, ours, min_u64(size, claimed));
    memcpy(theirs, &claimed, sizeof claimed);
    return RF_OK;
}
