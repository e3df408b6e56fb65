/*
 * The settings of the AWS tools, with botocore's precedence. Each one that decides where a request goes, or how it is
 * signed, is followed or refused. To pass one over could send keys to a host that they are not meant for.
 */
#ifndef RF_IO_REMOTE_AWS_H
#define RF_IO_REMOTE_AWS_H

#include "base/bytes.h"
#include "io/remote/service.h"

typedef struct {
    const char *path, *text; /* NULL if there is no such file */
    const char *section;     /* the profile's */
} aws_file;

/* It owns all text that the functions below return. */
typedef struct {
    const char *name;
    bool is_option; /* it was named outright, and so comes before the keys in the environment */
    aws_file credentials, config;
    bytes kept;
    bool out_of_memory;
} aws_profile;

/* aws_profile.c. `option` may be NULL. Free it whatever the result. */
rf_status rfi_aws_profile_load(aws_profile *p, const char *option, rf_error *error);
void rfi_aws_profile_free(aws_profile *p);

/* `path` may begin with "~/". */
rf_status rfi_aws_file_load(aws_profile *p, const char *path, aws_file *f, rf_error *error);
const char *rfi_aws_expand_home(aws_profile *p, const char *path);

/* Takes over `text`, which may be NULL. */
const char *rfi_aws_keep(aws_profile *p, char *text);

/* A setting from either file, or NULL: all of it, its one word, or the word of a setting that is nested in it. */
const char *rfi_aws_text(aws_profile *p, const char *key);
const char *rfi_aws_word(aws_profile *p, const char *key);
const char *rfi_aws_nested(aws_profile *p, const char *key, const char *inner);

/* aws_endpoint.c: fills in what the options have left open of the service's address and way of signing. */
rf_status rfi_aws_choose_endpoint(service *s, aws_profile *p, rf_error *error);
rf_status rfi_aws_check_bucket(const service *s, const char *url, rf_error *error);

/* Appends the address of the object, or with `query` of its bucket. False when memory runs out. */
bool rfi_bucket_address(const service *s, const char *url, const char *query, bytes *out);

/* aws_keys.c */
rf_status rfi_aws_choose_keys(service *s, aws_profile *p, rf_error *error);

#endif
