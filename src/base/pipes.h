/* The pipes that this process's sources read. A fork must close its own way into one, or the pipe would never end. */
#ifndef RF_BASE_PIPES_H
#define RF_BASE_PIPES_H

#include <stdbool.h>

/* Returns an entry for rfi_pipes_leave(), which is 0 if `fd` is no pipe or the list is full. */
unsigned rfi_pipes_enter(int fd);
void rfi_pipes_leave(unsigned entry);

/* Whether `fd` writes into one of them. */
bool rfi_pipes_are_fed_by(int fd);

#endif
