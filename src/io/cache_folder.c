#include "io/cache_folder.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/descriptor.h"
#include "base/hash.h"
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

uint64_t rfi_machine_id(void)
{
    char text[64];
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    const ssize_t size = fd < 0 ? 0 : read(fd, text, sizeof text);

    descriptor_close(&fd);
    return size > 0 ? XXH3_64bits(text, (size_t)size) : 0;
}
