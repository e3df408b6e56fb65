/* Folders of images, and images that are bad. Their pixels are compared with Pillow's in tests/python. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "samples.h"
#include "stages/image/decode.h"
#include "support/process.h"

#include <jpeglib.h>

enum { SIDE = 48 };

typedef struct {
    unsigned width, height;
    int channels, quality;
    int sampling[AXES]; /* of the first component */
    unsigned restart_interval;
    bool own_codes, progressive;
} jpeg_kind;

static blob jpeg_of(jpeg_kind k)
{
    const size_t stride = (size_t)k.width * k.channels;
    const blob pixels = noise(stride * k.height, 1);
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    unsigned char *data = NULL;
    unsigned long size = 0;

    jpeg_create_compress(&jpeg);
    jpeg_mem_dest(&jpeg, &data, &size);
    jpeg.image_width = k.width;
    jpeg.image_height = k.height;
    jpeg.input_components = k.channels;
    jpeg.in_color_space = (J_COLOR_SPACE[]){[1] = JCS_GRAYSCALE, [3] = JCS_RGB, [4] = JCS_CMYK}[k.channels];
    jpeg_set_defaults(&jpeg);
    jpeg_set_quality(&jpeg, k.quality, TRUE);
    jpeg.comp_info[0].h_samp_factor = k.sampling[ACROSS];
    jpeg.comp_info[0].v_samp_factor = k.sampling[DOWN];
    jpeg.restart_interval = k.restart_interval;
    jpeg.optimize_coding = k.own_codes;
    if (k.progressive)
        jpeg_simple_progression(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);
    jpeg_write_marker(&jpeg, JPEG_APP0 + 2, (const JOCTET *)"\xFF\xD8\xFF\xDA\0\2\xFF\xD9",
                      8); /* as a thumbnail does */
    for (size_t y = 0; y < k.height; y++)
        jpeg_write_scanlines(&jpeg, &(JSAMPROW){(JSAMPROW)pixels.data + y * stride}, 1);
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    return (blob){keep(data), size};
}

static blob noisy_jpeg(bool progressive)
{
    return jpeg_of((jpeg_kind){SIDE, SIDE, 3, 75, {2, 2}, .progressive = progressive});
}

static blob noisy_image(int which)
{
    return which < 2 ? noisy_jpeg(which) : png_of(noise(SIDE * 8 * 3, 2), 8, SIDE);
}

static size_t last_marker(blob jpeg, unsigned char code)
{
    const unsigned char *data = jpeg.data;
    size_t at = jpeg.size - 2;

    while (data[at] != 0xFF || data[at + 1] != code)
        at--;
    return at;
}

static const char *read_image(blob image, const char *options)
{
    return read_path(write_blob("a.jpg", image), options);
}

static rf_status keep_choice(decoding *d, const image_header *header, rf_error *error)
{
    (void)d;
    (void)header;
    (void)error;
    return RF_OK;
}

static raster decoded(blob image, region wanted, bytes *memory, bytes *scan_memory)
{
    decoding d = {image.data, image.size, keep_choice, wanted, memory, .scan_memory = scan_memory};
    rf_error error;

    ck_assert_msg(rfi_image_decode(&d, &error) == RF_OK, "%s", error.message);
    return d.pixels;
}

static jpeg_kind any_jpeg(uint64_t *state)
{
    static const int samplings[][AXES] = {{1, 1}, {2, 1}, {2, 2}, {1, 2}, {4, 1}, {3, 1}, {1, 4}};
    jpeg_kind k = {.width = draw(state, 1, 150)};

    k.height = draw(state, 1, 100);
    k.channels = (int[]){1, 3, 3, 4}[draw(state, 0, 3)];
    k.quality = (int[]){2, 20, 75, 95, 100}[draw(state, 0, 4)];
    memcpy(k.sampling, samplings[draw(state, 0, COUNT_OF(samplings) - 1)], sizeof k.sampling);
    k.restart_interval = draw(state, 0, 2) ? 0 : draw(state, 1, 9);
    k.own_codes = draw(state, 0, 1);
    k.progressive = !draw(state, 0, 7);
    return k;
}

