#include "cli/rows.h"

#include "cli/common/console.h"
#include "cli/common/loading.h"

static void show_remarks(rf_loader *loader)
{
    rf_error skipped;

    loading_show_warnings(loader);
    while (rf_loader_skipped(loader, &skipped))
        remark("skipped: %s", skipped.message);
}

static rf_status visit_epoch(rf_loader *loader, uint64_t limit, row_visitor *visit, void *context, rf_error *error)
{
    rf_status status = RF_OK;
    rf_batch *batch;

    show_remarks(loader);
    while (limit > 0 && (status = rf_loader_next(loader, &batch, error)) == RF_OK) {
        for (size_t row = 0; row < rf_batch_real_size(batch) && limit > 0; row++)
            limit = visit(context, batch, row) ? limit - 1 : 0;
        rf_batch_release(batch);
        show_remarks(loader);
    }
    show_remarks(loader);
    return status;
}

void visit_rows(rf_source *source, rf_options options, uint64_t limit, row_visitor *visit, void *context)
{
    rf_error error;

    options.epochs = options.epoch + 1;

    rf_loader *loader = rf_loader_open(source, &options, &error);
    if (!loader)
        fail_with(&error);

    const rf_status status = visit_epoch(loader, limit, visit, context, &error);
    rf_loader_close(loader);
    if (status < 0)
        fail("%s", error.message);
}
