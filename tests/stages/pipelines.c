#include "stages/pipelines.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
#include <xxhash.h>

#include "stages/wav_header.h"

enum { TOKENS_APART = 8, SHIFT = 1 << 16, PARTS = 10 };

static const rf_field token_field = {.name = "tokens", .dtype = RF_INT32, .ndim = 1, .shape = {RF_VARIABLE}};
static probe *seen;

probe *reset_probe(void)
{
    if (!seen)
        seen = shared_memory(sizeof *seen);
    *seen = (probe){.fatal = -1};
    return seen;
}

void tokens_add(tokens *list, int32_t token)
{
    if ((list->count & (list->count - 1)) == 0) {
        int32_t *grown = test_memory((2 * list->count + 1) * sizeof *grown);

        if (list->count)
            memcpy(grown, list->at, list->count * sizeof *grown);
        list->at = grown;
    }
    list->at[list->count++] = token;
}

/* ---- Sources --------------------------------------------------------------------------------------------------- */

static size_t make_document(uint64_t number, int32_t ids[MOST_TOKENS + 1])
{
    const size_t length = 1 + number * 7 % MOST_TOKENS;

    for (size_t i = 0; i <= length; i++)
        ids[i] = i < length ? (int32_t)(number * TOKENS_APART + i + 1) : 0;
    return length;
}

static rf_status get(void *context, uint64_t index, rf_sample *sample)
{
    int32_t ids[MOST_TOKENS + 1];
    int fatal = (int)index;

    (void)context;
    if (atomic_compare_exchange_strong(&seen->fatal, &fatal, -1))
        raise(SIGKILL);
    return rf_sample_write(sample, 0, ids, make_document(index, ids) * sizeof *ids);
}

typedef struct {
    uint64_t first, end, parts;
} range;

typedef struct {
    uint64_t next, end, stride;
} place;

static rf_status open_range(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    const range *r = context;
    const uint64_t each = r->parts ? (r->end - r->first) / r->parts : 0;
    place *at = *iterator = malloc(sizeof *at);

    (void)error;
    if (r->parts)
        *at = (place){r->first + shard->part * each, r->first + (shard->part + 1) * each, 1};
    else
        *at = (place){r->first + shard->index, r->end, shard->count};
    return RF_OK;
}

static rf_status next(void *iterator, rf_sample *sample)
{
    place *at = iterator;

    if (at->next >= at->end)
        return RF_END;
    at->next += at->stride;
    return get(NULL, at->next - at->stride, sample);
}

static rf_status tell(void *iterator, const void **cursor, size_t *size, rf_error *error)
{
    (void)error;
    *cursor = iterator;
    *size = sizeof(place);
    return RF_OK;
}

static rf_status seek(void *iterator, const void *cursor, size_t size, rf_error *error)
{
    (void)error;
    memcpy(iterator, cursor, size);
    return RF_OK;
}

static rf_source *stream(range r, bool seeks)
{
    return iterable_source((rf_iterable_spec){.fields = &token_field,
                                              .field_count = 1,
                                              .context = memcpy(test_memory(sizeof r), &r, sizeof r),
                                              .parts = r.parts,
                                              .max_shards = r.parts ? 0 : RF_UNLIMITED,
                                              .replayable = true,
                                              .open = open_range,
                                              .next = next,
                                              .tell = seeks ? tell : NULL,
                                              .seek = seeks ? seek : NULL,
                                              .close = free});
}

static rf_source *indexed(uint64_t length)
{
    return map_source((rf_map_spec){.fields = &token_field, .field_count = 1, .length = length, .get = get});
}

static rf_source *made(rf_source *result, const rf_error *error)
{
    require_msg(result, "%s", error->message);
    return result;
}

