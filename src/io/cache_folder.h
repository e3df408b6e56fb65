/* Where what can be made again is kept between runs. */
#ifndef RF_IO_CACHE_FOLDER_H
#define RF_IO_CACHE_FOLDER_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

/*
 * Names the folder `below` in `root`, or if that is NULL in the environment's, and tries to make it. False if there is
 * no name for it.
 */
bool rfi_cache_folder(char folder[PATH_MAX], const char *root, const char *below);

/* The same for all processes that are sure to see each other's locks: those under one running kernel. 0 if unknown. */
uint64_t rfi_machine_id(void);

/* False if another machine may share the file. */
bool rfi_is_on_local_disk(int fd);

#endif
