/* What a built-in stage provides, and what it is given. A new stage defines one `stage_type`, and stages.c lists it. */
#ifndef RF_STAGES_STAGES_H
#define RF_STAGES_STAGES_H

#include "loaders/options.h"

typedef struct {
    rf_source *source;       /* it has fields, and is not collated */
    const cJSON *options;    /* checked against the stage's table. A whole number of 2^53 or more is cJSON_Raw */
    const char *fingerprint; /* of the stage's name and options, for the spec that it makes */
} stage_request;

typedef struct {
    const char *name;
    const option *options;
    const option *local_options; /* a second table, all of whose options are `local`; may be NULL */

    /* Returns a new source. The request lasts only for the call. The caller puts the stage's name before an error. */
    rf_source *(*apply)(const stage_request *request, rf_error *error);
} stage_type;

extern const stage_type rfi_decode_audio_stage;
extern const stage_type rfi_augment_stage;
extern const stage_type rfi_filter_stage;
extern const stage_type rfi_pad_stage;
extern const stage_type rfi_bucket_stage, rfi_pack_sequences_stage;
extern const stage_type rfi_read_files_stage;
extern const stage_type rfi_select_stage;

/* Finds a field by its name, or lists those that there are. */
rf_status rfi_stage_find_field(const rf_source *source, const char *name, size_t *index, rf_error *error);

/* A field of encoded images or audio. */
typedef struct {
    size_t index;
    size_t path_index; /* of the field that has the file's name, or SIZE_MAX */
} media_field;

/* Finds the field `name`, or Hugging Face's pair of `name.bytes` and `name.path`, which a decoded `name` replaces. */
rf_status rfi_stage_find_media(const rf_source *source, const char *name, media_field *found, rf_error *error);

/* The RF_ERR_SAMPLE for a row of such a pair that has its path alone. */
rf_status rfi_stage_refuse_unread(rf_error *error);

/* "the option `NAME` must be EXPECTED, not VALUE", or if `value` is NULL that the option is needed. */
rf_status rfi_stage_refuse_option(const char *name, const char *expected, const cJSON *value, rf_error *error);

#endif
