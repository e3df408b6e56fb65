/* The life of a format's source in the caller: making it, indexing it and freeing it. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/remarks.h"
#include "callbacks.h"

void rfi_dataset_free_borrowed(dataset *d)
{
    for (size_t i = 0; d->contents && i < d->list.count; i++)
        rfi_content_free(&d->contents[i]);
    d->list = (file_list){0};
    rfi_dataset_free(d);
}

static void free_source(void *source)
{
    driver_source *s = source;

    s->free_own(s);
    rfi_index_close(&s->index);
    rfi_categories_release(s->categories);
    free(s->category_names);
    if (s->borrows_files)
        rfi_dataset_free_borrowed(&s->data);
    else
        rfi_dataset_free(&s->data);
    rfi_driver_forget_counts(s);
    free(s->file_starts);
    free(s->parts.at);
    free(s->part_bytes);
    free(s->stored_parts);
    free(s);
}

void rfi_driver_extend_fingerprint(driver_source *source, uint64_t hash)
{
    snprintf(source->own_fingerprint, sizeof source->own_fingerprint, "%s-%016" PRIx64, source->data.fingerprint, hash);
    source->fingerprint = source->own_fingerprint;
}

rf_status rfi_driver_index(driver_source *source, const open_request *r, index_recipe recipe, rf_error *error)
{
    const offset_index *index = &source->index;

    recipe.fingerprint = source->data.fingerprint;
    recipe.context = source;
    if (!recipe.head_bytes) /* a stream's may leave files out */
        recipe.head_bytes = r->iterable ? LOOK_AHEAD_PIECE : LOOK_AHEAD_WHOLE;
    recipe.settings = &source->data.list.settings;
    RETURN_ON_ERROR(rfi_index_open(&source->index, source->data.contents, source->data.list.count, &recipe, error));
    if (r->iterable)
        return RF_OK;
    source->length = index->count;
    for (size_t i = 0; i < index->file_count; i++)
        rfi_request_count(r, i, index->starts[i + 1] - index->starts[i]);
    return RF_OK;
}

/* They are part of the fingerprint, since a run must not go on with other codes. */
static rf_status describe_categories(driver_source *source, rf_error *error)
{
    source->category_names = rfi_categories_text(source->categories);
    if (!source->category_names)
        return rfi_error_no_memory(error);

    const uint64_t hash = hash_with_text(0, source->fingerprint ? source->fingerprint : "");
    rfi_driver_extend_fingerprint(source, hash_with_text(hash, source->category_names));
    return RF_OK;
}

static rf_status prepare(const format *f, driver_source *source, open_request *r, rf_error *error)
{
    const size_t files = source->data.list.count;

    source->file_starts = calloc(files + 1, sizeof *source->file_starts);
    if (!source->file_starts)
        return rfi_error_no_memory(error);
    r->file_lengths = source->file_starts + 1;
    RETURN_ON_ERROR(f->prepare(source, r, error));
    if (source->data.partitions.count) /* on top of what the format has added */
        rfi_driver_extend_fingerprint(source, hash_with_text(source->data.partitions.hash, source->fingerprint));
    if (source->categories)
        RETURN_ON_ERROR(describe_categories(source, error));
    for (size_t i = 0; i < files; i++)
        source->file_starts[i + 1] += source->file_starts[i];
    source->counts = calloc(source->parts.count + 1, sizeof *source->counts);
    return source->counts ? RF_OK : rfi_error_no_memory(error);
}

rf_source *rfi_driver_open(const format *f, open_request *r, rf_error *error)
{
    driver_source *source = calloc(1, f->type->size);
    rf_source *published = NULL;
    rf_error reason = {.status = RF_OK};

    if (!source) {
        rfi_error_no_memory(error);
        return NULL;
    }

    const bool is_learning = r->categories != NULL;
    const rf_status status = is_learning ? RF_OK : rfi_categories_settle(f, r, &reason);

    *source = (driver_source){.ops = f->type->ops, .free_own = f->type->free_own, .data = r->data};
    source->borrows_files = is_learning;
    source->categories = is_learning ? NULL : r->categories;
    source->fingerprint = source->data.fingerprint;
    r->data = (dataset){0};
    if (status == RF_OK && prepare(f, source, r, &reason) == RF_OK) {
        published = rfi_source_with_locator(rfi_driver_publish(source, r, free_source, &reason), rfi_driver_locate);
        if (!published && reason.status == RF_ERR_ARGUMENT && source->data.list.count > 0) /* it refused the fields */
            rfi_error_prefix(&reason, "%s", source->data.list.files[0].name);
    }
    source->published = published;
    if (published && source->category_names) {
        rfi_source_set_categories(published, source->category_names);
        source->category_names = NULL;
    }
    if (!published) {
        rfi_error_copy(error, &reason);
        free_source(source);
    }
    return published;
}
