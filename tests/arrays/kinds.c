#include "loaders/kinds.h"
#include "arrays/files.h"
#include "jsonl/seekable.h"

#define ITERABLE "\"mode\":\"iterable\""

enum { EOS = 999 };

static rf_source *open_npy(const char *options)
{
    write_blob("0", counting_npy(0, 60, 1));
    write_blob("2", seekable_zstd(counting_npy(60, 40, 1), 50, true));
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

static rf_source *open_npz(const char *options)
{
    for (int i = 0; i < 3; i++) {
        const blob part = counting_npy(i * 100, i < 2 ? 100 : SAMPLES - 200, 1);
        write_blob(text_of("%d.npz", i), zipped((member[]){{"x.npy", part, i == 1}, {"y.npy", part, i > 0}}, 2));
    }
    return open_or_fail(scratch_path("*.npz"), options);
}

static rf_source *open_memory(const char *options)
{
    static int32_t numbers[SAMPLES];
    const rf_arrays_spec spec = {.size = sizeof spec,
                                 .fields = &(rf_field){.name = "n", .dtype = RF_INT32},
                                 .field_count = 1,
                                 .arrays = &(rf_array){.data = numbers},
                                 .length = SAMPLES,
                                 .iterable = options};

    for (int i = 0; i < SAMPLES; i++)
        numbers[i] = i;
    return rf_source_from_arrays(&spec, NULL);
}

/* With a `seq_len` of 1, a window is its number and the next. */
static rf_source *open_windows(const char *options)
{
    write_blob("0.bin", llmc_blob(counting_tokens(0, 101)));
    write_blob("1.bin.zst", zstd_compressed(counting_tokens(100, SAMPLES - 100 + 1)));
    return open_or_fail(scratch_path("[01].bin*"), options);
}

/* Each document is its number and EOS. */
static blob numbered_documents(void)
{
    static uint16_t tokens[SAMPLES][2];

    for (int i = 0; i < SAMPLES; i++) {
        tokens[i][0] = (uint16_t)i;
        tokens[i][1] = EOS;
    }
    return (blob){tokens, sizeof tokens};
}

static rf_source *open_marked(const char *options)
{
    return open_or_fail(write_blob("a.bin", llmc_blob(numbered_documents())), options);
}

static rf_source *open_megatron(const char *options)
{
    int lengths[SAMPLES];

    for (int i = 0; i < SAMPLES; i++)
        lengths[i] = 2;
    write_blob("a.bin", numbered_documents());
    write_blob("a.idx", megatron_index(lengths, SAMPLES));
    return open_or_fail(scratch_path("a"), options);
}

const kind array_kinds[] = {
    {open_npy, NULL},
    {open_npy, "{\"mode\":\"iterable\"}"},
    {open_idx, NULL},
    {open_idx, "{\"mode\":\"iterable\"}"},
    {open_zip, NULL},
    {open_npz, NULL},
    {open_npz, "{" ITERABLE "}"},
    {open_memory, NULL},
    {open_memory, "iterable"},
    {open_windows, "{\"dtype\":\"uint16\",\"seq_len\":1}"},
    {open_windows, "{\"dtype\":\"uint16\",\"seq_len\":1,\"widen\":\"int64\"," ITERABLE "}"},
    {open_marked, "{\"eos\":999}"},
    {open_marked, "{\"eos\":999," ITERABLE "}"},
    {open_marked, "{\"eos\":999,\"pack\":2,\"pool_tokens\":20,\"document_parts\":5}"},
    {open_megatron, NULL},
    {open_megatron, "{" ITERABLE "}"},
    {open_megatron, "{\"max_tokens\":11,\"pool_tokens\":20,\"document_parts\":5}"},
    {0},
};
