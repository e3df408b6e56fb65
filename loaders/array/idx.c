/* IDX, the format of MNIST: two zero bytes, a type, a count of dimensions, their sizes, and the array, all big-endian.
 */
#include <endian.h>

#include "files.h"

enum { MAGIC_SIZE = 4 };

static rf_dtype dtype_of(unsigned char code)
{
    static const rf_dtype dtypes[] = {[0x08] = RF_UINT8, [0x09] = RF_INT8,    [0x0B] = RF_INT16,
                                      [0x0C] = RF_INT32, [0x0D] = RF_FLOAT32, [0x0E] = RF_FLOAT64};

    return code < COUNT_OF(dtypes) ? dtypes[code] : 0;
}

/* The magic is so weak that tokens may begin with it, so a file's name counts for more. */
static bool resembles(const unsigned char *head, size_t size)
{
    return size >= MAGIC_SIZE && head[0] == 0 && head[1] == 0 && dtype_of(head[2]) && head[3] > 0;
}

static rf_status read_header(extent_reader *in, const void *context, array_layout *layout, rf_error *error)
{
    unsigned char magic[MAGIC_SIZE];
    uint32_t sizes[COUNT_OF(layout->shape.sizes)];

    (void)context;
    RETURN_ON_ERROR(rfi_header_read(in, magic, sizeof magic, error));
    if (!resembles(magic, sizeof magic))
        return rf_error_set(error, RF_ERR_FORMAT,
                            "IDX begins with 00 00, a type and a count of dimensions, not %02x %02x %02x %02x",
                            magic[0], magic[1], magic[2], magic[3]);
    if (magic[3] > COUNT_OF(sizes))
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "the array has %d dimensions, and the most is %zu", magic[3],
                            COUNT_OF(sizes));
    RETURN_ON_ERROR(rfi_header_read(in, sizes, magic[3] * sizeof *sizes, error));
    layout->shape.ndim = magic[3];
    for (int i = 0; i < layout->shape.ndim; i++)
        layout->shape.sizes[i] = be32toh(sizes[i]);

    char name[] = ARRAY_LONE_FIELD;
    const rf_dtype dtype = dtype_of(magic[2]);
    const array_member member = {
        .name = name, .dtype = dtype, .swapped = BYTE_ORDER != BIG_ENDIAN, .size = rf_dtype_size(dtype)};
    return rfi_layout_add(layout, member, error);
}

static rf_status prepare(driver_source *source, open_request *r, rf_error *error)
{
    array_files *files = (array_files *)source;

    RETURN_ON_ERROR(rfi_array_files_open(files, read_header, NULL, error));
    return rfi_array_files_as_rows(files, r, error);
}

static const char *const endings[] = {"-ubyte", NULL};

const format rfi_format_idx = {.name = "idx",
                               .endings = endings,
                               .options = rfi_array_options,
                               .stages = rfi_array_stages,
                               .resembles = resembles,
                               .type = &rfi_array_files_type,
                               .prepare = prepare};
