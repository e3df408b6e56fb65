/* Copying rows out of an array, into C order and the machine's byte order. */
#include <inttypes.h>
#include <string.h>

#include "array.h"
#include "io/utf8.h"

/* Every cache line of a shuffled row is a miss, so about this much is asked for ahead of the copy. */
enum { BYTES_AHEAD = 4096, LEAST_ROWS_AHEAD = 2, MOST_ROWS_AHEAD = 24 };

typedef struct {
    const unsigned char *first; /* the value in the file's first row */
    uint64_t first_row;
    size_t stride;
} strided;

static inline const unsigned char *row_at(strided from, uint64_t index)
{
    return from.first + (index - from.first_row) * from.stride;
}

/* Inlined so that where `size` is a constant, the copy is one move. */
static inline __attribute__((always_inline)) void copy_rows(unsigned char *to, strided from, size_t size,
                                                            const uint64_t *indices, size_t count)
{
    const size_t reach = min_u64(size, BYTES_AHEAD);
    const size_t rows_ahead = clamp_u64(BYTES_AHEAD / reach, LEAST_ROWS_AHEAD, MOST_ROWS_AHEAD);
    size_t asked = 0;

    for (size_t i = 0; i < count; i++) {
        /* For small rows the processor runs far enough ahead by itself. */
        for (; size > sizeof(uint64_t) && asked < count && asked <= i + rows_ahead; asked++) {
            for (size_t offset = 0; offset < reach; offset += CACHE_LINE)
                __builtin_prefetch(row_at(from, indices[asked]) + offset);
            __builtin_prefetch(row_at(from, indices[asked]) + reach - 1); /* rows are not aligned to lines */
        }
        memcpy(to + i * size, row_at(from, indices[i]), size);
    }
}

static void gather_whole_rows(unsigned char *to, strided from, size_t size, const uint64_t *indices, size_t count)
{
    switch (size) {
    case 1:
        copy_rows(to, from, 1, indices, count);
        break;
    case 2:
        copy_rows(to, from, 2, indices, count);
        break;
    case 4:
        copy_rows(to, from, 4, indices, count);
        break;
    case 8:
        copy_rows(to, from, 8, indices, count);
        break;
    default:
        copy_rows(to, from, size, indices, count);
    }
}

/* How far apart, in bytes, neighbours along each axis lie. */
static void find_strides(const array_layout *layout, size_t strides[RF_MAX_DIMS + 1])
{
    const int ndim = layout->shape.ndim;
    size_t stride = layout->item_size;

    for (int i = 0; i < ndim; i++) {
        const int axis = layout->fortran_order ? i : ndim - 1 - i;
        strides[axis] = stride;
        stride *= layout->shape.sizes[axis];
    }
}

/* For rows whose items lie apart. It takes one item from every row in turn, since in Fortran order those are close. */
static void gather_items(unsigned char *to, const array_file *f, const array_member *member, const uint64_t *indices,
                         size_t count)
{
    const array_shape *shape = &f->layout.shape;
    size_t strides[RF_MAX_DIMS + 1] = {0};
    uint64_t place[RF_MAX_DIMS + 1] = {0};

    find_strides(&f->layout, strides);

    strided from = {.first = f->items + member->offset, .first_row = f->first_row, .stride = strides[0]};
    for (uint64_t item = 0; item < f->row_items; item++) {
        for (size_t i = 0; i < count; i++)
            memcpy(to + (i * f->row_items + item) * member->size, row_at(from, indices[i]), member->size);
        for (int axis = shape->ndim - 1; axis > 0; axis--) {
            if (++place[axis] < shape->sizes[axis]) {
                from.first += strides[axis];
                break;
            }
            from.first -= (place[axis] - 1) * strides[axis];
            place[axis] = 0;
        }
    }
}

static void swap_bytes(void *values, size_t size, size_t element_size)
{
    uint16_t *halves = values;
    uint32_t *words = values;
    uint64_t *doubles = values;

    for (size_t i = 0; element_size == 2 && i < size / 2; i++)
        halves[i] = __builtin_bswap16(halves[i]);
    for (size_t i = 0; element_size == 4 && i < size / 4; i++)
        words[i] = __builtin_bswap32(words[i]);
    for (size_t i = 0; element_size == 8 && i < size / 8; i++)
        doubles[i] = __builtin_bswap64(doubles[i]);
}

/* NumPy takes any byte but 0 as true, and C allows only 1. */
static void normalise_bools(unsigned char *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = values[i] != 0;
}

static rf_status write_text(const array_file *f, const array_member *member, const unsigned char *from, size_t length,
                            rf_sample *rows, size_t field)
{
    unsigned char *text = rf_sample_resize(rows, field, length * UTF8_MAX_SIZE);
    size_t size = 0;

    if (!text && length > 0)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < length; i++) {
        uint32_t code;
        memcpy(&code, from + i * sizeof code, sizeof code);
        code = member->swapped ? __builtin_bswap32(code) : code;

        const size_t encoded = utf8_encode(code, text + size);
        if (encoded == 0)
            return rf_sample_fail(rows, RF_ERR_FORMAT,
                                  "%s: row %zu: `%s` holds U+%04" PRIX32 ", which is not a character", f->file->name,
                                  (size_t)(from - f->items) / f->layout.item_size, member->name, code);
        size += encoded;
    }
    return rf_sample_resize(rows, field, size) || size == 0 ? RF_OK : RF_ERR_MEMORY;
}

static rf_status write_string(const array_file *f, const array_member *member, const unsigned char *from,
                              rf_sample *rows, size_t field)
{
    size_t size = member->size;

    while (size > 0 && from[size - 1] == 0)
        size--;
    if (member->dtype == RF_BYTES)
        return rf_sample_write(rows, field, from, size);
    return write_text(f, member, from, divide_up(size, sizeof(uint32_t)), rows, field);
}

rf_status rfi_array_gather(const array_file *f, const array_member *member, const uint64_t *indices, size_t count,
                           rf_sample *rows, size_t field, size_t to)
{
    const size_t row_size = f->row_items * member->size;
    const strided from = {
        .first = f->items + member->offset, .first_row = f->first_row, .stride = f->row_items * f->layout.item_size};
    rf_status status = RF_OK;

    if (member->dtype == RF_BYTES || member->dtype == RF_TEXT) {
        for (size_t i = 0; status == RF_OK && i < count; i++)
            if ((status = rf_sample_select(rows, to + i)) == RF_OK)
                status = write_string(f, member, row_at(from, indices[i]), rows, field);
        return status;
    }
    if (row_size == 0 || (status = rf_sample_select(rows, to)) != RF_OK)
        return status;

    unsigned char *values = rf_sample_data(rows, field);
    if (!values)
        return RF_ERR_MEMORY;
    if (f->row_items == 1 || (!f->layout.fortran_order && member->size == f->layout.item_size))
        gather_whole_rows(values, from, row_size, indices, count);
    else
        gather_items(values, f, member, indices, count);
    if (member->swapped)
        swap_bytes(values, count * row_size, rf_dtype_size(member->dtype));
    if (member->dtype == RF_BOOL)
        normalise_bools(values, count * row_size);
    return RF_OK;
}
