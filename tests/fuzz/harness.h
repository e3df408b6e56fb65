/* What the libFuzzer targets share: the input becomes a file, which is opened and read as a user's would be. */
#ifndef RF_TESTS_FUZZ_HARNESS_H
#define RF_TESTS_FUZZ_HARNESS_H

#include <stdio.h>
#include <stdlib.h>

#include <ringfeed.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Writes a file in the current folder, which tests/fuzz/run makes for the purpose, and returns `name`. */
static inline const char *fuzz_file(const char *name, const void *data, size_t size)
{
    FILE *file = fopen(name, "wbe");

    if (!file || fwrite(data, 1, size, file) != size || fclose(file) != 0)
        abort();
    return name;
}

/* Reads the first batches in this process. A refusal is no finding, unless it has no message. */
static inline void fuzz_read(const char *path, const char *source_options)
{
    const rf_options options = {.size = sizeof options, .batch_size = 4, .on_error = RF_ON_ERROR_SKIP, .epochs = 1};
    rf_error error = {0};
    rf_source *source = rf_source_open(path, source_options, &error);
    rf_loader *loader = source ? rf_loader_open(source, &options, &error) : NULL;
    rf_status status = loader ? RF_OK : error.status;
    rf_batch *batch;

    for (int i = 0; loader && i < 16 && (status = rf_loader_next(loader, &batch, &error)) == RF_OK; i++)
        rf_batch_release(batch);
    if ((!loader || status < 0) && !error.message[0])
        abort();
    rf_loader_close(loader);
    rf_source_close(source);
}

#endif
