#include "io/cache_folder.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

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

bool rfi_is_on_local_disk(int fd)
{
    static const uint32_t types[] = {
        0x0000EF53, /* ext4 */
        0x58465342, /* XFS */
        0x9123683E, /* Btrfs */
        0x2FC12FC1, /* ZFS */
        0xF2F52010, /* F2FS */
        0x01021994, /* tmpfs */
        0x794C7630, /* an overlay, whose upper layer is local */
    };
    struct statfs mount;

    if (fstatfs(fd, &mount) != 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if ((uint32_t)mount.f_type == types[i])
            return true;
    return false;
}
