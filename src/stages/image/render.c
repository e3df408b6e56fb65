/*
 * The view goes straight into the batch where it stands for all steps. Otherwise it goes onto a canvas of uint8, which
 * is small enough to stay in the cache while the other steps work on it. Floats are made only at the end.
 */
#include "stages/image/render.h"

#include "base/error.h"
#include "stages/image/colour/colour.h"
#include "stages/image/erase.h"
#include "stages/image/geometry/geometry.h"

rf_status rfi_raster_of_array(raster *to, bytes *memory, const pixel_array *from, const region *part, cpu_level cpu,
                              rf_error *error)
{
    const kernels *k = rfi_kernels_for(cpu);
    const size_t stride = from->size[ACROSS];
    const size_t plane_stride = from->channels == 1 ? 0 : stride * from->size[DOWN];
    size_t width = part->high[ACROSS] - part->low[ACROSS];
    size_t rows = part->high[DOWN] - part->low[DOWN];

    RETURN_ON_ERROR(rfi_raster_reserve(to, memory, width, rows, error));
    if (width == stride) { /* whole rows are one run */
        width *= rows;
        rows = 1;
    }
    for (size_t row = 0; row < rows; row++) {
        const size_t first = (part->low[DOWN] + row) * stride + part->low[ACROSS];

        if (from->channels_first || from->channels == 1)
            k->join_planes(from->data + first, plane_stride, width, to->first + row * to->stride);
        else
            k->unpack_rgb(from->data + first * 3, width, to->first + row * to->stride);
    }
    return RF_OK;
}

static output output_of_planes(const planes *p)
{
    return (output){rfi_form_of_planes(p->count), p->data, {p->size[ACROSS], p->size[DOWN]}};
}

static rf_status view_onto_canvas(renderer *r, raster from, const view *v, size_t channels, rf_error *error)
{
    const uint32_t size[AXES] = {v->axes[ACROSS].count, v->axes[DOWN].count};

    RETURN_ON_ERROR(rfi_canvas_renew(&r->canvas, size, channels, 1, error));

    const output out = output_of_planes(&r->canvas.now);
    return rfi_resample(&r->resampler, from, v, &out, rfi_kernels_for(r->cpu), error);
}

static rf_status resample_canvas(renderer *r, const view *v, rf_error *error)
{
    const planes *p = &r->canvas.now;
    const pixel_array array = {p->data, {p->size[ACROSS], p->size[DOWN]}, (unsigned)p->count, true};
    raster from;

    RETURN_ON_ERROR(rfi_raster_of_array(&from, &r->pixels, &array, &v->region, r->cpu, error));
    return view_onto_canvas(r, from, v, array.channels, error);
}

static bool keeps_levels(const step *s)
{
    return step_moves_pixels(s) && !step_resamples(s);
}

static size_t count_alike(const step *steps, size_t count, bool (*is_alike)(const step *s))
{
    size_t found = 0;

    while (found < count && is_alike(&steps[found]))
        found++;
    return found;
}

/* Takes the first step, and those after it that can go with it. Sets `*taken` to how many. */
static rf_status take_run(renderer *r, const step *steps, size_t count, size_t *taken, rf_error *error)
{
    if (step_changes_colours(steps)) {
        *taken = count_alike(steps, count, step_changes_colours);
        return rfi_colour_apply(&r->canvas, steps, *taken, r->cpu, error);
    }
    if (keeps_levels(steps)) {
        *taken = count_alike(steps, count, keeps_levels);
        return rfi_geometry_apply(&r->canvas, steps, *taken, r->cpu, error);
    }
    if (step_resamples(steps)) {
        view v = rfi_view_of_steps(r->canvas.now.size, steps, count);

        rfi_view_place(&v, r->canvas.now.size, 1, 1);
        *taken = v.steps;
        return resample_canvas(r, &v, error);
    }

    const output image = output_of_planes(&r->canvas.now);
    *taken = 1;
    return steps->kind == STEP_ERASE ? rfi_erase(&image, steps, &r->quantiles, error) : RF_OK;
}

/* Takes the steps before number `end`. */
static rf_status paint(renderer *r, const render_job *job, size_t end, const output *out, rf_error *error)
{
    const kernels *k = rfi_kernels_for(r->cpu);

    if (job->view->steps == end)
        return rfi_resample(&r->resampler, job->pixels, job->view, out, k, error);
    RETURN_ON_ERROR(view_onto_canvas(r, job->pixels, job->view, job->channels, error));
    for (size_t done = job->view->steps, taken = 0; done < end; done += taken)
        RETURN_ON_ERROR(take_run(r, job->steps + done, end - done, &taken, error));
    rfi_output_planes(out, &r->canvas.now, k);
    return RF_OK;
}

rf_status rfi_render(renderer *r, const render_job *job, const output *out, rf_error *error)
{
    size_t end = job->step_count;

    /* Erasing that comes last is done on the output, which can hold values that are no level. */
    while (end > 0 && job->steps[end - 1].kind >= STEP_ERASE)
        end--;
    RETURN_ON_ERROR(paint(r, job, end, out, error));
    for (const step *s = job->steps + end; s < job->steps + job->step_count; s++)
        if (s->kind == STEP_ERASE)
            RETURN_ON_ERROR(rfi_erase(out, s, &r->quantiles, error));
    return RF_OK;
}

void rfi_renderer_free(renderer *r)
{
    rfi_resampler_free(&r->resampler);
    rfi_canvas_free(&r->canvas);
    rfi_bytes_free(&r->pixels);
    rfi_bytes_free(&r->quantiles);
}
