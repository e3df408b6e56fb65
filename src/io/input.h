/* A file's content, read in order and decompressed on the way. */
#ifndef RF_IO_INPUT_H
#define RF_IO_INPUT_H

#include "io/codec.h"
#include "io/file.h"

/* How to get at a file's content. */
typedef struct {
    const file *file;
    const codec *codec; /* NULL if the file is plain */
    codec_limits limits;
} content;

/* Tells the compression from the file's first bytes. */
rf_status rfi_content_identify(content *c, const file *f, const codec_limits *limits, rf_error *error);

/* Reads the first `size` bytes of the content, or all if there are fewer. */
rf_status rfi_content_peek(const content *c, void *data, size_t size, size_t *got, rf_error *error);

typedef struct {
    content content;
    handle handle;
    uint64_t position; /* in the content */
    bool failed;       /* a read has given an error, which names the file */

    /* For a compressed file. */
    void *decoder;
    unsigned char *packed;
    uint64_t packed_position;
    codec_flow flow;
} input;

/* It takes resources only when it reads, so opening cannot fail. */
static inline input input_of(const content *c)
{
    return (input){.content = *c, .handle = handle_of(c->file)};
}

/*
 * Reads `size` bytes, or fewer with RF_END. A compressed file that stops short is an error, never an end. `*got` counts
 * the bytes that came before an error too. After one, the input can only be closed.
 */
rf_status rfi_input_read(input *in, void *data, size_t size, size_t *got, rf_error *error);

/* Moves forward to `position`, or returns RF_END. In a compressed file it decodes all that lies between. */
rf_status rfi_input_skip_to(input *in, uint64_t position, rf_error *error);

/* rfi_input_read() into new memory, which the caller frees whatever the result. `size` is not 0. */
rf_status rfi_input_load(input *in, size_t size, mapping *m, size_t *got, rf_error *error);

void rfi_input_close(input *in);

#endif
