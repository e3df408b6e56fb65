/*
 * What is done to one sample. A recipe's operations have settings, such as a range of angles. Drawing the recipe turns
 * them into steps, in which nothing is left to chance. The sample's images, masks and boxes all take the same steps.
 */
#ifndef RF_STAGES_IMAGE_STEPS_H
#define RF_STAGES_IMAGE_STEPS_H

#include "stages/image/decode.h"

enum { MOST_CHANNELS = 3 };

typedef enum {
    /* These move pixels. A run of the first three is done in one pass: see view.h. */
    STEP_CROP,
    STEP_FLIP,
    STEP_RESIZE,
    STEP_PAD,
    STEP_WARP,

    /* These change colours, and leave masks and boxes alone. */
    STEP_BRIGHTNESS,
    STEP_CONTRAST,
    STEP_SATURATION,
    STEP_HUE,
    STEP_SHARPNESS,
    STEP_GRAYSCALE,
    STEP_BLUR,
    STEP_SOLARIZE,
    STEP_POSTERIZE,
    STEP_EQUALIZE,
    STEP_AUTOCONTRAST,
    STEP_INVERT,

    STEP_ERASE,         /* images only */
    STEP_SANITIZE_BOXES /* boxes only */
} step_kind;

typedef enum {
    NEAREST,       /* PyTorch's, which in a resize takes the pixel under each output pixel's corner */
    NEAREST_EXACT, /* Pillow's, which takes the one under its centre */
    BILINEAR,
    BICUBIC
} interpolation;

typedef enum { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_SYMMETRIC } padding_mode;

/* What takes the place of pixels from outside the image. */
typedef struct {
    uint8_t levels[MOST_CHANNELS];
    bool is_none; /* torchvision's fill=None. That is zeros too, but a bilinear warp's edge is then less dark */
    double mask;
} fill_value;

/* A place counts in pixels from the top left corner, so that pixel k covers k to k + 1. */
typedef struct {
    step_kind kind;
    uint32_t size[AXES]; /* of the image after the step, whatever its kind; never 0 */
    union {
        struct {
            uint32_t corner[AXES]; /* the crop lies within the image */
        } crop;
        struct {
            int axis; /* ACROSS for a horizontal flip */
        } flip;
        struct {
            interpolation interpolation;
            bool antialias;
        } resize;
        struct {
            uint32_t before[AXES];
            padding_mode mode; /* the image is large enough to be reflected that far */
            fill_value fill;
        } pad;
        struct {
            double inverse[AXES][3]; /* from an output's place (x, y, 1) to the input's */
            interpolation interpolation;
            fill_value fill;
        } warp;
        struct {
            double factor; /* as torchvision's adjust_brightness(), adjust_hue() and the rest take it */
            bool rounds;   /* as torchvision's floats do. Its uint8 is cut off */
        } adjust;
        struct {
            unsigned channels;
        } grayscale;
        struct {
            uint32_t kernel_size[AXES]; /* odd, and half of it is less than the image's side */
            double sigma;
        } blur;
        struct {
            unsigned threshold; /* levels from here up are inverted; up to 256 */
        } solarize;
        struct {
            unsigned bits;
        } posterize;
        struct {
            uint32_t corner[AXES], size[AXES];

            /* In levels, which need be neither whole nor in range if only erasing follows and floats are delivered. */
            double value[MOST_CHANNELS];
            double deviation[MOST_CHANNELS]; /* of normal noise on top; likewise, and otherwise 0 */
            uint64_t noise_key;
        } erase;
        struct {
            double min_size, min_area;
        } sanitize;
    };
} step;

static inline bool step_moves_pixels(const step *s)
{
    return s->kind <= STEP_WARP;
}

static inline bool step_resamples(const step *s)
{
    return s->kind == STEP_RESIZE && s->resize.interpolation >= BILINEAR;
}

static inline bool step_changes_colours(const step *s)
{
    return s->kind >= STEP_BRIGHTNESS && s->kind <= STEP_INVERT;
}

#endif
