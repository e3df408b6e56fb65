/* What an answer that is not data means. */
#ifndef RF_IO_REMOTE_REFUSAL_H
#define RF_IO_REMOTE_REFUSAL_H

#include "io/remote/fetch.h"

/* Sets `f->error` and `f->route.cause`. `body` is the start of the answer's. */
void rfi_refusal_describe(fetch *f, const char *body, bool had_secrets);

/* Whether the same request may do better later. It comes after rfi_refusal_describe(). */
bool rfi_refusal_is_passing(const fetch *f);

/* The text that begins with the region in which S3 says that the bucket is, or NULL. `location` may be NULL. */
const char *rfi_refusal_region(const fetch *f, const char *body, const char *location);

/* The same in a host such as b.s3.eu-west-1.amazonaws.com or b.s3-eu-west-1.amazonaws.com. */
const char *rfi_region_in_host(const char *url);

/* Whether Amazon's S3 redirects to another host of its own, with no signature in the URL. */
bool rfi_refusal_stays_at_amazon(const fetch *f, const char *location);

/* The seconds until the server allows requests again, by its RateLimit header; 0 if it names none. */
uint64_t rfi_rate_limit_seconds(const char *header);

#endif
