#include "io/remote/bucket.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "io/folder.h"

#define LARGEST_PAGE (32 * MIB)

enum { MOST_EMPTY_PAGES = 1000 };

typedef struct {
    fetch fetch;
    bytes xml;
} page;

/* An object, and how much of its key a glob has matched: all, or a folder. */
typedef struct {
    const listed_object *object;
    size_t length;
} match;

static rf_status begin_page(fetch *f)
{
    ((page *)f)->xml.size = 0;
    return RF_OK;
}

static rf_status on_page_head(fetch *f, const answer *a)
{
    (void)f;
    (void)a;
    return RF_OK;
}

static rf_status on_page_body(fetch *f, const unsigned char *data, size_t size)
{
    bytes *xml = &((page *)f)->xml;

    if (xml->size + size > LARGEST_PAGE)
        return rf_error_set(&f->error, RF_ERR_FILE,
                            "the answer is too long for a listing; is the endpoint an S3 server?");
    return rfi_bytes_append(xml, data, size) ? RF_OK : rfi_error_no_memory(&f->error);
}

static const fetch_kind page_kind = {.begin = begin_page, .head = on_page_head, .body = on_page_body};

static const char *key_of(const char *url)
{
    const char *path = rfi_url_split(url).path;

    return path + (*path == '/');
}

static bool add_parameter(bytes *query, const char *name, const char *value)
{
    return rfi_bytes_append(query, name, strlen(name)) && rfi_url_escape(query, value, "");
}

/* Replaces `*token`. The query is in the order in which it is signed, since older versions of libcurl do not sort. */
static rf_status list_page(page *p, const char *prefix, char **token, rf_error *error)
{
    bytes query = {0};
    rf_status status = RF_OK;
    char *next = NULL;

    if ((*token && !(add_parameter(&query, "continuation-token=", *token) && rfi_bytes_append(&query, "&", 1))) ||
        !add_parameter(&query, *prefix ? "encoding-type=url&list-type=2&prefix=" : "encoding-type=url&list-type=2",
                       prefix) ||
        !rfi_bytes_append(&query, "", 1))
        status = rfi_error_no_memory(error);
    if (status == RF_OK) {
        p->fetch.query = (const char *)query.data;
        status = engine_run(&p->fetch, error);
    }
    if (status == RF_OK && !rfi_bytes_append(&p->xml, "", 1))
        status = rfi_error_no_memory(error);
    if (status == RF_OK && (status = rfi_listing_parse(&p->fetch.client->listed, (const char *)p->xml.data, prefix,
                                                       &next, error)) != RF_OK)
        rfi_error_prefix(error, "%s", p->fetch.url);
    if (next && *token && strcmp(next, *token) == 0)
        status =
            rf_error_set(error, RF_ERR_FILE, "%s: the server gives the same page of its listing again", p->fetch.url);
    free(*token);
    *token = next;
    rfi_bytes_free(&query);
    rfi_bytes_free(&p->xml);
    return status;
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const listed_object *)a)->key, ((const listed_object *)b)->key);
}

/* Not every server sorts, and one that repeats a key would have its samples read twice. */
static rf_status put_in_order(listing *l, const char *url, rf_error *error)
{
    if (listing_count(l) > 1)
        qsort(l->objects.data, listing_count(l), sizeof(listed_object), compare_keys);
    for (size_t i = 1; i < listing_count(l); i++)
        if (compare_keys(listing_at(l, i - 1), listing_at(l, i)) == 0)
            return rf_error_set(error, RF_ERR_FILE, "%s: the server lists %s twice", url, listing_at(l, i)->key);
    return (l->url = strdup(url)) ? RF_OK : rfi_error_no_memory(error);
}

