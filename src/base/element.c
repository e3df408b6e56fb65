#include "base/element.h"

#include <string.h>

void rfi_element_fill(void *to, size_t size, const void *element, size_t width)
{
    const unsigned char *bytes = element;
    unsigned char *next = to, pattern[32];

    if (memcmp(bytes, bytes + 1, width - 1) == 0) {
        memset(to, bytes[0], size);
        return;
    }
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = bytes[i & (width - 1)];
    for (; size >= sizeof pattern; size -= sizeof pattern, next += sizeof pattern)
        memcpy(next, pattern, sizeof pattern);
    memcpy(next, pattern, size);
}
