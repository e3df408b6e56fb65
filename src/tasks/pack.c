/* rf_pack(): fills a hidden folder beside the target, and renames it once all is there. */
#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "base/hash.h"
#include "loaders/snapshot/manifest.h"
#include "tasks/shards.h"
#include "tasks/shuffle.h"
#include "tasks/task.h"

typedef struct {
    rf_task task;
    const char *name; /* as the caller gave it */
    char *target, *atomic_file;
    bool occupied; /* the target holds an earlier pack */
    shard_writer shards;
    shuffler shuffler;
    uint64_t samples;
} packer;

/* A hidden name beside the target that nothing else has, for free(). */
static char *name_aside(const char *target)
{
    const char *name = basename(target);
    const uint64_t unique = hash_pair(clock_now(), (uint64_t)gettid());
    char *aside;

    if (asprintf(&aside, "%.*s.%.200s.unfinished-%016" PRIx64, (int)(name - target), target, name, unique) < 0)
        return NULL;
    return aside;
}

static bool is_of_a_pack(const char *name)
{
    const size_t digits = strspn(name, "0123456789");

    return strcmp(name, MANIFEST_NAME) == 0 || (digits > 0 && strcmp(name + digits, PACKED_ENDING) == 0);
}

static bool is_temporary(const char *name)
{
    return strncmp(name, TEMPORARY_PREFIX, strlen(TEMPORARY_PREFIX)) == 0;
}

/* Removes nothing that a pack does not hold. */
static void remove_pack(const char *folder)
{
    DIR *listing = opendir(folder);

    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (is_of_a_pack(entry->d_name) || is_temporary(entry->d_name))
            unlinkat(dirfd(listing), entry->d_name, 0);
    if (listing)
        closedir(listing);
    rmdir(folder);
}

static rf_status check_target(packer *p, rf_error *error)
{
    DIR *listing = opendir(p->target);
    rf_status status = listing || errno == ENOENT ? RF_OK : rfi_error_errno(error, RF_ERR_FILE, "%s", p->name);

    p->occupied = false;
    for (const struct dirent *entry; status == RF_OK && listing && (entry = readdir(listing));) {
        if (is_of_a_pack(entry->d_name))
            p->occupied = true;
        else if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            status = rf_error_set(error, RF_ERR_FILE, "%s holds %s, which is no part of a pack; name a new folder",
                                  p->name, entry->d_name);
    }
    if (listing)
        closedir(listing);
    if (status == RF_OK && p->occupied && !p->task.replace)
        return rf_error_set(error, RF_ERR_FILE, "%s holds a pack; name a new folder, or set `replace`", p->name);
    return status;
}

/* The rename at the end would fail, or would leave the caller in a folder that has been removed. */
static rf_status check_replaceable(const packer *p, rf_error *error)
{
    struct stat target, atomic_file, here;

    if (stat(p->target, &target) != 0 || stat(p->atomic_file, &atomic_file) != 0 || stat(".", &here) != 0 ||
        (target.st_dev == atomic_file.st_dev && (target.st_dev != here.st_dev || target.st_ino != here.st_ino)))
        return RF_OK;
    return rf_error_set(error, RF_ERR_FILE, "%s is a mount point or the working folder; name a new folder inside it",
                        p->name);
}

static rf_status make_atomic_file(packer *p, rf_error *error)
{
    size_t size = strlen(p->name);

    if (rfi_name_is_url(p->name))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "%s: ringfeed does not write to a store; pack into a local folder, and upload that",
                            rfi_name_shown(p->name).text);
    while (size > 1 && p->name[size - 1] == '/')
        size--;
    if (!(p->target = realpath(p->name, NULL)) && !(p->target = strndup(p->name, size)))
        return rfi_error_no_memory(error);

    const rf_status status = check_target(p, error);
    if (status != RF_OK)
        return status;
    if (!(p->atomic_file = name_aside(p->target)) || mkdir(p->atomic_file, 0777) != 0 ||
        (p->shards.folder = descriptor_lift(open(p->atomic_file, O_RDONLY | O_DIRECTORY | O_CLOEXEC))) < 0)
        return rfi_error_errno(error, RF_ERR_FILE, "%s: cannot make the folder", p->name);
    return check_replaceable(p, error);
}

/* Counts the source's samples, and skips a bad one if the task allows it. */
static rf_status note_finding(packer *p, const finding *f, const void *data, rf_error *error)
{
    rf_error fault;

    p->samples += f->samples;
    if (f->fault == RF_OK)
        return RF_OK;
    if (finding_fault(f, data, &fault) != RF_ERR_SAMPLE || p->task.on_error != RF_ON_ERROR_SKIP)
        return rfi_error_copy(error, &fault);
    task_report(&p->task, &fault);
    return RF_OK;
}

static rf_status write_frame(packer *p, const finding *f, const void *data, rf_error *error)
{
    if (f->samples == 0)
        return RF_OK;
    return rfi_shards_add(&p->shards, data, (frame_sizes){(uint32_t)f->size, (uint32_t)f->plain_size},
                          (uint32_t)f->samples, error);
}

static rf_status take_frame(void *context, const finding *f, const void *data, rf_error *error)
{
    RETURN_ON_ERROR(note_finding(context, f, data, error));
    return write_frame(context, f, data, error);
}

