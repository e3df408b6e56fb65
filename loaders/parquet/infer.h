/* Looks at every file of a source through one reader, and cuts them between row groups. */
#ifndef RF_LOADERS_PARQUET_INFER_H
#define RF_LOADERS_PARQUET_INFER_H

#include "../arrow/arrow.h"

typedef struct {
    const open_request *r;
    const dataset *data;
    const table_reader *reader;
    bool is_ipc;       /* rather than Parquet */
    bool only_as_duck; /* give up with RF_END, unless DuckDB is sure to deliver the same */
} inference;

/* With a manifest's parts, the first file is enough. */
static inline size_t files_to_infer_from(const inference *s)
{
    return s->r->known_parts ? 1 : s->data->list.count;
}

/*
 * Fills the source's plan, its parts and `spec.seekable`, in place of what they were. RF_ERR_UNSUPPORTED: another
 * reader may do better. The reader is closed again before anything can fork.
 */
rf_status rfi_parquet_infer(arrow_source *arrow, const inference *s, rf_error *error);

#endif
