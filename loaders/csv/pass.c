/* The pass over the data that makes a summary. Where opening indexes the files, that scan serves both. */
#include <stdlib.h>

#include "base/error.h"
#include "base/hash.h"
#include "plain_number.h"

enum { SUMMARY_VERSION = 2 };

typedef struct csv_pass {
    csv_source *source;
    const open_request *request;
    inference_ranges ranges;
    csv_summary summary;
    bool *finished; /* for each file */

    /* Of the file that is being read. */
    const csv_file *file;
    uint64_t noted_to; /* a scan may start over */
    quote_evidence quotes;
    csv_place total; /* of the latest record, if it says Total */
} csv_pass;

/* ---- Cells ---- */

/* Once a column is text, all that is left to learn from a cell too long to be a null is whether it is UTF-8. */
static kind_set kinds_of_other_cell(const csv_settings *s, const kind_counts *column, csv_cell cell)
{
    const bool is_text = column->of[CELL_WORD] + column->of[CELL_DIGITS] > MOST_STRAY_WORDS;

    cell = cell_trimmed(cell);
    if (!is_text || s->null_values || cell.size == 0 || (cell.size <= 4 && rfi_csv_is_missing(s, cell)))
        return rfi_csv_kinds(s, cell);
    return utf8_is_valid(cell.text, cell.size) ? KIND(WORD) : KIND(WORD) | KIND(NOT_UTF8);
}

static bool note_cells(csv_pass *p, const csv_reader *r)
{
    const csv_source *source = p->source;
    const bool plain = !source->settings.null_values; /* a number such as -999 may be listed there */
    const size_t count = source->columns.count;

    for (size_t i = 0; i < count; i++) {
        const csv_cell cell = cell_of_column(r->file, &r->record, i);
        kind_counts *column = &p->summary.columns[i];
        kind_set kinds = plain ? kinds_of_plain_number(cell) : 0;

        if (!kinds)
            kinds = kinds_of_other_cell(&source->settings, column, cell);
        do {
            const unsigned kind = (unsigned)__builtin_ctz(kinds);
            if (column->of[kind]++ > 0)
                continue;

            const example_cell example = {i, kind, (uint64_t)(r->file - source->files), r->record_place};
            if (!rfi_bytes_append(&p->summary.examples, &example, sizeof example))
                return false;
        } while (kinds &= kinds - 1);
    }
    return true;
}

/* ---- Records and files ---- */

static file_summary *summary_of(const csv_pass *p, const csv_file *f)
{
    return &p->summary.files[f - p->source->files];
}

static void note_quotes(csv_pass *p, const csv_record *record)
{
    const csv_file *f = p->file;

    if (!csv_quotes_may_be_text(&p->source->settings, &f->dialect))
        return;
    rfi_csv_weigh_quotes(&p->quotes, record, f->first_row_cells);
    summary_of(p, f)->quotes_are_text = csv_quotes_are_text(&p->quotes);
}

static rf_status note_record(csv_pass *p, const csv_reader *r, rf_error *error)
{
    const csv_file *f = r->file;
    const csv_record *record = &r->record;

    note_quotes(p, record);
    if (!record->fault && record->filled > f->width && record->count <= f->first_row_cells)
        summary_of(p, f)->width = max_u64(summary_of(p, f)->width, record->filled);
    p->total = rfi_csv_says_total(record) ? r->record_place : (csv_place){0};
    if (csv_is_bad(f, record, p->source->settings.short_rows))
        return RF_OK;
    return note_cells(p, r) ? RF_OK : rfi_error_no_memory(error);
}

/* A quote that is only text may open a record too long to read. The whole lines of it that were read can tell. */
static void note_unfinished_record(csv_pass *p, const csv_reader *r)
{
    csv_record record = r->record;

    if (!r->too_long || record.lines < 2)
        return;

    const char *end = memrchr(record.text, '\n', (size_t)((char *)r->buffer.data + r->buffer.size - record.text));
    record.length = end ? (size_t)(end - record.text) : 0;
    record.fault = CSV_OPEN_QUOTE;
    note_quotes(p, &record);
}

static void note_totals(const csv_pass *p, const csv_file *f)
{
    file_summary *summary = summary_of(p, f);
    csv_reader last = csv_reader_of(f);
    rf_error ignored;

    if (!p->total.offset || summary->quotes_are_text || f->totals || p->source->settings.totals_are_settled)
        return;
    last.place = p->total;
    if (rfi_csv_next(&last, &ignored) == RF_OK && rfi_csv_is_total(f, &last.record, p->total.offset))
        summary->totals = p->total.offset;
    rfi_csv_reader_close(&last);
}

