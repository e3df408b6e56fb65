/* From URLs to files. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "io/folder.h"
#include "io/remote/bucket.h"
#include "io/remote/remote.h"

enum { MOST_PROBES = 128 };

rf_status rfi_files_add_object(file_list *list, remote_object *o, rf_error *error)
{
    const shown_name shown = rfi_name_shown(o->url);
    file f = {
        .name = strdup(shown.text), .path = strdup(shown.text), .size = o->size, .remote = o, .expected = o->expected};
    uint64_t key[2];

    rfi_object_key(o, key);
    f.inode = o->expected ? o->expected->digest.hash[0] : key[0];
    f.modified = o->expected ? o->expected->digest.hash[1] : o->tag;
    if (f.name && f.path)
        return rfi_files_append(list, &f, error);
    rfi_file_free(&f);
    return rfi_error_no_memory(error);
}

static rf_status make_object(file_list *list, const char *url, remote_object **o, rf_error *error)
{
    const service *s = NULL;
    const rf_status status = rfi_client_prepare(&list->client, &list->settings, url, &s, error);

    if (status != RF_OK)
        return status;
    return (*o = rfi_object_make(list->client, s, url)) ? RF_OK : rfi_error_no_memory(error);
}

static bool is_pattern(const char *url)
{
    return !rfi_name_is_web(url) && strpbrk(url, "*?[");
}

static bool can_be_object(const char *url)
{
    return rfi_name_is_web(url) || (!is_pattern(url) && *rfi_url_split(url).path && url[strlen(url) - 1] != '/');
}

/* For a name in a bucket that is no object. */
static rf_status add_several(file_list *list, const remote_object *o, rf_error *error)
{
    const rf_status status = is_pattern(o->url) ? rfi_bucket_add_matches(list, o->service, o->url, error)
                                                : rfi_bucket_add_folder(list, o->service, o->url, NULL, error);

    if (status != RF_END)
        return status;
    return rfi_error_missing(error, "%s: no object or folder has this name%s", o->url,
                             is_pattern(o->url) ? " or matches it as a glob" : "");
}

static rf_status add_probed(file_list *list, probe *p, rf_error *error)
{
    remote_object *o = p->object;
    const rf_status status = p->fetch.kind ? rfi_engine_wait(&p->fetch) : RF_END;

    if (status == RF_OK) {
        rfi_probe_apply(p);
        return rfi_files_add_object(list, o, error);
    }
    if (o->service->scheme != SCHEME_WEB && (status == RF_END || p->fetch.code == 404))
        return add_several(list, o, error);
    if (p->fetch.code != 404)
        return rfi_error_copy(error, &p->fetch.error);

    const bool globbed = strchr(rfi_name_shown(o->url).text, '*');
    return rfi_error_missing(error, "%s%s", p->fetch.error.message,
                             globbed ? "; a web server cannot be listed, so name the files with braces" : "");
}

static rf_status add_together(file_list *list, const char **urls, size_t count, probe *probes, rf_error *error)
{
    rf_status status = RF_OK;
    size_t made = 0;

    for (; made < count; made++) {
        remote_object *o = NULL;

        status = make_object(list, *urls, &o, error);
        if (!o)
            break;
        probes[made] = can_be_object(*urls) ? rfi_probe_of(o) : (probe){.object = o};
        if (probes[made].fetch.kind)
            rfi_engine_post(&probes[made].fetch);
        *urls += strlen(*urls) + 1;
    }
    for (size_t i = 0; i < made; i++) {
        if (status == RF_OK)
            status = add_probed(list, &probes[i], error);
        else if (probes[i].fetch.kind)
            rfi_engine_wait(&probes[i].fetch);
    }
    return status;
}

/* The first goes alone, so that a wrong host or key fails once and not a hundred times. */
rf_status rfi_remote_add(file_list *list, const char *urls, size_t count, rf_error *error)
{
    probe *probes = calloc(min_u64(count, MOST_PROBES), sizeof *probes);
    rf_status status = probes ? RF_OK : rfi_error_no_memory(error);

    for (size_t done = 0, some = 1; probes && status == RF_OK && done < count;
         some = min_u64(count - done, MOST_PROBES)) {
        status = add_together(list, &urls, some, probes, error);
        done += some;
    }
    free(probes);
    return status;
}

rf_status rfi_remote_add_one(file_list *list, const char *url, rf_error *error)
{
    remote_object *o = NULL;
    const rf_status status = make_object(list, url, &o, error);

    if (!o)
        return status;

    probe p = rfi_probe_of(o);
    if (engine_run(&p.fetch, NULL) != RF_OK)
        return p.fetch.code == 404 ? RF_END : rfi_error_copy(error, &p.fetch.error);
    rfi_probe_apply(&p);
    return rfi_files_add_object(list, o, error);
}

rf_status rfi_remote_add_ending(file_list *list, const char *url, const char *const *endings, rf_error *error)
{
    const service *s = NULL;

    if (rfi_name_is_web(url) || strpbrk(url, "*?{"))
        return RF_END;

    const rf_status status = rfi_client_prepare(&list->client, &list->settings, url, &s, error);
    return status == RF_OK ? rfi_bucket_add_folder(list, s, url, endings, error) : status;
}

rf_status rfi_remote_add_known(file_list *list, const char *url, expected_digest *p, rf_error *error)
{
    remote_object *o = NULL;
    const rf_status status = make_object(list, url, &o, error);

    if (!o)
        return status;
    o->expected = p;
    o->size = p->digest.size;
    return rfi_files_add_object(list, o, error);
}

void rfi_remote_opened(const file *f)
{
    rfi_client_opened(f->remote->client);
}
