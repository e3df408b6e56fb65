#include "workload.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/command.h"
#include "console.h"

/*
 * cli/data.c tells the program that it is part of about its errors, through the next three functions. Here they keep
 * the error for the caller, to whom a style that the data lacks is no failure.
 */
static rf_error refusal;

int report_error(const rf_error *error)
{
    refusal = *error;
    return EXIT_FAILURE;
}

RF_PRINTF(2, 0) static int keep(rf_status status, const char *format, va_list arguments)
{
    refusal.status = status;
    vsnprintf(refusal.message, sizeof refusal.message, format, arguments);
    return EXIT_FAILURE;
}

int report_usage(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    const int status = keep(RF_ERR_ARGUMENT, format, arguments);
    va_end(arguments);
    return status;
}

int report_failure(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    const int status = keep(RF_ERR_RESOURCE, format, arguments);
    va_end(arguments);
    return status;
}

static void require(int status)
{
    if (status != EXIT_SUCCESS && refusal.status == RF_ERR_ARGUMENT)
        fail_usage("%s", refusal.message);
    if (status != EXIT_SUCCESS)
        fail("%s", refusal.message);
}

void workload_add_option(void *work, const char *assignment)
{
    require(data_add_option(&((workload *)work)->data, assignment));
}

void workload_set_ranks(void *work, const char *world_size)
{
    char *end;
    const long count = strtol(world_size, &end, 10);
    const bool automatic = strcmp(world_size, "auto") == 0;

    if (!automatic && (*end || count < 1 || count > INT_MAX))
        fail_usage("--world-size: expected auto or a whole number from 1 to %d, found '%s'", INT_MAX, world_size);
    ((workload *)work)->world_size = automatic ? RF_AUTO : (int)count;
}

void workload_parse(workload *work, const syntax *arguments, int argc, char **argv)
{
    const int first = flags_parse(arguments, argc, argv);

    if (work->rank && work->world_size == RF_AUTO)
        fail_usage("--world-size auto finds the rank too, so leave out --rank");
    if (work->rank && work->rank >= (uint64_t)work->world_size)
        fail_usage("--rank %" PRIu64 " needs a --world-size above it", work->rank);
    work->data.words = argv + first;
    work->data.count = (size_t)(argc - first);
}

rf_source *workload_open(const workload *work)
{
    rf_source *source;

    progress("opening the data");
    require(data_open(&work->data, &source));
    return source;
}

bool workload_fixes_style(const workload *work)
{
    return cJSON_GetObjectItemCaseSensitive(work->data.options, "mode") != NULL;
}

rf_source *workload_open_as(workload *work, const char *style)
{
    rf_source *source;
    char assignment[32];

    snprintf(assignment, sizeof assignment, "mode=%s", style);
    workload_add_option(work, assignment);

    /* The other arguments have already opened the data, so a refusal of them now is one of the style. */
    const int status = data_open(&work->data, &source);
    if (status != EXIT_SUCCESS && (refusal.status == RF_ERR_UNSUPPORTED || refusal.status == RF_ERR_ARGUMENT))
        return NULL;
    require(status);
    return source;
}

rf_options workload_options(const workload *work, int workers)
{
    const uint64_t usual = work->data.count ? 64 : 1;

    /* No rank waits for another here, so a stream needs no lengths. */
    return (rf_options){.batch_size = work->batch_size ? work->batch_size : usual,
                        .shuffle = work->shuffle,
                        .workers = workers,
                        .rank = (int)work->rank,
                        .world_size = work->world_size,
                        .uneven_ranks = true};
}

void workload_describe(const workload *work, char *text, size_t size)
{
    size_t used = 0;

    for (size_t i = 0; i < work->data.count && used < size; i++)
        used += (size_t)snprintf(text + used, size - used, "%s%s", i ? " " : "", work->data.words[i]);
}
