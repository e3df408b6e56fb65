/*
 * ringfeed: a data loader for training loops.
 *
 * A source says how to produce a sample. A loader forks workers that run the source and fill batches in shared
 * memory, and hands the batches to the caller where they lie:
 *
 *     rf_error error;
 *     rf_source *source = rf_source_open("train.npy", NULL, &error);
 *     const rf_options options = {.size = sizeof options, .batch_size = 64, .workers = 4, .shuffle = true};
 *     rf_loader *loader = source ? rf_loader_open(source, &options, &error) : NULL;
 *     rf_batch *batch;
 *
 *     while (loader && rf_loader_next(loader, &batch, &error) == RF_OK) {
 *         train(rf_batch_data(batch, 0), rf_batch_size(batch));
 *         rf_batch_release(batch);
 *     }
 *     rf_loader_close(loader);
 *     rf_source_close(source);
 *
 * Rules that hold throughout:
 *
 *   - A struct that begins with `size` can grow in later releases. Set `size` to its sizeof and leave zero whatever
 *     you do not use: zero is always the default.
 *   - Whatever is passed in is copied, except the `context` pointers, which are handed back to callbacks.
 *   - A call that fails returns NULL or a negative status and fills `error`, which may be NULL.
 *   - One thread at a time uses a loader. A source may be shared, and a batch read and released, by any thread.
 *
 * ringfeed(7) is the overview, and each function has a page in section 3.
 */
#ifndef RINGFEED_H
#define RINGFEED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define RF_API __attribute__((visibility("default")))
#define RF_PRINTF(string, first) __attribute__((format(printf, string, first)))
#else
#define RF_API
#define RF_PRINTF(string, first)
#endif

#define RF_VERSION "0.1.0"

#define RF_AUTO (-1)            /* workers: the loader chooses, and keeps adjusting. world_size: the launcher says */
#define RF_VARIABLE (-1)        /* a dimension that differs from sample to sample */
#define RF_UNLIMITED UINT64_MAX /* no bound */
#define RF_UNKNOWN UINT64_MAX   /* a length or a sample that is not known */
#define RF_MAX_DIMS 8
#define RF_MAX_WORKERS 1024

typedef struct rf_source rf_source;
typedef struct rf_loader rf_loader;
typedef struct rf_batch rf_batch;
typedef struct rf_sample rf_sample;
typedef struct rf_reader rf_reader;
typedef struct rf_iterator rf_iterator;
typedef struct rf_origins rf_origins;

/* The version of the library that is running, which may be later than RF_VERSION. */
RF_API const char *rf_version(void);

/* ---- Errors ---------------------------------------------------------------------------------------------------- */

typedef enum rf_status {
    RF_OK = 0,
    RF_END = 1,              /* the epoch, or the data, has ended */
    RF_AGAIN = 2,            /* nothing is ready yet */
    RF_ERR_ARGUMENT = -1,    /* a bad option or argument */
    RF_ERR_MEMORY = -2,      /* out of memory or address space */
    RF_ERR_RESOURCE = -3,    /* out of descriptors or processes, or another refusal by the kernel */
    RF_ERR_FILE = -4,        /* a file could not be opened or read */
    RF_ERR_FORMAT = -5,      /* a file is damaged, cut short or not what it should be */
    RF_ERR_SAMPLE = -6,      /* one sample is bad and the rest can be read: the only error that can be skipped */
    RF_ERR_SOURCE = -7,      /* a callback failed for a reason of its own */
    RF_ERR_WORKER = -8,      /* a process died and its work cannot be redone */
    RF_ERR_TIMEOUT = -9,     /* `timeout` passed; the caller may go on waiting */
    RF_ERR_STATE = -10,      /* a saved state is damaged or belongs to other data or options */
    RF_ERR_UNSUPPORTED = -11 /* the source or the build cannot do this */
} rf_status;

/*
 * Causes that a program may want to tell apart. After all but the first two, the message ends with C's words for the
 * cause or the way out, and `payload` is their length in bytes, so that a binding can put its own there.
 */
typedef enum rf_reason {
    RF_REASON_NONE = 0,
    RF_REASON_CALLBACK,       /* a callback's own failure; `payload` is whatever it set */
    RF_REASON_OTHER_RANKS,    /* the state is one rank's, and those of the others are needed */
    RF_REASON_FORKED_THREADS, /* a timeout, probably because the loader forked while other threads ran */
    RF_REASON_NOT_REPLAYABLE, /* a worker died, or a state is in mid-epoch, and the source cannot be read again */
    RF_REASON_UNALIGNED_ZIP   /* several sources of a zip crop, flip or turn their images at random */
} rf_reason;

typedef struct rf_error {
    rf_status status;
    int worker;         /* where it happened, or -1 */
    uint64_t sample;    /* the id of the sample concerned, or RF_UNKNOWN */
    char message[1024]; /* the place, the cause and the way out */
    int os_error;       /* the errno behind it, or 0 if there is none or it is not known */
    rf_reason reason;
    uint64_t payload; /* its meaning depends on `reason` */
    uint8_t reserved[32];
} rf_error;

/* Fills `error` and returns `status`. An argument may point into error->message, to add to it. */
RF_API rf_status rf_error_set(rf_error *error, rf_status status, const char *format, ...) RF_PRINTF(3, 4);

/* ---- Fields ---------------------------------------------------------------------------------------------------- */

typedef enum rf_dtype {
    RF_BOOL = 1,
    RF_INT8,
    RF_INT16,
    RF_INT32,
    RF_INT64,
    RF_UINT8,
    RF_UINT16,
    RF_UINT32,
    RF_UINT64,
    RF_FLOAT16,
    RF_BFLOAT16,
    RF_FLOAT32,
    RF_FLOAT64,
    RF_BYTES, /* a string of any bytes; declared with no dimensions, and delivered as if it had one variable one */
    RF_TEXT   /* the same, in UTF-8, with no terminating NUL */
} rf_dtype;

/* One named value of a sample. Arrays are in C order and in the machine's byte order. */
typedef struct rf_field {
    const char *name;
    rf_dtype dtype;
    int ndim;                   /* of one sample; 0 for a scalar */
    int64_t shape[RF_MAX_DIMS]; /* each a size or RF_VARIABLE */
    const char *const *classes; /* integers: a NULL-terminated list of what 0, 1, ... stand for. May be NULL */
    bool nullable;              /* a sample may have no value */
    bool padded;                /* variable rows are padded to the largest in their batch */
    bool json;                  /* RF_TEXT only: the text is a JSON value */
    bool pad_left;              /* the padding comes before a row's values, not after */
    uint32_t pad_multiple;      /* each padded dimension is rounded up to a multiple of this */
    uint8_t pad_value[8];       /* the element to pad with, as it lies in memory, and then zeros */
    bool has_nulls;             /* some sample is known to have no value. False says nothing */
    bool has_big_integers;      /* some value is known to be past 2^53, where float64 rounds. False says nothing */
    char duration_unit;         /* 's', 'm', 'u' or 'n' if the numbers count seconds to nanoseconds; or 0 */
    char time_kind;             /* 'd' if the numbers are dates, 't' if they are timestamps; or 0 */
    bool is_index;              /* it is the index of a data frame, which "*" in a stack leaves out */
    bool empty_is_missing;      /* text: an empty one is no value to `fill` and to a category, as in CSV */
    uint8_t reserved[18];
} rf_field;

