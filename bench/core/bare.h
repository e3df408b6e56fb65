/* Limits: what plain processes achieve with no loader in the way. */
#ifndef LOADERBENCH_BARE_H
#define LOADERBENCH_BARE_H

#include <stddef.h>

/* The samples a second that `processes` write into `buffers` shared batches, once all their pages are mapped. */
double bare_fill_rate(int processes, size_t buffers, size_t batch_size, size_t sample_bytes, double seconds);

/* The time to fork `processes` that do nothing, and to reap them. */
double bare_fork_seconds(int processes);

#endif
