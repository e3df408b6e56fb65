#include "io/cache_folder.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/number.h"

bool rfi_cache_folder(char folder[PATH_MAX], const char *root, const char *below)
{
    static const struct {
        const char *variable, *within;
    } places[] = {{"RINGFEED_CACHE", ""}, {"XDG_CACHE_HOME", "/ringfeed"}, {"HOME", "/.cache/ringfeed"}};
    const char *within = "";

    for (size_t i = 0; (!root || !*root) && i < COUNT_OF(places); i++) {
        root = secure_getenv(places[i].variable);
        within = places[i].within;
    }
    if (!root || !*root || snprintf(folder, PATH_MAX, "%s%s/%s", root, within, below) >= PATH_MAX)
        return false;
    for (char *slash = folder; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(folder, 0700);
    }
    mkdir(folder, 0700);
    return true;
}
