/* Where a manifest lies, and the names that it gives its files: relative to the deepest folder that holds them all. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/utf8.h"
#include "io/remote/remote.h"
#include "tasks/snapshot.h"

static bool append_text(bytes *out, const char *text, size_t size)
{
    if (!rfi_bytes_reserve(out, out->size + size + 1) || !rfi_bytes_append(out, text, size))
        return false;
    out->data[out->size] = '\0';
    return true;
}

/* Links stay as they are, since the names are the user's. But ".." leads from where a link goes. */
static bool append_piece(bytes *out, const char *piece, size_t size)
{
    if (size == 0 || (size == 1 && *piece == '.'))
        return true;
    if (!append_text(out, "/", 1) || !append_text(out, piece, size))
        return false;
    if (size != 2 || memcmp(piece, "..", 2) != 0)
        return true;

    char *real = realpath((const char *)out->data, NULL);
    out->size = 0;

    const bool good = real && append_text(out, real, real[1] ? strlen(real) : 0);
    free(real);
    return good;
}

static bool spell_url(bytes *out, const char *url)
{
    const bool escaped = rfi_name_is_web(url);
    bool good = true;

    for (const char *at = url; good && *at; at++) {
        char c = *at;
        if (escaped && c == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])) {
            c = (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        }
        good = (c == '/' && !at[1]) || append_text(out, &c, 1);
    }
    return good;
}

/* A name in full, with no secret and no slash at its end. `here` is the working folder. */
static rf_status spell_out(bytes *out, const char *name, const char *here, rf_error *error)
{
    const bool url = rfi_name_is_url(name);
    bool good;

    out->size = 0;
    if (url)
        good = spell_url(out, rfi_name_shown(name).text);
    else
        good = append_text(out, here, *name == '/' || !here[1] ? 0 : strlen(here));
    for (const char *at = name; good && !url && *at; at += *at == '/') {
        good = append_piece(out, at, strcspn(at, "/"));
        at += strcspn(at, "/");
    }
    return good ? RF_OK : rfi_error_errno(error, RF_ERR_FILE, "%s", rfi_name_shown(name).text);
}

typedef struct {
    const tally *tally;
    const char *const *paths;
    size_t path_count; /* 0 where they mean nothing once the files are found */
    char *here;
    bytes folder; /* with a slash at its end */
    bytes name;
} placer;

/* The files, and then the paths. */
static rf_status spell_entry(placer *p, size_t index, rf_error *error)
{
    const size_t files = p->tally->file_count;

    return spell_out(&p->name, index < files ? p->tally->contents[index].file->name : p->paths[index - files], p->here,
                     error);
}

static rf_status find_folder(placer *p, rf_error *error)
{
    for (size_t i = 0; i < p->tally->file_count + p->path_count; i++) {
        const rf_status status = spell_entry(p, i, error);
        size_t same = 0;

        if (status != RF_OK)
            return status;
        if ((i >= p->tally->file_count && !append_text(&p->name, "/", 1)) ||
            (i == 0 && !append_text(&p->folder, (const char *)p->name.data, p->name.size)))
            return rfi_error_no_memory(error);
        while (same < p->folder.size && p->folder.data[same] == p->name.data[same])
            same++;
        while (same > 0 && p->folder.data[same - 1] != '/')
            same--;
        p->folder.data[p->folder.size = same] = '\0';
        if (same == 0 || (same >= 3 && memcmp(p->folder.data + same - 3, "://", 3) == 0))
            return rf_error_set(error, RF_ERR_ARGUMENT,
                                "%s does not lie with the other files, and a manifest lists those of one place",
                                (const char *)p->name.data);
    }
    return RF_OK;
}

/* The names keep a partition folder that all the files share, since it gives a column. */
static rf_status keep_partitions(placer *p, rf_error *error)
{
    size_t levels = p->tally->partition_levels;

    if (levels == 0)
        return RF_OK;
    RETURN_ON_ERROR(spell_entry(p, 0, error));

    size_t size = p->name.size;
    while (size > 0 && levels > 0)
        levels -= p->name.data[--size] == '/';
    if (size + 1 < p->folder.size) {
        p->folder.size = size + 1;
        p->folder.data[p->folder.size] = '\0';
    }
    return RF_OK;
}

