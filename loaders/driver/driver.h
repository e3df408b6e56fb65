/*
 * The driver that turns a format into a source of either style. A format gives its fields, says where records begin and
 * decodes them. The driver keeps the parts, their slices, the cursors, the index and the open files.
 *
 * A format's source, worker and reader each begin with the driver's struct of that name, and start as zeros.
 */
#ifndef RF_LOADERS_DRIVER_H
#define RF_LOADERS_DRIVER_H

#include "../parts.h"
#include "base/error.h"
#include "base/record_place.h"
#include "io/index.h"
#include "io/range_list.h"
#include "migrate/cursor_v1.h"

typedef struct record_ops record_ops;
typedef struct slice_counts slice_counts;
typedef struct stored_part stored_part;

/* What opening works out in the caller. Workers only read it. */
typedef struct driver_source {
    const record_ops *ops;
    void (*free_own)(struct driver_source *source);
    dataset data;
    bool iterable, published;

    /* The format sets these. The pointers need last only until the source is published. */
    const rf_field *fields;
    size_t field_count;
    const char *fingerprint; /* that of the files, unless it is changed */
    offset_index index;      /* if it needs one: see rfi_driver_index() */
    uint64_t length;         /* map-style */
    part_list parts;         /* iterable, as are the rest */
    bool single_pass;        /* a part cannot be read again, although it is no pipe */
    bool reads_sparsely;     /* much of a part's bytes may go unread, so they are not fetched ahead */
    bool slow_to_open;       /* these two are as in part_layout */
    uint64_t least_slice_bytes;

    /* Takes the hint of rf_iterable_spec, with the source as its context, if parts are not just read through. */
    void (*foresee_part)(void *source, uint64_t part, uint64_t ahead);

    /* The driver sets these. */
    uint64_t *part_bytes;      /* as in part_layout */
    stored_part *stored_parts; /* where each part lies, if some are behind URLs */
    char own_fingerprint[72];
    bool borrows_files; /* it is the pass that learns another source's categories, and lasts no longer than that */
    struct category_list *categories;
    char *category_names;            /* until it is published */
    uint64_t *file_starts;           /* the samples before each file and then in all, by rfi_request_count() */
    _Atomic(slice_counts *) *counts; /* for each part: what the caller has learnt in finding origins */
} driver_source;

/* What a worker has learnt about one file. */
typedef struct {
    uint64_t checked; /* when a mapping of it was last seen to be intact */
    bytes notes;      /* the format's own, which the driver frees */
} file_state;

/* One process's state for one source. */
typedef struct {
    const driver_source *source;
    file_state *files;
    size_t readers;   /* that are open */
    bool keeps_spare; /* it is one of the few that keep their buffers while they have no reader */
    input *inputs;    /* see rfi_driver_input() */
    range_list coming;
} driver_worker;

/* Reads the records of a part, or of a slice of it, that begin from `place` up to `end`. */
typedef struct {
    driver_worker *worker;
    const file_part *part;
    bool shuffle;
    bool sliced; /* other slices of the part may follow */
    record_place place;
    uint64_t end;

    /* The driver's own. */
    uint64_t begin;
    bool started, empty;
    unsigned char cursor[2 * sizeof(uint64_t) + 2];
} driver_reader;

/*
 * How a format's records are found and decoded. Any callback may be NULL, but for one way to read and one to fetch.
 * Those that fill samples work as their namesakes in ringfeed.h do, except that they may give their reason in `error`.
 */
struct record_ops {
    size_t worker_size, reader_size;
    cursor_v1_kind cursor_v1;

    rf_status (*open_worker)(driver_worker *worker, const rf_worker *who, rf_error *error);
    void (*close_worker)(driver_worker *worker);

    /* Frees what the worker has gathered for decoding, and leaves it fit for use. It also runs before close_worker. */
    void (*free_buffers)(driver_worker *worker);

    /* Map-style. */
    rf_status (*get)(driver_worker *worker, uint64_t index, rf_sample *sample, rf_error *error);
    rf_status (*get_batch)(driver_worker *worker, const uint64_t *indices, size_t count, rf_sample *rows,
                           rf_error *error);

    /* Adds the stored bytes that fetching these samples will read, to have them read ahead. It must not wait. */
    void (*add_ranges)(driver_worker *worker, const uint64_t *indices, size_t count, range_list *ranges);

    /* In its place, for samples that lie in mapped memory: as `foresee` in rf_map_spec. */
    uint64_t (*foresee)(void *worker, const uint64_t *indices, size_t count);