/* The bytes of one element (1 for bytes and text), and a name such as "float32"; 0 and NULL for no dtype. */
RF_API size_t rf_dtype_size(rf_dtype dtype);
RF_API const char *rf_dtype_name(rf_dtype dtype);

/* ---- Loading --------------------------------------------------------------------------------------------------- */

typedef enum rf_wait {
    RF_WAIT_AUTO,  /* spin briefly while that pays and a core is free, then sleep */
    RF_WAIT_BLOCK, /* never spin */
    RF_WAIT_SPIN   /* never sleep */
} rf_wait;

typedef enum rf_on_error { RF_ON_ERROR_FAIL, RF_ON_ERROR_SKIP } rf_on_error;

typedef struct rf_hooks rf_hooks;

typedef struct rf_options {
    size_t size;

    /* Which samples make which batch. */
    size_t batch_size;        /* default 1 */
    uint64_t seed;            /* keys the shuffle and each sample's random stream */
    uint64_t epoch;           /* the epoch to begin with, unless `resume` is given */
    uint64_t epochs;          /* no epoch with this number or a higher one is loaded; 0: no bound */
    uint64_t shards;          /* iterable: how many over all ranks. Set it, and `workers` cannot change the batches */
    uint64_t shuffle_window;  /* iterable: a cap on the samples that a shard shuffles together; default none */
    uint64_t shuffle_bytes;   /* iterable: the same cap in bytes. Without these, `shuffle_memory` alone sets it */
    uint64_t steps_per_epoch; /* iterable: a rank's batches in an epoch. Shuffled or endless streams go on */
    int rank;
    int world_size; /* default 1; or RF_AUTO, which takes `rank` too from rf_launcher_ranks() */
    bool shuffle;
    bool drop_last;    /* drop an epoch's short last batch, and keep ranks in step by dropping rather than padding */
    bool unordered;    /* deliver what is ready first, rather than in order */
    bool uneven_ranks; /* iterable: each rank ends when its own data does, so no lengths are needed */

    /* For front ends that must follow another loader's schedule. */
    bool keep_tails;   /* iterable: each batch is of one shard, and each shard's last may be short */
    bool round_robin;  /* map-style: batch i goes to worker i mod workers. Both styles: abandoned work is finished */
    bool on_demand;    /* a worker starts only when there is work for it */
    bool within_epoch; /* nothing is fetched for an epoch until the caller is in it */

    /* How the work is done. */
    int workers;             /* 0: load in the caller; or RF_AUTO */
    int max_workers;         /* RF_AUTO's cap; default 16 for each usable CPU, at least 32 and at most 256 */
    uint64_t max_memory;     /* RF_AUTO's cap on the workers' private memory; default half of what is available */
    uint64_t prefetch;       /* the most batches loaded ahead; default 16 a worker, and up to 256 if they are cheap */
    uint64_t prefetch_bytes; /* the same in bytes, judged by recent batches; up to 256 MiB if neither is set */
    double timeout;          /* the seconds to wait for the workers, for one batch; 0: no bound */
    rf_wait wait;

    rf_on_error on_error;
    uint64_t max_skipped; /* the most bad samples that this rank skips in an epoch; default 100; or RF_UNLIMITED */

    const char *resume; /* a state from rf_loader_save() or rf_state_merge() */

    /*
     * Map-style: the caller's own order, one index or one batch of indices at a time, in place of `shuffle`. It is
     * called on the thread that uses the loader, with `position` counting up from 0 in each epoch, and returns RF_END
     * after the last. It gives the order over all ranks. `*indices` must stay valid until the next call.
     */
    rf_status (*sampler)(void *context, uint64_t epoch, uint64_t position, uint64_t *index, rf_error *error);
    rf_status (*batch_sampler)(void *context, uint64_t epoch, uint64_t position, const uint64_t **indices,
                               size_t *count, rf_error *error);
    void *sampler_context;

    const rf_hooks *hooks;
    const char *const *exec; /* a NULL-terminated command to run instead of forking: see rf_supervisor_run() */

    uint64_t shuffle_memory; /* iterable: the bytes of samples that this rank shuffles together; default 384 MiB */

    /* The batches of the first epoch to pass over. They are not loaded, but a stream's records are read. */
    uint64_t first_step;

    /* In place of `resume`: `epoch` begins at its start, with what outlasts an epoch taken from this state. */
    const char *carry_over;
} rf_options;

/* Starts loading. This is the only call that forks the caller. `options` may be NULL. */
RF_API rf_loader *rf_loader_open(rf_source *source, const rf_options *options, rf_error *error);

/*
 * Waits for the next batch. RF_END closes an epoch, and the next call begins the next one; after the last of
 * `epochs`, every call returns RF_END.
 *
 * A callback's error arrives in its batch's turn. Calling again then goes on with the batch after it if the source is
 * map-style. The error of an iterable source, a sampler or a whole worker repeats until rf_loader_set_epoch().
 */
RF_API rf_status rf_loader_next(rf_loader *loader, rf_batch **batch, rf_error *error);

/* Ends every process of the loader, within 2 s. Batches that the caller holds stay valid. Accepts NULL. */
RF_API void rf_loader_close(rf_loader *loader);

/*
 * Goes to the start of `epoch`, and discards what was fetched for another. Naming the current epoch before taking a
 * batch from it changes nothing, so a resumed loop may set its epoch as usual.
 */
RF_API rf_status rf_loader_set_epoch(rf_loader *loader, uint64_t epoch, rf_error *error);

/* The current epoch, which changes at RF_END; and this rank's batches in a whole epoch or RF_UNKNOWN. */
RF_API uint64_t rf_loader_epoch(const rf_loader *loader);
RF_API uint64_t rf_loader_length(const rf_loader *loader);

/* The loader's rank and world size, also where RF_AUTO found them. */
RF_API int rf_loader_rank(const rf_loader *loader);
RF_API int rf_loader_world_size(const rf_loader *loader);

/* What torchrun, Ray Train, mpirun or srun has told this process, through its environment. With none, rank 0 of 1. */
RF_API rf_status rf_launcher_ranks(int *rank, int *world_size, rf_error *error);

/* The place after the last batch delivered, as JSON text for `resume`. The caller frees it with free(). */
RF_API char *rf_loader_save(rf_loader *loader, rf_error *error);

/* Joins the states of all ranks into one, from which any rank of any world size resumes. Free it with free(). */
RF_API char *rf_state_merge(const char *const *states, size_t count, rf_error *error);

