/* Decodes the frames that a clip needs, mixes or separates their channels, and resamples them. */
#include "stages/audio/clip.h"

#include <inttypes.h>
#include <math.h>

#include "base/error.h"
#include "base/number.h"
#include "stages/audio/resampler.h"

/* No real pair of rates is further apart, and a false rate would turn a small file into a huge clip. */
enum { MOST_RATIO = 256 };

enum { CHUNK_VALUES = 4096 };

typedef struct {
    float interleaved[CHUNK_VALUES], channel[CHUNK_VALUES];
} clip_buffers;

/* The file's frames that a clip is made from. */
typedef struct {
    uint64_t begin, end;
    uint64_t lead; /* the frames at the clip's rate that they give before its first */
} input_range;

/* One channel on its way out. */
typedef struct {
    audio_resampler *resampler; /* NULL if the rate stays */
    uint64_t lead, missing;
    float *to;
} channel_output;

rf_status rfi_audio_clip_whole(audio_clip *clip, const audio_decoder *d, uint32_t rate, bool mono, rf_error *error)
{
    *clip = (audio_clip){.rate = rate ? rate : d->rate, .channels = mono ? 1 : d->channels};
    if (max_u64(clip->rate, d->rate) > MOST_RATIO * min_u64(clip->rate, d->rate))
        return rf_error_set(error, RF_ERR_SAMPLE,
                            "the %s file says that its rate is %" PRIu32 " Hz, and %" PRIu32
                            " Hz differs from that by more than %d times",
                            d->stream.format, d->rate, clip->rate, MOST_RATIO);
    clip->frames = resampled_length(d->frames, d->rate, clip->rate);
    return RF_OK;
}

static uint64_t greatest_common_divisor(uint64_t a, uint64_t b)
{
    while (b) {
        const uint64_t rest = a % b;

        a = b;
        b = rest;
    }
    return a;
}

/*
 * A crop has the values of the whole file's resampling if the resampler sees all that its filter reaches, and starts at
 * an instant at which both rates have a frame.
 */
static input_range input_for(const audio_clip *clip, const audio_decoder *d)
{
    if (clip->rate == d->rate)
        return (input_range){.begin = clip->first, .end = clip->first + clip->frames};

    const uint64_t instants = greatest_common_divisor(clip->rate, d->rate); /* in a second */
    const uint64_t in_period = d->rate / instants, out_period = clip->rate / instants;
    const uint64_t reach = RESAMPLER_REACH * divide_up(clip->rate, d->rate);
    const uint64_t first_period = (clip->first - min_u64(clip->first, reach)) / out_period;
    const uint64_t end = resampled_length(clip->first + clip->frames + reach, clip->rate, d->rate);

    return (input_range){.begin = first_period * in_period,
                         .end = min_u64(end, d->frames),
                         .lead = clip->first - first_period * out_period};
}

rf_status rfi_audio_clip_check_size(const audio_clip *clip, const audio_decoder *d, uint64_t max_bytes, rf_error *error)
{
    const input_range input = input_for(clip, d);
    const uint64_t decoded = input.end - (d->stream.seeks_exactly ? input.begin : 0);
    const uint64_t size = max_u64(decoded * d->channels, clip->frames * clip->channels) * sizeof(float);

    if (size <= max_bytes)
        return RF_OK;
    return rf_error_set(error, RF_ERR_SAMPLE,
                        "the %s file of %.1f seconds takes %" PRIu64 " bytes as floats, but `max_bytes` is %" PRIu64
                        "; raise it, or split the file",
                        d->stream.format, (double)d->frames / d->rate, size, max_bytes);
}

static void mix(const float *restrict from, size_t channels, size_t frames, float *restrict to)
{
    if (channels == 2) {
        for (size_t i = 0; i < frames; i++)
            to[i] = (from[2 * i] + from[2 * i + 1]) * 0.5F;
        return;
    }
    for (size_t i = 0; i < frames; i++) {
        float sum = 0;

        for (size_t channel = 0; channel < channels; channel++)
            sum += from[i * channels + channel];
        to[i] = sum / (float)channels;
    }
}

/* One of the clip's channels, out of the chunk that was just decoded. */
static const float *take_channel(const audio_clip *clip, const audio_decoder *d, clip_buffers *buffers, size_t channel,
                                 size_t frames)
{
    if (d->channels == 1)
        return buffers->interleaved;
    if (clip->channels == 1)
        mix(buffers->interleaved, d->channels, frames, buffers->channel);
    else
        for (size_t i = 0; i < frames; i++)
            buffers->channel[i] = buffers->interleaved[i * d->channels + channel];
    return buffers->channel;
}

