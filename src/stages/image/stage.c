/* A transform that turns fields of encoded images into pixels, and passes the other fields on. */
#include "stages/image/stage.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "stages/image/resample.h"

/* A worker keeps its memory for the next image, unless one giant has made it this large. */
#define MOST_BYTES_KEPT (64 * MIB)

/* A mix has a worker for each of its sources, so only the first few of a process keep any. */
enum { MOST_KEEPERS = 16 };
static atomic_uint open_workers;

const char *const rfi_image_endings[] = {IMAGE_ENDINGS, NULL};

typedef struct {
    recipe recipe;
    rf_source *inner;   /* not a reference of its own: the transform holds one */
    char *path;         /* for errors, where the source does not give a place */
    size_t field_count; /* without the place */
    bool is_image[];
} image_stage;

typedef struct {
    decoding decoding; /* first, so that choose() can find the rest */
    const image_stage *stage;
    uint64_t key;
    view view;
    resampler resampler;
    bytes pixels, scan;
    bool keeps_memory;
} image_worker;

static rf_status choose(decoding *d, const image_header *header, rf_error *error)
{
    image_worker *w = (image_worker *)d;
    const rf_status status = rfi_view_choose(&w->view, &w->stage->recipe, header, w->key, error);

    d->wanted = w->view.region;
    return status;
}

static rf_status open_worker(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    image_worker *w = calloc(1, sizeof *w);

    (void)worker;
    if (!w)
        return rfi_error_no_memory(error);
    w->decoding = (decoding){.choose = choose, .memory = &w->pixels, .scan_memory = &w->scan};
    w->stage = context;
    w->keeps_memory = atomic_fetch_add(&open_workers, 1) < MOST_KEEPERS;
    rfi_resampler_init(&w->resampler, &w->stage->recipe.form, rfi_kernels_best());
    *state = w;
    return RF_OK;
}

static void free_memory(image_worker *w)
{
    rfi_resampler_free(&w->resampler);
    rfi_bytes_free(&w->pixels);
    rfi_bytes_free(&w->scan);
}

static void close_worker(void *state)
{
    atomic_fetch_sub(&open_workers, 1);
    free_memory(state);
    free(state);
}

static void shape_of(const pixel_form *form, int64_t height, int64_t width, int64_t *shape)
{
    shape[form->channels_first ? 0 : 2] = form->channels;
    shape[form->channels_first] = height;
    shape[form->channels_first + 1] = width;
}

static rf_status fail_at(const image_stage *s, const rf_sample *in, size_t field, rf_sample *out, const rf_error *cause)
{
    const rf_source_info *inner = rf_source_describe(s->inner);
    size_t size = strlen(s->path);
    const char *place = inner->field_count > s->field_count ? rf_sample_value(in, s->field_count, &size) : s->path;

    return rf_sample_fail(out, cause->status, "%.*s: field `%s`: %s", (int)size, place, inner->fields[field].name,
                          cause->message);
}

static rf_status convert(image_worker *w, const rf_sample *in, size_t field, rf_sample *out)
{
    decoding *d = &w->decoding;
    int64_t shape[3];
    rf_error error;

    d->data = rf_sample_value(in, field, &d->size);
    if (rfi_image_decode(d, &error) != RF_OK)
        return fail_at(w->stage, in, field, out, &error);
    shape_of(&w->stage->recipe.form, w->view.axes[DOWN].count, w->view.axes[ACROSS].count, shape);

    void *to = rf_sample_reshape(out, field, shape);
    if (!to)
        return RF_ERR_MEMORY;
    if (rfi_resample(&w->resampler, d->pixels, &w->view, to, &error) != RF_OK)
        return fail_at(w->stage, in, field, out, &error);
    return RF_OK;
}

/* A sample's images share their random numbers, so that pairs of one size stay aligned. */
static rf_status transform(void *context, const rf_sample *in, rf_sample *out)
{
    image_worker *w = context;
    rf_status status = RF_OK;

    w->key = rf_sample_random(out);
    for (size_t i = 0; status == RF_OK && i < w->stage->field_count; i++) {
        if (!w->stage->is_image[i])
            status = rf_sample_copy(out, i, in, i);
        else
            status = rf_sample_is_null(in, i) ? rf_sample_set_null(out, i) : convert(w, in, i, out);
    }
    if (!w->keeps_memory || w->pixels.capacity + w->scan.capacity > MOST_BYTES_KEPT)
        free_memory(w);
    return status;
}

static void destroy(void *context)
{
    image_stage *s = context;

    free(s->path);
    free(s);
}

/* As are "image", "img" and Hugging Face's "image.bytes", and a tar member's "jpg", "left.png" and "jpg;png". */
static bool is_named_like_a_image(const char *name)
{
    const char *last = name + strlen(name);

    while (last > name && !strchr(".;", last[-1]))
        last--;
    for (const char *const *ending = rfi_image_endings; *ending; ending++)
        if (strcasecmp(last, *ending + 1) == 0)
            return true;
    return strncasecmp(name, "image", 5) == 0 || strncasecmp(name, "img", 3) == 0;
}

