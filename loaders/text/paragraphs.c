/*
 * A sample for each run of lines that are not blank. A paragraph belongs to the range in which the blank line just
 * before it begins, so a reader needs to see nothing before its own range.
 */
#include "text.h"

typedef struct {
    bytes *text; /* its lines, joined by LF. NULL if it is only being passed */
    record_place start;
    uint64_t limit; /* on its stored bytes */
    bool too_long;
} paragraph;

static paragraph new_paragraph(const text_source *source, bytes *text)
{
    if (text)
        text->size = 0;
    return (paragraph){.text = text, .limit = source->max_record_bytes};
}

static rf_status add_line(paragraph *p, const line *l, rf_error *error)
{
    p->too_long |= l->too_long || l->start.offset + l->size - p->start.offset > p->limit;
    if (!p->text || p->too_long)
        return RF_OK;
    if (p->text->size > 0 && !rfi_bytes_append(p->text, "\n", 1))
        return rfi_error_no_memory(error);
    return rfi_bytes_append(p->text, l->text, l->size) ? RF_OK : rfi_error_no_memory(error);
}

static rf_status write_paragraph(const text_source *source, const paragraph *p, rf_sample *rows, rf_error *error)
{
    const line text = {.text = (const char *)p->text->data, .size = p->text->size, .too_long = p->too_long};

    return rfi_text_write(source, &text, false, rows, error);
}

/* ---- In order ---- */

static rf_status next_line(text_reader *r, line *l, rf_error *error)
{
    RETURN_ON_ERROR(rfi_lines_next(&r->lines, l, error));
    drop_byte_order_mark(l);
    return RF_OK;
}

static rf_status find_first_line(text_reader *r, line *l, rf_error *error)
{
    for (;;) {
        lines_move_end(&r->lines, r->after_blank ? RF_UNLIMITED : r->base.end);
        RETURN_ON_ERROR(next_line(r, l, error));
        if (line_is_blank(l))
            r->after_blank = l->start.offset <= r->base.end;
        else if (r->after_blank)
            return RF_OK;
    }
}

static rf_status read_paragraph(text_reader *r, paragraph *p, rf_error *error)
{
    rf_status status;
    line l;

    RETURN_ON_ERROR(find_first_line(r, &l, error));
    p->start = l.start;
    do {
        RETURN_ON_ERROR(add_line(p, &l, error));
        status = next_line(r, &l, error);
    } while (status == RF_OK && !line_is_blank(&l));
    if (status < 0)
        return status;
    r->resume = status == RF_OK ? l.start : r->lines.place;
    r->after_blank = status == RF_OK && l.start.offset <= r->base.end;
    return RF_OK;
}

static rf_status start(driver_reader *reader, rf_error *error)
{
    text_reader *r = (text_reader *)reader;

    r->resume = reader->place;
    r->after_blank = reader->place.offset == 0;
    return rfi_text_start(reader, error);
}

static record_place where(const driver_reader *reader)
{
    return ((const text_reader *)reader)->resume;
}

static rf_status pass(driver_reader *reader, rf_error *error)
{
    paragraph p = new_paragraph(text_source_of(reader->worker), NULL);

    return read_paragraph((text_reader *)reader, &p, error);
}

static rf_status next(driver_reader *reader, rf_sample *sample, rf_error *error)
{
    const text_source *source = text_source_of(reader->worker);
    paragraph p = new_paragraph(source, &((text_worker *)reader->worker)->paragraph);

    RETURN_ON_ERROR(read_paragraph((text_reader *)reader, &p, error));

    const rf_status status = write_paragraph(source, &p, sample, error);
    if (error->status != RF_OK)
        rfi_reader_name_line(reader, p.start, error);
    return status;
}

/* ---- By index ---- */

static rf_status append_offsets(const text_source *source, text_reader *r, index_writer *w, rf_error *error)
{
    for (uint64_t number = 0;; number++) {
        paragraph p = new_paragraph(source, NULL);

        RETURN_ON_ERROR(read_paragraph(r, &p, error));
        RETURN_ON_ERROR(rfi_offsets_append(w, p.start, number, error));
    }
}

static rf_status build_index(void *source, const content *c, index_writer *w, rf_error *error)
{
    text_reader r = {.base.end = RF_UNLIMITED, .after_blank = true};

    rfi_text_open_lines(&r.lines, source, c, (record_place){.line = 1}, RF_UNLIMITED);

    const rf_status status = append_offsets(source, &r, w, error);
    rfi_lines_close(&r.lines);
    return status == RF_END ? RF_OK : status;
}

static rf_status write_span(driver_worker *worker, const record_span *record, rf_sample *rows, rf_error *error)
{
    const text_source *source = text_source_of(worker);
    paragraph p = new_paragraph(source, &((text_worker *)worker)->paragraph);

    p.start.offset = record->offset;
    for (size_t at = 0; at < record->size;) {
        const size_t size = rfi_line_size(record->text + at, record->size - at);
        line l = {.text = record->text + at,
                  .size = size,
                  .start.offset = record->offset + at,
                  .too_long = size > source->max_record_bytes || (record->cut && at + size == record->size)};

        drop_byte_order_mark(&l);
        if (line_is_blank(&l))
            break;
        RETURN_ON_ERROR(add_line(&p, &l, error));
        at += size + line_break_size(record->text + at + size);
    }
    return write_paragraph(source, &p, rows, error);
}

static rf_status get_batch(driver_worker *worker, const uint64_t *indices, size_t count, rf_sample *rows,
                           rf_error *error)
{
    const span_reader spans = {&((text_worker *)worker)->stored, text_source_of(worker)->max_record_bytes, write_span};

    return rfi_offsets_get_batch(worker, &spans, indices, count, rows, error);
}

static const record_ops ops = {.worker_size = sizeof(text_worker),
                               .reader_size = sizeof(text_reader),
                               .free_buffers = rfi_text_free_buffers,
                               .get_batch = get_batch,
                               .add_ranges = rfi_text_add_ranges,
                               .add_slice_ranges = rfi_add_byte_ranges,
                               .start = start,
                               .stop = rfi_text_stop,
                               .next = next,
                               .where = where,
                               .pass = pass,
                               .can_slice = rfi_part_is_seekable,
                               .align_cut = rfi_align_cut_to_frame};

const text_unit rfi_text_paragraphs = {.name = "paragraph", .ops = &ops, .build_index = build_index};
