/* A mix's cursor: a mix_place, and then an entry for each member. src/migrate reads version 1. */
#ifndef RF_GRAPH_MIX_CURSOR_H
#define RF_GRAPH_MIX_CURSOR_H

#include "graph/member_input.h"

enum { MIX_CURSOR_VERSION = 2 };

typedef struct {
    uint64_t version, step;
    uint64_t turn; /* that step, as its log counts it */
} mix_place;

/* What a mix counts of a member, beyond its place. */
typedef struct {
    uint64_t rows;    /* in all passes, bad ones included */
    uint64_t empties; /* by tokens: its latest rows in a run that had none */
    double credit;    /* by tokens: how far it is behind its share */
} member_tally;

/* A member that the mix no longer has keeps its entry, in case it comes back. */
typedef struct {
    uint64_t key, identity;
    member_tally tally;
    member_words place;
} mix_entry;

/* Returns the cursor of the entry's stream, or NULL if the bytes end too soon. */
static inline const void *mix_entry_take(word_reader *r, mix_entry *entry)
{
    return words_take(r, entry, sizeof *entry) ? words_take_bytes(r, entry->place.size) : NULL;
}

static inline bool mix_entry_put(bytes *to, const mix_entry *entry, const void *cursor)
{
    return words_put(to, entry, sizeof *entry) && rfi_bytes_append(to, cursor, entry->place.size);
}

#endif
