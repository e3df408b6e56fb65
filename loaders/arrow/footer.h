/* The parsed footers of a source's files, which are kept so that a process parses each once. */
#ifndef RF_LOADERS_ARROW_FOOTER_H
#define RF_LOADERS_ARROW_FOOTER_H

#include <stdatomic.h>

#include "base/bytes.h"
#include "file_access.h"

/* Arrow IPC's is its schema and the headers of its messages. */
typedef struct {
    const table_reader *reader;
    void *parsed;     /* the reader's */
    uint64_t *starts; /* the first row of each group, and then the rows in all. A stream of Arrow IPC is one group */
    size_t group_count;
    bytes names; /* of the schema's columns, each ended by a NUL */
    bytes marks; /* LEAF_ flags for each leaf of the schema, depth first */
    chunk_map map;
    ipc_index ipc;
    uint64_t memory;
} footer;

/* A footer on its way. Several files wait for a server together if all are started, and then stepped in turn. */
typedef struct {
    file_access *access;
    footer *footer;
    ipc_scan scan;
    uint64_t stored_size; /* of a Parquet footer */
} footer_parser;

/* Free the parser whatever the result. */
rf_status rfi_footer_start(footer_parser *parser, file_access *access, rf_error *error);

/* Reads what has been asked for, and asks for more. Returns RF_END once it is time to finish. */
rf_status rfi_footer_step(footer_parser *parser, rf_error *error);

/* If it succeeds, release `*schema`. */
rf_status rfi_footer_finish(footer_parser *parser, const table_reader *reader, footer **parsed,
                            struct ArrowSchema *schema, rf_error *error);
void rfi_footer_parser_free(footer_parser *parser);

/* All of that for one file. */
rf_status rfi_footer_parse(const table_reader *reader, file_access *access, footer **parsed, rf_error *error);
void rfi_footer_free(footer *f); /* accepts NULL */

/* Asks for the ends of an object, where its footer is. False if they were at hand. */
bool rfi_footer_hint(const file *f, bool is_ipc);

/*
 * Gives `names` and `map` of a Parquet object if its footer is in the cache, and otherwise asks for it and returns
 * NULL. It is a hint, and does not wait.
 */
footer *rfi_footer_peek(const file *f);

/* A source's footers, by the numbers of their files. Threads may share it. All in a process have one bound together. */
typedef struct {
    _Atomic(footer *) *slots;
    size_t count;
} footer_cache;

rf_status rfi_footer_cache_init(footer_cache *cache, size_t files, rf_error *error);

/* Takes the footer over, unless there is no room or another thread was first. It lasts as long as the cache. */
bool rfi_footer_cache_keep(const footer_cache *cache, size_t file_number, footer *f);
void rfi_footer_cache_free(footer_cache *cache);

/* A worker's latest footer of those that the cache did not take. All zero is none. */
typedef struct {
    footer *footer;
    size_t file_number;
} spare_footer;

#endif