    /*
     * Iterable. `start` runs before the first read, once `place` and `end` are settled, and `stop` follows it whatever
     * the result. To move a reader the driver stops it and starts it anew, unless it `follows_place`.
     */
    rf_status (*start)(driver_reader *reader, rf_error *error);
    void (*stop)(driver_reader *reader);
    bool follows_place;
    rf_status (*next)(driver_reader *reader, rf_sample *sample, rf_error *error);
    rf_status (*next_batch)(driver_reader *reader, size_t *count, rf_sample *rows, rf_error *error);

    /*
     * Both are NULL if places count records, and reading moves `place`. Otherwise `where` gives the place of a reader
     * that has started, and `pass` goes over one record without decoding it.
     */
    record_place (*where)(const driver_reader *reader);
    rf_status (*pass)(driver_reader *reader, rf_error *error);

    /* Whether a part can be entered in its middle. NULL if all can. */
    bool (*can_slice)(const driver_source *source, const file_part *part);

    /* Moves a cut within the reader's part to where it is cheap or safe to enter. Cuts must keep their order. */
    rf_status (*align_cut)(driver_reader *reader, uint64_t *cut, rf_error *error);

    /* As `add_ranges`, for what a reader will read from `place` up to `end`. It is a bare one, and has not started. */
    void (*add_slice_ranges)(const driver_reader *reader, range_list *ranges);

    /* The size of a part that is not in one file, roughly, or RF_UNKNOWN. */
    uint64_t (*part_bytes)(const driver_source *source, const file_part *part);
};

typedef struct source_type {
    size_t size;
    const record_ops *ops;
    void (*free_own)(driver_source *source);
} source_type;

/* Takes the request's files, has the format prepare a source, and publishes it. `prepare` always gets an `error`. */
rf_source *rfi_driver_open(const format *f, open_request *r, rf_error *error);

/*
 * The table layer's part in that. The first sets `r->categories`, if `types` has any, and may read the files for their
 * names. Release them whatever the result. NULL may be released.
 */
rf_status rfi_categories_settle(const format *f, open_request *r, rf_error *error);
void rfi_categories_release(struct category_list *list);

/* The text of rf_source_categories(), which the caller frees. NULL if memory runs out. */
char *rfi_categories_text(const struct category_list *list);

/* Frees a dataset but for its list of files. */
void rfi_dataset_free_borrowed(dataset *d);

/* Adds to the files' fingerprint a hash of whatever else decides the samples. */
void rfi_driver_extend_fingerprint(driver_source *source, uint64_t hash);

/* Opens `index`, whose `build` is given the source. Map-style, an entry is a record, so this sets `length` too. */
rf_status rfi_driver_index(driver_source *source, const open_request *r, index_recipe recipe, rf_error *error);

/* The worker's input for one of the source's files, for random access. It is good until the next call. */
rf_status rfi_driver_input(driver_worker *worker, const content *c, input **in, rf_error *error);

/* As `most_ahead` in part_layout. */
uint64_t rfi_driver_most_ahead(const driver_source *source);

/* Adds the stored bytes that rfi_input_read_at() reads for a range of a content. */
void rfi_ranges_add_content(range_list *ranges, const content *c, uint64_t begin, uint64_t end);

/* Whether the reader has a slice for which there are hints, so that its handle should be `sparse`. */
static inline bool reader_is_sparse(const driver_reader *reader)
{
    return reader->sliced && content_reads_by_range(reader->part->content);
}

/*
 * For parts that count bytes, as `add_slice_ranges`, `can_slice` and `align_cut`. The last needs entries that begin
 * with an offset.
 */
void rfi_add_byte_ranges(const driver_reader *reader, range_list *ranges);
bool rfi_part_is_seekable(const driver_source *source, const file_part *part);
rf_status rfi_align_cut_to_frame(driver_reader *reader, uint64_t *cut, rf_error *error);
rf_status rfi_align_cut_to_entry(driver_reader *reader, uint64_t *cut, rf_error *error);

static inline size_t file_number(const driver_source *source, const content *c)
{
    return (size_t)(c - source->data.contents);
}

/* Fails if a mapped file has been written to. That takes a system call, so it is done once a tick of clock_coarse(). */
static inline rf_status check_mapping(driver_worker *worker, const content *c, uint64_t now, rf_error *error)
{
    file_state *state = &worker->files[file_number(worker->source, c)];

    if (state->checked != now)
        RETURN_ON_ERROR(rfi_file_check_mapping(c->file, error));
    state->checked = now;
    return RF_OK;
}

#endif
