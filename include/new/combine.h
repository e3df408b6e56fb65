/* ---- Combining sources ----------------------------------------------------------------------------------------- */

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
    RF_MIX_FOREVER /* never, but for `steps_per_epoch`: a source that runs out starts again */
} rf_mix_until;

typedef struct rf_mix_spec {
    size_t size;
    rf_source *const *sources; /* of either style, with fields as for rf_source_concat() */
    size_t count;
    const double *weights; /* each source's share of the samples, in any unit; default equal */
    const char *label;     /* the name of a last int32 field for the number of the sample's source; default none */
    rf_mix_until until;
    uint32_t shuffle_window; /* the samples of an iterable source that a shard shuffles together; default 4096 */
} rf_mix_spec;

/* An iterable that interleaves sources. Resumed under other weights, each source goes on from its own next sample. */
RF_API rf_source *rf_source_mix(const rf_mix_spec *spec, rf_error *error);

/*
 * rf_stream_open() for a wrapper that does its own shuffling. If the shard has `shuffle`, the samples are shuffled in
 * windows that close at `samples` or at `most_bytes`.
 */
RF_API rf_stream *rf_stream_open_shuffled(rf_reader *reader, const rf_shard *shard, size_t samples, size_t most_bytes,
                                          const void *cursor, size_t size, rf_error *error);
