#include "../format.h"

static rf_source *refuse(request *r, rf_error *error)
{
    rf_error_set(error, RF_ERR_UNSUPPORTED, "%s: tokens cannot be read yet", r->paths[0]);
    return NULL;
}

const format rfi_format_tokens = {.name = "tokens", .open = refuse};