rf_status rfi_csv_pass_next(csv_pass *p, csv_reader *r, rf_error *error)
{
    const csv_file *f = r->file;
    const passed_rows before = r->passed;
    bool *finished = &p->finished[f - p->source->files];

    if (*finished)
        return rfi_csv_next(r, error);
    if (f != p->file) {
        p->file = f;
        p->noted_to = 0;
        p->quotes = (quote_evidence){.quoting = f->header.size && f->header.data[0] == '"' ? CSV_DECISIVE : 0};
        p->total = (csv_place){0};
    }
    r->measuring = false;

    const rf_status status = rfi_csv_next(r, error);
    if (status == RF_OK && r->place.offset <= p->noted_to)
        return status;
    p->noted_to = r->place.offset;
    summary_of(p, f)->empty_rows += r->passed.empty - before.empty;
    summary_of(p, f)->headers += r->passed.headers - before.headers;
    if (status == RF_OK)
        return note_record(p, r, error);
    note_unfinished_record(p, r);
    *finished = status == RF_ERR_FORMAT || (status == RF_END && r->end == RF_UNLIMITED);
    if (status == RF_END && *finished)
        note_totals(p, f);
    return status;
}

/* A fault in the data is passed over here, so that it is reported in its turn, after the records before it. */
static rf_status read_range(csv_pass *p, const content_range *range, uint64_t *budget, rf_error *error)
{
    csv_reader r = csv_reader_of(csv_file_of(p->source, range->content));
    rf_status status = RF_OK;

    if (range->begin > r.place.offset) {
        r.place = (csv_place){.offset = range->begin};
        r.inside_line = true;
    }
    if (range->size < content_size(range->content) - range->begin)
        r.end = range->begin + range->size;
    while (*budget > 0 && status == RF_OK && !p->finished[r.file - p->source->files]) {
        status = rfi_csv_pass_next(p, &r, error);
        *budget -= status == RF_OK ? min_u64(r.record.size, *budget) : 0;
    }
    rfi_csv_reader_close(&r);
    return status >= 0 || status == RF_ERR_FORMAT ? RF_OK : status;
}

/* ---- The source ---- */

static rf_status make_room(csv_summary *summary, const csv_source *source, rf_error *error)
{
    summary->columns = calloc(source->columns.count, sizeof *summary->columns);
    summary->files = calloc(source->base.data.list.count, sizeof *summary->files);
    return summary->columns && summary->files ? RF_OK : rfi_error_no_memory(error);
}

static rf_status run_pass(void *context, cJSON **stored, rf_error *error)
{
    csv_pass *p = context;
    csv_source *source = p->source;
    uint64_t budget = p->ranges.budget;

    p->finished = calloc(source->base.data.list.count, sizeof *p->finished);
    if (!p->finished)
        return rfi_error_no_memory(error);
    RETURN_ON_ERROR(make_room(&p->summary, source, error));
    p->summary.whole = p->ranges.whole;
    if (p->ranges.whole) {
        source->pass = p;
        const rf_status status = rfi_csv_index(source, p->request, error);
        source->pass = NULL;

        /* The summary may show that the files were split wrongly. If not, indexing meets the fault again. */
        if (status != RF_OK && status != RF_ERR_FORMAT)
            return status;
    }
    for (size_t i = 0; i < p->ranges.count; i++) {
        if (budget > 0 && !p->finished[p->ranges.at[i].content - source->base.data.contents])
            rfi_inference_look_ahead(&p->ranges, i, false);
        RETURN_ON_ERROR(read_range(p, &p->ranges.at[i], &budget, error));
    }
    return rfi_csv_summary_encode(&p->summary, source, stored, error);
}

static uint64_t hash_options(const csv_source *source, uint64_t budget)
{
    const csv_settings *s = &source->settings;
    const uint64_t settled[] = {budget,
                                s->short_rows,
                                s->quotes_are_settled,
                                s->totals_are_settled,
                                rfi_json_hash(s->null_values),
                                rfi_json_hash(s->names),
                                source->columns.count};
    uint64_t hash = rfi_csv_hash_records(source);

    for (size_t i = 0; i < COUNT_OF(settled); i++)
        hash = hash_pair(hash, settled[i]);
    for (size_t i = 0; i < source->base.data.list.count; i++)
        hash = hash_pair(hash, source->files[i].width);
    return hash;
}

static rf_status summarise(csv_pass *p, csv_summary *summary, rf_error *error)
{
    csv_source *source = p->source;
    const open_request *r = p->request;
    const dataset *d = &source->base.data;
    const uint64_t infer_bytes = source->settings.infer_bytes;
    bool scans;

    RETURN_ON_ERROR(rfi_csv_scans_all(source, r, &scans, error));
    RETURN_ON_ERROR(rfi_inference_ranges(d, r, infer_bytes, scans, &p->ranges, error));

    const inference_recipe recipe = {.kind = "csv-types",
                                     .version = SUMMARY_VERSION,
                                     .options = hash_options(source, infer_bytes),
                                     .partial = !p->ranges.whole,
                                     .infer = run_pass,
                                     .context = p};
    cJSON *stored;
    RETURN_ON_ERROR(make_room(summary, source, error));
    RETURN_ON_ERROR(rfi_infer(d, r, &recipe, &stored, error));

    const rf_status status = rfi_csv_summary_decode(summary, source, stored, error);
    cJSON_Delete(stored);
    return status;
}

rf_status rfi_csv_summarise(csv_source *source, const open_request *r, csv_summary *summary, rf_error *error)
{
    csv_pass p = {.source = source, .request = r};
    const rf_status status = summarise(&p, summary, error);

    rfi_csv_summary_free(&p.summary);
    free(p.ranges.at);
    free(p.finished);
    return status;
}
