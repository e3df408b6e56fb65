/* The answers to ListObjectsV2, which S3 and those like it give in XML, a page at a time. */
#ifndef RF_IO_REMOTE_LISTING_H
#define RF_IO_REMOTE_LISTING_H

#include <ringfeed.h>

#include "base/bytes.h"

typedef struct {
    char *key;
    uint64_t size, tag;
    bool is_folder; /* it stands for all the keys that begin with this one, which ends in a slash */
} listed_object;

/* All zero is empty. */
typedef struct {
    char *url;     /* of the prefix or the glob, once every page is in */
    bool is_glob;  /* it has what the glob can match, and perhaps nothing else */
    bytes objects; /* of listed_object */
} listing;

static inline size_t listing_count(const listing *l)
{
    return l->objects.size / sizeof(listed_object);
}

static inline listed_object *listing_at(const listing *l, size_t index)
{
    return (listed_object *)l->objects.data + index;
}

/* Adds a page's objects, then its folders. `*token`, for free(), asks for the next page, and is NULL after the last. */
rf_status rfi_listing_parse(listing *l, const char *xml, const char *prefix, char **token, rf_error *error);
void rfi_listing_free(listing *l);

/* Hands an entry and its key over to `l`. False when memory runs out. */
bool rfi_listing_take(listing *l, listed_object *o);

/* Sorts by key. Returns an object that is there twice, or NULL. */
const listed_object *rfi_listing_sort(listing *l);

/* In a sorted listing, the index of the first key that does not sort before `key`. */
size_t rfi_listing_first_from(const listing *l, const char *key);

/* The same for an ETag from a header and from a listing. It is 0 only for an empty one. */
uint64_t rfi_tag_hash(const char *tag);

/* Reads the digits that `text` begins with, if they are a size that a file can have, and returns their end or NULL. */
const char *rfi_read_size(const char *text, uint64_t *size);

#endif
