/* Having a table reader parse a footer, and keeping footers within a bound. */
#include "footer.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/number.h"
#include "parquet_footer.h"

#define MAX_FOOTER_BYTES (1024 * MIB)
#define MOST_KEPT_BYTES (128 * MIB)

/* Arrow begins by reading so much of the end of a Parquet file. */
#define FIRST_TAIL_BYTES (64 * KIB)
#define FIRST_IPC_BYTES (4 * KIB)

enum { MAGIC_SIZE = 4, PARQUET_TAIL_SIZE = 8 };

static _Atomic uint64_t kept_bytes;

/* Arrow finds these faults too, but does not tell their usual cause. */
static rf_status check_parquet_tail(handle *h, uint64_t *stored_size, rf_error *error)
{
    const file *f = h->file;
    struct {
        uint32_t size;
        char magic[MAGIC_SIZE];
    } tail = {0};

    if (f->size >= MAGIC_SIZE + PARQUET_TAIL_SIZE)
        RETURN_ON_ERROR(rfi_handle_read(h, f->size - PARQUET_TAIL_SIZE, &tail, PARQUET_TAIL_SIZE, error));
    if (memcmp(tail.magic, "PARE", MAGIC_SIZE) == 0)
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "%s: the file is encrypted; write it again without", f->name);

    *stored_size = le32toh(tail.size);

    const uint64_t size = *stored_size + PARQUET_TAIL_SIZE;
    if (memcmp(tail.magic, "PAR1", MAGIC_SIZE) != 0 || size > min_u64(f->size - MAGIC_SIZE, MAX_FOOTER_BYTES))
        return rf_error_set(error, RF_ERR_FORMAT,
                            "%s: the file does not end in a Parquet footer of up to 1 GiB; was the download cut short?",
                            f->name);
    return RF_OK;
}

static uint64_t stored_begin(const file *f, uint64_t stored_size)
{
    return f->size - PARQUET_TAIL_SIZE - stored_size;
}

static rf_status walk_parquet(handle *h, uint64_t stored_size, parquet_findings findings, rf_error *error)
{
    void *stored = malloc(stored_size + 1);

    if (!stored)
        return rfi_error_no_memory(error);

    rf_status status = rfi_handle_read(h, stored_begin(h->file, stored_size), stored, stored_size, error);
    if (status == RF_OK && !rfi_parquet_footer_walk(stored, stored_size, findings))
        status = rfi_error_no_memory(error);
    free(stored);
    return status;
}

/* ---- Hints ---- */

bool rfi_footer_hint(const file *f, bool is_ipc)
{
    const uint64_t tail = min_u64(is_ipc ? FIRST_IPC_BYTES : FIRST_TAIL_BYTES, f->size);
    range_list ends = {0};

    if (is_ipc)
        rfi_range_list_add(&ends, f, 0, FIRST_IPC_BYTES);
    rfi_range_list_add(&ends, f, f->size - tail, f->size);

    const bool was_missing = rfi_range_list_prefetch(&ends) > 0;
    rfi_range_list_free(&ends);
    return was_missing;
}

static bool peek_through(handle *h, footer *found)
{
    const file *f = h->file;
    uint64_t size = 0;
    rf_error ignored;

    if (rfi_footer_hint(f, false) || check_parquet_tail(h, &size, &ignored) != RF_OK)
        return false;
    if (size > rfi_read_ahead_budget(f) || rfi_read_ahead_range(f, stored_begin(f, size), f->size))
        return false;
    return walk_parquet(h, size, (parquet_findings){.map = &found->map, .names = &found->names}, &ignored) == RF_OK;
}

footer *rfi_footer_peek(const file *f)
{
    footer *found = calloc(1, sizeof *found);
    handle h = handle_of(f);

    h.sparse = true;
    if (found && !peek_through(&h, found)) {
        rfi_footer_free(found);
        found = NULL;
    }
    rfi_handle_close(&h);
    return found;
}

/* ---- Parsing ---- */

rf_status rfi_footer_start(footer_parser *parser, file_access *access, rf_error *error)
{
    footer *f = calloc(1, sizeof *f);

    *parser = (footer_parser){.access = access, .footer = f};
    if (!f)
        return rfi_error_no_memory(error);
    parser->scan = (ipc_scan){.handle = &access->handle,
                              .is_mapped = access->mapping.data != NULL,
                              .index = &f->ipc,
                              .map = &f->map,
                              .marks = &f->marks};
    if (access->handle.file->remote)
        rfi_footer_hint(access->handle.file, access->lent.is_ipc);
    return RF_OK;
}

rf_status rfi_footer_step(footer_parser *parser, rf_error *error)
{
    handle *h = &parser->access->handle;

    if (parser->access->lent.is_ipc)
        return rfi_ipc_scan_step(&parser->scan, error);
    RETURN_ON_ERROR(check_parquet_tail(h, &parser->stored_size, error));

    const uint64_t begin = stored_begin(h->file, parser->stored_size);
    if (h->file->remote)
        rfi_read_ahead_range(h->file, begin, begin + min_u64(parser->stored_size, rfi_read_ahead_budget(h->file)));
    return RF_END;
}

static rf_status take_parquet_groups(footer *f, const table_description *description, rf_error *error)
{
    f->group_count = description->group_count;
    f->starts = calloc(f->group_count + 1, sizeof *f->starts);
    if (!f->starts)
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < f->group_count; i++) {
        if (description->groups[i] > INT64_MAX - f->starts[i])
            return rf_error_set(error, RF_ERR_FORMAT,
                                "the footer is damaged: its row groups have impossible numbers of rows");
        f->starts[i + 1] = f->starts[i] + description->groups[i];
    }
    return RF_OK;
}

