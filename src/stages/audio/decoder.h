/* Decodes a file's bytes into frames of floats, as they are stored. A frame is one value for each channel. */
#ifndef RF_STAGES_AUDIO_DECODER_H
#define RF_STAGES_AUDIO_DECODER_H

#include "stages/audio/container.h"

enum { MOST_CHANNELS = 64 };

/* It must not move while it is open. */
typedef struct {
    uint64_t frames;
    uint32_t rate, channels;
    uint64_t position; /* the next frame */

    audio_stream stream;
    uint64_t offset; /* of the library in the stream */
    void *sndfile, *mpg123;
} audio_decoder;

/* Loads the libraries. It comes before the calls below. */
rf_status rfi_audio_decoder_load(rf_error *error);

/* Call rfi_audio_decoder_close() whatever the result. What is wrong with a file is RF_ERR_SAMPLE, here and below. */
rf_status rfi_audio_decoder_open(audio_decoder *d, byte_span file, rf_error *error);
void rfi_audio_decoder_close(audio_decoder *d);

/* Only if the stream `seeks_exactly`. */
rf_status rfi_audio_decoder_seek(audio_decoder *d, uint64_t frame, rf_error *error);

/* Reads exactly `frames`, with their channels interleaved. */
rf_status rfi_audio_decoder_read(audio_decoder *d, float *to, size_t frames, rf_error *error);

#endif
