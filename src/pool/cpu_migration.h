/*
 * Moving a worker off the consumer's CPU.
 *
 * Two processes that wake each other in turn on one CPU look to the kernel like one busy process, so it may leave them
 * there beside an idle CPU. Neither's spin can then pay, and each hand-off costs a context switch.
 */
#ifndef RF_POOL_CPU_MIGRATION_H
#define RF_POOL_CPU_MIGRATION_H

#include <stdbool.h>
#include <stdint.h>

/* All zero to begin with. */
typedef struct {
    uint64_t since; /* when the two were last seen apart, or requests were not flowing */
    uint64_t hold;  /* the time to let pass after the last move */
    uint64_t held_until;
} cpu_migration;

/* Takes in whether quick requests are flowing on a shared CPU with another to spare. True if it is time to move. */
bool rfi_migration_observe(cpu_migration *c, bool sharing, uint64_t now);

/* Moves this thread to another of the CPUs that it may use, if there is one. Its affinity ends up as it was. */
void rfi_leave_cpu(void);

#endif