START_TEST(any_part_of_any_jpeg_has_the_pixels_that_libjpeg_alone_gives_the_whole)
{
    bytes whole_memory = {0}, part_memory = {0}, scan_memory = {0};

    for (uint64_t state = 0, round = 0; round < 1200; round++) {
        const jpeg_kind k = any_jpeg(&state);
        const unsigned reduction = round % 2 ? 1 : 1U << draw(&state, 1, 3);
        const region all = {{0, 0}, {divide_up(k.width, reduction), divide_up(k.height, reduction)}, reduction};
        const blob jpeg = jpeg_of(k);
        region r = all;

        for (int a = 0; a < AXES; a++) {
            r.low[a] = draw(&state, 0, all.high[a] - 1);
            r.high[a] = draw(&state, r.low[a] + 1, all.high[a]);
        }

        const raster whole = decoded(jpeg, all, &whole_memory, NULL),
                     part = decoded(jpeg, r, &part_memory, &scan_memory);
        size_t wrong = 0;
        for (size_t y = r.low[DOWN]; y < r.high[DOWN]; y++)
            wrong += memcmp(part.first + (y - r.low[DOWN]) * part.stride,
                            whole.first + y * whole.stride + (size_t)r.low[ACROSS] * PIXEL_SIZE,
                            (size_t)(r.high[ACROSS] - r.low[ACROSS]) * PIXEL_SIZE) != 0;
        ck_assert_msg(!wrong, "round %d: sampling %d x %d at 1/%u", (int)round, k.sampling[ACROSS], k.sampling[DOWN],
                      reduction);
    }
    ck_assert_ptr_nonnull(scan_memory.data);
    rfi_bytes_free(&whole_memory);
    rfi_bytes_free(&part_memory);
    rfi_bytes_free(&scan_memory);
}
END_TEST

START_TEST(a_image_cut_anywhere_is_a_bad_sample_whatever_the_crop)
{
    const blob whole = noisy_image(_i);
    blob members = BLOB("");
    size_t cuts = 0;

    for (size_t size = 0; size < whole.size; size += size < 60 || size + 30 > whole.size ? 1 : 23, cuts++)
        members = joined(members, tar_entry(text_of("%zu.jpg", size), '0', part_of(whole, 0, size)));

    rf_source *source = open_or_fail(write_blob("a", tar_ended(joined(members, tar_entry("whole.jpg", '0', whole)))),
                                     "{\"crop\":\"center\",\"size\":2}");
    const char *text =
        read_source(source, (rf_options){.workers = 1, .on_error = RF_ON_ERROR_SKIP, .max_skipped = cuts});
    ck_assert_uint_eq(count_of(text, "skipped: "), cuts);
    ck_assert_uint_eq(count_of(text, "was the download cut short?"), cuts - (_i < 2 ? 3 : 8));
    ck_assert_uint_eq(count_of(text, "{\"__key__\":\"whole\",\"jpg\":[[["), 1);
    assert_contains(
        text, text_of("%s: sample 1 at byte 512: field `jpg`: expected a JPEG, a PNG or a WebP", scratch_path("a")));
    rf_source_close(source);
}
END_TEST

START_TEST(bytes_after_a_image_or_between_its_segments_change_nothing)
{
    const blob clean = noisy_image(_i);
    const char *expected = read_image(clean, NULL);

    assert_contains(expected, "{\"image\":[[[");
    assert_same_text(read_image(joined(clean, noise(999, 3)), NULL), expected);
    if (_i < 2) {
        const size_t at = last_marker(clean, 0xDB);
        assert_same_text(
            read_image(joined(joined(part_of(clean, 0, at), BLOB("junk\xFF\xFF")), part_of(clean, at, clean.size)),
                       NULL),
            expected);
    }
}
END_TEST

