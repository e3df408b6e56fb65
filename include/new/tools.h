/* ---- Tools: inspecting, packing, snapshots and verifying ------------------------------------------------------- */

/* What rf_source_inspect() found. The strings are constants. */
typedef struct rf_origin {
    size_t size;
    const char *format;      /* as the option `format` names it */
    const char *compression; /* "none", "gzip", "zstd" or "mixed" */
    uint64_t files;
    uint64_t bytes;    /* of them all, as stored; RF_UNKNOWN for a pipe */
    uint64_t snapshot; /* the version of the manifest that listed the files, or 0 */
} rf_origin;

/* rf_source_open_many() that also says what it opened. Set `size` first. */
RF_API rf_source *rf_source_inspect(const char *const *paths, size_t count, const char *options, rf_origin *origin,
                                    rf_error *error);

/* How the calls below go through their data. Each forks, as rf_loader_open() does, unless `workers` is 0. */
typedef struct rf_task {
    size_t size;
    void *context;

    /* Called often, and last with the total: the samples so far, or for hashing the files. Return false to give up. */
    bool (*progress)(void *context, uint64_t done);

    /* Given each bad sample or file that the call goes on after. */
    void (*report)(void *context, const rf_error *fault);

    uint64_t shard_bytes; /* rf_pack(): a shard ends once it has this size; default 256 MiB */
    uint64_t frame_bytes; /* rf_pack(): the same for a frame, before compression; default 64 KiB */
    int level;            /* rf_pack(): zstd's; default 3 */
    int workers;          /* 0: work in the caller; or RF_AUTO */
    rf_on_error on_error; /* rf_pack(): what a bad sample does */
    int replace;          /* nonzero: an earlier pack or manifest of that name gives way */
} rf_task;

/* Writes the samples, in order, as shards and a manifest in a new folder, which appears whole or not at all. */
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
