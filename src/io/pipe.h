/* What file.c does for standard input, a FIFO or anything else that can be read only once. */
#ifndef RF_IO_PIPE_H
#define RF_IO_PIPE_H

#include "io/file.h"

typedef struct pipe_state pipe_state;

/* The descriptor that "-", "/dev/stdin" or "/dev/fd/N" stands for, or -1. */
int rfi_pipe_descriptor_named(const char *name);

/* Waits for a FIFO to have a writer, as any reader does. */
rf_status rfi_pipe_open(pipe_state **opened, const char *name, rf_error *error);
void rfi_pipe_close(pipe_state *p);

rf_status rfi_pipe_read_some(const file *f, uint64_t offset, void *data, size_t size, size_t *got, rf_error *error);

/* From now on, what is read is not kept. */
void rfi_pipe_opened(pipe_state *p);

#endif
