#include "mix/corpus.h"

#include "base/hash.h"

rf_error build_error;

static const rf_field tokens_field = {.name = "tokens", .dtype = RF_INT32, .ndim = 1, .shape = {RF_VARIABLE}};

unsigned document_length(corpus data, unsigned document)
{
    return (unsigned)(hash_pair(data.number, document) % (data.longest + 1));
}

static rf_status get(void *context, uint64_t index, rf_sample *sample)
{
    const corpus *data = context;
    const unsigned length = document_length(*data, (unsigned)index);
    int32_t tokens[MOST_TOKENS];

    if (data->bad_every && index % data->bad_every == 0)
        return rf_sample_fail(sample, RF_ERR_SAMPLE, "it is bad");
    for (unsigned i = 0; i < length; i++)
        tokens[i] = token_at(data->number, (unsigned)index, i);
    return rf_sample_write(sample, 0, tokens, length * sizeof *tokens);
}

typedef struct {
    corpus *data;
    uint64_t next, end;
} part;

static rf_status open_part(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    corpus *data = context;
    part *p = *iterator = malloc(sizeof *p);

    if (!p)
        return rf_error_set(error, RF_ERR_MEMORY, "out of memory");
    *p = (part){data, shard->part * data->documents / data->parts, (shard->part + 1) * data->documents / data->parts};
    return RF_OK;
}

static rf_status next(void *iterator, rf_sample *sample)
{
    part *p = iterator;

    return p->next < p->end ? get(p->data, p->next++, sample) : RF_END;
}

static rf_status tell(void *iterator, const void **cursor, size_t *size, rf_error *error)
{
    (void)error;
    *cursor = &((part *)iterator)->next;
    *size = sizeof(uint64_t);
    return RF_OK;
}

static rf_status seek(void *iterator, const void *cursor, size_t size, rf_error *error)
{
    (void)error;
    memcpy(&((part *)iterator)->next, cursor, size);
    return RF_OK;
}

rf_source *corpus_source(corpus data)
{
    corpus *own = test_memory(sizeof *own);

    *own = data;
    if (!data.parts)
        return map_source((rf_map_spec){.fields = &tokens_field,
                                        .field_count = 1,
                                        .context = own,
                                        .length = data.documents,
                                        .get = get,
                                        .fingerprint = data.fingerprint});
    return iterable_source((rf_iterable_spec){.fields = &tokens_field,
                                              .field_count = 1,
                                              .context = own,
                                              .parts = data.parts,
                                              .open = open_part,
                                              .next = next,
                                              .close = free,
                                              .tell = tell,
                                              .seek = seek,
                                              .fingerprint = data.fingerprint});
}

rf_source *built(rf_source *made, rf_source *input)
{
    require_msg(made, "%s", build_error.message);
    rf_source_close(input);
    return made;
}

rf_source *mixed(rf_mix_spec spec)
{
    spec.size = sizeof spec;

    rf_source *made = built(rf_source_mix(&spec, &build_error), NULL);
    for (size_t i = 0; i < spec.count; i++)
        rf_source_close(spec.sources[i]);
    return made;
}

static rf_status change_nothing(void *context, const rf_sample *in, rf_sample *out)
{
    (void)context, (void)in, (void)out;
    return RF_OK;
}

rf_source *copied(rf_source *source)
{
    return transformed_source(source, (rf_transform_spec){.transform = change_nothing});
}

rf_source *with_fields(rf_source *source, const rf_field *fields, size_t count)
{
    return transformed_source(source,
                              (rf_transform_spec){.fields = fields, .field_count = count, .transform = change_nothing});
}

static rf_status is_not_nth(void *context, rf_sample *sample, bool *keep)
{
    size_t size;
    const int32_t *tokens = rf_sample_value(sample, 0, &size);

    *keep = !size || document_of(*tokens) % (uintptr_t)context != 0;
    return RF_OK;
}

rf_source *without_every(rf_source *source, uintptr_t nth)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): it is never followed */
    const rf_filter_spec spec = {.size = sizeof spec, .context = (void *)nth, .filter = is_not_nth};

    return built(rf_source_filter(source, &spec, &build_error), source);
}

static rf_status emit_halves(void *context, const rf_sample *in, rf_sample *out)
{
    size_t size;
    const int32_t *tokens = rf_sample_value(in, 0, &size);
    const size_t count = size / sizeof *tokens, half = (count + 1) / 2;

    (void)context;
    if (!count)
        return RF_OK;
    rf_sample_write(out, 0, tokens, half * sizeof *tokens);
    rf_sample_emit(out);
    rf_sample_write(out, 0, tokens + half, (count - half) * sizeof *tokens);
    return rf_sample_emit(out);
}

rf_source *in_halves(rf_source *source)
{
    const rf_flat_map_spec spec = {.size = sizeof spec, .flat_map = emit_halves};

    return built(rf_source_flat_map(source, &spec, &build_error), source);
}

rf_source *packed(rf_source *source, const char *options)
{
    return built(rf_source_apply(source, "pack_sequences", options, &build_error), source);
}

void add_token(token_list *list, int32_t token)
{
    if (list->count == list->capacity) {
        int32_t *grown = test_memory((2 * list->count + 1024) * sizeof token);

        if (list->count)
            memcpy(grown, list->at, list->count * sizeof token);
        *list = (token_list){grown, list->count, 2 * list->count + 1024};
    }
    list->at[list->count++] = token;
}

bool take_tokens(rf_loader *loader, token_list *list)
{
    rf_batch *batch;
    rf_error error;
    const rf_status status = rf_loader_next(loader, &batch, &error);

    if (status == RF_END)
        return false;
    require_msg(status == RF_OK, "%s", error.message);

    const int32_t *tokens = rf_batch_data(batch, 0);
    for (size_t i = 0; i < rf_batch_bytes(batch, 0) / sizeof *tokens; i++)
        if (tokens[i])
            add_token(list, tokens[i]);
    rf_batch_release(batch);
    return true;
}

token_list tokens_of(rf_source *source, rf_options options, size_t batches)
{
    rf_loader *loader = open_source(source, options);
    token_list list = {0};

    for (size_t i = 0; i < batches && take_tokens(loader, &list); i++)
        continue;
    rf_loader_close(loader);
    return list;
}

void assert_same_tokens(token_list found, token_list expected)
{
    for (size_t i = 0; i < found.count && i < expected.count; i++)
        require_msg(found.at[i] == expected.at[i], "token %zu is of document %u of corpus %u, not of %u of %u", i,
                    document_of(found.at[i]), corpus_of(found.at[i]), document_of(expected.at[i]),
                    corpus_of(expected.at[i]));
    require_msg(found.count == expected.count, "there are %zu tokens, not %zu", found.count, expected.count);
}
