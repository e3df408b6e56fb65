/*
 * The commits that branches were pinned to when a source opened. A host that opens the source again, as a spawned
 * worker does, hands them back and so reads the same data.
 */
#ifndef RF_BASE_PINS_H
#define RF_BASE_PINS_H

#include "base/bytes.h"

/* A branch's name and its commit by turns, each with a NUL. A host sets it around a call; otherwise it is NULL. */
extern _Thread_local bytes *rfi_pins;

/* The commit, or NULL. */
const char *rfi_pins_find(const char *branch);

/* False when memory runs out. */
bool rfi_pins_add(const char *branch, const char *commit);

#endif
