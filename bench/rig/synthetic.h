/* Sources whose samples cost what they are told to. */
#ifndef LOADERBENCH_SYNTHETIC_H
#define LOADERBENCH_SYNTHETIC_H

#include <stdatomic.h>

#include <ringfeed.h>

#include "child.h"

#define ENDLESS (UINT64_C(1) << 40) /* a length that no benchmark reaches the end of */

typedef enum {
    KIND_MAP,
    KIND_ITERABLE,
    KIND_REPLICATED, /* iterable, and every shard gives all the samples: the fault that sharding prevents */
    KIND_COUNT
} source_kind;

extern const char *const kind_names[KIND_COUNT + 1];

/* What the callbacks did, in all processes. */
typedef struct {
    _Atomic uint64_t loads, slept_ns;
} tally;

typedef struct {
    source_kind kind;
    bool seekable; /* if iterable */
    uint64_t length;
    size_t sample_bytes;
    double cpu_seconds, wait_seconds;      /* for each sample */
    double (*wait_for)(rf_sample *sample); /* in place of wait_seconds */
    tally *tally;                          /* from map_shared(), or NULL */
} synthetic;

/* `recipe` must outlive the source. */
rf_source *synthetic_open(synthetic *recipe);

/* Writes every byte of sample `index`. */
void synthetic_fill(void *data, size_t bytes, uint64_t index);

#endif
