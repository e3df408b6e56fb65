/* A WebDataset source: what is worked out in the caller, and what the workers go by. */
#ifndef RF_LOADERS_WEBDATASET_H
#define RF_LOADERS_WEBDATASET_H

#include "../driver/driver.h"
#include "adjacency.h"
#include "entries.h"
#include "header_pass.h"
#include "members.h"

enum { MOST_FIELDS = 256 };

typedef struct {
    enum { OF_MEMBER, OF_KEY, OF_URL, OF_PLACE } origin;
    member_type type;
    bool typed;      /* by the user */
    bool needs_cast; /* to become the type that the user gave */
} field_plan;

/* A member's field. Where that is like "jpg;png", the extension of the lowest rank that a sample has fills it. */
typedef struct {
    char *extension;
    size_t field;
    unsigned rank; /* from 1 */
} route;

struct sample_layout {
    rf_field fields[MOST_FIELDS];
    field_plan plans[MOST_FIELDS];
    size_t count;
    route routes[MOST_FIELDS];
    size_t route_count;
    bool chosen;        /* by the user, so other members are not wanted */
    bool merges_images; /* a .png may stand in for a .jpg, and so on, since both become pixels */
};

typedef struct {
    const open_request *request;
    const cJSON *nullable; /* NULL if it was not given */
    bool raw, places;
    bool may_merge_images;
    bool reads_all_headers; /* opening does so anyway, for an index */
    kept_entries *kept;     /* then: where to leave that index's entries */
    uint64_t infer_bytes;   /* or 0 if it was not given */
    uint64_t max_record_bytes;
} layout_options;

/* infer.c: works out the fields. The layout starts as zeros, and is to be freed whatever the result. */
rf_status rfi_sample_layout_infer(sample_layout *l, const dataset *d, const layout_options *o, rf_error *error);

/* fields.c: the fields come in this order: those that `fields` names, those seen, others in `types`, and places. */
rf_status rfi_sample_layout_begin(sample_layout *l, const layout_options *o, rf_error *error);
rf_status rfi_sample_layout_add_extension(sample_layout *l, const char *extension, const layout_options *o,
                                          rf_error *error);
rf_status rfi_sample_layout_add_typed(sample_layout *l, const layout_options *o, rf_error *error);
rf_status rfi_sample_layout_add_places(sample_layout *l, const layout_options *o, rf_error *error);
void rfi_sample_layout_free(sample_layout *l);

/* The number of a field, or `count` if there is none. */
size_t rfi_sample_layout_index(const sample_layout *l, const char *name);

/* NULL if the extension has no field. The second may also give the route of an image that it `stands_in` for. */
const route *rfi_sample_layout_route(const sample_layout *l, const char *extension);
const route *rfi_sample_layout_find(const sample_layout *l, const char *extension, bool *stands_in);

/* A part has the samples whose offsets lie in a range. */
typedef struct {
    driver_source base;
    sample_layout layout;
    uint64_t max_record_bytes;
    bool indexes_streams; /* too, although they cannot be entered, so as to count their samples */

    /* While it opens. */
    kept_entries kept;
    header_pass pass;
} tar_source;

extern const record_ops rfi_webdataset_ops;

#endif
