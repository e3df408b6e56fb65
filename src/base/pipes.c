#include "base/pipes.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "base/number.h"

static _Atomic uint64_t identities[256];

static uint64_t identity_of(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode) ? hash_pair(status.st_dev, status.st_ino) | 1 : 0;
}

unsigned rfi_pipes_enter(int fd)
{
    const uint64_t identity = identity_of(fd);

    for (unsigned i = 0; identity && i < COUNT_OF(identities); i++)
        if (atomic_compare_exchange_strong(&identities[i], &(uint64_t){0}, identity))
            return i + 1;
    return 0;
}

void rfi_pipes_leave(unsigned entry)
{
    if (entry)
        identities[entry - 1] = 0;
}

bool rfi_pipes_are_fed_by(int fd)
{
    const uint64_t identity = (fcntl(fd, F_GETFL) & O_ACCMODE) == O_WRONLY ? identity_of(fd) : 0;

    for (size_t i = 0; identity && i < COUNT_OF(identities); i++)
        if (identities[i] == identity)
            return true;
    return false;
}
