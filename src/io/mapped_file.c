#include "io/mapped_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* A line of /proc/self/maps is "begin-end permissions offset device inode path", with the first numbers in hex. */
typedef struct {
    uint64_t begin, end, offset;
    const char *path; /* or NULL */
} map_entry;

static map_entry parse_entry(char *line)
{
    enum { PERMISSIONS_SIZE = sizeof " r--s" - 1 };
    map_entry entry = {0};
    char *rest = line;

    line[strcspn(line, "\n")] = '\0';
    entry.begin = strtoull(rest, &rest, 16);
    if (*rest != '-')
        return entry;
    entry.end = strtoull(rest + 1, &rest, 16);
    entry.offset = strtoull(rest + strnlen(rest, PERMISSIONS_SIZE), &rest, 16);
    entry.path = strchr(rest, '/');
    return entry;
}

/* A file that has been removed or replaced has " (deleted)" after its path, and so is not found. */
static bool find_regular_file(const char *path, file *f)
{
    struct stat status;

    return path && stat(path, &status) == 0 && S_ISREG(status.st_mode) && rfi_file_find(f, path, NULL) == RF_OK;
}

bool rfi_mapped_file_find(const void *address, file *f, uint64_t *offset)
{
    const uint64_t wanted = (uintptr_t)address;
    FILE *maps = fopen("/proc/self/maps", "re");
    map_entry entry = {0};
    char *line = NULL;
    size_t capacity = 0;
    bool found = false;

    if (!maps)
        return false;
    while (entry.end <= wanted && getline(&line, &capacity, maps) > 0)
        entry = parse_entry(line);
    if (entry.begin <= wanted && wanted < entry.end) {
        found = find_regular_file(entry.path, f);
        *offset = entry.offset + (wanted - entry.begin);
    }
    free(line);
    fclose(maps);
    return found;
}
