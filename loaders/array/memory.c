/* Arrays that are already in the caller's memory. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/sized.h"
#include "io/mapped_file.h"
#include "set.h"

ASSERT_ENDS_WITH(rf_arrays_spec, fingerprint);
_Static_assert(sizeof(rf_array) == 64, "rf_array cannot change size: new members come out of `reserved`");

/* An array with fewer bytes is soon all in memory, however it is read. */
#define LEAST_BYTES_TO_PREFETCH (16 * MIB)

/* The file that an array is a mapping of. */
typedef struct {
    file file;         /* with no path if there is none */
    uint64_t first;    /* where the view's `first` is in it */
    int64_t low, high; /* a row's bytes lie between these, from its first element */
} backing_file;

typedef struct {
    array_set set;
    backing_file *backing; /* one for each field */
    void *context;
    void (*destroy)(void *context);
} memory_source;

static bool locate(const void *index, uint64_t row, size_t element_size, uint64_t *begin, uint64_t *size)
{
    int64_t offsets[2];

    memcpy(offsets, (const unsigned char *)index + row * sizeof *offsets, sizeof offsets);
    *begin = (uint64_t)offsets[0] * element_size;
    *size = (uint64_t)(offsets[1] - offsets[0]) * element_size;
    return offsets[0] >= 0 && offsets[1] >= offsets[0];
}

static int variable_dimensions(const rf_field *field)
{
    int count = 0;

    for (int i = 0; i < field->ndim; i++)
        count += field->shape[i] == RF_VARIABLE;
    return count;
}

static const char *fault_in_array(const rf_field *field, const rf_array *array)
{
    static const uint8_t zeros[sizeof array->reserved];

    if (field->ndim < 0 || field->ndim > RF_MAX_DIMS)
        return "`ndim` must be 0 to 8";

    const bool string = dtype_is_string(field->dtype);
    const int variable = variable_dimensions(field);
    if (memcmp(array->reserved, zeros, sizeof zeros) != 0)
        return "`reserved` is not zero; initialise the whole rf_array";
    if (variable > 1)
        return "only one dimension may vary";
    if (variable && !array->offsets)
        return "it varies in size, so give `offsets`";
    if (array->offsets && !variable && !string)
        return "`offsets` is for a string, or a field with a variable dimension";
    if (array->offsets && (array->strides || array->width || array->utf32))
        return "values with `offsets` are packed, and text among them is UTF-8";
    if (array->nulls && !field->nullable)
        return "it has `nulls`, but is not `nullable`";
    if (array->width && !string)
        return "`width` is for strings";
    if (string && !array->offsets && !array->width)
        return "it is a string, so give `offsets` or `width`";
    if (array->utf32 && (field->dtype != RF_TEXT || array->width % sizeof(uint32_t)))
        return "`utf32` is for text whose `width` is a multiple of 4";
    return NULL;
}

/* Returns the bytes of one row, or for rows that vary, a guess. */
static uint64_t set_view(array_view *view, const rf_field *field, const rf_array *array)
{
    int64_t packed[RF_MAX_DIMS];

    *view = (array_view){.layout = {.dtype = field->dtype, .swapped = array->swapped, .utf32 = array->utf32},
                         .first = array->data ? array->data : "",
                         .nulls = array->nulls,
                         .locate = array->offsets ? locate : NULL,
                         .index = array->offsets};
    if (array->offsets) {
        view->layout.run = rf_dtype_size(field->dtype);
        for (int i = 0; i < field->ndim; i++)
            view->layout.run *= field->shape[i] == RF_VARIABLE ? 1 : (uint64_t)field->shape[i];
        return KIB;
    }

    const int64_t size = array->width ? (int64_t)array->width : rfi_packed_strides(field, packed);
    view->stride = array->strides ? array->strides[0] : size;
    view->layout.run = array->width;
    if (!array->width)
        rfi_row_layout_set(&view->layout, field, array->strides ? array->strides + 1 : packed);
    return (uint64_t)size;
}

