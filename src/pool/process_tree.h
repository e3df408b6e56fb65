/* Sees to it that no descendant of the supervisor outlives it, however it ends. */
#ifndef RF_POOL_PROCESS_TREE_H
#define RF_POOL_PROCESS_TREE_H

#include <ringfeed.h>

typedef struct {
    int tripwire[2];
} process_tree;

/* Makes this process the head of a process group, and the parent of any orphan below it. */
rf_status rfi_process_tree_start(process_tree *f, rf_error *error);

/* For a child, straight after the fork. False if the head has died already. */
bool rfi_process_tree_join(process_tree *f, int head);

/* Kills and reaps every descendant. */
void rfi_process_tree_end(process_tree *f);

#endif