START_TEST(no_pixels_are_made_up_for_a_damaged_image)
{
    const blob jpeg = noisy_jpeg(false), png = noisy_image(2);
    const blob restarting = jpeg_of((jpeg_kind){SIDE, SIDE, 3, 75, {2, 2}, .restart_interval = 2});
    const char *path = scratch_path("a.jpg");

    assert_contains(read_image(joined(part_of(jpeg, 0, jpeg.size - 300), BLOB("\xFF\xD9")), NULL),
                    text_of("skipped: %s: field `image`: cannot decode the JPEG: Corrupt JPEG data", path));
    assert_contains(
        read_image(with_byte(png, 60, ((const unsigned char *)png.data)[60] ^ 1), "{\"crop\":\"center\",\"size\":1}"),
        "cannot decode the PNG: IDAT");
    assert_contains(read_image(with_byte(restarting, last_marker(restarting, JPEG_RST0 + 2) + 1, JPEG_RST0 + 3), NULL),
                    "found marker 0xd3 instead of RST2");
    assert_contains(
        read_image(joined(joined(part_of(jpeg, 0, jpeg.size - 300), repeated(BLOB("\xFF\0"), 999)), BLOB("\xFF\xD9")),
                   NULL),
        "bad Huffman code");
    assert_contains(read_image(BLOB("GIF89a"), NULL), "the image is GIF");
    assert_contains(read_image(BLOB("<html>404</html>"), NULL), "16 bytes that begin like HTML");
    assert_contains(read_image(BLOB("not found"), NULL), "9 bytes that are none of them");
    assert_contains(read_image(BLOB(""), NULL), "0 bytes; did a download or a copy fail?");
}
END_TEST

START_TEST(a_jpeg_does_not_borrow_the_tables_of_the_one_before)
{
    const blob whole = noisy_jpeg(false);

    write_nested("all/1.jpg", whole);
    write_nested("all/2.jpg", with_byte(whole, last_marker(whole, 0xDB) + 1, JPEG_COM));
    assert_contains(read_path(scratch_path("all"), NULL),
                    "2.jpg: field `image`: cannot decode the JPEG: Quantization table");
}
END_TEST

/* A first scan of the 36 luminance blocks takes 9 bytes, and libjpeg lets it come any number of times. */
START_TEST(a_jpeg_of_endless_scans_is_refused)
{
    const blob jpeg = noisy_jpeg(false);
    const size_t scan = last_marker(jpeg, 0xDA);
    const blob progressive = with_byte(part_of(jpeg, 0, scan), last_marker(jpeg, 0xC0) + 1, 0xC2);
    const blob dc_scan = joined(BLOB("\xFF\xDA\0\10\1\1\0\0\0\0"), repeated(BLOB("\0"), 9));

    assert_contains(read_image(joined(joined(progressive, repeated(dc_scan, 500)), BLOB("\xFF\xD9")), NULL),
                    "{\"image\"");
    assert_contains(read_image(joined(joined(progressive, repeated(dc_scan, 502)), BLOB("\xFF\xD9")), NULL),
                    "more than 500 scans");
}
END_TEST

START_TEST(limits_refuse_one_image_and_can_be_raised)
{
    const blob jpeg = noisy_jpeg(false);
    const size_t frame = last_marker(jpeg, 0xC0);

    assert_contains(read_image(with_byte(with_byte(jpeg, frame + 5, 0xF0), frame + 7, 0xF0), "{\"size\":2}"),
                    "has 61488 x 61488 pixels; raise the option `max_pixels` from 178956970");
    assert_contains(read_image(png_of(BLOB(""), 900000, 900000), NULL), "has 900000 x 900000 pixels");
    assert_contains(read_image(png_of(noise(3000, 0), 1000, 1), "{\"resize\":1000}"),
                    "would be resized to 1000000 x 1000");
    assert_contains(read_image(jpeg, "{\"max_pixels\":2303}"), "has 48 x 48 pixels");
    assert_contains(read_image(jpeg, "{\"max_pixels\":2304}"), "{\"image\"");
    for (int packed = 0; packed < 2; packed++) {
        const blob stored = packed ? gzipped(jpeg) : jpeg;

        assert_contains(read_image(stored, text_of("{\"max_record_bytes\":%zu}", jpeg.size - 1)), "`max_record_bytes`");
        assert_contains(read_image(stored, text_of("{\"max_record_bytes\":%zu}", jpeg.size)), "{\"image\"");
    }
}
END_TEST

