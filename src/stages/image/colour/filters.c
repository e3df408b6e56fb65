/* Sharpness and Gaussian blur. Both write new planes from first to last, so a kernel's overrun is overwritten. */
#include "stages/image/colour/filters.h"

#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/number.h"

_Static_assert((int)KERNEL_OVERRUN < (int)ROW_SLACK, "the kernels may run past the last plane");

/* The share of a Gaussian's weight that its far taps may have and be left out. It is an eighth of a level at most. */
static const double negligible_weight = 1.0 / 2048;

static void sharpen_plane(const unsigned char *from, size_t width, size_t height, blend b,
                          const colour_kernels *kernels, unsigned char *to)
{
    const size_t last_row = (height - 1) * width;

    /* The rows are taken as one, and then the pixels at their ends are put back. */
    kernels->sharpen(from + width + 1, width, last_row - width - 2, b, to + width + 1);
    for (size_t row = width; row < last_row; row += width) {
        to[row] = from[row];
        to[row + width - 1] = from[row + width - 1];
    }
    memcpy(to, from, width);
    memcpy(to + last_row, from + last_row, width);
}

rf_status rfi_sharpen(canvas *image, blend b, const colour_kernels *kernels, rf_error *error)
{
    const planes from = image->now;
    const size_t width = from.size[ACROSS], height = from.size[DOWN];

    if (width <= 2 || height <= 2)
        return RF_OK;
    RETURN_ON_ERROR(rfi_canvas_renew(image, from.size, from.count, 1, error));
    for (size_t plane = 0; plane < from.count; plane++)
        sharpen_plane(plane_at(&from, plane), width, height, b, kernels, plane_at(&image->now, plane));
    return RF_OK;
}

static double gaussian(size_t distance, double sigma)
{
    const double deviations = (double)distance / sigma;

    return exp(-0.5 * deviations * deviations);
}

/* It is the running sum that is rounded, so that the errors of a wide kernel's small weights do not add up. */
static blur_taps make_taps(size_t most_radius, double sigma, int16_t *weights)
{
    double one_side = 0;

    for (size_t distance = 1; distance <= most_radius; distance++)
        one_side += gaussian(distance, sigma);

    const double total = 1 + 2 * one_side;
    blur_taps taps = {0, weights};
    double taken = 0;
    long given = 0;

    while (taps.radius < most_radius && 2 * (one_side - taken) > negligible_weight * total) {
        taken += gaussian(taps.radius + 1, sigma);

        const long due = lround(taken / total * FACTOR_ONE);
        weights[taps.radius++] = (int16_t)(due - given);
        given = due;
    }
    return taps;
}

/* Rows go through each pass this many at a time, so that the second does not wait for the first one's stores. */
enum { BAND_ROWS = 8 };

/* The pointers lead into the canvas's scratch memory. */
typedef struct {
    size_t width, height;
    blur_taps taps[AXES];
    const unsigned char **rows; /* of the plane, with room for their reflections before and after */
    int16_t *band;              /* between the passes; each row has room for its reflections too */
    size_t band_stride;
} blur;

static bool plan_blur(blur *b, canvas *image, const uint32_t *kernel_size, double sigma)
{
    const size_t across = kernel_size[ACROSS] / 2, down = kernel_size[DOWN] / 2;

    b->width = image->now.size[ACROSS];
    b->height = image->now.size[DOWN];
    b->band_stride = b->width + 2 * across + KERNEL_OVERRUN;

    const size_t row_count = b->height + 2 * down, word_count = across + down + BAND_ROWS * b->band_stride;
    if (!rfi_bytes_reserve(&image->scratch, row_count * sizeof *b->rows + word_count * sizeof *b->band))
        return false;

    const unsigned char **rows = (void *)image->scratch.data;
    int16_t *words = (void *)(rows + row_count);
    b->rows = rows + down;
    b->taps[ACROSS] = make_taps(across, sigma, words);
    b->taps[DOWN] = make_taps(down, sigma, words + across);
    b->band = words + across + down + across;
    return true;
}

static void list_rows(const blur *b, const unsigned char *plane)
{
    const unsigned char **first = b->rows, **last = b->rows + b->height - 1;

    for (size_t y = 0; y < b->height; y++)
        first[y] = plane + y * b->width;
    for (size_t k = 1; k <= b->taps[DOWN].radius; k++) {
        *(first - k) = first[k];
        last[k] = *(last - k);
    }
}

static void reflect_ends(int16_t *row, size_t width, size_t radius)
{
    int16_t *last = row + width - 1;

    for (size_t k = 1; k <= radius; k++) {
        *(row - k) = row[k];
        last[k] = *(last - k);
    }
}

static void blur_plane(const blur *b, const unsigned char *from, const colour_kernels *kernels, unsigned char *to)
{
    list_rows(b, from);
    for (size_t top = 0; top < b->height; top += BAND_ROWS) {
        const size_t count = min_u64(BAND_ROWS, b->height - top);

        for (size_t y = 0; y < count; y++)
            kernels->blur_down(b->rows + top + y, b->width, b->taps[DOWN], b->band + y * b->band_stride);
        for (size_t y = 0; y < count; y++)
            reflect_ends(b->band + y * b->band_stride, b->width, b->taps[ACROSS].radius);
        for (size_t y = 0; y < count; y++)
            kernels->blur_across(b->band + y * b->band_stride, b->width, b->taps[ACROSS], to + (top + y) * b->width);
    }
}

rf_status rfi_gaussian_blur(canvas *image, const uint32_t *kernel_size, double sigma, const colour_kernels *kernels,
                            rf_error *error)
{
    const planes from = image->now;
    blur b;

    if (!plan_blur(&b, image, kernel_size, sigma))
        return rfi_error_no_memory(error);
    if (b.taps[ACROSS].radius == 0 && b.taps[DOWN].radius == 0)
        return RF_OK;
    RETURN_ON_ERROR(rfi_canvas_renew(image, from.size, from.count, 1, error));
    for (size_t plane = 0; plane < from.count; plane++)
        blur_plane(&b, plane_at(&from, plane), kernels, plane_at(&image->now, plane));
    return RF_OK;
}
