/* ringfeed cat: prints what a training loop would be given. */
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/command.h"
#include "cli/data.h"
#include "cli/print.h"

static const char help[] = "Usage: ringfeed cat DATA... [OPTION]...\n"
                           "       ringfeed cat NAME=DATA... [OPTION]...\n"
                           "Loads one epoch, and prints each sample as a line of JSON. DATA is a file, a folder\n"
                           "or a glob. Several are read one after another, or side by side if they are named.\n"
                           "\n"
                           "  -o KEY=VALUE          an option of the format; VALUE is JSON, or else a string\n"
                           "  --workers N           worker processes; 0 for none (default: auto)\n"
                           "  --batch-size N        samples in a batch (default: 64)\n"
                           "  --shuffle             shuffle, rather than keep the order of the files\n"
                           "  --seed N              the seed of the shuffle (default: 0)\n"
                           "  --epoch N             the epoch to load (default: 0)\n"
                           "  --rank N              print only this rank's share...\n"
                           "  --world-size N        ...of a job with this many ranks\n"
                           "  --shards N            how many shards to read a stream as, over all ranks\n"
                           "  --on-error fail|skip  stop at a bad sample, or list it and go on (default: fail)\n"
                           "  --limit N             stop after N samples\n"
                           "\n"
                           "Examples:\n"
                           "  ringfeed cat train.jsonl.zst --limit 3\n"
                           "  ringfeed cat 'shards/*.jsonl' -o 'fields=[\"text\"]' --on-error skip\n"
                           "  ringfeed cat image=images.npy label=labels.npy --shuffle --seed 7\n"
                           "  ringfeed cat train.npy --rank 1 --world-size 4\n"
                           "\n"
                           "See ringfeed(1), and ringfeed-formats(5) for the formats and their options.\n";

typedef struct {
    data_arguments data;
    rf_options loading;
    uint64_t limit;
} cat_arguments;

enum { WORKERS = UCHAR_MAX + 1, BATCH_SIZE, SHUFFLE, SEED, EPOCH, RANK, WORLD_SIZE, SHARDS, ON_ERROR, LIMIT };

/* In the order of their codes. */
static const struct option flags[] = {
    {"workers", required_argument, NULL, WORKERS},
    {"batch-size", required_argument, NULL, BATCH_SIZE},
    {"shuffle", no_argument, NULL, SHUFFLE},
    {"seed", required_argument, NULL, SEED},
    {"epoch", required_argument, NULL, EPOCH},
    {"rank", required_argument, NULL, RANK},
    {"world-size", required_argument, NULL, WORLD_SIZE},
    {"shards", required_argument, NULL, SHARDS},
    {"on-error", required_argument, NULL, ON_ERROR},
    {"limit", required_argument, NULL, LIMIT},
    {0},
};

static bool parse_int(const char *flag, const char *text, int least, int most, int *value)
{
    uint64_t number;
    const bool valid = parse_number(flag, text, (uint64_t)least, (uint64_t)most, &number);

    *value = (int)number;
    return valid;
}

static bool parse_on_error(const char *text, rf_on_error *on_error)
{
    *on_error = strcmp(text, "skip") == 0 ? RF_ON_ERROR_SKIP : RF_ON_ERROR_FAIL;
    if (*on_error == RF_ON_ERROR_SKIP || strcmp(text, "fail") == 0)
        return true;
    report_usage("--on-error takes fail or skip, not \"%s\"", text);
    return false;
}

