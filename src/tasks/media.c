/*
 * A value is an image or audio if its file's name says so, or else its field's. Then it must decode, whatever it holds.
 * Any other value is decoded only if it begins as such a file does.
 */
#include "tasks/media.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/number.h"
#include "stages/audio/clip.h"
#include "stages/audio/stage.h"
#include "stages/image/decode.h"
#include "stages/image/stage.h"
#include "stages/stages.h"

enum { NAME_SHOWN = 300 };

typedef struct {
    const char *data;
    size_t size;
} text_span;

typedef struct {
    const char *name; /* of a field that holds it */
    const char *const *endings;
    bool (*has_signature)(text_span value);
    rf_status (*decode)(media_checker *c, text_span value, rf_error *error);
} medium;

typedef struct {
    size_t index;
    size_t path_index;     /* of the field that has its file's name, or SIZE_MAX */
    const medium *by_name; /* or NULL */
} checked_field;

struct media_checker {
    const rf_source_info *info;
    bytes decoded, scan;
    size_t key_index; /* of WebDataset's key, or SIZE_MAX */
    size_t count;
    checked_field fields[];
};

static bool has_at(text_span value, size_t offset, const char *text)
{
    return value.size >= offset + strlen(text) && memcmp(value.data + offset, text, strlen(text)) == 0;
}

/* ---- Images ---------------------------------------------------------------------------------------------------- */

/* Three bytes are too few to tell a JPEG from raw numbers, so its first segment must be followed by another. */
static bool begins_as_jpeg(text_span value)
{
    const unsigned char *data = (const unsigned char *)value.data;

    if (!has_at(value, 0, "\xFF\xD8\xFF") || value.size < 6 || data[3] < 0xC0)
        return false;
    return has_at(value, 4 + ((size_t)data[4] << 8 | data[5]), "\xFF");
}

static bool begins_as_image(text_span value)
{
    return begins_as_jpeg(value) || has_at(value, 0, "\x89PNG\r\n\x1A\n") ||
           (has_at(value, 0, "RIFF") && has_at(value, 8, "WEBP"));
}

/* A JPEG that is reduced has all of its data read, in less time. */
static rf_status choose_all(decoding *d, const image_header *header, rf_error *error)
{
    const uint32_t width = header->size[ACROSS], height = header->size[DOWN];
    const unsigned reduction = header->most_reduction;

    if ((uint64_t)width * height > PILLOW_PIXEL_LIMIT)
        return rf_error_set(error, RF_ERR_SAMPLE, "the image has %u x %u pixels; raise the option `max_pixels` from %d",
                            width, height, PILLOW_PIXEL_LIMIT);
    d->wanted = (region){.high = {(uint32_t)divide_up(width, reduction), (uint32_t)divide_up(height, reduction)},
                         .reduction = reduction};
    return RF_OK;
}

static rf_status decode_image(media_checker *c, text_span value, rf_error *error)
{
    decoding d = {.data = (const unsigned char *)value.data,
                  .size = value.size,
                  .choose = choose_all,
                  .memory = &c->decoded,
                  .scan_memory = &c->scan,
                  .may_be_mask = true};

    return rfi_image_decode(&d, error);
}

/* ---- Audio ----------------------------------------------------------------------------------------------------- */

static const char *const audio_endings[] = {AUDIO_ENDINGS, NULL};

/* Ogg may hold video too, so its first packet must be of audio. */
static bool begins_as_audio(text_span value)
{
    enum { FIRST_PACKET = 28 };

    if (has_at(value, 0, "OggS"))
        return has_at(value, FIRST_PACKET, "\1vorbis") || has_at(value, FIRST_PACKET, "OpusHead");
    return has_at(value, 0, "fLaC") || has_at(value, 0, "ID3\3") || has_at(value, 0, "ID3\4") ||
           (has_at(value, 0, "RIFF") && has_at(value, 8, "WAVE"));
}

static rf_status read_clip(media_checker *c, audio_decoder *d, text_span value, rf_error *error)
{
    audio_clip clip;

    RETURN_ON_ERROR(rfi_audio_decoder_load(error));
    RETURN_ON_ERROR(rfi_audio_decoder_open(d, (byte_span){(const unsigned char *)value.data, value.size}, error));
    RETURN_ON_ERROR(rfi_audio_clip_whole(&clip, d, 0, true, error));
    RETURN_ON_ERROR(rfi_audio_clip_check_size(&clip, d, DEFAULT_CLIP_BYTES, error));
    if (!rfi_bytes_reserve(&c->decoded, (clip.frames + 1) * sizeof(float)))
        return rfi_error_no_memory(error);
    return rfi_audio_clip_read(&clip, d, (void *)c->decoded.data, error);
}

static rf_status decode_audio(media_checker *c, text_span value, rf_error *error)
{
    audio_decoder d = {0};
    const rf_status status = read_clip(c, &d, value, error);

    rfi_audio_decoder_close(&d);
    return status;
}

