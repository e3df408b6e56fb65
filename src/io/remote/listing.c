#include "io/remote/listing.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/error.h"
#include "base/number.h"
#include "io/url.h"

typedef struct {
    const char *at, *end;
} text_range;

uint64_t rfi_tag_hash(const char *tag)
{
    tag += strncmp(tag, "W/", 2) == 0 ? 2 : 0;
    tag += *tag == '"';

    const size_t length = strcspn(tag, "\"");
    return length ? XXH3_64bits(tag, length) | 1 : 0;
}

const char *rfi_read_size(const char *text, uint64_t *size)
{
    const size_t digits = strspn(text, "0123456789");

    if (digits == 0 || digits > 18)
        return NULL;
    *size = strtoull(text, NULL, 10);
    return text + digits;
}

/* What lies in the first element of this name. A `<` in a key is always escaped, so it cannot be taken for a tag. */
static bool find_element(text_range within, const char *name, text_range *found)
{
    char tag[32];
    size_t length = (size_t)snprintf(tag, sizeof tag, "<%s>", name);

    if (!(found->at = memmem(within.at, (size_t)(within.end - within.at), tag, length)))
        return false;
    found->at += length;
    length = (size_t)snprintf(tag, sizeof tag, "</%s>", name);
    return (found->end = memmem(found->at, (size_t)(within.end - found->at), tag, length)) != NULL;
}

static char *put_utf8(char *out, unsigned long code)
{
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

    *out++ = (char)(more ? (0xFF80U >> more) | (code >> 6 * more) : code);
    while (more-- > 0)
        *out++ = (char)(0x80 | ((code >> 6 * more) & 0x3F));
    return out;
}

/* The character that the reference at `*at` stands for, or 0. Leaves `*at` on its semicolon. */
static unsigned long read_reference(char **at)
{
    static const char *const named[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&apos;"};

    for (size_t i = 0; i < COUNT_OF(named); i++) {
        if (strncmp(*at, named[i], strlen(named[i])) == 0) {
            *at += strlen(named[i]) - 1;
            return (unsigned long)"&<>\"'"[i];
        }
    }
    if ((*at)[1] != '#')
        return 0;

    const bool hex = (*at)[2] == 'x';
    const unsigned long code = strtoul(*at + 2 + hex, at, hex ? 16 : 10);
    return **at == ';' && code <= 0x10FFFF ? code : 0;
}

/* The element's text, for free(). NULL if it is missing or malformed. */
static char *text_of(text_range within, const char *name)
{
    text_range found;
    char *text = find_element(within, name, &found) ? strndup(found.at, (size_t)(found.end - found.at)) : NULL;
    char *out = text;

    for (char *at = text; at && *at; at++) {
        const unsigned long code = *at == '&' ? read_reference(&at) : ULONG_MAX;

        if (code == 0) {
            free(text);
            return NULL;
        }
        if (code == ULONG_MAX)
            *out++ = *at;
        else
            out = put_utf8(out, code);
    }
    if (text)
        *out = '\0';
    return text;
}

static bool text_is(text_range within, const char *name, const char *expected)
{
    char *text = text_of(within, name);
    const bool is = text && strcmp(text, expected) == 0;

    free(text);
    return is;
}

/* As in a form, a plus is a blank. */
static bool decode_key(char *key)
{
    for (char *plus = key; (plus = strchr(plus, '+'));)
        *plus = ' ';
    return rfi_url_unescape(key);
}

static bool add_object(listing *l, text_range contents, bool encoded, const char *prefix)
{
    char *size = text_of(contents, "Size"), *tag = text_of(contents, "ETag");
    listed_object o = {.key = text_of(contents, "Key"), .tag = tag ? rfi_tag_hash(tag) : 0};
    const char *end = size ? rfi_read_size(size, &o.size) : NULL;
    const bool added = end && !*end && o.key && (!encoded || decode_key(o.key)) &&
                       strncmp(o.key, prefix, strlen(prefix)) == 0 && rfi_bytes_append(&l->objects, &o, sizeof o);

    if (!added)
        free(o.key);
    free(size);
    free(tag);
    return added;
}

static bool add_folder(listing *l, text_range common, bool encoded, const char *prefix)
{
    listed_object o = {.key = text_of(common, "Prefix"), .is_folder = true};
    const size_t length = strlen(prefix);
    const bool added = o.key && (!encoded || decode_key(o.key)) && strncmp(o.key, prefix, length) == 0 &&
                       o.key[length] && strchr(o.key, '\0')[-1] == '/' && rfi_listing_take(l, &o);

    free(o.key);
    return added;
}

typedef bool entry_reader(listing *l, text_range element, bool encoded, const char *prefix);

static bool add_each(listing *l, text_range page, const char *name, entry_reader *add, const char *prefix)
{
    const bool encoded = text_is(page, "EncodingType", "url");
    text_range element;

    for (text_range rest = page; find_element(rest, name, &element) || element.at; rest.at = element.end)
        if (!element.end || !add(l, element, encoded, prefix))
            return false;
    return true;
}

rf_status rfi_listing_parse(listing *l, const char *xml, const char *prefix, char **token, rf_error *error)
{
    const text_range page = {strstr(xml, "<ListBucketResult"), strstr(xml, "</ListBucketResult>")};

    *token = NULL;
    if (!page.at || !page.end || page.end < page.at)
        return rf_error_set(error, RF_ERR_FILE, "the answer is not a listing; is the endpoint that of an S3 server?");
    if (!add_each(l, page, "Contents", add_object, prefix) || !add_each(l, page, "CommonPrefixes", add_folder, prefix))
        return rf_error_set(error, RF_ERR_FILE,
                            "the listing has an entry that is malformed, or that was not asked for");
    if ((text_is(page, "IsTruncated", "true") || text_is(page, "IsTruncated", "1")) &&
        !(*token = text_of(page, "NextContinuationToken")))
        return rf_error_set(
            error, RF_ERR_FILE,
            "the listing is cut short with no way to go on, so the server lacks ListObjectsV2; name the "
            "objects with braces");
    return RF_OK;
}

void rfi_listing_free(listing *l)
{
    for (size_t i = 0; i < listing_count(l); i++)
        free(listing_at(l, i)->key);
    rfi_bytes_free(&l->objects);
    free(l->url);
    *l = (listing){0};
}

bool rfi_listing_take(listing *l, listed_object *o)
{
    if (!rfi_bytes_append(&l->objects, o, sizeof *o))
        return false;
    o->key = NULL;
    return true;
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const listed_object *)a)->key, ((const listed_object *)b)->key);
}

const listed_object *rfi_listing_sort(listing *l)
{
    if (listing_count(l) > 1)
        qsort(l->objects.data, listing_count(l), sizeof(listed_object), compare_keys);
    for (size_t i = 1; i < listing_count(l); i++)
        if (!listing_at(l, i)->is_folder && compare_keys(listing_at(l, i - 1), listing_at(l, i)) == 0)
            return listing_at(l, i);
    return NULL;
}

size_t rfi_listing_first_from(const listing *l, const char *key)
{
    size_t low = 0;
    size_t high = listing_count(l);

    while (low < high) {
        const size_t middle = low + (high - low) / 2;

        if (strcmp(listing_at(l, middle)->key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
