/* The user's data and how it is to be loaded: the arguments that `run` and `tune` share. */
#ifndef LOADERBENCH_WORKLOAD_H
#define LOADERBENCH_WORKLOAD_H

#include "cli/data.h"
#include "flags.h"

/* All zero is no data, with the default options. */
typedef struct {
    data_arguments data;
    uint64_t batch_size;
    bool shuffle;
    double step_ms;
    uint64_t rank;
    int world_size;
} workload;

/* Rows for a command's table of flags. */
/* clang-format off */
#define WORKLOAD_FLAGS(work)                                                                                         \
    {"o", "KEY=VALUE", "an option of the format; may be repeated", .each = workload_add_option, .context = &(work)}, \
    {"batch-size", "N", "samples in a batch (default 64 for DATA)", 1, INT32_MAX, .whole = &(work).batch_size},      \
    {"shuffle", .help = "load in a shuffled order", .present = &(work).shuffle},                                     \
    {"rank", "N", "load this rank's share (default 0)", 0, INT32_MAX, .whole = &(work).rank},                        \
    {"world-size", "N|auto", "of this many, or as the launcher says", .each = workload_set_ranks, .context = &(work)}, \
    {"step-ms", "MS", "hold each batch this long, as training would (default 0)", 0, 1e6, .number = &(work).step_ms}
/* clang-format on */

void workload_add_option(void *work, const char *assignment);
void workload_set_ranks(void *work, const char *world_size);

/* Parses a command's arguments, and takes its operands as the data. */
void workload_parse(workload *work, const syntax *arguments, int argc, char **argv);

rf_source *workload_open(const workload *work);

/* Whether the user gave the option `mode`. */
bool workload_fixes_style(const workload *work);

/* Sets that option and opens the data. NULL if the data does not have the style. */
rf_source *workload_open_as(workload *work, const char *style);

rf_options workload_options(const workload *work, int workers);

/* Writes the data's names, cut short to fit. */
void workload_describe(const workload *work, char *text, size_t size);

#endif
