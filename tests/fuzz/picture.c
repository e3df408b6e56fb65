/* JPEG, PNG, WebP and EXIF, through every kind of crop and as masks. The input's size picks the options. */
#include <string.h>

#include "harness.h"
#include "stages/image/canvas.h"

#define LIMITED "{\"format\":\"pictures\",\"max_pixels\":200000,\"exif\":true,"

static rf_status choose_corner(decoding *d, const image_header *header, rf_error *error)
{
    const uint32_t width = header->size[ACROSS], height = header->size[DOWN];

    d->wanted = (region){{width / 2, height / 2}, {width, height}, 1};
    return (uint64_t)width * height <= 200000 ? RF_OK : rf_error_set(error, RF_ERR_SAMPLE, "too large");
}

static rf_status choose_top(decoding *d, const image_header *header, rf_error *error)
{
    const rf_status status = choose_corner(d, header, error);

    d->wanted = (region){.high = {1, 1}, .reduction = 1};
    return status;
}

/* A JPEG is decoded only as far as its crop, so only the others promise this. */
static void compare_verdicts_on_two_crops(const uint8_t *data, size_t size)
{
    static bytes pixels;
    decoding top = {.data = data, .size = size, .choose = choose_top, .memory = &pixels};
    decoding corner = {.data = data, .size = size, .choose = choose_corner, .memory = &pixels};

    if (size > 0 && data[0] != 0xFF && rfi_image_decode(&top, NULL) != rfi_image_decode(&corner, NULL))
        abort();
}

static void decode_as_mask(const uint8_t *data, size_t size)
{
    bytes pixels = {0};
    canvas values = {0};
    decoding d = {.data = data, .size = size, .choose = choose_corner, .memory = &pixels};
    const rf_status status = rfi_image_decode_values(&d, &values, NULL);

    if (status != RF_OK && status != RF_ERR_SAMPLE)
        abort();
    rfi_canvas_free(&values);
    rfi_bytes_free(&pixels);
}

/* Where 0xFF is doubled, which no encoder does within a scan, libjpeg keeps coefficients from a first, failed try. */
static void compare_huffman_stages(const uint8_t *data, size_t size)
{
    static bytes our_pixels, their_pixels, scan;
    decoding ours = {data, size, choose_corner, .memory = &our_pixels, .scan_memory = &scan};
    decoding theirs = {data, size, choose_corner, .memory = &their_pixels};
    const region *r = &ours.wanted;

    if (size == 0 || data[0] != 0xFF || memmem(data, size, "\xFF\xFF\0", 3) || rfi_image_decode(&ours, NULL) != RF_OK ||
        rfi_image_decode(&theirs, NULL) != RF_OK)
        return;
    for (size_t y = 0; y < r->high[DOWN] - r->low[DOWN]; y++)
        if (memcmp(ours.pixels.first + y * ours.pixels.stride, theirs.pixels.first + y * theirs.pixels.stride,
                   (size_t)(r->high[ACROSS] - r->low[ACROSS]) * PIXEL_SIZE) != 0)
            abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const options[] = {
        LIMITED "\"layout\":\"chw\"}",
        LIMITED "\"crop\":\"random_resized\",\"size\":[3,35],\"flip\":true,\"mean\":0.5}",
        LIMITED "\"crop\":\"random_resized\",\"size\":2,\"scale\":[0.001,1],\"ratio\":[0.1,10]}",
        LIMITED "\"crop\":\"center\",\"resize\":9,\"size\":7,\"channels\":1}",
        LIMITED "\"crop\":\"random\",\"size\":[5,17],\"flip\":true}",
        LIMITED "\"resize\":3,\"dtype\":\"float32\",\"layout\":\"hwc\"}",
    };

    fuzz_read(fuzz_file("input", data, size), options[size % (sizeof options / sizeof *options)]);
    compare_huffman_stages(data, size);
    compare_verdicts_on_two_crops(data, size);
    decode_as_mask(data, size);
    return 0;
}
