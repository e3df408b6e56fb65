/* A growable run of bytes in private memory. All zero is empty. */
#ifndef RF_BASE_BYTES_H
#define RF_BASE_BYTES_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    unsigned char *data;
    size_t size, capacity;
} bytes;

/* These return false when memory runs out, and leave the bytes as they were. */
bool rfi_bytes_reserve(bytes *b, size_t capacity);
bool rfi_bytes_append(bytes *b, const void *data, size_t size);
bool rfi_bytes_assign(bytes *b, const void *data, size_t size);

void rfi_bytes_free(bytes *b);

#endif
