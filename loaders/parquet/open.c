/* Parquet, and Arrow IPC where a reader is lent: chooses the reader, which gives each part as an Arrow stream. */
#include <stdlib.h>

#include "base/error.h"
#include "duck.h"
#include "infer.h"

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

/* Text may begin with any of these letters. */
static bool recognise(const unsigned char *head, size_t size)
{
    return (begins_with(head, size, "PAR1") || begins_with(head, size, "PARE") || is_arrow_file(head, size)) &&
           memchr(head, 0, size);
}

static rf_status refuse_ipc(const file *f, rf_error *error)
{
    return rf_error_set(error, RF_ERR_UNSUPPORTED,
                        "%s: the file is Arrow IPC (Feather), which needs an Arrow library; read it from Python with "
                        "pyarrow installed (ringfeed.open(), if it is no pipe and not compressed as a whole), give its "
                        "stream to rf_source_from_arrow(), or write it as Parquet",
                        f->name);
}

static rf_status check_kind(const content *c, bool *is_ipc, rf_error *error)
{
    unsigned char head[8];
    size_t size;
    const rf_status status = rfi_content_peek(c, head, sizeof head, &size, error);

    *is_ipc = status == RF_OK && (is_arrow_file(head, size) || is_arrow_stream(head, size));
    if (status != RF_OK || !(c->codec || c->file->pipe))
        return status;
    if (*is_ipc)
        return refuse_ipc(c->file, error);
    return rf_error_set(error, RF_ERR_UNSUPPORTED, "%s: Parquet is read from its end; %s first", c->file->name,
                        c->codec ? "decompress it" : "save it to a file");
}

static rf_status check_kinds(const open_request *r, bool *is_ipc, rf_error *error)
{
    const dataset *d = &r->data;
    rf_status status = check_kind(d->contents, is_ipc, error);

    for (size_t i = 1; status == RF_OK && i < files_to_infer_from(r); i++) {
        bool other;

        if ((status = check_kind(&d->contents[i], &other, error)) == RF_OK && other != *is_ipc)
            return rf_error_set(error, RF_ERR_FORMAT,
                                "%s is Arrow IPC but %s is not; one source reads files of one format",
                                d->list.files[other ? i : 0].name, d->list.files[other ? 0 : i].name);
    }
    return status;
}

/*
 * A lent reader takes what DuckDB cannot. It also takes columns of plain numbers, which it decodes faster and which
 * come out the same. So whether one is lent changes nothing in a source that opens without.
 */
static rf_status choose_reader(arrow_source *arrow, inference *s, rf_error *error)
{
    const table_reader *lent = rfi_table_loan ? rfi_table_loan->load() : NULL;
    rf_status status;

    s->reader = lent;
    if (s->is_ipc)
        return lent ? rfi_parquet_infer(arrow, s, error) : refuse_ipc(s->r->data.list.files, error);
    if (lent) {
        const inference trial = {.r = s->r, .reader = lent, .only_as_duck = true};

        if ((status = rfi_parquet_infer(arrow, &trial, error)) == RF_OK || status == RF_ERR_SOURCE)
            return status;
    }
    s->reader = &rfi_duck;
    if ((status = rfi_parquet_infer(arrow, s, error)) != RF_ERR_UNSUPPORTED || !lent)
        return status;
    s->reader = lent;
    return rfi_parquet_infer(arrow, s, error);
}

typedef struct {
    dataset data;
    const table_reader *reader;
} parquet_source;

typedef struct {
    const table_reader *reader;
    void *context; /* opened by the first part */
} parquet_worker;

static rf_status open_worker(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    parquet_worker *w = calloc(1, sizeof *w);

    (void)worker;
    if (!w)
        return rfi_error_no_memory(error);
    w->reader = ((parquet_source *)context)->reader;
    *state = w;
    return RF_OK;
}

static void close_worker(void *state)
{
    parquet_worker *w = state;

    if (w->context)
        w->reader->close(w->context);
    free(w);
}

static rf_status read_file(void *state, const table_slice *slice, struct ArrowArrayStream *stream, rf_error *error)
{
    parquet_worker *w = state;
    const rf_status status = w->context || !w->reader->open ? RF_OK : w->reader->open(&w->context, error);

    return status == RF_OK ? w->reader->read(w->context, slice, stream, error) : status;
}

static void destroy(void *context)
{
    rfi_dataset_free(&((parquet_source *)context)->data);
    free(context);
}

static void count_files(const arrow_source *arrow, const open_request *r)
{
    for (const file_part *p = arrow->parts, *end = p + arrow->spec.parts; p < end; p++)
        if (p + 1 == end || p[1].content != p->content)
            rfi_request_count(r, (size_t)(p->content - r->data.contents), p->end);
}

/* Takes a source that has its schema, even if it fails. */
static rf_source *publish(arrow_source *arrow, open_request *r, const inference *s, rf_error *error)
{
    parquet_source *source = malloc(sizeof *source);
    const option *bound = &options[MAX_MAP_BYTES];

    if (!source) {
        rfi_arrow_source_free(arrow);
        rfi_error_no_memory(error);
        return NULL;
    }
    if (!r->iterable)
        count_files(arrow, r);
    else if (s->reader != &rfi_duck)
        rfi_table_loan->in_workers = true;
    *source = (parquet_source){.data = request_take_data(r), .reader = s->reader};

    /* Arrow IPC is mapped rather than decoded, so by default it has no bound. */
    arrow->max_map_bytes =
        s->is_ipc && !option_value(r->options, bound) ? RF_UNLIMITED : option_count(r->options, bound);
    arrow->mapped = s->is_ipc ? &source->data : NULL;
    arrow->read_file = read_file;
    arrow->spec = (rf_arrow_spec){.context = source,
                                  .parts = arrow->spec.parts,
                                  .replayable = true,
                                  .seekable = arrow->spec.seekable,
                                  .worker_open = open_worker,
                                  .worker_close = close_worker,
                                  .destroy = destroy,
                                  .fingerprint = source->data.fingerprint};

    rf_source *published = rfi_arrow_publish(arrow, r, error);
    if (!published)
        destroy(source);
    return published;
}

static rf_source *open_parquet(open_request *r, rf_error *error)
{
    arrow_source *arrow = calloc(1, sizeof *arrow);
    inference s = {.r = r};
    rf_error reason;

    if (!arrow) {
        rfi_error_no_memory(error);
        return NULL;
    }
    if (check_kinds(r, &s.is_ipc, &reason) == RF_OK && choose_reader(arrow, &s, &reason) == RF_OK)
        return publish(arrow, r, &s, error);
    rfi_arrow_source_free(arrow);
    rfi_error_copy(error, &reason);
    return NULL;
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
