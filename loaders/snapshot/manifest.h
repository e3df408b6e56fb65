/* A manifest in memory, as ringfeed-manifest(5) describes it. */
#ifndef RF_LOADERS_MANIFEST_H
#define RF_LOADERS_MANIFEST_H

#include <stdio.h>

#include "../request.h"

/* The first key, also once a tool has sorted them. */
#define MANIFEST_KEY "_ringfeed_manifest"
#define MANIFEST_NAME "_manifest.json"
#define MOST_EXACT_NUMBER (UINT64_C(1) << 53)

enum { MANIFEST_VERSION = 1 };

typedef struct {
    size_t name; /* where it begins in `names` */
    file_digest digest;
    uint64_t records; /* or RF_UNKNOWN */
    const codec *codec;
} listed_file;

typedef struct {
    uint64_t file; /* RF_UNKNOWN if it spans files */
    uint64_t begin, end, records;
} listed_part;

/* The long lists are not kept as JSON, which takes ten times the memory. All zero is empty. */
typedef struct {
    const format *format;
    cJSON *options, *paths;
    cJSON *inferred; /* an object with the results of rfi_infer(), or NULL */
    char *base;
    char *hub;        /* the folder of the files on the hub, with the commit that they were read at; or NULL */
    uint64_t records; /* or RF_UNKNOWN */
    bytes names;
    bytes files;  /* listed_file */
    bytes parts;  /* listed_part */
    bytes staged; /* uint64_t: the samples of each part once a stage has packed its documents */
} manifest;

static inline size_t manifest_file_count(const manifest *m)
{
    return m->files.size / sizeof(listed_file);
}

static inline listed_file *manifest_file(const manifest *m, size_t index)
{
    return (listed_file *)m->files.data + index;
}

static inline const char *manifest_name(const manifest *m, size_t index)
{
    return (const char *)m->names.data + manifest_file(m, index)->name;
}

bool rfi_manifest_add_file(manifest *m, const char *name, listed_file f);

/* It covers all that decides the samples, and nothing that says where the files lie. */
typedef struct {
    char text[32];
} manifest_fingerprint;

manifest_fingerprint rfi_manifest_fingerprint(const manifest *m);

void rfi_manifest_free(manifest *m);

/* Reads and checks one. Free it whatever the result. */
rf_status rfi_manifest_read(manifest *m, const content *c, rf_error *error);

/* The caller frees it. NULL if memory runs out. */
char *rfi_manifest_print(const manifest *m, size_t *size);

/* Whether a relative name has a ".." in it. */
bool rfi_manifest_climbs(const char *name);

/* A copy of those of the options that belong in a manifest, or NULL if memory runs out. */
cJSON *rfi_manifest_options(const cJSON *all, const format *f);

/* Lists the files, with no reading. The manifest was opened as `path`, with `given`. The caller frees `*folder`. */
rf_status rfi_manifest_list(const manifest *m, const char *path, const cJSON *given, file_list *list, char **folder,
                            rf_error *error);

#endif
