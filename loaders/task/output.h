/* Writing so that a result appears whole or not at all. Each of these sets errno if it fails. */
#ifndef RF_LOADERS_OUTPUT_H
#define RF_LOADERS_OUTPUT_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

bool rfi_write_at(int fd, uint64_t offset, const void *data, size_t size);

/* A hidden name beside `target` that nothing else has, for free(). */
char *rfi_draft_name(const char *target);

/* Gives a file or folder its name, durably. Only with `replace` does a file or an empty folder there give way. */
bool rfi_draft_publish(const char *draft, const char *target, bool replace);

#endif
