/* What a rank has delivered of each source. It goes by name, so it outlasts a change of the mix. */
#ifndef RF_PLAN_PROGRESS_H
#define RF_PLAN_PROGRESS_H

#include <ringfeed.h>

typedef struct {
    char *name;
    uint64_t samples, tokens, passes;
    uint64_t earlier_passes; /* those begun before the loader's present pass, within which a mix may make many */
} source_progress;

/* All zero is empty. */
typedef struct {
    source_progress *sources;
    size_t count;
    uint64_t pass; /* 1 more than that of the loader's which is being counted, or 0 if the next batch begins one */
} progress_list;

/* Adds a source with nothing delivered. NULL if memory runs out. */
source_progress *rfi_progress_add(progress_list *list, const char *name);

/* Adds the counts of `from`, by name. False if memory runs out. */
bool rfi_progress_join(progress_list *list, const progress_list *from);

/* Makes the sums of so many of a job's ranks stand for those of all. */
void rfi_progress_scale(progress_list *list, uint64_t ranks, uint64_t world_size);

/* Leaves one rank's share of a job's sums. The shares add up exactly. */
void rfi_progress_divide(progress_list *list, uint64_t rank, uint64_t world_size);

void rfi_progress_free(progress_list *list);

#endif
