/*
 * Documents that are told by a token that ends or begins each. Iterating finds them as it reads, and a document belongs
 * to the part in which it begins. Map mode keeps an index of where each ends.
 */
#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "tokens.h"

#define CHUNK (64 * KIB)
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
    array_cursor cursor;
} scanner;

static scanner scanner_of(const array_files *files, const array_region *region, uint64_t begin, uint64_t end)
{
    const array_member *member = region->layout.members;
    const bool big_endian = member->swapped != (BYTE_ORDER == BIG_ENDIAN);
    scanner s = {.files = files,
                 .region = region,
                 .width = member->size,
                 .in = extent_reader_of(&region->extent),
                 .at = begin,
                 .end = end,
                 .aligned = begin == 0};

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
    const size_t wanted = min_u64(CHUNK, region->size - min_u64(offset, region->size));
    bytes *b = &s->buffer;
    size_t got = 0;

    if (!rfi_bytes_reserve(b, kept + CHUNK))
        return rfi_error_no_memory(error);
    if (kept < b->size)
        memmove(b->data, b->data + b->size - kept, kept);

    rf_status status = rfi_extent_skip_to(&s->in, region->begin + offset, error);
    if (status == RF_OK)
        status = rfi_extent_read(&s->in, b->data + kept, wanted, &got, error);
    b->size = kept + got;
    s->buffer_begin = keep;
    s->ended = status == RF_END || (status == RF_OK && offset + got >= region->size);
    return s->ended ? rfi_region_finish(region, &s->in, error) : status;
}

static inline uint64_t find_of_width(const scanner *s, size_t width, uint64_t from)
{
    const unsigned char *token = s->buffer.data + (from - s->buffer_begin) * width;

    for (const uint64_t end = buffer_end(s); from < end && memcmp(token, s->mark, width) != 0; token += width)
        from++;
    return from;
}

/* The first mark in the buffer from `from` on, or else its end. A constant width makes the comparison one move. */
static uint64_t find_mark(const scanner *s, uint64_t from)
{
    return s->width == 2   ? find_of_width(s, 2, from)
           : s->width == 4 ? find_of_width(s, 4, from)
                           : find_of_width(s, s->width, from);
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

        const rf_status status = read_more(s, keeping ? after : from, error);
        if (status != RF_OK)
            return status;
    }
}

/* Finds the next document, which then lies in the buffer from `*begin` up to `at`. */
static rf_status scan(scanner *s, uint64_t *begin, rf_error *error)
{
    const mark_rule *mark = &s->files->mark;
    const uint64_t longest = mark->most_bytes / s->width;
    rf_status status = s->aligned ? RF_OK : find_boundary(s, s->at - 1, s->end, false, &s->at, error);

    s->aligned = true;
    *begin = s->at;
    if (status != RF_OK)
        return status;
    if (s->at >= s->end && s->end != region_rows(s->region))
        return RF_END;
    if ((status = find_boundary(s, *begin, *begin + longest, true, &s->at, error)) != RF_OK)
        return status;
    if (s->at <= *begin)
        return RF_END;
    if (s->at - *begin <= longest)
        return RF_OK;
    return rf_error_set(error, RF_ERR_FORMAT,
                        "%s: the document at token %" PRIu64 " has more than %" PRIu64 " tokens; is %" PRIu64
                        " the right `%s`? If so, raise `max_record_bytes`",
                        s->region->extent.name, *begin, longest, mark->id, mark->ends ? "eos" : "bos");
}

static rf_status open_part(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    const array_files *files = context;
    const array_piece *piece;
    const file_part part = rfi_array_part(&files->set, shard->part, &piece);
    scanner *s = malloc(sizeof *s);

    if (!s)
        return rfi_error_no_memory(error);
    *s = scanner_of(files, piece->regions, part.begin, part.end);
    *iterator = s;
    return RF_OK;
}

static void close_part(void *iterator)
{
    close_scanner(iterator);
    free(iterator);
}

