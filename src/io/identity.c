/*
 * A write changes the size or the mtime. A replacement can keep both, and then shows in the inode number and the ctime.
 * But some mounts renumber a file when the kernel forgets it, and chmod or a new link changes the ctime.
 */
#include "io/identity.h"

#include <fcntl.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/number.h"

static uint64_t nanoseconds(int64_t seconds, int64_t fraction)
{
    return (uint64_t)seconds * SECOND + (uint64_t)fraction;
}

file rfi_disk_describe(const struct stat *status)
{
    return (file){.size = (uint64_t)status->st_size,
                  .inode = status->st_ino,
                  .modified = nanoseconds(status->st_mtim.tv_sec, status->st_mtim.tv_nsec),
                  .changed = nanoseconds(status->st_ctim.tv_sec, status->st_ctim.tv_nsec)};
}

bool rfi_inodes_may_change(const char *path)
{
    static const uint32_t types[] = {
        0x65735546, /* FUSE, and virtiofs */
        0x01021997, /* 9P */
        0xFF534D42, /* CIFS */
        0xFE534D42, /* SMB2 */
        0x00004D44, /* FAT */
        0x2011BAB0, /* exFAT */
        0x786F4256, /* VirtualBox's shared folders */
        0x794C7630, /* an overlay, which may lie over any of these */
    };
    struct statfs mount;

    if (statfs(path, &mount) != 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if ((uint32_t)mount.f_type == types[i])
            return true;
    return false;
}

/* ext4 and XFS give the number of a file that has been removed to the next one that is made. */
static bool has_reused_number(const file *then, const char *path)
{
    struct statx status;

    if (statx(AT_FDCWD, path, 0, STATX_INO | STATX_BTIME, &status) != 0 || !(status.stx_mask & STATX_BTIME))
        return false;
    return status.stx_ino == then->inode &&
           nanoseconds(status.stx_btime.tv_sec, status.stx_btime.tv_nsec) > then->changed;
}

bool rfi_identity_is_same(const file *then, const file *now)
{
    if (!identity_is_unwritten(then, now))
        return false;
    if (now->inode != then->inode)
        return rfi_inodes_may_change(now->path);
    return now->changed == then->changed || !has_reused_number(then, now->path);
}
