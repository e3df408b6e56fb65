/* The stage `decode_audio`: turns fields of encoded audio into floats, and passes the other fields on. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/number.h"
#include "base/schema.h"
#include "base/type.h"
#include "graph/source.h"
#include "stages/audio/clip.h"
#include "stages/audio/resampler.h"
#include "stages/audio/stage.h"
#include "stages/stages.h"

enum { FIELD, SAMPLE_RATE, MONO, CROP_SECONDS, MOST_BYTES };

static const option options[] = {
    [FIELD] = {.name = "field", .type = OPTION_ANY},
    [SAMPLE_RATE] = {.name = "sample_rate", .type = OPTION_COUNT, .least = 100, .most = 1000000},
    [MONO] = {.name = "mono", .type = OPTION_FLAG},
    [CROP_SECONDS] = {.name = "crop_seconds", .type = OPTION_ANY},
    [MOST_BYTES] =
        {.name = "max_bytes", .type = OPTION_COUNT, .least = 1, .most = MAX_BYTES, .fallback = DEFAULT_CLIP_BYTES},
    {0},
};

#define MOST_CROP_SECONDS 1e6

/* What becomes of a field of the source. */
typedef struct {
    enum { PASSED_ON, DECODED, DROPPED } use;
    size_t to;              /* its number in the result. The field with a decoded one's rate comes next */
    size_t path_index;      /* as in media_field */
    char *name, *rate_name; /* of a decoded one in the result */
} field_use;

typedef struct {
    uint32_t rate; /* 0: each file's own */
    bool mono;
    double crop_seconds; /* 0: no crop */
    uint64_t max_bytes;
    size_t decoded_count, field_count;
    field_use fields[];
} audio_stage;

/* The clips of a sample are cropped at one time, which must lie within the shortest. */
typedef struct {
    uint64_t random;
    uint64_t shortest; /* UINT64_MAX if the sample has only one */
    uint32_t rate;
} crop_draw;

/* ---- For each sample ------------------------------------------------------------------------------------------- */

static rf_status open_field(const audio_stage *s, const rf_sample *in, size_t field, audio_decoder *d, audio_clip *clip,
                            rf_error *error)
{
    byte_span file;

    file.data = rf_sample_value(in, field, &file.size);
    RETURN_ON_ERROR(rfi_audio_decoder_open(d, file, error));
    return rfi_audio_clip_whole(clip, d, s->rate, s->mono, error);
}

static rf_status fail_at(const field_use *use, const rf_sample *in, rf_sample *out, const rf_error *cause)
{
    size_t size = 0;
    const char *path = use->path_index == SIZE_MAX ? NULL : rf_sample_value(in, use->path_index, &size);

    if (size == 0)
        return rf_sample_fail(out, cause->status, "decode_audio: field \"%s\": %s", use->name, cause->message);
    return rf_sample_fail(out, cause->status, "decode_audio: field \"%s\": %.*s: %s", use->name,
                          (int)min_u64(size, 400), path, cause->message);
}

static rf_status measure_field(const audio_stage *s, const rf_sample *in, size_t field, crop_draw *draw,
                               rf_error *error)
{
    audio_decoder d = {0};
    audio_clip clip;
    const rf_status status = open_field(s, in, field, &d, &clip, error);

    rfi_audio_decoder_close(&d);
    RETURN_ON_ERROR(status);
    if (draw->rate && draw->rate != clip.rate)
        return rf_error_set(error, RF_ERR_SAMPLE,
                            "it is at %" PRIu32 " Hz and is cropped with a field at %" PRIu32 " Hz; give `sample_rate`",
                            clip.rate, draw->rate);
    draw->rate = clip.rate;
    draw->shortest = min_u64(draw->shortest, clip.frames);
    return RF_OK;
}

static rf_status draw_crop(const audio_stage *s, const rf_sample *in, rf_sample *out, crop_draw *draw)
{
    rf_error error;

    *draw = (crop_draw){.random = rf_sample_random(out), .shortest = UINT64_MAX};
    for (size_t i = 0; i < s->field_count && s->decoded_count > 1; i++)
        if (s->fields[i].use == DECODED && !rf_sample_is_null(in, i) && measure_field(s, in, i, draw, &error) != RF_OK)
            return fail_at(&s->fields[i], in, out, &error);
    return RF_OK;
}

static void crop(const audio_stage *s, const crop_draw *draw, audio_clip *clip)
{
    const uint64_t wanted = max_u64((uint64_t)llround(s->crop_seconds * clip->rate), 1);
    const uint64_t available = min_u64(clip->frames, draw->shortest);

    if (available > wanted)
        clip->first = draw->random % (available - wanted + 1);
    clip->frames = min_u64(clip->frames, wanted);
}

