/* What file.c and names.c do for a URL. */
#ifndef RF_IO_REMOTE_REMOTE_H
#define RF_IO_REMOTE_REMOTE_H

#include "io/names.h"
#include "io/range_list.h"

/* find.c: as their namesakes in names.h. The first takes names that each end in a NUL, and asks for them together. */
rf_status rfi_remote_add(file_list *list, const char *urls, size_t count, rf_error *error);
rf_status rfi_remote_add_one(file_list *list, const char *url, rf_error *error);
rf_status rfi_remote_add_ending(file_list *list, const char *url, const char *const *endings, rf_error *error);
rf_status rfi_remote_add_known(file_list *list, const char *url, expected_digest *p, rf_error *error);
void rfi_remote_opened(const file *f);

/* If `name`, that of `f` or of a folder above it, is in a repository of the hub: it with the commit, for free(). */
rf_status rfi_remote_pinned_url(const file *f, const char *name, char **url, rf_error *error);

/* Whether both are URLs in one repository of the hub, at any revisions. */
bool rfi_remote_is_same_repository(const char *a, const char *b);

typedef struct {
    bool (*passes)(const void *context, const char *name);
    const void *context;
} name_test;

/*
 * list.c: whether `folder`, a URL with a slash at its end in the bucket of `f`, holds a name that passes. It takes at
 * most one request, and so may see only the first page of names. A folder that may not be listed holds none.
 */
rf_status rfi_remote_holds(const file *f, const char *folder, name_test test, bool *found, rf_error *error);

/* reader.c */
rf_status rfi_remote_read(handle *h, uint64_t offset, void *data, size_t size, rf_error *error);
void rfi_remote_close(handle *h);

/* Makes sure that an object from a manifest is what that says. */
rf_status rfi_remote_check(const file *f, rf_error *error);

/* prefetch.c: tells that a range will be read once `ahead` others have been. */
void rfi_remote_prefetch_hint(const file *f, uint64_t begin, uint64_t end, uint64_t ahead);

/* As rfi_range_list_prefetch(), for ranges of one object, in order. They may overlap. */
uint64_t rfi_remote_prefetch(const file_range *ranges, size_t count);

/* How many bytes a rank may have prefetched and not yet read, so that the cache does not lose them first. */
uint64_t rfi_remote_most_ahead(const struct store_client *c);

#endif
