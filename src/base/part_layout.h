/*
 * What the library's own formats tell the planner about their parts, beyond rf_iterable_spec: how large each is, and
 * how to read less than a whole one.
 */
#ifndef RF_BASE_PART_LAYOUT_H
#define RF_BASE_PART_LAYOUT_H

#include <ringfeed.h>

/* A part or a slice that a shard will read after `ahead` others. A whole part is slice 0 of 1. */
typedef struct {
    uint64_t part;
    uint64_t slice, slices;
    uint64_t ahead;
} slice_hint;

/* A part of up to this many stored bytes is read ahead as a slice is, many at a time. */
#define LARGEST_SMALL_PART (UINT64_C(1) << 20)

/* What `prefetch` returns where it cannot tell whether the data is at hand. */
enum { PREFETCH_UNTOLD = 1 };

typedef struct {
    /* The stored size of each part, roughly. It is copied. NULL if that is unknown, as for a pipe. */
    const uint64_t *part_bytes;

    bool remote;       /* the parts lie behind URLs, so a rank should keep its own and read each from start to end */
    bool slow_to_open; /* an open part holds much decoded data, as with a row group, so it should be opened once */
    bool slow_to_seek; /* `seek` decodes a part from its start, as with gzip */

    /*
     * Confines an iterator to slice `index` of `count` of its part, and goes to the start of that. For any count, the
     * slices have each record of the part once between them, in order, and some may have none. Which records a slice
     * has depends on the data alone. It may be called at any time and again, in any order, and `seek` may follow it.
     * NULL if a part can be entered only at its start.
     */
    rf_status (*slice)(void *iterator, uint64_t index, uint64_t count, rf_error *error);
    uint64_t least_slice_bytes; /* a smaller slice would cost as much to read: a frame's size, say. May be 0 */

    /*
     * Passes over up to `*count` records, good or bad, without decoding them, and sets `*count` to how many. It passes
     * fewer only with RF_END. May be NULL.
     */
    rf_status (*skip)(void *iterator, uint64_t *count, rf_error *error);

    /*
     * A hint, given to a worker's state in place of the spec's `foresee`. Starts to read what `shard` reads next, and
     * returns roughly its bytes, or 0 if they are at hand. May be NULL.
     */
    uint64_t (*prefetch)(void *state, const rf_shard *shard, const slice_hint *hints, size_t count);
    uint64_t most_ahead; /* the bytes that a rank's hints may have under way, or 0 for any number */
} part_layout;

/*
 * Wraps a call of rf_source_from_iterable(), and accepts its NULL. If this fails the source is freed, and as for any
 * that could not be made, its `destroy` does not run.
 */
rf_source *rfi_source_with_layout(rf_source *source, const part_layout *layout, rf_error *error);

/* For a map-style source whose cache bears only so many bytes read ahead; 0 is no limit of its own. Accepts NULL. */
rf_source *rfi_source_with_most_ahead(rf_source *source, uint64_t size);

#endif
