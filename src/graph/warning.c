/* What opening a source found that the user should know, such as files that it left out. */
#include "graph/outline.h"

// NOLINTNEXTLINE(misc-no-recursion): as deep as the pipeline
const char *rf_source_warning(rf_source *source)
{
    if (!source)
        return NULL;

    rf_source *base = (rf_source *)source->base;
    if (base->warning && !atomic_exchange(&base->warned, true))
        return base->warning;
    for (size_t i = 0; rfi_source_input(base, i); i++) {
        const char *warning = rf_source_warning((rf_source *)rfi_source_input(base, i));

        if (warning)
            return warning;
    }
    return NULL;
}
