#include "cli/common/tool.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/common/console.h"
#include "cli/common/help.h"

static void print_help(const tool *t, FILE *to)
{
    fprintf(to, "Usage: %s COMMAND [ARGUMENT]...\n\n%s\n\nCommands:\n", t->name, t->about);
    for (const tool_command *c = t->commands; c->name; c++)
        fprintf(to, "  %-13s%s\n", c->name, c->summary);
    fprintf(to,
            "\nOptions:\n"
            "  --help       show this help, or after a command, that command's\n"
            "  --version    show the version\n"
            "\nExamples:\n%s\nSee %s(1).\n",
            t->examples, t->name);
}

static int dispatch(const tool *t, int argc, char **argv)
{
    if (argc < 2) {
        print_help(t, stderr);
        return EXIT_USAGE;
    }
    for (const tool_command *c = t->commands; c->name; c++) {
        if (strcmp(argv[1], c->name) == 0) {
            console_introduce(t->name, c->name);
            return c->run(argc - 1, argv + 1);
        }
    }

    if (help_is_asked(argv[1]))
        print_help(t, stdout);
    else if (strcmp(argv[1], "--version") == 0)
        help_print_version();
    else if (argv[1][0] == '-')
        fail_usage("name a command before %s", argv[1]);
    else
        fail_usage("there is no command `%s`", argv[1]);
    return EXIT_SUCCESS;
}

int tool_run(const tool *t, int argc, char **argv)
{
    console_introduce(t->name, NULL);
    signal(SIGPIPE, SIG_IGN);

    const int status = dispatch(t, argc, argv);
    output_finish();
    return status;
}
