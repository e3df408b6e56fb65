/* What to make of a process's end, and how often to try again. */
#ifndef RF_POOL_DEATH_H
#define RF_POOL_DEATH_H

#include "pool/request.h"

/* A crash is likely the work's own doing. A kill may be anyone's, such as the kernel's when memory is short. */
enum { MOST_CRASHES = 3, MOST_KILLS = 16, MOST_DEATHS = 200 };

/* The deaths at one piece of work. All zero is none. */
typedef struct {
    uint64_t sample;
    unsigned crashes, kills; /* at that sample, in a row */
    unsigned deaths;         /* anywhere in the work */
} tries;

/* Counts a death at `sample`, or at none that can be blamed if `not_its_fault`. False when it is time to give up. */
bool rfi_tries_count(tries *t, int wait_status, uint64_t sample, bool not_its_fault);

/* Whether the next try should take one sample at a time, to find the one at fault. */
static inline bool tries_suspect(const tries *t)
{
    return t->crashes || t->deaths > 1;
}

bool rfi_death_is_kill(int wait_status);

typedef struct {
    char text[128];
} death_text;

/* Such as "was killed by signal 11 (SIGSEGV)" or "exited with status 1". */
death_text rfi_death_text(int wait_status);

#endif
