/* Parquet and Arrow IPC: finds Apache Arrow's reader, which gives each part as an Arrow stream. */
#include "base/error.h"
#include "infer.h"
#include "plugin.h"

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

static rf_status check_kind(const content *c, bool *is_ipc, rf_error *error)
{
    unsigned char head[8];
    size_t size;

    RETURN_ON_ERROR(rfi_content_peek(c, head, sizeof head, &size, error));
    *is_ipc = is_arrow_file(head, size) || is_arrow_stream(head, size);
    if (!c->codec && !c->file->pipe)
        return RF_OK;

    const char *way_out = c->codec ? "decompress it" : "save it to a file";
    if (*is_ipc)
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "%s: Arrow IPC is mapped into memory; %s first", c->file->name,
                            way_out);
    return rf_error_set(error, RF_ERR_UNSUPPORTED, "%s: Parquet is read from its end; %s first", c->file->name,
                        way_out);
}

static rf_status check_kinds(const dataset *d, const open_request *r, bool *is_ipc, rf_error *error)
{
    RETURN_ON_ERROR(check_kind(d->contents, is_ipc, error));
    for (size_t i = 1; i < files_to_infer_from(d, r); i++) {
        bool other;

        dataset_look_ahead(d, i - 1, LOOK_AHEAD_PAGE, 0);
        RETURN_ON_ERROR(check_kind(&d->contents[i], &other, error));
        if (other != *is_ipc)
            return rf_error_set(error, RF_ERR_FORMAT,
                                "%s is Arrow IPC but %s is not; one source reads files of one format",
                                d->list.files[other ? i : 0].name, d->list.files[other ? 0 : i].name);
    }
    return RF_OK;
}

static rf_status find_reader(arrow_source *arrow, const open_request *r, rf_error *error)
{
    table_loan *loan = rfi_table_loan;
    const rf_status status = (loan ? loan->load : rfi_arrow_plugin_load)(&arrow->reader, error);

    if (status != RF_OK)
        rfi_error_prefix(error, "%s", arrow->base.data.list.files[0].name);
    else if (loan && r->iterable)
        loan->in_workers = true;
    return status;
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

    RETURN_ON_ERROR(check_kinds(&source->data, r, &arrow->is_ipc, error));
    RETURN_ON_ERROR(find_reader(arrow, r, error));
    RETURN_ON_ERROR(rfi_parquet_infer((arrow_file_source *)source, r, error));
    arrow->spec.seekable = true;
    arrow->reads_sparsely = !arrow->is_ipc && arrow->plan.needed_count < arrow->plan.root.child_count;
    if (r->remote || arrow->reads_sparsely)
        source->foresee_part = rfi_file_stream_foresee;

    /* On a disk, Arrow IPC is mapped rather than decoded, so by default it has no bound. */
    arrow->max_map_bytes = option_count(r->options, bound);
    if (arrow->is_ipc && !r->remote && !option_value(r->options, bound))
        arrow->max_map_bytes = RF_UNLIMITED;
    if (!r->iterable)
        count_files(source, r);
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
                                   .type = &rfi_arrow_file_source_type,
                                   .prepare = prepare};
