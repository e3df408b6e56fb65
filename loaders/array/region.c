/* The layout of one stored array, and checking its size against its header's. */
#include "region.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/number.h"

/* Multiplies `*size` by the sizes. False if that leaves what memory could hold, even where one of them is 0. */
static bool multiply_sizes(const array_shape *shape, uint64_t *size)
{
    uint64_t bound = max_u64(*size, 1);

    for (int axis = 0; axis < shape->ndim; axis++) {
        if (__builtin_mul_overflow(bound, max_u64(shape->sizes[axis], 1), &bound) || bound > INT64_MAX)
            return false;
        *size *= shape->sizes[axis];
    }
    return true;
}

static rf_status refuse_size(rf_error *error)
{
    return rf_error_set(error, RF_ERR_FORMAT, "the header is damaged: it describes an array of 2^63 bytes or more");
}

rf_status rfi_layout_add(array_layout *layout, array_member member, rf_error *error)
{
    member.offset = layout->item_size;
    if (member.size > INT64_MAX - layout->item_size)
        return refuse_size(error);
    layout->item_size += member.size;
    if (!member.name)
        return RF_OK;

    array_member *members = reallocarray(layout->members, layout->member_count + 1, sizeof *members);
    if (members)
        layout->members = members;
    if (!members || !(member.name = strdup(member.name)))
        return rfi_error_no_memory(error);
    members[layout->member_count++] = member;
    return RF_OK;
}

static void prepend_axis(array_member *member, uint64_t size, uint64_t stride)
{
    for (int axis = member->shape.ndim++; axis > 0; axis--) {
        member->shape.sizes[axis] = member->shape.sizes[axis - 1];
        member->strides[axis] = member->strides[axis - 1];
    }
    member->shape.sizes[0] = size;
    member->strides[0] = stride;
}

rf_status rfi_layout_repeat(array_layout *layout, size_t first, uint64_t offset, const array_shape *shape,
                            rf_error *error)
{
    uint64_t stride = layout->item_size - offset, size = stride;

    if (!multiply_sizes(shape, &size) || size > INT64_MAX - offset)
        return refuse_size(error);
    layout->item_size = offset + size;
    for (int axis = shape->ndim - 1; axis >= 0; stride *= shape->sizes[axis--]) {
        for (array_member *member = layout->members + first; member < layout->members + layout->member_count;
             member++) {
            if (member->shape.ndim == COUNT_OF(member->shape.sizes))
                return rf_error_set(error, RF_ERR_UNSUPPORTED, "`%s` has more than 9 dimensions; reshape it",
                                    member->name);
            prepend_axis(member, shape->sizes[axis], stride);
        }
    }
    return RF_OK;
}

rf_status rfi_layout_flat(array_layout *layout, rf_dtype dtype, uint64_t count, rf_error *error)
{
    char name[] = ARRAY_LONE_FIELD;
    const array_member member = {
        .name = name, .dtype = dtype, .swapped = BYTE_ORDER != LITTLE_ENDIAN, .size = rf_dtype_size(dtype)};

    layout->shape = (array_shape){.ndim = 1, .sizes = {count}};
    return rfi_layout_add(layout, member, error);
}

rf_status rfi_header_read(extent_reader *in, void *data, size_t size, rf_error *error)
{
    size_t got;
    const rf_status status = rfi_extent_read(in, data, size, &got, error);

    if (status == RF_END)
        return rf_error_set(error, RF_ERR_FORMAT,
                            "the data ends at byte %" PRIu64 ", within the header; was the download cut short?",
                            in->position);
    return status;
}

/* `end` is where the extent has been found to end, or any later place than the items' end if it goes on. */
static rf_status check_end(const array_region *region, uint64_t end, rf_error *error)
{
    const uint64_t found = end - min_u64(end, region->begin);
    const char *name = region->extent.name;

    if (region->size == RF_UNKNOWN && found % rf_dtype_size(region->layout.members->dtype) != 0)
        return rf_error_set(error, RF_ERR_FORMAT,
                            "%s: its %" PRIu64 " bytes are not a whole number of %s tokens; is `dtype` right, or was "
                            "the download cut short?",
                            name, found, rf_dtype_name(region->layout.members->dtype));
    if (region->size == RF_UNKNOWN || found == region->size)
        return RF_OK;
    if (found < region->size)
        return rf_error_set(error, RF_ERR_FORMAT,
                            "%s: the header promises %" PRIu64 " rows (%" PRIu64 " bytes) but %" PRIu64
                            " follow; was the download cut short?",
                            name, region_rows(region), region->size, found);
    return rf_error_set(error, RF_ERR_FORMAT,
                        "%s: the header promises %" PRIu64 " rows (%" PRIu64
                        " bytes) but more follow; if the file holds several arrays, save each in its own",
                        name, region_rows(region), region->size);
}

