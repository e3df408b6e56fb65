#include "io/remote/hub.h"

#include <cJSON.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/number.h"
#include "base/pins.h"
#include "io/remote/bucket.h"
#include "io/remote/page.h"
#include "io/remote/setting_text.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define START "hf://datasets/"

/* Without it, the answer lists every file of the repository. */
#define COMMIT_QUERY "expand=sha"

enum { COMMIT_LENGTH = 40 };

typedef struct pin {
    struct pin *older;
    hub_name name;
    char commit[COMMIT_LENGTH + 1];
} pin;

/* The engine's thread reads the pins while the opening adds to them. */
struct hub {
    pin *_Atomic pins;
    void *listed_folders;
};

/* ---- Names ----------------------------------------------------------------------------------------------------- */

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* A revision ends at its first slash, but for the hub's own two kinds, whose slashes need no escape. */
static size_t revision_length(const char *text)
{
    size_t known = 0;

    if (starts_with(text, "refs/convert/"))
        known = strlen("refs/convert/");
    else if (starts_with(text, "refs/pr/") && strspn(text + strlen("refs/pr/"), "0123456789"))
        known = strlen("refs/pr/");
    return known + strcspn(text + known, "/");
}

static bool is_dots(const char *text, size_t length)
{
    return length <= 2 && strspn(text, ".") >= length;
}

/* libcurl resolves "." and "..", so the request would be for another repository. */
static bool has_plain_parts(const char *path)
{
    while (*path) {
        const size_t length = strcspn(path, "/");

        if (is_dots(path, length))
            return false;
        path += length + (path[length] == '/');
    }
    return true;
}

static rf_status parse_revision(hub_name *name, const char **at, rf_error *error)
{
    const size_t length = revision_length(*at);

    snprintf(name->revision, sizeof name->revision, "%.*s", (int)min_u64(length, sizeof name->revision), *at);
    if (length >= sizeof name->revision || !rfi_url_unescape(name->revision) ||
        is_dots(name->revision, strlen(name->revision)) || strpbrk(name->revision, "*?["))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "a branch, tag or commit must follow the @, with %%2F for a slash in its name");
    *at += length;
    return RF_OK;
}

rf_status rfi_hub_name_parse(hub_name *name, const char *url, rf_error *error)
{
    const char *owner = strncasecmp(url, START, strlen(START)) == 0 ? url + strlen(START) : "";
    const char *slash = owner + strspn(owner, NAME_LETTERS);
    const char *at = *slash == '/' ? slash + 1 + strspn(slash + 1, NAME_LETTERS) : slash;

    *name = (hub_name){.revision = "main", .path = ""};
    snprintf(name->repository, sizeof name->repository, "%.*s", (int)(at - owner), owner);
    if (at <= slash + 1 || !strchr("/@", *at) || (size_t)(at - owner) >= sizeof name->repository ||
        !has_plain_parts(name->repository))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the URL must be " START "OWNER/NAME/PATH, with a wildcard only in the path, and with "
                            "NAME@REVISION for another revision than main");
    if (*at == '@') {
        at++;
        RETURN_ON_ERROR(parse_revision(name, &at, error));
    }
    name->path = at + (*at == '/');
    if (!has_plain_parts(name->path))
        return rf_error_set(error, RF_ERR_ARGUMENT, "a path on the hub cannot hold \"//\", \".\" or \"..\"");
    return RF_OK;
}

/* ---- Pins ------------------------------------------------------------------------------------------------------ */

struct hub *rfi_hub_make(void)
{
    return calloc(1, sizeof(struct hub));
}

void rfi_hub_free(struct hub *h)
{
    if (!h)
        return;
    rfi_hub_forget_folders(&h->listed_folders);
    for (pin *p = h->pins; p;) {
        pin *older = p->older;

        free(p);
        p = older;
    }
    free(h);
}

void **rfi_hub_listed_folders(const service *s)
{
    return &s->hub->listed_folders;
}

static bool is_commit(const char *text)
{
    return text && strlen(text) == COMMIT_LENGTH && strspn(text, "0123456789abcdef") == COMMIT_LENGTH;
}

