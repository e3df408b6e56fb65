/* From the bytes of a JPEG, a PNG or a WebP to the pixels of one part of it. */
#ifndef RF_STAGES_IMAGE_DECODE_H
#define RF_STAGES_IMAGE_DECODE_H

#include <ringfeed.h>

#include "base/bytes.h"

#define PILLOW_PIXEL_LIMIT 178956970

enum { PIXEL_SIZE = 4 };     /* red, green, blue and a spare byte, so that a pixel fills a vector's lane */
enum { ROW_SLACK = 128 };    /* the bytes after any row of pixels that a kernel may touch */
enum { ACROSS, DOWN, AXES }; /* the indices of every pair of sizes or coordinates */

/* The pixels from `low` up to `high`, in an image that was reduced by a factor. */
typedef struct {
    uint32_t low[AXES], high[AXES];
    unsigned reduction;
} region;

/* A region's pixels. `first` is the one at `low`. */
typedef struct {
    unsigned char *first;
    size_t stride;
} raster;

typedef struct {
    uint32_t size[AXES];     /* as stored */
    unsigned orientation;    /* EXIF's, from 1 to 8 */
    unsigned most_reduction; /* a power of two: how far the decoder itself can scale down */
    bool coarse_colour;      /* when it does, colour keeps only half of the resolution */
    bool like_a_mask;        /* it is stored without loss and with one value a pixel: a palette's index, or grey */
} image_header;

typedef struct decoding decoding;
struct canvas;

/* One image's way through a decoder. */
struct decoding {
    const unsigned char *data;
    size_t size;

    /* Called once the header is known, and before anything of the image's size is allocated, to set `wanted`. */
    rf_status (*choose)(decoding *d, const image_header *header, rf_error *error);
    region wanted;

    bytes *memory;      /* for the pixels; kept from one image to the next */
    bytes *scan_memory; /* likewise for huffman.h. Without it libjpeg does that stage itself */
    raster pixels;

    bool may_be_mask;      /* the pixels will not be used, so a depth map is no error */
    struct canvas *values; /* for the decoders: set during rfi_image_decode_values() */
};

/*
 * An image that is cut, damaged or of another format is RF_ERR_SAMPLE. So is one of 16-bit grey that would be black in
 * 8 bits. No message has the place.
 */
rf_status rfi_image_decode(decoding *d, rf_error *error);

/*
 * Decodes a whole mask or depth map into one plane of the values as stored, 1 or 2 bytes each: a palette's indices, or
 * levels of grey. An image whose colour channels differ is RF_ERR_SAMPLE. `choose` is called, but `wanted` becomes all.
 */
rf_status rfi_image_decode_values(decoding *d, struct canvas *to, rf_error *error);

bool rfi_image_recognise(const unsigned char *head, size_t size);

/* The rest is for the decoders. */

rf_status rfi_jpeg_decode(decoding *d, rf_error *error);
rf_status rfi_png_decode(decoding *d, rf_error *error);
rf_status rfi_webp_decode(decoding *d, rf_error *error);

/* Calls `choose`, and wants the whole of a mask. */
rf_status rfi_image_choose_region(decoding *d, const image_header *header, rf_error *error);

/* Fills `values` from whole rows of red, green and blue, which must be equal. Any further channel is passed over. */
rf_status rfi_image_keep_grey(decoding *d, raster from, size_t channels, size_t element_size, rf_error *error);

/* Makes room for `rows` rows of `width` pixels. */
rf_status rfi_raster_reserve(raster *r, bytes *memory, size_t width, size_t rows, rf_error *error);

/* The orientation in EXIF's TIFF structure, or 1 if there is none to be had. */
unsigned rfi_exif_orientation(const unsigned char *tiff, size_t size);

#endif
