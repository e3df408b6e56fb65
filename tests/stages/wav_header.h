/* The header of a WAV file of 16-bit values, written without any library. */
#ifndef RF_TESTS_STAGES_WAV_HEADER_H
#define RF_TESTS_STAGES_WAV_HEADER_H

#include <stdint.h>
#include <string.h>

enum { WAV_HEADER_SIZE = 44 };

static inline void write_wav_header(void *to, uint32_t rate, uint32_t channels, uint32_t data_size)
{
    const uint32_t words[] = {0x46464952, /* "RIFF" */
                              WAV_HEADER_SIZE - 8 + data_size,
                              0x45564157, /* "WAVE" */
                              0x20746D66, /* "fmt " */
                              16,
                              channels << 16 | 1,
                              rate,
                              rate * channels * 2,
                              16 << 16 | channels * 2,
                              0x61746164, /* "data" */
                              data_size};

    memcpy(to, words, sizeof words);
}

#endif
