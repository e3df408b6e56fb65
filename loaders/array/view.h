/* How one field's rows lie in memory, and the copying of them into C order and the machine's byte order. */
#ifndef RF_LOADERS_ARRAY_VIEW_H
#define RF_LOADERS_ARRAY_VIEW_H

#include "base/type.h"

/* How the values of one row lie. */
typedef struct {
    rf_dtype dtype;
    bool swapped; /* the byte order is not the machine's */
    bool utf32;
    size_t run; /* the bytes that lie together; of a padded string, its width; of a row that varies, a step */
    int ndim;   /* the axes along which runs lie apart */
    uint64_t sizes[RF_MAX_DIMS];
    int64_t strides[RF_MAX_DIMS];
} row_layout;

typedef struct {
    row_layout layout;
    const unsigned char *first; /* row 0 */
    int64_t stride;
    const bool *nulls;
    size_t region;   /* for a file, which of its arrays the field is in */
    uint64_t offset; /* and where row 0 is, among that one's items */
    bool fetched;    /* as that is. Then `offset` and the layout are those of a row in the buffer */

    /* For rows of different sizes: finds one's bytes, counted from `first`. False if the index is damaged there. */
    bool (*locate)(const void *index, uint64_t row, size_t element_size, uint64_t *begin, uint64_t *size);
    const void *index;
} array_view;

static inline size_t row_layout_size(const row_layout *layout)
{
    size_t size = layout->run;

    for (int axis = 0; axis < layout->ndim; axis++)
        size *= layout->sizes[axis];
    return size;
}

/* Sets `run` and the axes, for a row of the field's shape whose dimensions have these strides in bytes. */
void rfi_row_layout_set(row_layout *layout, const rf_field *field, const int64_t *strides);

/* The strides of a row that is packed in C order. Returns its size. */
int64_t rfi_packed_strides(const rf_field *field, int64_t *strides);

bool rfi_row_layouts_equal(const row_layout *a, const row_layout *b);

/* Copies one or more rows of numbers to where they follow one another. */
void rfi_gather(void *to, const row_layout *layout, const unsigned char *const *from, size_t count);

/* Writes one padded string to the selected row. A bad one is RF_ERR_SAMPLE, with its `cause`. */
rf_status rfi_gather_string(rf_sample *rows, size_t field, const row_layout *layout, const unsigned char *from,
                            rf_error *cause);

#endif
