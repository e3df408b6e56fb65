/* The JSON in which a credential_process gives keys, and in which the host program gives keys or a bearer token. */
#ifndef RF_IO_REMOTE_KEY_ANSWER_H
#define RF_IO_REMOTE_KEY_ANSWER_H

#include <ringfeed.h>

/* It has no pointers, so that processes can share it. */
typedef struct {
    char id[256], secret[256]; /* empty for a bearer token */
    char token[16384];         /* that, or the keys' session token, or empty */
    uint64_t expires;          /* in nanoseconds since 1970, or UINT64_MAX */
} key_answer;

/* A message reads on from the name of whoever gave the text, and quotes no value of it. */
rf_status rfi_key_answer_parse(const char *text, key_answer *a, rf_error *error);

#endif
