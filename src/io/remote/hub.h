/*
 * Hugging Face's hub. To the rest of the library it is a bucket named "datasets", whose keys begin with a repository
 * and its revision, as the user spelt them. Only a request names the commit that the revision is pinned to.
 */
#ifndef RF_IO_REMOTE_HUB_H
#define RF_IO_REMOTE_HUB_H

#include "io/remote/client.h"

/* The parts of hf://datasets/OWNER/NAME@REVISION/PATH. */
typedef struct {
    char repository[200];
    char revision[256]; /* with no escapes; "main" if none is named */
    const char *path;   /* within the URL; it may be empty */
} hub_name;

rf_status rfi_hub_name_parse(hub_name *name, const char *url, rf_error *error);

/* hub_settings.c: gives the service its endpoint and token, where huggingface_hub finds them, unless options have. */
rf_status rfi_hub_init(service *s, const store_settings *settings, rf_error *error);

/* Holds a service's pins. NULL when memory runs out. */
struct hub *rfi_hub_make(void);
void rfi_hub_free(struct hub *h);

/* The root of a tree for tsearch(), in which list.c keeps folders while the source opens. */
void **rfi_hub_listed_folders(const service *s);

/* Makes sure that the URL's revision stands for one commit from now on. It is for the thread that opens the source. */
rf_status rfi_hub_pin(store_client *c, const service *s, const char *url, rf_error *error);

/* The commit, or NULL if the URL is not within a repository that has been pinned. */
const char *rfi_hub_commit(const service *s, const char *url);

/* The URL with the commit as its revision, for free(). NULL if it is not in a repository, or memory runs out. */
char *rfi_hub_url_at(const char *url, const char *commit);

/* The address of the file, for free(). With `query`, it is that of the listing of the folder in which the URL ends. */
rf_status rfi_hub_address(const service *s, const char *url, const char *query, char **made, rf_error *error);

/* Adds those entries of a page of that listing whose URLs begin with `url`. */
rf_status rfi_hub_parse_tree(listing *l, const char *json, const char *url, bool with_folders, rf_error *error);

/* The query of the next page by a Link header, for free(); NULL after the last. False if it cannot be told. */
bool rfi_hub_next_query(const char *link, char **query);

#endif