/* Writes numbered images under all/, from names that are separated by spaces, and returns that folder. */
static const char *write_images(const char *names)
{
    int number = 0;

    for (char *rest = keep(strdup(names)), *name; (name = strsep(&rest, " "));)
        write_nested(text_of("all/%s", name), numbered_png(number++));
    return scratch_path("all");
}

/* How images with these labels are printed, if they are numbered from 0. A blank stands for no label. */
static const char *labelled(const char *labels)
{
    const char *text = "";

    for (int n = 0; labels[n]; n++)
        text = text_of("%s{\"image\":[[[%d,0,0]]]%s}\n", text, n,
                       labels[n] == ' ' ? "" : text_of(",\"label\":%c", labels[n]));
    return text;
}

START_TEST(order_and_labels_are_those_of_image_folder)
{
    const char *all =
        write_images("Z/9.PNG _/_DSC.JPG a/10.png a/9.jpeg a/z.png a/m/1.png a/m-n/1.png a/m/n/1.png a-b/1.png");

    write_nested("all/a/notes.txt", BLOB("text"));
    write_nested("all/a/._9.jpeg", BLOB("junk"));
    write_nested("all/.thumbnails/1.png", BLOB("junk"));
    write_nested("all/labels.csv", BLOB("a,b"));
    assert_same_text(read_path(all, NULL), labelled("012222223"));
    assert_same_text(read_path(text_of("%s/", all), "{\"mode\":\"iterable\"}"), labelled("012222223"));
    assert_same_text(read_path(all, "{\"classes\":[\"a-b\",\"none\",\"a\",\"_\",\"Z\"]}"), labelled("432222220"));
    assert_contains(read_path(all, "{\"fields\":[\"class\",\"path\"]}"),
                    text_of("{\"class\":\"a\",\"path\":\"%s/a/m/1.png\"}", all));
    ck_assert_int_eq(chdir(all), 0);
    assert_same_text(read_path(".", NULL), labelled("012222223"));
}
END_TEST

/* Closes the source. */
static const char *classes_of(rf_source *source)
{
    const rf_source_info *info = rf_source_describe(source);
    const char *const *names = info->fields[info->field_count - 1].classes, *text = "";

    for (; names && *names; names++)
        text = text_of("%s%s;", text, *names);
    rf_source_close(source);
    return text;
}

START_TEST(classes_go_with_the_label_wherever_they_still_hold)
{
    const char *all = write_images("cat/1.png cat/2.png dog/1.png");
    rf_source *pair[] = {open_or_fail(all, "{\"size\":2}"), open_or_fail(all, "{\"size\":2}")};
    rf_error error;

    assert_same_text(classes_of(rf_source_split(pair[0], 0, 0.5, 1, NULL)), "cat;dog;");
    assert_same_text(classes_of(rf_source_concat(pair, 2, NULL)), "cat;dog;");
    assert_same_text(classes_of(rf_source_zip(pair, (const char *[]){"a", "b"}, 2, NULL)), "cat;dog;");
    ck_assert_msg(rf_pack(pair[0], scratch_path("pack"), NULL, &error) == RF_OK, "%s", error.message);
    assert_same_text(classes_of(open_or_fail(scratch_path("pack"), NULL)), "cat;dog;");
    assert_same_text(classes_of(pair[1]), "cat;dog;");

    pair[1] = open_or_fail(all, "{\"size\":2,\"classes\":[\"dog\",\"cat\"]}");
    ck_assert(!rf_source_concat(pair, 2, &error));
    assert_contains(error.message, "`label` has other classes in source 1");
    ck_assert(!rf_source_mix(&(rf_mix_spec){sizeof(rf_mix_spec), pair, .count = 2}, NULL));
    assert_same_text(classes_of(pair[1]), "dog;cat;");
    rf_source_close(pair[0]);
}
END_TEST

