/* Runs the callback of rf_source_collate() on a finished batch. */
#include "base/error.h"
#include "pool/batch.h"
#include "pool/server.h"

rf_status rfi_server_collate(server *s, const request *t, result *r)
{
    const rf_source *source = s->context->source;
    const rf_batch view = {.table = s->out, .epoch = s->load.epoch, .real = r->real};
    const uint64_t first_id = s->out.rows ? s->out.ids[0] : RF_UNKNOWN;
    const placing where = {.position = t->kind == REQUEST_ASSEMBLE ? first_id : t->fetch.position};
    rf_sample out = load_rows(&s->load, &s->out, 0, where, source->transforms);

    out.collates = true;
    RETURN_ON_ERROR(load_announce(&s->load, DOING_BATCH, first_id));

    stage_meter whole = meter_beside(&s->reader->stages[source->transforms].meter);
    meter_enter(&whole);

    const rf_status status = source->collate(source->lifecycle.context, &view, &out);
    meter_leave(&whole);
    r->attachments = (uint32_t)s->out.attachments;
    if (status == RF_OK && !out.broken)
        return RF_OK;

    /* A whole batch is no sample, and cannot be skipped. */
    if (rfi_load_failure(&s->load, &out, status, "collate") == RF_ERR_SAMPLE)
        s->error.status = RF_ERR_SOURCE;
    return rfi_load_add_context(&s->load, DOING_BATCH, first_id);
}
