/* What the folder of clips and `verify` must know of the stage that decodes audio. */
#ifndef RF_STAGES_AUDIO_STAGE_H
#define RF_STAGES_AUDIO_STAGE_H

#include "base/number.h"

#define AUDIO_ENDINGS ".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3"

#define DEFAULT_CLIP_BYTES (1024 * MIB) /* of the option `max_bytes` */

#endif
