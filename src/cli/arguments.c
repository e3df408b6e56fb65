#include "cli/arguments.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "cli/command.h"

enum { FIRST_CODE = UCHAR_MAX + 1 };

static const struct {
    const char *name;
    bool has_value;
} flags[FLAG_COUNT_OF_ALL] = {
    [FLAG_WORKERS] = {"workers", true},
    [FLAG_BATCH_SIZE] = {"batch-size", true},
    [FLAG_SHUFFLE] = {"shuffle", false},
    [FLAG_SEED] = {"seed", true},
    [FLAG_EPOCH] = {"epoch", true},
    [FLAG_RANK] = {"rank", true},
    [FLAG_WORLD_SIZE] = {"world-size", true},
    [FLAG_SHARDS] = {"shards", true},
    [FLAG_ON_ERROR] = {"on-error", true},
    [FLAG_LIMIT] = {"limit", true},
    [FLAG_COUNT] = {"count", false},
    [FLAG_SHEET] = {"sheet", true},
    [FLAG_TO] = {"to", true},
    [FLAG_REPLACE] = {"replace", false},
    [FLAG_SHARD_BYTES] = {"shard-bytes", true},
    [FLAG_FRAME_BYTES] = {"frame-bytes", true},
    [FLAG_LEVEL] = {"level", true},
};

static bool parse_number(const char *name, const char *text, uint64_t least, uint64_t most, uint64_t *number)
{
    char *end;

    errno = 0;
    *number = strtoull(text, &end, 10);
    if (*text >= '0' && *text <= '9' && !*end && !errno && *number >= least && *number <= most)
        return true;
    report_usage("--%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not \"%s\"", name, least, most, text);
    return false;
}

static bool parse_int(const char *name, const char *text, int least, int most, int *value)
{
    uint64_t number;
    const bool valid = parse_number(name, text, (uint64_t)least, (uint64_t)most, &number);

    *value = (int)number;
    return valid;
}

static bool parse_size(const char *name, const char *text, unsigned most_bits, uint64_t *size)
{
    static const char units[] = "KMGT";
    char *end;
    const uint64_t number = strtoull(text, &end, 10);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    const unsigned shift = unit ? 10 * (unsigned)(unit - units + 1) : 0;

    *size = number << shift;
    if (*text >= '0' && *text <= '9' && (!*end || (unit && (!end[1] || strcmp(end + 1, "iB") == 0))) && number > 0 &&
        number <= (UINT64_C(1) << most_bits) >> shift)
        return true;
    report_usage("--%s takes bytes, such as 4096, 64K or 16M, up to %u%c, not \"%s\"", name, 1U << most_bits % 10,
                 units[most_bits / 10 - 1], text);
    return false;
}

static bool parse_on_error(const char *text, rf_on_error *on_error)
{
    *on_error = strcmp(text, "skip") == 0 ? RF_ON_ERROR_SKIP : RF_ON_ERROR_FAIL;
    if (*on_error == RF_ON_ERROR_SKIP || strcmp(text, "fail") == 0)
        return true;
    report_usage("--on-error takes fail or skip, not \"%s\"", text);
    return false;
}

