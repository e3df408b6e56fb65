/* What the loading flags mean, and what the tools say about a loader. */
#include "cli/common/loading.h"

#include <stdlib.h>
#include <string.h>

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

    /* The library takes 0 for its default. */
    if (o->max_skipped == 0)
        o->on_error = RF_ON_ERROR_FAIL;
}

static void show_once(const char *warning)
{
    static char **shown;
    static size_t count;

    for (size_t i = 0; i < count; i++)
        if (strcmp(shown[i], warning) == 0)
            return;
    remark("warning: %s", warning);
    shown = allocated(reallocarray(shown, count + 1, sizeof *shown));
    shown[count++] = allocated(strdup(warning));
}

void loading_show_warnings(rf_loader *loader)
{
    for (const char *warning = rf_loader_warning(loader); warning; warning = rf_loader_warning(loader))
        show_once(warning);
}

void loading_show_source_warnings(rf_source *source)
{
    for (const char *warning = rf_source_warning(source); warning; warning = rf_source_warning(source))
        show_once(warning);
}
