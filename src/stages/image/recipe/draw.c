/* Drawing a recipe for one sample. Random number i is hash_pair(key, i), and operations take them from 1 on. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "stages/image/recipe/operation.h"

static rf_status refuse_pixels(const drawing *d, const char *verb, double width, double height)
{
    return rf_error_set(d->error, RF_ERR_SAMPLE,
                        "the image %s %.0f x %.0f pixels; raise the option `max_pixels` from %" PRIu64, verb, width,
                        height, d->max_pixels);
}

rf_status rfi_step_set_size(step *s, const double *size, const char *verb, rf_error *error)
{
    for (int a = 0; a < AXES; a++) {
        if (size[a] < 1 || size[a] > INT32_MAX)
            return rf_error_set(error, RF_ERR_SAMPLE,
                                "the image would %s %.0f x %.0f pixels, which no `max_pixels` allows", verb,
                                size[ACROSS], size[DOWN]);
        s->size[a] = (uint32_t)size[a];
    }
    return RF_OK;
}

rf_status rfi_step_add(drawing *d, const step *s)
{
    bytes *steps = d->steps;

    if (steps->capacity - steps->size < sizeof *s && !rfi_bytes_reserve(steps, 2 * steps->size + 8 * sizeof *s))
        return rfi_error_no_memory(d->error);

    step *added = (step *)(void *)(steps->data + steps->size);
    steps->size += sizeof *s;
    *added = *s;
    if (s->size[ACROSS])
        memcpy(d->size, s->size, sizeof d->size);
    else
        memcpy(added->size, d->size, sizeof d->size);
    return RF_OK;
}

void rfi_draw_box(drawing *d, const box_ranges *ranges, double *sides)
{
    const double area = (double)d->size[ACROSS] * d->size[DOWN] * draw_within(d, ranges->scale);
    const double ratio = exp(draw_within(d, ranges->log_ratio));

    sides[ACROSS] = round(sqrt(area * ratio));
    sides[DOWN] = round(sqrt(area / ratio));
}

static rf_status draw_operation(const operation *op, drawing *d)
{
    if (!op->type->draw)
        return RF_OK;
    if ((op->type->traits & SKIPS_BY_CHANCE) && fraction_of(draw_bits(d)) >= op->probability)
        return RF_OK;

    const rf_status status = op->type->draw(op, d);
    if (status == RF_ERR_SAMPLE && op->span == 1)
        rfi_error_prefix(d->error, "%s", op->type->name);
    return status;
}

rf_status rfi_draw_members(const operation *op, drawing *d)
{
    for (const operation *member = op + 1; member < op + op->span; member += member->span)
        RETURN_ON_ERROR(draw_operation(member, d));
    return RF_OK;
}

rf_status rfi_draw_one_member(const operation *op, drawing *d)
{
    const double chance = fraction_of(draw_bits(d));
    const operation *member = op + 1;

    while (chance >= member->share_end) /* the last ends at exactly 1 */
        member += member->span;
    return draw_operation(member, d);
}

rf_status rfi_try_on_known_size(const operation *op, reading *r)
{
    uint32_t *size = r->recipe->output.size;
    bytes steps = {0};
    drawing d = {.size = {size[ACROSS], size[DOWN]}, .steps = &steps, .error = r->error};

    if (!size[ACROSS] || !size[DOWN])
        return RF_OK;

    const rf_status status = op->type->draw(op, &d);
    rfi_bytes_free(&steps);
    memcpy(size, d.size, sizeof d.size);
    return status;
}

static bool is_too_large(const drawing *d, const uint32_t *size)
{
    return (uint64_t)size[ACROSS] * size[DOWN] > d->max_pixels;
}

static rf_status check_sizes(const drawing *d, const step *steps, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const step *s = &steps[i];

        if (!is_too_large(d, s->size))
            continue;
        if (s->kind == STEP_RESIZE && i + 1 < count && s[1].kind == STEP_CROP)
            continue; /* only the pixels of the crop are worked out */
        return refuse_pixels(d, s->kind == STEP_RESIZE ? "would be resized to" : "would grow to", s->size[ACROSS],
                             s->size[DOWN]);
    }
    return RF_OK;
}

/* Only the erasing that ends a recipe of floats is written straight to the batch. Any other goes into levels. */
static void round_erased_values(const recipe *r, step *steps, size_t count)
{
    while (r->scale.dtype != RF_UINT8 && count > 0 && steps[count - 1].kind >= STEP_ERASE)
        count--;
    for (size_t i = 0; i < count; i++) {
        if (steps[i].kind != STEP_ERASE)
            continue;
        for (int c = 0; c < MOST_CHANNELS; c++)
            steps[i].erase.value[c] = round(steps[i].erase.value[c]);
    }
}

rf_status rfi_recipe_draw(const recipe *r, const uint32_t *size, uint64_t key, uint64_t max_pixels, bytes *steps,
                          rf_error *error)
{
    drawing d = {key, 1, {size[ACROSS], size[DOWN]}, max_pixels, steps, error};

    steps->size = 0;
    if (!steps->data && !rfi_bytes_reserve(steps, sizeof(step))) /* so that callers may add 0 to it */
        return rfi_error_no_memory(error);
    if (size[ACROSS] == 0 || size[DOWN] == 0)
        return rf_error_set(error, RF_ERR_SAMPLE, "the image has no pixels");
    if (is_too_large(&d, size))
        return refuse_pixels(&d, "has", size[ACROSS], size[DOWN]);
    RETURN_ON_ERROR(rfi_draw_members(r->operations, &d));

    step *drawn = (step *)(void *)steps->data;
    const size_t count = steps->size / sizeof *drawn;
    round_erased_values(r, drawn, count);
    return check_sizes(&d, drawn, count);
}