static bool parse_flag(command_line *a, flag_code which, const char *text)
{
    const char *name = flags[which].name;
    rf_options *o = &a->loading;

    switch (which) {
    case FLAG_WORKERS:
        o->workers = RF_AUTO;
        return strcmp(text, "auto") == 0 || parse_int(name, text, 0, RF_MAX_WORKERS, &o->workers);
    case FLAG_BATCH_SIZE:
        return parse_number(name, text, 1, INT_MAX, &o->batch_size);
    case FLAG_SEED:
        return parse_number(name, text, 0, UINT64_MAX, &o->seed);
    case FLAG_EPOCH:
        return parse_number(name, text, 0, INT64_MAX, &o->epoch);
    case FLAG_RANK:
        return parse_int(name, text, 0, INT_MAX, &o->rank);
    case FLAG_WORLD_SIZE:
        o->world_size = RF_AUTO;
        return strcmp(text, "auto") == 0 || parse_int(name, text, 1, INT_MAX, &o->world_size);
    case FLAG_SHARDS:
        return parse_number(name, text, 1, INT_MAX, &o->shards);
    case FLAG_ON_ERROR:
        return parse_on_error(text, &o->on_error);
    case FLAG_LIMIT:
        return parse_number(name, text, 0, UINT64_MAX, &a->limit);
    case FLAG_SHEET:
    case FLAG_TO:
        a->output = text;
        return *text || !report_usage("--%s needs a value", name);
    case FLAG_SHARD_BYTES:
        return parse_size(name, text, 40, &a->task.shard_bytes);
    case FLAG_FRAME_BYTES:
        return parse_size(name, text, 26, &a->task.frame_bytes);
    case FLAG_LEVEL:
        return parse_int(name, text, 1, 19, &a->task.level);
    default:
        return true;
    }
}

static int refuse_flag(int code, const char *word)
{
    if (code == ':')
        return report_usage("%s needs a value", word);
    if (optopt >= FIRST_CODE)
        return report_usage("--%s takes no value", flags[optopt - FIRST_CODE].name);
    return optopt ? report_usage("there is no option -%c", optopt) : report_usage("there is no option %s", word);
}

static int settle_ranks(command_line *a)
{
    rf_options *o = &a->loading;
    rf_error error;

    if (o->world_size == RF_AUTO && arguments_have(a, FLAG_RANK))
        return report_usage("--world-size auto takes the rank from the launcher too, so leave out --rank");
    if (o->world_size == RF_AUTO && rf_launcher_ranks(&o->rank, &o->world_size, &error) != RF_OK)
        return report_error(&error);
    return o->rank < o->world_size ? EXIT_SUCCESS : report_usage("--rank %d needs a --world-size above it", o->rank);
}

static int parse_words(command_line *a, unsigned allowed, int argc, char **argv)
{
    struct option table[FLAG_COUNT_OF_ALL + 1] = {{0}}, *next = table;
    int code, status = EXIT_SUCCESS;

    for (int i = 0; i < FLAG_COUNT_OF_ALL; i++)
        if (allowed & FLAG_BIT(i))
            *next++ = (struct option){.name = flags[i].name, .has_arg = flags[i].has_value, .val = FIRST_CODE + i};
    while (status == EXIT_SUCCESS && (code = getopt_long(argc, argv, ":o:", table, NULL)) != -1) {
        if (code == 'o')
            status = data_add_option(&a->data, optarg);
        else if (code < FIRST_CODE)
            status = refuse_flag(code, argv[optind - 1]);
        else if (parse_flag(a, (flag_code)(code - FIRST_CODE), optarg))
            a->given |= FLAG_BIT(code - FIRST_CODE);
        else
            status = EXIT_USAGE;
    }
    a->data.words = argv + optind;
    a->data.count = (size_t)(argc - optind);
    return status;
}

int arguments_parse(command_line *a, unsigned allowed, int argc, char **argv)
{
    *a = (command_line){.loading = {.size = sizeof a->loading,
                                    .batch_size = 64,
                                    .world_size = 1,
                                    .uneven_ranks = true,
                                    .workers = RF_AUTO,
                                    .max_skipped = RF_UNLIMITED},
                        .task = {.size = sizeof a->task},
                        .limit = RF_UNLIMITED};

    const int status = parse_words(a, allowed, argc, argv);
    if (status != EXIT_SUCCESS)
        return status;
    if (a->data.count == 0)
        return report_usage(DATA_IS_MISSING);
    a->loading.shuffle = arguments_have(a, FLAG_SHUFFLE);
    a->loading.epochs = a->loading.epoch + 1;
    a->task.workers = a->loading.workers;
    a->task.on_error = a->loading.on_error;
    a->task.replace = arguments_have(a, FLAG_REPLACE);
    return settle_ranks(a);
}
