/* Tells an image's format by its content, and holds what the decoders share. */
#include "stages/image/decode.h"

#include <string.h>

#include "base/error.h"
#include "base/number.h"
#include "stages/image/canvas.h"

typedef struct {
    const char *name;
    const char *magic;
    size_t magic_at, magic_size;
    rf_status (*decode)(decoding *d, rf_error *error); /* NULL for a format that is only named in the refusal */
    bool fills_values;                                 /* otherwise a mask is taken from its pixels */
} image_format;

#define MAGIC(at, text) .magic = (text), .magic_at = (at), .magic_size = sizeof(text) - 1

static const image_format formats[] = {
    {"JPEG", MAGIC(0, "\xFF\xD8\xFF"), .decode = rfi_jpeg_decode},
    {"PNG", MAGIC(0, "\x89PNG\r\n\x1A\n"), .decode = rfi_png_decode, .fills_values = true},
    {"WebP", MAGIC(8, "WEBP"), .decode = rfi_webp_decode},
    {"GIF", MAGIC(0, "GIF8")},
    {"BMP", MAGIC(0, "BM")},
    {"TIFF", MAGIC(0, "II*\0")},
    {"TIFF", MAGIC(0, "MM\0*")},
    {"PGM", MAGIC(0, "P5")},
    {"PPM", MAGIC(0, "P6")},
    {"HEIF or AVIF", MAGIC(4, "ftyp")},
};

static const image_format *format_of(const unsigned char *data, size_t size)
{
    for (const image_format *f = formats; f < formats + COUNT_OF(formats); f++)
        if (size >= f->magic_at + f->magic_size && memcmp(data + f->magic_at, f->magic, f->magic_size) == 0)
            return f;
    return NULL;
}

bool rfi_image_recognise(const unsigned char *head, size_t size)
{
    const image_format *f = format_of(head, size);

    return f && f->decode;
}

/* A failed download leaves an empty file, or the server's page, under the image's name. */
static rf_status refuse_unknown(const decoding *d, rf_error *error)
{
    const char *what = d->size == 0        ? "; did a download or a copy fail?"
                       : d->data[0] == '<' ? " that begin like HTML or XML; did a download save an error page?"
                                           : " that are none of them";

    return rf_error_set(error, RF_ERR_SAMPLE, "expected a JPEG, a PNG or a WebP, but found %zu bytes%s", d->size, what);
}

static rf_status refuse_format(const decoding *d, const image_format *f, rf_error *error)
{
    if (!f)
        return refuse_unknown(d, error);
    return rf_error_set(error, RF_ERR_SAMPLE,
                        "the image is %s, and only JPEG, PNG and WebP are decoded; convert it, or take its bytes with "
                        "decode=false",
                        f->name);
}

rf_status rfi_image_decode(decoding *d, rf_error *error)
{
    const image_format *f = format_of(d->data, d->size);

    if (!f || !f->decode)
        return refuse_format(d, f, error);
    return f->decode(d, error);
}

static rf_status decode_values(decoding *d, const image_format *f, rf_error *error)
{
    RETURN_ON_ERROR(f->decode(d, error));
    if (f->fills_values)
        return RF_OK;
    return rfi_image_keep_grey(d, d->pixels, PIXEL_SIZE, 1, error);
}

rf_status rfi_image_decode_values(decoding *d, canvas *to, rf_error *error)
{
    const image_format *f = format_of(d->data, d->size);

    if (!f || !f->decode)
        return refuse_format(d, f, error);
    d->values = to;

    const rf_status status = decode_values(d, f, error);
    d->values = NULL;
    return status;
}

rf_status rfi_image_choose_region(decoding *d, const image_header *header, rf_error *error)
{
    RETURN_ON_ERROR(d->choose(d, header, error));
    if (d->values)
        d->wanted = (region){.high = {header->size[ACROSS], header->size[DOWN]}, .reduction = 1};
    return RF_OK;
}

/* Returns whether all the pixels are grey. */
static bool copy_grey_row(unsigned char *to, const unsigned char *pixel, size_t width, size_t channels, size_t size)
{
    unsigned differences = 0;

    for (size_t x = 0; x < width; x++, pixel += channels * size) {
        for (size_t i = 0; i < size; i++) {
            differences |= (pixel[i] ^ pixel[size + i]) | (pixel[i] ^ pixel[2 * size + i]);
            *to++ = pixel[i];
        }
    }
    return differences == 0;
}

rf_status rfi_image_keep_grey(decoding *d, raster from, size_t channels, size_t element_size, rf_error *error)
{
    const uint32_t *size = d->wanted.high;

    RETURN_ON_ERROR(rfi_canvas_renew(d->values, size, 1, element_size, error));
    for (size_t y = 0; y < size[DOWN]; y++) {
        unsigned char *to = d->values->now.data + y * size[ACROSS] * element_size;

        if (!copy_grey_row(to, from.first + y * from.stride, size[ACROSS], channels, element_size))
            return rf_error_set(error, RF_ERR_SAMPLE,
                                "a mask has one value a pixel, but this one's red, green and blue differ; save it as "
                                "a grey or palette PNG, or turn its colours into class numbers in a transform");
    }
    return RF_OK;
}

rf_status rfi_raster_reserve(raster *r, bytes *memory, size_t width, size_t rows, rf_error *error)
{
    r->stride = width * PIXEL_SIZE;
    if (!rfi_bytes_reserve(memory, r->stride * rows + ROW_SLACK))
        return rfi_error_no_memory(error);
    r->first = memory->data;
    return RF_OK;
}

static uint32_t tiff_number(const unsigned char *tiff, size_t at, size_t size)
{
    uint32_t value = 0;

    for (size_t i = 0; i < size; i++)
        value = value << 8 | tiff[at + (tiff[0] == 'M' ? i : size - 1 - i)];
    return value;
}

unsigned rfi_exif_orientation(const unsigned char *tiff, size_t size)
{
    enum { ENTRY_SIZE = 12, ORIENTATION = 0x112, SHORT = 3, LONG = 4 };

    if (size < 8 || (memcmp(tiff, "II*\0", 4) != 0 && memcmp(tiff, "MM\0*", 4) != 0))
        return 1;

    size_t at = (size_t)tiff_number(tiff, 4, 4) + 2;
    for (uint32_t left = at <= size ? tiff_number(tiff, at - 2, 2) : 0; left && at + ENTRY_SIZE <= size; left--) {
        const uint32_t type = tiff_number(tiff, at + 2, 2);

        if (tiff_number(tiff, at, 2) == ORIENTATION && (type == SHORT || type == LONG)) {
            const uint32_t value = tiff_number(tiff, at + 8, type == SHORT ? 2 : 4);
            return value >= 1 && value <= 8 ? value : 1;
        }
        at += ENTRY_SIZE;
    }
    return 1;
}