typedef struct rf_state_info {
    size_t size;
    uint64_t epoch;
    uint64_t step;     /* the batches of that epoch that had been delivered */
    uint64_t position; /* map-style: as rf_loader_position() */
    uint64_t batch_size;
    uint64_t shards;   /* over all ranks; 0 if the source is map-style */
    uint64_t carriers; /* the shards or workers over all ranks that rf_sample_carry() binds it to, or 0 */
    uint64_t digest;   /* equal for states of one rank that are at the same place */
    int rank;          /* that saved it; a merged state has rank 0 of 1 */
    int world_size;
    bool at_start; /* nothing of its epoch or of its pass over the data had been delivered */
    bool whole;    /* it needs no other rank's state to serve any rank */
    bool in_step;  /* every rank of its job takes the same number of steps */
    uint8_t reserved[5];
} rf_state_info;

/* Says where a saved state is. Set `size` first. */
RF_API rf_status rf_state_describe(const char *state, rf_state_info *info, rf_error *error);

/* Map-style: the first position of this epoch's order, over all ranks, that a state saved now would still need. */
RF_API uint64_t rf_loader_position(const rf_loader *loader);

/* Takes the oldest report of a sample that `on_error` skipped; false if none is left. The last 10,000 are kept. */
RF_API bool rf_loader_skipped(rf_loader *loader, rf_error *report);

/* Takes a sentence that the user should see, such as that the data cannot be mixed well, or NULL. Each comes once. */
RF_API const char *rf_loader_warning(rf_loader *loader);

/* rf_loader_next() that returns RF_AGAIN rather than wait. With no workers it loads the batch. */
RF_API rf_status rf_loader_try_next(rf_loader *loader, rf_batch **batch, rf_error *error);

/* After RF_AGAIN, waits until it is worth trying again (true), or `seconds` pass or a signal ends its sleep (false). */
RF_API bool rf_loader_wait(rf_loader *loader, double seconds);

/* A descriptor, owned by the loader, that polls readable while rf_loader_try_next() is worth calling; -1 on error. */
RF_API int rf_loader_fd(rf_loader *loader, rf_error *error);

/*
 * Passes over the next batches, in later epochs too. A map-style source loads nothing for them. A stream reads its
 * records, but makes no batches of them. RF_END if the data has too few.
 */
RF_API rf_status rf_loader_skip(rf_loader *loader, uint64_t steps, rf_error *error);

/* The same within one epoch, with RF_END at its end and RF_AGAIN rather than a wait. It counts `*steps` down. */
RF_API rf_status rf_loader_try_skip(rf_loader *loader, uint64_t *steps, rf_error *error);

/* ---- Batches --------------------------------------------------------------------------------------------------- */

/* The rows. Skipped samples shorten a batch, even to none. */
RF_API size_t rf_batch_size(const rf_batch *batch);

/* A field's values, row after row: writable, aligned to 64 bytes, and intact until the batch is released. */
RF_API void *rf_batch_data(const rf_batch *batch, size_t field);

/* Gives the memory back. It may be called from any thread, and after the loader has closed. Accepts NULL. */
RF_API void rf_batch_release(rf_batch *batch);

/* The leading rows that are real, which may be none. The others repeat samples, to keep ranks in step. */
RF_API size_t rf_batch_real_size(const rf_batch *batch);

RF_API uint64_t rf_batch_epoch(const rf_batch *batch);
RF_API const rf_field *rf_batch_fields(const rf_batch *batch, size_t *count);

/* Each row's id. Map-style: its index. Iterable: its offset in its shard, times the shard count, plus the shard. */
RF_API const uint64_t *rf_batch_ids(const rf_batch *batch);

/* The size of rf_batch_data() in bytes. */
RF_API size_t rf_batch_bytes(const rf_batch *batch, size_t field);

/*
 * Writes the shape of rf_batch_data() and returns its dimensions: the rows and then one sample's shape, or for a
 * variable field that is not padded, just the number of elements.
 */
RF_API int rf_batch_shape(const rf_batch *batch, size_t field, int64_t shape[RF_MAX_DIMS + 1]);

/* Variable fields, else NULL: row i occupies elements offsets[i] up to offsets[i + 1], padding included. */
RF_API const int64_t *rf_batch_offsets(const rf_batch *batch, size_t field);

/* Variable fields, else NULL: each row's own shape, `ndim` numbers a row. For a string or a list, its length. */
RF_API const int64_t *rf_batch_row_shapes(const rf_batch *batch, size_t field);

/* Nullable fields, else NULL: true for each row that has no value. Such a row is zero or empty. */
RF_API const bool *rf_batch_nulls(const rf_batch *batch, size_t field);

/* ---- Where the rows come from ---------------------------------------------------------------------------------- */

typedef struct rf_record {
    size_t size;
    const char *source; /* its name in a mix, such as "web" or "text/web"; without a mix, "data" */
    const char *file;   /* NULL if the source has none */
    uint64_t number;    /* in that file or source, from 0, bad records included; or RF_UNKNOWN */
} rf_record;

/* The records behind the rows of the latest batch. The result outlasts both the batch and the loader. */
RF_API rf_origins *rf_loader_origins(rf_loader *loader, const rf_batch *batch, rf_error *error);
RF_API void rf_origins_free(rf_origins *origins);

/* Finds a record of a row, which may take reading its file. RF_END after the row's last. Set `size` first. */
RF_API rf_status rf_origins_get(const rf_origins *origins, size_t row, size_t index, rf_record *record,
                                rf_error *error);

/* What this rank has delivered of one source, without padding. It is saved with the state. */
typedef struct rf_progress {
    size_t size;
    const char *source; /* as in rf_record */
    uint64_t samples;   /* a packed document counts once */
    uint64_t tokens;
    uint64_t passes; /* that have been begun: 1 until its samples start to come again */
} rf_progress;

/* RF_END after the last source. Set `size` first. */
RF_API rf_status rf_loader_progress(rf_loader *loader, size_t index, rf_progress *progress, rf_error *error);

/* ---- Sources from files ---------------------------------------------------------------------------------------- */

/* Opens a file, a folder, a pattern, a URL or a manifest. `options` is a JSON object or NULL: ringfeed-formats(5). */
RF_API rf_source *rf_source_open(const char *path, const char *options, rf_error *error);

/* What was opened. The strings are constants. */
typedef struct rf_origin {
    size_t size;
    const char *format;      /* as the option `format` names it */
    const char *compression; /* "none", "gzip", "zstd", "xz", "bzip2" or "mixed" */
    uint64_t files;
    uint64_t bytes;    /* of them all, as stored; RF_UNKNOWN for a pipe */
    uint64_t snapshot; /* the version of the manifest that listed the files, or 0 */
} rf_origin;

/* Opens several of one format as one source, in the order given. Fills `origin` unless it is NULL: set `size` first. */
RF_API rf_source *rf_source_open_many(const char *const *paths, size_t count, const char *options, rf_origin *origin,
                                      rf_error *error);

/* Drops the caller's reference. Loaders and wrappers hold their own. Accepts NULL. */
RF_API void rf_source_close(rf_source *source);