START_TEST(other_images_take_their_class_from_their_folder_if_there_are_several)
{
    const char *all = write_images("cat/1.png cat/2.png dog/1.png");
    rf_source *both =
        rf_source_open_many((const char *[]){scratch_path("all/cat"), scratch_path("all/dog")}, 2, NULL, NULL, NULL);

    assert_same_text(read_source(both, (rf_options){0}), labelled("001"));
    assert_same_text(read_path(text_of("%s/*/*.png", all), NULL), labelled("001"));
    assert_same_text(read_path(text_of("%s/cat", all), NULL), labelled("  "));
    assert_same_text(read_path(text_of("%s/cat", all), "{\"classes\":[\"ant\",\"cat\"]}"), labelled("11"));
    assert_same_text(read_path(write_blob("nameless", numbered_png(0)), NULL), labelled(" "));
    assert_same_text(read_path(write_text("a.png", "abc"), "{\"decode\":false}"), "{\"image\":\"YWJj\"}\n");
    rf_source_close(both);
}
END_TEST

/* There are 384 parts, so each has two images. */
START_TEST(each_part_of_a_shuffled_stream_draws_on_every_class)
{
    for (int i = 0; i < 2 * 384; i++)
        write_nested(text_of("all/%d/%d.png", i % 2, i), BLOB(""));

    rf_source *source = open_or_fail(scratch_path("all"), "{\"mode\":\"iterable\",\"fields\":[\"label\"]}");
    assert_same_text(read_source(source, (rf_options){.shuffle = true, .shards = 1, .shuffle_window = 1}),
                     repeated(BLOB("{\"label\":0}\n{\"label\":1}\n"), 384).data);
    rf_source_close(source);
}
END_TEST

START_TEST(labels_in_doubt_are_refused)
{
    const char *all = write_images("a/1.png c/1.png");

    ck_assert_int_eq(mkdir(scratch_path("all/b"), 0700), 0);
    assert_contains(refusal(all, NULL, RF_ERR_FORMAT), "the class folder b holds no pictures");
    assert_same_text(read_path(all, "{\"classes\":[\"a\",\"b\",\"c\"]}"), labelled("02"));
    assert_contains(refusal(all, "{\"classes\":[\"a\",\"b\"]}", RF_ERR_ARGUMENT), "c/1.png is of the class \"c\"");
    write_nested("all/loose.png", numbered_png(2));
    assert_contains(refusal(all, NULL, RF_ERR_FORMAT), "loose.png lies beside class folders");
    assert_same_text(read_path(all, "{\"fields\":[\"image\"]}"), labelled("   "));
}
END_TEST

START_TEST(a_preview_beside_other_data_does_not_hide_it)
{
    const char *all = write_images("preview.png");

    write_nested("all/preview.json", BLOB("{}"));
    assert_same_text(read_path(all, NULL), labelled(" "));
    write_nested("all/data.jsonl", text_blob(counting_lines(0, 2)));
    assert_contains(refusal(all, NULL, RF_ERR_ARGUMENT), "several kinds");
    assert_same_text(read_path(all, "{\"format\":\"pictures\"}"), labelled(" "));
}
END_TEST

START_TEST(the_fingerprint_follows_a_image_into_another_class)
{
    rf_source *before = open_or_fail(write_images("a/1.png a/2.png b/3.png"), NULL);

    ck_assert_int_eq(rename(scratch_path("all/a/2.png"), scratch_path("all/b/2.png")), 0);

    rf_source *after = open_or_fail(scratch_path("all"), NULL);
    ck_assert_str_ne(rf_source_describe(before)->fingerprint, rf_source_describe(after)->fingerprint);
    rf_source_close(before);
    rf_source_close(after);
}
END_TEST

