/* Files that are a header and then an array, whose first axis counts the samples. A format supplies only the header. */
#ifndef RF_LOADERS_ARRAY_H
#define RF_LOADERS_ARRAY_H

#include "../format.h"

#define ARRAY_LONE_FIELD "data"

typedef struct {
    int ndim;
    uint64_t sizes[RF_MAX_DIMS + 1];
} array_shape;

/* One member of the array's items, or the whole of an item that has no members. */
typedef struct {
    char *name;
    char type[16];     /* as the header spells it, for messages */
    rf_dtype dtype;    /* 0 if there is none for it. Bytes, and text in UTF-32, are padded with zeros */
    bool swapped;      /* its byte order is not the machine's */
    array_shape shape; /* within one item */
    uint64_t offset, size;
} array_member;

typedef struct {
    array_shape shape;
    bool fortran_order;
    uint64_t item_size;
    array_member *members;
    size_t member_count;
} array_layout;

/* Appends a member to the item, or padding if it has no name. The name is copied, and `size` is that of one element. */
rf_status rfi_array_add_member(array_layout *layout, array_member member, rf_error *error);

/* Reads up to where the array begins, into a zeroed layout. An error of its own making does not name the file. */
typedef rf_status array_header_reader(input *in, array_layout *layout, rf_error *error);

/* For a header reader: exactly `size` bytes, or an error. */
rf_status rfi_array_read_header(input *in, void *data, size_t size, rf_error *error);

rf_source *rfi_array_open(request *r, array_header_reader *read_header, rf_error *error);

#endif