static rf_status write_clip(const audio_stage *s, const audio_clip *clip, audio_decoder *d, rf_sample *out, size_t to,
                            rf_error *error)
{
    const int64_t shape[] = {clip->channels, (int64_t)clip->frames};
    const int32_t rate = (int32_t)clip->rate;

    RETURN_ON_ERROR(rfi_audio_clip_check_size(clip, d, s->max_bytes, error));
    if (!s->rate)
        memcpy(rf_sample_data(out, to + 1), &rate, sizeof rate);

    float *values = rf_sample_reshape(out, to, s->mono ? shape + 1 : shape);
    if (!values)
        return rfi_error_no_memory(error);
    return rfi_audio_clip_read(clip, d, values, error);
}

static rf_status decode_field(const audio_stage *s, const rf_sample *in, size_t field, const crop_draw *draw,
                              rf_sample *out)
{
    audio_decoder d = {0};
    audio_clip clip;
    rf_error error;
    rf_status status = open_field(s, in, field, &d, &clip, &error);

    if (status == RF_OK) {
        if (s->crop_seconds > 0)
            crop(s, draw, &clip);
        status = write_clip(s, &clip, &d, out, s->fields[field].to, &error);
    }
    rfi_audio_decoder_close(&d);
    return status == RF_OK ? RF_OK : fail_at(&s->fields[field], in, out, &error);
}

static rf_status refuse_null(const field_use *use, const rf_sample *in, rf_sample *out)
{
    rf_error cause;

    /* Hugging Face leaves the bytes out where it keeps only the path of a file. */
    if (use->path_index != SIZE_MAX && !rf_sample_is_null(in, use->path_index))
        rfi_stage_refuse_unread(&cause);
    else
        rf_error_set(&cause, RF_ERR_SAMPLE, "the sample has no audio; filter such samples out first, or skip bad ones");
    return fail_at(use, in, out, &cause);
}

static rf_status transform(void *context, const rf_sample *in, rf_sample *out)
{
    const audio_stage *s = context;
    crop_draw draw = {0};

    if (s->crop_seconds > 0)
        RETURN_ON_ERROR(draw_crop(s, in, out, &draw));
    for (size_t i = 0; i < s->field_count; i++) {
        const field_use *use = &s->fields[i];

        if (use->use == PASSED_ON)
            RETURN_ON_ERROR(rf_sample_copy(out, use->to, in, i));
        else if (use->use == DECODED && rf_sample_is_null(in, i))
            return refuse_null(use, in, out);
        else if (use->use == DECODED)
            RETURN_ON_ERROR(decode_field(s, in, i, &draw, out));
    }
    return RF_OK;
}

/* ---- From the options ------------------------------------------------------------------------------------------ */

static rf_status mark_decoded(audio_stage *s, const rf_source *source, const char *name, rf_error *error)
{
    media_field found;

    RETURN_ON_ERROR(rfi_stage_find_media(source, name, &found, error));

    const rf_field *field = &rf_source_describe(source)->fields[found.index];
    field_use *use = &s->fields[found.index];
    if (field->dtype != RF_BYTES)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the field \"%s\" is %s, but must be the bytes of a file%s", name,
                            rfi_type_text(field).text,
                            field->dtype == RF_TEXT ? "; if it has paths, put read_files first" : "");
    if (use->use == DECODED)
        return rf_error_set(error, RF_ERR_ARGUMENT, "`field` names \"%s\" twice", name);

    const size_t rate_name_size = strlen(name) + sizeof "_sample_rate";
    *use = (field_use){
        .use = DECODED, .path_index = found.path_index, .name = strdup(name), .rate_name = malloc(rate_name_size)};
    if (!use->name || !use->rate_name)
        return rfi_error_no_memory(error);
    snprintf(use->rate_name, rate_name_size, "%s_sample_rate", name);
    if (found.path_index != SIZE_MAX)
        s->fields[found.path_index].use = DROPPED;
    s->decoded_count++;
    return RF_OK;
}

/* With no `field`: "audio", or else the only field of bytes. */
static rf_status mark_default(audio_stage *s, const rf_source *source, rf_error *error)
{
    const rf_field *fields = rf_source_describe(source)->fields;
    name_list candidates = {0};
    size_t count = 0, last = 0;
    media_field found;

    if (rfi_stage_find_media(source, "audio", &found, NULL) == RF_OK)
        return mark_decoded(s, source, "audio", error);
    for (size_t i = 0; i < s->field_count; i++) {
        if (fields[i].dtype == RF_BYTES) {
            rfi_name_list_add(&candidates, fields[i].name);
            last = i;
            count++;
        }
    }
    if (count == 0)
        return rf_error_set(error, RF_ERR_ARGUMENT, "no field has bytes; if one has paths, put read_files first");
    if (count > 1)
        return rf_error_set(error, RF_ERR_ARGUMENT, "several fields could be the audio (%s); set `field` to one",
                            candidates.text);
    return mark_decoded(s, source, fields[last].name, error);
}

