/* Which of several runs, laid end to end, holds a place. */
#ifndef RF_BASE_SEARCH_H
#define RF_BASE_SEARCH_H

#include <stddef.h>
#include <stdint.h>

/*
 * The last of `count` starts that is at or before `place`, which passes over runs that are empty. The starts never
 * fall, and lie `stride` bytes apart, so they may be members of structures. It is 0 if there is none.
 */
static inline size_t last_start_by(uint64_t place, const uint64_t *starts, size_t count, size_t stride)
{
    size_t low = 0;

    for (size_t width = count; width > 1; width -= width / 2) {
        const void *middle = (const char *)starts + (low + width / 2) * stride;
        low += *(const uint64_t *)middle <= place ? width / 2 : 0;
    }
    return low;
}

#endif
