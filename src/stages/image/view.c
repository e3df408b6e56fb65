#include "stages/image/view.h"

#include "base/number.h"

/* A decoder's reduction averages whole blocks. While the filter still spans this many, the difference is slight. */
#define LEAST_STEP_AFTER_REDUCTION 2.0

/* For each EXIF orientation, whether the upright image's axes run against the stored ones that they lie along. */
static const bool reversed[9][AXES] = {
    [2] = {true, false}, [3] = {true, true}, [4] = {false, true},
    [6] = {true, false}, [7] = {true, true}, [8] = {false, true},
};

/* Here and below a product is its own statement, so that no compiler fuses it. */
static void crop(view_axis *a, uint32_t corner, uint32_t count)
{
    const double way = corner * a->step;

    a->origin += way;
    a->count = count;
}

static void flip(view_axis *a)
{
    const double length = a->step * a->count;

    a->origin += length;
    a->step = -a->step;
}

/* The step is still one or minus one. What has been cropped away has no part in the result. */
static void resize(view_axis *a, uint32_t count)
{
    const double length = a->step * a->count;

    a->low = (uint32_t)fmin(a->origin, a->origin + length);
    a->high = a->low + a->count;
    a->step = length / count;
    a->count = count;
}

/* A second resize is left for another view, since the first may have lost detail. */
static bool take_step(view *v, const step *s, bool *resized)
{
    if (s->kind == STEP_FLIP) {
        flip(&v->axes[s->flip.axis]);
        return true;
    }
    if (s->kind == STEP_CROP) {
        for (int a = 0; a < AXES; a++)
            crop(&v->axes[a], s->crop.corner[a], s->size[a]);
        return true;
    }
    if (*resized || !step_resamples(s))
        return false;
    for (int a = 0; a < AXES; a++)
        resize(&v->axes[a], s->size[a]);
    v->bicubic = s->resize.interpolation == BICUBIC;
    v->antialias = s->resize.antialias;
    *resized = true;
    return true;
}

view rfi_view_of_steps(const uint32_t *size, const step *steps, size_t count)
{
    view v = {.antialias = true};
    bool resized = false;

    for (int a = 0; a < AXES; a++)
        v.axes[a] = (view_axis){.step = 1, .count = size[a], .high = size[a]};
    while (v.steps < count && take_step(&v, &steps[v.steps], &resized))
        v.steps++;
    return v;
}

unsigned rfi_view_reduction(const view *v, const image_header *header)
{
    double least = fmin(fabs(v->axes[ACROSS].step), fabs(v->axes[DOWN].step));
    unsigned reduction = v->antialias ? header->most_reduction : 1;

    if (header->coarse_colour)
        least /= 2;
    while (reduction > 1 && least / reduction < LEAST_STEP_AFTER_REDUCTION)
        reduction /= 2;
    return reduction;
}

static void reverse_input(view_axis *a, uint32_t length)
{
    *a = (view_axis){length - a->origin, -a->step, a->count, length - a->high, length - a->low};
}

/* Goes over to reduced pixels, counted from the first that has any weight, and gives the range of those. */
static void narrow(const view *v, view_axis *a, uint32_t *low, uint32_t *high)
{
    const unsigned reduction = v->region.reduction;

    *a = (view_axis){a->origin / reduction, a->step / reduction, a->count, a->low / reduction,
                     (uint32_t)divide_up(a->high, reduction)};

    const double first = axis_centre(a, 0), last = axis_centre(a, a->count - 1), reach = view_reach(v, a);
    *low = axis_first(a, fmin(first, last), reach);
    *high = axis_end(a, fmax(first, last), reach);
    *a = (view_axis){a->origin - *low, a->step, a->count, 0, *high - *low};
}

void rfi_view_place(view *v, const uint32_t *size, unsigned orientation, unsigned reduction)
{
    v->transposed = orientation_transposes(orientation);
    v->region.reduction = reduction;
    for (int a = 0; a < AXES; a++) {
        const int stored = a ^ v->transposed;

        if (reversed[orientation][a])
            reverse_input(&v->axes[a], size[a]);
        narrow(v, &v->axes[a], &v->region.low[stored], &v->region.high[stored]);
    }
}

step rfi_upright_step(const uint32_t *size, unsigned orientation)
{
    step s = {.kind = STEP_WARP, .size = {size[ACROSS], size[DOWN]}, .warp = {.interpolation = NEAREST_EXACT}};

    for (int a = 0; a < AXES; a++) {
        double *stored = s.warp.inverse[a ^ orientation_transposes(orientation)];

        stored[a] = reversed[orientation][a] ? -1 : 1;
        stored[2] = reversed[orientation][a] ? size[a] : 0;
    }
    return s;
}
