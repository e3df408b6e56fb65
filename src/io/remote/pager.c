/*
 * A page of a listing names the next, so one prefix takes a round trip for each 1,000 keys. But S3 can also start after
 * any key. So once a listing proves long, the rest is cut into ranges at keys that are guessed from those so far. A bad
 * guess costs a request and loses nothing.
 */
#include "io/remote/pager.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "io/remote/bucket.h"
#include "io/remote/hub.h"
#include "io/remote/page.h"

enum { MOST_UNDER_WAY = 32, MOST_EMPTY_PAGES = 1000, PAGES_BEFORE_SPLIT = 3 };

/* The keys of a prefix that come after `after`, up to and with `until`. NULL is no bound. */
typedef struct key_range {
    struct key_range *next;
    prefix_listing *prefix;
    char *after, *until;
    char *token;        /* asks for the next page */
    char *first, *last; /* of the keys since it was last split */
    int pages;          /* since then */
    int empty_pages;    /* in a row */
    bool unsorted;
    bytes query;
    page *page; /* while it is under way */
} key_range;

typedef struct {
    key_range *head, *tail;
    size_t count;
} range_queue;

typedef struct {
    pager *pager;
    range_queue waiting, under_way;
    uint64_t pages;
    bool may_split;
} listing_run;

static void push(range_queue *q, key_range *r)
{
    r->next = NULL;
    if (q->head)
        q->tail->next = r;
    else
        q->head = r;
    q->tail = r;
    q->count++;
}

static key_range *pop(range_queue *q)
{
    key_range *r = q->head;

    q->head = r->next;
    q->count--;
    return r;
}

static void drop_page(key_range *r)
{
    if (r->page)
        rfi_page_free(r->page);
    free(r->page);
    r->page = NULL;
}

static void free_range(key_range *r)
{
    drop_page(r);
    rfi_bytes_free(&r->query);
    free(r->after);
    free(r->until);
    free(r->token);
    free(r->first);
    free(r->last);
    free(r);
}

static bool is_hub(const key_range *r)
{
    return rfi_name_is_hub(r->prefix->url);
}

/* ---- Asking ---------------------------------------------------------------------------------------------------- */

static bool add_parameter(bytes *query, const char *name, const char *value)
{
    if (!value || !*value)
        return true;
    return rfi_bytes_append(query, "&", query->size > 0) && rfi_bytes_append(query, name, strlen(name)) &&
           rfi_url_escape(query, value, "");
}

/* It is in the order in which it is signed, since older versions of libcurl do not sort. */
static bool make_bucket_query(key_range *r)
{
    bytes *query = &r->query;

    return add_parameter(query, "continuation-token=", r->token) &&
           add_parameter(query, "delimiter=", r->prefix->one_level ? "/" : NULL) &&
           add_parameter(query, "encoding-type=", "url") && add_parameter(query, "list-type=", "2") &&
           add_parameter(query, "prefix=", key_of(r->prefix->url)) &&
           add_parameter(query, "start-after=", r->token ? NULL : r->after);
}

static bool make_hub_query(key_range *r)
{
    if (r->token)
        return rfi_bytes_append(&r->query, r->token, strlen(r->token));
    return add_parameter(&r->query, "recursive=", r->prefix->one_level ? "false" : "true");
}

static rf_status ask(listing_run *run, rf_error *error)
{
    key_range *r = run->waiting.head;

    r->query.size = 0;
    if (!(is_hub(r) ? make_hub_query(r) : make_bucket_query(r)) || !rfi_bytes_append(&r->query, "", 1))
        return rfi_error_no_memory(error);
    r->page = malloc(sizeof *r->page);
    if (!r->page)
        return rfi_error_no_memory(error);
    *r->page = rfi_page_of(run->pager->client, run->pager->service, r->prefix->url, (const char *)r->query.data);
    rfi_engine_post(&r->page->fetch);
    push(&run->under_way, pop(&run->waiting));
    run->pages++;
    return RF_OK;
}

/* ---- Splitting ------------------------------------------------------------------------------------------------- */

typedef struct {
    bool has[UCHAR_MAX + 1];
} alphabet;

