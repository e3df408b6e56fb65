/* A pass is cut into windows. On entering one, it asks for the next, which so has a window's time to arrive. */
#include "io/look_ahead.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/number.h"
#include "io/overlap.h"
#include "io/remote/object.h"
#include "io/remote/remote.h"

/* To open a file, read a byte and close it takes a few microseconds if all is in memory. */
#define SLOW_PROBE (40 * MICROSECOND)
#define MOST_WINDOW_BYTES (32 * MIB)

/* Two windows of descriptors must fit in their cache, which has 256 under the usual limit. */
enum { WINDOW = 96 };

/* For fewer ranges, the probes would add measurably to a warm opening. */
enum { LEAST_RANGES = 16, PROBES = 2 };

static int open_file(const file *f)
{
    return descriptor_lift(open(f->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
}

/* The time tells on any file system, and covers the open() too. */
static bool is_at_hand(const file_range *range)
{
    const uint64_t began = clock_now();
    int fd = open_file(range->file);
    char byte;

    posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);

    const bool has_read = pread(fd, &byte, 1, (off_t)(range->end - 1)) == 1;
    descriptor_close(&fd);
    return has_read && clock_now() - began < SLOW_PROBE;
}

static bool are_at_hand(const file_range *ranges, size_t count)
{
    for (size_t i = 1; i <= PROBES; i++)
        if (!is_at_hand(&ranges[count * i / PROBES - 1]))
            return false;
    return true;
}

typedef struct {
    const file_range *ranges;
    size_t count;
    bool keeps_open;
    size_t firsts[2 * WINDOW]; /* where each file's ranges begin */
} disk_hints;

/* On NFS and FUSE, the first fstat() after a read from the server is a round trip too, and each reader makes one. */
static void settle(int fd, const file_range *range, const file_range *end)
{
    struct stat status;
    char byte;

    for (; range < end; range++)
        if (pread(fd, &byte, 1, (off_t)(range->end - 1)) != 1)
            return;
    fstat(fd, &status);
}

static void open_ahead(void *context, size_t index)
{
    const disk_hints *hints = context;
    const file_range *first = &hints->ranges[hints->firsts[index]];
    const file_range *end = first;
    file *f = (file *)first->file;
    const uint64_t began = clock_now();
    int fd = hints->keeps_open ? rfi_descriptor_cache_take(&f->opened_ahead) : -1;

    if (fd < 0)
        fd = open_file(f);
    if (fd < 0)
        return;

    const bool has_server = clock_now() - began >= SLOW_PROBE;
    for (; end < hints->ranges + hints->count && end->file == f; end++)
        posix_fadvise(fd, (off_t)end->begin, (off_t)(end->end - end->begin), POSIX_FADV_WILLNEED);
    if (has_server)
        settle(fd, first, end);
    if (hints->keeps_open)
        rfi_descriptor_cache_add(&f->opened_ahead, fd);
    else
        descriptor_close(&fd);
}

static void hint_disk(const file_range *ranges, size_t count, bool keeps_open)
{
    disk_hints hints = {.ranges = ranges, .count = count, .keeps_open = keeps_open};
    size_t files = 0;

    if (count < LEAST_RANGES || are_at_hand(ranges, count))
        return;
    for (size_t i = 0; i < count && files < COUNT_OF(hints.firsts); i++)
        if (i == 0 || ranges[i].file != ranges[i - 1].file)
            hints.firsts[files++] = i;
    (void)rfi_overlap(files, open_ahead, &hints, NULL);
}

static range_list ranges_of(const file_pass *pass, size_t first, size_t end)
{
    range_list list = {0};

    for (size_t step = first; step < min_u64(end, pass->steps); step++)
        pass->add_ranges(pass->context, step, &list);
    return list;
}

static void close_steps(const file_pass *pass, size_t first, size_t end)
{
    range_list all = ranges_of(pass, first, end);
    const file_range *ranges = (const file_range *)all.ranges.data;

    for (size_t i = 0; i < all.ranges.size / sizeof *ranges; i++)
        rfi_look_ahead_end(ranges[i].file, 1);
    rfi_range_list_free(&all);
}

static void hint_steps(const file_pass *pass, size_t first, size_t end)
{
    range_list all = ranges_of(pass, first, end);
    range_list remote = {0};
    file_range *ranges = (file_range *)all.ranges.data;
    size_t on_disk = 0;

    for (size_t i = 0; i < all.ranges.size / sizeof *ranges; i++) {
        if (ranges[i].file->remote)
            rfi_range_list_add(&remote, ranges[i].file, ranges[i].begin, ranges[i].end);
        else
            ranges[on_disk++] = ranges[i];
    }
    rfi_range_list_prefetch(&remote);
    hint_disk(ranges, on_disk, !pass->is_shared);
    rfi_range_list_free(&remote);
    rfi_range_list_free(&all);
}

/* A small object cache must not lose what is fetched ahead before it is read. */
static size_t window_of(const file_pass *pass)
{
    const store_client *client = pass->sample->remote ? pass->sample->remote->client : NULL;
    const uint64_t most = client ? min_u64(2 * rfi_remote_most_ahead(client), MOST_WINDOW_BYTES) : MOST_WINDOW_BYTES;

    return clamp_u64(most / max_u64(pass->step_bytes, 64 * KIB), 1, WINDOW);
}

void rfi_look_ahead_in(const file_pass *pass, size_t step)
{
    const size_t window = window_of(pass);

    if (step % window != 0)
        return;
    if (step > 0)
        close_steps(pass, step - window, step);
    hint_steps(pass, step > 0 ? step + window : 0, step + 2 * window);
}

typedef struct {
    const file *files;
    uint64_t head, tail;
} file_ends;

static void add_ends(const void *context, size_t step, range_list *list)
{
    const file_ends *ends = context;
    const file *f = &ends->files[step];
    const bool is_decoded = ends->head && f->name[rfi_name_length_uncompressed(f->name)];

    rfi_range_list_add(list, f, 0, max_u64(ends->head, is_decoded ? LOOK_AHEAD_PIECE : 0));
    rfi_range_list_add(list, f, f->size - min_u64(ends->tail, f->size), f->size);
}

void rfi_look_ahead(const file *files, size_t count, size_t index, uint64_t head, uint64_t tail)
{
    if (count < 2 || head + tail == 0)
        return;

    const uint64_t usual_size = max_u64(files[0].size, files[count / 2].size);
    const file_ends ends = {files, head, tail};
    const file_pass pass = {.steps = count,
                            .step_bytes = min_u64(head + tail, usual_size),
                            .sample = files,
                            .add_ranges = add_ends,
                            .context = &ends};
    rfi_look_ahead_in(&pass, index);
}

void rfi_look_ahead_end(const file *files, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int fd = rfi_descriptor_cache_take(&files[i].opened_ahead);

        descriptor_close(&fd);
    }
}
