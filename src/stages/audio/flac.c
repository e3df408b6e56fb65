/* FLAC (RFC 9639). Its first and last blocks tell its true length and rate, which the header must agree with. */
#include <inttypes.h>

#include "base/error.h"
#include "stages/audio/container.h"

enum { METADATA_HEADER = 4, STREAMINFO_SIZE = 34, STREAMINFO_AT = 8, LAST_METADATA = 0x80 };

/* Within STREAMINFO: 64 bits that hold the rate, the channels, the depth and the length. */
enum { PACKED_AT = 10, LENGTH_BITS = 36, RATE_SHIFT = 44 };
#define LENGTH_MASK ((UINT64_C(1) << LENGTH_BITS) - 1)

enum { MOST_BLOCK_HEADER = 16, MOST_BLOCK_BYTES = 1 << 22 };

/* Few runs of bytes look like a block's header by chance, so this only bounds the work on a hostile file. */
enum { MOST_CANDIDATES = 8 };

/* What FLAC calls a frame. Here a frame is one value for each channel. */
typedef struct {
    bool counts_frames; /* `number` counts frames, not blocks */
    uint64_t number;
    uint64_t frames;
    uint64_t rate; /* 0: as STREAMINFO says */
} flac_block;

/* These two are of bytes that end with their own checksum. */
static bool crc8_holds(byte_span span)
{
    unsigned sum = 0;

    for (size_t i = 0; i < span.size; i++) {
        sum ^= span.data[i];
        for (int bit = 0; bit < 8; bit++)
            sum = (sum << 1) ^ (sum >> 7 ? 0x107 : 0);
    }
    return sum == 0;
}

/* With the polynomial x^16 + x^15 + x^2 + 1, the eight steps for a byte come down to two shifts and its parity. */
static bool crc16_holds(byte_span span)
{
    unsigned sum = 0;

    for (size_t i = 0; i < span.size; i++) {
        const unsigned byte = (sum >> 8) ^ span.data[i];

        sum = ((sum << 8) & 0xFFFF) ^ (byte << 2) ^ (byte << 1) ^ (unsigned)__builtin_parity(byte) * 0x8003;
    }
    return sum == 0;
}

static uint64_t take(const unsigned char **at, size_t size)
{
    *at += size;
    return read_big_endian(*at - size, size);
}

/* It is coded as UTF-8 is, in up to 7 bytes. */
static bool take_number(const unsigned char **at, uint64_t *number)
{
    const uint64_t first = take(at, 1);
    unsigned ones = 0;

    while (first & (0x80U >> ones))
        ones++;
    if (ones == 1 || ones == 8)
        return false;
    *number = first & (0x7FU >> ones);
    for (unsigned i = 1; i < ones; i++)
        *number = *number << 6 | (take(at, 1) & 0x3F);
    return true;
}

static uint64_t take_frames(const unsigned char **at, unsigned code)
{
    if (code == 1)
        return 192;
    if (code == 6 || code == 7)
        return take(at, code - 5) + 1;
    return (code < 6 ? UINT64_C(144) : UINT64_C(1)) << code;
}

static uint64_t take_rate(const unsigned char **at, unsigned code)
{
    static const uint32_t rates[] = {0, 88200, 176400, 192000, 8000, 16000, 22050, 24000, 32000, 44100, 48000, 96000};

    if (code < 12)
        return rates[code];
    if (code == 12)
        return take(at, 1) * 1000;
    return take(at, 2) * (code == 13 ? 1 : 10);
}

static bool read_block_header(byte_span span, flac_block *block)
{
    unsigned char header[MOST_BLOCK_HEADER] = {0};
    const unsigned char *at = header + 4;

    if (span.size < 2 || span.data[0] != 0xFF || (span.data[1] & 0xFE) != 0xF8)
        return false;
    memcpy(header, span.data, span.size < sizeof header ? span.size : sizeof header);

    const unsigned frames_code = header[2] >> 4, rate_code = header[2] & 0x0F;
    if (frames_code == 0 || rate_code == 15 || !take_number(&at, &block->number))
        return false;
    block->counts_frames = header[1] & 1;
    block->frames = take_frames(&at, frames_code);
    block->rate = take_rate(&at, rate_code);
    return crc8_holds((byte_span){header, (size_t)(at - header) + 1});
}

static uint64_t frames_through(const flac_block *first, const flac_block *last)
{
    const uint64_t unit = first->counts_frames ? 1 : first->frames;

    return (last->number - first->number) * unit + last->frames;
}

