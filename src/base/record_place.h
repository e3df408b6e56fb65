/* Where a reader stands in a file of any format: all that it takes to go on from there later. */
#ifndef RF_BASE_RECORD_PLACE_H
#define RF_BASE_RECORD_PLACE_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t offset; /* in whatever the format's parts count: bytes, tokens or records */
    uint64_t line;   /* in text, counted from 1; or 0 if it is not known */
    bool inside;     /* it is a cut, which may lie within a record that is another reader's */
} record_place;

#endif
