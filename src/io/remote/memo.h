/*
 * Small facts that save requests, such as where an object is redirected to. A process shares them with its forks, and
 * with nobody else: they are never in a file, since a signed URL is as good as a key.
 *
 * There is no lock, so any process may stop anywhere. The price is that a fact may be lost at any time.
 */
#ifndef RF_IO_REMOTE_MEMO_H
#define RF_IO_REMOTE_MEMO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LARGEST_MEMO = 4080 };

/* Only forks that come after this share. If it fails for want of memory, nothing is remembered. */
void rfi_memo_open(void);

/* Returns the size of the value, or 0 if there is none that fits. */
size_t rfi_memo_get(uint64_t key, void *value, size_t capacity);
void rfi_memo_put(uint64_t key, const void *value, size_t size);
void rfi_memo_forget(uint64_t key);

/* Takes the job of finding a fact out, unless another has it. Returns the time at which the claim lapses, or 0. */
uint64_t rfi_memo_claim(uint64_t key, uint64_t patience);
void rfi_memo_release(uint64_t key, uint64_t claim);

#endif
