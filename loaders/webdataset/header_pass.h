/*
 * Keeps a pass over every header of every archive from waiting for one round trip after another. Each header tells only
 * where the next one is. So archives of small members are streamed, and those of large ones are hopped through, many
 * archives at a time. Either way the pass itself then finds what it reads in the cache.
 */
#ifndef RF_LOADERS_WEBDATASET_HEADER_PASS_H
#define RF_LOADERS_WEBDATASET_HEADER_PASS_H

#include "../format.h"
#include "groups.h"
#include "io/range_list.h"

enum { MOST_SCOUTS = 64 };

/* All zero is none. */
typedef struct {
    const dataset *data;
    range_list ranges;

    /* The archives that were hopped through last, and from which byte on each is better streamed. */
    size_t first_scouted, end_scouted;
    uint64_t streamed_from[MOST_SCOUTS];

    /* Two places in the stored bytes of all the files: that of the pass, and how far beyond it has been asked for. */
    struct {
        size_t file;
        uint64_t before; /* the bytes of the earlier files */
    } reading, hinting;
    uint64_t hinted;
} header_pass;

void rfi_header_pass_begin(header_pass *pass, const dataset *d);

/* Call it before each sample. The archives must come in their order. It fails in silence. */
void rfi_header_pass_advance(header_pass *pass, group_reader *g);
void rfi_header_pass_free(header_pass *pass);

#endif
