/* The sources that `loaderbench soak` disturbs: one set of ragged samples, behind each kind of source. */
#ifndef LOADERBENCH_SPECIMEN_H
#define LOADERBENCH_SPECIMEN_H

#include <ringfeed.h>

enum { SPECIMEN_SAMPLES = 3001 }; /* a prime, so that shards and batches all have tails */

typedef enum {
    SPECIMEN_MAP,
    SPECIMEN_REPLAYABLE, /* iterable, and read again from its start after a death */
    SPECIMEN_SEEKABLE,   /* iterable, with tell and seek */
    SPECIMEN_UNSPLIT,    /* the same, as a single shard */
} specimen_kind;

/* Field 0 is the sample's number. The transform draws on the sample's random stream. */
rf_source *specimen_open(specimen_kind kind, bool transformed);

#endif
