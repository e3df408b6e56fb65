#include "io/remote/client.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/number.h"
#include "io/remote/engine.h"
#include "io/remote/shared_answers.h"
#include "io/url.h"

enum { TRIES = 10, STALL_SECONDS = 20, CONNECTIONS = 32, MOST_CONNECTIONS = 256 };

/* What is on its way when the source has opened is given this long to arrive, or it would be fetched twice. */
#define GRACE (500 * MILLISECOND)

/* A transfer takes two descriptors, and they should leave most to the rest of the process. */
static uint64_t affordable_connections(void)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? max_u64(limit.rlim_cur / 8, 1) : 1;
}

static uint64_t connections_for(const store_settings *settings, uint64_t usual)
{
    return min_u64(settings->connections ? settings->connections : usual, affordable_connections());
}

static rf_status make(store_client **client, const store_settings *settings, rf_error *error)
{
    const double stall = settings->stall_seconds != 0 ? settings->stall_seconds : STALL_SECONDS;

    if (stall < 0.1 || stall > 3600)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the option `stall_seconds` must be a number from 0.1 to 3600");

    rf_status status = rfi_engine_load(error);
    store_client *c = status == RF_OK ? malloc(sizeof *c) : NULL;

    if (!c)
        return status == RF_OK ? rfi_error_no_memory(error) : status;
    *c = (store_client){.tries = settings->tries ? settings->tries : TRIES,
                        .stall = clock_from_seconds(stall),
                        .connections = connections_for(settings, CONNECTIONS),
                        .most_connections = connections_for(settings, MOST_CONNECTIONS),
                        .salt = hash_pair(clock_read(CLOCK_REALTIME), (uint64_t)getpid()),
                        .opening = true};
    if ((status = rfi_cache_open(&c->cache, settings->cache_dir, settings->cache_bytes, error)) == RF_OK)
        *client = c;
    else
        rfi_client_free(c);
    return status;
}

rf_status rfi_client_prepare(store_client **client, const store_settings *settings, const char *url,
                             const service **chosen, rf_error *error)
{
    scheme kind = SCHEME_WEB;
    rf_status status = rfi_scheme_of(url, &kind, error);

    if (status == RF_OK && !*client)
        status = make(client, settings, error);
    *chosen = *client ? &(*client)->services[kind] : NULL;
    if (status == RF_OK && *chosen && !(*chosen)->ready)
        status = rfi_service_init(&(*client)->services[kind], kind, settings, error);
    if (status != RF_OK)
        rfi_error_prefix(error, "%s", rfi_name_shown(url).text);
    return status;
}

void rfi_client_opened(store_client *c)
{
    if (!c->opening)
        return;
    c->opening = false;
    rfi_answers_leave(c->answers);
    c->answers = NULL;
    rfi_listing_free(&c->listed);
    rfi_engine_leave(c, GRACE);
}

static void free_all(bytes *pointers)
{
    for (size_t i = 0; i < pointers->size / sizeof(void *); i++)
        free(((void **)pointers->data)[i]);
    rfi_bytes_free(pointers);
}

void rfi_client_free(store_client *c)
{
    if (!c)
        return;
    rfi_engine_leave(c, 0);
    rfi_answers_leave(c->answers);
    for (int i = 0; i < SCHEME_COUNT; i++)
        rfi_service_free(&c->services[i]);
    free_all(&c->objects);
    rfi_listing_free(&c->listed);
    rfi_cache_close(&c->cache);
    free(c);
}