static rf_status mark_fields(audio_stage *s, const stage_request *request, rf_error *error)
{
    static const char expected[] = "a name, or a list of one or more";
    const cJSON *given = option_value(request->options, &options[FIELD]);

    if (!given)
        return mark_default(s, request->source, error);
    if (cJSON_IsString(given))
        return mark_decoded(s, request->source, given->valuestring, error);
    if (!cJSON_IsArray(given) || !given->child)
        return rfi_stage_refuse_option("field", expected, given, error);
    for (const cJSON *name = given->child; name; name = name->next) {
        if (!cJSON_IsString(name))
            return rfi_stage_refuse_option("field", expected, given, error);
        RETURN_ON_ERROR(mark_decoded(s, request->source, name->valuestring, error));
    }
    return RF_OK;
}

static rf_status configure(audio_stage *s, const stage_request *request, rf_error *error)
{
    const cJSON *seconds = option_value(request->options, &options[CROP_SECONDS]);

    s->rate = (uint32_t)option_count(request->options, &options[SAMPLE_RATE]);
    s->mono = !cJSON_IsFalse(option_value(request->options, &options[MONO]));
    s->max_bytes = option_count(request->options, &options[MOST_BYTES]);
    if (seconds) {
        s->crop_seconds = seconds->valuedouble;
        if (!cJSON_IsNumber(seconds) || s->crop_seconds <= 0 || s->crop_seconds > MOST_CROP_SECONDS)
            return rfi_stage_refuse_option("crop_seconds", "a number above 0 and up to a million", seconds, error);
    }
    RETURN_ON_ERROR(mark_fields(s, request, error));
    RETURN_ON_ERROR(rfi_audio_decoder_load(error));
    return s->rate ? rfi_audio_resampler_load(error) : RF_OK;
}

/* `fields` has room for a rate beside each decoded field. */
static rf_status list_fields(audio_stage *s, const rf_source *source, rf_field *fields, size_t *count, rf_error *error)
{
    for (size_t i = 0; i < s->field_count; i++) {
        const rf_field *field = &rf_source_describe(source)->fields[i];
        field_use *use = &s->fields[i];
        size_t taken;

        use->to = *count;
        if (use->use == PASSED_ON)
            fields[(*count)++] = *field;
        if (use->use != DECODED)
            continue;
        fields[(*count)++] = (rf_field){.name = use->name,
                                        .dtype = RF_FLOAT32,
                                        .ndim = s->mono ? 1 : 2,
                                        .shape = {RF_VARIABLE, s->mono ? 0 : RF_VARIABLE}};
        if (s->rate)
            continue;
        if (rfi_stage_find_field(source, use->rate_name, &taken, NULL) == RF_OK)
            return rf_error_set(error, RF_ERR_ARGUMENT,
                                "each clip's rate would go in \"%s\", which is already a field; give `sample_rate`, or "
                                "rename that field with `select`",
                                use->rate_name);
        fields[(*count)++] = (rf_field){.name = use->rate_name, .dtype = RF_INT32};
    }
    return RF_OK;
}

static void destroy(void *context)
{
    audio_stage *s = context;

    for (size_t i = 0; i < s->field_count; i++) {
        free(s->fields[i].name);
        free(s->fields[i].rate_name);
    }
    free(s);
}

static rf_source *publish(audio_stage *s, const stage_request *request, rf_error *error)
{
    rf_field *fields = calloc(s->field_count + s->decoded_count + 1, sizeof *fields);
    rf_transform_spec spec = {.size = sizeof spec,
                              .fields = fields,
                              .context = s,
                              .transform = transform,
                              .destroy = destroy,
                              .fingerprint = request->fingerprint,
                              .name = "decode_audio"};
    rf_source *made = NULL;

    if (!fields)
        rfi_error_no_memory(error);
    else if (list_fields(s, request->source, fields, &spec.field_count, error) == RF_OK)
        made = rf_source_transform(request->source, &spec, error);
    free(fields);
    if (!made)
        return NULL;
    made->moves_at_random = s->crop_seconds > 0;
    for (size_t i = 0; i < s->field_count; i++)
        if (s->fields[i].use == PASSED_ON)
            made->passed[s->fields[i].to] = i;
    return made;
}

static rf_source *apply(const stage_request *request, rf_error *error)
{
    const size_t field_count = rf_source_describe(request->source)->field_count;
    audio_stage *s = calloc(1, sizeof *s + field_count * sizeof *s->fields);
    rf_source *made = NULL;

    if (!s) {
        rfi_error_no_memory(error);
        return NULL;
    }
    s->field_count = field_count;
    if (configure(s, request, error) == RF_OK)
        made = publish(s, request, error);
    if (!made)
        destroy(s);
    return made;
}

const stage_type rfi_decode_audio_stage = {.name = "decode_audio", .options = options, .apply = apply};
