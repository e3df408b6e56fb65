/* Parts of WebP images, and ones that are bad. Their pixels are compared with Pillow's in tests/python. */
#include <stdlib.h>
#include <string.h>
#include <webp/decode.h>
#include <webp/encode.h>

#include "samples.h"
#include "stages/image/canvas.h"

enum { SIDE = 48 };
enum { SIZE_AT = 4, FIRST_CHUNK_AT = 12, FIRST_CHUNK_SIZE_AT = 16, FIRST_CHUNK_DATA_AT = 20 };
enum { LOSSY, LOSSLESS, LOSSY_WITH_ALPHA, KINDS };

static blob webp_of(blob rgba, int width, int height, int kind, float quality, int filter_type)
{
    WebPConfig config;
    WebPPicture image;
    WebPMemoryWriter written;

    ck_assert(WebPConfigInit(&config) && WebPPictureInit(&image));
    config.lossless = kind == LOSSLESS;
    config.quality = quality;
    config.filter_type = filter_type;
    config.method = 1;
    image.use_argb = config.lossless;
    image.width = width;
    image.height = height;
    image.writer = WebPMemoryWrite;
    image.custom_ptr = &written;
    WebPMemoryWriterInit(&written);
    if (kind == LOSSY_WITH_ALPHA)
        ck_assert(WebPPictureImportRGBA(&image, rgba.data, width * PIXEL_SIZE));
    else
        ck_assert(WebPPictureImportRGBX(&image, rgba.data, width * PIXEL_SIZE));
    ck_assert(WebPEncode(&config, &image));
    WebPPictureFree(&image);
    return (blob){keep(written.mem), written.size};
}

static blob noisy_webp(int kind)
{
    return webp_of(noise((size_t)SIDE * SIDE * PIXEL_SIZE, 1), SIDE, SIDE, kind, 75, 1);
}

static image_header last_header;

static rf_status note_header(decoding *d, const image_header *header, rf_error *error)
{
    (void)d;
    (void)error;
    last_header = *header;
    return RF_OK;
}

static size_t rows_that_differ(blob webp, region r, bytes *memory)
{
    decoding d = {.data = webp.data, .size = webp.size, .choose = note_header, .wanted = r, .memory = memory};
    int width, height;
    const unsigned char *whole = keep(WebPDecodeRGBA(webp.data, webp.size, &width, &height));
    size_t wrong = 0;

    ck_assert_int_eq(rfi_image_decode(&d, NULL), RF_OK);
    for (size_t y = r.low[DOWN]; y < r.high[DOWN]; y++)
        wrong += memcmp(d.pixels.first + (y - r.low[DOWN]) * d.pixels.stride,
                        whole + (y * (size_t)width + r.low[ACROSS]) * PIXEL_SIZE,
                        (size_t)(r.high[ACROSS] - r.low[ACROSS]) * PIXEL_SIZE) != 0;
    return wrong;
}

START_TEST(any_part_of_any_webp_has_the_pixels_that_libwebp_gives_the_whole)
{
    bytes memory = {0};

    for (uint64_t state = 0, round = 0; round < 60; round++) {
        const unsigned width = draw(&state, 1, 70), height = draw(&state, 1, 70);
        const unsigned size[AXES] = {width, height};
        const float quality = (float)draw(&state, 0, 100);
        const blob pixels = noise((size_t)width * height * PIXEL_SIZE, round);
        const blob webp = webp_of(pixels, (int)width, (int)height, (int)(round % KINDS), quality, (int)(round % 2));

        for (int crop = 0; crop < 10; crop++) {
            region r = {.reduction = 1};

            for (int a = 0; a < AXES; a++) {
                r.low[a] = draw(&state, 0, size[a] - 1);
                r.high[a] = draw(&state, r.low[a] + 1, size[a]);
            }
            ck_assert_msg(!rows_that_differ(webp, r, &memory), "round %d, crop %d", (int)round, crop);
        }
    }
    rfi_bytes_free(&memory);
}
END_TEST

