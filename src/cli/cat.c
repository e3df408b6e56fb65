/* ringfeed cat: prints what a training loop would be given. */
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/common/console.h"
#include "cli/common/loading.h"
#include "cli/print.h"
#include "cli/rows.h"

static bool print_row(void *to, const rf_batch *batch, size_t row)
{
    print_sample(to, batch, row);
    return output_is_open();
}

int cat_main(int argc, char **argv)
{
    data_arguments data = {0};
    loading l = loading_defaults();
    uint64_t limit = RF_UNLIMITED;
    const flag flags[] = {
        OPTION_FLAG(data),
        WORKERS_FLAG(l.options),
        LOADING_FLAGS(l),
        EPOCH_FLAG(l.options),
        {"limit", "N", "stop after N samples", 0, MOST_ROWS, .whole = &limit},
        {0},
    };
    const syntax command = {
        .usage = "ringfeed cat DATA... [OPTION]...\n"
                 "   or: ringfeed cat NAME=DATA... [OPTION]...",
        .about = "Loads one epoch, and prints each sample as a line of JSON. DATA is a file, a\n"
                 "folder, a glob, a URL, a manifest or -. Several are read one after another, or\n"
                 "side by side if they are named. ringfeed-formats(5) lists the formats and their\n"
                 "options, and ringfeed-stages(7) the stages.",
        .examples = "  ringfeed cat train.jsonl.zst --limit 3\n"
                    "  ringfeed cat 'shards/*.jsonl' -o 'fields=[\"text\"]' --on-error skip\n"
                    "  ringfeed cat image=images.npy label=labels.npy --shuffle --seed 7\n"
                    "  ringfeed cat web.parquet --stage 'filter {\"conditions\": [[\"score\", \">\", 0.5]]}'\n"
                    "  ringfeed cat train.npy --rank 1 --world-size 4\n",
        .flags = flags,
        .takes_operands = true};

    data_parse(&data, &command, argc, argv);
    loading_settle(&l);

    rf_source *source = data_open(&data);
    visit_rows(source, l.options, limit, print_row, stdout);
    rf_source_close(source);
    data_free(&data);
    return EXIT_SUCCESS;
}
