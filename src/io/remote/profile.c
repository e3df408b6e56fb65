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

static bool heads_section(const char *line, const char *section)
{
    line += 1 + strspn(line + 1, BLANKS);
    for (; *section; section++) {
        if (*line != *section)
            return false;
        line += *section == ' ' ? strspn(line, BLANKS) : 1;
    }
    return line[strspn(line, BLANKS)] == ']';
}

static const char *next_line(const char *line)
{
    const char *newline = strchr(line, '\n');

    return newline ? newline + 1 : NULL;
}

static const char *find_section(const char *line, const char *section)
{
    if (line && strncmp(line, "\xEF\xBB\xBF", 3) == 0)
        line += 3;
    for (; line; line = next_line(line)) {
        line += strspn(line, BLANKS);
        if (*line == '[' && heads_section(line, section))
            return line;
    }
    return NULL;
}

bool rfi_profile_has(const char *text, const char *section)
{
    return find_section(text, section) != NULL;
}

char *rfi_profile_value(const char *text, const char *section, const char *key)
{
    const char *line = find_section(text, section);
    const size_t length = strlen(key);
    size_t level = SIZE_MAX;

    while (line && (line = next_line(line))) {
        const size_t indent = strspn(line, BLANKS);
        const char *at = line + indent;

        if (*at == '[')
            break;
        if (strchr("#;\n", *at) || indent > level)
            continue;
        level = indent;
        if (strncasecmp(at, key, length) != 0)
            continue;
        at += length + strspn(at + length, BLANKS);
        if (*at != '=' && *at != ':')
            continue;
        at += 1 + strspn(at + 1, BLANKS);

        /* No value that is wanted has a blank, so a comment may follow it. */
        const size_t size = strcspn(at, BLANKS "\n");
        return size ? strndup(at, size) : NULL;
    }
    return NULL;
}
