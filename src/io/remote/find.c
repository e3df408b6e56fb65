/* From URLs to files. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "io/folder.h"
#include "io/remote/bucket.h"
#include "io/remote/hub.h"
#include "io/remote/memo.h"
#include "io/remote/remote.h"
#include "io/remote/shared_questions.h"

enum { MOST_PROBES = 1024 };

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

rf_status rfi_remote_prepare(store_client **client, const store_settings *settings, const char *url,
                             const service **chosen, rf_error *error)
{
    RETURN_ON_ERROR(rfi_client_prepare(client, settings, url, chosen, error));
    rfi_memo_open();
    return rfi_name_is_hub(url) ? rfi_hub_pin(*client, *chosen, url, error) : RF_OK;
}

static rf_status make_object(file_list *list, const char *url, remote_object **o, rf_error *error)
{
    const service *s = NULL;
    const rf_status status = rfi_remote_prepare(&list->client, &list->settings, url, &s, error);

    if (status != RF_OK)
        return status;
    return (*o = rfi_object_make(list->client, s, url)) ? RF_OK : rfi_error_no_memory(error);
}

static bool is_pattern(const char *url)
{
    return !rfi_name_is_web(url) && strpbrk(url, "*?[");
}

static bool is_repository(const char *url)
{
    hub_name name;

    return rfi_name_is_hub(url) && rfi_hub_name_parse(&name, url, NULL) == RF_OK && !*name.path;
}

static bool can_be_object(const char *url)
{
    if (rfi_name_is_web(url))
        return true;
    return !is_pattern(url) && !is_repository(url) && *rfi_url_split(url).path && url[strlen(url) - 1] != '/';
}

/* The hub counts requests, so a file's size comes from a listing and not from a probe. RF_END if there is none. */
static rf_status add_from_hub(file_list *list, remote_object *o, rf_error *error)
{
    const listed_object *listed = NULL;

    RETURN_ON_ERROR(rfi_hub_look_up(o->client, o->service, o->url, &listed, error));
    object_set_listed(o, listed);
    return rfi_files_add_object(list, o, error);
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

    if (rfi_name_is_hub(o->url) && can_be_object(o->url)) {
        const rf_status found = add_from_hub(list, o, error);

        return found == RF_END ? add_several(list, o, error) : found;
    }

    const rf_status status = p->fetch.kind ? p->fetch.status : RF_END;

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
    for (size_t i = 0; i < count; i++) {
        remote_object *o = NULL;
        const rf_status status = make_object(list, *urls, &o, error);

        if (!o)
            return status;
        probes[i] = can_be_object(*urls) && !rfi_name_is_hub(*urls) ? rfi_probe_of(o) : (probe){.object = o};
        *urls += strlen(*urls) + 1;
    }
    RETURN_ON_ERROR(rfi_shared_probe(probes, count, error));
    for (size_t i = 0; i < count; i++)
        RETURN_ON_ERROR(add_probed(list, &probes[i], error));
    return RF_OK;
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

    if (is_repository(url))
        return RF_END;

    const rf_status status = make_object(list, url, &o, error);
    if (!o)
        return status;
    if (rfi_name_is_hub(url))
        return add_from_hub(list, o, error);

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

    const rf_status status = rfi_remote_prepare(&list->client, &list->settings, url, &s, error);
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
    const service *s = f->remote->service;

    if (s->hub && f->remote->client->opening)
        rfi_hub_forget_folders(rfi_hub_listed_folders(s));
    rfi_client_opened(f->remote->client);
}

rf_status rfi_remote_pinned_url(const file *f, const char *name, char **url, rf_error *error)
{
    const char *commit = f->remote ? rfi_hub_commit(f->remote->service, name) : NULL;

    *url = NULL;
    if (!commit)
        return RF_OK;
    *url = rfi_hub_url_at(name, commit);
    return *url ? RF_OK : rfi_error_no_memory(error);
}

bool rfi_remote_is_same_repository(const char *a, const char *b)
{
    hub_name first;
    hub_name second;

    return rfi_hub_name_parse(&first, a, NULL) == RF_OK && rfi_hub_name_parse(&second, b, NULL) == RF_OK &&
           strcmp(first.repository, second.repository) == 0;
}
