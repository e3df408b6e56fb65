/* ringfeed verify: reads everything, and lists what is wrong. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/command.h"
#include "cli/progress.h"

static const char help[] = "Usage: ringfeed verify DATA... [OPTION]...\n"
                           "Reads every sample, and prints a line for each bad record or damaged file. The files of\n"
                           "a manifest are first compared with it, byte for byte. Exits with 1 if anything is wrong.\n"
                           "\n"
                           "  -o KEY=VALUE  an option of the format; VALUE is JSON, or else a string\n"
                           "  --workers N   worker processes; 0 for none (default: auto)\n"
                           "\n"
                           "Examples:\n"
                           "  ringfeed verify train/_manifest.json\n"
                           "  ringfeed verify 'shards/*.tar' -o decode=true\n"
                           "\n"
                           "See ringfeed(1).\n";

typedef struct {
    progress progress; /* first, since the task has one context */
    bool files_listed; /* reading them will only fail in the same way */
} verification;

static void list_fault(void *context, const rf_error *fault)
{
    verification *v = context;

    if (v->files_listed && fault->status == RF_ERR_FILE)
        return;
    v->progress.faults++;
    progress_clear();
    for (const char *at = fault->message; *at; at++)
        putchar((unsigned char)*at < ' ' ? '?' : *at); /* a name may hold a newline */
    putchar('\n');
    output_is_open();
}

static int compare_files(const command_line *a, const verification *v)
{
    for (size_t i = 0; i < a->data.count; i++) {
        const uint64_t before = v->progress.faults;
        rf_error error;
        const rf_status status = rf_snapshot_verify(data_path(&a->data, i), a->data.options_text, &a->task, &error);

        if (status == RF_OK)
            report_note("%" PRIu64 " file%s as in the snapshot", v->progress.done, plural(v->progress.done));
        else if (status == RF_ERR_FORMAT && v->progress.faults > before)
            report_note("%s", error.message);
        else if (status != RF_END)
            return report_error(&error);
    }
    return EXIT_SUCCESS;
}

static int read_samples(const command_line *a, rf_source *source, const progress *p)
{
    rf_error error;
    const rf_status status = rf_verify(source, &a->task, &error);

    if (status != RF_OK && (status != RF_ERR_FORMAT || p->faults == 0))
        return report_error(&error);
    report_note("%" PRIu64 " good sample%s, %" PRIu64 " fault%s", p->done, plural(p->done), p->faults,
                plural(p->faults));
    return p->faults ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* The stored members of a .npz are mapped, so reading their samples compares no checksum. */
static int open_checked(data_arguments *data, rf_source **source)
{
    int status = data_inspect(data, source);

    for (size_t i = 0; status == EXIT_SUCCESS && i < data->origin_count; i++)
        if (strcmp(data->origins[i].format, "npz") != 0 || data->origins[i].snapshot)
            return status;
    if (status != EXIT_SUCCESS || (status = data_add_option(data, "checksums=true")) != EXIT_SUCCESS)
        return status;
    rf_source_close(*source);
    *source = NULL;
    return data_open(data, source);
}

static int run(command_line *a)
{
    verification v = {0};
    rf_source *source = NULL;

    progress_follow(&v.progress, &a->task);
    a->task.report = list_fault;

    int status = compare_files(a, &v);
    v.files_listed = v.progress.faults > 0;
    if (status == EXIT_SUCCESS && (status = open_checked(&a->data, &source)) == EXIT_SUCCESS)
        status = read_samples(a, source, &v.progress);
    rf_source_close(source);
    return status;
}

const command verify_command = {.name = "verify",
                                .summary = "read everything, and list each bad record or changed file",
                                .help = help,
                                .flags = FLAG_BIT(FLAG_WORKERS),
                                .run = run};
