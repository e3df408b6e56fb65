/* .npy, .npz, IDX, token files and Megatron's index. The first byte chooses the format, the mode and the cut. */
#include <unistd.h>

#include "../../loaders/array/value.h"
#include "harness.h"

enum { MEGATRON_BYTES = 64 };

static void read_value(const uint8_t *data, size_t size)
{
    npy_value value;

    if (rfi_npy_value(&value, data, size, NULL) != RF_OK)
        return;

    void *numbers = malloc(row_layout_size(&value.layout) + 1);
    npy_value_copy(&value, numbers);
    free(numbers);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const ways[] = {
        "\"npy\"",
        "\"npz\"",
        "\"idx\"",
        "\"npy\",\"seq_len\":3,\"vocab_size\":100,\"widen\":\"int64\"",
        "\"npy\",\"bos\":1,\"widen\":\"int32\"",
        "\"tokens\",\"seq_len\":2",
        "\"tokens\",\"dtype\":\"uint16\",\"eos\":1",
        "\"tokens\",\"dtype\":\"uint16\",\"eos\":1,\"pack\":5,\"pool_tokens\":10,\"vocab_size\":60000",
        "\"megatron\"",
        "\"megatron\",\"max_tokens\":9,\"cut\":\"long\"",
    };
    static const uint8_t tokens[MEGATRON_BYTES];
    char options[256];

    if (size == 0)
        return 0;

    const size_t way = data[0] / 2U % (sizeof ways / sizeof *ways);
    snprintf(options, sizeof options,
             "{\"format\":%s,\"mode\":\"%s\",\"max_map_bytes\":16777216,\"max_record_bytes\":65536}", ways[way],
             data[0] % 2 ? "iterable" : "map");
    if (access("a.bin", F_OK) != 0)
        fuzz_file("a.bin", tokens, sizeof tokens);
    fuzz_read(fuzz_file(way < 8 ? "input" : "a.idx", data + 1, size - 1), options);
    read_value(data + 1, size - 1);
    return 0;
}
