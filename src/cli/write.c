/* ringfeed pack and ringfeed snapshot: the commands that write. Each prints the path of its manifest. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/command.h"
#include "cli/progress.h"

static const char pack_help[] =
    "Usage: ringfeed pack DATA... --to FOLDER [OPTION]...\n"
    "Rewrites any data, in its order, as shards that workers can split and index, with a\n"
    "manifest. The folder appears whole or not at all. DATA is as for `ringfeed cat`.\n"
    "\n"
    "  --to FOLDER           a new or empty folder\n"
    "  --replace             let an earlier pack there give way\n"
    "  -o KEY=VALUE          an option of the format of DATA\n"
    "  --shard-bytes BYTES    end a shard at this size (default: 256M)\n"
    "  --frame-bytes BYTES    compress this much at a time; less is quicker to index (default: 64K)\n"
    "  --level N             zstd's level, from 1 to 19 (default: 3)\n"
    "  --on-error fail|skip  stop at a bad sample, or list it and leave it out (default: fail)\n"
    "  --workers N           worker processes; 0 for none (default: auto)\n"
    "\n"
    "Examples:\n"
    "  ringfeed pack dump.jsonl.gz --to train\n"
    "  psql -c 'COPY events TO STDOUT (FORMAT csv, HEADER)' | ringfeed pack - --to train\n"
    "\n"
    "See ringfeed(1), and ringfeed-packed(5) for the shards.\n";

static const char snapshot_help[] =
    "Usage: ringfeed snapshot DATA... [OPTION]...\n"
    "Writes a manifest of the files as they are now: their sizes, hashes and counts, and the\n"
    "options that read them. It opens like any data, and refuses a file that has changed.\n"
    "\n"
    "  --to FILE     the manifest (default: _manifest.json, in the folder of the files)\n"
    "  --replace     let an earlier manifest there give way\n"
    "  -o KEY=VALUE  an option of the format, which the manifest keeps\n"
    "  --workers N   worker processes; 0 for none (default: auto)\n"
    "\n"
    "Examples:\n"
    "  ringfeed snapshot export/ && ringfeed cat export/_manifest.json\n"
    "  ringfeed snapshot s3://bucket/export/ --to _manifest.json   # then upload it there\n"
    "\n"
    "See ringfeed(1), and ringfeed-manifest(5) for the manifest.\n";

/* Decoded pictures are ten times the size of their files, and the pack can decode them as the folder did. */
static void keep_pictures_encoded(const data_arguments *data, rf_source **source)
{
    if (data->origin_count > 1 || data_is_named(data) || strcmp(data->origins[0].format, "pictures") != 0 ||
        data->origins[0].bytes == RF_UNKNOWN || cJSON_HasObjectItem(data->options, "decode"))
        return;

    cJSON *options = data->options ? cJSON_Duplicate(data->options, true) : cJSON_CreateObject();
    char *text = cJSON_AddFalseToObject(options, "decode") ? cJSON_PrintUnformatted(options) : NULL;

    /* It is refused where another option asks for work on the pixels. */
    rf_source *encoded =
        text ? rf_source_open_many((const char *const *)data->words, data->count, text, NULL, NULL) : NULL;
    if (encoded) {
        rf_source_close(*source);
        *source = encoded;
    }
    cJSON_free(text);
    cJSON_Delete(options);
}

static int pack(const command_line *a, rf_source *source)
{
    progress p = {.lead = "skipped"};
    rf_task task = a->task;
    rf_error error;

    progress_follow(&p, &task);
    progress_catch_signals();
    if (rf_pack(source, a->output, &task, &error) != RF_OK)
        return report_error(&error);
    report_note("packed %" PRIu64 " sample%s, and skipped %" PRIu64, p.done, plural(p.done), p.faults);
    printf("%s%s_manifest.json\n", a->output, a->output[strlen(a->output) - 1] == '/' ? "" : "/");
    return EXIT_SUCCESS;
}

static int run_pack(command_line *a)
{
    rf_source *source = NULL;

    if (!a->output)
        return report_usage("name the new folder with --to");

    int status = data_inspect(&a->data, &source);
    if (status == EXIT_SUCCESS) {
        keep_pictures_encoded(&a->data, &source);
        status = pack(a, source);
    }
    rf_source_close(source);
    if (status != EXIT_SUCCESS)
        progress_obey_signal();
    return status;
}

static int run_snapshot(command_line *a)
{
    progress p = {.lead = "bad record"};
    rf_error error;

    if (data_is_named(&a->data))
        return report_usage(
            "a manifest lists files of one format; take a snapshot of each DATA, and zip the manifests");
    progress_follow(&p, &a->task);

    char *path = rf_snapshot((const char *const *)a->data.words, a->data.count, a->data.options_text, a->output,
                             &a->task, &error);
    if (!path)
        return report_error(&error);
    report_note("listed %" PRIu64 " file%s", p.done, plural(p.done));
    puts(path);
    free(path);
    return EXIT_SUCCESS;
}

#define FLAGS_OF_WRITING (FLAG_BIT(FLAG_TO) | FLAG_BIT(FLAG_REPLACE) | FLAG_BIT(FLAG_WORKERS))

const command pack_command = {.name = "pack",
                              .summary = "rewrite data as shards that workers can split and index",
                              .help = pack_help,
                              .flags = FLAGS_OF_WRITING | FLAG_BIT(FLAG_SHARD_BYTES) | FLAG_BIT(FLAG_FRAME_BYTES) |
                                       FLAG_BIT(FLAG_LEVEL) | FLAG_BIT(FLAG_ON_ERROR),
                              .run = run_pack};

const command snapshot_command = {.name = "snapshot",
                                  .summary = "write a manifest that pins the files and counts their records",
                                  .help = snapshot_help,
                                  .flags = FLAGS_OF_WRITING,
                                  .run = run_snapshot};
