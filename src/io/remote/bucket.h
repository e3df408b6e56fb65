/* Folders and globs in a bucket, by the rules and in the order that they have on disk. */
#ifndef RF_IO_REMOTE_BUCKET_H
#define RF_IO_REMOTE_BUCKET_H

#include "io/names.h"
#include "io/remote/object.h"

static inline const char *key_of(const char *url)
{
    const char *path = rfi_url_split(url).path;

    return path + (*path == '/');
}

/* find.c */
rf_status rfi_files_add_object(file_list *list, remote_object *o, rf_error *error);

/* As rfi_client_prepare(). It also pins the revision of a URL on the hub. */
rf_status rfi_remote_prepare(store_client **client, const store_settings *settings, const char *url,
                             const service **chosen, rf_error *error);

static inline void object_set_listed(remote_object *o, const listed_object *listed)
{
    o->size = listed->size;
    o->tag = listed->tag;
    o->weak = !listed->tag;
    o->known = true;
}

/* Both return RF_END if there is nothing by that name. The first also does if it may not list, and has `endings`. */
rf_status rfi_bucket_add_folder(file_list *list, const service *s, const char *url, const char *const *endings,
                                rf_error *error);
rf_status rfi_bucket_add_matches(file_list *list, const service *s, const char *url, rf_error *error);

/* list.c: fills `c->listed` with the objects whose URLs begin with `url`. `*code` is the status of a refusal. */
rf_status rfi_bucket_list(store_client *c, const service *s, const char *url, long *code, rf_error *error);

/* list_glob.c: the same with the objects that the glob matches or that lie in folders that it matches, and some more.
 */
rf_status rfi_bucket_list_glob(store_client *c, const service *s, const char *glob, rf_error *error);

/* list.c: finds a file of the hub in the listing of its folder, which serves all its files. RF_END if there is none. */
rf_status rfi_hub_look_up(store_client *c, const service *s, const char *url, const listed_object **found,
                          rf_error *error);
void rfi_hub_forget_folders(void **tree);

/* Fails if there is no object under the URL, by one request. A bucket that may not be listed passes. */
rf_status rfi_bucket_check_folder(store_client *c, const service *s, const char *url, rf_error *error);

#endif
