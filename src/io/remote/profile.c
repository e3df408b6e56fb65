#include "io/remote/profile.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/number.h"

#define MOST_BYTES (4 * MIB)
#define BLANKS " \t\r"
#define QUOTES "\"'"

rf_status rfi_small_file(const char *path, char **text, rf_error *error)
{
    FILE *stream = fopen(path, "re");
    bytes all = {0};
    char chunk[4096];
    bool ok = true;

    *text = NULL;
    if (!stream)
        return rfi_error_errno(error, RF_ERR_FILE, "%s", path);
    while (ok && !feof(stream) && !ferror(stream) && all.size <= MOST_BYTES)
        ok = rfi_bytes_append(&all, chunk, fread(chunk, 1, sizeof chunk, stream));

    rf_status status = RF_OK;
    if (ferror(stream))
        status = rfi_error_errno(error, RF_ERR_FILE, "%s", path);
    else if (all.size > MOST_BYTES)
        status = rf_error_set(error, RF_ERR_ARGUMENT, "%s: the file is too large to be one of keys", path);
    else if (!ok || !all.data || !(*text = strndup((const char *)all.data, all.size)))
        status = rfi_error_no_memory(error);
    fclose(stream);
    rfi_bytes_free(&all);
    return status;
}

static const char *next_line(const char *line)
{
    const char *newline = strchr(line, '\n');

    return newline ? newline + 1 : NULL;
}

static bool heads_section(const char *line, const char *section)
{
    line += 1 + strspn(line + 1, BLANKS);
    for (; *section; section++) {
        line += strspn(line, QUOTES);
        if (*line != *section && !(*line == '\t' && *section == ' '))
            return false;
        line += *section == ' ' ? strspn(line, BLANKS) : 1;
    }
    return line[strspn(line, BLANKS QUOTES)] == ']';
}

/* A walk through a file's headings and settings, by the rules of Python's configparser, which the AWS tools use. */
typedef struct {
    const char *rest;
    const char *start, *end; /* of the current one, with the lines that continue it */
} walk;

static walk walk_through(const char *text)
{
    if (text && strncmp(text, "\xEF\xBB\xBF", 3) == 0)
        text += 3;
    return (walk){.rest = text};
}

static bool is_comment_or_empty(const char *line)
{
    return strchr("#;\n", line[strspn(line, BLANKS)]) != NULL;
}

static bool advance(walk *w)
{
    while (w->rest && is_comment_or_empty(w->rest))
        w->rest = next_line(w->rest);
    if (!w->rest)
        return false;

    const size_t indent = strspn(w->rest, BLANKS);
    w->start = w->rest + indent;
    do {
        w->end = strchrnul(w->rest, '\n');
        w->rest = next_line(w->rest);
    } while (w->rest && *w->start != '[' && (is_comment_or_empty(w->rest) || strspn(w->rest, BLANKS) > indent));
    return true;
}

static bool is_heading(const walk *w, const char *section)
{
    if (*w->start != '[')
        return false;
    if (strcmp(section, "profile default") == 0 && heads_section(w->start, "default"))
        return true;
    return heads_section(w->start, section);
}

bool rfi_profile_has(const char *text, const char *section)
{
    for (walk w = walk_through(text); advance(&w);)
        if (is_heading(&w, section))
            return true;
    return false;
}

/* Moves the start past the key and its sign, if the setting is that key's. */
static bool skip_key(walk *w, const char *key)
{
    const size_t length = strlen(key);

    if (strncasecmp(w->start, key, length) != 0)
        return false;

    const char *sign = w->start + length + strspn(w->start + length, BLANKS);
    if (*sign != '=' && *sign != ':')
        return false;
    w->start = sign + 1;
    return true;
}

/* The last one counts, so that nothing is lost that was appended to a file. */
static walk find_setting(const char *text, const char *section, const char *key)
{
    walk found = {0};
    bool inside = !section;

    for (walk w = walk_through(text); advance(&w);) {
        if (*w.start == '[')
            inside = section && is_heading(&w, section);
        else if (inside && skip_key(&w, key))
            found = w;
    }
    return found;
}

char *rfi_profile_text(const char *text, const char *section, const char *key)
{
    walk found = find_setting(text, section, key);

    if (!found.start && section && rfi_profile_has(text, section))
        found = find_setting(text, "DEFAULT", key); /* every section inherits from it */
    if (!found.start)
        return NULL;

    char *value = malloc((size_t)(found.end - found.start) + 1);
    if (!value)
        return NULL;

    char *to = value;
    for (const char *line = found.start; line && line < found.end; line = next_line(line)) {
        if (line != found.start && is_comment_or_empty(line))
            continue;
        if (line != found.start)
            *to++ = '\n';
        line += strspn(line, BLANKS);
        to = mempcpy(to, line, strcspn(line, "\r\n"));
    }
    *to = '\0';
    return value;
}

char *rfi_profile_value(const char *text, const char *section, const char *key)
{
    char *whole = rfi_profile_text(text, section, key);

    if (!whole)
        return NULL;

    const char *word = whole + strspn(whole, "\n");
    const size_t size = strcspn(word, BLANKS "\n");
    char *value = size ? strndup(word, size) : NULL;
    free(whole);
    return value;
}
