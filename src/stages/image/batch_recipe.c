#include "stages/image/batch_recipe.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/number.h"
#include "stages/stages.h"

enum { MOST_CLASSES = 1 << 24 };
#define LEAST_ALPHA 1e-30
#define MOST_ALPHA 1e30

typedef enum { MIXUP, CUTMIX, RANDOM_APPLY, RANDOM_CHOICE, COMPOSE, IDENTITY, KINDS } batch_kind;

struct batch_operation {
    batch_kind kind;
    double alpha;
    double p;     /* of a RandomApply */
    double share; /* of the draws of the RandomChoice that holds it */
    batch_operation *transforms, *next;
};

static const option blend_options[] = {{.name = "op", .type = OPTION_TEXT},
                                       {.name = "alpha", .type = OPTION_ANY},
                                       {.name = "num_classes", .type = OPTION_ANY},
                                       {.name = "labels_getter", .type = OPTION_ANY},
                                       {0}};
static const option chance_options[] = {{.name = "op", .type = OPTION_TEXT},
                                        {.name = "transforms", .type = OPTION_ANY},
                                        {.name = "p", .type = OPTION_ANY},
                                        {0}};
static const option list_options[] = {
    {.name = "op", .type = OPTION_TEXT}, {.name = "transforms", .type = OPTION_ANY}, {0}};
static const option no_options[] = {{.name = "op", .type = OPTION_TEXT}, {0}};

static const struct {
    const char *name;
    const option *options;
} kinds[KINDS] = {
    [MIXUP] = {"MixUp", blend_options},
    [CUTMIX] = {"CutMix", blend_options},
    [RANDOM_APPLY] = {"RandomApply", chance_options},
    [RANDOM_CHOICE] = {"RandomChoice", chance_options},
    [COMPOSE] = {"Compose", list_options},
    [IDENTITY] = {"Identity", no_options},
};

/* ---- Reading --------------------------------------------------------------------------------------------------- */

/* NULL if it is absent or null, which both stand for the default. */
static const cJSON *setting(const cJSON *entry, const char *name)
{
    const cJSON *value = json_member(entry, name);

    return cJSON_IsNull(value) ? NULL : value;
}

static bool is_between(const cJSON *value, double least, double most)
{
    return value && cJSON_IsNumber(value) && value->valuedouble >= least && value->valuedouble <= most;
}

static rf_status read_class_count(batch_recipe *r, const cJSON *value, rf_error *error)
{
    if (!value)
        return RF_OK;
    if (!is_between(value, 1, MOST_CLASSES) || value->valuedouble != floor(value->valuedouble))
        return rfi_stage_refuse_option("num_classes", "a whole number from 1 to 16777216", value, error);

    const size_t count = (size_t)value->valuedouble;
    if (r->class_count && r->class_count != count)
        return rf_error_set(error, RF_ERR_ARGUMENT, "`num_classes` is %zu here but %zu before; give the same to all",
                            count, r->class_count);
    r->class_count = count;
    return RF_OK;
}

static rf_status read_blend(batch_recipe *r, batch_operation *o, const cJSON *entry, rf_error *error)
{
    const cJSON *alpha = setting(entry, "alpha");
    const cJSON *getter = setting(entry, "labels_getter");

    if (alpha && !is_between(alpha, LEAST_ALPHA, MOST_ALPHA))
        return rfi_stage_refuse_option("alpha", "a number above 0, such as 0.2", alpha, error);
    if (getter && !(cJSON_IsString(getter) && strcmp(getter->valuestring, "default") == 0))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "`labels_getter` cannot be followed; name the field with augment's option `labels`");
    o->alpha = alpha ? alpha->valuedouble : 1;
    r->has_mixup |= o->kind == MIXUP;
    r->has_cutmix |= o->kind == CUTMIX;
    return read_class_count(r, setting(entry, "num_classes"), error);
}