static rf_source *from_file(void)
{
    const char *path = scratch_path("documents.jsonl");
    FILE *file = fopen(path, "wx");
    rf_error error;

    for (uint64_t number = 0; file && number < DOCUMENTS; number++) {
        int32_t ids[MOST_TOKENS + 1];

        make_document(number, ids);
        for (size_t i = 0; ids[i]; i++)
            fprintf(file, "%s%d", i ? ", " : "{\"tokens\": [", ids[i]);
        fputs("]}\n", file);
    }
    if (file)
        fclose(file);
    return made(rf_source_open(path, "{\"types\": {\"tokens\": \"int32[]\"}}", &error), &error);
}

static rf_source *combined(bool mixed)
{
    rf_source *halves[] = {indexed(DOCUMENTS / 2), stream((range){DOCUMENTS / 2, DOCUMENTS, PARTS}, true)};
    const rf_mix_spec spec = {.size = sizeof spec, .sources = halves, .count = 2};
    rf_error error;
    rf_source *whole = mixed ? rf_source_mix(&spec, &error) : rf_source_concat(halves, 2, &error);

    rf_source_close(halves[0]);
    rf_source_close(halves[1]);
    return made(whole, &error);
}

rf_source *documents(source_kind kind)
{
    switch (kind) {
    case FROM_MAP:
        return indexed(DOCUMENTS);
    case FROM_PARTS:
        return stream((range){0, DOCUMENTS, PARTS}, true);
    case FROM_ONE_PART:
        return stream((range){0, DOCUMENTS, 1}, false);
    case FROM_SHARDS:
        return stream((range){0, DOCUMENTS, 0}, false);
    case FROM_FILE:
        return from_file();
    default:
        return combined(kind == FROM_MIX);
    }
}

/* ---- Stages ---------------------------------------------------------------------------------------------------- */

enum { MOST_ROW = 32 };

static rf_status remember_worker(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    static int indices[] = {0, 1, 2, 3, 4, 5, 6, 7};

    (void)context, (void)error;
    *state = &indices[worker->index];
    return RF_OK;
}

/* Copies a row's tokens, less any padding, and counts the call. */
static rf_status take_row(const int *worker, const rf_sample *in, rf_sample *fails, int32_t ids[MOST_ROW + 1])
{
    size_t size, count = 0;
    const int32_t *from = rf_sample_value(in, 0, &size);

    require(size <= MOST_ROW * sizeof *ids);
    for (size_t i = 0; i < size / sizeof *from; i++)
        if (from[i])
            ids[count++] = from[i];
    ids[count] = 0;

    const int number = ids[0] % SHIFT / TOKENS_APART;
    seen->calls[number]++;
    seen->workers |= 1U << *worker;
    if (seen->bad_every && number % seen->bad_every == 0)
        return rf_sample_fail(fails, RF_ERR_SAMPLE, "document %d is bad", number);
    return RF_OK;
}

static void model_shift(const int32_t *document, tokens *out)
{
    for (; *document; document++)
        tokens_add(out, *document + SHIFT);
    tokens_add(out, 0);
}

static rf_status shift(void *state, const rf_sample *in, rf_sample *out)
{
    int32_t ids[MOST_ROW + 1];
    size_t count = 0;

    if (take_row(state, in, out, ids) != RF_OK)
        return RF_ERR_SAMPLE;
    for (; ids[count]; count++)
        ids[count] += SHIFT;
    return rf_sample_write(out, 0, ids, count * sizeof *ids);
}

static rf_status shift_rows(void *state, rf_sample *in, size_t count, rf_sample *out)
{
    rf_status status = RF_OK;

    for (size_t i = 0; status == RF_OK && i < count; i++) {
        rf_sample_select(in, i);
        rf_sample_select(out, i);
        status = shift(state, in, out);
    }
    return status;
}

/* Its results show each row's random stream, and which rows came together. */
static rf_status scramble_rows(void *state, rf_sample *in, size_t count, rf_sample *out)
{
    const rf_status status = shift_rows(state, in, count, out);

    for (size_t i = 0; status == RF_OK && i < count; i++) {
        rf_sample_select(out, i);
        *(int32_t *)rf_sample_data(out, 0) += SHIFT * (int32_t)((rf_sample_random(out) + count) % 256);
    }
    return status;
}

