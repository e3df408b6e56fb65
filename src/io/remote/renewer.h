/*
 * Keys or a token that are asked for again before they expire, and when a server refuses them. A process shares them
 * with its forks, and one asks for all. It is driven by the requests that need them, on the engine's thread, and has no
 * thread or timer of its own.
 */
#ifndef RF_IO_REMOTE_RENEWER_H
#define RF_IO_REMOTE_RENEWER_H

#include "io/remote/service.h"

typedef struct renewer renewer;

/* Sources that would get the same keys get the same renewer. Neither asks for any yet, and the socket is duplicated. */
rf_status rfi_renewer_of_command(const char *command, const char *profile, renewer **made, rf_error *error);
rf_status rfi_renewer_of_socket(int socket, renewer **made, rf_error *error);

/* Accepts NULL. */
void rfi_renewer_release(renewer *r);

/* Never waits. It returns RF_AGAIN while there are none to use, and new ones are on their way. */
rf_status rfi_renewer_get(renewer *r, secrets *to, rf_error *error);

/* A server no longer takes those that had this `serial`. */
void rfi_renewer_refuse(renewer *r, uint64_t serial);

#endif
