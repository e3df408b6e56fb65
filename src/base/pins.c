#include "base/pins.h"

#include <string.h>

_Thread_local bytes *rfi_pins;

const char *rfi_pins_find(const char *branch)
{
    if (!rfi_pins || rfi_pins->size == 0)
        return NULL;

    const char *name = (const char *)rfi_pins->data;
    const char *end = name + rfi_pins->size;
    while (name < end) {
        const char *name_end = memchr(name, '\0', (size_t)(end - name));
        const char *commit_end = name_end ? memchr(name_end + 1, '\0', (size_t)(end - name_end - 1)) : NULL;

        if (!commit_end)
            break;
        if (strcmp(name, branch) == 0)
            return name_end + 1;
        name = commit_end + 1;
    }
    return NULL;
}

bool rfi_pins_add(const char *branch, const char *commit)
{
    if (!rfi_pins)
        return true;
    return rfi_bytes_append(rfi_pins, branch, strlen(branch) + 1) &&
           rfi_bytes_append(rfi_pins, commit, strlen(commit) + 1);
}