static void add_ranges(const array_set *set, const uint64_t *indices, size_t count, range_list *ranges)
{
    for (size_t field = 0; field < set->field_count; field++) {
        const backing_file *b = &((const memory_source *)set)->backing[field];
        const array_view *view = &set->pieces->views[field];

        for (size_t i = 0; b->file.path && i < count; i++) {
            uint64_t begin = (uint64_t)((int64_t)indices[i] * view->stride + b->low);
            uint64_t size = (uint64_t)(b->high - b->low);

            if (!view->locate || locate(view->index, indices[i], rf_dtype_size(view->layout.dtype), &begin, &size))
                rfi_range_list_add(ranges, &b->file, b->first + begin, b->first + begin + size);
        }
    }
}

/* Rows that are spread out, as in Fortran order, are left to the kernel. */
static bool find_backing(backing_file *b, const array_view *view)
{
    const row_layout *layout = &view->layout;

    b->high = (int64_t)layout->run;
    for (int axis = 0; axis < layout->ndim; axis++) {
        const int64_t reach = (int64_t)(layout->sizes[axis] - 1) * layout->strides[axis];

        if (reach < 0)
            b->low += reach;
        else
            b->high += reach;
    }
    if ((uint64_t)(b->high - b->low) > 4 * row_layout_size(layout) + 16 * KIB)
        return false;
    return rfi_mapped_file_find(view->first, &b->file, &b->first);
}

static rf_status describe(memory_source *source, const rf_arrays_spec *spec, rf_error *error)
{
    array_set *set = &source->set;
    array_piece *piece = set->pieces;

    source->backing = calloc(spec->field_count, sizeof *source->backing);
    if (!source->backing)
        return rfi_error_no_memory(error);
    piece->rows = spec->length;
    for (size_t i = 0; i < spec->field_count; i++) {
        const rf_array *array = &spec->arrays[i];
        const char *fault = fault_in_array(&spec->fields[i], array);
        const uint64_t size = fault ? 0 : spec->length * set_view(&piece->views[i], &spec->fields[i], array);

        if (size && !array->data && !(array->offsets && array->offsets[spec->length] == 0))
            fault = "`data` is NULL";
        if (fault)
            return rf_error_set(error, RF_ERR_ARGUMENT, "rf_arrays_spec: array %zu: %s", i, fault);
        set->fields[i] = spec->fields[i];
        piece->size += size;
        if (!spec->iterable && size > LEAST_BYTES_TO_PREFETCH && find_backing(&source->backing[i], &piece->views[i]))
            set->add_own_ranges = add_ranges;
    }
    return RF_OK;
}

static void free_own(driver_source *base)
{
    memory_source *source = (memory_source *)base;

    if (base->published && source->destroy)
        source->destroy(source->context);
    for (size_t i = 0; source->backing && i < source->set.field_count; i++)
        rfi_file_free(&source->backing[i].file);
    free(source->backing);
    rfi_array_set_free(&source->set);
}

static rf_status prepare(driver_source *base, open_request *r, rf_error *error)
{
    memory_source *source = (memory_source *)base;
    const rf_arrays_spec *spec = r->given;

    if (!spec->field_count || !spec->fields || !spec->arrays)
        return rf_error_set(error, RF_ERR_ARGUMENT, "rf_arrays_spec: give `fields`, `field_count` and `arrays`");
    base->fingerprint = spec->fingerprint;
    source->context = spec->context;
    source->destroy = spec->destroy;
    RETURN_ON_ERROR(rfi_array_set_init(&source->set, 1, error));
    RETURN_ON_ERROR(rfi_array_set_add_fields(&source->set, spec->field_count, error));
    RETURN_ON_ERROR(describe(source, spec, error));
    return rfi_array_set_finish(&source->set, r, error);
}

rf_source *rf_source_from_arrays(const rf_arrays_spec *spec, rf_error *error)
{
    const format f = {.type = &(source_type){sizeof(memory_source), &rfi_array_ops, free_own}, .prepare = prepare};
    rf_arrays_spec own;

    if (rfi_sized_read(&own, sizeof own, spec, "rf_arrays_spec", error) != RF_OK)
        return NULL;
    return rfi_driver_open(&f, &(open_request){.iterable = own.iterable, .given = &own}, error);
}
