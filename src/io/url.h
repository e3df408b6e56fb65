/* The text of URLs. In s3://, gs:// and hf:// all that follows the host is a key as it stands, with no query. */
#ifndef RF_IO_URL_H
#define RF_IO_URL_H

#include <stdbool.h>
#include <stddef.h>

#include "base/bytes.h"

/* Whether it begins with any scheme and "://". */
bool rfi_name_is_url(const char *name);

/* Whether that scheme is http or https. */
bool rfi_name_is_web(const char *name);

/* Whether it is hf, for Hugging Face's hub. */
bool rfi_name_is_hub(const char *name);

/* A name as messages and manifests may show it: a URL loses its user, password, query and fragment. */
typedef struct {
    char text[2048];
} shown_name;

shown_name rfi_name_shown(const char *name);

/* These two keep a URL's secrets, and return memory for free(), or NULL. `name` is plain text, with no escapes. */
char *rfi_name_folder(const char *path); /* "." if there is none */
char *rfi_name_join(const char *folder, const char *name);

/* Appends `text` with %XX for all but letters, digits, "-._~" and what is in `kept`. */
bool rfi_url_escape(bytes *out, const char *text, const char *kept);

/* Undoes that in place. False if it meets %00. */
bool rfi_url_unescape(char *text);

/* Where the parts of a URL begin: "scheme://" user@ host /path ?query #fragment. A missing one is empty. */
typedef struct {
    const char *user, *host, *path, *query, *fragment;
} url_parts;

url_parts rfi_url_split(const char *url);

#endif
