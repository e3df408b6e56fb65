/*
 * The weights that the mixes of one shard have had.
 *
 * A resume reads some rows again: those delivered after the cursor, and those that a stage above the mix had in hand.
 * They must be chosen as they were then, even if the weights have changed since, or twice. A stage's cursor holds an
 * old one of the mix, which cannot know of that. So the history is kept at the end of the shard's own cursor.
 */
#ifndef RF_PLAN_MIX_HISTORY_H
#define RF_PLAN_MIX_HISTORY_H

#include <ringfeed.h>

#include "base/bytes.h"

/* A member that has any weight. */
typedef struct {
    uint64_t key;
    double weight;
} keyed_weight;

/* The weights from one turn on. */
typedef struct {
    uint64_t from;
    bytes weights; /* of keyed_weight */
} weighting;

/* Of one mix. Its turns are counted as mix_trail_count() does. */
typedef struct {
    uint64_t path;
    uint64_t reached; /* the turns before this one have been chosen */
    bool exhausted;   /* it has come to the end of all its members */
    bytes weightings; /* at least one, by rising turn. The last has no end */

    /* Not saved. */
    uint64_t revision; /* changes with the weightings */
    uint32_t division; /* the number of its own in the plan */
    bool stamps;       /* the consumer marks each member's last row, so rows are stamped with their member's division */
} mix_log;

/* A member passes over its rows before this count, which were delivered by a mix that cannot be replayed. */
typedef struct {
    uint64_t path, count;
} member_floor;

/* All zero is empty. */
typedef struct mix_history {
    bytes logs;   /* of mix_log */
    bytes floors; /* of member_floor */
} mix_history;

/* The mix's log, or NULL. It stays where it is until another is added. */
mix_log *rfi_history_find(const mix_history *h, uint64_t path);

/* Adds a log that has these weights from the start. NULL if memory runs out. */
mix_log *rfi_history_add(mix_history *h, uint64_t path, const keyed_weight *weights, size_t count);

/* The member's floor, or 0. */
uint64_t rfi_history_floor(const mix_history *h, uint64_t path);

/* Gives the turns from `from` on these weights, unless they have them. False if memory runs out. */
bool rfi_log_reweigh(mix_log *log, uint64_t from, const keyed_weight *weights, size_t count);

/* The weighting of a turn. Sets `*end` to the turn at which the next begins. */
const weighting *rfi_log_weighting(const mix_log *log, uint64_t turn, uint64_t *end);

bool rfi_weighting_has(const weighting *w, uint64_t key);

/* Drops the weightings that end before a turn. */
void rfi_log_forget(mix_log *log, uint64_t turn);

/* Moves the history, if there is one, from the end of a shard's cursor to `h`, which is empty, and lowers `*size`. */
rf_status rfi_history_detach(mix_history *h, unsigned char *cursor, size_t *size, rf_error *error);

/* The inverse, which leaves `h` as it is. */
rf_status rfi_history_attach(const mix_history *h, bytes *cursor, rf_error *error);

void rfi_history_free(mix_history *h);

#endif
