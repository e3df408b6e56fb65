/* Tells a file's format, and passes over the tags that taggers put around any of them. */
#include "stages/audio/container.h"

enum { ID3V2_HEADER = 10, ID3V1_SIZE = 128, APE_FOOTER = 32, LYRICS_FOOTER = 15 };

static byte_span skip_id3v2(byte_span span)
{
    while (span.size >= ID3V2_HEADER && span_has(span, 0, "ID3")) {
        const bool has_footer = span.data[5] & 0x10;
        size_t size = 0;

        for (size_t i = 6; i < ID3V2_HEADER; i++)
            size = size << 7 | (span.data[i] & 0x7F);
        span = span_from(span, ID3V2_HEADER + size + (has_footer ? ID3V2_HEADER : 0));
    }
    return span;
}

static byte_span skip_zeros(byte_span span)
{
    size_t zeros = 0;

    while (zeros < span.size && span.data[zeros] == 0)
        zeros++;
    return span_from(span, zeros);
}

/* 0 if the span ends with no tag. */
static uint64_t size_of_last_tag(byte_span span)
{
    if (span.size >= APE_FOOTER && span_has(span, span.size - APE_FOOTER, "APETAGEX")) {
        const unsigned char *footer = span.data + span.size - APE_FOOTER;
        const bool has_header = footer[23] & 0x80;

        return read_little_endian(footer + 12, 4) + (has_header ? APE_FOOTER : 0);
    }
    if (span.size >= LYRICS_FOOTER && span_has(span, span.size - strlen("LYRICS200"), "LYRICS200")) {
        const unsigned char *digits = span.data + span.size - LYRICS_FOOTER;
        uint64_t size = 0;

        for (size_t i = 0; i < 6; i++)
            size = size * 10 + (digits[i] & 0x0F);
        return size + LYRICS_FOOTER;
    }
    if (span.size >= ID3V1_SIZE && span_has(span, span.size - ID3V1_SIZE, "TAG"))
        return ID3V1_SIZE;
    return 0;
}

byte_span rfi_audio_trim_tags(byte_span span)
{
    for (uint64_t size = size_of_last_tag(span); size > 0 && size <= span.size; size = size_of_last_tag(span))
        span.size -= size;
    return span;
}

bool rfi_audio_is_trailer(byte_span span)
{
    return skip_zeros(skip_id3v2(rfi_audio_trim_tags(span))).size == 0;
}

static bool is_wav(byte_span file)
{
    return (span_has(file, 0, "RIFF") || span_has(file, 0, "RIFX") || span_has(file, 0, "RF64")) &&
           span_has(file, 8, "WAVE");
}

rf_status rfi_audio_find_stream(byte_span file, audio_stream *stream, rf_error *error)
{
    *stream = (audio_stream){0};
    if (file.size == 0)
        return rf_error_set(error, RF_ERR_SAMPLE, "the file is empty");

    const byte_span rest = skip_zeros(skip_id3v2(file));
    if (is_wav(rest))
        return rfi_wav_find_stream(rest, stream, error);
    if (span_has(rest, 0, "fLaC"))
        return rfi_flac_find_stream(rest, stream, error);
    if (span_has(rest, 0, "OggS"))
        return rfi_ogg_find_stream(rest, stream, error);
    if (rfi_mp3_begins(rest))
        return rfi_mp3_find_stream(rest, stream, error);
    return rf_error_set(error, RF_ERR_SAMPLE,
                        "the %zu bytes are not WAV, FLAC, Ogg or MP3; decode other formats in a transform", file.size);
}
