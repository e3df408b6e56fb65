/* What lines and paragraphs share: a part's lines, and checking and writing a sample. */
#include <string.h>

#include "base/utf8.h"
#include "io/encoding.h"
#include "text.h"

void rfi_text_open_lines(line_reader *lines, const text_source *source, const content *c, record_place start,
                         uint64_t end)
{
    rfi_lines_open_range(lines, c, start, end, source->max_record_bytes);
    lines->universal_newlines = true;
}

rf_status rfi_text_start(driver_reader *reader, rf_error *error)
{
    text_reader *r = (text_reader *)reader;
    const text_source *source = text_source_of(reader->worker);
    content text = *reader->part->content;
    rf_status status = RF_OK;

    /* A file that was cut into parts is UTF-8. */
    if (source->files_unseen && reader->part->end == RF_UNLIMITED)
        status = rfi_encoding_choose(&text, source->encoding, error);
    rfi_text_open_lines(&r->lines, source, &text, reader->place, reader->end);
    r->lines.input.handle.sparse = reader_is_sparse(reader);
    lines_trade_buffer(&r->lines, &((text_worker *)reader->worker)->stored);
    return status;
}

void rfi_text_stop(driver_reader *reader)
{
    text_reader *r = (text_reader *)reader;

    lines_trade_buffer(&r->lines, &((text_worker *)reader->worker)->stored);
    rfi_lines_close(&r->lines);
}

void rfi_text_free_buffers(driver_worker *worker)
{
    text_worker *w = (text_worker *)worker;

    rfi_bytes_free(&w->stored);
    rfi_bytes_free(&w->paragraph);
}

void rfi_text_add_ranges(driver_worker *worker, const uint64_t *indices, size_t count, range_list *ranges)
{
    rfi_offsets_add_ranges(worker->source, text_source_of(worker)->max_record_bytes, indices, count, ranges);
}

rf_status rfi_text_write(const text_source *source, const line *text, bool add_break, rf_sample *rows, rf_error *error)
{
    if (text->too_long)
        return rf_error_set(error, RF_ERR_SAMPLE,
                            "the text is longer than %zu bytes; raise the option `max_record_bytes`",
                            source->max_record_bytes);
    if (!utf8_is_valid(text->text, text->size))
        return rf_error_set(error, RF_ERR_SAMPLE, NOT_UTF8_ADVICE);
    if (!add_break)
        return rf_sample_write(rows, 0, text->text, text->size);

    char *to = rf_sample_resize(rows, 0, text->size + 1);
    if (!to)
        return RF_ERR_MEMORY;
    memcpy(to, text->text, text->size);
    to[text->size] = '\n';
    return RF_OK;
}
