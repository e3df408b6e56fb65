/* MP3. It has no checksum, so all that can be checked is that its blocks follow one another to the end. */
#include <inttypes.h>

#include "base/error.h"
#include "stages/audio/container.h"

enum { BLOCK_HEADER = 4, MPEG_2_5 = 0, NO_MPEG = 1, MPEG_1 = 3, LAYER_3 = 1, MONO = 3 };
enum { XING_HAS_BLOCKS = 1, XING_HAS_BYTES = 2, XING_SIZE = 16 };

/* What MPEG calls a frame. Here a frame is one value for each channel. */
typedef struct {
    size_t size;
    unsigned rate;
    bool is_mono;
    size_t xing_at; /* where the first block of a file may have a summary in place of audio */
} mp3_block;

static bool read_block_header(byte_span span, mp3_block *block)
{
    static const unsigned mpeg_1_kilobits[16] = {0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320};
    static const unsigned mpeg_2_kilobits[16] = {0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160};
    static const unsigned mpeg_1_rates[4] = {44100, 48000, 32000};

    if (span.size < BLOCK_HEADER)
        return false;

    const uint64_t header = read_big_endian(span.data, BLOCK_HEADER);
    const unsigned version = header >> 19 & 3, layer = header >> 17 & 3, padding = header >> 9 & 1;
    const unsigned kilobits = (version == MPEG_1 ? mpeg_1_kilobits : mpeg_2_kilobits)[header >> 12 & 15];

    block->rate = mpeg_1_rates[header >> 10 & 3];
    block->is_mono = (header >> 6 & 3) == MONO;
    if (header >> 21 != 0x7FF || version == NO_MPEG || layer != LAYER_3 || kilobits == 0 || block->rate == 0)
        return false;
    if (version == MPEG_1) {
        block->size = 144000 * kilobits / block->rate + padding;
        block->xing_at = BLOCK_HEADER + (block->is_mono ? 17 : 32);
    } else {
        block->rate /= version == MPEG_2_5 ? 4 : 2;
        block->size = 72000 * kilobits / block->rate + padding;
        block->xing_at = BLOCK_HEADER + (block->is_mono ? 9 : 17);
    }
    return true;
}

bool rfi_mp3_begins(byte_span file)
{
    mp3_block block;

    return read_block_header(file, &block);
}

/* `blocks` includes the one with the summary, which some encoders count and most do not. */
static rf_status check_summary(byte_span body, const mp3_block *first, uint64_t blocks, rf_error *error)
{
    const byte_span xing = span_from(body, first->xing_at);

    if (xing.size < XING_SIZE || !(span_has(xing, 0, "Xing") || span_has(xing, 0, "Info")))
        return RF_OK;

    const uint64_t flags = read_big_endian(xing.data + 4, 4), promised = read_big_endian(xing.data + 8, 4);
    const bool has_all_bytes = (flags & XING_HAS_BYTES) && read_big_endian(xing.data + 12, 4) <= body.size;

    if (!(flags & XING_HAS_BLOCKS) || promised == 0 || promised == blocks - 1 || (promised == blocks && has_all_bytes))
        return RF_OK;
    return rf_error_set(error, RF_ERR_SAMPLE, "the MP3 header promises %" PRIu64 " blocks but %" PRIu64 " follow%s",
                        promised, blocks - 1, promised >= blocks ? CUT_SHORT : "; were several files joined?");
}

rf_status rfi_mp3_find_stream(byte_span file, audio_stream *stream, rf_error *error)
{
    mp3_block first, block;
    uint64_t blocks = 0;
    size_t end = 0;

    if (!read_block_header(file, &first))
        return rf_error_set(error, RF_ERR_SAMPLE, "the MP3 audio does not begin with a block");
    for (; read_block_header(span_from(file, end), &block); end += block.size, blocks++) {
        if (block.size > file.size - end)
            return rf_error_set(error, RF_ERR_SAMPLE, "the MP3 file ends within a block" CUT_SHORT);
        if (block.rate != first.rate || block.is_mono != first.is_mono)
            return rf_error_set(error, RF_ERR_SAMPLE, "the MP3 audio changes its rate or channels after %zu bytes",
                                end);
    }
    if (!rfi_audio_is_trailer(span_from(file, end)))
        return rf_error_set(error, RF_ERR_SAMPLE, "the MP3 audio is damaged after %zu of its %zu bytes", end,
                            file.size);
    stream->format = "MP3";
    stream->is_mp3 = true;
    stream->body = (byte_span){file.data, end};
    return check_summary(stream->body, &first, blocks, error);
}
