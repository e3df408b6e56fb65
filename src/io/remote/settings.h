/* How object stores are reached and cached. None of it is secret, and none of it changes the data. */
#ifndef RF_IO_REMOTE_SETTINGS_H
#define RF_IO_REMOTE_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

/* All zero takes everything from the environment. */
typedef struct {
    const char *cache_dir, *endpoint, *region, *profile, *ca_file, *token_file;
    bool anonymous, requester_pays;
    int credentials_socket; /* through which the host program gives keys, or 0 */
    uint64_t cache_bytes;
    const char *index_dir; /* these two are for the indexes, of files on disk too */
    uint64_t index_bytes;
    uint64_t tries; /* of one request, in a row and with no progress */
    uint64_t connections;
    double stall_seconds; /* unchecked, and negative for what is no positive number */
} store_settings;

#endif
