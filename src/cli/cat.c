/* ringfeed cat: prints what a training loop would be given. */
#include <stdlib.h>

#include "cli/command.h"
#include "cli/print.h"
#include "cli/rows.h"

static const char help[] = "Usage: ringfeed cat DATA... [OPTION]...\n"
                           "       ringfeed cat NAME=DATA... [OPTION]...\n"
                           "Loads one epoch, and prints each sample as a line of JSON. DATA is a file, a folder,\n"
                           "a glob, a URL, a manifest or -. Several are read one after another, or side by\n"
                           "side if they are named.\n"
                           "\n"
                           "  -o KEY=VALUE          an option of the format; VALUE is JSON, or else a string\n"
                           "  --workers N           worker processes; 0 for none (default: auto)\n"
                           "  --batch-size N        samples in a batch (default: 64)\n"
                           "  --shuffle             shuffle, rather than keep the order of the files\n"
                           "  --seed N              the seed of the shuffle (default: 0)\n"
                           "  --epoch N             the epoch to load (default: 0)\n"
                           "  --rank N              print only this rank's share...\n"
                           "  --world-size N        ...of a job with this many ranks; or auto, for the launcher's\n"
                           "  --shards N            how many shards to read a stream as, over all ranks\n"
                           "  --on-error fail|skip  stop at a bad sample, or list it and go on (default: fail)\n"
                           "  --limit N             stop after N samples\n"
                           "\n"
                           "Examples:\n"
                           "  ringfeed cat train.jsonl.zst --limit 3\n"
                           "  ringfeed cat 'shards/*.jsonl' -o 'fields=[\"text\"]' --on-error skip\n"
                           "  ringfeed cat image=images.npy label=labels.npy --shuffle --seed 7\n"
                           "  ringfeed cat train.npy --rank 1 --world-size 4\n"
                           "\n"
                           "See ringfeed(1), and ringfeed-formats(5) for the formats and their options.\n";

static void print_row(void *to, const rf_batch *batch, size_t row)
{
    print_sample(to, batch, row);
}

static int run(command_line *a)
{
    rf_source *source = NULL;
    int status = data_open(&a->data, &source);

    if (status == EXIT_SUCCESS)
        status = visit_rows(source, a->loading, a->limit, print_row, stdout);
    rf_source_close(source);
    return status;
}

const command cat_command = {.name = "cat",
                             .summary = "print each sample as a line of JSON",
                             .help = help,
                             .flags = FLAGS_OF_ORDER | FLAG_BIT(FLAG_WORKERS) | FLAG_BIT(FLAG_BATCH_SIZE) |
                                      FLAG_BIT(FLAG_RANK) | FLAG_BIT(FLAG_WORLD_SIZE) | FLAG_BIT(FLAG_SHARDS) |
                                      FLAG_BIT(FLAG_ON_ERROR) | FLAG_BIT(FLAG_LIMIT),
                             .run = run};
