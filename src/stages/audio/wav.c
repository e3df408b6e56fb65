/* WAV, with its big-endian and 64-bit forms. The decoder is shown only the format and the data. */
#include <inttypes.h>

#include "base/error.h"
#include "base/number.h"
#include "stages/audio/container.h"

enum { RIFF_HEADER = 12, CHUNK_HEADER = 8, LEAST_FORMAT = 16, EXTENSIBLE_FORMAT = 40, MOST_FORMAT = 200 };
enum { TAG_PCM = 1, TAG_FLOAT = 3, TAG_ALAW = 6, TAG_MULAW = 7, TAG_MP3 = 0x55, TAG_EXTENSIBLE = 0xFFFE };

typedef struct {
    bool big_endian;
    byte_span format;
    byte_span ds64; /* RF64's chunk of long sizes */
    byte_span data;
} wav_file;

static uint64_t read_number(const wav_file *wav, const unsigned char *at, size_t size)
{
    return wav->big_endian ? read_big_endian(at, size) : read_little_endian(at, size);
}

static bool begins_with_chunk(const wav_file *wav, byte_span span)
{
    if (span.size < CHUNK_HEADER || span_has(span, 0, "RIFF")) /* that would be a second file */
        return false;
    for (size_t i = 0; i < 4; i++)
        if (span.data[i] < ' ' || span.data[i] > '~')
            return false;
    return read_number(wav, span.data + 4, 4) <= span.size - CHUNK_HEADER;
}

/*
 * A program that writes to a pipe cannot go back to give the size. ffmpeg leaves 2^32 - 1, and sox, arecord and
 * GStreamer leave 2^31 or a little less.
 */
static bool is_placeholder(uint64_t size)
{
    return size == UINT64_MAX || (size >= 0xFFFF0000 && size <= UINT32_MAX) ||
           (size >= 0x7FFF0000 && size <= 0x80000000);
}

/* `rest` runs from the first byte of the data to the end of the file. */
static rf_status measure_data(wav_file *wav, byte_span rest, uint64_t size, rf_error *error)
{
    wav->data = rest;
    if (size == UINT32_MAX && wav->ds64.size >= 16)
        size = read_little_endian(wav->ds64.data + 8, 8);
    if (size > rest.size && is_placeholder(size))
        return RF_OK;
    if (size > rest.size)
        return rf_error_set(error, RF_ERR_SAMPLE,
                            "the WAV header promises %" PRIu64 " bytes of audio but %zu follow" CUT_SHORT, size,
                            rest.size);

    /* An odd size should be followed by a byte of padding, which some writers leave out. */
    const byte_span after = span_from(rest, size), after_padding = span_from(rest, size + size % 2);
    const bool chunk_follows = begins_with_chunk(wav, after) || begins_with_chunk(wav, after_padding);

    if (size == 0 && !chunk_follows) /* another placeholder */
        return RF_OK;
    if (!chunk_follows && after.size >= CHUNK_HEADER && !rfi_audio_is_trailer(after) &&
        !rfi_audio_is_trailer(after_padding))
        return rf_error_set(error, RF_ERR_SAMPLE,
                            "the WAV header promises %" PRIu64 " bytes of audio but %zu follow; was the file closed?",
                            size, rest.size);
    wav->data.size = size;
    return RF_OK;
}

static rf_status find_chunks(wav_file *wav, byte_span file, rf_error *error)
{
    byte_span rest = span_from(file, RIFF_HEADER);

    while (rest.size >= CHUNK_HEADER) {
        const uint64_t size = read_number(wav, rest.data + 4, 4);
        const byte_span contents = {rest.data + CHUNK_HEADER, min_u64(size, rest.size - CHUNK_HEADER)};

        if (span_has(rest, 0, "data"))
            return measure_data(wav, span_from(rest, CHUNK_HEADER), size, error);
        if (span_has(rest, 0, "fmt ") && !wav->format.data)
            wav->format = contents;
        if (span_has(rest, 0, "ds64"))
            wav->ds64 = contents;
        rest = span_from(rest, CHUNK_HEADER + size + size % 2);
    }
    return rf_error_set(error, RF_ERR_SAMPLE, "the WAV file has no chunk of data" CUT_SHORT);
}

