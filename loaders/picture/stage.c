#include "../format.h"

static rf_source *wrap(rf_source *source, const request *r, rf_error *error)
{
    (void)r;
    (void)error;
    return rf_source_retain(source);
}

const stage rfi_stage_pictures = {.wrap = wrap};
