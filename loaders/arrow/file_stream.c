/* Turning a part's rows and a plan's names into the row groups and columns of one file. */
#include "file_stream.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/search.h"

/* It stays in the CPU's cache from the decoder to the loader's batch, and dwarfs the cost of a call. */
#define BATCH_BYTES MIB

enum { MOST_PARTS_AHEAD = 64 };

/* ---- A stream of rows with no column, for a file that lacks all that are chosen ---- */

static void release_schema(struct ArrowSchema *schema)
{
    schema->release = NULL;
}

static void release_batch(struct ArrowArray *batch)
{
    batch->release = NULL;
}

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *schema)
{
    (void)stream;
    *schema = (struct ArrowSchema){.format = "+s", .name = "", .release = release_schema};
    return 0;
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *batch)
{
    static const void *no_validity[1];
    int64_t *left = stream->private_data;

    *batch = (struct ArrowArray){.length = *left, .n_buffers = 1, .buffers = no_validity};
    if (*left > 0)
        batch->release = release_batch;
    *left = 0;
    return 0;
}

static const char *get_last_error(struct ArrowArrayStream *stream)
{
    (void)stream;
    return NULL;
}

static void release_stream(struct ArrowArrayStream *stream)
{
    free(stream->private_data);
    stream->release = NULL;
}

static rf_status open_bare_rows(uint64_t rows, struct ArrowArrayStream *stream, rf_error *error)
{
    int64_t *left = malloc(sizeof *left);

    if (!left)
        return rfi_error_no_memory(error);
    *left = (int64_t)rows;
    *stream = (struct ArrowArrayStream){get_schema, get_next, get_last_error, release_stream, left};
    return RF_OK;
}

/* ---- The reader's stream ---- */

