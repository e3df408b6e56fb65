/*
 * Priorities. A row's mass is its priority to the power alpha. The truth is the rating of its cell, which enters the
 * ring with the row. Two trees follow from that, one of sums to draw by and one of minima to scale the weights.
 *
 * A node is always worked out afresh from its children and never added to, so nothing can drift, and anyone may do it
 * at any time. Before changing a mass, a writer slot marks its position as unsummed, until the trees have the change. A
 * sampler first sums whatever is marked, so it draws by the truth even if the writer slot's owner is dead or stopped.
 */
#ifndef RF_REPLAY_PRIORITY_H
#define RF_REPLAY_PRIORITY_H

#include "replay/replay.h"

/* The masses of 2^32 rows then add up to a finite float. */
#define MOST_PRIORITY 1e28

/* Masses are not negative, so their bits are in the same order as they are. */
static inline uint32_t bits_of(float mass)
{
    uint32_t bits;

    memcpy(&bits, &mass, sizeof bits);
    return bits;
}

/* A rating and a node are both a mass below a tag. A rating's tag is its row's lap, and a node's counts its writes. */
static inline float mass_of(uint64_t tagged)
{
    const uint32_t bits = (uint32_t)tagged;
    float mass;

    memcpy(&mass, &bits, sizeof mass);
    return mass;
}

static inline uint64_t with_tag(uint64_t tag, float mass)
{
    return tag << 32 | bits_of(mass);
}

static inline bool has_tag(uint64_t tagged, uint64_t tag)
{
    return tagged >> 32 == (uint32_t)tag;
}

/* 0 for an empty position. It counts only if the entry still stands afterwards. */
static inline float entry_mass(const rf_replay *r, uint64_t entry)
{
    return entry ? mass_of(word_get(&r->ratings[index_of(r, entry)])) : 0;
}

/* A position that was drawn, and the mass that it was drawn by. */
typedef struct {
    uint64_t position;
    float mass;
} pick;

rf_status rfi_priority_check(const rf_replay *r, const double *priorities, size_t count, rf_error *error);
float rfi_priority_mass(const rf_replay *r, double priority);

/* Before the mass at a position changes; and, at the latest when the writer slot is left, after. */
void rfi_priority_mark(rf_replay *r, writer_slot *s, uint64_t position);
void rfi_priority_settle(rf_replay *r, writer_slot *s);

/* Brings the trees up to date with `count` positions, or with all that any writer slot has marked. */
void rfi_priority_sum(rf_replay *r, uint64_t first, uint64_t count);
void rfi_priority_catch_up(rf_replay *r);

/* Goes down the tree for each pick, using r->top numbers of the random stream. A pick may come out with no mass. */
void rfi_priority_pick(const rf_replay *r, uint64_t *stream, pick *picks, size_t count);

#endif
