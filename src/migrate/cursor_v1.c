/* Each cursor of 0.1 is two or three little-endian numbers of 64 bits, one of which has the version. */
#include "migrate/cursor_v1.h"

#include <endian.h>
#include <string.h>

enum { VERSION = 1 };

bool rfi_cursor_v1_read(cursor_v1_kind kind, const void *cursor, size_t size, uint64_t begin, record_place *place)
{
    const size_t count = kind == CURSOR_V1_CSV || kind == CURSOR_V1_JSONL ? 3 : 2;
    uint64_t n[3] = {0};

    if (size != count * sizeof *n)
        return false;
    memcpy(n, cursor, size);
    for (size_t i = 0; i < count; i++)
        n[i] = le64toh(n[i]);

    switch (kind) {
    case CURSOR_V1_ARRAY: /* the row or token in the file, and the version */
    case CURSOR_V1_PACKED:
        *place = (record_place){.offset = n[0]};
        return n[1] == VERSION;
    case CURSOR_V1_ARROW: /* the row in the part, and the version */
        *place = (record_place){.offset = begin + n[0]};
        return n[1] == VERSION;
    case CURSOR_V1_IMAGES: /* the version, and the image in the part */
        *place = (record_place){.offset = begin + n[1]};
        return n[0] == VERSION;
    case CURSOR_V1_TAR: /* the version, and the byte */
        *place = (record_place){.offset = n[1]};
        return n[0] == VERSION;
    case CURSOR_V1_CSV: /* the byte, the line and the version */
        *place = (record_place){.offset = n[0], .line = n[1], .inside = begin > 0 && n[0] == begin};
        return n[2] == VERSION;
    case CURSOR_V1_JSONL: /* the byte, the newlines passed in the part, and in two halves `inside` and the version */
        *place = (record_place){.offset = n[0], .line = begin == 0 ? n[1] + 1 : 0, .inside = (uint32_t)n[2] != 0};
        return n[2] >> 32 == VERSION;
    case CURSOR_V1_NONE:
        break;
    }
    return false;
}
