/* Many small steps that each wait for a disk or a file server, such as stat() and open(), with their waits overlapped.
 */
#ifndef RF_IO_OVERLAP_H
#define RF_IO_OVERLAP_H

#include <pthread.h>

#include <ringfeed.h>

typedef void overlapped_step(void *context, size_t index);

/*
 * Takes each step below `count` once, in any order. The caller takes them alone for as long as they are quick, and then
 * threads join in, which have ended when it returns. It fails only if it is interrupted, and then leaves steps out.
 */
rf_status rfi_overlap(size_t count, overlapped_step *step, void *context, rf_error *error);

/* Starts a thread that has a small stack and takes no signal. */
bool rfi_thread_start(pthread_t *thread, void *(*run)(void *context), void *context);

#endif
