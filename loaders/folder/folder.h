/* The formats whose every file is one sample: images, audio, arrays, text and any files. */
#ifndef RF_LOADERS_FOLDER_H
#define RF_LOADERS_FOLDER_H

#include "../driver/driver.h"
#include "classes.h"
#include "find.h"
#include "metadata.h"

enum {
    FOLDER_CLASSES,
    FOLDER_MAX_RECORD_BYTES,
    FOLDER_METADATA,
    /* only for text: */ FOLDER_SAMPLE_BY,
    FOLDER_ENCODING
};
extern const option rfi_folder_options[], rfi_folder_text_options[];

/* PLACE is the file's name for the stages that open() adds, and the last of them drops it. */
typedef enum { CONTENT, LABEL, CLASS, PATH, PLACE, FOLDER_FIELDS } folder_field;

/* Workers only read it, so they share its pages however many files there are. */
typedef struct {
    driver_source base; /* its parts are ranges of the files */
    const folder_kind *kind;
    class_table classes;
    metadata_table metadata;
    folder_field fields[FOLDER_FIELDS];
    rf_field declared[FOLDER_FIELDS];
    bool is_decoded; /* by the stage for images, which needs the place */
    uint64_t max_record_bytes;
    uint64_t files_ahead; /* of each reader of a stream */
    char *encoding;       /* of text, as the user gave it; or NULL */
} folder_source;

/* source.c */
extern const source_type rfi_folder_type;
rf_status rfi_folder_prepare(folder_source *p, const folder_kind *kind, open_request *r, rf_error *error);

/* join.c: adds the metadata's fields, and has the source warn of what is left out. It comes first among the stages. */
extern const stage rfi_stage_metadata;

#endif
