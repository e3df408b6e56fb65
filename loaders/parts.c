#include "parts.h"

#include "base/error.h"

static rf_status complete_all(const dataset *d, rf_error *error)
{
    rf_status status = RF_OK;

    for (size_t i = 0; status == RF_OK && i < d->list.count; i++)
        status = rfi_content_complete(&d->contents[i], error);
    return status;
}

static uint64_t total_size(const dataset *d)
{
    uint64_t total = 0;

    for (const content *c = d->contents; c < d->contents + d->list.count; c++)
        if (c->file->size != RF_UNKNOWN)
            total += content_is_seekable(c) ? content_size(c) : c->file->size;
    return total;
}

static bool add_part(bytes *parts, const content *c, uint64_t begin, uint64_t end)
{
    const file_part part = {.content = c, .begin = begin, .end = end, .length = RF_UNKNOWN};

    return rfi_bytes_append(parts, &part, sizeof part);
}

static bool cut_file(bytes *parts, const content *c, uint64_t part_size)
{
    if (!content_is_seekable(c))
        return add_part(parts, c, 0, RF_UNLIMITED);

    const uint64_t size = content_size(c), count = divide_up(size, part_size);
    uint64_t begin = 0;
    for (uint64_t i = 1; i < count; i++) {
        uint64_t end = part_begin(size, count, i);
        if (c->frames)
            end = c->frames->at[rfi_frames_find(c->frames, end)].begin;
        if (end > begin && !add_part(parts, c, begin, end))
            return false;
        begin = end;
    }
    return add_part(parts, c, begin, size);
}

rf_status rfi_parts_cut(const dataset *d, uint64_t least_size, part_list *parts, rf_error *error)
{
    const rf_status status = complete_all(d, error);

    if (status != RF_OK)
        return status;

    const uint64_t total = total_size(d);
    const uint64_t part_size = max_u64(divide_up(total, parts_for(total)), max_u64(least_size, 1));
    bytes cut = {0};

    for (size_t i = 0; i < d->list.count; i++) {
        if (!cut_file(&cut, &d->contents[i], part_size)) {
            rfi_bytes_free(&cut);
            return rfi_error_no_memory(error);
        }
    }
    *parts = (part_list){.at = (file_part *)cut.data, .count = cut.size / sizeof(file_part)};
    return RF_OK;
}

rf_status rfi_require_seekable(const dataset *d, rf_error *error)
{
    const rf_status status = complete_all(d, error);

    for (const content *c = d->contents; status == RF_OK && c < d->contents + d->list.count; c++)
        if (!content_is_seekable(c))
            return rf_error_set(error, RF_ERR_UNSUPPORTED,
                                "%s: map mode needs a plain file or seekable zstd, and this can only be read from its "
                                "start; set mode=iterable, or rewrite it with `ringfeed pack`",
                                c->file->name);
    return status;
}
