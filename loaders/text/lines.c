/* A sample for each line, in order or by index. */
#include "base/remarks.h"
#include "text.h"

/* `*skipped` counts the blank lines on the way. */
static rf_status next_line(const text_source *source, line_reader *lines, line *l, uint64_t *skipped, rf_error *error)
{
    for (;; ++*skipped) {
        RETURN_ON_ERROR(rfi_lines_next(lines, l, error));
        drop_byte_order_mark(l);
        if (l->size == 0 && !l->too_long && !line_has_ended(lines))
            return RF_END; /* the file is a byte-order mark alone */
        if (!source->skip_blank_lines || !line_is_blank(l))
            return RF_OK;
    }
}

/* ---- In order ---- */

static record_place where(const driver_reader *reader)
{
    return ((const text_reader *)reader)->lines.place;
}

static rf_status pass(driver_reader *reader, rf_error *error)
{
    uint64_t skipped = 0;
    line l;

    return next_line(text_source_of(reader->worker), &((text_reader *)reader)->lines, &l, &skipped, error);
}

static rf_status read_row(text_reader *r, rf_sample *rows, size_t row, uint64_t *skipped, rf_error *error)
{
    const text_source *source = text_source_of(r->base.worker);
    line l;

    RETURN_ON_ERROR(next_line(source, &r->lines, &l, skipped, error));
    RETURN_ON_ERROR(rf_sample_select(rows, row));

    const bool add_break = source->keep_linebreaks && line_has_ended(&r->lines);
    const rf_status status = rfi_text_write(source, &l, add_break, rows, error);
    if (error->status != RF_OK)
        rfi_reader_name_line(&r->base, l.start, error);
    return status;
}

static rf_status next_batch(driver_reader *reader, size_t *count, rf_sample *rows, rf_error *error)
{
    const size_t room = *count;
    rf_status status = RF_OK;
    uint64_t skipped = 0;

    for (*count = 0; *count < room; ++*count) {
        status = read_row((text_reader *)reader, rows, *count, &skipped, error);
        if (status != RF_OK)
            break;
    }
    if (skipped)
        rfi_remark_ignored(skipped);
    return status;
}

/* ---- By index ---- */

static rf_status append_offsets(const text_source *source, line_reader *lines, index_writer *w, rf_error *error)
{
    uint64_t skipped = 0;
    line l;

    for (uint64_t number = 0;; number++) {
        RETURN_ON_ERROR(next_line(source, lines, &l, &skipped, error));
        RETURN_ON_ERROR(rfi_offsets_append(w, l.start, number, error));
    }
}

static rf_status build_index(void *source, const content *c, index_writer *w, rf_error *error)
{
    line_reader lines;

    rfi_text_open_lines(&lines, source, c, (record_place){.line = 1}, RF_UNLIMITED);

    const rf_status status = append_offsets(source, &lines, w, error);
    rfi_lines_close(&lines);
    return status == RF_END ? RF_OK : status;
}

static rf_status write_span(driver_worker *worker, const record_span *record, rf_sample *rows, rf_error *error)
{
    const text_source *source = text_source_of(worker);
    const size_t size = rfi_line_size(record->text, record->size);
    line l = {.text = record->text,
              .size = size,
              .start.offset = record->offset,
              .too_long = size > source->max_record_bytes};

    drop_byte_order_mark(&l);
    return rfi_text_write(source, &l, source->keep_linebreaks && size < record->size, rows, error);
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
                               .start = rfi_text_start,
                               .stop = rfi_text_stop,
                               .next_batch = next_batch,
                               .where = where,
                               .pass = pass,
                               .can_slice = rfi_part_is_seekable,
                               .align_cut = rfi_align_cut_to_frame};

const text_unit rfi_text_lines = {.name = "line", .ops = &ops, .build_index = build_index};
