#include "arrays/files.h"

#include <endian.h>
#include <stdlib.h>
#include <zlib.h>

static void put(bytes *b, blob more)
{
    ck_assert(rfi_bytes_append(b, more.data, more.size));
}

static void put_number(bytes *b, uint64_t number, size_t size)
{
    put(b, (blob){&(uint64_t){htole64(number)}, size});
}

static blob finished(const bytes *b)
{
    return (blob){keep(b->data), b->size};
}

blob number_blob(uint64_t number, size_t size)
{
    bytes b = {0};

    put_number(&b, number, size);
    return finished(&b);
}

/* What a member's header and its entry in the directory have in common. */
static void put_description(bytes *b, const member *m, blob stored)
{
    put_number(b, 20, 4); /* the version needed, and no flags */
    put_number(b, m->deflated ? 8 : 0, 6);
    put_number(b, crc32_z(0, m->content.data, m->content.size), 4);
    put_number(b, stored.size, 4);
    put_number(b, m->content.size, 4);
    put_number(b, strlen(m->name), 4);
}

blob zipped(const member *members, size_t count)
{
    enum { GZIP_HEADER = 10, GZIP_TRAILER = 8 };
    bytes archive = {0}, directory = {0};

    for (const member *m = members; m < members + count; m++) {
        const blob gzip = gzipped(m->content);
        const blob stored = m->deflated
                                ? (blob){(const char *)gzip.data + GZIP_HEADER, gzip.size - GZIP_HEADER - GZIP_TRAILER}
                                : m->content;

        put(&directory, BLOB("PK\1\2\24\0"));
        put_description(&directory, m, stored);
        put(&directory, repeated(BLOB("\0"), 10));
        put_number(&directory, archive.size, 4);
        put(&directory, text_blob(m->name));
        put(&archive, BLOB("PK\3\4"));
        put_description(&archive, m, stored);
        put(&archive, joined(text_blob(m->name), stored));
    }

    const size_t begin = archive.size;
    put(&archive, (blob){directory.data, directory.size});
    put(&archive, BLOB("PK\5\6\0\0\0\0"));
    put_number(&archive, count << 16 | count, 4);
    put_number(&archive, directory.size, 4);
    put_number(&archive, begin, 6);
    rfi_bytes_free(&directory);
    return finished(&archive);
}

blob counting_tokens(int first, int count)
{
    uint16_t *tokens = keep(calloc((size_t)count + 1, sizeof *tokens));

    for (int i = 0; i < count; i++)
        tokens[i] = htole16((uint16_t)(first + i));
    return (blob){tokens, (size_t)count * sizeof *tokens};
}

blob llmc_blob(blob tokens)
{
    const uint32_t header[256] = {htole32(20240520), htole32(1), htole32((uint32_t)tokens.size / 2)};

    return joined((blob){header, sizeof header}, tokens);
}

blob megatron_index(const int *lengths, size_t count)
{
    bytes index = {0};

    put(&index, BLOB("MMIDIDX\0\0\1\0\0\0\0\0\0\0\10"));
    put_number(&index, count, 8);
    put_number(&index, count + 1, 8);
    for (size_t i = 0; i < count; i++)
        put_number(&index, (uint64_t)lengths[i], 4);
    for (size_t i = 0, place = 0; i < count; place += 2 * (size_t)lengths[i++])
        put_number(&index, place, 8);
    for (size_t i = 0; i <= count; i++)
        put_number(&index, i, 8);
    return finished(&index);
}