static rf_source *transform_with(rf_source *source, rf_transform_spec spec)
{
    spec.fields = &token_field;
    spec.field_count = 1;
    spec.worker_open = remember_worker;
    return transformed_source(source, spec);
}

static rf_source *apply_transform(rf_source *source)
{
    return transform_with(source, (rf_transform_spec){.transform = shift});
}

static rf_source *apply_batched(rf_source *source)
{
    return transform_with(source, (rf_transform_spec){.transform_batch = shift_rows});
}

static rf_source *apply_random_batched(rf_source *source)
{
    return transform_with(source, (rf_transform_spec){.transform_batch = scramble_rows});
}

/* It drops runs that are longer than a part. */
static bool is_wanted(int32_t first_token)
{
    const int number = first_token % SHIFT / TOKENS_APART;

    return number % 3 != 0 && (number < 40 || number > 100);
}

static void model_filter(const int32_t *document, tokens *out)
{
    if (!is_wanted(*document))
        return;
    do
        tokens_add(out, *document);
    while (*document++);
}

static rf_status keep_wanted(void *state, rf_sample *sample, bool *keep)
{
    int32_t ids[MOST_ROW + 1];
    const rf_status status = take_row(state, sample, sample, ids);

    *keep = is_wanted(ids[0]);
    return status;
}

static rf_status keep_at_random(void *state, rf_sample *sample, bool *keep)
{
    const rf_status status = keep_wanted(state, sample, keep);

    *keep = rf_sample_random(sample) % 4 != 0;
    return status;
}

static rf_source *replace(rf_source *source, rf_source *result, const rf_error *error)
{
    rf_source_close(source);
    return made(result, error);
}

static rf_source *filter_with(rf_source *source, rf_status (*filter)(void *, rf_sample *, bool *))
{
    const rf_filter_spec spec = {.size = sizeof spec, .filter = filter, .worker_open = remember_worker};
    rf_error error;

    return replace(source, rf_source_filter(source, &spec, &error), &error);
}

static rf_source *apply_filter(rf_source *source)
{
    return filter_with(source, keep_wanted);
}

static rf_source *apply_random_filter(rf_source *source)
{
    return filter_with(source, keep_at_random);
}

static void model_flat_map(const int32_t *document, tokens *out)
{
    for (; *document; document++) {
        if (*document % 5 == 0)
            continue;
        tokens_add(out, *document);
        tokens_add(out, 0);
    }
}

/* A bad document fails only after it has given its rows. */
static rf_status split_tokens(void *state, const rf_sample *in, rf_sample *out)
{
    int32_t ids[MOST_ROW + 1];
    const rf_status status = take_row(state, in, out, ids);

    for (const int32_t *id = ids; *id; id++) {
        if (*id % 5 == 0)
            continue;
        rf_sample_write(out, 0, id, sizeof *id);
        rf_sample_emit(out);
    }
    return status;
}

static rf_source *apply_flat_map(rf_source *source)
{
    const rf_flat_map_spec spec = {.size = sizeof spec,
                                   .fields = &token_field,
                                   .field_count = 1,
                                   .flat_map = split_tokens,
                                   .worker_open = remember_worker};
    rf_error error;

    return replace(source, rf_source_flat_map(source, &spec, &error), &error);
}

static rf_source *applied(rf_source *source, const char *name, const char *options)
{
    rf_error error;

    return replace(source, rf_source_apply(source, name, options, &error), &error);
}

static rf_source *apply_select(rf_source *source)
{
    return applied(applied(source, "select", "{\"fields\": [{\"ids\": \"tokens\"}]}"), "select",
                   "{\"fields\": [{\"tokens\": \"ids\"}]}");
}

