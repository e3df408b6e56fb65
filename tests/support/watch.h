/* For watching what other processes do: memory to share with them, waits, and checks that they may make too. */
#ifndef RF_TESTS_WATCH_H
#define RF_TESTS_WATCH_H

#include <check.h>

#include "base/clock.h"

/* Unlike ck_assert(), these do nothing while they hold, so they suit tight loops, threads and processes under a limit.
 */
#define require_msg(condition, ...) ((condition) ? (void)0 : (void)(ck_abort_msg(__VA_ARGS__)))
#define require(condition) require_msg(condition, "not so: %s", #condition)

/* Waits for another process to make `condition` true. Only a hang reaches the limit. */
#define await(condition)                                                                  \
    for (const uint64_t await_start_ = clock_now(); !(condition); nap(100 * MICROSECOND)) \
    require_msg(clock_now() - await_start_ < 40 * SECOND, "never came true: %s", #condition)

void nap(uint64_t duration);

/* Zeroed memory that lasts until the test ends. The second kind stays shared with every later fork. */
void *test_memory(size_t size);
void *shared_memory(size_t size);

#endif
