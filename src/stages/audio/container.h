/*
 * Finds the audio in a file's bytes, and checks that all of it is there. The decoders forgive too much: they end a cut
 * file early, stop at whatever length a header gives, and pass over damage, all without an error.
 */
#ifndef RF_STAGES_AUDIO_CONTAINER_H
#define RF_STAGES_AUDIO_CONTAINER_H

#include <string.h>

#include <ringfeed.h>

typedef struct {
    const unsigned char *data;
    size_t size;
} byte_span;

/* What a decoder is shown: a header that has been put right and has no tags, and then a run of the file. */
typedef struct {
    const char *format; /* for messages */
    bool is_mp3;
    bool seeks_exactly;
    bool holds_integers;  /* so every value is finite */
    bool has_spare_frame; /* the header counts one too many, so that the decoder will look past the end */
    unsigned char header[256];
    size_t header_size;
    byte_span body;
} audio_stream;

/* Every failure in this header is RF_ERR_SAMPLE. */
rf_status rfi_audio_find_stream(byte_span file, audio_stream *stream, rf_error *error);

/* Each takes a file that begins as its format does, and a stream of zeros. */
rf_status rfi_wav_find_stream(byte_span file, audio_stream *stream, rf_error *error);
rf_status rfi_flac_find_stream(byte_span file, audio_stream *stream, rf_error *error);
rf_status rfi_ogg_find_stream(byte_span file, audio_stream *stream, rf_error *error);
rf_status rfi_mp3_find_stream(byte_span file, audio_stream *stream, rf_error *error);

bool rfi_mp3_begins(byte_span file);

/* Without the ID3v1, APE and Lyrics3 tags at its end. */
byte_span rfi_audio_trim_tags(byte_span span);

/* Whether what follows the audio is only tags and zeros. */
bool rfi_audio_is_trailer(byte_span span);

#define CUT_SHORT "; was the file cut short?"

static inline byte_span span_from(byte_span span, size_t offset)
{
    if (offset > span.size)
        offset = span.size;
    return (byte_span){span.data + offset, span.size - offset};
}

static inline bool span_has(byte_span span, size_t offset, const char *text)
{
    const byte_span rest = span_from(span, offset);

    return rest.size >= strlen(text) && memcmp(rest.data, text, strlen(text)) == 0;
}

static inline uint64_t read_big_endian(const unsigned char *at, size_t size)
{
    uint64_t value = 0;

    for (size_t i = 0; i < size; i++)
        value = value << 8 | at[i];
    return value;
}

static inline uint64_t read_little_endian(const unsigned char *at, size_t size)
{
    uint64_t value = 0;

    for (size_t i = size; i > 0; i--)
        value = value << 8 | at[i - 1];
    return value;
}

#endif
