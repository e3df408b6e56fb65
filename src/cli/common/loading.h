/* The flags that say how data is loaded. Each means the same in every command of either tool that has it. */
#ifndef RF_CLI_COMMON_LOADING_H
#define RF_CLI_COMMON_LOADING_H

#include <limits.h>

#include "cli/common/data.h"

typedef struct {
    rf_options options;
    bool batch_size_given, rank_given;
} loading;

extern const char *const on_error_names[];

/* Rows for a command's table of flags. Those that take a `job` fill an rf_options or an rf_task. */
/* clang-format off */
#define WORKERS_FLAG(job) \
    {"workers", "N", "worker processes; 0 for none", 0, RF_MAX_WORKERS, .integer_or_auto = &(job).workers}

#define ON_ERROR_FLAG(job) \
    {"on-error", .help = "stop at a bad sample, or skip it", .choices = on_error_names, .choice = &(job).on_error}

#define SHUFFLE_FLAGS(options)                                                                         \
    {"shuffle", .help = "load in a shuffled order", .given = &(options).shuffle},                      \
    {"seed", "N", "the seed of the shuffle and of random transforms", 0, ANY_WHOLE, .whole = &(options).seed}

#define SHUFFLE_MEMORY_FLAG(job)                                                                       \
    {"shuffle-memory", "BYTES", "the memory that shuffling may take (default 384M)", 1, 0x1p46,  \
     .bytes = true, .whole = &(job).shuffle_memory}

#define EPOCH_FLAG(options) \
    {"epoch", "N", "the epoch to load", 0, 1e14, .whole = &(options).epoch}

#define LOADING_FLAGS(l)                                                                               \
    {"batch-size", "N", "samples in a batch", 1, INT_MAX, .whole = &(l).options.batch_size,            \
     .given = &(l).batch_size_given},                                                                  \
    SHUFFLE_FLAGS((l).options),                                                                        \
    SHUFFLE_MEMORY_FLAG((l).options),                                                                  \
    {"rank", "N", "load only this rank's share", 0, INT_MAX, .integer = &(l).options.rank,             \
     .given = &(l).rank_given},                                                                        \
    {"world-size", "N", "the ranks; auto asks the launcher for both", 1, INT_MAX,                      \
     .integer_or_auto = &(l).options.world_size},                                                      \
    {"shards", "N", "read a stream as this many shards, over all ranks", 1, INT_MAX,                   \
     .whole = &(l).options.shards},                                                                    \
    ON_ERROR_FLAG((l).options),                                                                        \
    {"max-skipped", "N", "stop once an epoch has more bad samples than this to skip", 0, 1e18,         \
     .whole = &(l).options.max_skipped}
/* clang-format on */

loading loading_defaults(void);

/* After the parsing: asks the launcher if need be, and fails unless the rank is one of the world's. */
void loading_settle(loading *l);

/* Prints the loader's warnings on stderr. Each is printed once, however many loaders of this process give it. */
void loading_show_warnings(rf_loader *loader);
void loading_show_source_warnings(rf_source *source);

#endif
