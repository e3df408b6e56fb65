/* Parquet: cuts files between row groups, and reads each part as an Arrow stream. */
#include <stdlib.h>

#include "../arrow/arrow.h"
#include "base/error.h"
#include "duck.h"

enum { MAX_MAP_BYTES = ARROW_OPTION_COUNT };

static const option options[] = {
    ARROW_OPTIONS,
    [MAX_MAP_BYTES] = TABLE_MAX_MAP_BYTES,
    {0},
};

static bool begins_with(const unsigned char *head, size_t size, const char *magic)
{
    return size >= strlen(magic) && memcmp(head, magic, strlen(magic)) == 0;
}

static bool is_arrow_file(const unsigned char *head, size_t size)
{
    return begins_with(head, size, "ARROW1") || begins_with(head, size, "FEA1");
}

/* A marker and the padded size of a message. Bare numbers may begin so too, so this is asked last. */
static bool is_arrow_stream(const unsigned char *head, size_t size)
{
    return size >= 8 && begins_with(head, size, "\xFF\xFF\xFF\xFF") && head[4] % 8 == 0 && head[7] == 0;
}

/* Arrow's own files are claimed so that they can be refused by name. Text may begin with any of these letters. */
static bool recognise(const unsigned char *head, size_t size)
{
    return (begins_with(head, size, "PAR1") || begins_with(head, size, "PARE") || is_arrow_file(head, size)) &&
           memchr(head, 0, size);
}

static rf_status check_kind(const content *c, rf_error *error)
{
    unsigned char head[8];
    size_t size;
    const rf_status status = rfi_content_peek(c, head, sizeof head, &size, error);

    if (status == RF_OK && (is_arrow_file(head, size) || is_arrow_stream(head, size)))
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "%s: the file is Arrow IPC (Feather), which needs an Arrow library; read it from Python "
                            "with pyarrow installed (ringfeed.open() for a file on disk), give its stream to "
                            "rf_source_from_arrow(), or write it as Parquet",
                            c->file->name);
    if (status == RF_OK && (c->codec || c->file->pipe))
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "%s: Parquet is read from its end; %s first", c->file->name,
                            c->codec ? "decompress it" : "save it to a file");
    return status;
}

#if RF_WITH_DUCKDB

typedef struct {
    dataset data;
    const arrow_source *arrow;
} parquet_source;

typedef struct {
    const arrow_source *arrow;
    duck *duck; /* opened by the first part */
} parquet_worker;

static rf_status open_worker(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    parquet_worker *w = calloc(1, sizeof *w);

    (void)worker;
    if (!w)
        return rfi_error_no_memory(error);
    w->arrow = ((parquet_source *)context)->arrow;
    *state = w;
    return RF_OK;
}

static void close_worker(void *state)
{
    rfi_duck_close(((parquet_worker *)state)->duck);
    free(state);
}

static rf_status open_part(void *context, const rf_arrow_part *part, struct ArrowArrayStream *stream, rf_error *error)
{
    parquet_worker *w = context;
    const file_part *p = &w->arrow->parts[part->index];
    const rf_status status = w->duck ? RF_OK : rfi_duck_open(&w->duck, error);

    if (status != RF_OK)
        return status;
    return rfi_duck_read(w->duck, p->content->file, part, p->begin + part->first_row,
                         w->arrow->spec.seekable ? p->end : RF_UNLIMITED, stream, error);
}

static void destroy(void *context)
{
    rfi_dataset_free(&((parquet_source *)context)->data);
    free(context);
}

static bool can_number_rows(const arrow_plan *plan)
{
    for (size_t i = 0; i < plan->table.root.child_count; i++)
        if (strcasecmp(plan->table.root.children[i].name, DUCK_ROW_COLUMN) == 0)
            return false;
    return true;
}

/* Each part costs a query, which parses the footer, so row groups that are much smaller than `part_size` are joined. */
static bool cut_file(bytes *parts, const content *c, const bytes *groups, uint64_t part_size)
{
    const uint64_t *rows = (const uint64_t *)groups->data, count = groups->size / sizeof *rows;
    const uint64_t part_count = clamp_u64(divide_up(c->file->size, part_size), 1, max_u64(count, 1));
    file_part part = {.content = c};

    for (uint64_t i = 0, group = 0; i < part_count; i++) {
        for (part.begin = part.end; group < part_begin(count, part_count, i + 1); group++)
            part.end += rows[group];
        part.length = part.end - part.begin;
        if (!rfi_bytes_append(parts, &part, sizeof part))
            return false;
    }
    return true;
}