/* The letters and digits that the keys are numbered with, as far as a page shows from where they differ. */
static alphabet alphabet_of(const listing *keys, size_t place)
{
    alphabet a = {0};

    for (size_t i = 0; i < listing_count(keys); i++) {
        const unsigned char *key = (const unsigned char *)listing_at(keys, i)->key;
        const size_t length = strlen((const char *)key);

        for (size_t at = place; at < length && at < place + 3 && key[at] < 128 && isalnum(key[at]); at++)
            a.has[key[at]] = true;
    }
    return a;
}

/* Hands the keys after `point` over to a new range. */
static rf_status split_at(listing_run *run, key_range *r, const char *point, rf_error *error)
{
    key_range *rest = calloc(1, sizeof *rest);

    if (!rest)
        return rfi_error_no_memory(error);
    *rest = (key_range){.prefix = r->prefix, .after = strdup(point), .until = r->until};
    r->until = strdup(point);
    push(&run->waiting, rest);
    return rest->after && r->until ? RF_OK : rfi_error_no_memory(error);
}

/* If the pages have gone from 000000 to 002999, each value of the digit before is worth more than those: 01, 02 ... */
static rf_status split(listing_run *run, key_range *r, const listing *keys, rf_error *error)
{
    size_t place = 0;

    while (r->first[place] && r->first[place] == r->last[place])
        place++;

    const alphabet a = alphabet_of(keys, place);
    if (place > strlen(key_of(r->prefix->url)) && a.has[(unsigned char)r->last[place - 1]])
        place--;

    char *point = strndup(r->last, place + 1);
    rf_status status = point ? RF_OK : rfi_error_no_memory(error);
    for (int c = 'z'; point && r->last[place] && status == RF_OK && c > (unsigned char)r->last[place]; c--) {
        point[place] = (char)c;
        if (a.has[c] && (!r->until || strcmp(point, r->until) < 0))
            status = split_at(run, r, point, error);
    }
    free(point);
    free(r->first);
    r->first = NULL;
    r->pages = 0;
    return status;
}

/* ---- Reading the answers --------------------------------------------------------------------------------------- */

static rf_status parse(const key_range *r, listing *keys, char **token, rf_error *error)
{
    const char *text = (const char *)r->page->text.data;

    if (!is_hub(r))
        return rfi_listing_parse(keys, text, key_of(r->prefix->url), token, error);
    RETURN_ON_ERROR(rfi_hub_parse_tree(keys, text, r->prefix->url, r->prefix->one_level, error));
    if (!rfi_hub_next_query(r->page->link, token))
        return rf_error_set(error, RF_ERR_FILE, "the listing is cut short, and its Link header gives no way to go on");
    return RF_OK;
}

/* A page has its objects in order, and then its folders. */
static bool is_in_order(const key_range *r, const listing *keys)
{
    const char *before = r->last ? r->last : r->after;

    for (size_t i = 0; i < listing_count(keys); i++) {
        const listed_object *o = listing_at(keys, i);

        if (before && strcmp(o->key, before) < 0)
            return false;
        if (i > 0 && o->is_folder == o[-1].is_folder && strcmp(o->key, o[-1].key) < 0)
            return false;
    }
    return true;
}

static rf_status note_ends(key_range *r, const listing *keys, rf_error *error)
{
    r->empty_pages = listing_count(keys) ? 0 : r->empty_pages + 1;
    if (r->empty_pages > MOST_EMPTY_PAGES)
        return rf_error_set(error, RF_ERR_FILE, "the server's listing does not come to an end");
    if (listing_count(keys) == 0)
        return RF_OK;
    r->pages++;
    if (!r->first)
        r->first = strdup(listing_at(keys, 0)->key);
    free(r->last);
    r->last = strdup(listing_at(keys, listing_count(keys) - 1)->key);
    return r->first && r->last ? RF_OK : rfi_error_no_memory(error);
}

static bool is_beyond(const key_range *r, const char *key)
{
    return key && r->until && strcmp(key, r->until) > 0;
}

