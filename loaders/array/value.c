/* A .npy file in memory as the value of one field. */
#include "value.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "region.h"

/* The array is described as the one row of an array with another axis, which in Fortran order comes first too. */
static rf_status describe(npy_value *value, array_region *region, rf_error *error)
{
    array_layout *layout = &region->layout;
    array_shape *shape = &layout->shape;
    array_view view;

    if (layout->structured || !layout->members->dtype || dtype_is_string(layout->members->dtype) ||
        shape->ndim + layout->members->shape.ndim > RF_MAX_DIMS)
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "the array is not plain numbers of up to %d dimensions",
                            RF_MAX_DIMS);
    memmove(shape->sizes + 1, shape->sizes, (size_t)shape->ndim++ * sizeof *shape->sizes);
    shape->sizes[0] = 1;

    const rf_status status = rfi_region_describe(region, layout->members, &value->field, &view, error);
    value->field.name = NULL;
    value->layout = view.layout;
    return status;
}

rf_status rfi_npy_value(npy_value *value, const void *data, size_t size, rf_error *error)
{
    array_region region = {.extent = {.memory = data, .size = size}};
    extent_reader in = {.extent = &region.extent};
    rf_status status = rfi_region_read_header(&region, &in, rfi_npy_read_header, NULL, error);

    if (status == RF_OK && region.size != size - region.begin)
        status = rf_error_set(error, RF_ERR_FORMAT, "the header promises %" PRIu64 " bytes but %" PRIu64 " follow",
                              region.size, size - region.begin);
    if (status == RF_OK)
        status = describe(value, &region, error);
    value->items = (const unsigned char *)data + region.begin;
    rfi_region_free(&region);
    return status;
}

rf_status rfi_npy_describe(const content *c, rf_field *field, rf_error *error)
{
    array_region region = {.extent = {.content = c, .name = strdup(c->file->name), .size = content_size(c)}};
    npy_value value = {0};

    if (!region.extent.name)
        return rfi_error_no_memory(error);

    rf_status status = rfi_region_open(&region, rfi_npy_read_header, NULL, error);
    if (status == RF_OK) {
        status = describe(&value, &region, error);
        if (status != RF_OK)
            rfi_error_prefix(error, "%s", c->file->name);
    }
    *field = value.field;
    rfi_region_free(&region);
    return status;
}
