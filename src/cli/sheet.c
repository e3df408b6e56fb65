#include "cli/sheet.h"

#include <arpa/inet.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "cli/common/console.h"
#include "cli/print.h"

enum { MOST_CELLS = 256, LARGEST_SIDE = 256, SMALLEST_SIDE = 64, GAP = 4, BACKGROUND = 128 };

/* Which dimension is which. A grey image may have none for its channels. */
typedef struct {
    int y, x, channel;
} axes;

struct sheet {
    size_t field;
    rf_field type;
    axes axes;
    size_t cell_height, cell_width, columns, used;
    float *canvas; /* RGB, and NaN where no image is */
};

static bool counts_channels(int64_t size)
{
    return size == 1 || size == 3 || size == 4;
}

static bool can_be_shown(rf_dtype dtype)
{
    return dtype == RF_UINT8 || dtype == RF_FLOAT16 || dtype == RF_BFLOAT16 || dtype == RF_FLOAT32 ||
           dtype == RF_FLOAT64;
}

/* A matrix counts as an image only once no field has channels. */
static bool find_axes(const rf_field *f, int ndim, axes *found)
{
    if (f->ndim != ndim || !can_be_shown(f->dtype))
        return false;
    *found = ndim == 2 ? (axes){0, 1, -1} : counts_channels(f->shape[2]) ? (axes){0, 1, 2} : (axes){1, 2, 0};
    return (ndim == 2 || counts_channels(f->shape[found->channel])) && f->shape[found->y] && f->shape[found->x];
}

static bool find_field(sheet *s, const rf_source_info *info)
{
    for (int ndim = 3; ndim >= 2; ndim--)
        for (s->field = 0; s->field < info->field_count; s->field++)
            if (find_axes(&info->fields[s->field], ndim, &s->axes))
                return true;
    return false;
}

static size_t scaled(int64_t size, double scale)
{
    return (size_t)fmax(round((double)size * scale), 1);
}

/* Images of one size are shown pixel for pixel if they can be, and tiny ones enlarged by a whole number. */
static void size_cells(sheet *s)
{
    const int64_t height = s->type.shape[s->axes.y], width = s->type.shape[s->axes.x];
    const double side = (double)(height > width ? height : width);
    const double scale = side > LARGEST_SIDE ? LARGEST_SIDE / side : ceil(SMALLEST_SIDE / side);
    const bool varies = height == RF_VARIABLE || width == RF_VARIABLE;

    s->cell_height = varies ? LARGEST_SIDE : scaled(height, scale);
    s->cell_width = varies ? LARGEST_SIDE : scaled(width, scale);
}

static size_t width_of(const sheet *s)
{
    return s->columns * (s->cell_width + GAP) + GAP;
}

static size_t height_for(const sheet *s, size_t cells)
{
    return (cells + s->columns - 1) / s->columns * (s->cell_height + GAP) + GAP;
}

sheet *sheet_open(const rf_source_info *info, uint64_t cells)
{
    if (cells == 0 || cells > MOST_CELLS)
        fail_usage("a sheet holds from 1 to %d images; set --limit within that", MOST_CELLS);

    sheet *s = allocated(calloc(1, sizeof *s));
    if (!find_field(s, info))
        fail("no field is an image, of uint8 or floats with 1, 3 or 4 channels; if one holds JPEG, "
             "PNG or WebP files, add -o decode=true");
    s->type = info->fields[s->field];
    s->columns = (size_t)ceil(sqrt((double)cells));
    size_cells(s);

    const size_t count = 3 * width_of(s) * height_for(s, cells);
    s->canvas = allocated(malloc(count * sizeof *s->canvas));
    for (size_t i = 0; i < count; i++)
        s->canvas[i] = NAN;
    return s;
}

/* One row's image. The steps count elements. */
typedef struct {
    rf_dtype dtype;
    const void *data;
    size_t start, height, width, y_step, x_step, channel_step;
} image;

static image image_in(const sheet *s, const rf_batch *batch, size_t row)
{
    const int64_t *offsets = rf_batch_offsets(batch, s->field), *shapes = rf_batch_row_shapes(batch, s->field);
    const int64_t *shape = shapes ? shapes + row * (size_t)s->type.ndim : s->type.shape;
    int64_t padded[RF_MAX_DIMS + 1];
    size_t steps[3] = {0}, step = 1;

    rf_batch_shape(batch, s->field, padded);
    for (int d = s->type.ndim - 1; d >= 0; d--) {
        steps[d] = step;
        step *= (size_t)(s->type.padded ? padded[d + 1] : shape[d]);
    }
    return (image){.dtype = s->type.dtype,
                   .data = rf_batch_data(batch, s->field),
                   .start = offsets ? (size_t)offsets[row] + padding_before(batch, s->field, row) : row * step,
                   .height = (size_t)shape[s->axes.y],
                   .width = (size_t)shape[s->axes.x],
                   .y_step = steps[s->axes.y],
                   .x_step = steps[s->axes.x],
                   .channel_step = s->axes.channel >= 0 && shape[s->axes.channel] > 1 ? steps[s->axes.channel] : 0};
}

static double element_at(const image *p, size_t y, size_t x, size_t channel)
{
    const size_t at = p->start + y * p->y_step + x * p->x_step + channel * p->channel_step;

    if (p->dtype == RF_UINT8)
        return ((const uint8_t *)p->data)[at];
    return float_value(p->dtype, (const char *)p->data + at * rf_dtype_size(p->dtype));
}

