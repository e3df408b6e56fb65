/* What the options `vocab_size` and `widen` do to token ids. */
#ifndef RF_STAGES_DOCUMENTS_IDS_H
#define RF_STAGES_DOCUMENTS_IDS_H

#include "base/type.h"
#include "loaders/format.h"

/* These begin the table of each stage that offers them. */
enum { VOCAB_SIZE, WIDEN, ID_OPTION_COUNT };
/* clang-format off */
#define ID_OPTIONS                                                                                      \
    [VOCAB_SIZE] = {.name = "vocab_size", .type = OPTION_COUNT, .least = 1, .most = UINT64_C(1) << 53}, \
    [WIDEN] = {.name = "widen", .type = OPTION_TEXT}
/* clang-format on */

/* All zero does nothing. */
typedef struct {
    rf_dtype stored, delivered;
    uint64_t limit;  /* ids are from 0 to one below it; 0 for any */
    bool vocabulary; /* the limit is `vocab_size`, and not that of the delivered type */
} id_rule;

/* The largest value of an integer type. */
static inline uint64_t dtype_most(rf_dtype dtype)
{
    return UINT64_MAX >> (64 - 8 * rf_dtype_size(dtype) + dtype_is_signed(dtype));
}

static inline __attribute__((always_inline)) int64_t load_id(rf_dtype dtype, const void *ids, size_t i)
{
    switch (dtype) {
    case RF_INT8:
        return ((const int8_t *)ids)[i];
    case RF_UINT8:
        return ((const uint8_t *)ids)[i];
    case RF_INT16:
        return ((const int16_t *)ids)[i];
    case RF_UINT16:
        return ((const uint16_t *)ids)[i];
    case RF_INT32:
        return ((const int32_t *)ids)[i];
    case RF_UINT32:
        return ((const uint32_t *)ids)[i];
    default:
        return ((const int64_t *)ids)[i];
    }
}

bool rfi_id_rule_is_asked(const open_request *r);

/* Reads the options for a lone field, and gives it the delivered type. */
rf_status rfi_id_rule_read(id_rule *rule, const open_request *r, rf_field *fields, size_t count, rf_error *error);

/* Where `count` stored ids go in the room for as many delivered ones: at its end, so that they widen in place. */
static inline void *id_rule_place(const id_rule *rule, void *room, size_t count)
{
    if (!rule->stored)
        return room;
    return (unsigned char *)room + count * (rf_dtype_size(rule->delivered) - rf_dtype_size(rule->stored));
}

/* Checks and widens the ids put there. Returns the place of the first bad one, with its `cause`, or RF_UNKNOWN. */
uint64_t rfi_ids_settle(const id_rule *rule, void *room, size_t count, rf_error *cause);

#endif