static rf_status find_footer(const file_stream_request *request, const footer **found, rf_error *error)
{
    const arrow_file_source *source = request->source;
    const size_t number = file_number(&source->arrow.base, request->part->content);
    spare_footer *spare = request->spare;
    footer *parsed;

    *found = source->footers.slots[number];
    if (!*found && spare->file_number == number)
        *found = spare->footer;
    if (*found)
        return RF_OK;
    RETURN_ON_ERROR(rfi_footer_parse(source->arrow.reader, request->access, &parsed, error));
    if (!rfi_footer_cache_keep(&source->footers, number, parsed)) {
        rfi_footer_free(spare->footer);
        *spare = (spare_footer){parsed, number};
    }
    *found = parsed;
    return RF_OK;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Appends the number of each of the file's columns that the plan needs. False when memory runs out. */
static bool choose_columns(const footer *f, const arrow_plan *plan, bytes *numbers)
{
    const char **needed = (const char **)calloc(plan->needed_count + 1, sizeof *needed);
    bool good = true;

    if (!needed)
        return false;
    memcpy((void *)needed, (const void *)plan->needed, plan->needed_count * sizeof *needed);
    qsort((void *)needed, plan->needed_count, sizeof *needed, compare_names);
    for (size_t at = 0, number = 0; good && at < f->names.size; number++) {
        const char *name = (const char *)f->names.data + at;

        if (bsearch((const void *)&name, (const void *)needed, plan->needed_count, sizeof *needed, compare_names))
            good = rfi_bytes_append(numbers, &number, sizeof number);
        at += strlen(name) + 1;
    }
    free((void *)needed);
    return good;
}

static size_t group_holding(const footer *f, uint64_t row)
{
    return last_start_by(row, f->starts, f->group_count, sizeof *f->starts);
}

static chunk_choice choice_of(const footer *f, const file_part *part, const bytes *columns)
{
    return (chunk_choice){.file = part->content->file,
                          .map = &f->map,
                          .columns = (const size_t *)columns->data,
                          .column_count = columns->size / sizeof(size_t),
                          .begin = part->begin,
                          .end = part->end};
}

static rf_status read_rows(const file_stream_request *request, const footer *f, const bytes *columns,
                           struct ArrowArrayStream *stream, uint64_t *skipped, rf_error *error)
{
    file_access *access = request->access;
    chunk_choice choice = choice_of(f, request->part, columns);
    table_slice slice = {.columns = choice.columns,
                         .column_count = choice.column_count,
                         .batch_bytes = BATCH_BYTES,
                         .is_compressed = f->ipc.is_compressed};

    choice.begin += request->first_row;
    if (choice.end > f->starts[f->group_count])
        return rf_error_set(error, RF_ERR_FORMAT, "%" PRIu64 " rows were promised, but there are %" PRIu64, choice.end,
                            f->starts[f->group_count]);
    if (slice.column_count == 0)
        return open_bare_rows(choice.end - choice.begin, stream, error);
    RETURN_ON_ERROR(rfi_file_access_choose(access, &f->ipc, &choice, error));
    slice.first_group = group_holding(f, choice.begin);
    slice.end_group = group_holding(f, choice.end - 1) + 1;
    slice.skip = choice.begin - f->starts[slice.first_group];
    if (access->projection)
        slice.skip = choice.begin - chunk_map_first_row(&f->map, chunk_map_group_of(&f->map, choice.begin));
    *skipped = slice.skip;
    return f->reader->read(f->parsed, &access->lent, &slice, stream, error);
}

rf_status rfi_file_stream_open(const file_stream_request *request, struct ArrowArrayStream *stream, uint64_t *skipped,
                               rf_error *error)
{
    const footer *f;
    bytes columns = {0};

    *skipped = 0;
    RETURN_ON_ERROR(find_footer(request, &f, error));

    const rf_status status = choose_columns(f, &request->source->arrow.plan, &columns)
                                 ? read_rows(request, f, &columns, stream, skipped, error)
                                 : rfi_error_no_memory(error);
    rfi_bytes_free(&columns);
    return rfi_file_access_explain(request->access, status, error);
}

rf_status rfi_file_stream_group_end(const file_stream_request *request, uint64_t *end, rf_error *error)
{
    const file_part *part = request->part;
    const footer *f;

    RETURN_ON_ERROR(find_footer(request, &f, error));
    *end = min_u64(f->starts[group_holding(f, part->begin + request->first_row) + 1], part->end) - part->begin;
    return RF_OK;
}

/* ---- Parts that come next ---- */

static void hint_chunks(const arrow_source *source, const footer *f, const file_part *part, uint64_t ahead)
{
    bytes columns = {0};

    if (choose_columns(f, &source->plan, &columns) && columns.size > 0) {
        const chunk_choice choice = choice_of(f, part, &columns);

        rfi_read_ahead_hint(&choice, ahead);
    }
    rfi_bytes_free(&columns);
}

/* A part is told of several times as it comes nearer, so the first hint may fetch its footer and the next its chunks.
 */
static void hint_without_footer(const arrow_source *source, const file_part *part, uint64_t ahead)
{
    footer *peeked = NULL;

    if (source->is_ipc)
        rfi_footer_hint(part->content->file, true);
    else
        peeked = rfi_footer_peek(part->content->file);
    if (peeked)
        hint_chunks(source, peeked, part, ahead);
    rfi_footer_free(peeked);
}

void rfi_file_stream_foresee(void *context, uint64_t number, uint64_t ahead)
{
    const arrow_file_source *files = context;
    const arrow_source *source = &files->arrow;
    const file_part *part = &source->base.parts.at[number];

    if (!part->content || part->begin == part->end)
        return;

    const bool is_remote = part->content->file->remote != NULL;
    if (!is_remote && !(source->reads_sparsely && rfi_read_ahead_found_disk_cold()))
        return;

    const footer *f = files->footers.slots[file_number(&source->base, part->content)];
    if (f)
        hint_chunks(source, f, part, ahead);
    else if (is_remote)
        hint_without_footer(source, part, ahead);
}

void rfi_file_stream_hint_following(const arrow_source *source, const file_part *part)
{
    const driver_source *base = &source->base;

    if (!base->foresee_part || !part->content)
        return;

    const size_t number = (size_t)(part - base->parts.at);
    const size_t depth = clamp_u64(rfi_read_ahead_budget(part->content->file) / (128 * KIB), 4, MOST_PARTS_AHEAD);
    if (number % (depth / 4) != 0)
        return;
    for (size_t next = number + 1; next < min_u64(number + depth, base->parts.count); next++)
        rfi_file_stream_foresee((void *)source, next, next - number);
}
