/* WebP, by libwebp: a still image, or the first frame of an animation. */
#include "stages/image/decode.h"

#if RF_WITH_WEBP

#include <errno.h>
#include <string.h>
#include <webp/decode.h>
#include <webp/demux.h>

#include "base/error.h"
#include "base/number.h"

enum { CHUNK_HEADER_SIZE = 8 };
enum { CHROMA_MARGIN = 2 }; /* libwebp upsamples the edge of a crop as if the image ended there */

/* libwebp gives some damage the status of a failed allocation, and its parser gives no status, so errno decides. */
static rf_status refuse(const char *what, rf_error *error)
{
    if (errno == ENOMEM)
        return rfi_error_no_memory(error);
    return rf_error_set(error, RF_ERR_SAMPLE, "cannot decode the WebP: its %s damaged", what);
}

static bool is_whole(const decoding *d)
{
    const unsigned char *length = d->data + 4;

    return (length[0] | length[1] << 8 | length[2] << 16 | (size_t)length[3] << 24) <= d->size - CHUNK_HEADER_SIZE;
}

/* Some writers keep the prefix that EXIF has in a JPEG. */
static unsigned find_orientation(const WebPDemuxer *file)
{
    static const char prefix[] = "Exif\0";
    WebPChunkIterator exif;

    if (!WebPDemuxGetChunk(file, "EXIF", 1, &exif))
        return 1;

    size_t skipped = 0;
    if (exif.chunk.size >= sizeof prefix && memcmp(exif.chunk.bytes, prefix, sizeof prefix) == 0)
        skipped = sizeof prefix;

    const unsigned orientation = rfi_exif_orientation(exif.chunk.bytes + skipped, exif.chunk.size - skipped);
    WebPDemuxReleaseChunkIterator(&exif);
    return orientation;
}

/* After a lossless stream's header, one bit says that a transform follows, and two that it is colour indexing. */
static bool has_palette(const WebPData *frame)
{
    enum { FIRST_TRANSFORM = CHUNK_HEADER_SIZE + 5, COLOUR_INDEXING = 7 };

    return frame->size > FIRST_TRANSFORM && memcmp(frame->bytes, "VP8L", 4) == 0 &&
           (frame->bytes[FIRST_TRANSFORM] & COLOUR_INDEXING) == COLOUR_INDEXING;
}

/* The alpha lands in the spare byte, and so is dropped. */
static rf_status read_part(const WebPData *frame, const region *part, raster to, rf_error *error)
{
    const size_t width = part->high[ACROSS] - part->low[ACROSS], rows = part->high[DOWN] - part->low[DOWN];
    WebPDecoderConfig config;

    if (!WebPInitDecoderConfig(&config))
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "this build is for another version of libwebp; rebuild it");
    config.options.use_cropping = true;
    config.options.crop_left = (int)part->low[ACROSS];
    config.options.crop_top = (int)part->low[DOWN];
    config.options.crop_width = (int)width;
    config.options.crop_height = (int)rows;
    config.output.colorspace = MODE_RGBA;
    config.output.is_external_memory = true;
    config.output.u.RGBA = (WebPRGBABuffer){
        .rgba = to.first, .stride = (int)to.stride, .size = (rows - 1) * to.stride + width * PIXEL_SIZE};
    errno = 0;
    if (WebPDecode(frame->bytes, frame->size, &config) != VP8_STATUS_OK)
        return refuse("pixels are", error);
    return RF_OK;
}

static unsigned char *pixel_at(raster r, size_t x, size_t y)
{
    return r.first + y * r.stride + x * PIXEL_SIZE;
}

/* A crop of a lossy image begins at an even pixel, as its colour does. */
static uint32_t start_before(uint32_t low)
{
    return low > CHROMA_MARGIN ? (low - CHROMA_MARGIN) & ~1U : 0;
}

/* This goes on to the image's last row, since libwebp would not see damage below the crop. */
static rf_status read_region(decoding *d, const WebPData *frame, const uint32_t *size, rf_error *error)
{
    const region *r = &d->wanted;
    const uint32_t left = start_before(r->low[ACROSS]), top = start_before(r->low[DOWN]);
    const uint32_t right = (uint32_t)min_u64(r->high[ACROSS] + CHROMA_MARGIN, size[ACROSS]);

    RETURN_ON_ERROR(rfi_raster_reserve(&d->pixels, d->memory, right - left, size[DOWN] - top, error));
    RETURN_ON_ERROR(read_part(frame, &(region){.low = {left, top}, .high = {right, size[DOWN]}}, d->pixels, error));
    d->pixels.first = pixel_at(d->pixels, r->low[ACROSS] - left, r->low[DOWN] - top);
    return RF_OK;
}

/* An animation's first frame may cover only a part of the image. As in Pillow, the rest is black. */
static rf_status read_small_frame(decoding *d, const WebPIterator *frame, const uint32_t *size, rf_error *error)
{
    const region all = {.high = {(uint32_t)frame->width, (uint32_t)frame->height}};

    RETURN_ON_ERROR(rfi_raster_reserve(&d->pixels, d->memory, size[ACROSS], size[DOWN], error));
    memset(d->pixels.first, 0, d->pixels.stride * size[DOWN]);

    const raster place = {pixel_at(d->pixels, (size_t)frame->x_offset, (size_t)frame->y_offset), d->pixels.stride};
    RETURN_ON_ERROR(read_part(&frame->fragment, &all, place, error));
    d->pixels.first = pixel_at(d->pixels, d->wanted.low[ACROSS], d->wanted.low[DOWN]);
    return RF_OK;
}

/* The parser has checked that the frame lies within the image. */
static rf_status read_frame(decoding *d, const WebPDemuxer *file, const WebPIterator *frame, rf_error *error)
{
    const image_header header = {
        .size = {WebPDemuxGetI(file, WEBP_FF_CANVAS_WIDTH), WebPDemuxGetI(file, WEBP_FF_CANVAS_HEIGHT)},
        .orientation = find_orientation(file),
        .most_reduction = 1,
        .like_a_mask = has_palette(&frame->fragment),
    };

    RETURN_ON_ERROR(rfi_image_choose_region(d, &header, error));
    if ((uint32_t)frame->width < header.size[ACROSS] || (uint32_t)frame->height < header.size[DOWN])
        return read_small_frame(d, frame, header.size, error);
    return read_region(d, &frame->fragment, header.size, error);
}

rf_status rfi_webp_decode(decoding *d, rf_error *error)
{
    const WebPData data = {.bytes = d->data, .size = d->size};
    WebPIterator frame;
    rf_status status;

    if (!is_whole(d))
        return rf_error_set(error, RF_ERR_SAMPLE,
                            "the WebP stops unfinished after %zu bytes; was the download cut short?", d->size);
    errno = 0;

    WebPDemuxer *file = WebPDemux(&data);
    if (file && WebPDemuxGetFrame(file, 1, &frame)) {
        status = read_frame(d, file, &frame, error);
        WebPDemuxReleaseIterator(&frame);
    } else {
        status = refuse("header is", error);
    }
    WebPDemuxDelete(file);
    return status;
}

#else

rf_status rfi_webp_decode(decoding *d, rf_error *error)
{
    (void)d;
    return rf_error_set(error, RF_ERR_UNSUPPORTED, "this build cannot decode WebP; install libwebp-dev and rebuild it");
}

#endif
