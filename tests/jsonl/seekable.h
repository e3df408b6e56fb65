/* Writing zstd's seekable format, from its specification. */
#ifndef RF_TESTS_SEEKABLE_H
#define RF_TESTS_SEEKABLE_H

#include "loaders/fixtures.h"

/* Frames of `frame_size` bytes of content. With `checksums`, a skippable frame also comes before every third. */
blob seekable_zstd(blob plain, size_t frame_size, bool checksums);

#endif
