#include "inference.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "io/index.h"
#include "parts.h"
#include "request.h"

#define MOST_READ_WHOLE (1024 * MIB)

/* Opening a pipe waits for this much. It is also what larger data is read for at its start. */
#define FIRST_BYTES (4 * MIB)

/* The other places. Behind a URL each is a request, or fetches a block of some megabytes. */
enum { LOCAL_PLACES = 256, REMOTE_PLACES = 8 };
#define PLACE_BYTES (256 * KIB)

/* A budget that is spent within fewer files gains less by reading ahead than it would waste. */
enum { LEAST_FILES_IN_BUDGET = 100 };

/* ---- Which data to look at ---- */

static rf_status list_every_file(const file_list *list, const content *contents, inference_ranges *ranges,
                                 rf_error *error)
{
    ranges->at = calloc(list->count + 1, sizeof *ranges->at);
    if (!ranges->at)
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < list->count; i++)
        ranges->at[ranges->count++] = (content_range){.content = &contents[i], .size = RF_UNLIMITED};
    return RF_OK;
}

/* `offset` counts stored bytes. A file that cannot be entered there is read at its start. */
static content_range range_near(const content *c, uint64_t offset)
{
    content_range range = {.content = c, .size = PLACE_BYTES};

    if (content_is_seekable(c)) {
        const uint64_t size = content_size(c);
        const uint64_t begin = (uint64_t)((double)offset / (double)c->file->size * (double)size);

        range.begin = min_u64(begin, size - min_u64(size, PLACE_BYTES));
    }
    return range;
}

/* The places are evenly spaced over the stored bytes, and the last is the end of the data. */
static rf_status list_places(const file_list *list, const content *contents, uint64_t places, inference_ranges *ranges,
                             rf_error *error)
{
    const content *c = contents;
    uint64_t before = 0; /* the bytes of the files before `c` */

    ranges->at = calloc(places + 1, sizeof *ranges->at);
    if (!ranges->at)
        return rfi_error_no_memory(error);
    while (c->file->size == 0)
        c++;
    ranges->at[ranges->count++] = (content_range){.content = c, .size = FIRST_BYTES};
    for (uint64_t i = 1; i <= places; i++) {
        const uint64_t offset = part_begin(list->size - 1, places, i);
        const content_range *last = &ranges->at[ranges->count - 1];

        for (; offset >= before + c->file->size; c++)
            before += c->file->size;

        const content_range range = range_near(c, offset - before);
        if (c != last->content || range.begin >= last->begin + last->size)
            ranges->at[ranges->count++] = range;
    }
    return RF_OK;
}

rf_status rfi_inference_ranges(const dataset *d, const open_request *r, uint64_t infer_bytes, bool read_anyway,
                               inference_ranges *ranges, rf_error *error)
{
    const file_list list = dataset_samples(d);
    const uint64_t places = r->remote ? REMOTE_PLACES : LOCAL_PLACES;
    const uint64_t most_read_whole = r->remote ? FIRST_BYTES + places * PLACE_BYTES : MOST_READ_WHOLE;

    *ranges = (inference_ranges){.budget = RF_UNLIMITED};
    if (infer_bytes)
        ranges->budget = infer_bytes;
    else if (list.has_pipe)
        ranges->budget = FIRST_BYTES;
    else if (read_anyway || list.size <= most_read_whole || (r->tally && r->tally->recording))
        ranges->whole = true;
    else
        return list_places(&list, d->contents, places, ranges, error);
    return list_every_file(&list, d->contents, ranges, error);
}

static void add_stored_range(const void *ranges, size_t index, range_list *list)
{
    const content_range *range = (const content_range *)ranges + index;
    const content *c = range->content;
    const uint64_t begin = rfi_stored_offset(c, range->begin, content_size(c));

    rfi_range_list_add(list, c->file, begin, begin + min_u64(range->size, LOOK_AHEAD_WHOLE));
}

void rfi_inference_look_ahead(const inference_ranges *ranges, size_t index, bool is_shared)
{
    const file *middle = ranges->at[ranges->count / 2].content->file;
    const file_pass pass = {.steps = ranges->count,
                            .step_bytes = min_u64(middle->size, ranges->whole ? LOOK_AHEAD_WHOLE : PLACE_BYTES),
                            .sample = middle,
                            .add_ranges = add_stored_range,
                            .context = ranges->at,
                            .is_shared = is_shared};

    if (ranges->budget / max_u64(middle->size, 1) >= LEAST_FILES_IN_BUDGET)
        rfi_look_ahead_in(&pass, index);
}

