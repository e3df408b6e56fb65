/* Trees of sources made at random, each with the list of samples that it should give. */
#ifndef RF_TESTS_RANDOM_TREE_H
#define RF_TESTS_RANDOM_TREE_H

#include "support/fixture.h"

/* Every choice comes from one stream of random numbers. Draw once in a statement, since C leaves the order open. */
void seed_choices(uint64_t seed);
uint64_t below(uint64_t bound);

static inline bool one_in(uint64_t count)
{
    return below(count) == 0;
}

typedef struct {
    uint64_t value; /* a number that its leaf gave it, and above that how many transforms it has been through */
    bool bad;       /* it is skipped */
} item;

typedef struct {
    item *items;
    size_t count;
} item_list;

enum { MOST_MEMBERS = 3 };

typedef struct {
    rf_source *source;
    const char *text; /* for messages */
    item_list list;   /* in the order of an unshuffled epoch; for a mix, one member after another */
    bool fails_late;  /* a transform fails on some samples, which shortens their batches */
    bool transforms, has_bad_index;
    bool lacks_bad; /* the list lacks some bad records, so it does not tell the others' positions */

    size_t member_count; /* 0 unless it is a mix */
    rf_source *member_sources[MOST_MEMBERS];
    item_list members[MOST_MEMBERS];
    bool endless;
} tree;

/* Where there is a transform, a map-style source's samples may be fetched with it, once their batch is assembled. */
static inline bool may_shorten_batches(const tree *t)
{
    return t->fails_late || (t->transforms && t->has_bad_index);
}

/* An iterable source, with about `scale` samples in each leaf. */
tree random_tree(uint64_t scale, bool may_be_endless);
void close_tree(tree t);

/* A mix with no transform above it. The second puts one with other weights in its place. */
tree random_mix(uint64_t scale, bool endless);
void reweigh(tree *mix);

/* The values that are not skipped. */
item_list good_items(item_list list);

/* Checks that a batch of a tree agrees with itself, and copies it out. */
turn read_tree_batch(const rf_batch *batch);

/* The worker that makes that many more calls of a tree's callbacks is killed in the last. With 0, none is. */
void kill_in_callback(uint64_t calls);

#endif