/* Fills `c->listed` with the objects whose URLs begin with `url`. `*code` is the status of the last answer. */
static rf_status list_all(store_client *c, const service *s, const char *url, long *code, rf_error *error)
{
    rf_status status;
    char *token = NULL;
    int empty_pages = 0;

    if (c->listed.url && strcmp(c->listed.url, url) == 0)
        return RF_OK;
    rfi_listing_free(&c->listed);
    do {
        page p = {.fetch = {.kind = &page_kind, .client = c, .service = s, .url = url}};
        const size_t before = listing_count(&c->listed);

        status = list_page(&p, key_of(url), &token, error);
        *code = p.fetch.code;
        empty_pages = listing_count(&c->listed) == before ? empty_pages + 1 : 0;
        if (status == RF_OK && empty_pages > MOST_EMPTY_PAGES)
            status = rf_error_set(error, RF_ERR_FILE, "%s: the server's listing does not come to an end", url);
    } while (status == RF_OK && token);
    free(token);
    return status == RF_OK ? put_in_order(&c->listed, url, error) : status;
}

/* Consoles and Hadoop make empty objects that stand for folders. */
static bool is_folder_mark(const char *key)
{
    return !*key || rfi_name_has_ending(key, (const char *const[]){"/", "_$folder$", NULL});
}

static bool is_data(const char *rest, const char *const *endings)
{
    for (const char *name = rest; name; name = strchr(name, '/'), name += name != NULL)
        if (rfi_folder_hides(name, endings))
            return false;
    return !is_folder_mark(rest) && rfi_name_has_ending(rest, endings);
}

static rf_status add_listed(file_list *list, const service *s, const listed_object *listed, rf_error *error)
{
    const char *prefix = list->client->listed.url;
    char *url;

    if (asprintf(&url, "%.*s%s", (int)(key_of(prefix) - prefix), prefix, listed->key) < 0)
        return rfi_error_no_memory(error);

    remote_object *o = rfi_object_make(list->client, s, url);
    free(url);
    if (!o)
        return rfi_error_no_memory(error);
    o->size = listed->size;
    o->tag = listed->tag;
    o->weak = !listed->tag;
    o->known = true;
    return rfi_files_add_object(list, o, error);
}

static void pass_over(const file_list *list, const listed_object *listed)
{
    const char *prefix = list->client->listed.url;
    shown_name url;

    snprintf(url.text, sizeof url.text, "%.*s%s", (int)(key_of(prefix) - prefix), prefix, listed->key);
    list->on_other.visit(list->on_other.context, rfi_name_shown(url.text).text);
}

rf_status rfi_bucket_add_folder(file_list *list, const service *s, const char *url, const char *const *endings,
                                rf_error *error)
{
    static const char *const any_ending[] = {"", NULL};
    const listing *l = &list->client->listed;
    char *prefix = rfi_name_join(url, "");
    long code = 0;
    rf_error failure;
    rf_status status = prefix ? list_all(list->client, s, prefix, &code, &failure) : rfi_error_no_memory(&failure);
    const size_t first = list->count, length = prefix ? strlen(key_of(prefix)) : 0;

    free(prefix);
    if (status == RF_OK ? listing_count(l) == 0 : endings && code / 100 == 4)
        return RF_END;
    if (status != RF_OK)
        return rfi_error_copy(error, &failure);
    for (size_t i = 0; status == RF_OK && i < listing_count(l); i++) {
        const char *rest = listing_at(l, i)->key + length;

        if (is_data(rest, endings))
            status = add_listed(list, s, listing_at(l, i), error);
        else if (list->on_other.visit && is_data(rest, any_ending))
            pass_over(list, listing_at(l, i));
    }
    return status == RF_OK && !endings ? rfi_folder_check(list, first, url, error) : status;
}

rf_status rfi_bucket_check_folder(store_client *c, const service *s, const char *url, rf_error *error)
{
    char *prefix = rfi_name_join(url, "");
    char *token = NULL;
    rf_error failure;

    if (!prefix)
        return rfi_error_no_memory(error);

    page first = {.fetch = {.kind = &page_kind, .client = c, .service = s, .url = prefix}};
    const rf_status status = list_page(&first, key_of(prefix), &token, &failure);
    const bool is_empty = listing_count(&c->listed) == 0 && !token;
    free(token);
    free(prefix);
    if (status == RF_OK && is_empty)
        return rfi_error_missing(error, "%s: no folder has this name", rfi_name_shown(url).text);
    if (status == RF_OK || first.fetch.code == 401 || first.fetch.code == 403)
        return RF_OK;
    return rfi_error_copy(error, &failure);
}