/* ---- Choosing -------------------------------------------------------------------------------------------------- */

static const medium media[] = {
    {.name = "image", .endings = rfi_image_endings, .has_signature = begins_as_image, .decode = decode_image},
    {.name = "audio", .endings = audio_endings, .has_signature = begins_as_audio, .decode = decode_audio},
};

static bool equals(text_span text, const char *word)
{
    return text.size == strlen(word) && strncasecmp(text.data, word, text.size) == 0;
}

/* By the last word of a name such as "a/1.jpg", "left.png", "jpg;png" or "image". */
static const medium *medium_named(text_span name)
{
    size_t start = name.size;

    while (start > 0 && name.data[start - 1] != '.' && name.data[start - 1] != ';')
        start--;

    const text_span last = {name.data + start, name.size - start};
    for (const medium *m = media; m < media + COUNT_OF(media); m++) {
        if (equals(last, m->name))
            return m;
        for (const char *const *ending = m->endings; *ending; ending++)
            if (equals(last, *ending + 1))
                return m;
    }
    return NULL;
}

static const medium *medium_of(const checked_field *field, text_span path, text_span value)
{
    const medium *by_path = path.size ? medium_named(path) : NULL;

    if (by_path)
        return by_path;
    if (field->by_name)
        return field->by_name;
    for (const medium *m = media; m < media + COUNT_OF(media); m++)
        if (m->has_signature(value))
            return m;
    return NULL;
}

/* The field of text that is called `prefix` and then `rest`, or SIZE_MAX. */
static size_t find_text(const rf_source_info *info, text_span prefix, const char *rest)
{
    for (size_t i = 0; i < info->field_count; i++) {
        const rf_field *f = &info->fields[i];

        if (f->dtype == RF_TEXT && strncmp(f->name, prefix.data, prefix.size) == 0 &&
            strcmp(f->name + prefix.size, rest) == 0)
            return i;
    }
    return SIZE_MAX;
}

/* A folder of files has `bytes` and `path`, and Hugging Face has those two under a column's name. */
static checked_field plan_field(const rf_source_info *info, size_t index)
{
    const char *name = info->fields[index].name, *dot = strrchr(name, '.');
    const char *last = dot ? dot + 1 : name;
    checked_field field = {.index = index, .path_index = SIZE_MAX};
    text_span own_name = {name, strlen(name)};

    if (strcmp(last, "bytes") == 0) {
        field.path_index = find_text(info, (text_span){name, (size_t)(last - name)}, "path");
        own_name.size = dot ? (size_t)(dot - name) : 0;
    }
    field.by_name = medium_named(own_name);
    return field;
}

media_checker *rfi_media_checker_open(const rf_source_info *info)
{
    media_checker *c = calloc(1, sizeof *c + info->field_count * sizeof *c->fields);

    if (!c)
        return NULL;
    c->info = info;
    c->key_index = find_text(info, (text_span){"", 0}, "__key__");
    for (size_t i = 0; i < info->field_count; i++)
        if (info->fields[i].dtype == RF_BYTES)
            c->fields[c->count++] = plan_field(info, i);
    return c;
}

void rfi_media_checker_close(media_checker *c)
{
    if (!c)
        return;
    rfi_bytes_free(&c->decoded);
    rfi_bytes_free(&c->scan);
    free(c);
}

/* Empty if there is no such field, or it is null. */
static text_span value_in(const rf_sample *sample, size_t index)
{
    text_span value = {"", 0};

    if (index != SIZE_MAX && !rf_sample_is_null(sample, index))
        value.data = rf_sample_value(sample, index, &value.size);
    return value;
}

static rf_status check_field(media_checker *c, const checked_field *field, const rf_sample *sample, rf_error *error)
{
    const text_span value = value_in(sample, field->index), path = value_in(sample, field->path_index);
    const text_span key = value_in(sample, c->key_index);
    const medium *m = medium_of(field, path, value);
    const bool is_null = rf_sample_is_null(sample, field->index);

    if (!m || (is_null && path.size == 0))
        return RF_OK;

    const rf_status status = is_null ? rfi_stage_refuse_unread(error) : m->decode(c, value, error);
    if (status != RF_ERR_SAMPLE)
        return status;
    rfi_error_prefix(error, "field `%s`", c->info->fields[field->index].name);
    if (path.size)
        rfi_error_prefix(error, "%.*s", (int)min_u64(path.size, NAME_SHOWN), path.data);
    else if (key.size)
        rfi_error_prefix(error, "sample %.*s", (int)min_u64(key.size, NAME_SHOWN), key.data);
    return status;
}

rf_status rfi_media_check(media_checker *c, const rf_sample *sample, rf_error *error)
{
    for (size_t i = 0; i < c->count; i++)
        RETURN_ON_ERROR(check_field(c, &c->fields[i], sample, error));
    return RF_OK;
}
