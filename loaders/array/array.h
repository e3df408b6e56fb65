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

/* The rest is shared by the files of this folder. */

typedef struct {
    const file *file;
    array_layout layout;
    mapping memory;
    bool mapped; /* the memory is the file itself, and not a copy */
    const unsigned char *items;
    uint64_t first_row, rows; /* within the source */
    uint64_t row_items;
} array_file;

typedef struct {
    dataset data;
    array_file *files;
    size_t file_count;
    size_t *members; /* which one each field is */
    size_t field_count;
    uint64_t length, part_count;
} array_source;

/* Copies rows of one file into a field, from its row `to` onwards. The indices count within the source. */
rf_status rfi_array_gather(const array_file *f, const array_member *member, const uint64_t *indices, size_t count,
                           rf_sample *rows, size_t field, size_t to);

/* Makes the source, which then owns `source` and hands it to `destroy`. */
rf_source *rfi_array_publish(array_source *source, const rf_field *fields, bool iterable, void (*destroy)(void *),
                             rf_error *error);

#endif