typedef struct rf_source_info {
    size_t size;
    const rf_field *fields;
    size_t field_count;
    const char *fingerprint; /* "" if it has none */
    uint64_t length;         /* the samples in an epoch, or RF_UNKNOWN */
    uint64_t parts;          /* these two are as in rf_iterable_spec: 0 and NULL if it has none */
    const uint64_t *part_lengths;
    bool iterable;
    bool replayable;     /* always true of a map-style source */
    bool seekable;       /* likewise */
    uint64_t max_shards; /* how many workers can read a share of their own, over all ranks, or RF_UNLIMITED */
} rf_source_info;

/* Describes the source. The result lives as long as the source does. */
RF_API const rf_source_info *rf_source_describe(const rf_source *source);

/* Takes a sentence about what opening left out, or NULL. rf_loader_warning() gives those that have not been taken. */
RF_API const char *rf_source_warning(rf_source *source);

/* A line for each thing that opening found to be no data, such as a README or rows of empty cells; then NULL. */
RF_API const char *rf_source_passed_over(const rf_source *source, size_t index);

/* The names of each category, stacked or not, as JSON for the option `categories`. NULL if memory runs out. */
RF_API const char *rf_source_categories(const rf_source *source);

/* ---- Sources from callbacks ------------------------------------------------------------------------------------ */

/*
 * Callbacks run in the workers, on a copy of the caller's memory as it was at rf_loader_open(). In each spec:
 *
 *   - worker_open, if given, runs once in each worker before any other callback. What it stores in `*state` takes the
 *     place of `context` in that worker, and is passed to worker_close at the end.
 *   - destroy runs in the caller, when the last reference goes. It does not run if the source could not be made.
 *   - fingerprint is any text that changes when the data does. A state saved under another one is refused.
 */

typedef struct rf_worker {
    size_t size;
    int index; /* 0 when loading in the caller */
    int count; /* `workers` as given, or RF_AUTO's cap */
    int rank;
    int world_size;
    uint64_t seed;
    uint64_t depth; /* the wrappers between this source and the loader */
    bool verifying; /* rf_verify() is reading, so checks that are too slow for training are wanted */
    uint8_t reserved[7];
} rf_worker;

/* A source whose samples can be fetched by index. Give `get`, `get_batch` or both. */
typedef struct rf_map_spec {
    size_t size;
    const rf_field *fields;
    size_t field_count;
    void *context;
    uint64_t length;
    rf_status (*get)(void *context, uint64_t index, rf_sample *sample);

    /* Fills `count` rows at once: see rf_sample_select(). */
    rf_status (*get_batch)(void *context, const uint64_t *indices, size_t count, rf_sample *rows);

    rf_status (*worker_open)(void *context, const rf_worker *worker, void **state, rf_error *error);
    void (*worker_close)(void *state);
    void (*destroy)(void *context);
    const char *fingerprint;

    bool carries; /* opaque only: it calls rf_sample_carry(), so its workers take the batches in turn */
    uint8_t reserved[7];

    /*
     * A hint that some worker will soon ask for these samples, in this order. Start to read them into a cache that all
     * workers share, and return roughly their bytes; or 0 if they are at hand, and hints then become rare.
     */
    uint64_t (*foresee)(void *context, const uint64_t *indices, size_t count);
} rf_map_spec;

RF_API rf_source *rf_source_from_map(const rf_map_spec *spec, rf_error *error);

typedef struct rf_shard {
    size_t size;
    uint64_t index; /* read share `index` of `count`, and nothing else */
    uint64_t count;
    uint64_t part;  /* if the source has parts, read just this one instead */
    uint64_t epoch; /* or the pass over the data, where `steps_per_epoch` cuts a shuffled stream into epochs */
    bool shuffle;   /* the caller asked for a shuffled order */
    uint64_t seed;  /* the same for every shard and epoch */
} rf_shard;

/* A source that is read in order. Give `open`, and `next` or `next_batch`. */
typedef struct rf_iterable_spec {
    size_t size;
    const rf_field *fields;
    size_t field_count;
    void *context;
    uint64_t length;     /* the samples in an epoch, bad ones included, if known. A wrong one is an error */
    uint64_t max_shards; /* how far `open` can split the data, or RF_UNLIMITED; left at 0, it is never split */
    uint64_t parts;      /* or the data is this many pieces, which the loader shuffles, deals and opens singly */
    bool replayable;     /* reopening a shard gives the same samples, so it can be resumed and survives a crash */
    bool whole_batches;  /* a call of next_batch makes one batch, however short. The source does its own shuffling */

    /* The samples in each part, which lets ranks take equal steps. It is ignored if any is RF_UNKNOWN. */
    const uint64_t *part_lengths;

    rf_status (*open)(void *context, const rf_shard *shard, void **iterator, rf_error *error);
    rf_status (*next)(void *iterator, rf_sample *sample); /* returns RF_END, with no sample, after the last */
    void (*close)(void *iterator);

    /*
     * Fills up to `*count` rows at once and sets `*count` to how many: at least one with RF_OK, any number with RF_END,
     * and with RF_ERR_SAMPLE the good rows that came before the bad one. An opaque source may return RF_AGAIN, to let
     * its shard's turn pass with no batch.
     */
    rf_status (*next_batch)(void *iterator, size_t *count, rf_sample *rows);

    /*
     * Both or neither; they imply `replayable`. tell gives the place of the next sample as any bytes, which must stay
     * valid until the next call on the iterator. seek takes a newly opened iterator there, perhaps in a later run.
     */
    rf_status (*tell)(void *iterator, const void **cursor, size_t *size, rf_error *error);
    rf_status (*seek)(void *iterator, const void *cursor, size_t size, rf_error *error);

    /* A hint that this worker will open a part after `ahead` others of its shard. It may repeat, or come to nothing. */
    void (*foresee)(void *foresee_context, uint64_t part, uint64_t ahead);
    void *foresee_context;

    rf_status (*worker_open)(void *context, const rf_worker *worker, void **state, rf_error *error);
    void (*worker_close)(void *state);
    void (*destroy)(void *context);
    const char *fingerprint;

    bool carries;     /* opaque only, with `seek`: it calls rf_sample_carry() */
    bool resume_only; /* it has `seek`, yet is not replayable: a shard is read again only to resume it */
    uint8_t reserved[6];
} rf_iterable_spec;

RF_API rf_source *rf_source_from_iterable(const rf_iterable_spec *spec, rf_error *error);

/* ---- Stages ---------------------------------------------------------------------------------------------------- */

/*
 * A stage makes a new source out of another, of either style. One that changes the number of samples gives an iterable
 * source of unknown length, whose batches are full.
 */

/* Applies a built-in stage, such as "filter". `options` is a JSON object or NULL: ringfeed-stages(7). */
RF_API rf_source *rf_source_apply(rf_source *source, const char *name, const char *options, rf_error *error);

