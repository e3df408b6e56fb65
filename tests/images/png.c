/* Masks and depth maps in PNG files. */
#include <string.h>

#include "samples.h"
#include "stages/image/canvas.h"

enum { GREY = 0, RGB = 2, PALETTE = 3, GREY_ALPHA = 4, RGBA = 6 };

static image_header last_header;

static rf_status note_header(decoding *d, const image_header *header, rf_error *error)
{
    (void)error;
    last_header = *header;
    d->wanted = (region){.high = {1, 1}, .reduction = 1};
    return RF_OK;
}

/* The values with a space after each, or the error. */
static const char *values_of(blob png)
{
    bytes memory = {0};
    canvas values = {0};
    decoding d = {.data = png.data, .size = png.size, .choose = note_header, .memory = &memory};
    const planes *plane = &values.now;
    const char *text = "";
    rf_error error;

    if (rfi_image_decode_values(&d, &values, &error) != RF_OK) {
        ck_assert_int_eq(error.status, RF_ERR_SAMPLE);
        text = text_of("%s", error.message);
    } else {
        for (size_t at = 0; at < plane_size(plane); at += plane->element_size) {
            uint16_t value = plane->data[at];

            if (plane->element_size == sizeof value)
                memcpy(&value, plane->data + at, sizeof value);
            text = text_of("%s%d ", text, value);
        }
    }
    rfi_canvas_free(&values);
    rfi_bytes_free(&memory);
    return text;
}

/* Two rows of two pixels. */
static blob square(blob stored, int colour_type, int depth)
{
    blob chunks = BLOB("");

    if (colour_type == PALETTE)
        chunks = joined(png_chunk("PLTE", noise((size_t)3 << depth, 0)), png_chunk("tRNS", BLOB("\0")));
    if (colour_type == GREY)
        chunks = png_chunk("tRNS", BLOB("\0\1"));
    return stored_png(stored, 2, 2, colour_type, depth, chunks);
}

START_TEST(a_palette_gives_its_indices_at_any_depth)
{
    assert_same_text(values_of(square(BLOB("\x80\x40"), PALETTE, 1)), "1 0 0 1 ");
    assert_same_text(values_of(square(BLOB("\xC0\x60"), PALETTE, 2)), "3 0 1 2 ");
    assert_same_text(values_of(square(BLOB("\xF0\x17"), PALETTE, 4)), "15 0 1 7 ");
    assert_same_text(values_of(square(BLOB("\xFF\0\1\x14"), PALETTE, 8)), "255 0 1 20 ");
    ck_assert(last_header.like_a_mask);
}
END_TEST

START_TEST(grey_gives_the_values_that_pillow_gives)
{
    assert_same_text(values_of(square(BLOB("\x80\x40"), GREY, 1)), "1 0 0 1 ");
    assert_same_text(values_of(square(BLOB("\xC0\x60"), GREY, 2)), "255 0 85 170 ");
    assert_same_text(values_of(square(BLOB("\xF0\x17"), GREY, 4)), "255 0 17 119 ");
    assert_same_text(values_of(square(BLOB("\xFF\0\1\x14"), GREY, 8)), "255 0 1 20 ");
    assert_same_text(values_of(square(BLOB("\1\xF4\2\x6C\0\1\xFF\xFF"), GREY, 16)), "500 620 1 65535 ");
    ck_assert(last_header.like_a_mask);
}
END_TEST

START_TEST(alpha_is_dropped_and_equal_colours_are_one_value)
{
    assert_same_text(values_of(square(BLOB("\1a\2b\3c\4d"), GREY_ALPHA, 8)), "1 2 3 4 ");
    assert_same_text(values_of(square(BLOB("\1\1aa\0\2bb\0\3cc\0\4dd"), GREY_ALPHA, 16)), "257 2 3 4 ");
    ck_assert(last_header.like_a_mask);
    assert_same_text(values_of(square(BLOB("\1\1\1\2\2\2\3\3\3\4\4\4"), RGB, 8)), "1 2 3 4 ");
    assert_same_text(values_of(square(BLOB("\1\1\1a\2\2\2b\3\3\3c\4\4\4d"), RGBA, 8)), "1 2 3 4 ");
    assert_same_text(values_of(square(repeated(BLOB("\1\xF4"), 12), RGB, 16)), "500 500 500 500 ");
    ck_assert(!last_header.like_a_mask);
}
END_TEST

START_TEST(a_mask_of_colours_is_refused_wherever_they_differ)
{
    const blob grey = repeated(BLOB("\7"), 24);

    for (size_t at = 0; at < grey.size; at++)
        assert_contains(values_of(square(with_byte(grey, at, 8), RGB, 16)), "red, green and blue differ");
}
END_TEST

START_TEST(a_mask_that_is_cut_or_no_image_is_a_bad_sample)
{
    const blob whole = square(BLOB("\1\2\3\4"), GREY, 8);

    for (size_t size = 8; size < whole.size; size++)
        assert_contains(values_of(part_of(whole, 0, size)), "was the download cut short?");
    assert_contains(values_of(BLOB("GIF89a")), "the image is GIF");
}
END_TEST

/* The middle one of three rows, which have one pixel of 16-bit grey each. */
static const char *middle_of(blob stored)
{
    return read_path(write_blob("a.png", stored_png(stored, 1, 3, GREY, 16, BLOB(""))),
                     "{\"crop\":\"center\",\"size\":1}");
}

START_TEST(a_depth_map_is_not_turned_into_a_black_image_whatever_the_crop)
{
    assert_contains(middle_of(BLOB("\1\xF4\2\0\2\x6C")), "values of 500 to 620 would become 1 to 2");
    assert_contains(middle_of(BLOB("\0\0\0\0\0\3")), "name the field in `masks`");
    assert_contains(middle_of(BLOB("\0\0\2\0\x0F\xFF")), "name the field in `masks`");
    assert_same_text(middle_of(BLOB("\0\0\2\0\x10\0")), "{\"image\":[[[2,2,2]]]}\n");
    assert_same_text(middle_of(BLOB("\0\0\0\0\0\0")), "{\"image\":[[[0,0,0]]]}\n");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("png");
    TCase *tests = add_case(suite, "png");

    tcase_add_test(tests, a_palette_gives_its_indices_at_any_depth);
    tcase_add_test(tests, grey_gives_the_values_that_pillow_gives);
    tcase_add_test(tests, alpha_is_dropped_and_equal_colours_are_one_value);
    tcase_add_test(tests, a_mask_of_colours_is_refused_wherever_they_differ);
    tcase_add_test(tests, a_mask_that_is_cut_or_no_image_is_a_bad_sample);
    tcase_add_test(tests, a_depth_map_is_not_turned_into_a_black_image_whatever_the_crop);
    return suite;
}
