/* What a file format provides, and what it is given. A new format defines one `format`, and open.c lists it. */
#ifndef RF_LOADERS_FORMAT_H
#define RF_LOADERS_FORMAT_H

#include "base/number.h"
#include "io/input.h"
#include "io/names.h"
#include "options.h"

/* The files of one source. */
typedef struct {
    file_list list;
    content *contents; /* one for each file */
    char fingerprint[48];
} dataset;

void rfi_dataset_free(dataset *d);

typedef struct {
    dataset data;         /* a format keeps it by way of request_take_data() */
    const cJSON *options; /* already checked */
    const cJSON *fields;  /* the names that the user chose, or NULL for all */
    bool iterable;
} request;

static inline dataset request_take_data(request *r)
{
    const dataset taken = r->data;

    r->data = (dataset){0};
    return taken;
}

/* The error for a name in `fields` that the data lacks. */
rf_status rfi_refuse_field(const char *file_name, const char *field, const name_list *known, rf_error *error);

enum { FORMAT_HEAD_SIZE = 512 };

typedef struct {
    const char *name;
    const char *const *endings; /* of file names, up to a NULL */
    const option *options;      /* beyond those that all formats take; may be NULL */
    bool has_map_mode;          /* which is then the default. Every format can be iterated */

    /* Given the first FORMAT_HEAD_SIZE bytes of the content, or all if it has fewer. */
    bool (*recognise)(const unsigned char *head, size_t size);
    rf_source *(*open)(request *r, rf_error *error);
} format;

extern const format rfi_format_idx, rfi_format_jsonl, rfi_format_npy;

/*
 * How many parts to cut `size` bytes into, where they can be cut anywhere. Enough for many shards to get even shares,
 * and each small enough that shuffling their order mixes the data. Saved states depend on it.
 */
static inline uint64_t parts_for(uint64_t size)
{
    return max_u64(384, divide_up(size, 8 * MIB));
}

/* Where part `index` begins when `total` things are cut into `count` parts as evenly as can be. */
static inline uint64_t part_begin(uint64_t total, uint64_t count, uint64_t index)
{
    return total / count * index + min_u64(index, total % count);
}

#endif