/* One sample for each sample. It spreads over all workers, even where the source beneath is read by one. */
typedef struct rf_transform_spec {
    size_t size;
    const rf_field *fields; /* those of `out`. If there are none, `out` starts as a copy of `in` */
    size_t field_count;
    void *context;
    rf_status (*transform)(void *context, const rf_sample *in, rf_sample *out);

    rf_status (*worker_open)(void *context, const rf_worker *worker, void **state, rf_error *error);
    void (*worker_close)(void *state);
    void (*destroy)(void *context);
    const char *fingerprint;
    const char *name; /* in messages and counters; default "transform" */

    /*
     * In place of `transform`: `count` rows at once, which are a batch unless a later stage changes their number. See
     * rf_sample_select(). In `in`, a field's values and shapes lie row after row. After RF_ERR_SAMPLE, it is called for
     * each row alone.
     */
    rf_status (*transform_batch)(void *context, rf_sample *in, size_t count, rf_sample *out);
} rf_transform_spec;

RF_API rf_source *rf_source_transform(rf_source *source, const rf_transform_spec *spec, rf_error *error);

typedef struct rf_filter_spec {
    size_t size;
    void *context;

    /* Sets `*keep`. It may read the sample, draw from it and fail it, but not write to it. */
    rf_status (*filter)(void *context, rf_sample *sample, bool *keep);

    rf_status (*worker_open)(void *context, const rf_worker *worker, void **state, rf_error *error);
    void (*worker_close)(void *state);
    void (*destroy)(void *context);
    const char *fingerprint;
    const char *name; /* default "filter" */
} rf_filter_spec;

RF_API rf_source *rf_source_filter(rf_source *source, const rf_filter_spec *spec, rf_error *error);

/* Any number of samples for each sample. */
typedef struct rf_flat_map_spec {
    size_t size;
    const rf_field *fields; /* those of `out`; default those of `in` */
    size_t field_count;
    void *context;

    /* For each result, it writes `out` and calls rf_sample_emit(). If it fails, none of them counts. */
    rf_status (*flat_map)(void *context, const rf_sample *in, rf_sample *out);

    rf_status (*worker_open)(void *context, const rf_worker *worker, void **state, rf_error *error);
    void (*worker_close)(void *state);
    void (*destroy)(void *context);
    const char *fingerprint;
    const char *name; /* default "flat_map" */
} rf_flat_map_spec;

RF_API rf_source *rf_source_flat_map(rf_source *source, const rf_flat_map_spec *spec, rf_error *error);

/* In flat_map, ends one result and begins an empty one. Pointers into the last one are then void. */
RF_API rf_status rf_sample_emit(rf_sample *out);

/* ---- Samples: what a callback writes --------------------------------------------------------------------------- */

/*
 * A map-style sample with no transform is a row of the batch itself, so no copy follows. A field that the callback
 * leaves alone is zero or empty; one that it takes a pointer to, it must fill. A call below that fails also fails the
 * sample, with its own message.
 */

/* Where a field's value goes. A variable field must be sized first. A null stays null: see rf_sample_write(). */
RF_API void *rf_sample_data(rf_sample *sample, size_t field);

/*
 * Size a variable field, by its one variable dimension or by its whole shape, and return where the value goes, or
 * NULL. Like realloc(), sizing it again keeps its bytes and may move them. No other field moves.
 */
RF_API void *rf_sample_resize(rf_sample *sample, size_t field, size_t length);
RF_API void *rf_sample_reshape(rf_sample *sample, size_t field, const int64_t *shape);

/* Copies a value in, also over a null, and sizes the field to fit if it has one variable dimension. */
RF_API rf_status rf_sample_write(rf_sample *sample, size_t field, const void *data, size_t size);

RF_API rf_status rf_sample_set_null(rf_sample *sample, size_t field);

/* Gives the reason for the status that the callback returns, and returns it. Only RF_ERR_SAMPLE can be skipped. */
RF_API rf_status rf_sample_fail(rf_sample *sample, rf_status status, const char *format, ...) RF_PRINTF(3, 4);

/* The same with a whole error, whose `reason` and `payload` reach the caller too. */
RF_API rf_status rf_sample_set_error(rf_sample *sample, const rf_error *cause);

/* The next 64 bits of a stream keyed by seed, epoch and the sample's position. Each transform has its own. */
RF_API uint64_t rf_sample_random(rf_sample *sample);

RF_API uint64_t rf_sample_epoch(const rf_sample *sample);
RF_API uint64_t rf_sample_id(const rf_sample *sample);

/*
 * In get_batch and next_batch, makes the calls above refer to another of the rows, counted from 0. A variable field's
 * rows are sized in rising order. A fixed field needs no selecting: its rows follow one another in memory.
 */
RF_API rf_status rf_sample_select(rf_sample *rows, size_t row);

/* Reading a sample: a field's value, and its size if `size` is not NULL; its shape; whether it has no value. */
RF_API const void *rf_sample_value(const rf_sample *sample, size_t field, size_t *size);
RF_API const int64_t *rf_sample_shape(const rf_sample *sample, size_t field);
RF_API bool rf_sample_is_null(const rf_sample *sample, size_t field);

/* Copies a value with its shape, or its absence, between fields of one type. */
RF_API rf_status rf_sample_copy(rf_sample *to, size_t to_field, const rf_sample *from, size_t from_field);

/* ---- Sources from memory --------------------------------------------------------------------------------------- */

/* Where one field's values lie. They need no alignment. */
typedef struct rf_array {
    const void *data;       /* the first element of row 0 */
    const int64_t *strides; /* in bytes: from row to row, then along each dimension. NULL: packed, in C order */
    const int64_t *offsets; /* variable fields: row i is the packed elements from offsets[i] up to offsets[i + 1] */
    const bool *nulls;      /* nullable fields: true for each row that has no value. May be NULL */
    size_t width;           /* strings with no `offsets`: the bytes of each, of which zeros at the end are padding */
    bool utf32;             /* text with no `offsets` is in UTF-32 */
    bool swapped;           /* the byte order is not the machine's */
    uint8_t reserved[22];
} rf_array;

/* What `data`, `offsets` and `nulls` point to is not copied: it must last, unchanged, until `destroy` is called. */
typedef struct rf_arrays_spec {
    size_t size;
    const rf_field *fields;
    size_t field_count;
    void *context; /* for `destroy` */
    uint64_t length;
    const rf_array *arrays; /* one for each field */
    bool iterable;          /* read the rows in parts, rather than by index */
    void (*destroy)(void *context);
    const char *fingerprint;
} rf_arrays_spec;

/* Sample i is row i of each array. */
RF_API rf_source *rf_source_from_arrays(const rf_arrays_spec *spec, rf_error *error);

/* ---- Sources from Arrow ---------------------------------------------------------------------------------------- */

/* Those of Arrow's C data and stream interfaces. Any header that defines them will do. */
struct ArrowSchema;
struct ArrowArrayStream;

