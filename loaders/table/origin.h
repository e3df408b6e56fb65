/*
 * What a format tells rfi_stage_columns. If it leaves conversions to the stage, and some are asked for, it adds a last
 * field that says where each sample is from. The stage puts that in its errors, and drops the field.
 */
#ifndef RF_LOADERS_TABLE_ORIGIN_H
#define RF_LOADERS_TABLE_ORIGIN_H

#include "layout.h"

/* The field is bytes that describe the place, or else a row_origin. */
#define ORIGIN_FIELD "ringfeed:origin"

/* The name is one of the dataset's, so every worker has it at that address. */
typedef struct {
    const char *file_name;
    uint64_t row;
} row_origin;

static inline rf_field row_origin_field(void)
{
    return (rf_field){.name = ORIGIN_FIELD, .dtype = RF_UINT8, .ndim = 1, .shape = {sizeof(row_origin)}};
}

static inline rf_status row_origin_write(rf_sample *rows, size_t row, size_t field, row_origin origin)
{
    const rf_status status = rf_sample_select(rows, row);

    return status == RF_OK ? rf_sample_write(rows, field, &origin, sizeof origin) : status;
}

#endif
