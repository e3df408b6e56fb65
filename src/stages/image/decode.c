/* Tells an image's format by its content, and holds what the decoders share. */
#include "stages/image/decode.h"

#include <string.h>

#include "base/error.h"
#include "base/number.h"

typedef struct {
    const char *name;
    const char *magic;
    size_t magic_at, magic_size;
    rf_status (*decode)(decoding *d, rf_error *error); /* NULL for a format that is only named in the refusal */
} image_format;

#define MAGIC(at, text) (text), (at), sizeof(text) - 1

static const image_format formats[] = {
    {"JPEG", MAGIC(0, "\xFF\xD8\xFF"), rfi_jpeg_decode},
    {"PNG", MAGIC(0, "\x89PNG\r\n\x1A\n"), rfi_png_decode},
    {"WebP", MAGIC(8, "WEBP"), NULL},
    {"GIF", MAGIC(0, "GIF8"), NULL},
    {"BMP", MAGIC(0, "BM"), NULL},
    {"TIFF", MAGIC(0, "II*\0"), NULL},
    {"TIFF", MAGIC(0, "MM\0*"), NULL},
    {"PGM", MAGIC(0, "P5"), NULL},
    {"PPM", MAGIC(0, "P6"), NULL},
    {"HEIF or AVIF", MAGIC(4, "ftyp"), NULL},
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
                                           : " that are neither";

    return rf_error_set(error, RF_ERR_SAMPLE, "expected a JPEG or a PNG, but found %zu bytes%s", d->size, what);
}

rf_status rfi_image_decode(decoding *d, rf_error *error)
{
    const image_format *f = format_of(d->data, d->size);

    if (!f)
        return refuse_unknown(d, error);
    if (!f->decode)
        return rf_error_set(error, RF_ERR_SAMPLE,
                            "the picture is %s, and only JPEG and PNG are decoded; convert it, or take its bytes with "
                            "decode=false",
                            f->name);
    return f->decode(d, error);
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
