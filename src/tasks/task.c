/* A task's defaults, its loader, and the file helpers that tasks share. */
#include "tasks/task.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#include <zstd.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/number.h"
#include "base/pulse.h"
#include "base/sized.h"

ASSERT_ENDS_WITH(rf_task, reserved);

rf_status rfi_task_read(rf_task *task, const rf_task *given, rf_error *error)
{
    *task = (rf_task){.size = sizeof *task};
    if (given && rfi_sized_read(task, sizeof *task, given, "rf_task", error) != RF_OK)
        return RF_ERR_ARGUMENT;
    task->shard_bytes = task->shard_bytes ? task->shard_bytes : 256 * MIB;
    task->frame_bytes = task->frame_bytes ? task->frame_bytes : 64 * KIB;
    task->level = task->level ? task->level : 3;
    if (task->shuffle_memory == 0)
        task->shuffle_memory = 384 * MIB;
    if (task->frame_bytes > 64 * MIB)
        return rf_error_set(error, RF_ERR_ARGUMENT, "`frame_bytes` is %" PRIu64 ", and the most is 64 MiB",
                            task->frame_bytes);
    if (task->level < ZSTD_minCLevel() || task->level > 19)
        return rf_error_set(error, RF_ERR_ARGUMENT, "`level` is %d, and must be one of zstd's, up to 19", task->level);
    if ((unsigned)task->on_error > RF_ON_ERROR_SKIP)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "`on_error` is %d, and must be RF_ON_ERROR_FAIL or RF_ON_ERROR_SKIP", task->on_error);
    return RF_OK;
}

bool rfi_write_at(int fd, uint64_t offset, const void *data, size_t size)
{
    struct rlimit limit;

    /* The kernel would answer with a signal that ends the caller. */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + size > limit.rlim_cur) {
        errno = EFBIG;
        return false;
    }
    for (size_t done = 0; done < size;) {
        const ssize_t put =
            TEMP_FAILURE_RETRY(pwrite(fd, (const char *)data + done, size - done, (off_t)(offset + done)));
        if (put < 0)
            return false;
        done += (size_t)put;
    }
    return true;
}

bool rfi_read_at(int fd, uint64_t offset, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        const ssize_t got = TEMP_FAILURE_RETRY(pread(fd, (char *)data + done, size - done, (off_t)(offset + done)));
        if (got == 0)
            errno = EIO;
        if (got <= 0)
            return false;
        done += (size_t)got;
    }
    return true;
}

int rfi_temporary_file(const char *folder)
{
    char *path;

    if (!folder)
        return descriptor_lift(memfd_create("ringfeed-spool", MFD_CLOEXEC));

    const int nameless = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (nameless >= 0)
        return descriptor_lift(nameless);

    /* Not every file system has O_TMPFILE. */
    if (asprintf(&path, "%s/" TEMPORARY_PREFIX "XXXXXX", folder) < 0)
        return -1;

    const int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    free(path);
    return descriptor_lift(fd);
}

rf_status rfi_task_progress(const rf_task *task, uint64_t done, rf_error *error)
{
    if (task->progress && !task->progress(task->context, done))
        return rf_error_set(error, RF_ERR_SOURCE, "interrupted");
    return RF_OK;
}

rf_status rfi_task_run(const rf_task *task, rf_source *source, uint64_t shards, task_taker *take, void *context,
                       rf_error *error)
{
    const rf_options options = {.size = sizeof options,
                                .epochs = 1,
                                .shards = shards,
                                .unordered = shards > 0,
                                .workers = task->workers,
                                .hooks = task->hooks};
    rf_error cause;
    rf_loader *loader = rf_loader_open(source, &options, &cause);
    rf_status status = loader ? RF_OK : cause.status;
    pulse_watch watch;

    rfi_pulse_watch(&watch, task);
    while (status == RF_OK) {
        rf_batch *batch;
        if ((status = rf_loader_try_next(loader, &batch, &cause)) == RF_OK) {
            /* A read that was interrupted is no fault of the data. */
            status = rfi_interrupted() ? rfi_pulse(&cause) : take(context, batch, &watch.done, &cause);
            rf_batch_release(batch);
        } else if (status == RF_AGAIN) {
            rf_loader_wait(loader, 0.1);
            status = RF_OK;
        }
        if (status >= 0 && rfi_task_progress(task, watch.done, &cause) != RF_OK)
            status = cause.status;
    }
    rfi_pulse_unwatch(&watch);
    rf_loader_close(loader);
    return status == RF_END ? RF_OK : rfi_error_copy(error, &cause);
}
