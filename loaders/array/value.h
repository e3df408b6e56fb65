/* A whole .npy file in memory as one value, such as a member of a tar archive. Errors do not name it. */
#ifndef RF_LOADERS_ARRAY_VALUE_H
#define RF_LOADERS_ARRAY_VALUE_H

#include "view.h"

typedef struct {
    rf_field field; /* its dtype, ndim and shape */
    row_layout layout;
    const unsigned char *items;
} npy_value;

/* It must be numbers or bools, of exactly the size that its header gives. */
rf_status rfi_npy_value(npy_value *value, const void *data, size_t size, rf_error *error);

/* Writes the numbers in C order and the machine's byte order. */
static inline void npy_value_copy(const npy_value *value, void *to)
{
    rfi_gather(to, &value->layout, &value->items, 1);
}

#endif
