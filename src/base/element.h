/* One element of an array, of any dtype. */
#ifndef RF_BASE_ELEMENT_H
#define RF_BASE_ELEMENT_H

#include <ringfeed.h>

/* Fills `size` bytes with copies of an element of `width` bytes: 1, 2, 4 or 8. */
void rfi_element_fill(void *to, size_t size, const void *element, size_t width);

#endif
