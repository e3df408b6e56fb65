/* The arguments of the operation in hand. One that is absent or null leaves the value as it was: its default. */
#ifndef RF_STAGES_IMAGE_RECIPE_ARGUMENTS_H
#define RF_STAGES_IMAGE_RECIPE_ARGUMENTS_H

#include "stages/image/recipe/operation.h"

/* The bound on numbers that torchvision does not bound. It keeps all that is worked out from them finite. */
#define LARGEST_SETTING 1e6
#define SMALLEST_SETTING 1e-6

enum { LONE = 1 << 0, LIST_OF_1 = 1 << 1, LIST_OF_2 = 1 << 2, LIST_OF_3 = 1 << 3, LIST_OF_4 = 1 << 4 };

typedef struct {
    unsigned forms;
    double least, most;
    bool whole;
    const char *expected; /* ends "`name` must be ..." */
} number_rule;

typedef struct {
    unsigned count; /* 0 if the argument is absent */
    bool lone;
    double at[4];
} numbers;

/* NULL if it is absent or null. */
const cJSON *rfi_argument(const reading *r, const char *name);

rf_status rfi_argument_refuse(const reading *r, const char *name, const char *expected);

rf_status rfi_argument_numbers(const reading *r, const char *name, const number_rule *rule, numbers *found);
rf_status rfi_argument_number(const reading *r, const char *name, double least, double most, double *value);
rf_status rfi_argument_count(const reading *r, const char *name, unsigned least, unsigned most, unsigned *value);
rf_status rfi_argument_flag(const reading *r, const char *name, bool *value);

/* `words` ends with NULL. */
rf_status rfi_argument_word(const reading *r, const char *name, const char *const *words, unsigned *index);

/* [least,most]. If the rule allows one number, that is both. */
rf_status rfi_argument_interval(const reading *r, const char *name, const number_rule *rule, interval *range);

/* A side, or [height,width]. */
rf_status rfi_argument_size(const reading *r, const char *name, uint32_t *size);

rf_status rfi_argument_interpolation(const reading *r, interpolation *value);

/* `scale` and `ratio`. */
rf_status rfi_argument_box(const reading *r, double most_scale, box_ranges *ranges);

/* A number, or one for each of the image's channels. Sets all MOST_CHANNELS. `value` is part of the argument `name`. */
rf_status rfi_argument_channels(const reading *r, const char *name, const cJSON *value, double *values);

/* Splits {"image": ..., "mask": ...}. Any other value is the image's. Each may be NULL. */
rf_status rfi_argument_split(const reading *r, const char *name, const cJSON **image, const cJSON **mask);

/* The level that stands for a value as torchvision would hold it here. It need be neither whole nor in range. */
double rfi_level_of(const reading *r, unsigned channel, double value);

/* Whether it rounds to a level. */
static inline bool level_is_in_range(double level)
{
    return level > -0.5 && level < 255.5;
}

/* `fill`, which is 0 by default. */
rf_status rfi_argument_fill(const reading *r, fill_value *fill);

#endif
