/* Token files: llm.c's, which begin with 256 little-endian int32, and bare ones such as nanoGPT's. */
#include <endian.h>
#include <inttypes.h>
#include <string.h>

#include "tokens.h"

enum { HEADER_SIZE = 1024 };

typedef struct {
    uint32_t magic, version;
    rf_dtype dtype;
    const char *stranger; /* what the file is, if not tokens */
} llmc_kind;

static const llmc_kind *kind_of(const unsigned char *head, size_t size)
{
    static const llmc_kind kinds[] = {
        {20240520, 1, RF_UINT16, NULL},
        {20240801, 7, RF_UINT32, NULL},
        {.magic = 20240522, .stranger = "multiple-choice questions"},
        {.magic = 20240326, .stranger = "weights"},
        {.magic = 20240327, .stranger = "debugging state"},
        {.magic = 20240328, .stranger = "tokenizer"},
    };
    uint32_t magic = 0;

    if (size >= sizeof magic)
        memcpy(&magic, head, sizeof magic);
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (kinds[i].magic == le32toh(magic))
            return &kinds[i];
    return NULL;
}

static bool recognise(const unsigned char *head, size_t size)
{
    return kind_of(head, size);
}

static rf_status read_llmc_header(extent_reader *in, const llmc_kind *kind, array_layout *layout, rf_error *error)
{
    uint32_t numbers[HEADER_SIZE / sizeof(uint32_t) - 1]; /* after the magic: the version, the count, and zeros */

    if (kind->stranger)
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "the file is llm.c's %s, and not a run of tokens",
                            kind->stranger);

    RETURN_ON_ERROR(rfi_header_read(in, numbers, sizeof numbers, error));
    if (le32toh(numbers[0]) != kind->version)
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "the llm.c header has version %" PRIu32 ", and only %" PRIu32 " is known",
                            le32toh(numbers[0]), kind->version);
    return rfi_layout_flat(layout, kind->dtype, le32toh(numbers[1]), error);
}

static rf_status read_header(extent_reader *in, const void *context, array_layout *layout, rf_error *error)
{
    const char *given = cJSON_GetStringValue(token_option(context, DTYPE));
    unsigned char magic[sizeof(uint32_t)];
    size_t got;
    const rf_status status = rfi_extent_read(in, magic, sizeof magic, &got, error);

    if (status < 0)
        return status;
    if (kind_of(magic, got))
        return read_llmc_header(in, kind_of(magic, got), layout, error);
    if (!given)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the file has no header, so its type cannot be told; if it holds tokens, set the option "
                            "`dtype` to the type that they were saved as, such as uint16 (nanoGPT) or uint32");
    if (!dtype_is_integer(rfi_dtype_called(given)))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the option `dtype` must be an integer type such as uint16 or uint32, not \"%s\"", given);
    layout->bare = true;
    return rfi_layout_flat(layout, rfi_dtype_called(given), RF_UNKNOWN, error);
}

static rf_status prepare(driver_source *source, open_request *r, rf_error *error)
{
    array_files *files = (array_files *)source;

    RETURN_ON_ERROR(rfi_array_files_open(files, read_header, r, error));
    return rfi_array_files_as_tokens(files, r, error);
}

static const char *const endings[] = {".bin", NULL};

const format rfi_format_tokens = {.name = "tokens",
                                  .endings = endings,
                                  .options = rfi_token_options,
                                  .stages = rfi_token_stages,
                                  .recognise = recognise,
                                  .type = &rfi_array_files_type,
                                  .prepare = prepare};
