#include "jsonl/seekable.h"

#include <endian.h>
#include <stdlib.h>
#include <xxhash.h>
#include <zstd.h>

static void put_number(FILE *to, size_t number)
{
    fwrite(&(uint32_t){htole32((uint32_t)number)}, sizeof(uint32_t), 1, to);
}

static void put_frame(FILE *file, FILE *table, blob packed, blob plain, bool checksums)
{
    fwrite(packed.data, 1, packed.size, file);
    put_number(table, packed.size);
    put_number(table, plain.size);
    if (checksums)
        put_number(table, XXH64(plain.data, plain.size, 0));
}

blob seekable_zstd(blob plain, size_t frame_size, bool checksums)
{
    char *data, *entries, *packed = keep(malloc(ZSTD_compressBound(frame_size)));
    size_t size, entries_size, frames = 0;
    FILE *file = open_memstream(&data, &size), *table = open_memstream(&entries, &entries_size);

    for (size_t at = 0; at < plain.size; at += frame_size, frames++) {
        const blob part = {(const char *)plain.data + at, min_u64(frame_size, plain.size - at)};
        if (checksums && at / frame_size % 3 == 0) {
            put_frame(file, table, BLOB("\x50\x2A\x4D\x18\2\0\0\0hi"), BLOB(""), true);
            frames++;
        }
        put_frame(file, table,
                  (blob){packed, ZSTD_compress(packed, ZSTD_compressBound(frame_size), part.data, part.size, 1)}, part,
                  checksums);
    }
    put_number(table, frames);
    fputc(checksums ? 0x80 : 0, table);
    put_number(table, 0x8F92EAB1);
    fclose(table);
    put_number(file, 0x184D2A5E);
    put_number(file, entries_size);
    fwrite(keep(entries), 1, entries_size, file);
    fclose(file);
    return (blob){keep(data), size};
}
