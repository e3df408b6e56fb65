#include "loaders/kinds.h"

static rf_source *open_npy(const char *options)
{
    write_blob("0", counting_npy(0, 100, 1));
    write_blob("1", gzipped(counting_npy(100, SAMPLES - 100, 1)));
    return open_or_fail(scratch_path("[0-9]"), options);
}

static rf_source *open_idx(const char *options)
{
    unsigned char file[8 + SAMPLES] = {0, 0, 0x08, 1, 0, 0, 0, SAMPLES};

    for (int i = 0; i < SAMPLES; i++)
        file[8 + i] = (unsigned char)i;
    return open_or_fail(scratch_file("a", file, sizeof file), options);
}

static rf_source *open_zip(const char *options)
{
    rf_source *sources[] = {open_idx(options), open_npy(options)};
    rf_source *both = rf_source_zip(sources, (const char *[]){"a", "b"}, 2, NULL);

    rf_source_close(sources[0]);
    rf_source_close(sources[1]);
    return both;
}

const kind array_kinds[] = {
    {open_npy, NULL}, {open_npy, "{\"mode\":\"iterable\"}"},
    {open_idx, NULL}, {open_idx, "{\"mode\":\"iterable\"}"},
    {open_zip, NULL}, {0},
};
