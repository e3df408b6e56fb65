/* Megatron's pairs: a .bin of bare tokens, and an .idx that cuts it into documents. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "megatron_index.h"

#define MAGIC "MMIDIDX\0"
#define OLD_MAGIC "TNTIDX\0"

/* Indexes behind a URL are read whole if they come to no more, which saves each document up to three requests. */
#define MOST_INDEX_BYTES_TO_HOLD (48 * MIB)

enum { VERSION_AT = 9, TYPE_AT = 17, SEQUENCES_AT = 18, BOUNDS_AT = 26, ENDING_SIZE = 4 };

static bool recognise(const unsigned char *head, size_t size)
{
    return size >= sizeof MAGIC &&
           (memcmp(head, MAGIC, sizeof MAGIC) == 0 || memcmp(head, OLD_MAGIC, sizeof OLD_MAGIC) == 0);
}

static index_header parse_header(const unsigned char *header)
{
    /* 6 and 7 are floats, and GPT-NeoX has them the other way round. */
    static const rf_dtype dtypes[] = {[1] = RF_UINT8, RF_INT8, RF_INT16, RF_INT32, RF_INT64, [8] = RF_UINT16};

    return (index_header){.dtype = header[TYPE_AT] < COUNT_OF(dtypes) ? dtypes[header[TYPE_AT]] : 0,
                          .sequences = little_endian(header + SEQUENCES_AT, 8),
                          .bounds = little_endian(header + BOUNDS_AT, 8)};
}

static rf_status check_header(const unsigned char *header, const index_header *h, uint64_t size, rf_error *error)
{
    if (memcmp(header, MAGIC, sizeof MAGIC) != 0 || little_endian(header + VERSION_AT, 8) != 1)
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "this is not version 1 of Megatron's MMIDIDX index; write it again with the mmap "
                            "implementation, or read the .bin with format=tokens");
    if (!h->dtype)
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "the type code is %d, which is not that of an integer type",
                            header[TYPE_AT]);
    if (h->sequences > size || h->bounds > size || h->bounds == 0 ||
        (size != bound_at(h, h->bounds) && size != bound_at(h, h->bounds) + h->sequences))
        return rf_error_set(error, RF_ERR_FORMAT,
                            "%" PRIu64 " sequences and %" PRIu64 " bounds of documents do not come to its %" PRIu64
                            " bytes; was the download cut short?",
                            h->sequences, h->bounds, size);
    return RF_OK;
}

static rf_status read_number(input *in, uint64_t place, size_t size, uint64_t *number, rf_error *error)
{
    unsigned char stored[sizeof *number];

    RETURN_ON_ERROR(rfi_input_read_at(in, place, stored, size, error));
    *number = little_endian(stored, size);
    return RF_OK;
}

static void prefetch_ends(const file *idx, const index_header *h)
{
    const uint64_t joints[] = {place_at(h, 0), bound_at(h, 0), bound_at(h, h->bounds)};
    range_list ranges = {0};

    for (size_t i = 0; i < COUNT_OF(joints); i++)
        rfi_range_list_add(&ranges, idx, joints[i] - 8, joints[i] + 8);
    rfi_range_list_prefetch(&ranges);
    rfi_range_list_free(&ranges);
}

/* The ends of the index must take in all of the .bin. What lies between is checked as it is read. */
static rf_status read_index(input *in, const file *bin, index_header *h, rf_error *error)
{
    const file *idx = in->content.file;
    uint64_t first_bound, last_bound, begin = 0, last_place = 0, last_length = 0;
    unsigned char header[HEADER_SIZE];

    RETURN_ON_ERROR(rfi_input_read_at(in, 0, header, sizeof header, error));
    *h = parse_header(header);
    if (check_header(header, h, idx->size, error) != RF_OK) {
        rfi_error_prefix(error, "%s", idx->name);
        return error->status;
    }
    if (idx->remote)
        prefetch_ends(idx, h);
    RETURN_ON_ERROR(read_number(in, bound_at(h, 0), 8, &first_bound, error));
    RETURN_ON_ERROR(read_number(in, bound_at(h, h->bounds - 1), 8, &last_bound, error));
    if (h->sequences > 0) {
        RETURN_ON_ERROR(read_number(in, place_at(h, 0), 8, &begin, error));
        RETURN_ON_ERROR(read_number(in, place_at(h, h->sequences - 1), 8, &last_place, error));
        RETURN_ON_ERROR(read_number(in, length_at(h->sequences - 1), 4, &last_length, error));
    }
    if (begin != 0 || first_bound != 0 || (has_documents(h) && last_bound != h->sequences))
        return rf_error_set(error, RF_ERR_FORMAT, "%s: the index is damaged: its documents do not cover the tokens",
                            idx->name);

    const uint64_t end = last_place + last_length * rf_dtype_size(h->dtype);
    if (end != bin->size)
        return rf_error_set(error, RF_ERR_FORMAT,
                            "%s describes %" PRIu64 " bytes of tokens, but %s has %" PRIu64
                            "; was the download cut short, or are they from different runs?",
                            idx->name, end, bin->name, bin->size);
    return RF_OK;
}