static bool parse_flag(cat_arguments *a, int code, const char *text)
{
    const char *flag = flags[code - WORKERS].name;
    rf_options *o = &a->loading;

    switch (code) {
    case WORKERS:
        o->workers = RF_AUTO;
        return strcmp(text, "auto") == 0 || parse_int(flag, text, 0, RF_MAX_WORKERS, &o->workers);
    case BATCH_SIZE:
        return parse_number(flag, text, 1, INT_MAX, &o->batch_size);
    case SHUFFLE:
        o->shuffle = true;
        return true;
    case SEED:
        return parse_number(flag, text, 0, UINT64_MAX, &o->seed);
    case EPOCH:
        return parse_number(flag, text, 0, INT64_MAX, &o->epoch);
    case RANK:
        return parse_int(flag, text, 0, INT_MAX, &o->rank);
    case WORLD_SIZE:
        return parse_int(flag, text, 1, INT_MAX, &o->world_size);
    case SHARDS:
        return parse_number(flag, text, 1, INT_MAX, &o->shards);
    case ON_ERROR:
        return parse_on_error(text, &o->on_error);
    default:
        return parse_number(flag, text, 0, UINT64_MAX, &a->limit);
    }
}

static int refuse_flag(int code, const char *word)
{
    if (code == ':')
        return report_usage("%s needs a value", word);
    if (optopt >= WORKERS)
        return report_usage("--%s takes no value", flags[optopt - WORKERS].name);
    return optopt ? report_usage("there is no option -%c", optopt) : report_usage("there is no option %s", word);
}

static int parse_arguments(cat_arguments *a, int argc, char **argv)
{
    int code, status = EXIT_SUCCESS;

    while (status == EXIT_SUCCESS && (code = getopt_long(argc, argv, ":o:", flags, NULL)) != -1) {
        if (code == 'o')
            status = data_add_option(&a->data, optarg);
        else if (code < WORKERS)
            status = refuse_flag(code, argv[optind - 1]);
        else if (!parse_flag(a, code, optarg))
            status = EXIT_USAGE;
    }
    a->data.words = argv + optind;
    a->data.count = (size_t)(argc - optind);
    if (status == EXIT_SUCCESS && a->loading.rank >= a->loading.world_size)
        return report_usage("--rank %d needs a --world-size above it", a->loading.rank);
    return status;
}

static void list_skipped(rf_loader *loader)
{
    rf_error skipped;

    while (rf_loader_skipped(loader, &skipped))
        report_failure("skipped: %s", skipped.message);
}

static int print_epoch(rf_loader *loader, uint64_t limit)
{
    rf_status status = RF_OK;
    rf_batch *batch;
    rf_error error;

    while (limit > 0 && output_is_open() && (status = rf_loader_next(loader, &batch, &error)) == RF_OK) {
        for (size_t row = 0; row < rf_batch_real_size(batch) && limit > 0 && output_is_open(); row++, limit--)
            print_sample(stdout, batch, row);
        rf_batch_release(batch);
        list_skipped(loader);
    }
    list_skipped(loader);
    return status < 0 ? report_failure("%s", error.message) : EXIT_SUCCESS;
}

static int load_and_print(rf_source *source, rf_options options, uint64_t limit)
{
    rf_error error;

    /* Several shards take turns, which is not the order of the files. */
    if (rf_source_describe(source)->iterable && !options.shards && !options.shuffle && options.world_size == 1)
        options.shards = 1;
    options.epochs = options.epoch + 1;

    rf_loader *loader = rf_loader_open(source, &options, &error);
    const int status = loader ? print_epoch(loader, limit) : report_error(&error);
    rf_loader_close(loader);
    return status;
}

static int run(int argc, char **argv)
{
    cat_arguments a = {.loading = {.size = sizeof a.loading,
                                   .batch_size = 64,
                                   .world_size = 1,
.uneven_ranks = true,
                                   .workers = RF_AUTO,
                                   .max_skipped = RF_UNLIMITED},
                       .limit = RF_UNLIMITED};
    rf_source *source = NULL;
    int status = parse_arguments(&a, argc, argv);

    if (status == EXIT_SUCCESS)
        status = data_open(&a.data, &source);
    if (status == EXIT_SUCCESS)
        status = load_and_print(source, a.loading, a.limit);
    rf_source_close(source);
    data_free(&a.data);
    return status;
}

const command cat_command = {.name = "cat", .summary = "print each sample as a line of JSON", .help = help, .run = run};
