/* Stops a descendant at a chosen instruction, by ptrace. */
#ifndef RF_TESTS_TRACER_H
#define RF_TESTS_TRACER_H

#include "support/process.h"

/* Returns with the process stopped. The other calls need it so, and all but the last two leave it so. */
void tracer_seize(pid_t pid);

void tracer_step(pid_t pid);

/* Its next instruction, if a breakpoint can be set there; otherwise 0. */
uintptr_t tracer_landmark(pid_t pid);

/* Runs it until it comes to `landmark` for the `visit`th time. False if it comes to `fence` first. */
bool tracer_run_to(pid_t pid, uintptr_t landmark, size_t visit, uintptr_t fence);

void tracer_release(pid_t pid);

/* Returns once its parent can reap it. */
void tracer_kill(pid_t pid);

#endif