static rf_status read_probability(batch_operation *o, const cJSON *p, rf_error *error)
{
    if (p && !is_between(p, 0, 1))
        return rfi_stage_refuse_option("p", "a number from 0 to 1", p, error);
    o->p = p ? p->valuedouble : 0.5;
    return RF_OK;
}

static rf_status read_shares(batch_operation *choice, const cJSON *p, rf_error *error)
{
    const char *expected = "a list with a weight of 0 or more for each of `transforms`, and not all 0";
    const cJSON *weight = cJSON_IsArray(p) ? p->child : NULL;
    double total = 0;

    for (batch_operation *o = choice->transforms; o; o = o->next) {
        if (p && !is_between(weight, 0, MOST_ALPHA))
            return rfi_stage_refuse_option("p", expected, p, error);
        o->share = weight ? weight->valuedouble : 1;
        total += o->share;
        weight = weight ? weight->next : NULL;
    }
    if (weight || total == 0)
        return rfi_stage_refuse_option("p", expected, p, error);
    for (batch_operation *o = choice->transforms; o; o = o->next)
        o->share /= total;
    return RF_OK;
}

/* NOLINTBEGIN(misc-no-recursion): as deep as cJSON parses */

static rf_status read_list(batch_recipe *r, batch_operation **list, const cJSON *first, rf_error *error);

static rf_status read_settings(batch_recipe *r, batch_operation *o, const cJSON *entry, rf_error *error)
{
    const cJSON *transforms = setting(entry, "transforms");

    RETURN_ON_ERROR(rfi_options_check_keys(entry, &kinds[o->kind].options, 1, "this operation", error));
    if (o->kind == MIXUP || o->kind == CUTMIX)
        return read_blend(r, o, entry, error);
    if (o->kind == IDENTITY)
        return RF_OK;
    if (!cJSON_IsArray(transforms) || !transforms->child)
        return rfi_stage_refuse_option("transforms", "a list of one or more operations", transforms, error);
    RETURN_ON_ERROR(read_list(r, &o->transforms, transforms->child, error));
    if (o->kind == RANDOM_CHOICE)
        return read_shares(o, setting(entry, "p"), error);
    return read_probability(o, setting(entry, "p"), error);
}

static rf_status read_operation(batch_recipe *r, batch_operation *o, const cJSON *entry, rf_error *error)
{
    const char *name = cJSON_GetStringValue(json_member(entry, "op"));

    if (!name)
        return rf_error_set(error, RF_ERR_ARGUMENT, "an operation must be an object such as {\"op\":\"MixUp\"}");
    while (o->kind < KINDS && strcmp(kinds[o->kind].name, name) != 0)
        o->kind++;
    if (o->kind == KINDS)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "%s cannot go with or after MixUp and CutMix, which work on the batch; put it before them",
                            name);

    const rf_status status = read_settings(r, o, entry, error);
    if (status != RF_OK)
        rfi_error_prefix(error, "%s", name);
    return status;
}

static rf_status read_list(batch_recipe *r, batch_operation **list, const cJSON *first, rf_error *error)
{
    for (const cJSON *entry = first; entry; entry = entry->next) {
        *list = calloc(1, sizeof **list);
        if (!*list)
            return rfi_error_no_memory(error);
        RETURN_ON_ERROR(read_operation(r, *list, entry, error));
        list = &(*list)->next;
    }
    return RF_OK;
}

static void free_list(batch_operation *o)
{
    while (o) {
        batch_operation *next = o->next;

        free_list(o->transforms);
        free(o);
        o = next;
    }
}

/* NOLINTEND(misc-no-recursion) */

rf_status rfi_batch_recipe_read(batch_recipe *r, const cJSON *first, rf_error *error)
{
    *r = (batch_recipe){0};
    return read_list(r, &r->operations, first, error);
}

void rfi_batch_recipe_free(batch_recipe *r)
{
    free_list(r->operations);
    r->operations = NULL;
}

