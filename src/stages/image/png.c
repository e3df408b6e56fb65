/* PNG, by libpng. Every row is decoded, since the checksums come after them, but only the region's are kept. */
#include "stages/image/decode.h"

#if RF_WITH_PNG

#include <endian.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/number.h"
#include "stages/image/canvas.h"

typedef struct {
    png_structp png;
    png_infop info;
    decoding *decoding;
    size_t position;
    bool out_of_memory;
    rf_error *error;
    rf_status status;
} decoder;

static _Noreturn void on_error(png_structp png, png_const_charp text)
{
    decoder *p = png_get_error_ptr(png);

    p->status =
        rf_error_set(p->error, p->out_of_memory ? RF_ERR_MEMORY : RF_ERR_SAMPLE, "cannot decode the PNG: %s", text);
    png_longjmp(png, 1);
}

/* Warnings are about chunks that hold no pixels. */
static void on_warning(png_structp png, png_const_charp text)
{
    (void)png;
    (void)text;
}

/* So that a good image is not skipped as a bad one when memory is short. */
static png_voidp allocate(png_structp png, png_alloc_size_t size)
{
    decoder *p = png_get_mem_ptr(png);
    void *memory = malloc(size);

    p->out_of_memory = !memory;
    return memory;
}

static void read_bytes(png_structp png, png_bytep to, size_t size)
{
    decoder *p = png_get_io_ptr(png);

    if (size > p->decoding->size - p->position)
        png_error(png, "it stops unfinished; was the download cut short?");
    memcpy(to, p->decoding->data + p->position, size);
    p->position += size;
}

static bool is_grey(const decoder *p)
{
    return !(png_get_color_type(p->png, p->info) & PNG_COLOR_MASK_COLOR);
}

