/* How Ctrl-C ends a long wait or search that runs on the caller's thread. */
#ifndef RF_BASE_PULSE_H
#define RF_BASE_PULSE_H

#include <ringfeed.h>

#include <sys/types.h>

/* Once it has failed, it must go on failing until the library has returned, in case that failure was passed over. */
typedef rf_status pulse_callback(rf_error *error);

/* For a host that acts on signals only between calls. It does this before it opens any loader. A worker sets its own.
 */
void rfi_pulse_set(pulse_callback *callback);

/* A task's `progress`, which may give up too. */
typedef struct pulse_watch {
    const rf_task *task;
    uint64_t done; /* what it is told */
    bool gave_up;
    pid_t process;
    struct pulse_watch *outer;
} pulse_watch;

/* Between these two, each pulse on this thread also asks the task. */
void rfi_pulse_watch(pulse_watch *watch, const rf_task *task);
void rfi_pulse_unwatch(const pulse_watch *watch);

/* Long work that has nothing to show calls this now and then, and ends if it fails. */
rf_status rfi_pulse(rf_error *error);

/* Whether a pulse has failed in this call of the library. An error then says nothing of the data. */
bool rfi_interrupted(void);

#endif
