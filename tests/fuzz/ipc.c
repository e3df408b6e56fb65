/* The index of Arrow IPC, and the stream of every other column that a reader is given behind a URL. */
#include "../../loaders/arrow/ipc_projection.h"
#include "harness.h"

static void project(handle *h, const ipc_index *index, const chunk_map *map)
{
    static const size_t columns[] = {0, 2, 4, 6};
    const uint64_t rows = chunk_map_first_row(map, chunk_map_groups(map));
    const chunk_choice choice = {h->file, map, columns, 4, rows / 2, rows};
    read_ahead ahead = {0};
    ipc_projection *p = NULL;
    unsigned char some[500];
    rf_error error;

    if (rows == 0 || rfi_ipc_projection_open(index, &choice, h, &ahead, &p, &error) != RF_OK)
        return;
    rfi_read_ahead_start(&ahead, &choice);
    for (int i = 0; i < 20 && rfi_ipc_projection_read(p, some, sizeof some, &error) == RF_OK;)
        i++;
    rfi_ipc_projection_close(p);
    rfi_read_ahead_free(&ahead);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ipc_index index = {0};
    chunk_map map = {0};
    bytes marks = {0};
    rf_error error;
    file f;
    rf_status status = rfi_file_find(&f, fuzz_file("input.arrow", data, size), &error);
    handle h = handle_of(&f);
    ipc_scan scan = {.handle = &h, .index = &index, .map = &map, .marks = &marks};

    while (status == RF_OK)
        status = rfi_ipc_scan_step(&scan, &error);
    if (status == RF_END)
        project(&h, &index, &map);
    rfi_ipc_scan_free(&scan);
    rfi_ipc_index_free(&index);
    chunk_map_free(&map);
    rfi_bytes_free(&marks);
    rfi_handle_close(&h);
    rfi_file_free(&f);
    return 0;
}