static rf_status mark_wanted(void *context, const rf_sample *in, rf_sample *out)
{
    size_t size;
    const int32_t *ids = rf_sample_value(in, 0, &size);
    const bool wanted = is_wanted(*ids);

    (void)context;
    rf_sample_write(out, 0, ids, size);
    return rf_sample_write(out, 1, &wanted, sizeof wanted);
}

static rf_source *apply_conditions(rf_source *source)
{
    const rf_field fields[] = {token_field, {.name = "wanted", .dtype = RF_BOOL}};

    source =
        transformed_source(source, (rf_transform_spec){.fields = fields, .field_count = 2, .transform = mark_wanted});
    return applied(source, "filter", "{\"conditions\": [[\"wanted\", \"==\", true]]}");
}

#if RF_WITH_SNDFILE
/* Each token becomes two values of 16 bits. */
static rf_status tokens_to_wav(void *context, const rf_sample *in, rf_sample *out)
{
    size_t size;
    const void *ids = rf_sample_value(in, 0, &size);
    unsigned char *file = rf_sample_resize(out, 0, WAV_HEADER_SIZE + size);

    (void)context;
    write_wav_header(file, 8000, 1, (uint32_t)size);
    memcpy(file + WAV_HEADER_SIZE, ids, size);
    return RF_OK;
}

static rf_status clip_to_tokens(void *context, const rf_sample *in, rf_sample *out)
{
    size_t size;
    const float *clip = rf_sample_value(in, 0, &size);
    int16_t halves[2 * MOST_ROW];

    (void)context;
    require(size / sizeof *clip <= COUNT_OF(halves));
    for (size_t i = 0; i < size / sizeof *clip; i++)
        halves[i] = (int16_t)(clip[i] * 32768);
    return rf_sample_write(out, 0, halves, size / 2);
}

static rf_source *apply_decode_audio(rf_source *source)
{
    const rf_field file = {.name = "audio", .dtype = RF_BYTES};

    source =
        transformed_source(source, (rf_transform_spec){.fields = &file, .field_count = 1, .transform = tokens_to_wav});
    source = applied(source, "decode_audio", "{\"crop_seconds\": 1}");
    return transformed_source(
        source, (rf_transform_spec){.fields = &token_field, .field_count = 1, .transform = clip_to_tokens});
}
#endif

/* The file of each name holds "text " and then the name. */
static rf_status name_file(void *context, const rf_sample *in, rf_sample *out)
{
    const int32_t *ids = rf_sample_value(in, 0, NULL);

    (void)context;
    rf_sample_copy(out, 0, in, 0);
    return rf_sample_write(out, 1, &"abc"[*ids % 3], 1);
}

static rf_status check_file(void *context, const rf_sample *in, rf_sample *out)
{
    size_t size;
    const int32_t *ids = rf_sample_value(in, 0, NULL);
    const char *text = rf_sample_value(in, 1, &size);

    (void)context;
    if (size != strlen("text a") || text[size - 1] != "abc"[*ids % 3])
        return rf_sample_fail(out, RF_ERR_FORMAT, "the row has another's file");
    return rf_sample_copy(out, 0, in, 0);
}

static rf_source *apply_read_files(rf_source *source)
{
    const rf_field fields[] = {token_field, {.name = "file", .dtype = RF_TEXT}};
    char options[PATH_MAX + 64];

    if (access(scratch_path("c"), F_OK) != 0) {
        scratch_file("a", "text a", strlen("text a"));
        scratch_file("b", "text b", strlen("text b"));
        scratch_file("c", "text c", strlen("text c"));
    }
    snprintf(options, sizeof options, "{\"fields\": [\"file\"], \"root\": \"%s\"}", scratch_path(""));
    source =
        transformed_source(source, (rf_transform_spec){.fields = fields, .field_count = 2, .transform = name_file});
    source = applied(source, "read_files", options);
    return transformed_source(source, (rf_transform_spec){.fields = fields, .field_count = 1, .transform = check_file});
}

