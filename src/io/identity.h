/* Whether a file on disk is still the one that was found. */
#ifndef RF_IO_IDENTITY_H
#define RF_IO_IDENTITY_H

#include <sys/stat.h>

#include "io/file.h"

/* Fills all but the name and the path. */
file rfi_disk_describe(const struct stat *status);

/* Whether the file system of `path` may give an unchanged file another inode number. */
bool rfi_inodes_may_change(const char *path);

/* For two looks at what is known to be one file. A new number or a new ctime says nothing by itself. */
static inline bool identity_is_unwritten(const file *then, const file *now)
{
    if (now->size != then->size || now->modified != then->modified)
        return false;
    return now->inode == then->inode || now->changed == then->changed;
}

/* For two looks at one path, which `now` has. It makes a system call only if they differ. */
bool rfi_identity_is_same(const file *then, const file *now);

#endif
