#include "cli/rows.h"

#include <stdlib.h>

#include "cli/command.h"

static void list_skipped(rf_loader *loader)
{
    rf_error skipped;

    while (rf_loader_skipped(loader, &skipped))
        report_failure("skipped: %s", skipped.message);
}

static int visit_epoch(rf_loader *loader, uint64_t limit, row_visitor *visit, void *context)
{
    rf_status status = RF_OK;
    rf_batch *batch;
    rf_error error;

    while (limit > 0 && output_is_open() && (status = rf_loader_next(loader, &batch, &error)) == RF_OK) {
        for (size_t row = 0; row < rf_batch_real_size(batch) && limit > 0 && output_is_open(); row++, limit--)
            visit(context, batch, row);
        rf_batch_release(batch);
        list_skipped(loader);
    }
    list_skipped(loader);
    return status < 0 ? report_failure("%s", error.message) : EXIT_SUCCESS;
}

int visit_rows(rf_source *source, rf_options options, uint64_t limit, row_visitor *visit, void *context)
{
    rf_error error;

    /* Several shards take turns, which is not the order of the files. */
    if (rf_source_describe(source)->iterable && !options.shards && !options.shuffle && options.world_size == 1)
        options.shards = 1;

    rf_loader *loader = rf_loader_open(source, &options, &error);
    const int status = loader ? visit_epoch(loader, limit, visit, context) : report_error(&error);
    rf_loader_close(loader);
    return status;
}
