/* The cursors that the formats of 0.1 wrote, each in its own way. States of version 1 hold them. */
#ifndef RF_MIGRATE_CURSOR_V1_H
#define RF_MIGRATE_CURSOR_V1_H

#include <stddef.h>

#include "base/record_place.h"

typedef enum {
    CURSOR_V1_NONE, /* the format came later */
    CURSOR_V1_ARRAY,
    CURSOR_V1_ARROW,
    CURSOR_V1_CSV,
    CURSOR_V1_IMAGES,
    CURSOR_V1_JSONL,
    CURSOR_V1_PACKED,
    CURSOR_V1_TAR
} cursor_v1_kind;

/* Reads a cursor in the part that begins at `begin`. False if it is not one of that kind. */
bool rfi_cursor_v1_read(cursor_v1_kind kind, const void *cursor, size_t size, uint64_t begin, record_place *place);

#endif