/* Returns RF_AGAIN if the server turns out unable to list by ranges. */
static rf_status take_keys(listing_run *run, key_range *r, listing *keys, rf_error *error)
{
    r->unsorted |= !is_in_order(r, keys);
    if (r->unsorted && (r->after || r->until))
        return RF_AGAIN;
    rfi_listing_sort(keys);
    RETURN_ON_ERROR(note_ends(r, keys, error));
    if (is_beyond(r, r->last)) {
        free(r->token);
        r->token = NULL;
    }
    if (r->token && run->may_split && !r->unsorted && !is_hub(r) && r->pages == PAGES_BEFORE_SPLIT)
        RETURN_ON_ERROR(split(run, r, keys, error));
    for (size_t i = 0; i < listing_count(keys) && !is_beyond(r, listing_at(keys, i)->key); i++)
        if (!rfi_listing_take(&r->prefix->found, listing_at(keys, i)))
            return rfi_error_no_memory(error);
    return RF_OK;
}

static rf_status take_page(listing_run *run, key_range *r, rf_error *error)
{
    listing keys = {0};
    char *token = NULL;
    rf_status status = parse(r, &keys, &token, error);

    if (token && r->token && strcmp(token, r->token) == 0)
        status = rf_error_set(error, RF_ERR_FILE, "the server gives the same page of its listing again");
    free(r->token);
    r->token = token;
    if (status == RF_OK)
        status = take_keys(run, r, &keys, error);
    if (status != RF_OK && status != RF_AGAIN)
        rfi_error_prefix(error, "%s", r->prefix->url);
    rfi_listing_free(&keys);
    return status;
}

static rf_status await_page(listing_run *run, key_range *r, rf_error *error)
{
    const fetch *f = &r->page->fetch;
    const rf_status status = rfi_page_wait(r->page, error);

    if (status == RF_OK)
        return take_page(run, r, error);
    if (is_hub(r) && !r->token && strcmp(f->route.cause, "EntryNotFound") == 0)
        return RF_OK;
    if (r->after && !r->token && (f->code == 400 || f->code == 501))
        return RF_AGAIN;
    run->pager->code = f->code;
    return status;
}

static rf_status step(listing_run *run, rf_error *error)
{
    const uint64_t most = run->pager->most_pages;

    while (run->waiting.head && run->under_way.count < MOST_UNDER_WAY && (!most || run->pages < most))
        RETURN_ON_ERROR(ask(run, error));
    if (!run->under_way.head)
        return RF_END;

    key_range *r = pop(&run->under_way);
    const rf_status status = await_page(run, r, error);
    drop_page(r);
    if (r->token)
        push(&run->waiting, r);
    else
        free_range(r);
    return status;
}

static rf_status list_all(listing_run *run, prefix_listing *prefixes, size_t count, rf_error *error)
{
    rf_status status = RF_OK;

    for (size_t i = 0; status == RF_OK && i < count; i++) {
        key_range *r = calloc(1, sizeof *r);

        rfi_listing_free(&prefixes[i].found);
        if (!r) {
            status = rfi_error_no_memory(error);
            break;
        }
        r->prefix = &prefixes[i];
        push(&run->waiting, r);
    }
    while (status == RF_OK && (run->waiting.head || run->under_way.head))
        status = step(run, error);
    while (run->under_way.head) {
        rfi_engine_cancel(&run->under_way.head->page->fetch);
        free_range(pop(&run->under_way));
    }
    while (run->waiting.head)
        free_range(pop(&run->waiting));
    return status;
}

rf_status rfi_pager_list(pager *p, prefix_listing *prefixes, size_t count, rf_error *error)
{
    rf_status status = list_all(&(listing_run){.pager = p, .may_split = true}, prefixes, count, error);

    if (status == RF_AGAIN)
        status = list_all(&(listing_run){.pager = p}, prefixes, count, error);

    /* Not every server sorts, and one that repeats a key would have its samples read twice. */
    for (size_t i = 0; (status == RF_OK || status == RF_END) && i < count; i++) {
        const listed_object *twice = rfi_listing_sort(&prefixes[i].found);

        if (twice)
            return rf_error_set(error, RF_ERR_FILE, "%s: the server lists %s twice", prefixes[i].url, twice->key);
    }
    return status;
}