/* ---- Drawing --------------------------------------------------------------------------------------------------- */

typedef struct {
    uint64_t key, draws;
    size_t height, width;
    bytes *steps;
} batch_draw;

/* Above 0 and below 1. */
static double uniform(batch_draw *d)
{
    return ((double)(hash_pair(d->key, d->draws++) >> 12) + 0.5) * 0x1p-52;
}

static double normal(batch_draw *d)
{
    const double radius = sqrt(-2 * log(uniform(d)));

    return radius * cos(2 * M_PI * uniform(d));
}

/*
 * The logarithm of a draw from Gamma(alpha), which itself underflows for a small alpha. Marsaglia and Tsang's method
 * draws from Gamma(alpha + 1), and a power of a uniform number takes that to Gamma(alpha).
 */
static double log_of_gamma(batch_draw *d, double alpha)
{
    const double centre = alpha + 2.0 / 3;

    for (;;) {
        const double x = normal(d);
        const double cube = pow(1 + x / sqrt(9 * centre), 3);

        if (cube > 0 && log(uniform(d)) < x * x / 2 + centre * (1 - cube + log(cube)))
            return log(centre * cube) + log(uniform(d)) / alpha;
    }
}

static double beta(batch_draw *d, double alpha)
{
    const double first = log_of_gamma(d, alpha);
    const double second = log_of_gamma(d, alpha);

    return 1 / (1 + exp(second - first));
}

/* The box is centred on any pixel, and so may be clipped. */
static void draw_side(batch_draw *d, size_t side, double fraction, size_t *start, size_t *length)
{
    const size_t centre = min_u64((size_t)(uniform(d) * (double)side), side - 1);
    const size_t reach = (size_t)(fraction / 2 * (double)side);

    *start = centre - min_u64(reach, centre);
    *length = min_u64(centre + reach, side) - *start;
}

static bool draw_blend(batch_draw *d, const batch_operation *o)
{
    batch_step step = {.cuts = o->kind == CUTMIX, .weight = beta(d, o->alpha)};

    if (step.cuts) {
        const double fraction = sqrt(1 - step.weight);

        draw_side(d, d->width, fraction, &step.left, &step.width);
        draw_side(d, d->height, fraction, &step.top, &step.height);
        step.weight = 1 - (double)(step.height * step.width) / (double)(d->height * d->width);
    }
    return rfi_bytes_append(d->steps, &step, sizeof step);
}

static const batch_operation *choose(batch_draw *d, const batch_operation *choice)
{
    const batch_operation *chosen = NULL;
    double left = uniform(d);

    for (const batch_operation *o = choice->transforms; o && left > 0; o = o->next) {
        if (o->share > 0)
            chosen = o;
        left -= o->share;
    }
    return chosen;
}

/* NOLINTBEGIN(misc-no-recursion): as deep as the operations nest */

static bool draw_list(batch_draw *d, const batch_operation *first);

static bool draw_operation(batch_draw *d, const batch_operation *o)
{
    if (o->kind == MIXUP || o->kind == CUTMIX)
        return draw_blend(d, o);
    if (o->kind == RANDOM_CHOICE) {
        const batch_operation *chosen = choose(d, o);

        return !chosen || draw_operation(d, chosen);
    }
    if (o->kind == RANDOM_APPLY && uniform(d) >= o->p)
        return true;
    return draw_list(d, o->transforms);
}

static bool draw_list(batch_draw *d, const batch_operation *first)
{
    for (const batch_operation *o = first; o; o = o->next)
        if (!draw_operation(d, o))
            return false;
    return true;
}

/* NOLINTEND(misc-no-recursion) */

bool rfi_batch_recipe_draw(const batch_recipe *r, size_t height, size_t width, uint64_t key, bytes *steps)
{
    batch_draw d = {.key = key, .height = height, .width = width, .steps = steps};

    steps->size = 0;
    return draw_list(&d, r->operations);
}
