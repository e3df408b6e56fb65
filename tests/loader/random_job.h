/* A random tree with random options, and loaders of it. A test has one job at a time. */
#ifndef RF_TESTS_RANDOM_JOB_H
#define RF_TESTS_RANDOM_JOB_H

#include "loader/random_tree.h"

/* An epoch of EPOCHS x MOST_STEPS steps is never refused as mostly padding. */
enum { EPOCHS = 3, MOST_STEPS = 5 };

typedef struct {
    tree tree;
    rf_options options;
} job;

/* Each `test`, below 8, has other jobs for the same seeds. Unless it `may_be_cut`, an epoch has every sample. */
job *make_job(int seed, uint64_t test, uint64_t scale, bool may_be_cut);
const char *describe_job(void);

#define expect(condition) require_msg(condition, "not so: %s; %s", #condition, describe_job())

/* Changes only what must not change the batches. */
rf_options with_any_workers(rf_options o);
rf_loader *open_job(rf_options o);

/* Some batches are held for a while, and until release_held() at the latest. */
turn take(rf_loader *loader);
void release_held(void);

/* Up to so many turns, and no further than the end of the epoch. */
trace take_within_epoch(rf_loader *loader, size_t most);

/* Each of a rank's epochs, undisturbed. */
void run_plainly(rf_options o, trace epochs[EPOCHS]);

/* Now, or in the midst of a callback. */
void kill_a_worker(rf_loader *loader);

bool is_same_turn(turn a, turn b);

#endif