START_TEST(a_webp_cut_anywhere_is_a_bad_sample_whatever_the_crop)
{
    const blob whole = noisy_webp(_i);
    blob members = BLOB("");
    size_t cuts = 0;

    for (size_t size = FIRST_CHUNK_AT; size < whole.size; size += size < 40 || size + 9 > whole.size ? 1 : 199, cuts++)
        members = joined(members, tar_entry(text_of("%zu.webp", size), '0', part_of(whole, 0, size)));
    members = joined(members, tar_entry("whole.webp", '0', joined(whole, BLOB("more bytes"))));

    rf_source *source = open_or_fail(write_blob("a", tar_ended(members)), "{\"crop\":\"center\",\"size\":2}");
    const char *text =
        read_source(source, (rf_options){.workers = 1, .on_error = RF_ON_ERROR_SKIP, .max_skipped = cuts});
    ck_assert_uint_eq(count_of(text, "was the download cut short?"), cuts);
    ck_assert_uint_eq(count_of(text, "{\"__key__\":\"whole\",\"webp\":[[["), 1);
    rf_source_close(source);
}
END_TEST

static blob with_number(blob original, size_t offset, size_t number)
{
    for (size_t i = 0; i < 4; i++)
        original = with_byte(original, offset + i, (unsigned char)(number >> 8 * i));
    return original;
}

static const char *read_middle(blob webp)
{
    return read_path(write_blob("a.webp", webp), "{\"crop\":\"center\",\"size\":2}");
}

START_TEST(damage_below_the_crop_is_seen)
{
    const blob whole = noisy_webp(_i);
    const size_t size = (whole.size - 60) & ~(size_t)1;
    const blob short_of_rows = with_number(with_number(part_of(whole, 0, size), SIZE_AT, size - 8), FIRST_CHUNK_SIZE_AT,
                                           size - FIRST_CHUNK_DATA_AT);

    assert_contains(read_middle(short_of_rows),
                    text_of("skipped: %s: field `image`: cannot decode the WebP: its pixels", scratch_path("a.webp")));
}
END_TEST

START_TEST(a_damaged_header_is_a_bad_sample)
{
    const blob webp = noisy_webp(LOSSY_WITH_ALPHA);
    const char *alpha = memmem(webp.data, webp.size, "ALPH", 4);
    const size_t alpha_method_at = (size_t)(alpha - (const char *)webp.data) + 8;

    assert_contains(read_middle(BLOB("RIFF\0\0\0\0WEBPVP8 ")), "its header is damaged");
    assert_contains(read_middle(with_number(webp, FIRST_CHUNK_SIZE_AT, UINT32_MAX)), "its header is damaged");
    assert_contains(read_middle(with_byte(webp, alpha_method_at, 0xFF)), "its pixels are damaged");
}
END_TEST

START_TEST(an_oversized_webp_is_refused_before_it_is_decoded)
{
    const blob largest = with_number(noisy_webp(LOSSLESS), FIRST_CHUNK_DATA_AT + 1, 0x0FFFFFFF);

    assert_contains(read_middle(largest), "has 16384 x 16384 pixels; raise the option `max_pixels`");
}
END_TEST

START_TEST(a_lossless_mask_keeps_its_values_and_a_photograph_is_no_mask)
{
    const blob mask = webp_of(BLOB("\7\7\7x\0\0\0x\xFF\xFF\xFFx\7\7\7x"), 2, 2, LOSSLESS, 75, 1);
    const blob photograph = noisy_webp(LOSSLESS);
    bytes memory = {0};
    canvas values = {0};
    decoding d = {.data = mask.data, .size = mask.size, .choose = note_header, .memory = &memory};
    rf_error error;

    ck_assert_int_eq(rfi_image_decode_values(&d, &values, NULL), RF_OK);
    ck_assert_uint_eq(plane_size(&values.now), 4);
    ck_assert_mem_eq(values.now.data, "\7\0\xFF\7", 4);
    ck_assert(last_header.like_a_mask);

    d.data = photograph.data;
    d.size = photograph.size;
    ck_assert_int_eq(rfi_image_decode_values(&d, &values, &error), RF_ERR_SAMPLE);
    assert_contains(error.message, "red, green and blue differ");
    ck_assert(!last_header.like_a_mask);
    rfi_canvas_free(&values);
    rfi_bytes_free(&memory);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("webp");
    TCase *tests = add_case(suite, "webp");

    tcase_add_test(tests, any_part_of_any_webp_has_the_pixels_that_libwebp_gives_the_whole);
    tcase_add_loop_test(tests, a_webp_cut_anywhere_is_a_bad_sample_whatever_the_crop, 0, KINDS);
    tcase_add_loop_test(tests, damage_below_the_crop_is_seen, LOSSY, LOSSY_WITH_ALPHA);
    tcase_add_test(tests, a_damaged_header_is_a_bad_sample);
    tcase_add_test(tests, an_oversized_webp_is_refused_before_it_is_decoded);
    tcase_add_test(tests, a_lossless_mask_keeps_its_values_and_a_photograph_is_no_mask);
    return suite;
}
