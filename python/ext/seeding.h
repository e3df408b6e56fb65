/* Seeding the global generators of `random`, NumPy and torch for each sample. The GIL is held throughout. */
#ifndef RF_PYTHON_SEEDING_H
#define RF_PYTHON_SEEDING_H

#include "ext.h"
#include "seeder.h"

/*
 * Sets `seed` to the next number of the stream of `keyed`, and leaves the generators as seeds.seed_all() would.
 * `locate` is seeds.locate. False with an exception set.
 */
bool seed_generators(seeder *s, PyObject *locate, const rf_sample *in, const rf_sample *keyed, uint64_t *seed);

/* Whether torch has been imported since, so that its generator was left out. */
bool seeding_missed_torch(void);

#endif