static rf_status next(void *iterator, rf_sample *sample)
{
    scanner *s = iterator;
    const array_member *member = s->region->layout.members;
    const row_layout layout = {.dtype = member->dtype, .swapped = member->swapped, .run = s->width};
    uint64_t begin;
    rf_error error;
    rf_status status = scan(s, &begin, &error);

    if (status != RF_OK)
        return status == RF_END ? RF_END : rf_sample_fail(sample, status, "%s", error.message);
    status = rfi_array_write_run(&s->files->set, &layout, s->buffer.data + (begin - s->buffer_begin) * s->width,
                                 (s->at - begin) * s->width, sample, 0, &error);
    if (status != RF_ERR_SAMPLE)
        return status;
    return rf_sample_fail(sample, status, "%s: the document at token %" PRIu64 ": %s", s->region->extent.name, begin,
                          error.message);
}

static rf_status tell(void *iterator, const void **cursor, size_t *size, rf_error *error)
{
    scanner *s = iterator;

    (void)error;
    return rfi_array_tell(&s->cursor, s->at, cursor, size);
}

/* A place is told only after a document has been read, so it is where one begins, or the end. */
static rf_status seek(void *iterator, const void *cursor, size_t size, rf_error *error)
{
    scanner *s = iterator;

    s->aligned = true;
    return rfi_array_seek(&s->at, min_u64(region_rows(s->region), INT64_MAX / s->width), cursor, size, error);
}

static const rf_iterable_spec scanning = {
    .size = sizeof scanning, .open = open_part, .next = next, .close = close_part, .tell = tell, .seek = seek};

/* Each entry is where a document ends, in bytes. */
static rf_status build_index(void *context, const content *c, index_writer *w, rf_error *error)
{
    const array_files *files = context;
    const array_piece *piece = files->set.pieces + (size_t)(c - files->data.contents) / files_per_piece(files);

    if (c != piece->regions->extent.content)
        return RF_OK;

    scanner s = scanner_of(files, piece->regions, 0, region_rows(piece->regions));
    rf_status status = RF_OK;
    for (uint64_t begin; status == RF_OK && (status = scan(&s, &begin, error)) == RF_OK;)
        status = rfi_index_append(w, &(uint64_t){s.at * s.width}, error);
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
                                 .fingerprint = files->data.fingerprint,
                                 .entry_size = sizeof(uint64_t),
                                 .build = build_index,
                                 .context = files};
    const offset_index *index = &files->index;
    rf_status status = rfi_array_files_reach(files, r, false, error);

    if (status == RF_OK)
        status = rfi_index_open(&files->index, files->data.contents, files->data.list.count, &recipe, error);
    for (size_t i = 0; status == RF_OK && i < files->set.piece_count; i++) {
        array_piece *piece = &files->set.pieces[i];
        const uint64_t *starts = index->starts + i * files_per_piece(files);

        piece->rows = starts[1] - starts[0];
        piece->views->locate = locate;
        piece->views->index = (const uint64_t *)index->entries + starts[0];
    }
    return status;
}

rf_source *rfi_tokens_publish_marked(array_files *files, open_request *r, rf_error *error)
{
    const int which = token_option(r, EOS) ? EOS : BOS;
    const rf_dtype dtype = files->set.fields->dtype;

    files->mark = (mark_rule){.id = option_count(r->options, &rfi_token_options[which]),
                              .ends = which == EOS,
                              .most_bytes = option_count(r->options, &rfi_token_options[MAX_RECORD_BYTES])};
    if (files->mark.id > dtype_most(dtype)) {
        rf_error_set(error, RF_ERR_ARGUMENT, "%s: `%s` is %" PRIu64 ", which no token of the type %s can be",
                     files->data.list.files->name, rfi_token_options[which].name, files->mark.id, rf_dtype_name(dtype));
        return NULL;
    }

    const uint64_t cut = hash_pair((uint64_t)which, files->mark.id);
    if (!r->iterable)
        return index_documents(files, r, cut, error) == RF_OK ? rfi_array_files_publish(files, r, cut, error) : NULL;

    /* The parts are cut as if each token were a row. */
    for (array_piece *piece = files->set.pieces; piece < files->set.pieces + files->set.piece_count; piece++) {
        piece->rows = region_rows(piece->regions);
        piece->streamed = true;
    }
    files->set.scanning = &scanning;
    return rfi_array_files_publish(files, r, cut, error);
}
