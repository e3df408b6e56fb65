/* For tests that start, watch and kill processes. */
#ifndef RF_TESTS_PROCESS_H
#define RF_TESTS_PROCESS_H

#include <stdatomic.h>
#include <string.h>
#include <sys/types.h>

#include "support/suite.h"
#include "support/watch.h"

/* Uses that much of this thread's processor time. */
void compute(uint64_t duration);

/* Never returns. The process ends by itself after a long while, so a test that fails leaves nothing for good. */
_Noreturn void hang(void);

/* From now on each orphan below this process becomes its child, so having no children means having no descendants. */
void adopt_orphans(void);

/* Runs `body` in a fork, which then exits with status 0. */
pid_t start_child(void (*body)(void));

/* Reaps a child, which must exit with status 0. */
void finish_child(pid_t pid);

/* Reaps the children that have ended, and says whether any is left. */
bool has_children(void);

/* Fails if there is a child, even one that has ended and only waits to be reaped. */
void assert_childless(void);

/*
 * `attempt` checks an outcome, and returns how long it took to come. A busy machine can only make that longer, so the
 * bound is kept if one of a few attempts keeps it.
 */
void assert_within(uint64_t bound, uint64_t (*attempt)(int), int argument);

/* The number after `label` in one of a process's files in /proc. */
uint64_t process_number(pid_t pid, const char *file, const char *label);

unsigned count_descriptors(void);

/* Binds this process and its later forks to the CPU that it is on. */
void use_one_cpu(void);

/* Gives up root, if this process has it. */
void become_ordinary_user(void);

/*
 * Mounts an empty tmpfs on `folder`, for this process and its descendants alone. Where the system allows no mount
 * namespace it says so and returns false, or fails the test if $CI is set.
 */
bool mount_private_tmpfs(const char *folder, const char *options);

#endif
