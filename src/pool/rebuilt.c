/* The supervisor's side of `exec`: a new program takes over the descriptors that the caller left it. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/sized.h"
#include "pool/supervisor.h"

enum { MEMORY, SOCKET, EVENT, DESCRIPTORS };

static rf_status take_descriptors(int *fds, rf_error *error)
{
    char *next = getenv(SUPERVISOR_VARIABLE);

    if (!next)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "rf_supervisor_run() is for a program that a loader has started through its `exec` option");
    for (int i = 0; i < DESCRIPTORS; i++) {
        const long fd = strtol(next, &next, 10);
        if (fd <= STDERR_FILENO || fd > INT_MAX || fcntl((int)fd, F_SETFD, FD_CLOEXEC) != 0)
            return rf_error_set(error, RF_ERR_RESOURCE,
                                "a descriptor in " SUPERVISOR_VARIABLE " is not open; the program must keep them");
        fds[i] = (int)fd;
    }
    unsetenv(SUPERVISOR_VARIABLE);
    return RF_OK;
}

static rf_status check_arguments(loader_context *context, const rf_hooks *hooks, rf_error *error)
{
    uint64_t signature;
    rf_status status = hooks ? rfi_sized_read(&context->hooks, sizeof context->hooks, hooks, "rf_hooks", error) : RF_OK;

    if (status == RF_OK && !context->source)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the program in `exec` has no source");
    if (status != RF_OK || (status = rfi_source_signature(context->source, &signature, error)) != RF_OK)
        return status;
    if (signature != context->control->settings.signature)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the program in `exec` built another source than the caller's: the style, fields, length, "
                            "transforms or fingerprint differ");
    return RF_OK;
}

static rf_status supervise_attached(loader_context *context, int socket, const rf_hooks *hooks, rf_error *error)
{
    const char *version = context->control->settings.version;
    rf_error failure;

    if (strncmp(version, RF_VERSION, sizeof context->control->settings.version) != 0)
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "the caller has ringfeed %.15s, but this program " RF_VERSION,
                            version);
    if (check_arguments(context, hooks, &failure) != RF_OK) {
        rfi_supervisor_fail(context, &failure);
        return rfi_error_copy(error, &failure);
    }
    fflush(NULL); /* or each worker would write it again */
    return rfi_supervise(context, socket, error);
}

rf_status rf_supervisor_run(rf_source *source, const rf_hooks *hooks, rf_error *error)
{
    int fds[DESCRIPTORS] = {-1, -1, -1};
    segment memory;
    rf_status status = take_descriptors(fds, error);

    if (status != RF_OK)
        return status;
    status = rfi_segment_attach(&memory, fds[MEMORY], error);
    if (status == RF_OK) {
        loader_context context = {
            .segment = &memory, .control = segment_control(&memory), .source = source, .event = fds[EVENT]};
        status = supervise_attached(&context, fds[SOCKET], hooks, error);
    }
    rfi_segment_close(&memory);
    descriptor_close(&fds[SOCKET]);
    descriptor_close(&fds[EVENT]);
    return status;
}
