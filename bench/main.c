/* loaderbench: measures the loader, through its public API alone. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "console.h"
#include "flags.h"

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"grid", grid_main, "time map-style and iterable loading against the ideal pipeline"},
    {"run", run_main, "time your own data, for each style and worker count"},
    {"tune", tune_main, "find what limits a job, and the workers that it needs"},
    {"soak", soak_main, "kill workers at random, and check every batch"},
    {"core", core_main, "measure the loader's own costs against their targets"},
    {"transport", transport_main, "time the ring in each wait mode beside pipes and sockets"},
    {"replay", replay_main, "time a replay buffer's sampler against the number of pushers"},
    {"replay-soak", replay_soak_main, "kill a replay buffer's pushers at random, and check every row"},
    {NULL, NULL, NULL},
};

static void print_help(void)
{
    puts("Usage: loaderbench COMMAND [OPTION]...\n\nMeasures the ringfeed data loader.\n\nCommands:");
    for (const struct command *c = commands; c->name; c++)
        printf("  %-13s%s\n", c->name, c->summary);
    puts("\nEach command has its own --help, and prints a table, or with --json or --csv those.\n"
         "--version shows the version.\n\n"
         "Examples:\n"
         "  loaderbench grid --plot grid.svg\n"
         "  loaderbench run train.jsonl.zst --batch-size 256\n"
         "  loaderbench tune image=images.npy label=labels.npy --step-ms 20");
}

/* Results that did not reach their file are a failure, on whichever path the program leaves. */
static void check_output(void)
{
    if (fflush(stdout) != 0 || ferror(stdout)) {
        remark("cannot write the output: %s", strerror(errno));
        _exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv)
{
    atexit(check_output);
    if (argc < 2)
        fail_usage("expected a command");

    for (const struct command *c = commands; c->name; c++) {
        if (strcmp(argv[1], c->name) == 0) {
            console_set_command(c->name);
            return c->run(argc - 1, argv + 1);
        }
    }

    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        print_help();
    else if (strcmp(argv[1], "--version") == 0)
        print_version();
    else
        fail_usage("unknown %s '%s'", argv[1][0] == '-' ? "option" : "command", argv[1]);
    return EXIT_SUCCESS;
}