/* The first file decides the fields, and each other must have them. */
static rf_status take_schema(arrow_source *arrow, const struct ArrowSchema *schema, const request *r, const file *f,
                             rf_error *error)
{
    arrow_table table = {0};
    rf_status status;

    if (!arrow->plan.needed) {
        status = rfi_arrow_plan(&arrow->plan, schema, r, f->name, error);
        arrow->spec.seekable = can_number_rows(&arrow->plan);
    } else if ((status = rfi_arrow_bind(&table, schema, &arrow->plan, error)) != RF_OK) {
        rfi_error_prefix(error, "%s", f->name);
    }
    rfi_arrow_table_free(&table);
    return status;
}

static rf_status add_file(arrow_source *arrow, duck *d, const request *r, size_t index, bytes *parts, rf_error *error)
{
    const dataset *data = &((parquet_source *)arrow->spec.context)->data;
    const content *c = &data->contents[index];
    const uint64_t part_size = max_u64(divide_up(data->list.size, parts_for(data->list.size)), 1);
    struct ArrowSchema schema = {0};
    bytes groups = {0};
    rf_status status = check_kind(c, error);

    if (status == RF_OK && (status = rfi_duck_describe(d, c->file, &schema, &groups, error)) == RF_OK)
        status = take_schema(arrow, &schema, r, c->file, error);
    if (status == RF_OK && !cut_file(parts, c, &groups, arrow->spec.seekable ? part_size : RF_UNLIMITED))
        status = rfi_error_no_memory(error);
    if (schema.release)
        schema.release(&schema);
    rfi_bytes_free(&groups);
    return status;
}

/* DuckDB is closed again before anything can fork. With a manifest's parts, the first file is enough. */
static rf_status add_files(arrow_source *arrow, const request *r, size_t count, rf_error *error)
{
    bytes parts = {0};
    duck *d = NULL;
    rf_status status = rfi_duck_open(&d, error);

    for (size_t i = 0; status == RF_OK && i < (r->known_parts ? 1 : count); i++)
        status = add_file(arrow, d, r, i, &parts, error);
    rfi_duck_close(d);
    if (status == RF_OK && r->known_parts &&
        !rfi_bytes_assign(&parts, r->known_parts, r->known_part_count * sizeof(file_part)))
        status = rfi_error_no_memory(error);
    arrow->parts = (file_part *)parts.data;
    arrow->spec.parts = parts.size / sizeof(file_part);
    return status;
}

static void count_files(const arrow_source *arrow, const request *r, const dataset *d)
{
    for (const file_part *p = arrow->parts, *end = p + arrow->spec.parts; p < end; p++)
        if (p + 1 == end || p[1].content != p->content)
            rfi_request_count(r, (size_t)(p->content - d->contents), p->end);
}

static rf_source *read_files(request *r, rf_error *error)
{
    parquet_source *source = malloc(sizeof *source);
    arrow_source *arrow = calloc(1, sizeof *arrow);
    rf_source *published = NULL;

    if (!source || !arrow) {
        free(source);
        free(arrow);
        rfi_error_no_memory(error);
        return NULL;
    }
    *source = (parquet_source){.data = request_take_data(r), .arrow = arrow};
    arrow->max_map_bytes = option_count(r->options, &options[MAX_MAP_BYTES]);
    arrow->spec = (rf_arrow_spec){.context = source,
                                  .replayable = true,
                                  .open = open_part,
                                  .worker_open = open_worker,
                                  .worker_close = close_worker,
                                  .destroy = destroy,
                                  .fingerprint = source->data.fingerprint};
    if (add_files(arrow, r, source->data.list.count, error) == RF_OK) {
        if (!r->iterable)
            count_files(arrow, r, &source->data);
        published = rfi_arrow_publish(arrow, r, error);
    } else {
        rfi_arrow_source_free(arrow);
    }
    if (!published)
        destroy(source);
    return published;
}

#else

static rf_source *read_files(request *r, rf_error *error)
{
    rf_error_set(error, RF_ERR_UNSUPPORTED,
                 "%s: this build does not read Parquet; install libduckdb and configure with --with-duckdb, or read it "
                 "from Python with pyarrow installed",
                 r->data.list.files[0].name);
    return NULL;
}

#endif

static rf_source *open_parquet(request *r, rf_error *error)
{
    return check_kind(r->data.contents, error) == RF_OK ? read_files(r, error) : NULL;
}

static const char *const endings[] = {".parquet", ".parq", ".pq", ".arrow", ".arrows", ".feather", NULL};

const format rfi_format_parquet = {.name = "parquet",
                                   .endings = endings,
                                   .options = options,
                                   .stages = rfi_arrow_stages,
                                   .has_map_mode = true,
                                   .iterates_by_default = true,
                                   .recognise = recognise,
                                   .resembles = is_arrow_stream,
                                   .open = open_parquet};
