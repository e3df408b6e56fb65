/* A loader's saved state, and its JSON form. ringfeed-state(5) describes the format. */
#ifndef RF_PLAN_STATE_H
#define RF_PLAN_STATE_H

#include <ringfeed.h>

#include "base/bytes.h"

enum { STATE_VERSION = 1, IDENTITY_TEXT = 128 };

/* What must be the same for a state to mean the same. */
typedef enum {
    SAME_STYLE,
    SAME_FIELDS,
    SAME_LENGTH,
    SAME_PARTS,
    SAME_PART_LENGTHS,
    SAME_FINGERPRINT,
    SAME_ORDER,
    SAME_SEED,
    SAME_DROP_LAST,
    SAME_BATCH_SIZE,
    SAME_KEEP_TAILS,
    SAME_SHUFFLE_WINDOW,
    SAME_SHUFFLE_BYTES,
    SAME_COUNT
} identity_item;

typedef struct {
    char text[SAME_COUNT][IDENTITY_TEXT]; /* empty where an item does not apply */
} identity;

/* Text that is too long or not plain ASCII is stored as its hash. */
void rfi_identity_set(identity *id, identity_item item, const char *text);
void rfi_identity_set_number(identity *id, identity_item item, uint64_t number);

/* Fails, naming each item that differs. `now` says where the second identity is from, such as "this loader". */
rf_status rfi_identity_compare(const identity *saved, const identity *other, const char *now, rf_error *error);

/* How far one shard has been delivered. */
typedef struct {
    uint64_t index;
    uint64_t batches;  /* whole ones, in this epoch */
    bytes cursor;      /* after the last of them */
    bool tail_reached; /* the batch after the cursor is its short last one, whose bad samples have been listed */
    uint64_t taken;    /* the rows of that tail that have gone into merged batches */
    bool done;         /* nothing of it is left in this epoch */
    bool counted;      /* it has been read to its end, */
    uint64_t samples;  /* and had this many, bad ones included */
} shard_state;

typedef struct {
    identity identity;
    uint64_t epoch;
    uint64_t skipped; /* in this epoch */
    uint64_t rank, world_size, batch_size;

    /* Map-style. Every step before `position` has been delivered, except those that begin at the `missing` ones. */
    uint64_t position;
    uint64_t *missing; /* rising */
    size_t missing_count;

    /* Iterable. */
    uint64_t all_shards; /* 0 for a map-style source */
    shard_state *shards; /* those of the ranks that saved, rising */
    size_t shard_count;
    bool level;           /* the ranks were kept in step */
    uint64_t dealt_for;   /* the ranks that this epoch's deal is balanced for; 0 if the parts are dealt in turn */
    uint64_t step, steps; /* taken in this epoch, and at which it ends or RF_UNKNOWN */
    uint64_t step_ranks;  /* the world size that those two are counted for */
} state;

static inline bool state_has_all_shards(const state *s)
{
    return s->shard_count == s->all_shards;
}

/* Whether nothing of its epoch has been delivered. */
bool rfi_state_is_at_start(const state *s);

char *rfi_state_print(const state *s, rf_error *error);

/* Call rfi_state_free() whatever the result. */
rf_status rfi_state_parse(state *s, const char *text, rf_error *error);
void rfi_state_free(state *s);

/* The names of the identity's items, in JSON and in messages. */
extern const char *const rfi_identity_names[SAME_COUNT];

#endif
