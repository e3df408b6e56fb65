/* JPEG, by libjpeg-turbo, which can leave out the rows and columns around a region and reduce it as it decodes. */
#include "stages/image/decode.h"

#if RF_WITH_JPEG

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

#include "base/number.h"
#include "stages/image/huffman.h"

enum { MOST_SCANS = 500 };  /* real files have about 10, and each costs a pass over the image however short it is */
enum { CHROMA_MARGIN = 4 }; /* libjpeg upsamples the edge of a crop as if the image ended there */
enum { ROWS_AT_ONCE = 16 };
enum { MARKER_TEM = 0x01, MARKER_SOI = 0xD8, MARKER_EXIF = JPEG_APP0 + 1 };

typedef struct {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    rf_error *error;
    rf_status status;
} decoder;

static rf_status refuse_cut(size_t size, rf_error *error)
{
    return rf_error_set(error, RF_ERR_SAMPLE, "the JPEG stops unfinished after %zu bytes; was the download cut short?",
                        size);
}

static _Noreturn void on_error(j_common_ptr common)
{
    decoder *j = (decoder *)common;
    char text[JMSG_LENGTH_MAX];

    j->errors.format_message(common, text);
    j->status = rf_error_set(j->error, j->errors.msg_code == JERR_OUT_OF_MEMORY ? RF_ERR_MEMORY : RF_ERR_SAMPLE,
                             "cannot decode the JPEG: %s", text);
    longjmp(j->escape, 1);
}

/* After most warnings libjpeg makes pixels up. These few are about oddities of real cameras, and lose nothing. */
static void on_message(j_common_ptr common, int level)
{
    const int code = common->err->msg_code;

    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR && code != JWRN_ADOBE_XFORM &&
        code != JWRN_NOT_SEQUENTIAL)
        on_error(common);
}

static void on_progress(j_common_ptr common)
{
    decoder *j = (decoder *)common;

    if (j->jpeg.input_scan_number > MOST_SCANS) {
        j->status = rf_error_set(j->error, RF_ERR_SAMPLE, "the JPEG has more than %d scans", MOST_SCANS);
        longjmp(j->escape, 1);
    }
}

/* Leaves `*at` after the next marker that is not part of a scan's data, and returns its code, or 0 if there is none. */
static int next_marker(const decoding *d, size_t *at)
{
    for (const unsigned char *p; *at + 1 < d->size && (p = memchr(d->data + *at, 0xFF, d->size - 1 - *at));) {
        *at = (size_t)(p - d->data) + 1;
        if (p[1] > MARKER_TEM && p[1] != 0xFF && (p[1] < JPEG_RST0 || p[1] > MARKER_SOI)) {
            ++*at;
            return p[1];
        }
    }
    return 0;
}

/*
 * Decoding stops at the region's last row, but whether an image is cut must not depend on the crop. So this walks the
 * segments, and through the scans as well unless the data ends as a JPEG does. It notes the orientation on the way.
 */
static bool is_whole(const decoding *d, unsigned *orientation)
{
    enum { MARKER_SOS = 0xDA };
    const bool ends_well = d->data[d->size - 2] == 0xFF && d->data[d->size - 1] == JPEG_EOI;
    size_t at = 2;

    for (int marker; (marker = next_marker(d, &at));) {
        if (marker == JPEG_EOI || (marker == MARKER_SOS && ends_well))
            return true;

        const unsigned char *segment = d->data + at;
        const size_t length = at + 2 <= d->size ? (size_t)segment[0] << 8 | segment[1] : SIZE_MAX;
        if (length > d->size - at)
            return false;
        if (marker == MARKER_EXIF && *orientation == 1 && length >= 8 && memcmp(segment + 2, "Exif\0\0", 6) == 0)
            *orientation = rfi_exif_orientation(segment + 8, length - 8);
        at += length;
    }
    return false;
}

/* Like Pillow, this takes the inks to be inverted as Photoshop writes them, and uses no colour profile. */
static void convert_cmyk(unsigned char *pixel, size_t count)
{
    for (; count; count--, pixel += PIXEL_SIZE)
        for (int c = 0; c < 3; c++)
            pixel[c] = (unsigned char)((pixel[c] * pixel[3] + 127) / 255);
}

