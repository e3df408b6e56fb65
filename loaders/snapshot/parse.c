/* Reading a manifest. cJSON parses each value and each entry of the long lists by itself, so no tree of all is built.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "manifest.h"

#define MOST_MANIFEST_BYTES (2048 * MIB)

typedef struct {
    manifest *m;
    const char *start, *at, *end;
    cJSON *head;       /* all but the long lists */
    const char *fault; /* what was expected at `at` */
} parser;

static const char no_memory[] = "";

/* Null, and a missing value, are RF_UNKNOWN. */
static bool to_count(const cJSON *value, uint64_t *count)
{
    const char *text = cJSON_GetStringValue(value);

    *count = RF_UNKNOWN;
    if (text && *text && !text[strspn(text, "0123456789")])
        *count = strtoull(text, NULL, 10);
    else if (cJSON_IsNumber(value) && value->valuedouble >= 0 && value->valuedouble <= (double)MOST_EXACT_NUMBER &&
             value->valuedouble == floor(value->valuedouble))
        *count = (uint64_t)value->valuedouble;
    return *count != RF_UNKNOWN || !value || cJSON_IsNull(value);
}

static bool to_hash(const cJSON *value, uint64_t *words, size_t count)
{
    const char *text = cJSON_GetStringValue(value);

    if (!text || strlen(text) != 16 * count || text[strspn(text, "0123456789abcdef")])
        return false;
    for (size_t i = 0; i < 16 * count; i++)
        words[i / 16] = words[i / 16] << 4 | (uint64_t)((text[i] & 15) + 9 * (text[i] > '9'));
    return true;
}

static bool to_codec(const cJSON *value, const codec **found)
{
    for (size_t i = 0; cJSON_IsString(value) && rfi_codecs[i]; i++)
        if (strcmp(rfi_codecs[i]->name, value->valuestring) == 0)
            *found = rfi_codecs[i];
    return !value || *found;
}

bool rfi_manifest_climbs(const char *name)
{
    for (const char *at = name; (at = strstr(at, "..")); at++)
        if ((at == name || at[-1] == '/') && (!at[2] || at[2] == '/'))
            return true;
    return false;
}

/* Neither absolute nor a URL. */
static bool is_relative(const char *name)
{
    return *name && *name != '/' && !strstr(name, "//");
}

static bool stays_inside(const char *name)
{
    return is_relative(name) && !rfi_manifest_climbs(name);
}

/* This and the next two return NULL, or what they expected. */
static const char *take_file(manifest *m, const cJSON *entry)
{
    const char *name = cJSON_GetStringValue(json_member(entry, "name"));
    const cJSON *stamp = json_member(entry, "stamp");
    listed_file f = {0};

    if (!name || !to_count(json_member(entry, "size"), &f.digest.size) || f.digest.size > MOST_EXACT_NUMBER ||
        !to_count(json_member(entry, "records"), &f.records) ||
        !to_codec(json_member(entry, "compression"), &f.codec) ||
        !to_hash(json_member(entry, "xxh128"), f.digest.hash, 2) ||
        !to_hash(json_member(entry, "probe"), &f.digest.probe, 1) || (stamp && !to_hash(stamp, &f.digest.stamp, 1)))
        return "a file's name, size and hashes";
    if (!stays_inside(name))
        return "a relative name that stays inside the folder";
    return rfi_manifest_add_file(m, name, f) ? NULL : no_memory;
}

static const char *take_part(manifest *m, const cJSON *entry)
{
    listed_part part;

    if (!cJSON_IsArray(entry) || cJSON_GetArraySize(entry) != 4 || !to_count(entry->child, &part.file) ||
        !to_count(cJSON_GetArrayItem(entry, 1), &part.begin) || !to_count(cJSON_GetArrayItem(entry, 2), &part.end) ||
        !to_count(cJSON_GetArrayItem(entry, 3), &part.records) || part.begin > part.end ||
        part.records > MOST_EXACT_NUMBER)
        return "a part's file, beginning, end and records";
    return rfi_bytes_append(&m->parts, &part, sizeof part) ? NULL : no_memory;
}

static const char *take_staged(manifest *m, const cJSON *entry)
{
    uint64_t count;

    if (!to_count(entry, &count) || count > MOST_EXACT_NUMBER)
        return "a count";
    return rfi_bytes_append(&m->staged, &count, sizeof count) ? NULL : no_memory;
}

static void skip_spaces(parser *p)
{
    while (p->at < p->end && *p->at && strchr(" \t\r\n", *p->at))
        p->at++;
}

static bool take_sign(parser *p, char sign)
{
    skip_spaces(p);
    if (p->fault || p->at == p->end || *p->at != sign)
        return false;
    p->at++;
    return true;
}

static void expect(parser *p, char sign)
{
    if (!take_sign(p, sign) && !p->fault)
        p->fault = "JSON";
}

static cJSON *parse_value(parser *p)
{
    cJSON *value = p->fault ? NULL : cJSON_ParseWithLengthOpts(p->at, (size_t)(p->end - p->at), &p->at, false);

    if (!value && !p->fault)
        p->fault = "JSON";
    return value;
}

static void parse_list(parser *p, const char *(*take)(manifest *m, const cJSON *entry))
{
    expect(p, '[');
    if (take_sign(p, ']'))
        return;
    do {
        skip_spaces(p);

        const char *begin = p->at;
        cJSON *entry = parse_value(p);
        if (entry && (p->fault = take(p->m, entry)))
            p->at = begin;
        cJSON_Delete(entry);
    } while (take_sign(p, ','));
    expect(p, ']');
}

