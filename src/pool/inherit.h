/* What a fork brings along from the caller, and a worker must not have or must not share. */
#ifndef RF_POOL_INHERIT_H
#define RF_POOL_INHERIT_H

#include <ringfeed.h>
#include <signal.h>

#include "base/bytes.h"

/* In the caller: the signals that it handles, and that its workers are therefore to outlast. */
void rfi_inherit_handled_signals(sigset_t *handled);

/* In a worker: those signals do nothing from now on. */
void rfi_inherit_outlast(const sigset_t *handled);

/* Puts back the default for every signal that has a handler. */
void rfi_inherit_no_handlers(void);

/* Forgets the caller's unwritten output, which would otherwise appear once for each process. */
void rfi_inherit_no_output(void);

/*
 * Drops GPU descriptors, so that no worker keeps a device's memory alive. Gives each readable file an offset of its
 * own, and lists their descriptors in `files`. `memory` is the loader's own, whose offset nobody uses.
 */
rf_status rfi_inherit_descriptors(int memory, bytes *files, rf_error *error);

/* After a further fork, gives each listed file an offset of its own again. */
rf_status rfi_inherit_files(const bytes *files, rf_error *error);

#endif
