/* UTF-16, as Windows tools write text, decoded into UTF-8. It is not compression, so a format asks for it by name. */
#include <stdlib.h>

#include "base/utf8.h"
#include "io/codec.h"

typedef struct {
    bool big_endian;
    unsigned char in[4], out[UTF8_MAX_SIZE]; /* of the character under way */
    unsigned in_size, out_next, out_size;
} utf16_decoder;

static void *create_little(const codec_limits *limits)
{
    (void)limits;
    return calloc(1, sizeof(utf16_decoder));
}

static void *create_big(const codec_limits *limits)
{
    utf16_decoder *d = create_little(limits);

    if (d)
        d->big_endian = true;
    return d;
}

static uint32_t unit_at(const utf16_decoder *d, unsigned at)
{
    return (uint32_t)d->in[at + !d->big_endian] << 8 | d->in[at + d->big_endian];
}

/* Takes a byte, and encodes the character if that completes it. False for half of a surrogate pair. */
static bool take(utf16_decoder *d, unsigned char byte)
{
    d->in[d->in_size++] = byte;
    if (d->in_size % 2 || (d->in_size == 2 && unit_at(d, 0) >> 10 == 0xD800 >> 10))
        return true;

    uint32_t code = unit_at(d, 0);
    if (d->in_size == 4 && unit_at(d, 2) >> 10 == 0xDC00 >> 10)
        code = utf16_join(code, unit_at(d, 2));
    d->in_size = d->out_next = 0;
    d->out_size = (unsigned)utf8_encode(code, d->out);
    return d->out_size > 0;
}

static rf_status decode(void *decoder, codec_flow *flow, rf_error *error)
{
    utf16_decoder *d = decoder;

    while (flow->out < flow->out_end) {
        if (d->out_next < d->out_size)
            *flow->out++ = d->out[d->out_next++];
        else if (flow->in == flow->in_end)
            break;
        else if (!take(d, *flow->in++))
            return rf_error_set(error, RF_ERR_FORMAT, "the UTF-16 text is damaged: half of a surrogate pair");
    }
    flow->may_end = d->in_size == 0 && d->out_next == d->out_size;
    return RF_OK;
}

static void reset(void *decoder)
{
    utf16_decoder *d = decoder;

    *d = (utf16_decoder){.big_endian = d->big_endian};
}

const codec rfi_codec_utf16le = {
    .name = "UTF-16LE", .create = create_little, .decode = decode, .reset = reset, .destroy = free};
const codec rfi_codec_utf16be = {
    .name = "UTF-16BE", .create = create_big, .decode = decode, .reset = reset, .destroy = free};