typedef struct rf_arrow_part {
    size_t size;
    uint64_t index; /* read part `index` of `count` */
    uint64_t count;
    uint64_t first_row;         /* in the part; 0 unless the spec is `seekable` */
    const char *const *columns; /* those that are needed. The stream may have others, and any order */
    size_t column_count;
} rf_arrow_part;

/* Tables from any library that speaks Arrow. A stream cannot cross a fork, so each is made where it is read. */
typedef struct rf_arrow_spec {
    size_t size;
    const struct ArrowSchema *schema; /* a struct of the columns; it stays the caller's to release */
    void *context;
    uint64_t parts;               /* default 1 */
    const uint64_t *part_lengths; /* the rows of each part, if known */
    bool replayable;              /* opening a part again gives the same rows */
    bool seekable;                /* and `open` honours `first_row`; this implies `replayable` */

    /* Fills `stream`, which the loader then owns. With "mode":"map" it runs in the caller, once for each part. */
    rf_status (*open)(void *context, const rf_arrow_part *part, struct ArrowArrayStream *stream, rf_error *error);

    rf_status (*worker_open)(void *context, const rf_worker *worker, void **state, rf_error *error);
    void (*worker_close)(void *state);
    void (*destroy)(void *context);
    const char *fingerprint;
} rf_arrow_spec;

/* `options` is a JSON object or NULL, with those that ringfeed-formats(5) lists for Arrow. */
RF_API rf_source *rf_source_from_arrow(const rf_arrow_spec *spec, const char *options, rf_error *error);

/* ---- Combining sources ----------------------------------------------------------------------------------------- */

/*
 * Joins sources of one length side by side: sample i has the fields of each one's sample i. `names` or any of its
 * entries may be NULL. A name replaces that of a source's only field, or else prefixes each, as "name.field".
 */
RF_API rf_source *rf_source_zip(rf_source *const *sources, const char *const *names, size_t count, rf_error *error);

/*
 * One source after another. They have fields of the same names and dtypes, in any order; a dimension that differs
 * becomes variable. The result is map-style if all of them are.
 */
RF_API rf_source *rf_source_concat(rf_source *const *sources, size_t count, rf_error *error);

/* The samples of a map-style source at `indices`, which may repeat. */
RF_API rf_source *rf_source_subset(rf_source *source, const uint64_t *indices, size_t count, rf_error *error);

/* Every `step`th sample from `start` up to `stop`, which may be RF_UNLIMITED. An iterable is read as one shard. */
RF_API rf_source *rf_source_range(rf_source *source, uint64_t start, uint64_t stop, uint64_t step, rf_error *error);

/*
 * A random share of the samples. `seed` gives each a place between 0 and 1, and those from `from` up to `to` are kept:
 * 0 to 0.9 for training and 0.9 to 1 for validation have each sample once, in every epoch and for any workers or ranks.
 */
RF_API rf_source *rf_source_split(rf_source *source, double from, double to, uint64_t seed, rf_error *error);

/* When a shard of a mix ends its epoch. */
typedef enum rf_mix_until {
    RF_MIX_ALL,    /* when all sources have run out: each sample comes once, and the weights set only the order */
    RF_MIX_FIRST,  /* when any has: the weights hold throughout, and the rest of the others is left */
    RF_MIX_FOREVER /* never: a source that runs out starts again. `steps_per_epoch` marks off epochs */
} rf_mix_until;

/* What a mix's weights are shares of. */
typedef enum rf_mix_by {
    RF_MIX_BY_SAMPLES,
    RF_MIX_BY_TOKENS /* the values in one field */
} rf_mix_by;

typedef struct rf_mix_spec {
    size_t size;
    rf_source *const *sources; /* of either style, with fields as for rf_source_concat() */
    size_t count;
    const double *weights; /* each source's share, in any unit; default equal */
    const char *label;     /* the name of a last int32 field for the number of the sample's source; default none */
    rf_mix_until until;
    uint64_t shuffle_window; /* a cap on the samples of a source that a shard shuffles together; default none */

    /* One for each source; default none. With names, a resume may add, drop and reorder sources. */
    const char *const *names;
    rf_mix_by by;
    const char *field; /* that has the tokens; default `tokens`, `input_ids`, or the only list of integers */
} rf_mix_spec;

/* An iterable that interleaves sources. Resumed under other weights, each source goes on from its own next sample. */
RF_API rf_source *rf_source_mix(const rf_mix_spec *spec, rf_error *error);

/* ---- Counters -------------------------------------------------------------------------------------------------- */

/* Totals are since rf_loader_open(), and times are in seconds. */
typedef struct rf_stats {
    size_t size;
    int workers;      /* at work now */
    int peak_workers; /* rf_loader_worker_stats() takes an index below this */
    uint64_t batches; /* delivered */
    uint64_t samples;
    uint64_t bytes;
    uint64_t skipped;      /* bad samples */
    uint64_t padded;       /* rows repeated to keep ranks in step */
    uint64_t dropped;      /* samples left out by drop_last or steps_per_epoch */
    uint64_t unfinished;   /* shards that steps_per_epoch cut short, where `dropped` cannot count what they held */
    uint64_t restarts;     /* workers that died and were replaced */
    uint64_t prefetch;     /* the batches that may be in flight now */
    uint64_t in_flight;    /* asked for and not delivered */
    uint64_t ready;        /* those of them that are loaded */
    uint64_t buffers;      /* batch buffers in being: in flight, held by the caller or free */
    uint64_t shared_bytes; /* the shared memory in use */
    uint64_t waits;        /* the times that the caller found nothing ready */
    double wait_seconds;   /* and how long it then waited; with no workers, see the worker's busy_seconds */
    double seconds;
    uint64_t passed_over; /* a stream's batches before `first_step`, and those that rf_loader_skip() passed */
    uint64_t shards;      /* over all ranks; 0 if the source is map-style */
    uint64_t ignored;     /* rows that the workers have read and that are no samples, such as a repeated header */
} rf_stats;

typedef struct rf_worker_stats {
    size_t size;
    int64_t pid; /* 0 while it is not running */
    uint64_t samples;
    uint64_t restarts;
    double busy_seconds;
    double cpu_seconds;
    double idle_seconds;
} rf_worker_stats;

/* Set `size` first. With no workers, the caller counts as worker 0. */
RF_API rf_status rf_loader_stats(rf_loader *loader, rf_stats *stats, rf_error *error);
RF_API rf_status rf_loader_worker_stats(rf_loader *loader, int worker, rf_worker_stats *stats, rf_error *error);

/* One stage of the plan: a source, a transform, a mix or the like. */
typedef struct rf_stage_stats {
    size_t size;
    const char *name;
    const char *source; /* as in rf_record, or NULL if the stage comes after a mix */
    uint64_t depth;     /* the combinations that it is an input of */
    double seconds;     /* its own, over all workers. Quick calls are sampled */
    uint64_t readers;   /* of a stream's source: the shards that read each part, of which each keeps a share; else 0 */
    bool in_shard;      /* it runs in the worker that has the shard, and not in any that is idle */
    uint8_t reserved[7];
} rf_stage_stats;

