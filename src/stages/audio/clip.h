/* Turns a run of a file's audio into what the stage delivers, a chunk at a time so that it stays in the cache. */
#ifndef RF_STAGES_AUDIO_CLIP_H
#define RF_STAGES_AUDIO_CLIP_H

#include "stages/audio/decoder.h"

typedef struct {
    uint32_t rate;
    uint32_t channels;      /* the file's, or 1 for their mean */
    uint64_t first, frames; /* of the whole file at that rate */
} audio_clip;

/* The whole file at `rate`, or if that is 0 at its own. */
rf_status rfi_audio_clip_whole(audio_clip *clip, const audio_decoder *d, uint32_t rate, bool mono, rf_error *error);

/* Refuses a clip if it, or what must be decoded for it, is more than `max_bytes` as floats. */
rf_status rfi_audio_clip_check_size(const audio_clip *clip, const audio_decoder *d, uint64_t max_bytes,
                                    rf_error *error);

/* Writes it channel after channel. The decoder must be newly opened. */
rf_status rfi_audio_clip_read(const audio_clip *clip, audio_decoder *d, float *to, rf_error *error);

#endif
