/*
 * Asks once for keys, without waiting for the answer. It runs a profile's credential_process, or asks the host program
 * through a socket. No message quotes the command's arguments or its output, since either may hold a secret.
 */
#ifndef RF_IO_REMOTE_KEY_REQUEST_H
#define RF_IO_REMOTE_KEY_REQUEST_H

#include <sys/types.h>

#include <ringfeed.h>

#include "base/bytes.h"

typedef struct {
    pid_t owner; /* the process that asked, or 0 if nothing is under way. A fork has only a copy */
    pid_t child; /* or 0 */
    int pidfd;   /* or -1 */
    int output;
    uint64_t deadline;
    bytes answer;
} key_request;

/* Splits a command as Python's shlex.split() does, into one block for free(). The program's path is made absolute. */
rf_status rfi_command_split(const char *command, char ***words, rf_error *error);

rf_status rfi_key_request_run(key_request *r, char *const *words, rf_error *error);
rf_status rfi_key_request_send(key_request *r, int socket, rf_error *error);

/* RF_AGAIN until the answer, which then ends in a NUL, is whole. It fails after a minute. */
rf_status rfi_key_request_poll(key_request *r, rf_error *error);

/* Ends a program that is still running. Accepts one that is all zero. */
void rfi_key_request_close(key_request *r);

#endif
