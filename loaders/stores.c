/* The options for URLs. */
#include "stores.h"

enum {
    CACHE_DIR,
    CACHE_BYTES,
    INDEX_DIR,
    INDEX_BYTES,
    ENDPOINT,
    REGION,
    PROFILE,
    CA_FILE,
    TOKEN_FILE,
    TRIES,
    STALL_SECONDS,
    CONNECTIONS,
    ANONYMOUS,
    REQUESTER_PAYS,
    CREDENTIALS_SOCKET
};

const option rfi_store_options[] = {
    [CACHE_DIR] = {.name = "cache_dir", .type = OPTION_TEXT, .local = true},
    [CACHE_BYTES] = {.name = "cache_bytes", .type = OPTION_COUNT, .least = 16 * MIB, .most = MIB << 32, .local = true},
    [INDEX_DIR] = {.name = "index_dir", .type = OPTION_TEXT, .local = true},
    [INDEX_BYTES] = {.name = "index_bytes", .type = OPTION_COUNT, .least = MIB, .most = MIB << 32, .local = true},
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
    [CREDENTIALS_SOCKET] =
        {.name = "credentials_socket", .type = OPTION_COUNT, .least = 1, .most = INT32_MAX, .local = true},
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
                            .credentials_socket = (int)option_count(options, &rfi_store_options[CREDENTIALS_SOCKET]),
                            .cache_bytes = option_count(options, &rfi_store_options[CACHE_BYTES]),
                            .index_dir = text(options, INDEX_DIR),
                            .index_bytes = option_count(options, &rfi_store_options[INDEX_BYTES]),
                            .tries = option_count(options, &rfi_store_options[TRIES]),
                            .stall_seconds = seconds(options, STALL_SECONDS),
                            .connections = option_count(options, &rfi_store_options[CONNECTIONS])};
}
