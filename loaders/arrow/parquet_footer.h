/*
 * What a Parquet footer says of the places of its column chunks, and its statistics of nulls and big integers. The
 * library reads these itself, since pyarrow ends the process when it is asked for damaged ones.
 */
#ifndef RF_LOADERS_ARROW_PARQUET_FOOTER_H
#define RF_LOADERS_ARROW_PARQUET_FOOTER_H

#include "base/table_reader.h"
#include "chunk_map.h"

/* Where the results go. Each starts empty. */
typedef struct {
    chunk_map *map;
    bytes *names; /* of the columns, each ended by a NUL; or NULL */

    /* Both or neither. `marks` gets LEAF_ flags for each leaf of the schema, depth first. */
    const struct ArrowSchema *schema;
    bytes *marks;
} parquet_findings;

/* `data` is the footer without its tail, and what is damaged in it shows nothing. False when memory runs out. */
bool rfi_parquet_footer_walk(const void *data, size_t size, parquet_findings findings);

#endif
