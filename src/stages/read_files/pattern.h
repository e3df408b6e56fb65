/* Makes a file's name from a field's value, by a pattern such as "train/{}.jpg" or "{:012}.png". */
#ifndef RF_STAGES_READ_FILES_PATTERN_H
#define RF_STAGES_READ_FILES_PATTERN_H

#include <limits.h>

#include <ringfeed.h>

typedef struct {
    char *text;        /* for free() */
    size_t begin, end; /* of the braces in it */
    int digits;        /* the least that a number is written with */
    rf_dtype dtype;
} name_pattern;

/* `text` is NULL if the field's values are the names as they stand. Checks that the field can name files. */
rf_status rfi_pattern_init(name_pattern *pattern, const char *text, const rf_field *field, rf_error *error);

/* It is RF_ERR_SAMPLE if the value makes no name. */
rf_status rfi_pattern_fill(const name_pattern *pattern, const void *value, size_t size, char name[PATH_MAX],
                           rf_error *error);

#endif
