/* Making lists of parts. */
#include "parts.h"

#include <stdlib.h>

#include "base/error.h"

rf_status rfi_parts_add(part_list *parts, file_part part, rf_error *error)
{
    if (parts->count == parts->capacity) {
        const size_t capacity = max_u64(2 * parts->capacity, 1);
        file_part *at = reallocarray(parts->at, capacity, sizeof *at);

        if (!at)
            return rfi_error_no_memory(error);
        parts->at = at;
        parts->capacity = capacity;
    }
    parts->at[parts->count++] = part;
    return RF_OK;
}

rf_status rfi_parts_add_known(part_list *parts, const open_request *r, rf_error *error)
{
    for (size_t i = 0; i < r->known_part_count; i++)
        RETURN_ON_ERROR(rfi_parts_add(parts, r->known_parts[i], error));
    return RF_OK;
}

rf_status rfi_parts_add_rows(part_list *parts, const content *c, uint64_t rows, uint64_t count, rf_error *error)
{
    for (uint64_t i = 0; i < count; i++) {
        const uint64_t begin = part_begin(rows, count, i), end = part_begin(rows, count, i + 1);

        RETURN_ON_ERROR(rfi_parts_add(parts, (file_part){c, begin, end, end - begin}, error));
    }
    return RF_OK;
}

static uint64_t total_size(const dataset *d)
{
    uint64_t total = 0;

    for (const content *c = d->contents; c < d->contents + d->list.count; c++)
        if (c->file->size != RF_UNKNOWN)
            total += c->frames ? c->frames->at[c->frames->count].begin : c->file->size;
    return total;
}

static rf_status cut_file(part_list *parts, const content *c, uint64_t part_size, rf_error *error)
{
    if (!content_is_seekable(c))
        return rfi_parts_add(parts, (file_part){c, 0, RF_UNLIMITED, RF_UNKNOWN}, error);

    const uint64_t size = content_size(c), count = divide_up(size, part_size);
    uint64_t begin = 0;
    for (uint64_t i = 1; i < count; i++) {
        uint64_t end = part_begin(size, count, i);
        if (c->frames)
            end = c->frames->at[rfi_frames_find(c->frames, end)].begin;
        if (end > begin)
            RETURN_ON_ERROR(rfi_parts_add(parts, (file_part){c, begin, end, RF_UNKNOWN}, error));
        begin = end;
    }
    return rfi_parts_add(parts, (file_part){c, begin, size, RF_UNKNOWN}, error);
}

rf_status rfi_parts_cut(const dataset *d, uint64_t least_size, part_list *parts, rf_error *error)
{
    RETURN_ON_ERROR(rfi_dataset_complete(d, error));

    const uint64_t total = total_size(d);
    const uint64_t part_size = max_u64(divide_up(total, parts_for(total)), max_u64(least_size, 1));
    for (size_t i = 0; i < d->list.count; i++)
        RETURN_ON_ERROR(cut_file(parts, &d->contents[i], part_size, error));
    return RF_OK;
}

rf_status rfi_require_seekable(const dataset *d, rf_error *error)
{
    RETURN_ON_ERROR(rfi_dataset_complete(d, error));
    for (const content *c = d->contents; c < d->contents + d->list.count; c++)
        if (!content_is_seekable(c))
            return rf_error_set(error, RF_ERR_UNSUPPORTED,
                                "%s: map mode needs a plain file or seekable zstd, and this can only be read from its "
                                "start; set mode=iterable, or rewrite it with `ringfeed pack`",
                                c->file->name);
    return RF_OK;
}

uint64_t rfi_stored_offset(const content *c, uint64_t place, uint64_t total)
{
    if (place == 0)
        return 0;
    if (place >= total)
        return c->file->size;
    if (c->frames && total == content_size(c))
        return c->frames->at[rfi_frames_find(c->frames, place)].packed;
    return (uint64_t)((double)place / (double)total * (double)c->file->size);
}
