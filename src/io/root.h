/*
 * A folder or a URL, and the names that lie under it. The names come from data, so they are trusted less than the
 * user's own: none leads out of the root, and none is a pattern or a pipe.
 */
#ifndef RF_IO_ROOT_H
#define RF_IO_ROOT_H

#include <ringfeed.h>

#include "io/remote/settings.h"

/* All zero is none. Threads and forks may share one. */
typedef struct {
    char *path;  /* absolute and with no links, or the URL with its secrets */
    char *alias; /* how else a name may begin: the absolute path as it was spelt, or the URL with no secrets */
    struct store_client *client; /* if it is a URL */
    const struct service *service;
} file_root;

/* Fails if there is no such folder, as far as that can be told. Free it whatever the result. */
rf_status rfi_root_open(file_root *root, const char *name, const store_settings *settings, rf_error *error);
void rfi_root_free(file_root *root);

/* The path or URL of `name`, for free(). It is RF_ERR_SAMPLE if that is not under the root. */
rf_status rfi_root_locate(const file_root *root, const char *name, char **path, rf_error *error);

/* Resolves ".", ".." and doubled slashes in place, by the text alone. False if a relative path climbs out. */
bool rfi_path_normalise(char *path);

#endif
