/*
 * libsoxr spreads a resampler's channels over OpenMP threads if the environment says so, and those hang after a fork.
 * With one channel it never does.
 */
#include "stages/audio/resampler.h"

#include "base/error.h"

#if RF_WITH_SOXR

#include <soxr.h>

#include "base/library.h"

#define SOXR_CALLS(X) X(soxr_create) X(soxr_delete) X(soxr_process) X(soxr_output)

static struct {
    SOXR_CALLS(LIBRARY_POINTER)
} soxr;

static library libsoxr = {.files = (const char *const[]){"libsoxr.so.0", NULL},
                          .package = "libsoxr0",
                          .names = (const char *const[]){SOXR_CALLS(LIBRARY_NAME) NULL},
                          .functions = &soxr};

rf_status rfi_audio_resampler_load(rf_error *error)
{
    return rfi_library_load(&libsoxr, error);
}

rf_status rfi_audio_resampler_open(audio_resampler **r, uint32_t from_rate, uint32_t to_rate, rf_error *error)
{
    soxr_error_t cause;

    *r = (audio_resampler *)soxr.soxr_create(from_rate, to_rate, 1, &cause, NULL, NULL, NULL);
    return *r ? RF_OK : rf_error_set(error, RF_ERR_MEMORY, "libsoxr: %s", cause);
}

void rfi_audio_resampler_close(audio_resampler *r)
{
    if (r)
        soxr.soxr_delete((soxr_t)r);
}

rf_status rfi_audio_resampler_write(audio_resampler *r, const float *from, size_t frames, rf_error *error)
{
    float none;
    const soxr_error_t cause = soxr.soxr_process((soxr_t)r, from, frames, NULL, &none, 0, NULL);

    return cause ? rf_error_set(error, RF_ERR_SAMPLE, "libsoxr: %s", cause) : RF_OK;
}

size_t rfi_audio_resampler_read(audio_resampler *r, float *to, size_t most)
{
    return soxr.soxr_output((soxr_t)r, to, most);
}

#else

rf_status rfi_audio_resampler_load(rf_error *error)
{
    return rf_error_set(error, RF_ERR_UNSUPPORTED,
                        "this build of ringfeed cannot resample audio; leave out `sample_rate`, or install "
                        "libsoxr-dev and build it again");
}

rf_status rfi_audio_resampler_open(audio_resampler **r, uint32_t from_rate, uint32_t to_rate, rf_error *error)
{
    (void)r, (void)from_rate, (void)to_rate;
    return rfi_audio_resampler_load(error);
}

void rfi_audio_resampler_close(audio_resampler *r)
{
    (void)r;
}

rf_status rfi_audio_resampler_write(audio_resampler *r, const float *from, size_t frames, rf_error *error)
{
    (void)r, (void)from, (void)frames;
    return rfi_audio_resampler_load(error);
}

size_t rfi_audio_resampler_read(audio_resampler *r, float *to, size_t most)
{
    (void)r, (void)to, (void)most;
    return 0;
}

#endif
