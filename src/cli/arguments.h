/* The command line. A flag means the same for every command that takes it. */
#ifndef RF_CLI_ARGUMENTS_H
#define RF_CLI_ARGUMENTS_H

#include "cli/data.h"

typedef enum {
    FLAG_WORKERS,
    FLAG_BATCH_SIZE,
    FLAG_SHUFFLE,
    FLAG_SEED,
    FLAG_EPOCH,
    FLAG_RANK,
    FLAG_WORLD_SIZE,
    FLAG_SHARDS,
    FLAG_ON_ERROR,
    FLAG_LIMIT,
    FLAG_COUNT,
    FLAG_SHEET,
    FLAG_TO,
    FLAG_REPLACE,
    FLAG_SHARD_BYTES,
    FLAG_FRAME_BYTES,
    FLAG_LEVEL,
    FLAG_COUNT_OF_ALL
} flag_code;

#define FLAG_BIT(which) (1U << (which))
#define FLAGS_OF_ORDER (FLAG_BIT(FLAG_SHUFFLE) | FLAG_BIT(FLAG_SEED) | FLAG_BIT(FLAG_EPOCH))

typedef struct {
    unsigned given; /* flags */
    data_arguments data;
    rf_options loading;
    rf_task task;
    uint64_t limit;
    const char *output; /* of --to or --sheet */
} command_line;

static inline bool arguments_have(const command_line *a, flag_code which)
{
    return a->given & FLAG_BIT(which);
}

/* argv[0] is the command's name. Reports a misuse, and returns an exit status. Free `a->data` in any case. */
int arguments_parse(command_line *a, unsigned allowed, int argc, char **argv);

#endif
