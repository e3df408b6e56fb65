/*
 * Packed shards. Checksums would stop nearly every input, so one that begins as a header does is taken for a header, a
 * newline and a block, and is given frames and an index. Any other is the file itself.
 */
#include <string.h>
#include <xxhash.h>
#include <zstd.h>

#include "../../loaders/packed/packed.h"
#include "harness.h"

static void add_frame(bytes *shard, bytes *frames, const void *data, size_t size)
{
    if (!rfi_bytes_reserve(shard, shard->size + ZSTD_compressBound(size)))
        abort();

    const size_t stored = ZSTD_compress(shard->data + shard->size, ZSTD_compressBound(size), data, size, -5);
    shard->size += stored;
    rfi_bytes_append(frames, &(frame_sizes){(uint32_t)stored, (uint32_t)size}, sizeof(frame_sizes));
}

static void wrap(const uint8_t *data, size_t header_size, size_t size)
{
    bytes shard = {0}, frames = {0}, rows = {0}, index = {0};

    add_frame(&shard, &frames, data, header_size);
    add_frame(&shard, &frames, data + header_size, size - header_size);
    rfi_bytes_append(&rows, &(uint32_t){size > header_size ? data[header_size] : 1}, sizeof(uint32_t));
    rfi_packed_index_print(&index, &frames, &rows, XXH3_64bits(data, header_size));
    rfi_bytes_append(&shard, index.data, index.size);
    fuzz_file("shard", shard.data, shard.size);
    rfi_bytes_free(&shard);
    rfi_bytes_free(&frames);
    rfi_bytes_free(&rows);
    rfi_bytes_free(&index);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *newline = size && *data == '{' ? memchr(data, '\n', size) : NULL;

    if (newline)
        wrap(data, (size_t)(newline + 1 - data), size);
    else
        fuzz_file("shard", data, size);
    fuzz_read("shard", size % 2 ? "{\"format\":\"packed\",\"max_frame_bytes\":1000000,\"mode\":\"map\"}"
                                : "{\"format\":\"packed\",\"max_frame_bytes\":1000000}");
    return 0;
}