static rf_source *apply_pad(rf_source *source)
{
    return applied(source, "pad", "{\"values\": {\"tokens\": 0}, \"side\": \"left\", \"multiple\": 4}");
}

/* A second packing would add `segments` again. */
static rf_source *tokens_alone(rf_source *source)
{
    return rf_source_describe(source)->field_count > 1 ? applied(source, "select", "{\"fields\": [\"tokens\"]}")
                                                       : source;
}

static rf_source *apply_packing(rf_source *source)
{
    return applied(tokens_alone(source), "pack_sequences", "{\"length\": 4, \"pool_tokens\": 20}");
}

static rf_source *apply_fitting(rf_source *source)
{
    return applied(tokens_alone(source), "pack_sequences", "{\"length\": 8, \"cut\": \"never\", \"pool_tokens\": 40}");
}

static rf_source *apply_bucket(rf_source *source)
{
    return applied(source, "bucket", "{\"max_tokens\": 16, \"pool_tokens\": 48}");
}

/* A row as a grey image, with a token's bytes in each line. */
enum { LINE = sizeof(int32_t), IMAGE_CLASSES = 3 };

static rf_status draw_row(void *context, const rf_sample *in, rf_sample *out)
{
    size_t size;
    const int32_t *ids = rf_sample_value(in, 0, &size);
    const int32_t label = ids[size / LINE - 1] % IMAGE_CLASSES;
    uint8_t *image = rf_sample_data(out, 1);

    (void)context;
    memset(image, 0, MOST_ROW * sizeof *ids);
    memcpy(image, ids, size);
    rf_sample_write(out, 0, ids, size);
    return rf_sample_write(out, 2, &label, sizeof label);
}

static rf_status read_mirrored_image(void *context, const rf_sample *in, rf_sample *out)
{
    const uint8_t *image = rf_sample_value(in, 1, NULL);
    const size_t length = (size_t)*rf_sample_shape(in, 0);
    uint8_t *ids = rf_sample_resize(out, 0, length);

    (void)context;
    for (size_t i = 0; i < length * LINE; i++)
        ids[i] = image[i / LINE * LINE + LINE - 1 - i % LINE];
    return RF_OK;
}

/* The last token shows what became of the image and the label. */
static rf_status mark_with_image(void *context, const rf_sample *in, rf_sample *out)
{
    uint64_t hash = 0;
    size_t size;

    (void)context;
    for (size_t field = 1; field <= 2; field++) {
        const void *value = rf_sample_value(in, field, &size);

        hash = XXH3_64bits_withSeed(value, size, hash);
    }
    rf_sample_copy(out, 0, in, 0);

    int32_t *last = (int32_t *)rf_sample_data(out, 0) + *rf_sample_shape(in, 0) - 1;
    if (*last)
        *last += SHIFT * (int32_t)(hash % 256);
    return RF_OK;
}

static rf_source *augmented(rf_source *source, const char *options,
                            rf_status (*read_back)(void *, const rf_sample *, rf_sample *))
{
    const rf_field fields[] = {token_field,
                               {.name = "image", .dtype = RF_UINT8, .ndim = 2, .shape = {MOST_ROW, LINE}},
                               {.name = "label", .dtype = RF_INT32}};

    source = transformed_source(source, (rf_transform_spec){.fields = fields, .field_count = 3, .transform = draw_row});
    return transform_with(applied(source, "augment", options), (rf_transform_spec){.transform = read_back});
}

static rf_source *apply_augment(rf_source *source)
{
    return augmented(source, "{\"recipe\": [{\"op\": \"RandomHorizontalFlip\", \"p\": 1}]}", read_mirrored_image);
}

static rf_source *apply_mixup(rf_source *source)
{
    return augmented(source,
                     "{\"recipe\": [{\"op\": \"RandomCrop\", \"size\": [30, 3]}, {\"op\": \"ToTensor\"}, "
                     "{\"op\": \"MixUp\", \"num_classes\": 3}]}",
                     mark_with_image);
}

