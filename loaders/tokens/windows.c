/* Describes a run of tokens, and cuts it into windows or hands it to marked.c. */
#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "stages/documents/documents.h"
#include "tokens.h"

static bool has_mark(const open_request *r)
{
    return token_option(r, EOS) || token_option(r, BOS);
}

bool rfi_tokens_are_cut(const open_request *r)
{
    return token_option(r, SEQ_LEN) || has_mark(r);
}

bool rfi_windows_have_segments(const open_request *r)
{
    return token_option(r, SEQ_LEN) && has_mark(r);
}

int rfi_tokens_mark_option(const open_request *r)
{
    return token_option(r, EOS) ? EOS : BOS;
}

static rf_status check_mark(const array_files *files, const open_request *r, rf_error *error)
{
    const option *mark = &rfi_token_options[rfi_tokens_mark_option(r)];
    const rf_dtype dtype = files->set.fields->dtype;

    if (option_count(r->options, mark) <= dtype_most(dtype))
        return RF_OK;
    return rf_error_set(error, RF_ERR_ARGUMENT, "%s: `%s` is %" PRIu64 ", which no token of the type %s can be",
                        files->data->list.files->name, mark->name, option_count(r->options, mark),
                        rf_dtype_name(dtype));
}

static rf_status check_tokens(const array_region *region, const array_region *first, rf_error *error)
{
    const array_layout *layout = &region->layout;
    const rf_dtype dtype = layout->members->dtype;

    if (layout->structured || layout->shape.ndim != 1 || !dtype_is_integer(dtype))
        return rf_error_set(error, RF_ERR_FORMAT,
                            "%s: `seq_len`, `eos` and `bos` cut an array of integers with one dimension, and this is "
                            "%s with %d; leave them out to read its rows",
                            region->extent.name, layout->structured ? "structured" : layout->members->type,
                            layout->shape.ndim);
    if (dtype != first->layout.members->dtype)
        return rf_error_set(error, RF_ERR_FORMAT, "%s has %s tokens but %s has %s; one source reads one type",
                            first->extent.name, rf_dtype_name(first->layout.members->dtype), region->extent.name,
                            rf_dtype_name(dtype));
    return RF_OK;
}

static rf_status check_choice(const array_files *files, const open_request *r, rf_error *error)
{
    static const char *const names[] = {TOKEN_FIELD, "segments", "positions"};
    const size_t count = rfi_windows_have_segments(r) ? COUNT_OF(names) : 1;

    for (const cJSON *field = r->fields ? r->fields->child : NULL; field; field = field->next) {
        name_list known = {0};
        size_t i = 0;

        for (; i < count && strcmp(field->valuestring, names[i]) != 0; i++)
            rfi_name_list_add(&known, names[i]);
        if (i == count)
            return rfi_refuse_field(files->data->list.files->name, field->valuestring, &known, error);
    }
    return RF_OK;
}

rf_status rfi_tokens_describe(array_files *files, open_request *r, rf_error *error)
{
    array_set *set = &files->set;

    RETURN_ON_ERROR(check_choice(files, r, error));
    RETURN_ON_ERROR(rfi_array_set_add_fields(set, 1, error));
    for (array_piece *piece = set->pieces; piece < set->pieces + set->piece_count; piece++) {
        const array_member *member = piece->regions->layout.members;

        RETURN_ON_ERROR(check_tokens(piece->regions, set->pieces->regions, error));
        RETURN_ON_ERROR(rfi_tokens_check_dtype(piece->regions, r, error));
        piece->views->layout = (row_layout){.dtype = member->dtype, .swapped = member->swapped, .run = member->size};
        *set->fields = (rf_field){.name = TOKEN_FIELD, .dtype = member->dtype, .ndim = 1, .shape = {RF_VARIABLE}};
    }

    /* Documents that are to be regrouped are read in order, which needs no index. */
    r->iterable |= documents_are_regrouped(r);
    return RF_OK;
}

rf_status rfi_tokens_check_dtype(const array_region *region, const open_request *r, rf_error *error)
{
    const char *given = cJSON_GetStringValue(token_option(r, DTYPE));
    const array_member *member = region->layout.members;

    if (!given || (!region->layout.structured && member->dtype && rfi_dtype_called(given) == member->dtype))
        return RF_OK;
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "%s: `dtype` is %s, but the header says %s; leave it out, and see `widen` for a wider type",
                        region->extent.name, given, member->dtype ? rf_dtype_name(member->dtype) : member->type);
}

/* A window's last token is the next one's first, since it is only a target. */
static rf_status as_windows(array_files *files, const open_request *r, rf_error *error)
{
    const uint64_t seq_len = option_count(r->options, &rfi_token_options[SEQ_LEN]);
    array_set *set = &files->set;
    uint64_t longest = 0;

    RETURN_ON_ERROR(rfi_array_files_reach(files, r, r->iterable, error));
    set->fields->shape[0] = (int64_t)seq_len + 1;
    for (array_piece *piece = set->pieces; piece < set->pieces + set->piece_count; piece++) {
        array_region *region = piece->regions;
        const uint64_t tokens = region_rows(region);

        region->stride = seq_len * region->layout.item_size;
        region->span = piece->views->layout.run = region->stride + region->layout.item_size;
        piece->views->stride = (int64_t)region->stride;
        piece->rows = tokens == RF_UNKNOWN ? RF_UNKNOWN : tokens > 0 ? (tokens - 1) / seq_len : 0;
        longest = max_u64(longest, tokens);
    }
    if (longest > seq_len)
        return rfi_array_files_finish(files, r, hash_pair(SEQ_LEN, seq_len), error);
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "%s: a window takes %" PRIu64 " tokens, and the most in one file is %" PRIu64
                        "; lower `seq_len`",
                        files->data->list.files->name, seq_len + 1, longest);
}

rf_status rfi_array_files_as_tokens(array_files *files, open_request *r, rf_error *error)
{
    const char *name = files->data->list.files->name;

    if (token_option(r, EOS) && token_option(r, BOS))
        return rf_error_set(error, RF_ERR_ARGUMENT, "%s: give only one of `eos` and `bos`", name);
    if (!rfi_tokens_are_cut(r))
        return rf_error_set(
            error, RF_ERR_ARGUMENT,
            "%s: say how to cut the tokens with one of these options: `seq_len` for windows, `eos` for the "
            "token that ends each document, or `bos` for the one that begins each",
            name);
    if (token_option(r, SEQ_LEN) && documents_are_regrouped(r))
        return rf_error_set(
            error, RF_ERR_ARGUMENT,
            "%s: `seq_len` makes windows, but `pack` and `max_tokens` take documents; leave it out, and "
            "unless the format has documents, give `eos` or `bos`",
            name);
    RETURN_ON_ERROR(rfi_tokens_describe(files, r, error));
    RETURN_ON_ERROR(check_mark(files, r, error));
    return token_option(r, SEQ_LEN) ? as_windows(files, r, error) : rfi_tokens_as_marked(files, r, error);
}