rf_status rfi_region_finish(const array_region *region, extent_reader *in, rf_error *error)
{
    const uint64_t beyond = region->size == RF_UNKNOWN ? RF_UNLIMITED : region->begin + region->size + 1;
    const rf_status status = rfi_extent_skip_to(in, beyond, error);

    return status < 0 ? status : check_end(region, in->position, error);
}

rf_status rfi_region_read_header(array_region *region, extent_reader *in, header_reader *read_header,
                                 const void *context, rf_error *error)
{
    const array_layout *layout = &region->layout;
    const rf_status status = read_header(in, context, &region->layout, error);

    region->begin = layout->bare ? 0 : in->position;
    region->size = layout->bare ? RF_UNKNOWN : layout->item_size;
    return status != RF_OK || layout->bare || multiply_sizes(&layout->shape, &region->size) ? status
                                                                                            : refuse_size(error);
}

rf_status rfi_region_open(array_region *region, header_reader *read_header, const void *context, rf_error *error)
{
    extent_reader in = extent_reader_of(&region->extent);
    rf_status status = rfi_region_read_header(region, &in, read_header, context, error);

    if (status != RF_OK && !in.failed)
        rfi_error_prefix(error, "%s", region->extent.name);
    rfi_extent_close(&in);
    if (status != RF_OK || region->extent.size == RF_UNKNOWN)
        return status;
    status = check_end(region, region->extent.size, error);
    if (region->size == RF_UNKNOWN)
        region_set_size(region, region->extent.size);
    return status;
}

void rfi_region_free(array_region *region)
{
    for (size_t i = 0; i < region->layout.member_count; i++)
        free(region->layout.members[i].name);
    free(region->layout.members);
    free(region->extent.name);
}

/* How far apart, in bytes, neighbouring items along each axis lie. */
static void find_strides(const array_layout *layout, int64_t *strides)
{
    const int ndim = layout->shape.ndim;
    uint64_t stride = layout->item_size;

    for (int i = 0; i < ndim; i++) {
        const int axis = layout->fortran_order ? i : ndim - 1 - i;
        strides[axis] = (int64_t)stride;
        stride *= layout->shape.sizes[axis];
    }
}

static rf_status check_member(const array_region *region, const array_member *member, int ndim, rf_error *error)
{
    const bool several = region->layout.member_count > 1 || region->extent.zipped;
    const char *way_out = several ? ", or leave it out with the option `fields`" : "";

    if (!member->dtype)
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "%s: `%s` has the type %s, which a batch cannot hold; save it as integers, floats of up to "
                            "64 bits, bools or strings%s",
                            region->extent.name, member->name, member->type, way_out);
    if (ndim > (dtype_is_string(member->dtype) ? 0 : RF_MAX_DIMS))
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "%s: a sample of `%s` has %d dimensions, and the most is %d for numbers and 0 for strings; "
                            "reshape it%s",
                            region->extent.name, member->name, ndim, RF_MAX_DIMS, way_out);
    return RF_OK;
}

rf_status rfi_region_describe(const array_region *region, const array_member *member, rf_field *field, array_view *view,
                              rf_error *error)
{
    const array_shape *outer = &region->layout.shape;
    const int outer_ndim = outer->ndim > 0 ? outer->ndim - 1 : 0;
    int64_t strides[RF_MAX_DIMS + 1] = {0};

    RETURN_ON_ERROR(check_member(region, member, outer_ndim + member->shape.ndim, error));
    *field = (rf_field){.name = member->name, .dtype = member->dtype, .ndim = outer_ndim + member->shape.ndim};
    find_strides(&region->layout, strides);
    for (int i = 0; i < field->ndim; i++) {
        field->shape[i] = (int64_t)(i < outer_ndim ? outer->sizes[i + 1] : member->shape.sizes[i - outer_ndim]);
        if (i >= outer_ndim)
            strides[i + 1] = (int64_t)member->strides[i - outer_ndim];
    }
    *view = (array_view){.layout = {.dtype = member->dtype, .swapped = member->swapped, .run = member->size},
                         .offset = member->offset,
                         .stride = strides[0]};
    view->layout.utf32 = member->dtype == RF_TEXT;
    if (!dtype_is_string(member->dtype))
        rfi_row_layout_set(&view->layout, field, strides + 1);
    return RF_OK;
}
