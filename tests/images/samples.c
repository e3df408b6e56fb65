#include "samples.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/hash.h"

enum { BLOCK = 512 };

unsigned draw(uint64_t *state, unsigned least, unsigned most)
{
    return least + (unsigned)(hash_pair(7, (*state)++) % (most - least + 1));
}

blob noise(size_t size, uint64_t seed)
{
    unsigned char *data = keep(malloc(size + 1));

    for (size_t i = 0; i < size; i++)
        data[i] = (unsigned char)hash_pair(seed, i);
    return (blob){data, size};
}

blob part_of(blob whole, size_t begin, size_t end)
{
    return (blob){(const char *)whole.data + begin, end - begin};
}

static unsigned char *copy_of(blob original)
{
    return memcpy(keep(malloc(original.size)), original.data, original.size);
}

blob with_byte(blob original, size_t offset, unsigned char value)
{
    unsigned char *data = copy_of(original);

    data[offset] = value;
    return (blob){data, original.size};
}

static blob word(uint32_t stored)
{
    return (blob){copy_of((blob){&stored, sizeof stored}), sizeof stored};
}

blob png_chunk(const char *type, blob data)
{
    const blob body = joined(text_blob(type), data);

    return joined(joined(word(htobe32(data.size)), body), word(htobe32(crc32(0, body.data, body.size))));
}

blob stored_png(blob stored, uint32_t width, uint32_t height, int colour_type, int depth, blob chunks)
{
    const unsigned char kind[5] = {(unsigned char)depth, (unsigned char)colour_type};
    const blob header = joined(joined(word(htobe32(width)), word(htobe32(height))), (blob){kind, sizeof kind});
    const size_t stride = stored.size / height;
    blob rows = BLOB("");

    for (size_t at = 0; at < stored.size; at += stride)
        rows = joined(joined(rows, BLOB("\0")), part_of(stored, at, at + stride));

    uLongf size = compressBound(rows.size);
    unsigned char *packed = keep(malloc(size));
    ck_assert_int_eq(compress(packed, &size, rows.data, rows.size), Z_OK);
    return joined(joined(joined(BLOB("\x89PNG\r\n\x1A\n"), png_chunk("IHDR", header)), chunks),
                  joined(png_chunk("IDAT", (blob){packed, size}), png_chunk("IEND", BLOB(""))));
}

blob png_of(blob pixels, uint32_t width, uint32_t height)
{
    return stored_png(pixels, width, height, 2, 8, BLOB(""));
}

blob numbered_png(int number)
{
    return png_of((blob){(unsigned char[]){(unsigned char)number, 0, 0}, 3}, 1, 1);
}

const char *write_nested(const char *name, blob content)
{
    for (const char *slash = name; (slash = strchr(slash, '/')); slash++)
        mkdir(scratch_path(text_of("%.*s", (int)(slash - name), name)), 0700);
    return write_blob(name, content);
}

blob amended_header(blob header, size_t offset, blob text)
{
    unsigned char *block = copy_of(header);
    unsigned sum = 0;

    memcpy(block + offset, text.data, text.size);
    memset(block + 148, ' ', 8);
    for (size_t i = 0; i < BLOCK; i++)
        sum += block[i];
    snprintf((char *)block + 148, 7, "%06o", sum & 0777777);
    return (blob){block, BLOCK};
}

blob tar_header(const char *name, char type, uint64_t size)
{
    char block[BLOCK] = {[156] = type, [257] = 'u', 's', 't', 'a', 'r', '\0', '0', '0'};

    snprintf(block, 100, "%s", name);
    return amended_header((blob){block, BLOCK}, 124, text_blob(text_of("%011" PRIo64, size)));
}

blob tar_entry(const char *name, char type, blob data)
{
    static const char zeros[BLOCK];

    return joined(joined(tar_header(name, type, data.size), data), (blob){zeros, -data.size % BLOCK});
}

blob tar_file(const char *name, const char *text)
{
    return tar_entry(name, '0', text_blob(text));
}

blob tar_ended(blob members)
{
    return joined(members, repeated(BLOB("\0"), 2 * BLOCK));
}

static void append(bytes *b, blob more)
{
    ck_assert(rfi_bytes_append(b, more.data, more.size));
}

blob counting_members(int first, int count)
{
    bytes all = {0};

    append(&all, BLOB(""));
    for (int n = first; n < first + count; n++) {
        append(&all, tar_file(text_of("%d.cls", n), text_of("%d", n)));
        append(&all, tar_file(text_of("%d.txt", n), text_of("text %d", n)));
    }
    return (blob){keep(all.data), all.size};
}

const char *counting_samples(int first, int count)
{
    bytes all = {0};

    for (int n = first; n < first + count; n++)
        append(&all, text_blob(text_of("{\"__key__\":\"%d\",\"cls\":%d,\"txt\":\"text %d\"}\n", n, n, n)));
    append(&all, BLOB("\0"));
    return keep(all.data);
}
