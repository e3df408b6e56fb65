/* Sees to it that no descendant of the supervisor outlives it, however it ends. */
#ifndef RF_POOL_FAMILY_H
#define RF_POOL_FAMILY_H

#include <ringfeed.h>

typedef struct {
    int tripwire[2];
} family;

/* Makes this process the head of a process group, and the parent of any orphan below it. */
rf_status rfi_family_found(family *f, rf_error *error);

/* For a child, straight after the fork. False if the head has died already. */
bool rfi_family_join(family *f, int head);

/* Kills and reaps every descendant. */
void rfi_family_end(family *f);

#endif
