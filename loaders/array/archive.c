/* Offsets and sizes are those of the records in PKWARE's APPNOTE. */
#include "archive.h"

#include <string.h>

#include "base/error.h"
#include "base/number.h"

#define MOST_DIRECTORY_BYTES (16 * MIB)
#define IN_ZIP64 UINT32_MAX /* in place of a number that the zip64 field holds */

enum { HEADER_SIZE = 30, ENTRY_SIZE = 46, END_SIZE = 22, LOCATOR_SIZE = 20, END64_SIZE = 56 };
enum { STORED = 0, DEFLATED = 8, ENCRYPTED = 1, ZIP64_FIELD = 1 };

static rf_status damaged(const zip_directory *d, const char *cause, rf_error *error)
{
    return rf_error_set(error, RF_ERR_FORMAT, "%s: the zip archive is damaged: %s", d->in.content.file->name, cause);
}

static rf_status read_entries(zip_directory *d, uint64_t begin, uint64_t size, rf_error *error)
{
    if (!rfi_bytes_reserve(&d->entries, size + 1))
        return rfi_error_no_memory(error);
    d->entries.size = size;
    return rfi_input_read_at(&d->in, begin, d->entries.data, size, error);
}

/* The end record is followed by a comment of up to 64 KiB, which may hold anything. */
static const unsigned char *find_end(const bytes *tail)
{
    for (size_t after = 0; after + END_SIZE <= tail->size; after++) {
        const unsigned char *end = tail->data + tail->size - after - END_SIZE;
        if (memcmp(end, "PK\5\6", 4) == 0 && little_endian(end + 20, 2) <= after)
            return end;
    }
    return NULL;
}

/* Finds the directory from the file's tail, which `entries` holds for now. */
static rf_status find_directory(zip_directory *d, uint64_t *size, rf_error *error)
{
    const unsigned char *end = find_end(&d->entries);

    if (!end)
        return damaged(d, "it does not end in a directory; was the download cut short?", error);

    size_t before = (size_t)(end - d->entries.data);
    uint64_t disk = little_endian(end + 4, 2);
    *size = little_endian(end + 12, 4);
    d->begin = little_endian(end + 16, 4);
    if (before >= END64_SIZE + LOCATOR_SIZE && memcmp(end - LOCATOR_SIZE, "PK\6\7", 4) == 0) {
        before -= END64_SIZE + LOCATOR_SIZE;
        end = d->entries.data + before;
        if (memcmp(end, "PK\6\6", 4) != 0)
            return damaged(d, "its zip64 end record is missing", error);
        disk = little_endian(end + 16, 4);
        *size = little_endian(end + 40, 8);
        d->begin = little_endian(end + 48, 8);
    }

    const uint64_t limit = content_size(&d->in.content) - d->entries.size + before;
    if (disk != 0 || *size > limit || d->begin != limit - *size)
        return damaged(d, "its directory is not where its end says, or it is one of several volumes", error);
    return RF_OK;
}

rf_status rfi_zip_open(zip_directory *d, const content *c, rf_error *error)
{
    const uint64_t total = content_size(c), tail = min_u64(total, END64_SIZE + LOCATOR_SIZE + END_SIZE + UINT16_MAX);
    uint64_t size = 0;

    *d = (zip_directory){.in = input_of(c)};
    if (!content_is_seekable(c))
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "%s: a zip archive is read from its end, which a pipe or another layer of compression "
                            "does not allow; save it as a plain file first",
                            c->file->name);

    RETURN_ON_ERROR(read_entries(d, total - tail, tail, error));
    RETURN_ON_ERROR(find_directory(d, &size, error));
    if (size > MOST_DIRECTORY_BYTES)
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "%s: the archive's directory is larger than 16 MiB",
                            c->file->name);
    return read_entries(d, d->begin, size, error);
}

void rfi_zip_close(zip_directory *d)
{
    rfi_input_close(&d->in);
    rfi_bytes_free(&d->entries);
}

