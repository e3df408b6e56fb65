/*
 * Documents that are told by a token that ends or begins each. Iterating finds them as it reads, and a document belongs
 * to the part in which it begins. Map mode keeps an index of where each ends.
 */
#include <endian.h>
#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "tokens.h"

#define CHUNK (64 * KIB)
#define OVERRUN (2 * KIB) /* what is read past the range at first, in the hope of finishing its last document */
enum { INDEX_VERSION = 1 };

/* Places count tokens from the start of the array. */
typedef struct {
    const array_files *files;
    const array_region *region;
    size_t width; /* of a token */
    unsigned char mark[sizeof(uint64_t)];
    extent_reader in;
    bytes buffer;
    uint64_t buffer_begin;
    bool ended;
    uint64_t at, end; /* where the next document begins, and where the part ends */
    bool aligned;     /* otherwise `at` is only where the part begins */
} scanner;

typedef struct {
    driver_reader base;
    scanner scanner;
} marked_reader;

static scanner scanner_of(const array_files *files, const array_region *region, record_place start, uint64_t end)
{
    const array_member *member = region->layout.members;
    const bool big_endian = member->swapped != (BYTE_ORDER == BIG_ENDIAN);
    scanner s = {.files = files,
                 .region = region,
                 .width = member->size,
                 .in = extent_reader_of(&region->extent),
                 .at = start.offset,
                 .end = end,
                 .aligned = !start.inside};

    for (size_t i = 0; i < s.width; i++)
        s.mark[big_endian ? s.width - 1 - i : i] = (unsigned char)(files->mark.id >> 8 * i);
    return s;
}

static void close_scanner(scanner *s)
{
    rfi_extent_close(&s->in);
    rfi_bytes_free(&s->buffer);
}

static uint64_t buffer_end(const scanner *s)
{
    return s->buffer_begin + s->buffer.size / s->width;
}

/* Reads more, and drops what lies before `keep`. */
static rf_status read_more(scanner *s, uint64_t keep, rf_error *error)
{
    const array_region *region = s->region;
    const size_t kept = (buffer_end(s) - min_u64(keep, buffer_end(s))) * s->width;
    const uint64_t offset = keep * s->width + kept;
    const uint64_t in_range = min_u64(s->end - min_u64(offset / s->width, s->end), CHUNK) * s->width;
    const size_t useful = min_u64(max_u64(in_range + OVERRUN, kept), CHUNK);
    const size_t wanted = min_u64(useful, region->size - min_u64(offset, region->size));
    const rf_status status = rfi_extent_fill(&s->in, &s->buffer, region->begin + keep * s->width, kept + wanted, error);

    s->buffer_begin = keep;
    s->ended = status == RF_END || (status == RF_OK && offset + wanted >= region->size);
    return s->ended ? rfi_region_finish(region, &s->in, error) : status;
}

/* The first mark in the buffer from `from` on, or else its end. */
static uint64_t find_mark(const scanner *s, uint64_t from)
{
    const unsigned char *tokens = s->buffer.data + (from - s->buffer_begin) * s->width;

    return from + rfi_tokens_find(tokens, buffer_end(s) - from, s->width, s->mark);
}

/*
 * Finds where the next document after `after` begins, or the data ends; it may give up at any place past `bound`. With
 * `keeping`, the tokens from `after` on stay in the buffer.
 */
static rf_status find_boundary(scanner *s, uint64_t after, uint64_t bound, bool keeping, uint64_t *boundary,
                               rf_error *error)
{
    const bool ends = s->files->mark.ends;

    for (uint64_t from = after + !ends;;) {
        if (from < buffer_end(s) && (from = find_mark(s, from)) < buffer_end(s)) {
            *boundary = from + ends;
            return RF_OK;
        }
        if (s->ended || from > bound) {
            *boundary = s->ended ? buffer_end(s) : from;
            return RF_OK;
        }
        RETURN_ON_ERROR(read_more(s, keeping ? after : from, error));
    }
}

/* Finds the next document, which then lies in the buffer from `*begin` up to `at`. */
static rf_status scan(scanner *s, uint64_t *begin, rf_error *error)
{
    const mark_rule *mark = &s->files->mark;
    const uint64_t longest = mark->most_bytes / s->width;

    if (!s->aligned)
        RETURN_ON_ERROR(find_boundary(s, s->at - 1, s->end, false, &s->at, error));
    s->aligned = true;
    *begin = s->at;
    if (s->at >= s->end && s->end != region_rows(s->region))
        return RF_END;
    RETURN_ON_ERROR(find_boundary(s, *begin, *begin + longest, true, &s->at, error));
    if (s->at <= *begin)
        return RF_END;
    if (s->at - *begin <= longest)
        return RF_OK;
    return rf_error_set(error, RF_ERR_FORMAT,
                        "%s: the document at token %" PRIu64 " has more than %" PRIu64 " tokens; is %" PRIu64
                        " the right `%s`? If so, raise `max_record_bytes`",
                        s->region->extent.name, *begin, longest, mark->id, mark->ends ? "eos" : "bos");
}

static scanner *scanner_in(driver_reader *reader)
{
    return &((marked_reader *)reader)->scanner;
}

static rf_status start(driver_reader *reader, rf_error *error)
{
    const driver_source *source = reader->worker->source;
    const array_region *region = rfi_array_piece_of(source, reader->part)->regions;
    scanner *s = scanner_in(reader);

    *s = scanner_of((const array_files *)source, region, reader->place, reader->end);
    s->in.in.handle.sparse = reader_is_sparse(reader);
    if (s->at > min_u64(region_rows(region), INT64_MAX / s->width))
        return rf_error_set(error, RF_ERR_STATE, "%s: the saved place is past the last token", region->extent.name);
    return RF_OK;
}

