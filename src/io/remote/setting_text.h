/* The text of settings: where one comes from, what it may hold, and keeping a copy. */
#ifndef RF_IO_REMOTE_SETTING_TEXT_H
#define RF_IO_REMOTE_SETTING_TEXT_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "base/error.h"
#include "io/url.h"

#define HOST_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789-"
#define BUCKET_LETTERS HOST_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ._"

static inline const char *either(const char *first, const char *second)
{
    return first && *first ? first : second;
}

/* NULL if it is empty too. */
static inline const char *variable(const char *name)
{
    return either(secure_getenv(name), NULL);
}

static inline bool consists_of(const char *text, size_t length, const char *letters)
{
    return length > 0 && strspn(text, letters) >= length;
}

/* Leaves `*to` alone if it is set already or `text` is NULL. False when memory runs out. */
static inline bool fill(char **to, const char *text)
{
    if (*to || !text)
        return true;
    *to = strdup(text);
    return *to != NULL;
}

static inline bool append(bytes *out, const char *text)
{
    return rfi_bytes_append(out, text, strlen(text));
}

/* The caller may change directory. Links stay, since that is how such files are replaced. */
static inline rf_status make_absolute(char **path, rf_error *error)
{
    if (!*path || **path == '/')
        return RF_OK;

    char *folder = realpath(".", NULL), *absolute = folder ? rfi_name_join(folder, *path) : NULL;
    free(folder);
    if (!absolute)
        return rfi_error_errno(error, RF_ERR_FILE, "%s", *path);
    free(*path);
    *path = absolute;
    return RF_OK;
}

#endif
