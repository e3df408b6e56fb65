/* Where a scheme's requests go and who makes them, from the settings, the environment and the AWS profile files. */
#ifndef RF_IO_REMOTE_SERVICE_H
#define RF_IO_REMOTE_SERVICE_H

#include <ringfeed.h>

#include "io/remote/settings.h"

typedef enum { SCHEME_WEB, SCHEME_S3, SCHEME_GS, SCHEME_HUB, SCHEME_COUNT } scheme;

/* Any may be NULL. */
typedef struct {
    char *user, *password; /* or the key's id and its secret */
    char *session;
    char *bearer;
    uint64_t serial; /* a renewer's number for them, or 0 */
} secrets;

/* All zero is one that is not set up yet. */
typedef struct service {
    bool ready;
    scheme scheme;
    char *endpoint, *region, *ca_file;
    secrets fixed;
    struct hub *hub;

    /* Of a store of buckets. */
    enum { ADDRESSING_AUTO, ADDRESSING_PATH, ADDRESSING_VIRTUAL } addressing;
    bool accelerate, dual_stack, fips, global; /* which of Amazon's hosts, if there is no endpoint */
    bool unsigned_payload, requester_pays;

    /* Read again for each request, since a long job outlives temporary keys and tokens. */
    char *token_file, *keys_file, *keys_section;
    struct renewer *renewer;
} service;

/* Refuses any but the known ones. */
rf_status rfi_scheme_of(const char *url, scheme *found, rf_error *error);

rf_status rfi_service_init(service *s, scheme kind, const store_settings *settings, rf_error *error);
void rfi_service_free(service *s);

/* Takes them from the variables with the names `id` and `secret`, if those are set. */
rf_status rfi_keys_from_environment(service *s, const char *id, const char *secret, const char *session,
                                    rf_error *error);

/* What one request needs. */
typedef struct {
    char *url; /* http or https, with no user or password */
    secrets secrets;
} address;

/*
 * With `query`, which is escaped and sorted, the address is that of the URL's bucket. RF_AGAIN while keys are awaited.
 * Free it whatever the result.
 */
rf_status rfi_service_address(const service *s, const char *url, const char *query, address *a, rf_error *error);
void rfi_address_free(address *a);
void rfi_secrets_free(secrets *s);

#endif
