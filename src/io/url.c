#include "io/url.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/number.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

bool rfi_name_is_url(const char *name)
{
    const size_t length = strspn(name, ALPHANUMERIC "+-");

    return length > 0 && strncmp(name + length, "://", 3) == 0;
}

bool rfi_name_is_web(const char *name)
{
    return strncasecmp(name, "http://", 7) == 0 || strncasecmp(name, "https://", 8) == 0;
}

bool rfi_name_is_hub(const char *name)
{
    return strncasecmp(name, "hf://", 5) == 0;
}

url_parts rfi_url_split(const char *url)
{
    const bool is_bucket =
        strncasecmp(url, "s3://", 5) == 0 || strncasecmp(url, "gs://", 5) == 0 || rfi_name_is_hub(url);
    url_parts p = {.user = strstr(url, "://") + 3};

    p.path = p.user + strcspn(p.user, is_bucket ? "/" : "/?#");

    /* A password that has a slash in it, unescaped, makes no URL, but it must not be shown for a path. */
    const char *colon = *p.user == '[' ? NULL : memchr(p.user, ':', (size_t)(p.path - p.user));
    const char *at = memrchr(p.user, '@', (size_t)(p.path - p.user));
    if (!at && colon && colon + 1 + strspn(colon + 1, "0123456789") < p.path && (at = strchr(p.path, '@')))
        p.path = at + strcspn(at, is_bucket ? "/" : "/?#");
    p.host = at ? at + 1 : p.user;
    p.query = p.path + strcspn(p.path, is_bucket ? "" : "?#");
    p.fragment = p.query + strcspn(p.query, "#");
    return p;
}

static void show(shown_name *shown, const char *at, const char *end)
{
    const size_t length = strlen(shown->text);

    snprintf(shown->text + length, sizeof shown->text - length, "%.*s", (int)min_u64((uint64_t)(end - at), INT_MAX),
             at);
}

/* A pattern may hold URLs anywhere, and several. */
shown_name rfi_name_shown(const char *name)
{
    const bool is_pattern = strchr(name, '{') || strstr(name, "::");
    const char *end = name + strlen(name), *mark = is_pattern || rfi_name_is_url(name) ? strstr(name, "://") : NULL;
    shown_name shown;

    shown.text[0] = '\0';
    for (; mark && mark < end; mark = is_pattern ? strstr(name, "://") : NULL) {
        while (mark > name && isalnum((unsigned char)mark[-1]))
            mark--;

        const url_parts p = rfi_url_split(mark);
        show(&shown, name, p.user < end ? p.user : end);
        name = p.host < end ? p.host : end;
        end = p.query < end ? p.query : end;
    }
    show(&shown, name, end);
    return shown;
}

bool rfi_url_escape(bytes *out, const char *text, const char *kept)
{
    bool ok = true;

    for (; ok && *text; text++) {
        const unsigned char c = (unsigned char)*text;
        const char escape[] = {'%', "0123456789ABCDEF"[c >> 4], "0123456789ABCDEF"[c & 15]};

        if (strchr(ALPHANUMERIC "-._~", c) || strchr(kept, c))
            ok = rfi_bytes_append(out, text, 1);
        else
            ok = rfi_bytes_append(out, escape, sizeof escape);
    }
    return ok;
}

bool rfi_url_unescape(char *text)
{
    char *out = text;

    for (; *text; text++, out++) {
        *out = *text;
        if (*text == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2])) {
            *out = (char)strtol((const char[]){text[1], text[2], '\0'}, NULL, 16);
            text += 2;
        }
        if (!*out)
            return false;
    }
    *out = '\0';
    return true;
}

char *rfi_name_folder(const char *path)
{
    char *folder;

    if (!rfi_name_is_url(path)) {
        const char *slash = strrchr(path, '/');
        return slash ? strndup(path, slash == path ? 1 : (size_t)(slash - path)) : strdup(".");
    }

    const url_parts p = rfi_url_split(path);
    const char *slash = memrchr(p.path, '/', (size_t)(p.query - p.path));
    return asprintf(&folder, "%.*s%s", (int)((slash ? slash : p.path) - path), path, p.query) < 0 ? NULL : folder;
}

char *rfi_name_join(const char *folder, const char *name)
{
    const bool web = rfi_name_is_web(folder);
    const char *end = web ? rfi_url_split(folder).query : folder + strlen(folder);
    bytes joined = {0};

    if (strcmp(folder, ".") == 0 || !*folder)
        return strdup(name);
    if (rfi_bytes_reserve(&joined, strlen(folder) + strlen(name) + 2) &&
        rfi_bytes_append(&joined, folder, (size_t)(end - folder)) && rfi_bytes_append(&joined, "/", end[-1] != '/') &&
        (web ? rfi_url_escape(&joined, name, "/=") : rfi_bytes_append(&joined, name, strlen(name))) &&
        rfi_bytes_append(&joined, end, strlen(end) + 1))
        return (char *)joined.data;
    rfi_bytes_free(&joined);
    return NULL;
}
