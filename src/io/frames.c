#include "io/frames.h"
#include "base/search.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/number.h"

enum { HEADER_SIZE = 8, FOOTER_SIZE = 9, HAS_CHECKSUMS = 0x80, RESERVED_BITS = 0x7C, MOST_FRAMES = 1 << 27 };

static uint32_t number_at(const unsigned char *at)
{
    uint32_t number;

    memcpy(&number, at, sizeof number);
    return le32toh(number);
}

static void add_up(frame_table *table, const unsigned char *entries, size_t count, size_t entry_size)
{
    frame end = {0};

    for (const unsigned char *entry = entries; entry < entries + count * entry_size; entry += entry_size) {
        if (number_at(entry + 4) > 0) {
            table->at[table->count] = (frame){.packed = table->count ? end.packed : 0,
                                              .begin = end.begin,
                                              .checksum = table->has_checksums ? number_at(entry + 8) : 0};
            table->count++;
        }
        end.packed += number_at(entry);
        end.begin += number_at(entry + 4);
    }
    table->at[table->count] = end;
}

static rf_status read_entries(handle *h, uint64_t start, size_t count, size_t entry_size, frame_table **table,
                              rf_error *error)
{
    unsigned char *entries = malloc(count * entry_size);
    frame_table *made = calloc(1, sizeof *made + (count + 1) * sizeof *made->at);

    if (!entries || !made) {
        free(entries);
        free(made);
        return rfi_error_no_memory(error);
    }

    const rf_status status = rfi_handle_read(h, start + HEADER_SIZE, entries, count * entry_size, error);
    made->has_checksums = entry_size > 8;
    if (status == RF_OK)
        add_up(made, entries, count, entry_size);
    free(entries);

    /* Of files that were joined with cat, the last table knows only its own. */
    if (made->count > 0 && made->at[made->count].packed == start)
        *table = made;
    else
        free(made);
    return status;
}

rf_status rfi_frames_read(handle *h, frame_table **table, rf_error *error)
{
    const uint64_t file_size = h->file->size;
    unsigned char footer[FOOTER_SIZE], header[HEADER_SIZE];

    *table = NULL;
    if (file_size < HEADER_SIZE + FOOTER_SIZE)
        return RF_OK;

    rf_status status = rfi_handle_read(h, file_size - FOOTER_SIZE, footer, sizeof footer, error);
    if (status != RF_OK || number_at(footer + 5) != SEEK_TABLE_MAGIC || (footer[4] & RESERVED_BITS))
        return status;

    const size_t count = number_at(footer), entry_size = footer[4] & HAS_CHECKSUMS ? 12 : 8;
    const uint64_t payload = count * entry_size + FOOTER_SIZE;
    if (count == 0 || count > MOST_FRAMES || HEADER_SIZE + payload > file_size)
        return RF_OK;

    const uint64_t start = file_size - payload - HEADER_SIZE;
    status = rfi_handle_read(h, start, header, sizeof header, error);
    if (status != RF_OK || number_at(header) != SEEK_TABLE_FRAME_MAGIC || number_at(header + 4) != payload)
        return status;
    return read_entries(h, start, count, entry_size, table, error);
}

size_t rfi_frames_find(const frame_table *table, uint64_t position)
{
    return last_start_by(position, &table->at->begin, table->count + 1, sizeof *table->at);
}