/* The zip64 field holds, in this order, just those numbers that did not fit in the entry. */
static bool read_zip64(zip_entry *entry, const unsigned char *extra, size_t size)
{
    uint64_t *const numbers[] = {&entry->size, &entry->packed_size, &entry->header};

    for (size_t at = 0, end; at + 4 <= size; at = end) {
        if ((end = at + 4 + little_endian(extra + at + 2, 2)) > size)
            return false;
        for (size_t i = 0, place = at + 4; little_endian(extra + at, 2) == ZIP64_FIELD && i < COUNT_OF(numbers); i++) {
            if (*numbers[i] != IN_ZIP64)
                continue;
            if (place + 8 > end)
                return false;
            *numbers[i] = little_endian(extra + place, 8);
            place += 8;
        }
    }
    return true;
}

rf_status rfi_zip_next(zip_directory *d, zip_entry *entry, rf_error *error)
{
    const unsigned char *record = d->entries.data + d->at;
    const size_t left = d->entries.size - d->at;

    if (left == 0)
        return RF_END;
    if (left < ENTRY_SIZE || memcmp(record, "PK\1\2", 4) != 0)
        return damaged(d, "its directory holds something other than entries", error);

    const size_t name_size = little_endian(record + 28, 2), extra_size = little_endian(record + 30, 2);
    const size_t size = ENTRY_SIZE + name_size + extra_size + little_endian(record + 32, 2);
    *entry = (zip_entry){.flags = (unsigned)little_endian(record + 8, 2),
                         .method = (unsigned)little_endian(record + 10, 2),
                         .crc = (uint32_t)little_endian(record + 16, 4),
                         .packed_size = little_endian(record + 20, 4),
                         .size = little_endian(record + 24, 4),
                         .header = little_endian(record + 42, 4)};
    if (size > left || !read_zip64(entry, record + ENTRY_SIZE + name_size, extra_size))
        return damaged(d, "an entry of its directory is cut short", error);
    if (name_size >= sizeof entry->name)
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "%s: a member's name is longer than 1023 bytes",
                            d->in.content.file->name);
    memcpy(entry->name, record + ENTRY_SIZE, name_size);
    d->at += size;
    return RF_OK;
}

/* Sizes come from the directory, but the member's own header says how long that header is. */
rf_status rfi_zip_locate(zip_directory *d, const zip_entry *entry, extent *e, rf_error *error)
{
    unsigned char header[HEADER_SIZE] = {0};

    if (entry->flags & ENCRYPTED || (entry->method != STORED && entry->method != DEFLATED))
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "%s: the member is encrypted, or compressed with something other than deflate; save it "
                            "with numpy.savez() or numpy.savez_compressed()",
                            e->name);

    const bool within = entry->header < d->begin && d->begin - entry->header >= sizeof header;
    const rf_status status = within ? rfi_input_read_at(&d->in, entry->header, header, sizeof header, error) : RF_OK;
    if (status != RF_OK)
        return status;
    e->zipped = true;
    e->deflated = entry->method == DEFLATED;
    e->offset = entry->header + sizeof header + little_endian(header + 26, 2) + little_endian(header + 28, 2);
    e->packed_size = entry->packed_size;
    e->size = entry->size;
    e->crc = entry->crc;
    if (memcmp(header, "PK\3\4", 4) != 0 || e->offset > d->begin || e->packed_size > d->begin - e->offset ||
        (e->deflated ? e->size > INT64_MAX : e->size != e->packed_size))
        return damaged(d, "a member is not where its directory says", error);
    return RF_OK;
}

const unsigned char *rfi_zip_first_name(const unsigned char *head, size_t size, size_t *length)
{
    if (size < HEADER_SIZE || memcmp(head, "PK\3\4", 4) != 0)
        return NULL;
    *length = min_u64(little_endian(head + 26, 2), size - HEADER_SIZE);
    return head + HEADER_SIZE;
}