/* No wildcard matches a slash, so only as many names of the key can match as the pattern has. Returns 0 for none. */
static size_t match_length(const char *pattern, char *key)
{
    char *end = strchrnul(key, '/');

    for (const char *slash = pattern; *end && (slash = strchr(slash, '/')); slash++)
        end = strchrnul(end + 1, '/');

    const char after = *end;
    *end = '\0';

    const bool matches = fnmatch(pattern, key, FNM_PATHNAME | FNM_PERIOD) == 0;
    *end = after;
    return matches && (after || !is_folder_mark(key)) ? (size_t)(end - key) : 0;
}

static int compare_matched(const match *a, const match *b)
{
    const int order = memcmp(a->object->key, b->object->key, min_u64(a->length, b->length));

    return order ? order : (a->length > b->length) - (a->length < b->length);
}

/* Folder "a" comes before "a-1" although "a/" comes after it. */
static int compare_matches(const void *a, const void *b)
{
    const int order = compare_matched(a, b);

    return order ? order : compare_keys(((const match *)a)->object, ((const match *)b)->object);
}

static rf_status add_sorted(file_list *list, const service *s, const match *m, const match *end, rf_error *error)
{
    const char *prefix = list->client->listed.url;
    rf_status status = RF_OK;

    for (size_t first = list->count; status == RF_OK && m < end; m++) {
        const char *rest = m->object->key + m->length;
        char folder[2048];

        if (*rest ? is_data(rest + (*rest == '/'), NULL) : !is_folder_mark(m->object->key))
            status = add_listed(list, s, m->object, error);
        if (status != RF_OK || (m + 1 < end && compare_matched(m, m + 1) == 0))
            continue;
        snprintf(folder, sizeof folder, "%.*s%.*s", (int)(key_of(prefix) - prefix), prefix, (int)m->length,
                 m->object->key);
        status = rfi_folder_check(list, first, folder, error);
        first = list->count;
    }
    return status;
}

/* A name that exists is not a pattern, as on disk. */
static rf_status add_chosen(file_list *list, const service *s, char *pattern, rf_error *error)
{
    const listing *l = &list->client->listed;
    match *matches = calloc(listing_count(l) + 1, sizeof *matches);
    size_t count = 0, length = strlen(pattern);
    const bool folders_only = pattern[length - 1] == '/';
    bool exists = false;

    if (!matches)
        return rfi_error_no_memory(error);
    if (folders_only)
        pattern[--length] = '\0';
    for (size_t i = 0; i < listing_count(l); i++) {
        listed_object *o = listing_at(l, i);
        const bool exact = strncmp(o->key, pattern, length) == 0 && strchr("/", o->key[length]);

        if (exact && !exists)
            count = 0, exists = true;
        matches[count] = (match){o, exact ? length : exists ? 0 : match_length(pattern, o->key)};
        if (matches[count].length && (!folders_only || o->key[matches[count].length]))
            matches[count++].length += folders_only; /* glob() too sorts such a match with its slash */
    }
    qsort(matches, count, sizeof *matches, compare_matches);

    const rf_status status = count ? add_sorted(list, s, matches, matches + count, error) : RF_END;
    free(matches);
    return status;
}

rf_status rfi_bucket_add_matches(file_list *list, const service *s, const char *url, rf_error *error)
{
    char *prefix = strndup(url, strcspn(url, "*?[\\")), *pattern = strdup(key_of(url));
    long code;
    rf_status status = prefix && pattern ? list_all(list->client, s, prefix, &code, error) : rfi_error_no_memory(error);

    if (pattern && status == RF_OK)
        status = add_chosen(list, s, pattern, error);
    free(prefix);
    free(pattern);
    return status;
}
