/* Divides a run of steps into passes, and takes an image through them. */
#include "stages/image/geometry/geometry.h"

#include <string.h>

#include "base/error.h"
#include "stages/image/geometry/passes.h"

static const fill_value *fill_of(const step *s)
{
    if (s->kind == STEP_WARP)
        return &s->warp.fill;
    if (s->kind == STEP_PAD && s->pad.mode == PAD_CONSTANT)
        return &s->pad.fill;
    return NULL;
}

static bool fills_agree(const fill_value *a, const fill_value *b)
{
    return memcmp(a->levels, b->levels, sizeof a->levels) == 0 && a->mask == b->mask;
}

static bool needs_warping(const step *s)
{
    int64_t shift[AXES];

    return s->kind == STEP_WARP && !rfi_warp_is_shift(s, shift);
}

pass rfi_pass_next(const step *steps, size_t count)
{
    pass p = {.steps = steps, .count = 1, .fill = fill_of(steps), .warps = needs_warping(steps)};

    for (; !p.warps && p.count < count && !needs_warping(&steps[p.count]); p.count++) {
        const fill_value *fill = fill_of(&steps[p.count]);

        if (fill && p.fill && !fills_agree(fill, p.fill))
            break;
        if (fill)
            p.fill = fill;
    }
    return p;
}

rf_status rfi_geometry_apply(canvas *image, const step *steps, size_t count, cpu_level cpu, rf_error *error)
{
    for (size_t done = 0; done < count;) {
        const pass p = rfi_pass_next(steps + done, count - done);
        const planes from = image->now;
        fill_element fill = {.by_plane = true};

        if (p.fill)
            memcpy(fill.bytes, p.fill->levels, MOST_CHANNELS);
        if (p.warps)
            RETURN_ON_ERROR(rfi_warp(&from, image, p.steps, &fill, cpu, error));
        else
            RETURN_ON_ERROR(rfi_remap(&from, image, &p, &fill, cpu, error));
        done += p.count;
    }
    return RF_OK;
}
