/* The states that the generators of `random`, NumPy and torch have once they are seeded for a sample. */
#ifndef RF_PYTHON_SEEDER_H
#define RF_PYTHON_SEEDER_H

#include <ringfeed.h>

enum { PYTHON, NUMPY, TORCH, GENERATORS };
enum { WORDS = 624 }; /* of 32 bits, in each state */

typedef struct seed_block seed_block;

/* One stage's, zeroed at first. */
typedef struct {
    seed_block *block; /* for free() */
    uint64_t position; /* of the last sample */
    uint64_t step;     /* from the one before to that */
    uint64_t stride;   /* the last step that came twice running */
    size_t listed_at;  /* where a sample was last found among those that were coming */
} seeder;

typedef struct {
    uint64_t seed;                 /* the next number of the sample's stream */
    const void *words[GENERATORS]; /* until the seeder is used again */
} sample_states;

/* For a callback that reads `in` and draws from `keyed`. False if memory has run out. It needs the GIL. */
bool seeder_states(seeder *s, const rf_sample *in, const rf_sample *keyed, bool with_torch, sample_states *found);

#endif
