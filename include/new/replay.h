/* ---- Replay buffers -------------------------------------------------------------------------------------------- */

/*
 * The latest rows that any number of processes have pushed, in shared memory, for others to sample. A process may be
 * killed or stopped in any call without harm to the rest. Threads and forks may share an rf_replay.
 */
typedef struct rf_replay rf_replay;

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
RF_API uint64_t rf_replay_size(const rf_replay *replay);
RF_API uint64_t rf_replay_pushed(const rf_replay *replay);

/* Waits until it holds `rows`, or returns RF_ERR_TIMEOUT after `seconds`, which may be 0 or INFINITY. */
RF_API rf_status rf_replay_wait(const rf_replay *replay, uint64_t rows, double seconds, rf_error *error);

/*
 * Adds rows in place of the oldest. columns[f] has `count` values of field f. If `priorities` is NULL, each row gets
 * the greatest so far.
 */
RF_API rf_status rf_replay_push(rf_replay *replay, const void *const *columns, size_t count, const double *priorities,
                                rf_error *error);

typedef struct rf_replay_draw {
    size_t size;
    uint64_t steps; /* each draw is a run of this many rows, which one rf_replay pushed in turn in one episode */
    double beta;    /* the exponent of the importance weights, from 0 to 1 */
    bool uniform;   /* ignore the priorities */
    uint64_t *ids;  /* if not NULL, receives each row's id: how many were pushed before it */
    float *weights; /* if not NULL, receives each draw's importance weight, which is at most 1 */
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
 * "_weight". Each batch first waits as rf_replay_wait() does. `draw` may be NULL, and has no `ids` or `weights`.
 */
RF_API rf_source *rf_replay_source(rf_replay *replay, const rf_replay_draw *draw, uint64_t length, uint64_t min_rows,
                                   double seconds, rf_error *error);