static const char *commit_of(const service *s, const hub_name *name)
{
    for (const pin *p = s->hub->pins; p; p = p->older)
        if (strcmp(p->name.repository, name->repository) == 0 && strcmp(p->name.revision, name->revision) == 0)
            return p->commit;
    return NULL;
}

static rf_status ask_for_commit(store_client *c, const service *s, const char *url, pin *made, rf_error *error)
{
    page p = rfi_page_of(c, s, url, COMMIT_QUERY);

    rfi_engine_post(&p.fetch);

    rf_status status = rfi_page_wait(&p, error);
    cJSON *about = status == RF_OK ? cJSON_Parse((const char *)p.text.data) : NULL;
    const char *commit = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(about, "sha"));
    if (is_commit(commit))
        memcpy(made->commit, commit, sizeof made->commit);
    else if (status == RF_OK)
        status =
            rf_error_set(error, RF_ERR_FILE, "%s: the answer names no commit; is the endpoint that of a hub?", url);
    else if (p.fetch.code == 404 || strcmp(p.fetch.route.cause, "RepoNotFound") == 0)
        status = rfi_error_missing(error, "%s", p.fetch.error.message);
    cJSON_Delete(about);
    rfi_page_free(&p);
    return status;
}

static rf_status find_commit(store_client *c, const service *s, const char *url, pin *made, rf_error *error)
{
    const char *revision = made->name.revision;
    char key[sizeof made->name.repository + sizeof made->name.revision];

    snprintf(key, sizeof key, "%s@%s", made->name.repository, revision);

    const char *known = is_commit(revision) ? revision : rfi_pins_find(key);
    if (is_commit(known)) {
        memcpy(made->commit, known, sizeof made->commit);
        return RF_OK;
    }
    RETURN_ON_ERROR(ask_for_commit(c, s, url, made, error));
    return rfi_pins_add(key, made->commit) ? RF_OK : rfi_error_no_memory(error);
}

rf_status rfi_hub_pin(store_client *c, const service *s, const char *url, rf_error *error)
{
    pin made = {.older = s->hub->pins};

    RETURN_ON_ERROR(rfi_hub_name_parse(&made.name, url, error));
    if (commit_of(s, &made.name))
        return RF_OK;
    RETURN_ON_ERROR(find_commit(c, s, url, &made, error));
    made.name.path = "";

    pin *kept = malloc(sizeof *kept);
    if (!kept)
        return rfi_error_no_memory(error);
    *kept = made;
    s->hub->pins = kept;
    return RF_OK;
}

const char *rfi_hub_commit(const service *s, const char *url)
{
    hub_name name;

    if (!s->hub || rfi_hub_name_parse(&name, url, NULL) != RF_OK)
        return NULL;
    return commit_of(s, &name);
}

char *rfi_hub_url_at(const char *url, const char *commit)
{
    hub_name name;
    char *pinned;

    if (rfi_hub_name_parse(&name, url, NULL) != RF_OK)
        return NULL;
    if (asprintf(&pinned, START "%s@%s/%s", name.repository, commit, name.path) < 0)
        return NULL;
    return pinned;
}

/* ---- Addresses ------------------------------------------------------------------------------------------------- */

/* As huggingface_hub sends it: the folder is one part of the address, with its slashes escaped. */
static bool append_folder(bytes *out, const char *path)
{
    const char *slash = strrchr(path, '/');

    if (!slash)
        return true;

    char *folder = strndup(path, (size_t)(slash - path));
    const bool ok = folder && append(out, "/") && rfi_url_escape(out, folder, "");
    free(folder);
    return ok;
}

static rf_status append_address(bytes *out, const service *s, const char *url, const char *query, rf_error *error)
{
    hub_name name;

    RETURN_ON_ERROR(rfi_hub_name_parse(&name, url, error));

    const char *commit = commit_of(s, &name);
    bool ok = append(out, s->endpoint) && append(out, query ? "/api/datasets/" : "/datasets/") &&
              append(out, name.repository);
    if (query && strcmp(query, COMMIT_QUERY) == 0)
        ok = ok && append(out, "/revision/") && rfi_url_escape(out, name.revision, "");
    else if (!commit)
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "it lies outside the repositories that the source has opened");
    else if (query)
        ok = ok && append(out, "/tree/") && append(out, commit) && append_folder(out, name.path);
    else
        ok = ok && append(out, "/resolve/") && append(out, commit) && append(out, "/") &&
             rfi_url_escape(out, name.path, "/");
    if (query)
        ok = ok && append(out, "?") && append(out, query);
    return ok && rfi_bytes_append(out, "", 1) ? RF_OK : rfi_error_no_memory(error);
}

