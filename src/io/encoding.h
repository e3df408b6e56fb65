/* Text in another encoding, turned into UTF-8 by iconv. A format asks for it by setting a content's `encoding`. */
#ifndef RF_IO_ENCODING_H
#define RF_IO_ENCODING_H

#include "io/input.h"

/* Checks the value of a format's option `encoding`. */
rf_status rfi_encoding_check(const char *encoding, rf_error *error);

/* What input.c does for such a content. Closing takes the input back to its start. */
rf_status rfi_encoding_read(input *in, unsigned char *data, size_t size, size_t *got, rf_error *error);
void rfi_encoding_close(input *in);

#endif
