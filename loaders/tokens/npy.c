/* The .npy format: rows, unless the options cut its one array as a run of tokens. */
#include "../table/layout.h"
#include "stages/documents/documents.h"
#include "tokens.h"

static rf_status prepare(driver_source *source, open_request *r, rf_error *error)
{
    array_files *files = (array_files *)source;

    if (rfi_tokens_are_cut(r) && columns_are_converted(r))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the options `types` and `stack` are for rows; to change the type of tokens, give `widen`");
    RETURN_ON_ERROR(rfi_array_files_open(files, rfi_npy_read_header, NULL, error));
    if (rfi_tokens_are_cut(r))
        return rfi_array_files_as_tokens(files, r, error);
    RETURN_ON_ERROR(rfi_tokens_check_dtype(files->set.pieces->regions, r, error));
    return rfi_array_files_as_rows(files, r, error);
}

static const char *const endings[] = {".npy", NULL};
static const stage *const stages[] = {&rfi_stage_columns, &rfi_stage_segments, &rfi_stage_token_documents, NULL};

const format rfi_format_npy = {.name = "npy",
                               .endings = endings,
                               .options = rfi_token_options,
                               .stages = stages,
                               .recognise = rfi_npy_recognise,
                               .type = &rfi_array_files_type,
                               .prepare = prepare};
