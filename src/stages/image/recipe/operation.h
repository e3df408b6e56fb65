/* What the families of operations share: an operation's settings, and the state of reading a list and of drawing it. */
#ifndef RF_STAGES_IMAGE_RECIPE_OPERATION_H
#define RF_STAGES_IMAGE_RECIPE_OPERATION_H

#include "base/error.h"
#include "base/hash.h"
#include "stages/image/recipe/recipe.h"

enum { MOST_ARGUMENTS = 7, JITTERS = 4 };

typedef struct {
    double least, most;
} interval;

/* Some of a padding may be negative, which cuts pixels off. */
typedef struct {
    int64_t before[AXES], after[AXES];
    padding_mode mode;
    fill_value fill;
} padding;

typedef struct {
    interpolation interpolation;
    bool antialias;
} resampling;

/* How a box of random area and proportions is drawn. */
typedef struct {
    interval scale, ratio, log_ratio;
} box_ranges;

typedef struct {
    interpolation interpolation;
    fill_value fill;
    bool expands, has_centre;
    double centre[AXES];
} warp_settings;

/* A size that was not given is 0. */
typedef struct {
    uint32_t size[AXES], shorter_side, max_size, cover[AXES];
    resampling resampling;
} resize_settings;

typedef struct operation_type operation_type;

/* A recipe's operations lie in one array, in which each container comes before its members. */
struct operation {
    const operation_type *type;
    size_t span;        /* the entries that it takes, with its members */
    double probability; /* `p` */
    double share_end;   /* in a RandomChoice: the probability of it or an earlier member */
    unsigned channels;  /* of the image that it is given */
    bool on_floats;     /* torchvision would hold floats here */
    union {
        resize_settings resize;
        struct {
            uint32_t size[AXES];
            box_ranges box;
            resampling resampling;
        } resized_crop;
        struct {
            uint32_t size[AXES];
            padding padding;
            bool pad_if_needed;
        } crop;
        struct {
            bool takes_number_zero;
        } flip;
        struct {
            interval degrees, scale, shear[AXES];
            double translate[AXES];
            warp_settings settings;
        } warp;
        struct {
            unsigned count, magnitude, bins;
            warp_settings settings;
        } policy;
        struct {
            uint32_t kernel_size[AXES];
            interval sigma;
        } blur;
        struct {
            box_ranges box;
            double value[MOST_CHANNELS], deviation[MOST_CHANNELS];
        } erase;
        interval jitter[JITTERS];
        step fixed; /* for an operation that leaves nothing but `p` to chance */
    };
};

/* What torchvision would hold at some point of the list. */
typedef enum {
    HOLDS_LEVELS,
    HOLDS_UNSCALED_FLOATS, /* from 0 to 255 */
    HOLDS_UNIT_FLOATS,     /* from 0 to 1 */
    HOLDS_NORMALIZED
} held_values;

typedef struct {
    recipe *recipe; /* its `output` and `scale` are those of the operations read so far */
    size_t count;
    const cJSON *item; /* the operation in hand */
    rf_error *error;

    unsigned depth;
    bool by_chance; /* it is inside a RandomApply or a RandomChoice */
    held_values holds;
    bool is_tensor;
    bool beyond_levels; /* an erasing may have left values that no level stands for */
    bool has_horizontal_flip;
    size_t moves; /* how many operations so far move pixels */
} reading;

typedef struct {
    uint64_t key, drawn;
    uint32_t size[AXES]; /* after the steps so far */
    uint64_t max_pixels;
    bytes *steps;
    rf_error *error;
} drawing;

enum {
    MOVES_PIXELS = 1,
    CHANGES_PIXELS = 2,
    NEEDS_FULL_RANGE = 4, /* its result depends on where black and white lie */
    CONVERTS = 8,
    SKIPS_BY_CHANCE = 16 /* it is left out unless a random number is below `probability` */
};

struct operation_type {
    const char *name;
    const char *arguments[MOST_ARGUMENTS + 1];
    unsigned required; /* that many of the arguments, from the first */
    unsigned traits;

    /* Either may be NULL. */
    rf_status (*read)(operation *op, reading *r);
    rf_status (*draw)(const operation *op, drawing *d);
};

/* Each family ends with a row that has no name. */
extern const operation_type rfi_crop_operations[], rfi_warp_operations[], rfi_colour_operations[];
extern const operation_type rfi_policy_operations[], rfi_value_operations[];

/* ---- Drawing. A product is its own statement, so that no compiler fuses it and changes a sample ------------------ */

static inline uint64_t draw_bits(drawing *d)
{
    return hash_pair(d->key, d->drawn++);
}

/* From 0 up to 1. */
static inline double fraction_of(uint64_t bits)
{
    return (double)(bits >> 11) * 0x1p-53;
}

static inline double draw_within(drawing *d, interval range)
{
    const double way = fraction_of(draw_bits(d)) * (range.most - range.least);

    return range.least + way;
}

/* From 0 to `most`, both included. */
static inline uint32_t draw_whole(drawing *d, uint32_t most)
{
    return (uint32_t)(draw_bits(d) % ((uint64_t)most + 1));
}

/* The draws of containers: all members in turn, or one by their shares. */
rf_status rfi_draw_members(const operation *op, drawing *d);
rf_status rfi_draw_one_member(const operation *op, drawing *d);

/* If all images have one size here, draws `op` once for it, to learn the size that follows or that none can. */
rf_status rfi_try_on_known_size(const operation *op, reading *r);

/* A step whose size is left 0 keeps the image's. */
rf_status rfi_step_add(drawing *d, const step *s);

/* Gives a step a size that was worked out, or fails if no image can have it. `verb` is such as "be padded to". */
rf_status rfi_step_set_size(step *s, const double *size, const char *verb, rf_error *error);

/* The sides of a box with a random share of the image's area. They may be 0, or more than the image's. */
void rfi_draw_box(drawing *d, const box_ranges *ranges, double *sides);

/* As torchvision's affine() and rotate() take them, in degrees and pixels. */
typedef struct {
    double angle, translate[AXES], scale, shear[AXES];
} affine_motion;

rf_status rfi_step_add_affine(drawing *d, const warp_settings *settings, const affine_motion *motion);
rf_status rfi_step_add_rotation(drawing *d, const warp_settings *settings, double angle);

/* Adds a step that changes colours, unless it would change nothing in what `op` is given. */
rf_status rfi_step_add_colour(drawing *d, const operation *op, const step *s);
rf_status rfi_step_add_adjustment(drawing *d, const operation *op, step_kind kind, double factor);

#endif