START_TEST(options_that_make_no_sense_are_refused)
{
    static const char *const cases[][2] = {
        {"\"crop\":\"centre\",\"size\":2", "\"center\", \"random\""},
        {"\"crop\":\"center\"", "needs `size`"},
        {"\"size\":2.5", "a whole number"},
        {"\"size\":[1,2,3]", "[height,width]"},
        {"\"size\":60000", "`max_pixels`"},
        {"\"resize\":4,\"size\":2", "go together only"},
        {"\"size\":2,\"scale\":[0.5,1]", "goes only with"},
        {"\"crop\":\"random_resized\",\"size\":2,\"ratio\":[2,1]", "[least,most]"},
        {"\"mean\":[123.7,116.3,103.5]", "rather than 255"},
        {"\"mean\":[0.5,0.5,0.5],\"channels\":1", "one for each channel"},
        {"\"std\":0", "above 0"},
        {"\"std\":0.5,\"dtype\":\"uint8\"", "\"float32\" to go with"},
        {"\"dtype\":\"float16\"", "\"uint8\" or \"float32\""},
        {"\"layout\":\"nchw\"", "channels first"},
        {"\"channels\":2", "3 for RGB"},
        {"\"decode\":false,\"flip\":true", "`flip` works on pixels"},
        {"\"decode\":false,\"dtype\":\"float32\"", "`dtype` works on pixels"},
        {"\"decode\":[\"label\"]", "the fields of bytes are: image"},
        {"\"decode\":3", "true, false or a list"},
        {"\"fields\":[\"jpg\"]", "image, label, class, path"},
        {"\"fields\":[\"label\"],\"size\":2", "no field is known to hold any"},
    };
    const char *all = write_images("a/1.png");

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_contains(refusal(all, text_of("{%s}", cases[i][0]), RF_ERR_ARGUMENT), cases[i][1]);
}
END_TEST

/* What a worker has written to after an epoch over `count` paths, in kB. */
static uint64_t private_memory_for(int count)
{
    const char *folder = scratch_path(text_of("%d", count));
    const char *original = write_nested(text_of("%d/a/original.png", count), numbered_png(0));

    for (int i = 1; i < count; i++)
        ck_assert_int_eq(link(original, text_of("%s/a/%0200d.png", folder, i)), 0);

    rf_source *source = open_or_fail(folder, "{\"fields\":[\"label\",\"path\"]}");
    const rf_options options = {
        .size = sizeof options, .batch_size = 10, .workers = 1, .shuffle = true, .epochs = 1, .prefetch = 2};
    rf_loader *loader = rf_loader_open(source, &options, NULL);
    rf_worker_stats stats = {.size = sizeof stats};

    for (rf_batch *batch; rf_loader_next(loader, &batch, NULL) == RF_OK;)
        rf_batch_release(batch);
    ck_assert_int_eq(rf_loader_worker_stats(loader, 0, &stats, NULL), RF_OK);
    ck_assert_uint_eq(stats.samples, count);

    const uint64_t kilobytes = process_number((pid_t)stats.pid, "smaps_rollup", "Private_Dirty:");
    rf_loader_close(loader);
    rf_source_close(source);
    return kilobytes;
}

/* The larger list takes 5 MB. */
START_TEST(workers_share_the_list_of_paths)
{
    const uint64_t few = private_memory_for(100);

    ck_assert_uint_lt(private_memory_for(10000), few + 1000);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("pictures");
    TCase *tests = add_case(suite, "pictures");

    tcase_add_test(tests, any_part_of_any_jpeg_has_the_pixels_that_libjpeg_alone_gives_the_whole);
    tcase_add_loop_test(tests, a_image_cut_anywhere_is_a_bad_sample_whatever_the_crop, 0, 3);
    tcase_add_loop_test(tests, bytes_after_a_image_or_between_its_segments_change_nothing, 0, 3);
    tcase_add_test(tests, no_pixels_are_made_up_for_a_damaged_image);
    tcase_add_test(tests, a_jpeg_does_not_borrow_the_tables_of_the_one_before);
    tcase_add_test(tests, a_jpeg_of_endless_scans_is_refused);
    tcase_add_test(tests, limits_refuse_one_image_and_can_be_raised);
    tcase_add_test(tests, order_and_labels_are_those_of_image_folder);
    tcase_add_test(tests, classes_go_with_the_label_wherever_they_still_hold);
    tcase_add_test(tests, other_images_take_their_class_from_their_folder_if_there_are_several);
    tcase_add_test(tests, each_part_of_a_shuffled_stream_draws_on_every_class);
    tcase_add_test(tests, labels_in_doubt_are_refused);
    tcase_add_test(tests, a_preview_beside_other_data_does_not_hide_it);
    tcase_add_test(tests, the_fingerprint_follows_a_image_into_another_class);
    tcase_add_test(tests, options_that_make_no_sense_are_refused);
    tcase_add_test(tests, workers_share_the_list_of_paths);
    return suite;
}
