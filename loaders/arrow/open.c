/* A source from the caller's own Arrow streams. */
#include "arrow.h"
#include "base/error.h"
#include "base/sized.h"

ASSERT_ENDS_WITH(rf_arrow_spec, fingerprint);
ASSERT_ENDS_WITH(rf_arrow_part, column_count);

const stage *const rfi_arrow_stages[] = {&rfi_stage_columns, &rfi_stage_documents, &rfi_stage_images, NULL};

static const char *const source_name = "the Arrow source";

enum { MODE = ARROW_OPTION_COUNT, FIELDS, MAX_MAP_BYTES };

static const option own_options[] = {
    ARROW_OPTIONS,
    [MODE] = {.name = "mode", .type = OPTION_TEXT},
    [FIELDS] = {.name = "fields", .type = OPTION_NAMES},

    /* By default there is no bound, since the batches may well be the caller's memory already, or a mapped file. */
    [MAX_MAP_BYTES] = {"max_map_bytes", OPTION_COUNT, .least = 1, .most = UINT64_C(1) << 53, .fallback = RF_UNLIMITED},
    {0},
};

static rf_status read_options(open_request *r, rf_error *error)
{
    enum { COUNT = 4 };
    const option *const tables[COUNT] = {own_options, rfi_column_options, rfi_stage_images.options,
                                         rfi_stage_documents.options};
    const char *mode = cJSON_GetStringValue(option_value(r->options, &own_options[MODE]));
    rf_status status = rfi_options_check_keys(r->options, tables, COUNT, "Arrow", error);

    for (size_t i = 0; status == RF_OK && i < COUNT; i++)
        status = rfi_options_check_values(r->options, tables[i], error);
    r->fields = option_value(r->options, &own_options[FIELDS]);
    r->iterable = !mode || strcmp(mode, "iterable") == 0;
    if (status == RF_OK && !r->iterable && strcmp(mode, "map") != 0)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the option `mode` must be \"map\" or \"iterable\", not \"%s\"",
                            mode);
    return status;
}

static rf_status take_spec(arrow_source *source, const rf_arrow_spec *spec, const open_request *r, rf_error *error)
{
    if (!spec->open || !spec->schema || !spec->schema->release)
        return rf_error_set(error, RF_ERR_ARGUMENT, "rf_arrow_spec needs `open`, and a `schema` that is not released");
    source->spec = *spec;
    source->spec.destroy = NULL; /* until all has gone well, the context is still the caller's */
    source->base.fingerprint = spec->fingerprint;
    source->base.single_pass = !spec->replayable && !spec->seekable;
    source->max_map_bytes = option_count(r->options, &own_options[MAX_MAP_BYTES]);
    for (uint64_t i = 0; i < max_u64(spec->parts, 1); i++) {
        const uint64_t length = spec->part_lengths ? spec->part_lengths[i] : RF_UNKNOWN;

        RETURN_ON_ERROR(rfi_parts_add(&source->base.parts, (file_part){.end = length, .length = length}, error));
    }
    return rfi_arrow_plan(&source->plan, spec->schema, r, source_name, error);
}

static rf_source *open_source(const rf_arrow_spec *given, open_request *r, rf_error *error)
{
    rf_source *published = NULL;
    rf_arrow_spec spec;

    if (rfi_sized_read(&spec, sizeof spec, given, "rf_arrow_spec", error) != RF_OK)
        return NULL;

    arrow_source *source = rfi_arrow_source_new(error);
    if (!source)
        return NULL;
    if (take_spec(source, &spec, r, error) == RF_OK)
        published = rfi_arrow_publish(source, r, error);
    if (!published)
        rfi_driver_free(source);
    for (const stage *const *s = rfi_arrow_stages; published && *s; s++) {
        rf_source *wrapped = (*s)->wrap(published, r, error);

        rf_source_close(published);
        published = wrapped;
    }
    if (published)
        source->spec.destroy = spec.destroy;
    return published;
}

rf_source *rf_source_from_arrow(const rf_arrow_spec *spec, const char *options, rf_error *error)
{
    cJSON *parsed = rfi_options_parse(options, error);
    open_request r = {.paths = &source_name, .path_count = 1, .options = parsed};
    rf_source *source = parsed && read_options(&r, error) == RF_OK ? open_source(spec, &r, error) : NULL;

    cJSON_Delete(parsed);
    return source;
}
