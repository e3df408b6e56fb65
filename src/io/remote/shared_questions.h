/* What an opening asks of a server, put so that the ranks of a machine can share the answers: see shared_answers.h. */
#ifndef RF_IO_REMOTE_SHARED_QUESTIONS_H
#define RF_IO_REMOTE_SHARED_QUESTIONS_H

#include "io/remote/object.h"
#include "io/remote/pager.h"

/* As rfi_pager_list(). */
rf_status rfi_shared_list(pager *p, prefix_listing *prefixes, size_t count, rf_error *error);

/* Runs those of the probes that have a kind, and leaves each one's result in its fetch. They have one client. */
rf_status rfi_shared_probe(probe *probes, size_t count, rf_error *error);

#endif