static uint64_t format_tag(const wav_file *wav)
{
    const uint64_t tag = read_number(wav, wav->format.data, 2);

    if (tag == TAG_EXTENSIBLE && wav->format.size >= EXTENSIBLE_FORMAT)
        return read_number(wav, wav->format.data + 24, 4);
    return tag;
}

/* The header of uncompressed audio says everything twice, which shows when a number in it is wrong. */
static rf_status check_uncompressed(const wav_file *wav, rf_error *error)
{
    const uint64_t channels = read_number(wav, wav->format.data + 2, 2);
    const uint64_t rate = read_number(wav, wav->format.data + 4, 4);
    const uint64_t second_bytes = read_number(wav, wav->format.data + 8, 4);
    const uint64_t frame_bytes = read_number(wav, wav->format.data + 12, 2);
    const uint64_t bits = read_number(wav, wav->format.data + 14, 2);

    if (frame_bytes == channels * divide_up(bits, 8) && second_bytes == rate * frame_bytes)
        return RF_OK;
    return rf_error_set(error, RF_ERR_SAMPLE,
                        "the WAV header contradicts itself: %" PRIu64 " channels of %" PRIu64 " bits at %" PRIu64
                        " Hz are not %" PRIu64 " bytes a frame and %" PRIu64 " a second",
                        channels, bits, rate, frame_bytes, second_bytes);
}

static void put_bytes(audio_stream *stream, const void *data, size_t size)
{
    memcpy(stream->header + stream->header_size, data, size);
    stream->header_size += size;
}

static void put_chunk_header(audio_stream *stream, const wav_file *wav, const char *name, uint64_t size)
{
    put_bytes(stream, name, 4);
    for (unsigned i = 0; i < 4; i++) {
        const unsigned place = wav->big_endian ? 3 - i : i;

        stream->header[stream->header_size++] = (unsigned char)(size >> 8 * place);
    }
}

static void put_header(audio_stream *stream, const wav_file *wav)
{
    const size_t format_size = min_u64(wav->format.size, MOST_FORMAT) / 2 * 2;
    const size_t header_size = RIFF_HEADER + CHUNK_HEADER + format_size + CHUNK_HEADER;

    put_chunk_header(stream, wav, wav->big_endian ? "RIFX" : "RIFF", header_size + wav->data.size - CHUNK_HEADER);
    put_bytes(stream, "WAVE", 4);
    put_chunk_header(stream, wav, "fmt ", format_size);
    put_bytes(stream, wav->format.data, format_size);
    put_chunk_header(stream, wav, "data", wav->data.size);
}

rf_status rfi_wav_find_stream(byte_span file, audio_stream *stream, rf_error *error)
{
    wav_file wav = {.big_endian = span_has(file, 0, "RIFX")};

    RETURN_ON_ERROR(find_chunks(&wav, file, error));
    if (wav.format.size < LEAST_FORMAT)
        return rf_error_set(error, RF_ERR_SAMPLE, "the WAV file gives no format before its data");
    if (wav.data.size > UINT32_MAX - sizeof stream->header)
        return rf_error_set(error, RF_ERR_SAMPLE, "the WAV file has 4 GiB of audio or more; split it");

    const uint64_t tag = format_tag(&wav);
    if (tag == TAG_MP3)
        return rfi_mp3_find_stream(wav.data, stream, error);

    const bool is_uncompressed = tag == TAG_PCM || tag == TAG_FLOAT || tag == TAG_ALAW || tag == TAG_MULAW;
    if (is_uncompressed)
        RETURN_ON_ERROR(check_uncompressed(&wav, error));
    stream->format = "WAV";
    stream->seeks_exactly = is_uncompressed;
    stream->holds_integers = tag == TAG_PCM;
    stream->body = wav.data;
    put_header(stream, &wav);
    return RF_OK;
}
