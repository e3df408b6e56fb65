#include "io/root.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "io/remote/bucket.h"

bool rfi_path_normalise(char *path)
{
    const bool absolute = *path == '/';
    char *const start = path + absolute;
    char *end = start;

    for (const char *part = start; *part;) {
        const size_t length = strcspn(part, "/");
        const char *next = part + length + (part[length] == '/');

        if (length == 2 && strncmp(part, "..", 2) == 0) {
            if (end == start && !absolute)
                return false;
            while (end > start && *--end != '/')
                continue;
        } else if (length > 1 || (length == 1 && *part != '.')) {
            if (end > start)
                *end++ = '/';
            memmove(end, part, length);
            end += length;
        }
        part = next;
    }
    *end = '\0';
    return true;
}

static rf_status open_folder(file_root *root, const char *name, rf_error *error)
{
    struct stat status;

    root->path = realpath(name, NULL);
    if (!root->path || stat(root->path, &status) != 0)
        return rfi_error_errno(error, RF_ERR_FILE, "%s", name);
    if (!S_ISDIR(status.st_mode))
        return rf_error_set(error, RF_ERR_FILE, "%s: this is not a folder", name);

    char *working_folder = *name == '/' ? strdup("") : getcwd(NULL, 0);
    if (!working_folder)
        return rfi_error_errno(error, RF_ERR_FILE, "%s: cannot tell the working folder", name);
    root->alias = rfi_name_join(working_folder, name);
    free(working_folder);
    if (!root->alias)
        return rfi_error_no_memory(error);
    rfi_path_normalise(root->alias);
    return RF_OK;
}

static rf_status open_url(file_root *root, const char *url, const store_settings *settings, rf_error *error)
{
    root->path = strdup(url);
    root->alias = strdup(rfi_name_shown(url).text);
    if (!root->path || !root->alias)
        return rfi_error_no_memory(error);

    /* A web server need not answer for a folder, so only a bucket can be asked. */
    rf_status status = rfi_remote_prepare(&root->client, settings, url, &root->service, error);
    if (status == RF_OK && !rfi_name_is_web(url))
        status = rfi_bucket_check_folder(root->client, root->service, url, error);
    if (root->client)
        rfi_client_opened(root->client);
    return status;
}

rf_status rfi_root_open(file_root *root, const char *name, const store_settings *settings, rf_error *error)
{
    *root = (file_root){0};
    if (rfi_name_is_url(name))
        return open_url(root, name, settings, error);
    return open_folder(root, name, error);
}

void rfi_root_free(file_root *root)
{
    rfi_client_free(root->client);
    free(root->path);
    free(root->alias);
    *root = (file_root){0};
}

/* The rest of `path` if it lies in `folder`, or NULL. */
static const char *below(const char *path, const char *folder)
{
    size_t length = strlen(folder);

    if (folder[length - 1] == '/')
        length--;
    if (strncmp(path, folder, length) != 0 || (path[length] != '/' && path[length] != '\0'))
        return NULL;
    return path + length + (path[length] == '/');
}

static rf_status refuse_outside(const file_root *root, const char *name, rf_error *error)
{
    return rf_error_set(error, RF_ERR_SAMPLE,
                        "%s: it lies outside `root`, which is %s; if the data can be trusted, set `root` to %s",
                        rfi_name_shown(name).text, root->alias,
                        rfi_name_is_url(name) ? "the start of the URLs" : "a folder that holds it, such as \"/\"");
}

/* ".." goes by the text, so it cannot climb out by way of a link. The links themselves are the user's, and are
 * followed. */
static rf_status locate_on_disk(const file_root *root, const char *name, char **path, rf_error *error)
{
    if (rfi_name_is_url(name))
        return refuse_outside(root, name, error);

    char *whole = rfi_name_join(*name == '/' ? "" : root->path, name);
    if (!whole)
        return rfi_error_no_memory(error);
    rfi_path_normalise(whole);
    if (below(whole, root->path)) {
        *path = whole;
        return RF_OK;
    }

    const char *rest = below(whole, root->alias);
    const bool inside = rest != NULL;
    if (inside)
        *path = rfi_name_join(root->path, rest);
    free(whole);
    if (!inside)
        return refuse_outside(root, name, error);
    return *path ? RF_OK : rfi_error_no_memory(error);
}

static rf_status locate_behind_url(const file_root *root, const char *name, char **url, rf_error *error)
{
    const bool is_url = rfi_name_is_url(name);
    const bool is_escaped = rfi_name_is_web(name);
    const char *rest = is_url ? below(name, root->alias) : name;

    if (!rest || *rest == '/')
        return refuse_outside(root, name, error);
    if (is_escaped && strpbrk(rest, "?#"))
        return rf_error_set(error, RF_ERR_SAMPLE, "%s: the URL has a query, and only `root` may have one",
                            rfi_name_shown(name).text);

    char *key = strdup(rest);
    if (!key)
        return rfi_error_no_memory(error);

    const bool inside = (!is_escaped || rfi_url_unescape(key)) && rfi_path_normalise(key) && *key;
    if (inside)
        *url = rfi_name_join(root->path, key);
    free(key);
    if (!inside)
        return refuse_outside(root, name, error);
    return *url ? RF_OK : rfi_error_no_memory(error);
}

rf_status rfi_root_locate(const file_root *root, const char *name, char **path, rf_error *error)
{
    *path = NULL;
    if (root->client)
        return locate_behind_url(root, name, path, error);
    return locate_on_disk(root, name, path, error);
}