const stage_kind stage_kinds[] = {
    {"transform", apply_transform, .model = model_shift},
    {"batched", apply_batched, .model = model_shift},
    {"filter", apply_filter, .model = model_filter, .by_row = true, .counts = true},
    {"flat_map", apply_flat_map, .model = model_flat_map, .counts = true},
    {"random batched", apply_random_batched, .random = true},
    {"random filter", apply_random_filter, .random = true, .counts = true},
    {"select", .apply = apply_select},
    {"conditions", apply_conditions, .model = model_filter, .by_row = true, .counts = true},
#if RF_WITH_SNDFILE
    {"decode_audio", .apply = apply_decode_audio},
#endif
    {"read_files", .apply = apply_read_files},
    {"pad", .apply = apply_pad},
    {"pack_sequences", apply_packing, .joins = true, .counts = true},
    {"pack_sequences, whole", apply_fitting, .joins = true, .reorders = true, .counts = true},
    {"bucket", apply_bucket, .reorders = true, .batches = true, .counts = true},
    {"augment", .apply = apply_augment},
    {"augment with MixUp", apply_mixup, .random = true, .batches = true},
};
const size_t stage_kind_count = COUNT_OF(stage_kinds);

/* ---- Pipelines ------------------------------------------------------------------------------------------------- */

static void describe(pipeline *p)
{
    const stage_kind *first = p->stages[0], *second = p->stages[1] ? p->stages[1] : &(stage_kind){.name = "nothing"};

    p->all = (stage_kind){.random = first->random || second->random,
                          .joins = first->joins || second->joins,
                          .reorders = first->reorders || second->reorders,
                          .batches = first->batches || second->batches,
                          .counts = first->counts || second->counts};
    p->modelled = !p->all.random && !(first->joins && second->by_row);
    snprintf(p->name, sizeof p->name, "source %d, %s, %s", p->source, first->name, second->name);
}

bool next_pipeline(source_kind source, size_t *number, pipeline *p)
{
    const size_t kinds = stage_kind_count;

    while (*number < kinds * (kinds + 1)) {
        const size_t first = *number % kinds, second = (*number)++ / kinds;

        *p = (pipeline){.source = source, .stages = {&stage_kinds[first], second ? &stage_kinds[second - 1] : NULL}};
        if (second &&
            (1 + (first + second) % (SOURCE_KINDS - 1) != source || (p->stages[0]->batches && p->stages[1]->counts)))
            continue;
        describe(p);
        reset_probe();
        return true;
    }
    return false;
}

rf_source *build_on(const pipeline *p, rf_source *source)
{
    source = p->stages[0]->apply(source);
    return p->stages[1] ? p->stages[1]->apply(source) : source;
}

rf_source *build(const pipeline *p)
{
    return build_on(p, documents(p->source));
}

static tokens run_model(const stage_kind *stage, tokens in)
{
    tokens out = {0};

    if (!stage || !stage->model)
        return in;
    for (size_t i = 0; i < in.count; i++)
        if (i == 0 || !in.at[i - 1])
            stage->model(in.at + i, &out);
    return out;
}

tokens expected_tokens(const pipeline *p)
{
    tokens all = {0}, plain = {0};

    for (int number = 0; number < DOCUMENTS; number++) {
        int32_t ids[MOST_TOKENS + 1];
        const size_t length = make_document((uint64_t)number, ids);

        for (size_t i = 0; i <= length && !(seen->bad_every && number % seen->bad_every == 0); i++)
            tokens_add(&all, ids[i]);
    }
    all = run_model(p->stages[1], run_model(p->stages[0], all));
    for (size_t i = 0; i < all.count; i++)
        if (all.at[i])
            tokens_add(&plain, all.at[i]);
    return plain;
}
