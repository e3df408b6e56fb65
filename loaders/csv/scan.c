/*
 * Where records begin. No look at the middle of a file can tell whether a line end is within quotes, so the file is
 * read once from its start, and the result is kept in the cache.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "csv.h"

enum { INDEX_VERSION = 1, LEAST_PART_BYTES = 32 };

#define HELD_CHUNK MIB

/* In the index of an iterable source, for each part. */
typedef struct {
    csv_place first;
    uint64_t length;
} part_entry;

static const csv_file *file_of(const csv_source *source, const content *c)
{
    return &source->files[c - source->data.contents];
}

static bool can_be_entered(const csv_file *f)
{
    return content_is_seekable(f->content) && !f->encoding;
}

static rf_status list_records(void *context, const content *c, index_writer *w, rf_error *error)
{
    csv_reader r = csv_reader_of(context, file_of(context, c));
    rf_status status;

    r.measuring = true;
    while ((status = rfi_csv_next(&r, error)) == RF_OK) {
        const csv_place at = r.record_place;
        const record_entry entry = {at.offset, (uint32_t)r.record.length, at.line > UINT32_MAX ? 0 : (uint32_t)at.line};

        if ((status = rfi_index_append(w, &entry, error)) != RF_OK)
            break;
    }
    rfi_csv_reader_close(&r);
    return status == RF_END ? RF_OK : status;
}

static rf_status hold_text(csv_file *f, uint64_t *room, uint64_t limit, rf_error *error)
{
    csv_text text = csv_text_of(f);
    rf_status status = RF_OK;

    while (status == RF_OK && f->held.size <= *room)
        status = rfi_csv_text_read(&text, &f->held, clamp_u64(f->held.size, 4 * KIB, HELD_CHUNK), error);
    rfi_csv_text_close(&text);
    if (f->held.size > *room)
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "%s: it can only be read from its start, so map mode keeps its text in memory, and that "
                            "passes %" PRIu64 " bytes; set mode=iterable, rewrite it with `ringfeed pack`, or raise "
                            "`max_map_bytes`",
                            f->content->file->name, limit);
    *room -= f->held.size;
    return status == RF_END ? RF_OK : status;
}

rf_status rfi_csv_index(csv_source *source, uint64_t key, uint64_t max_held_bytes, rf_error *error)
{
    const dataset *d = &source->data;
    const index_recipe recipe = {.kind = "csv",
                                 .version = INDEX_VERSION,
                                 .options = key,
                                 .fingerprint = d->fingerprint,
                                 .entry_size = sizeof(record_entry),
                                 .build = list_records,
                                 .context = source};
    rf_status status = RF_OK;
    uint64_t room = max_held_bytes;

    for (size_t i = 0; status == RF_OK && i < d->list.count; i++)
        if ((status = rfi_content_complete(&d->contents[i], error)) == RF_OK && !can_be_entered(&source->files[i]))
            status = hold_text(&source->files[i], &room, max_held_bytes, error);
    return status == RF_OK ? rfi_index_open(&source->index, d->contents, d->list.count, &recipe, error) : status;
}

/* The parts of one file, which follow one another. */
static const file_part *parts_of(const csv_source *source, const content *c, size_t *count)
{
    const file_part *first = source->parts.at, *end = first + source->parts.count;

    for (const file_part *high = end; first < high;) {
        const file_part *middle = first + (high - first) / 2;
        if (middle->content < c)
            first = middle + 1;
        else
            high = middle;
    }
    for (*count = 0; first + *count < end && first[*count].content == c;)
        ++*count;
    return first;
}

/* A local file is scanned even if it is not cut, since its length lets ranks keep in step. */
static bool is_scanned(const csv_file *f, size_t part_count)
{
    return part_count > 1 || (can_be_entered(f) && !f->content->file->remote);
}