/* Passing over the chunks that do not make the pixels also spares inflating texts and colour profiles. */
static image_header read_header(decoder *p)
{
    png_uint_32 exif_size = 0;
    png_bytep exif = NULL;

    png_set_read_fn(p->png, p, read_bytes);
    png_set_keep_unknown_chunks(p->png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_keep_unknown_chunks(p->png, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf", 1);
    png_read_info(p->png, p->info);
    png_get_eXIf_1(p->png, p->info, &exif_size, &exif);
    return (image_header){.size = {png_get_image_width(p->png, p->info), png_get_image_height(p->png, p->info)},
                          .orientation = rfi_exif_orientation(exif, exif_size),
                          .most_reduction = 1,
                          .like_a_mask = is_grey(p) || png_get_color_type(p->png, p->info) == PNG_COLOR_TYPE_PALETTE};
}

/* Any alpha lands in the spare byte, and so is dropped. Returns the passes. */
static int ask_for_rgb(decoder *p)
{
    png_set_expand(p->png);
    png_set_strip_16(p->png);
    png_set_gray_to_rgb(p->png);
    png_set_filler(p->png, 0xFF, PNG_FILLER_AFTER);

    const int passes = png_set_interlace_handling(p->png);
    png_read_update_info(p->png, p->info);
    return passes;
}

/* Like Pillow, this stretches grey of 2 or 4 bits to 255, but leaves 1 bit as 0 and 1. Returns the passes. */
static int ask_for_values(decoder *p)
{
    const int depth = png_get_bit_depth(p->png, p->info);

    if (is_grey(p) && (depth == 2 || depth == 4))
        png_set_expand_gray_1_2_4_to_8(p->png);
    else
        png_set_packing(p->png);
    png_set_strip_alpha(p->png);
    if (BYTE_ORDER == LITTLE_ENDIAN)
        png_set_swap(p->png);

    const int passes = png_set_interlace_handling(p->png);
    png_read_update_info(p->png, p->info);
    return passes;
}

/* Reads to the end of the file, and keeps the rows from `low` up to `high`. */
static void read_rows(decoder *p, int passes, raster to, uint32_t low, uint32_t high)
{
    const uint32_t height = png_get_image_height(p->png, p->info);

    for (; passes > 0; passes--)
        for (uint32_t y = 0; y < height; y++)
            png_read_row(p->png, y >= low && y < high ? to.first + (y - low) * to.stride : NULL, NULL);
    png_read_end(p->png, NULL);
}

/* Depth maps and label maps count from 0 in small steps. Below this, their high bytes have at most 16 dark levels. */
enum { LEAST_BRIGHTEST_OF_16_BITS = 4096 };

static rf_status check_brightness(const uint16_t *values, size_t count, rf_error *error)
{
    unsigned least = UINT16_MAX, most = 0;

    for (size_t i = 0; i < count && most < LEAST_BRIGHTEST_OF_16_BITS; i++) {
        least = (unsigned)min_u64(least, values[i]);
        most = (unsigned)max_u64(most, values[i]);
    }
    if (most == 0 || most >= LEAST_BRIGHTEST_OF_16_BITS)
        return RF_OK;
    return rf_error_set(
        error, RF_ERR_SAMPLE,
        "the PNG's 16-bit values of %u to %u would become %u to %u in an 8-bit image; name the field in "
        "`masks`, which keeps the stored values",
        least, most, least >> 8, most >> 8);
}

/* All the values are kept, after the region's pixels, so that the verdict on them does not depend on the crop. */
static rf_status read_deep_grey(decoder *p, const uint32_t *size)
{
    decoding *d = p->decoding;
    const region *r = &d->wanted;
    const size_t rows = r->high[DOWN] - r->low[DOWN];

    RETURN_ON_ERROR(rfi_raster_reserve(&d->pixels, d->memory, size[ACROSS], rows + divide_up(size[DOWN], 2), p->error));

    void *all = d->pixels.first + rows * d->pixels.stride;
    const uint16_t *values = all;
    read_rows(p, ask_for_values(p), (raster){all, size[ACROSS] * sizeof *values}, 0, size[DOWN]);
    if (!d->may_be_mask)
        RETURN_ON_ERROR(check_brightness(values, (size_t)size[ACROSS] * size[DOWN], p->error));
    values += (size_t)r->low[DOWN] * size[ACROSS];
    for (size_t i = 0; i < rows * size[ACROSS]; i++)
        memset(d->pixels.first + i * PIXEL_SIZE, values[i] >> 8, PIXEL_SIZE);
    return RF_OK;
}

static rf_status read_colours(decoder *p, const uint32_t *size)
{
    decoding *d = p->decoding;
    const region *r = &d->wanted;

    RETURN_ON_ERROR(rfi_raster_reserve(&d->pixels, d->memory, size[ACROSS], r->high[DOWN] - r->low[DOWN], p->error));
    read_rows(p, ask_for_rgb(p), d->pixels, r->low[DOWN], r->high[DOWN]);
    return RF_OK;
}

static rf_status read_pixels(decoder *p, const uint32_t *size)
{
    decoding *d = p->decoding;

    if (is_grey(p) && png_get_bit_depth(p->png, p->info) == 16)
        RETURN_ON_ERROR(read_deep_grey(p, size));
    else
        RETURN_ON_ERROR(read_colours(p, size));
    d->pixels.first += (size_t)d->wanted.low[ACROSS] * PIXEL_SIZE;
    return RF_OK;
}

static rf_status read_values(decoder *p, const uint32_t *size)
{
    decoding *d = p->decoding;
    const int passes = ask_for_values(p);
    const size_t channels = png_get_channels(p->png, p->info);
    const size_t element_size = png_get_bit_depth(p->png, p->info) / 8;
    const size_t stride = png_get_rowbytes(p->png, p->info);

    if (channels == 1) {
        RETURN_ON_ERROR(rfi_canvas_renew(d->values, size, 1, element_size, p->error));
        read_rows(p, passes, (raster){d->values->now.data, stride}, 0, size[DOWN]);
        return RF_OK;
    }
    if (!rfi_bytes_reserve(d->memory, stride * size[DOWN]))
        return rfi_error_no_memory(p->error);

    const raster colours = {d->memory->data, stride};
    read_rows(p, passes, colours, 0, size[DOWN]);
    return rfi_image_keep_grey(d, colours, channels, element_size, p->error);
}

static rf_status decode(decoder *p)
{
    const image_header header = read_header(p);

    RETURN_ON_ERROR(rfi_image_choose_region(p->decoding, &header, p->error));
    if (p->decoding->values)
        return read_values(p, header.size);
    return read_pixels(p, header.size);
}

/* `p` is the caller's, since what this function itself changed after setjmp() would be lost. */
static void decode_or_escape(decoder *p)
{
    if (!setjmp(png_jmpbuf(p->png)))
        p->status = decode(p);
}

rf_status rfi_png_decode(decoding *d, rf_error *error)
{
    decoder p = {.decoding = d, .error = error};

    p.png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, &p, on_error, on_warning, &p, allocate, NULL);
    p.info = png_create_info_struct(p.png);
    if (p.info)
        decode_or_escape(&p);
    else
        p.status = rfi_error_no_memory(error);
    png_destroy_read_struct(&p.png, &p.info, NULL);
    return p.status;
}

#else

rf_status rfi_png_decode(decoding *d, rf_error *error)
{
    (void)d;
    return rf_error_set(error, RF_ERR_UNSUPPORTED, "this build cannot decode PNG; install libpng-dev and rebuild it");
}

#endif
