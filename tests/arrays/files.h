/* Files of arrays and tokens, made as their own writers make them. Tokens are uint16. */
#ifndef RF_TESTS_ARRAYS_FILES_H
#define RF_TESTS_ARRAYS_FILES_H

#include "loaders/fixtures.h"

typedef struct {
    const char *name;
    blob content;
    bool deflated;
} member;

blob zipped(const member *members, size_t count);

/* The lowest `size` bytes of a number, little-endian. */
blob number_blob(uint64_t number, size_t size);

blob counting_tokens(int first, int count);
blob llmc_blob(blob tokens);

/* For documents of one sequence each. */
blob megatron_index(const int *lengths, size_t count);

#endif
