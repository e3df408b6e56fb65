/*
 * Schema inference, for the formats that must look at their data to know its fields: which data to look at, and keeping
 * the result. It goes into the cache and into a manifest, so that each dataset is looked at once.
 */
#ifndef RF_LOADERS_INFERENCE_H
#define RF_LOADERS_INFERENCE_H

#include "format.h"

/* The option by which a user says to look at only so much, from the start. */
#define INFER_BYTES_OPTION                                                 \
    {                                                                      \
        "infer_bytes", OPTION_COUNT, .least = 1, .most = UINT64_C(1) << 53 \
    }

/* The records that begin in this range of a file's content. It may begin within a record, and reach past the end. */
typedef struct {
    const content *content;
    uint64_t begin; /* 0 unless the content is seekable */
    uint64_t size;  /* or RF_UNLIMITED */
} content_range;

typedef struct {
    content_range *at; /* in the files' order, and the first is the start of the data. The caller frees them */
    size_t count;
    uint64_t budget; /* stop once so much content has been read; or RF_UNLIMITED */
    bool whole;      /* they are all of the data */
} inference_ranges;

/*
 * Gives the first `infer_bytes` if that is not 0, or the start of a pipe. Otherwise it gives all of the data if that is
 * local and stored in up to 1 GiB, if a snapshot is being taken, or with `read_anyway`; or else places throughout it.
 */
rf_status rfi_inference_ranges(const dataset *d, const open_request *r, uint64_t infer_bytes, bool read_anyway,
                               inference_ranges *ranges, rf_error *error);

/* Call it before each range, in order: see rfi_look_ahead(). `is_shared` if threads divide them. */
void rfi_inference_look_ahead(const inference_ranges *ranges, size_t index, bool is_shared);

typedef struct {
    const char *kind; /* such as "csv-types". It becomes part of a file name */
    uint64_t version; /* of the result: raise it when its layout or meaning changes */
    uint64_t options; /* a hash of every option that changes the result */
    bool partial;     /* not all of the data is looked at. A manifest's result is then still preferred */
    bool uncached;    /* the result depends on other files too, so only a manifest keeps it */

    rf_status (*infer)(void *context, cJSON **result, rf_error *error);
    void *context;
} inference_recipe;

/*
 * Takes the result from the manifest or the cache, or else runs `infer`. The caller frees it. A manifest may come from
 * anywhere, so check the result as any other input. It must not name files by their paths, since they may move.
 */
rf_status rfi_infer(const dataset *d, const open_request *r, const inference_recipe *recipe, cJSON **result,
                    rf_error *error);

#endif
