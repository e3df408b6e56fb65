/*
 * A loader on trial: each batch that it delivers is compared, byte for byte, with that of an undisturbed loader which
 * has no workers, and each row with what its id says that it must hold.
 */
#ifndef RF_TESTS_TRIAL_H
#define RF_TESTS_TRIAL_H

#include "base/number.h"
#include "pool/recipe.h"
#include "support/process.h"

typedef struct {
    recipe recipe, undisturbed;
    rf_loader *loader, *reference;
    rf_error error;
} trial;

/* Adds what the style needs, such as four shards. Opening a trial does so too. */
rf_options trial_options(recipe r, rf_options options);

/* The first leaves `loader` NULL on failure. */
trial *trial_try_open(recipe r, rf_options options);
trial *trial_open(recipe r, rf_options options);
void trial_close(trial *t);

/* With a `timeout` of IMPATIENCE. That bounds the opening too, so on a busy machine this may take several tries. */
#define IMPATIENCE 0.08
trial *trial_open_impatient(recipe r, rf_options options);

/* As the loader's own, but they check the batch or the end, and release the batch. */
rf_status trial_next(trial *t);
rf_status trial_try_next(trial *t);

/* trial_next() as an event loop does it. */
rf_status trial_poll_next(trial *t);

/* Checks a batch that the test has taken from the loader itself, or with NULL that the epoch ends here. */
void trial_check(trial *t, const rf_batch *batch);

/* Takes batches until something else comes, and returns that. */
rf_status trial_run(trial *t);

/* Take that many batches, across epochs, or the rest of this epoch. An error fails the test. */
void trial_take(trial *t, uint64_t batches);
void trial_finish_epoch(trial *t);

/* Opens a trial, takes an epoch and closes it. */
void trial_whole(recipe r, rf_options options);

void assert_error(const trial *t, rf_status got, rf_status expected, const char *part);

rf_stats trial_stats(const trial *t);

/* Waits until the worker runs. */
pid_t trial_worker(const trial *t, int worker);
pid_t trial_supervisor(const trial *t);

/* A case whose tests adopt orphans and dump no core, and have the `notes` below. */
TCase *add_trial_case(Suite *suite, const char *name);

/* Words that the processes of a test share, for it to use as it likes. */
enum { NOTES = 4096 };
extern _Atomic uint64_t *notes;
void clear_notes(void);

#endif
