/* Parquet, and Arrow IPC where a reader is lent: chooses the reader, which gives each part as an Arrow stream. */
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

    RETURN_ON_ERROR(rfi_content_peek(c, head, sizeof head, &size, error));
    *is_ipc = is_arrow_file(head, size) || is_arrow_stream(head, size);
    if (!c->codec && !c->file->pipe)
        return RF_OK;
    if (*is_ipc)
        return refuse_ipc(c->file, error);
    return rf_error_set(error, RF_ERR_UNSUPPORTED, "%s: Parquet is read from its end; %s first", c->file->name,
                        c->codec ? "decompress it" : "save it to a file");
}

static rf_status check_kinds(inference *s, rf_error *error)
{
    const dataset *d = s->data;

    RETURN_ON_ERROR(check_kind(d->contents, &s->is_ipc, error));
    for (size_t i = 1; i < files_to_infer_from(s); i++) {
        bool other;

        RETURN_ON_ERROR(check_kind(&d->contents[i], &other, error));
        if (other != s->is_ipc)
            return rf_error_set(error, RF_ERR_FORMAT,
                                "%s is Arrow IPC but %s is not; one source reads files of one format",
                                d->list.files[other ? i : 0].name, d->list.files[other ? 0 : i].name);
    }
    return RF_OK;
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
        return lent ? rfi_parquet_infer(arrow, s, error) : refuse_ipc(s->data->list.files, error);
    if (lent) {
        const inference trial = {.r = s->r, .data = s->data, .reader = lent, .only_as_duck = true};

        if ((status = rfi_parquet_infer(arrow, &trial, error)) == RF_OK || status == RF_ERR_SOURCE)
            return status;
    }
    s->reader = &rfi_duck;
    if ((status = rfi_parquet_infer(arrow, s, error)) != RF_ERR_UNSUPPORTED || !lent)
        return status;
    s->reader = lent;
    return rfi_parquet_infer(arrow, s, error);
}

static void count_files(const driver_source *source, const open_request *r)
{
    for (const file_part *p = source->parts.at, *end = p + source->parts.count; p < end; p++)
        if (p + 1 == end || p[1].content != p->content)
            rfi_request_count(r, file_number(source, p->content), p->end);
}

static rf_status prepare(driver_source *source, open_request *r, rf_error *error)
{
    arrow_source *arrow = (arrow_source *)source;
    const option *bound = &options[MAX_MAP_BYTES];
    inference s = {.r = r, .data = &source->data};

    RETURN_ON_ERROR(check_kinds(&s, error));
    RETURN_ON_ERROR(choose_reader(arrow, &s, error));
    arrow->reader = s.reader;
    arrow->mapped = s.is_ipc;

    /* Arrow IPC is mapped rather than decoded, so by default it has no bound. */
    arrow->max_map_bytes = option_count(r->options, bound);
    if (s.is_ipc && !option_value(r->options, bound))
        arrow->max_map_bytes = RF_UNLIMITED;
    if (!r->iterable)
        count_files(source, r);
    else if (s.reader != &rfi_duck)
        rfi_table_loan->in_workers = true;
    return rfi_arrow_finish(arrow, r, error);
}

static const char *const endings[] = {".parquet", ".parq", ".pq", ".arrow", ".arrows", ".feather", NULL};

const format rfi_format_parquet = {.name = "parquet",
                                   .endings = endings,
                                   .options = options,
                                   .stages = rfi_arrow_stages,
                                   .iterates_by_default = true,
                                   .recognise = recognise,
                                   .resembles = is_arrow_stream,
                                   .type = &rfi_arrow_source_type,
                                   .prepare = prepare};