/* The last stage comes first, and each is followed by its inputs. RF_END after all. Set `size` first. */
RF_API rf_status rf_loader_stage_stats(rf_loader *loader, size_t index, rf_stage_stats *stats, rf_error *error);

typedef enum rf_bottleneck {
    RF_BOTTLENECK_UNKNOWN,  /* too little has happened */
    RF_BOTTLENECK_CONSUMER, /* the loader keeps up */
    RF_BOTTLENECK_WORKERS,  /* more workers would help */
    RF_BOTTLENECK_CPU,      /* the workers use all the CPU there is */
    RF_BOTTLENECK_SHARDS,   /* the source cannot be split among more workers */
    RF_BOTTLENECK_PREFETCH  /* workers idle while the caller waits: slow batches hold up the others */
} rf_bottleneck;

/* What has limited the job so far. Writes a sentence that says so, and what to set, into `text` unless `size` is 0. */
RF_API rf_bottleneck rf_loader_diagnose(rf_loader *loader, char *text, size_t size);

/* ---- Wrappers: sources that read other sources ----------------------------------------------------------------- */

/* Takes another reference, for rf_source_close() to drop. Returns `source`. */
RF_API rf_source *rf_source_retain(rf_source *source);

/* One process's access to a source. A wrapper opens it in worker_open, and closes it in worker_close. */
RF_API rf_reader *rf_reader_open(rf_source *source, const rf_worker *worker, rf_error *error);
RF_API void rf_reader_close(rf_reader *reader);

/*
 * Reads from a map-style source into a scratch sample, which is valid until the next call. `outer` is the sample that
 * the wrapper is filling: it lends its epoch and a key for the random stream, and receives the reason for a failure.
 */
RF_API rf_status rf_reader_get(rf_reader *reader, uint64_t index, rf_sample *outer, const rf_sample **sample);

/* Passes on the hint `foresee` of rf_map_spec to a map-style source, and returns its answer. */
RF_API uint64_t rf_reader_foresee(rf_reader *reader, const uint64_t *indices, size_t count);

/* As rf_reader_get(), for one shard of an iterable source, from its start or from a cursor that rf_iterator_tell()
 * gave. */
RF_API rf_iterator *rf_iterator_open(rf_reader *reader, const rf_shard *shard, const void *cursor, size_t size,
                                     rf_error *error);
RF_API rf_status rf_iterator_next(rf_iterator *iterator, rf_sample *outer, const rf_sample **sample);
RF_API rf_status rf_iterator_tell(rf_iterator *iterator, const void **cursor, size_t *size, rf_error *error);
RF_API void rf_iterator_close(rf_iterator *iterator);

/* ---- Packing, snapshots and verifying ---------------------------------------------------------------------------- */

/* How the calls below go through their data. Each forks, as rf_loader_open() does, unless `workers` is 0. */
typedef struct rf_task {
    size_t size;
    void *context;

    /* Called often, and last with the total: the samples so far, or for hashing the files. Return false to give up. */
    bool (*progress)(void *context, uint64_t done);

    /* Given each bad sample or file that the call goes on after. */
    void (*report)(void *context, const rf_error *fault);

    const rf_hooks *hooks; /* as in rf_options */
    int workers;           /* 0: work in the caller; or RF_AUTO */
    bool replace;          /* an earlier pack or manifest of that name gives way */

    /* For rf_pack() alone. */
    rf_on_error on_error; /* what a bad sample does */
    int level;            /* zstd's; default 3 */
    uint64_t shard_bytes; /* a shard ends once it has this size; default 256 MiB */
    uint64_t frame_bytes; /* the same for a frame, before compression; default 64 KiB */

    bool shuffle;            /* write the samples in a uniformly random order */
    uint64_t seed;           /* of that order */
    uint64_t shuffle_memory; /* the bytes that shuffling may take, over all workers; default 384 MiB */

    bool decode; /* for rf_verify() alone: also decode the images and audio in fields of bytes */
    uint8_t reserved[7];
} rf_task;

/* Writes the samples as shards and a manifest in a new folder, which appears whole or not at all. */
RF_API rf_status rf_pack(rf_source *source, const char *folder, const rf_task *task, rf_error *error);

/* Reads every sample, and reports each fault. Returns RF_ERR_FORMAT if there was one. */
RF_API rf_status rf_verify(rf_source *source, const rf_task *task, rf_error *error);

/*
 * Writes a manifest of what rf_source_open_many() would open: at `target`, or if that is NULL as _manifest.json in
 * the folder that holds the files. Returns its path, which the caller frees with free().
 */
RF_API char *rf_snapshot(const char *const *paths, size_t count, const char *options, const char *target,
                         const rf_task *task, rf_error *error);

/*
 * Compares every byte of a manifest's files with it, and reports each file that differs. Returns RF_ERR_FORMAT if one
 * did, and RF_END if the path names anything but a manifest.
 */
RF_API rf_status rf_snapshot_verify(const char *path, const char *options, const rf_task *task, rf_error *error);

/* ---- Replay buffers -------------------------------------------------------------------------------------------- */

/*
 * The latest rows that any number of processes have pushed, in shared memory, for others to sample. A process may be
 * killed or stopped in any call without harm to the rest. Threads and forks may share an rf_replay.
 */
typedef struct rf_replay rf_replay;

/* What an environment's next row is, after one that ends an episode. These are Gymnasium's autoreset modes. */
typedef enum rf_autoreset {
    RF_AUTORESET_NEXT_STEP = 1, /* no step, but the final observation */
    RF_AUTORESET_SAME_STEP,     /* the first step of the next episode */
    RF_AUTORESET_DISABLED       /* the same, since the caller has reset the environment */
} rf_autoreset;

typedef struct rf_replay_spec {
    size_t size;
    const rf_field *fields; /* each of a fixed size, and not nullable */
    size_t field_count;
    uint64_t capacity; /* in rows; at most 2^32 */
    uint64_t seed;
    double alpha; /* 0: rows have no priorities. Up to 1: a row is drawn in proportion to its priority^alpha */

    /* To draw runs: a NULL-terminated list of scalar fields. A row in which any is not zero ends its episode. */
    const char *const *episode_ends;

    uint64_t max_pushers; /* the pushes and updates that can be under way at one instant; default 256 */

    uint64_t num_envs;      /* each pusher's environments. Above 1, a push has a row for each */
    rf_autoreset autoreset; /* needed with `observations` */

    /* To draw transitions: a NULL-terminated list of the fields that hold what the row's action was chosen on. */
    const char *const *observations;
    const char *reward;     /* a field of float32 or float64; default "reward" */
    const char *terminated; /* the one of `episode_ends` that is no time limit, or ""; default "terminated" */
} rf_replay_spec;

RF_API rf_replay *rf_replay_create(const rf_replay_spec *spec, rf_error *error);

/* Text by which the same user's processes on this machine attach, for as long as any has the buffer open. */
RF_API const char *rf_replay_handle(const rf_replay *replay);
RF_API rf_replay *rf_replay_attach(const char *handle, rf_error *error);

