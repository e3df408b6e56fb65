/* zstd: any number of frames. The library passes over skippable ones, so pzstd's and seekable files are covered. */
#include <endian.h>
#include <string.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/error.h"
#include "io/codec.h"

static bool recognise(const unsigned char magic[CODEC_MAGIC_SIZE])
{
    uint32_t number;

    memcpy(&number, magic, sizeof number);
    number = le32toh(number);
    return number == ZSTD_MAGICNUMBER || (number & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

static void *create(const codec_limits *limits)
{
    ZSTD_DCtx *context = ZSTD_createDCtx();

    if (context)
        ZSTD_DCtx_setParameter(context, ZSTD_d_windowLogMax, limits->zstd_window_log);
    return context;
}

static rf_status explain(size_t result, rf_error *error)
{
    switch (ZSTD_getErrorCode(result)) {
    case ZSTD_error_memory_allocation:
        return rfi_error_no_memory(error);
    case ZSTD_error_frameParameter_windowTooLarge:
        return rf_error_set(error, RF_ERR_FORMAT,
                            "a zstd frame needs a larger window than the limit, in each open shard; allow up to 2 GiB "
                            "with the option zstd_window_log=31");
    case ZSTD_error_dictionary_wrong:
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "a zstd frame needs a dictionary; decompress the file with `zstd -d -D DICTIONARY`");
    default:
        return rf_error_set(error, RF_ERR_FORMAT, "the zstd data is damaged: %s", ZSTD_getErrorName(result));
    }
}

static rf_status decode(void *decoder, codec_flow *flow, rf_error *error)
{
    ZSTD_inBuffer in = {.src = flow->in, .size = (size_t)(flow->in_end - flow->in)};
    ZSTD_outBuffer out = {.dst = flow->out, .size = (size_t)(flow->out_end - flow->out)};
    const size_t result = ZSTD_decompressStream(decoder, &out, &in);

    if (ZSTD_isError(result))
        return explain(result, error);
    flow->in += in.pos;
    flow->out += out.pos;
    flow->may_end = result == 0;
    return RF_OK;
}

static void reset(void *decoder)
{
    ZSTD_DCtx_reset(decoder, ZSTD_reset_session_only);
}

static void destroy(void *decoder)
{
    ZSTD_freeDCtx(decoder);
}

const codec rfi_codec_zstd = {
    .name = "zstd", .recognise = recognise, .create = create, .decode = decode, .reset = reset, .destroy = destroy};