rf_status rfi_hub_address(const service *s, const char *url, const char *query, char **made, rf_error *error)
{
    bytes out = {0};
    const rf_status status = append_address(&out, s, url, query, error);

    *made = (char *)out.data;
    return status;
}

/* ---- Listings -------------------------------------------------------------------------------------------------- */

static const char *text_in(const cJSON *entry, const char *key)
{
    return cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(entry, key));
}

/* The hash of a large file is that of its content, which its resolver also gives. A stranger is shown stars for it. */
static bool describe_file(listed_object *o, const cJSON *entry)
{
    const char *oid = text_in(cJSON_GetObjectItemCaseSensitive(entry, "lfs"), "oid");
    const cJSON *size = cJSON_GetObjectItemCaseSensitive(entry, "size");

    if (!oid || *oid == '*')
        oid = text_in(entry, "oid");
    if (!oid || !cJSON_IsNumber(size) || !(size->valuedouble >= 0 && size->valuedouble < 0x1p53))
        return false;
    o->size = (uint64_t)size->valuedouble;
    o->tag = rfi_tag_hash(oid);
    return true;
}

static rf_status refuse_tree(rf_error *error)
{
    return rf_error_set(error, RF_ERR_FILE, "the answer is not a listing of files; is the endpoint that of a hub?");
}

/* A key begins with all of `url` from the owner to `wanted`, the start of the paths that are asked for. */
static rf_status add_entry(listing *l, const cJSON *entry, const char *url, const char *wanted, bool with_folders,
                           rf_error *error)
{
    const char *owner = url + strlen(START);
    const char *type = text_in(entry, "type");
    const char *path = text_in(entry, "path");

    if (!type || !path || !*path || !has_plain_parts(path))
        return refuse_tree(error);

    listed_object o = {.is_folder = strcmp(type, "file") != 0};
    if (!starts_with(path, wanted) || (o.is_folder && !with_folders))
        return RF_OK;
    if (!o.is_folder && !describe_file(&o, entry))
        return refuse_tree(error);
    if (asprintf(&o.key, "%.*s%s%s", (int)(wanted - owner), owner, path, o.is_folder ? "/" : "") < 0)
        return rfi_error_no_memory(error);
    if (rfi_bytes_append(&l->objects, &o, sizeof o))
        return RF_OK;
    free(o.key);
    return rfi_error_no_memory(error);
}

rf_status rfi_hub_parse_tree(listing *l, const char *json, const char *url, bool with_folders, rf_error *error)
{
    hub_name name;

    RETURN_ON_ERROR(rfi_hub_name_parse(&name, url, error));

    cJSON *entries = cJSON_Parse(json);
    rf_status status = cJSON_IsArray(entries) ? RF_OK : refuse_tree(error);
    for (const cJSON *entry = entries ? entries->child : NULL; entry && status == RF_OK; entry = entry->next)
        status = add_entry(l, entry, url, name.path, with_folders, error);
    cJSON_Delete(entries);
    return status;
}

/* Whether the parameters of a link, which end at `end`, have rel="next". */
static bool is_next(const char *parameters, const char *end)
{
    const char *relation = strcasestr(parameters, "rel=");

    if (!relation || relation > end)
        return false;
    relation += strlen("rel=");
    return strncasecmp(relation + (*relation == '"'), "next", strlen("next")) == 0;
}

/* The host and path are left aside: a mirror passes on the hub's own, and the token must stay with the endpoint. */
bool rfi_hub_next_query(const char *link, char **query)
{
    *query = NULL;
    for (const char *begin = link ? strchr(link, '<') : NULL; begin; begin = strchr(begin + 1, '<')) {
        const char *end = strchrnul(begin, '>');

        if (!is_next(end, strchrnul(end, '<')))
            continue;

        const char *mark = memchr(begin, '?', (size_t)(end - begin));
        if (mark)
            *query = strndup(mark + 1, (size_t)(end - mark - 1));
        return *query != NULL;
    }
    return true;
}