/* A record belongs to the part in which it begins. */
static rf_status list_parts(void *context, const content *c, index_writer *w, rf_error *error)
{
    csv_reader r = csv_reader_of(context, file_of(context, c));
    size_t count;
    const file_part *parts = parts_of(context, c, &count);
    const bool scanned = is_scanned(r.file, count);
    rf_status status = RF_OK;

    r.measuring = true;

    rf_status read = scanned ? rfi_csv_next(&r, error) : RF_END;
    for (size_t i = 0; status == RF_OK && i < count; i++) {
        part_entry entry = {.first = i ? r.record_place : r.file->start, .length = scanned ? 0 : RF_UNKNOWN};

        for (; read == RF_OK && r.record_place.offset < parts[i].end; read = rfi_csv_next(&r, error))
            entry.length++;
        status = read < 0 ? read : i == 0 || entry.length ? rfi_index_append(w, &entry, error) : RF_OK;
    }
    rfi_csv_reader_close(&r);
    return status;
}

/* The cuts move to the records that the index gives. A part in which none begins is gone, unless it is a file's first.
 */
static rf_status take_parts(csv_source *source, const offset_index *index, rf_error *error)
{
    const part_entry *entries = index->entries;

    if (index->count > source->parts.count)
        return rf_error_set(error, RF_ERR_FORMAT, "%s: its index is damaged; empty the cache folder",
                            source->data.list.files[0].name);
    if (!(source->first_lines = calloc(index->count, sizeof *source->first_lines)))
        return rfi_error_no_memory(error);
    source->parts.count = index->count;
    for (size_t f = 0; f < index->file_count; f++) {
        const uint64_t end = can_be_entered(&source->files[f]) ? content_size(&source->data.contents[f]) : RF_UNLIMITED;

        for (uint64_t i = index->starts[f]; i < index->starts[f + 1]; i++) {
            source->first_lines[i] = entries[i].first.line;
            source->parts.at[i] = (file_part){.content = &source->data.contents[f],
                                              .begin = entries[i].first.offset,
                                              .end = i + 1 < index->starts[f + 1] ? entries[i + 1].first.offset : end,
                                              .length = entries[i].length};
        }
    }
    return RF_OK;
}

/* Text in another encoding cannot be entered, since its offsets are not the file's. */
static void join_encoded_parts(csv_source *source)
{
    part_list *parts = &source->parts;
    size_t kept = 0;

    for (size_t i = 0; i < parts->count; i++) {
        file_part part = parts->at[i];
        if (file_of(source, part.content)->encoding)
            part.end = RF_UNLIMITED;
        if (part.begin == 0 || part.end != RF_UNLIMITED)
            parts->at[kept++] = part;
    }
    parts->count = kept;
}

static rf_status take_known_parts(csv_source *source, const open_request *r, rf_error *error)
{
    bytes parts = {0};

    if (!rfi_bytes_assign(&parts, r->known_parts, r->known_part_count * sizeof(file_part)))
        return rfi_error_no_memory(error);
    source->parts = (part_list){(file_part *)parts.data, r->known_part_count};
    return RF_OK;
}

rf_status rfi_csv_cut(csv_source *source, const open_request *r, uint64_t key, rf_error *error)
{
    const dataset *d = &source->data;
    const index_recipe recipe = {.kind = "csv-parts",
                                 .version = INDEX_VERSION,
                                 .options = key,
                                 .fingerprint = d->fingerprint,
                                 .entry_size = sizeof(part_entry),
                                 .build = list_parts,
                                 .context = source};
    offset_index index = {0};

    if (r->known_parts)
        return take_known_parts(source, r, error);

    rf_status status = rfi_parts_cut(d, d->list.has_pipe ? RF_UNLIMITED : LEAST_PART_BYTES, &source->parts, error);
    if (status != RF_OK)
        return status;
    join_encoded_parts(source);
    if (!source->settings.dialect.multiline || (d->list.has_pipe && source->parts.count == d->list.count))
        return RF_OK;
    if ((status = rfi_index_open(&index, d->contents, d->list.count, &recipe, error)) == RF_OK)
        status = take_parts(source, &index, error);
    rfi_index_close(&index);
    return status;
}
