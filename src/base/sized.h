/* Public structs that begin with their size, and so may come from a program built against another release. */
#ifndef RF_BASE_SIZED_H
#define RF_BASE_SIZED_H

#include <ringfeed.h>

/* Padding at the end would lie where a later release puts a member, and a caller need not have zeroed it. */
#define ASSERT_ENDS_WITH(type, last)                                                             \
    _Static_assert(offsetof(type, last) + sizeof(__typeof__(((type *)0)->last)) == sizeof(type), \
                   #type " must end with " #last ", and have no tail padding")

/* Copies the caller's struct into ours. Members that it lacks are zero; members that we lack must be zero. */
rf_status rfi_sized_read(void *ours, size_t size, const void *theirs, const char *type, rf_error *error);

/* Copies as much of ours as the caller's has room for, and zeroes the members that we lack. */
rf_status rfi_sized_write(void *theirs, const void *ours, size_t size, const char *type, rf_error *error);

#endif