static rf_status take_records(void *context, const finding *f, const void *data, rf_error *error)
{
    packer *p = context;

    RETURN_ON_ERROR(note_finding(p, f, data, error));
    if (f->samples == 0)
        return RF_OK;
    return rfi_shuffler_add(&p->shuffler, data, f->size, error);
}

static rf_status take_shuffled_frame(void *context, const finding *f, const void *data, rf_error *error)
{
    if (f->fault != RF_OK)
        return finding_fault(f, data, error);
    return write_frame(context, f, data, error);
}

static rf_status scan_source(packer *p, rf_source *source, const rf_task *task, scan_output output, finding_taker *take,
                             rf_error *error)
{
    const scan all = {
        .source = source, .task = task, .output = output, .folder = p->atomic_file, .context = p, .take = take};

    return rfi_scan(&all, error);
}

static bool tell_of_samples(void *context, uint64_t done)
{
    const packer *p = context;

    (void)done;
    return rfi_task_progress(&p->task, p->samples, NULL) == RF_OK;
}

/* For the steps that follow reading the source. They run none of the caller's code, and the progress stays as it is. */
static rf_task later_task(packer *p)
{
    rf_task task = p->task;

    task.context = p;
    task.progress = tell_of_samples;
    task.report = NULL;
    task.hooks = NULL;
    task.replace = false;
    return task;
}

static rf_status shuffle_and_write(packer *p, rf_source *source, const rf_task *later, rf_error *error)
{
    rf_source *shuffled;

    RETURN_ON_ERROR(rfi_shuffler_open(&p->shuffler, rf_source_describe(source), later, p->atomic_file, error));
    RETURN_ON_ERROR(scan_source(p, source, &p->task, SCAN_RECORDS, take_records, error));
    RETURN_ON_ERROR(rfi_shuffler_finish(&p->shuffler, &shuffled, error));

    const rf_status status = scan_source(p, shuffled, later, SCAN_FRAMES, take_shuffled_frame, error);
    rf_source_close(shuffled);
    return status;
}

static rf_status write_frames(packer *p, rf_source *source, rf_error *error)
{
    if (!p->task.shuffle)
        return scan_source(p, source, &p->task, SCAN_FRAMES, take_frame, error);

    const rf_task later = later_task(p);
    const rf_status status = shuffle_and_write(p, source, &later, error);
    rfi_shuffler_close(&p->shuffler);
    return status;
}

static rf_status write_shards(packer *p, rf_source *source, rf_error *error)
{
    RETURN_ON_ERROR(rfi_shards_begin(&p->shards, source, error));
    RETURN_ON_ERROR(write_frames(p, source, error));
    return rfi_shards_seal(&p->shards, error);
}

static rf_status write_manifest(packer *p, rf_error *error)
{
    const rf_task task = later_task(p);
    char options[80];

    /* A manifest keeps the limit that its largest frame needs. */
    snprintf(options, sizeof options, "{\"format\":\"packed\",\"max_frame_bytes\":%s}",
             p->shards.largest_frame > USUAL_MOST_FRAME_BYTES ? "1073741824" : "null");

    char *path = rf_snapshot((const char *[]){p->atomic_file}, 1, options, NULL, &task, error);
    const rf_status status = path ? RF_OK : error->status;
    free(path);
    return status;
}

/* Afterwards the atomic file's name is that of the earlier pack, if there was one. */
static rf_status put_in_place(packer *p, rf_error *error)
{
    const rf_status status = check_target(p, error);

    if (status != RF_OK)
        return status;
    if (p->occupied && renameat2(AT_FDCWD, p->atomic_file, AT_FDCWD, p->target, RENAME_EXCHANGE) == 0)
        return RF_OK;

    char *aside = p->occupied ? name_aside(p->target) : NULL;
    const bool moved = aside && rename(p->target, aside) == 0, done = rename(p->atomic_file, p->target) == 0;
    if (!done)
        rfi_error_errno(error, RF_ERR_FILE, "%s", p->name);
    if (moved && done)
        remove_pack(aside);
    else if (moved)
        rename(aside, p->target);
    free(aside);
    return done ? RF_OK : error->status;
}

/* The pack is in place by now, and some file systems cannot sync a folder. */
static void sync_parent(const packer *p)
{
    int fd = openat(p->shards.folder, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd >= 0)
        fsync(fd);
    descriptor_close(&fd);
}

rf_status rf_pack(rf_source *source, const char *folder, const rf_task *task, rf_error *error)
{
    packer p = {.name = folder, .shards = {.folder = -1, .name = folder, .fd = -1}};
    rf_error cause;

    if (!source || !folder || !*folder)
        return rf_error_set(error, RF_ERR_ARGUMENT, source ? "no folder was given" : "the source is NULL");

    rf_status status = rfi_task_read(&p.task, task, &cause);
    p.shards.shard_bytes = p.task.shard_bytes;
    if (status == RF_OK && (status = make_atomic_file(&p, &cause)) == RF_OK &&
        (status = write_shards(&p, source, &cause)) == RF_OK && (status = write_manifest(&p, &cause)) == RF_OK &&
        (status = put_in_place(&p, &cause)) == RF_OK)
        sync_parent(&p);
    rfi_shards_free(&p.shards);
    descriptor_close(&p.shards.folder);
    if (p.atomic_file)
        remove_pack(p.atomic_file);
    free(p.atomic_file);
    free(p.target);
    return status == RF_OK ? RF_OK : rfi_error_copy(error, &cause);
}
