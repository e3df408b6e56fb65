#include "loaders/kinds.h"
#include "jsonl/seekable.h"
#include "samples.h"

static rf_source *open_plain_tar(const char *options)
{
    return open_or_fail(write_blob("a", tar_ended(counting_members(0, SAMPLES))), options);
}

/* With a bad sample among the good, and with frames that end within members. */
static rf_source *open_seekable_tars(const char *options)
{
    const blob bad = joined(tar_file("bad.cls", "oops"), tar_file("bad.txt", ""));

    write_blob("0", tar_ended(joined(joined(counting_members(0, 50), bad), counting_members(50, 50))));
    write_blob("1", seekable_zstd(tar_ended(counting_members(100, SAMPLES - 100)), 10000, true));
    return open_or_fail(scratch_path("[0-9]"), options);
}

static rf_source *open_compressed_tars(const char *options)
{
    write_blob("0", gzipped(tar_ended(counting_members(0, 50))));
    write_blob("1", zstd_compressed(tar_ended(counting_members(50, 50))));
    write_blob("2",
               gzipped(joined(tar_ended(counting_members(100, 3)), tar_ended(counting_members(103, SAMPLES - 103)))));
    return open_or_fail(scratch_path("[0-9]"), options);
}

/* The rows are in the opposite order to the files. */
static rf_source *open_files_with_metadata(const char *options)
{
    const char *table = "";

    for (int n = 0; n < SAMPLES; n++) {
        write_nested(text_of("all/%c/%03d.wav", 'a' + n % 3, n), BLOB("abc"));
        table = text_of("%c/%03d.wav,%d\n%s", 'a' + n % 3, n, n, table);
    }
    write_text("all/metadata.csv", text_of("file_name,id\n%s", table));
    return open_or_fail(scratch_path("all"), options);
}

static rf_source *open_class_folders_of_arrays(const char *options)
{
    for (int n = 0; n < SAMPLES; n++)
        write_nested(text_of("all/%c/%03d.npy", 'a' + n % 3, n), counting_npy(n, 1, 1 + n % 2));
    return open_or_fail(scratch_path("all"), options);
}

#if RF_WITH_PNG

/* The first pixel's red is the number however it is cropped and flipped, and the rest show how it was. */
static blob telling_png(int number)
{
    unsigned char pixels[4 * 3 * 3];

    memcpy(pixels, noise(sizeof pixels, number).data, sizeof pixels);
    for (size_t at = 0; at < sizeof pixels; at += 3)
        pixels[at] = (unsigned char)number;
    return png_of((blob){pixels, sizeof pixels}, 4, 3);
}

static rf_source *open_class_folders(const char *options)
{
    for (int n = 0; n < SAMPLES; n++)
        write_nested(text_of("all/%c/%03d.png", 'a' + n % 3, n), telling_png(n));
    write_nested("all/b/cut.png", part_of(numbered_png(0), 0, 40));
    return open_or_fail(scratch_path("all"), options);
}

static rf_source *open_tar_of_images(const char *options)
{
    blob members = BLOB("");

    for (int n = 0; n < SAMPLES; n++)
        members = joined(members, tar_entry(text_of("%d.png", n), '0', telling_png(n)));
    return open_or_fail(write_blob("a", tar_ended(members)), options);
}

#endif

#define AUGMENTED "\"crop\":\"random_resized\",\"size\":2,\"flip\":true"

const kind image_kinds[] = {
    {open_plain_tar, NULL},
    {open_seekable_tars, NULL},
    {open_seekable_tars, "{\"mode\":\"map\"}"},
    {open_compressed_tars, NULL},
    {open_files_with_metadata, "{\"mode\":\"iterable\",\"fields\":[\"id\",\"audio\"]}"},
    {open_class_folders_of_arrays, NULL},
#if RF_WITH_PNG
    {open_class_folders, "{" AUGMENTED "}"},
    {open_class_folders, "{\"mode\":\"iterable\"," AUGMENTED "}"},
    {open_tar_of_images, "{" AUGMENTED "}"},
#endif
    {0},
};