/* Looks for a whole block at the end, and gives the frames up to there, or 0. */
static uint64_t count_frames(byte_span body, const flac_block *first)
{
    unsigned candidates = 0;

    for (size_t back = 1; back <= body.size && back <= MOST_BLOCK_BYTES && candidates < MOST_CANDIDATES; back++) {
        const byte_span tail = span_from(body, body.size - back);
        flac_block last;

        if (tail.data[0] != 0xFF || !read_block_header(tail, &last))
            continue;
        if (last.rate != first->rate || last.counts_frames != first->counts_frames || last.number < first->number)
            continue;
        if (crc16_holds(tail))
            return frames_through(first, &last);
        candidates++;
    }
    return 0;
}

/*
 * Whether every block before the last is there, since libFLAC 1.4 puts silence in place of one that is not. Bytes that
 * only look like the next header do no harm, as each block is as long as the first. Where lengths vary it is not known.
 */
static bool has_every_block(byte_span body, const flac_block *first, uint64_t frames)
{
    const unsigned char *end = body.data + body.size;
    uint64_t found = 1;
    flac_block next;

    if (first->counts_frames)
        return true;
    for (const unsigned char *at = body.data; (at = memchr(at + 1, 0xFF, (size_t)(end - at - 1)));)
        if (read_block_header((byte_span){at, (size_t)(end - at)}, &next) && next.number == first->number + found)
            found++;
    return found * first->frames >= frames;
}

static rf_status skip_metadata(byte_span file, byte_span *body, rf_error *error)
{
    bool is_last = false;

    *body = span_from(file, strlen("fLaC"));
    while (!is_last) {
        if (body->size < METADATA_HEADER || read_big_endian(body->data + 1, 3) > body->size - METADATA_HEADER)
            return rf_error_set(error, RF_ERR_SAMPLE, "the FLAC file ends within its header" CUT_SHORT);
        is_last = body->data[0] & LAST_METADATA;
        *body = span_from(*body, METADATA_HEADER + read_big_endian(body->data + 1, 3));
    }
    if ((read_big_endian(file.data + 4, METADATA_HEADER) & 0x7FFFFFFF) != STREAMINFO_SIZE)
        return rf_error_set(error, RF_ERR_SAMPLE, "the FLAC header does not begin with STREAMINFO");
    return RF_OK;
}

/* An encoder that writes to a pipe leaves a length of 0 in the header. */
static rf_status check_blocks(audio_stream *stream, rf_error *error)
{
    unsigned char *packed_at = stream->header + STREAMINFO_AT + PACKED_AT;
    const uint64_t packed = read_big_endian(packed_at, 8);
    const uint64_t promised = packed & LENGTH_MASK, rate = packed >> RATE_SHIFT;
    flac_block first;

    if (!read_block_header(stream->body, &first))
        return rf_error_set(error, RF_ERR_SAMPLE, "no audio follows the FLAC header" CUT_SHORT);
    if (first.rate != 0 && first.rate != rate)
        return rf_error_set(error, RF_ERR_SAMPLE,
                            "the FLAC header says %" PRIu64 " Hz but the audio is at %" PRIu64 " Hz", rate, first.rate);

    /* Tags come second, since the last bytes of audio may look like one. */
    uint64_t frames = count_frames(stream->body, &first);
    if (frames == 0) {
        stream->body = rfi_audio_trim_tags(stream->body);
        frames = count_frames(stream->body, &first);
    }
    if (frames == 0 || frames >= LENGTH_MASK)
        return rf_error_set(error, RF_ERR_SAMPLE, "the FLAC file does not end with a whole block" CUT_SHORT);
    if (promised != 0 && promised != frames)
        return rf_error_set(error, RF_ERR_SAMPLE,
                            "the FLAC header promises %" PRIu64 " frames but %" PRIu64 " follow%s", promised, frames,
                            frames < promised ? CUT_SHORT : "");
    if (!has_every_block(stream->body, &first, frames))
        return rf_error_set(error, RF_ERR_SAMPLE, "a block of the FLAC file is missing or damaged");

    const uint64_t shown = (packed & ~LENGTH_MASK) | (frames + 1);
    for (unsigned i = 0; i < 8; i++)
        packed_at[7 - i] = (unsigned char)(shown >> 8 * i);
    stream->has_spare_frame = true;
    stream->seeks_exactly = first.number == 0;
    return RF_OK;
}

rf_status rfi_flac_find_stream(byte_span file, audio_stream *stream, rf_error *error)
{
    RETURN_ON_ERROR(skip_metadata(file, &stream->body, error));
    stream->format = "FLAC";
    stream->holds_integers = true;
    stream->header_size = STREAMINFO_AT + STREAMINFO_SIZE;
    memcpy(stream->header, file.data, stream->header_size);
    stream->header[4] = LAST_METADATA;
    return check_blocks(stream, error);
}
