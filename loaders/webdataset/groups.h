/* A tar archive's members grouped into samples, as the webdataset package groups them. */
#ifndef RF_LOADERS_WEBDATASET_GROUPS_H
#define RF_LOADERS_WEBDATASET_GROUPS_H

#include "tar.h"

typedef struct {
    tar_reader tar;
    bytes key;             /* of the sample, with no NUL */
    uint64_t offset;       /* of its first member */
    const char *extension; /* of `tar.member`: all after the first dot of its name, in lower case */
    size_t key_size;       /* of `tar.member` */
    bool waiting;          /* `tar.member` has not been handed out, since it begins a sample */
} group_reader;

void rfi_groups_open(group_reader *g, const content *c);
void rfi_groups_close(group_reader *g);

/* As rfi_tar_move(), to the offsets of samples. */
void rfi_groups_move(group_reader *g, uint64_t begin, uint64_t end);

/* Begins a sample, or returns RF_END. All members of the one before must have been taken. */
rf_status rfi_groups_next(group_reader *g, rf_error *error);

/* The sample's next member. Only RF_END shows that the sample is whole. */
rf_status rfi_groups_member(group_reader *g, rf_error *error);

/* Goes over the next sample without reading its members. */
rf_status rfi_groups_pass(group_reader *g, rf_error *error);

enum { KEY_SHOWN = 300 };

typedef struct {
    char text[sizeof((rf_error){0}).message / 2];
} sample_place;

/* The archive, key and offset of the sample that was begun last. */
sample_place rfi_groups_describe(const group_reader *g);

/* Between samples: where a new reader would go on from. */
static inline uint64_t groups_place(const group_reader *g)
{
    return g->waiting ? g->tar.member.offset : g->tar.next;
}

#endif