static void parse_member(parser *p, const char *key)
{
    cJSON *value;

    expect(p, ':');
    if (strcmp(key, "files") == 0) {
        parse_list(p, take_file);
    } else if (strcmp(key, "parts") == 0) {
        parse_list(p, take_part);
    } else if (strcmp(key, "packed_rows") == 0) {
        parse_list(p, take_staged);
    } else if ((value = parse_value(p)) && !cJSON_AddItemToObject(p->head, key, value)) {
        cJSON_Delete(value);
        p->fault = no_memory;
    }
}

static void parse_object(parser *p)
{
    expect(p, '{');
    do {
        cJSON *key = parse_value(p);
        if (key && cJSON_IsString(key))
            parse_member(p, key->valuestring);
        else if (key)
            p->fault = "JSON";
        cJSON_Delete(key);
    } while (take_sign(p, ','));
    expect(p, '}');
    skip_spaces(p);
    if (!p->fault && p->at < p->end)
        p->fault = "the end";
}

static bool has_valid_lists(const manifest *m)
{
    const listed_part *parts = (const listed_part *)m->parts.data;

    for (size_t i = 0; i < m->parts.size / sizeof *parts; i++)
        if (parts[i].file != RF_UNKNOWN && parts[i].file >= manifest_file_count(m))
            return false;
    for (const cJSON *path = m->paths->child; path; path = path->next)
        if (!cJSON_IsString(path) || !stays_inside(path->valuestring))
            return false;
    return manifest_file_count(m) > 0 && m->paths->child;
}

static rf_status take_head(manifest *m, cJSON *head, rf_error *error)
{
    const char *name = cJSON_GetStringValue(json_member(head, "format"));
    const char *base = cJSON_GetStringValue(json_member(head, "base"));
    const char *hub = cJSON_GetStringValue(json_member(head, "hub"));
    const char *fingerprint = cJSON_GetStringValue(json_member(head, "fingerprint"));

    m->options = cJSON_DetachItemFromObjectCaseSensitive(head, "options");
    m->paths = cJSON_DetachItemFromObjectCaseSensitive(head, "paths");
    if (cJSON_IsObject(json_member(head, "inferred")))
        m->inferred = cJSON_DetachItemFromObjectCaseSensitive(head, "inferred");
    if (name && (!(m->format = rfi_format_called(name, NULL)) || m->format == &rfi_format_manifest))
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "this release cannot read the format \"%s\"", name);
    if (!name || !base || !is_relative(base) || !fingerprint || !cJSON_IsObject(m->options) ||
        !cJSON_IsArray(m->paths) || !to_count(json_member(head, "records"), &m->records) || !has_valid_lists(m))
        return rf_error_set(error, RF_ERR_FORMAT,
                            "the manifest lacks a member, or has one that is not valid; take a new snapshot");
    if (strcmp(fingerprint, rfi_manifest_fingerprint(m).text) != 0)
        return rf_error_set(error, RF_ERR_FORMAT,
                            "the manifest does not match its own fingerprint; it cannot be edited, so take a new "
                            "snapshot");
    if (hub && rfi_name_is_hub(hub)) {
        m->hub = strdup(hub);
        if (!m->hub)
            return rfi_error_no_memory(error);
    }
    return (m->base = strdup(base)) ? RF_OK : rfi_error_no_memory(error);
}

static rf_status parse(manifest *m, const bytes *text, rf_error *error)
{
    const char *start = (const char *)text->data;
    parser p = {.m = m, .start = start, .at = start, .end = start + text->size, .head = cJSON_CreateObject()};
    rf_status status;

    p.fault = p.head ? NULL : no_memory;
    parse_object(&p);

    /* A later version may differ in anything that follows. */
    const cJSON *version = json_member(p.head, MANIFEST_KEY);
    if (cJSON_IsNumber(version) && version->valuedouble != MANIFEST_VERSION)
        status = rf_error_set(error, RF_ERR_UNSUPPORTED,
                              "the manifest is of version %g, and this release reads version %d; upgrade ringfeed",
                              version->valuedouble, MANIFEST_VERSION);
    else if (p.fault == no_memory)
        status = rfi_error_no_memory(error);
    else if (!cJSON_IsNumber(version))
        status = rf_error_set(error, RF_ERR_FORMAT, "it is not a manifest that `ringfeed snapshot` wrote");
    else if (p.fault)
        status = rf_error_set(error, RF_ERR_FORMAT, "the manifest is damaged or cut short: expected %s at byte %td",
                              p.fault, p.at - p.start);
    else
        status = take_head(m, p.head, error);
    cJSON_Delete(p.head);
    return status;
}

static rf_status load(const content *c, bytes *text, rf_error *error)
{
    const uint64_t size = content_size(c), step = size == RF_UNKNOWN ? MIB : size + 1;
    input in = input_of(c);
    rf_status status = RF_OK;

    for (size_t got = 0; status == RF_OK; text->size += got) {
        got = 0;
        if (text->size + step > MOST_MANIFEST_BYTES)
            status = rf_error_set(error, RF_ERR_FORMAT, "%s: a manifest has at most 2 GiB; pack the files into fewer",
                                  c->file->name);
        else if (!rfi_bytes_reserve(text, text->size + step))
            status = rfi_error_no_memory(error);
        else
            status = rfi_input_read(&in, text->data + text->size, step, &got, error);
    }
    rfi_input_close(&in);
    return status == RF_END ? RF_OK : status;
}

rf_status rfi_manifest_read(manifest *m, const content *c, rf_error *error)
{
    bytes text = {0};
    rf_status status = load(c, &text, error);

    if (status == RF_OK && (status = parse(m, &text, error)) != RF_OK)
        rfi_error_prefix(error, "%s", c->file->name);
    rfi_bytes_free(&text);
    return status;
}