static rf_status take_as_bare(extent_reader *in, const void *dtype, array_layout *layout, rf_error *error)
{
    (void)in;
    layout->bare = true;
    return rfi_layout_flat(layout, *(const rf_dtype *)dtype, RF_UNKNOWN, error);
}

static rf_status add_region(array_piece *piece, const content *c, rf_dtype dtype, rf_error *error)
{
    array_region *region = rfi_array_piece_add(piece, c, NULL, error);

    return region ? rfi_region_open(region, take_as_bare, &dtype, error) : RF_ERR_MEMORY;
}

static rf_status open_pair(array_piece *piece, const content *pair, bool documents, rf_error *error)
{
    input in = input_of(&pair[IDX]);
    index_header h = {0};

    in.handle.sparse = true;

    const rf_status status = read_index(&in, pair[BIN].file, &h, error);
    rfi_input_close(&in);
    RETURN_ON_ERROR(status);
    RETURN_ON_ERROR(add_region(piece, &pair[BIN], h.dtype, error));
    if (!documents)
        return RF_OK;
    piece->rows = has_documents(&h) ? h.bounds - 1 : h.sequences;
    RETURN_ON_ERROR(add_region(piece, &pair[IDX], RF_UINT8, error));

    pair_index *notes = malloc(sizeof *notes);
    if (!notes)
        return rfi_error_no_memory(error);
    *notes = (pair_index){.header = h, .regions = piece->regions};
    piece->index_notes = notes;
    piece->index_region = &piece->regions[IDX];
    return RF_OK;
}

static void choose_indexes_to_hold(array_set *set, const open_request *r)
{
    const uint64_t most =
        min_u64(MOST_INDEX_BYTES_TO_HOLD, option_count(r->options, &rfi_token_options[MAX_MAP_BYTES]));
    uint64_t size = 0;

    for (size_t i = 0; i < set->piece_count; i++)
        size += set->pieces[i].regions[IDX].size;

    /* An empty .bin is not fetched, so nothing would be there to fetch its index. */
    for (array_piece *piece = set->pieces; piece < set->pieces + set->piece_count; piece++)
        piece->regions[IDX].must_be_held = size <= most || piece->regions[BIN].size == 0;
}

static rf_status as_documents(array_files *files, open_request *r, rf_error *error)
{
    RETURN_ON_ERROR(rfi_tokens_describe(files, r, error));
    choose_indexes_to_hold(&files->set, r);
    RETURN_ON_ERROR(rfi_array_files_reach(files, r, false, error));
    files->set.index_ops = &rfi_megatron_index_ops;
    for (array_piece *piece = files->set.pieces; piece < files->set.pieces + files->set.piece_count; piece++) {
        piece->views->locate = rfi_megatron_locate;
        piece->views->index = piece->index_notes;
    }
    return rfi_array_files_finish(files, r, 0, error);
}

static bool has_ending(const char *name, const char *ending)
{
    return strlen(name) >= ENDING_SIZE && strcmp(name + strlen(name) - ENDING_SIZE, ending) == 0;
}

static bool are_a_pair(const file *bin, const file *idx)
{
    return has_ending(bin->name, ".bin") && has_ending(idx->name, ".idx") && strlen(bin->name) == strlen(idx->name) &&
           memcmp(bin->name, idx->name, strlen(bin->name) - ENDING_SIZE) == 0 && !bin->pipe && !idx->pipe;
}

