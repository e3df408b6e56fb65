/* Finds the file behind some of the caller's memory, such as a numpy.memmap. */
#ifndef RF_IO_MAPPED_FILE_H
#define RF_IO_MAPPED_FILE_H

#include "io/file.h"

/* False if the address is in no mapping of a file that still has its name. Otherwise the caller frees `f`. */
bool rfi_mapped_file_find(const void *address, file *f, uint64_t *offset);

#endif
