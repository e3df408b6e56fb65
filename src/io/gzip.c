/* gzip, as `gzip -d` reads it: any number of members, and perhaps zeros after the last. */
#define ZLIB_CONST

#include <limits.h>
#include <stdlib.h>
#include <zlib.h>

#include "base/error.h"
#include "base/number.h"
#include "io/codec.h"

enum { GZIP_WRAPPER = 16 };

typedef struct {
    z_stream stream;
    bool in_padding;
} gzip_decoder;

static bool recognise(const unsigned char magic[CODEC_MAGIC_SIZE])
{
    return magic[0] == 0x1F && magic[1] == 0x8B && magic[2] == Z_DEFLATED;
}

static void *create(const codec_limits *limits)
{
    gzip_decoder *d = calloc(1, sizeof *d);

    (void)limits;
    if (d && inflateInit2(&d->stream, MAX_WBITS + GZIP_WRAPPER) == Z_OK)
        return d;
    free(d);
    return NULL;
}

static rf_status skip_padding(gzip_decoder *d, codec_flow *flow, rf_error *error)
{
    d->in_padding = true;
    for (; flow->in < flow->in_end; flow->in++)
        if (*flow->in != 0)
            return rf_error_set(error, RF_ERR_FORMAT, "the gzip data is damaged: other bytes follow its end");
    return RF_OK;
}

static rf_status decode(void *decoder, codec_flow *flow, rf_error *error)
{
    gzip_decoder *d = decoder;
    z_stream *z = &d->stream;

    if (d->in_padding || (flow->may_end && flow->in < flow->in_end && *flow->in == 0))
        return skip_padding(d, flow, error);

    z->next_in = flow->in;
    z->avail_in = (uInt)min_u64((size_t)(flow->in_end - flow->in), UINT_MAX);
    z->next_out = flow->out;
    z->avail_out = (uInt)min_u64((size_t)(flow->out_end - flow->out), UINT_MAX);

    const int result = inflate(z, Z_NO_FLUSH);
    flow->in = z->next_in;
    flow->out = z->next_out;
    flow->may_end = result == Z_STREAM_END;
    if (result == Z_STREAM_END)
        inflateReset(z); /* inflate() stops after each member */
    else if (result == Z_MEM_ERROR)
        return rfi_error_no_memory(error);
    else if (result != Z_OK && result != Z_BUF_ERROR)
        return rf_error_set(error, RF_ERR_FORMAT, "the gzip data is damaged: %s", z->msg ? z->msg : zError(result));
    return RF_OK;
}

static void reset(void *decoder)
{
    gzip_decoder *d = decoder;

    inflateReset(&d->stream);
    d->in_padding = false;
}

static void destroy(void *decoder)
{
    gzip_decoder *d = decoder;

    inflateEnd(&d->stream);
    free(d);
}

const codec rfi_codec_gzip = {
    .name = "gzip", .recognise = recognise, .create = create, .decode = decode, .reset = reset, .destroy = destroy};
