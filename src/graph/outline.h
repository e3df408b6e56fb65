/*
 * A source's stages as a numbered list: the last comes first, and each is followed by its inputs. Every process gives a
 * stage the same number, so origins and times can name it. A wrapper of the caller's hides what it reads.
 */
#ifndef RF_GRAPH_OUTLINE_H
#define RF_GRAPH_OUTLINE_H

#include "graph/source.h"

#define NO_NAME UINT32_MAX
#define NO_DIVISION UINT32_MAX

typedef struct {
    const rf_source *source;
    uint32_t end;      /* the number after those of all that it reads */
    uint32_t name;     /* that of all the sources beneath it, or NO_NAME */
    uint32_t depth;    /* as in rf_stage_stats */
    uint32_t division; /* that of a base in a plan that goes through it, or NO_DIVISION */
    bool in_shard;
} outline_node;

/* It borrows the sources. */
typedef struct {
    outline_node *nodes;
    size_t count;
    char **names; /* as in rf_record */
    size_t name_count;
} outline;

/* Call rfi_outline_free() whatever the result. */
rf_status rfi_outline_init(outline *o, const rf_source *source, rf_error *error);
void rfi_outline_free(outline *o);

/* Adds the record's file to the message, if it has one, and its number there if that takes little reading. */
void rfi_outline_name_record(const rf_source *root, record_origin origin, rf_error *error);

/* What a base reads, or NULL after the last. */
const rf_source *rfi_source_input(const rf_source *base, size_t index);

/* The two halves of a wrapper that defers count as one stage. */
static inline size_t source_own_nodes(const rf_source *source)
{
    return 1 + source->transforms - (source->transforms && source->base->defers);
}

/* Whether its rows carry their origins. Otherwise their ids tell: as indices, or through landmarks. */
static inline bool source_has_origins(const rf_source *source)
{
    return source->info.iterable && (source->base->combination || source->base->input);
}

#endif
