/*
 * Decoding with libsndfile. For MP3 this calls libsndfile's own decoder, libmpg123, directly. Through libsndfile it
 * would print its complaints, and a file with no length in its header would be cut at an estimate.
 */
#include "stages/audio/decoder.h"

#include "base/error.h"

#if RF_WITH_SNDFILE

#include <inttypes.h>
#include <mpg123.h>
#include <sndfile.h>

#include "base/library.h"
#include "base/number.h"

/* clang-format off */
#define SNDFILE_CALLS(X) X(sf_open_virtual) X(sf_close) X(sf_seek) X(sf_readf_float) X(sf_error) X(sf_error_number)
#define MPG123_CALLS(X)                                                                                             \
    X(mpg123_init) X(mpg123_new) X(mpg123_delete) X(mpg123_param) X(mpg123_replace_reader_handle)                   \
    X(mpg123_open_handle) X(mpg123_scan) X(mpg123_getformat) X(mpg123_length) X(mpg123_read) X(mpg123_strerror)
/* clang-format on */

static struct {
    SNDFILE_CALLS(LIBRARY_POINTER)
} sndfile;

static struct {
    MPG123_CALLS(LIBRARY_POINTER)
} mpg123;

static library libsndfile = {.files = (const char *const[]){"libsndfile.so.1", NULL},
                             .package = "libsndfile1",
                             .names = (const char *const[]){SNDFILE_CALLS(LIBRARY_NAME) NULL},
                             .functions = &sndfile};

static library libmpg123 = {.files = (const char *const[]){"libmpg123.so.0", NULL},
                            .package = "libmpg123-0",
                            .names = (const char *const[]){MPG123_CALLS(LIBRARY_NAME) NULL},
                            .functions = &mpg123};

rf_status rfi_audio_decoder_load(rf_error *error)
{
    RETURN_ON_ERROR(rfi_library_load(&libsndfile, error));
    RETURN_ON_ERROR(rfi_library_load(&libmpg123, error));
    mpg123.mpg123_init(); /* only releases before 1.27 need it */
    return RF_OK;
}

/* ---- The stream as a file -------------------------------------------------------------------------------------- */

static sf_count_t stream_size(void *context)
{
    const audio_decoder *d = context;

    return (sf_count_t)(d->stream.header_size + d->stream.body.size);
}

static sf_count_t stream_tell(void *context)
{
    const audio_decoder *d = context;

    return (sf_count_t)d->offset;
}

static sf_count_t stream_seek(sf_count_t offset, int whence, void *context)
{
    audio_decoder *d = context;
    sf_count_t base = 0, target;

    if (whence == SEEK_CUR)
        base = stream_tell(d);
    else if (whence == SEEK_END)
        base = stream_size(d);
    if (__builtin_add_overflow(base, offset, &target) || target < 0)
        return -1;
    d->offset = (uint64_t)target;
    return target;
}

/* Copies what `piece`, which lies at `start` in the stream, has of the next `size` bytes. */
static size_t read_piece(audio_decoder *d, byte_span piece, size_t start, unsigned char *to, size_t size)
{
    if (d->offset < start)
        return 0;

    const byte_span rest = span_from(piece, d->offset - start);
    const size_t count = min_u64(size, rest.size);
    memcpy(to, rest.data, count);
    d->offset += count;
    return count;
}

static sf_count_t stream_read(void *to, sf_count_t size, void *context)
{
    audio_decoder *d = context;
    const byte_span header = {d->stream.header, d->stream.header_size};

    if (size <= 0)
        return 0;

    size_t done = read_piece(d, header, 0, to, (size_t)size);
    done += read_piece(d, d->stream.body, header.size, (unsigned char *)to + done, (size_t)size - done);
    return (sf_count_t)done;
}

static ssize_t stream_read_for_mpg123(void *context, void *to, size_t size)
{
    return stream_read(to, (sf_count_t)size, context);
}

static off_t stream_seek_for_mpg123(void *context, off_t offset, int whence)
{
    return stream_seek(offset, whence, context);
}

/* ---- Decoding -------------------------------------------------------------------------------------------------- */

static rf_status refuse(const audio_decoder *d, const char *cause, rf_error *error)
{
    return rf_error_set(error, RF_ERR_SAMPLE, "the %s audio cannot be decoded at frame %" PRIu64 ": %s",
                        d->stream.format, d->position, cause);
}

static rf_status describe(audio_decoder *d, int64_t frames, long rate, int channels, rf_error *error)
{
    if (channels < 1 || channels > MOST_CHANNELS)
        return rf_error_set(error, RF_ERR_SAMPLE, "the %s file has %d channels, and the most is %d", d->stream.format,
                            channels, MOST_CHANNELS);
    if (rate < 1 || frames < 0 || frames > INT64_C(1) << 40)
        return rf_error_set(error, RF_ERR_SAMPLE, "the %s file has no usable length or rate", d->stream.format);
    d->frames = (uint64_t)frames;
    d->rate = (uint32_t)rate;
    d->channels = (uint32_t)channels;
    return RF_OK;
}

static rf_status open_with_sndfile(audio_decoder *d, rf_error *error)
{
    SF_VIRTUAL_IO io = {.get_filelen = stream_size, .seek = stream_seek, .read = stream_read, .tell = stream_tell};
    SF_INFO info = {0};

    d->sndfile = sndfile.sf_open_virtual(&io, SFM_READ, &info, d);
    if (d->sndfile)
        return describe(d, info.frames - d->stream.has_spare_frame, info.samplerate, info.channels, error);

    /* All threads share the code of a failed open, so it only gives the words and decides nothing. */
    const int code = sndfile.sf_error(NULL);
    return rf_error_set(error, RF_ERR_SAMPLE, "the %s header cannot be read: %s", d->stream.format,
                        code ? sndfile.sf_error_number(code) : "it is damaged");
}

