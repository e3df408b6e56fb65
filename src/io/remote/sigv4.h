/*
 * AWS Signature Version 4, for a GET to S3. libcurl's own is not used: 8.14 to 8.18 sign a plus in a query as a blank,
 * however it is escaped, and a listing's token may have one.
 */
#ifndef RF_IO_REMOTE_SIGV4_H
#define RF_IO_REMOTE_SIGV4_H

#include <time.h>

#include "base/bytes.h"
#include "io/remote/service.h"

typedef struct {
    const char *url, *region;
    const secrets *keys;
    time_t time;
    bool unsigned_payload, requester_pays;
} sigv4_request;

/* Appends the headers to send, each as "name:value" and a NUL. False when memory runs out, or the URL has %00. */
bool rfi_sigv4_headers(const sigv4_request *r, bytes *lines);

#endif
