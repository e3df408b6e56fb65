#include "stages/image/erase.h"

#include "base/element.h"
#include "base/error.h"
#include "base/hash.h"

/* Noise is drawn from a table of the normal distribution's quantiles, which is ten times as fast as working it out. */
enum { QUANTILE_BITS = 12, QUANTILES = 1 << QUANTILE_BITS };

typedef struct {
    const float *quantiles;
    uint64_t key, drawn;
    uint64_t bits;
    unsigned bits_left;
} noise;

/* By Newton's method, from a place nearby. */
static double quantile_near(double x, double share)
{
    for (int round = 0; round < 6; round++) {
        const double density = exp(-x * x / 2) / sqrt(2 * M_PI);

        x -= (erfc(-x * M_SQRT1_2) / 2 - share) / density;
    }
    return x;
}

static rf_status fill_quantiles(bytes *memory, rf_error *error)
{
    double x = 0;

    if (!rfi_bytes_reserve(memory, QUANTILES * sizeof(float)))
        return rfi_error_no_memory(error);

    float *quantiles = (float *)memory->data;
    for (int i = QUANTILES / 2; i < QUANTILES; i++) {
        x = quantile_near(x, (i + 0.5) / QUANTILES);
        quantiles[i] = (float)x;
        quantiles[QUANTILES - 1 - i] = (float)-x;
    }
    memory->size = QUANTILES * sizeof(float);
    return RF_OK;
}

static float draw_normal(noise *n)
{
    if (n->bits_left < QUANTILE_BITS) {
        n->bits = hash_pair(n->key, n->drawn++);
        n->bits_left = 64;
    }
    n->bits_left -= QUANTILE_BITS;
    return n->quantiles[(n->bits >> n->bits_left) % QUANTILES];
}

static inline void store(const pixel_form *form, unsigned channel, float level, void *to)
{
    if (form->dtype == RF_UINT8)
        *(uint8_t *)to = (uint8_t)lrintf(level);
    else if (form->dtype == RF_FLOAT32)
        *(float *)to = form_value(form, channel, level);
    else
        (void)rfi_element_store(number_of_float(form_value(form, channel, level)), form->dtype, to);
}

/* `pitch` is the bytes from one of the channel's values to the next. */
static void erase_row(const pixel_form *form, const step *s, unsigned channel, noise *n, unsigned char *to,
                      size_t pitch)
{
    const float level = (float)s->erase.value[channel], deviation = (float)s->erase.deviation[channel];
    const size_t size = rf_dtype_size(form->dtype), width = s->erase.size[ACROSS];

    if (deviation == 0 && pitch == size) {
        float element;

        store(form, channel, level, &element);
        rfi_element_fill(to, width * size, &element, size);
        return;
    }
    for (size_t x = 0; x < width; x++) {
        const float away = deviation == 0 ? 0 : deviation * draw_normal(n);

        store(form, channel, level + away, to + x * pitch);
    }
}

rf_status rfi_erase(const output *image, const step *s, bytes *quantiles, rf_error *error)
{
    const pixel_form *form = image->form;
    const size_t size = rf_dtype_size(form->dtype), width = image->size[ACROSS];
    const size_t pitch = form->channels_first ? size : size * form->channels;
    const size_t channel_pitch = form->channels_first ? size * width * image->size[DOWN] : size;

    if (s->erase.deviation[0] != 0 && !quantiles->size)
        RETURN_ON_ERROR(fill_quantiles(quantiles, error));

    noise n = {.quantiles = (const float *)quantiles->data, .key = s->erase.noise_key};
    for (unsigned channel = 0; channel < form->channels; channel++) {
        for (size_t y = 0; y < s->erase.size[DOWN]; y++) {
            const size_t first = (s->erase.corner[DOWN] + y) * width + s->erase.corner[ACROSS];

            erase_row(form, s, channel, &n, (unsigned char *)image->data + channel * channel_pitch + first * pitch,
                      pitch);
        }
    }
    return RF_OK;
}
