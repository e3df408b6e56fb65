/* libcurl, loaded at first use, and the steps of a fetch that the engine drives. */
#ifndef RF_IO_REMOTE_CURL_H
#define RF_IO_REMOTE_CURL_H

#if RF_WITH_CURL

#define CURL_DISABLE_TYPECHECK /* its macros cannot stand for members */
#include <curl/curl.h>

#include "base/library.h"
#include "io/remote/fetch.h"

#undef curl_easy_getinfo
#undef curl_easy_setopt
#undef curl_multi_setopt

/* clang-format off */
#define CURL_CALLS(X) \
    X(curl_easy_cleanup) X(curl_easy_getinfo) X(curl_easy_header) X(curl_easy_init) X(curl_easy_setopt) \
    X(curl_easy_strerror) X(curl_global_init) X(curl_multi_add_handle) X(curl_multi_cleanup) X(curl_multi_info_read) \
    X(curl_multi_init) X(curl_multi_remove_handle) X(curl_multi_setopt) X(curl_multi_socket_action) \
    X(curl_multi_timeout) X(curl_slist_append) X(curl_slist_free_all) X(curl_version_info)
/* clang-format on */

extern struct curl_calls {
    CURL_CALLS(LIBRARY_POINTER)
} rfi_curl;

/* One try of a fetch. */
typedef struct transfer {
    CURL *easy;
    struct curl_slist *headers;
    bool had_secrets;
    uint64_t serial;   /* of those, if they were a renewer's */
    uint64_t from;     /* the fetch's, at the start */
    uint64_t heard;    /* when the server last said anything */
    bool headed;       /* the head has come to its end */
    bool is_data;      /* as against a redirect or a refusal */
    bool followed;     /* it is a redirect, and the next try goes there */
    bool examined;     /* the head has been looked at */
    rf_status verdict; /* of the fetch's kind */
    size_t complaint_size;
    char complaint[1024]; /* the start of a body that is not data */
} transfer;

/* request.c: makes the transfer ready to send, but for where its answer goes. */
rf_status rfi_request_build(fetch *f, transfer *t);

/* request.c: whether the refusal is of secrets that have expired and may be replaced. It then has them renewed. */
bool rfi_request_renew_secrets(fetch *f);

/* request.c: takes note of where the next try goes. */
rf_status rfi_request_redirect(fetch *f, const char *target);

/* response.c: the first makes `f->transfer`, and the second frees it. With RF_AGAIN, both set `f->not_before`. */
rf_status rfi_transfer_start(fetch *f, CURLM *multi);
rf_status rfi_transfer_finish(fetch *f, CURLM *multi, CURLcode result);
void rfi_transfer_free(fetch *f, CURLM *multi);

#endif
#endif
