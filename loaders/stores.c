/* The options for URLs, and the hints that fetch a part before it is opened. */
#include "stores.h"

#include <stdlib.h>

#include "io/remote/object.h"
#include "io/remote/remote.h"
#include "parts.h"

/* A reader looks a little beyond each end of its part, for where a record begins. */
#define OVERLAP (64 * KIB)

enum {
    CACHE_DIR,
    CACHE_BYTES,
    ENDPOINT,
    REGION,
    PROFILE,
    CA_FILE,
    TOKEN_FILE,
    TRIES,
    STALL_SECONDS,
    CONNECTIONS,
    ANONYMOUS,
    REQUESTER_PAYS
};

const option rfi_store_options[] = {
    [CACHE_DIR] = {.name = "cache_dir", .type = OPTION_TEXT, .local = true},
    [CACHE_BYTES] = {.name = "cache_bytes", .type = OPTION_COUNT, .least = 16 * MIB, .most = MIB << 32, .local = true},
    [ENDPOINT] = {.name = "endpoint", .type = OPTION_TEXT, .local = true},
    [REGION] = {.name = "region", .type = OPTION_TEXT, .local = true},
    [PROFILE] = {.name = "profile", .type = OPTION_TEXT, .local = true},
    [CA_FILE] = {.name = "ca_file", .type = OPTION_TEXT, .local = true},
    [TOKEN_FILE] = {.name = "token_file", .type = OPTION_TEXT, .local = true},
    [TRIES] = {.name = "tries", .type = OPTION_COUNT, .least = 1, .most = 1000, .local = true},
    [STALL_SECONDS] = {.name = "stall_seconds", .type = OPTION_ANY, .local = true},
    [CONNECTIONS] = {.name = "connections", .type = OPTION_COUNT, .least = 1, .most = 256, .local = true},
    [ANONYMOUS] = {.name = "anonymous", .type = OPTION_FLAG, .local = true},
    [REQUESTER_PAYS] = {.name = "requester_pays", .type = OPTION_FLAG, .local = true},
    {0},
};

static const char *text(const cJSON *options, int which)
{
    return cJSON_GetStringValue(option_value(options, &rfi_store_options[which]));
}

static bool flag(const cJSON *options, int which)
{
    return cJSON_IsTrue(option_value(options, &rfi_store_options[which]));
}

static double seconds(const cJSON *options, int which)
{
    const cJSON *value = option_value(options, &rfi_store_options[which]);

    if (!value)
        return 0;
    return cJSON_IsNumber(value) && value->valuedouble > 0 ? value->valuedouble : -1;
}

store_settings rfi_store_settings(const cJSON *options)
{
    return (store_settings){.cache_dir = text(options, CACHE_DIR),
                            .endpoint = text(options, ENDPOINT),
                            .region = text(options, REGION),
                            .profile = text(options, PROFILE),
                            .ca_file = text(options, CA_FILE),
                            .token_file = text(options, TOKEN_FILE),
                            .anonymous = flag(options, ANONYMOUS),
                            .requester_pays = flag(options, REQUESTER_PAYS),
                            .cache_bytes = option_count(options, &rfi_store_options[CACHE_BYTES]),
                            .tries = option_count(options, &rfi_store_options[TRIES]),
                            .stall_seconds = seconds(options, STALL_SECONDS),
                            .connections = option_count(options, &rfi_store_options[CONNECTIONS])};
}

/* The stored bytes of a part. The file is a copy, since a format may move its list. */
typedef struct {
    file file;
    uint64_t begin, end;
} stored_range;

static void hint_part(void *context, uint64_t part, uint64_t ahead)
{
    const stored_range *p = (const stored_range *)context + part;

    if (p->file.remote)
        rfi_remote_prefetch_hint(&p->file, p->begin, p->end, ahead);
}

rf_status rfi_store_add_prefetch_hints(rf_iterable_spec *spec, const file_part *parts, rf_error *error)
{
    size_t first = 0;

    while (first < spec->parts && !(parts[first].content && parts[first].content->file->remote))
        first++;
    if (first == spec->parts)
        return RF_OK;

    stored_range *ranges = calloc(spec->parts, sizeof *ranges);
    const rf_status status = rfi_client_adopt(parts[first].content->file->remote->client, ranges, error);
    if (!ranges || status != RF_OK)
        return status;
    for (uint64_t i = spec->parts, total = 0; i-- > first;) {
        const content *c = parts[i].content;

        if (!c || !c->file->remote)
            continue;
        if (i + 1 == spec->parts || parts[i + 1].content != c)
            total = part_end(&parts[i]);

        const uint64_t begin = rfi_stored_offset(c, parts[i].begin, total);
        ranges[i] = (stored_range){*c->file, begin - min_u64(begin, OVERLAP),
                                   rfi_stored_offset(c, parts[i].end, total) + OVERLAP};
        c->file->remote->longest_part = max_u64(c->file->remote->longest_part, ranges[i].end - ranges[i].begin);
    }
    spec->foresee = hint_part;
    spec->foresee_context = ranges;
    return RF_OK;
}
