#include "graph/load.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/error.h"
#include "batch/notes.h"

rf_status rfi_load_failure(load *l, const rf_sample *rows, rf_status returned, const char *callback)
{
    return rows->broken ? l->error->status : rfi_error_from_callback(l->error, returned, callback);
}

void rfi_describe_sample(char *text, size_t size, doing what, uint64_t sample, uint64_t shards)
{
    static const char *const leads[] = {[DOING_SAMPLE] = "",
                                        [DOING_BATCH] = "the batch that begins with ",
                                        [DOING_OPEN] = "opening the source at ",
                                        [DOING_REPLAY] = "replaying "};

    if (shards)
        snprintf(text, size, "%ssample %" PRIu64 " of shard %" PRIu64, leads[what], sample / shards, sample % shards);
    else
        snprintf(text, size, "%ssample %" PRIu64, leads[what], sample);
}

rf_status rfi_load_add_context(load *l, doing what, uint64_t sample)
{
    rf_error *error = l->error;
    char place[128];

    if (sample != RF_UNKNOWN && !l->nested) {
        rfi_describe_sample(place, sizeof place, what, sample, l->shards);
        rfi_error_suffix(error, " (%s)", place);
    }
    error->sample = sample;
    error->worker = l->worker;
    if (!l->skip || error->status != RF_ERR_SAMPLE || what == DOING_OPEN)
        return error->status;
    return rfi_notes_add(&l->notes, error, 0) ? RF_OK : rfi_error_no_memory(error);
}