static rf_status refuse_lone(const file *f, rf_error *error)
{
    return rf_error_set(
        error, RF_ERR_FORMAT,
        "%s: Megatron's files come in uncompressed pairs, NAME.bin and NAME.idx, and this has no partner", f->name);
}

static rf_status prepare(driver_source *source, open_request *r, rf_error *error)
{
    array_files *files = (array_files *)source;
    const file_list *list = &source->data.list;
    const bool documents = !rfi_tokens_are_cut(r);

    for (size_t i = 0; i < list->count; i += 2)
        if (i + 1 == list->count || !are_a_pair(&list->files[i], &list->files[i + 1]))
            return refuse_lone(&list->files[i], error);
    RETURN_ON_ERROR(rfi_array_files_init(files, list->count / 2, error));
    for (size_t i = 0; i < files->set.piece_count; i++) {
        dataset_look_ahead(&source->data, 2 * i, LOOK_AHEAD_PAGE, LOOK_AHEAD_PAGE);
        dataset_look_ahead(&source->data, 2 * i + 1, LOOK_AHEAD_PAGE, LOOK_AHEAD_PAGE);
        RETURN_ON_ERROR(open_pair(&files->set.pieces[i], &source->data.contents[2 * i], documents, error));
    }
    return documents ? as_documents(files, r, error) : rfi_array_files_as_tokens(files, r, error);
}

static rf_status add_matches(file_list *list, const char *path, size_t length, const char *rest, const char *ending,
                             rf_error *error)
{
    char *pattern;

    if (asprintf(&pattern, "%.*s%s%s", (int)length, path, rest, ending) < 0)
        return rfi_error_no_memory(error);

    const rf_status status = rfi_files_add(list, pattern, error);
    free(pattern);
    return status;
}

static bool is_an_index(const file *f)
{
    unsigned char head[sizeof MAGIC];
    size_t size;

    return !f->pipe &&
           rfi_content_peek(&(content){.file = f, .complete = true}, head, sizeof head, &size, NULL) == RF_OK &&
           recognise(head, size);
}

/* `files` has `indexes` of .idx and then the .bin. Each .bin is put before its .idx. */
static rf_status pair_up(file *files, size_t count, size_t indexes, rf_error *error)
{
    for (size_t done = 0; done < count; done += 2, indexes--) {
        size_t partner = done + indexes;

        while (partner < count && !are_a_pair(&files[partner], &files[done]))
            partner++;
        if (partner == count)
            return refuse_lone(&files[done], error);

        const file bin = files[partner];
        memmove(&files[done + 1], &files[done], (partner - done) * sizeof *files);
        files[done] = bin;
    }
    return RF_OK;
}

/* Appends the pairs whose names begin with the first `length` bytes of `path`, and `rest`. */
static rf_status add_pairs(file_list *list, const char *path, size_t length, const char *rest, rf_error *error)
{
    const size_t before = list->count;
    const uint64_t size = list->size;

    if (add_matches(list, path, length, rest, ".idx", NULL) != RF_OK || !is_an_index(&list->files[before])) {
        while (list->count > before)
            rfi_file_free(&list->files[--list->count]);
        list->size = size;
        return RF_END;
    }

    const size_t indexes = list->count - before;
    RETURN_ON_ERROR(add_matches(list, path, length, rest, ".bin", error));
    return pair_up(list->files + before, list->count - before, indexes, error);
}

static rf_status find_pairs(open_request *r, const char *path, bool named, rf_error *error)
{
    file_list *list = &r->data.list;
    const bool url = rfi_name_is_url(path);

    if (has_ending(path, ".bin") || has_ending(path, ".idx"))
        return add_pairs(list, path, strlen(path) - ENDING_SIZE, "", error);

    /* Every name that is opened comes by here, and for a URL a guess would cost requests. */
    if ((url && !named) || strcmp(path, "-") == 0)
        return RF_END;

    const rf_status status = url || access(path, F_OK) != 0 ? add_pairs(list, path, strlen(path), "", error) : RF_END;
    return status == RF_END ? add_pairs(list, path, strlen(path), "/*", error) : status;
}

const format rfi_format_megatron = {.name = "megatron",
                                    .options = rfi_token_options,
                                    .stages = rfi_token_stages,
                                    .find = find_pairs,
                                    .recognise = recognise,
                                    .type = &rfi_array_files_type,
                                    .prepare = prepare};
