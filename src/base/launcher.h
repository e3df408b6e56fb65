/* What the program that started a distributed job says of it, in the environment. See also rf_launcher_ranks(). */
#ifndef RF_BASE_LAUNCHER_H
#define RF_BASE_LAUNCHER_H

#include <stdint.h>

/* The job's ranks on this machine; 1 if nothing says. */
uint64_t rfi_launcher_local_ranks(void);

#endif
