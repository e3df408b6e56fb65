/* Making images and tar archives, with none of the code that reads them. */
#ifndef RF_TESTS_IMAGES_SAMPLES_H
#define RF_TESTS_IMAGES_SAMPLES_H

#include "loaders/fixtures.h"

/* The next of a seeded series, with both bounds included. */
unsigned draw(uint64_t *state, unsigned least, unsigned most);

blob noise(size_t size, uint64_t seed);
blob part_of(blob whole, size_t begin, size_t end);

/* A copy in which the byte at `offset` is `value`. */
blob with_byte(blob original, size_t offset, unsigned char value);

/* `pixels` is RGB, row after row. */
blob png_of(blob pixels, uint32_t width, uint32_t height);

/* A PNG of any colour type and depth, from rows as they are stored. `chunks` go before them. */
blob stored_png(blob stored, uint32_t width, uint32_t height, int colour_type, int depth, blob chunks);
blob png_chunk(const char *type, blob data);

/* One pixel, whose red is `number`. */
blob numbered_png(int number);

/* write_blob() that makes the folders on the way. */
const char *write_nested(const char *name, blob content);

/* A ustar header. The member's data has to follow, padded. */
blob tar_header(const char *name, char type, uint64_t size);

/* A copy of a header with `text` written at `offset`, and the checksum set anew. */
blob amended_header(blob header, size_t offset, blob text);

blob tar_entry(const char *name, char type, blob data);
blob tar_file(const char *name, const char *text);
blob tar_ended(blob members);

/* The samples from `first` on, each of N.cls and N.txt and so of 2048 bytes; and how `ringfeed cat` prints them. */
blob counting_members(int first, int count);
const char *counting_samples(int first, int count);

#endif
