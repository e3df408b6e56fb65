/* ringfeed verify: reads everything, and lists what is wrong. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/common/console.h"
#include "cli/common/loading.h"
#include "cli/task.h"

typedef struct {
    task_counts counts; /* first, since the task has one context */
    bool files_listed;  /* reading them will only fail in the same way */
} verification;

static void list_fault(void *context, const rf_error *fault)
{
    verification *v = context;

    if (v->files_listed && fault->status == RF_ERR_FILE)
        return;
    v->counts.faults++;
    progress_clear();
    for (const char *at = fault->message; *at; at++)
        putchar((unsigned char)*at < ' ' ? '?' : *at); /* a name may hold a newline */
    putchar('\n');
    output_is_open();
}

static void compare_files(const data_arguments *data, const rf_task *task, const task_counts *counts)
{
    for (size_t i = 0; i < data->count; i++) {
        const uint64_t before = counts->faults;
        rf_error error;
        const rf_status status = rf_snapshot_verify(data_path(data, i), data->options_text, task, &error);

        if (status == RF_OK)
            remark("%" PRIu64 " file%s as in the snapshot", counts->done, plural(counts->done));
        else if (status == RF_ERR_FORMAT && counts->faults > before)
            remark("%s", error.message);
        else if (status != RF_END)
            fail_with(&error);
    }
}

/* The stored members of a .npz are mapped, so reading their samples compares no checksum. Opening it can. */
static void compare_checksums(const data_arguments *data)
{
    for (size_t i = 0; i < data->origin_count; i++) {
        if (strcmp(data->origins[i].format, "npz") != 0 || data->origins[i].snapshot)
            continue;

        data_arguments archives = data_slice(data, i, data->count / data->origin_count);
        data_add_option(&archives, "checksums=true");
        rf_source_close(data_open(&archives));
        data_free(&archives);
    }
}

/* decode=false is for verifying too, so it also goes with the formats that do not have it. */
static rf_source *open_data(data_arguments *data, const rf_task *task)
{
    rf_error error;
    rf_source *source = data_try_open(data, &error);

    if (!source && !task->decode && error.status == RF_ERR_ARGUMENT && strstr(error.message, "no option `decode`")) {
        data_remove_option(data, "decode");
        source = data_try_open(data, &error);
    }
    if (!source)
        fail_with(&error);
    return source;
}

static void read_samples(data_arguments *data, const rf_task *task, const task_counts *counts)
{
    rf_error error;
    rf_source *source = open_data(data, task);

    compare_checksums(data);

    const rf_status status = rf_verify(source, task, &error);

    rf_source_close(source);
    if (status != RF_OK && (status != RF_ERR_FORMAT || counts->faults == 0))
        fail_with(&error);
    remark("%" PRIu64 " good sample%s, %" PRIu64 " fault%s", counts->done, plural(counts->done), counts->faults,
           plural(counts->faults));
}

static bool takes_stored_bytes(const data_arguments *data)
{
    const cJSON *decode = cJSON_GetObjectItemCaseSensitive(data->options, "decode");

    return cJSON_IsRaw(decode) && strcmp(decode->valuestring, "false") == 0;
}

int verify_main(int argc, char **argv)
{
    data_arguments data = {0};
    verification v = {0};
    rf_task task = task_counting(&v.counts);
    const flag flags[] = {OPTION_FLAG(data), WORKERS_FLAG(task), {0}};
    const syntax command = {.usage = "ringfeed verify DATA... [OPTION]...",
                            .about =
                                "Reads every sample, and prints a line for each bad record or damaged file. Images\n"
                                "and audio are decoded, unless -o decode=false is given. The files of a manifest\n"
                                "are first compared with it, byte for byte. Exits with 1 if anything is wrong.\n"
                                "DATA is as for `ringfeed cat`.",
                            .examples = "  ringfeed verify train/_manifest.json\n"
                                        "  ringfeed verify 'shards/*.tar'\n",
                            .flags = flags,
                            .takes_operands = true};

    data_parse(&data, &command, argc, argv);
    task.report = list_fault;
    task.decode = !takes_stored_bytes(&data);
    compare_files(&data, &task, &v.counts);
    v.files_listed = v.counts.faults > 0;
    read_samples(&data, &task, &v.counts);
    data_free(&data);
    return v.counts.faults ? EXIT_FAILURE : EXIT_SUCCESS;
}
