/* Ogg (RFC 3533), with Vorbis or Opus in it. The decoder would pass over a page that is damaged or missing. */
#include "base/error.h"
#include "stages/audio/container.h"

enum { FLAGS_AT = 5, POSITION_AT = 6, SERIAL_AT = 14, SEQUENCE_AT = 18, CHECKSUM_AT = 22, SEGMENTS_AT = 26 };
enum { PAGE_HEADER = 27, LAST_PAGE = 4 };

typedef struct {
    uint32_t table[256]; /* for the checksum */
    uint64_t serial, sequence;
    int64_t position;
} page_walk;

static void fill_table(uint32_t *table)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t sum = byte << 24;

        for (int bit = 0; bit < 8; bit++)
            sum = (sum << 1) ^ (sum >> 31 ? 0x04C11DB7 : 0);
        table[byte] = sum;
    }
}

static bool checksum_holds(const page_walk *walk, byte_span page)
{
    uint32_t sum = 0;

    for (size_t i = 0; i < page.size; i++) {
        const bool is_the_sum = i >= CHECKSUM_AT && i < SEGMENTS_AT;

        sum = (sum << 8) ^ walk->table[(sum >> 24) ^ (is_the_sum ? 0 : page.data[i])];
    }
    return sum == read_little_endian(page.data + CHECKSUM_AT, 4);
}

/* 0 if the page is not all there. */
static size_t size_of_page(byte_span rest)
{
    if (rest.size < PAGE_HEADER || rest.size - PAGE_HEADER < rest.data[SEGMENTS_AT])
        return 0;

    size_t size = PAGE_HEADER;
    for (size_t i = 0; i < rest.data[SEGMENTS_AT]; i++)
        size += 1 + (size_t)rest.data[PAGE_HEADER + i];
    return size <= rest.size ? size : 0;
}

static rf_status refuse_several_streams(rf_error *error)
{
    return rf_error_set(error, RF_ERR_SAMPLE, "the Ogg file holds more than one stream; give each a file of its own");
}

static rf_status check_page(page_walk *walk, byte_span page, size_t offset, rf_error *error)
{
    const int64_t position = (int64_t)read_little_endian(page.data + POSITION_AT, 8);
    const bool has_position = position != -1;

    if (!span_has(page, 0, "OggS") || !checksum_holds(walk, page))
        return rf_error_set(error, RF_ERR_SAMPLE, "the Ogg page at byte %zu is damaged", offset);
    if (read_little_endian(page.data + SERIAL_AT, 4) != walk->serial)
        return refuse_several_streams(error);
    if (read_little_endian(page.data + SEQUENCE_AT, 4) != walk->sequence || (has_position && position < walk->position))
        return rf_error_set(error, RF_ERR_SAMPLE, "the Ogg page at byte %zu does not follow the one before", offset);
    walk->sequence++;
    if (has_position)
        walk->position = position;
    return RF_OK;
}

/* Gives the offset after the stream's last page. */
static rf_status check_pages(byte_span file, size_t *end, rf_error *error)
{
    page_walk walk = {0};
    bool is_last = false;

    fill_table(walk.table);
    for (*end = 0; !is_last;) {
        const byte_span rest = span_from(file, *end);
        const byte_span page = {rest.data, size_of_page(rest)};

        if (page.size == 0)
            return rf_error_set(error, RF_ERR_SAMPLE, "the Ogg file ends before its last page" CUT_SHORT);
        if (*end == 0) {
            walk.serial = read_little_endian(page.data + SERIAL_AT, 4);
            walk.sequence = read_little_endian(page.data + SEQUENCE_AT, 4);
        }
        RETURN_ON_ERROR(check_page(&walk, page, *end, error));
        is_last = page.data[FLAGS_AT] & LAST_PAGE;
        *end += page.size;
    }
    return RF_OK;
}

rf_status rfi_ogg_find_stream(byte_span file, audio_stream *stream, rf_error *error)
{
    size_t end;

    RETURN_ON_ERROR(check_pages(file, &end, error));
    if (span_has(file, end, "OggS"))
        return refuse_several_streams(error);

    const size_t first_packet = PAGE_HEADER + (size_t)file.data[SEGMENTS_AT];
    if (span_has(file, first_packet, "\001vorbis"))
        stream->format = "Vorbis";
    else if (span_has(file, first_packet, "OpusHead"))
        stream->format = "Opus";
    else
        return rf_error_set(error, RF_ERR_SAMPLE, "the Ogg file is neither Vorbis nor Opus; decode it in a transform");
    stream->body = (byte_span){file.data, end};
    return RF_OK;
}