static rf_status read_region(struct jpeg_decompress_struct *jpeg, decoding *d, rf_error *error)
{
    const region *r = &d->wanted;
    const size_t rows = r->high[DOWN] - r->low[DOWN];
    JDIMENSION left = r->low[ACROSS] > CHROMA_MARGIN ? r->low[ACROSS] - CHROMA_MARGIN : 0;
    JDIMENSION width = (JDIMENSION)min_u64(r->high[ACROSS] + CHROMA_MARGIN, jpeg->output_width) - left;

    jpeg_crop_scanline(jpeg, &left, &width);
    if (d->scan_memory)
        rfi_huffman_take_over(jpeg, (size_t)left * r->reduction, (size_t)(left + width) * r->reduction, d->scan_memory);

    const rf_status status = rfi_raster_reserve(&d->pixels, d->memory, width, rows, error);
    if (status != RF_OK)
        return status;
    jpeg_skip_scanlines(jpeg, r->low[DOWN]);
    for (size_t done = 0; done < rows;) {
        const size_t count = min_u64(ROWS_AT_ONCE, rows - done);
        JSAMPROW places[ROWS_AT_ONCE];

        for (size_t i = 0; i < count; i++)
            places[i] = d->pixels.first + (done + i) * d->pixels.stride;

        const size_t got = jpeg_read_scanlines(jpeg, places, (JDIMENSION)count);
        if (got == 0)
            return refuse_cut(d->size, error);
        done += got;
    }
    if (jpeg->out_color_space == JCS_CMYK)
        convert_cmyk(d->pixels.first, width * rows);
    d->pixels.first += (size_t)(r->low[ACROSS] - left) * PIXEL_SIZE;
    return RF_OK;
}

static rf_status decode(decoder *j, decoding *d, unsigned orientation)
{
    struct jpeg_decompress_struct *jpeg = &j->jpeg;

    jpeg_create_decompress(jpeg);
    jpeg->progress = &j->progress;
    jpeg_mem_src(jpeg, d->data, d->size);
    jpeg_read_header(jpeg, TRUE);

    /* libjpeg makes up for subsampled colour by reducing it less, but only as far as it can on both axes. */
    const image_header header = {{jpeg->image_width, jpeg->image_height},
                                 orientation,
                                 .most_reduction = DCTSIZE,
                                 .coarse_colour = jpeg->max_h_samp_factor != jpeg->max_v_samp_factor};
    const rf_status status = rfi_image_choose_region(d, &header, j->error);
    if (status != RF_OK)
        return status;
    jpeg->out_color_space = jpeg->num_components == 4 ? JCS_CMYK : JCS_EXT_RGBX;
    jpeg->scale_num = 1;
    jpeg->scale_denom = d->wanted.reduction;
    jpeg_start_decompress(jpeg);
    return read_region(jpeg, d, j->error);
}

/* `j` is the caller's, since what this function itself changed after setjmp() would be lost. */
static void decode_or_escape(decoder *j, decoding *d, unsigned orientation)
{
    if (!setjmp(j->escape))
        j->status = decode(j, d, orientation);
}

rf_status rfi_jpeg_decode(decoding *d, rf_error *error)
{
    /* A decoder keeps its tables, and an image that lacks its own must not borrow those of the worker's last. */
    decoder j = {.progress = {.progress_monitor = on_progress}, .error = error};
    unsigned orientation = 1;

    if (!is_whole(d, &orientation))
        return refuse_cut(d->size, error);
    j.jpeg.err = jpeg_std_error(&j.errors);
    j.errors.error_exit = on_error;
    j.errors.emit_message = on_message;
    decode_or_escape(&j, d, orientation);
    jpeg_destroy_decompress(&j.jpeg);
    return j.status;
}

#else

rf_status rfi_jpeg_decode(decoding *d, rf_error *error)
{
    (void)d;
    return rf_error_set(error, RF_ERR_UNSUPPORTED, "this build cannot decode JPEG; install libjpeg-dev and rebuild it");
}

#endif
