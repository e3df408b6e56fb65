/* ringfeed pack: rewrites data as shards, and prints the path of their manifest. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/common/console.h"
#include "cli/common/loading.h"
#include "cli/task.h"

/* Decoded images are ten times the size of their files, and the pack can decode them as the folder did. */
static rf_source *open_encoded(data_arguments *data)
{
    rf_source *source = data_open(data);
    rf_error error;

    if (data->origin_count > 1 || data_is_named(data) || strcmp(data->origins[0].format, "pictures") != 0 ||
        data_has_pipe(data) || data_has_option(data, "decode"))
        return source;

    /* It is refused where another option asks for work on the pixels. */
    data_add_option(data, "decode=false");
    rf_source *encoded = data_try_open(data, &error);
    if (!encoded)
        return source;
    rf_source_close(source);
    return encoded;
}

static void pack(data_arguments *data, const char *folder, const rf_task *task)
{
    rf_source *source = open_encoded(data);
    rf_error error;

    task_catch_signals();

    const rf_status status = rf_pack(source, folder, task, &error);
    rf_source_close(source);
    if (status != RF_OK) {
        task_obey_signal();
        fail_with(&error);
    }
}

int pack_main(int argc, char **argv)
{
    data_arguments data = {0};
    task_counts counts = {.lead = "skipped"};
    rf_task task = task_counting(&counts);
    const char *folder = NULL;
    bool seed_given = false;
    const flag flags[] = {
        {"to", "FOLDER", "a new or empty folder", .text = &folder},
        {"replace", .help = "let an earlier pack there give way", .given = &task.replace},
        OPTION_FLAG(data),
        {"shuffle", .help = "write the samples in a random order", .given = &task.shuffle},
        {"seed", "N", "the seed of the shuffle", 0, ANY_WHOLE, .whole = &task.seed, .given = &seed_given},
        SHUFFLE_MEMORY_FLAG(task),
        {"shard-bytes", "BYTES", "end a shard at this size (default 256M)", 1, 0x1p40, .bytes = true,
         .whole = &task.shard_bytes},
        {"frame-bytes", "BYTES", "compress this much at a time; less is quicker to index (default 64K)", 1, 0x1p26,
         .bytes = true, .whole = &task.frame_bytes},
        {"level", "N", "zstd's level, from 1 to 19 (default 3)", 1, 19, .integer = &task.level},
        ON_ERROR_FLAG(task),
        WORKERS_FLAG(task),
        {0},
    };
    const syntax command = {.usage = "ringfeed pack DATA... --to FOLDER [OPTION]...",
                            .about = "Rewrites any data, in its order or shuffled, as shards that workers can split\n"
                                     "and index, with a manifest. The folder appears whole or not at all. DATA is as\n"
                                     "for `ringfeed cat`.",
                            .examples = "  ringfeed pack dump.jsonl.gz --to train\n"
                                        "  ringfeed pack sorted.csv.gz --to train --shuffle --seed 7\n"
                                        "  psql -c 'COPY events TO STDOUT CSV HEADER' | ringfeed pack - --to train\n",
                            .flags = flags,
                            .takes_operands = true};

    data_parse(&data, &command, argc, argv);
    if (!folder)
        fail_usage("name the new folder with --to");
    if (!task.shuffle && (seed_given || task.shuffle_memory))
        fail_usage("--seed and --shuffle-memory go with --shuffle");
    pack(&data, folder, &task);
    remark("packed %" PRIu64 " sample%s, and skipped %" PRIu64, counts.done, plural(counts.done), counts.faults);
    printf("%s%s_manifest.json\n", folder, folder[strlen(folder) - 1] == '/' ? "" : "/");
    data_free(&data);
    return EXIT_SUCCESS;
}
