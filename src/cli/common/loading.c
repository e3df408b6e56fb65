#include "cli/common/loading.h"

#include "cli/common/console.h"

const char *const on_error_names[] = {[RF_ON_ERROR_FAIL] = "fail", [RF_ON_ERROR_SKIP] = "skip", NULL};

/* No rank of a tool waits for another, so a stream needs no lengths. */
loading loading_defaults(void)
{
    return (loading){.options = {.size = sizeof(rf_options),
                                 .batch_size = 64,
                                 .world_size = 1,
                                 .uneven_ranks = true,
                                 .workers = RF_AUTO,
                                 .max_skipped = RF_UNLIMITED}};
}

void loading_settle(loading *l)
{
    rf_options *o = &l->options;
    rf_error error;

    if (o->world_size == RF_AUTO && l->rank_given)
        fail_usage("--world-size auto takes the rank from the launcher too, so leave out --rank");
    if (o->world_size == RF_AUTO && rf_launcher_ranks(&o->rank, &o->world_size, &error) != RF_OK)
        fail_with(&error);
    if (o->rank >= o->world_size)
        fail_usage("--rank %d needs a --world-size above it", o->rank);
}
