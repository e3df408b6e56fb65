/* Listing what a glob can match, a level at a time, so that no folder beside the matches is listed. */
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "io/remote/bucket.h"
#include "io/remote/shared_questions.h"

#define SPECIAL "*?[\\"

/* A page has to wait for the one before, while folders are listed side by side. But the hub counts requests. */
enum { FOLDERS_FOR_A_PAGE = 32, HUB_FOLDERS_FOR_A_PAGE = 4 };

/* What to list next: in each of some folders, the names that one part of the pattern may match. */
typedef struct {
    bytes prefixes;   /* of prefix_listing */
    const char *part; /* the rest of the pattern; NULL if the folders have matched all of it */
} level;

static size_t prefix_count(const level *l)
{
    return l->prefixes.size / sizeof(prefix_listing);
}

static prefix_listing *prefix_at(const level *l, size_t index)
{
    return (prefix_listing *)l->prefixes.data + index;
}

static void free_level(level *l)
{
    for (size_t i = 0; i < prefix_count(l); i++) {
        free(prefix_at(l, i)->url);
        rfi_listing_free(&prefix_at(l, i)->found);
    }
    rfi_bytes_free(&l->prefixes);
}

/* Passes over the folders that `rest` spells out, since they need no request. */
static const char *first_open_part(const char *rest)
{
    const char *slash = memrchr(rest, '/', strcspn(rest, SPECIAL));

    if (slash)
        rest = slash + 1;
    return *rest ? rest : NULL;
}

/* `rest` is the pattern for what lies in `folder`, a key that is empty or ends in a slash. */
static rf_status add_prefix(level *l, const char *glob, const char *folder, const char *rest, rf_error *error)
{
    prefix_listing p = {.one_level = l->part != NULL};

    if (asprintf(&p.url, "%.*s%s%.*s", (int)(key_of(glob) - glob), glob, folder, (int)strcspn(rest, SPECIAL), rest) < 0)
        return rfi_error_no_memory(error);
    if (rfi_bytes_append(&l->prefixes, &p, sizeof p))
        return RF_OK;
    free(p.url);
    return rfi_error_no_memory(error);
}

/* A name that exists is not a pattern, so a folder that is called just like `part` counts too. */
static bool folder_matches(char *key, const char *part)
{
    char *end = strchr(key, '\0') - 1;

    *end = '\0';

    const char *name = basename(key);
    const bool matches = strcmp(name, part) == 0 || fnmatch(part, name, FNM_PERIOD) == 0;
    *end = '/';
    return matches;
}

/* Moves the objects to `all`, and makes the next level of the folders that match. */
static rf_status sift(const level *l, const char *glob, listing *all, level *next, rf_error *error)
{
    const size_t length = l->part ? strcspn(l->part, "/") : 0;
    const char *rest = l->part ? l->part + length + (l->part[length] == '/') : "";
    char *part = strndup(l->part ? l->part : "", length);
    rf_status status = part ? RF_OK : rfi_error_no_memory(error);

    next->part = first_open_part(rest);
    for (size_t i = 0; part && i < prefix_count(l); i++) {
        const listing *found = &prefix_at(l, i)->found;

        for (size_t k = 0; status == RF_OK && k < listing_count(found); k++) {
            listed_object *o = listing_at(found, k);
            const bool is_repeat = k > 0 && o->is_folder && o[-1].is_folder && strcmp(o->key, o[-1].key) == 0;

            if (!o->is_folder && !rfi_listing_take(all, o))
                status = rfi_error_no_memory(error);
            if (o->is_folder && l->part && !is_repeat && folder_matches(o->key, part))
                status = add_prefix(next, glob, o->key, rest, error);
        }
    }
    free(part);
    return status;
}

/* Many small folders cost less as one listing of all. It returns RF_END as soon as they prove too large for that. */
static rf_status try_all_at_once(pager p, const char *glob, size_t folders, listing *all, rf_error *error)
{
    p.most_pages = folders / (rfi_name_is_hub(glob) ? HUB_FOLDERS_FOR_A_PAGE : FOLDERS_FOR_A_PAGE);
    if (p.most_pages == 0)
        return RF_END;

    prefix_listing whole = {.url = strndup(glob, strcspn(glob, SPECIAL))};
    if (!whole.url)
        return rfi_error_no_memory(error);

    const rf_status status = rfi_shared_list(&p, &whole, 1, error);
    if (status == RF_OK) {
        rfi_listing_free(all);
        *all = whole.found;
    } else {
        rfi_listing_free(&whole.found);
    }
    free(whole.url);
    return status;
}

/* Replaces the level with the next, which is empty at the end. */
static rf_status descend(pager *p, const char *glob, level *l, listing *all, rf_error *error)
{
    level next = {0};
    rf_status status = try_all_at_once(*p, glob, prefix_count(l), all, error);

    if (status == RF_END) {
        status = rfi_shared_list(p, prefix_at(l, 0), prefix_count(l), error);
        if (status == RF_OK)
            status = sift(l, glob, all, &next, error);
    }
    free_level(l);
    *l = next;
    return status;
}

rf_status rfi_bucket_list_glob(store_client *c, const service *s, const char *glob, rf_error *error)
{
    listing *all = &c->listed;

    if (all->url && all->is_glob && strcmp(all->url, glob) == 0)
        return RF_OK;
    rfi_listing_free(all);

    pager p = {.client = c, .service = s};
    level l = {.part = first_open_part(key_of(glob))};
    rf_status status = add_prefix(&l, glob, "", key_of(glob), error);
    while (status == RF_OK && prefix_count(&l))
        status = descend(&p, glob, &l, all, error);
    free_level(&l);
    RETURN_ON_ERROR(status);

    const listed_object *twice = rfi_listing_sort(all);
    if (twice)
        return rf_error_set(error, RF_ERR_FILE, "%s: the server lists %s twice", glob, twice->key);
    all->is_glob = true;
    all->url = strdup(glob);
    return all->url ? RF_OK : rfi_error_no_memory(error);
}
