#include "base/bytes.h"

#include <stdlib.h>
#include <string.h>

#include "base/number.h"

bool rfi_bytes_reserve(bytes *b, size_t capacity)
{
    if (b->data && capacity <= b->capacity)
        return true;
    if (capacity > PTRDIFF_MAX)
        return false;
    capacity = max_u64(max_u64(capacity, 2 * b->capacity), CACHE_LINE);

    unsigned char *data = realloc(b->data, capacity);
    if (!data)
        return false;
    b->data = data;
    b->capacity = capacity;
    return true;
}

static bool put(bytes *b, size_t offset, const void *data, size_t size)
{
    if (size > PTRDIFF_MAX || !rfi_bytes_reserve(b, offset + size))
        return false;
    if (size)
        memcpy(b->data + offset, data, size);
    b->size = offset + size;
    return true;
}

bool rfi_bytes_append(bytes *b, const void *data, size_t size)
{
    return put(b, b->size, data, size);
}

bool rfi_bytes_assign(bytes *b, const void *data, size_t size)
{
    return put(b, 0, data, size);
}

void rfi_bytes_free(bytes *b)
{
    free(b->data);
    *b = (bytes){0};
}
