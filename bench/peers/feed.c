/*
 * One trial of ringfeed from C.
 *
 *     feed PATH OPTIONS BATCH_SIZE ORDER WORKERS WARM_UP SECONDS
 *     feed PATH OPTIONS BATCH_SIZE ORDER WORKERS FOLDER
 *
 * ORDER is `files`, `shuffled` or `unordered`. The second form writes one epoch for checking: each field's values go to
 * the file of its name in FOLDER, with a NUL after each text.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <ringfeed.h>

#include "../rig/timing.h"
#include "outcome.h"

typedef struct {
    rf_loader *loader;
    uint64_t samples;
} consumer;

/* NULL at the end of an epoch. */
static rf_batch *next(rf_loader *loader)
{
    rf_batch *batch;
    rf_error error;
    const rf_status status = rf_loader_next(loader, &batch, &error);

    if (status < 0)
        errx(1, "%s", error.message);
    return status == RF_OK ? batch : NULL;
}

static uint64_t take_batch(void *context)
{
    consumer *c = context;
    rf_batch *batch = next(c->loader);

    c->samples += batch ? rf_batch_size(batch) : 0;
    rf_batch_release(batch);
    return c->samples;
}

static void append_field(const rf_batch *batch, size_t index, const rf_field *field)
{
    const char *data = rf_batch_data(batch, index);
    const int64_t *offsets = rf_batch_offsets(batch, index);
    FILE *file = fopen(field->name, "abe");

    if (!file)
        err(1, "%s", field->name);
    if (field->dtype != RF_TEXT)
        fwrite(data, 1, rf_batch_bytes(batch, index), file);
    for (size_t row = 0; field->dtype == RF_TEXT && row < rf_batch_size(batch); row++)
        fprintf(file, "%.*s%c", (int)(offsets[row + 1] - offsets[row]), data + offsets[row], 0);
    if (ferror(file) || fclose(file) != 0)
        err(1, "%s", field->name);
}

static void write_epoch(rf_loader *loader, const char *folder)
{
    if (chdir(folder) != 0)
        err(1, "%s", folder);
    for (rf_batch *batch; (batch = next(loader)); rf_batch_release(batch)) {
        size_t count;
        const rf_field *fields = rf_batch_fields(batch, &count);

        for (size_t i = 0; i < count; i++)
            append_field(batch, i, &fields[i]);
    }
}

int main(int argc, char **argv)
{
    if (argc != 7 && argc != 8)
        errx(2, "usage: feed PATH OPTIONS BATCH_SIZE ORDER WORKERS {WARM_UP SECONDS | FOLDER}");

    const rf_options options = {.size = sizeof options,
                                .batch_size = strtoul(argv[3], NULL, 10),
                                .shuffle = strcmp(argv[4], "shuffled") == 0,
                                .unordered = strcmp(argv[4], "unordered") == 0,
                                .workers = (int)strtol(argv[5], NULL, 10)};
    const double start = now();
    rf_error error;
    rf_source *source = rf_source_open(argv[1], argv[2], &error);
    consumer c = {.loader = source ? rf_loader_open(source, &options, &error) : NULL};

    if (!c.loader)
        errx(1, "%s", error.message);
    if (argc == 7) {
        write_epoch(c.loader, argv[6]);
    } else {
        take_batch(&c);
        outcome_measure(take_batch, &c, strtod(argv[6], NULL), strtod(argv[7], NULL), now() - start);
    }
    rf_loader_close(c.loader);
    rf_source_close(source);
    return 0;
}
