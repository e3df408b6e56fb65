/*
 * The caller's side of a scan. Each shard's findings come in order, but the shards run at their own speeds. So findings
 * that come before their range's turn wait in a file.
 */
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "base/number.h"
#include "tasks/task.h"

enum { MOST_SHARDS = 64 };

/* One shard's findings, oldest first. */
typedef struct {
    int fd;
    uint64_t begin, end;
} spool;

typedef struct {
    const scan *scan;
    uint64_t shards;
    uint64_t turn; /* the range that is being handed over. It belongs to shard `turn % shards` */
    spool spools[MOST_SHARDS];
    bytes data;
} sorter;

static rf_status refuse_spool(const sorter *s, rf_error *error)
{
    return rfi_error_errno(error, RF_ERR_FILE, "%s: cannot use a temporary file",
                           s->scan->folder ? s->scan->folder : "memory");
}

static rf_status set_aside(sorter *s, const finding *f, const void *data, rf_error *error)
{
    spool *to = &s->spools[f->range % s->shards];

    if (to->fd < 0)
        to->fd = rfi_temporary_file(s->scan->folder);
    if (to->fd < 0 || !rfi_write_at(to->fd, to->end, f, sizeof *f) ||
        !rfi_write_at(to->fd, to->end + sizeof *f, data, f->size))
        return refuse_spool(s, error);
    to->end += sizeof *f + f->size;
    return RF_OK;
}

static rf_status hand_over(sorter *s, const finding *f, const void *data, rf_error *error)
{
    s->turn += f->last;
    return s->scan->take(s->scan->context, f, data, error);
}

static bool read_back(spool *from, void *data, size_t size)
{
    const bool whole = rfi_read_at(from->fd, from->begin, data, size);

    from->begin += size;
    return whole;
}

static rf_status hand_over_oldest(sorter *s, spool *from, rf_error *error)
{
    finding f;

    if (!read_back(from, &f, sizeof f) || !rfi_bytes_reserve(&s->data, f.size) ||
        !read_back(from, s->data.data, f.size))
        return refuse_spool(s, error);
    if (from->begin == from->end)
        from->begin = from->end = 0;
    else if (f.last) /* a shard that stays ahead never empties its file */
        fallocate(from->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)from->begin);
    return hand_over(s, &f, s->data.data, error);
}

static rf_status take_batch(void *context, const rf_batch *batch, uint64_t *done, rf_error *error)
{
    sorter *s = context;
    const finding *f = rf_batch_data(batch, FINDING_HEAD);
    rf_status status = (f->range == s->turn ? hand_over : set_aside)(s, f, rf_batch_data(batch, FINDING_DATA), error);

    *done += f->samples;
    while (status == RF_OK && s->spools[s->turn % s->shards].end > 0)
        status = hand_over_oldest(s, &s->spools[s->turn % s->shards], error);
    return status;
}

static uint64_t readers_for(int workers)
{
    cpu_set_t cpus;

    if (workers != RF_AUTO)
        return workers > 0 ? (uint64_t)workers : 1;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (uint64_t)CPU_COUNT(&cpus) : MOST_SHARDS;
}

uint64_t rfi_scan_readers(const rf_task *task, uint64_t ranges)
{
    return min_u64(readers_for(task->workers), min_u64(ranges, MOST_SHARDS));
}

rf_status rfi_scan(const scan *s, rf_error *error)
{
    if (!s->source || rf_source_describe(s->source)->field_count == 0)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            s->source ? "an opaque source has no samples" : "the source is NULL");

    rf_error cause;
    rf_source *findings = rfi_scan_source(s, &cause);
    if (!findings)
        return rfi_error_copy(error, &cause);

    sorter order = {.scan = s, .shards = rfi_scan_readers(s->task, rf_source_describe(findings)->parts)};
    for (size_t i = 0; i < MOST_SHARDS; i++)
        order.spools[i].fd = -1;

    const rf_status status = rfi_task_run(s->task, findings, order.shards, take_batch, &order, error);
    for (size_t i = 0; i < MOST_SHARDS; i++)
        descriptor_close(&order.spools[i].fd);
    rfi_bytes_free(&order.data);
    rf_source_close(findings);
    return status;
}
