/* ringfeed snapshot: writes a manifest of files, and prints its path. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/common/console.h"
#include "cli/common/loading.h"
#include "cli/task.h"

static void refuse_stage(void *context, const char *stage)
{
    (void)context;
    (void)stage;
    fail_usage("a manifest lists files as they are, and holds no stage; give --stage where the manifest is read, or "
               "save the stages' samples with `ringfeed pack`");
}

int snapshot_main(int argc, char **argv)
{
    data_arguments data = {0};
    task_counts counts = {.lead = "bad record"};
    rf_task task = task_counting(&counts);
    const char *target = NULL;
    const flag flags[] = {
        {"to", "FILE", "the manifest (default _manifest.json, beside the files)", .text = &target},
        {"replace", .help = "let an earlier manifest there give way", .given = &task.replace},
        FORMAT_FLAG(data),
        {"stage", "STAGE", "refused; `ringfeed pack` saves what stages give", .each = refuse_stage},
        WORKERS_FLAG(task),
        {0},
    };
    const syntax command = {.usage = "ringfeed snapshot DATA... [OPTION]...",
                            .about = "Writes a manifest of the files as they are now: their sizes, hashes and counts,\n"
                                     "and the options that read them. It opens like any data, and refuses a file that\n"
                                     "has changed.",
                            .examples =
                                "  ringfeed snapshot export/ && ringfeed cat export/_manifest.json\n"
                                "  ringfeed snapshot s3://bucket/export/ --to _manifest.json   # then upload it\n",
                            .flags = flags,
                            .takes_operands = true};
    rf_error error;

    data_parse(&data, &command, argc, argv);
    if (data_is_named(&data))
        fail_usage("a manifest lists files of one format; take a snapshot of each DATA, and zip the manifests");

    char *path = rf_snapshot((const char *const *)data.words, data.count, data.options_text, target, &task, &error);
    if (!path)
        fail_with(&error);
    remark("listed %" PRIu64 " file%s", counts.done, plural(counts.done));
    puts(path);
    free(path);
    data_free(&data);
    return EXIT_SUCCESS;
}
