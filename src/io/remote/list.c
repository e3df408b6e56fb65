/* What the opening of a source asks of a bucket's listing. */
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "io/remote/bucket.h"
#include "io/remote/hub.h"
#include "io/remote/remote.h"
#include "io/remote/shared_questions.h"

/* Whether the latest listing has every object whose URL begins with `url`. */
static bool is_listed(const store_client *c, const char *url)
{
    const listing *l = &c->listed;

    return l->url && !l->is_glob && strncmp(url, l->url, strlen(l->url)) == 0;
}

rf_status rfi_bucket_list(store_client *c, const service *s, const char *url, long *code, rf_error *error)
{
    if (is_listed(c, url) && strcmp(c->listed.url, url) == 0)
        return RF_OK;
    rfi_listing_free(&c->listed);

    pager p = {.client = c, .service = s};
    prefix_listing all = {.url = strdup(url)};
    if (!all.url)
        return rfi_error_no_memory(error);

    const rf_status status = rfi_shared_list(&p, &all, 1, error);
    *code = p.code;
    c->listed = all.found;
    c->listed.url = all.url;
    if (status != RF_OK)
        rfi_listing_free(&c->listed);
    return status;
}

/* Returns RF_END if there are more pages, or if the folder may not be listed. */
static rf_status list_first_page(store_client *c, const service *s, prefix_listing *folder, rf_error *error)
{
    pager p = {.client = c, .service = s, .most_pages = 1};
    rf_error failure;
    const rf_status status = rfi_shared_list(&p, folder, 1, &failure);

    if (status == RF_OK || status == RF_END)
        return status;
    if ((p.code == 401 || p.code == 403) && !rfi_name_is_hub(folder->url))
        return RF_END;
    return rfi_error_copy(error, &failure);
}

static bool any_passes(const listing *l, const char *prefix, name_test test)
{
    const size_t length = strlen(prefix);

    for (size_t i = rfi_listing_first_from(l, prefix); i < listing_count(l); i++) {
        const char *key = listing_at(l, i)->key;

        if (strncmp(key, prefix, length) != 0)
            break;
        if (test.passes(test.context, key + length))
            return true;
    }
    return false;
}

/* A glob may match thousands of folders. To look into each would take a request, so all below it is listed instead. */
static rf_status list_below_glob(store_client *c, const service *s, const char *folder, rf_error *error)
{
    const char *glob = c->listed.is_glob ? c->listed.url : NULL;
    const size_t fixed = glob ? strcspn(glob, "*?[\\") : 0;

    if (!glob || strncmp(folder, glob, fixed) != 0)
        return RF_OK;

    const char *slash = strchr(folder + fixed, '/');
    if (!slash || !slash[1])
        return RF_OK; /* it is not within a folder that the glob has matched */

    char *prefix = strndup(glob, fixed);
    long code;
    const rf_status status = prefix ? rfi_bucket_list(c, s, prefix, &code, error) : rfi_error_no_memory(error);
    free(prefix);
    return status;
}

rf_status rfi_remote_holds(const file *f, const char *folder, name_test test, bool *found, rf_error *error)
{
    store_client *c = f->remote->client;

    *found = false;
    if (rfi_name_is_hub(folder) && !rfi_hub_commit(f->remote->service, folder))
        return RF_OK; /* it lies above the repository */
    RETURN_ON_ERROR(list_below_glob(c, f->remote->service, folder, error));
    if (is_listed(c, folder)) {
        *found = any_passes(&c->listed, key_of(folder), test);
        return RF_OK;
    }

    prefix_listing first = {.url = (char *)folder};
    const rf_status status = list_first_page(c, f->remote->service, &first, error);
    *found = any_passes(&first.found, key_of(folder), test);
    rfi_listing_free(&first.found);
    return status == RF_END ? RF_OK : status;
}

rf_status rfi_bucket_check_folder(store_client *c, const service *s, const char *url, rf_error *error)
{
    prefix_listing first = {.url = rfi_name_join(url, "")};

    if (!first.url)
        return rfi_error_no_memory(error);

    const rf_status status = list_first_page(c, s, &first, error);
    const bool is_empty = listing_count(&first.found) == 0;
    rfi_listing_free(&first.found);
    free(first.url);
    if (status == RF_OK && is_empty)
        return rfi_error_missing(error, "%s: no folder has this name", rfi_name_shown(url).text);
    return status == RF_END ? RF_OK : status;
}

/* ---- Files that are named one by one --------------------------------------------------------------------------- */

static int compare_folders(const void *a, const void *b)
{
    return strcmp(((const prefix_listing *)a)->url, ((const prefix_listing *)b)->url);
}

static void free_folder(void *memory)
{
    prefix_listing *folder = memory;

    rfi_listing_free(&folder->found);
    free(folder->url);
    free(folder);
}

/* Takes over `url`. `*listed` lasts until the source has opened. */
static rf_status list_folder_once(store_client *c, const service *s, char *url, const listing **listed, rf_error *error)
{
    void **tree = rfi_hub_listed_folders(s);
    prefix_listing *const *known = tfind(&(prefix_listing){.url = url}, tree, compare_folders);

    if (known) {
        free(url);
        *listed = &(*known)->found;
        return RF_OK;
    }

    prefix_listing *folder = malloc(sizeof *folder);
    if (!folder) {
        free(url);
        return rfi_error_no_memory(error);
    }
    *folder = (prefix_listing){.url = url, .one_level = true};

    rf_status status = rfi_shared_list(&(pager){.client = c, .service = s}, folder, 1, error);
    if (status == RF_OK && !tsearch(folder, tree, compare_folders))
        status = rfi_error_no_memory(error);
    if (status == RF_OK)
        *listed = &folder->found;
    else
        free_folder(folder);
    return status;
}

static const listed_object *entry_called(const listing *l, const char *key)
{
    const size_t index = rfi_listing_first_from(l, key);

    return index < listing_count(l) && strcmp(listing_at(l, index)->key, key) == 0 ? listing_at(l, index) : NULL;
}

rf_status rfi_hub_look_up(store_client *c, const service *s, const char *url, const listed_object **found,
                          rf_error *error)
{
    const listing *l = &c->listed;

    if (!is_listed(c, url)) {
        char *folder = strndup(url, (size_t)(basename(url) - url));

        if (!folder)
            return rfi_error_no_memory(error);
        RETURN_ON_ERROR(list_folder_once(c, s, folder, &l, error));
    }
    *found = entry_called(l, key_of(url));
    return *found ? RF_OK : RF_END;
}

void rfi_hub_forget_folders(void **tree)
{
    tdestroy(*tree, free_folder);
    *tree = NULL;
}