static void drain(channel_output *out)
{
    /* The lead is thrown away, so it can borrow the room of the frames that are still to come. */
    while (out->lead > 0) {
        const size_t count = rfi_audio_resampler_read(out->resampler, out->to, min_u64(out->lead, out->missing));

        if (count == 0)
            return;
        out->lead -= count;
    }

    const size_t count = rfi_audio_resampler_read(out->resampler, out->to, min_u64(out->missing, INT32_MAX));
    out->to += count;
    out->missing -= count;
}

static rf_status put(channel_output *out, const float *from, size_t frames, rf_error *error)
{
    if (out->resampler) {
        RETURN_ON_ERROR(rfi_audio_resampler_write(out->resampler, from, frames, error));
        drain(out);
    } else {
        memcpy(out->to, from, frames * sizeof *from);
        out->to += frames;
        out->missing -= frames;
    }
    return RF_OK;
}

/* Silence follows the file, which is what the resampler would assume by itself at the end of its input. */
static rf_status finish(channel_output *out, rf_error *error)
{
    static const float silence[1024];

    while (out->missing > 0)
        RETURN_ON_ERROR(put(out, silence, sizeof silence / sizeof *silence, error));
    return RF_OK;
}

static size_t next_chunk(const audio_decoder *d, uint64_t end)
{
    return min_u64(end - d->position, CHUNK_VALUES / d->channels);
}

static rf_status go_to(audio_decoder *d, uint64_t frame, clip_buffers *buffers, rf_error *error)
{
    if (d->stream.seeks_exactly)
        return rfi_audio_decoder_seek(d, frame, error);
    while (d->position < frame)
        RETURN_ON_ERROR(rfi_audio_decoder_read(d, buffers->interleaved, next_chunk(d, frame), error));
    return RF_OK;
}

static rf_status convert(const audio_clip *clip, audio_decoder *d, clip_buffers *buffers, channel_output *outputs,
                         rf_error *error)
{
    const input_range input = input_for(clip, d);

    for (size_t i = 0; i < clip->channels && clip->rate != d->rate; i++) {
        RETURN_ON_ERROR(rfi_audio_resampler_open(&outputs[i].resampler, d->rate, clip->rate, error));
        outputs[i].lead = input.lead;
    }
    RETURN_ON_ERROR(go_to(d, input.begin, buffers, error));
    while (d->position < input.end) {
        const size_t frames = next_chunk(d, input.end);

        RETURN_ON_ERROR(rfi_audio_decoder_read(d, buffers->interleaved, frames, error));
        for (size_t i = 0; i < clip->channels; i++)
            RETURN_ON_ERROR(put(&outputs[i], take_channel(clip, d, buffers, i, frames), frames, error));
    }
    for (size_t i = 0; i < clip->channels; i++)
        RETURN_ON_ERROR(finish(&outputs[i], error));
    return RF_OK;
}

/* It looks at the result, since a huge value that is finite may overflow on the way. */
static rf_status check_finite(const audio_clip *clip, const audio_decoder *d, const float *values, rf_error *error)
{
    for (size_t i = 0; i < clip->frames * clip->channels; i++)
        if (!isfinite(values[i]))
            return rf_error_set(error, RF_ERR_SAMPLE, "the %s audio is NaN or infinite near %.2f seconds",
                                d->stream.format, (double)(clip->first + i % clip->frames) / clip->rate);
    return RF_OK;
}

rf_status rfi_audio_clip_read(const audio_clip *clip, audio_decoder *d, float *to, rf_error *error)
{
    clip_buffers buffers;
    channel_output outputs[MOST_CHANNELS] = {0};

    if (clip->frames == 0)
        return RF_OK;
    for (size_t i = 0; i < clip->channels; i++)
        outputs[i] = (channel_output){.to = to + i * clip->frames, .missing = clip->frames};

    const rf_status status = convert(clip, d, &buffers, outputs, error);
    for (size_t i = 0; i < clip->channels; i++)
        rfi_audio_resampler_close(outputs[i].resampler);
    if (status != RF_OK || d->stream.holds_integers)
        return status;
    return check_finite(clip, d, to, error);
}
