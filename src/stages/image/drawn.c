#include "stages/image/drawn.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/number.h"

/* Two images of different sizes stay aligned if they are only flipped and resized until they are of one size. */
static uint64_t size_at_first_cut(const drawn_sample *d, const drawn_view *v)
{
    const uint32_t *size = d->size;

    for (const step *s = steps_of(v); s && s < steps_of(v) + step_count(v); size = s++->size)
        if (s->kind == STEP_CROP || s->kind == STEP_PAD || s->kind == STEP_WARP)
            return (uint64_t)size[ACROSS] << 32 | size[DOWN];
    return 0;
}

static uint64_t hash_first_cuts(const drawn_sample *d)
{
    uint64_t hash = 0;

    for (size_t i = 0; i < d->plan->view_count; i++)
        hash = hash_pair(hash, size_at_first_cut(d, &d->views[i]));
    return hash;
}

static rf_status refuse_size(const uint32_t *size, const uint32_t *earlier, const char *way_out, rf_error *error)
{
    return rf_error_set(error, RF_ERR_SAMPLE,
                        "it is %" PRIu32 " x %" PRIu32 " pixels and the sample's image is %" PRIu32 " x %" PRIu32
                        ", so they cannot move together; %s",
                        size[ACROSS], size[DOWN], earlier[ACROSS], earlier[DOWN], way_out);
}

static rf_status draw_views(drawn_sample *d, const uint32_t *size, uint64_t max_pixels, rf_error *error)
{
    memcpy(d->size, size, sizeof d->size);
    for (size_t i = 0; i < d->plan->view_count; i++) {
        drawn_view *v = &d->views[i];

        RETURN_ON_ERROR(rfi_recipe_draw(&d->plan->views[i].recipe, size, v->key, max_pixels, &v->steps, error));
    }
    return RF_OK;
}

static rf_status draw_again(drawn_sample *d, const uint32_t *size, uint64_t max_pixels, rf_error *error)
{
    const uint32_t earlier[AXES] = {d->size[ACROSS], d->size[DOWN]};
    const uint64_t cuts = hash_first_cuts(d);

    if (d->plan->same_size && size[ACROSS] == earlier[DOWN] && size[DOWN] == earlier[ACROSS])
        return refuse_size(size, earlier, "does the image need the other setting of `exif`?", error);
    if (d->plan->same_size)
        return refuse_size(size, earlier, "store them at one size", error);
    RETURN_ON_ERROR(draw_views(d, size, max_pixels, error));
    if (!d->plan->path && hash_first_cuts(d) != cuts)
        return refuse_size(size, earlier,
                           "begin with a Resize to one size, or if they need not, give each an augment of its own",
                           error);
    return RF_OK;
}

rf_status rfi_drawn_for_size(drawn_sample *d, const uint32_t *size, uint64_t max_pixels, rf_error *error)
{
    if (!d->size[ACROSS])
        return draw_views(d, size, max_pixels, error);
    return memcmp(d->size, size, sizeof d->size) == 0 ? RF_OK : draw_again(d, size, max_pixels, error);
}

static void widen_region(region *all, const region *part)
{
    for (int axis = 0; axis < AXES; axis++) {
        all->low[axis] = (uint32_t)min_u64(all->low[axis], part->low[axis]);
        all->high[axis] = (uint32_t)max_u64(all->high[axis], part->high[axis]);
    }
}

region rfi_drawn_place(drawn_sample *d, const image_header *header, unsigned orientation, bool full_decode)
{
    drawn_view *end = d->views + d->plan->view_count;
    region all = {.low = {UINT32_MAX, UINT32_MAX}, .reduction = full_decode ? 1 : header->most_reduction};

    for (drawn_view *v = d->views; v < end; v++) {
        v->view = rfi_view_of_steps(d->size, steps_of(v), step_count(v));
        all.reduction = (unsigned)min_u64(all.reduction, rfi_view_reduction(&v->view, header));
    }
    for (drawn_view *v = d->views; v < end; v++) {
        rfi_view_place(&v->view, d->size, orientation, all.reduction);
        widen_region(&all, &v->view.region);
    }
    return all;
}