static rf_status take_ipc_groups(footer *f, rf_error *error)
{
    const size_t batches = chunk_map_groups(&f->map);

    f->group_count = f->ipc.is_stream ? 1 : batches;
    f->starts = calloc(f->group_count + 1, sizeof *f->starts);
    if (!f->starts)
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < f->group_count; i++)
        f->starts[i] = chunk_map_first_row(&f->map, i);
    f->starts[f->group_count] = chunk_map_first_row(&f->map, batches);
    return RF_OK;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the schema
static size_t count_leaves(const struct ArrowSchema *schema)
{
    size_t count = schema->n_children == 0;

    for (int64_t i = 0; i < schema->n_children; i++)
        count += count_leaves(schema->children[i]);
    return count;
}

static rf_status take_description(footer_parser *parser, const table_description *description, rf_error *error)
{
    const struct ArrowSchema *schema = &description->schema;
    file_access *access = parser->access;
    footer *f = parser->footer;

    for (int64_t i = 0; i < schema->n_children; i++) {
        const char *given = schema->children[i]->name, *name = given ? given : "";

        if (!rfi_bytes_append(&f->names, name, strlen(name) + 1))
            return rfi_error_no_memory(error);
    }
    if (access->lent.is_ipc) {
        if (f->marks.size != count_leaves(schema))
            rfi_bytes_free(&f->marks);
        return take_ipc_groups(f, error);
    }
    RETURN_ON_ERROR(rfi_file_access_explain(access, take_parquet_groups(f, description, error), error));

    const parquet_findings findings = {.map = &f->map, .schema = schema, .marks = &f->marks};
    return walk_parquet(&access->handle, parser->stored_size, findings, error);
}

static rf_status ask_reader(footer *f, const file_access *access, table_description *description, rf_error *error)
{
    RETURN_ON_ERROR(f->reader->open_footer(&access->lent, &f->parsed, error));
    return f->reader->describe(f->parsed, description, error);
}

rf_status rfi_footer_finish(footer_parser *parser, const table_reader *reader, footer **parsed,
                            struct ArrowSchema *schema, rf_error *error)
{
    file_access *access = parser->access;
    footer *f = parser->footer;
    table_description description = {0};

    f->reader = reader;
    RETURN_ON_ERROR(rfi_file_access_choose(access, &f->ipc, NULL, error));
    RETURN_ON_ERROR(rfi_file_access_explain(access, ask_reader(f, access, &description, error), error));

    const rf_status status = take_description(parser, &description, error);
    if (status != RF_OK) {
        description.schema.release(&description.schema);
        return status;
    }
    f->memory = description.memory + f->names.size + f->marks.size + f->group_count * sizeof *f->starts +
                chunk_map_memory(&f->map) + rfi_ipc_index_memory(&f->ipc);
    *schema = description.schema;
    *parsed = f;
    parser->footer = NULL;
    return RF_OK;
}

void rfi_footer_parser_free(footer_parser *parser)
{
    rfi_ipc_scan_free(&parser->scan);
    rfi_footer_free(parser->footer);
    *parser = (footer_parser){0};
}

static rf_status parse_through(footer_parser *parser, const table_reader *reader, footer **parsed, rf_error *error)
{
    struct ArrowSchema schema;
    rf_status status = RF_OK;

    while (status == RF_OK)
        status = rfi_footer_step(parser, error);
    if (status != RF_END)
        return status;
    RETURN_ON_ERROR(rfi_footer_finish(parser, reader, parsed, &schema, error));
    schema.release(&schema);
    return RF_OK;
}

rf_status rfi_footer_parse(const table_reader *reader, file_access *access, footer **parsed, rf_error *error)
{
    footer_parser parser;
    rf_status status = rfi_footer_start(&parser, access, error);

    if (status == RF_OK)
        status = parse_through(&parser, reader, parsed, error);
    rfi_footer_parser_free(&parser);
    return status;
}

void rfi_footer_free(footer *f)
{
    if (!f)
        return;
    if (f->parsed)
        f->reader->close_footer(f->parsed);
    free(f->starts);
    rfi_bytes_free(&f->names);
    rfi_bytes_free(&f->marks);
    chunk_map_free(&f->map);
    rfi_ipc_index_free(&f->ipc);
    free(f);
}

/* ---- Keeping them ---- */

rf_status rfi_footer_cache_init(footer_cache *cache, size_t files, rf_error *error)
{
    cache->slots = calloc(files, sizeof *cache->slots);
    if (!cache->slots)
        return rfi_error_no_memory(error);
    cache->count = files;
    return RF_OK;
}

/* None makes way for another: files are read in a cycle, in which the least recently used is the next to be wanted. */
bool rfi_footer_cache_keep(const footer_cache *cache, size_t file_number, footer *f)
{
    footer *none = NULL;

    if (kept_bytes + f->memory > MOST_KEPT_BYTES ||
        !atomic_compare_exchange_strong(&cache->slots[file_number], &none, f))
        return false;
    kept_bytes += f->memory;
    return true;
}

void rfi_footer_cache_free(footer_cache *cache)
{
    for (size_t i = 0; i < cache->count; i++) {
        footer *f = cache->slots[i];

        if (f)
            kept_bytes -= f->memory;
        rfi_footer_free(f);
    }
    free(cache->slots);
    *cache = (footer_cache){0};
}
