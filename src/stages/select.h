/* For a stage that hands values on as they are, and changes only what the fields say of them. */
#ifndef RF_STAGES_SELECT_H
#define RF_STAGES_SELECT_H

#include "stages/stages.h"

/*
 * Field i has the values of the source's field from[i], or of its field i if `from` is NULL. It has the same dtype and
 * dimensions, except that a size may have become variable.
 */
rf_source *rfi_select_fields(const stage_request *request, const char *name, const rf_field *fields, const size_t *from,
                             size_t count, rf_error *error);

#endif
