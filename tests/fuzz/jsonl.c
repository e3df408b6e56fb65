/* JSON Lines, under the options that the first byte picks. */
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const options[] = {
        "{\"format\":\"jsonl\"}",
        "{\"format\":\"jsonl\",\"infer_bytes\":1,\"pad\":true}",
        "{\"format\":\"jsonl\",\"mode\":\"map\",\"max_record_bytes\":60,\"max_depth\":4}",
        "{\"format\":\"jsonl\",\"raw\":true,\"max_record_bytes\":40}",
        "{\"format\":\"jsonl\",\"fields\":[\"a.b\",\"a.0.c\",\"t\"],\"types\":{\"a.b\":\"json\",\"a.0.c\":\"int8\","
        "\"t\":\"text\"}}",
        "{\"format\":\"jsonl\",\"mode\":\"map\",\"types\":{\"a\":\"float32[][2]\",\"b\":\"uint16[3]\",\"c\":\"bool[][]["
        "]\"}}",
    };

    if (size > 0)
        fuzz_read(fuzz_file("input", data + 1, size - 1), options[data[0] % (sizeof options / sizeof *options)]);
    return 0;
}
