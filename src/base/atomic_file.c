#include "base/atomic_file.h"

#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "base/hash.h"

static rf_status cannot_write(const atomic_file *d, rf_error *error)
{
    return rfi_error_errno(error, RF_ERR_FILE, "%s: cannot write", d->name);
}

static int open_in_folder(const atomic_file *d, int flags)
{
    char path[PATH_MAX];

    memcpy(path, d->path, sizeof path);
    return open(dirname(path), flags | O_CLOEXEC, 0666);
}

static void name_aside(atomic_file *d)
{
    char path[PATH_MAX];

    memcpy(path, d->path, sizeof path);
    snprintf(d->aside, sizeof d->aside, "%s/" ASIDE_PREFIX "%016" PRIx64, dirname(path),
             hash_pair(clock_now(), (uint64_t)gettid()));
}

rf_status rfi_atomic_file_open(atomic_file *d, const char *name, rf_error *error)
{
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    struct stat old;

    getrlimit(RLIMIT_FSIZE, &limit);
    *d = (atomic_file){.fd = -1, .name = name, .room = limit.rlim_cur};
    if (!realpath(name, d->path) && snprintf(d->path, sizeof d->path, "%s", name) >= (int)sizeof d->path) {
        errno = ENAMETOOLONG;
        return cannot_write(d, error);
    }

    const bool replaces = stat(d->path, &old) == 0;
    if (replaces && !S_ISREG(old.st_mode))
        return rf_error_set(error, RF_ERR_FILE, "%s: is %s; give the path of an ordinary file", name,
                            S_ISDIR(old.st_mode) ? "a folder" : "a device, pipe or socket");
    name_aside(d);
    if (access("/proc/self/fd", X_OK) == 0) /* which is how a nameless file gets its name */
        d->fd = open_in_folder(d, O_TMPFILE | O_RDWR);
    if (d->fd < 0) {
        d->fd = open(d->aside, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
        d->has_name = d->fd >= 0;
    }
    if ((d->fd = descriptor_lift(d->fd)) < 0)
        return cannot_write(d, error);
    if (replaces)
        fchmod(d->fd, old.st_mode & 0777);
    return RF_OK;
}

rf_status rfi_atomic_file_write(atomic_file *d, const void *data, size_t size, rf_error *error)
{
    if (size > d->room)
        return rf_error_set(error, RF_ERR_FILE, "%s: would be larger than files may be; raise `ulimit -f`", d->name);
    d->room -= size;
    for (size_t done = 0; done < size;) {
        const ssize_t written = write(d->fd, (const char *)data + done, size - done);

        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR)
            return cannot_write(d, error);
    }
    return RF_OK;
}

static bool link_nameless(const atomic_file *d, const char *path)
{
    char self[32];

    snprintf(self, sizeof self, "/proc/self/fd/%d", d->fd);
    return linkat(AT_FDCWD, self, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

rf_status rfi_atomic_file_publish(atomic_file *d, rf_error *error)
{
    if (fsync(d->fd) != 0 || (!d->has_name && !link_nameless(d, d->aside)))
        return cannot_write(d, error);
    d->has_name = rename(d->aside, d->path) != 0;
    if (d->has_name)
        return cannot_write(d, error);

    /* The file is in place by now, and some file systems cannot sync a folder. */
    int folder = open_in_folder(d, O_RDONLY | O_DIRECTORY);
    if (folder >= 0)
        fsync(folder);
    descriptor_close(&folder);
    return RF_OK;
}

bool rfi_atomic_file_publish_first(atomic_file *d)
{
    if (fsync(d->fd) != 0)
        return false;
    if (!d->has_name)
        return link_nameless(d, d->path);
    if (link(d->aside, d->path) == 0)
        return true;

    /* A file system with no hard links. Few of those can refuse to replace, so the best to be had is to look first. */
    if (errno == EEXIST || access(d->path, F_OK) == 0)
        return false;
    d->has_name = rename(d->aside, d->path) != 0;
    return !d->has_name;
}

void rfi_atomic_file_close(atomic_file *d)
{
    descriptor_close(&d->fd); /* first, since NFS only renames a file that is open */
    if (d->has_name)
        unlink(d->aside);
    d->has_name = false;
}
