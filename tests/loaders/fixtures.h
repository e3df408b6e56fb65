/* Making files for the format tests, and reading sources back as text. */
#ifndef RF_TESTS_FIXTURES_H
#define RF_TESTS_FIXTURES_H

#include <stdio.h>
#include <string.h>

#include "base/bytes.h"
#include "base/number.h"
#include "support/suite.h"

/* Memory that these functions return lasts until the test ends, and so does any that is given to keep(). */
void *keep(void *memory);
const char *text_of(const char *format, ...) RF_PRINTF(1, 2);

typedef struct {
    const void *data;
    size_t size;
} blob;

#define BLOB(literal) ((blob){(literal), sizeof(literal) - 1})

blob text_blob(const char *text);
blob joined(blob first, blob second);
blob repeated(blob part, size_t times);
blob gzipped(blob plain);
blob zstd_compressed(blob plain);

/* `header` is the Python literal. The data begins at a multiple of 16, as in old files. */
blob npy_blob(int version, const char *header, blob data);

/* The int32 numbers from `first` on, as a .npy of `rows` rows of `width`. */
blob counting_npy(int first, int rows, int width);

/* Lines of {"id":N} from `first` on, as `ringfeed cat` also prints them. */
const char *counting_lines(int first, int count);

const char *write_blob(const char *name, blob content);
const char *write_text(const char *name, const char *text);

/* A file of the scratch folder, with a NUL after its end. */
blob read_blob(const char *name);

/* For rf_task: adds a line to the `const char *` that `context` points to. */
void add_report(void *context, const rf_error *fault);

rf_source *open_or_fail(const char *path, const char *options);

/* Its last call. */
typedef struct {
    const char *path, *options;
    const rf_source *source;
} opening;

extern opening last_opening;

/*
 * One epoch as lines of JSON. A skipped sample adds a line "skipped: MESSAGE" before its batch, and an error a last
 * line "error STATUS: MESSAGE".
 */
const char *read_loader(rf_loader *loader);
const char *read_source(rf_source *source, rf_options options);

/* The same for a path: in the order of the files, one sample at a time, skipping bad ones. */
const char *read_path(const char *path, const char *options);

/* The message with which opening is refused. The test fails unless it is refused with `status`. */
const char *refusal(const char *path, const char *options, rf_status status);

size_t count_of(const char *text, const char *part);

/* Like ck_assert_str_eq(), for texts of any length. */
#define assert_same_text(found, expected) assert_same_text_at(found, expected, __LINE__)
void assert_same_text_at(const char *found, const char *expected, int line);

#endif