static void stop(driver_reader *reader)
{
    close_scanner(scanner_in(reader));
}

static rf_status next(driver_reader *reader, rf_sample *sample, rf_error *error)
{
    scanner *s = scanner_in(reader);
    const array_member *member = s->region->layout.members;
    const row_layout layout = {.dtype = member->dtype, .swapped = member->swapped, .run = s->width};
    uint64_t begin;

    RETURN_ON_ERROR(scan(s, &begin, error));

    const unsigned char *tokens = s->buffer.data + (begin - s->buffer_begin) * s->width;
    const rf_status status =
        rfi_array_write_run(&s->files->set, &layout, tokens, (s->at - begin) * s->width, sample, 0, error);
    if (status == RF_ERR_SAMPLE)
        rfi_error_prefix(error, "%s: the document at token %" PRIu64, s->region->extent.name, begin);
    return status;
}

static record_place where(const driver_reader *reader)
{
    const scanner *s = &((const marked_reader *)reader)->scanner;

    return (record_place){.offset = s->at, .inside = !s->aligned};
}

static rf_status pass(driver_reader *reader, rf_error *error)
{
    uint64_t begin;

    return scan(scanner_in(reader), &begin, error);
}

/* A reader looks at the token before its first, and beyond its last for the end of a document. */
static void add_slice_ranges(const driver_reader *reader, range_list *ranges)
{
    const array_region *region = rfi_array_piece_of(reader->worker->source, reader->part)->regions;
    const uint64_t width = region->layout.item_size;
    const uint64_t begin = (max_u64(reader->place.offset, 1) - 1) * width;

    rfi_region_add_streamed(region, begin, reader->end * width + 2 * OVERRUN, ranges);
}

static const record_ops scanning = {.reader_size = sizeof(marked_reader),
                                    .cursor_v1 = CURSOR_V1_ARRAY,
                                    .start = start,
                                    .stop = stop,
                                    .next = next,
                                    .where = where,
                                    .pass = pass,
                                    .add_slice_ranges = add_slice_ranges,
                                    .can_slice = rfi_array_can_slice};

static rf_status append_ends(scanner *s, index_writer *w, rf_error *error)
{
    for (uint64_t begin;;) {
        RETURN_ON_ERROR(scan(s, &begin, error));
        RETURN_ON_ERROR(rfi_index_append(w, &(uint64_t){s->at * s->width}, error));
    }
}

/* Each entry is where a document ends, in bytes. */
static rf_status build_index(void *context, const content *c, index_writer *w, rf_error *error)
{
    const array_files *files = context;
    const array_piece *piece = files->set.pieces + (size_t)(c - files->data->contents) / files_per_piece(files);

    if (c != piece->regions->extent.content)
        return RF_OK;

    scanner s = scanner_of(files, piece->regions, (record_place){0}, region_rows(piece->regions));
    const rf_status status = append_ends(&s, w, error);
    close_scanner(&s);
    return status == RF_END ? RF_OK : status;
}

static bool locate(const void *index, uint64_t row, size_t element_size, uint64_t *begin, uint64_t *size)
{
    const uint64_t *ends = index;

    (void)element_size;
    *begin = row > 0 ? ends[row - 1] : 0;
    *size = ends[row] - *begin;
    return true;
}

static rf_status index_documents(array_files *files, const open_request *r, uint64_t cut, rf_error *error)
{
    const index_recipe recipe = {.kind = "tokens",
                                 .version = INDEX_VERSION,
                                 .options = hash_pair(hash_pair(cut, files->set.fields->dtype), files->mark.most_bytes),
                                 .entry_size = sizeof(uint64_t),
                                 .build = build_index};
    const offset_index *index = &files->set.base.index;

    RETURN_ON_ERROR(rfi_array_files_reach(files, r, false, error));
    RETURN_ON_ERROR(rfi_driver_index(&files->set.base, r, recipe, error));
    for (size_t i = 0; i < files->set.piece_count; i++) {
        array_piece *piece = &files->set.pieces[i];
        const uint64_t *starts = index->starts + i * files_per_piece(files);

        piece->rows = starts[1] - starts[0];
        piece->views->locate = locate;
        piece->views->index = (const uint64_t *)index->entries + starts[0];
    }
    return RF_OK;
}

rf_status rfi_tokens_as_marked(array_files *files, const open_request *r, rf_error *error)
{
    const int which = rfi_tokens_mark_option(r);

    files->mark = (mark_rule){.id = option_count(r->options, &rfi_token_options[which]),
                              .ends = which == EOS,
                              .most_bytes = option_count(r->options, &rfi_token_options[MAX_RECORD_BYTES])};

    const uint64_t cut = hash_pair((uint64_t)which, files->mark.id);
    if (!r->iterable) {
        RETURN_ON_ERROR(index_documents(files, r, cut, error));
        return rfi_array_files_finish(files, r, cut, error);
    }

    /* The parts are cut as if each token were a row. */
    for (array_piece *piece = files->set.pieces; piece < files->set.pieces + files->set.piece_count; piece++) {
        piece->rows = region_rows(piece->regions);
        piece->streamed = true;
    }
    files->set.base.ops = &scanning;
    return rfi_array_files_finish(files, r, cut, error);
}
