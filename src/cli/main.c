/* ringfeed: reads data as a training loop would, through the public API alone. */
#include <stddef.h>

#include "cli/commands.h"
#include "cli/common/tool.h"

static const tool_command commands[] = {
    {"cat", cat_main, "print each sample as a line of JSON"},
    {"inspect", inspect_main, "show the format, fields, count, parts and first samples"},
    {"pack", pack_main, "rewrite data as shards that workers can split and index"},
    {"snapshot", snapshot_main, "write a manifest that pins the files and counts their records"},
    {"verify", verify_main, "read everything, and list each bad record or changed file"},
    {NULL, NULL, NULL},
};

int main(int argc, char **argv)
{
    const tool ringfeed = {.name = "ringfeed",
                           .about = "Reads training data through the ringfeed loader. ringfeed-formats(5) lists the\n"
                                    "formats and their options.",
                           .examples = "  ringfeed inspect train.jsonl.zst\n"
                                       "  ringfeed pack export.csv.gz --to train\n"
                                       "  ringfeed cat image=images.npy label=labels.npy --shuffle\n",
                           .commands = commands};

    return tool_run(&ringfeed, argc, argv);
}
