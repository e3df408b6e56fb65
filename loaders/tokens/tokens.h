/* Files that are one long run of tokens, which is cut into windows or into documents. */
#ifndef RF_LOADERS_TOKENS_H
#define RF_LOADERS_TOKENS_H

#include "../array/files.h"

#define TOKEN_FIELD "tokens"

enum { SEQ_LEN = ARRAY_OPTION_COUNT, EOS, BOS, DTYPE };

extern const option rfi_token_options[];
extern const stage *const rfi_token_stages[];
extern const stage rfi_stage_segments;

static inline const cJSON *token_option(const open_request *r, int which)
{
    return option_value(r->options, &rfi_token_options[which]);
}

/* Whether the options ask for windows or documents. */
bool rfi_tokens_are_cut(const open_request *r);

/* Whether they ask for windows, and give the token that marks documents too. */
bool rfi_windows_have_segments(const open_request *r);

/* EOS or BOS, whichever is given. */
int rfi_tokens_mark_option(const open_request *r);

/* Does all that is left for a source of the windows or the documents that they ask for. */
rf_status rfi_array_files_as_tokens(array_files *files, open_request *r, rf_error *error);

/* Checks that each piece's first array is tokens, and gives the set their field, as documents of any length. */
rf_status rfi_tokens_describe(array_files *files, open_request *r, rf_error *error);

/* The option `dtype` is for files with no header, but it may agree with one. */
rf_status rfi_tokens_check_dtype(const array_region *region, const open_request *r, rf_error *error);

/* Ends the preparing of files so described, for the documents that `eos` or `bos` marks. */
rf_status rfi_tokens_as_marked(array_files *files, const open_request *r, rf_error *error);

/* The place of the first token that has the `width` bytes of `wanted`, or else `count`. They need not be aligned. */
size_t rfi_tokens_find(const void *tokens, size_t count, size_t width, const void *wanted);

#endif
