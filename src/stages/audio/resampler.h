/* Changes the sample rate of one channel, with libsoxr at its default, high quality. */
#ifndef RF_STAGES_AUDIO_RESAMPLER_H
#define RF_STAGES_AUDIO_RESAMPLER_H

#include <ringfeed.h>

/* No output depends on input further away than this many frames, at the lower of the two rates. */
enum { RESAMPLER_REACH = 256 };

typedef struct audio_resampler audio_resampler;

/* Loads the library. It comes before the calls below. */
rf_status rfi_audio_resampler_load(rf_error *error);

rf_status rfi_audio_resampler_open(audio_resampler **r, uint32_t from_rate, uint32_t to_rate, rf_error *error);
void rfi_audio_resampler_close(audio_resampler *r);

/* Takes more input. */
rf_status rfi_audio_resampler_write(audio_resampler *r, const float *from, size_t frames, rf_error *error);

/* Gives up to `most` frames, as far as the input goes, and returns how many. */
size_t rfi_audio_resampler_read(audio_resampler *r, float *to, size_t most);

/* The frames that come out for `frames` that go in. It rounds as libsoxr does. */
static inline uint64_t resampled_length(uint64_t frames, uint32_t from_rate, uint32_t to_rate)
{
    const double rounded_up = (double)frames / ((double)from_rate / to_rate) + 0.5;

    return (uint64_t)rounded_up;
}

#endif