static rf_status refuse_choice(const image_stage *s, const char *name, rf_error *error)
{
    const rf_field *fields = rf_source_describe(s->inner)->fields;
    name_list known = {0};

    for (size_t i = 0; i < s->field_count; i++)
        if (fields[i].dtype == RF_BYTES)
            rfi_name_list_add(&known, fields[i].name);
    if (name)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "%s: the option `decode` names `%s`, but the fields of bytes are: %s", s->path, name,
                            *known.text ? known.text : "none");
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "%s: the options are for pictures, but no field is known to hold any; name it with `decode`. "
                        "The fields of bytes are: %s",
                        s->path, *known.text ? known.text : "none");
}

static rf_status mark_named(image_stage *s, const char *name, rf_error *error)
{
    const rf_field *fields = rf_source_describe(s->inner)->fields;

    for (size_t i = 0; i < s->field_count; i++) {
        if (fields[i].dtype == RF_BYTES && strcmp(fields[i].name, name) == 0) {
            s->is_image[i] = true;
            return RF_OK;
        }
    }
    return refuse_choice(s, name, error);
}

/* The fields of bytes that are named like images, or else the only one. */
static rf_status mark_likely(image_stage *s, rf_error *error)
{
    const rf_field *fields = rf_source_describe(s->inner)->fields;
    size_t candidates = 0, marked = 0, last = 0;

    for (size_t i = 0; i < s->field_count; i++) {
        if (fields[i].dtype == RF_BYTES) {
            s->is_image[i] = is_named_like_a_image(fields[i].name);
            marked += s->is_image[i];
            candidates++;
            last = i;
        }
    }
    if (candidates == 1)
        s->is_image[last] = true;
    return marked || candidates == 1 ? RF_OK : refuse_choice(s, NULL, error);
}

static rf_status mark_images(image_stage *s, const cJSON *decode, rf_error *error)
{
    if (!decode || cJSON_IsTrue(decode))
        return mark_likely(s, error);
    if (cJSON_IsString(decode))
        return mark_named(s, decode->valuestring, error);

    const cJSON *name = cJSON_IsArray(decode) ? decode->child : NULL;
    for (; name && cJSON_IsString(name); name = name->next) {
        const rf_status status = mark_named(s, name->valuestring, error);
        if (status != RF_OK || !name->next)
            return status;
    }
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "the option `decode` must be true, false or a list of fields, such as [\"jpg\"]");
}

static rf_source *publish(image_stage *s, rf_error *error)
{
    const uint32_t *size = recipe_fixed_size(&s->recipe);
    rf_field *fields = calloc(s->field_count, sizeof *fields);

    if (!fields) {
        rfi_error_no_memory(error);
        return NULL;
    }
    memcpy(fields, rf_source_describe(s->inner)->fields, s->field_count * sizeof *fields);
    for (size_t i = 0; i < s->field_count; i++) {
        if (!s->is_image[i])
            continue;
        fields[i] = (rf_field){.name = fields[i].name,
                               .dtype = s->recipe.form.floats ? RF_FLOAT32 : RF_UINT8,
                               .ndim = 3,
                               .nullable = fields[i].nullable};
        shape_of(&s->recipe.form, size[DOWN] ? (int64_t)size[DOWN] : RF_VARIABLE,
                 size[ACROSS] ? (int64_t)size[ACROSS] : RF_VARIABLE, fields[i].shape);
    }

    /* No option here moves a sample, so the fingerprint has none: a run may resume at another size. */
    const rf_transform_spec spec = {.size = sizeof spec,
                                    .fields = fields,
                                    .field_count = s->field_count,
                                    .context = s,
                                    .transform = transform,
                                    .worker_open = open_worker,
                                    .worker_close = close_worker,
                                    .destroy = destroy,
                                    .name = "decode images"};
    rf_source *published = rf_source_transform(s->inner, &spec, error);
    free(fields);
    return published;
}

static bool gives_places(const rf_source *source)
{
    const rf_source_info *info = rf_source_describe(source);

    return strcmp(info->fields[info->field_count - 1].name, IMAGE_PLACE_FIELD) == 0;
}

static rf_source *add_decoding(rf_source *source, const open_request *r, rf_error *error)
{
    const rf_source_info *info = rf_source_describe(source);
    image_stage *s = calloc(1, sizeof *s + info->field_count * sizeof *s->is_image);
    rf_source *published = NULL;

    if (!s || !(s->path = strdup(rfi_name_shown(r->paths[0]).text))) {
        free(s);
        rfi_error_no_memory(error);
        return NULL;
    }
    s->inner = source;
    s->field_count = info->field_count - gives_places(source);
    if (rfi_keywords_read(&s->recipe, r->options, error) == RF_OK &&
        mark_images(s, rfi_recipe_decode(r->options), error) == RF_OK)
        published = publish(s, error);
    if (!published)
        destroy(s);
    return published;
}

bool rfi_images_asked_for(const open_request *r, bool by_default)
{
    const cJSON *decode = rfi_recipe_decode(r->options);

    return decode ? !cJSON_IsFalse(decode) : by_default || rfi_recipe_first_given(r->options);
}

static rf_source *wrap(rf_source *source, const open_request *r, rf_error *error)
{
    const char *unused = rfi_recipe_first_given(r->options);

    if (rfi_images_asked_for(r, gives_places(source)))
        return add_decoding(source, r, error);
    if (!unused)
        return rf_source_retain(source);
    rf_error_set(error, RF_ERR_ARGUMENT, "the option `%s` works on pixels, so it cannot go with decode=false", unused);
    return NULL;
}

const stage rfi_stage_images = {.options = rfi_recipe_options, .wrap = wrap};