static rf_status check_name(const char *name, const char *in_full, rf_error *error)
{
    const size_t size = strlen(name);

    for (size_t at = 0, step; at < size; at += step)
        if (!(step = utf8_character_size((const unsigned char *)name + at, size - at)))
            return rf_error_set(error, RF_ERR_UNSUPPORTED, "%s: a manifest is JSON, so rename this to UTF-8", in_full);
    if (*name == '/' || strstr(name, "//") || rfi_manifest_climbs(name))
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "%s: a name in a manifest cannot hold \"//\" or \"..\"",
                            in_full);
    return RF_OK;
}

static rf_status add_entry(manifest *m, placer *p, size_t index, rf_error *error)
{
    rf_status status = spell_entry(p, index, error);
    const char *in_full = (const char *)p->name.data;
    const char *name = p->name.size > p->folder.size ? in_full + p->folder.size : ".";

    if (status != RF_OK || (status = check_name(name, in_full, error)) != RF_OK)
        return status;

    const bool added = index < p->tally->file_count
                           ? rfi_manifest_add_file(m, name, (listed_file){.codec = p->tally->contents[index].codec})
                           : cJSON_AddItemToArray(m->paths, cJSON_CreateString(name));
    return added ? RF_OK : rfi_error_no_memory(error);
}

/* Both are absolute, with no link in them. */
static char *way_between(const char *from, const char *to)
{
    bytes way = {0};
    bool good = true;

    for (size_t size; *from && *to; from += size, to += size) {
        size = strcspn(from + 1, "/") + 1;
        if (strncmp(from, to, size) != 0 || (to[size] && to[size] != '/'))
            break;
    }
    for (; *from; from++)
        if (*from == '/' && from[1])
            good = good && append_text(&way, "/..", 3);
    good = good && append_text(&way, to, strcmp(to, "/") == 0 ? 0 : strlen(to));

    char *result = good ? strdup(way.size ? (const char *)way.data + 1 : ".") : NULL;
    rfi_bytes_free(&way);
    return result;
}

static rf_status find_base(manifest *m, const char *folder, const char *target, rf_error *error)
{
    char *own = rfi_name_folder(target), *from = own ? realpath(own, NULL) : NULL;
    char *to = from && !rfi_name_is_url(folder) ? realpath(folder, NULL) : NULL;

    if (from && rfi_name_is_url(folder))
        m->base = strdup(".");
    else if (to)
        m->base = way_between(from, to);

    const rf_status status = m->base ? check_name(m->base + strspn(m->base, "./"), folder, error)
                                     : rfi_error_errno(error, RF_ERR_FILE, "%s", from ? folder : target);
    free(own);
    free(from);
    free(to);
    return status;
}

static rf_status choose_target(const placer *p, char **target, rf_error *error)
{
    const char *folder = (const char *)p->folder.data;
    const size_t here = strlen(p->here);

    if (rfi_name_is_url(*target ? *target : folder))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "%s: ringfeed does not write to a store; name a local file for the manifest, and upload "
                            "that to the folder of the data",
                            rfi_name_shown(*target ? *target : folder).text);
    if (p->folder.size > here && strncmp(folder, p->here, here) == 0 && folder[here] == '/')
        folder += here + 1;
    return *target || (*target = rfi_name_join(folder, MANIFEST_NAME)) ? RF_OK : rfi_error_no_memory(error);
}

rf_status rfi_manifest_place(manifest *m, const tally *t, const char *const *paths, size_t count, char **target,
                             rf_error *error)
{
    placer p = {.tally = t, .paths = paths, .path_count = t->format->find ? count : 0, .here = getcwd(NULL, 0)};

    if (!p.here)
        return rfi_error_errno(error, RF_ERR_FILE, "cannot tell the working folder");
    m->paths = cJSON_CreateStringArray((const char *[]){"."}, p.path_count == 0);

    rf_status status = m->paths ? find_folder(&p, error) : rfi_error_no_memory(error);
    if (status == RF_OK)
        status = keep_partitions(&p, error);
    for (size_t i = 0; status == RF_OK && i < t->file_count + p.path_count; i++)
        status = add_entry(m, &p, i, error);
    if (status == RF_OK && (status = choose_target(&p, target, error)) == RF_OK)
        status = find_base(m, (const char *)p.folder.data, *target, error);
    if (status == RF_OK)
        status = rfi_remote_pinned_url(t->contents[0].file, (const char *)p.folder.data, &m->hub, error);
    free(p.here);
    rfi_bytes_free(&p.folder);
    rfi_bytes_free(&p.name);
    return status;
}