/* ---- In the cache, as an index whose entries are the bytes of the result's text ---- */

typedef struct {
    const inference_recipe *recipe;
    const content *first;
    char *text; /* once it has been inferred */
} cache_writer;

static rf_status infer_text(cache_writer *w, rf_error *error)
{
    cJSON *result = NULL;
    const rf_status status = w->recipe->infer(w->recipe->context, &result, error);

    if (status == RF_OK)
        w->text = cJSON_PrintUnformatted(result);
    cJSON_Delete(result);
    RETURN_ON_ERROR(status);
    return w->text ? RF_OK : rfi_error_no_memory(error);
}

static rf_status write_entries(void *context, const content *c, index_writer *index, rf_error *error)
{
    cache_writer *w = context;

    if (c != w->first)
        return RF_OK;
    if (!w->text)
        RETURN_ON_ERROR(infer_text(w, error));
    for (const char *at = w->text; *at; at++)
        RETURN_ON_ERROR(rfi_index_append(index, at, error));
    return RF_OK;
}

static rf_status infer_through_cache(const dataset *d, const inference_recipe *recipe, cJSON **result, rf_error *error)
{
    cache_writer writer = {.recipe = recipe, .first = d->contents};
    const index_recipe entries = {.kind = recipe->kind,
                                  .version = recipe->version,
                                  .options = hash_pair(recipe->options, recipe->partial),
                                  .fingerprint = d->fingerprint,
                                  .entry_size = 1,
                                  .build = write_entries,
                                  .context = &writer,
                                  .settings = &d->list.settings};
    offset_index index;
    const rf_status status = rfi_index_open(&index, d->contents, d->list.count, &entries, error);

    cJSON_free(writer.text);
    RETURN_ON_ERROR(status);
    *result = cJSON_ParseWithLength(index.entries, index.count);
    rfi_index_close(&index);
    return *result ? RF_OK : rfi_error_no_memory(error);
}

/* ---- In a manifest, under a key that covers the recipe and the result, so one that was edited is not found ---- */

typedef struct {
    char text[64];
} manifest_key;

static manifest_key key_of(const inference_recipe *recipe, const cJSON *result)
{
    const uint64_t hash = hash_pair(hash_pair(recipe->version, recipe->options), rfi_json_hash(result));
    manifest_key key;

    snprintf(key.text, sizeof key.text, "%s-%016" PRIx64, recipe->kind, hash);
    return key;
}

static const cJSON *find_in_manifest(const cJSON *inferred, const inference_recipe *recipe)
{
    const cJSON *result;

    cJSON_ArrayForEach (result, inferred)
        if (strcmp(result->string, key_of(recipe, result).text) == 0)
            return result;
    return NULL;
}

static rf_status note_for_manifest(tally *t, const inference_recipe *recipe, const cJSON *result, rf_error *error)
{
    if (find_in_manifest(t->inferred, recipe))
        return RF_OK;
    if (!t->inferred)
        t->inferred = cJSON_CreateObject();

    cJSON *copy = cJSON_Duplicate(result, true);
    if (cJSON_AddItemToObject(t->inferred, key_of(recipe, result).text, copy))
        return RF_OK;
    cJSON_Delete(copy);
    return rfi_error_no_memory(error);
}

rf_status rfi_infer(const dataset *d, const open_request *r, const inference_recipe *recipe, cJSON **result,
                    rf_error *error)
{
    const cJSON *known = find_in_manifest(r->known_inferences, recipe);

    *result = NULL;
    if (known) {
        *result = cJSON_Duplicate(known, true);
        return *result ? RF_OK : rfi_error_no_memory(error);
    }
    if (d->list.has_pipe || d->list.count == 0)
        return recipe->infer(recipe->context, result, error);
    if (recipe->uncached)
        RETURN_ON_ERROR(recipe->infer(recipe->context, result, error));
    else
        RETURN_ON_ERROR(infer_through_cache(d, recipe, result, error));
    if (r->tally && r->tally->recording)
        return note_for_manifest(r->tally, recipe, *result, error);
    return RF_OK;
}
