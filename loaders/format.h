/* What a file format provides, and what it is given. A new format defines one `format`, and detect.c lists it. */
#ifndef RF_LOADERS_FORMAT_H
#define RF_LOADERS_FORMAT_H

#include "base/number.h"
#include "base/part_layout.h"
#include "io/input.h"
#include "io/look_ahead.h"
#include "io/names.h"
#include "options.h"
#include "partitions.h"

/* The files of one source. */
typedef struct dataset {
    file_list list;
    content *contents; /* one for each file */
    size_t sidecars;   /* the last files, which describe the others and are no part of the fingerprint */
    char fingerprint[48];
    partition_table partitions; /* if the format has asked for them */
} dataset;

void rfi_dataset_free(dataset *d);

/* Finds the seek tables of the files that have one. */
rf_status rfi_dataset_complete(const dataset *d, rf_error *error);

/* For a pass over all the files as the source opens: see rfi_look_ahead(). */
static inline void dataset_look_ahead(const dataset *d, size_t index, uint64_t head, uint64_t tail)
{
    rfi_look_ahead(d->list.files, d->list.count, index, head, tail);
}

/* A view of the list without its sidecars. */
static inline file_list dataset_samples(const dataset *d)
{
    file_list samples = d->list;

    while (samples.count > d->list.count - d->sidecars)
        samples.size -= samples.files[--samples.count].size;
    return samples;
}

enum { LEFT_OUT_ENDINGS = 6 };

typedef struct {
    char text[12];
    uint64_t count;
} counted_ending;

/* The files in a folder of samples that its format does not read. */
typedef struct {
    uint64_t count;
    char example[400];
    counted_ending endings[LEFT_OUT_ENDINGS];
} left_out_files;

/* A piece of one file that can be read by itself. `begin` and `end` count bytes, rows or whatever suits the format. */
typedef struct {
    const content *content; /* one of the dataset's, or NULL if the part spans files */
    uint64_t begin, end;
    uint64_t length; /* its samples, bad ones included, or RF_UNKNOWN */
} file_part;

typedef struct tally tally;
struct driver_source;

typedef struct open_request {
    const char *const *paths; /* as the user gave them; under a manifest, where they lie now */
    size_t path_count;
    const struct format *format; /* once it is known */
    left_out_files left_out;
    dataset data;         /* until the driver takes it */
    const cJSON *options; /* already checked */
    const cJSON *fields;  /* the names that the user chose, or NULL for all */
    bool iterable;
    uint64_t size; /* of all the files as stored, but for pipes; it outlasts `data` */
    bool remote;   /* some file is behind a URL */

    /*
     * From a manifest, where the format has opened these files with these options before: what it published then, with
     * every length, and each file's samples or RF_UNKNOWN. A format that uses them need not look at every file, and so
     * opens 100,000 at once. Each is NULL if there is none, and lasts until `open` returns.
     */
    const file_part *known_parts;
    size_t known_part_count;
    const uint64_t *known_lengths;
    const cJSON *known_inferences; /* for rfi_infer(), which checks the options for itself */

    bytes passed_over; /* see rfi_request_pass_over() */

    struct category_list *categories; /* or NULL. The driver settles them before `prepare`, and its source keeps them */

    void *given;            /* what a source of memory or of Arrow streams has in place of files */
    tally *tally;           /* for the calls below */
    uint64_t *file_lengths; /* likewise, while the format prepares its source */
} open_request;

/* The error for a name in `fields` that the data lacks. */
rf_status rfi_refuse_field(const char *file_name, const char *field, const name_list *known, rf_error *error);

/* Adds a line to those of rf_source_passed_over(), such as "data/README.md". It must come before the stages. */
RF_PRINTF(3, 4) rf_status rfi_request_pass_over(open_request *r, rf_error *error, const char *text, ...);

/* Makes the source of a stage that gives parts other numbers of samples, so that a snapshot counts them. */
rf_source *rfi_request_publish_stage(const open_request *r, const rf_iterable_spec *spec, const part_layout *layout,
                                     rf_error *error);

/* Says how many samples a file holds, where the parts do not: they span files, or the source is a map. */
void rfi_request_count(const open_request *r, size_t file_index, uint64_t length);

/* Work that options ask for on top of several formats, such as decoding images. */
typedef struct {
    const option *options;

    /* Returns a new reference: to `source` itself if there is nothing to do. `r->data` may have been taken. */
    rf_source *(*wrap)(rf_source *source, const open_request *r, rf_error *error);
} stage;

/* Takes `source`, which may be NULL, and applies the stages up to a NULL. */
rf_source *rfi_stages_apply(rf_source *source, const stage *const *stages, const open_request *r, rf_error *error);

extern const stage rfi_stage_columns, rfi_stage_documents, rfi_stage_images;

enum { FORMAT_HEAD_SIZE = 512 };

typedef struct format {
    const char *name;
    const char *const *endings; /* of file names, up to a NULL; may be NULL */
    const option *options;      /* beyond those that all formats take; may be NULL */
    const stage *const *stages; /* applied in order, up to a NULL; may be NULL */
    bool iterates_by_default;   /* every format has both styles, but map mode may cost an index */
    bool has_own_index;         /* so the seek tables of its files are not loaded */

    /*
     * For a format that is not simply its files, such as class folders: appends the files of `path`, or returns RF_END
     * to leave it to the others. `named` is true if the format has been chosen. These files are taken to be plain.
     */
    rf_status (*find)(open_request *r, const char *path, bool named, rf_error *error);

    /* Given the first FORMAT_HEAD_SIZE bytes of the content, or all if it has fewer. May be NULL. */
    bool (*recognise)(const unsigned char *head, size_t size);

    /* The same for a format with no signature, and asked only when neither a signature nor the name has told. */
    bool (*resembles)(const unsigned char *head, size_t size);

    /* The driver makes a source of this type, gives it the files, and has the format prepare it: see driver/driver.h.
     */
    const struct source_type *type;
    rf_status (*prepare)(struct driver_source *source, open_request *r, rf_error *error);
} format;

extern const format rfi_format_audio, rfi_format_csv, rfi_format_files, rfi_format_npy_files, rfi_format_idx,
    rfi_format_jsonl, rfi_format_manifest, rfi_format_megatron, rfi_format_npy, rfi_format_npz, rfi_format_packed,
    rfi_format_parquet, rfi_format_images, rfi_format_text, rfi_format_text_files, rfi_format_tokens,
    rfi_format_webdataset;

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
