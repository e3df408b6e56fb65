/* Lending a file to a table reader: Parquet by ranges, and Arrow IPC as a mapping or else as a projection. */
#include "file_access.h"

#include <stdlib.h>

#include "base/error.h"

static bool read_range(void *context, uint64_t offset, void *data, size_t size)
{
    file_access *access = context;

    if (access->failure.status != RF_OK)
        return false;
    access->failure.status = rfi_read_ahead_read(&access->ahead, &access->handle, offset, data, size, &access->failure);
    return access->failure.status == RF_OK;
}

static bool read_projection(void *context, uint64_t offset, void *data, size_t size)
{
    file_access *access = context;

    (void)offset;
    if (access->failure.status != RF_OK)
        return false;
    access->failure.status = rfi_ipc_projection_read(access->projection, data, size, &access->failure);
    return access->failure.status == RF_OK;
}

rf_status rfi_file_access_open(const file *f, bool is_ipc, bool sparse, file_access **access, rf_error *error)
{
    mapping whole = {0};

    if (file_is_mapped(f, is_ipc))
        RETURN_ON_ERROR(rfi_file_map(f, &whole, error));

    file_access *made = calloc(1, sizeof *made);
    if (!made) {
        rfi_mapping_free(&whole);
        return rfi_error_no_memory(error);
    }
    made->lent =
        (table_file){.size = f->size, .is_ipc = is_ipc, .mapping = whole.data, .read = read_range, .context = made};
    made->handle = handle_of(f);
    made->handle.sparse = sparse || f->remote;
    made->mapping = whole;
    *access = made;
    return RF_OK;
}

void rfi_file_access_close(file_access *access)
{
    if (!access)
        return;
    rfi_ipc_projection_close(access->projection);
    rfi_read_ahead_free(&access->ahead);
    rfi_handle_close(&access->handle);
    rfi_mapping_free(&access->mapping);
    free(access);
}

rf_status rfi_file_access_choose(file_access *access, const ipc_index *index, const chunk_choice *choice,
                                 rf_error *error)
{
    if (access->mapping.data)
        return RF_OK;
    if (choice && access->handle.sparse)
        rfi_read_ahead_start(&access->ahead, choice);
    if (!access->lent.is_ipc)
        return RF_OK;
    rfi_ipc_projection_close(access->projection);
    access->projection = NULL;
    access->lent.size = INT64_MAX;
    access->lent.read = read_projection;
    return rfi_ipc_projection_open(index, choice, &access->handle, &access->ahead, &access->projection, error);
}

rf_status rfi_file_access_check(const file_access *access, rf_error *error)
{
    if (access->failure.status != RF_OK)
        return rf_error_set(error, access->failure.status, "%s", access->failure.message);
    return access->mapping.data ? rfi_file_check_mapping(access->handle.file, error) : RF_OK;
}

rf_status rfi_file_access_explain(const file_access *access, rf_status status, rf_error *error)
{
    if (status == RF_OK)
        return RF_OK;
    RETURN_ON_ERROR(rfi_file_access_check(access, error));
    rfi_error_prefix(error, "%s", access->handle.file->name);
    return status;
}
