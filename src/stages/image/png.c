/* PNG, by libpng. Every row is decoded, since the checksums come after them, but only the region's are kept. */
#include "stages/image/decode.h"

#if RF_WITH_PNG

#include <png.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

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
    return (image_header){{png_get_image_width(p->png, p->info), png_get_image_height(p->png, p->info)},
                          rfi_exif_orientation(exif, exif_size),
                          .most_reduction = 1};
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

static rf_status decode(decoder *p)
{
    decoding *d = p->decoding;
    const region *r = &d->wanted;
    const image_header header = read_header(p);
    rf_status status = d->choose(d, &header, p->error);

    if (status == RF_OK)
        status = rfi_raster_reserve(&d->pixels, d->memory, header.size[ACROSS], r->high[DOWN] - r->low[DOWN], p->error);
    if (status != RF_OK)
        return status;
    for (int passes = ask_for_rgb(p); passes > 0; passes--) {
        for (uint32_t y = 0; y < header.size[DOWN]; y++) {
            const bool wanted = y >= r->low[DOWN] && y < r->high[DOWN];
            png_read_row(p->png, wanted ? d->pixels.first + (y - r->low[DOWN]) * d->pixels.stride : NULL, NULL);
        }
    }
    png_read_end(p->png, NULL);
    d->pixels.first += (size_t)r->low[ACROSS] * PIXEL_SIZE;
    return RF_OK;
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
