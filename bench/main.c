/* loaderbench: measures the loader, through its public API alone. */
#include <stddef.h>

#include "cli/common/tool.h"
#include "commands.h"

static const tool_command commands[] = {
    {"grid", grid_main, "time map-style and iterable loading against the ideal pipeline"},
    {"run", run_main, "time your own data, for each mode and worker count"},
    {"tune", tune_main, "find what limits a job, and the workers that it needs"},
    {"soak", soak_main, "kill workers at random, and check every batch"},
    {"core", core_main, "measure the loader's own costs against their targets"},
    {"transport", transport_main, "time the ring in each wait mode beside pipes and sockets"},
    {"replay", replay_main, "time a replay buffer's sampler against the number of pushers"},
    {"replay-soak", replay_soak_main, "kill a replay buffer's pushers at random, and check every row"},
    {NULL, NULL, NULL},
};

int main(int argc, char **argv)
{
    const tool loaderbench = {.name = "loaderbench",
                              .about = "Measures the ringfeed data loader. Each command prints a table, JSON or CSV.",
                              .examples = "  loaderbench grid --plot grid.svg\n"
                                          "  loaderbench run train.jsonl.zst --batch-size 256\n"
                                          "  loaderbench tune image=images.npy label=labels.npy --step-ms 20\n",
                              .commands = commands};

    return tool_run(&loaderbench, argc, argv);
}
