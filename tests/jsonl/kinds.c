#include "loaders/kinds.h"

static rf_source *open_plain_lines(const char *options)
{
    return open_or_fail(write_text("a", counting_lines(0, SAMPLES)), options);
}

/* With bad records among the good: one that is not JSON, and one that is too long to be read at once. */
static rf_source *open_mixed_lines(const char *options)
{
    const blob bad = text_blob(text_of("oops\n[%0100000d]\n", 0));

    write_blob("0", zstd_compressed(joined(joined(text_blob(counting_lines(0, 50)), bad), BLOB("{\"id\":50}"))));
    write_blob("1", joined(text_blob(counting_lines(51, 49)), bad));
    write_blob("2", gzipped(text_blob(counting_lines(100, SAMPLES - 100))));
    return open_or_fail(scratch_path("[0-9]"), options);
}

const kind jsonl_kinds[] = {
    {open_plain_lines, NULL},
    {open_mixed_lines, "{\"max_record_bytes\":100}"},
    {0},
};
