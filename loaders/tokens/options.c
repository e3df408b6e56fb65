/* The options and stages that all formats of tokens take. */
#include "stages/documents/documents.h"
#include "tokens.h"

const option rfi_token_options[] = {
    ARRAY_OPTIONS,
    [SEQ_LEN] = {.name = "seq_len", .type = OPTION_COUNT, .least = 1, .most = MOST_ROW_TOKENS},
    [EOS] = {.name = "eos", .type = OPTION_COUNT, .most = UINT32_MAX},
    [BOS] = {.name = "bos", .type = OPTION_COUNT, .most = UINT32_MAX},
    [DTYPE] = {.name = "dtype", .type = OPTION_TEXT},
    {0},
};

const stage *const rfi_token_stages[] = {&rfi_stage_segments, &rfi_stage_token_documents, NULL};
