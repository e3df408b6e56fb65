/* A file's content, decompressed and turned into UTF-8 on the way. */
#ifndef RF_IO_INPUT_H
#define RF_IO_INPUT_H

#include "base/bytes.h"
#include "io/codec.h"
#include "io/frames.h"

/* How to get at a file's content. */
typedef struct {
    const file *file;
    const codec *codec;   /* NULL if the file is plain */
    const char *encoding; /* iconv's name for that of the text, which is then read as UTF-8; or NULL */
    codec_limits limits;
    frame_table *frames; /* of seekable zstd */
    bool complete;       /* `frames` has been looked for */
} content;

/* A content is made from its file and codec alone, with no reading. This finds its seek table, if it has one. */
rf_status rfi_content_complete(content *c, rf_error *error);

void rfi_content_free(content *c);

/* RF_UNKNOWN unless the content can be entered anywhere: that of seekable zstd, or a plain file but no pipe. */
static inline uint64_t content_size(const content *c)
{
    if (c->encoding)
        return RF_UNKNOWN;
    if (c->frames)
        return c->frames->at[c->frames->count].begin;
    return c->codec ? RF_UNKNOWN : c->file->size;
}

static inline bool content_is_seekable(const content *c)
{
    return content_size(c) != RF_UNKNOWN;
}

/* A frame of seekable zstd of up to this size is decoded whole for a read in it. */
#define LARGEST_HELD_FRAME (UINT64_C(16) << 20)

/* Whether a read at any place costs a small range of the file, as opposed to a long stream up to that place. */
static inline bool content_reads_by_range(const content *c)
{
    if (c->frames && content_size(c) / c->frames->count > LARGEST_HELD_FRAME)
        return false;
    return content_is_seekable(c);
}

/* Reads the first `size` bytes of the content, or all if there are fewer. */
rf_status rfi_content_peek(const content *c, void *data, size_t size, size_t *got, rf_error *error);

typedef struct {
    content content;
    handle handle;
    uint64_t position; /* in the content */
    bool failed;       /* a read has given an error, which names the file */

    /* For text with an `encoding`. */
    struct converter *converter;
    bool misencoded; /* the error is that the text is not in that encoding */

    /* For a compressed file. */
    void *decoder;
    bytes packed;
    uint64_t packed_position;
    codec_flow flow;

    /* For other zstd: a large piece that has been decoded for small reads, and why no more follows it. */
    bytes ahead;
    size_t ahead_next;
    rf_error stopped;

    /* For seekable zstd. */
    size_t frame;              /* the one that holds `position` */
    struct XXH64_state_s *sum; /* of its content so far */
    bytes held;                /* a whole frame, for rfi_input_read_at() */
    uint64_t held_begin;
    bool owns_frames;
} input;

/* It takes resources only when it reads, so opening cannot fail. */
static inline input input_of(const content *c)
{
    return (input){.content = *c, .handle = handle_of(c->file)};
}

/*
 * Reads `size` bytes, or fewer with RF_END. A compressed file that stops short is an error, never an end. `*got` counts
 * the bytes that came before an error too. After one, the input can only be closed or moved.
 */
rf_status rfi_input_read(input *in, void *data, size_t size, size_t *got, rf_error *error);

/*
 * How much to read next, for a reader that is free to choose. A small frame of seekable zstd that is read in one piece
 * is decoded in place, with no window to allocate, copy from, or keep in the cache beside those of other shards. Other
 * zstd is decoded in large pieces, and to take each whole saves a copy.
 */
size_t rfi_input_best_size(const input *in);

/*
 * Moves forward or back to `position`, or returns RF_END if the content stops before it. That costs nothing in a plain
 * file, up to a frame's decoding in seekable zstd, and in any other the decoding of all on the way.
 */
rf_status rfi_input_skip_to(input *in, uint64_t position, rf_error *error);

/*
 * Random access: reads exactly `size` bytes, and leaves `position` anywhere. A zstd frame of up to 16 MiB is decoded
 * whole, so that its checksum vouches for the bytes, and is kept for the next call. An error spoils no later call.
 */
rf_status rfi_input_read_at(input *in, uint64_t position, void *data, size_t size, rf_error *error);

void rfi_input_close(input *in);

#endif
