#include "stages/documents/ids.h"

#include <inttypes.h>
#include <string.h>

/* Loops of a constant length become vector code at -O2. */
enum { BLOCK = 32, CHECKED_BLOCK = 128 };

#define INLINED inline __attribute__((always_inline))

static const option options[] = {ID_OPTIONS};

bool rfi_id_rule_is_asked(const open_request *r)
{
    return option_value(r->options, &options[VOCAB_SIZE]) || option_value(r->options, &options[WIDEN]);
}

rf_status rfi_id_rule_read(id_rule *rule, const open_request *r, rf_field *fields, size_t count, rf_error *error)
{
    const char *widen = cJSON_GetStringValue(option_value(r->options, &options[WIDEN]));
    const uint64_t vocabulary = option_count(r->options, &options[VOCAB_SIZE]);

    if (!rfi_id_rule_is_asked(r))
        return RF_OK;
    if (count != 1 || !dtype_is_integer(fields->dtype))
        return rf_error_set(error, RF_ERR_ARGUMENT, "`vocab_size` and `widen` are for one field of integers");

    const rf_dtype stored = fields->dtype;
    const rf_dtype delivered = widen ? rfi_dtype_called(widen) : stored;
    if (widen && delivered != RF_INT32 && delivered != RF_INT64)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the option `widen` must be \"int32\" or \"int64\", not \"%s\"",
                            widen);
    if (rf_dtype_size(delivered) < rf_dtype_size(stored))
        return rf_error_set(error, RF_ERR_ARGUMENT, "`widen` is %s, but `%s` is already %s", widen, fields->name,
                            rf_dtype_name(stored));
    *rule = (id_rule){.stored = stored, .delivered = delivered, .limit = vocabulary, .vocabulary = vocabulary > 0};
    if (dtype_most(delivered) < dtype_most(stored) && (!vocabulary || vocabulary > dtype_most(delivered))) {
        rule->limit = dtype_most(delivered) + 1;
        rule->vocabulary = false;
    }
    fields->dtype = delivered;
    return RF_OK;
}

/* Passes whole blocks that have no id above `most`. Taken as unsigned, a negative id is above it. */
#define DEFINE_PASS(name, type)                                    \
    static size_t name(const type *ids, size_t count, type most)   \
    {                                                              \
        size_t at = 0;                                             \
        for (; at + CHECKED_BLOCK <= count; at += CHECKED_BLOCK) { \
            type above = 0;                                        \
            for (size_t i = 0; i < CHECKED_BLOCK; i++)             \
                above |= ids[at + i] > most;                       \
            if (above)                                             \
                break;                                             \
        }                                                          \
        return at;                                                 \
    }

DEFINE_PASS(pass_halves, uint16_t)
DEFINE_PASS(pass_words, uint32_t)

static uint64_t find_bad(const id_rule *rule, const void *ids, size_t count)
{
    const uint64_t most = min_u64(rule->limit - 1, dtype_most(rule->stored));
    const size_t size = rf_dtype_size(rule->stored);
    size_t at = size == 2   ? pass_halves(ids, count, (uint16_t)most)
                : size == 4 ? pass_words(ids, count, (uint32_t)most)
                            : 0;

    while (at < count && (uint64_t)load_id(rule->stored, ids, at) <= most)
        at++;
    return at < count ? at : RF_UNKNOWN;
}

/* A block is read whole before its wider form is written, which ends no later than the block does. */
static INLINED void widen_block(void *to, size_t to_size, const void *from, rf_dtype stored, size_t size, size_t count)
{
    union {
        uint8_t bytes[BLOCK];
        uint16_t halves[BLOCK];
        uint32_t words[BLOCK];
    } block;

    memcpy(&block, from, count * size);
    for (size_t i = 0; to_size == 4 && i < count; i++)
        ((int32_t *)to)[i] = (int32_t)load_id(stored, &block, i);
    for (size_t i = 0; to_size == 8 && i < count; i++)
        ((int64_t *)to)[i] = load_id(stored, &block, i);
}

static INLINED void widen_from(unsigned char *to, size_t to_size, rf_dtype stored, size_t size, size_t count)
{
    const unsigned char *from = to + count * (to_size - size);
    size_t at = 0;

    for (; at + BLOCK <= count; at += BLOCK)
        widen_block(to + at * to_size, to_size, from + at * size, stored, size, BLOCK);
    widen_block(to + at * to_size, to_size, from + at * size, stored, size, count - at);
}

/* The types that tokens are kept in get loops of their own. */
static void widen(void *room, size_t to_size, rf_dtype stored, size_t count)
{
    if (stored == RF_UINT16 && to_size == 4)
        widen_from(room, 4, RF_UINT16, 2, count);
    else if (stored == RF_UINT16)
        widen_from(room, 8, RF_UINT16, 2, count);
    else if (stored == RF_UINT32)
        widen_from(room, 8, RF_UINT32, 4, count);
    else if (stored == RF_INT32)
        widen_from(room, 8, RF_INT32, 4, count);
    else
        widen_from(room, to_size, stored, min_u64(rf_dtype_size(stored), 2), count);
}

static void explain(const id_rule *rule, int64_t id, rf_error *cause)
{
    const bool negative = id < 0 && dtype_is_signed(rule->stored);

    rf_error_set(cause, RF_ERR_SAMPLE, "the token %s%" PRIu64, negative ? "-" : "",
                 negative ? -(uint64_t)id : (uint64_t)id);
    if (rule->vocabulary)
        rf_error_set(cause, RF_ERR_SAMPLE,
                     "%s is outside the vocabulary of %" PRIu64 "; are the tokenizer and the type %s right?",
                     cause->message, rule->limit, rf_dtype_name(rule->stored));
    else
        rf_error_set(cause, RF_ERR_SAMPLE, "%s does not fit in %s; change `widen`", cause->message,
                     rf_dtype_name(rule->delivered));
}

uint64_t rfi_ids_settle(const id_rule *rule, void *room, size_t count, rf_error *cause)
{
    const void *ids = id_rule_place(rule, room, count);
    const uint64_t bad = rule->limit ? find_bad(rule, ids, count) : RF_UNKNOWN;

    if (bad != RF_UNKNOWN)
        explain(rule, load_id(rule->stored, ids, bad), cause);
    if (ids != room)
        widen(room, rf_dtype_size(rule->delivered), rule->stored, count);
    return bad;
}