/* The memory goes when the last process has closed the buffer or ended. Accepts NULL. */
RF_API void rf_replay_close(rf_replay *replay);

/* The spec, with its defaults filled in. It lives as long as `replay` does. */
RF_API const rf_replay_spec *rf_replay_describe(const rf_replay *replay);

/* The rows that it holds, and those ever pushed. */
RF_API uint64_t rf_replay_length(const rf_replay *replay);
RF_API uint64_t rf_replay_pushed(const rf_replay *replay);

/* Waits until it holds `rows`, or returns RF_ERR_TIMEOUT after `timeout` seconds, which may be 0 or INFINITY. */
RF_API rf_status rf_replay_wait(const rf_replay *replay, uint64_t rows, double timeout, rf_error *error);

/*
 * Adds rows in place of the oldest. columns[f] has `count` values of field f. If `priorities` is NULL, each row gets
 * the greatest so far.
 */
RF_API rf_status rf_replay_push(rf_replay *replay, const void *const *columns, size_t count, const double *priorities,
                                rf_error *error);

/*
 * The same, where row i is a step of the environment envs[i]. `final_obs` has a column for each observation, in the
 * order of the fields, which is read where a row ends its episode. Either may be NULL.
 */
RF_API rf_status rf_replay_push_envs(rf_replay *replay, const void *const *columns, size_t count,
                                     const double *priorities, const uint64_t *envs, const void *const *final_obs,
                                     rf_error *error);

/* The next row of each of these environments, or of all if `envs` is NULL, begins an episode. */
RF_API rf_status rf_replay_reset_envs(rf_replay *replay, const uint64_t *envs, size_t count, rf_error *error);

typedef struct rf_replay_draw {
    size_t size;
    uint64_t steps; /* each draw is a run of this many rows, in turn, of one environment and episode */
    double beta;    /* the exponent of the importance weights, from 0 to 1 */
    bool uniform;   /* ignore the priorities */
    uint64_t *ids;  /* if not NULL, receives each row's id: how many were pushed before it */
    float *weights; /* if not NULL, receives each draw's importance weight, which is at most 1 */

    /* A buffer with `observations` gives transitions, unless `steps` is set. */
    uint64_t frames;       /* each observation is a stack of this many, oldest first */
    bool zero_padding;     /* before an episode's start a stack has zeros, and not copies of the first frame */
    uint64_t n_step;       /* the reward is the discounted sum of up to this many; default 1 */
    double gamma;          /* the discount of one step */
    void *const *next_obs; /* if not NULL, a column for each observation, for the one after the last of those steps */
    float *discounts;      /* if not NULL, receives what multiplies the value of `next_obs`; 0 once terminated */
} rf_replay_draw;

/* Makes `count` draws, with replacement, into columns[f] for each field f. It never waits. `draw` may be NULL. */
RF_API rf_status rf_replay_sample(rf_replay *replay, void *const *columns, size_t count, const rf_replay_draw *draw,
                                  rf_error *error);

/* Sets the priorities of rows, apart from those that have been overwritten. */
RF_API rf_status rf_replay_update(rf_replay *replay, const uint64_t *ids, const double *priorities, size_t count,
                                  rf_error *error);

/* Replaces the file at `path`, atomically, while pushers carry on. Loading it makes a new buffer. */
RF_API rf_status rf_replay_save(rf_replay *replay, const char *path, rf_error *error);
RF_API rf_replay *rf_replay_load(const char *path, rf_error *error);

/*
 * A map-style source of `length` fresh draws an epoch (0: no end). A buffer with priorities adds the fields "_id" and
 * "_weight". Each batch first waits as rf_replay_wait() does. `draw` may be NULL, and its pointers must be.
 */
RF_API rf_source *rf_source_from_replay(rf_replay *replay, const rf_replay_draw *draw, uint64_t length,
                                        uint64_t min_rows, double timeout, rf_error *error);

/* ---- Front ends: bindings for other languages ------------------------------------------------------------------ */

struct rf_hooks {
    size_t size;
    void *context;

    /* Around each fork: the caller's of the supervisor, where `worker` is -1, and the supervisor's of each worker. */
    void (*before_fork)(void *context, int worker);
    void (*after_fork_parent)(void *context, int worker);
    void (*after_fork_child)(void *context, int worker);

    /* In a worker, around its whole life, for a runtime that must be on the stack. It calls `serve(argument)` once. */
    void (*run_worker)(void *context, const rf_worker *worker, void (*serve)(void *argument), void *argument);

    /* In a worker, before it works on an epoch other than the one that it last worked on. */
    rf_status (*begin_epoch)(void *context, uint64_t epoch, rf_error *error);
};

/*
 * For the program named by `exec`: having built the same source as the caller did, it becomes the loader's supervisor.
 * Returns RF_OK when the loader has closed, and the program should then exit. `hooks` may be NULL.
 */
RF_API rf_status rf_supervisor_run(rf_source *source, const rf_hooks *hooks, rf_error *error);

/*
 * A source with no fields is opaque: its get_batch or next_batch makes a batch out of attachments, and a sampler's
 * indices reach it unchecked. This adds one, aligned to 64 bytes, and returns it or NULL. No earlier one moves.
 */
RF_API void *rf_sample_attach(rf_sample *rows, size_t size);

/* An attachment, and its size if `size` is not NULL; NULL past the last. */
RF_API void *rf_batch_attachment(const rf_batch *batch, size_t index, size_t *size);

/*
 * After the error of a callback that had made attachments, such as a serialised exception, a batch of no rows that has
 * them; otherwise NULL. It is the loader's, and valid until the caller goes on, sets the epoch or closes the loader.
 */
RF_API const rf_batch *rf_loader_failure(const rf_loader *loader);

/*
 * Sets what a shard, or a worker of a map-style source, carries from this batch on. Once the batch is delivered, the
 * bytes outlast the worker and the epoch, and are in each saved state. The spec must have `carries`.
 */
RF_API rf_status rf_sample_carry(rf_sample *rows, const void *data, size_t size);

/* Those bytes, in the first call after the shard or worker has started again, until rf_sample_carry(); else NULL. */
RF_API const void *rf_sample_carried(const rf_sample *rows, size_t *size);

/* What this rank's shard or worker number `carrier` carries now. Valid until the loader is next used. */
RF_API const void *rf_loader_carried(const rf_loader *loader, size_t carrier, size_t *size);

/* Work on each finished batch, in the worker that made it. It adds attachments to `out`, which has no rows. */
typedef struct rf_collate_spec {
    size_t size;
    void *context;
    rf_status (*collate)(void *context, const rf_batch *batch, rf_sample *out); /* `batch` is lent for the call */
    void (*destroy)(void *context);
} rf_collate_spec;

/* A new source for a loader, and for nothing else: that of `source`, with those attachments in each batch. */
RF_API rf_source *rf_source_collate(rf_source *source, const rf_collate_spec *spec, rf_error *error);

#ifdef __cplusplus
}
#endif

#endif
