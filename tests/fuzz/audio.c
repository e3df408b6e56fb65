/* WAV, FLAC, Ogg and MP3, whole, cropped and resampled. The input's size picks the options. */
#include <math.h>

#include "harness.h"
#include "stages/audio/container.h"

#define LIMITED "{\"max_bytes\":400000,"

static rf_status get_file(void *context, uint64_t index, rf_sample *sample)
{
    const byte_span *file = context;

    (void)index;
    return rf_sample_write(sample, 0, file->data, file->size);
}

static void check_finite(const rf_batch *batch)
{
    const float *values = rf_batch_data(batch, 0);

    for (size_t i = 0; i < rf_batch_bytes(batch, 0) / sizeof *values; i++)
        if (!isfinite(values[i]))
            abort();
}

static void decode(byte_span file, const char *stage_options)
{
    const rf_field field = {.name = "audio", .dtype = RF_BYTES};
    const rf_map_spec spec = {
        .size = sizeof spec, .fields = &field, .field_count = 1, .context = &file, .length = 1, .get = get_file};
    rf_source *source = rf_source_from_map(&spec, NULL);
    rf_source *clips = rf_source_apply(source, "decode_audio", stage_options, NULL);
    rf_loader *loader = clips ? rf_loader_open(clips, NULL, NULL) : NULL;
    rf_batch *batch = NULL;
    const rf_status status = loader ? rf_loader_next(loader, &batch, NULL) : RF_ERR_ARGUMENT;

    if (status == RF_OK)
        check_finite(batch);
    else if (status != RF_ERR_SAMPLE)
        abort();
    rf_batch_release(batch);
    rf_loader_close(loader);
    rf_source_close(clips);
    rf_source_close(source);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const options[] = {
        LIMITED "\"mono\":true}",
        LIMITED "\"mono\":false,\"crop_seconds\":0.01}",
        LIMITED "\"sample_rate\":16000}",
        LIMITED "\"sample_rate\":44100,\"crop_seconds\":0.003,\"mono\":false}",
        LIMITED "\"sample_rate\":101,\"crop_seconds\":0.05}",
    };
    const byte_span file = {data, size};
    audio_stream stream;

    /* The stage reads a copy with room after it, where a read past the end would not show. */
    rfi_audio_find_stream(file, &stream, NULL);
    decode(file, options[size % (sizeof options / sizeof *options)]);
    return 0;
}
