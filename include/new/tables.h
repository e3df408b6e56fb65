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
    uint64_t parts;          /* default 1 */
    const uint64_t *lengths; /* the rows of each part, if known */
    bool replayable;         /* opening a part again gives the same rows */
    bool seekable;           /* and `open` honours `first_row`; this implies `replayable` */

    /* Fills `stream`, which the loader then owns. With "mode":"map" it runs in the caller, once for each part. */
    rf_status (*open)(void *context, const rf_arrow_part *part, struct ArrowArrayStream *stream, rf_error *error);

    rf_status (*worker_open)(void *context, const rf_worker *worker, void **state, rf_error *error);
    void (*worker_close)(void *state);
    void (*destroy)(void *context);
    const char *fingerprint;
} rf_arrow_spec;

/* `options` is a JSON object or NULL, with those that ringfeed-formats(5) lists for Arrow. */
RF_API rf_source *rf_source_from_arrow(const rf_arrow_spec *spec, const char *options, rf_error *error);