static rf_status open_with_mpg123(audio_decoder *d, rf_error *error)
{
    const long flags = MPG123_QUIET | MPG123_FORCE_FLOAT | MPG123_GAPLESS | MPG123_NO_RESYNC;
    int channels, encoding;
    long rate;

    d->mpg123 = mpg123.mpg123_new(NULL, NULL);
    if (!d->mpg123)
        return rfi_error_no_memory(error);
    if (mpg123.mpg123_param(d->mpg123, MPG123_FLAGS, flags, 0) != MPG123_OK ||
        mpg123.mpg123_replace_reader_handle(d->mpg123, stream_read_for_mpg123, stream_seek_for_mpg123, NULL) ||
        mpg123.mpg123_open_handle(d->mpg123, d) != MPG123_OK || mpg123.mpg123_scan(d->mpg123) != MPG123_OK ||
        mpg123.mpg123_getformat(d->mpg123, &rate, &channels, &encoding) != MPG123_OK)
        return refuse(d, mpg123.mpg123_strerror(d->mpg123), error);
    if (encoding != MPG123_ENC_FLOAT_32)
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "this build of libmpg123 does not give float32");
    return describe(d, mpg123.mpg123_length(d->mpg123), rate, channels, error);
}

rf_status rfi_audio_decoder_open(audio_decoder *d, byte_span file, rf_error *error)
{
    *d = (audio_decoder){0};
    RETURN_ON_ERROR(rfi_audio_find_stream(file, &d->stream, error));
    return d->stream.is_mp3 ? open_with_mpg123(d, error) : open_with_sndfile(d, error);
}

void rfi_audio_decoder_close(audio_decoder *d)
{
    if (d->sndfile)
        sndfile.sf_close(d->sndfile);
    if (d->mpg123)
        mpg123.mpg123_delete(d->mpg123);
}

rf_status rfi_audio_decoder_seek(audio_decoder *d, uint64_t frame, rf_error *error)
{
    if (frame == d->position)
        return RF_OK;
    d->position = frame;
    if (sndfile.sf_seek(d->sndfile, (sf_count_t)frame, SEEK_SET) != (sf_count_t)frame || sndfile.sf_error(d->sndfile))
        return refuse(d, "it is damaged there", error);
    return RF_OK;
}

static rf_status read_with_sndfile(audio_decoder *d, float *to, size_t frames, rf_error *error)
{
    d->position += (uint64_t)sndfile.sf_readf_float(d->sndfile, to, (sf_count_t)frames);

    /* libFLAC gives silence for a block whose checksum fails, so the count alone does not tell. */
    const int code = sndfile.sf_error(d->sndfile);
    return code ? refuse(d, sndfile.sf_error_number(code), error) : RF_OK;
}

static rf_status read_with_mpg123(audio_decoder *d, float *to, size_t frames, rf_error *error)
{
    const size_t frame_bytes = d->channels * sizeof *to;
    size_t size = 0;
    const int code = mpg123.mpg123_read(d->mpg123, (unsigned char *)to, frames * frame_bytes, &size);

    d->position += size / frame_bytes;
    if (code != MPG123_OK && code != MPG123_DONE)
        return refuse(d, mpg123.mpg123_strerror(d->mpg123), error);
    return RF_OK;
}

static bool ends_here(audio_decoder *d)
{
    float spare[MOST_CHANNELS];

    return sndfile.sf_readf_float(d->sndfile, spare, 1) == 0 && !sndfile.sf_error(d->sndfile);
}

rf_status rfi_audio_decoder_read(audio_decoder *d, float *to, size_t frames, rf_error *error)
{
    const uint64_t end = d->position + frames;

    RETURN_ON_ERROR(d->mpg123 ? read_with_mpg123(d, to, frames, error) : read_with_sndfile(d, to, frames, error));
    if (d->position != end)
        return rf_error_set(error, RF_ERR_SAMPLE,
                            "the %s audio ends after %" PRIu64 " of its %" PRIu64 " frames" CUT_SHORT, d->stream.format,
                            d->position, d->frames);
    if (end == d->frames && d->stream.has_spare_frame && !ends_here(d))
        return refuse(d, "more follows its end; were several files joined?", error);
    return RF_OK;
}

#else

rf_status rfi_audio_decoder_load(rf_error *error)
{
    return rf_error_set(error, RF_ERR_UNSUPPORTED,
                        "this build of ringfeed cannot decode audio; install libsndfile1-dev and build it again");
}

rf_status rfi_audio_decoder_open(audio_decoder *d, byte_span file, rf_error *error)
{
    (void)d, (void)file;
    return rfi_audio_decoder_load(error);
}

void rfi_audio_decoder_close(audio_decoder *d)
{
    (void)d;
}

rf_status rfi_audio_decoder_seek(audio_decoder *d, uint64_t frame, rf_error *error)
{
    (void)d, (void)frame;
    return rfi_audio_decoder_load(error);
}

rf_status rfi_audio_decoder_read(audio_decoder *d, float *to, size_t frames, rf_error *error)
{
    (void)d, (void)to, (void)frames;
    return rfi_audio_decoder_load(error);
}

#endif
