/* One stored array: where it lies, and what its header says. */
#ifndef RF_LOADERS_ARRAY_REGION_H
#define RF_LOADERS_ARRAY_REGION_H

#include <stdatomic.h>

#include "extent.h"
#include "view.h"

#define ARRAY_LONE_FIELD "data"

typedef struct {
    int ndim;
    uint64_t sizes[RF_MAX_DIMS + 1];
} array_shape;

/* One member of the array's items, or the whole of an item that has no members. */
typedef struct {
    char *name;
    char type[16];  /* as the header spells it, for messages */
    rf_dtype dtype; /* 0 if there is none for it. Bytes, and text in UTF-32, are padded with zeros */
    bool swapped;   /* its byte order is not the machine's */
    uint64_t size;  /* of one element */

    /* Within one item. */
    uint64_t offset;
    array_shape shape;
    uint64_t strides[RF_MAX_DIMS + 1];
} array_member;

typedef struct {
    array_shape shape; /* of a bare array, the one size is RF_UNKNOWN until the data's is known */
    bool fortran_order;
    bool structured;
    bool bare; /* there is no header: whatever was read in looking for one is items */
    uint64_t item_size;
    array_member *members;
    size_t member_count;
} array_layout;

/* Appends a member of one element to the item, or padding if it has no name. The name is copied. */
rf_status rfi_layout_add(array_layout *layout, array_member member, rf_error *error);

/* Makes an array of the end of the item: of the members from `first` on, which begin at byte `offset` of it. */
rf_status rfi_layout_repeat(array_layout *layout, size_t first, uint64_t offset, const array_shape *shape,
                            rf_error *error);

/* The layout of `count` little-endian numbers in a row. */
rf_status rfi_layout_flat(array_layout *layout, rf_dtype dtype, uint64_t count, rf_error *error);

/* In Fortran order, a row is spread through the whole array. */
static inline bool layout_has_whole_rows(const array_layout *layout)
{
    for (int axis = 1; layout->fortran_order && axis < layout->shape.ndim; axis++)
        if (layout->shape.sizes[axis] > 1)
            return false;
    return true;
}

/* A mapped file. A fork copies the kernel's advice about it, and this note of that advice too. */
typedef struct {
    mapping mapping;
    atomic_bool random;
} array_map;

typedef struct {
    extent extent;
    array_layout layout;
    uint64_t begin, size; /* of the items, within the extent. The size is RF_UNKNOWN if the shape is */

    const unsigned char *data; /* the items, unless they are read as they are needed */
    array_map *map;            /* if `data` is the file itself, and not a copy */
    uint64_t stride, span;     /* with whole rows, sample i lies in the `span` bytes from i * `stride` on */
    bool must_be_held;         /* it is copied if it cannot be mapped */
    bool fetched;              /* rows are read from any place as they are needed */
    uint64_t buffer_offset;    /* and then this is where its share of a row lies in the buffer */
} array_region;

/* Where a region's rows lie: in each column, row i has the `span` bytes from i * `stride` on. */
typedef struct {
    uint64_t stride, span, columns, column_stride;
} row_spread;

/* Reads up to where the items begin, into a zeroed layout. An error of its own making does not name the file. */
typedef rf_status header_reader(extent_reader *in, const void *context, array_layout *layout, rf_error *error);

bool rfi_npy_recognise(const unsigned char *head, size_t size);
header_reader rfi_npy_read_header;

/* value.c: the field that a whole .npy file would be one value of, from its header alone. An error names the file. */
rf_status rfi_npy_describe(const content *c, rf_field *field, rf_error *error);

/* For a header reader: exactly `size` bytes, or an error. */
rf_status rfi_header_read(extent_reader *in, void *data, size_t size, rf_error *error);

/* These fill in a region that has only its extent. The second also checks its size, and names it in an error. */
rf_status rfi_region_read_header(array_region *region, extent_reader *in, header_reader *read_header,
                                 const void *context, rf_error *error);
rf_status rfi_region_open(array_region *region, header_reader *read_header, const void *context, rf_error *error);
void rfi_region_free(array_region *region);

static inline uint64_t region_rows(const array_region *region)
{
    return region->layout.shape.ndim > 0 ? region->layout.shape.sizes[0] : 1;
}

/* Of the items, for a plain extent. */
static inline uint64_t region_file_offset(const array_region *region)
{
    return region->extent.offset + region->begin;
}

static inline row_spread region_spread(const array_region *region)
{
    const uint64_t item = region->layout.item_size;

    if (layout_has_whole_rows(&region->layout) || item == 0)
        return (row_spread){.stride = region->stride, .span = region->span, .columns = 1};
    return (row_spread){
        .stride = item, .span = item, .columns = region->span / item, .column_stride = region_rows(region) * item};
}

/* A row of many columns touches so many pages that the kernel's guess, which is to read all around, is the best. */
static inline bool region_takes_advice(const array_region *region)
{
    enum { MOST_COLUMNS = 256 };

    return region->map && (!region->layout.fortran_order || region_spread(region).columns <= MOST_COLUMNS);
}

/* For an array with no header, once its size is known. */
static inline void region_set_size(array_region *region, uint64_t size)
{
    region->size = size;
    region->layout.shape.sizes[0] = size / rf_dtype_size(region->layout.members->dtype);
}

/* Reads on to the end of the extent, where a checksum may be, and checks that the items end there too. */
rf_status rfi_region_finish(const array_region *region, extent_reader *in, rf_error *error);

/* What one sample of a member is like, and how it lies. The field's name is the member's own. */
rf_status rfi_region_describe(const array_region *region, const array_member *member, rf_field *field, array_view *view,
                              rf_error *error);

#endif
