#include "loaders/kinds.h"

/* Several shards, each of several frames. */
static const char *write_pack(void)
{
    const rf_task task = {.size = sizeof task, .shard_bytes = 600, .frame_bytes = 40};
    rf_source *lines = open_or_fail(write_text("lines", counting_lines(0, SAMPLES)), NULL);
    rf_error error;

    ck_assert_msg(rf_pack(lines, scratch_path("shards"), &task, &error) == RF_OK, "%s", error.message);
    rf_source_close(lines);
    return scratch_path("shards");
}

static rf_source *open_shards(const char *options)
{
    return open_or_fail(write_pack(), options);
}

static rf_source *open_manifest(const char *options)
{
    return open_or_fail(text_of("%s/_manifest.json", write_pack()), options);
}

const kind packed_kinds[] = {
    {open_shards, NULL},
    {open_shards, "{\"mode\":\"map\"}"},
    {open_manifest, NULL},
    {0},
};
