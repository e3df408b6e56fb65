#include "stores.h"

enum { CACHE_DIR, CACHE_BYTES, ENDPOINT, REGION, PROFILE, CA_FILE, TOKEN_FILE, TRIES, STALL_MS, CONNECTIONS };

const option rfi_store_options[] = {
    [CACHE_DIR] = {.name = "cache_dir", .type = OPTION_TEXT, .local = true},
    [CACHE_BYTES] = {.name = "cache_bytes", .type = OPTION_COUNT, .least = 16 * MIB, .most = MIB << 32, .local = true},
    [ENDPOINT] = {.name = "endpoint", .type = OPTION_TEXT, .local = true},
    [REGION] = {.name = "region", .type = OPTION_TEXT, .local = true},
    [PROFILE] = {.name = "profile", .type = OPTION_TEXT, .local = true},
    [CA_FILE] = {.name = "ca_file", .type = OPTION_TEXT, .local = true},
    [TOKEN_FILE] = {.name = "token_file", .type = OPTION_TEXT, .local = true},
    [TRIES] = {.name = "tries", .type = OPTION_COUNT, .least = 1, .most = 1000, .local = true},
    [STALL_MS] = {.name = "stall_ms", .type = OPTION_COUNT, .least = 100, .most = 3600000, .local = true},
    [CONNECTIONS] = {.name = "connections", .type = OPTION_COUNT, .least = 1, .most = 256, .local = true},
    {0},
};

static const char *text(const cJSON *options, int which)
{
    return cJSON_GetStringValue(option_value(options, &rfi_store_options[which]));
}

store_settings rfi_store_settings(const cJSON *options)
{
    return (store_settings){.cache_dir = text(options, CACHE_DIR),
                            .endpoint = text(options, ENDPOINT),
                            .region = text(options, REGION),
                            .profile = text(options, PROFILE),
                            .ca_file = text(options, CA_FILE),
                            .token_file = text(options, TOKEN_FILE),
                            .cache_bytes = option_count(options, &rfi_store_options[CACHE_BYTES]),
                            .tries = option_count(options, &rfi_store_options[TRIES]),
                            .stall_ms = option_count(options, &rfi_store_options[STALL_MS]),
                            .connections = option_count(options, &rfi_store_options[CONNECTIONS])};
}

rf_status rfi_store_foresee(rf_iterable_spec *spec, const file_part *parts, rf_error *error)
{
    (void)spec;
    (void)parts;
    (void)error;
    return RF_OK;
}
