#include "support/watch.h"

#include <stdlib.h>
#include <sys/mman.h>

void *test_memory(size_t size)
{
    static struct block {
        struct block *previous;
        max_align_t data[];
    } * blocks;
    struct block *block = calloc(1, sizeof *block + size);

    require_msg(block, "out of memory");
    block->previous = blocks;
    blocks = block;
    return block->data;
}

void *shared_memory(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    require_msg(memory != MAP_FAILED, "cannot map %zu bytes", size);
    return memory;
}

void nap(uint64_t duration)
{
    const struct timespec time = clock_timespec(duration);

    nanosleep(&time, NULL);
}