/* The mean of what pixel (y, x) covers when the image is shown at `height` by `width`. */
static float mean_under(const image *p, size_t height, size_t width, size_t y, size_t x, size_t channel)
{
    const size_t top = y * p->height / height, left = x * p->width / width;
    double sum = 0, count = 0;

    for (size_t i = top; i == top || i < (y + 1) * p->height / height; i++) {
        for (size_t j = left; j == left || j < (x + 1) * p->width / width; j++) {
            sum += element_at(p, i, j, channel);
            count++;
        }
    }
    return (float)(sum / count);
}

void sheet_add(sheet *s, const rf_batch *batch, size_t row)
{
    const bool *nulls = rf_batch_nulls(batch, s->field);
    const image p = image_in(s, batch, row);
    const size_t cell = s->used++;

    if ((nulls && nulls[row]) || p.height == 0 || p.width == 0)
        return;

    const double scale = fmin((double)s->cell_height / (double)p.height, (double)s->cell_width / (double)p.width);
    const size_t height = scaled((int64_t)p.height, scale), width = scaled((int64_t)p.width, scale);
    const size_t top = GAP + cell / s->columns * (s->cell_height + GAP) + (s->cell_height - height) / 2;
    const size_t left = GAP + cell % s->columns * (s->cell_width + GAP) + (s->cell_width - width) / 2;
    for (size_t y = 0; y < height; y++)
        for (size_t i = 0; i < 3 * width; i++)
            s->canvas[3 * ((top + y) * width_of(s) + left) + i] = mean_under(&p, height, width, y, i / 3, i % 3);
}

typedef struct {
    float black[3], white[3];
} levels;

/* Floats that fit neither 0 to 1 nor 0 to 255 have been normalised, which stretching each channel undoes. */
static levels find_levels(const sheet *s, size_t count)
{
    levels l = {{INFINITY, INFINITY, INFINITY}, {-INFINITY, -INFINITY, -INFINITY}};

    for (size_t i = 0; i < count; i++) {
        if (isfinite(s->canvas[i])) {
            l.black[i % 3] = fminf(l.black[i % 3], s->canvas[i]);
            l.white[i % 3] = fmaxf(l.white[i % 3], s->canvas[i]);
        }
    }

    const float least = fminf(fminf(l.black[0], l.black[1]), l.black[2]);
    const float most = fmaxf(fmaxf(l.white[0], l.white[1]), l.white[2]);
    const float white = s->type.dtype != RF_UINT8 && most <= 1 ? 1 : 255;
    if (s->type.dtype == RF_UINT8 || (least >= 0 && (most <= 1 || (most > 16 && most <= 255))))
        return (levels){{0}, {white, white, white}};
    return l;
}

/* Each line begins with its filter, which is none. */
static void render(const sheet *s, size_t height, unsigned char *to)
{
    const size_t line = 3 * width_of(s);
    const levels l = find_levels(s, line * height);

    for (size_t i = 0; i < line * height; i++) {
        const float level = (s->canvas[i] - l.black[i % 3]) / (l.white[i % 3] - l.black[i % 3]);

        if (i % line == 0)
            *to++ = 0;
        *to++ = isnan(level) ? BACKGROUND : (unsigned char)lroundf(255 * fminf(fmaxf(level, 0), 1));
    }
}

static void write_chunk(FILE *to, const char type[4], const void *data, size_t size)
{
    fwrite(&(uint32_t){htonl((uint32_t)size)}, 4, 1, to);
    fwrite(type, 4, 1, to);
    fwrite(data, 1, size, to);
    fwrite(&(uint32_t){htonl((uint32_t)crc32_z(crc32_z(0, (const void *)type, 4), data, size))}, 4, 1, to);
}

static void write_png(const char *path, bool replace, size_t width, size_t height, const void *data, size_t size)
{
    const struct __attribute__((packed)) {
        uint32_t width, height;
        uint8_t depth, colour, compression, filter, interlace;
    } header = {.width = htonl((uint32_t)width), .height = htonl((uint32_t)height), .depth = 8, .colour = 2};
    FILE *to = fopen(path, replace ? "we" : "wxe");

    if (!to)
        fail("%s: %s%s", path, strerror(errno), errno == EEXIST ? "; add --replace" : "");
    fputs("\x89PNG\r\n\x1A\n", to);
    write_chunk(to, "IHDR", &header, sizeof header);
    write_chunk(to, "IDAT", data, size);
    write_chunk(to, "IEND", "", 0);

    const bool failed = ferror(to);
    if (fclose(to) != 0 || failed)
        fail("%s: %s", path, strerror(errno));
}

void sheet_write(const sheet *s, const char *path, bool replace)
{
    const size_t width = width_of(s), height = height_for(s, s->used), size = (3 * width + 1) * height;
    uLongf packed_size = compressBound(size);
    unsigned char *lines = allocated(malloc(size)), *packed = allocated(malloc(packed_size));

    render(s, height, lines);
    if (compress2(packed, &packed_size, lines, size, Z_BEST_SPEED) != Z_OK)
        fail("out of memory");
    write_png(path, replace, width, height, packed, packed_size);
    free(lines);
    free(packed);
}

void sheet_close(sheet *s)
{
    if (s)
        free(s->canvas);
    free(s);
}
